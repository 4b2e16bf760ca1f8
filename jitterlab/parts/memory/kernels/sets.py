"""Finding a line in a cache, and choosing the one that makes room. A slot is set x ways + way."""

from typing import Any

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.streams import below, fold
from jitterlab.parts.memory.kernels.layout import ALIEN, EMPTY, PRIVILEGED, RANDOM, VALID
from jitterlab.parts.memory.kernels.pointers import (
    LANES,
    least,
    lowest_bit,
    matches,
    remainder,
    states_at,
    stay_apart,
    words_at,
)

_SPARED = 2**62


@inlined
def set_of(cache: Any, line: int) -> int:
    """Return the number of a line's set."""
    return line & cache.set_mask if cache.set_mask >= 0 else remainder(line, cache.sets)  # type: ignore[no-any-return]


@kernel
def _find_among_many(cache: Any, line: int, first: int) -> int:
    stay_apart()
    hints, hint = words_at(cache.hints), line & cache.hint_mask
    if words_at(cache.tags)[hints[hint]] == line:
        return hints[hint]  # type: ignore[no-any-return]
    slot, found = first + LANES, 0
    while not found and slot + LANES < first + cache.ways:
        slot += LANES
        found = matches(cache.tags + 8 * slot, line)
    if not found:
        return -1
    hints[hint] = slot + lowest_bit(found)
    return hints[hint]  # type: ignore[no-any-return]


@inlined
def find(cache: Any, line: int) -> int:
    """Return the slot that holds a line, or -1. Tags read past the set's end cannot match."""
    first = set_of(cache, line) * cache.ways
    found = matches(cache.tags + 8 * first, line)
    if cache.ways > LANES:
        found |= matches(cache.tags + 8 * (first + LANES), line) << LANES
        if cache.hints and not found:
            return _find_among_many(cache, line, first)
    return first + lowest_bit(found) if found else -1


@inlined
def stamp(cache: Any, slot: int) -> None:
    """Make a line the newest."""
    cache.clock += 1
    words_at(cache.stamps)[slot] = cache.clock


@inlined
def discard(cache: Any, slot: int) -> None:
    """Make a line invalid."""
    words_at(cache.tags)[slot] = EMPTY
    words_at(cache.stamps)[slot] = 0
    states_at(cache.states)[slot] = 0


@kernel
def oldest_with(cache: Any, first: int, flags: int, wanted: int) -> int:
    """Return a set's invalid slot, or its oldest whose `flags` are as `wanted`, or failing that its oldest."""
    stay_apart()
    stamps, states = words_at(cache.stamps), states_at(cache.states)
    best, oldest = first, 2 * (_SPARED - 1)
    for slot in range(first, first + cache.ways):
        age = stamps[slot] + _SPARED * ((states[slot] != 0) & (states[slot] & flags != wanted))
        best, oldest = slot if age < oldest else best, min(age, oldest)
    return best


@inlined
def victim(cache: Any, line: int) -> int:
    """Return the slot that a new line takes."""
    first = set_of(cache, line) * cache.ways
    if cache.lends:
        return oldest_with(cache, first, ALIEN, ALIEN)
    if cache.evict_first:
        return oldest_with(cache, first, VALID | PRIVILEGED, cache.evict_first)
    best, oldest = first, least(cache.stamps + 8 * first, cache.ways)
    slot, end = first + LANES, first + cache.ways
    while slot < end:
        age = least(cache.stamps + 8 * slot, end - slot)
        best, oldest = slot if age < oldest else best, min(age, oldest)
        slot += LANES
    if cache.replacement == RANDOM and oldest:
        cache.draws += 1
        return first + below(fold(cache.key, cache.draws), cache.ways)  # type: ignore[no-any-return]
    return best + lowest_bit(matches(cache.stamps + 8 * best, oldest))  # type: ignore[no-any-return]
