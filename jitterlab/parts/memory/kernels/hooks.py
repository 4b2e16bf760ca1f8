"""Where a cache's replacement policy, prefetcher and partitions come in.

Hooks are compiled apart and called by address, so a new policy recompiles none of these kernels.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import stay_apart
from jitterlab.base.streams import below, fold
from jitterlab.parts.memory.kernels.layout import (
    BACKGROUND,
    DEMAND,
    ISSUED,
    QUEUED_PREFETCHES,
    RANDOM,
    Cache,
    CacheAccess,
    Core,
    Hooks,
    System,
)
from jitterlab.parts.memory.kernels.sets import set_of
from jitterlab.workloads.references import FETCH, READ, WRITE

ON_HIT, ON_FILL, VICTIM = range(3)  # places among a policy's `functions`
ON_ACCESS = 0  # and a prefetcher's


class NoSuchWay(Exception):
    """A policy chose a victim that the access may not take."""


@intrinsic  # type: ignore[untyped-decorator]
def _call_at(_: Any, address: Any, state: Any, access: Any) -> Any:
    """Call a compiled function, and pass on what it raises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, signature.args[1:]
        function = builder.inttoptr(arguments[0], convention.get_function_type(types.int64, kinds).as_pointer())
        status, result = convention.call_function(builder, function, types.int64, kinds, arguments[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, state, access), generate


@inlined
def _call(hooks: Hooks, function: int, access: CacheAccess) -> int:
    if not function:
        return 0
    hooks.is_running = True
    result: int = _call_at(function, hooks.state, access)
    hooks.is_running = False
    return result


@inlined
def _use_prefetched(system: System, core: Core, cache: Cache, slot: int) -> float:
    """Count a prefetch as useful, and return for how long its data is still on the way."""
    prefetched = cache.prefetched[slot]
    prefetched.is_unused = False
    cache.useful_prefetches += 1
    # Another core's clock may be behind that of the one which asked.
    left_ns = prefetched.latency_ns - max(core.now_ns - prefetched.issued_ns, 0.0) / system.sample
    if left_ns <= cache.paced_ns * core.slowness + cache.fixed_ns:
        return 0.0
    cache.late_prefetches += 1
    return left_ns


@kernel
def observe(system: System, core: Core, cache: Cache, line: int, slot: int, kind: int, state: int, role: int) -> float:
    """Show the hooks an access, which missed if it has no slot. Return its wait for a prefetch that is late."""
    stay_apart()
    access, late_ns = system.access, 0.0
    access.line, access.page, access.set = line, line >> cache.page_shift, set_of(cache, line)
    access.hit, access.way = slot >= 0, slot - access.set * cache.ways if slot >= 0 else -1
    access.core, access.task, access.privileged = core.number, (core.account >> 1) - 1, core.account & 1 != 0
    access.is_write, access.is_fetch, access.is_writeback = kind == WRITE, kind == FETCH, role == BACKGROUND
    access.is_prefetch, access.was_prefetched = role != DEMAND and role != BACKGROUND, False
    access.first_way, access.end_way = 0, cache.ways
    if cache.is_partitioned:
        access.first_way, access.end_way = core.partitions[2 * cache.level], core.partitions[2 * cache.level + 1]
    if cache.prefetcher and role != ISSUED and role != BACKGROUND:
        if slot >= 0 and cache.prefetched[slot].is_unused:
            access.was_prefetched, late_ns = True, _use_prefetched(system, core, cache, slot)
        wanted = cache.prefetcher.wanted
        wanted[0] = 0
        _call(cache.prefetcher, cache.prefetcher.functions[ON_ACCESS], access)
        for number in range(1, wanted[0] + 1):
            is_in_reach = cache.prefetcher.cross_pages or wanted[number] >> cache.page_shift == access.page
            if is_in_reach and system.queued < QUEUED_PREFETCHES:
                request = system.queue[system.queued]
                request.cache, request.address, request.state = cache, wanted[number] << cache.shift, state
                request.kind = FETCH if kind == FETCH else READ
                system.queued += 1
    if cache.policy and slot >= 0:
        _call(cache.policy, cache.policy.functions[ON_HIT], access)
    return late_ns


@kernel
def choose_slot(cache: Cache, access: CacheAccess) -> int:
    """Return the slot for the access just observed, or -1 if neither a policy nor a partition has a say."""
    stay_apart()
    policy, first = cache.policy, access.set * cache.ways
    if not policy and not cache.is_partitioned:
        return -1
    way, oldest = access.first_way, cache.stamps[first + access.first_way]
    for other in range(access.first_way + 1, access.end_way):
        age = cache.stamps[first + other]
        way, oldest = other if age < oldest else way, min(age, oldest)
    if policy:
        if oldest:  # so no way is empty
            access.way = way = _call(policy, policy.functions[VICTIM], access)
            if not access.first_way <= way < access.end_way:
                policy.is_running = True
                raise NoSuchWay
        access.way = way
        _call(policy, policy.functions[ON_FILL], access)
    elif cache.replacement == RANDOM and oldest:
        cache.draws += 1
        way = access.first_way + below(fold(cache.key, cache.draws), access.end_way - access.first_way)
    return first + way
