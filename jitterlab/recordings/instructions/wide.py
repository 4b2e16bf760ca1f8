"""A system's words, widened to 64 bits so that each can be read without those before it.

A wide word is as in `encoding`, with the address itself in the place of the delta. A position is a count of
instructions, through the stints in their order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, FAR, PLACE_SHIFT, SLOTS
from jitterlab.recordings.instructions.store import InstructionTrace, Words
from jitterlab.recordings.instructions.system import ADDRESS_BITS

Integers = NDArray[np.int64]
HEAD = 2**DELTA_SHIFT - 1  # all of an access but its address
CHUNK = 2**18  # words
_DAMAGED = -1


class Stretch(NamedTuple):
    """Consecutive `words` of a CPU. Each of its `parts` has so many `instructions` here, and `ends` at a word."""

    cpu: int
    words: Integers
    parts: Integers
    ends: Integers
    instructions: Integers


def firsts_of(code: pd.DataFrame) -> Integers:
    """Return each block's first row, and then the end."""
    return np.append(0, np.bincount(code["block"]).cumsum())


@kernel
def _widen(
    words: Words, firsts: Integers, slots: Integers, wide: Integers, begins: Integers, before: Integers
) -> tuple[int, int]:
    """Return the counts of wide words and blocks. Each block, and the end, `begins` after the instructions `before`."""
    at = count = blocks = done = first = length = place = 0
    while at < len(words):
        word: Any = np.int64(np.int32(words[at]))
        at += 1
        if word & 1:
            slot = (first + (word >> PLACE_SHIFT & 511)) & (SLOTS - 1)
            address = slots[slot] + (word >> DELTA_SHIFT)
            if word >> DELTA_SHIFT == FAR:
                if at + 2 > len(words):
                    return _DAMAGED, 0
                address, at = np.int64(words[at]) | np.int64(words[at + 1]) << 32, at + 2
            if not place <= word >> PLACE_SHIFT & 511 < length or address >> ADDRESS_BITS:
                return _DAMAGED, 0
            slots[slot], place, word = address, word >> PLACE_SHIFT & 511, address << DELTA_SHIFT | word & HEAD
        else:
            if not 0 <= word >> 1 < len(firsts) - 1:
                return _DAMAGED, 0
            first, length = firsts[word >> 1], firsts[(word >> 1) + 1] - firsts[word >> 1]
            begins[blocks], before[blocks] = count, done
            blocks, done, place = blocks + 1, done + length, 0
        wide[count], count = word, count + 1
    begins[blocks], before[blocks] = count, done
    return count, blocks


@kernel
def _narrow(wide: Integers, firsts: Integers, slots: Integers, words: Words) -> tuple[int, int]:
    """Return the counts of words and instructions."""
    count = done = first = 0
    for word in wide:
        if not word & 1:
            first, words[count] = firsts[word >> 1], word
            count, done = count + 1, done + firsts[(word >> 1) + 1] - first
            continue
        slot, address = (first + (word >> PLACE_SHIFT & 511)) & (SLOTS - 1), word >> DELTA_SHIFT
        delta, slots[slot] = address - slots[slot], address
        if abs(delta) < -FAR:
            words[count], count = delta << DELTA_SHIFT | word & HEAD, count + 1
        else:
            words[count], words[count + 1], words[count + 2] = FAR << DELTA_SHIFT | word & HEAD, address, address >> 32
            count += 3
    return count, done


def chunks_of(wide: Integers) -> Iterator[Integers]:
    """Yield these words in chunks of whole blocks."""
    begin = 0
    while begin < len(wide):
        end = min(begin + CHUNK // 2, len(wide))  # far addresses will take the rest
        while end < len(wide) and wide[end] & 1:
            end += 1
        yield wide[begin:end]
        begin = end


def narrowed(cpus: Iterable[int], chunks: Iterable[Integers], firsts: Integers) -> Iterator[tuple[int, Words]]:
    """Yield each chunk's count of instructions, and its words as `encoding` has them."""
    slots = defaultdict[int, Integers](lambda: np.zeros(SLOTS, np.int64))
    for cpu, wide in zip(cpus, chunks, strict=True):
        words = np.empty(3 * len(wide), np.uint32)
        count, instructions = _narrow(wide, firsts, slots[cpu], words)
        yield instructions, words[:count].copy()


def parts_of(stints: pd.DataFrame, cuts: ArrayLike = ()) -> pd.DataFrame:
    """Return the stints, cut again at these positions: each part's `stint`, `cpu`, `position` and `instructions`."""
    bounds = np.append(0, stints["instructions"].to_numpy().cumsum())
    finer = np.union1d(bounds, np.asarray(cuts, np.int64).clip(0, bounds[-1]))
    rows = np.searchsorted(bounds, finer[:-1], "right") - 1
    cpus = stints["cpu"].to_numpy()[rows]
    return pd.DataFrame({"stint": rows, "cpu": cpus, "position": finer[:-1], "instructions": np.diff(finer)})


def stretches(trace: InstructionTrace, parts: pd.DataFrame) -> Iterator[Stretch]:
    """Yield each CPU's words, as far as the `parts` go. A block is in the part in which it begins.

    `parts` are the first so many of `parts_of`. What is yielded is valid until the next.
    """
    firsts, buffers = firsts_of(trace.code), np.empty((3, 0), np.int64)
    with trace.opened() as chunks:
        for cpu in np.unique(parts["cpu"]).tolist():
            own = np.flatnonzero(parts["cpu"] == cpu)
            reached, slots, done = parts["instructions"].to_numpy()[own].cumsum(), np.zeros(SLOTS, np.int64), 0
            ends_stint = np.append(np.diff(parts["stint"].to_numpy()[own]) != 0, False)
            for row in np.flatnonzero(trace.chunks["thread"] == cpu).tolist():
                if done >= reached[-1]:
                    break
                words, expected = chunks.words(row), trace.chunks["instructions"].iat[row]
                if buffers.shape[1] <= len(words):
                    buffers = np.empty((3, 2 * len(words) + 1), np.int64)
                wide, begins, before = buffers
                count, blocks = _widen(words, firsts, slots, wide, begins, before)
                here = slice(np.searchsorted(reached, done, "right"), np.searchsorted(reached, done + expected) + 1)
                last = np.searchsorted(before[:blocks], reached[here] - done)
                is_ragged = count == _DAMAGED or (ends_stint[here] & (before[last] > reached[here] - done)).any()
                if is_ragged or before[blocks] != expected:
                    raise InputError(
                        f"{trace.path} is damaged: its chunk {row:,} does not fit its code and stints. Copy it again."
                    )
                yield Stretch(cpu, wide[:count], own[here], begins[last], np.diff(before[last], prepend=0))
                done += expected
