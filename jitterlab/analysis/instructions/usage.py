"""One pass over a recording's words: how often each block ran, and the memory that each thread used."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.line_sets import (
    LINE_SHIFT,
    PAGE_SHIFT,
    Integers,
    bytes_in,
    entries_of,
    mark,
    with_room,
)
from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.base.progress import progress
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, FAR, PLACE_SHIFT, SLOTS
from jitterlab.recordings.instructions.store import InstructionTrace, Words

_LOADS, _STORES, _PAGES = range(3)


class Usage(NamedTuple):
    """`threads` has `thread`, its instructions that are `loads` and `stores`, and its `footprint_bytes` of data."""

    runs: Integers  # of each block
    threads: pd.DataFrame
    footprint_bytes: int
    shared_bytes: int  # of lines that several threads used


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
        if address >> LINE_SHIFT != slots[slot] >> LINE_SHIFT:
            page = (address >> PAGE_SHIFT & (2**52 - 1)) + 1
            sums[_PAGES] += mark(table, page, 1 << (address >> LINE_SHIFT & 63))
        slots[slot], use = address, word & (511 << PLACE_SHIFT | 3)
        sums[word >> 1 & 1] += use != last  # the pieces of a vector count once
        last = int(use)
    return True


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
                table = with_room(table, sums[_PAGES], len(words))
                if not _count(words, firsts, runs, slots, table, sums):
                    raise InputError(
                        f"{trace.path} is damaged: its chunk {row:,} does not fit its code. Copy it again."
                    )
                show(done := done + 1)
            used.append(entries_of(table))
            rows.append((thread, sums[_LOADS], sums[_STORES], bytes_in(used[-1][:, 1])))
    pages = np.unique(np.concatenate(used)[:, 0])
    once, twice = np.zeros((2, len(pages)), np.int64)
    for entries in used:
        places = np.searchsorted(pages, entries[:, 0])
        twice[places] |= once[places] & entries[:, 1]
        once[places] |= entries[:, 1]
    threads = pd.DataFrame(rows, columns=["thread", "loads", "stores", "footprint_bytes"], dtype=np.int64)
    return Usage(runs, threads, bytes_in(once), bytes_in(twice))
