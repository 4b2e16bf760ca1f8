"""What the recordings behind some noise can say about it, on so many cores."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.units import counted
from jitterlab.noise.cpu_mapping import copies, housekeeping_on
from jitterlab.noise.halves import BLOCKS
from jitterlab.noise.node import whole_detours
from jitterlab.noise.packing import Packed, Packing
from jitterlab.noise.primitives import Clusters, Primitive, Ticks, Traces, Track
from jitterlab.recordings.figures import watched_ns

Floats = NDArray[np.float64]
_FINE_BLOCKS = 32
TAIL = 10  # the longest detours, which stand for those that were not seen


def is_sample(primitive: Primitive) -> bool:
    """Tell whether a primitive is a sample of a machine's noise, rather than a full description of it."""
    if isinstance(primitive, Clusters):
        return primitive.places is not None
    return isinstance(primitive, Traces) and primitive.is_sample


def _is_fixed(source: Packed) -> bool:
    """Tell whether a source's detours are the same in every replication."""
    if isinstance(primitive := source.item.primitive, Ticks):
        return primitive.offset is not None and primitive.sizes.mean == primitive.sizes.reach
    return isinstance(primitive, Traces) and primitive.offsets is not None


class Sample:
    """The recorded part of a scenario's noise. It is false if there is none."""

    def __init__(self, packing: Packing, cores: int, node_cores: int) -> None:
        self._packing, self._cores, self._node_cores = packing, cores, node_cores
        self._sources = [source for source in packing.sources if is_sample(source.item.primitive)]
        self._items = [
            item
            for item in packing.placed
            if is_sample(item.primitive) and (item.mask is None or item.mask[:cores].any())
        ]
        self._replays = [item for item in self._items if isinstance(item.primitive, Traces)]
        self._traces = [item.primitive for item in self._items if isinstance(item.primitive, Traces)]
        self._by_source = [item.recordings for item in self._items if item.recordings]
        self.recordings = [each for own in self._by_source for each in own]
        # One source's recordings say nothing of another's noise, so the shortest sets what can be known.
        self.cpu_time_ns, self.cpus = min(
            (
                (sum(watched_ns(each) or 0 for each in own), sum(len(each.cpus) for each in own))
                for own in self._by_source
            ),
            default=(0, 0),
        )
        self._longest_span = min((max(each.span_ns or 0 for each in own) for own in self._by_source), default=0)

    def __bool__(self) -> bool:
        return bool(self.recordings)

    @property
    def is_aligned(self) -> bool:
        """Whether all cores meet the same recorded detours."""
        return all(item.aligned for item in self._items)

    @property
    def has_housekeeping(self) -> bool:
        """Whether a recording has a housekeeping CPU."""
        return any(node.housekeeping for traces in self._traces for node in traces.nodes)

    def windows(self, runtime_ns: float) -> float:
        """Return how many runs of this length fit in the recorded CPU time without overlap."""
        return max(self.cpu_time_ns / self._cores, self._longest_span * self.is_aligned) / max(runtime_ns, 1)

    def runs_to_cover(self, runtime_ns: float) -> float:
        """Return how many runs of this length meet the whole length of every recorded CPU once."""
        nodes, runs = math.ceil(self._cores / self._node_cores), self.windows(runtime_ns)
        for own in self._by_source:
            # However long a run is, a node meets one recording in it, and a core one CPU.
            turns = max(len(own) / nodes, sum(len(each.cpus) for each in own) / self._cores)
            runs = max(runs, turns * max(max(each.span_ns or 0 for each in own) / max(runtime_ns, 1), 1))
        return runs

    @property
    def units(self) -> tuple[int, float]:
        """How many recordings or CPUs stand in for some that were not recorded, and the weight of that doubt."""
        if not self._traces:
            return 0, 0
        nodes = self._traces[0].nodes
        if len(nodes) > 1:
            return len(nodes), max(1 - len(nodes) / math.ceil(self._cores / self._node_cores), 0) ** 0.5
        cpus, recordings = len(nodes[0].tracks), self._replays[0].recordings
        stated = recordings[0].details.get("node_cpus") if recordings else None
        is_whole = cpus >= min(self._node_cores, stated or self._node_cores)
        return cpus - len(housekeeping_on(nodes[0], self._node_cores)), float(not is_whole)

    def _cores_on(self, source: Packed) -> Floats:
        """Return how many cores meet each of a source's tracks, on average."""
        primitive, mask, width = source.item.primitive, source.item.mask, self._node_cores
        cores = float(self._cores if mask is None else np.resize(mask, self._cores).sum())
        if not isinstance(primitive, Traces):
            return np.full(max(source.tracks.stop - source.tracks.start, 1), cores)
        in_use = mask if mask is not None and len(mask) == width <= self._cores and mask.any() else None
        shares = [copies(node, width, in_use) for node in primitive.nodes]
        return np.concatenate([own / own.sum() * cores / len(shares) for own in shares])

    @cached_property
    def mean_share(self) -> float:
        """The part of all cores' time that detours take in the long run, recorded or not."""
        return self._share(self._packing.sources)

    @property
    def random_share(self) -> float:
        """The same for the detours that a run meets by chance."""
        return self._share([source for source in self._packing.sources if not _is_fixed(source)])

    def _share(self, sources: list[Packed]) -> float:
        total = 0.0
        for source in sources:
            own = self._packing.arrays.tracks["share"][source.tracks]
            total += float(np.sum((own if len(own) else source.load.share) * self._cores_on(source)))
        return total / self._cores

    def _tracks(self, source: Packed) -> Iterator[tuple[Track, int]]:
        arrays = self._packing.arrays
        for row in arrays.tracks[source.tracks]:
            events = arrays.events[row["first"] : row["first"] + row["count"]]
            yield Track(events["start"], events["duration"], events["account"]), int(row["span"])

    def _by_block(self, source: Packed) -> Floats:
        """Return the share of each track in each of the fine blocks."""
        if isinstance(primitive := source.item.primitive, Clusters):
            assert primitive.places is not None
            shares = _FINE_BLOCKS * self._packing.arrays.tracks["share"][source.tracks]
            return np.bincount((primitive.places * _FINE_BLOCKS).astype(int), shares, _FINE_BLOCKS)[np.newaxis].astype(
                float
            )
        rows = []
        for track, span in self._tracks(source):
            blocks = np.minimum(track.starts // max(span // _FINE_BLOCKS, 1), _FINE_BLOCKS - 1)
            rows.append(np.bincount(blocks, track.durations, _FINE_BLOCKS) * _FINE_BLOCKS / span)
        return np.array(rows)

    @cached_property
    def block_shares(self) -> tuple[Floats, float]:
        """The part of all cores' time taken in each of 32 blocks, and how much more a half can take from one core."""
        mean, worst = np.zeros(_FINE_BLOCKS), 0.0
        for source in self._sources:
            shares = self._by_block(source)
            mean += self._cores_on(source)[: len(shares)] @ shares / self._cores
            coarse = np.sort(shares.reshape(len(shares), BLOCKS, -1).mean(axis=2))
            worst += coarse[:, BLOCKS // 2 :].mean(axis=1).max() - source.load.share
        return mean, worst

    @cached_property
    def longest(self) -> Floats:
        """The slowdown from each of the costliest recorded detours, if each held up all cores. Largest first."""
        costs = [np.zeros(TAIL + 1)]
        for source in self._sources:
            primitive, cores = source.item.primitive, self._cores_on(source)
            if isinstance(primitive, Traces) and primitive.node_wide:  # its first CPU stands for the node
                sizes = [len(node.tracks) for node in primitive.nodes]
                nodes = math.ceil(self._cores / self._node_cores)
                cores = np.concatenate([np.eye(1, size)[0] for size in sizes]) * nodes / len(sizes)
            if source.item.aligned:
                cores = np.minimum(cores, 1)
            if isinstance(primitive, Clusters):
                costs.append(self._packing.arrays.tracks["share"][source.tracks] * cores)
                continue
            for (track, span), count in zip(self._tracks(source), cores, strict=True):
                costs.append(_largest(whole_detours(track)[0].durations) * count / span)
        return _largest(np.concatenate(costs))

    def describe(self) -> str | None:
        """Say in a line how the recorded CPUs became cores."""
        if not self._traces:
            return None
        nodes, width, first = self._traces[0].nodes, self._node_cores, self._traces[0].nodes[0]
        node = f"a node of {counted(width, 'core')}"
        once = housekeeping_on(nodes[0], width)
        if len(nodes) > 1:
            how = f"Each simulated node of {counted(width, 'core')} replays one of the {len(nodes):,} recordings"
        elif len(first.cpus) == width:
            how = f"Each core of {node} replays its own recorded CPU"
        elif len(first.cpus) > width:
            how = f"The {len(first.cpus):,} recorded CPUs take turns on {node}"
        else:
            how = f"Copies of {counted(len(first.cpus), 'recorded CPU')} fill {node}"
        single = []
        if len(nodes) == 1 and once:
            single.append(f"the housekeeping CPU {', '.join(str(first.cpus[cpu]) for cpu in once)}")
        elif any(housekeeping_on(each, width) for each in nodes):
            single.append("a housekeeping CPU")
        if any(traces.node_wide for traces in self._traces):
            single.append("detours that hit all CPUs together")
        if single and any(len(each.tracks) != width for each in nodes):
            how += f", with {' and '.join(single)} once a node"
        if (mask := self._replays[0].mask) is not None and not mask.all():
            how += f"; only {counted(int(mask.sum()), 'core')} of {len(mask):,} can meet them"
        if self._replays[0].aligned:
            how += "; aligned, every core gets the noisiest CPU's detours"
        if not all(each.timed for each in self.recordings):
            how += "; without start times, each CPU's detours come at random"
        return f"{how}."


def _largest(values: NDArray[np.int64] | Floats) -> Floats:
    top = values if len(values) <= TAIL + 1 else np.partition(values, -TAIL - 1)[-TAIL - 1 :]
    return np.sort(top)[::-1].astype(float)
