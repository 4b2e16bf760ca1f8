"""A looping trace's reuse of lines in each cache, measured in one pass. Memory grows with its footprint alone.

A stack distance over the whole cache would miss conflicts, and the uses that the caches above keep to themselves.
So each cache is run as LRU behind those above it, and notes each use's window and its distance within its set.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.memory.analytic.curves import BINS, CODE, DATA, SEGMENTS, Floats, Shape
from jitterlab.parts.memory.analytic.repeats import USE, Sieve

_BINS_AN_OCTAVE = 2
_SHORTEST_SEGMENT = 1024  # references
OCTAVES = range(4, BINS // _BINS_AN_OCTAVE)  # the windows of 2^n references in which sets' lines are counted
_FIRST_OCTAVE, _END_OCTAVE, _MOST_COUNTED_SETS = OCTAVES.start, OCTAVES.stop, 1024
_TALLY = np.dtype([("window", np.int64), ("lines", np.int64)])
_SEEN = np.dtype([("line", np.uint64), ("used", np.int64), ("sent", np.int64)])
_WAY = np.dtype([("line", np.uint64), ("address", np.uint64), ("valid", np.bool_), ("dirty", np.bool_)], align=True)
_BIN = np.dtype(
    [
        ("windows", np.float64),  # the sum of those that are counted in `used` and `sent`
        ("used", np.float64),
        ("sent", np.float64),
        ("hidden", np.float64, 2),
        ("cold", np.float64, 2),
        ("misses", np.float64, 2),
        ("writebacks", np.float64),  # all in the first bin
        ("lines", np.float64),  # by octave rather than bin: the distinct lines sent to a set in a window, summed
        ("squares", np.float64),
    ]
)


class _Cache(NamedTuple):
    ways: NDArray[Any]  # by set, the newest first
    bins: NDArray[Any]  # by segment and bin
    hits: NDArray[np.float64]  # by segment, bin, sort and distance
    tallies: NDArray[Any]  # by octave, for some evenly spaced sets
    holds: NDArray[np.bool_]
    is_top: NDArray[np.bool_]
    shift: int
    step: int  # from one of those sets to the next


@inlined
def _find(seen: Any, line: Any) -> int:
    place = np.int64((line * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(24)) & (len(seen) - 1)
    while seen[place].used and seen[place].line != line:
        place = (place + 1) & (len(seen) - 1)
    return int(place)


@kernel
def _rehash(old: Any, new: Any) -> None:
    for entry in old:
        if entry.used:
            new[_find(new, entry.line)] = entry


@inlined
def _count(bins: Any, window: int) -> int:
    number = min(int(_BINS_AN_OCTAVE * np.log2(np.float32(max(window, 1)))), BINS - 1)
    bins[number].windows += max(window, 1)
    return number


@inlined
def _tally(tallies: Any, bins: Any, time: int, before: int) -> None:
    """Count a line in each window that it is new to."""
    for octave in range(_FIRST_OCTAVE, _END_OCTAVE):
        tally, window = tallies[octave], time >> octave
        if window == before >> octave:
            break
        tally.lines, tally.window = tally.lines + 1 if tally.window == window else 1, window
        bins[octave].lines += 1
        bins[octave].squares += 2 * tally.lines - 1


@kernel
def _observe(cache: _Cache, seen: Any, uses: Any, below: Any, lap_start: int, length: int) -> tuple[int, int]:
    """Pass uses through a cache into `below`. Return how many those are, and the new lines."""
    sets, ways = cache.ways.shape
    count = new = 0
    for use in uses:
        below[count] = use
        passed = below[count]
        count += 1
        if not cache.holds[use.sort]:
            continue
        segment = (use.time - 1 - lap_start) // length
        line, bins = use.address >> np.uint64(cache.shift), cache.bins[segment]
        entry = seen[_find(seen, line)]
        if not entry.used:
            entry.line, entry.sent, new = line, use.time, new + 1
            passed.is_first |= cache.is_top[use.sort]
        counts = entry.used > 0 and not passed.is_first
        hit = not use.reaches
        if use.reaches:
            number = np.int64(line % np.uint64(sets))
            if not lap_start and number % cache.step == 0:
                _tally(cache.tallies[number // cache.step], bins, use.time, entry.sent if entry.used else -1)
            row, distance = cache.ways[number], 0
            while distance < ways and not (row[distance].valid and row[distance].line == line):
                distance += 1
            hit = distance < ways
            found = row[min(distance, ways - 1)]
            was_dirty, victim = found.dirty, found.address
            for way in range(min(distance, ways - 1), 0, -1):
                row[way] = row[way - 1]
            row[0].line, row[0].address, row[0].valid = line, use.address, True
            row[0].dirty = use.is_write or (hit and was_dirty)
            if counts:
                k = _count(bins, use.time - entry.sent)
                bins[k].sent += 1
                if hit and not use.is_writeback:
                    cache.hits[segment, k, use.sort, distance] += 1
                elif not use.is_writeback:
                    bins[k].misses[use.sort] += 1
            entry.sent, passed.is_write, passed.reaches = use.time, False, not hit
            count -= use.is_writeback
            if was_dirty and not hit:
                sent = below[count]
                sent.address, sent.time, sent.sort, sent.is_first = victim, use.time, DATA, False
                sent.is_write = sent.is_writeback = sent.reaches = True
                count += 1
                bins[0].writebacks += 1
        if counts and not use.is_writeback:
            k = _count(bins, use.time - entry.used)
            bins[k].used += 1
            bins[k].hidden[use.sort] += not use.reaches
            bins[k].cold[use.sort] += hit
        if not (use.is_writeback and entry.used):
            entry.used = use.time
    return count, new


class Counts(NamedTuple):
    """What one cache saw of a trace."""

    bins: NDArray[Any]
    hits: Floats
    counted_sets: int
    dirty: float


class TraceCounts(NamedTuple):
    """What one pass over a trace found."""

    caches: list[Counts]
    instructions: Floats  # by segment
    references: NDArray[np.int64]
    has_fetches: bool


def _join_pairs(by_segment: NDArray[Any]) -> None:
    flat = by_segment.view(np.float64).reshape(SEGMENTS, -1)
    flat[: SEGMENTS // 2], flat[SEGMENTS // 2 :] = flat[::2] + flat[1::2], 0


class _Observer:
    """One cache, and when each line was last used."""

    def __init__(self, shape: Shape, served_above: set[int]) -> None:
        holds = np.isin((CODE, DATA), shape.sorts)
        is_top = holds & ~np.isin((CODE, DATA), list(served_above))
        ways, hits = np.zeros((shape.sets, shape.ways), _WAY), np.zeros((SEGMENTS, BINS, 2, shape.ways))
        counted = range(0, shape.sets, -(-shape.sets // _MOST_COUNTED_SETS) | 1)  # odd, to meet every place in a page
        bins, tallies = np.zeros((SEGMENTS, BINS), _BIN), np.zeros((len(counted), _END_OCTAVE), _TALLY)
        self.cache = _Cache(ways, bins, hits, tallies, holds, is_top, shape.line.bit_length() - 1, counted.step)
        self._seen, self._lines = np.zeros(1, _SEEN), 0

    def observe(self, uses: NDArray[Any], lap_start: int, length: int) -> NDArray[Any]:
        if len(self._seen) < 1.25 * (self._lines + len(uses)):
            old, self._seen = self._seen, np.zeros(2 ** (2 * (self._lines + len(uses))).bit_length(), _SEEN)
            _rehash(old, self._seen)
        below = np.empty(2 * len(uses), USE)
        count, new = _observe(self.cache, self._seen, uses, below, lap_start, length)
        self._lines += new
        return below[:count]

    def counts(self, segments: int) -> Counts:
        ways = self.cache.ways
        dirty = ways["dirty"].sum() / max(ways["valid"].sum(), 1)
        return Counts(self.cache.bins[:segments], self.cache.hits[:segments], len(self.cache.tallies), dirty)


class _Chain:
    """Caches, of which each gets what those before it pass on."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._sieve = Sieve(shapes)
        self._observers = [
            _Observer(shape, {sort for above in shapes[:number] for sort in above.sorts})
            for number, shape in enumerate(shapes)
        ]
        self._firsts: list[NDArray[Any]] = []  # the first use of each line

    def _through(self, uses: NDArray[Any], lap_start: int, length: int) -> None:
        for observer in self._observers:
            uses = observer.observe(uses, lap_start, length)
        if not lap_start and uses["is_first"].any():
            self._firsts.append(uses[uses["is_first"]])

    def add(self, block: NDArray[Any], time: int, length: int) -> None:
        for uses in self._sieve.sift(block, time, length):
            self._through(uses, 0, length)

    def by_segment(self) -> list[NDArray[Any]]:
        return [self._sieve.repeats, *(part for each in self._observers for part in (each.cache.bins, each.cache.hits))]

    def close(self, references: int, length: int) -> list[Counts]:
        self._through(self._sieve.rest(), 0, length)
        # Only the first uses differ in the next lap, and only other first uses can come between them and their last.
        for again in self._firsts:
            again["time"] += references
            again["is_first"], again["reaches"] = False, True
            self._through(again, references, length)
        for observer in self._observers:
            observer.cache.hits[:, 0, :, 0] += self._sieve.repeats * observer.cache.is_top
        return [observer.counts(-(-references // length)) for observer in self._observers]


def count_trace(blocks: Iterable[NDArray[Any]], shapes: Sequence[Shape]) -> TraceCounts:
    """Return the counts of each of the caches, which come nearest to the core first, and then of each TLB."""
    caches = [shape for shape in shapes if not shape.is_tlb]
    chains = [_Chain(caches), *(_Chain([shape]) for shape in shapes if shape.is_tlb)]
    references, length, instructions = 0, _SHORTEST_SEGMENT, np.zeros(SEGMENTS)
    for block in blocks:
        while references + len(block) > SEGMENTS * length:
            for counts in (instructions, *(part for chain in chains for part in chain.by_segment())):
                _join_pairs(counts)
            length *= 2
        for start in range(-(references % length), len(block), length):
            instructions[(references + start) // length] += block["instructions"][max(start, 0) : start + length].sum()
        for chain in chains:
            chain.add(block, references, length)
        references += len(block)
    counted = [counts for chain in chains for counts in chain.close(references, length)]
    sizes = np.diff(np.arange(0, references, length), append=references)
    has_fetches = bool(instructions.any())
    instructions = np.maximum(instructions[: len(sizes)], 1) if has_fetches else sizes.astype(float)
    return TraceCounts(counted, instructions, sizes, has_fetches)
