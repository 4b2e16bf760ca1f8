"""Fixed priorities over all cores, as with SCHED_FIFO and SCHED_RR."""

import bisect
import itertools
import math
from collections import defaultdict

from jitterlab.base.config import PositiveTime
from jitterlab.base.kinds import register
from jitterlab.base.units import parse_time
from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler

_Entry = tuple[int, int, Task]  # minus the priority, then the place in line


class _Queue:
    """Waiting tasks, and those that have been promised a core which has not yet chosen."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._lines: defaultdict[range | tuple[int, ...], list[_Entry]] = defaultdict(list)  # by affinity
        self._lines_of_core: list[list[list[_Entry]]] = [[] for _ in range(system.cores)]
        self._promised: list[Task | None] = [None] * system.cores
        self._tickets = itertools.count(1)

    def _level(self, core: int) -> float:
        task = self._promised[core] or self._system.running[core]
        return -math.inf if task is None else task.priority

    def place(self, task: Task, *, at_front: bool, leaving: int | None = None) -> None:
        """Give a task the core with the lowest priority below its own, or else a place in line."""
        target = task.core
        if target is None or target == leaving or target not in task.cores or self._level(target) > -math.inf:
            others = (core for core in task.cores if core != leaving)
            target = min(others, key=lambda core: (self._level(core), core != task.core), default=None)
        if target is None or self._level(target) >= task.priority:
            if task.cores not in self._lines:
                for core in task.cores:
                    self._lines_of_core[core].append(self._lines[task.cores])
            ticket = next(self._tickets)
            bisect.insort(self._lines[task.cores], (-task.priority, -ticket if at_front else ticket, task))
            return
        displaced, self._promised[target] = self._promised[target], task
        self._system.reschedule(target)
        if displaced is not None:
            self.place(displaced, at_front=True)

    def remove(self, task: Task) -> None:
        if task not in self._promised:
            line = self._lines[task.cores]
            line[:] = [entry for entry in line if entry[2] is not task]
            return
        self._promised[self._promised.index(task)] = None

    def _best_line(self, core: int) -> list[_Entry] | None:
        return min(filter(None, self._lines_of_core[core]), key=lambda line: line[0], default=None)

    def has_rival(self, core: int, priority: int) -> bool:
        line = self._best_line(core)
        return line is not None and line[0][2].priority >= priority

    def take(self, core: int) -> Task | None:
        task, self._promised[core] = self._promised[core], None
        if task is None and (line := self._best_line(core)):
            return line.pop(0)[2]
        return task


@register("fifo")
class Fifo(Scheduler):
    """The highest priorities run, each until it blocks or a higher one comes. Equals go in order of arrival."""

    _keys_read = ("priority",)

    def setup(self) -> None:
        self._queue = _Queue(self.system)

    def enqueue(self, task: Task, waker: int | None) -> None:
        self._queue.place(task, at_front=False)

    def pick(self, core: int) -> Task | None:
        return self._queue.take(core)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        if runnable:
            self._queue.place(task, at_front=True, leaving=core)

    def withdraw(self, task: Task) -> bool:
        self._queue.remove(task)
        return True


@register("round-robin")
class RoundRobin(Fifo):
    """As `fifo`, but equals take turns of `time_slice`. A preempted task keeps the rest of its turn."""

    time_slice: PositiveTime = parse_time("10ms")

    def setup(self) -> None:
        super().setup()
        self._turn_ends: list[int | None] = [None] * self.system.cores

    def enqueue(self, task: Task, waker: int | None) -> None:
        task.state = self.time_slice  # what is left of its turn
        super().enqueue(task, waker)

    def pick(self, core: int) -> Task | None:
        task = super().pick(core)
        if task is not None:
            self._begin_turn(core, task.state)
        return task

    def _begin_turn(self, core: int, length: int) -> None:
        self._turn_ends[core] = self.system.now + length
        self.system.after(length, lambda: self._end_turn(core))

    def _end_turn(self, core: int) -> None:
        task = self.system.running[core]
        if task is None or self._turn_ends[core] != self.system.now:
            return  # that turn was cut short
        if self._queue.has_rival(core, task.priority):
            self.system.reschedule(core)
        else:
            self._begin_turn(core, self.time_slice)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        left = (self._turn_ends[core] or 0) - self.system.now
        self._turn_ends[core] = None
        if runnable:
            task.state = left if left > 0 else self.time_slice
            self._queue.place(task, at_front=left > 0, leaving=core)
