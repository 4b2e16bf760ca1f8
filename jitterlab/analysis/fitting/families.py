"""Families of distributions, as the chances that they give to cells above a threshold.

Every method takes many parameter vectors at once, one a row, so that all bootstrap samples are fitted together.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from jitterlab.analysis.fitting.binning import Cells, Floats
from jitterlab.base.distributions import Distribution
from jitterlab.base.units import Nanoseconds

_LONGEST = math.log(1e17)  # bounds the logarithm of a time; 0 bounds it below, since a scenario holds whole ns
_LEAST_CHANCE = 1e-300


class Chances(NamedTuple):
    """The log chance of each cell, by [row, cell], and its derivatives, by [row, parameter, cell]."""

    logs: Floats
    scores: Floats


class Model:
    """A family, set up for one grouping of the data. Its parameters lie between `lower` and `upper`."""

    name: str
    lower: Floats
    upper: Floats

    def __init__(self, cells: Cells) -> None:
        self.cells = cells

    @property
    def free_parameters(self) -> int:
        """The number of parameters that the data decide."""
        return int((self.lower < self.upper).sum())

    def starts(self) -> Floats:
        """Return rows of parameters from which to search."""
        raise NotImplementedError

    def chances(self, rows: Floats) -> Chances:
        """Return the chances of the cells, given that a length is above the threshold."""
        raise NotImplementedError

    def survival(self, row: Floats, lengths: Floats) -> Floats:
        """Return the chance that a length above the threshold exceeds each of `lengths`."""
        raise NotImplementedError

    def exceeded(self, row: Floats, chances: Floats) -> Floats:
        """Return the lengths at which `survival` falls to these chances."""
        low, high = np.full(len(chances), self.cells.edges[0]), np.full(len(chances), 1e18)
        for _ in range(40):
            middle = np.sqrt(low * high)
            too_short = self.survival(row, middle) > chances
            low, high = np.where(too_short, middle, low), np.where(too_short, high, middle)
        return high

    def components(self, row: Floats) -> list[dict[str, float]]:
        """Return each component's weight and parameters, named as in a scenario, times with `_ns`."""
        raise NotImplementedError

    def distribution(self, row: Floats, minimum: int, maximum: int | None) -> Distribution:
        """Return the distribution for a scenario. It raises InputError if a scenario cannot hold it."""
        raise NotImplementedError


class Family(Model):
    """A single family. A subclass gives its log survival function, its parameters' names and a first guess."""

    limits: ClassVar[tuple[tuple[float, float], ...]]

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.lower, self.upper = np.array(self.limits, float).T.copy()

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        """Return the log chance of exceeding each length, by [row, length], with no threshold."""
        raise NotImplementedError

    def parameters(self, row: Floats) -> dict[str, float]:
        """Name a row's parameters as a scenario does."""
        raise NotImplementedError

    def guess(self, counts: Floats) -> list[float]:
        """Return parameters that roughly suit these counts in the cells."""
        raise NotImplementedError

    def _with_slopes(self, rows: Floats) -> tuple[Floats, Floats]:
        logs, nudge = self.log_survival(rows, self.cells.edges), 1e-7
        nudged = [self.log_survival(rows + step, self.cells.edges) for step in nudge * np.eye(rows.shape[1])]
        return logs, (np.stack(nudged, axis=1) - logs[:, None]) / nudge

    def starts(self) -> Floats:
        return np.array([self.guess(self.cells.counts)])

    def chances(self, rows: Floats) -> Chances:
        logs, slopes = self._with_slopes(rows)
        # Of all that reaches a cell, the part that ends in it. This form is exact far into both tails.
        ending = np.ones_like(logs)
        ending[:, :-1] = np.maximum(-np.expm1(np.diff(logs)), _LEAST_CHANCE)
        odds = np.where(ending > _LEAST_CHANCE, 1 / ending - 1, 0)
        scores = slopes - slopes[..., :1]
        scores[..., :-1] -= odds[:, None, :-1] * np.diff(slopes)
        return Chances(logs - logs[:, :1] + np.log(ending), scores)

    def survival(self, row: Floats, lengths: Floats) -> Floats:
        logs = self.log_survival(row[None], np.append(self.cells.edges[0], lengths))[0]
        return np.asarray(np.exp(np.minimum(logs[1:] - logs[0], 0)))

    def components(self, row: Floats) -> list[dict[str, float]]:
        return [{"weight": 1.0} | self.parameters(row)]

    def distribution(self, row: Floats, minimum: int, maximum: int | None) -> Distribution:
        table: dict[str, Any] = {"kind": self.name}
        for key, value in self.parameters(row).items():
            is_time = key.endswith("_ns")
            table[key.removesuffix("_ns")] = Nanoseconds(max(round(value), 1)) if is_time else float(f"{value:.6g}")
        if minimum > table.get("minimum", 0):
            table["minimum"] = Nanoseconds(minimum)
        if maximum is not None:
            table["maximum"] = Nanoseconds(maximum)
        chosen: Distribution = Distribution.choose(table)
        return chosen

    def _moments(self, counts: Floats, *, log: bool = False) -> tuple[float, float]:
        """Return the mean and the standard deviation, with each cell's events spread over it."""
        centres, widths = self.cells.centres, np.diff(self.cells.edges, append=self.cells.edges[-1])
        values, widths = (np.log(centres), widths / centres) if log else (centres, widths)
        mean = np.average(values, weights=counts)
        variance = np.average((values - mean) ** 2 + widths**2 / 12, weights=counts)
        return float(mean), max(math.sqrt(variance), 1e-6)


class _Gaussian(Family):
    """Normal in the length or its logarithm. The parameters are the centre and the log of the spread."""

    logarithmic: ClassVar[bool]

    def _standardised(self, rows: Floats, lengths: Floats) -> Floats:
        return np.asarray(((np.log(lengths) if self.logarithmic else lengths) - rows[:, :1]) * np.exp(-rows[:, 1:]))

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        return np.asarray(special.log_ndtr(-self._standardised(rows, lengths)))

    def _with_slopes(self, rows: Floats) -> tuple[Floats, Floats]:
        z = self._standardised(rows, self.cells.edges)
        logs = special.log_ndtr(-z)
        hazard = np.where(z > 1e3, z, np.exp(np.minimum(-0.5 * z * z - logs, 50)) / math.sqrt(2 * math.pi))
        return logs, np.stack([hazard * np.exp(-rows[:, 1:]), hazard * z], axis=1)

    def guess(self, counts: Floats) -> list[float]:
        centre, spread = self._moments(counts, log=self.logarithmic)
        return [centre, math.log(spread)]


class LogNormal(_Gaussian):
    name = "lognormal"
    logarithmic = True
    limits = ((0, _LONGEST), (math.log(1e-6), math.log(10)))

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"median_ns": math.exp(row[0]), "sigma": math.exp(row[1])}


class Normal(_Gaussian):
    name = "normal"
    logarithmic = False
    limits = ((0, math.exp(_LONGEST)), (0, _LONGEST))

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"mean_ns": float(row[0]), "std_ns": math.exp(row[1])}


class Exponential(Family):
    name = "exponential"
    limits = ((0, _LONGEST),)

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        return np.asarray(-lengths * np.exp(-rows))

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"mean_ns": math.exp(row[0])}

    def guess(self, counts: Floats) -> list[float]:
        return [math.log(max(self._moments(counts)[0] - self.cells.edges[0], 1))]


class Gamma(Family):
    """The parameters are the logs of the mean and the shape, whose estimates are nearly independent."""

    name = "gamma"
    limits = ((0, _LONGEST), (math.log(0.01), math.log(1e5)))

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        shape, x = np.broadcast_arrays(np.exp(rows[:, 1:]), lengths * np.exp(rows[:, 1:] - rows[:, :1]))
        logs, left = np.empty(x.shape), x < shape + 1
        logs[left] = np.log1p(-special.gammainc(shape[left], x[left]))
        shape, x = shape[~left], x[~left]
        beyond = special.gammaincc(shape, x)
        # Where that underflows, the first term of its continued fraction is as good.
        far = shape * np.log(x) - x - np.log(x + 1 - shape) - special.gammaln(shape)
        logs[~left] = np.where(beyond > _LEAST_CHANCE, np.log(np.maximum(beyond, _LEAST_CHANCE)), far)
        return logs

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"shape": math.exp(row[1]), "scale_ns": math.exp(row[0] - row[1])}

    def guess(self, counts: Floats) -> list[float]:
        mean, std = self._moments(counts)
        return [math.log(mean), 2 * math.log(mean / std)]


class Weibull(Family):
    name = "weibull"
    limits = ((0, _LONGEST), (math.log(0.05), math.log(1e5)))

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        return np.asarray(-np.exp(np.minimum(np.exp(rows[:, 1:]) * (np.log(lengths) - rows[:, :1]), 100)))

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"shape": math.exp(row[1]), "scale_ns": math.exp(row[0])}

    def guess(self, counts: Floats) -> list[float]:
        centre, spread = self._moments(counts, log=True)
        shape = math.pi / math.sqrt(6) / spread
        return [centre + np.euler_gamma / shape, math.log(shape)]

    def starts(self) -> Floats:
        """One long event can make the guess from moments all but impossible, so try a wide shape too."""
        guess = self.guess(self.cells.counts)
        return np.array([guess, [guess[0], -1]])


class Pareto(Family):
    """The parameters are the logs of the minimum and alpha. The minimum lies in the first cell with events."""

    name = "pareto"
    limits = ((0, 0), (math.log(0.01), math.log(1e6)))

    def __init__(self, cells: Cells, *, from_floor: bool) -> None:
        """`from_floor` fixes the minimum at the first edge, where the shortest event has put that."""
        super().__init__(cells)
        first = 0 if from_floor else int(np.flatnonzero(cells.counts)[0])
        low, high = np.log(cells.edges[[first, min(first + 1, len(cells.edges) - 1)]])
        self.lower[0], self.upper[0] = low, low if from_floor else max(high - 1e-6, low)

    def log_survival(self, rows: Floats, lengths: Floats) -> Floats:
        return np.asarray(-np.exp(rows[:, 1:]) * np.maximum(np.log(lengths) - rows[:, :1], 0))

    def parameters(self, row: Floats) -> dict[str, float]:
        return {"minimum_ns": math.exp(row[0]), "alpha": math.exp(row[1])}

    def guess(self, counts: Floats) -> list[float]:
        minimum = max((self.lower[0] + self.upper[0]) / 2, self.upper[0] - 1)
        return [minimum, -math.log(max(self._moments(counts, log=True)[0] - minimum, 1e-6))]
