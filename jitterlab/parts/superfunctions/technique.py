"""What the five schedulers that specialise cores share."""

import itertools
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from jitterlab.base.config import ConfigError, Integer, Time
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.units import exact_time
from jitterlab.engine.board import Board
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.part import SuperFunctionsPart
from jitterlab.parts.superfunctions.queues import Queues
from jitterlab.workloads.superfunctions.workload import SuperFunctions

if TYPE_CHECKING:
    from jitterlab.parts.memory.detailed import DetailedMemory

Amount = Annotated[Integer, Field(ge=0, le=10**9)]
EPOCH = "3ms"
_MOST_EPOCHS = 10**7


class Technique(Scheduler):
    """Places each SuperFunction in one of its `queues`. It never sees one's length or footprint beforehand.

    It goes by the counters of the run's `functions`, and by the monitors of its `memory`, if there are caches.
    """

    follows_affinity = False

    def needs_event_engine(self, board: Board) -> str | None:
        return "its scheduler places SuperFunctions"

    def check_board(self, board: Board) -> None:
        cores, workload = board.cores, board.workload
        if not isinstance(workload, SuperFunctions):
            problem = f"{self.kind} places SuperFunctions, and this workload has none."
            fix = 'Replay a recording of `record system`, set workload.kind = "superfunctions", or use cfs.'
            raise board.conflict("scheduler.kind", "workload.kind", f"{problem} {fix}")
        if cores < 2:
            raise ConfigError("machine.cores", f"{self.kind} gives different code to different cores. Give 2 or more.")
        if (workload.duration or 0) > _MOST_EPOCHS * getattr(self, "epoch", MAX_TIME_NS):
            problem = f"the run would have more than the limit of {_MOST_EPOCHS:,} epochs."
            raise ConfigError("scheduler.epoch", f"{problem} Lengthen it.")
        super().check_board(board)

    def attach(self, run: Run) -> None:
        superfunctions, memory = cast(SuperFunctionsPart, run.part(SuperFunctionsPart)), run.part(Memory)
        self.functions, self.queues = superfunctions.functions, Queues(run.system)
        self.memory = cast("DetailedMemory", memory.system) if memory else None
        self._first_cores = itertools.cycle(range(run.board.cores))
        super().attach(run)

    def place(self, task: Task, core: int) -> None:
        """Queue a task that can run, and that was last on this core."""
        self.queues.push(task, core)

    def enqueue(self, task: Task, waker: int | None) -> None:
        self.place(task, next(self._first_cores) if task.core is None else task.core)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        self.queues.release(core)
        if runnable:
            self.place(task, core)

    def function_changed(self, task: Task) -> None:
        self.system.reschedule(task.core or 0)

    def report_section(self, runs: Runs) -> Section:
        memory, found = runs.board.find(Memory), []
        if memory is None or not memory.path("instructions"):
            found.append(
                f"{self.kind} is built around instruction caches, and this machine has none. "
                "Add one to [machine.memory.caches]."
            )
        if (epoch := getattr(self, "epoch", 0)) > cast(SuperFunctions, runs.board.workload).warm_up:
            found.append(
                f"{self.kind} gives out no cores in its first epoch of {exact_time(epoch)}, and the measures include "
                "time from it. Give a workload.warm_up of two epochs or more."
            )
        return Section(warnings=found)


class Rival(Technique):
    """A technique that keeps Linux's scheduler, and spends `linux_cost` wherever that has to run."""

    linux_cost: Time = 0
