"""Mixtures of normal or log-normal components."""

import itertools

import numpy as np

from jitterlab.analysis.fitting.binning import Floats
from jitterlab.analysis.fitting.families import Chances, Family, Model
from jitterlab.base import distributions

_CUT_SHARES = (0.1, 0.35, 0.65, 0.9, 0.99, 0.999)
_MOST_LOG_ODDS = 25


class Mixture(Model):
    """One component more than a model that has been fitted. A weight is a share of the events above the threshold.

    A row holds each component's two parameters, then the log odds of each against the first.
    """

    def __init__(self, family: Family, smaller: Floats) -> None:
        """`smaller` is the fitted row of the family itself, or of its mixture with one component fewer."""
        super().__init__(family.cells)
        self.family, self._smaller = family, smaller
        self.size = (len(smaller) + 1) // 3 + 1
        self.name = f"{family.name}-mixture-{self.size}"
        odds = np.full(self.size - 1, _MOST_LOG_ODDS)
        self.lower = np.append(np.tile(family.lower, self.size), -odds)
        self.upper = np.append(np.tile(family.upper, self.size), odds)

    def starts(self) -> Floats:
        return np.array([*self._by_cuts(), *self._by_splits()])

    def _by_cuts(self) -> list[Floats]:
        """Give each component a range of lengths, cut at shares of the events and evenly on a log axis."""
        edges, counts, *_ = self.cells
        occupied = np.flatnonzero(counts)
        by_share = np.searchsorted(np.cumsum(counts) / counts.sum(), _CUT_SHARES) + 1
        shortest, longest = self.cells.centres[occupied[[0, -1]]]
        by_length = np.searchsorted(edges, np.geomspace(shortest, longest, 6)[1:-1])
        cuts = np.unique(np.searchsorted(occupied, np.append(by_share, by_length)).clip(1, len(occupied) - 1))
        rows = []
        for chosen in itertools.combinations(cuts, self.size - 1):
            parts = [counts * np.isin(np.arange(len(counts)), own) for own in np.split(occupied, chosen)]
            guesses = np.array([self.family.guess(part) for part in parts])
            rows.append(_joined(guesses, np.array([part.sum() for part in parts])))
        return rows

    def _by_splits(self) -> list[Floats]:
        """Halve each component of the smaller fit: side by side, one within the other, and not at all."""
        (parts,), (log_weights,) = _taken_apart(self._smaller[None])
        rows = []
        for position, part in enumerate(parts):
            weights = np.exp(np.append(log_weights, log_weights[position]))
            weights[[position, -1]] /= 2
            for change in ([np.exp(part[1]) / 2, 0], [0, 0.5], [0, 0]):
                halves = np.vstack([parts, part + change])
                halves[position] -= change
                rows.append(_joined(halves, weights))
        return rows

    def chances(self, rows: Floats) -> Chances:
        parts, log_weights = _taken_apart(rows)
        own = self.family.chances(parts.reshape(-1, 2))
        weighted = own.logs.reshape(len(rows), self.size, -1) + log_weights[..., None]
        largest = weighted.max(axis=1, keepdims=True)
        shares = np.exp(weighted - largest)
        total = shares.sum(axis=1, keepdims=True)
        shares /= total
        within = shares[:, :, None] * own.scores.reshape(len(rows), self.size, 2, -1)
        between = shares[:, 1:] - np.exp(log_weights[:, 1:, None])
        scores = np.concatenate([within.reshape(len(rows), 2 * self.size, -1), between], axis=1)
        return Chances((largest + np.log(total))[:, 0], scores)

    def _weighted(self, row: Floats) -> list[tuple[float, Floats]]:
        (parts,), (log_weights,) = _taken_apart(row[None])
        return [(float(np.exp(log_weights[position])), parts[position]) for position in np.argsort(parts[:, 0])]

    def survival(self, row: Floats, lengths: Floats) -> Floats:
        return np.asarray(sum(weight * self.family.survival(part, lengths) for weight, part in self._weighted(row)))

    def places(self, row: Floats) -> list[tuple[float, float]]:
        """Return each component's weight and the median of its part above the threshold, the shortest first."""
        half = np.array([0.5])
        places = [(weight, float(self.family.exceeded(part, half)[0])) for weight, part in self._weighted(row)]
        return sorted(places, key=lambda place: place[1])

    def components(self, row: Floats) -> list[dict[str, float]]:
        return [{"weight": weight} | self.family.parameters(part) for weight, part in self._weighted(row)]

    def distribution(self, row: Floats, minimum: int, maximum: int | None) -> distributions.Distribution:
        weights, parts = zip(*self._weighted(row), strict=True)
        return distributions.Mixture(
            components=tuple(self.family.distribution(part, minimum, maximum) for part in parts),
            weights=tuple(float(f"{weight:.6g}") for weight in weights),
        )


def _joined(parts: Floats, weights: Floats) -> Floats:
    return np.append(parts, np.log(weights[1:] / weights[0]))


def _taken_apart(rows: Floats) -> tuple[Floats, Floats]:
    """Return the parameters by [row, component, parameter], and the log weights by [row, component]."""
    size = (rows.shape[1] + 1) // 3
    odds = np.pad(rows[:, 2 * size :], ((0, 0), (1, 0)))
    return rows[:, : 2 * size].reshape(-1, size, 2), odds - np.log(np.exp(odds).sum(axis=1, keepdims=True))
