"""The way of an access through the levels, by the rules of Dinero IV.

Levels are neither inclusive nor exclusive. The level below sees a miss's fetch, then a write-through, then the victim.
"""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted, stay_apart
from jitterlab.parts.memory.kernels.accounts import push, tally
from jitterlab.parts.memory.kernels.directory import acquire
from jitterlab.parts.memory.kernels.eviction import install
from jitterlab.parts.memory.kernels.hooks import choose_slot, observe
from jitterlab.parts.memory.kernels.layout import (
    ALIEN,
    ALL_ACCESSES,
    BACKGROUND,
    DEMAND,
    DIRTY,
    FIFO,
    ISSUED,
    NEAR,
    NOBODY,
    PREFETCH,
    PRIVILEGED,
    RECENT_MISSES,
    SHARED,
    SHARED_PAGE,
    Cache,
    Core,
    System,
)
from jitterlab.parts.memory.kernels.numa import is_apart, is_remote
from jitterlab.parts.memory.kernels.sets import find, set_of, stamp, victim
from jitterlab.workloads.references import FETCH, READ, WRITE


@inlined
def home_of(cache: Cache, state: int) -> Cache:
    """Return the cache for a line: the OS cache beside this one, if the line is the kernel's alone."""
    return cache.partner if cache.partner and state & (PRIVILEGED | SHARED_PAGE) == PRIVILEGED else cache


@inlined
def _wait(core: Core, paced_ns: float, fixed_ns: float) -> None:
    """Let the access take this long, unless another part of it takes longer."""
    if paced_ns + fixed_ns > core.paced_ns + core.fixed_ns:
        core.paced_ns, core.fixed_ns = paced_ns, fixed_ns


@inlined
def _leave_caches(system: System, core: Core, address: int, size: int, kind: int, role: int) -> None:
    """Serve a request from another core's cache if that has the data, and else from main memory."""
    core.bus_bytes += size
    numa = system.numa
    if kind != WRITE and role != BACKGROUND and core.supplier != NOBODY:
        system.transfers += 1
        latency = system.transfer_ns
        if numa and (is_apart(numa, core.number, core.supplier) if core.supplier >= 0 else not core.copies & NEAR):
            system.remote_transfers += 1
            latency += numa.remote_ns
    else:
        core.memory_bytes += size
        system.memory_writes += kind == WRITE
        system.memory_reads += kind != WRITE
        latency = system.memory_ns
        if numa and is_remote(system, numa, core.number, address):
            system.remote_writes += kind == WRITE
            system.remote_reads += kind != WRITE
            latency += numa.remote_ns
    if role != BACKGROUND:
        core.waits += role == DEMAND
        _wait(core, 0.0, latency)


@inlined
def _count(system: System, core: Core, cache: Cache, line: int, kind: int, role: int, hit: bool) -> None:
    cache.accesses[kind] += 1
    cache.misses[kind] += not hit
    if role == DEMAND:
        counts = tally(system, core.account, cache)
        counts.accesses += 1
        counts.misses += not hit
        core.missed += cache.is_last and not hit
    if cache.taps and (cache.taps == ALL_ACCESSES or (role == DEMAND and not hit)) and system.tapped < system.tap_end:
        record = system.tap[system.tapped]
        record.line, record.cache, record.kind, record.hit = line, cache.level, kind, hit
        record.time_ns = int(core.now_ns)
        system.tapped += 1
        system.is_full |= system.tapped > system.tap_full


@kernel
def drain(system: System, core: Core) -> None:
    """Serve the requests on the stack, and those that they cause."""
    stay_apart()
    while system.depth:
        system.depth -= 1
        request = system.stack[system.depth]
        at, address, size = request.cache, request.address, request.size
        kind, state, role = request.kind, request.state & ~ALIEN, request.role
        while True:
            if not at or (at.first_core <= core.supplier < at.end_core and kind != WRITE and role != BACKGROUND):
                _leave_caches(system, core, address, size, kind, role)
                break
            cache = home_of(at, state)
            room = cache.line - (address & (cache.line - 1))
            if size > room:
                push(system, at, address + room, size - room, kind, state, role)
                cache.splits += 1
                size = room
            line, holder, paced_ns = shifted(address, cache.shift), cache, cache.paced_ns
            slot = find(cache, line)
            if slot < 0 and cache.partner:
                other = cache.partner
                slot = find(other, line)
                if slot >= 0:
                    holder, paced_ns = other, paced_ns + other.paced_ns
                    system.overflow_hits += role == DEMAND
                elif role == DEMAND and cache.overflows[set_of(cache, line)]:
                    core.waited_paced_ns += other.paced_ns * (1.0 if kind == FETCH else system.exposed)
            hit = slot >= 0
            if role != ISSUED:
                _count(system, core, cache, line, kind, role, hit)
            if cache.is_hooked:
                _wait(core, 0.0, observe(system, core, cache, line, slot, kind, state, role))
            if hit:
                if cache.replacement != FIFO:
                    stamp(holder, slot)
            elif kind == WRITE and not cache.allocate:
                cache.bytes_to_below += size
                at = cache.below
                continue
            else:
                if cache.is_hooked:
                    slot = choose_slot(cache, system.access)
                if slot < 0:
                    slot = victim(cache, line)
                install(system, core, cache, slot, line, state)
                if cache.prefetcher:
                    cache.prefetched[slot].is_unused = False
            if kind == WRITE:
                if cache.write_back and not holder.states[slot] & ALIEN:
                    holder.states[slot] |= DIRTY
                else:
                    cache.bytes_to_below += size
                    push(system, cache.below, address, size, WRITE, state, BACKGROUND)
            if hit or (kind == WRITE and size == cache.line):
                if role != BACKGROUND:
                    _wait(core, paced_ns, cache.fixed_ns)
                break
            cache.bytes_from_below += cache.line
            address, size = line << cache.shift, cache.line
            at = cache.below_for_fetches if kind == FETCH else cache.below
            kind, role = FETCH if kind == FETCH else READ, PREFETCH if role == ISSUED else role


@inlined
def _charge(system: System, core: Core, line: int, kind: int, missed: bool) -> None:
    exposed = 1.0 if kind == FETCH else system.exposed
    core.waited_paced_ns += core.paced_ns * exposed
    core.waited_fixed_ns += core.fixed_ns * exposed
    if kind == FETCH:
        core.fetches += 1
        if missed:
            core.recent_misses[core.fetch_misses & (RECENT_MISSES - 1)] = line
            core.fetch_misses += 1


@kernel
def access(core: Core, cache: Cache, address: int, size: int, kind: int, state: int, role: int) -> None:
    """Serve an access within one line of a cache, and add its stall to the core's."""
    stay_apart()
    system = core.system
    core.supplier, core.paced_ns, core.fixed_ns = NOBODY, 0.0, 0.0
    # A prefetch into the cache of all cores takes no core's copy away.
    if system.directory and (role != ISSUED or cache.end_core - cache.first_core < system.core_count):
        state |= acquire(system, core, cache, address, kind)
    push(system, cache, address, size, kind, state, role)
    misses = cache.misses[FETCH]
    drain(system, core)
    if role == DEMAND:
        _charge(system, core, shifted(address, cache.shift), kind, cache.misses[FETCH] != misses)


@inlined
def issue_prefetches(system: System, core: Core) -> None:
    """Bring in the lines that prefetchers asked for, and note how long each takes to come."""
    issued = 0
    while issued < system.queued:  # a level below may add its own
        request = system.queue[issued]
        cache, on_bus = request.cache, core.bus_bytes
        issued += 1
        if not cache or find(cache, shifted(request.address, cache.shift)) >= 0:
            continue
        access(core, cache, request.address, cache.line, request.kind, request.state, ISSUED)
        cache.prefetches += 1
        cache.prefetch_bus_bytes += core.bus_bytes - on_bus
        slot = find(cache, shifted(request.address, cache.shift))
        if slot >= 0:
            prefetched = cache.prefetched[slot]
            prefetched.is_unused, prefetched.issued_ns = True, core.now_ns
            prefetched.latency_ns = core.paced_ns * core.slowness + core.fixed_ns
            core.prefetches, core.prefetches_ns = core.prefetches + 1, core.prefetches_ns + prefetched.latency_ns
    system.queued = 0


@inlined
def take_short_cut(system: System, core: Core, cache: Cache, address: int, size: int, kind: int, state: int) -> bool:
    """Do as `access` would for the usual miss, if it is one: the next level has the line, and no other core cares."""
    below = cache.below_for_fetches if kind == FETCH else cache.below
    if not below:
        return False
    below = home_of(below, state)
    line, outer = shifted(address, cache.shift), shifted(address, below.shift)
    slot = find(below, outer)
    if slot < 0:
        return False
    shared = below.states[slot] & SHARED
    if kind == WRITE and (shared or size == cache.line or find(cache, line) >= 0):
        return False
    _count(system, core, cache, line, kind, DEMAND, False)
    _count(system, core, below, outer, FETCH if kind == FETCH else READ, DEMAND, True)
    install(system, core, cache, victim(cache, line), line, state | shared | DIRTY * (kind == WRITE))
    cache.bytes_from_below += cache.line
    if below.replacement != FIFO:
        stamp(below, slot)
    core.paced_ns, core.fixed_ns = below.paced_ns, below.fixed_ns
    _charge(system, core, line, kind, True)
    if system.depth:
        drain(system, core)
    return True
