"""What jitter units keep: each thread's state, and their tallies by cause."""

from typing import TYPE_CHECKING

from jitterlab.noise.model import KERNEL, PER_PHASE, THROTTLING, UNATTRIBUTED
from jitterlab.recordings.sync.kinds import SYNC_KINDS

if TYPE_CHECKING:
    from jitterlab.parts.jitter_unit.unit import JitterUnit

CAUSES = (
    *SYNC_KINDS, KERNEL, THROTTLING, PER_PHASE, UNATTRIBUTED, "other tasks", "bus", "evicted lines", "dvfs transition"
)  # fmt: skip
HIDDEN, OTHER_TASKS, BUS, EVICTIONS, TRANSITIONS = range(CAUSES.index(UNATTRIBUTED), len(CAUSES))

WAKE_UPS = ("same core", "after another task", "another core")
SAME_CORE, AFTER_ANOTHER_TASK, ANOTHER_CORE = range(len(WAKE_UPS))


class JitterState:
    """One time-sensitive thread's jitter state. It lives in the unit of the core where the thread last ran.

    While the thread wants that core it is `live`, and loses whatever the core loses. `debt` is then kept
    relative to the unit's own count, so that no event has to visit the threads that are queued.
    """

    __slots__ = (
        "allowance", "buffer", "call_ns", "clock", "debt", "debt_at_release", "due", "foreign", "home", "in_flight",
        "live", "lost", "name", "origin", "since", "waiting", "woken",
    )  # fmt: skip

    def __init__(self, name: str, debt: float, now: int) -> None:
        self.name = name
        self.debt = debt  # time lost and not made up, since the run began
        self.debt_at_release = debt  # as it was created or last woken
        self.origin: float | None = 0.0  # the debt as its frame began; None between frames
        self.due: int | None = None  # its frame's deadline
        self.home: JitterUnit | None = None
        self.live = False
        self.in_flight = 0  # messages about it that are still on the bus

        self.waiting = False
        self.clock = 0.0  # when, with no jitter, it would have begun to wait or have ended
        self.buffer: set[JitterState] | None = None  # that holds its wait, unless both had overflowed
        self.woken = False  # and not yet back on a core

        self.since = now  # when it last left a core or was woken; the next two are its unit's counts then
        self.lost = 0.0
        self.foreign = 0
        self.allowance = 0.0  # what is left of the threshold for the delay of its wake-up
        self.call_ns: int | None = None  # its time in a call; while it runs, less the unit's clock

    def owed(self, now: int) -> float:
        """Return the time that the thread has lost since the run began, and not made up."""
        return self.debt + self.home.lost(now) if self.live and self.home else self.debt
