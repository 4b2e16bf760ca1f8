"""Schedulers see each task's deadline in time, so that earliest deadline first meets all that can be met."""

import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import plan_of, thread
from tests.parts.schedulers.test_affinity_and_balancing import Line
from tests.test_examples import PARTS, means

EXAMPLE = runpy.run_path(str(PARTS / "earliest_deadline.py"))


def seen(*threads):
    """Return what a scheduler is told: the hook, the time, and the task's release, deadline and period."""
    log = []

    class Noting(Line):
        def enqueue(self, task, waker):
            log.append(("enqueue", self.system.now, task.release, task.deadline, task.period))
            super().enqueue(task, waker)

        def deadline_changed(self, task):
            log.append(("changed", self.system.now, task.release, task.deadline, task.period))

    plan_of(threads, scheduler=Noting()).run(1)
    return log


def test_the_first_frame_and_each_periodic_release_are_known_in_enqueue():
    job = ops.frame(80, period=100), ops.compute(30)
    assert seen(thread("t", *job * 3)) == [("enqueue", at, at, at + 80, 100) for at in (0, 100, 200)]


def test_a_thread_that_wakes_for_a_frame_has_its_deadline_before_it_runs():
    log = seen(thread("t", ops.sleep(40), ops.frame(25), ops.compute(5)))
    assert log == [("enqueue", 0, None, None, None), ("enqueue", 40, 40, 65, None)]


def test_a_frame_that_begins_or_ends_without_a_sleep_calls_the_hook():
    steps = ops.frame(period=10), ops.compute(10), ops.frame(period=10), ops.compute(3), ops.end_frame(), ops.compute(1)
    assert seen(thread("t", *steps))[1:] == [("changed", 10, 10, 20, 10), ("changed", 13, None, None, None)]


def test_a_thread_that_waits_within_a_frame_keeps_its_deadline():
    log = seen(thread("t", ops.frame(50), ops.compute(5), ops.sleep(10), ops.compute(5)))
    assert log == [("enqueue", 0, 0, 50, None), ("enqueue", 15, 0, 50, None)]


@pytest.mark.parametrize("scheduler", [jl.Fifo, Line])
def test_a_program_is_read_early_only_for_a_scheduler_that_asks(scheduler):
    began = []

    def program(me):
        began.append(me.now)
        yield ops.frame(5)

    plan_of([thread("first", ops.compute(70)), ops.Thread("t", program)], scheduler=scheduler()).run(1)
    assert began == [70]


def test_a_frame_that_was_read_early_and_never_began_is_missed():
    threads = [thread(name, ops.frame(due), ops.compute(100)) for name, due in (("a", 10), ("b", 20))]
    chosen = plan_of(threads, scheduler=EXAMPLE["EarliestDeadline"](), duration="50ns").scenario
    assert jl.simulate(chosen).summary["deadline_misses"] == 2


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.sampled_from([2, 3, 4, 5, 6, 10])), min_size=1, max_size=5))
def test_earliest_deadline_first_meets_every_deadline_on_a_full_core(shares):
    total = sum(share for share, _ in shares)
    loops = [(share * period, total * period) for share, period in shares]
    workload = EXAMPLE["Loops"](loops=loops, duration=f"{60 * total}us")
    chosen = jl.Scenario(machine={"cores": 1}, workload=workload, scheduler=EXAMPLE["EarliestDeadline"]())
    summary = jl.simulate(chosen.update({"replications": 1})).summary
    assert summary["deadline_misses"] == 0
    assert summary["frames"] == sum(60 // period for _, period in shares)


@pytest.mark.slow
def test_rate_monotonic_priorities_miss_what_the_example_meets():
    """Once in 35 ms the slow loop ends at 8 ms, which is late and skips its next period."""
    assert list(means("earliest_deadline")["deadline_misses"]) == [2 * 700 / 35, 0]
