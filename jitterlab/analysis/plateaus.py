"""Read the levels of a memory hierarchy from a curve of latency over footprint."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_LEAST_STEP = 1.3  # plateaus that are closer are one


class Plateau(NamedTuple):
    """The `latency` of footprints up to `size`, which is None for the last."""

    latency: float
    size: float | None


def plateaus(sizes: ArrayLike, latencies: ArrayLike, most: int) -> list[Plateau]:
    """Fit a staircase of at most so many steps, by least absolute deviations of the logarithms."""
    sizes, logs = np.asarray(sizes, float), np.log(latencies)
    count = len(logs)
    level = {ends: float(np.median(logs[slice(*ends)])) for ends in combinations(range(count + 1), 2)}
    misfit = {ends: float(np.abs(logs[slice(*ends)] - median).sum()) for ends, median in level.items()}
    for steps in range(min(most, count), 0, -1):
        splits = ([*pairwise((0, *inner, count))] for inner in combinations(range(1, count), steps - 1))
        best = min(splits, key=lambda split: sum(misfit[ends] for ends in split))
        if all(level[far] - level[near] > np.log(_LEAST_STEP) for near, far in pairwise(best)):
            break
    return [
        Plateau(float(np.exp(level[first, end])), float(np.sqrt(sizes[end - 1] * sizes[end])) if end < count else None)
        for first, end in best
    ]
