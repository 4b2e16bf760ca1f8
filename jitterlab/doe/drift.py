"""What the order of the runs does to them: a drift of the machine, and runs in a row that are alike."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jitterlab.doe.batches import Batches, Variances
from jitterlab.doe.cells import Floats
from jitterlab.doe.model import Model

_CONFOUNDED = 0.1  # a term is, if its p-value for the run order itself is below this among all terms
_SEEN = 0.005  # the p-value at which any other trend is fitted: in a random order, the tests hold without it
_HIGHEST_DEGREE = 3
_FEWEST_DF = 8  # left for the error by a trend
_FEWEST_DF_FORCED = {1: 1, 2: 4}  # and by each degree of one that the order forces on us
_PRIOR_DF = 4  # draws the weights together, since the variance of a few runs is a poor weight


class Drift(NamedTuple):
    """A polynomial trend over the run order.

    The error that it leaves in the cell means is `loads` (a row a cell) times independent errors of variance 1.
    """

    trend: Floats  # for each run, with a mean of zero
    loads: Floats
    df: float
    leverage: Floats  # the degrees of freedom that it takes from each cell
    p_value: float

    @classmethod
    def none(cls, model: Model) -> "Drift":
        cells = model.cells
        return cls(np.zeros(len(cells.of_row)), np.zeros((cells.size, 0)), np.inf, np.zeros(cells.size), np.nan)

    @property
    def degree(self) -> int:
        return int(self.loads.shape[1])


def confounded_terms(model: Model) -> NDArray[np.bool_]:
    """Mark the terms that a steady drift would pass for, since their levels ran at different times."""
    cells, order = model.cells, model.cells.trials.run_order
    if order is None or not np.ptp(order):
        return np.zeros(len(model.terms), bool)
    places = np.asarray(pd.Series(order).rank(), np.float64)
    share = model.by_term(model.scores(cells.average(places)[:, None])[:, 0] ** 2) / (len(places) * places.var())
    # In a random order, a term's share of the variation of the order has nearly a beta distribution.
    p_values = special.betaincc(model.df / 2, (len(places) - 1 - model.df) / 2, share.clip(max=1))
    return np.asarray(p_values * len(model.terms) < _CONFOUNDED)


def fit_drift(model: Model, batches: Batches, *, forced: bool, straight: bool) -> Drift:
    """Fit the drift to what the model leaves unexplained (the analysis of covariance).

    A slope and a bend are fitted whenever they are `forced`: those too slight to be seen within a treatment still
    add up between treatments that ran one after another. Anything more must be significant.
    """
    cells, order = model.cells, model.cells.trials.run_order
    found = Drift.none(model)
    if order is None or not np.ptp(order):
        return found
    powers = np.polynomial.legendre.legvander(2 * (order - order.min()) / np.ptp(order) - 1, _HIGHEST_DEGREE)[:, 1:]
    powers -= powers.mean(axis=0)
    left = np.column_stack([_unexplained(model, batches, column) for column in (cells.trials.values, *powers.T)])
    blocks = 0 if cells.complete_blocks is None else cells.complete_blocks.shape[1] - 1
    for degree in range(1, 2 if straight else _HIGHEST_DEGREE + 1):
        df = batches.size - 1 - int(model.df.sum()) - blocks - degree
        needed = forced and degree in _FEWEST_DF_FORCED
        fewest = _FEWEST_DF_FORCED[degree] if needed else _FEWEST_DF
        if df < fewest or np.linalg.matrix_rank(left[:, 1 : degree + 1], 1e-7) < degree:
            break
        drift = _regress(batches, left[:, 0], left[:, 1 : degree + 1], powers[:, :degree], df)
        if needed or drift.p_value < _SEEN:
            found = drift._replace(p_value=float(np.fmin(drift.p_value, found.p_value)))
        elif degree > 1:
            break
    return found


def _unexplained(model: Model, batches: Batches, values: Floats) -> Floats:
    """Return, for each batch, what neither the model nor the pairing explains of a value for each run."""
    cells = model.cells
    left = values - model.fitted(cells.average(values)[:, None])[cells.of_row, 0]
    if cells.complete_blocks is not None and (blocks := cells.trials.blocks) is not None:
        left = left - (np.bincount(blocks, left) / np.bincount(blocks))[blocks]
    return batches.average(left)


def _regress(batches: Batches, left: Floats, design: Floats, powers: Floats, df: int) -> Drift:
    """Return the drift, with the p-value of its last coefficient. Steady treatments weigh more than erratic ones."""
    cells, weights = batches.cells, np.ones(batches.size)
    before = Variances.of(batches, left)
    if not before.pooled and (positive := before.used[before.used > 0]).size:
        typical = np.exp(np.log(positive).mean())
        own_df = np.nan_to_num(before.own_df)
        weights = ((own_df + _PRIOR_DF) / (own_df * before.used / typical + _PRIOR_DF))[batches.cell]
    solver = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
    coefficients = solver @ left
    leverage = np.bincount(batches.cell, np.einsum("ij,ji->i", design, solver), cells.size).astype(float)
    after = Variances.of(batches, left - design @ coefficients, leverage, df)
    covariance = (solver * after.used[batches.cell]) @ solver.T
    parts = np.bincount(batches.cell, solver[-1] ** 2, cells.size) * after.used
    drift_df = float(after.df_of(parts.sum(), parts**2 @ (1 / after.df)))
    sizes, directions = np.linalg.eigh(covariance)
    gaps = np.column_stack([cells.average(column) for column in powers.T])
    error = max(np.sqrt(covariance[-1, -1]), cells.negligible)
    p_value = float(2 * special.stdtr(drift_df, -abs(coefficients[-1]) / error))
    loads = gaps @ directions * np.sqrt(sizes.clip(0))
    return Drift(powers @ coefficients, loads, drift_df, leverage, p_value)
