"""Exact LRU stack distances (Mattson, Gecsei, Slutz and Traiger, 1970), in memory that grows with the footprint alone.

Each access takes the next slot, and a bit marks the slots that are some line's latest. A distance is then the number
of marks after a slot, which a Fenwick tree over whole words counts. When the slots run out, the marks are packed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.workloads.traces.lines import Numbers, grown

FIRST_USE = -1
_LEAST_SLOTS = 2**14
_ONE = np.uint64(1)


class _Slots(NamedTuple):
    of_line: Numbers
    marks: NDArray[np.uint64]
    tree: Numbers  # over the words before the one being filled, from 1, and from the last word backwards


@inlined
def _ones(word: np.uint64) -> int:
    word -= (word >> _ONE) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]


@inlined
def _add(tree: Numbers, word: int, marks: int) -> None:
    node = len(tree) - 1 - word
    while node < len(tree):
        tree[np.uint64(node)] += marks
        node += node & -node


@inlined
def _marks_after(tree: Numbers, word: int) -> int:
    node, marks = len(tree) - 2 - word, 0
    while node:
        marks += tree[np.uint64(node)]
        node &= node - 1
    return marks


@kernel
def _push(slots: _Slots, now: int, numbers: Numbers, distances: Numbers) -> int:
    of_line, marks, tree = slots
    for index in range(len(numbers)):
        number, filling = np.uint32(numbers[index]), np.uint64(now >> 6)
        slot, distance = of_line[number], FIRST_USE
        if slot >= 0:
            if slot == now - 1:
                distances[index] = 0
                continue
            word, bit = np.uint64(slot >> 6), np.uint64(slot & 63)
            marks[word] ^= _ONE << bit
            distance = _ones(marks[word] >> bit)
            if word != filling:
                distance += _ones(marks[filling]) + _marks_after(tree, slot >> 6)
                _add(tree, slot >> 6, -1)
        distances[index], of_line[number] = distance, now
        marks[filling] |= _ONE << np.uint64(now & 63)
        if now & 63 == 63:
            _add(tree, now >> 6, _ones(marks[filling]))
        now += 1
    return now


@kernel
def _pack(old: _Slots, new: _Slots) -> int:
    """Give the lines the first slots, in the same order, and return how many those are."""
    before, count = old.tree, 0
    for word in range(len(old.marks)):
        before[word] = count
        count += _ones(old.marks[word])
    for number, slot in enumerate(new.of_line):
        if slot >= 0:
            new.of_line[number] = before[slot >> 6] + _ones(
                old.marks[slot >> 6] & ((_ONE << np.uint64(slot & 63)) - _ONE)
            )
    for word in range(count >> 6):
        new.marks[word] = ~np.uint64(0)
        _add(new.tree, word, 64)
    new.marks[count >> 6] = (_ONE << np.uint64(count & 63)) - _ONE
    return count


class Stack:
    """The lines in the order of their last use."""

    def __init__(self) -> None:
        self._slots = _Slots(np.empty(0, np.int32), np.empty(0, np.uint64), np.zeros(1, np.int32))
        self._now = 0

    def push(self, numbers: Numbers) -> Numbers:
        """Use these lines in turn. Return, for each use, the other lines since that line's last, or `FIRST_USE`."""
        of_line = grown(self._slots.of_line, int(numbers.max(initial=-1)) + 1, -1)
        self._slots = self._slots._replace(of_line=of_line)
        distances, done = np.empty(len(numbers), np.int32), 0
        while done < len(numbers):
            room = 64 * len(self._slots.marks) - self._now
            if room <= 16 * len(self._slots.marks):
                words = max(4 * len(of_line), _LEAST_SLOTS) // 64
                old, self._slots = (
                    self._slots,
                    _Slots(of_line, np.zeros(words, np.uint64), np.zeros(words + 1, np.int32)),
                )
                self._now = _pack(old, self._slots)
                continue
            self._now = _push(self._slots, self._now, numbers[done : done + room], distances[done : done + room])
            done += room
        return distances
