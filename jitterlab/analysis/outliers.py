"""Which of many nodes' recordings stand out, and what sets them apart."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jitterlab.analysis.long_run_variance import Floats
from jitterlab.analysis.observed import Observed, observed_by_cpu, observed_whole
from jitterlab.analysis.rate_changes import change_between
from jitterlab.analysis.thresholds import at_threshold, common_threshold
from jitterlab.base.units import format_percent, format_time
from jitterlab.recordings.figures import Figures, figures_of, watched_ns
from jitterlab.recordings.lengths import Lengths
from jitterlab.recordings.recording import Recording

FEWEST_RECORDINGS = 3
# How many robust deviations above the median a figure's logarithm must lie (3.5 is Iglewicz and Hoaglin's), and
# how many times the median the figure must be. A maximum varies widely even among equal nodes.
_LIMITS = {"noise": (3.5, 1.5), "p99_ns": (3.5, 2.0), "max_ns": (6.0, 10.0)}
_CRITERIA = {"stolen": ("noise", "max_ns"), "activity": ("noise",), "wakeup": ("p99_ns", "max_ns")}
# The chances that a fleet of equal nodes is said to have an outlier, on whole nodes and again on single CPUs.
_LEVELS = {"noise": 0.02, "p99_ns": 0.02, "max_ns": 0.01}
_MOST_PEERS = 16  # whose detours a suspect's are tested against
_TAIL_EVENTS = 20


class Node:
    """A recording at the common threshold, with the figures of the whole node and of each CPU."""

    def __init__(self, recording: Recording, deadline_ns: int | None = None) -> None:
        self.recording = recording
        self.figures, self.rows = figures_of(recording, deadline_ns)

    def worst_first(self, key: str) -> list[Figures]:
        """Return the figures of the CPUs that have this one, the worst first."""
        known = [row for row in self.rows if not math.isnan(level(row, key))]
        return sorted(known, key=lambda row: -_judged(row, key))

    def observed(self, cpu: int | None) -> Observed | None:
        """Return the detours of one CPU, or with None of all."""
        return observed_whole(self.recording) if cpu is None else self._by_cpu.get(cpu)

    @cached_property
    def _by_cpu(self) -> dict[int, Observed]:
        return observed_by_cpu(self.recording, self.rows)

    @cached_property
    def longest(self) -> NDArray[np.int64]:
        """Its longest distinct lengths, if it keeps single events."""
        lengths = None if self.recording.events is None else Lengths.of(self.recording)
        return np.empty(0, np.int64) if lengths is None else lengths.low[-_TAIL_EVENTS:]


class Finding(NamedTuple):
    """The figure by which a node stands out, on one `cpu` or as a whole, and the same on a typical node."""

    key: str
    cpu: int | None
    own: float
    typical: float
    peers: list[tuple[Node, int | None]]  # the usual nodes, each with its CPU that corresponds


def level(figures: Figures, key: str) -> float:
    """Return a figure to rank by, or else its lower bound, or NaN. "noise" is the share of time that was taken."""
    keys = ("noise_fraction", "noise_fraction_at_least", "busy_fraction", "busy_fraction_at_least")
    values = (figures.get(name) for name in (keys if key == "noise" else (key, key.replace("_ns", "_at_least_ns"))))
    return float(next((value for value in values if value is not None), math.nan))


def _judged(figures: Figures, key: str) -> float:
    """Leave the longest event out of the noise: it is judged by itself, and by a wider limit."""
    total, longest = figures["total_ns"], figures["max_ns"]
    return level(figures, key) * (1 - longest / total if key == "noise" and total and longest else 1)


def _stand_out(logs: Floats, deviations: float, ratio: float) -> NDArray[np.bool_]:
    centre = np.median(logs)
    spread = 1.4826 * np.median(np.abs(logs - centre))
    return np.asarray(logs - centre > max(deviations * spread, math.log(ratio)))


def _like_with_like(nodes: Sequence[Node], key: str) -> Iterator[list[tuple[Node, Figures]]]:
    """Yield the sets that are compared: whole nodes of one size, then each node's worst CPU, its second worst, ...

    So a housekeeping CPU meets the other nodes' housekeeping CPUs, whatever their numbers, and hides no sick one.
    """
    known = [node for node in nodes if not math.isnan(level(node.figures, key))]
    if key == "max_ns":
        yield [(node, node.figures) for node in known]
        return
    for size in sorted({len(node.rows) for node in known}):
        yield [(node, node.figures) for node in known if len(node.rows) == size]
    ranked = [(node, node.worst_first(key)) for node in nodes]
    if (most := max(len(rows) for _, rows in ranked)) > 1:
        for place in range(most):
            yield [(node, rows[place]) for node, rows in ranked if place < len(rows)]


def _among_nodes_p_value(own: float, usual: Floats) -> float:
    """Return Student's chance that one more node like the usual ones has so high a logarithm."""
    deviation = max(float(usual.std(ddof=1)), 0.01) * math.sqrt(1 + 1 / len(usual))
    return float(special.stdtr(len(usual) - 1, (usual.mean() - own) / deviation))


def _stall_p_value(node: Node, nodes: Sequence[Node]) -> float | None:
    """Return the chance of so long an event on this node, if the others' longest events have a Pareto tail."""
    others = np.sort(np.concatenate([other.longest for other in nodes if other is not node]))
    logs = np.log(others[-max(_TAIL_EVENTS, 2 * len(nodes)) - 1 :].clip(1))
    if len(logs) < 3 or not len(node.longest) or logs[0] == logs[-1]:
        return None
    count, events = len(logs) - 1, sum(other.figures["events"] or 0 for other in nodes if other is not node)
    beyond = (1 + max(math.log(node.longest[-1]) - logs[0], 0) / (logs - logs[0]).sum()) ** -count
    return float(beyond * count * max(node.figures["events"] / events, 1 / len(nodes)))


def _is_certain(node: Node, finding: Finding, nodes: Sequence[Node], among_nodes: float) -> bool:
    """Tell whether chance is ruled out. A few nodes can agree by luck, and one can have had a burst or a drift."""
    limit = _LEVELS[finding.key] / len(nodes)
    if finding.key == "max_ns":
        stall = _stall_p_value(node, nodes)
        return (among_nodes if stall is None else stall) < limit
    if finding.cpu is not None:
        limit /= 1 + math.log(len(node.rows))  # neighbouring ranks tell much the same
    own = node.observed(finding.cpu) if finding.key == "noise" else None
    peers = finding.peers[:: math.ceil(len(finding.peers) / _MOST_PEERS)] if own is not None else []
    usual = [observed for peer, cpu in peers if (observed := peer.observed(cpu)) is not None]
    if own is None or not usual:
        return among_nodes < limit
    pooled = Observed.in_turn(usual)
    change = change_between(pooled, own)
    if change.direction != "worse":
        return False
    # Start times show whether a node drifts. Without them only the scatter among the nodes does.
    timed = bool(own.span_ns and pooled.span_ns)
    return (timed and change.p_value < limit) or (among_nodes < limit and change.p_value < _LEVELS["noise"])


def _suspects(group: list[tuple[Node, Figures]], key: str) -> Iterator[tuple[Node, Finding, float]]:
    """Yield the nodes that lie far above the rest, each with the chance of that by the scatter among the rest."""
    values = np.array([_judged(figures, key) for _, figures in group])
    if len(group) < FEWEST_RECORDINGS or not values.any():
        return
    logs = np.log(np.maximum(values, values[values > 0].min() / 100))  # a silent node is simply far below
    if not (far := _stand_out(logs, *_LIMITS[key])).any():
        return
    usual = [group[place] for place in np.flatnonzero(~far)]
    typical = float(np.median([level(figures, key) for _, figures in usual]))
    peers = [(node, figures.get("cpu")) for node, figures in usual]
    # A node that is far quieter than the rest says nothing of how far upwards they scatter.
    alike = ~far & ~_stand_out(-logs, 2 * _LIMITS[key][0], 2 * _LIMITS[key][1])
    scatter = logs[alike if alike.sum() > 1 else ~far]
    for place in np.flatnonzero(far):
        node, figures = group[place]
        finding = Finding(key, figures.get("cpu"), level(figures, key), typical, peers)
        yield node, finding, _among_nodes_p_value(logs[place], scatter)


def findings(nodes: Sequence[Node]) -> dict[Node, Finding | None]:
    """Return what makes each node an outlier, or None. One that has too few others to be judged among is left out.

    Totals cannot be cut to a threshold, so they are judged only among those of their own.
    """
    alike = defaultdict(list)
    for node in nodes:
        alike[node.recording.threshold_ns or 0].append(node)
    judged = [group for group in alike.values() if len(group) >= FEWEST_RECORDINGS]
    return {node: finding for group in judged for node, finding in _findings_among(group).items()}


def _findings_among(nodes: Sequence[Node]) -> dict[Node, Finding | None]:
    found: dict[Node, Finding] = {}
    for key in _CRITERIA.get(nodes[0].recording.quantity, ()):
        suspects = [suspect for group in _like_with_like(nodes, key) for suspect in _suspects(group, key)]
        # A node is told by its largest excess, and by one CPU only if that is well beyond the whole node's.
        suspects.sort(key=lambda each: (each[1].typical - each[1].own) * (1.5 if each[1].cpu is None else 1))
        for node, finding, among_nodes in suspects:
            if node not in found and _is_certain(node, finding, nodes, among_nodes):
                found[node] = finding
    return {node: found.get(node) for node in nodes}


def find_outliers(recordings: Sequence[Recording]) -> list[bool]:
    """Tell which recordings of one quantity are far noisier than the rest, on any CPU, at their common threshold.

    Among fewer than three, none is.
    """
    if len(recordings) < FEWEST_RECORDINGS:
        return [False] * len(recordings)
    nodes = [Node(recording) for recording in at_threshold(recordings, common_threshold(recordings))]
    found = findings(nodes)
    return [found.get(node) is not None for node in nodes]


def time_by_source(recording: Recording) -> "pd.Series[float] | None":
    """Return the part of the watched time that each named source took."""
    if recording.events is None or not recording.sources or not (watched := watched_ns(recording)):
        return None
    return (recording.events.groupby("source", observed=True)["duration_ns"].sum() / watched).rename(str)


def time_by_decade(recording: Recording) -> "pd.Series[float] | None":
    """Return the part of the watched time that went to detours of each power of ten."""
    lengths, watched = Lengths.of(recording), watched_ns(recording)
    if lengths is None or not watched:
        return None
    decades = 10 ** np.log10(lengths.low.clip(1)).astype(np.int64)
    names = {decade: f"detours of {format_time(decade)} to {format_time(10 * decade)}" for decade in set(decades)}
    return (pd.Series(lengths.low * lengths.counts).groupby(decades).sum() / watched).rename(names)


def largest_excess(own: "pd.Series[float]", others: Sequence["pd.Series[float]"], where: str) -> str:
    """Say which part of a node's noise exceeds the other nodes' median by most."""
    usual = pd.DataFrame([other.reindex(own.index, fill_value=0) for other in others]).median()
    name = str((own - usual).idxmax())
    elsewhere = format_percent(usual[name]) if usual[name] else "none"
    return f"{name}{where}: {format_percent(own[name])} of its time, against {elsewhere} on a typical node"
