"""A scenario's noise sources, checked against its cores and ready for either engine."""

import copy
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, shown
from jitterlab.base.streams import Streams
from jitterlab.base.units import format_percent
from jitterlab.noise import delays as _delays  # noqa: F401  (registers its kind)
from jitterlab.noise.cpu_mapping import CpuMapper
from jitterlab.noise.emitters import Emitters
from jitterlab.noise.halves import WHOLE, Half
from jitterlab.noise.node import node_cpus
from jitterlab.noise.packing import Packed, Packing, Placed, set_blocks
from jitterlab.noise.primitives import (
    RECORDED_KINDS,
    CallDelay,
    Clusters,
    Delay,
    Node,
    Primitive,
    Traces,
)
from jitterlab.noise.sample import Sample, is_sample
from jitterlab.noise.sources import NoiseSource
from jitterlab.noise.throttle import Throttle
from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.kinds import SYNC_KINDS

KERNEL, THROTTLING, UNATTRIBUTED, PER_PHASE = "kernel", "throttling", "unattributed", "per-phase"


class OwnHandler(NamedTuple):
    """The `names` of the kernel's code that a `source` runs."""

    source: str
    names: tuple[str, ...]


class _Reach(NamedTuple):
    """What a source passes on to those that it reduces to."""

    aligned: bool = False
    mask: NDArray[np.bool_] | None = None
    handler: tuple[str, ...] | None = None


class NoiseModel:
    """The sources of a scenario, by `names`. A source's position there is its account."""

    def __init__(self, sources: Mapping[str, NoiseSource], cores: int, node_width: int | None = None) -> None:
        """Without a node's width, recordings give it, and a source's `cores` count over all nodes."""
        self.cores, self.sources = cores, sources
        self.names: list[str] = []
        self.origins: list[str | None] = []  # what each is called on its machine, if it is one cause of detours
        self.causes: list[str] = []  # how each takes its time: one of the four above, or of SYNC_KINDS
        self.handlers: list[OwnHandler | None] = []
        self.call_delays: list[Placed] = []
        self.recordings: list[Recording] = []
        self.warnings: list[str] = []
        self._node_width = node_width or cores
        self._placed: list[Placed] = []
        for name, source in sources.items():
            try:
                self._add(name, source, sources)
            except InputError as error:
                inner = error if isinstance(error, ConfigError) else ConfigError("", str(error))
                raise ConfigError(".".join(filter(None, (dotted("noise", name), inner.path))), inner.problem) from None
        self.node_cores = node_width or node_cpus(self.recordings)
        self._omit: list[int] = []
        self._pack()
        self._require_room()

    def _pack(self) -> None:
        self._packing = packing = Packing(self._placed, self._node_width, self._omit)
        self.sample = Sample(packing, self.cores, self.node_cores)
        self._use(Half())

    def _use(self, half: Half) -> None:
        """Make ready all that is the same in every replication."""
        self.part = half
        self._rows = self._packing.arrays.detours.copy()
        self._mappers: list[tuple[Placed, CpuMapper]] = []
        for row, (item, _, tracks) in zip(self._rows, self._packing.sources, strict=True):
            own = half if is_sample(item.primitive) else Half()
            row["blocks"] = own.blocks
            if isinstance(item.primitive, Traces):
                row["first"] = len(self._mappers)
                self._mappers.append((item, CpuMapper(item.primitive, tracks.start, self.node_cores, own)))
            elif own.blocks != WHOLE:  # half of the clusters that arrive are dropped
                if not (own.blocks >> self._packing.arrays.tracks["block"][tracks] & 1).any():
                    set_blocks(row, 0)  # or else the search for the next one would never end
                row["per_block"], row["empty_block"] = 2 * row["per_block"], row["empty_block"] ** 2

    def _add(self, name: str, source: NoiseSource, all_sources: Mapping[str, NoiseSource]) -> None:
        accounts: dict[str | None, int] = {}

        def account(part: str | None, is_one_cause: bool, handler: tuple[str, ...] | None) -> int:
            if part not in accounts:
                label = name if part is None else part
                if part is not None and (part in self.names or part in all_sources):
                    label = f"{name}/{part}"
                accounts[part] = len(self.names)
                self.names.append(label)
                self.handlers.append(None if handler is None else OwnHandler(name, handler))
                self.origins.append(part or (name if is_one_cause else None))
            return accounts[part]

        for stream, built_in, primitive, (aligned, mask, handler) in self._reduced(name, source, _Reach()):
            if isinstance(primitive, CallDelay):
                kind = RECORDED_KINDS[primitive.kind]
                number = account(f"{name}/{kind}", False, handler)
                self.origins[number] = None
                self.causes += [kind if kind in SYNC_KINDS else KERNEL] * (len(self.names) - len(self.causes))
                self.call_delays.append(Placed(primitive, f"{stream}\0{kind}", [number], aligned, mask))
                continue
            if isinstance(primitive, Traces) and primitive.offsets is not None and len(primitive.offsets) != self.cores:
                raise ConfigError(
                    "offsets", f"there are {len(primitive.offsets):,}. Give {self.cores:,}, one for each core."
                )
            recordings = built_in._recordings() if built_in else []
            is_one_cause = not (isinstance(primitive, Delay) or recordings or is_sample(primitive))
            parts = primitive.names if isinstance(primitive, Traces | Clusters) else [None]
            numbers = [account(part, is_one_cause, handler) for part in parts]
            self.causes += [_cause(primitive, built_in, origin) for origin in self.origins[len(self.causes) :]]
            self._placed.append(Placed(primitive, stream, numbers, aligned, mask, recordings))
            if built_in is not None:
                self.recordings += recordings
                self.warnings += built_in._warnings()

    def _reduced(
        self, stream: str, source: NoiseSource, outer: _Reach
    ) -> Iterator[tuple[str, NoiseSource | None, Primitive, _Reach]]:
        """Yield the primitives behind a source, each with its stream; the first comes with its source."""
        if not source.enabled:
            return
        mask = outer.mask
        if source.cores is not None:
            if source.cores[-1] >= self._node_width:
                raise ConfigError(
                    "cores", f"there is no core {source.cores[-1]}. Give numbers from 0 to {self._node_width - 1}."
                )
            own = np.zeros(self._node_width, bool)
            own[list(source.cores)] = True
            mask = own if mask is None else mask & own
        reach = _Reach(outer.aligned or source.aligned, mask, outer.handler or source.handler)
        primitives = source._primitives()
        if primitives is not None:
            for position, primitive in enumerate(primitives):
                yield stream, None if position else source, primitive, reach
            return
        simpler = source.reduce()
        for position, inner in enumerate(simpler if isinstance(simpler, list) else [simpler]):
            if not isinstance(inner, NoiseSource) or type(inner) is type(source):
                raise InputError(f"reduce() returned {shown(inner)}. Return built-in noise sources.")
            # A pattern that a plug-in has made is the noise itself, and no sample of a machine's.
            origins = [each.path or each.host for each in inner._recordings()] if inner.enabled else []
            is_made, its_stream = bool(origins) and not any(origins), f"{stream}\0{position}" if position else stream
            for name, first, primitive, its_reach in self._reduced(its_stream, inner, reach):
                yield name, first, _exact(primitive) if is_made else primitive, its_reach

    def _require_room(self) -> None:
        """Refuse noise that leaves a core no time, since work on it would never end."""
        sources = self._packing.sources
        cores = min(self.cores, self._node_width if any(source.item.mask is not None for source in sources) else 1)

        def shares_of(source: Packed) -> NDArray[np.float64]:
            return np.where(
                np.resize(True if source.item.mask is None else source.item.mask, cores), source.load.share, 0.0
            )

        totals = sum(map(shares_of, sources), np.zeros(cores))
        core = int(totals.argmax())
        self.worst_share = float(totals[core])
        if self.worst_share >= 1 - 1e-9:
            largest = max(sources, key=lambda source: shares_of(source)[core])
            raise ConfigError(
                dotted("noise", largest.item.stream.partition("\0")[0]),
                f"noise takes {format_percent(self.worst_share)} of core {core}, and this source "
                f"{format_percent(shares_of(largest)[core])}, so work there would never end. "
                "Make its detours shorter or rarer, and check their units.",
            )

    @property
    def in_kernel(self) -> list[bool]:
        """For each source, whether the kernel's references fill its time, which is fixed."""
        return [cause == KERNEL for cause in self.causes]

    @property
    def is_kernel_delay(self) -> list[bool]:
        """For each source, whether it runs as the kernel's instructions, as the delays of synchronisation calls do."""
        return [cause in SYNC_KINDS for cause in self.causes]

    @property
    def delaying(self) -> list[int]:
        """The sources that delay operations, rather than steal cores."""
        per_phase = [item for item in self._placed if isinstance(item.primitive, Delay)]
        return sorted({item.accounts[0] for item in (*per_phase, *self.call_delays)})

    @property
    def has_sync_delays(self) -> bool:
        """Whether synchronisation calls bear delays, which only the event engine can simulate."""
        return bool(self.call_delays)

    @property
    def rate_hz(self) -> float:
        """The detours a second on a core that has every source."""
        return sum(source.load.rate_hz for source in self._packing.sources)

    @property
    def mean_share(self) -> float:
        """The part of all cores' time that detours take in the long run."""
        return self.sample.mean_share

    @property
    def has_room_in_halves(self) -> bool:
        """Whether work would end under every half of the recordings."""
        return self.worst_share < 0.45 or self.worst_share + self.sample.block_shares[1] < 0.99

    @property
    def mean_delay_ns(self) -> float:
        """The mean of a thread's delays in one phase."""
        return sum(self._packing.delay_means)

    @property
    def warm_up_ns(self) -> int:
        """How long before time zero each core's timeline begins."""
        return self._packing.arrays.warm_up

    def without(self, *names: str) -> Self:
        """Return the model with some sources silent. All the others keep their draws and accounts."""
        rest = copy.copy(self)
        rest._omit = [*self._omit, *(self.names.index(name) for name in names)]
        rest.call_delays = [item for item in self.call_delays if item.accounts[0] not in rest._omit]
        rest._pack()
        rest._packing.arrays = rest._packing.arrays._replace(warm_up=self.warm_up_ns)
        return rest

    def aligned(self) -> Self:
        """Return the model with every core's detours at the same times, as under co-scheduling."""
        together = copy.copy(self)
        together._placed = [
            item._replace(aligned=item.aligned or not isinstance(item.primitive, Delay)) for item in self._placed
        ]
        together._pack()
        return together

    def reserving(self, cores: int, *leaving: str) -> Self:
        """Return the model on the `cores` that are left when each node keeps one for the sources that are `leaving`.

        That one is its first core, and a recording's housekeeping CPU.
        """
        rest = copy.copy(self)
        rest.cores, rest.node_cores = cores, self.node_cores - 1
        rest._node_width = max(self._node_width - 1, 1)
        rest._placed = [
            item._replace(
                primitive=_without_housekeeping(item.primitive), mask=None if item.mask is None else item.mask[1:]
            )
            for item in self._placed
        ]
        return rest.without(*leaving)

    def half(self, half: Half) -> Self:
        """Return the model with only a part of what was recorded."""
        part = copy.copy(self)
        part._use(half)
        return part

    def emitters(self, streams: Streams) -> Emitters:
        """Return the arrays for one replication."""
        packing = self._packing
        detours, delays = self._rows.copy(), packing.arrays.delays.copy()
        detours["key"] = [streams.key(f"noise\0{source.item.stream}") for source in packing.sources]
        delays["key"] = [streams.key(f"noise\0{stream}") for stream in packing.delay_streams]
        cpu_map = np.empty((len(self._mappers), self.cores, 2), np.int64)
        for own, (item, mapper) in zip(cpu_map, self._mappers, strict=True):
            mapper.fill(own, f"noise\0{item.stream}", streams)
            if item.aligned:  # the noisiest CPU's detours can hide the others', but aligning removes none
                applies = np.resize(True if item.mask is None else item.mask, self.cores)
                own[:] = own[np.where(applies, packing.arrays.tracks["share"][own[:, 0]], -1).argmax()].copy()
        return packing.arrays._replace(detours=detours, delays=delays, cpu_map=cpu_map)


def _exact(primitive: Primitive) -> Primitive:
    if isinstance(primitive, Traces):
        return primitive._replace(is_sample=False)
    return primitive._replace(places=None) if isinstance(primitive, Clusters) else primitive


def _without_housekeeping(primitive: Primitive) -> Primitive:
    if not isinstance(primitive, Traces):
        return primitive
    nodes = []
    for node in primitive.nodes:
        if node.housekeeping and len(node.tracks) > 1:
            gone, *others = node.housekeeping
            node = Node(node.span, node.tracks[:gone] + node.tracks[gone + 1 :], tuple(cpu - 1 for cpu in others))
        nodes.append(node)
    return primitive._replace(nodes=nodes)


def _cause(primitive: Primitive, source: NoiseSource | None, origin: str | None) -> str:
    if isinstance(primitive, Delay):
        return PER_PHASE
    if isinstance(source, Throttle):
        return THROTTLING
    return UNATTRIBUTED if origin == UNATTRIBUTED else KERNEL
