"""Turn a thread's recorded words into references: the fetch of some instructions, and then their reads and writes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.errors import InputError
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, FAR, PLACE_SHIFT, REGISTERS, SIZE_SHIFT, SLOTS
from jitterlab.recordings.instructions.store import Chunks, InstructionTrace, Words
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.references import FETCH, REFERENCE

Integers = NDArray[np.int64]

# An instruction as a core sees it is eight bytes: its operation, and the registers that it reads, addresses by and
# writes. Those that it lacks are one that is always ready, and one that nothing reads.
OPERATION, READS, ADDRESSES_BY, WRITES = 0, 1, 4, 6
READY, UNREAD = REGISTERS, REGISTERS + 1

_ROOM = 2**14  # references at a time
_MOST_IN_A_BLOCK = 2**16  # references
MOST_REFERENCES = _ROOM + 2 * _MOST_IN_A_BLOCK  # of which only the pages that are used take memory
COUNT_SHIFT, KIND_SHIFT, LOW = 32, 48, 2**32 - 1  # in the second word of a reference, whose low half is its size
COUNT = 0xFFFF << COUNT_SHIFT
_WIDEST = 64  # bytes that the pieces of one vector access are joined to
_DAMAGED = -1


class Decoded(NamedTuple):
    """References, and beside each the row of its instruction in the code.

    A fetch may be of several instructions, and the end of their rows is then in the high half. Their reads and writes
    follow it, and they are counted at the last of these.
    """

    references: NDArray[np.void]
    rows: Integers
    outcomes: NDArray[np.uint8] | None = None  # a clone's: beside each fetch, that of the branch before it


class _Fetches(NamedTuple):
    firsts: Integers  # by block its first fetch, and then the end
    words: Integers  # for each fetch, the two words of its reference and then its rows


def _registers(sets: NDArray[np.uint64], count: int, otherwise: int) -> list[Integers]:
    """Return the first so many registers of each set."""
    left, found = sets.astype(np.int64) & (2**REGISTERS - 1), []
    for _ in range(count):
        lowest = left & -left
        found.append(np.where(lowest > 0, np.frexp(lowest)[1] - 1, otherwise).astype(np.int64))
        left ^= lowest
    return found


@lru_cache(maxsize=4)
def instructions_of(trace: Instructions) -> Integers:
    """Return the eight bytes of each row of the code."""
    code = {name: column.to_numpy() for name, column in trace.code.items()}
    fields = [
        code["operation"].astype(np.int64),
        *_registers(code["reads"], ADDRESSES_BY - READS, READY),
        *_registers(code["addresses_by"], WRITES - ADDRESSES_BY, READY),
        *_registers(code["writes"], 8 - WRITES, UNREAD),
    ]
    return np.asarray(sum(field << 8 * byte for byte, field in enumerate(fields)))


@lru_cache(maxsize=4)
def _fetches_of(trace: InstructionTrace, line: int) -> _Fetches:
    block, size = (trace.code[name].to_numpy(np.int64) for name in ("block", "size"))
    address = trace.code["address"].to_numpy().view(np.int64)
    goes_on = (np.diff(block) == 0) & (np.diff(address // line) == 0) & (np.diff(address) == size[:-1])
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    ends = np.append(firsts[1:], len(block))
    seconds = np.add.reduceat(size, firsts) | (ends - firsts) << COUNT_SHIFT | FETCH << KIND_SHIFT
    words = np.column_stack([address[firsts], seconds, firsts | ends << 32]).ravel()
    return _Fetches(np.append(0, np.cumsum(np.bincount(block[firsts]))), words)


@inlined
def _at(index: Any) -> np.uint64:
    """Return an index that is not checked for a sign."""
    return np.uint64(index)


@kernel
def _decode(
    words: Words, at: int, code: _Fetches, slots: Integers, references: Integers, rows: Integers
) -> tuple[int, int]:
    """Decode whole blocks until there are enough references. Return the next word and their count."""
    firsts, fetches, end = code.firsts, code.words, len(words)
    count = fetch = last = first_row = end_row = began = second = 0
    while at < end:
        word: Any = np.int64(np.int32(words[_at(at)]))
        row = first_row + (word >> PLACE_SHIFT & 511) if word & 1 else LOW
        while fetch < last and row >= end_row:
            second, own = fetches[_at(fetch + 1)], fetches[_at(fetch + 2)]
            references[_at(2 * count)], references[_at(2 * count + 1)] = fetches[_at(fetch)], second
            rows[_at(count)], end_row = own, own >> 32
            fetch, count = fetch + 3, count + 1
        if not word & 1:
            if count >= _ROOM:
                return at, count
            if not 0 <= word >> 1 < len(firsts) - 1:
                return _DAMAGED, 0
            fetch, last = 3 * firsts[_at(word >> 1)], 3 * firsts[_at((word >> 1) + 1)]
            first_row = end_row = fetches[_at(fetch + 2)] & LOW
            at, began = at + 1, count
            continue
        if row >= end_row or row < rows[_at(count - 1)] & LOW or count - began > _MOST_IN_A_BLOCK:
            return _DAMAGED, 0
        slot, size, kind = _at(row & (SLOTS - 1)), 1 << (word >> SIZE_SHIFT & 7), word >> 1 & 1
        address = slots[slot] + (word >> DELTA_SHIFT)
        if word >> DELTA_SHIFT == FAR:
            if at + 2 >= end:
                return _DAMAGED, 0
            address = np.int64(words[at + 1]) | np.int64(words[at + 2]) << 32
            at += 2
        slots[slot], at = address, at + 1
        if (
            rows[_at(count - 1)] == row
            and second >> KIND_SHIFT == kind
            and references[_at(2 * count - 2)] + (second & LOW) == address
            and second & LOW < _WIDEST
        ):
            references[_at(2 * count - 1)] = second = second + size  # QEMU moves a vector eight bytes at a time
        else:
            references[_at(2 * count - 1)] = second & ~COUNT
            references[_at(2 * count + 1)] = second = size | second & COUNT | kind << KIND_SHIFT
            references[_at(2 * count)], rows[_at(count)] = address, row
            count += 1
    for left in range(fetch, last, 3):
        references[2 * count], references[2 * count + 1], rows[count] = (
            fetches[left],
            fetches[left + 1],
            fetches[left + 2],
        )
        count += 1
    return at, count


class Decoder:
    """One thread's place in a recording. What it yields is valid until it goes on.

    The instructions of a block that begin in one `line` of so many bytes are one fetch.
    """

    def __init__(self, trace: InstructionTrace, chunks: Chunks, thread: int, line: int = 1) -> None:
        self._trace, self._chunks, self._thread = trace, chunks, thread
        self._code, self.slots = _fetches_of(trace, line), np.zeros(SLOTS, np.int64)
        self._references, self._rows = np.empty(MOST_REFERENCES, REFERENCE), np.empty(MOST_REFERENCES, np.int64)
        self._buffers = self._references.view(np.int64), self._rows

    def __iter__(self) -> Iterator[Decoded]:
        """Yield all of the thread's references."""
        for row in np.flatnonzero(self._trace.chunks["thread"] == self._thread).tolist():
            yield from self.chunk(row)

    def chunk(self, row: int) -> Iterator[Decoded]:
        """Yield the references of a chunk, which must be the thread's next."""
        words, at = self._chunks.words(row), 0
        while at < len(words):
            at, count = _decode(words, at, self._code, self.slots, *self._buffers)
            if at == _DAMAGED:
                raise InputError(
                    f"{self._trace.path} is damaged: its chunk {row:,} does not fit its code. Copy it again."
                )
            yield Decoded(self._references[:count], self._rows[:count])
