"""Sizes past which jitterlab refuses at once, rather than run out of memory or never end."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jitterlab.base import cgroups
from jitterlab.base.errors import InputError

MAX_TIME_NS = 2**60  # 36 years; sums of a few such times still fit in 64 bits
MAX_RANKS = 2**24
MAX_EVENT_CORES = 2**16
MAX_THREADS = 2**20
MAX_REPLICATIONS = 10**6
MAX_STEPS = 10**13  # thread phases plus detours over a whole simulation: days of compiled work
MAX_EVENT_STEPS = 10**10  # the same for the event engine
MAX_LOGGED_ROWS = 10**6  # in one table of one run
MAX_TIMELINE_SPANS = 5 * 10**6
MAX_TEXT_BYTES = 2**30  # a file that is read whole, after decompression
MAX_LINE_LENGTH = 2**26  # cyclictest lists every overflow of a thread on one line
MAX_COLUMNS = 2**16  # four times a spreadsheet's
MAX_NESTING = 100  # of tables and lists; Python's stack ends a few times further down
MAX_EXPANSION = 1000  # of the start of a compressed file, whose content is kept in memory
EXPANSION_CHECKED_BYTES = 2**18  # how much of the stored file that start is
_NEGLIGIBLE_BYTES = 2**20  # asking the system would take longer than a small trial does


class MemoryLimitError(InputError):
    """The work does not fit in memory, which is no fault of any one file."""


class Room(NamedTuple):
    """The memory that this process may have in all, and what is left of it."""

    total: int
    left: int
    owner: str


def memory_room() -> Room | None:
    """Return the tightest of the machine's memory and the limits of this process's control groups."""
    try:
        page = os.sysconf("SC_PAGE_SIZE")
        installed = os.sysconf("SC_PHYS_PAGES") * page
    except (AttributeError, ValueError, OSError):
        return None
    held = 0
    with suppress(OSError):
        resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
        held = (resident - of_files) * page
    rooms = [Room(installed, installed - held, "this machine")]
    rooms += [Room(limit, limit - used, "this container") for limit, used in cgroups.memory_limits()]
    return min(rooms, key=lambda room: room.left)


def require_memory(needed_bytes: float, what: str, fix: str) -> None:
    """Refuse `what` if it needs more memory than is left, beside all that has been read and made so far."""
    if needed_bytes > _NEGLIGIBLE_BYTES and (room := memory_room()) and needed_bytes > room.left:
        raise MemoryLimitError(
            f"{what} needs about {_size(needed_bytes)} of memory, and {room.owner} has {_size(room.total)}, "
            f"of which {_size(max(room.left, 0))} is left. {fix}"
        )


def growth_check(what: str, fix: str) -> Callable[[], None]:
    """For input of unknown size: return a check that there is room for twice what has been taken since now.

    What a reader has gathered is copied as it becomes a table, and again as that is sorted.
    """
    first = memory_room()

    def check() -> None:
        if first and (room := memory_room()):
            require_memory(2 * (first.left - room.left), what, fix)

    return check


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"
