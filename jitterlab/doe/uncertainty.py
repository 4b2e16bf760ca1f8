"""How uncertain the treatments' means are. Every test and interval is built from this."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from jitterlab.doe.batches import Batches, Variances, satterthwaite
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.drift import Drift, confounded_terms, fit_drift
from jitterlab.doe.model import Model

_SKEWED = 1.28  # standard errors of the skewness of normal errors, which pass it one time in five
_KNOWN = 1e7  # degrees of freedom of a variance that is not estimated; SciPy's F takes no infinity
_MOST_BORROWED = 3  # times a mean's own standard error, since another treatment may simply take longer
_FEWEST_DF = 3  # to judge a change within the treatments


class Error(NamedTuple):
    """The variance of some estimates, and its degrees of freedom. Both are NaN where nothing measures it."""

    variance: Floats
    df: Floats

    @property
    def margin(self) -> Floats:
        return np.asarray(special.stdtrit(self.df, 0.975) * np.sqrt(self.variance))

    def p_value(self, estimate: Floats) -> Floats:
        """Test whether each estimate is zero."""
        t = np.abs(estimate) / np.sqrt(np.where(self.variance > 0, self.variance, np.nan))
        return np.asarray(np.where(self.variance == 0, estimate == 0, 2 * special.stdtr(self.df, -t)))

    def plus(self, variance: Floats | float, df: float = _KNOWN) -> "Error":
        """Add another source of error. Both may rest on the same runs, so their degrees of freedom do not add up."""
        total = self.variance + variance
        squares = self.variance**2 / self.df + np.square(variance) / df
        found = satterthwaite(total, squares, np.maximum(self.df, df))
        return Error(total, np.where(np.asarray(variance) > 0, found, self.df))


class Uncertainty:
    """The errors of the cell means, from the scatter of runs, the drift, and the rounding of the response.

    Making one takes the drift out of `model.cells`. Only a benchmark tool's runs stay as they are, since a command
    that warms up looks the same there as a machine that drifts: the change counts as an error of each mean.
    """

    def __init__(self, model: Model) -> None:
        cells = model.cells
        self.batches = batches = Batches.of(cells)
        confounded = confounded_terms(model)
        stated = cells.trials.order_is_stated
        self.seen = fit_drift(model, batches, forced=bool(confounded.any()), straight=not stated)
        self.drift = self.seen if stated else Drift.none(model)
        self.confounded = confounded & stated & (not self.drift.degree)  # the terms that a drift may be behind
        if self.drift.degree:
            model.cells = cells = Cells(replace(cells.trials, values=cells.trials.values - self.drift.trend))
        self.cells = cells
        self.fitted = model.fitted(cells.means[:, None])[:, 0]
        self.residuals = cells.trials.values - self.fitted[cells.of_row]
        df = batches.size - 1 - int(model.df.sum()) - self.drift.degree
        found = Variances.of(batches, batches.average(self.residuals), self.drift.leverage, df)
        self.wandering = not stated and (wander := self._wander()).any()
        if self.wandering:
            wander = wander * batches.counts
            found = found._replace(own=found.own + wander, used=found.used + wander, p_equal=0.0)
        self.variances = found
        self.own = Error(found.own / batches.counts, found.own_df)
        self.used = Error(found.used / batches.counts, found.df)
        self.skewness = self._skewness()
        self.replications = cells.runs if cells.trials.processes is None else batches.counts  # what a user can add

    def _wander(self) -> Floats:
        """Return half the square of the change within each treatment, less what chance adds to that on average.

        A straight line has a variance of a twelfth of that square.
        """
        seen, cells = self.seen, self.cells
        if not seen.degree or seen.df < _FEWEST_DF:
            return np.zeros(cells.size)
        t = special.stdtrit(seen.df, max(seen.p_value, 1e-12) / 2)
        beyond_chance = 1 - 1 / max(1.0, t**2)
        return np.asarray(
            6 * beyond_chance * cells.average((seen.trend - cells.average(seen.trend)[cells.of_row]) ** 2)
        )

    def _skewness(self) -> float:
        """Return the skewness of a batch, or 0 if normal errors could have given it. Erratic treatments weigh most."""
        cell, counts, deviations = self.cells.of_row, self.cells.runs.astype(float), self.cells.deviations
        spread = np.sqrt(np.bincount(cell, deviations**2) / (counts - 1).clip(1))
        usable = (counts > 2) & (spread > self.cells.negligible)
        if not usable.any():
            return 0.0
        n, largest = counts[usable], spread[usable].max()
        weights = n * (spread[usable] / largest) ** 3
        cubes = np.bincount(cell, (deviations / largest) ** 3)[usable] * n**2 / ((n - 1) * (n - 2))
        error = np.sqrt(weights**2 @ (6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3))))
        of_batch = float(cubes.sum() / weights.sum()) * (self.batches.size / len(cell)) ** 0.5
        return of_batch if abs(cubes.sum()) > _SKEWED * error else 0.0

    def without_replication(self, variance: float, df: float) -> None:
        """Take the variance of one run from effects that are thought to be idle."""
        size = self.cells.size
        self.used = Error(variance / self.cells.runs, np.full(size, df))
        self.variances = self.variances._replace(common_df=df)

    @property
    def rounding(self) -> Floats:
        """The variance that rounding adds to each mean. Replication averages it away only if the runs differ."""
        step = self.cells.average(self.cells.trials.steps)
        noise = np.nan_to_num(self.used.variance) * self.cells.runs
        blurred = noise >= step**2 / 4
        return np.where(blurred, 0.0, step**2 / 12 * np.exp(-4 * np.pi**2 * noise / np.where(blurred, np.inf, step**2)))

    def finish(self, scatter: Error, loads: Floats, rounding: Floats | float) -> Error:
        """Add the drift and the rounding to the scatter of some estimates, given as rows of `loads`."""
        return scatter.plus(np.sum(loads**2, axis=1), self.drift.df).plus(rounding)

    def around_means(self, means: Floats, error: Error, batches: Floats) -> tuple[Floats, Floats]:
        """Return 95% intervals for means of so many batches each.

        A few runs of a skewed time mostly miss its long tail. So that end goes further out: by the first term of
        the Cornish-Fisher expansion of t (Johnson, Journal of the American Statistical Association 73, 1978), or
        as far as the tail that other treatments met calls for.
        """
        t, sigma = special.stdtrit(error.df, 0.975), np.sqrt(error.variance)
        long = error.margin + abs(self.skewness) * (2 * np.minimum(t, 3) ** 2 + 1) / (6 * np.sqrt(batches)) * sigma
        long = np.fmax(long, t * np.minimum(np.sqrt(self.variances.common / batches), _MOST_BORROWED * sigma))
        return means - (long if self.skewness < 0 else error.margin), means + (
            long if self.skewness > 0 else error.margin
        )
