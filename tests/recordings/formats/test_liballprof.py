"""Traces in liballprof's format, written here line by line."""

import gzip

import pytest

import jitterlab as jl
from jitterlab.recordings.mpi.reading import read_program

OPEN_MPI, MPICH = 94279391022880, 0x44000000
DOUBLE, INT = "10,8,8", "1,4,4"


class Tracer:
    """One rank's trace. Each call takes 2 µs."""

    def __init__(self, rank, size, world, clock):
        self.rank, self.size, self.world, self.now = rank, size, f"{world},{rank},{size}", clock
        self.lines = ["# htor's PMPI Tracer 1.1 Output File", f"# hostname: n{rank // 2}.(none)", ""]
        self.lines.append(f"MPI_Init:-:140730353267740:140730353267728:{self.now}")
        self("Comm_rank", self.world, 1)

    def __call__(self, name, *arguments, after=0):
        self.now += after + 2
        self.lines.append(":".join(map(str, [f"MPI_{name}", self.now - 2, *arguments, self.now])))

    def send(self, peer, count=1, tag=0, comm=None, request=None, after=0, name="send"):
        name, last = (name.capitalize(), []) if request is None else (f"I{name}", [request])
        self(name, 1, count, DOUBLE, peer, tag, comm or self.world, *last, after=after)

    def recv(self, peer, tag=0, comm=None, request=None):
        self("Recv" if request is None else "Irecv", 1, 999, DOUBLE, peer, tag, comm or self.world, request or 1)

    def allreduce(self, comm=None, count=1, after=0):
        self("Allreduce", 1, 2, count, DOUBLE, 3, comm or self.world, after=after)


@pytest.fixture
def traced(tmp_path):
    def write(ranks, program, world=OPEN_MPI, clock=lambda rank: 1_700_000_000_000_000):
        for rank in range(ranks):
            program(mpi := Tracer(rank, ranks, world, clock(rank)))
            lines = [*mpi.lines, "# Finalize clockdiff: 0.000000", f"MPI_Finalize:{mpi.now + 50_000}:-"]
            (tmp_path / f"pmpi-trace-rank-{rank}.txt").write_text("\n".join(lines) + "\n")
        return tmp_path

    return write


def rows(recording, rank, columns, op=None):
    own = recording.mpi[recording.mpi["rank"] == rank]
    return [tuple(row) for row in (own[own["op"] == op] if op else own)[columns.split()].to_numpy().tolist()]


def noted(recording, words):
    return any(words in note for note in recording.notes)


def ring(mpi, stride=8, steps=3):
    for _ in range(steps):
        mpi("Wtime", after=400)
        mpi.now += 598
        mpi.recv((mpi.rank - 1) % mpi.size, request=800)
        mpi.send((mpi.rank + 1) % mpi.size, 100, request=800 + stride)
        mpi("Waitall", 2, 800, 0)
        mpi.allreduce()


@pytest.mark.parametrize(("world", "stride"), [(OPEN_MPI, 8), (MPICH, 4), (0, 4)], ids=["Open MPI", "MPICH", "Fortran"])
def test_a_ring_has_its_messages_requests_and_work(traced, world, stride):
    recording = jl.read(traced(12, lambda mpi: ring(mpi, stride), world))
    assert rows(recording, 11, "op peer bytes request work_ns")[5:10] == [
        ("recv", 10, 800, 2, 1_000_000),
        ("send", 0, 800, 3, 0),
        ("wait", -1, 0, 2, 0),
        ("wait", -1, 0, 3, 0),
        ("allreduce", -1, 8, -1, 0),
    ]
    result = jl.inspect(recording.path)
    assert [result.summary[key] for key in ("ranks", "nodes", "messages", "message_bytes")] == [12, 6, 36, 28_800]
    assert set(result.tables["ranks"]["compute_ns"]) == {3_002_000}  # with MPI_Comm_rank, without the tracer's ending
    assert len(recording.notes) == 1
    assert noted(recording, "wall time")


@pytest.mark.parametrize(("world", "nobody", "anybody"), [(OPEN_MPI, -2, -1), (MPICH, -1, -2)])
def test_no_process_and_any_source_have_each_librarys_numbers(traced, world, nobody, anybody):
    def shift(mpi):
        target, source = (1, nobody) if mpi.rank == 0 else (nobody, anybody)
        mpi("Sendrecv", 1, 5, INT, target, 3, 2, 9, INT, source, 3, mpi.world, 1)

    recording = jl.read(traced(2, shift, world))
    assert rows(recording, 0, "op peer bytes")[:2] == [("send", 1, 20), ("local", -1, 0)]
    assert rows(recording, 1, "op peer bytes")[:2] == [("local", -1, 0), ("recv", 0, 20)]
    assert not noted(recording, "wildcard")


@pytest.mark.parametrize("measured", [False, True])
def test_wildcards_take_messages_in_the_order_of_a_common_clock(traced, measured):
    def gather(mpi):
        if measured:
            mpi.lines.insert(1, f"# clockdiff: {-mpi.rank * 10**6}.000000 s (relative to rank 0)")
        if mpi.rank:
            mpi.send(0, mpi.rank, tag=10 + mpi.rank, after=1000 * (4 - mpi.rank))
        for _ in range(3 * (mpi.rank == 0)):
            mpi.recv(-1, -1)

    recording = jl.read(traced(4, gather, clock=lambda rank: rank * 10**6))
    assert rows(recording, 0, "peer tag bytes", "recv") == [(3, 13, 24), (2, 12, 16), (1, 11, 8)]
    assert noted(recording, "3 receives got the first message")


@pytest.mark.parametrize("later", [(1, 1), (-1, 1), (1, -1)])
def test_a_wildcard_leaves_a_message_that_a_later_receive_needs(traced, later):
    def program(mpi):
        if mpi.rank:
            mpi.send(0, tag=mpi.rank, after=100 * mpi.rank)
        else:
            mpi.recv(-1, -1)
            mpi.recv(*later)

    assert rows(jl.read(traced(3, program)), 0, "peer tag", "recv") == [(2, 2), (1, 1)]


def polling(gaps, then=None):
    def program(mpi):
        if mpi.rank:
            return mpi.send(0)
        mpi.recv(1, request=800)
        mpi.now += 700
        for gap in [0, *gaps]:
            mpi("Test", 800, 1, 2, after=gap)
        if then:
            mpi(then, 800, 1, after=300)
        return None

    return program


@pytest.mark.parametrize(
    ("gaps", "then", "work_us"),
    [([1, 4000, 1, 1], None, 0), ([200] * 4, None, 0), ([500] * 4, "Wait", 2300), ([500, 500, 1, 1], None, 1000)],
    ids=["spinning", "sleeping", "working, then waiting", "working, then spinning"],
)
def test_time_between_polls_is_work_only_where_it_does_not_wait_for_them(traced, gaps, then, work_us):
    recording = jl.read(traced(2, polling(gaps, then)))
    result = jl.inspect(recording)
    assert result.tables["ranks"]["compute_ns"][0] == 1000 * (702 + work_us)
    assert result.tables["ranks"]["mpi_ns"][0] == 1000 * (12 + sum(gaps) + 302 * bool(then) - work_us)
    assert result.tables["calls"].set_index("call")["count"]["MPI_Test"] == 5
    assert rows(recording, 0, "call op")[-2] == (f"MPI_{then or 'Test'}", "wait")


def test_a_request_ends_at_the_last_wait_for_any_before_its_variable_is_used_again(traced):
    def program(mpi):
        if mpi.rank:
            return [mpi.send(0) for _ in range(3)]
        mpi.recv(1, request=800)
        mpi.recv(1, request=808)
        mpi("Waitany", 2, 800, 1, 2)
        mpi.recv(1, request=808)
        return mpi("Waitall", 2, 800, 0)

    recording = jl.read(traced(2, program))
    assert rows(recording, 0, "call request", "wait") == [("MPI_Waitany", 1), ("MPI_Waitall", 0), ("MPI_Waitall", 2)]
    assert noted(recording, "any or some")


def test_copied_requests_end_in_the_order_in_which_they_began(traced):
    def program(mpi):
        mpi.recv(1 - mpi.rank, request=800)
        mpi.send(1 - mpi.rank, request=800)
        mpi("Waitall", 2, 9600, 0)

    recording = jl.read(traced(2, program))
    assert rows(recording, 0, "request", "wait") == [(0,), (1,)]
    assert noted(recording, "copied 4 requests")


def test_a_persistent_request_sends_at_each_start_and_a_cancelled_receive_takes_nothing(traced):
    def program(mpi):
        mpi("Ssend_init", 1, 3, INT, 1 - mpi.rank, 0, mpi.world, 800)
        mpi("Recv_init", 1, 9, INT, 1 - mpi.rank, 0, mpi.world, 808)
        for _ in range(2):
            mpi("Startall", 2, 800)
            mpi("Waitall", 2, 800, 0)
        mpi.recv(-1, request=816)
        mpi("Cancel", 816)
        mpi("Wait", 816, 0)

    recording = jl.read(traced(2, program))
    assert rows(recording, 0, "bytes request", "ssend") == [(12, 0), (12, 2)]
    assert rows(recording, 0, "bytes request", "recv") == [(12, 1), (12, 3)]


def test_what_the_tracer_left_out_or_the_model_lacks_is_named(traced):
    def program(mpi):
        mpi.send(1 - mpi.rank)
        mpi.recv(1 - mpi.rank, request=800)
        for _ in range(2 * mpi.rank):
            mpi("Wait", 800, 0)
        mpi("Win_fence", 0, 77)
        mpi("Reduce_scatter", 1, 2, 3, INT, 3, mpi.world)

    recording = jl.read(traced(2, program))
    for words in ("No call is seen to end 1 request", "1 call of MPI_Wait ended no", "sizes of MPI_Reduce_scatter"):
        assert noted(recording, words)
    assert rows(recording, 0, "call", "unmodelled") == [("MPI_Win_fence",)]


def test_collectives_have_what_each_rank_brings(traced):
    def program(mpi):
        is_root, counts, places = mpi.rank == 1, "7:1,2,3", "8:0,9,18"
        mpi("Bcast", 1, 7, INT, 1, mpi.world)
        mpi("Gather", 1, 0 if is_root else 2, INT, 2, 2 * is_root, INT, 1, mpi.world)  # in place at the root
        mpi("Scatterv", 1, counts, places, INT, 2, mpi.rank + 1, INT, 1, mpi.world)
        mpi("Allgatherv", 1, 0, INT, 2, counts, places, DOUBLE, mpi.world)
        mpi("Alltoall", 1, 0, INT, 2, 5, INT, mpi.world)
        mpi("Alltoallv", 9, counts, places, INT, 2, "7:9,9,9", places, INT, mpi.world)
        mpi("Reduce_scatter", 1, 2, counts, DOUBLE, 3, mpi.world)
        mpi("Iexscan", 1, 2, 2, DOUBLE, 3, mpi.world, 800)
        mpi("Wait", 800, 0)

    recording = jl.read(traced(3, program))
    ops = ["bcast", "gather", "scatter", "allgather", "alltoall", "alltoall", "reduce_scatter", "scan", "wait"]
    for rank in range(3):
        sizes = [28, 8, 4 * (rank + 1), 8 * (rank + 1), 60, 24, 48, 16, 0]
        assert rows(recording, rank, "op bytes peer")[:-1] == list(zip(ops, sizes, [1] * 3 + [-1] * 6, strict=True))


def members(recording, rank, op="allreduce"):
    return [recording.details["communicators"][comm] for (comm,) in rows(recording, rank, "comm", op)]


def test_a_split_gives_members_in_the_order_of_their_keys(traced):
    def program(mpi):
        mpi("Comm_split", mpi.world, mpi.rank % 2, -mpi.rank, 64)
        half = f"555,{1 - mpi.rank // 2},2"
        mpi.recv(1, comm=half) if mpi.rank >= 2 else mpi.send(0, comm=half)
        mpi("Bcast", 1, 1, INT, 0, half)

    recording = jl.read(traced(4, program))
    assert members(recording, 1, "bcast") == [[3, 1]]
    assert rows(recording, 1, "op peer")[1:3] == [("send", 3), ("bcast", 3)]
    assert not noted(recording, "members of communicators")


@pytest.mark.parametrize("made_by", ["Comm_split", "Cart_sub"])
@pytest.mark.parametrize("is_freed", [False, True], ids=["two handles", "one handle, freed between"])
def test_rows_and_columns_are_told_apart_on_the_diagonal_too(traced, made_by, is_freed):
    def program(mpi):
        row, column = divmod(mpi.rank, 3)
        ways = [(row, column, f"555,{column},3"), (column, row, f"{555 if is_freed else 666},{row},3")]
        for group in [ways[:1], ways[1:]] if is_freed else [ways]:
            for colour, key, _ in group:
                mpi(made_by, mpi.world, *((colour, key) if made_by == "Comm_split" else (32,)), 64)
            for *_, comm in group:
                mpi.allreduce(comm)
            mpi("Comm_free", 64)

    recording = jl.read(traced(9, program))
    assert members(recording, 4) == [[3, 4, 5], [1, 4, 7]]
    assert members(recording, 2) == [[0, 1, 2], [2, 5, 8]]
    assert noted(recording, "members of communicators")


def test_the_messages_tell_rows_from_columns_where_ranks_begin_with_either(traced):
    def program(mpi):
        row, column = divmod(mpi.rank, 2)
        mpi("Comm_split", mpi.world, row, column, 64)
        mpi("Comm_split", mpi.world, column, row, 72)
        ways = [(1 - column, 1, f"555,{column},2"), (1 - row, 2, f"666,{row},2")]
        for peer, tag, comm in ways[:: 1 if mpi.rank else -1]:
            mpi.send(peer, tag=tag, comm=comm)
        for peer, tag, comm in ways:
            mpi.recv(peer, tag, comm)

    assert rows(jl.read(traced(4, program)), 0, "peer tag", "send") == [(2, 2), (1, 1)]


def test_traces_that_are_cut_short_end_at_the_last_collective_of_all(traced):
    path = traced(2, ring) / "pmpi-trace-rank-1.txt"
    path.write_text((text := path.read_text())[: text.rindex("MPI_Isend") + 20])
    result = jl.inspect(path.parent)
    assert (result.summary["messages"], result.summary["lost"]) == (4, 1)
    assert "traces cut short: 1" in " ".join(result.warnings)


def test_a_folder_is_read_once_while_unchanged_and_converts_whole(traced, tmp_path_factory):
    folder = traced(2, ring)
    first = read_program(folder)
    (folder / "slurm-12.out").write_text("done\n")
    assert read_program(folder) is first
    plain = folder / "pmpi-trace-rank-1.txt"
    plain.with_suffix(".txt.gz").write_bytes(gzip.compress(plain.read_bytes().replace(b"\n", b"\r\n")))
    plain.unlink()
    second = read_program(folder)
    assert second.file_digest != first.file_digest
    jl.convert(folder, out := tmp_path_factory.mktemp("out") / "app.parquet")
    assert second.digest() == first.digest()
    assert jl.read(out).mpi.equals(first.mpi)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":100:10,8,8:", ":100:", "rank-1.txt, line 8: .* is not a call"),
        (":100:10,8,8:2:", ":100:10,8,8:7:", "line 8: MPI_Isend names rank 7 of 3"),
        (":100:10,8,8:2:0:", ":100:10,8,8:2:5:", "rank-2.txt, line 17: no trace has a send"),
        ("MPI_Allreduce", "MPI_Scan", "rank-0.txt, line 10: pmpi-trace-rank-1.txt lacks this collective"),
        ("MPI_Wtime", "MPI_Intercomm_create", "line 6: MPI_Intercomm_create makes an intercommunicator"),
        (",1,3:", ",2,3:", "is the trace of rank 2 of 3"),
        ("# htor's PMPI Tracer 1.1 Output File", "MPI_Init:0.00:0.00", "liballprof2"),
    ],
)
def test_a_faulty_trace_is_refused_with_its_line(traced, old, new, message):
    path = traced(3, ring, clock=lambda rank: 0) / "pmpi-trace-rank-1.txt"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(jl.InputError, match=message):
        jl.read(path.parent)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_missing_or_empty_trace_is_named(traced, rank):
    path = traced(3, ring) / f"pmpi-trace-rank-{rank}.txt"
    with pytest.raises(jl.InputError, match="one rank's file.*Give the folder"):
        jl.read(path)
    path.write_text("")
    with pytest.raises(jl.InputError, match=f"rank-{rank}.txt has no calls"):
        jl.read(path.parent)
    path.unlink()
    with pytest.raises(jl.InputError, match=f"no trace of rank {rank}"):
        jl.read(path.parent)


def test_two_runs_in_one_folder_are_refused(traced):
    folder = traced(1, ring)
    (folder / "earlier-0.txt").write_text((folder / "pmpi-trace-rank-0.txt").read_text())
    with pytest.raises(jl.InputError, match="several runs"):
        jl.read(folder)
