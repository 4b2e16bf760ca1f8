"""What happens between references: starting a stream, flushing, and bringing back lost lines."""

from jitterlab.base.compiled import kernel
from jitterlab.base.streams import fold
from jitterlab.parts.memory.kernels.accounts import hold
from jitterlab.parts.memory.kernels.eviction import write_back
from jitterlab.parts.memory.kernels.layout import (
    ACTIVE,
    DIRTY,
    NOBODY,
    PREFETCH,
    PRIVILEGED,
    SHARED,
    Cache,
    Core,
    Stream,
    Words,
)
from jitterlab.parts.memory.kernels.misses import access, drain, home_of
from jitterlab.parts.memory.kernels.sets import discard, find, victim
from jitterlab.workloads.generator import begin
from jitterlab.workloads.references import READ


@kernel
def begin_stream(stream: Stream, shared_key: int, key: int, number: int, alignment: int) -> None:
    """Place the regions of a thread's stream, the `number`th that it has opened, and leave its buffer empty."""
    begin(stream.cursor[0], stream.regions, stream.places, (shared_key, key, fold(key, number)), alignment)
    stream.at = stream.end = len(stream.buffer)


@kernel
def flush(core: Core, cache: Cache, slots: Words, invalidate: bool) -> tuple[int, int]:
    """Write back the dirty lines among these slots, in their order. Return the bytes on the bus, and to memory."""
    system, states = core.system, cache.states
    core.supplier, core.bus_bytes, core.memory_bytes = NOBODY, 0, 0
    for slot in slots:
        if states[slot] & DIRTY:
            write_back(system, cache, slot)
            drain(system, core)
        if invalidate and states[slot]:
            hold(system, cache, states[slot], -1)
            discard(cache, slot)
    return core.bus_bytes, core.memory_bytes


@kernel
def bring_back(core: Core, cache: Cache, privilege: int) -> tuple[int, int]:
    """Prefetch the lines that a privilege level lost, but not over active ones of the other, which is running."""
    system, lost, count = core.system, core.lost, core.lost_counts[privilege]
    core.bus_bytes = core.memory_bytes = core.lost_counts[privilege] = 0
    active, running = cache.clock - core.active, core.account
    for number in range(max(count - ACTIVE, 0), count):
        entry = lost[privilege * ACTIVE + number % ACTIVE]
        line, state = entry.key, entry.value & ~(DIRTY | SHARED)
        home = home_of(cache, state)
        slot = victim(home, line)
        old = home.states[slot]
        is_wanted = old and (old ^ state) & PRIVILEGED and home.stamps[slot] > active
        if not is_wanted and find(home, line) < 0:
            system.prefetches += 1
            core.account = state // PRIVILEGED
            access(core, cache, line << cache.shift, cache.line, READ, state, PREFETCH)
    core.account, system.queued = running, 0  # prefetchers act only on a stream's references
    return core.bus_bytes, core.memory_bytes
