"""Each part of known.c, which begins with MPI_Pcontrol, is recorded as it was written."""

import re
import subprocess
from pathlib import Path

import pytest

import jitterlab as jl
from jitterlab.recordings.mpi_table import SENDS
from tests.mpi_programs import compiled, launcher, tool

HERE = Path(__file__).parent
RANKS = range(4)
MS = 10**6


@pytest.fixture(scope="module")
def recording(mpi, known, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("run"))
        recording = jl.record_mpi([*launcher(mpi, 4), known(mpi), "all"])
    assert (recording.details["exit_status"], recording.lost) == (0, {})
    return recording


def part(recording, level, rank):
    own = recording.mpi[recording.mpi["rank"] == rank]
    is_mark = own["op"] == "pcontrol"
    return own[(own["tag"].where(is_mark).ffill() == level) & ~is_mark]


def listed(rows, columns="op peer tag bytes", without=("wait", "local")):
    return list(rows.loc[~rows["op"].isin(without), columns.split()].itertuples(index=False, name=None))


def members(recording, rows):
    return [recording.details["communicators"][comm] for comm in rows["comm"] if comm >= 0]


def around(rank):
    return (rank - 1) % 4, (rank + 1) % 4


def test_a_rank_begins_with_no_work_and_ends_with_finalize(recording):
    by_rank = recording.mpi.groupby("rank")
    assert listed(by_rank.head(1), "call op work_ns start_ns", ()) == [("MPI_Init", "local", 0, 0)] * 4
    assert listed(by_rank.tail(1), "call op", ()) == [("MPI_Finalize", "local")] * 4
    assert (recording.mpi["start_ns"] >= by_rank["end_ns"].shift(fill_value=0)).all()
    assert recording.details["nodes"] == [0] * 4


def test_each_mode_of_sending_has_its_op_and_a_receive_has_the_bytes_that_came(recording):
    for rank in RANKS:
        left, right = around(rank)
        sends = [(op, right, tag, 4 + 4 * tag) for tag, op in enumerate(("send", "ssend", "bsend", "send"))]
        receives = [("recv", left, tag, 4 + 4 * tag) for tag in range(4)]
        assert listed(part(recording, 1, rank)) == [*receives, ("barrier", -1, -1, 0), *sends]
        assert listed(part(recording, 1, rank).tail(4), "count request", ()) == [(1, 0), (0, 1), (0, 2), (0, 3)]


def test_wildcards_are_given_as_they_matched_and_each_wait_names_its_own_request(recording):
    for rank in RANKS:
        (left, right), rows = around(rank), part(recording, 2, rank)
        sends = [("send", right, 10 + rank, 20), ("send", right, 20 + rank, 24)]
        assert listed(rows) == [*sends, ("recv", left, 10 + left, 20), ("recv", left, 20 + left, 24)]
        assert rows["request"].tolist() == [4, 5, -1, 6, 5, 6, 4]


def test_sendrecv_is_one_call_with_both_messages(recording):
    left, right = around(1)
    expected = [
        (1, "send", right, 1, 28),
        (0, "recv", left, 1, 28),
        (1, "send", left, 2, 16),
        (0, "recv", right, 2, 16),
    ]
    assert listed(part(recording, 3, 1), "count op peer tag bytes") == expected


def test_null_peers_null_requests_and_cancelled_receives_pass_no_message(recording):
    assert listed(part(recording, 4, 0), "op peer bytes request", ()) == [("local", -1, 0, -1)] * 8


def test_a_persistent_request_is_a_message_each_time_that_it_is_started(recording):
    assert listed(part(recording, 5, 1)) == [("recv", 0, 5, 32), ("ssend", 2, 5, 32)] * 2
    assert listed(part(recording, 8, 1))[:3] == [("bsend", 2, 8, 16384)] * 2 + [("barrier", -1, -1, 0)]
    assert listed(part(recording, 13, 1), "call op bytes") == [("MPI_Start", "allreduce", 8)] * 2


def test_a_probed_message_is_received_once(recording):
    sends = [("MPI_Isend", 2, 6, 36), ("MPI_Bsend", 2, 7, 40)]
    receives = [("MPI_Mrecv", 0, 6, 36), ("MPI_Imrecv", 0, 7, 40)]
    assert listed(part(recording, 6, 1), "call peer tag bytes") == sends + receives


def test_every_wait_and_test_completes_its_request(recording):
    rows = part(recording, 7, 2)
    assert listed(rows[rows["op"] == "recv"]) == [("recv", 1, 30 + way, 4 + 4 * way) for way in range(6)]
    ways = ["MPI_Waitany", "MPI_Waitsome", "MPI_Test", "MPI_Testall", "MPI_Testany", "MPI_Testsome"]
    assert rows.loc[rows["op"] == "wait", "call"].tolist() == ways


def test_each_request_is_begun_once_and_waited_for_once_unless_it_is_freed(recording):
    for rank, rows in recording.mpi[recording.mpi["request"] >= 0].groupby("rank"):
        begun, waited = (rows.loc[(rows["op"] == "wait") == is_wait, "request"] for is_wait in (False, True))
        assert (begun.is_unique, waited.is_unique) == (True, True)
        assert set(begun) ^ set(waited) == {part(recording, 6, rank)["request"].iloc[0]}


def test_every_message_is_received_in_order_with_its_own_size(recording):
    rows = recording.mpi
    sent = rows[rows["op"].isin(SENDS)].groupby(["rank", "peer", "comm", "tag"])["bytes"].agg(list)
    received = rows[rows["op"] == "recv"].groupby(["peer", "rank", "comm", "tag"])["bytes"].agg(list)
    assert sent.to_dict() == received.to_dict()


def test_a_collective_has_its_root_and_this_ranks_bytes_in_both_its_forms(recording):
    for rank in RANKS:
        own = 4 * (rank + 1)
        expected = [("barrier", -1, 0), ("bcast", 1, 12), ("reduce", 2, 16), ("allreduce", -1, 20), ("scan", -1, 24)]
        expected += [("scan", -1, 28), ("reduce_scatter", -1, 40), ("reduce_scatter", -1, 32), ("gather", 3, 8)]
        expected += [("gather", 3, own), ("scatter", 3, 12), ("scatter", 3, own)]
        rows = listed(part(recording, 10, rank), "op peer bytes")
        assert rows[::2] == rows[1::2] == expected


@pytest.mark.parametrize("level", [11, 12], ids=["from a buffer", "in place"])
def test_a_collective_of_all_to_all_has_all_that_this_rank_sends(recording, level):
    for rank in RANKS:
        pairs = [rank + other for other in RANKS]
        expected = [("allgather", 8), ("allgather", 4 * (rank + 1)), ("alltoall", 48), ("alltoall", 4 * sum(pairs))]
        rows = listed(part(recording, level, rank), "op bytes")
        assert rows[:-1:2] == rows[1::2] == expected
        assert rows[-1] == ("alltoall", sum(count * (8 if count % 2 else 4) for count in pairs))


def test_large_counts_and_isendrecv(recording):
    if not len(rows := part(recording, 14, 2)):
        pytest.skip("this MPI is older than MPI-4")
    assert listed(rows) == [("allgather", -1, -1, 12), ("send", 3, 3, 8), ("recv", 1, 3, 8)]
    assert (rows["op"] == "wait").sum() == 2


def test_peers_and_roots_are_ranks_of_the_world(recording):
    rows = part(recording, 20, 0)
    assert listed(rows, "op peer") == [("barrier", -1), ("bcast", 2), ("send", 2), ("recv", 2)]
    assert members(recording, rows) == [[0, 1, 2, 3], [2, 0], [2, 0], [2, 0]]


def test_duplicates_are_distinct_and_have_one_number_on_all_ranks(recording):
    used = [part(recording, 21, rank).query("call == 'MPI_Barrier'") for rank in RANKS]
    (numbers,) = {tuple(rows["comm"].iloc[:3]) for rows in used}
    assert len({0, *numbers}) == 4
    assert [members(recording, rows) for rows in used] == [[[0, 1, 2, 3]] * 3 + [[rank]] for rank in RANKS]


def test_messages_cross_an_intercommunicator_and_its_collectives_are_unmodelled(recording):
    for rank in RANKS:
        expected = [("barrier", -1), ("unmodelled", -1), ("send", rank ^ 1), ("recv", rank ^ 1)]
        assert listed(part(recording, 22, rank), "op peer") == expected


def test_a_neighbourhood_collective_is_its_messages(recording):
    (grid,) = recording.details["grids"]
    assert grid == {"comm": part(recording, 23, 0)["comm"].iloc[-1], "dims": [2, 2], "periods": [True, False]}
    receives, sends = (
        [("recv", 2, 4), ("recv", 2, 8), ("recv", 1, 12)],
        [("send", 2, 4), ("send", 2, 8), ("send", 1, 16)],
    )
    assert listed(part(recording, 24, 0), "op peer bytes") == receives + sends
    assert listed(part(recording, 25, 1))[1:] == [("recv", 0, -1, 12), ("send", 2, -1, 12)]
    assert listed(part(recording, 25, 3))[1:] == [("recv", 2, -1, 12)]


def test_only_its_members_make_a_communicator_from_a_group(recording):
    assert [members(recording, part(recording, 26, rank)) for rank in RANKS] == [[[3, 0]], [], [], [[3, 0]]]


def test_other_calls_are_named_once_and_their_time_is_no_work(recording):
    names = "Win_allocate Win_fence Put Win_fence Win_free File_open File_write_at_all File_iwrite_at Wait File_close"
    rows = part(recording, 30, 1)
    assert listed(rows, "call op", ()) == [(f"MPI_{name}", "unmodelled") for name in names.split()]
    assert rows["work_ns"].sum() < 5 * MS < (rows["end_ns"] - rows["start_ns"]).sum()  # rank 0 computes for 30 ms
    assert listed(part(recording, 31, 1), "call op") == [("MPI_Send", "unmodelled")]  # which failed


def test_work_is_the_ranks_own_cpu_time_and_has_the_hosts_speed(recording):
    for rank in RANKS:
        rows = part(recording, 40, rank)
        assert rows["work_ns"].median() == pytest.approx((rank + 1) * MS, rel=0.03)
        assert (rows[["probe_before_ns", "probe_after_ns"]] > 0).all(axis=None)


@pytest.mark.parametrize("level", [41, 42, 43], ids=["spinning", "sleeping", "yielding"])
def test_polling_is_no_work_and_takes_few_rows(recording, level):
    polls = part(recording, level, 1).query("call in ['MPI_Iprobe', 'MPI_Test']")
    counts = polls.groupby("call", observed=True)["count"].sum()
    assert counts["MPI_Iprobe"] == counts["MPI_Test"] > len(polls)
    assert polls["work_ns"].sum() < MS  # of 60


def test_computation_between_polls_is_work(recording):
    polls = part(recording, 44, 1).query("call == 'MPI_Iprobe'")
    assert (polls["count"] == 1).all()
    assert polls["work_ns"].median() == pytest.approx(0.3 * MS, rel=0.05)


def test_a_site_is_named_alike_on_every_rank_and_without_a_folder(recording, mpi):
    (sites,) = {tuple(part(recording, 3, rank)["site"]) for rank in RANKS}
    assert sites[0] == sites[1] != sites[2]
    assert all(re.fullmatch(rf"known-{mpi}\+0x[0-9a-f]+", site) for site in recording.mpi["site"].unique())


@pytest.mark.parametrize("flag", ["-DHEADER", pytest.param("-DMODULE", marks=pytest.mark.slow), "-DF08"])
def test_fortrans_calls_count_once_and_have_the_programs_own_sites(mpi, flag, tmp_path):
    program = compiled(mpi, HERE / "known.F90", tmp_path, flag, "-w")
    rows = jl.record_mpi([*launcher(mpi, 2), program], tmp_path / "f").mpi.query("rank == 0")
    steps = [(op, 1, step, 8 * step) for step in (1, 2, 3) for op in ("recv", "send")]
    barrier = ("barrier", -1, -1, 0)
    assert listed(rows) == [barrier, *steps, ("allgather", -1, -1, 16), barrier, barrier]
    assert (rows["count"].sum(), (rows["op"] == "wait").sum(), rows["site"].nunique()) == (15, 6, 9)
    assert rows["site"].str.startswith(f"known-{mpi}+").all()


def test_recording_goes_on_after_an_exception_and_names_are_demangled(mpi, tmp_path):
    program = compiled(mpi, HERE / "known.cpp", tmp_path, "-rdynamic")
    rows = jl.record_mpi([*launcher(mpi, 1), program], tmp_path / "f").mpi
    assert rows["call"].tolist() == ["MPI_Init", "MPI_Barrier", "MPI_Barrier", "MPI_Finalize"]
    assert rows["site"][1].startswith("solver::meet+0x")


@pytest.mark.slow
def test_threads_may_call_at_once(mpi, known, tmp_path):
    recording = jl.record_mpi([*launcher(mpi, 2), known(mpi), "threads"], tmp_path / "f")
    rows = recording.mpi.query("rank == 0")
    assert rows.query("op == 'recv'").groupby(["peer", "tag", "bytes"]).size().to_dict() == {
        (1, tag, 4): 200 for tag in range(3)
    }
    assert sorted(rows.query("op == 'wait'")["request"]) == list(range(1200))
    assert "Several threads call MPI in ranks 0, 1" in recording.notes[0]


def test_work_that_is_left_out_is_noted_and_a_forked_child_is_not_recorded(known, tmp_path):
    recording = jl.record_mpi([*launcher("openmpi", 1), known("openmpi"), "aside"], tmp_path / "f")
    assert recording.mpi["call"].tolist() == ["MPI_Init", "MPI_Barrier", "MPI_Finalize"]
    assert [note.split(" (")[0] for note in recording.notes] == [
        "Other threads are busy in rank 0",
        "Outside MPI, time was spent off the CPU by rank 0",
    ]


def test_mpi4py(tmp_path):
    script = """
import pickle
from mpi4py import MPI
world = MPI.COMM_WORLD
if world.rank:
    world.send("text", 0, 3), world.Send(bytes(40), 0, 4)
else:
    world.recv(), world.Irecv(bytearray(99)).Wait()
    print(len(pickle.dumps("text", MPI.pickle.PROTOCOL)))
world.Barrier()
"""
    python = tool("/usr/bin/python3")
    asked = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
    vendor = subprocess.run([python, "-c", asked], capture_output=True, text=True).stdout.strip()
    mpi = {"Open MPI": "openmpi", "MPICH": "mpich"}.get(vendor) or pytest.skip("the system's Python has no mpi4py")
    with open(tmp_path / "printed", "w") as printed:
        rows = jl.record_mpi([*launcher(mpi, 2), python, "-c", script], tmp_path / "f", stdout=printed).mpi
    size = int((tmp_path / "printed").read_text())
    expected = [("MPI_Mrecv", 1, 3, size), ("MPI_Irecv", 1, 4, 40), ("MPI_Barrier", -1, -1, 0)]
    assert listed(rows.query("rank == 0"), "call peer tag bytes") == expected
    assert rows["call"].iloc[-1] == "MPI_Finalize"
