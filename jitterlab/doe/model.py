"""What the two ways of fitting a factorial model have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert

from jitterlab.doe.cells import Cells, Floats

Members = tuple[int, ...]  # positions of factors, in rising order


class Alias(NamedTuple):
    """A term that the model lacks. Its effect times `weight` is part of another term's estimate."""

    members: Members
    weight: float = 1.0
    exact: bool = True  # the two columns are the same, but for the sign


@dataclass
class Term:
    """A main effect or an interaction. For two levels, its effect is its score times `scale`."""

    members: Members
    df: int
    scale: float = np.nan
    aliases: list[Alias] = field(default_factory=list)


def contrasts(levels: int) -> Floats:
    """Return orthogonal columns that sum to zero, with a mean square of one: -1 and +1 for two levels."""
    return np.array([[-1.0], [1.0]]) if levels == 2 else np.asarray(-helmert(levels).T * np.sqrt(levels))


class Model(ABC):
    """A linear model of the cell means.

    Each term has `df` scores. Their squares sum to its sum of squares, and where the term has no effect and
    the errors are independent, each has the variance of one run.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.terms: list[Term] = []
        self.warnings: list[str] = []
        self.names = [factor.name for factor in cells.factors]  # followed by those of what several factors share

    @cached_property
    def df(self) -> NDArray[np.int64]:
        return np.array([term.df for term in self.terms])

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The position of each term's first score."""
        return np.cumsum(self.df) - self.df

    def rows(self, term: int) -> slice:
        """Return the positions of a term's scores."""
        return slice(self.starts[term], self.starts[term] + self.df[term])

    def by_term(self, values: Floats) -> Floats:
        """Sum a value for each score over each term's scores."""
        return np.asarray(np.add.reduceat(values, self.starts))

    @abstractmethod
    def spread(self, values: Floats, power: int = 1) -> Floats:
        """Return, for each term, the sum over the cells of a value times a power of the cell's squared weights.

        For the variances of the cell means, that is the sum of squares to expect of a term that has no effect.
        """

    @abstractmethod
    def overlap(self, variances: Floats) -> Floats:
        """Return, for each term, the sum of the squared covariances of its scores."""

    @abstractmethod
    def scores(self, means: Floats) -> Floats:
        """Return the scores of all terms, one after another, for each column of cell means."""

    @abstractmethod
    def fitted(self, means: Floats) -> Floats:
        """Return the model's value in each cell."""

    def level_weights(self, factor: int) -> Floats:
        """Return a row for each level, with the weight of each cell in the mean of that level."""
        chosen = self.cells.factors[factor]
        members = np.equal.outer(np.arange(chosen.size), chosen.codes)
        return np.asarray(members / members.sum(axis=1, keepdims=True))

    def name(self, members: Members) -> str:
        return ":".join(self.names[member] for member in members)

    def ends(self, factor: int) -> tuple[str, str]:
        """Return the two levels that a factor's effect is between."""
        labels = self.cells.factors[factor].labels
        return labels[0], labels[-1]
