"""A task: what a scheduler places."""

from collections.abc import Iterator
from typing import Any

from jitterlab.engine.ledger import WORK
from jitterlab.engine.memory import Cursor
from jitterlab.workloads.context import Context
from jitterlab.workloads.ops import Thread


class Task:
    """A running thread.

    A scheduler may read `name`, `number` (the order of creation), `nice`, `priority`, `background`,
    `cores` (its affinity, within its node), `core` (where it last ran, or None) and `cpu_ns`.
    It keeps what it likes in `state`.
    """

    # With thousands of cores the engine is bound by the host's caches, so what it touches is kept small.
    __slots__ = (
        "account", "awaited", "background", "blocked", "calls", "carry", "context", "core", "cores", "covered",
        "cpu_ns", "cursor", "cursors", "delays", "ended", "function", "left", "name", "nice", "node", "number",
        "pending", "priority", "program", "queued", "released", "reply", "stall", "state", "time_slice",
        "waiting_since", "work_ns",
    )  # fmt: skip

    def __init__(
        self, thread: Thread, context: Context, number: int, node: int, cores: range | tuple[int, ...]
    ) -> None:
        self.name = thread.name
        self.number = number
        self.nice = thread.nice
        self.priority = thread.priority
        self.time_slice: int | None = thread.time_slice
        self.background = thread.background
        self.node = node
        self.cores = cores
        self.core: int | None = None
        self.state: Any = None

        self.left = 0
        self.account = WORK
        self.work_ns = 0
        self.cpu_ns = 0

        self.cursor: Cursor | None = None  # the references of its current operation
        self.cursors: dict[tuple[int, bool], Cursor] | None = None
        self.stall = self.covered = 0
        self.carry = 0.0
        self.function: Any = None  # the SuperFunction that it is in, if its workload has them

        self.context = context
        self.program = thread.program(context)
        self.reply: object = None  # what its last yield gives back
        self.pending: list[Any] = []  # the rest of an operation with several steps, last first
        self.delays: Iterator[list[int]] | None = None
        self.calls: Any = None  # its draws of synchronisation delays
        self.queued = False
        self.blocked = False
        self.awaited: object = None  # what it spins or blocks for
        self.waiting_since = 0
        self.released: int | None = None  # when it was created or woken, if it has done no work since
        self.ended = False

    @property
    def asleep(self) -> bool:
        """Whether it waits for the clock, rather than for another task."""
        return isinstance(self.awaited, str)

    def __repr__(self) -> str:
        return f"<Task {self.name}>"
