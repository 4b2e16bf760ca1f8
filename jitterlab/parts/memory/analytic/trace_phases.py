"""A trace's counts by segment, as a few phases that each have their own curves.

A phase that suffers slows down, and so meets more foreign lines between two uses. One curve would average that away.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.parts.memory.analytic.curves import MOST_PHASES, Floats, Reuse
from jitterlab.parts.memory.analytic.trace_reuse import OCTAVES, Counts, TraceCounts

_ALIKE = 0.1  # the distance below which segments are one phase, as a share of their mean length as vectors


class Phases(NamedTuple):
    """The reuse in each cache of a whole trace and of each phase, and the stretches of one lap."""

    whole: list[Reuse]
    each: list[list[Reuse]]  # none if there is only one phase
    labels: NDArray[np.int64]  # the phase of each stretch
    ends: Floats  # in instructions


def _spreads(counts: Counts, chosen: Any, references: NDArray[np.int64]) -> tuple[list[float], list[float]]:
    """Return octaves, and the variance of a set's lines in such a window over their mean, but for that of rounding."""
    lap, octaves, spreads = references.sum(), [], []
    # Windows of nearly a lap are too few to tell. The last octave is the whole trace.
    for octave in (*(octave for octave in OCTAVES if 2**octave <= lap / 4), OCTAVES[-1]):
        among = chosen if 2**octave <= references[0] else slice(None)
        lines, squares = (counts.bins[key][among, octave].sum() for key in ("lines", "squares"))
        mean = lines / (counts.counted_sets * references[among].sum() / min(2**octave, lap))
        variance = mean * (squares / lines - mean) if lines else 0.0
        rounding = mean % 1 * (1 - mean % 1) * (variance < mean)
        octaves.append(min(octave, np.log2(lap)))
        spreads.append(max(variance - rounding, 0) / (mean - rounding) if lines else 0.0)
    return octaves, spreads


def _reuse(counts: Counts, chosen: Any, trace: TraceCounts) -> Reuse:
    instructions, every = trace.instructions[chosen].sum(), counts.bins
    density = trace.references.sum() / trace.instructions.sum()

    def mean_windows(bins: NDArray[Any]) -> Floats:
        uses = (bins["used"] + bins["sent"]).sum(axis=0)
        return np.asarray(bins["windows"].sum(axis=0) / np.maximum(uses, 1) / density)

    own, overall = mean_windows(every[chosen]), mean_windows(every)
    hits = counts.hits[chosen].sum(axis=0) / instructions
    hidden, cold, used, sent, misses, writebacks = (
        every[key][chosen].sum(axis=0) / instructions
        for key in ("hidden", "cold", "used", "sent", "misses", "writebacks")
    )
    window, misses = np.where(own > 0, own, overall), misses.sum(axis=0)
    spread = np.interp(np.log2(window * density + 1), *_spreads(counts, chosen, trace.references))
    accesses = misses + hits.sum(axis=(0, 2))
    return Reuse(window, hits, misses, hidden, cold, used, sent, spread, accesses, writebacks.sum(), counts.dirty)


def _labels(caches: Sequence[Counts], instructions: Floats) -> NDArray[np.int64]:
    """Group the segments by how often they miss, and how often they send a line after each length of window."""
    if len(instructions) < 2:
        return np.zeros(len(instructions), np.int64)
    from scipy.cluster import hierarchy

    rates = [
        np.cumsum(uses[:, ::-1], axis=1)
        for bins in (counts.bins for counts in caches)
        for uses in (bins["misses"].sum(axis=2), bins["sent"] * (bins["hidden"].any() or len(caches) == 1))
    ]
    features = np.sqrt(np.hstack(rates) / instructions[:, None])
    tree = hierarchy.linkage(features, "ward")
    apart = (tree[:, 2] > _ALIKE * np.linalg.norm(features, axis=1).mean()).sum()
    labels = hierarchy.fcluster(tree, min(apart + 1, MOST_PHASES), "maxclust")
    return np.asarray(np.unique(labels, return_inverse=True)[1], np.int64)


def phases_of(trace: TraceCounts) -> Phases:
    """Return a trace's phases."""
    labels = _labels(trace.caches, trace.instructions)
    last = np.diff(labels, append=-1) != 0
    return Phases(
        [_reuse(counts, slice(None), trace) for counts in trace.caches],
        [
            [_reuse(counts, labels == label, trace) for counts in trace.caches]
            for label in range(labels.max() + 1 if labels.any() else 0)
        ],
        labels[last],
        np.cumsum(trace.instructions)[last],
    )
