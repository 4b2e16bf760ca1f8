"""Recorded programs on more ranks."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from tests.mpi_recordings import corners_too, faces, halo, recorded

NOISY = jl.Scenario(noise={"daemon": jl.Poisson(rate="300Hz", duration="200us")}, replications=3)
ON_NODES = NOISY.update({"cluster": {"ranks": 1, "cores_per_node": 4}})
TWO_LEVELS = {"preset": "loggopsim", "g": 3000, "node": {"L": 300, "o": 50, "O": 0.1, "S": 512}}


def runtimes(program, noise=NOISY, **options):
    return jl.scale(noise, program=program, **options).tables["replications"]["runtime_ns"].tolist()


def every_third(mpi, step):
    if step % 3 == 2:
        mpi.collective("allreduce")


@pytest.mark.parametrize(
    ("small", "large", "options"),
    [
        ((3,), (10,), {"periodic": False, "style": "sendrecv"}),
        ((3, 3), (4, 5), {"style": "overlap", "then": every_third}),
        ((2, 2, 2), (3, 3, 4), {"style": "sendrecv", "size": 100_000}),
        ((2, 2, 2), (3, 3, 3), {"periodic": False}),
        ((3, 3, 3), (4, 4, 4), {"periodic": False, "offsets": corners_too, "steps": 4}),
    ],
)
def test_a_stencil_code_gives_the_times_of_its_recording_at_that_size(small, large, options):
    found = runtimes(halo(small, **options), ON_NODES, ranks=math.prod(large), network=TWO_LEVELS)
    # Where an edge leaves the order of a rank's sends open, a few of them leave an overhead earlier or later.
    assert found == pytest.approx(runtimes(halo(large, **options), ON_NODES, network=TWO_LEVELS), rel=2e-3)


def even_then_odd(mpi):
    for _ in range(8):
        mpi.work(500_000)
        for sends in (True, False) if mpi.rank % 2 == 0 else (False, True):
            mpi.send((mpi.rank + 1) % mpi.size, 100_000) if sends else mpi.recv((mpi.rank - 1) % mpi.size, 100_000)


def rows_and_columns(mpi):
    side = math.isqrt(mpi.size)
    for _ in range(8):
        mpi.work(500_000)
        mpi.collective("alltoall", 8000, among=range(mpi.rank // side * side, mpi.rank // side * side + side))
        mpi.work(100_000)
        mpi.collective("reduce", root=mpi.rank % side, among=range(mpi.rank % side, mpi.size, side))


@pytest.mark.parametrize(("body", "small", "large"), [(even_then_odd, 6, 20), (rows_and_columns, 9, 25)])
def test_so_do_ranks_that_take_turns_and_collectives_on_rows(body, small, large):
    assert runtimes(recorded(small, body), ranks=large) == runtimes(recorded(large, body))


def test_a_cartesian_communicator_gives_the_grid_however_its_ranks_are_numbered():
    order = np.random.default_rng(1).permutation(12).tolist()

    def body(mpi):
        own, mpi.rank = mpi.rank, order.index(mpi.rank)
        peers = [[order[mpi.neighbour((4, 3), sign * way)] for sign in (1, -1)] for way in faces(2)]
        mpi.rank = own
        for _ in range(6):
            mpi.work(300_000)
            for tag, (target, source) in enumerate(peers):
                mpi.sendrecv(target, source, 1000, tag)

    plain = recorded(12, body)
    with pytest.raises(jl.InputError, match="form no grid"):
        runtimes(plain, ranks=36)
    details = {"communicators": [[*range(12)], order], "grids": [{"comm": 1, "dims": [3, 4], "periods": [True, True]}]}
    declared = jl.Recording(quantity="program", mpi=plain.mpi, details=details)
    assert runtimes(declared, ranks=36) == runtimes(halo((6, 6), 6, 300_000, style="sendrecv"))


@settings(max_examples=12)
@given(
    style=st.sampled_from(["waitall", "sendrecv", "overlap"]),
    periodic=st.booleans(),
    size=st.sampled_from([8, 1000, 100_000]),
    op=st.sampled_from(["allreduce", "gather", "scan", "bcast", "allgather"]),
    ranks=st.integers(2, 40).filter(lambda ranks: ranks != 9),
    network=st.sampled_from(["loggopsim", "piz-daint", TWO_LEVELS]),
)
def test_the_array_engine_gives_the_times_of_the_exported_schedule(
    tmp_path_factory, style, periodic, size, op, ranks, network
):
    def work(rank, step):
        return 100_000 + 37_003 * rank + 1009 * step

    program = halo(
        (3, 3), 4, work, periodic=periodic, size=size, style=style, then=lambda mpi, _: mpi.collective(op, 300, 4)
    )
    path = tmp_path_factory.getbasetemp() / "stencil.goal"
    found = runtimes(program, ON_NODES, ranks=ranks, network=network, export_goal=path)
    assert found == runtimes(path, ON_NODES, network=network)


def test_no_result_depends_on_the_number_of_host_threads(monkeypatch):
    program, found = halo((3, 3), 3, periodic=False, size=100_000, then=every_third), []
    monkeypatch.setattr("jitterlab.cluster.runners.RANKS_A_THREAD", 100)
    for threads in ("1", "3"):
        monkeypatch.setenv("JITTERLAB_THREADS", threads)
        found.append(jl.scale(ON_NODES, program=program, ranks=2500, network=TWO_LEVELS).tables)
    for name in ("replications", "calls"):
        pd.testing.assert_frame_equal(found[0][name], found[1][name])


def ideal_step(programs, ranks):
    row = jl.scale(jl.Scenario(), program=programs, ranks=ranks, network="L=0,o=0,g=0,G=0").summary
    return [row[key] / 10 for key in ("ideal_low_ns", "ideal_ns", "ideal_high_ns")]


@pytest.mark.parametrize(
    ("law", "sizes"),
    [
        (lambda ranks: 1e6, [4, 16]),
        (lambda ranks: 1e9 / ranks, [4, 16]),
        (lambda ranks: 1e5 * ranks**0.5, [4, 16]),
        (lambda ranks: 1e6 + 2e7 / ranks, [4, 8, 16]),
    ],
)
def test_recordings_at_several_sizes_teach_weak_strong_and_amdahls_scaling(law, sizes):
    low, found, high = ideal_step([halo((size,), work=law(size)) for size in sizes], 1024)
    assert low < found < high
    assert found == pytest.approx(law(1024), rel=1e-3)


def test_two_sizes_cannot_tell_a_serial_part_from_a_power_law_so_the_interval_holds_both():
    low, found, high = ideal_step([halo((size,), work=1e6 + 2e7 / size) for size in (4, 16)], 1024)
    assert low < found < 1e6 + 2e7 / 1024 <= high + 1


def test_recordings_that_differ_by_a_few_percent_are_taken_to_scale_weakly():
    low, found, high = ideal_step([halo((4,), work=1e6), halo((16,), work=1.03e6)], 1024)
    assert low < found == 1.03e6
    assert high > 1.03e6 * 1.03**2.9


@pytest.mark.parametrize("besides", [lambda ranks: 5e5, lambda ranks: 1e5 * ranks])
def test_what_rank_0_does_besides_has_its_own_law(besides):
    def program(ranks):
        def work(rank, _):
            return 16e6 / ranks + besides(ranks) * (rank == 0)

        return halo((ranks,), work=work, then=lambda mpi, _: mpi.collective("barrier"))

    assert ideal_step([program(4), program(16)], 128)[1] == pytest.approx(16e6 / 128 + besides(128), rel=1e-3)


def test_the_interval_covers_a_site_whose_long_steps_shrink_while_the_others_stay():
    programs = [halo((size,), 100, lambda _, step, size=size: 1e6 + 120e6 / size * (step % 10 == 5)) for size in (4, 8)]
    low, _, high = ideal_step(programs, 64)
    assert low < 10 * 1e6 + 120e6 / 64 < high


def nested(ranks, turns):
    def body(mpi):
        for _ in range(10):
            mpi.work(24e6 / ranks)
            mpi.collective("barrier")
            for _ in range(turns):
                mpi.work(400_000)
                mpi.collective("allreduce")

    return recorded(ranks, body)


def test_the_trend_does_not_depend_on_which_loop_a_recording_takes_for_its_steps():
    assert ideal_step([nested(4, 10), nested(8, 10)], 64)[1] == pytest.approx(24e6 / 64 + 4e6, rel=1e-3)


def test_recordings_whose_loops_grow_with_the_ranks_are_refused():
    with pytest.raises(jl.InputError, match="communicates more often on some sizes"):
        ideal_step([nested(2, 3), nested(4, 6)], 64)


def test_the_interval_covers_a_heavy_rank_that_is_the_only_one():
    def program(ranks):
        return halo(
            (ranks,), 30, lambda rank, _: 1e6 + 1e6 * (rank == 3), then=lambda mpi, _: mpi.collective("barrier")
        )

    found, truth = (jl.scale(NOISY, program=program(size), ranks=128).summary for size in (8, 128))
    assert found["slowdown_low"] < truth["slowdown"] < found["slowdown"]


def test_the_interval_covers_a_non_blocking_collective_that_moves_on_meanwhile():
    def body(mpi):
        for _ in range(20):
            request = mpi.collective("allreduce", blocking=False)
            for _ in range(6):
                mpi.work(300_000)
                mpi.sendrecv((mpi.rank + 1) % mpi.size, (mpi.rank - 1) % mpi.size)
            mpi.wait(request)

    found, truth = (jl.scale(NOISY, program=recorded(size, body), ranks=17).summary for size in (16, 17))
    assert found["slowdown_low"] < truth["slowdown"] < found["slowdown_high"]


@pytest.mark.parametrize("blocking", [True, False])
def test_messages_may_be_taken_as_they_come_with_work_after_each(blocking):
    def body(mpi):
        peers = [(mpi.rank + way) % mpi.size for way in (1, -1)]
        for step in range(10):
            mpi.work(1_000_000)
            posted = {} if blocking else {peer: mpi.begin("recv", peer) for peer in peers}
            sent = [mpi.begin("send", peer) for peer in peers]
            for peer in np.random.default_rng([mpi.rank, step]).permutation(peers).tolist():
                mpi.recv(peer) if blocking else mpi.wait(posted[peer], site="any")
                mpi.work(100_000)
            mpi.wait(*sent)

    assert ideal_step(recorded(8, body), 64)[1] == 1_200_000


def test_a_rare_collective_of_some_ranks_is_left_out_with_a_warning():
    def gather(mpi, step):
        if step == 5 and mpi.rank < 3:
            mpi.collective("gather", root=0, among=range(3))

    assert "not made by all ranks" in jl.scale(NOISY, program=halo((3, 3), then=gather), ranks=16).warnings[0]


def test_a_program_without_calls_takes_no_time_on_any_ranks():
    assert runtimes(recorded(4, lambda mpi: None), jl.Scenario(), ranks=16)[0] == 0


def test_messages_shrink_as_the_recordings_show():
    programs = [halo((size,), work=1000, size=160_000 // size, style="sendrecv") for size in (4, 16)]
    network = "L=0,o=0,g=0,G=1,S=1000000"
    assert runtimes(programs, jl.Scenario(), ranks=160, network=network)[0] == 10 * (1000 + 2 * 999)


def test_rank_0s_own_work_is_done_once_and_the_interval_allows_for_copies():
    def program(ranks):
        return halo(
            (ranks,), 30, lambda rank, _: 1e6 + 2e6 * (rank == 0), then=lambda mpi, _: mpi.collective("barrier")
        )

    found = jl.scale(NOISY, program=program(4), ranks=128).summary
    assert found["slowdown"] == pytest.approx(jl.scale(NOISY, program=program(128)).summary["slowdown"], rel=1e-3)
    assert found["slowdown_high"] > 2 * found["slowdown"]


def test_the_interval_covers_ranks_whose_work_varies_at_random():
    """Among 256 ranks the slowest is slower than among 8, which copies of the 8 cannot show."""

    def table(ranks):
        steps, own = np.indices((100, ranks)).reshape(2, -1)
        return pd.DataFrame(
            {"step": steps, "rank": own, "time_us": np.random.default_rng(ranks).gamma(9, 100, len(own))}
        )

    found, truth = (jl.scale(NOISY, program=table(size), ranks=256).summary for size in (8, 256))
    assert found["slowdown_low"] < truth["slowdown"] < found["slowdown"]
    assert found["ideal_ns"] < truth["ideal_ns"] < found["ideal_high_ns"]


def test_the_interval_covers_a_butterfly_that_looked_like_neighbours():
    def butterfly(mpi):
        for _ in range(20):
            mpi.work(1_000_000)
            for bit in range(mpi.size.bit_length() - 1):
                mpi.sendrecv(mpi.rank ^ 1 << bit, mpi.rank ^ 1 << bit)

    rare = jl.Scenario(noise={"daemon": jl.Poisson(rate="2Hz", duration="2ms")})
    found = jl.scale(rare, program=recorded(8, butterfly), ranks=512)
    truth = jl.scale(rare, ranks=512, phases=20, collective="allreduce", network="alps").summary["slowdown"]
    assert found.summary["slowdown"] < truth < found.summary["slowdown_high"]
    assert any("A recording on 27 ranks" in warning for warning in found.warnings)


def test_rows_say_whether_they_are_extrapolated_and_only_those_doubt_their_ideal_time():
    rows = jl.scale(NOISY, program=[halo((3, 3)), halo((4, 4))], ranks=[4, 9, 16, 100]).tables["scaling"]
    assert rows["extrapolated"].tolist() == [True, False, False, True]
    assert (rows["ideal_high_ns"] > rows["ideal_low_ns"]).equals(rows["extrapolated"])


def pipeline(mpi):
    for _ in range(8):
        mpi.recv(mpi.rank - 1 if mpi.rank else None)
        mpi.work(100_000)
        mpi.send(mpi.rank + 1 if mpi.rank < mpi.size - 1 else None)


def gathering_by_hand(mpi):
    for _ in range(8):
        mpi.work(100_000)
        [mpi.send(0)] if mpi.rank else [mpi.recv(rank) for rank in range(1, mpi.size)]


def all_to_all_by_hand(mpi):
    for _ in range(8):
        mpi.work(100_000)
        for distance in range(1, mpi.size):
            mpi.sendrecv((mpi.rank + distance) % mpi.size, (mpi.rank - distance) % mpi.size)


def around_a_ring(mpi):
    for _ in range(8):
        mpi.work(100_000)
        for _ in range(mpi.size - 1):
            mpi.sendrecv((mpi.rank + 1) % mpi.size, (mpi.rank - 1) % mpi.size)


def a_few_meet(mpi):
    for _ in range(8):
        mpi.work(100_000)
        mpi.collective("allreduce", among=[0, 1, 5] if mpi.rank in (0, 1, 5) else [mpi.rank])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (pipeline, "as in a pipeline or a wavefront"),
        (gathering_by_hand, "100% of its messages go to or from rank 0"),
        (all_to_all_by_hand, "sends to all the others"),
        (around_a_ring, "grows with the ring"),
        (a_few_meet, "no rows or planes"),
    ],
)
def test_what_cannot_be_extrapolated_is_refused_with_the_reason_and_runs_at_its_own_size(body, reason):
    program = recorded(8, body)
    with pytest.raises(jl.InputError, match=f"{reason}.*--ranks 8"):
        jl.scale(NOISY, program=program, ranks=[8, 64])
    assert jl.scale(NOISY, program=program).summary["slowdown"] > 0


def test_recordings_of_two_programs_show_no_trend():
    with pytest.raises(jl.InputError, match="different places in the code"):
        jl.scale(NOISY, program=[halo((4,)), recorded(9, rows_and_columns)], ranks=64)
