"""A recording is a sample of one node, and these are the rules by which it becomes the cores of another."""

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from tests.noise.queueing import queued

US, MS, S = 10**3, 10**6, 10**9


def poisson(seed, cpus, span, hertz, length):
    random = np.random.default_rng(seed)
    starts = {cpu: random.uniform(0, span - 10 * length, random.poisson(hertz * span / S)) for cpu in cpus}
    return pd.concat(pd.DataFrame({"cpu": cpu, "start_ns": own, "duration_ns": length}) for cpu, own in starts.items())


def recording(cpus, span, *tables):
    return jl.Recording(events=queued(pd.concat(tables)), span_ns=span, cpus=tuple(range(cpus)))


def on(cores, node, **keys):
    return jl.Scenario(machine={"cores": cores}, noise={"node": jl.Replay(recording=node, **keys)})


def cores_with(scenario, length):
    events = scenario.record_noise("1s").events
    return sorted(set(events["cpu"][events["duration_ns"] == length]))


@pytest.mark.parametrize("noisy", [range(16), range(16, 32), range(0, 32, 2)])
def test_a_smaller_machine_has_the_recorded_cpus_in_their_proportions(noisy):
    node = recording(32, S, poisson(1, noisy, S, 100, 7 * US))
    assert len(cores_with(on(16, node), 7 * US)) == pytest.approx(8, abs=1)


def test_one_core_replays_every_recorded_cpu_in_turn():
    node = recording(4, S, *(poisson(cpu, [cpu], S, 500, (1 + cpu) * 10 * US) for cpu in range(4)))
    assert jl.simulate(on(1, node)).summary["noise_fraction"] == pytest.approx(0.0125, rel=0.1)


@pytest.mark.parametrize(
    ("cpus", "busy", "keys", "copies"),
    [(2, 0, {}, 1), (8, 7, {}, 1), (2, 1, {}, 8), (2, 0, {"housekeeping": []}, 8), (2, 1, {"housekeeping": [1]}, 1)],
)
@pytest.mark.parametrize("timed", [True, False])
def test_a_node_has_one_housekeeping_cpu(cpus, busy, keys, copies, timed):
    node = recording(cpus, 2 * S, poisson(2, range(cpus), 2 * S, 100, 2 * US), poisson(3, [busy], 2 * S, 40, 500 * US))
    if not timed:
        node = jl.Recording(events=node.events.drop(columns="start_ns"), span_ns=node.span_ns)
    assert len(cores_with(on(16, node, **keys), 500 * US)) == copies


def test_a_cluster_has_one_on_each_node_and_the_result_says_so():
    node = recording(2, 2 * S, poisson(2, range(2), 2 * S, 100, 2 * US), poisson(3, [0], 2 * S, 40, 500 * US))
    scenario = jl.Scenario(cluster={"ranks": 24, "cores_per_node": 8}).with_noise(node)
    assert cores_with(scenario, 500 * US) == [0, 8, 16]
    line = "Copies of 2 recorded CPUs fill a node of 8 cores, with the housekeeping CPU 0 once a node."
    assert jl.simulate(scenario).summary["replay"] == line


def test_cpus_that_are_alike_have_no_housekeeping_and_no_common_stalls():
    lines = {
        jl.simulate(
            on(16, recording(2, S, poisson(seed, range(2), S, 300, 100 * US))).update({"replications": 1})
        ).summary["replay"]
        for seed in range(20)
    }
    assert lines == {"Copies of 2 recorded CPUs fill a node of 16 cores."}


@pytest.mark.parametrize("cpus", [2, 4])
def test_a_stall_of_all_cpus_comes_once_a_node_and_their_own_detours_on_each(cpus):
    stalls = poisson(4, [0], 10 * S, 10, 2 * MS)
    skewed = [stalls.assign(cpu=cpu, start_ns=stalls["start_ns"] + 20 * US * cpu) for cpu in range(cpus)]
    own = poisson(5, range(cpus), 10 * S, 10, 100 * US)
    expected = 1 / (1 - len(stalls) * 2 * MS / (10 * S)) - 1 + 16 * len(own) / cpus * 100 * US / (10 * S)
    slowdown = jl.simulate(on(16, recording(cpus, 10 * S, own, *skewed))).summary["slowdown"]
    assert slowdown == pytest.approx(expected, rel=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_all_of_a_long_recording_counts(seed):
    stalls = pd.DataFrame({"cpu": np.arange(20) % 4, "start_ns": S * np.arange(20) ** 1.3, "duration_ns": 10 * MS})
    scenario = on(4, recording(4, 50 * S, stalls)).update({"seed": seed, "workload.phases": 300})
    assert jl.simulate(scenario).summary["slowdown"] == pytest.approx(0.2 / 49.8, rel=0.1)
    trials = jl.sweep(scenario, factors={"workload.work": ["1ms", "2ms"]}, jobs=1).tables["results"]
    assert trials["slowdown"].mean() == pytest.approx(0.2 / 49.8, rel=0.3)


def test_a_named_count_of_replications_is_kept_and_both_engines_agree():
    scenario = on(4, recording(2, S, poisson(6, range(2), S, 300, 50 * US))).update({"workload.phases": 20})
    arrays, events = (jl.simulate(scenario, engine=engine).summary for engine in ("arrays", "events"))
    assert arrays["replications"] > 50
    assert arrays == events | {"engine": "arrays"}
    assert jl.simulate(scenario.update({"replications": 3})).summary["replications"] == 3


def test_a_dataframe_is_noise_as_its_file_is(tmp_path):
    table = pd.DataFrame({"start_us": np.arange(100) ** 2 * 100, "duration_us": 30})
    table.to_csv(tmp_path / "node.csv", index=False)
    assert jl.scale(table, ranks=4).summary == jl.scale(tmp_path / "node.csv", ranks=4).summary


def test_a_histogram_too_large_for_memory_keeps_its_rates_and_its_cpus():
    rows = [(0, 1000, 1001, 4 * 10**9), (1, 1000, 1001, 2 * 10**9), (1, 10**6, 10**6 + 1, 10**5)]
    node = jl.Recording(histogram=pd.DataFrame(rows, columns=["cpu", "low_ns", "high_ns", "count"]), span_ns=10**5 * S)
    events = on(2, node).record_noise("1s").events
    short = events[events["duration_ns"] < 2000].groupby("cpu").size()
    assert short.tolist() == pytest.approx([40_000, 20_000], rel=0.03)
    assert on(2, node)._noise_model().mean_share == pytest.approx((0.04 + 0.02 + 0.001) / 2, rel=0.01)


def test_not_every_cpu_can_be_housekeeping():
    with pytest.raises(jl.InputError, match="every recorded CPU"):
        jl.simulate(on(4, recording(2, S, poisson(1, [0, 1], S, 100, US)), housekeeping=[0, 1]))
