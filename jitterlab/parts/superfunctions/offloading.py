"""SelectiveOffload (Nellans, Balasubramonian and Brunvand, 2009): each application core has an OS core beside it."""

from collections import deque
from typing import TYPE_CHECKING

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.policy import Facilities, Policy
from jitterlab.parts.superfunctions.queues import Queues
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import SYSTEM_CALL

if TYPE_CHECKING:
    from jitterlab.parts.superfunctions.techniques import SelectiveOffload


class Offloading(Policy):
    """Threads are dealt to the first half of the cores, and never balanced. Core i offloads to core i + half."""

    def __init__(self, config: "SelectiveOffload", system: System, facilities: Facilities) -> None:
        super().__init__(system, facilities)
        self._config, self._pairs, self._queues = config, system.cores // 2, Queues(system)
        self._holders: list[Task | None] = [None] * self._pairs  # the thread whose turn it is
        self._ready: list[deque[Task]] = [deque() for _ in range(self._pairs)]
        self._turn_ends = [0] * self._pairs
        self._last: list[Task | None] = [None] * self._pairs

    def route(self, interrupt: Routine, origin: int) -> int:
        return self._pairs + origin % self._pairs

    def enqueue(self, task: Task, waker: int | None) -> None:
        self._place(task, (next(self.first_cores) if task.core is None else task.core) % self._pairs)

    def _place(self, task: Task, pair: int) -> None:
        routine = task.function and task.function.routine
        if routine and routine.category == SYSTEM_CALL and routine.instructions > self._config.threshold:
            self._queues.push(task, self._pairs + pair)
            if self._config.overlap:
                self._end_turn(task, pair)
        elif self._holders[pair] is task and self.system.now < self._turn_ends[pair]:
            self._queues.push(task, pair)
        else:
            self._ready[pair].append(task)
            self._end_turn(task, pair)

    def _end_turn(self, task: Task, pair: int) -> None:
        if self._holders[pair] is task or self._holders[pair] is None:
            following = self._holders[pair] = self._ready[pair].popleft() if self._ready[pair] else None
            if following:
                self._turn_ends[pair] = self.system.now + self._config.time_slice
                self._queues.push(following, pair)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        self._queues.release(core)
        if runnable:
            self._place(task, core % self._pairs)
        else:
            self._end_turn(task, core % self._pairs)

    def pick(self, core: int) -> Task | None:
        task = self._queues.pop(core)
        if task is not None and core < self._pairs and task is not self._last[core]:
            self._last[core] = task
            self.charge(core, self._config.linux_cost)
        return task
