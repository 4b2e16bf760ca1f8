"""Every built-in kind can be subclassed, and a scheduler of SuperFunctions can be written from scratch."""

from collections import Counter, deque

import pytest

import jitterlab as jl
from jitterlab import ops
from jitterlab.parts.superfunctions.functions import Began
from jitterlab.simulation.plan import Plan
from tests.engine.programs import plan_of, schedule, thread
from tests.parts.schedulers.test_affinity_and_balancing import Line
from tests.parts.superfunctions.mixes import DEVICE, caches, code, heard, scenario, two_footprints

ORDINARY = [jl.Fifo, jl.RoundRobin, jl.Cfs, jl.Eevdf]
TECHNIQUES = [jl.SchedTask, jl.SelectiveOffload, jl.FlexSc, jl.DisAggregateOs, jl.Slicc]
PROGRAM = {"instructions": 1000, "calls": {"get": 1}, "blocks": 1}
BLOCKING = DEVICE | {"programs": {"p": PROGRAM | {"threads": 6, "profile": code("own", 4)}}, "duration": "300us"}


def counting(kind, *hooks):
    """Return a subclass whose hooks count their calls and pass them on, and the counts."""
    calls = Counter()

    def passing_on(name):
        def hook(self, *arguments):
            calls[name] += 1
            return getattr(super(subclass, self), name)(*arguments)

        return hook

    subclass = type(kind)("Counting", (kind,), {"__module__": __name__} | {name: passing_on(name) for name in hooks})
    return subclass, calls


class Shuffle(jl.Part):
    moves_tasks = True

    def attach(self, run):
        def move():
            for task in run.tasks:
                run.system.set_affinity(task, [int(run.rng.integers(2))])

        run.system.every(3 * 10**6, move)


@pytest.mark.parametrize("kind", ORDINARY)
@pytest.mark.parametrize("hooks", ["setup enqueue pick stopped withdraw affinity_changed", "pick"])
def test_overrides_are_called_and_super_gives_the_same_schedule(kind, hooks):
    threads = [thread(f"t{n}", *[ops.compute("4ms"), ops.sleep("1ms")] * 4, nice=n) for n in range(5)]
    subclass, calls = counting(kind, *hooks.split())
    runs = [
        heard(plan_of(threads, 2, each()).scenario.update({"parts.shuffle": Shuffle()}), jl.events.Occupied)[1]
        for each in (kind, subclass)
    ]
    assert runs[0] == runs[1]
    assert set(calls) == set(hooks.split())


@pytest.mark.parametrize("kind", TECHNIQUES)
def test_a_techniques_overrides_are_called_and_super_gives_the_same_figures(kind):
    hooks = "setup", "enqueue", "pick", "stopped", "place", "function_changed", "route_interrupt"
    subclass, calls = counting(kind, *hooks)
    keys = {"epoch": "50us"} if "epoch" in kind.model_fields else {}
    plain, derived = (jl.simulate(scenario(each(**keys), 4, BLOCKING, caches("4KiB"))) for each in (kind, subclass))
    assert plain.summary == derived.summary
    assert set(calls) == set(hooks)


@pytest.mark.parametrize("kind", TECHNIQUES)
def test_a_technique_is_asked_to_withdraw_a_task_and_keeps_it(kind):
    subclass, calls = counting(kind, "withdraw")
    run = jl.start(scenario(subclass(), 2, BLOCKING))
    run.system.set_affinity(run.tasks[-1], [0])
    assert calls["withdraw"] == 1
    assert list(run.tasks[-1].cores) == [0, 1]


@pytest.mark.parametrize("kind", ORDINARY)
def test_a_task_that_a_subclass_holds_back_is_not_withdrawn_by_its_base(kind):
    class Late(kind):
        def enqueue(self, task, waker):
            self.system.after(10, lambda: kind.enqueue(self, task, waker))
            self.system.after(5, lambda: self.system.set_affinity(task, [1]))

    assert [span[2] for span in schedule([thread("t", ops.compute(100))], 2, Late())] == [1]


def test_an_override_of_schedtask_decides():
    class OnCoreTwo(jl.SchedTask):
        def route_interrupt(self, routine, origin):
            return 2

    log = heard(scenario(OnCoreTwo(epoch="50us"), 4, BLOCKING), Began)[1]
    assert {event.function.core for event in log if event.function.category == "interrupt"} == {2}


class ByCategory(jl.Scheduler):
    """Applications run on core 0, system calls on 1, interrupts on 2 and bottom halves on 3."""

    places_bottom_halves = True
    cost: int = 0

    def setup(self):
        self.lines = [deque() for _ in range(4)]

    def enqueue(self, task, waker):
        core = {"application": 0, "system call": 1, "bottom half": 3}[task.function.category] if task.function else 0
        self.lines[core].append(task)
        if self.system.running[core] is None:
            self.system.reschedule(core)

    def pick(self, core):
        if not self.lines[core]:
            return None
        self.system.charge(core, self.cost)
        return self.lines[core].popleft()

    def function_changed(self, task):
        self.system.reschedule(task.core)

    def route_interrupt(self, routine, origin):
        return 2


def test_a_scheduler_from_scratch_places_each_category_and_pays_for_its_picks():
    workload = DEVICE | {"programs": {"p": PROGRAM | {"events": 10}}}
    books = Plan(scenario(ByCategory(cost=7), 4, workload)).run(1).ledger
    work, scheduling = (jl.CoreTimes._fields.index(name) for name in ("work_ns", "scheduling_ns"))
    assert list(books[:, work]) == [10 * 1000, 10 * 400, 10 * 50, 10 * 200]
    assert list(books[:, scheduling] / 7) == [11, 20, 0, 10]  # a call is picked before and after its wait


def test_an_interrupt_cannot_go_to_a_core_that_is_not_there():
    class Astray(jl.Cfs):
        def route_interrupt(self, routine, origin):
            return -1

    with pytest.raises(jl.InputError, match=r"Astray.route_interrupt\(\) returned -1"):
        jl.simulate(scenario(Astray(), 2, BLOCKING))


def test_a_core_pays_for_a_pick_that_finds_nothing_and_then_idles():
    class Costly(Line):
        def pick(self, core):
            self.system.charge(core, 3)
            return super().pick(core)

    spans = schedule([thread("t", ops.compute(10), ops.sleep(50), ops.compute(10))], 1, Costly())
    assert [(start, end) for start, end, _, name in spans if name == "scheduler"] == [(0, 3), (13, 16), (63, 66)]


def test_a_waker_pays_at_once_for_what_enqueue_charges_it():
    class Costly(Line):
        def enqueue(self, task, waker):
            if waker is not None:
                self.system.charge(waker, 5)
            super().enqueue(task, waker)

    parent = thread("parent", ops.compute(10), ops.spawn(thread("child", ops.compute(1))), ops.compute(10))
    assert [span[:2] for span in schedule([parent], 2, Costly()) if span[2] == 0] == [(0, 10), (10, 15), (15, 25)]


def test_only_a_placement_that_moves_tasks_is_refused_under_a_technique():
    chosen = scenario("schedtask", 2, two_footprints(), caches("4KiB"))
    assert jl.simulate(chosen.update({"placement": {"kind": "watch", "interval": "100us"}})).summary["core_moves"] == 0
    with pytest.raises(jl.InputError, match="placement: this cannot work with scheduler"):
        jl.simulate(chosen.update({"placement.kind": "misses"}))


@pytest.mark.parametrize("kind", [jl.Watch, jl.ByMisses, jl.ByCapacity, jl.Hybrid])
def test_a_placements_override_is_called_and_super_gives_the_same_figures(kind):
    subclass, calls = counting(kind, "place")
    chosen = jl.Scenario.preset("core2-quad").update({"workload.duration": "50ms", "replications": 1})
    plain, derived = (jl.simulate(chosen.update({"placement": each(interval="20ms")})) for each in (kind, subclass))
    assert plain.summary == derived.summary
    assert calls["place"] >= 2


class Offload:
    """An operation of a user's own, which waits for a device and then takes 5 ns."""


class Device(jl.Part):
    in_ideal_run = True

    def attach(self, run):
        def submit(task, _):
            task.block("the device")
            task.pending.append(ops.compute(5))
            run.system.after(100, lambda: run.system.make_runnable(task, None))

        run.handle(Offload, submit)


def test_a_part_carries_out_an_operation_of_its_own():
    chosen = plan_of([thread("t", ops.compute(10), Offload(), ops.compute(20))]).scenario
    assert jl.simulate(chosen.update({"parts.device": Device()})).summary["runtime_ns"] == 135


def test_a_scheduler_that_loops_on_each_of_many_cores_ends_in_an_error(monkeypatch):
    class Endless(jl.Cfs):
        def pick(self, core):
            while True:
                pass

    monkeypatch.setenv("JITTERLAB_PATIENCE", "0.2")
    with pytest.raises(jl.PlugInError, match=r"Endless\.pick keeps looping"):
        plan_of([thread("t", ops.compute(1))], 64, Endless()).run(1)
