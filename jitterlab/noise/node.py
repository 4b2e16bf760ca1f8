"""What in a recording happens once a node: stalls of all CPUs, and the housekeeping CPU's load."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from jitterlab.noise.primitives import Track
from jitterlab.recordings.recording import Recording

USUAL_NODE_CPUS = 16
_SKEW_NS, _SKEW_SHARE = 5000, 0.1  # how far apart one stall may begin on two CPUs: a time, plus a part of its length
_LENGTH_FACTOR = 4  # by which its length may differ
_QUORUM = 0.75  # of the other CPUs; on some, it merges with a detour of their own
_BLOCKS = 32
_CHANCE = 1e-3

Marks = NDArray[np.bool_]


def node_cpus(recordings: Iterable[Recording]) -> int:
    """Return the size of the recorded nodes: what they state, or else enough for their CPUs and at least the usual."""
    return max(
        (max(int(each.details.get("node_cpus") or USUAL_NODE_CPUS), _cpus_seen(each)) for each in recordings),
        default=USUAL_NODE_CPUS,
    )


def _cpus_seen(recording: Recording) -> int:
    return len(recording.cpus) if recording.details.get("node_cpus") else max(recording.cpus) + 1


def whole_detours(track: Track) -> tuple[Track, NDArray[np.intp]]:
    """Join the pieces that run back to back. Return the detours, and which of them each piece is in."""
    leads = np.ones(len(track.starts), bool)
    leads[1:] = track.starts[1:] > (track.starts + track.durations)[:-1]
    firsts = np.flatnonzero(leads)
    lengths = np.add.reduceat(track.durations, firsts) if len(firsts) else track.durations
    return Track(track.starts[firsts], lengths, track.parts[firsts]), np.cumsum(leads) - 1


def _skews(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.minimum(_SKEW_NS + (_SKEW_SHARE * lengths).astype(np.int64), _LENGTH_FACTOR * lengths)


def _twins(first: Track, other: Track) -> NDArray[np.intp]:
    """For each detour of the first CPU, return the other CPU's that began with it and is about as long, or -1."""
    if not len(other.starts):
        return np.full(len(first.starts), -1)
    skews = _skews(first.durations)
    at = np.searchsorted(other.starts, first.starts + skews, "right") - 1
    ratio = other.durations[at] / first.durations
    alike = (ratio <= _LENGTH_FACTOR) & (ratio * _LENGTH_FACTOR >= 1)
    return np.where((at >= 0) & (other.starts[at] >= first.starts - skews) & alike, at, -1)


def node_wide(detours: Sequence[Track], span: int) -> list[Marks]:
    """Mark each CPU's detours that stopped all CPUs together, at lengths where that is far more common than chance."""
    from scipy.special import bdtrc, pdtrc

    first, *others = detours
    marks, quorum = [np.zeros(len(track.starts), bool) for track in detours], math.ceil(_QUORUM * len(others))
    if not (together := np.asarray(sum(_twins(first, other) >= 0 for other in others) >= quorum)).any():
        return marks
    lengths = np.sort(others[0].durations)
    alike = np.searchsorted(lengths, first.durations * _LENGTH_FACTOR, "right")
    alike -= np.searchsorted(lengths, first.durations / _LENGTH_FACTOR)
    chances = bdtrc(quorum - 1, len(others), np.minimum(alike * 2.0 * _skews(first.durations) / span, 1))
    classes = np.log2(first.durations).astype(np.int64) // 2
    found, expected = np.bincount(classes, together), np.bincount(classes, chances)
    marks[0] = together & ((found > 3 * expected) & (pdtrc(found - 1, expected) < 5 * _CHANCE))[classes]
    stalls = Track(*(column[marks[0]] for column in first))
    for own, track in zip(marks[1:], others, strict=True):
        twins = _twins(stalls, track)
        own[twins[twins >= 0]] = True
    return marks


def housekeeping(detours: Sequence[Track], span: int, has_cpu_0: bool) -> tuple[int, ...]:
    """Return the position of the one CPU that is far noisier than all others, time after time, if there is one.

    Among two or three, only CPU 0 is taken for it: any other may as well stand for a part of the node.
    """
    from scipy.special import bdtrc

    blocks = [np.minimum(track.starts // -(-span // _BLOCKS), _BLOCKS - 1) for track in detours]
    # The square brings out a CPU whose detours are longer but take no more time in all.
    for power, factor in ((1, 1.5), (2, 3)):
        loads = np.array(
            [
                np.bincount(own, track.durations ** float(power), _BLOCKS)
                for own, track in zip(blocks, detours, strict=True)
            ]
        )
        *_, second, worst = np.argsort(totals := loads.sum(axis=1))
        if totals[worst] <= factor * totals[second] or not (len(detours) > 3 or (has_cpu_0 and worst == 0)):
            continue
        wins = loads[worst] > np.delete(loads, worst, axis=0).max(axis=0)
        so_far = np.cumsum(wins[np.argsort(-loads.max(axis=0), kind="stable")])  # among the noisiest blocks
        if bdtrc(so_far - 1, np.arange(1, _BLOCKS + 1), 1 / len(detours))[so_far > 0].min(initial=1) < _CHANCE:
            return (int(worst),)
    return ()
