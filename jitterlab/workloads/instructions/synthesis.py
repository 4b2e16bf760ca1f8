"""Give a clone's references their lines: each takes the one that is where its own was in the stacks.

All threads of a run share the stacks, so lines pass between them in that run's own order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jitterlab.base.compiled import kernel
from jitterlab.base.intrinsics import shifted
from jitterlab.base.structs import entry_point
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.choosing import Player, choose, code_page, invalidates, new_player
from jitterlab.workloads.instructions.decoding import COUNT, COUNT_SHIFT, KIND_SHIFT, LOW, Decoded
from jitterlab.workloads.instructions.excerpts import PAGES, Templates, plays_of, templates_of
from jitterlab.workloads.instructions.reuse import HALF, NEW_HALF, WAS_SHARED
from jitterlab.workloads.instructions.stacks import (
    ENTRY_SHIFT,
    HALVES,
    LINE_SHIFT,
    PAGE_SHIFT,
    SETS,
    SHARED,
    SWAPPED,
    Stacks,
    make_room,
    new_stacks,
    stack_of,
)
from jitterlab.workloads.references import FETCH, READ, REFERENCE, WRITE


@kernel
def _play(stacks: Stacks, player: Player) -> None:
    """Go on to the excerpt's end, or until the stacks are full."""
    arena, own_stacks = stacks.arena, stack_of(stacks, player.thread, 0)
    for at in range(player.at, player.end):
        code: Any = np.int64(player.codes[at])
        offset: Any = np.int64(player.offsets[at])
        second = player.seconds[at]
        kind = second >> KIND_SHIFT
        number = offset >> LINE_SHIFT | SETS * (kind == FETCH)
        stack = own_stacks[number]  # type: ignore[index]
        is_plain = stack.end > stack.start and not code & (reuse.SOURCE | reuse.DEPTH)
        if is_plain and kind == FETCH:
            is_plain = shifted(arena[stack.end - 1], ENTRY_SHIFT) == code_page(player, at)
        elif is_plain and kind == WRITE:
            is_plain = not arena[stack.end - 1] & SHARED or code & WAS_SHARED != 0
        if not is_plain:
            player.at = at
            if not choose(stacks, player, number, code, kind == WRITE):
                return
        entry, halves = arena[stack.end - 1], reuse.halves_of(offset, second & LOW)
        page = shifted(entry, ENTRY_SHIFT)
        if kind == WRITE:
            recorded = code >> reuse.COPIES_SHIFT
            player.invalidations += max(stacks.threads - 1, recorded) if recorded == reuse.MANY else recorded
            if entry & SHARED and invalidates(stacks, player, number, page, code):
                entry &= ~SHARED
            elif entry & SHARED:
                second ^= (WRITE ^ READ) << KIND_SHIFT
        if halves != HALVES and entry & HALVES and kind != FETCH:
            player.halves_owed += code & NEW_HALF != 0
            if entry & HALVES != HALVES:
                is_new = not entry & (halves ^ HALVES * (entry & SWAPPED != 0))
                is_wanted = code & NEW_HALF != 0 or (is_new and player.halves_owed > 0)
                entry ^= SWAPPED * (is_new != is_wanted)
                player.halves_owed -= is_wanted
            if entry & SWAPPED:
                offset, halves = offset ^ HALF, halves ^ HALVES
        arena[stack.end - 1] = entry | halves
        place = 2 * (at - player.begin)
        player.references[place], player.references[place + 1] = page << PAGE_SHIFT | offset, second
    for page in range(PAGES):
        player.stand_ins[page] = 0


class Synthesis:
    """The threads of a clone in one run. With a `sample`, only one set in so many has references."""

    def __init__(self, clone: Clone, sample: int = 1) -> None:
        self._clone, self._stacks, self._sample = clone, new_stacks(len(clone.by_thread)), sample
        self._positions = {number: position for position, number in enumerate(clone.by_thread)}

    def blocks_of(self, thread: int, line: int) -> Iterator[Decoded]:
        """Yield a thread's references, an excerpt at a time. Each is valid until the next is taken."""
        templates, position = templates_of(self._clone, line, self._sample), self._positions[thread]
        return self.played(templates, position, plays_of(self._clone, templates.instructions, position))

    def played(self, templates: Templates, position: int, plays: Iterable[tuple[int, int]]) -> Iterator[Decoded]:
        """Yield the references of some excerpts, each for so many instructions."""
        stacks, starts = self._stacks, templates.starts.tolist()
        references, play = np.empty(np.diff(starts).max(), REFERENCE), entry_point(_play, Stacks, Player)
        player = new_player(position, templates, self._clone.code["address"].to_numpy())
        player.references = references.view(np.int64)
        for label, count in plays:
            begin, end = starts[label : label + 2]
            if count < templates.instructions[label]:
                reached = np.cumsum((templates.seconds[begin:end] & COUNT) >> COUNT_SHIFT)
                end = begin + int(np.searchsorted(reached, count)) + 1
            player.begin, player.at, player.end = begin, begin, end
            play(stacks, player)
            while stacks.is_full:
                make_room(stacks)
                play(stacks, player)
            yield Decoded(references[: end - begin], templates.rows[begin:end], templates.outcomes[begin:end])
