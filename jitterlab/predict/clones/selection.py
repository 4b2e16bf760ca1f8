"""Choose excerpts that span a program's phases, and for each segment the one that it plays."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.predict.clones import measuring
from jitterlab.predict.clones.measuring import INSTRUCTIONS, NARROW, PATHS, SIDE, UPGRADES

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
NEGLIGIBLE = 1e-5  # events an instruction
_GAIN = 0.25  # the share of the error so far that a segment tries to make good


def beyond(counts: Integers, side: int) -> Integers:
    """Return, for each power of two from 1 to 2^15, the references from that depth or from no stack of the thread's."""
    return np.asarray(counts[..., side : side + UPGRADES][..., ::-1].cumsum(axis=-1)[..., :2:-1])


def _features(counts: Integers) -> Integers:
    """Return what a clone must keep: its misses at each size, its sharing, and its mix."""
    columns = []
    for side, depths in ((0, slice(2, None)), (SIDE, slice(2, 5))):
        narrow = counts[:, side + NARROW + 3 : side + NARROW : -1].cumsum(axis=1)
        columns += [beyond(counts, side)[:, depths], narrow, counts[:, side + measuring.NEAR_DONOR : side + NARROW]]
    return np.hstack([*columns, counts[:, measuring.READS : INSTRUCTIONS], counts[:, PATHS:]])


class Space:
    """Counts as points, whose coordinates are rates, each scaled so that it matters alike."""

    def __init__(self, counts: Integers) -> None:
        self._scales = np.ones(1)
        rates, weights = self.points(counts), counts[:, INSTRUCTIONS]
        sizes = np.sqrt(np.average(rates**2, 0, weights) ** 0.5 * np.average(rates, 0, weights))
        sizes[PATHS - measuring.COUNTS :] = 0.25
        self._scales = 1 / (sizes + NEGLIGIBLE)

    def points(self, counts: Integers) -> Floats:
        """Return a point for each row."""
        return np.asarray(_features(counts) / counts[:, INSTRUCTIONS, None].clip(1) * self._scales)


def spanning(points: Floats, weights: Integers, most: int, seed: int) -> list[int]:
    """Return up to so many rows, any first few of which are near all (greedy k-means++)."""
    random, chosen = np.random.default_rng(seed % 2**64), list[int]()
    rows = points.astype(np.float32)
    norms, distances = (rows**2).sum(axis=1), np.ones(len(points))
    while len(chosen) < most and (odds := distances * weights).any():
        tries = random.choice(len(rows), 4, p=odds / odds.sum())
        found = (norms[tries, None] + norms - 2 * np.einsum("ij,kj", rows[tries], rows)).clip(
            1e-9, distances if chosen else None
        )
        best = int((found * weights).sum(axis=1).argmin())
        chosen.append(int(tries[best]))
        distances = found[best].astype(float)
        distances[chosen] = 0
    return chosen


@kernel
def _diffuse(targets: Floats, lengths: Floats, excerpts: Floats, error: Floats, labels: Integers) -> None:
    for segment in range(len(targets)):
        least = np.inf
        for label in range(len(excerpts)):
            distance = 0.0
            for axis in range(len(error)):
                distance += (targets[segment, axis] + _GAIN * error[axis] - excerpts[label, axis]) ** 2
                if distance >= least:
                    break
            if distance < least:
                least, labels[segment] = distance, label
        for axis in range(len(error)):
            error[axis] += (targets[segment, axis] - excerpts[labels[segment], axis]) * lengths[segment]


def labels_of(space: Space, counts: list[Integers], excerpts: Integers, segment: int) -> Integers:
    """Return the excerpt of each segment. Each makes up for those before, so a thread's sums follow the recording's."""
    points, found = space.points(excerpts), []
    for own in counts:
        found.append(np.zeros(len(own), np.int64))
        _diffuse(space.points(own), own[:, INSTRUCTIONS] / segment, points, np.zeros(points.shape[1]), found[-1])
    return np.concatenate(found)
