"""The trials grouped by treatment. Every model is fitted to these groups."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.doe.levels import Factor
from jitterlab.doe.trials import Trials

Floats = NDArray[np.float64]
_ARITHMETIC = 1e-13  # of the root of the total sum of squares: what the analysis itself may lose


def combinations(factors: Sequence[Factor]) -> NDArray[np.intp]:
    """Number from 0 the combinations of levels that occur, with the first factor changing fastest."""
    numbers, span = np.zeros(len(factors[0].codes), np.intp), 1
    for factor in factors:
        if span * factor.size >= 2**62:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, span = numbers + span * factor.codes, span * factor.size
    return np.unique(numbers, return_inverse=True)[1]


def _in_yates_order(factors: Sequence[Factor]) -> NDArray[np.intp]:
    """Number the treatments by the first factors that tell them apart, as a fraction's are by its basic factors."""
    numbers = combinations(factors)
    first = np.unique(numbers, return_index=True)[1]
    distinct = [factor.at(first) for factor in factors]
    count = bisect_left(range(1, len(factors)), len(first), key=lambda n: int(combinations(distinct[:n]).max()) + 1) + 1
    return combinations(distinct[:count])[numbers]


class Cells:
    """A cell for each treatment that was run. `factors` and the arrays have an entry a cell."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.of_row = _in_yates_order(trials.factors)
        _, first, self.runs = np.unique(self.of_row, return_index=True, return_counts=True)
        self.size = len(first)
        self.factors = [factor.at(first) for factor in trials.factors]
        # Measuring from a member of the cell keeps the deviations of identical runs at exactly zero.
        member = trials.values[first]
        self.means = member + self.average(trials.values - member[self.of_row])
        self.deviations = trials.values - self.means[self.of_row]
        self.sum_sq = np.bincount(self.of_row, self.deviations**2)
        self.total_sum_sq = float(np.sum((trials.values - trials.values.mean()) ** 2))
        # A score or a deviation below this is the rounding of floating point, and so an exact zero.
        self.negligible = _ARITHMETIC * self.total_sum_sq**0.5 + 2 * trials.precision * len(trials.values) ** 0.5
        self.timed_out = np.bincount(self.of_row, trials.cut).astype(np.intp)
        self.replicated = bool(self.runs.max() > 1)
        self.balanced = bool(self.runs.min() == self.runs.max())
        self.numbers = np.arange(1, self.size + 1)
        given = trials.numbers
        if given is not None and np.array_equal(given, given[first][self.of_row]):
            self.numbers = given[first].astype(np.int64)

    def average(self, values: Floats) -> Floats:
        """Return the mean in each cell of a value for each row."""
        return np.asarray(np.bincount(self.of_row, values) / self.runs)

    def exact(self, values: Floats, runs: ArrayLike = 1) -> Floats:
        """Return 0 for those scores, or means of so many runs, that are only the rounding of floating point."""
        return np.where(np.abs(values) * np.sqrt(runs) < self.negligible, 0.0, values)

    def known(self, values: Floats) -> Floats:
        """Return a figure for each cell, with NaN where a run timed out."""
        return np.where(self.timed_out, np.nan, values)

    @cached_property
    def variances(self) -> Floats:
        return self.sum_sq / np.where(self.runs > 1, self.runs - 1, np.nan)

    @cached_property
    def medians(self) -> Floats:
        values = np.where(self.trials.cut, np.nan, self.trials.values)  # NaN sorts last, as a run that timed out does
        ordered = values[np.lexsort((values, self.of_row))]
        starts = np.cumsum(self.runs) - self.runs
        return np.asarray((ordered[starts + (self.runs - 1) // 2] + ordered[starts + self.runs // 2]) / 2)

    @cached_property
    def by_block(self) -> Floats | None:
        """For paired trials, the mean of each cell (a row) in each block (a column), NaN where there is none."""
        blocks = self.trials.blocks
        if blocks is None or not 2 <= (count := int(blocks.max()) + 1) <= 20 * self.runs.max():
            return None
        places = self.of_row * count + blocks
        runs = np.bincount(places, minlength=self.size * count)
        sums = np.bincount(places, self.trials.values, self.size * count)
        return np.asarray(sums / np.where(runs, runs, np.nan)).reshape(self.size, count)

    @cached_property
    def complete_blocks(self) -> Floats | None:
        """`by_block`, if every block holds every treatment equally often."""
        if self.by_block is None or self.trials.blocks is None:
            return None
        runs = np.bincount(self.of_row * self.by_block.shape[1] + self.trials.blocks, minlength=self.by_block.size)
        return self.by_block if runs.min() == runs.max() else None

    @cached_property
    def labels(self) -> list[str]:
        """A treatment is called by its level if there is one factor, and otherwise T1, T2 and so on."""
        if len(self.factors) == 1:
            return self.factors[0].labels
        return [f"T{number}" for number in self.numbers]

    def describe(self, cell: int) -> str:
        """Write a treatment's levels."""
        return ", ".join(f"{factor.name}={factor.labels[factor.codes[cell]]}" for factor in self.factors)
