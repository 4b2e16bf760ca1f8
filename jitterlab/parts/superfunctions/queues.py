"""A first-come, first-served queue for each core, which knows where each sort of work waits."""

from collections import defaultdict, deque
from collections.abc import Sequence

from jitterlab.engine.system import System
from jitterlab.engine.task import Task

_BUSY = 1
ONE_TASK = 2  # the least that a waiting task may weigh


class Queues:
    """A core's `load` is 0 if it is idle, and else 1 plus the weights of the tasks that wait for it.

    A task that is sent to an idle core never waits, so it cannot be stolen on its way.
    """

    def __init__(self, system: System) -> None:
        self.load = [0] * system.cores
        self.waiting: list[deque[tuple[Task, int, int]]] = [deque() for _ in range(system.cores)]  # sort and weight too
        self.holders: defaultdict[int, dict[int, int]] = defaultdict(dict)  # how many of a sort wait for each core
        self._handed: list[Task | None] = [None] * system.cores
        self._reschedule = system.reschedule

    def push(self, task: Task, core: int, sort: int = 0, weight: int = ONE_TASK) -> None:
        """Add a task to a core's queue, and wake the core if it is idle."""
        if self.load[core]:
            self.waiting[core].append((task, sort, weight))
            self.load[core] += weight
            holders = self.holders[sort]
            holders[core] = holders.get(core, 0) + 1
        else:
            self.load[core], self._handed[core] = _BUSY, task
            self._reschedule(core)

    def release(self, core: int) -> None:
        """Note that a core's task has left it."""
        self.load[core] -= _BUSY

    def keep(self, task: Task, core: int) -> None:
        """Let a task that was about to leave its core go on there, ahead of those that wait."""
        self._handed[core] = task

    def pop(self, core: int) -> Task | None:
        """Remove and return a core's next task."""
        if task := self._handed[core]:
            self._handed[core] = None
        elif self.waiting[core]:
            task = self._remove(core, 0)[0]
            self.load[core] += _BUSY
        return task

    def _remove(self, core: int, position: int) -> tuple[Task, int, int]:
        _, sort, weight = entry = self.waiting[core][position]
        del self.waiting[core][position]
        self.load[core] -= weight
        holders = self.holders[sort]
        if holders[core] > 1:
            holders[core] -= 1
        else:
            del holders[core]
        return entry

    def least_loaded(self, cores: Sequence[int], usual: int) -> int:
        """Return the one of `cores` with the least load, which among equals is the `usual` one."""
        load = self.load
        best = min(cores, key=load.__getitem__)
        return usual if load[usual] == load[best] and usual in cores else best

    def busiest(self, sort: int | None = None) -> int | None:
        """Return the most loaded core at which a task waits: any task, or one of this sort."""
        if sort is not None:
            return max(self.holders[sort], key=self.load.__getitem__, default=None)
        core = self.load.index(max(self.load))
        return core if self.waiting[core] else None

    def steal(self, thief: int, victim: int, sort: int | None = None, count: int = 1) -> Task | None:
        """Move the oldest tasks, of any sort or of one, to an idle core, and return the first."""
        queue, position = self.waiting[victim], 0
        for _ in range(count):
            while sort is not None and queue[position][1] != sort:
                position += 1
            task, found, weight = self._remove(victim, position)
            if self.load[thief]:
                self.push(task, thief, found, weight)
            else:
                self.load[thief], self._handed[thief] = _BUSY, task
        return self.pop(thief)

    def drain(self) -> list[tuple[Task, int]]:
        """Remove every waiting task, and return each with its core, those at the heads of the queues first."""
        drained = []
        while cores := [core for core, queue in enumerate(self.waiting) if queue]:
            drained += [(self._remove(core, 0)[0], core) for core in cores]
        return drained
