"""What a recording says about the lengths of its events, as counts in intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.analysis.observed import places_by_order
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.recordings.recording import Recording

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_NEAR_ZERO = 1e-6  # stands for an edge at 0 ns, which has no logarithm
_MOST_BLOCKS = 256
_FEWEST_EVENTS_A_BLOCK = 2
_TOOLS_THAT_ROUND_DOWN = ("cyclictest", "hwlat")


class Cells(NamedTuple):
    """Counts between rising `edges`. The first edge is the threshold, and the last cell has no end.

    Where the events' order is known, `blocks` has the same counts by [block of that order, cell].
    """

    edges: Floats
    counts: Floats
    blocks: Floats | None = None
    correlated: bool = False  # whether the blocks differ by more than chance

    @property
    def centres(self) -> Floats:
        """A typical length for each cell."""
        return np.append((self.edges[:-1] + self.edges[1:]) / 2, self.edges[-1])


@dataclass(frozen=True)
class BinnedLengths:
    """`counts[i]` lengths lie in [`lows[i]`, `highs[i]`). These rise and do not overlap; an overflow ends at inf.

    Nothing below `floor` could have been recorded. `step` is that of the clock, and None for a histogram.
    """

    lows: Floats
    highs: Floats
    counts: Integers
    floor: float
    threshold: int  # the floor as the tool states it, or else the shortest length
    step: float | None
    floor_from_data: bool
    in_order: Integers | None = None  # each event's length, in the order in which they came

    @property
    def total(self) -> int:
        """The number of events."""
        return int(self.counts.sum())

    @property
    def overflows(self) -> int:
        """The number of events of which only a lower bound is known."""
        return int(self.counts[np.isinf(self.highs)].sum())

    @property
    def floor_is_an_event(self) -> bool:
        """Whether one event's exact length is the floor, and not the edge of a bucket or of a shared tick."""
        return self.floor_from_data and self.step == 1 and bool(self.counts[:3].max() == 1)

    @classmethod
    def of_events(cls, durations: Integers, threshold: int | None, *, rounded_down: bool = False) -> "BinnedLengths":
        """Let each length stand for all that the clock would have rounded to it. They are given in order of time."""
        values, counts = np.unique(durations, return_counts=True)
        step = _clock_step(values, counts)
        from_data = bool(threshold is None or threshold > values[0])
        if threshold is None or from_data:
            threshold = int(values[0])
        ticks = np.flatnonzero(np.diff(values, prepend=-np.inf) > step / 2)
        lows = values[ticks] - (0.0 if rounded_down else step / 2)
        lows, highs = np.maximum(lows, _NEAR_ZERO), np.minimum(lows + step, np.append(lows[1:], np.inf))
        floor = max(lows[0] - (values[0] - threshold) // step * step, _NEAR_ZERO)
        steps = np.diff(durations)
        in_order = durations if (steps > 0).any() and (steps < 0).any() else None  # a sorted list has lost its order
        return cls(lows, highs, np.add.reduceat(counts, ticks), floor, threshold, step, from_data, in_order)

    @classmethod
    def of_buckets(cls, lows: Floats, highs: Floats, counts: Integers, threshold: int | None) -> "BinnedLengths":
        """Pool the buckets of all CPUs, and join those that overlap."""
        order = np.flatnonzero(counts)[np.argsort(lows[counts > 0], kind="stable")]
        lows, highs = lows[order], np.maximum.accumulate(highs[order])
        firsts = np.flatnonzero(np.append(True, lows[1:] >= highs[:-1]))
        lows, highs = lows[firsts], np.maximum.reduceat(highs, firsts)
        from_data = bool(threshold is None or threshold >= highs[0])
        start = int(lows[0]) if threshold is None or from_data else threshold
        floor = max(float(start), _NEAR_ZERO)
        pooled = np.add.reduceat(counts[order], firsts)
        return cls(np.maximum(lows, floor), highs, pooled, floor, start, None, from_data and start > 0)

    def cells(self) -> Cells:
        """Group the lengths into about 200 cells: narrow where events are dense, and fine in both tails.

        A fit then costs the same for a million events as for a thousand, and loses almost no precision.
        """
        ends = np.where(np.isinf(self.highs), self.lows, self.highs)
        wanted = self._wanted_edges(ends).clip(self.floor, ends[-1] if self.overflows else 1e18)
        within = (np.searchsorted(self.lows, wanted, side="right") - 1).clip(0)
        lows, highs = self.lows[within], self.highs[within]
        splits = (lows < wanted) & (wanted < highs)
        edges = np.append(self.floor, np.where(splits, np.where(wanted - lows < highs - wanted, lows, highs), wanted))
        if len(self.lows) <= 100 and self.total > 3 * len(self.lows):
            edges = np.concatenate([edges, self.lows, ends])
        edges = np.unique(edges)
        edges = edges[np.append(np.diff(edges) > 1e-12 * edges[1:], True)]
        places = (np.searchsorted(edges, (self.lows + ends) / 2, side="right") - 1).clip(0)
        counts = np.bincount(places, self.counts, len(edges)).astype(float)
        counts[places[0]] -= self.floor_from_data  # the event that set the floor says nothing more
        return Cells(edges, counts, self._by_block(edges))

    def _by_block(self, edges: Floats) -> Floats | None:
        blocks = min(self.total // _FEWEST_EVENTS_A_BLOCK, _MOST_BLOCKS)
        if self.in_order is None or blocks < 2:
            return None
        places = (np.searchsorted(edges, self.in_order, side="right") - 1).clip(0)
        places += np.arange(self.total) * blocks // self.total * len(edges)
        return np.bincount(places, minlength=blocks * len(edges)).reshape(blocks, -1).astype(float)

    def _wanted_edges(self, ends: Floats) -> Floats:
        """Place edges between events, never at one, and go on past both extremes.

        Otherwise the cells would show the data's own extremes more sharply than a bootstrap sample's, and
        the test would reject true families too often.
        """
        reached = np.cumsum(self.counts) / self.total
        between = np.log(np.append((ends[:-1] + self.lows[1:]) / 2, ends[-1]))
        rare = 4.0 ** -np.arange(3, np.log(self.total) / np.log(4))
        lower, middle, upper = (
            between[np.searchsorted(reached, shares)]
            for shares in (np.append(rare[::-1], 1 / 16), np.arange(1, 16) / 16, np.append(15 / 16, 1 - rare))
        )
        shortest, longest = np.log([max(self.lows[0], ends[0] / 2), ends[-1]])
        beyond = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 9]) / np.log(self.total + 1)
        below = shortest - beyond * max(middle[3] - shortest, 0)
        above = longest + beyond * max(longest - middle[-4], 0)
        logs = [
            below,
            _subdivided(np.append(below[0], lower), 5),
            _subdivided(middle, 8),
            _subdivided(np.append(upper, above[0]), 5),
            above,
            np.linspace(below[0], above[0], 48),
        ]
        return np.exp(np.concatenate(logs))


def _subdivided(knots: Floats, parts: int) -> Floats:
    return np.linspace(knots[:-1], knots[1:], parts + 1).ravel()


def _clock_step(values: Integers, counts: Integers) -> float:
    """Return the step of the clock, or of the unit, in which these distinct lengths were taken."""
    if len(values) < 3:
        return 1.0
    gaps = np.diff(values)
    if (exact := np.gcd.reduce(gaps)) > 1:
        return float(exact)
    # A step that is no whole number of nanoseconds shows as frequent values, each rounded up or down.
    frequent = np.diff(values[counts >= 3])
    apart = frequent[frequent > 1]
    if len(apart) < 5 or (step := float(np.median(apart))) < 8:
        return 1.0
    multiples = np.round(gaps / step)
    on_grid = np.abs(gaps - multiples * step) <= 1 + multiples
    return step if on_grid[multiples <= 2].all() else 1.0


def lengths_of(recording: Recording, source: str | None = None) -> BinnedLengths:
    """Return the lengths of whole detours, or of one source's part in each."""
    if source is not None and source not in recording.sources:
        hint = suggest(source, recording.sources, "sources")
        if not recording.sources:
            hint = "It names none: leave the source out, or record with jitterlab measure --attribute."
        raise InputError(f"{recording.name} has no source {shown(source)}. {hint}")
    events, histogram = recording.events, recording.histogram
    # Tools for wake-up latency report every wake-up.
    threshold = (recording.threshold_ns or 0) if recording.quantity == "wakeup" else recording.threshold_ns
    if events is not None and len(durations := events_of(recording, source).durations):
        rounded_down = recording.format.startswith(_TOOLS_THAT_ROUND_DOWN)
        return BinnedLengths.of_events(durations, threshold, rounded_down=rounded_down)
    if source is None and histogram is not None and histogram["count"].any():
        lows, highs = (histogram[name].to_numpy(float, na_value=np.inf) for name in ("low_ns", "high_ns"))
        return BinnedLengths.of_buckets(lows, highs, histogram["count"].to_numpy(np.int64), threshold)
    if events is None and histogram is None:
        held = "synchronisation calls" if recording.sync is not None else "totals"
        raise InputError(f"{recording.name} has only {held}, so there is nothing to fit. Give events or a histogram.")
    raise InputError(f"{recording.name} has no events to fit. Record for longer, or lower the threshold.")


class Occurrences(NamedTuple):
    """The events of one source, in order of time. `starts` is None where they are unknown."""

    cpus: Integers
    starts: Integers | None
    durations: Integers


def events_of(recording: Recording, source: str | None) -> Occurrences:
    """Return a source's events, with its pieces of one detour joined. None stands for all sources together."""
    events = recording.events
    assert events is not None
    if source is not None:
        events = events[events["source"] == source]
    own = Recording(events=events, quantity=recording.quantity).detours()
    order = own["start_ns"].to_numpy() if recording.timed else places_by_order(own)
    own = own.iloc[np.argsort(order, kind="stable")]
    if recording.quantity == "stolen":  # FTQ and FWQ list the quanta that lost nothing too
        own = own[own["duration_ns"] > 0]
    starts = own["start_ns"].to_numpy(np.int64) if recording.timed else None
    return Occurrences(own["cpu"].to_numpy(np.int64), starts, own["duration_ns"].to_numpy(np.int64))
