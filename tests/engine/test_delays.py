import pytest

import jitterlab as jl
from jitterlab import ops
from jitterlab.noise.delays import RecordedDelays
from jitterlab.noise.primitives import RECORDED_KINDS
from jitterlab.recordings.sync.kinds import LOCK_UNLOCK
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.script import PREEMPTION
from tests.engine.programs import plan_of, thread


def barriers(source, cores=4, phases=400, **more):
    workload = {"kind": "phases", "phases": phases, "work": "100us"}
    return jl.Scenario(machine={"cores": cores}, workload=workload, noise={"calls": source, **more}, replications=2)


def stolen(result):
    return dict(zip(result.tables["sources"]["source"], result.tables["sources"]["stolen_ns"], strict=True))


def test_a_barrier_delays_its_last_thread_by_a_broadcast_and_the_rest_by_a_broadcast_wait():
    source = {"kind": "sync", "broadcast": {"duration": "5us"}, "broadcast_wait": {"duration": "20us"}}
    result = jl.simulate(barriers(source, phases=11), what_if=True)
    assert stolen(result) == {"calls/broadcast": 10 * 5000, "calls/broadcast-wait": 10 * 3 * 20_000}
    summary = result.summary
    assert (summary["ideal_ns"], summary["runtime_ns"], summary["engine"]) == (1_100_000, 1_300_000, "events")
    without = result.tables["what_if"].set_index("source")["slowdown_without"]
    assert without["calls/broadcast-wait"] == pytest.approx(50 / 1100)


def test_the_array_engine_refuses_them():
    with pytest.raises(jl.InputError, match="synchronisation"):
        jl.simulate(barriers({"kind": "sync", "broadcast": {"duration": "5us"}}), engine="arrays")


def test_a_probability_thins_the_delays_and_cores_limits_them():
    source = {"kind": "sync", "broadcast_wait": {"duration": "1us", "probability": 0.25}}
    assert stolen(jl.simulate(barriers(source)))["calls/broadcast-wait"] == pytest.approx(399 * 3 * 250, rel=0.12)
    ledger = jl.simulate(barriers(source | {"cores": [1]})).tables["ledger"]
    assert list(ledger.query("account == 'calls/broadcast-wait' and time_ns > 0")["core"]) == [1]


def test_a_draw_belongs_to_its_call_whatever_other_noise_there_is():
    wait = {"duration": {"kind": "exponential", "mean": "10us"}}
    meet = ops.barrier(ops.Barrier(2))
    threads = [thread("early", *[meet] * 20), thread("late", *[ops.compute("1ms"), meet] * 20)]
    alone = plan_of(threads, 2, calls={"kind": "sync", "broadcast_wait": wait}).run(1)
    tick = {"kind": "periodic", "period": "50us", "duration": "5us"}
    crowded = plan_of(threads, 2, calls={"kind": "sync", "broadcast_wait": wait, "unlock": wait}, tick=tick).run(1)
    assert alone.stolen[0] == crowded.stolen[0] > 0


def test_calls_that_wake_nobody_stay_out_of_the_kernel():
    mutex, condition = ops.Mutex(), ops.Condition()
    calls = ops.lock(mutex), ops.signal(condition), ops.broadcast(condition), ops.unlock(mutex), ops.compute(5)
    source = {"kind": "sync"} | {kind: {"duration": "1us"} for kind in ("signal", "broadcast", "unlock", "lock_unlock")}
    assert plan_of([thread("a", *calls)], calls=source).run(1).runtime == 5


@pytest.mark.parametrize(("held", "always", "runtime"), [(100, False, 131), (0, False, 2), (0, True, 32)])
def test_a_recorded_delay_is_borne_if_its_call_blocks_and_never_in_the_ideal_run(held, always, runtime):
    mutex = ops.Mutex()
    threads = [
        thread("holder", ops.lock(mutex), ops.compute(held), ops.unlock(mutex)),
        thread("waiter", ops.compute(1), Delayed(ops.lock(mutex), LOCK_UNLOCK, 30, always), ops.compute(1)),
    ]
    plan = plan_of(threads, 2, recorded=RecordedDelays())
    assert (plan.run(1).runtime, plan.run_ideal(1).runtime) == (runtime, max(held, 1) + 1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({}, "names no delay"),
        ({"signal-wait": {"duration": "1us"}}, "signal_wait"),
        ({"signal": "1us"}, "not a table"),
        ({"signal": {"duration": "1us", "probability": 2}}, "signal.probability"),
    ],
)
def test_a_bad_source_is_explained(source, words):
    with pytest.raises(jl.InputError, match=words):
        barriers({"kind": "sync", **source})


@pytest.mark.parametrize(("kind", "warned"), [("signal", True), ("broadcast", False)])
def test_a_source_that_delays_no_call_says_so(kind, warned):
    result = jl.simulate(barriers({"kind": "sync", kind: {"duration": "5us"}}, phases=3))
    assert any(warning.startswith("noise.calls delayed no call") for warning in result.warnings) == warned


@pytest.mark.parametrize(
    ("changes", "taken"),
    [
        ({"machine.dvfs": {"kind": "fixed"}}, 24),
        ({"machine.dvfs": {"kind": "fixed", "factor": 1.2}}, 20),
        ({"machine.core_types": {"little": {"cores": "0-3", "frequency": "1.5GHz", "cpi": 2}}}, 96),
        ({"machine.smt": {"speed": 0.75}}, 32),
        ({"machine.frequency": "6GHz"}, 12),
    ],
)
def test_a_calls_delay_follows_its_cores_speed_and_a_phases_does_not(changes, taken):
    calls = {"kind": "sync", "broadcast": {"duration": "24us"}, "broadcast_wait": {"duration": "24us"}}
    scenario = barriers(calls, phases=6, late={"kind": "per-phase", "duration": "7us"})
    result = jl.simulate(scenario.update(changes | {"parts.log": {"kind": "sync-delays"}}))
    assert stolen(result) == pytest.approx(
        {"calls/broadcast": 5 * taken * 1000, "calls/broadcast-wait": 15 * taken * 1000, "late": 24 * 7000}, abs=15
    )
    delays = result.tables["sync_delays"]
    assert list(delays["duration_ns"]) == pytest.approx([taken * 1000] * 40, abs=1)
    assert set(delays["stated_ns"]) == {24_000}


@pytest.mark.parametrize(("kind", "runtime"), [(LOCK_UNLOCK, 100), (PREEMPTION, 120)])
def test_a_recorded_delay_follows_the_frequency_and_recorded_preemption_does_not(kind, runtime):
    scenario = plan_of([thread("a", Delayed(None, kind, 120))], recorded=RecordedDelays(kinds=RECORDED_KINDS)).scenario
    assert Plan(scenario.update({"machine.dvfs": {"kind": "fixed", "factor": 1.2}})).run(1).runtime == runtime


def test_a_change_of_frequency_and_a_detour_take_effect_within_a_delay():
    class Halves(jl.Part):
        def attach(self, run):
            run.system.after(40, lambda: run.set_speed(0, 0.5))

    tick = jl.Periodic(period="1s", offset="50ns", duration="7ns")
    scenario = plan_of([thread("a", Delayed(None, LOCK_UNLOCK, 100))], recorded=RecordedDelays(), tick=tick).scenario
    run = Plan(scenario.update({"parts.halves": Halves()})).run(1)
    assert (run.runtime, sorted(run.stolen)[-2:], run.work, run.cpu["a"]) == (40 + 120 + 7, [7, 40 + 120], 0, 0)
