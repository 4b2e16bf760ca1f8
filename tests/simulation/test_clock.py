"""A change of `machine.frequency` runs the same program on another clock."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from tests import strategies

MS = 10**6
PHASES = {"kind": "phases", "phases": 4, "work": "1ms"}


def scenario(workload=PHASES, noise=None, **machine):
    return jl.Scenario(machine={"cores": 1} | machine, workload=workload, noise=noise or {}, replications=1)


def runtime(scenario, engine="events"):
    return jl.simulate(scenario, engine=engine).summary["runtime_ns"]


@pytest.mark.parametrize("engine", ["arrays", "events"])
def test_work_follows_the_clock_and_detours_do_not(engine):
    noise = {"once": {"kind": "periodic", "period": "1s", "offset": "100us", "duration": "300us"}}
    slow = scenario(noise=noise, frequency="2GHz")
    assert runtime(slow, engine) == 4.3 * MS
    assert runtime(slow.update({"machine.frequency": "4GHz"}), engine) == 2.3 * MS


@pytest.mark.parametrize(
    ("named", "changes", "milliseconds"),
    [
        ({}, [{"machine.frequency": "6GHz"}], 2),
        ({"frequency": "1GHz"}, [{"machine.frequency": "2GHz"}, {"machine.frequency": "4GHz"}], 1),
        ({"frequency": "1.5GHz"}, [{"machine.frequency": None}], 2),
        ({"frequency": "1GHz"}, [{"machine": {"cores": 1, "frequency": "2GHz"}}], 2),
        ({"frequency": "1GHz"}, [{"machine": jl.Machine(cores=1, frequency="2GHz")}], 2),
        ({"frequency": "1GHz"}, [{"machine": {"cores": 1}}], 4),
        ({}, [{"machine": {"cores": 1, "frequency": "1GHz"}}], 4),
        ({}, [{"machine.work_frequency": None, "machine.frequency": "1GHz"}], 4),
        ({}, [{"machine.frequency": "1GHz", "machine.work_frequency": "2GHz"}], 8),
    ],
)
def test_a_change_of_the_clock_leaves_the_work_where_it_was_stated(named, changes, milliseconds, tmp_path):
    changed = scenario(**named)
    for change in changes:
        changed = changed.update(change)
    assert runtime(changed) == milliseconds * MS
    (tmp_path / "saved.toml").write_text(changed.to_toml())
    assert jl.Scenario.load(tmp_path / "saved.toml") == changed


def test_scaling_keeps_the_clock():
    faster = scenario().update({"machine.frequency": "6GHz"})
    assert jl.scale(faster, ranks=[4]).tables["scaling"]["runtime_ns"].tolist() == [2 * MS]


def test_a_bad_frequency_is_named():
    with pytest.raises(jl.InputError, match=r"machine\.frequency: .*fast"):
        scenario().update({"machine.frequency": "fast"})


def test_a_sweep_runs_one_program_on_each_clock():
    swept = jl.sweep(scenario(), factors={"machine.frequency": ["1GHz", "3GHz", "6GHz"]}, jobs=1)
    assert swept.tables["results"]["runtime_ns"].tolist() == [12 * MS, 4 * MS, 2 * MS]


def test_in_a_fixed_time_a_faster_clock_gets_more_done_and_sleeps_as_long():
    def throughput(**task):
        workload = {"kind": "tasks", "duration": "30ms", "tasks": {"a": task}}
        return jl.simulate(scenario(workload).update({"machine.frequency": "6GHz"})).summary["throughput"]

    assert throughput() == 2
    assert throughput(work="2ms", sleep="2ms") == pytest.approx(2 / 3)


@pytest.mark.parametrize("kind", ["detailed", "analytic"])
def test_the_instructions_and_the_stalls_for_memory_stay_the_same(kind):
    memory = {"kind": kind, "latency": "80ns", "caches": {"l1": {"level": 1, "size": "4KiB", "ways": 4}}}
    stages = [{"work": "30us", "references": 0.02}, {"work": "50us", "references": 0.2, "cpi": 2}]
    workload = PHASES | {"work": "50us", "profile": {"data": {"grid": {"size": "1MiB"}}, "phases": stages}}
    slow = scenario(workload, memory=memory, frequency="1GHz")
    results = [jl.simulate(each) for each in (slow, slow.update({"machine.frequency": "4GHz"}))]
    before, after = (each.tables["ledger"].set_index("account")["time_ns"] for each in results)
    assert results[1].summary["instructions"] == pytest.approx(results[0].summary["instructions"], rel=1e-3)
    assert after["work"] == before["work"] / 4
    assert after["memory stall"] == pytest.approx(before["memory stall"], rel=0.01)


@settings(max_examples=60)
@given(strategies.lengths(150), strategies.noise(), st.sampled_from(["0.7GHz", "2GHz", "6GHz", "12GHz"]))
def test_the_engines_agree_on_any_clock(work, noise, frequency):
    changed = scenario(PHASES | {"work": work}, noise, cores=3).update({"machine.frequency": frequency})
    assert Plan(changed, "arrays").run(1).runtime == Plan(changed, "events").run(1).runtime
