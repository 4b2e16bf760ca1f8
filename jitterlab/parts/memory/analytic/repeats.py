"""Split references into uses of lines, and set aside the repeats, which are most of a program's.

A repeat comes soon after a use of the same line, which is still the newest of its set in the first cache, and dirty if
the repeat writes. So it changes no cache. Its short window is added to that of the line's next use.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.parts.memory.analytic.curves import CODE, DATA, SEGMENTS, Shape
from jitterlab.workloads.references import FETCH, WRITE

USE = np.dtype(
    [
        ("address", np.uint64),
        ("time", np.int64),  # in references, from 1
        ("sort", np.uint8),
        ("is_write", np.bool_),
        ("is_writeback", np.bool_),
        ("reaches", np.bool_),  # no cache above has served it
        ("is_first", np.bool_),  # and so is counted in the next lap, when its window is known
    ],
    align=True,
)
_NEWEST = np.dtype([("line", np.uint64), ("until", np.int64), ("is_dirty", np.bool_)], align=True)
_FIRST_CACHE = np.dtype([("offset", np.uint64), ("mask", np.uint64), ("shift", np.uint64), ("soon", np.int64)])
_ROOM = 2**15


class _State(NamedTuple):
    firsts: NDArray[Any]  # by sort: where its first cache's sets are in `newest`, and how soon a repeat comes
    newest: NDArray[Any]
    repeats: NDArray[np.float64]  # by segment and sort
    shift: int


@kernel
def _sift(state: _State, block: Any, time: int, length: int, uses: Any, count: int) -> tuple[int, int]:
    """Add to `count` uses while there is room. Return the references that were taken, and the new count."""
    by, segment = np.uint64(state.shift), time // length
    end = (segment + 1) * length
    for number in range(len(block)):
        reference = block[number]
        line, last = reference.address >> by, (reference.address + np.uint64(reference.size - 1)) >> by
        pieces = np.int64(last - line) + 1
        if count + pieces > len(uses):
            return number, count
        if time == end:
            segment, end = segment + 1, end + length
        time += 1
        sort, is_write = CODE if reference.kind == FETCH else DATA, reference.kind == WRITE
        first = state.firsts[sort]
        for _ in range(pieces):
            newest = state.newest[first.offset + (line >> first.shift & first.mask)]
            is_same = newest.line == line
            if is_same and time < newest.until and newest.is_dirty >= is_write:
                state.repeats[segment, sort] += 1
            else:
                newest.line, newest.until = line, time + first.soon
                newest.is_dirty = is_write or (is_same and newest.is_dirty)
                use = uses[count]
                use.address, use.time, use.sort, use.is_write = line << by, time, sort, is_write
                use.is_writeback, use.reaches, use.is_first = False, True, False
                count += 1
            line += np.uint64(1)
    return len(block), count


class Sieve:
    """The way into some caches, which come nearest to the core first. It counts `repeats` by segment and sort."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        line, firsts = min(shape.line for shape in shapes), np.zeros(2, _FIRST_CACHE)
        tops = [next((at for at, shape in enumerate(shapes) if sort in shape.sorts), None) for sort in (CODE, DATA)]
        offsets = np.cumsum([0, *(shape.sets for shape in shapes)])
        soon = min(shape.lines for shape in shapes) // 2  # too few references for a neighbour to fill any cache
        for first, top in zip(firsts, tops, strict=True):
            if top is None:
                first["offset"], first["soon"] = offsets[-1], soon
                continue
            shape = shapes[top]
            # Sets that differ only in an odd factor of their number are taken as one, which finds fewer repeats.
            first["offset"], first["mask"] = offsets[top], (shape.sets & -shape.sets) - 1
            first["shift"] = (shape.line // line).bit_length() - 1
            is_below_another = any(tops[sort] != top for sort in shape.sorts)  # whose misses change its sets
            first["soon"] = 0 if is_below_another else soon
        self.repeats = np.zeros((SEGMENTS, 2))
        self._state = _State(firsts, np.zeros(offsets[-1] + 1, _NEWEST), self.repeats, line.bit_length() - 1)
        self._uses, self._count = np.empty(_ROOM, USE), 0

    def sift(self, block: NDArray[Any], time: int, length: int) -> Iterator[NDArray[Any]]:
        """Take the references that follow `time`, and yield uses whenever there are enough. They do not stay valid."""
        while True:
            taken, self._count = _sift(self._state, block, time, length, self._uses, self._count)
            block, time = block[taken:], time + taken
            if not len(block):
                return
            if self._count:
                yield self.rest()
            else:
                self._uses = np.empty(2 * len(self._uses), USE)

    def rest(self) -> NDArray[Any]:
        """Return the uses that have not been yielded."""
        count, self._count = self._count, 0
        return self._uses[:count]
