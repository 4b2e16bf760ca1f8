"""The accounts that each nanosecond of each core goes to."""

from collections.abc import Sequence

WORK, SPIN, SCHEDULING, IDLE, STALL, TRANSITION = range(6)
FIRST_SOURCE = 6  # then one account for each noise source
_OWN_NAMES = ("work", "spin", "scheduling", "idle", "memory stall", "dvfs transition")


def account_names(sources: Sequence[str]) -> list[str]:
    """Name every account. A source that is called like one of the others is marked as noise."""
    return [*_OWN_NAMES, *(f"{name} (noise)" if name in _OWN_NAMES else name for name in sources)]
