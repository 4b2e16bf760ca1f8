"""MESI and MOESI.

The directory lists the nodes that may hold each block, which is the largest line of the caches that it covers. Clean
lines leave silently, so a listed node is asked whether it still has a copy. When the table fills with such leftovers
it is rebuilt from the caches. Results are therefore those of a directory without limit.
"""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import lowest_bit, shifted, stay_apart
from jitterlab.parts.memory.kernels.accounts import hold, push, tally
from jitterlab.parts.memory.kernels.layout import (
    ACCOUNT_SHIFT,
    ANY_CLEAN,
    BACKGROUND,
    DIRTY,
    EMPTY,
    FAR,
    HOLDER_BITS,
    NEAR,
    NOBODY,
    SHARED,
    VALID,
    Cache,
    Core,
    Entry,
    System,
)
from jitterlab.parts.memory.kernels.numa import is_apart
from jitterlab.parts.memory.kernels.sets import discard, find
from jitterlab.workloads.references import FETCH, WRITE

_SPREAD = 0x61C8864680B583EB
_MAY_BE_OWNED = 1 << HOLDER_BITS
_HOLDERS = _MAY_BE_OWNED - 1


@inlined
def _entry(system: System, block: int) -> Entry:
    """Return a block's entry, which the caller must give a holder if it has none."""
    mask = shifted(-1, system.directory_shift)
    index = shifted((block >> 2) * _SPREAD, system.directory_shift) ^ (block & 3)  # neighbours share a host's line
    entry = system.directory[index]
    while entry.holders and entry.block != block:
        index = (index + 5) & mask
        entry = system.directory[index]
    if not entry.holders:
        entry.block = block
        system.directory_used += 1
    return entry


@kernel
def _rebuild(system: System) -> None:
    stay_apart()
    for index in range(shifted(-1, system.directory_shift) + 1):
        system.directory[index].holders = 0
    system.directory_used = 0
    for number in range(0, system.core_count, system.node_cores):
        core = system.cores[number]
        caches, index = core.caches, 0
        while caches[index]:
            cache = caches[index]
            index += 1
            if cache.first_core != number:
                continue
            tags, states = cache.tags, cache.states
            for slot in range(cache.sets * cache.ways):
                if tags[slot] != EMPTY:
                    entry = _entry(system, tags[slot] >> (system.block_shift - cache.shift))
                    entry.holders |= core.bit | (_MAY_BE_OWNED if states[slot] & DIRTY else 0)


@inlined
def _own_state(cache: Cache | None, address: int, kind: int) -> int:
    """Return the state of the nearest copy in the private caches from this one down, or 0."""
    while cache and cache.private:
        line = shifted(address, cache.shift)
        slot = find(cache, line)
        if slot < 0 and cache.partner:
            cache = cache.partner
            slot = find(cache, line)
        if slot >= 0:
            return int(cache.states[slot])
        cache = cache.below_for_fetches if kind == FETCH else cache.below
    return 0


@kernel
def _snoop(system: System, core: Core, holder: int, block: int, writes: bool) -> int:
    """Invalidate or share a node's copies outside the caches that serve `core`. A writer's own become exclusive.

    Return VALID if there were any, plus SHARED if a private one was that already.
    """
    stay_apart()
    caches, index, found = system.cores[holder].caches, 0, 0
    asks_itself = holder <= core.number < holder + system.node_cores
    while caches[index]:
        cache = caches[index]
        index += 1
        if (cache.first_core <= core.number < cache.end_core) != asks_itself:
            continue
        states, finer = cache.states, system.block_shift - cache.shift
        for piece in range(1 << finer):
            slot = find(cache, (block << finer) + piece)
            if slot < 0:
                continue
            state = states[slot]
            if asks_itself:
                states[slot] = state & ~SHARED
                continue
            found |= VALID | (state & SHARED if cache.private else 0)
            if state & DIRTY:
                core.supplier, core.supplied_state = cache.first_core, state
            if writes:
                hold(system, cache, state, -1)
                discard(cache, slot)
            elif system.moesi or not state & DIRTY:
                states[slot] = state | SHARED
            else:
                states[slot] = (state | SHARED) & ~DIRTY
                cache.writebacks += 1
                tally(system, state >> ACCOUNT_SHIFT, cache).writebacks += 1
    return found


@kernel
def _consult(system: System, core: Core, block: int, writes: bool) -> bool:
    """Deal with all other copies of a block, list the core as a holder, and tell whether there were any."""
    stay_apart()
    if system.directory_used > system.directory_limit:
        _rebuild(system)
    entry = _entry(system, block)
    waiting, core.copies = entry.holders & _HOLDERS, 0
    while waiting:
        bit = lowest_bit(waiting)
        waiting &= waiting - 1
        found, holder = 0, bit * system.node_cores
        while holder < system.core_count:
            if not holder <= core.number < holder + system.node_cores:
                copies = _snoop(system, core, holder, block, writes)
                system.invalidations += writes and copies != 0
                found |= copies
                if copies:
                    core.copies |= FAR if system.numa and is_apart(system.numa, core.number, holder) else NEAR
            holder += HOLDER_BITS * system.node_cores
        if writes or not found:
            entry.holders &= ~(1 << bit)
        elif found & SHARED and core.copies & NEAR and not entry.holders & _MAY_BE_OWNED:
            break  # all other copies are shared and clean too
    entry.holders |= core.bit
    if writes:
        entry.holders &= _HOLDERS
    elif core.supplier >= 0 and system.moesi:
        entry.holders |= _MAY_BE_OWNED
    if core.copies and core.supplier == NOBODY:
        core.supplier = ANY_CLEAN
    return core.copies != 0


@inlined
def acquire(system: System, core: Core, cache: Cache, address: int, kind: int) -> int:
    """Get the right to read or write at an address, and name the `core.supplier` of its data.

    Return the SHARED flag of the lines that the reference will bring in.
    """
    own, writes = _own_state(cache, address, kind), kind == WRITE
    if own and not (writes and own & SHARED):
        return own & SHARED
    block = shifted(address, system.block_shift)
    others = _consult(system, core, block, writes)
    if writes:
        if own or others:
            core.paced_ns, core.fixed_ns = 0.0, system.transfer_ns
            if system.numa and core.copies & FAR:
                core.fixed_ns += system.numa.remote_ns
            _snoop(system, core, core.number - core.number % system.node_cores, block, writes)
        if own:
            system.upgrades += 1
            core.waits += 1
        return 0
    if core.supplier >= 0 and not system.moesi:
        common: Cache | None = core.entries[WRITE]
        while common and not common.first_core <= core.supplier < common.end_core:
            common = common.below
        state = core.supplied_state & ~DIRTY | SHARED
        push(system, common, block << system.block_shift, 1 << system.block_shift, WRITE, state, BACKGROUND)
    return SHARED if others else 0
