"""One pass over a recording's words: how often each block ran, and the memory that each thread used."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.base.progress import progress
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, FAR, PLACE_SHIFT, SLOTS
from jitterlab.recordings.instructions.store import InstructionTrace, Words

Integers = NDArray[np.int64]
LINE_BYTES = 64
_LINE_SHIFT, _PAGE_SHIFT = 6, 12  # so a page's lines are the bits of one number
_LOADS, _STORES, _PAGES = range(3)


class Usage(NamedTuple):
    """`threads` has `thread`, its instructions that are `loads` and `stores`, and its `footprint_bytes` of data."""

    runs: Integers  # of each block
    threads: pd.DataFrame
    footprint_bytes: int
    shared_bytes: int  # of lines that several threads used


@kernel
def _mark(table: Integers, page: int, lines: int) -> int:
    """Add lines to a hash table of pages, each counted from 1. Return how many pages are new."""
    mask = len(table) - 1
    at = (page * 0x2545F491 >> 12) & mask
    while table[at, 0] != page and table[at, 0] != 0:
        at = (at + 1) & mask
    is_new = table[at, 0] == 0
    table[at, 0], table[at, 1] = page, table[at, 1] | lines
    return int(is_new)


@kernel
def _mark_all(table: Integers, entries: Integers) -> None:
    for row in range(len(entries)):
        _mark(table, entries[row, 0], entries[row, 1])


@kernel
def _count(words: Words, firsts: Integers, runs: Integers, slots: Integers, table: Integers, sums: Integers) -> bool:
    """Add a chunk, and tell whether it fits the code."""
    at = first = last = 0
    while at < len(words):
        word = np.int64(np.int32(words[at]))
        at += 1
        if not word & 1:
            if not 0 <= word >> 1 < len(runs):
                return False
            runs[word >> 1] += 1
            first, last = firsts[word >> 1], 0
            continue
        slot = (first + (word >> PLACE_SHIFT & 511)) & (SLOTS - 1)
        address = slots[slot] + (word >> DELTA_SHIFT)
        if word >> DELTA_SHIFT == FAR:
            if at + 2 > len(words):
                return False
            address, at = np.int64(words[at]) | np.int64(words[at + 1]) << 32, at + 2
        if address >> _LINE_SHIFT != slots[slot] >> _LINE_SHIFT:
            page = (address >> _PAGE_SHIFT & (2**52 - 1)) + 1
            sums[_PAGES] += _mark(table, page, 1 << (address >> _LINE_SHIFT & 63))
        slots[slot], use = address, word & (511 << PLACE_SHIFT | 3)
        sums[word >> 1 & 1] += use != last  # the pieces of a vector count once
        last = int(use)
    return True


def _entries(table: Integers) -> Integers:
    return table.compress(table[:, 0] != 0, axis=0)


def _bytes_in(lines: Integers) -> int:
    return LINE_BYTES * int(np.bitwise_count(lines.view(np.uint64)).sum())


def usage_of(trace: InstructionTrace) -> Usage:
    """Read all of a recording."""
    lengths = np.bincount(trace.code["block"])
    firsts, runs = np.cumsum(lengths) - lengths, np.zeros(len(lengths), np.int64)
    rows, used, done = [], [np.zeros((0, 2), np.int64)], 0
    with trace.opened() as chunks, progress(f"Reading {trace.path.name}", len(trace.chunks)) as show:
        for thread, own in trace.chunks.groupby("thread").indices.items():
            slots, sums, table = np.zeros(SLOTS, np.int64), np.zeros(3, np.int64), np.zeros((1, 2), np.int64)
            for row in map(int, own):
                words = chunks.words(row)
                if len(table) <= (needed := int(2 * sums[_PAGES] + len(words))):
                    entries, table = _entries(table), np.zeros((1 << needed.bit_length(), 2), np.int64)
                    _mark_all(table, entries)
                if not _count(words, firsts, runs, slots, table, sums):
                    raise InputError(
                        f"{trace.path} is damaged: its chunk {row:,} does not fit its code. Copy it again."
                    )
                show(done := done + 1)
            used.append(_entries(table))
            rows.append((thread, sums[_LOADS], sums[_STORES], _bytes_in(used[-1][:, 1])))
    pages = np.unique(np.concatenate(used)[:, 0])
    once, twice = np.zeros((2, len(pages)), np.int64)
    for entries in used:
        places = np.searchsorted(pages, entries[:, 0])
        twice[places] |= once[places] & entries[:, 1]
        once[places] |= entries[:, 1]
    threads = pd.DataFrame(rows, columns=["thread", "loads", "stores", "footprint_bytes"], dtype=np.int64)
    return Usage(runs, threads, _bytes_in(once), _bytes_in(twice))
