"""What jitter units tell apart: the causes of lost time, and the cases of a wake-up."""

from jitterlab.noise.model import KERNEL, PER_PHASE, THROTTLING, UNATTRIBUTED
from jitterlab.recordings.sync.kinds import SYNC_KINDS

CAUSES = (
    *SYNC_KINDS, KERNEL, THROTTLING, PER_PHASE, UNATTRIBUTED, "other tasks", "bus", "evicted lines", "dvfs transition",
    "unclassified",
)  # fmt: skip
HIDDEN, OTHER_TASKS, BUS, EVICTIONS, TRANSITIONS, UNCLASSIFIED = range(CAUSES.index(UNATTRIBUTED), len(CAUSES))
THROTTLED = CAUSES.index(THROTTLING)

WAKE_UPS = ("same core", "after another task", "another core")
SAME_CORE, AFTER_ANOTHER_TASK, ANOTHER_CORE = range(len(WAKE_UPS))
