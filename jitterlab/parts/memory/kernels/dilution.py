"""SLICC's monitor, which stops a core at the fetch miss that makes its thread better off elsewhere."""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import stay_apart
from jitterlab.parts.memory.kernels.layout import RECENT_MISSES, Core, Monitor
from jitterlab.parts.memory.kernels.sets import find
from jitterlab.workloads.references import FETCH

ANY_TEAM, NO_TEAM = -1, -2  # whom a core welcomes when it is idle, and when its queue is full


@inlined
def _is_diluted(core: Core, monitor: Monitor) -> bool:
    """Note a miss, and tell whether the cache is full and the window holds enough of them."""
    now, ring = core.fetches + core.hits[FETCH], monitor.missed_at
    ring[monitor.misses % monitor.dilution] = now
    monitor.misses += 1
    if monitor.misses < max(monitor.dilution, monitor.matched) or core.fetch_misses < monitor.full_at:
        return False
    return bool(now - ring[monitor.misses % monitor.dilution] < monitor.window)


@inlined
def _holds_latest_misses(other: Core, core: Core, count: int) -> bool:
    cache = other.entries[FETCH]
    for miss in range(core.fetch_misses - count, core.fetch_misses):
        if find(cache, core.recent_misses[miss & (RECENT_MISSES - 1)]) < 0:
            return False
    return True


@kernel
def note_miss(core: Core, monitor: Monitor) -> None:
    """Raise the core's alarm if it is diluted and another would take its thread. Mark those that hold its code."""
    stay_apart()
    system = core.system
    if core.alarm or not _is_diluted(core, monitor):
        return
    for number in range(system.core_count):
        other, welcome = system.cores[number], monitor.welcomes[number]
        is_open = other.entries[FETCH].first_core != core.entries[FETCH].first_core and welcome in (
            ANY_TEAM,
            monitor.team,
        )
        holds = is_open and _holds_latest_misses(other, core, monitor.matched)
        monitor.holders[number] = holds
        core.alarm |= holds or (is_open and welcome == ANY_TEAM)
