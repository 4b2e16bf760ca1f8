"""Finding a line in a cache, and choosing the one that makes room. A slot is set x ways + way."""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import (
    LANES,
    least,
    lowest_bit,
    matches,
    remainder,
    shifted,
    stay_apart,
)
from jitterlab.base.streams import below, fold
from jitterlab.parts.memory.kernels.layout import ALIEN, EMPTY, PRIVILEGED, RANDOM, VALID, Cache

_SPARED = 2**62


@inlined
def set_of(cache: Cache, line: int) -> int:
    """Return the number of a line's set."""
    if cache.set_mask >= 0:
        return line & cache.set_mask
    if cache.frame_key:  # a tag is the whole line, so a page's frame shows only in its sets
        line ^= fold(cache.frame_key, shifted(line, cache.frame_shift)) << cache.frame_shift
    return int(remainder(line, cache.sets))


@kernel
def _find_among_many(cache: Cache, line: int, first: int) -> int:
    stay_apart()
    hint = line & cache.hint_mask
    slot: int = cache.hints[hint]
    if cache.tags[slot] == line:
        return slot
    slot, found = first + LANES, 0
    while not found and slot + LANES < first + cache.ways:
        slot += LANES
        found = matches(cache.tags, slot, line)
    if not found:
        return -1
    cache.hints[hint] = slot = slot + lowest_bit(found)
    return slot


@inlined
def find(cache: Cache, line: int) -> int:
    """Return the slot that holds a line, or -1. Tags read past the set's end cannot match."""
    first = set_of(cache, line) * cache.ways
    found = matches(cache.tags, first, line)
    if cache.ways > LANES:
        found |= matches(cache.tags, first + LANES, line) << LANES
        if cache.hint_mask and not found:
            return _find_among_many(cache, line, first)
    return first + lowest_bit(found) if found else -1


@inlined
def stamp(cache: Cache, slot: int) -> None:
    """Make a line the newest."""
    cache.clock += 1
    cache.stamps[slot] = cache.clock


@inlined
def discard(cache: Cache, slot: int) -> None:
    """Make a line invalid."""
    cache.tags[slot] = EMPTY
    cache.stamps[slot] = 0
    cache.states[slot] = 0


@kernel
def oldest_with(cache: Cache, first: int, flags: int, wanted: int) -> int:
    """Return a set's invalid slot, or its oldest whose `flags` are as `wanted`, or failing that its oldest."""
    stay_apart()
    stamps, states = cache.stamps, cache.states
    best, oldest = first, 2 * (_SPARED - 1)
    for slot in range(first, first + cache.ways):
        age = stamps[slot] + _SPARED * ((states[slot] != 0) & (states[slot] & flags != wanted))
        best, oldest = slot if age < oldest else best, min(age, oldest)
    return best


@inlined
def victim(cache: Cache, line: int) -> int:
    """Return the slot that a new line takes."""
    first = set_of(cache, line) * cache.ways
    if cache.lends:
        return oldest_with(cache, first, ALIEN, ALIEN)
    if cache.evict_first:
        return oldest_with(cache, first, VALID | PRIVILEGED, cache.evict_first)
    best, oldest = first, least(cache.stamps, first, cache.ways)
    slot, end = first + LANES, first + cache.ways
    while slot < end:
        age = least(cache.stamps, slot, end - slot)
        best, oldest = slot if age < oldest else best, min(age, oldest)
        slot += LANES
    if cache.replacement == RANDOM and oldest:
        cache.draws += 1
        return first + below(fold(cache.key, cache.draws), cache.ways)
    return best + int(lowest_bit(matches(cache.stamps, best, oldest)))
