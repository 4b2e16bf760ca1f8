"""Main has 1,000 us of work, which took 10,000 in the recording. Another thread wakes every 100 us meanwhile."""

import pytest

import jitterlab as jl
from tests.analysis.sync.timelines import CONDITION, SEMAPHORE, call, lock, recording, unlock, wait
from tests.workloads.replay.test_replay import scenario, times

SLOWED = {"off_before": 9000, "queued_before": 9000}


def ideal(*threads):
    return times(recording(*threads), delays="none")[1]


def sleeps(count=100, then=lambda at: []):
    return [
        row for at in range(0, 100 * count, 100) for row in (call("sleep", at + 2, at + 100, off=98), *then(at + 100))
    ]


def test_a_timer_that_is_stopped_and_joined_sleeps_out_only_its_present_sleep():
    main = [call("join", 10_050, 10_102, 1, off=52, **SLOWED), call("exit", 10_102)]
    assert ideal(main, [*sleeps(101), call("exit", 10_101)]) == pytest.approx(1100, abs=3)


@pytest.mark.parametrize(("period", "work"), [(100, 2), (5000, 2), (100, 50)])
def test_a_timer_that_is_alive_at_the_end_ends_with_the_process(period, work):
    timer = [call("sleep", at + work, at + period, off=period - work) for at in range(0, 10_000, period)]
    timer.append(call("sleep", 10_002, result="unfinished"))
    assert ideal([call("exit", 10_050, **SLOWED)], timer) == 1050


def test_a_timer_whose_sleeps_are_no_calls_is_a_timer_too():
    timer = [call("exit", 10_060, off_before=10_000, sleeps=100)]
    assert ideal([call("join", 10_050, 10_061, 1, off=11, **SLOWED)], timer) == pytest.approx(1050, abs=3)


def test_timed_waits_last_until_their_signal():
    ticks = [wait(at + 2, at + 100, "timedwait", result="late", off=98) for at in range(0, 10_000, 100)]
    timer = [lock(1), *ticks, wait(10_002, 10_052, "timedwait", off=50), unlock(10_053), call("exit", 10_153)]
    main = [lock(10_049, **SLOWED), call("signal", 10_050, on=CONDITION), unlock(10_051)]
    assert ideal(main, timer) == pytest.approx(1153, abs=3)


def test_a_main_thread_that_polls_stops_when_its_workers_have_ended():
    main = [call("create", 1, on=1), *sleeps(101), call("join", 10_101, on=1)]
    assert ideal(main, [call("start", 1, 2), call("exit", 10_050, **SLOWED)]) == pytest.approx(1100, abs=3)


def test_a_thread_that_main_waits_for_keeps_its_pace():
    assert ideal([call("join", 50, 10_002, 1, off=9952)], [*sleeps(), call("exit", 10_001)]) == pytest.approx(
        10_001, abs=3
    )


def test_a_paced_thread_that_had_ended_long_before_its_join_keeps_its_pace():
    assert ideal([call("join", 10_050, on=1, **SLOWED)], [*sleeps(50), call("exit", 5001)]) == 5001


def test_a_paced_producer_keeps_its_pace_though_it_is_alive_at_the_end():
    producer = sleeps(then=lambda at: [call("sem-post", at + 1, on=SEMAPHORE)])
    main = [call("sem-wait", at + 3, at + 102, SEMAPHORE, off=99) for at in range(0, 10_000, 100)]
    ended = [*producer, call("sleep", 10_002, result="unfinished")]
    assert ideal([*main, call("exit", 10_050)], ended) == pytest.approx(10_050, abs=3)


def test_a_monitor_that_seldom_wakes_a_thread_of_a_busy_program_does_not_hold_it_back():
    monitor = sleeps(then=lambda at: [call("futex-wake", at + 1, on=9, value=1, parties=1)] * (at == 9000))
    helper = [call("futex-wait", 5, 9002, 9, off=8997), call("exit", 9100)]
    ended = [*monitor, call("sleep", 10_002, result="unfinished")]
    threads = [call("exit", 10_050, **SLOWED)], ended, helper
    assert ideal(*threads) == 1050
    assert any("time is too short" in each for each in jl.simulate(scenario(recording(*threads))).warnings)


@pytest.mark.parametrize(
    ("wake", "awaits", "work"),
    [(*pair, work) for pair in (("sem-post", "sem-wait"), ("omp-notify", "omp-wait")) for work in (2, 70)]
    + [("futex-wake", "futex-wait", 70)],
)
def test_a_worker_that_sleeps_and_outlives_main_is_still_waited_for(wake, awaits, work):
    worker = [call("sleep", at + work, at + 100, off=100 - work) for at in range(0, 2000, 100)]
    worker += [call(wake, 2001, on=9, value=1, parties=1), call("exit", 5000, result="unfinished", off_before=2999)]
    main = [call(awaits, 10, 2002, 9, off=1992), call("exit", 5000)]
    assert ideal(main, worker) == pytest.approx(5000, abs=3)


def test_a_main_thread_that_sleeps_still_waits_for_its_pool():
    worker = [*sleeps(20), call("sem-post", 2001, on=SEMAPHORE), call("sleep", 2002, result="unfinished")]
    main = [*sleeps(3), call("sem-wait", 301, 2003, SEMAPHORE, off=1702), call("exit", 2004)]
    idle = [call("exit", 2004, result="unfinished", off_before=2004)]
    assert ideal(main, worker, idle) == pytest.approx(2004, abs=3)
