"""Histograms smoothed by Parzen windows on a logarithmic axis, and how well two of them match."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.lengths import Lengths

_STEP = 0.005  # decades between the points of a curve
_WIDTH = 0.04  # decades: the Gaussian window's standard deviation, about 10% of a length
_REACH = round(4 * _WIDTH / _STEP)
_WINDOW = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) * _STEP / _WIDTH) ** 2)


def smoothed(groups: Sequence[Lengths]) -> tuple[NDArray[np.float64], list[NDArray[np.float64]]]:
    """Return lengths in even ratios, and each group's events near each. Some event must be longer than zero.

    The window's height is 1, so a lone event peaks at 1.
    """
    steps = [np.rint(np.log10(group.low[group.low > 0]) / _STEP).astype(np.intp) for group in groups]
    first = min(own[0] for own in steps if len(own)) - _REACH
    places = np.arange(first, max(own[-1] for own in steps if len(own)) + _REACH + 1)
    counts = (
        np.bincount(own - first, group.counts[group.low > 0], len(places))
        for group, own in zip(groups, steps, strict=True)
    )
    return 10.0 ** (places * _STEP), [np.convolve(own, _WINDOW, "same") for own in counts]


def match(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """Return the area under both curves over the area under the larger: 1 if they are the same, 0 if apart."""
    return float(np.minimum(one, other).sum() / max(one.sum(), other.sum()))
