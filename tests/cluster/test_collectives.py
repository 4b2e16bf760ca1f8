import math
import typing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.base.streams import Streams
from jitterlab.base.threads import thread_map
from jitterlab.cluster.collectives import collective, grid
from jitterlab.cluster.goal import default_rules
from jitterlab.cluster.goal.schedule import Schedule
from jitterlab.cluster.team import ThreadTeam
from jitterlab.cluster.work import Work
from jitterlab.predict.export import prepare_export
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.phases import Collective
from tests import strategies

NAMES = typing.get_args(Collective)
USUAL = {"preset": "loggopsim"}


def cluster(name, ranks, network=USUAL, phases=1, work=0, size=None, **more):
    workload = jl.Phases(phases=phases, work=work, collective=name, size=size)
    return jl.Scenario(cluster=jl.Cluster(ranks=ranks, network=network), workload=workload, **more)


def by_arrays(scenario, threads=1):
    plan, streams = Plan(scenario), Streams(scenario.seed, 1)
    noise = plan.noise.emitters(streams)
    with thread_map(threads) as mapper:
        team = ThreadTeam(noise, scenario.cores, len(plan.noise.names), threads, mapper)
        work = Work.of(scenario.workload.work, streams)
        return plan.runner.messaging.run(work, noise, team, scenario.workload.phases, lambda done: None).tolist()


def by_schedule(scenario, path):
    plan = Plan(scenario)
    noise = plan.noise.emitters(Streams(scenario.seed, 1))
    return default_rules.run(Schedule(path), plan.fabric, noise, len(plan.noise.names))[0].tolist()


@pytest.mark.parametrize("ranks", [1, 2, 3, 16, 17, 1000])
def test_a_barrier_takes_log_p_rounds(ranks):
    assert by_arrays(cluster("barrier", ranks)) == [math.ceil(math.log2(ranks)) * (2 * 1500 + 2500)] * ranks


@pytest.mark.parametrize(("wire", "cpu", "per_byte"), [(6, 0, 6), (1, 2, 2), (0.08, 0, 0.08), ("0.5ns", "0.25ns", 0.5)])
def test_one_message_takes_two_overheads_the_latency_and_its_bytes(wire, cpu, per_byte):
    assert by_arrays(cluster("broadcast", 2, USUAL | {"G": wire, "O": cpu}, size=1001))[1] == 5500 + 1000 * per_byte


def test_noise_on_the_sender_delays_its_message():
    stall = jl.Periodic(period="1s", offset="1us", duration="7us", cores=[0])
    assert by_arrays(cluster("broadcast", 2, size=1, noise={"stall": stall})) == [8500, 12_500]


@pytest.mark.parametrize(("largest_eager", "finishes"), [(1, [2500, 22_500]), (0, [21_000, 25_000])])
def test_only_a_rendezvous_waits_for_its_receive_to_be_posted(largest_eager, finishes):
    late = jl.PerPhase(duration="20us", cores=[1])
    assert (
        by_arrays(cluster("broadcast", 2, USUAL | {"S": largest_eager}, work="1us", size=1, noise={"late": late}))
        == finishes
    )


@pytest.mark.parametrize("ranks", [2, 5, 8, 12, 27])
@pytest.mark.parametrize("name", ["barrier", "allreduce", "allreduce-ring", "broadcast", "reduce"])
def test_the_data_reaches_those_who_need_it(name, ranks):
    knows, pattern, mail = [{rank} for rank in range(ranks)], collective(name, ranks), {}
    for step in pattern.steps * pattern.repeats:
        parts = [(rank, part) for part in step for rank in range(part.first, part.end)]
        mail |= {(rank, shift.of(rank)): set(knows[rank]) for rank, part in parts for _, shift in part.sends}
        for rank, part in parts:
            knows[rank] = knows[rank].union(*(mail.pop((shift.of(rank), rank)) for _, shift in part.receives))
    assert not mail
    if name == "broadcast":
        assert all(0 in known for known in knows)
    else:
        assert all(len(known) == ranks for known in knows[: 1 if name == "reduce" else None])


def test_grids_are_as_even_as_the_count_allows():
    assert [grid(20, 2), grid(13, 2), grid(64, 3), grid(2**20, 3), grid(60, 3)] == [
        (4, 5),
        (1, 13),
        (4, 4, 4),
        (64, 128, 128),
        (3, 4, 5),
    ]


@st.composite
def clusters(draw):
    network = {key: draw(st.sampled_from([0, 3, 20, 45])) for key in "Log"}
    network |= {key: draw(st.sampled_from([0, 0, 0.3, 2])) for key in "GO"} | {"S": 10}
    shape = {
        "phases": draw(st.integers(1, 3)),
        "work": draw(strategies.times(0, 100)),
        "size": draw(st.sampled_from([0, 1, 10, 11, 40])),
    }
    noise = draw(st.just({}) | strategies.detour_noise())
    return cluster(draw(st.sampled_from(NAMES)), draw(st.integers(1, 20)), network, noise=noise, **shape)


@settings(max_examples=300)
@given(clusters())
def test_each_collective_gives_the_times_of_its_goal_schedule(tmp_path_factory, scenario):
    path = tmp_path_factory.getbasetemp() / "collective.goal"
    prepare_export(Plan(scenario), path)()
    assert by_arrays(scenario) == by_schedule(scenario, path)


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "allreduce-ring"])
def test_times_do_not_depend_on_tiles_or_host_threads(tmp_path, name, size):
    scenario = cluster(name, 2310, phases=2, work="200us", size=size, noise=jl.Scenario.preset().noise)
    prepare_export(Plan(scenario), tmp_path / "a.goal")()
    assert by_arrays(scenario) == by_arrays(scenario, threads=3) == by_schedule(scenario, tmp_path / "a.goal")


@pytest.mark.parametrize("network", [None, USUAL])
def test_a_whole_result_does_not_depend_on_host_threads(monkeypatch, network):
    scenario = cluster(
        None, 100_000, network, phases=2, work="1ms", noise=jl.Scenario.preset("minimal").noise, replications=2
    )
    results = set()
    for threads in "137":
        monkeypatch.setenv("JITTERLAB_THREADS", threads)
        results.add(jl.simulate(scenario).to_json())
    assert len(results) == 1


def test_the_collectives_match_the_reference_schedules_under_noise(reference):
    names = {
        "dissem": "barrier",
        "recdbl": "allreduce",
        "ring": "allreduce-ring",
        "bcast": "broadcast",
        "reduce": "reduce",
        "halo": "halo-2d",
    }
    cases = pd.read_csv(reference / "loggops/results.csv").query("~file.str.startswith('dag')")
    noise = {"trace": jl.Replay(file=reference / "loggops/noise_irregular.txt")}
    for case in cases.itertuples():
        kind, _, size, *repeated = case.file.removesuffix(".goal").split("_")
        phases, work = (int(word[1:]) for word in repeated or ("x1", "c0"))
        network = {key: getattr(case, key) for key in "LogGOS"}
        scenario = cluster(names[kind], case.ranks, network, phases, f"{work}ns", size, noise=noise if work else {})
        assert by_arrays(scenario) == by_schedule(scenario, reference / "loggops" / case.file), case.file


def test_a_million_ranks_with_exponential_delays_give_the_harmonic_number():
    """The longest of a million has a standard deviation of 1.28 means, so 40 phases are good to 1.4%."""
    delay = jl.PerPhase(duration=jl.Exponential(mean="1ms"))
    scenario = jl.Scenario(
        cluster={"ranks": 10**6}, workload=jl.Phases(phases=40), noise={"delay": delay}, replications=1
    )
    assert jl.simulate(scenario).summary["slowdown"] == pytest.approx(np.log(1e6) + np.euler_gamma, rel=0.04)
