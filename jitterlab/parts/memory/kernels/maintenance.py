"""What happens between references: starting a stream, flushing, and bringing back lost lines."""

from typing import Any

from numpy.typing import NDArray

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
    REFERENCE_BYTES,
    SHARED,
    SHARED_PAGE,
    cache_at,
    core_at,
    places_at,
    regions_at,
    stream_at,
    system_at,
)
from jitterlab.parts.memory.kernels.misses import access, drain
from jitterlab.parts.memory.kernels.pointers import states_at, words_at
from jitterlab.parts.memory.kernels.sets import discard, find, victim
from jitterlab.workloads.generator import begin
from jitterlab.workloads.references import READ


@kernel
def begin_stream(stream_address: int, shared_key: int, key: int, number: int, alignment: int) -> None:
    """Place the regions of a thread's stream, the `number`th that it has opened, and leave its buffer empty."""
    stream = stream_at(stream_address)
    regions, places = regions_at(stream.regions, stream.region_count), places_at(stream.places, stream.region_count)
    begin(stream.cursor, regions, places, (shared_key, key, fold(key, number)), alignment)
    stream.at = stream.end = stream.buffer + stream.room * REFERENCE_BYTES


@kernel
def flush(core_address: int, cache_address: int, slots: NDArray[Any], invalidate: bool) -> tuple[int, int]:
    """Write back the dirty lines among these slots, in their order. Return the bytes on the bus, and to memory."""
    core, cache = core_at(core_address), cache_at(cache_address)
    system, states = system_at(core.system), states_at(cache.states)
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
def bring_back(core_address: int, cache_address: int, privilege: int) -> tuple[int, int]:
    """Prefetch the lines that a privilege level lost, but not over active ones of the other, which is running."""
    core, cache = core_at(core_address), cache_at(cache_address)
    system, lost, count = system_at(core.system), words_at(core.lost), core.lost_counts[privilege]
    core.bus_bytes = core.memory_bytes = core.lost_counts[privilege] = 0
    active, running = cache.clock - core.active, core.account
    for number in range(max(count - ACTIVE, 0), count):
        at = 2 * (privilege * ACTIVE + number % ACTIVE)
        line, state = lost[at], lost[at + 1] & ~(DIRTY | SHARED)
        home = cache_at(cache.partner) if cache.partner and state & (PRIVILEGED | SHARED_PAGE) == PRIVILEGED else cache
        slot = victim(home, line)
        old = states_at(home.states)[slot]
        is_wanted = old and (old ^ state) & PRIVILEGED and words_at(home.stamps)[slot] > active
        if not is_wanted and find(home, line) < 0:
            system.prefetches += 1
            core.account = state // PRIVILEGED
            access(core, cache_address, line << cache.shift, cache.line, READ, state, PREFETCH)
    core.account = running
    return core.bus_bytes, core.memory_bytes
