"""Linux's load balancing over nested groups of cores, for any scheduler with one queue a core."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.weights import weight_of

_CACHE_HOT_NS = 500_000
_CACHE_NICE_TRIES = 1
_TRIES_BEFORE_A_PUSH = _CACHE_NICE_TRIES + 2
_MOST_TASKS_A_PASS = 32


class RunQueue(Protocol):
    """What the balancer needs of a core's queue."""

    load: int  # the summed weight of its runnable tasks, the running one included

    def waiting(self) -> Iterator[tuple[Task, int]]:
        """Yield each task that is not running, with the time at which it last ran."""

    def load_avg(self, now: int) -> float:
        """Return the load by which this kernel tells a busy group from a quiet one."""


class Tunables(Protocol):
    """The scheduler's keys that the balancer goes by."""

    tick: int
    balance_interval: int
    busy_factor: int
    imbalance: float
    active_push: bool


@dataclass
class _SchedDomain:
    """One core's view of one level: the groups whose loads it compares."""

    span: int
    group_size: int
    min_interval: int
    max_interval: int
    interval: int = 0
    last_balance: int = 0
    failures: int = 0

    def __post_init__(self) -> None:
        self.interval = self.min_interval


class Balancer:
    """Cores pull waiting tasks from the busiest queue of the busiest group, periodically and before they idle.

    Where pulling keeps failing, the busy core is made to push its running task away. For that, the scheduler calls
    `finish_push` when a task stops while `pushes` has entries, and `watch` at each pick while `is_watchful`.
    """

    def __init__(
        self,
        system: System,
        queues: Sequence[RunQueue],
        keys: Tunables,
        move: Callable[[Task, int, int], None],
        *,
        by_span: bool,
    ) -> None:
        """`move(task, source, target)` takes a waiting task to another queue. `by_span` is later kernels' interval."""
        self._system, self._queues, self._move, self._by_span = system, queues, move, by_span
        self._tick, self._interval, self._busy_factor = keys.tick, keys.balance_interval, keys.busy_factor
        self._imbalance, self._active_push = keys.imbalance, keys.active_push
        sizes = sorted({1, *system.groups, system.cores_per_node})
        self._levels = list(zip(sizes[1:], sizes, strict=False))
        self._domains: dict[int, list[_SchedDomain]] = {}
        self.pushes: dict[int, tuple[Task, int]] = {}  # by source: the task and its target
        self.movable: set[Task] = set()  # waiting tasks that may use another core. `pick` removes them
        self.is_watchful = False
        self._spreads = keys.active_push and len(self._levels) > 1
        self._watching = False
        self._last_change = 0
        self._hopeful: set[int] = set()

    def _domains_of(self, core: int) -> list[_SchedDomain]:
        if core not in self._domains:
            self._domains[core] = [_SchedDomain(span, size, *self._intervals(span)) for span, size in self._levels]
        return self._domains[core]

    def _intervals(self, span: int) -> tuple[int, int]:
        interval = self._interval
        return (span * interval, 2 * span * interval) if self._by_span else (interval, 4 * interval)

    def add_movable(self, task: Task) -> None:
        """Note that a task which may use several cores waits."""
        self.movable.add(task)
        self.is_watchful = self._spreads

    def unpinned(self) -> None:
        """Note that a running task may use several cores from now on."""
        if self._spreads:
            self.is_watchful = True
            self.watch()

    def _load(self, first: int, size: int) -> int:
        if size == 1 and first < len(self._queues):  # the last node may be short
            return self._queues[first].load
        return sum(queue.load for queue in self._queues[first : first + size])

    def idlest_core(self, task: Task) -> int:
        """Return the idlest core of the idlest group that a task may use."""
        allowed = task.cores
        for _, size in reversed(self._levels):
            if len(allowed) > 1:
                first = min(
                    dict.fromkeys(core - core % size for core in allowed), key=lambda first: self._load(first, size)
                )
                allowed = tuple(core for core in allowed if first <= core < first + size)
        return allowed[0]

    def tick(self, core: int) -> None:
        """Balance each of a core's domains whose interval is over."""
        now = self._system.now
        for domain in self._domains_of(core):
            busy = self._queues[core].load > 0
            if now - domain.last_balance < domain.interval * (self._busy_factor if busy else 1):
                continue
            domain.last_balance = now
            moved = self._pull(core, domain, periodic=True)
            domain.failures = domain.failures + 1 if moved is False else 0
            domain.interval = min(2 * domain.interval, domain.max_interval) if moved is None else domain.min_interval

    def newidle_balance(self, core: int) -> None:
        """Look for work, in the nearest cores first."""
        for domain in self._domains_of(core):
            if self._pull(core, domain, periodic=False):
                return

    def _pull(self, core: int, domain: _SchedDomain, *, periodic: bool) -> bool | None:
        """Return whether a task was moved, or None if there was no reason to try."""
        size, start = domain.group_size, core - core % domain.span
        loads = {first: self._load(first, size) for first in range(start, start + domain.span, size)}
        own_load = loads.pop(core - core % size)
        idle, outcome = not self._queues[core].load, None
        # Affinity may bar every task of the busiest, so the next busiest get their turn too.
        for first in sorted(loads, key=lambda first: -loads[first]):
            if not loads[first] or (not idle and loads[first] <= own_load):
                break
            busier = self._is_busier(first, core - core % size, size)
            if not busier and not idle:  # an idle core takes a waiting task however busy its neighbours are
                continue
            surplus = loads[first] - own_load
            for source in sorted(range(first, first + size), key=lambda source: -self._queues[source].load):
                pulled = self._pull_from(source, core, surplus, domain.failures > _CACHE_NICE_TRIES)
                if not pulled and periodic and busier and self._could_push(source, core, surplus):
                    pulled = domain.failures >= _TRIES_BEFORE_A_PUSH and self._begin_push(source, core)
                if pulled:
                    return True
                outcome = outcome if pulled is None else False
        return outcome

    def _is_busier(self, theirs: int, ours: int, size: int) -> bool:
        now, queues = self._system.now, self._queues
        if size == 1:
            return queues[theirs].load_avg(now) > self._imbalance * queues[ours].load_avg(now)
        busy, quiet = (sum(each.load_avg(now) for each in queues[first : first + size]) for first in (theirs, ours))
        return busy > self._imbalance * quiet

    def _pull_from(self, source: int, core: int, surplus: int, even_hot: bool) -> bool | None:
        theirs, ours, outcome = self._queues[source], self._queues[core], None
        allowed = (entry for entry in theirs.waiting() if core in entry[0].cores)
        for task, last_ran in list(islice(allowed, _MOST_TASKS_A_PASS)):
            weight = weight_of(task.nice)
            # A move may swap which side is the busier, as in Linux, but never leaves it busier than before.
            fits = weight <= theirs.load - ours.load and (weight <= surplus or not ours.load)
            if not fits or weight == theirs.load:
                continue
            if even_hot or self._system.now - last_ran >= _CACHE_HOT_NS:
                self._move(task, source, core)
                surplus, outcome = surplus - 2 * weight, True
            elif outcome is None:
                outcome = False
        return outcome

    def _could_push(self, source: int, target: int, surplus: int) -> bool:
        """Tell whether the task that runs on `source` would even out the two groups by moving."""
        task = self._system.running[source]
        if not self._active_push or task is None or target not in task.cores:
            return False
        weight = weight_of(task.nice)
        return weight < surplus and weight <= self._queues[source].load - self._queues[target].load

    def _begin_push(self, source: int, target: int) -> bool:
        task = self._system.running[source]
        assert task is not None
        # Idle neighbours would otherwise each take a task at the same tick, and tip the balance the other way.
        if any(self._system.running[core] is pushed for core, (pushed, _) in self.pushes.items()):
            return False
        self.pushes[source] = task, target
        self._system.reschedule(source)
        return True

    def finish_push(self, task: Task | None, core: int) -> None:
        """Move a task that has just been preempted and queued again, if that was to push it away. None has blocked."""
        pushed, target = self.pushes.pop(core, (None, core))
        if (
            task is not None
            and pushed is task
            and target in task.cores
            and self._queues[target].load < self._queues[core].load
        ):
            self._move(task, core, target)
            if self._system.running[target] is None:
                self._system.reschedule(target)

    def watch(self) -> None:
        """Have idle cores look at the groups again. The tick does not, since it sleeps while no task waits."""
        self._last_change = self._system.now
        if not self._watching:
            self._watching = True
            self._system.after(self._tick - self._system.now % self._tick, self._look)

    def _look(self) -> None:
        self._watching, hopeful = False, self._could_be_pushed_to()
        for core in self._hopeful - hopeful:  # as a pass that found nothing to do would
            for domain in self._domains_of(core):
                domain.failures = 0
        self._hopeful = hopeful
        for core in sorted(hopeful):
            self.tick(core)
            if self._queues[core].load:
                self._system.reschedule(core)
            elif any(each.failures or each.last_balance <= self._last_change for each in self._domains_of(core)):
                self._watching = True
        if self._watching:
            self._system.after(self._tick, self._look)

    def _could_be_pushed_to(self) -> set[int]:
        """Return the idle cores whose group is lighter than a neighbour would be without one of its running tasks."""
        loads = [queue.load for queue in self._queues]
        found: set[int] = set()
        if all(loads):
            return found
        movable = [
            (core, weight_of(task.nice))
            for core, task in enumerate(self._system.running)
            if task and len(task.cores) > 1
        ]
        for span, size in self._levels[1:]:
            groups = [sum(loads[first : first + size]) for first in range(0, len(loads), size)]
            heaviest = [0] * (len(loads) // span)
            for core, weight in movable:
                heaviest[core // span] = max(heaviest[core // span], groups[core // size] - weight)
            for number, load in enumerate(groups):
                if load < heaviest[number * size // span]:
                    found.update(core for core in range(number * size, (number + 1) * size) if not loads[core])
        return found
