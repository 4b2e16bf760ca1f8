"""SelectiveOffload (Nellans, Balasubramonian and Brunvand, 2009): each application core has an OS core beside it."""

from collections import deque

from jitterlab.base.config import ConfigError, PositiveTime
from jitterlab.base.kinds import register
from jitterlab.engine.board import Board
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.technique import Amount, Rival
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import APPLICATION


@register("selective-offload")
class SelectiveOffload(Rival):
    """Half of the cores run applications, and half the interrupts and the calls longer than `threshold` instructions.

    A thread keeps its application core during a call, until it blocks or its `time_slice` ends. With `overlap`,
    the next thread runs there meanwhile. Threads are never balanced, and core i offloads to core i + half.
    """

    threshold: Amount = 100
    time_slice: PositiveTime = "10ms"
    overlap: bool = False

    def check_board(self, board: Board) -> None:
        if (cores := board.cores) % 2:
            problem = f"{self.kind} pairs each application core with an OS core, and {cores:,} is odd."
            raise ConfigError("machine.cores", f"{problem} Give twice the cores of the baseline.")
        super().check_board(board)

    def setup(self) -> None:
        self._pairs = self.system.cores // 2
        self._holders: list[Task | None] = [None] * self._pairs  # the thread whose turn it is
        self._ready: list[deque[Task]] = [deque() for _ in range(self._pairs)]
        self._turn_ends = [0] * self._pairs
        self._last: list[Task | None] = [None] * self._pairs

    def route_interrupt(self, routine: Routine, origin: int) -> int:
        return self._pairs + origin % self._pairs

    def place(self, task: Task, core: int) -> None:
        pair = core % self._pairs
        routine = task.function and task.function.routine
        if routine and routine.category != APPLICATION and routine.instructions > self.threshold:
            self.queues.push(task, self._pairs + pair)
            if self.overlap:
                self._end_turn(task, pair)
        elif self._holders[pair] is task and self.system.now < self._turn_ends[pair]:
            self.queues.push(task, pair)
        else:
            self._ready[pair].append(task)
            self._end_turn(task, pair)

    def _end_turn(self, task: Task, pair: int) -> None:
        if self._holders[pair] is task or self._holders[pair] is None:
            following = self._holders[pair] = self._ready[pair].popleft() if self._ready[pair] else None
            if following:
                self._turn_ends[pair] = self.system.now + self.time_slice
                self.queues.push(following, pair)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        super().stopped(task, core, runnable)
        if not runnable:
            self._end_turn(task, core % self._pairs)

    def pick(self, core: int) -> Task | None:
        task = self.queues.pop(core)
        if task is not None and core < self._pairs and task is not self._last[core]:
            self._last[core] = task
            self.system.charge(core, self.linux_cost)
        return task
