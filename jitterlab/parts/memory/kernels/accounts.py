"""Counting by owner, and the stack of requests that are yet to be served."""

from typing import Any

from jitterlab.base.compiled import inlined
from jitterlab.parts.memory.kernels.layout import OWNER_SHIFT, REQUEST_BYTES, TALLY_BYTES, request_at, tally_at
from jitterlab.parts.memory.kernels.pointers import words_at


@inlined
def tally(system: Any, account: int, cache: Any) -> Any:
    """Return an account's counters for a cache's level."""
    return tally_at(system.tallies + (account * system.levels + cache.level) * TALLY_BYTES)


@inlined
def hold(system: Any, cache: Any, state: int, lines: int) -> None:
    """Add to what a line's owner has in a cache, if that is a last-level one."""
    if cache.column >= 0:
        words_at(system.held)[(state >> OWNER_SHIFT) * system.columns + cache.column] += lines


@inlined
def push(system: Any, cache: int, address: int, size: int, kind: int, state: int, role: int) -> None:
    """Make a request the next to be served. Cache 0 is main memory."""
    request = request_at(system.stack)
    request.cache, request.address, request.size = cache, address, size
    request.kind, request.state, request.role = kind, state, role
    system.stack += REQUEST_BYTES
