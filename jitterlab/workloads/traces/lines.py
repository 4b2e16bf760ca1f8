"""References as accesses to lines, and lines as small numbers that can index arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.errors import InputError

Numbers = NDArray[np.int32]
MAX_LINES = 2**28  # distinct ones; the numbers and stack slots that go with them are 32 bits
_PIECES = 2**16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _split(
    block: NDArray[np.void], start: int, shift: int, lines: NDArray[np.uint64], kinds: NDArray[np.uint8]
) -> tuple[int, int]:
    count, by = 0, np.uint64(shift)
    for index in range(start, len(block)):
        reference = block[index]
        first = reference.address >> by
        pieces = int(((reference.address + np.uint64(reference.size - 1)) >> by) - first) + 1
        if count + pieces > len(lines):
            return index, count
        for piece in range(pieces):
            lines[count], kinds[count] = first + np.uint64(piece), reference.kind
            count += 1
    return len(block), count


def accesses(block: NDArray[np.void], line: int) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint8]]]:
    """Yield the lines and kinds of a block's accesses, a bounded number at a time: one for each line of a reference."""
    start = 0
    while start < len(block):
        room = _PIECES + int(block["size"][start]) // line
        lines, kinds = np.empty(room, np.uint64), np.empty(room, np.uint8)
        start, count = _split(block, start, line.bit_length() - 1, lines, kinds)
        yield lines[:count], kinds[:count]


def grown(array: NDArray[Any], length: int, fill: int = 0) -> NDArray[Any]:
    """Return the array if it is this long, and else a longer copy."""
    if len(array) >= length:
        return array
    longer = np.full(max(length, len(array) * 3 // 2), fill, array.dtype)
    longer[: len(array)] = array
    return longer


@inlined
def _place(table: Numbers, known: NDArray[np.uint64], line: np.uint64) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    mixed = line * _GOLDEN
    place = ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & mask
    while table[place] >= 0 and known[np.uint32(table[place])] != line:
        place = (place + np.uint64(1)) & mask
    return place


@kernel
def _number(table: Numbers, known: NDArray[np.uint64], count: int, lines: NDArray[np.uint64], numbers: Numbers) -> int:
    for index in range(len(lines)):
        place = _place(table, known, lines[index])
        if table[place] < 0:
            table[place], known[count] = count, lines[index]
            count += 1
        numbers[index] = table[place]
    return count


@kernel
def _index(table: Numbers, known: NDArray[np.uint64]) -> None:
    for number in range(len(known)):
        table[_place(table, known, known[number])] = number


class LineNumbers:
    """Numbers lines from 0 as they first appear. `count` is how many have."""

    def __init__(self) -> None:
        self.count = 0
        self._known = np.empty(0, np.uint64)
        self._table = np.empty(0, np.int32)

    def of(self, lines: NDArray[np.uint64]) -> Numbers:
        """Return the number of each line."""
        most = self.count + len(lines)
        if most > MAX_LINES:
            raise InputError(f"The trace touches more than {MAX_LINES:,} lines. Give a part of it, or longer lines.")
        self._known = grown(self._known, most)
        if 2 * len(self._table) <= 3 * most:
            self._table = np.full(2 ** (2 * most).bit_length(), -1, np.int32)
            _index(self._table, self._known[: self.count])
        numbers = np.empty(len(lines), np.int32)
        self.count = _number(self._table, self._known, self.count, lines, numbers)
        return numbers
