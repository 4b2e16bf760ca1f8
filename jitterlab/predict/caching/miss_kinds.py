"""The three kinds of miss, as Dinero IV tells them apart.

A miss is a conflict if a fully associative shadow of equal capacity and allocation hits. Otherwise it is compulsory if
the cache was never asked for the line, and else one of capacity. The shadow is LRU, or FIFO for a FIFO cache. It has as
many ways as the cache has lines, too many to search, so it is a queue that is linked through the lines' numbers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.memory.config import Cache
from jitterlab.workloads.references import WRITE
from jitterlab.workloads.traces.lines import LineNumbers, Numbers, grown

_ABSENT = -1
_END = 0  # the queue is a ring through this entry, and a line's entry is its number plus one
_SHADOW = np.dtype(
    [(name, np.int64) for name in ("room", "refreshes", "allocates", "seen", "compulsory", "capacity", "conflict")]
)


@inlined
def _unlink(newer: Numbers, older: Numbers, entry: int) -> None:
    newer[older[entry]], older[newer[entry]] = newer[entry], older[entry]
    newer[entry] = _ABSENT


@inlined
def _append(newer: Numbers, older: Numbers, entry: int) -> None:
    newest = older[_END]
    newer[entry], older[entry] = _END, newest
    newer[newest] = older[_END] = entry


@kernel
def _classify(shadow: Any, newer: Numbers, older: Numbers, numbers: Numbers, kinds: Any, hits: Any) -> None:
    for index, number in enumerate(numbers):
        entry = number + 1
        is_held, is_new = newer[entry] != _ABSENT, number == shadow.seen
        shadow.seen += is_new
        if not hits[index]:
            shadow.conflict += is_held
            shadow.compulsory += is_new
            shadow.capacity += not (is_held or is_new)
        if is_held:
            if shadow.refreshes and newer[entry] != _END:
                _unlink(newer, older, entry)
                _append(newer, older, entry)
        elif shadow.allocates or kinds[index] != WRITE:
            if shadow.room:
                shadow.room -= 1
            else:
                _unlink(newer, older, newer[_END])
            _append(newer, older, entry)


class MissKinds:
    """Sorts the misses of one cache."""

    def __init__(self, cache: Cache) -> None:
        self._numbers = LineNumbers()
        self._newer, self._older = np.full(1, _END, np.int32), np.full(1, _END, np.int32)
        start = (cache.size // cache.line, cache.replacement != "fifo", cache.allocate, 0, 0, 0, 0)
        self._shadow = np.array([start], _SHADOW)[0]

    def add(self, lines: NDArray[np.uint64], kinds: NDArray[np.uint8], hits: NDArray[np.bool_]) -> None:
        """Take the next accesses that the cache saw, and whether it hit."""
        numbers = self._numbers.of(lines)
        self._newer, self._older = (
            grown(each, self._numbers.count + 1, _ABSENT) for each in (self._newer, self._older)
        )
        _classify(self._shadow, self._newer, self._older, numbers, kinds, hits)

    def counts(self) -> dict[str, int]:
        """Return the misses so far, by kind."""
        return {name: int(self._shadow[name]) for name in ("compulsory", "capacity", "conflict")}
