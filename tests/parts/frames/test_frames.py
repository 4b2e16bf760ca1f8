"""A frame begins at its release, and the periods that an overrun skips are missed."""

import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import plan_of, thread
from tests.parts.dvfs.runs import once

US, MS = 10**3, 10**6
JOB = ops.frame("2500us"), ops.compute("1ms"), ops.end_frame()


def simulate(*arguments, **options):
    return jl.simulate(plan_of(*arguments, **options).scenario.update({"replications": 1}))


def lengths(result):
    return list(result.tables["frames"]["time_ns"] / US)


def loop(work, **frame):
    def program(me):
        while True:
            yield ops.frame(**frame)
            yield ops.compute(work)

    return ops.Thread("loop", program)


@pytest.mark.parametrize("before", [(), (ops.sleep("5ms"),), (ops.barrier(ops.Barrier(10)),)])
def test_jobs_that_become_ready_together_count_their_wait_for_the_core(before):
    result = simulate([thread(f"job {i}", *before, *JOB) for i in range(10)])
    assert lengths(result) == [1000 * n for n in range(1, 11)]
    assert result.summary["deadline_misses"] == 8


def test_a_frame_that_follows_work_begins_at_its_mark():
    assert lengths(simulate([thread(name, ops.compute("3ms"), *JOB) for name in "ab"])) == [1000, 1000]


def test_a_wake_up_in_a_detour_and_its_delay_are_part_of_the_frame():
    assert lengths(simulate([thread("a", ops.sleep("1ms"), *JOB)], stall=once(900, 400))) == [1300]
    meet, delay = ops.barrier(ops.Barrier(2)), {"duration": "70us"}
    threads = [thread("waits", meet, *JOB, cores=[0]), thread("opens", ops.compute("1ms"), meet, *JOB, cores=[1])]
    assert (
        lengths(simulate(threads, 2, calls={"kind": "sync", "broadcast": delay, "broadcast_wait": delay})) == [1070] * 2
    )


def test_a_lock_on_the_way_from_the_signal_is_part_of_the_frame():
    mutex, ready = ops.Mutex(), ops.Condition()
    take, give = ops.lock(mutex), ops.unlock(mutex)
    worker = thread("worker", take, ops.wait(ready, mutex), give, *JOB, cores=[0])
    server = thread("server", ops.compute("1ms"), take, ops.signal(ready), ops.compute("200us"), give, cores=[1])
    assert lengths(simulate([worker, server], 2)) == [1200]


def test_the_frames_of_threads_that_share_a_core_add_up_to_the_run():
    workload = jl.Phases(phases=3, threads=3, frame=1)
    result = jl.simulate(jl.Scenario(machine={"cores": 1}, scheduler=jl.Fifo(), workload=workload, replications=1))
    assert lengths(result) == [3000] * 3


def test_jobs_that_never_got_the_core_are_overdue_when_the_run_is_cut_off():
    summary = simulate([thread(f"job {i}", *JOB) for i in range(10)], duration="4500us").summary
    assert (summary["frames"], summary["deadline_misses"]) == (10, 8)
    assert summary["frame_max_ns"] is None


def test_a_stall_of_twenty_periods_misses_the_frame_in_it_and_the_twenty_that_it_skips():
    result = simulate([loop("100us", period="1ms", deadline="200us")], duration="50ms", stall=once(9900, 20_600))
    frames = result.tables["frames"].set_index("frame")
    assert (result.summary["frames"], result.summary["deadline_misses"], result.summary["skipped_periods"]) == (
        50,
        21,
        20,
    )
    assert list(frames["start_ns"]) == [n * MS for n in range(50)]
    assert list(frames.index[frames["missed"]]) == list(range(11, 32))
    assert frames["time_ns"][11] == 20_600 * US
    assert not result.warnings


@pytest.mark.parametrize("begins_us", [9900, 10_050], ids=["before the release", "in the frame"])
def test_periods_that_pass_in_a_stall_at_the_end_of_the_run_count(begins_us):
    summary = simulate([loop("100us", period="1ms")], duration="20ms", stall=once(begins_us, 50_000)).summary
    assert (summary["frames"], summary["deadline_misses"], summary["skipped_periods"]) == (20, 10, 9)


@pytest.mark.parametrize(("work", "misses"), [("1ms", 0), ("1001us", 10)])
def test_only_an_overrun_skips(work, misses):
    result = simulate([loop(work, period="1ms")], duration="10000001ns")
    assert (result.summary["deadline_misses"], result.summary["skipped_periods"]) == (misses, misses / 2)
    assert any("10 of the 10 frames would miss" in each for each in result.warnings) == bool(misses)


def test_a_period_far_below_the_work_is_refused():
    with pytest.raises(jl.InputError, match="'loop' overran its period of 1ns"):
        simulate([loop("1s", period="1ns")], duration="2s")
    with pytest.raises(jl.InputError, match="period of 0"):
        ops.frame(period=0)


def test_a_controller_makes_up_the_time_between_the_release_and_the_mark():
    scenario = plan_of([thread("a", ops.sleep("1ms"), ops.frame(), ops.compute("2ms"))], stall=once(900, 166)).scenario
    fixed, controlled = (
        jl.simulate(scenario.update({"machine.dvfs.kind": kind})).summary["frame_max_ns"]
        for kind in ("fixed", "compensate")
    )
    assert fixed == 2066 * US
    assert controlled == pytest.approx(2000 * US, abs=9 * US)


def test_a_frame_whose_work_ends_with_the_run_at_its_deadline_is_met():
    summary = simulate([loop("1ms", period="1ms")], duration="5ms").summary
    assert (summary["frames"], summary["deadline_misses"]) == (5, 0)
