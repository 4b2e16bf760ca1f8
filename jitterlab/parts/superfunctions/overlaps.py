"""How much code two types share, by their Page-heatmaps and in truth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def heatmap_overlaps(heatmaps: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return, for each pair of rows, the Hamming weight of their bitwise and."""
    bits = heatmaps.astype(np.float64)
    return np.asarray(np.einsum("ik,jk->ij", bits, bits))


def line_overlaps(lines: Sequence[NDArray[np.int64]]) -> NDArray[np.float64]:
    """Return, for each pair of sets of lines, how many are in both."""
    distinct, columns = np.unique(np.concatenate(lines), return_inverse=True)
    holds = np.zeros((len(lines), len(distinct)), bool)
    holds[np.repeat(np.arange(len(lines)), [len(each) for each in lines]), columns] = True
    return heatmap_overlaps(holds)


def kendall_tau(first: ArrayLike, second: ArrayLike) -> float:
    """Return Kendall's tau-b of two scorings, or NaN if `second` ranks nothing. It is 0 if only `first` is all ties.

    SciPy has it too, in a module that a plain run must not wait for.
    """
    ours, theirs = (np.sign(np.subtract.outer(scores, scores)) for scores in (first, second))
    if not theirs.any():
        return float("nan")
    return float((ours * theirs).sum() / np.sqrt(np.abs(ours).sum() * np.abs(theirs).sum() or 1))
