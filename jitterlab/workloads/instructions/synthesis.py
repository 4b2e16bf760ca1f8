"""Give a clone's references their lines: each takes the one that is where its own was in the stacks.

All threads of a run share the stacks, so lines pass between them in that run's own order.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted
from jitterlab.base.structs import Struct, entry_point, lay_out
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.decoding import KIND_SHIFT, LOW, Decoded
from jitterlab.workloads.instructions.excerpts import PAGES, plays_of, templates_of
from jitterlab.workloads.instructions.reuse import EXACT, FAR, FOREIGN, HALF, NARROW_SHIFT, NEW_HALF, WAS_SHARED
from jitterlab.workloads.instructions.stacks import (
    ENTRY_SHIFT,
    HALVES,
    LINE_SHIFT,
    PAGE_SHIFT,
    SETS,
    SHARED,
    STACKS,
    SWAPPED,
    Stack,
    Stacks,
    acquire,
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
from jitterlab.workloads.references import FETCH, REFERENCE, WRITE

Integers = NDArray[np.int64]
_REGION_SHIFT = 28  # a thread's own pages of data, and of code
_MOST_TRIES = 24  # on either side of a depth


class _Player(Struct):
    """A thread in an excerpt, whose columns are as `Templates` has them."""

    thread: int
    seconds: Integers
    offsets: NDArray[np.uint16]
    codes: NDArray[np.uint16]
    pages: NDArray[np.uint8]
    donors: NDArray[np.uint16]
    begin: int
    at: int
    end: int
    references: Integers
    stand_ins: Integers  # by the excerpt's page, the one that last stood for it in this play, or 0
    unused: Integers  # by stack, the first of the thread's own pages in which that line may be unused


lay_out([_Player])


@inlined
def _page_at(stacks: Stacks, stack: Stack, depth: int) -> int:
    return int(shifted(stacks.arena[stack.end - 1 - depth], ENTRY_SHIFT))


@inlined
def _differs_in_sharing(stacks: Stacks, stack: Stack, depth: int, code: int) -> bool:
    return bool((stacks.arena[stack.end - 1 - depth] & SHARED != 0) != (code & WAS_SHARED != 0))


@kernel
def _near(stacks: Stacks, stack: Stack, code: int, is_write: bool, stand_in: int) -> int:
    """Return the depth, near a short one, whose line is most like the recorded one to a first level."""
    height = stack.end - stack.start
    wanted, narrow = min(code & reuse.DEPTH, height - 1), code >> NARROW_SHIFT & 3
    least, most = (FAR, EXACT) if wanted >= FAR else (min(wanted, 2), FAR)
    best, lowest = wanted, 1 << 30
    for step in range(2 * FAR):
        depth = wanted + (step + 1 >> 1 if step & 1 else -(step >> 1))
        if least <= depth < min(most, height):
            cost = (8 if is_write else 3) * _differs_in_sharing(stacks, stack, depth, code)
            cost += 4 * abs(narrow_misses(stacks, stack, depth) - narrow) + ((depth < 4) != (wanted < 4))
            cost += stand_in != 0 and _page_at(stacks, stack, depth) != stand_in
            if cost < lowest:
                best, lowest = depth, cost
            if not cost:
                break
    return best


@kernel
def _far(stacks: Stacks, stack: Stack, code: int, stand_in: int) -> int:
    """Return the depth, near a long one, of a line in the page that stands for the recorded one, or of a like line."""
    (least, most), height = reuse.depths_of(code & reuse.DEPTH), stack.end - stack.start
    middle = min((least + most) // 2, height - 1)
    # Within its octave, since caches are mostly powers of two.
    octave = reuse.depths_of(reuse.code_of(max(middle, EXACT)) & ~3)[0]
    least, most = max(octave, middle - middle // 4), min(2 * octave, middle + middle // 4 + 1, height)
    depth = depth_of(stacks, stack, stand_in, least, most) if stand_in else -1
    if depth >= 0:
        return depth
    for step in range(2 * _MOST_TRIES):
        depth = middle + (step + 1 >> 1 if step & 1 else -(step >> 1))
        if least <= depth < most and not _differs_in_sharing(stacks, stack, depth, code):
            return depth
    return middle


@kernel
def _foreign(stacks: Stacks, player: _Player, number: int, code: int, stand_in: int) -> int:
    """Return the page of a line that another thread has and this one lacks, or 0."""
    thread, (least, most) = player.thread, reuse.depths_of(code & reuse.DEPTH)
    line, middle = line_of(stacks, number, stand_in), (least + most) // 2
    if line.holders and not holds(line, thread):
        theirs = stack_of(stacks, line.last, number)
        if depth_of(stacks, theirs, stand_in, middle // 2, 2 * middle + FAR) >= 0:
            return stand_in
    first = player.donors[player.at] and thread + player.donors[player.at]
    best, lowest = 0, 1 << 30
    for other in range(first, first + min(stacks.threads, 64)):
        stack = stack_of(stacks, other % stacks.threads, number)
        height = stack.end - stack.start
        wanted = min(max(middle, 2), height - 1)  # its newest lines are still in use
        for step in range(2 * _MOST_TRIES * (other % stacks.threads != thread)):
            depth = wanted + (step + 1 >> 1 if step & 1 else -(step >> 1))
            if not 0 <= depth < height:
                continue
            cost = _differs_in_sharing(stacks, stack, depth, code) + 4 * (depth < 2)
            cost += 2 * (not middle // 2 <= depth <= 2 * middle + FAR)
            if cost < lowest and not holds(line_of(stacks, number, _page_at(stacks, stack, depth)), thread):
                best, lowest = _page_at(stacks, stack, depth), cost
                if not cost:
                    return best
    return best


@kernel
def _cold(stacks: Stacks, player: _Player, number: int, stand_in: int) -> int:
    """Return the page of a line that no thread has. Pages are filled in order, but two of an excerpt's stay apart."""
    if stand_in and not line_of(stacks, number, stand_in).holders:
        return stand_in
    region = (2 * player.thread + 1 + (number >= SETS)) << _REGION_SHIFT
    while line_of(stacks, number, region + player.unused[number]).holders:
        player.unused[number] += 1
    page = region + player.unused[number]
    while True:
        is_taken = 0
        for each in range(PAGES):
            is_taken |= player.stand_ins[each] == page
        if not is_taken and not line_of(stacks, number, page).holders:
            return int(page)
        page += 1


@kernel
def _choose(stacks: Stacks, player: _Player, number: int, code: int, is_write: bool) -> bool:
    """Bring the line for a reference to the top of its stack, unless there is no room."""
    stack, source = stack_of(stacks, player.thread, number), code & reuse.SOURCE
    is_far = source != reuse.OWN or code & reuse.DEPTH >= FAR
    stand_in = player.stand_ins[player.pages[player.at]] if is_far else 0
    if source == reuse.OWN and stack.end > stack.start:
        if code & reuse.DEPTH < EXACT:
            lift(stacks, stack, _near(stacks, stack, code, is_write, stand_in))
        else:
            lift(stacks, stack, _far(stacks, stack, code, stand_in))
        if code >> NARROW_SHIFT & 3 > 1:
            stacks.arena[stack.end - 1] &= ~(HALVES | SWAPPED)
    elif not has_room(stacks, stack):
        return False
    else:
        page = _foreign(stacks, player, number, code, stand_in) if source == FOREIGN else 0
        acquire(stacks, player.thread, number, page or _cold(stacks, player, number, stand_in), is_write)
    if is_far:
        player.stand_ins[player.pages[player.at]] = _page_at(stacks, stack, 0)
    return True


@kernel
def _play(stacks: Stacks, player: _Player) -> None:
    """Go on to the excerpt's end, or until the stacks are full."""
    arena, own_stacks = stacks.arena, stack_of(stacks, player.thread, 0)
    for at in range(player.at, player.end):
        offset, second, code = np.int64(player.offsets[at]), player.seconds[at], np.int64(player.codes[at])
        kind = second >> KIND_SHIFT
        number = offset >> LINE_SHIFT | SETS * (kind == FETCH)
        stack = own_stacks[number]  # type: ignore[index]
        is_plain = stack.end > stack.start and not code & (reuse.SOURCE | reuse.DEPTH)
        if not is_plain or (kind == WRITE and arena[stack.end - 1] & SHARED and not code & WAS_SHARED):
            player.at = at
            if not _choose(stacks, player, number, code, kind == WRITE):
                return
        entry, halves = arena[stack.end - 1], reuse.halves_of(offset, second & LOW)
        page = shifted(entry, ENTRY_SHIFT)
        if kind == WRITE and entry & SHARED:
            own(stacks, player.thread, number, page)
            entry &= ~SHARED
        if halves != HALVES and entry & HALVES:
            used = halves ^ HALVES * (entry & SWAPPED != 0)
            if entry & HALVES != HALVES and (not entry & used) != (code & NEW_HALF != 0):
                entry ^= SWAPPED
            if entry & SWAPPED:
                offset, halves = offset ^ HALF, halves ^ HALVES
        arena[stack.end - 1] = entry | halves
        place = 2 * (at - player.begin)
        player.references[place], player.references[place + 1] = page << PAGE_SHIFT | offset, second
    player.at = player.end


class Synthesis:
    """The threads of a clone in one run."""

    def __init__(self, clone: Clone) -> None:
        self._clone, self._stacks = clone, new_stacks(len(clone.by_thread))
        self._positions = {number: position for position, number in enumerate(clone.by_thread)}

    def blocks_of(self, thread: int, line: int) -> Iterator[Decoded]:
        """Yield a thread's references, an excerpt at a time. Each is valid until the next is taken."""
        templates, position, stacks = templates_of(self._clone, min(line, HALF)), self._positions[thread], self._stacks
        references, play = np.empty(np.diff(templates.starts).max(), REFERENCE), entry_point(_play, Stacks, _Player)
        player = _Player(thread=position, references=references.view(np.int64), unused=np.zeros(STACKS, np.int64))
        for name in ("seconds", "offsets", "codes", "pages", "donors"):
            setattr(player, name, getattr(templates, name))
        player.stand_ins = np.zeros(PAGES, np.int64)
        for begin, end in plays_of(self._clone, templates, position):
            player.begin, player.at, player.end, player.stand_ins[:] = begin, begin, end, 0
            play(stacks, player)
            while stacks.is_full:
                make_room(stacks)
                play(stacks, player)
            yield Decoded(references[: end - begin], templates.rows[begin:end], templates.outcomes[begin:end])
