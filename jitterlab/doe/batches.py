"""The independent pieces of an experiment, and their variance in each treatment."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jitterlab.doe.cells import Cells, Floats

_BATCHES = 3  # of a treatment whose runs are alike: few and long, so that the batches are not
_FEWEST_RUNS = 2 * _BATCHES
_IN_A_ROW = 0.75  # of the runs follow one of their own treatment
_ALIKE = 0.3  # the p-value below which they are taken to be alike
_UNEQUAL = 0.25  # and that below which variances are not pooled: pooling wrongly costs more than not pooling
_UNBALANCED = 1.25  # beyond this ratio of runs, a difference of variances too small to detect misleads a pooled test


class Batches:
    """Runs that are not independent count as one, by their mean. Otherwise each run is a batch."""

    def __init__(self, cells: Cells, numbers: NDArray[np.intp]) -> None:
        self.cells = cells
        keys = cells.of_row * (numbers.max() + 1) + numbers
        _, first, self.of_row, self._runs = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        self.size = len(first)
        self.cell = cells.of_row[first]
        self.counts = np.bincount(self.cell)
        self.merged = self.size < len(cells.of_row)

    @classmethod
    def of(cls, cells: Cells) -> "Batches":
        """Merge the runs of each process. If there is only one, or runs in a row are alike, merge a few stretches."""
        trials, numbers = cells.trials, np.arange(len(cells.of_row))
        if trials.processes is not None:
            return cls(cells, trials.processes)
        if trials.run_order is None or trials.blocks is not None or cells.runs.max() < _FEWEST_RUNS:
            return cls(cells, numbers)
        owners = cells.of_row[np.argsort(trials.sequence)]
        in_a_row = np.mean(owners[1:] == owners[:-1]) >= _IN_A_ROW
        if not (trials.one_process or (in_a_row and serial_correlation(cells, _detrended(cells)) < _ALIKE)):
            return cls(cells, numbers)
        places = np.empty_like(numbers)
        places[np.lexsort((trials.sequence, cells.of_row))] = numbers
        places -= (np.cumsum(cells.runs) - cells.runs)[cells.of_row]
        runs = cells.runs[cells.of_row]
        return cls(cells, np.where(runs < _FEWEST_RUNS, places, places * _BATCHES // runs))

    def average(self, values: Floats) -> Floats:
        """Return the mean in each batch of a value for each run."""
        return np.asarray(np.bincount(self.of_row, values) / self._runs)


def _detrended(cells: Cells) -> Floats:
    """Return the deviations without the straight line that all treatments share, which is no likeness of runs."""
    places = cells.trials.sequence.astype(float)
    places -= cells.average(places)[cells.of_row]
    return np.asarray(cells.deviations - places * (places @ cells.deviations) / (places @ places))


def serial_correlation(cells: Cells, deviations: Floats) -> float:
    """Return the one-sided p-value of von Neumann's ratio, pooled over the treatments."""
    sum_sq = np.bincount(cells.of_row, deviations**2)
    usable = (cells.runs >= 3) & (sum_sq > cells.negligible**2)
    if cells.runs[usable].sum() < 16:
        return 1.0
    order = np.lexsort((cells.trials.sequence, cells.of_row))
    owners = cells.of_row[order]
    steps = np.diff(deviations[order]) ** 2 * (owners[1:] == owners[:-1])
    ratios = np.bincount(owners[1:], steps, cells.size)[usable] / sum_sq[usable]
    runs = cells.runs[usable].astype(float)
    precisions = (runs**2 - 1) / (4 * (runs - 2))
    return float(special.ndtr(np.sum(precisions * (ratios - 2)) / np.sqrt(precisions.sum())))


class Variances(NamedTuple):
    """The variance of one batch, in each cell. What the runs cannot estimate is NaN."""

    own: Floats  # from the cell's batches alone
    own_df: Floats
    used: Floats  # in tests: the common one if `pooled`, and in a cell that has none of its own
    df: Floats
    common: float
    common_df: float
    p_equal: float  # that the variances are equal; 0 where the design is too unbalanced to rely on that

    @property
    def pooled(self) -> bool:
        return self.p_equal >= _UNEQUAL

    @classmethod
    def of(cls, batches: Batches, residuals: Floats, lost: ArrayLike = 0, df: float | None = None) -> "Variances":
        """Estimate them from each batch's residual. A drift has cost each cell `lost` degrees of freedom."""
        cells, counts = batches.cells, batches.counts
        misfit = cells.exact(np.bincount(batches.cell, residuals) / counts, cells.runs)
        within = np.bincount(
            batches.cell, (residuals - (np.bincount(batches.cell, residuals) / counts)[batches.cell]) ** 2
        )
        within = np.where(within < cells.negligible**2, 0.0, within)
        own_df = counts - 1.0 - np.asarray(lost)
        total = within + counts * misfit**2
        df = float(own_df.sum()) if df is None else df
        common = float(total.sum() / df) if df > 0 else np.nan
        misfit_df = max(0.0, df - own_df.sum()) / cells.size  # terms that were left out count as error
        known = own_df >= 0.5
        own_df = np.where(known, own_df, np.nan)
        own = within / own_df
        p_equal = 1.0
        if known.sum() > 1 and within.any():
            p_equal = _bartlett(own[known], own_df[known]) if counts.max() <= _UNBALANCED * counts.min() else 0.0
        if p_equal >= _UNEQUAL:
            return cls(own, own_df, np.full(cells.size, common), np.full(cells.size, df or np.nan), common, df, p_equal)
        used = np.where(known, total / (own_df + misfit_df), common)
        # Cells that borrow the common variance share its degrees of freedom.
        shared_df = df / max(1, int(np.sum(~known)))
        return cls(own, own_df, used, np.where(known, own_df + misfit_df, shared_df), common, df, p_equal)

    def df_of(self, variance: ArrayLike, squares: ArrayLike) -> Floats:
        """Return the degrees of freedom of a sum of `used` variances, whose squares over their own sum to `squares`."""
        if self.pooled:
            return np.full(np.shape(variance), self.common_df or np.nan)
        return satterthwaite(variance, squares, self.common_df)


def satterthwaite(variance: ArrayLike, squares: ArrayLike, most: ArrayLike) -> Floats:
    """Return the degrees of freedom of a sum of variances (Satterthwaite, Biometrics Bulletin 2, 1946)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.fmin(np.square(variance) / squares, most))


def _bartlett(variances: Floats, df: Floats) -> float:
    """Return the p-value of Bartlett's test of equal variances. Heavy tails set it off too, which does no harm."""
    if not variances.all():
        return 0.0
    statistic = -df @ np.log(variances / np.average(variances, weights=df))
    correction = 1 + (np.sum(1 / df) - 1 / df.sum()) / (3 * (len(df) - 1))
    return float(special.chdtrc(len(df) - 1, max(0.0, statistic / correction)))
