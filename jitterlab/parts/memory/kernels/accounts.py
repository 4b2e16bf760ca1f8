"""Counting by owner, and the stack of requests that are yet to be served."""

from jitterlab.base.compiled import inlined
from jitterlab.parts.memory.kernels.layout import OWNER_SHIFT, Cache, System, Tally


@inlined
def tally(system: System, account: int, cache: Cache) -> Tally:
    """Return an account's counters for a cache's level."""
    return system.tallies[account * system.levels + cache.level]


@inlined
def hold(system: System, cache: Cache, state: int, lines: int) -> None:
    """Add to what a line's owner has in a cache, if that is a last-level one."""
    if cache.column >= 0:
        system.held[(state >> OWNER_SHIFT) * system.columns + cache.column] += lines


@inlined
def push(system: System, cache: Cache | None, address: int, size: int, kind: int, state: int, role: int) -> None:
    """Make a request the next to be served. No cache is main memory."""
    request = system.stack[system.depth]
    request.cache, request.address, request.size = cache, address, size
    request.kind, request.state, request.role = kind, state, role
    system.depth += 1
