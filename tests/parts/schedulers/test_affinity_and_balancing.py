import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import plan_of, schedule, thread

MS = 10**6
LINUX = [jl.Cfs(), jl.Cfs(kernel="2.6.24"), jl.Eevdf()]


class Line(jl.Scheduler):
    """A plug-in that knows nothing of changes of affinity."""

    def setup(self):
        self.line = []

    def enqueue(self, task, waker):
        self.line.append(task)
        self.system.wake_idle(task)

    def pick(self, core):
        task = next((task for task in self.line if core in task.cores), None)
        if task:
            self.line.remove(task)
        return task


SMALL = [
    jl.Fifo(),
    jl.RoundRobin(time_slice="7ns"),
    jl.Cfs(tick="2ns", latency="10ns", min_granularity="2ns", wakeup_granularity="2ns", balance_interval="2ns"),
    jl.Eevdf(tick="2ns", base_slice="2ns", balance_interval="2ns"),
    Line(),
]


def test_the_constants_of_2_6_24_give_two_equals_30ms_turns_on_four_cores():
    """The latency is 3 x 20 ms, and a turn ends at the first tick after it has outlasted its slice."""
    threads = [thread(name, ops.compute("62ms"), cores=[0]) for name in "ab"]
    spans = schedule(threads, cores=4, scheduler=jl.Cfs(kernel="2.6.24"))
    assert [(start // MS, name) for start, _, _, name in spans] == [(0, "b"), (31, "a"), (62, "b"), (93, "a")]


def test_a_kernels_constants_yield_to_given_ones_and_follow_a_change_of_kernel():
    scenario = jl.Scenario(scheduler={"kind": "cfs", "kernel": "2.6.24", "min_granularity": "2ms"})
    later = scenario.update({"scheduler.kernel": "2.6.32"}).scheduler
    assert (scenario.scheduler.latency, scenario.scheduler.min_granularity) == (20 * MS, 2 * MS)
    assert (later.latency, later.min_granularity) == (5 * MS, 2 * MS)


@pytest.mark.parametrize(("kernel", "first"), [("2.6.24", "child"), ("2.6.32", "parent")])
def test_a_child_runs_first_only_in_2_6_24(kernel, first):
    parent = thread("parent", ops.spawn(thread("child", ops.compute("1ms"))), ops.compute("1ms"))
    assert schedule([parent], scheduler=jl.Cfs(kernel=kernel))[0][3] == first


@pytest.mark.parametrize("scheduler", SMALL)
def test_a_thread_that_changes_its_affinity_moves_at_once(scheduler):
    moving = thread("a", ops.compute(5), ops.set_affinity([2]), ops.compute(5), cores=[0])
    assert schedule([moving], cores=3, scheduler=scheduler) == [(0, 5, 0, "a"), (5, 10, 2, "a")]


CORES = st.sets(st.integers(0, 3), min_size=1)
STEPS = st.lists(st.tuples(st.sampled_from([ops.compute, ops.sleep]), st.integers(1, 40)), min_size=1, max_size=5)


@settings(max_examples=100)
@given(
    st.lists(st.tuples(STEPS, CORES, st.integers(0, 2)), min_size=1, max_size=7),
    st.lists(st.tuples(st.integers(1, 20), st.integers(0, 6), CORES), max_size=12),
    st.sampled_from(SMALL),
)
def test_affinity_is_never_broken_whenever_it_changes(mix, changes, scheduler):
    """A change may find its task running, waiting, asleep or ended."""
    times = np.cumsum([gap for gap, *_ in changes]).tolist()
    changes = [(time, n % len(mix), cores) for time, (_, n, cores) in zip(times, changes, strict=True)]

    class Meddling(type(scheduler)):
        def attach(self, run):
            for time, n, cores in changes:
                run.system.after(time, lambda n=n, cores=cores: run.system.set_affinity(run.tasks[n], cores))
            super().attach(run)

    threads = [
        thread(str(n), *(make(time) for make, time in steps), cores=cores, priority=level, nice=level)
        for n, (steps, cores, level) in enumerate(mix)
    ]
    meddling = Meddling(**{key: value for key, value in scheduler.to_dict().items() if key != "kind"})
    spans = schedule(threads, cores=4, groups=(2,), scheduler=meddling)
    for n, (steps, first, _) in enumerate(mix):
        instants = [(time, core) for start, end, core, name in spans if name == str(n) for time in range(start, end)]
        assert len(dict(instants)) == len(instants) == sum(time for make, time in steps if make is ops.compute)
        for time, core in instants:
            assert core in [first, *(cores for at, whose, cores in changes if whose == n and at <= time)][-1]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 120), CORES, st.integers(-6, 6)), min_size=2, max_size=9),
    st.sampled_from(LINUX),
    st.sampled_from([(), (2,)]),
)
def test_no_core_idles_past_a_balancing_interval_while_a_task_that_may_run_there_waits(jobs, scheduler, groups):
    """Times are in half milliseconds. The longest interval is 4 ms, or under EEVDF 2 ms for each of the 4 cores."""
    unit, longest = MS // 2, 16 if isinstance(scheduler, jl.Eevdf) else 8
    began = {}

    def program(me):
        start, work, *_ = jobs[me.index]
        began[me.index] = me.now // unit
        yield ops.sleep(start * unit)
        yield ops.compute(work * unit)

    threads = [ops.Thread(str(n), program, cores=cores, nice=nice) for n, (*_, cores, nice) in enumerate(jobs)]
    spans = schedule(threads, cores=4, groups=groups, scheduler=scheduler)
    on_core = np.full((4, max(span[1] for span in spans) // unit), -1)
    for start, end, core, name in spans:
        on_core[core, start // unit : end // unit] = int(name)
    wanted = np.zeros(on_core.shape, bool)
    for n, (start, _, cores, _) in enumerate(jobs):
        waiting = ~(on_core == n).any(axis=0)
        waiting[np.flatnonzero(~waiting)[-1] :] = waiting[began[n] : began[n] + start] = False
        wanted[sorted(cores)] |= waiting
    for wasted in wanted & (on_core < 0):
        assert "1" * (longest + 1) not in "".join(map(str, wasted.astype(int)))


def crowded_pair():
    """Two tasks start on the two cores of one cache, and are then set free."""
    return [thread(str(core), ops.set_affinity("0-3"), ops.compute("200ms"), cores=[core]) for core in (0, 1)]


@pytest.mark.parametrize("scheduler", LINUX)
def test_a_running_task_is_pushed_to_an_idle_cache_and_then_left_alone(scheduler):
    memory = {"kind": "none", "caches": {"l2": {"level": 2, "size": "64KiB", "ways": 4, "shared_by": 2}}}
    spans = schedule(crowded_pair(), cores=4, scheduler=scheduler, memory=memory)
    assert len(spans) == 3
    assert sorted(core // 2 for _, end, core, _ in spans if end == 200 * MS) == [0, 1]
    assert spans[-1][0] < 50 * MS


def test_without_active_push_running_tasks_stay():
    assert len(schedule(crowded_pair(), cores=4, groups=(2,), scheduler=jl.Cfs(active_push=False))) == 2


@pytest.mark.parametrize(
    ("cores", "message"),
    [([], "Thread 'a': an empty affinity leaves it no core"), ([0, 2], "Thread 'a': there is no core 2. .* 0 to 1")],
)
def test_a_bad_change_of_affinity_names_the_thread(cores, message):
    def program(me):
        yield ops.set_affinity(cores)

    with pytest.raises(jl.InputError, match=message):
        plan_of([ops.Thread("a", program)], cores=2).run(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload.tasks.mcf-like.cores": []}, "workload.tasks.mcf-like.cores: .* not a list of CPUs"),
        ({"workload.tasks.mcf-like.cores": 4}, "workload.tasks.mcf-like.cores: there is no core 4"),
        ({"machine.memory.caches.l2.shared_by": 3}, "caches.l2.shared_by: 3 does not divide the 4 cores"),
    ],
)
def test_a_bad_affinity_or_topology_names_the_task_or_level(changes, message):
    with pytest.raises(jl.InputError, match=message):
        jl.Scenario.preset("core2-quad").update(changes)


def test_a_thread_without_a_core_is_named():
    with pytest.raises(jl.InputError, match=r"Thread 'a': .* not a list of CPUs"):
        thread("a", cores=[])
