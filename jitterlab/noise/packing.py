"""Lay primitives out as the flat arrays that the kernels read."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.distributions import Reduced
from jitterlab.base.sampling import COMPONENT
from jitterlab.noise import emitters
from jitterlab.noise.halves import BLOCKS, WHOLE
from jitterlab.noise.primitives import Arrivals, Clusters, Delay, Primitive, Ticks, Traces, Track
from jitterlab.noise.timeline import MAX_LANES
from jitterlab.recordings.known_sources import UNATTRIBUTED
from jitterlab.recordings.recording import Recording

_WARM_UP_DETOURS = 1000  # bounds the cost of warming up under very heavy tails


class Placed(NamedTuple):
    """A primitive with its place in a scenario."""

    primitive: Primitive
    stream: str
    accounts: Sequence[int]  # for each of its names
    aligned: bool
    mask: NDArray[np.bool_] | None
    recordings: Sequence[Recording] = ()  # of its source, if it is that one's first primitive


class Load(NamedTuple):
    """What one emitter takes from a core."""

    rate_hz: float
    share: float  # of its time, on the core that loses most
    reach: float  # how long one of its detours can last
    bounded: bool  # whether none lasts longer


class Packed(NamedTuple):
    """A source of detours in the arrays."""

    item: Placed
    load: Load
    tracks: slice  # its rows there, if it replays recordings or clusters


class _Pool:
    """Arrays of one type that will be joined into one."""

    def __init__(self, dtype: Any) -> None:
        self._pieces = [np.empty(0, dtype)]
        self.size = 0

    def add(self, piece: NDArray[Any]) -> int:
        self._pieces.append(piece)
        self.size += len(piece)
        return self.size - len(piece)

    def joined(self) -> NDArray[Any]:
        return self._pieces[1] if len(self._pieces) == 2 else np.concatenate(self._pieces)


class Packing:
    """The arrays for a set of primitives. Only the keys differ between replications."""

    def __init__(self, placed: Sequence[Placed], node_width: int, omit: Collection[int] = ()) -> None:
        """Pack all but the accounts in `omit`."""
        self._omit = list(omit)
        self.placed = [item for item in placed if not all(account in omit for account in item.accounts)]
        self._components, self._tracks = _Pool(COMPONENT), _Pool(emitters.TRACK)
        self._events, self._index = _Pool(emitters.EVENT), _Pool(np.int64)
        masks: list[NDArray[np.bool_]] = []
        self.delay_means: list[float] = []
        detours, delays = [], []
        for item in self.placed:
            row: Any = np.zeros((), emitters.EMITTER)
            row["account"], row["aligned"] = item.accounts[0], item.aligned
            row["blocks"] = WHOLE
            row["first_mask"] = -1 if item.mask is None else len(masks)
            masks += [] if item.mask is None else [item.mask]
            if isinstance(item.primitive, Delay):
                row["kind"] = emitters.DELAY
                self._add_sizes(row, item.primitive.sizes)
                self.delay_means.append(item.primitive.sizes.mean)
                delays.append((item.stream, row))
                continue
            first_track = self._tracks.size
            if (load := self._add_detours(row, item)).share:
                detours.append((Packed(item, load, slice(first_track, self._tracks.size)), row))
        detours.sort(key=lambda entry: (-entry[0].load.rate_hz, entry[0].item.stream))
        self.sources = [source for source, _ in detours]  # in the order of `arrays.detours`
        self.delay_streams = [stream for stream, _ in delays]
        self.arrays = emitters.Emitters(
            detours=np.array([row for _, row in detours], emitters.EMITTER),
            lane_ends=_lane_ends([source.load.rate_hz for source in self.sources]),
            delays=np.array([row for _, row in delays], emitters.EMITTER),
            components=self._components.joined(),
            tracks=self._tracks.joined(),
            events=self._events.joined(),
            buckets=self._index.joined(),
            cpu_map=np.empty((0, 0, 2), np.int64),
            masks=np.array(masks, bool).reshape(len(masks), node_width),
            warm_up=_warm_up([source.load for source in self.sources]),
        )

    def _add_sizes(self, row: Any, sizes: Reduced) -> None:
        row["first"], row["count"] = self._components.add(sizes.components), len(sizes.components)

    def _add_detours(self, row: Any, item: Placed) -> Load:
        match item.primitive:
            case Ticks(period, offset, sizes):
                row["kind"], row["period"] = emitters.TICKS, period
                row["offset"] = -1 if offset is None else offset % period
                self._add_sizes(row, sizes)
                return Load(1e9 / period, sizes.mean / period, sizes.reach, _is_bounded(sizes))
            case Arrivals(rate_hz, sizes):
                row["kind"] = emitters.ARRIVALS
                set_blocks(row, rate_hz)
                self._add_sizes(row, sizes)
                return Load(rate_hz, rate_hz * sizes.mean / 1e9, sizes.reach, _is_bounded(sizes))
            case Traces():
                return self._add_traces(row, item.primitive, self._accounts(item, item.primitive.names))
        assert isinstance(item.primitive, Clusters)
        return self._add_clusters(row, item.primitive, self._accounts(item, item.primitive.names))

    def _accounts(self, item: Placed, names: list[str | None]) -> NDArray[np.int64]:
        """Return the account of each part of a `Track`, or -1 for those that are left out."""
        own = np.where(np.isin(item.accounts, self._omit), -1, item.accounts)
        on_the_way = own[names.index(UNATTRIBUTED)] if UNATTRIBUTED in names else -1
        return np.concatenate([own, np.where(own < 0, -1, on_the_way)])

    def _add_traces(self, row: Any, traces: Traces, accounts: NDArray[np.int64]) -> Load:
        table, longest, rate_hz = [], 0, 0.0
        for span, tracks, *_ in traces.nodes:
            for track in tracks:
                bits = (span // max(len(track.starts), 1)).bit_length()  # one or two events to a bucket
                events, buckets = np.empty(len(track.starts), emitters.EVENT), np.zeros((span >> bits) + 2, np.int64)
                columns = (np.require(column, np.int64, ["C", "W"]) for column in track)
                count, stolen, its_longest = _lay_out(Track(*columns), accounts, span, bits, events, buckets)
                table.append(
                    (self._events.add(events[:count]), count, span, 0, self._index.add(buckets), bits, stolen / span)
                )
                longest = max(longest, its_longest)
                rate_hz += 1e9 * count / span / len(tracks) / len(traces.nodes)
        row["kind"] = emitters.TRACES
        self._tracks.add(np.array(table, emitters.TRACK))
        return Load(rate_hz, max(share for *_, share in table), longest, True)

    def _add_clusters(self, row: Any, clusters: Clusters, accounts: NDArray[np.int64]) -> Load:
        track, firsts = clusters.track, clusters.firsts
        if not clusters.rate_hz:
            return Load(0, 0, 0, True)
        events = np.empty(len(track.starts), emitters.EVENT)
        own = accounts[track.parts]
        events["duration"], events["account"] = track.durations * (own >= 0), np.maximum(own, 0)
        table = np.zeros(len(firsts), emitters.TRACK)
        table["count"] = np.diff(firsts, append=len(events))
        table["block"] = 0 if clusters.places is None else clusters.places * BLOCKS
        table["share"] = np.add.reduceat(events["duration"], firsts) * (clusters.rate_hz / len(firsts) / 1e9)
        room = np.maximum.reduceat(track.starts, firsts) + table["count"]
        apart = np.repeat(np.cumsum(room) - room, table["count"])
        events["start"] = _distinct(track.starts + apart) - apart
        table["first"] = self._events.add(events) + firsts
        row["kind"], row["longest"] = emitters.CLUSTERS, events["start"].max()
        row["first"], row["count"] = self._tracks.add(table), len(table)
        set_blocks(row, clusters.rate_hz)
        rate_hz = clusters.rate_hz / len(firsts) * len(events)
        return Load(rate_hz, table["share"].sum(), events["duration"].max(), True)


@kernel
def _lay_out(
    track: Track,
    accounts: NDArray[np.int64],
    span: int,
    bits: int,
    events: NDArray[np.void],
    buckets: NDArray[np.int64],
) -> tuple[int, float, int]:
    """Fill in the events whose account is not -1, and the index. Return their count, sum and longest."""
    count, stolen, longest, previous = 0, 0.0, 0, -1
    for row in range(len(track.starts)):
        if accounts[track.parts[row]] >= 0:
            # As in `_distinct`, and all within the span.
            previous = max(min(track.starts[row], span - len(track.starts) + row), previous + 1)
            event = events[count]
            event.start, event.duration, event.account = previous, track.durations[row], accounts[track.parts[row]]
            count, stolen, longest = count + 1, stolen + event.duration, max(longest, event.duration)
            buckets[(min(previous, span) >> bits) + 1] = count
    for bucket in range(1, len(buckets)):
        buckets[bucket] = max(buckets[bucket], buckets[bucket - 1])
    return count, stolen, longest


def _is_bounded(sizes: Reduced) -> bool:
    return bool(sizes.components["maximum"].max() <= sizes.reach)


def _distinct(starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Move equal starts a nanosecond apart. They queue behind one another either way."""
    steps = np.arange(len(starts))
    return np.maximum.accumulate(starts - steps) + steps


def set_blocks(row: Any, rate_hz: float) -> None:
    """Give an emitter blocks of time that hold about one arrival each."""
    bits = min(max(round(math.log2(1e9 / rate_hz)), 0), 56) if rate_hz > 1e-12 else 56
    row["block_bits"], row["per_block"] = bits, rate_hz * 2**bits / 1e9
    row["empty_block"] = math.exp(-row["per_block"])


def _lane_ends(falling_rates: list[float]) -> NDArray[np.int64]:
    """Group sources into lanes. Each detour rescans its whole lane, so only rare sources share one."""
    weights, filled = np.sqrt(falling_rates), 0.0
    ends: list[int] = []
    for position, weight in enumerate(weights, 1):
        filled += weight
        lanes_left = MAX_LANES - len(ends)
        due = filled >= (filled + weights[position:].sum()) / lanes_left or len(weights) - position < lanes_left
        if position == len(weights) or (due and lanes_left > 1):
            ends.append(position)
            filled = 0.0
    return np.array(ends, np.int64)


def _warm_up(loads: list[Load]) -> int:
    """Return how far back detours can still matter at time zero: the longest one, and the queue's memory."""
    if not loads:
        return 0
    free = max(1 - sum(load.share for load in loads), 0.01)
    memory = 10 * sum(load.share * load.reach for load in loads) / free**2
    wanted = max(load.reach for load in loads) + memory
    affordable = 1e9 * _WARM_UP_DETOURS / sum(load.rate_hz for load in loads)
    certain = max(load.reach * load.bounded for load in loads)
    return int(min(max(min(wanted, affordable), certain), 2**60)) + 1
