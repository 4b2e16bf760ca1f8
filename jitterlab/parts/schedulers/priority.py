"""Fixed priorities over all cores, as with SCHED_FIFO and SCHED_RR."""

import bisect
import itertools
import math
from collections import defaultdict

from jitterlab.base.config import PositiveTime
from jitterlab.base.kinds import register
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler

_Entry = tuple[int, int, Task]  # minus the priority, then the place in line


@register("fifo")
class Fifo(Scheduler):
    """The highest priorities run, each until it blocks or a higher one comes. Equals go in order of arrival."""

    _keys_read = ("priority",)

    def setup(self) -> None:
        cores = self.system.cores
        self._lines: defaultdict[range | tuple[int, ...], list[_Entry]] = defaultdict(list)  # by affinity
        self._lines_of_core: list[list[list[_Entry]]] = [[] for _ in range(cores)]
        self._promised: list[Task | None] = [None] * cores  # to cores that have not yet chosen
        self._tickets = itertools.count(1)

    def _level(self, core: int) -> float:
        task = self._promised[core] or self.system.running[core]
        return -math.inf if task is None else task.priority

    def _place(self, task: Task, *, at_front: bool, leaving: int | None = None) -> None:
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
        self.system.reschedule(target)
        if displaced is not None:
            self._place(displaced, at_front=True)

    def _best_line(self, core: int) -> list[_Entry] | None:
        return min(filter(None, self._lines_of_core[core]), key=lambda line: line[0], default=None)

    def enqueue(self, task: Task, waker: int | None) -> None:
        self._place(task, at_front=False)

    def pick(self, core: int) -> Task | None:
        task, self._promised[core] = self._promised[core], None
        if task is None and (line := self._best_line(core)):
            return line.pop(0)[2]
        return task

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        if runnable:
            self._place(task, at_front=True, leaving=core)

    def withdraw(self, task: Task) -> bool:
        if task in self._promised:
            self._promised[self._promised.index(task)] = None
            return True
        line = self._lines.get(task.cores, [])
        entry = next((entry for entry in line if entry[2] is task), None)  # none, if a subclass has it
        if entry:
            line.remove(entry)
        return entry is not None


@register("round-robin")
class RoundRobin(Fifo):
    """As `fifo`, but equals take turns of `time_slice`. A preempted task keeps the rest of its turn."""

    time_slice: PositiveTime = "10ms"

    def setup(self) -> None:
        super().setup()
        self._turn_ends: list[int | None] = [None] * self.system.cores

    def enqueue(self, task: Task, waker: int | None) -> None:
        task.state = self.time_slice  # what is left of its turn
        super().enqueue(task, waker)

    def pick(self, core: int) -> Task | None:
        task = super().pick(core)
        if task is not None:
            self.begin_turn(core, task.state)
        return task

    def begin_turn(self, core: int, length: int) -> None:
        """Let the task on a core run for this long before an equal gets its turn."""
        self._turn_ends[core] = self.system.now + length
        self.system.after(length, lambda: self._end_turn(core))

    def _end_turn(self, core: int) -> None:
        task = self.system.running[core]
        if task is None or self._turn_ends[core] != self.system.now:
            return  # that turn was cut short
        if (line := self._best_line(core)) and line[0][2].priority >= task.priority:
            self.system.reschedule(core)
        else:
            self.begin_turn(core, self.time_slice)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        left = (self._turn_ends[core] or 0) - self.system.now
        self._turn_ends[core] = None
        if runnable:
            task.state = left if left > 0 else self.time_slice
            self._place(task, at_front=left > 0, leaving=core)
