"""The one base of all schedulers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from jitterlab.base.config import ConfigError, Time
from jitterlab.base.kinds import Registry, is_built_in
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.engine.rules import OWN_CORES, Rule
from jitterlab.engine.run import Run
from jitterlab.engine.system import SCHEDULER, System
from jitterlab.engine.task import Task
from jitterlab.workloads.superfunctions.mix import Routine

_KEYS_A_SCHEDULER_CAN_READ = (
    "nice",
    "priority",
    "time_slice",
    "task.deadline",
    "groups",
    "subsystem",
    "single_threaded",
)


class Scheduler(Part):
    """Decides what runs where. Its fields are its config; a plug-in overrides `enqueue` and `pick`.

    Each run gets its own copy, with `self.system` set. Make queues and other state in `setup`.
    `switch_cost` is what a core spends whenever it changes to another task.
    """

    registry: ClassVar[Registry] = Registry("scheduler")

    exclusive_role = SCHEDULER
    in_ideal_run = True
    draws_at_random = varies_pace = False

    follows_affinity: ClassVar[bool] = True  # otherwise it is refused beside a part that moves tasks
    places_bottom_halves: ClassVar[bool] = False  # as tasks. Otherwise each runs after its interrupt, on that core
    _keys_read: ClassVar[tuple[str, ...]] = ()  # of other tables, by a built-in one

    switch_cost: Time = 0

    if TYPE_CHECKING:

        @property
        def system(self) -> System:
            """The machine of this run."""

    def setup(self) -> None:
        """Prepare for a run."""

    def enqueue(self, task: Task, waker: int | None) -> None:
        """Take a task that can run: a new one (its `core` is None) or a woken one.

        `waker` is the core that woke it, if one did. An idle core sleeps until it is told, so end with
        `self.system.wake_idle(task)` or `self.system.reschedule(core)`.
        """
        raise ConfigError("scheduler", f"{type(self).__name__} has no enqueue(). Add it.")

    def pick(self, core: int) -> Task | None:
        """Remove and return the task that a core runs next, or return None to leave it idle."""
        raise ConfigError("scheduler", f"{type(self).__name__} has no pick(). Add it.")

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        """Note that a task has left a core, for which `pick` comes next. If `runnable`, it was preempted."""
        if runnable:
            self.enqueue(task, None)

    def withdraw(self, task: Task) -> bool:
        """Remove a waiting task whose affinity is to change, for which `enqueue` comes next. Tell whether it was.

        Without this hook, the change waits until the task is next picked.
        """
        return False

    def affinity_changed(self, task: Task) -> None:
        """Note that a task on a core has other `cores`. If that core is not among them, `stopped` comes next."""

    def deadline_changed(self, task: Task) -> None:
        """Note that a task on a core has begun or ended a frame, and goes on without a sleep or a call of `enqueue`.

        To have its core choose again, call `self.system.reschedule(task.core)`.
        """

    def function_changed(self, task: Task) -> None:
        """Note that a thread on a core has entered or left a system call's SuperFunction, or begun its own.

        It is in `task.function`. To place the thread anew, call `self.system.reschedule(task.core)`.
        """

    def route_interrupt(self, routine: Routine, origin: int) -> int:
        """Return the core for an interrupt's SuperFunction, which Linux would send to `origin`."""
        return origin

    def check_board(self, board: Board) -> None:
        if self.follows_affinity:
            return
        name = self.kind or type(self).__name__
        for part in board.parts.values():
            if part.moves_tasks:
                raise board.conflict(part, self, f"{name} ignores affinities. Remove this table, or use cfs.")
        if board.cores_per_node < board.cores:
            problem = f"{name} shares out the cores of one machine, and this cluster has several nodes."
            raise board.conflict("scheduler.kind", "cluster.cores_per_node", f"{problem} Give a [machine], or use cfs.")

    def needs_event_engine(self, board: Board) -> str | None:
        if not is_built_in(type(self)):
            return "its scheduler is a plug-in"
        return "its scheduler has a switch cost" if self.switch_cost else None

    def reads_key(self, key: str) -> bool:
        return key in (self._keys_read if is_built_in(type(self)) else _KEYS_A_SCHEDULER_CAN_READ)

    def key_rules(self) -> Iterable[Rule]:
        return [Rule(Scheduler, "* -switch_cost", lambda _, facts: facts.no_core_is_shared, OWN_CORES)]

    def attach(self, run: Run) -> None:
        self.__dict__["system"] = run.system
        self.setup()
        run.system.install(self)
