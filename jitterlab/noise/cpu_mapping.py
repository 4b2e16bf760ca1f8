"""Which recorded CPU each core replays in a run, and from what place in the recording."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.streams import Streams, below, fold, uniform
from jitterlab.noise.emitters import OFFSET, TRACK_NUMBER
from jitterlab.noise.halves import BLOCKS, WHOLE, Half
from jitterlab.noise.primitives import Node, Traces

# One recording. Its tracks begin at `first`, and `order[start:]` lists its `once` housekeeping CPUs and then the rest.
_NODE = np.dtype([(name, "i8") for name in ("first", "cpus", "span", "start", "once", "ordinary", "stride")])
CpuMap = NDArray[np.int64]  # for each core, its track and its place in that at time zero


def _badly_approximable(count: int) -> NDArray[np.float64]:
    """Return numbers with only ones and twos in their continued fractions. Their multiples spread evenly modulo 1."""
    numbers = np.full(count, (5**0.5 - 1) / 2)
    for bit in range(count.bit_length() - 1):
        numbers = 1 / (1 + (np.arange(count) >> bit & 1) + numbers)
    return numbers


_STEPS = _badly_approximable(1024)


class _Shape(NamedTuple):
    width: int  # of a simulated node
    stride: int  # among its cores
    node_stride: int  # among the recordings


class _Draws(NamedTuple):
    key: int
    run: int
    steps: NDArray[np.float64]


@inlined
def _spread(draws: _Draws, key: int) -> float:
    """Return a number that is uniform in any one run, and over consecutive runs leaves no large gap."""
    return (uniform(key) + draws.run * draws.steps[below(fold(key, -1), len(draws.steps))]) % 1.0  # type: ignore[no-any-return]


@kernel
def _map_cores(
    nodes: NDArray[np.void], order: NDArray[np.int64], shape: _Shape, wide: bool, draws: _Draws, out: CpuMap
) -> None:
    width, stride, node_stride = shape
    first_recording = int(_spread(draws, fold(draws.key, -2)) * len(nodes))
    for base in range(0, len(out), width):
        node: np.record = nodes[(first_recording + base // width * node_stride) % len(nodes)]
        cores = min(width, len(out) - base)
        turn = int(_spread(draws, fold(fold(draws.key, -3), base)) * node.ordinary)
        shift = int(_spread(draws, fold(fold(draws.key, -4), base)) * width) if cores < width else 0
        for core in range(cores):
            slot, leader = (shift + core * stride) % width if cores < width else core, 0
            if width >= node.cpus > slot:
                cpu = slot
            elif width > node.cpus:
                extra = slot - node.cpus
                cpu = order[node.start + node.once + (turn + extra) % node.ordinary]
                leader = 0 if wide else slot - extra % node.ordinary
            elif slot < node.once:
                cpu = order[node.start + slot]
            else:
                cpu = order[node.start + node.once + (turn + slot * node.stride) % node.ordinary]
            out[base + core, TRACK_NUMBER] = node.first + cpu
            out[base + core, OFFSET] = int(_spread(draws, fold(draws.key, base + leader)) * node.span)


def _stride(count: int) -> int:
    """Return a step that visits all of `count` places, so that any few in a row lie far apart."""
    return next(step for step in range(round(0.618 * count), 2 * count + 1) if gcd(step, count) == 1)


def housekeeping_on(node: Node, width: int) -> tuple[int, ...]:
    """Return the CPUs that a simulated node of this width has once. One with no room for others has no such CPU."""
    return node.housekeeping if len(node.housekeeping) < min(width, len(node.tracks)) else ()


def copies(node: Node, width: int, in_use: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """Return how many of a simulated node's cores, or of those `in_use`, replay each recorded CPU on average."""
    cpus, once = len(node.tracks), list(housekeeping_on(node, width))
    fixed = list(range(cpus)) if width >= cpus else once  # the CPUs of its first cores
    counts = np.zeros(cpus)
    counts[fixed] = 1 if in_use is None else in_use[: len(fixed)]
    others = width - len(fixed) if in_use is None else in_use[len(fixed) :].sum()
    counts[np.delete(np.arange(cpus), once)] += others / (cpus - len(once))
    return counts


class CpuMapper:
    """Deals a source's recorded CPUs to the cores of simulated nodes."""

    def __init__(self, traces: Traces, first_track: int, width: int, half: Half) -> None:
        self._traces = traces
        rows, order, first = [], list[int](), first_track
        for number, node in enumerate(traces.nodes):
            once = housekeeping_on(node, width)
            ordinary = [cpu for cpu in range(len(node.tracks)) if cpu not in once]
            if len(traces.nodes) == 1:
                ordinary = _among(ordinary, half.units)
            if number in _among(range(len(traces.nodes)), half.units):
                span = node.span if half.blocks == WHOLE else node.span // 2
                rows.append(
                    (first, len(node.tracks), span, len(order), len(once), len(ordinary), _stride(len(ordinary)))
                )
                order += [*once, *ordinary]
            first += len(node.tracks)
        self._nodes, self._order = np.array(rows, _NODE), np.array(order, np.int64)
        self._shape = _Shape(width, _stride(width), _stride(len(rows)))

    def fill(self, out: CpuMap, stream: str, streams: Streams) -> None:
        """Give each core its CPU for one replication."""
        traces = self._traces
        if traces.is_sample:  # consecutive replications then cover it evenly
            draws = _Draws(Streams(streams.seed, 0).key(stream), streams.replication, _STEPS)
        else:
            draws = _Draws(streams.key(stream), 0, _STEPS)
        _map_cores(self._nodes, self._order, self._shape, traces.node_wide, draws, out)
        if traces.offsets is not None:  # then nothing is left to chance: core c replays CPU c mod n
            node = self._nodes[np.searchsorted(self._nodes["first"], out[:, TRACK_NUMBER], "right") - 1]
            out[:, TRACK_NUMBER], out[:, OFFSET] = (
                node["first"] + np.arange(len(out)) % node["cpus"],
                traces.offsets[: len(out)],
            )


def _among(units: Sequence[int], mask: int) -> list[int]:
    """Return the units in a half, or all of them if it would have none."""
    return [unit for position, unit in enumerate(units) if mask >> position % BLOCKS & 1] or list(units)
