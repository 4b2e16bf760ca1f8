"""Each thread's LRU stacks of lines, and which threads hold each line.

A thread has a stack for each line of a page, since a page's frame changes only the higher bits of a set's number. So a
depth of d is a hit in any LRU cache of 64 sets and more than d ways, and about so in any other of d pages. Data and
code have stacks apart. A write takes its line out of the other threads' stacks.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import lowest_bit, shifted
from jitterlab.base.limits import require_memory
from jitterlab.base.structs import Rows, Struct, lay_out, zeros

LINE_SHIFT, PAGE_SHIFT, SETS = 6, 12, 64
STACKS = 2 * SETS  # of a thread
MOST_DEPTH = 2**15  # 128 MiB. Older lines are forgotten.

# An entry is a page, above flags: others hold the line, which of its halves are in use, and whether they are swapped.
ENTRY_SHIFT, SHARED, HALVES_SHIFT, HALVES, SWAPPED = 4, 1, 1, 6, 8
_GOLDEN, _AT_ONCE, _LEAST_ROOM = 0x9E3779B97F4A7C15 - 2**64, 32, 8


class Stack(Struct):
    """A stretch of the arena, with the newest entry last."""

    start: int
    end: int
    limit: int


class Line(Struct):
    """A row of the hash table. Threads that are 64 apart share a bit of `holders`."""

    key: int
    holders: int
    last: int  # the thread that took it last


class Stacks(Struct):
    """Those of all `threads`, which are numbered from 0."""

    threads: int
    stacks: Rows[Stack]
    arena: NDArray[np.int64]
    used: int
    size: int
    lines: Rows[Line]
    line_count: int
    line_mask: int
    is_full: bool


lay_out([Stack, Line, Stacks])


def sampled_set(sample: int) -> int:
    """Return which of every `sample` sets stands for them all. In the first, what is aligned to a block would crowd."""
    return sample * 3 // 8 | 1


def new_stacks(threads: int) -> Stacks:
    """Return empty ones."""
    stacks = Stacks(threads=threads, stacks=zeros(threads * STACKS, Stack), size=2**12, line_mask=2**10 - 1)
    stacks.arena, stacks.lines = np.zeros(stacks.size, np.int64), zeros(stacks.line_mask + 1, Line)
    return stacks


def make_room(stacks: Stacks) -> None:
    """Enlarge whichever table stopped a kernel."""
    if 2 * stacks.line_count > stacks.line_mask:
        old: NDArray[np.void] = stacks.lines  # type: ignore[assignment]
        held = np.count_nonzero(old["holders"])
        rows = max(1 << int(3 * held).bit_length(), len(old))
        require_memory(3 * rows * old.itemsize, f"Following {held:,} lines", "Record a part with --limit.")
        stacks.lines, stacks.line_mask, stacks.line_count = zeros(rows, Line), rows - 1, 0
        _rehash(stacks, old)
    else:
        stacks.size *= 2
        stacks.arena = np.append(stacks.arena, np.zeros_like(stacks.arena))
    stacks.is_full = False


@kernel
def _rehash(stacks: Stacks, old: NDArray[np.void]) -> None:
    for each in old:
        if each.holders:
            line = _row_of(stacks, each.key)
            line.key, line.holders, line.last = each.key, each.holders, each.last
            stacks.line_count += 1


@inlined
def _row_of(stacks: Stacks, key: int) -> Line:
    at = shifted(key * _GOLDEN, 24) & stacks.line_mask
    while stacks.lines[at].key != key and stacks.lines[at].key:
        at = (at + 1) & stacks.line_mask
    return stacks.lines[at]


@inlined
def _key(number: int, page: int) -> int:
    return page * STACKS + number + 1


@inlined
def line_of(stacks: Stacks, number: int, page: int) -> Line:
    """Return a line's row, which has no holders if the line is unknown. `number` is that of its stack in a thread."""
    return _row_of(stacks, _key(number, page))


@inlined
def stack_of(stacks: Stacks, thread: int, number: int) -> Stack:
    """Return one of a thread's stacks."""
    return stacks.stacks[thread * STACKS + number]


@inlined
def holds(line: Line, thread: int) -> bool:
    """Tell whether a thread may hold a line."""
    return line.holders >> (thread & 63) & 1 != 0


@inlined
def copies(line: Line, thread: int) -> int:
    """Return how many other threads hold a line."""
    others, count = line.holders & ~(1 << (thread & 63)), 0
    while others:
        others, count = others & (others - 1), count + 1
    return count


@kernel
def depth_of(stacks: Stacks, stack: Stack, page: int, least: int, most: int) -> int:
    """Return how many entries are above a page's, or -1 unless that is from `least` up to, but not, `most`."""
    arena, at, bottom = stacks.arena, stack.end - least, max(stack.start, stack.end - most)
    while at - _AT_ONCE >= bottom:
        found = 0
        for place in range(at - _AT_ONCE, at):  # without a branch, so that the compiler tests many at once
            found |= shifted(arena[place], ENTRY_SHIFT) == page
        if found:
            break
        at -= _AT_ONCE
    while at > bottom:
        at -= 1
        if shifted(arena[at], ENTRY_SHIFT) == page:
            return stack.end - 1 - at
    return -1


@inlined
def lift(stacks: Stacks, stack: Stack, depth: int) -> None:
    """Make the entry at a depth the newest."""
    arena, top = stacks.arena, stack.end - 1
    entry = arena[top - depth]
    for at in range(top - depth, top):
        arena[at] = arena[at + 1]
    arena[top] = entry


@inlined
def narrow_misses(stacks: Stacks, stack: Stack, depth: int) -> int:
    """Return in how many of three two-way caches, of 16, 32 and 64 KiB, the entry at a depth would miss."""
    arena, top = stacks.arena, stack.end - 1
    entry, rivals = arena[top - depth], 0  # a byte for each cache
    for at in range(top - depth + 1, top + 1):
        differs = shifted(arena[at] ^ entry, ENTRY_SHIFT)
        rivals += (differs & 1 == 0) | (differs & 3 == 0) << 8 | (differs & 7 == 0) << 16
    return (rivals & 0xFE != 0) + (rivals & 0xFE00 != 0) + (rivals & 0xFE0000 != 0)


@inlined
def has_room(stacks: Stacks, stack: Stack) -> bool:
    """Tell whether a stack can take a new line. If not, the kernel must return to `make_room`."""
    is_cramped = stack.end == stack.limit and stacks.used + 2 * (stack.end - stack.start) + _LEAST_ROOM > stacks.size
    stacks.is_full = is_cramped or 2 * stacks.line_count > stacks.line_mask
    return not stacks.is_full


@kernel
def _enlarge(stacks: Stacks, stack: Stack, thread: int, number: int) -> None:
    arena, first, start = stacks.arena, stack.start, stack.start
    if stack.end - start >= MOST_DEPTH:
        first += MOST_DEPTH // 4
        for at in range(start, first):
            line_of(stacks, number, shifted(arena[at], ENTRY_SHIFT)).holders &= ~(1 << (thread & 63))
    else:
        start = stacks.used
        stack.limit = stacks.used = start + max(2 * (stack.end - first), _LEAST_ROOM)
    for at in range(stack.end - first):
        arena[start + at] = arena[first + at]
    stack.start, stack.end = start, start + stack.end - first


@kernel
def own(stacks: Stacks, thread: int, number: int, page: int) -> None:
    """Take a line out of all other threads' stacks."""
    line = line_of(stacks, number, page)
    holders = line.holders
    while holders:
        for other in range(lowest_bit(holders), stacks.threads, 64):
            stack = stack_of(stacks, other, number)
            depth = -1 if other == thread else depth_of(stacks, stack, page, 0, MOST_DEPTH)
            if depth >= 0:
                lift(stacks, stack, depth)
                stack.end -= 1
        holders &= holders - 1
    if line.key:
        line.holders, line.last = 1 << (thread & 63), thread


@kernel
def acquire(stacks: Stacks, thread: int, number: int, page: int, is_write: bool) -> None:
    """Put a line that a thread lacks on top of its stack, which must have room."""
    stack, line = stack_of(stacks, thread, number), line_of(stacks, number, page)
    if stack.end == stack.limit:
        _enlarge(stacks, stack, thread, number)
    is_shared = line.holders != 0 and not is_write
    if is_shared and not line.holders & (line.holders - 1):
        others = stack_of(stacks, line.last, number)
        depth = depth_of(stacks, others, page, 0, MOST_DEPTH)
        if depth >= 0:
            stacks.arena[others.end - 1 - depth] |= SHARED
    elif is_write and line.holders:
        own(stacks, thread, number, page)
    stacks.line_count += not line.key
    line.key, line.last = _key(number, page), thread
    line.holders |= 1 << (thread & 63)
    stacks.arena[stack.end] = page << ENTRY_SHIFT | is_shared
    stack.end += 1
