"""Sets of cache lines, as a hash table with a row for each page, and a bit for each of its lines."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel

Integers = NDArray[np.int64]
LINE_BYTES = 64
LINE_SHIFT, PAGE_SHIFT = 6, 12  # so a page's lines are the bits of one number
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64


@kernel
def mark(table: Integers, page: int, lines: int) -> int:
    """Add lines to a page, counted from 1. Return how many pages are new."""
    mask = len(table) - 1
    at = (page * _GOLDEN >> 32) & mask
    while table[at, 0] != page and table[at, 0] != 0:
        at = (at + 1) & mask
    is_new = table[at, 0] == 0
    table[at, 0], table[at, 1] = page, table[at, 1] | lines
    return int(is_new)


@kernel
def _mark_all(table: Integers, entries: Integers) -> None:
    for row in range(len(entries)):
        mark(table, entries[row, 0], entries[row, 1])


def entries_of(table: Integers) -> Integers:
    """Return the rows that are in use."""
    return table.compress(table[:, 0] != 0, axis=0)


def with_room(table: Integers, pages: int, more: int) -> Integers:
    """Return a table of so many pages, or a larger copy that has room for `more`."""
    if len(table) > (needed := int(2 * pages + more)):
        return table
    larger = np.zeros((1 << needed.bit_length(), 2), np.int64)
    _mark_all(larger, entries_of(table))
    return larger


def bytes_in(lines: Integers) -> int:
    """Return the size of the lines that these numbers have bits for."""
    return LINE_BYTES * int(np.bitwise_count(lines.view(np.uint64)).sum())
