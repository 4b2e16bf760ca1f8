"""What it costs a fit that neighbouring lengths are alike.

The events are counted by cell in blocks of their order. Any figure of a fit is, to first order, a mean over the
events, so its series over the blocks says how much more it varies than with independent events: its design effect.
"""

import numpy as np
from scipy import special

from jitterlab.analysis.fitting.binning import Cells, Floats
from jitterlab.analysis.fitting.families import Model
from jitterlab.analysis.long_run_variance import Variance, cosines, variance_of_mean

INDEPENDENT = Variance(np.ones(1), np.ones(1), np.inf)
_LEVEL = 0.02  # the chance that independent lengths are taken to be correlated
_SCALES = (2, 8, 32, 128)  # numbers of slow cosines in which correlation is looked for


def is_correlated(cells: Cells) -> bool:
    """Tell whether the lengths' place, spread or tails vary between blocks by more than chance."""
    if cells.blocks is None:
        return False
    shares = _shares(cells)
    ranks = (np.cumsum(shares) - shares / 2).clip(1e-3, 1 - 1e-3)
    series = _series(cells, _whitened(special.ndtri(ranks) ** np.arange(1, 5)[:, None], shares))
    for most in _SCALES if len(series) else ():
        squares = cosines(series, most) ** 2 * cells.blocks.sum()
        # The first power alone is the usual way to be alike, and the others would dilute it.
        if min(special.chdtrc(part.size, part.sum()) for part in (squares[0], squares)) < _LEVEL / (2 * len(_SCALES)):
            return True
    return False


def variance_of(cells: Cells, values: Floats) -> Variance:
    """Return the variance of the mean over the events of a value that each cell has, summed over the rows."""
    shares = _shares(cells)
    centred = values - (values @ shares)[:, None]
    alone = float((centred**2 @ shares).sum() / cells.counts.sum())
    if not cells.correlated:
        return INDEPENDENT.scaled(alone)
    return variance_of_mean(*_series(cells, centred)).scaled(1, alone)


def effective_events(cells: Cells) -> float:
    """Return how many independent events would give the mean logarithm of the lengths as well."""
    logs = _whitened(np.log(cells.centres)[None], _shares(cells))
    return 1 / variance_of(cells, logs).typical


def parameters_worth(model: Model, row: Floats) -> float:
    """Return the sum of the parameters' design effects, which takes the place of their number in AIC."""
    if not model.cells.correlated or not len(scores := _free_scores(model, row)):
        return model.free_parameters
    effects = variance_of(model.cells, scores).typical * float(model.cells.counts.sum())
    return model.free_parameters - len(scores) + effects


def misfit_effect(model: Model, row: Floats) -> Variance:
    """Return the design effect of the distance between the data and their fit (Rao and Scott, 1981).

    The fit itself takes up the slowest swings, so this is far below the design effect of the mean.
    """
    cells = model.cells
    if not cells.correlated:
        return INDEPENDENT
    shares, scores = _shares(cells), _free_scores(model, row)
    reached = np.cumsum(shares)
    cuts = np.searchsorted(reached, (np.arange(32) + 0.5) / 32)
    cuts = cuts[reached[cuts] < 1 - 1e-9]
    below = reached[cuts, None]
    steps = ((np.arange(len(shares)) <= cuts[:, None]) - below) / np.sqrt(below * (1 - below))
    left = steps - (steps * shares) @ scores.T @ scores
    alone = float((left**2 @ shares).sum() / cells.counts.sum())
    return variance_of(cells, left).scaled(1 / alone, 1) if alone > 1e-20 else INDEPENDENT


def _shares(cells: Cells) -> Floats:
    return np.asarray(cells.counts / cells.counts.sum())


def _series(cells: Cells, values: Floats) -> Floats:
    """Return, for each row of values, its mean over the events of each block."""
    assert cells.blocks is not None
    return np.asarray(values @ cells.blocks.T / cells.blocks.sum(axis=1))


def _free_scores(model: Model, row: Floats) -> Floats:
    return _whitened(model.chances(row[None]).scores[0][model.lower < model.upper], _shares(model.cells))


def _whitened(values: Floats, shares: Floats) -> Floats:
    """Return rows that span the same, in order, and over the events have mean 0, variance 1 and no correlation."""
    rows: list[Floats] = []
    for raw in np.where(shares > 0, values, 0):
        row = raw - raw @ shares
        for earlier in rows:
            row = row - (row * earlier) @ shares * earlier
        if (size := row**2 @ shares) > 1e-10 * (raw**2 @ shares) + 1e-200:
            rows.append(row / np.sqrt(size))
    return np.array(rows).reshape(-1, len(shares))
