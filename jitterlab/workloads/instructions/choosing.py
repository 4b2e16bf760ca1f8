"""Choose the line for a clone's reference: one that is where the recorded one was in the stacks, or about there."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted
from jitterlab.base.structs import Struct, lay_out
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.decoding import KIND_SHIFT, LOW
from jitterlab.workloads.instructions.excerpts import PAGES, Templates
from jitterlab.workloads.instructions.reuse import EXACT, FAR, FOREIGN, NARROW_SHIFT, WAS_SHARED
from jitterlab.workloads.instructions.stacks import (
    ENTRY_SHIFT,
    HALVES,
    LINE_SHIFT,
    MOST_DEPTH,
    PAGE_SHIFT,
    SETS,
    SHARED,
    SWAPPED,
    Stack,
    Stacks,
    acquire,
    copies,
    depth_of,
    has_room,
    holds,
    lift,
    line_of,
    narrow_misses,
    own,
    stack_of,
)
from jitterlab.workloads.references import FETCH

Integers = NDArray[np.int64]
_REGION_SHIFT = 36  # a thread's own pages of data, and of code
_OWN_RANKS, _RANKS = 32, 48
_SLACK, _SHORTFALL = 0.05, 0.1
_MOST_TRIES = 24  # on either side of a depth
_SPARE_COPIES = 32
_NEAR_OCTAVE = 4  # and those below it are in any private cache of the donor's
_PROBES, _STEPS_A_MISFIT = 4, 4


class Budget(Struct):
    """By rank, the references that have `wanted` it, and by how many those of that rank or above are in `excess`."""

    ranks: int
    wanted: Annotated[Integers, _RANKS]
    excess: Annotated[Integers, _RANKS]


class Player(Struct):
    """A thread in an excerpt, whose columns are as `Templates` has them."""

    thread: int
    seconds: Integers
    offsets: NDArray[np.uint16]
    codes: NDArray[np.uint16]
    pages: NDArray[np.uint8]
    probes: NDArray[np.int32]
    donors: NDArray[np.uint16]
    rows: Integers
    addresses: Integers  # by row
    begin: int
    at: int
    end: int
    references: Integers
    stand_ins: Integers  # by the excerpt's page, the one that last stood for it in this play, or 0
    data: Budget  # of far references
    code: Budget
    invalidations: int  # that the recording has made, and it has yet to
    narrow: Budget  # of near references, by how many two-way caches they miss in
    halves_owed: int  # first uses of half a line, which found both halves in use
    pages_used: Annotated[Integers, 2]  # of its own, for data and for code


lay_out([Budget, Player])


@kernel
def _can_afford(budget: Budget, wanted: int, rank: int) -> bool:
    """Tell whether a reference may have another rank, while the count from each rank on stays near the recorded one."""
    change, count = 1 if rank > wanted else -1, 0
    for each in range(budget.ranks - 1, min(wanted, rank), -1):
        count += budget.wanted[each]
        excess = change * budget.excess[each]
        if each <= max(wanted, rank) and excess >= 0 and excess >= _SLACK * count:
            return False
    return True


@inlined
def _book(budget: Budget, wanted: int, rank: int) -> None:
    for each in range(min(wanted, rank) + 1, max(wanted, rank) + 1):
        budget.excess[each] += 1 if rank > wanted else -1


def new_player(thread: int, templates: Templates, addresses: NDArray[np.uint64]) -> Player:
    """Return a thread that has played nothing."""
    player = Player(thread=thread, stand_ins=np.zeros(PAGES, np.int64), addresses=addresses)
    player.data, player.code, player.narrow = Budget(ranks=_RANKS), Budget(ranks=_RANKS), Budget(ranks=4)
    for name in ("seconds", "offsets", "codes", "pages", "probes", "donors", "rows"):
        setattr(player, name, getattr(templates, name))
    return player


@inlined
def _page_at(stacks: Stacks, stack: Stack, depth: int) -> int:
    return int(shifted(stacks.arena[stack.end - 1 - depth], ENTRY_SHIFT))


@inlined
def _differs_in_sharing(stacks: Stacks, stack: Stack, depth: int, code: int) -> bool:
    return bool((stacks.arena[stack.end - 1 - depth] & SHARED != 0) != (code & WAS_SHARED != 0))


@inlined
def _outwards(middle: int, step: int) -> int:
    return middle + (step + 1 >> 1 if step & 1 else -(step >> 1))


@kernel
def _near(stacks: Stacks, budget: Budget, stack: Stack, code: int, is_write: bool) -> int:
    """Return a short depth itself, or one near it if its line is too unlike the recorded one to a first level."""
    height = stack.end - stack.start
    wanted, narrow = min(code & reuse.DEPTH, height - 1), code >> NARROW_SHIFT & 3
    if wanted < 2 and not (is_write and _differs_in_sharing(stacks, stack, wanted, code)):
        return wanted
    least, most = (FAR, EXACT) if wanted >= FAR else (min(wanted, 2), FAR)
    best, lowest, missed = wanted, 1 << 30, 0
    budget.wanted[narrow] += 1
    for step in range(2 * FAR):
        depth = _outwards(wanted, step)
        if least <= depth < min(most, height):
            misses = narrow_misses(stacks, stack, depth)
            cost = 8 * (is_write and _differs_in_sharing(stacks, stack, depth, code)) + 2 * (
                (depth < 4) != (wanted < 4)
            )
            cost += _differs_in_sharing(stacks, stack, depth, code) and not code & WAS_SHARED  # a write may follow
            if misses != narrow and not _can_afford(budget, narrow, misses):
                cost += 3 * abs(misses - narrow)
            if cost < lowest:
                best, lowest, missed = depth, cost, misses
            if not cost:
                break
    _book(budget, narrow, missed)
    return best


@inlined
def _own_rank(depth: int) -> int:
    """There are two an octave beyond a first level, since a cache with few ways misses well before it is full."""
    return max(reuse.octave_of(depth), 1) if depth < EXACT else (reuse.code_of(depth) >> 1) - 4


@inlined
def _foreign_rank(depth: int) -> int:
    return _OWN_RANKS + max(reuse.octave_of(depth), _NEAR_OCTAVE)


@inlined
def _rank(code: int) -> int:
    """Return a reference's place in the order of cost: by depth its own lines, then others', and last cold ones."""
    source, depth = code & reuse.SOURCE, reuse.depths_of(code & reuse.DEPTH)[0]
    return _RANKS - 1 if source == reuse.COLD else _foreign_rank(depth) if source else _own_rank(depth)


@kernel
def _locate(stacks: Stacks, thread: int, number: int, page: int) -> tuple[int, int]:
    """Return a line's depth in a thread's stack, or -1, and its rank."""
    line = line_of(stacks, number, page)
    depth = depth_of(stacks, stack_of(stacks, thread, number), page, 0, MOST_DEPTH) if holds(line, thread) else -1
    if depth >= 0:
        return depth, _own_rank(depth)
    theirs = depth_of(stacks, stack_of(stacks, line.last, number), page, 0, MOST_DEPTH) if line.holders else -1
    return -1, _RANKS - 1 if theirs < 0 else _foreign_rank(theirs)


@kernel
def _misfits(stacks: Stacks, player: Player, page: int) -> int:
    """Return how many of some later references to the excerpt's page would find a line of another rank in this one."""
    count, at = 0, player.at
    for _ in range(_PROBES):
        if not player.probes[at]:
            break
        at += player.probes[at]
        number = player.offsets[at] >> LINE_SHIFT | SETS * (player.seconds[at] >> KIND_SHIFT == FETCH)
        count += _locate(stacks, player.thread, number, page)[1] != _rank(player.codes[at])
    return count


@kernel
def _far(stacks: Stacks, player: Player, stack: Stack, code: int) -> int:
    """Return the depth, near a long one, of a line that is like the recorded one, in a page that is too."""
    (least, most), height = reuse.depths_of(code & reuse.DEPTH), stack.end - stack.start
    middle = min((least + most) // 2, height - 1)
    best, lowest = middle, 1 << 30
    for step in range(2 * _MOST_TRIES):
        depth = _outwards(middle, step)
        if 0 <= depth < height and _own_rank(depth) == _own_rank(middle):
            cost = 2 * _differs_in_sharing(stacks, stack, depth, code) + step // _STEPS_A_MISFIT
            cost += _misfits(stacks, player, _page_at(stacks, stack, depth)) if cost < lowest else 0
            if cost < lowest:
                best, lowest = depth, cost
        if lowest <= step // _STEPS_A_MISFIT:
            break
    return best


@kernel
def _foreign(stacks: Stacks, player: Player, number: int, code: int) -> int:
    """Return the page of a line that another thread has and this one lacks, or 0."""
    thread, (least, most) = player.thread, reuse.depths_of(code & reuse.DEPTH)
    first, middle = player.donors[player.at] and thread + player.donors[player.at], (least + most) // 2
    best, lowest, tries = 0, 1 << 30, 0
    for other in range(first, first + min(stacks.threads, 64)):
        stack = stack_of(stacks, other % stacks.threads, number)
        height = stack.end - stack.start
        for step in range(2 * _MOST_TRIES * (other % stacks.threads != thread)):
            depth = _outwards(min(max(middle, 2), height - 1), step)
            if not 0 <= depth < height:
                continue
            # A thread's newest lines are still in use, and two would fight over them.
            cost = 2 * _differs_in_sharing(stacks, stack, depth, code) + 8 * (depth < 2) + tries // _STEPS_A_MISFIT
            cost += 4 * (_foreign_rank(depth) != _foreign_rank(middle))
            page = _page_at(stacks, stack, depth)
            if cost < lowest and not holds(line_of(stacks, number, page), thread):
                cost += _misfits(stacks, player, page)
                if cost < lowest:
                    best, lowest = page, cost
            tries += best != 0
            if lowest <= tries // _STEPS_A_MISFIT:
                return best
    return best


@kernel
def _cold(stacks: Stacks, player: Player, number: int) -> int:
    """Return the page of a line that no thread has: a recent one with room for the lines to come, or else a new one."""
    region = (2 * player.thread + 1 + (number >= SETS)) << _REGION_SHIFT
    fresh = region + player.pages_used[number // SETS]
    for page in range(max(fresh - _MOST_TRIES, region), fresh):
        if not line_of(stacks, number, page).holders and not _misfits(stacks, player, page):
            is_taken = 0
            for each in range(PAGES):
                is_taken |= player.stand_ins[each] == page
            if not is_taken:
                return page
    player.pages_used[number // SETS] += 1
    return int(fresh)


@inlined
def code_page(player: Player, at: int) -> int:
    """Return the page in which a fetch was recorded."""
    return int(shifted(player.addresses[player.rows[at] & LOW], PAGE_SHIFT))


@kernel
def choose(stacks: Stacks, player: Player, number: int, code: int, is_write: bool) -> bool:
    """Bring the line for a reference to the top of its stack, unless there is no room.

    Prefetchers and TLBs need a page's lines to stay together, and conflicts in a cache of code need its layout. So for
    as long as that can be afforded, far data keeps to the page that stands for its own, and code to its very page.
    """
    thread, source, is_code = player.thread, code & reuse.SOURCE, number >= SETS
    stack, is_far = stack_of(stacks, thread, number), code & (reuse.SOURCE | reuse.DEPTH) >= FAR
    if not is_far and not is_code and stack.end > stack.start:
        _reuse(stacks, stack, _near(stacks, player.narrow, stack, code, is_write), code)
        return True
    if not has_room(stacks, stack):
        return False
    budget, wanted, depth = player.code if is_code else player.data, _rank(code), -1
    page = code_page(player, player.at) if is_code else player.stand_ins[player.pages[player.at]] * is_far
    budget.wanted[wanted] += 1
    if page:
        depth, rank = _locate(stacks, thread, number, page)
        if rank != wanted and not _can_afford(budget, wanted, rank):
            page, depth = 0, -1
        else:
            _book(budget, wanted, rank)
    height = stack.end - stack.start
    # Excerpts fill the sets unevenly. One that stays too shallow for its references gains a line.
    is_shallow = not height or (
        _own_rank(height - 1) < wanted and -budget.excess[wanted] > _SHORTFALL * budget.wanted[wanted] + SETS
    )
    if not page and source == reuse.OWN and not is_shallow:
        is_exact = code & reuse.DEPTH < EXACT
        depth = _near(stacks, player.narrow, stack, code, is_write) if is_exact else _far(stacks, player, stack, code)
        _book(budget, wanted, _own_rank(depth))
    elif not page:
        page = (_foreign(stacks, player, number, code) if source == FOREIGN else 0) or _cold(stacks, player, number)
        _book(budget, wanted, _locate(stacks, thread, number, page)[1])
    if depth < 0:
        acquire(stacks, thread, number, page, False)
    else:
        _reuse(stacks, stack, depth, code)
    if is_far:
        player.stand_ins[player.pages[player.at]] = _page_at(stacks, stack, 0)
    return True


@inlined
def _reuse(stacks: Stacks, stack: Stack, depth: int, code: int) -> None:
    lift(stacks, stack, depth)
    if code & reuse.SOURCE or code >> NARROW_SHIFT & 3 > 1:
        stacks.arena[stack.end - 1] &= ~(HALVES | SWAPPED)


@kernel
def invalidates(stacks: Stacks, player: Player, number: int, page: int, code: int) -> bool:
    """Take a shared line from the others for a write, unless that would leave them fewer lines than they had."""
    count = copies(line_of(stacks, number, page), player.thread)
    if player.invalidations < count + (-_SPARE_COPIES if code >> reuse.COPIES_SHIFT else _SPARE_COPIES):
        return False
    player.invalidations -= count
    own(stacks, player.thread, number, page)
    return True
