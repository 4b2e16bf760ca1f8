"""Recorded programs at their own size."""

import math

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.cluster.programs.rounds import rounds_of
from jitterlab.recordings.mpi_table import COLLECTIVES
from tests.mpi_recordings import halo, recorded

QUIET = jl.Scenario()
NOISY = jl.Scenario(noise={"daemon": jl.Poisson(rate="300Hz", duration="200us")}, replications=3)
PLAIN = "L=1000,o=100,g=0,G=0,O=0,S=1000"


def finishes(program, network=PLAIN, noise=QUIET, **options):
    return jl.scale(noise, program=program, network=network, **options).tables["ranks"]["finish_ns"].tolist()


def marked(ranks, body):
    """All of `body` counts, although it may have no steps."""
    return recorded(ranks, lambda mpi: (mpi.pcontrol(1), body(mpi), mpi.pcontrol(0)))


def late_receiver(op, size):
    def body(mpi):
        if mpi.rank:
            mpi.work(50_000)
            mpi.recv(0, size)
        else:
            mpi.send(1, size, op=op)
            mpi.work(10_000)

    return marked(2, body)


@pytest.mark.parametrize(
    ("op", "size", "sender"), [("send", 1000, 10_100), ("send", 1001, 60_000), ("ssend", 8, 61_200)]
)
def test_a_sender_waits_for_a_late_receive_only_if_its_message_is_large_or_synchronous(op, size, sender):
    assert finishes(late_receiver(op, size))[0] == sender


def test_a_buffered_sender_goes_on_however_large_its_message():
    def body(mpi):
        if mpi.rank:
            mpi.work(50_000)
            mpi.recv(0, 5000)
        else:
            mpi.send(1, 5000, op="bsend")
            mpi.work(70_000)

    assert finishes(marked(2, body))[0] == 70_100


def test_work_between_a_post_and_its_wait_hides_the_message():
    overlapped, in_turn = (halo((4,), steps=5, work=10_000, size=8, style=style) for style in ("overlap", "waitall"))
    assert finishes(overlapped) == [5 * (10_000 + 4 * 100)] * 4
    assert finishes(in_turn) == [5 * (10_000 + 1000 + 3 * 100)] * 4


def test_a_non_blocking_collective_goes_on_while_a_rank_waits_for_something_else():
    """Rank 1 cannot wait for the barrier before rank 0 has passed it, and has sent."""

    def body(mpi):
        barrier = mpi.collective("barrier", blocking=False)
        if mpi.rank == 1:
            mpi.recv(0)
        mpi.wait(barrier)
        if mpi.rank == 0:
            mpi.send(1)

    assert finishes(marked(4, body))[1] == 3 * 1200


@pytest.mark.parametrize("ranks", [2, 6, 16])
@pytest.mark.parametrize(("op", "name"), [("barrier", "barrier"), ("allreduce", "allreduce"), ("bcast", "broadcast")])
def test_steps_that_end_in_a_collective_take_the_time_of_such_phases(op, name, ranks):
    program = recorded(ranks, lambda mpi: [(mpi.work(300_000), mpi.collective(op, root=0)) for _ in range(20)])
    phases = jl.scale(NOISY, ranks=ranks, phases=20, work="300us", collective=name, network="loggopsim")
    replayed = jl.scale(NOISY, program=program, network="loggopsim")
    pd.testing.assert_frame_equal(replayed.tables["replications"], phases.tables["replications"])
    assert replayed.summary["noise_fraction"] == pytest.approx(phases.summary["noise_fraction"])


@pytest.mark.parametrize("members", [2, 5, 8, 13])
@pytest.mark.parametrize("op", COLLECTIVES)
def test_each_collective_brings_the_data_to_those_who_need_it(op, members):
    knows = np.eye(members, dtype=bool)
    for each in rounds_of(op, members):
        knows = knows | (knows[each.sources] & (each.sources >= 0)[:, None])
    first = np.arange(members) == 0
    needs = {"bcast": first[None], "scatter": first[None], "reduce": first[:, None], "gather": first[:, None]}
    needs["scan"] = np.tri(members, dtype=bool)
    assert (
        (knows == np.tri(members, dtype=bool)).all() if op == "scan" else (knows | ~needs.get(op, knows | True)).all()
    )
    assert len(rounds_of(op, members)) <= math.log2(members) + 2


@pytest.mark.parametrize(
    ("op", "received"), [("allgather", 7), ("gather", 7), ("alltoall", 7 / 8), ("reduce_scatter", 7 / 8)]
)
def test_a_collective_moves_the_bytes_that_it_must(op, received):
    assert sum(each.share for each in rounds_of(op, 8) if each.sources[0] >= 0) == pytest.approx(received)


def master_and_workers(mpi):
    for step in range(6):
        for worker in range(1, mpi.size) if mpi.rank == 0 else ():
            mpi.send(worker, 100_000)
        for worker in np.random.default_rng(step).permutation(range(1, mpi.size)) if mpi.rank == 0 else ():
            mpi.recv(int(worker))
        if mpi.rank:
            mpi.recv(0, 100_000)
            mpi.work(200_000 * mpi.rank)
            request = mpi.collective("allreduce", among=range(1, mpi.size), blocking=False)
            mpi.send(0, op="ssend")
            mpi.wait(request)


@pytest.mark.parametrize("network", [None, "loggopsim", {"preset": "loggopsim", "node": {"L": 90, "O": 0.1, "S": 64}}])
@pytest.mark.parametrize("program", [recorded(5, master_and_workers), halo((3, 3), style="waitany", size=70_000)])
def test_the_exported_schedule_gives_the_same_times(program, network, tmp_path):
    noise = NOISY.update({"cluster": {"ranks": 1, "cores_per_node": 2}}) if isinstance(network, dict) else NOISY
    ran = jl.scale(noise, program=program, network=network, export_goal=tmp_path / "a.goal")
    named = network if isinstance(network, dict) else None  # or else the file names it
    again = jl.scale(noise, program=tmp_path / "a.goal", network=named, export_goal=tmp_path / "b.goal")
    pd.testing.assert_frame_equal(again.tables["ranks"], ran.tables["ranks"])
    assert (tmp_path / "a.goal").read_text().count("\n") == (tmp_path / "b.goal").read_text().count("\n")
    pd.testing.assert_frame_equal(
        jl.scale(noise, goal=tmp_path / "b.goal", network=named).tables["ranks"], ran.tables["ranks"]
    )


def test_ranks_that_all_send_first_need_buffering_and_are_told_how_much():
    def body(mpi):
        for _ in range(5):
            mpi.work(1000)
            mpi.send((mpi.rank + 1) % 4, 5000)
            mpi.recv((mpi.rank - 1) % 4, 5000)

    for ranks in (4, 16):
        assert jl.scale(QUIET, program=recorded(4, body), ranks=ranks).summary["runtime_ns"] > 5000
        with pytest.raises(jl.InputError, match="--network S=5000"):
            jl.scale(QUIET, program=recorded(4, body), ranks=ranks, network="alps")


@pytest.mark.parametrize("ranks", [8, 64])
def test_the_calls_account_for_the_delay_and_say_which_amplifies_and_which_absorbs(ranks, tmp_path):
    """All work alike and meet. Then all but one have time to spare, in which their noise is lost."""

    def body(mpi):
        for _ in range(20):
            mpi.work(1_000_000)
            mpi.collective("allreduce", site="solve")
            mpi.work(3_000_000 if mpi.rank == 0 else 1_000_000)
            mpi.collective("barrier", site="output")

    stall = {"slack": jl.Poisson(rate="300Hz", duration="200us", cores=range(1, 8))}
    noise = jl.Scenario(noise=stall, cluster={"ranks": 64, "cores_per_node": 8})
    result = jl.scale(noise, program=recorded(8, body), ranks=ranks, export_goal=tmp_path / "a.goal")
    each = jl.scale(noise, goal=tmp_path / "a.goal").tables["ranks"]
    calls = result.tables["calls"].set_index("call")
    assert calls["effect"].to_dict() == {"MPI_Allreduce": "amplifies", "work": "stolen", "MPI_Barrier": "absorbs"}
    assert calls["added_ns"].sum() == pytest.approx((each["finish_ns"] - each["ideal_ns"]).mean())
    assert calls.loc["work", "ideal_ns"] == pytest.approx(20e6 * (2 + 2 / ranks))
    assert "MPI_Allreduce in solve amplifies" in result.headline


def step_table(work):
    steps, ranks = np.indices(work.shape)
    return pd.DataFrame({"step": steps.ravel(), "rank": ranks.ravel(), "duration_ns": work.ravel()})


@pytest.mark.parametrize("ranks", [4, 64])
def test_a_table_of_equal_steps_is_the_phases_workload(ranks):
    options = {"ranks": ranks, "collective": "halo-2d", "size": "2KiB"}
    table = jl.scale(NOISY, program=step_table(np.full((30, 4), 250_000)), **options)
    phases = jl.scale(NOISY, phases=30, work="250us", **options)
    pd.testing.assert_frame_equal(table.tables["replications"], phases.tables["replications"])
    assert table.summary["extrapolated"] is (ranks != 4)


def test_a_tables_steps_keep_their_order_and_their_ranks():
    work = np.random.default_rng(1).integers(1, 10**6, (40, 5))
    scenario = jl.Scenario(workload={"kind": "replay", "recording": step_table(work)})
    assert jl.simulate(scenario).summary["runtime_ns"] == work.max(axis=1).sum()
    assert jl.simulate(scenario.update({"workload.steps": 7})).summary["runtime_ns"] == work[:7].max(axis=1).sum()


@pytest.fixture
def each_sort(tmp_path):
    halo((3, 3)).save(tmp_path / "a.parquet")
    jl.scale(program=tmp_path / "a.parquet", export_goal=tmp_path / "a.goal", replications=1)
    step_table(np.full((10, 9), 10**6)).to_csv(tmp_path / "a.csv", index=False)
    return [tmp_path / f"a.{suffix}" for suffix in ("parquet", "goal", "csv")]


def test_what_if_and_the_remedies_work_on_each_sort_of_program(each_sort):
    noise = {"cron": jl.Poisson(rate="50Hz", duration="1ms"), "tick": jl.Periodic(period="1ms", duration="2us")}
    for program in each_sort:
        tables = jl.scale(jl.Scenario(noise=noise, machine={"cores": 3}), program=program, what_if=True).tables
        assert tables["what_if"]["source"].tolist() == ["cron", "tick"]
        remedies = tables["remedies"].set_index("remedy")
        assert remedies.loc["align the noise", "gain_low"] > 0
        assert remedies.loc["reserve a core", "slowdown"] == pytest.approx(0.5, abs=0.01)


def test_a_sweep_varies_the_noise_and_the_network_of_each_sort_of_program(each_sort):
    for program in each_sort:
        base = NOISY.update({"workload": {"kind": "replay", "file": program}, "cluster": {"network": {"o": 100}}})
        factors = {"cluster.network.L": ["1us", "1ms"], "noise.daemon.enabled": [True, False]}
        trials = jl.sweep(base, factors=factors, replications=2, jobs=1).tables["results"]
        assert ((trials["slowdown"] > 0) == trials["noise.daemon.enabled"]).all()
        assert trials.groupby("cluster.network.L")["ideal_ns"].mean().diff().abs().iloc[-1] >= 9e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--program", "a.goal", "--ranks", "18"], "runs at its own size, with --ranks 9"),
        (["--program", "a.parquet", "--work", "1ms"], "--work does not apply"),
        (["--program", "a.parquet", "--collective", "allreduce"], "applies to a table of step times"),
        (["--program", "a.parquet", "--rules", "loggopsim"], "applies to a GOAL schedule"),
        (["--program", "a.goal", "--phases", "2"], "this is a GOAL schedule"),
        (["--goal", "a.goal", "--rules", "loggopsim", "--what-if"], "needs the default rules"),
        (["--program", "a.parquet", "--program", "a.csv"], "each on other ranks"),
        (["--program", "a.parquet", "--set", "workload.delays=none"], "applies to a recording of threads"),
        (["--program", "nothing.parquet"], "nothing.parquet"),
    ],
)
def test_what_does_not_apply_to_a_program_is_refused(each_sort, cli, arguments, message):
    ran = cli("scale", *arguments)
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_an_exported_schedule_keeps_the_size_of_its_nodes(tmp_path):
    nodes = jl.Scenario(cluster={"cores_per_node": 3, "ranks": 9})
    ran = jl.scale(nodes, program=halo((3, 3)), network="alps,node.L=10", export_goal=tmp_path / "a.goal")
    assert jl.scale(goal=tmp_path / "a.goal").summary["runtime_ns"] == ran.summary["runtime_ns"]


def test_a_replay_says_which_keys_it_ignores_and_a_sweep_says_the_same(each_sort):
    base = jl.Scenario(workload={"kind": "replay", "file": each_sort[0]}, scheduler={"kind": "fifo"}, replications=1)
    warnings = jl.simulate(base).warnings
    assert [word in " ".join(warnings) for word in ("names no network", "scheduler.kind has no effect")] == [True] * 2
    assert set(warnings) <= set(jl.sweep(base, factors={"seed": [1, 2]}, replications=1, jobs=1).warnings)


def test_a_tables_steps_bear_per_phase_delays_and_take_their_unit_from_the_scenario():
    table = step_table(np.full((5, 2), 3)).rename(columns={"duration_ns": "duration"})
    workload = {"kind": "replay", "recording": table, "unit": "ms"}
    result = jl.simulate(jl.Scenario(workload=workload, noise={"late": jl.PerPhase(duration="1ms")}))
    assert result.summary["runtime_ns"] == 20_000_000
    assert not [warning for warning in result.warnings if "no effect" in warning]


def test_loggopsims_rules_cannot_remove_a_source(each_sort):
    scenario = jl.Scenario(workload={"kind": "replay", "file": each_sort[1], "rules": "loggopsim"})
    with pytest.raises(jl.InputError, match="needs the default rules"):
        jl.simulate(scenario, what_if=True)
