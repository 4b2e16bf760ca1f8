import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.parts.schedulers.weights import weight_of
from tests.engine.programs import plan_of, schedule, thread

MS = 10**6


def turns(threads, **options):
    return [(start / MS, end / MS, name) for start, end, _, name in schedule(threads, scheduler=jl.Eevdf(**options))]


@pytest.mark.parametrize("nices", [(0, 5), (-5, 0, 10), (-20, 19), tuple(range(7))])
def test_a_core_is_shared_by_weight(nices):
    threads = [thread(str(nice), ops.compute("9s"), nice=nice) for nice in nices]
    cpu = plan_of(threads, scheduler=jl.Eevdf(), duration="1s").run(1).cpu
    total = sum(map(weight_of, nices))
    assert [cpu[str(nice)] / 1e9 for nice in nices] == pytest.approx([weight_of(n) / total for n in nices], abs=0.01)


def test_a_schedule_worked_by_hand():
    """Virtual runtime and deadline, in ms, as each turn ends. A first deadline is half a slice away.

    a: 1, 3;  b: 2, 6;  a: 3, 5;  b: 6, 10;  a: 5, 7, when the mean is 5.5 and only a is eligible, so it goes on.
    """
    threads = [thread("a", ops.compute("7ms")), thread("b", ops.compute("8ms"), time_slice="4ms")]
    expected = [(0, 1, "a"), (1, 3, "b"), (3, 5, "a"), (5, 9, "b"), (9, 13, "a"), (13, 15, "b")]
    assert turns(threads, base_slice="2ms") == expected


@pytest.mark.parametrize(("cores", "slice_us"), [(1, 700), (2, 1400), (4, 2100), (8, 2800), (16, 2800)])
def test_the_slice_grows_with_the_cores_up_to_eight(cores, slice_us):
    threads = [thread(name, ops.compute("8ms"), cores=[0]) for name in "ab"]
    start, end, *_ = schedule(threads, cores=cores, scheduler=jl.Eevdf(tick="50us"))[2]
    assert end - start == slice_us * 1000


@pytest.mark.parametrize(("own_slice", "runs_at"), [("1ms", 2.5), ("20ms", 10)])
def test_only_a_waker_with_a_shorter_slice_cuts_the_running_tasks_short(own_slice, runs_at):
    """The hog's first deadline is at 10 ms. The waker joins at the mean, so both are eligible."""
    waker = thread("waker", ops.sleep("2.5ms"), ops.compute("1ms"), time_slice=own_slice)
    spans = turns([waker, thread("hog", ops.compute("30ms"))], base_slice="20ms")
    assert next(start for start, _, name in spans if name == "waker") == runs_at


def test_short_sleeps_do_not_clear_a_debt():
    """Each burst ends with a negative lag. If a nap wiped it, the napper would run at once and take the core."""
    napper = thread("napper", *[ops.compute("0.9ms"), ops.sleep("10us")] * 300, time_slice="1ms")
    plan = plan_of([napper, thread("hog", ops.compute("1s"))], scheduler=jl.Eevdf(base_slice="3ms"), duration="250ms")
    assert plan.run(1).cpu["napper"] / (250 * MS) == pytest.approx(0.5, abs=0.02)


@given(st.lists(st.tuples(st.integers(-8, 8), st.integers(1, 6)), min_size=2, max_size=6))
def test_service_stays_within_the_longest_slice_of_the_fluid_ideal(tasks):
    """The bound of Stoica and Abdel-Wahab, checked from the schedule alone."""
    threads = [
        thread(str(n), ops.compute("1s"), nice=nice, time_slice=f"{2 * own}ms") for n, (nice, own) in enumerate(tasks)
    ]
    weights, served = [weight_of(nice) for nice, _ in tasks], [0] * len(tasks)
    for start, end, _, name in schedule(threads, scheduler=jl.Eevdf(), duration="150ms"):
        served[int(name)] += end - start
        for weight, service, (_, own) in zip(weights, served, tasks, strict=True):
            assert -2 * own <= (end * weight / sum(weights) - service) / MS <= 2 * max(each for _, each in tasks)


STEPS = st.lists(st.tuples(st.sampled_from([ops.compute, ops.sleep]), st.integers(1, 60)), min_size=1, max_size=8)


@given(st.lists(st.tuples(STEPS, st.integers(-5, 5)), min_size=2, max_size=7))
def test_weighted_lags_sum_to_zero_and_are_saved_within_their_bound(mix):
    """Tasks sleep, wake, end and change cores. The mean is kept as a running sum, and here it is checked afresh."""
    checked = []

    class Audited(jl.Eevdf):
        def setup(self):
            super().setup()
            self.entities = set()

        def pick(self, core):
            task = super().pick(core)
            self.entities |= {task.state} if task else set()
            for queue in self.run_queues:
                asleep = [each for each in self.entities if each.sched_delayed and each.rq is queue]
                counted = [*queue.waiters, *asleep, *filter(None, [queue.curr])]
                weighted = sum(each.weight * queue.vlag_of(each) for each in counted)
                assert abs(weighted) <= sum(each.weight for each in counted)  # the mean is rounded to 2^-32 ns
                checked.append(len(counted))
            assert all(abs(each.vlag) <= 2 * 6 * each.inv_weight for each in self.entities)
            return task

    threads = [thread(str(n), *(make(t) for make, t in steps), nice=nice) for n, (steps, nice) in enumerate(mix)]
    plan_of(threads, cores=2, scheduler=Audited(tick="2ns", base_slice="3ns", balance_interval="2ns")).run(1)
    assert max(checked) >= 1


def test_a_waking_task_takes_an_idle_core_in_its_own_cache_but_not_in_another():
    """Its last core is taken as it wakes. Without a shared cache, it waits there for the balancer."""

    def delay(shared_by):
        caches = {"l2": {"level": 2, "size": "64KiB", "ways": 4, "shared_by": shared_by}}
        threads = [
            thread("sleeper", ops.set_affinity([0, 1]), ops.sleep("10.2ms"), ops.compute("1ms"), cores=[0]),
            thread("hog", ops.sleep("10ms"), ops.compute("20ms"), cores=[0], time_slice="2ms"),
        ]
        spans = schedule(
            threads, cores=2, scheduler=jl.Eevdf(base_slice="5ms"), memory={"kind": "none", "caches": caches}
        )
        return next(start for start, *_, name in spans if name == "sleeper") / MS - 10.2

    assert (delay(2), delay(1)) == pytest.approx((0, 0.8))
