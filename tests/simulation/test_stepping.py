"""`start` pauses and steps, and ends with the numbers of `simulate`."""

import pytest

import jitterlab as jl
from tests.engine.test_part import MS, QUIET, Heartbeat, assert_same
from tests.simulation.every_key import WITH_CACHES, WITHOUT_CACHES


def test_a_run_starts_at_zero_and_stops_once_all_that_is_due_has_happened():
    run = jl.start(QUIET.update({"parts.beat": Heartbeat()}))
    assert (run.env.now, [task.name for task in run.tasks]) == (0, ["thread 0", "thread 1"])
    run.advance("5ms")
    assert (run.env.now, run.metrics, run.ended) == (5 * MS, {("parts.beat", "beats"): 5}, False)
    run.advance(MS // 2)
    assert [(core.running, core.times.work_ns) for core in run.cores] == [(f"thread {n}", 5.5 * MS) for n in (0, 1)]
    run.step()
    assert run.now == 6 * MS
    run.advance("1s")
    assert (run.now, run.ended, run.finish().summary["beats"]) == (10 * MS, True, 10)


@pytest.mark.parametrize("name", ["compensate frequency", "eevdf on four cores", "node noise", "banks", "schedtask"])
def test_pausing_changes_no_result(name):
    scenario = jl.Scenario.of((WITHOUT_CACHES | WITH_CACHES)[name].tables | {"replications": 1})
    run = jl.start(scenario)
    while not run.ended:
        run.advance(run.now // 7 + 313)
        assert sum(run.cores[0].times) == run.now
        run.step()
    assert_same(run.finish(), jl.simulate(scenario, engine="events"))


def test_what_is_done_in_a_pause_counts_as_slowdown():
    run = jl.start(QUIET)
    run.advance("5ms")
    run.set_speed(0, 0.5)
    assert [run.finish().summary[key] for key in ("runtime_ns", "ideal_ns")] == [15 * MS, 10 * MS]


def test_simpys_own_run_stops_at_the_end_and_going_past_it_is_an_error():
    run = jl.start(QUIET.update({"parts.beat": Heartbeat()}))
    run.env.run(until=50 * MS)
    assert run.now == 10 * MS
    run.env.run(until=20 * MS)
    with pytest.raises(jl.InputError, match="past the end"):
        run.finish()
