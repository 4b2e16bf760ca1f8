"""Bringing a line into a cache, and what becomes of the one that it replaces."""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import stay_apart
from jitterlab.parts.memory.kernels.accounts import hold, push, tally
from jitterlab.parts.memory.kernels.layout import (
    ACCOUNT_SHIFT,
    ACTIVE,
    ALIEN,
    BACKGROUND,
    DIRTY,
    OWNER_SHIFT,
    PRIVILEGED,
    Cache,
    Core,
    System,
)
from jitterlab.parts.memory.kernels.sets import oldest_with, set_of, stamp
from jitterlab.workloads.references import WRITE


@inlined
def write_back(system: System, cache: Cache, slot: int) -> None:
    """Queue a dirty line's data for the level below, and make it clean."""
    states = cache.states
    states[slot] &= ~DIRTY
    cache.writebacks += 1
    cache.bytes_to_below += cache.line
    tally(system, states[slot] >> ACCOUNT_SHIFT, cache).writebacks += 1
    push(system, cache.below, cache.tags[slot] << cache.shift, cache.line, WRITE, states[slot], BACKGROUND)


@inlined
def _replace(system: System, core: Core, cache: Cache, slot: int, line: int, state: int) -> None:
    old = cache.states[slot]
    if old:
        if old & DIRTY:
            write_back(system, cache, slot)
        hold(system, cache, old, -1)
        if system.eviction_owners:
            row = (core.account >> 1) * system.levels + cache.level
            system.evictions[row * system.eviction_owners + (old >> OWNER_SHIFT)] += 1
    hold(system, cache, state, 1)
    cache.tags[slot] = line
    cache.states[slot] = state
    stamp(cache, slot)


@inlined
def _note_loss(core: Core, cache: Cache, slot: int) -> None:
    """Count a line that the other privilege level pushes out of a core, and list it for prefetching if it is active."""
    state = cache.states[slot]
    privilege = int(state & PRIVILEGED != 0)
    if state and not state & ALIEN and privilege != core.account & 1:
        core.evicted_lines += 1 - privilege
        if core.lost and cache.stamps[slot] > cache.clock - core.active:
            lost = core.lost[privilege * ACTIVE + core.lost_counts[privilege] % ACTIVE]
            lost.key, lost.value = cache.tags[slot], state
            core.lost_counts[privilege] += 1


@kernel
def _overflow(system: System, core: Core, cache: Cache, slot: int) -> bool:
    """Offer a victim to the partner, which takes a clean copy unless aliens have half of that set."""
    stay_apart()
    line, state, other = cache.tags[slot], cache.states[slot], cache.partner
    if not other or not state or state & ALIEN:
        return False
    first, aliens = set_of(other, line) * other.ways, 0
    for each in range(first, first + other.ways):
        aliens += other.states[each] & ALIEN != 0
    if aliens >= other.ways // 2:
        return False
    room = oldest_with(other, first, ALIEN, 0)
    _note_loss(core, other, room)
    _replace(system, core, other, room, line, state & ~DIRTY | ALIEN)
    cache.overflows[set_of(cache, line)] = 1
    system.overflows += 1
    return True


@inlined
def install(system: System, core: Core, cache: Cache, slot: int, line: int, state: int) -> None:
    """Bring a line into a slot."""
    if cache.is_last_private and not (cache.lends and _overflow(system, core, cache, slot)):
        _note_loss(core, cache, slot)
    _replace(system, core, cache, slot, line, state)
