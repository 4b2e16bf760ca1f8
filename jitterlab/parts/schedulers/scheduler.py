"""What every scheduler provides, and what it may ask of the system."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol

from jitterlab.base.config import ConfigError, Time
from jitterlab.base.kinds import Kind, Registry
from jitterlab.base.units import parse_time
from jitterlab.engine.task import Task

if TYPE_CHECKING:
    from jitterlab.workloads.workload import Workload


class System(Protocol):
    """A scheduler's view of the machine. Times are nanoseconds."""

    cores: int
    cores_per_node: int  # all of a machine's; on a cluster, no task's `cores` reach beyond its node
    groups: tuple[int, ...]  # sizes of nested groups of cores, smallest first
    cores_per_cache: int  # neighbours that share a last-level cache; without caches, the largest group or the node
    now: int

    @property
    def running(self) -> Sequence[Task | None]:
        """The task on each core."""

    def reschedule(self, core: int) -> None:
        """Make a core choose again, as soon as it is out of any detour."""

    def wake_idle(self, task: Task) -> None:
        """Make one idle core that the task may use choose again, if there is one."""

    def set_affinity(self, task: Task, cores: object) -> None:
        """Confine a task to these cores from now on, and move it if it is elsewhere."""

    def after(self, delay: int, action: Callable[[], None]) -> None:
        """Call `action` once, after `delay`."""

    def every(self, period: int, action: Callable[[], None], *, always: bool = False) -> None:
        """Call `action` at each multiple of `period` at which a task is waiting to run, or `always`."""


class Queues(Protocol):
    """The questions that the dispatcher asks. `Scheduler` describes them."""

    def enqueue(self, task: Task, waker: int | None) -> None: ...
    def pick(self, core: int) -> Task | None: ...
    def stopped(self, task: Task, core: int, runnable: bool) -> None: ...


class Hooks(Queues, Protocol):
    """Those, and what it tells of a change of affinity."""

    def withdraw(self, task: Task) -> bool: ...
    def _note_running(self, task: Task) -> None: ...


class Scheduler(Kind):
    """Decides what runs where. Its fields are its config; a plug-in overrides `enqueue` and `pick`.

    Each run gets its own copy, with `self.system` set. Make queues and other state in `setup`.
    `switch_cost` is what a core spends whenever it changes to another task.
    """

    registry: ClassVar[Registry] = Registry("scheduler")

    _follows_affinity: ClassVar[bool] = True
    _task_keys: ClassVar[tuple[str, ...]] = ()  # which of nice, priority and time_slice a built-in one reads

    switch_cost: Time = parse_time(0)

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

    def _note_running(self, task: Task) -> None:
        """Note that the affinity of a task on a core has changed."""

    def _check(self, cores: int, workload: "Workload") -> None:
        """Refuse a machine or a workload that it cannot schedule."""

    def _can_withdraw(self) -> bool:
        """Tell whether `withdraw` knows the queues: an inherited one does not, if `enqueue` or `pick` is newer."""
        hooks = {"withdraw", "enqueue", "pick"}
        return "withdraw" in next(vars(part) for part in type(self).__mro__ if hooks & vars(part).keys())

    def _hooks(self) -> Hooks:
        return self

    def _attached(self, system: System) -> Hooks:
        own = self.model_copy(deep=True)
        own.__dict__["system"] = system
        own.setup()
        return own._hooks()

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: object) -> None:
            if name in type(self).model_fields or "system" not in self.__dict__:
                super().__setattr__(name, value)  # a description stays frozen
            else:
                self.__dict__[name] = value
