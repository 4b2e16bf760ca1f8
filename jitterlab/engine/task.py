"""A task: what a scheduler places."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitterlab.engine.ledger import WORK
from jitterlab.engine.memory import Cursor
from jitterlab.workloads.context import Context
from jitterlab.workloads.ops import Thread


class Timing(NamedTuple):
    """A task's frame, as its properties give it."""

    release: int | None = None
    deadline: int | None = None
    period: int | None = None


NO_FRAME = Timing()


@dataclass(slots=True)
class KernelDelay:
    """A delay that runs as instructions: the length that was stated for it, and the stall-free work that it became.

    Its task had done `position_ns` of its own work, of which `gap_ns` since its last such delay.
    """

    account: int
    stated_ns: int
    work_ns: int
    position_ns: int
    gap_ns: int
    stall_ns: int = 0  # so far, like the next
    slowed_ns: int = 0  # what the core's speed has added to the time of that work

    def time_ns(self, left: int = 0) -> int:
        """Return the time that it has taken, without detours, while so much of its work is `left`."""
        return self.work_ns - left + self.slowed_ns + self.stall_ns


def _no_frame(task: "Task") -> Timing:
    return NO_FRAME


class Task:
    """A running thread. Times are nanoseconds. A part may change its `state` and `pending`, and only read the rest."""

    # With thousands of cores the engine is bound by the host's caches, so what it touches is kept small.
    __slots__ = (
        "account", "awaited", "background", "batch_limit", "batches_ns", "batches_work_ns", "blocked", "calls", "carry",
        "context", "core", "cores", "covered", "cpu_ns", "cursor", "cursors", "delay", "delays", "ended", "function",
        "left", "name", "nice", "node", "number", "pending", "priority", "program", "queued", "released", "reply",
        "stall", "state", "time_slice", "timing", "uncovered", "waiting_since", "work_ns",
    )  # fmt: skip

    name: str
    """Its thread's. Several may have the same."""
    number: int
    """Its place in `run.tasks`, which is the order of creation. A bottom half's is -1."""
    nice: int
    """From -20 to 19."""
    priority: int
    """The higher, the more urgent."""
    time_slice: int | None
    """The slice that it asks for, if any."""
    background: bool
    """Whether it is interference, which the ideal run lacks."""
    node: int
    """The node of a cluster that it stays on."""
    cores: range | tuple[int, ...]
    """Its affinity, within that node."""
    core: int | None
    """Where it runs or last ran, or None if it has not yet."""
    cpu_ns: int
    """Its time on a core, with stalls and spinning and without detours, up to when its core last chose."""
    work_ns: int
    """The work that it had done by then, at nominal frequency."""
    queued: bool
    """Whether it waits for a core."""
    blocked: bool
    """Whether it waits, off its core, for anything else."""
    ended: bool
    """Whether its program is over."""
    function: Any
    """The `SuperFunction` that it is in. None before it first runs, and in a workload without them."""
    state: Any
    """The scheduler's own, at first None. The built-in schedulers use it."""
    pending: list[Any]
    """Operations that it carries out before the rest of its program, last first."""

    def __init__(
        self, thread: Thread, context: Context, number: int, node: int, cores: range | tuple[int, ...]
    ) -> None:
        self.name, self.number, self.background = thread.name, number, thread.background
        self.nice, self.priority, self.time_slice = thread.nice, thread.priority, thread.time_slice
        self.node, self.cores = node, cores
        self.core = self.function = self.state = None
        self.queued = self.blocked = self.ended = False
        self.cpu_ns = self.work_ns = 0
        self.pending = []

        # The rest is the engine's.
        self.left, self.account = 0, WORK
        self.cursor: Cursor | None = None  # the references of its current operation
        self.cursors: dict[tuple[int, bool], Cursor] | None = None
        self.stall = self.covered = self.uncovered = self.batch_limit = self.batches_ns = self.batches_work_ns = 0
        self.carry = 0.0
        self.context = context
        self.program = thread.program(context)
        self.reply: object = None  # what its last yield gives back
        self.delays: Iterator[list[int]] | None = None
        self.delay: KernelDelay | None = None  # the one that it is in, or was in last
        self.calls: Any = None  # its draws of synchronisation delays
        self.awaited: object = None  # what it spins or blocks for
        self.waiting_since = 0
        self.released: int | None = None  # when it was created or woken, if it has done no work since
        self.timing: Callable[[Task], Timing] = _no_frame  # the part that releases frames sets it

    @property
    def deadline(self) -> int | None:
        """When the frame that it is in, or is being released for, is due. None if there is none, or it is never due."""
        return self.timing(self).deadline

    @property
    def release(self) -> int | None:
        """When that frame is released."""
        return self.timing(self).release

    @property
    def period(self) -> int | None:
        """That frame's period, if it has one."""
        return self.timing(self).period

    @property
    def asleep(self) -> bool:
        """Whether it waits for the clock or a part, rather than for another task."""
        return isinstance(self.awaited, str)

    def block(self, reason: str) -> None:
        """From the handler of one of its operations, take it off its core until `system.make_runnable`."""
        self.blocked, self.awaited = True, reason

    def __repr__(self) -> str:
        return f"<Task {self.name}>"
