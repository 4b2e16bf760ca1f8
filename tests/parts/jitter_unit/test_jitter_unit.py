"""Timelines worked by hand. The threshold is 10 us, and the units only watch."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import by_cause, counts, lateness, once, phases, simulate, sync


def signalled(wake=ops.signal, spin=0, **options):
    """A thread that waits from 0 and then works for 50 us, and one on core 1 that wakes it at 100 us."""
    mutex, condition = ops.Mutex(), ops.Condition(spin=spin)
    waiting = ops.lock(mutex), ops.wait(condition, mutex), ops.unlock(mutex), ops.compute("50us")
    return [
        thread("waiter", *waiting, **{"cores": [0], **options}),
        thread("waker", ops.compute("100us"), wake(condition), cores=[1]),
    ]


def contended():
    mutex = ops.Mutex()
    return [
        thread("holder", ops.lock(mutex), ops.compute("100us"), ops.unlock(mutex), cores=[0]),
        thread("waiter", ops.lock(mutex), ops.compute("50us"), ops.unlock(mutex), cores=[1]),
    ]


def meeting(*works, rounds=1):
    meet = ops.barrier(ops.Barrier(len(works)))
    return [
        thread(str(n), *[ops.compute(f"{work}us"), meet] * rounds, ops.compute("50us"), cores=[n])
        for n, work in enumerate(works)
    ]


@pytest.mark.parametrize(
    ("program", "kind", "late"),
    [
        (signalled, "signal", 0),
        (signalled, "signal-wait", 45),
        (lambda: signalled(ops.broadcast), "broadcast", 0),
        (lambda: signalled(ops.broadcast), "broadcast-wait", 45),
        (lambda: meeting(30, 100), "broadcast", 45),
        (lambda: meeting(30, 100), "broadcast-wait", 45),
        (contended, "unlock", 0),
        (contended, "lock-unlock", 45),
    ],
)
def test_each_kind_counts_by_its_excess_over_the_threshold(program, kind, late):
    result = simulate(program(), 2, calls=sync(**{kind.replace("-", "_"): 45}))
    assert (by_cause(result, "truth_ns"), by_cause(result)) == ({kind: 45}, {kind: 35})
    assert lateness(result) == (late, late and 35)


def test_a_delay_within_the_threshold_is_no_jitter():
    result = simulate(signalled(), 2, calls=sync(signal=10, signal_wait=7))
    assert by_cause(result) == {}
    assert lateness(result) == (7, 0)


def test_case_1_a_thread_wakes_on_its_own_core_and_a_detour_in_the_way_counts_whole():
    # Woken at 100, it gets the core at 120. Its delay of 45 is stretched by 4 more.
    result = simulate(signalled(), 2, calls=sync(signal_wait=45), a=once(90, 30), b=once(130, 4))
    assert by_cause(result) == {"signal-wait": 35, "kernel": 34}
    assert by_cause(result, "charged_ns") == {"signal-wait": 35, "kernel": 24}
    assert lateness(result) == (69, 59)
    assert counts(result) == {"wake-ups: same core": 1, "messages": 1}


@pytest.mark.parametrize(("busy", "delay", "estimate"), [(80, 45, 95), (24, 45, 39), (24, 3, 0)])
def test_case_2_another_task_runs_first_and_the_threshold_is_taken_off_once(busy, delay, estimate):
    daemon = thread("daemon", ops.sleep("80us"), ops.compute(f"{busy}us"), cores=[0], priority=1, background=True)
    result = simulate([*signalled(), daemon], 2, calls=sync(signal_wait=delay))
    assert lateness(result) == (busy - 20 + delay, estimate)
    assert counts(result) == {"wake-ups: after another task": 1, "messages": 1}


@pytest.mark.parametrize("latency", [0, "30ns", "20us"])
def test_case_3_a_thread_wakes_on_another_core_with_its_state(latency):
    mutex, condition = ops.Mutex(), ops.Condition()
    waiting = ops.compute("90us"), ops.lock(mutex), ops.wait(condition, mutex), ops.unlock(mutex), ops.compute("50us")
    threads = [
        thread("waiter", ops.set_affinity([0, 2]), *waiting, cores=[0]),
        thread("waker", ops.compute("100us"), ops.signal(condition), cores=[1]),
        thread("daemon", ops.sleep("99us"), ops.compute("1ms"), cores=[0], priority=1, background=True),
    ]
    noise = {"calls": sync(signal_wait=45), "before": once(10, 6), "there": once(95, 25, core=2)}
    result = simulate(threads, 3, {"rule": "per-thread"}, machine={"bus": {"latency": latency}}, **noise)
    assert lateness(result) == (20 + 45, 6 + 20 + 35)
    assert counts(result) == {"wake-ups: another core": 1, "migrations": 1, "messages": 3}


def test_a_running_thread_takes_its_debt_to_another_core():
    moving = thread("a", ops.compute("50us"), ops.set_affinity([1]), ops.compute("50us"), cores=[0])
    result = simulate([moving], 2, a=once(10, 7), b=once(80, 5, core=1), behind=once(70, 20))
    assert lateness(result) == (12, 12)
    assert counts(result)["migrations"] == 1


def test_a_spinning_waiter_is_woken_without_the_kernel_and_still_inherits():
    result = simulate(signalled(spin="1ms"), 2, calls=sync(signal=45, signal_wait=45), a=once(5, 20, core=1))
    assert by_cause(result, "truth_ns") == {"kernel": 20}
    assert lateness(result) == (20, 20)


def test_preemption_by_a_background_task_counts_whole_and_by_a_sibling_not_at_all():
    def intruder(background):
        return thread("b", ops.sleep("20us"), ops.compute("30us"), priority=1, background=background)

    worker = thread("a", ops.compute("100us"))
    assert lateness(simulate([worker, intruder(True)], tick=once(30, 4))) == (34, 34)
    assert lateness(simulate([worker, intruder(False)], tick=once(30, 4))) == (4, 4)


def test_the_programs_own_sleeps_and_system_calls_are_no_jitter():
    worker = thread("a", ops.syscall("40us", blocks="100us"), ops.sleep("100us"), ops.compute("10us"))
    result = simulate([worker], idle=once(60, 30), late=once(235, 20))
    assert lateness(result) == (15, 15)
    assert (by_cause(result), by_cause(result, "charged_ns")) == ({"kernel": 50}, {"kernel": 15})


def test_unattributed_noise_is_invisible_even_within_a_wake_up():
    hidden = {"kind": "periodic", "period": "30us", "offset": "5us", "duration": "10us"}
    result = simulate(signalled(), 2, calls=sync(signal_wait=45), unattributed=hidden)
    assert by_cause(result) == {"signal-wait": 35}
    assert lateness(result)[1] == 35
    assert by_cause(result, "truth_ns")["unattributed"] > 0
    assert any("unattributed" in warning for warning in result.warnings)


def test_a_recordings_unattributed_time_is_invisible_and_without_feedback_is_not_made_up():
    sources = {name: {"kind": "periodic", "period": "1ms", "duration": "50us"} for name in ("timer", "unattributed")}
    recording = jl.Scenario(machine={"cores": 1}, noise=sources).record_noise("20ms")
    result = phases(1, {"kind": "compensate", "feedback": False}, {"kind": "replay", "recording": recording})
    assert set(by_cause(result)) == {"kernel"}
    assert result.summary["slowdown"] == pytest.approx(1 / 0.95 - 1, abs=0.002)


def test_throttling_and_per_phase_delays_count_whole():
    throttle = {"kind": "throttle", "period": "1ms", "duration": "400us", "speed": 0.75}
    for noise, cause in ((throttle, "throttling"), ({"kind": "per-phase", "duration": "4us"}, "per-phase")):
        result = phases(1, {"kind": "monitor"}, noise)
        assert by_cause(result) == by_cause(result, "truth_ns") == {cause: lateness(result)[0]}


@pytest.mark.parametrize(("rule", "estimate"), [("critical-path", 18), ("per-thread", 48)])
def test_a_child_starts_with_its_parents_debt_and_a_join_takes_the_larger(rule, estimate):
    # The short child loses more, but the long one is the critical path.
    long, short = thread("long", ops.compute("200us"), cores=[1]), thread("short", ops.compute("50us"), cores=[2])
    family = ops.compute("20us"), ops.spawn(long), ops.spawn(short), ops.join(long), ops.join(short)
    noise = {"a": once(5, 8), "b": once(50, 10, core=1), "c": once(50, 40, core=2)}
    result = simulate([thread("parent", *family, ops.compute("5us"), cores=[0])], 3, {"rule": rule}, **noise)
    assert lateness(result) == (18, estimate)


@pytest.mark.parametrize(("rule", "estimate"), [("critical-path", 50), ("per-thread", 30)])
def test_stragglers_at_different_barriers_add_up_only_along_the_critical_path(rule, estimate):
    result = simulate(meeting(100, 100, rounds=2), 2, {"rule": rule}, a=once(10, 30), b=once(150, 20, core=1))
    assert lateness(result) == (50, estimate)


def test_a_straggler_that_had_slack_owes_only_the_rest():
    assert lateness(simulate(meeting(80, 100), 2, a=once(10, 30))) == (10, 10)


@pytest.mark.parametrize("buffer", ["wait", "lock"])
def test_the_ninth_waiter_on_a_core_overflows_its_buffer_and_its_jitter_is_missed(buffer):
    mutex, meet = ops.Mutex(), ops.barrier(ops.Barrier(11))
    wait = [meet] if buffer == "wait" else [ops.lock(mutex), ops.unlock(mutex)]
    release = [ops.lock(mutex), ops.compute("100us"), ops.unlock(mutex)] + [meet] * (buffer == "wait")
    threads = [thread("last", *release, cores=[0]), *(thread(str(n), *wait, cores=[1]) for n in range(10))]
    result = simulate(threads, 2, calls=sync(broadcast_wait=30, lock_unlock=30))
    assert counts(result)[f"{buffer} buffer overflows"] == result.summary["buffer_overflows"] == 2
    assert (sum(by_cause(result, "truth_ns").values()), sum(by_cause(result).values())) == (300, 8 * 20)
    assert any("buffer_entries" in warning for warning in result.warnings)
    assert simulate(threads, 2, {"buffer_entries": 10}).summary["buffer_overflows"] == 0


@given(st.integers(1, 6), st.integers(0, 10**6), st.sampled_from([0, "30us", "1s"]))
def test_with_no_threshold_the_estimate_for_a_barrier_program_is_exact_and_watching_changes_nothing(cores, seed, spin):
    length = {"kind": "exponential", "mean": "40us"}
    scenario = jl.Scenario(
        machine={"cores": cores},
        workload={"kind": "phases", "phases": 12, "work": {"kind": "exponential", "mean": "200us"}, "spin": spin},
        noise={
            "detours": {"kind": "poisson", "rate": "2kHz", "duration": length},
            "calls": {"kind": "sync", "broadcast": {"duration": length}, "broadcast_wait": {"duration": length}},
        },
        replications=1,
        seed=seed,
    )
    watched = jl.simulate(scenario.update({"machine.dvfs": {"kind": "monitor", "threshold": 0}})).summary
    assert watched["jitter_estimate_ns"] == watched["jitter_ns"]
    assert watched["runtime_ns"] == jl.simulate(scenario).summary["runtime_ns"]
