import json
import subprocess
import sys
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.tracing import Tracer
from tests import strategies


@st.composite
def lock_step_scenarios(draw):
    cores = draw(st.integers(1, 5))
    workload = {"kind": "phases", "phases": draw(st.integers(1, 12)), "work": draw(strategies.lengths(150))}
    workload |= {"threads": draw(st.integers(1, cores)), "spin": draw(st.just(0) | strategies.times(1, 60))}
    platform = draw(
        st.sampled_from([{"machine": {"cores": cores}}, {"cluster": {"ranks": cores, "cores_per_node": 2}}])
    )
    scheduler = {"kind": draw(st.sampled_from(["cfs", "fifo", "round-robin"]))}
    return jl.Scenario(
        seed=draw(st.integers(0, 99)),
        workload=workload,
        scheduler=scheduler,
        noise=draw(strategies.noise()),
        **platform,
    )


@st.composite
def crowded_scenarios(draw):
    schedulers = [
        {"kind": "fifo"},
        {"kind": "round-robin", "time_slice": "30ns"},
        {"kind": "cfs", "tick": "10ns", "latency": "40ns", "min_granularity": "10ns", "balance_interval": "10ns"},
    ]
    daemon = {"background": True, "work": "15ns", "sleep": "90ns", "priority": draw(st.integers(0, 1))}
    changes = {
        "workload.threads": draw(st.integers(1, 9)),
        "workload.pinned": False,
        "workload.tasks": {"daemon": daemon},
    }
    scheduler = draw(st.sampled_from(schedulers)) | {"switch_cost": draw(strategies.times(0, 3))}
    return draw(lock_step_scenarios()).update(changes | {"scheduler": scheduler})


@settings(max_examples=300)
@given(lock_step_scenarios())
def test_the_engines_agree_to_the_nanosecond(scenario):
    arrays, events = Plan(scenario).run(1), Plan(scenario, "events").run(1)
    assert arrays.ledger is None
    assert (arrays.runtime, arrays.stolen.tolist()) == (events.runtime, events.stolen.tolist())


@settings(max_examples=150)
@given(lock_step_scenarios() | crowded_scenarios())
def test_the_ledger_sums_exactly_and_listening_changes_nothing(scenario):
    plan = Plan(scenario, "events")
    quiet, heard = plan.run(1), plan.run(1, observers=[Tracer().attach])
    assert quiet.ledger.min() >= 0
    assert quiet.ledger.sum(axis=1).tolist() == [quiet.runtime] * scenario.cores
    assert quiet.work == plan.run_ideal(1).work
    assert (heard.ledger == quiet.ledger).all()


@pytest.mark.parametrize(
    "change",
    [
        {"workload.threads": 17},
        {"workload.pinned": False},
        {"scheduler.switch_cost": "1us"},
        {"workload.duration": "1ms"},
        {"workload.tasks.d": {"background": True}},
    ],
)
def test_whatever_could_change_the_answer_brings_the_event_engine(change):
    assert Plan(jl.Scenario()).engine == "arrays"
    assert Plan(jl.Scenario().update(change)).engine == "events"
    with pytest.raises(jl.InputError, match="array engine cannot run this scenario, because"):
        Plan(jl.Scenario().update(change), "arrays")


def test_the_same_seed_gives_the_same_bytes_in_another_process(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "123")
    monkeypatch.setenv("JITTERLAB_THREADS", "1")
    command = [sys.executable, "-m", "jitterlab", "run", "--json", "--what-if", "--seed", "5"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    monkeypatch.setenv("JITTERLAB_THREADS", "3")
    results = [jl.simulate(jl.Scenario.preset().update({"seed": seed}), what_if=True) for seed in (5, 6)]
    assert printed == results[0].to_json() + "\n"
    assert results[0].summary["runtime_ns"] != results[1].summary["runtime_ns"]


@pytest.mark.parametrize("engine", ["arrays", "events"])
def test_memory_does_not_grow_with_phases(engine):
    def peak(phases):
        plan = Plan(jl.Scenario.preset("minimal").update({"machine.cores": 2, "workload.phases": phases}), engine)
        tracemalloc.start()
        plan.run(1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    # The interpreter's bounded caches fill during the first long runs, whereas growth would show in every one.
    assert any(peak(15_000) < 1.2 * peak(1500) for _ in range(5))


def test_a_timeline_has_a_track_a_core_that_matches_the_ledger(tmp_path):
    scenario = jl.Scenario.preset("minimal").update({"machine.cores": 3, "workload.phases": 40, "replications": 1})
    result = jl.simulate(scenario, timeline=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert list(tracks.values()) == ["core 0", "core 1", "core 2"]
    assert {event["cat"] for event in events if event["ph"] == "X"} == {"thread", "detour", "wait"}
    ledger = result.tables["ledger"].set_index(["core", "account"])["time_ns"]
    for core, track in enumerate(tracks):
        spans = [event for event in events if event["ph"] == "X" and event["tid"] == track]
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(spans))
        for name, account in [(f"thread {core}", "work"), ("timer", "timer")]:
            assert sum(round(1000 * span["dur"]) for span in spans if span["name"] == name) == ledger[core, account]
