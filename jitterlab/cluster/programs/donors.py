"""Whose work each rank does on a larger grid."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.cluster.work import WorkTable
from jitterlab.recordings.mpi.grid import Grid

LIKELIEST, MORE_IMBALANCE, MORE_COUPLING = range(3)  # the two others bound what an extrapolation cannot know
_MOST_SCATTER, _STANDS_OUT = 0.1, 1.1


def _donors(recorded: Grid, grid: Grid, *, stretched: bool) -> NDArray[np.int32]:
    """Repeat the recorded grid, or stretch it. Edges stay edges."""
    places = []
    for along, side, had, wraps in zip(grid.coordinates.T, grid.sides, recorded.sides, recorded.periodic, strict=True):
        edge = int(not wraps and had > 2)
        inner, room = had - 2 * edge, max(side - 2 * edge, 1)
        own = edge + ((along - edge) * inner // room if stretched else (along - edge) % inner)
        places.append(own if wraps else np.where(along == 0, 0, np.where(along == side - 1, had - 1, own)))
    ranks = np.argsort(np.ravel_multi_index(tuple(recorded.coordinates.T), recorded.sides, order="F"))
    return np.asarray(ranks[np.ravel_multi_index(places, recorded.sides, order="F")], np.int32)


def work_table(
    lengths: NDArray[np.int64], steps: NDArray[np.int64], recorded: Grid, grid: Grid, guess: int
) -> WorkTable:
    """Give out rows of recorded work, each of which lies in one of the `steps`."""
    donors, totals = _donors(recorded, grid, stretched=guess == MORE_IMBALANCE), lengths.sum(axis=0) + 1.0
    # What rank 0 does besides, such as output, is done once. Other ranks that stand out may be as lonely.
    standing_out = np.flatnonzero(totals > _STANDS_OUT * np.median(totals))
    once = {LIKELIEST: [0], MORE_IMBALANCE: [0, *standing_out[: len(totals) // 4]], MORE_COUPLING: []}[guess]
    for donor in once if len(totals) > 1 else ():
        donors[np.flatnonzero(donors == donor)[1:]] = 1 + np.argsort(totals[1:], kind="stable")[(len(totals) - 2) // 2]
    table = WorkTable(np.ascontiguousarray(lengths), donors)
    if guess != MORE_IMBALANCE or not len(steps):
        return table
    # The recorded ranks are a sample, and among more of them the slowest is slower still.
    by_step = np.ones((steps.max() + 1, len(totals)))
    np.add.at(by_step, steps, lengths)
    own = by_step / totals
    others = (own.sum(axis=1, keepdims=True) - own) / (len(totals) - 1) if len(totals) > 1 else own
    scatter = min(float(np.median(np.abs(np.log(totals / np.median(totals))))), _MOST_SCATTER)
    random = np.random.default_rng(0)
    return table._replace(
        shifts=random.integers(len(by_step), size=len(donors), dtype=np.int32),
        scales=np.exp(scatter * random.standard_normal(len(donors))),
        imbalance=np.clip(own / others, 0.01, 100),
        steps=steps.astype(np.int32),
    )
