"""Turn a thread's recorded words into references: a fetch for each instruction, and then its reads and writes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, FAR, PLACE_SHIFT, REGISTERS, SIZE_SHIFT, SLOTS
from jitterlab.recordings.instructions.store import Chunks, InstructionTrace, Words
from jitterlab.workloads.references import FETCH, REFERENCE

Integers = NDArray[np.int64]

# An instruction as a core sees it is eight bytes: its operation, and the registers that it reads, addresses by and
# writes. Those that it lacks are one that is always ready, and one that nothing reads.
OPERATION, READS, ADDRESSES_BY, WRITES = 0, 1, 4, 6
READY, UNREAD = REGISTERS, REGISTERS + 1

_ROOM = 2**14  # references at a time
_MOST_IN_A_BLOCK = 2**16  # references
MOST_REFERENCES = _ROOM + 2 * _MOST_IN_A_BLOCK  # of which only the pages that are used take memory
_ENDS_INSTRUCTION, _KIND_SHIFT = 1 << 32, 48  # in the second word of a reference
_WIDEST = 64  # bytes that the pieces of one vector access are joined to
_DAMAGED = -1


class Decoded(NamedTuple):
    """References, and beside each fetch its instruction. An instruction is counted at its last reference."""

    references: NDArray[np.void]
    instructions: Integers


class _Code(NamedTuple):
    firsts: Integers  # by block, and then the end
    rows: Integers  # for each instruction, the two words of its fetch and then its eight bytes


def _registers(sets: NDArray[np.uint64], count: int, otherwise: int) -> list[Integers]:
    """Return the first so many registers of each set."""
    left, found = sets.astype(np.int64) & (2**REGISTERS - 1), []
    for _ in range(count):
        lowest = left & -left
        found.append(np.where(lowest > 0, np.frexp(lowest)[1] - 1, otherwise).astype(np.int64))
        left ^= lowest
    return found


@lru_cache(maxsize=4)
def _code_of(trace: InstructionTrace) -> _Code:
    code = {name: column.to_numpy() for name, column in trace.code.items()}
    fields = [
        code["operation"].astype(np.int64),
        *_registers(code["reads"], ADDRESSES_BY - READS, READY),
        *_registers(code["addresses_by"], WRITES - ADDRESSES_BY, READY),
        *_registers(code["writes"], 8 - WRITES, UNREAD),
    ]
    fetches = code["size"].astype(np.int64) | FETCH << _KIND_SHIFT | _ENDS_INSTRUCTION
    rows = code["address"].view(np.int64), fetches, sum(field << 8 * byte for byte, field in enumerate(fields))
    return _Code(np.append(0, np.cumsum(np.bincount(code["block"]))), np.column_stack(rows).ravel())


@kernel
def _decode(
    words: Words, at: int, code: _Code, slots: Integers, references: Integers, instructions: Integers
) -> tuple[int, int]:
    """Decode whole blocks until there are enough references. Return the next word and their count."""
    firsts, rows, count, end = code.firsts, code.rows, 0, len(words)
    while at < end and count < _ROOM:
        block = np.int64(words[at]) >> 1
        if words[at] & 1 or block >= len(firsts) - 1:
            return _DAMAGED, 0
        at += 1
        first, last = firsts[block], firsts[block + 1]
        row, began = first, count
        while True:
            word = np.int64(np.int32(words[at])) if at < end else 0
            until = first + (word >> PLACE_SHIFT & 511) + 1 if word & 1 else last
            if until > last or count - began > _MOST_IN_A_BLOCK:
                return _DAMAGED, 0
            while row < until:
                to, source = np.uint64(count), np.uint64(3 * row)  # unsigned, or each index is checked for a sign
                references[to + to], references[to + to + np.uint64(1)] = rows[source], rows[source + np.uint64(1)]
                instructions[to] = rows[source + np.uint64(2)]
                row, count = row + 1, count + 1
            if not word & 1:
                break
            slot, size = (until - 1) & (SLOTS - 1), 1 << (word >> SIZE_SHIFT & 7)
            address = slots[slot] + (word >> DELTA_SHIFT)
            if word >> DELTA_SHIFT == FAR:
                if at + 2 >= end:
                    return _DAMAGED, 0
                address = np.int64(words[at + 1]) | np.int64(words[at + 2]) << 32
                at += 2
            slots[slot], at = address, at + 1
            kind, before = word >> 1 & 1, references[2 * count - 1]
            width = before & 0xFFFFFFFF
            if before >> _KIND_SHIFT == kind and references[2 * count - 2] + width == address and width < _WIDEST:
                references[2 * count - 1] = before + size  # QEMU moves a vector eight bytes at a time
            else:
                references[2 * count - 1] = before ^ _ENDS_INSTRUCTION
                references[2 * count] = address
                references[2 * count + 1] = size | kind << _KIND_SHIFT | _ENDS_INSTRUCTION
                count += 1
    return at, count


class Decoder:
    """One thread's place in a recording. What it yields is valid until it goes on."""

    def __init__(self, trace: InstructionTrace, chunks: Chunks, thread: int) -> None:
        self._trace, self._chunks, self._thread = trace, chunks, thread
        self._code, self._slots = _code_of(trace), np.zeros(SLOTS, np.int64)
        self._references, self._instructions = np.empty(MOST_REFERENCES, REFERENCE), np.empty(MOST_REFERENCES, np.int64)
        self.buffers = self._references.view(np.int64), self._instructions

    def __iter__(self) -> Iterator[Decoded]:
        """Yield all of the thread's references."""
        for row in np.flatnonzero(self._trace.chunks["thread"] == self._thread).tolist():
            yield from self.chunk(row)

    def chunk(self, row: int) -> Iterator[Decoded]:
        """Yield the references of a chunk, which must be the thread's next."""
        words, at = self._chunks.words(row), 0
        while at < len(words):
            at, count = _decode(words, at, self._code, self._slots, *self.buffers)
            if at == _DAMAGED:
                raise InputError(
                    f"{self._trace.path} is damaged: its chunk {row:,} does not fit its code. Copy it again."
                )
            yield Decoded(self._references[:count], self._instructions[:count])
