"""What a scheduler may ask of the machine, and what the machine asks of it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from jitterlab.engine.task import Task

SCHEDULER = "scheduler"  # the role of the part that answers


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

    @property
    def capacities(self) -> Sequence[float]:
        """Each core's speed at its own nominal frequency, which is 1 unless it is of a core type."""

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
