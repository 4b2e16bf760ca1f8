"""The sign-table method (Jain 1991, chapters 17 to 19), for full factorials and regular two-level fractions.

The table is never written out. As in Yates's algorithm, the means are transformed one factor at a time.
"""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import xor

import numpy as np

from jitterlab.doe.cells import Cells, Floats, combinations
from jitterlab.doe.model import Alias, Members, Model, Term, contrasts

_ALIASES_SOUGHT = 20_000  # interactions looked at for aliases, once every column has a name
_NAMES_SOUGHT = 2_000_000


class SignTable(Model):
    """The saturated model of cells that hold every combination of the `basic` factors once."""

    def __init__(self, cells: Cells, basic: list[int]) -> None:
        super().__init__(cells)
        self._basic = basic
        self._sizes = [cells.factors[factor].size for factor in basic]
        self._places = combinations([cells.factors[factor] for factor in basic])
        # Unequal runs give every two-level contrast the variance that their harmonic mean would.
        self._root_runs = math.sqrt(cells.size**2 / np.sum(1 / cells.runs))
        self._rows = np.empty(0, np.intp)
        self._signs = np.empty(0)

    @classmethod
    def fit(cls, cells: Cells, used: Sequence[int]) -> "SignTable | None":
        """Return the model of the factors `used`, or None if the design has no sign table."""
        two_level = all(cells.factors[factor].size == 2 for factor in used)
        basic: list[int] = []
        for factor in used:
            together = [cells.factors[member] for member in (*basic, factor)]
            if combinations(together).max() + 1 == math.prod(member.size for member in together):
                basic.append(factor)
        if math.prod(cells.factors[factor].size for factor in basic) != cells.size:
            return None
        if not two_level and not (cells.balanced and len(basic) == len(used)):
            return None
        model = cls(cells, basic)
        columns = {factor: model._column_of(factor) for factor in used}
        words = {factor: column for factor, column in columns.items() if column is not None}
        return model if len(words) == len(used) and model._name_columns(words) else None

    def _transform(self, means: Floats) -> Floats:
        """Return the coefficient of every column, in Yates order, with the mean first."""
        values = np.empty_like(means)
        values[self._places] = means
        inner = means.shape[1]
        for size in self._sizes:
            basis = np.vstack([np.ones(size), contrasts(size).T]) / size
            values = basis @ values.reshape(-1, size, inner)
            inner *= size
        return values.reshape(means.shape)

    def _column_of(self, factor: int) -> tuple[int, int] | None:
        """Return the basic factors, as bits, whose product a factor is, and the sign of that product."""
        if factor in self._basic:
            return 1 << self._basic.index(factor), 1
        coefficients = self._transform(2.0 * self.cells.factors[factor].codes[:, None] - 1)[:, 0]
        column = int(np.abs(coefficients).argmax())
        return (column, int(coefficients[column])) if abs(coefficients[column]) == 1 else None

    def _name_columns(self, words: dict[int, tuple[int, int]]) -> bool:
        """Call each column by its shortest term. Longer terms with the same column are its aliases."""
        wanted = 2 ** len(self._basic) - 1
        named: dict[int, tuple[Term, int]] = {}
        seen = 0
        for order in range(1, len(words) + 1):
            seen += math.comb(len(words), order)
            if len(named) == wanted and order > 2 and seen > _ALIASES_SOUGHT:
                break
            if seen > _NAMES_SOUGHT:
                return False
            for members in itertools.combinations(words, order):
                column = reduce(xor, (words[member][0] for member in members))
                sign = math.prod(words[member][1] for member in members)
                if column in named:
                    term, own_sign = named[column]
                    term.aliases.append(Alias(members, sign * own_sign))
                elif column:
                    named[column] = self._term(members), sign
        self.terms = [term for term, _ in named.values()]

        digits = np.unravel_index(np.arange(self.cells.size), self._sizes, order="F")
        column_of_row = sum((digit > 0).astype(np.intp) << bit for bit, digit in enumerate(digits))
        position = np.full(wanted + 1, -1)
        position[list(named)] = np.arange(wanted)
        self._rows = np.argsort(position[column_of_row], kind="stable")[1:]
        self._signs = np.repeat([float(sign) for _, sign in named.values()], [term.df for term in self.terms])
        return True

    def _term(self, members: Members) -> Term:
        df = math.prod(self.cells.factors[member].size - 1 for member in members)
        return Term(members, df, 2 / self._root_runs if df == 1 else np.nan)

    def scores(self, means: Floats) -> Floats:
        return np.asarray(self._transform(means)[self._rows] * self._signs[:, None] * self._root_runs)

    def spread(self, values: Floats, power: int = 1) -> Floats:
        return np.asarray((self.df * (self._root_runs / self.cells.size) ** 2) ** power * values.sum())

    def overlap(self, variances: Floats) -> Floats:
        found = self.spread(variances) ** 2
        grid = np.empty_like(variances)
        grid[self._places] = variances
        grid = grid.reshape(self._sizes, order="F")
        for position in np.flatnonzero(self.df > 1):  # only a full factorial has such terms
            axes = [self._basic.index(member) for member in self.terms[position].members]
            mixed = margin = grid.sum(axis=tuple(set(range(grid.ndim)) - set(axes)), keepdims=True)
            for axis in axes:  # a factor's contrasts have the product size - 1 at one level, and -1 between two
                mixed = self._sizes[axis] * (self._sizes[axis] - 2) * mixed + mixed.sum(axis=axis, keepdims=True)
            found[position] = np.sum(margin * mixed) * (self._root_runs / self.cells.size) ** 4
        return found

    def fitted(self, means: Floats) -> Floats:
        return means
