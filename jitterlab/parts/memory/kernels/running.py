"""A core goes through a stream's references."""

import numpy as np

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted, stay_apart
from jitterlab.parts.memory.kernels.accounts import tally
from jitterlab.parts.memory.kernels.dilution import note_miss
from jitterlab.parts.memory.kernels.eviction import install
from jitterlab.parts.memory.kernels.fetching import extend_trace, heat, predict_call
from jitterlab.parts.memory.kernels.hits import (
    forget,
    forget_all,
    hit_state,
    relocated,
    take_hits,
    take_noted_hits,
    translates,
)
from jitterlab.parts.memory.kernels.layout import (
    ACCOUNT_SHIFT,
    DEMAND,
    EVERY_HIT,
    KINDS,
    PREFETCH,
    SHARED_PAGE,
    VALID,
    Cache,
    Core,
    Reference,
    Stream,
    System,
    Words,
)
from jitterlab.parts.memory.kernels.misses import access, issue_prefetches, take_short_cut
from jitterlab.parts.memory.kernels.sets import find, victim
from jitterlab.parts.memory.kernels.stalls import before_access, catch_up, end_turn, note_latency
from jitterlab.parts.memory.kernels.window import start_of_instruction
from jitterlab.recordings.instructions.system import ADDRESS_BITS, PER_CPU
from jitterlab.workloads.generator import fill
from jitterlab.workloads.instructions.decoding import LOW
from jitterlab.workloads.references import FETCH, MISCELLANEOUS, PAUSE, READ, REPEATS_SHIFT, WITH_KERNEL

_TICKS = 2.0**16  # a nanosecond's, when the loop adds up time to know where to stop
LONGEST_NS, MAX_REFERENCE_BYTES = 2**44, 2**16
_ROUNDING = 1e-6


@kernel
def _miss_tlb(core: Core, tlb: Cache, page: int, kind: int) -> None:
    stay_apart()
    system = core.system
    install(system, core, tlb, victim(tlb, page), page, core.account << ACCOUNT_SHIFT | VALID)
    tally(system, core.account, tlb).misses += 1
    core.waited_paced_ns += tlb.paced_ns * (1.0 if kind == FETCH else system.exposed)


@kernel
def _watch_fetch(core: Core, stream: Stream, address: int, size: int, kind: int, state: int) -> None:
    stay_apart()
    system, cache = core.system, core.entries[FETCH]
    line = shifted(address, cache.shift)
    if core.traces:
        for number in range(extend_trace(system, core, core.traces, stream, line)):
            access(core, cache, stream.pending[number] << cache.shift, cache.line, kind, state, DEMAND)
    else:
        access(core, cache, address, size, kind, state, DEMAND)
    if core.history:
        first = predict_call(core, line)
        for each in range(first, first + core.history_lines if first else 0):
            if find(cache, each) < 0:
                system.call_graph_prefetches += 1
                access(core, cache, each << cache.shift, cache.line, kind, state, PREFETCH)


@kernel
def _locate(core: Core, stream: Stream) -> None:
    """Work out the time of the reference just taken, and the address of its instruction."""
    stay_apart()
    core.to_spend -= _newly_waited(core)
    core.now_ns = core.start_ns + (core.budget - core.to_spend) / _TICKS
    at = stream.at - 1
    if stream.window:
        core.now_ns += stream.window.lead_ns
        core.system.access.pc = stream.window.addresses[stream.window.rows[max(at, 0)] & LOW]
        return
    while at >= stream.searched and stream.references[at].kind != FETCH:
        at -= 1
    if at >= stream.searched:
        stream.pc = stream.references[at].address
    stream.searched = stream.at
    core.system.access.pc = stream.pc


@inlined
def _serve(system: System, core: Core, stream: Stream, reference: Reference) -> None:
    """Serve any reference, as one access for each line that it touches."""
    kind = READ if reference.kind == MISCELLANEOUS else reference.kind
    cache, address, size = core.entries[kind], relocated(stream, reference.address), reference.size
    state = core.account << ACCOUNT_SHIFT | VALID | (SHARED_PAGE if reference.flags & WITH_KERNEL else 0)
    tlb, repeats = core.tlbs[kind], reference.flags >> REPEATS_SHIFT
    may_hit = size > cache.line - (address & (cache.line - 1))
    if core.translates and not translates(tlb, address):
        _miss_tlb(core, tlb, shifted(address, tlb.shift), kind)
        may_hit = True
    core.served[kind] += 1
    if cache.level == system.levels - 1:  # no cache holds its sort
        core.hits[kind] += repeats
        return
    cuts_short = cache.has_short_cut and not core.blocking[kind] & VALID
    while True:
        piece = min(size, cache.line - (address & (cache.line - 1)))
        forget(core, address, kind)
        if system.is_timed:
            _locate(core, stream)
        if core.watches_fetches and kind == FETCH:
            _watch_fetch(core, stream, address, piece, kind, state)
        elif may_hit and hit_state(core, cache, shifted(address, cache.shift), kind):
            core.hits[kind] += 1
            core.served[kind] -= 1
            core.to_spend -= core.hit_ticks[kind]
        elif not (cuts_short and take_short_cut(system, core, cache, address, piece, kind, state)):
            access(core, cache, address, piece, kind, state, DEMAND)
        if system.queued:
            issue_prefetches(system, core)
        if piece != size:
            cache.splits += 1
            address, size = address + piece, size - piece
        elif repeats and core.blocking[kind] == EVERY_HIT:
            repeats -= 1
            core.served[kind] += 1
        else:
            break
    if core.traces and kind == FETCH:
        core.served[kind] += repeats
    else:
        core.hits[kind] += repeats
        core.to_spend -= repeats * core.hit_ticks[kind]


@inlined
def _consume(system: System, core: Core, stream: Stream) -> None:
    """Take references until the buffer or the call's budget ends, a table is full, or the alarm is raised."""
    takes_notes, window = core.takes_notes and not stream.is_generated, stream.window
    stream.searched = stream.at
    while take_noted_hits(core, stream) if takes_notes else take_hits(core, stream):
        reference = stream.references[stream.at]
        stream.at += 1
        if reference.kind <= MISCELLANEOUS:
            if window:
                before_access(core, window, stream.at - 1)
                system.exposed = 1.0
            misses, paced_ns, fixed_ns = core.fetch_misses, core.waited_paced_ns, core.waited_fixed_ns
            moves = system.transfers + system.upgrades
            _serve(system, core, stream, reference)
            if window:
                first = core.entries[reference.kind]  # whose hits are part of the work
                latency = (
                    max(core.waited_paced_ns - paced_ns - first.paced_ns, 0.0),
                    max(core.waited_fixed_ns - fixed_ns - first.fixed_ns, 0.0),
                )
                note_latency(core, window, stream.at - 1, *latency, system.transfers + system.upgrades != moves)
                system.exposed, core.waited_paced_ns, core.waited_fixed_ns = 0.0, paced_ns, fixed_ns
                catch_up(core, window, start_of_instruction(window, stream.at))
            if core.monitor and core.account >> 1:  # only a thread can move
                for _ in range(core.fetch_misses - misses):
                    note_miss(core, core.monitor)
        core.to_retire -= reference.instructions
        core.to_spend -= reference.instructions * core.instruction_ticks + _newly_waited(core)
        if system.is_full or core.alarm:
            break
    if window:
        catch_up(core, window, start_of_instruction(window, stream.at))
        core.hits[FETCH] += window.joined
        core.to_spend -= _newly_waited(core)
        window.joined = 0
    if system.is_timed:
        _locate(core, stream)


@inlined
def _newly_waited(core: Core) -> int:
    """Return the ticks of stall since it was last asked."""
    before = core.waited_ticks
    core.waited_ticks = int((core.waited_paced_ns * core.slowness + core.waited_fixed_ns) * core.scale)
    return core.waited_ticks - before


@inlined
def _open_call(system: System, core: Core, stream: Stream, slowness: float) -> None:
    core.account, system.exposed, core.scale = stream.account, stream.exposed, system.sample * _TICKS
    core.retired = core.waits = core.bus_bytes = core.memory_bytes = core.missed = core.waited_ticks = 0
    core.waited_paced_ns = core.waited_fixed_ns = 0.0
    core.fetch_exposed = 0.0 if stream.window else 1.0
    if stream.per_cpu:
        stream.offsets[PER_CPU] = stream.per_cpu + (core.number << ADDRESS_BITS)
    core.spent = int(min(stream.ahead_ns * slowness, LONGEST_NS) * _TICKS)
    for kind in range(MISCELLANEOUS + 1):
        cache = core.entries[kind]
        exposed = core.fetch_exposed if kind == FETCH else stream.exposed
        core.hit_ticks[kind] = int((cache.paced_ns * core.slowness + cache.fixed_ns) * exposed * core.scale)


@inlined
def _settle(system: System, core: Core) -> None:
    """Add what the loop counted in passing to the counters of the caches, the owner and the core."""
    core.hits[READ] += core.hits[MISCELLANEOUS]
    core.fetches += core.hits[FETCH]
    for kind in range(FETCH + 1):
        cache, count = core.entries[kind], core.hits[kind]
        cache.accesses[kind] += count
        tally(system, core.account, cache).accesses += count
        translations = count + core.served[kind]
        tally(system, core.account, core.tlbs[kind]).accesses += translations
        exposed = core.fetch_exposed if kind == FETCH else system.exposed
        core.waited_paced_ns += count * exposed * cache.paced_ns
        core.waited_fixed_ns += count * exposed * cache.fixed_ns
        core.served[kind] = 0
    for kind in range(KINDS):
        core.hits[kind] = 0
    system.instructions[core.account] += core.retired
    if core.account >> 1:
        core.instructions += core.retired
        core.last_misses += core.missed
        core.fixed_stall_ns += core.waited_fixed_ns


@kernel
def advance(
    core: Core, stream: Stream, work_ns: int, time_ns: int, speed: float, clock: float
) -> tuple[int, int, tuple[int, int, int]]:
    """Do `MemorySystem.run`, or return no work if a trace's block has ended or a table or log is full.

    The caller then mends that and calls again, with the same arguments, so such breaks change no result.
    """
    system, slowness, core.slowness = core.system, 1 / speed, 1 / clock
    if not core.suspended:
        _open_call(system, core, stream, slowness)
    if core.takes_notes and not stream.is_generated:
        forget_all(core)
    core.suspended = system.is_full = False
    work_ns, time_ns, ahead_ns = min(work_ns, LONGEST_NS), min(time_ns, LONGEST_NS), stream.ahead_ns + _ROUNDING / 2
    if stream.window:
        time_ns = min(time_ns, int(stream.window.turn_ns))
    most = int(min(np.ceil((work_ns - ahead_ns) / stream.instruction_ns), 2.0**62))
    least = int(min(np.ceil((1 - ahead_ns) / stream.instruction_ns), 2.0**62))
    ticks = int(time_ns * _TICKS)
    core.instruction_ticks = int(min(stream.instruction_ns * slowness, 2.0**30) * _TICKS)
    while core.retired < most and ((core.spent < ticks and not core.alarm) or core.retired < least):
        if stream.at == stream.end and stream.is_generated:
            fill(stream.cursor[0], stream.regions, stream.places, stream.buffer)
            stream.at = 0
        if stream.at == stream.end or system.is_full or system.logged > system.log_full:
            core.suspended = True
            return 0, 0, (0, 0, 0)
        begin, is_late = stream.at, core.spent >= ticks or core.alarm
        goal, budget = least if is_late else most, 2**62 if is_late else ticks
        core.to_retire, core.to_spend, core.budget = goal - core.retired, budget - core.spent, budget
        _consume(system, core, stream)
        core.retired, core.spent = goal - core.to_retire, budget - core.to_spend
        if stream.heatmap_bits:
            heat(system, stream, begin, stream.at)
    _settle(system, core)
    stream.ahead_ns += core.retired * stream.instruction_ns
    stream.stall_ns += (core.waited_paced_ns * core.slowness + core.waited_fixed_ns) * system.sample
    work = max(int(min(stream.ahead_ns + _ROUNDING, work_ns, np.ceil(time_ns * speed))), 1)
    stall = int(stream.stall_ns + _ROUNDING)
    stream.ahead_ns -= work
    stream.stall_ns -= stall
    if stream.window:
        end_turn(stream.window, work * slowness + stall)
    return work, stall, (core.waits * system.sample, core.bus_bytes * system.sample, core.memory_bytes * system.sample)


@kernel
def settle(core: Core) -> None:
    """End a suspended call where it stands."""
    _settle(core.system, core)
    core.suspended = False


@inlined
def _is_unfit(word: int) -> bool:
    """Judge the second word of a record."""
    size, kind = word & 0xFFFFFFFF, word >> 48 & 0xFF
    return (size == 0) | (size > MAX_REFERENCE_BYTES) | ((kind > MISCELLANEOUS) & (kind != PAUSE))


@kernel
def first_unfit(words: Words) -> int:
    """Return the index of a block's first record that is no reference or pause of a sound size, or their number."""
    count, unfit = len(words) // 2, 0
    for index in range(len(words)):  # every word and no branch, so that the compiler checks many at once
        unfit |= index & _is_unfit(words[index])
    for index in range(count * unfit):
        if _is_unfit(words[2 * index + 1]):
            return index
    return count
