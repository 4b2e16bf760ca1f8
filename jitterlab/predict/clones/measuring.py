"""Go through a program in the order of an ideal run, and find where in the stacks each reference's line is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted
from jitterlab.base.structs import Struct, entry_point, lay_out
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions import predictor, reuse
from jitterlab.workloads.instructions.decoding import KIND_SHIFT, LOW, MOST_REFERENCES, Decoded, instructions_of
from jitterlab.workloads.instructions.reuse import COLD, EXACT, FAR, FOREIGN, HALF, NARROW_SHIFT, NEW_HALF, WAS_SHARED
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.instructions.stacks import (
    ENTRY_SHIFT,
    HALVES,
    LINE_SHIFT,
    MOST_DEPTH,
    PAGE_SHIFT,
    SETS,
    SHARED,
    Stacks,
    acquire,
    copies,
    depth_of,
    has_room,
    holds,
    lift,
    line_of,
    make_room,
    narrow_misses,
    new_stacks,
    own,
    stack_of,
)
from jitterlab.workloads.references import FETCH, WRITE

Integers = NDArray[np.int64]
EXCERPT = 2**14  # instructions

# The counts that are kept of each stretch of a thread. Data and code each have a side, whose first 16 are by the
# highest bit of the depth. A stray is a line from beyond PRIVATE that no stride led to.
NEAR_DONOR, FAR_DONOR, COLD_LINES, UPGRADES, NARROW, SIDE = 16, 17, 18, 19, 20, 24
READS, WRITES, MISPREDICTIONS, STRAYS, INSTRUCTIONS, PATHS = range(2 * SIDE, 2 * SIDE + 6)
COUNTS = PATHS + 32  # instructions, by a hash of their address
_PRIVATE, _STREAMS, _GOLDEN = 64, 64, 0x9E3779B97F4A7C15 - 2**64


class Excerpt(NamedTuple):
    """Consecutive references of a thread, with the `codes` of their reuse, the `donors`, and its `counts`."""

    references: NDArray[np.void]
    rows: Integers
    codes: NDArray[np.uint16]
    donors: NDArray[np.uint16]
    counts: Integers


Measured = tuple[list[Integers], dict[tuple[int, int], Excerpt]]


class _Walker(Struct):
    """A thread's place."""

    thread: int
    code: Integers
    references: Integers
    rows: Integers
    codes: NDArray[np.uint16]
    donors: NDArray[np.uint16]
    at: int
    end: int
    count: int
    counts: Integers
    predictor: NDArray[np.int32]
    history: int
    operation: int  # of the last instruction, and the address after it
    next_in_line: int
    streams: Integers  # by page, the last line that missed and the step to it


lay_out([_Walker])


@inlined
def _follows_stride(walker: _Walker, line: int) -> bool:
    at = 2 * (line // SETS % _STREAMS)
    step, before = line - walker.streams[at], walker.streams[at + 1]
    walker.streams[at], walker.streams[at + 1] = line, step
    return bool(step == before and abs(step) < SETS)


@kernel
def _find(stacks: Stacks, walker: _Walker, address: int, number: int, is_write: bool) -> int:
    """Bring a line that is not the newest to the top of its stack, and return its code, or -1 if there is no room."""
    thread, counts, page = walker.thread, walker.counts, shifted(address, PAGE_SHIFT)
    stack, side = stack_of(stacks, thread, number), SIDE * (number >= SETS)
    depth = depth_of(stacks, stack, page, 1, _PRIVATE)
    if depth < 0 and holds(line_of(stacks, number, page), thread):
        depth = depth_of(stacks, stack, page, _PRIVATE, MOST_DEPTH)
    if depth >= 0:
        narrow = narrow_misses(stacks, stack, depth) if depth < EXACT else 3
        code = reuse.code_of(depth) | narrow << NARROW_SHIFT
        lift(stacks, stack, depth)
        counts[side + reuse.octave_of(depth)] += 1
    elif not has_room(stacks, stack):
        return -1
    else:
        line, code, narrow = line_of(stacks, number, page), COLD, 3
        theirs = depth_of(stacks, stack_of(stacks, line.last, number), page, 0, MOST_DEPTH) if line.holders else -1
        if theirs >= 0:
            code = FOREIGN | reuse.code_of(theirs) | WAS_SHARED * (line.holders & (line.holders - 1) != 0)
            code |= is_write * min(copies(line, thread), reuse.MANY) << reuse.COPIES_SHIFT
            walker.donors[walker.at] = line.last and (line.last - thread) % stacks.threads
        counts[side + (COLD_LINES if theirs < 0 else NEAR_DONOR if theirs < _PRIVATE else FAR_DONOR)] += 1
        acquire(stacks, thread, number, page, is_write)
    counts[side + NARROW + narrow] += 1
    if narrow > 1:
        stacks.arena[stack.end - 1] &= ~HALVES
    if not 0 <= depth < FAR:
        is_foreseen = _follows_stride(walker, shifted(address, LINE_SHIFT))
        counts[STRAYS] += not (is_foreseen or 0 <= depth < _PRIVATE)
    return code


@inlined
def _outcome(walker: _Walker, target: int) -> int:
    operation, after = walker.operation, walker.next_in_line
    if operation < predictor.BRANCH:
        return 0
    outcome = predictor.outcome_of(walker.predictor, walker.history, operation, after, target)
    walker.history = predictor.history_after(walker.history, operation, after, target)
    walker.counts[MISPREDICTIONS] += outcome & predictor.MISPREDICTED != 0
    return outcome


@kernel
def _walk(stacks: Stacks, walker: _Walker, until: int) -> None:
    """Go on to the first fetch after so many instructions, or the block's end, or until the stacks are full."""
    counts, arena = walker.counts, stacks.arena
    while walker.at < walker.end:
        at = walker.at
        address, second = walker.references[2 * at], walker.references[2 * at + 1]
        kind, page, code = second >> KIND_SHIFT, shifted(address, PAGE_SHIFT), 0
        if kind == FETCH and walker.count >= until:
            return
        number = shifted(address, LINE_SHIFT) & (SETS - 1) | SETS * (kind == FETCH)
        stack = stack_of(stacks, walker.thread, number)
        if stack.end == stack.start or shifted(arena[stack.end - 1], ENTRY_SHIFT) != page:
            code = _find(stacks, walker, address, number, kind == WRITE)
            if code < 0:
                return
        entry, halves, side = arena[stack.end - 1], reuse.halves_of(address, second & LOW), SIDE * (kind == FETCH)
        if entry & SHARED and not code & reuse.SOURCE:
            code |= WAS_SHARED * (kind == WRITE or code & reuse.DEPTH > 1)
            if kind == WRITE:
                code |= min(copies(line_of(stacks, number, page), walker.thread), reuse.MANY) << reuse.COPIES_SHIFT
                own(stacks, walker.thread, number, page)
                entry, counts[UPGRADES] = entry & ~SHARED, counts[UPGRADES] + 1
        if halves & ~entry and entry & HALVES:
            code |= NEW_HALF
            counts[side + NARROW + 3] += 1
        arena[stack.end - 1] = entry | halves
        if kind == FETCH:
            code |= _outcome(walker, address) << reuse.OUTCOME_SHIFT
            first, end = walker.rows[at] & LOW, walker.rows[at] >> 32
            walker.operation, walker.next_in_line = walker.code[end - 1] & 15, address + (second & LOW)
            walker.count += end - first
            counts[PATHS + shifted(shifted(address, LINE_SHIFT) * _GOLDEN, 59)] += end - first
        else:
            counts[READS + kind] += 1
        walker.codes[at], walker.at = code, at + 1


class _Thread:
    """Counts a thread's segments, and keeps the first excerpt of those that are `wanted`."""

    def __init__(self, position: int, blocks: Iterator[Decoded], code: Integers, counts: Integers) -> None:
        self.walker = walker = _Walker(thread=position, code=code, predictor=np.zeros(predictor.ENTRIES, np.int32))
        walker.codes, walker.donors = np.zeros(MOST_REFERENCES, np.uint16), np.zeros(MOST_REFERENCES, np.uint16)
        walker.streams = np.zeros(2 * _STREAMS, np.int64)
        self.blocks, self.counts, self.pieces = blocks, counts, list[tuple[NDArray[np.generic], ...]]()

    def walk(self, stacks: Stacks, until: int, keeps: bool) -> None:
        walker, walk = self.walker, _compiled()
        while walker.count < until or (walker.at < walker.end and not walker.rows[walker.at] > LOW):
            if walker.at == walker.end:
                self.block = block = next(self.blocks)
                walker.references, walker.rows = block.references.view(np.int64), block.rows
                walker.at, walker.end = 0, len(block.rows)
            begin = walker.at
            walk(stacks, walker, until)
            if keeps:
                columns = (self.block.references, self.block.rows, walker.codes, walker.donors)
                self.pieces.append(tuple(column[begin : walker.at].copy() for column in columns))
            if stacks.is_full:
                make_room(stacks)


@cache
def _compiled() -> Callable[[Stacks, _Walker, int], None]:
    return entry_point(_walk, Stacks, _Walker, int)


def measure(
    trace: Instructions,
    turns: Integers,
    segment: int,
    show: Callable[[int], None],
    wanted: Collection[tuple[int, int]] = (),
) -> Measured:
    """Return each thread's counts, by `segment` of so many instructions, and the excerpts that begin some of those.

    `turns` are rows of a thread's position and the instructions that it has reached at the turn's end. None passes a
    multiple of EXCERPT. With `wanted`, pairs of a position and a segment, it stops at the last of them.
    """
    totals, code, found = trace.by_thread, instructions_of(trace), {}
    numbers, stacks = [*totals], new_stacks(len(totals))
    counts = [np.zeros((-(-total // segment), COUNTS), np.int64) for total in totals.values()]
    threads: dict[int, _Thread] = {}
    with opened(trace) as blocks_of:
        for position, until in turns.tolist():
            if position not in threads:
                threads[position] = _Thread(position, blocks_of(numbers[position], HALF), code, counts[position])
            thread, (number, within) = threads[position], divmod(until - 1, segment)
            keeps, before = within < EXCERPT and (position, number) in wanted, thread.walker.count
            thread.walker.counts = row = thread.counts[number]
            thread.walk(stacks, until, keeps)
            row[INSTRUCTIONS] += thread.walker.count - before
            show(thread.walker.count - before)
            is_last = until == totals[numbers[position]]
            if keeps and (is_last or within + 1 == EXCERPT):
                references, rows, codes, donors = map(np.concatenate, zip(*thread.pieces, strict=True))
                found[position, number] = Excerpt(references, rows, codes, donors, row.copy())
                thread.pieces = []
                if len(found) == len(wanted):
                    break
            if is_last:
                del threads[position]
    return counts, found
