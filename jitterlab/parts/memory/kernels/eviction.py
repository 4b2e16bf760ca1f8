"""Bringing a line into a cache, and what becomes of the one that it replaces."""

from typing import Any

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.memory.kernels.accounts import hold, push, tally
from jitterlab.parts.memory.kernels.layout import (
    ACCOUNT_SHIFT,
    ACTIVE,
    ALIEN,
    BACKGROUND,
    DIRTY,
    OWNER_SHIFT,
    PRIVILEGED,
    cache_at,
)
from jitterlab.parts.memory.kernels.pointers import bytes_at, states_at, stay_apart, words_at
from jitterlab.parts.memory.kernels.sets import oldest_with, set_of, stamp, victim
from jitterlab.workloads.references import WRITE


@inlined
def write_back(system: Any, cache: Any, slot: int) -> None:
    """Queue a dirty line's data for the level below, and make it clean."""
    states = states_at(cache.states)
    states[slot] &= ~DIRTY
    cache.writebacks += 1
    cache.bytes_to_below += cache.line
    tally(system, states[slot] >> ACCOUNT_SHIFT, cache).writebacks += 1
    push(system, cache.below, words_at(cache.tags)[slot] << cache.shift, cache.line, WRITE, states[slot], BACKGROUND)


@inlined
def _replace(system: Any, core: Any, cache: Any, slot: int, line: int, state: int) -> None:
    old = states_at(cache.states)[slot]
    if old:
        if old & DIRTY:
            write_back(system, cache, slot)
        hold(system, cache, old, -1)
        if system.evictions:
            row = (core.account >> 1) * system.levels + cache.level
            words_at(system.evictions)[row * system.eviction_owners + (old >> OWNER_SHIFT)] += 1
    hold(system, cache, state, 1)
    words_at(cache.tags)[slot] = line
    states_at(cache.states)[slot] = state
    stamp(cache, slot)


@inlined
def _note_loss(core: Any, cache: Any, slot: int) -> None:
    """Count a line that the other privilege level pushes out of a core, and list it for prefetching if it is active."""
    state = states_at(cache.states)[slot]
    privilege = int(state & PRIVILEGED != 0)
    if state and not state & ALIEN and privilege != core.account & 1:
        core.evicted_lines += 1 - privilege
        if core.lost and words_at(cache.stamps)[slot] > cache.clock - core.active:
            at = 2 * (privilege * ACTIVE + core.lost_counts[privilege] % ACTIVE)
            words_at(core.lost)[at], words_at(core.lost)[at + 1] = words_at(cache.tags)[slot], state
            core.lost_counts[privilege] += 1


@kernel
def _overflow(system: Any, core: Any, cache: Any, slot: int) -> bool:
    """Offer a victim to the partner, which takes a clean copy unless aliens have half of that set."""
    stay_apart()
    line, state, other = words_at(cache.tags)[slot], states_at(cache.states)[slot], cache_at(cache.partner)
    if not state or state & ALIEN:
        return False
    first, aliens = set_of(other, line) * other.ways, 0
    for each in range(first, first + other.ways):
        aliens += states_at(other.states)[each] & ALIEN != 0
    if aliens >= other.ways // 2:
        return False
    room = oldest_with(other, first, ALIEN, 0)
    _note_loss(core, other, room)
    _replace(system, core, other, room, line, state & ~DIRTY | ALIEN)
    bytes_at(cache.overflows)[set_of(cache, line)] = 1
    system.overflows += 1
    return True


@inlined
def install(system: Any, core: Any, cache: Any, line: int, state: int) -> int:
    """Bring a line in, and return its slot."""
    slot = victim(cache, line)
    if cache.is_last_private and not (cache.lends and _overflow(system, core, cache, slot)):
        _note_loss(core, cache, slot)
    _replace(system, core, cache, slot, line, state)
    return slot
