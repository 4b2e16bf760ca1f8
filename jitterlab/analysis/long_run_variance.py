"""How far the mean of a series may lie from its long-run value, when neighbouring values are alike.

The series is taken as white noise plus a drift that forgets its past (an Ornstein-Uhlenbeck process). Its slowest
cosines then are nearly independent, and their sizes say how strong and how slow the drift can be. A short series
cannot pin that down, so each strength and memory keeps a weight, its posterior chance.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize, special

Floats = NDArray[np.float64]

_COSINES = 40  # whatever is faster than these counts as white
_MEMORIES = np.geomspace(1 / 128, 1 / 2, 9)  # as parts of the series' length
_STRENGTHS = np.geomspace(0.5, 1e4, 14)  # the drift's power over the white noise's, in the slowest cosine
_KEPT = 24


class Variance(NamedTuple):
    """The values that the variance of an estimate may have, each with its chance and with Student's `freedom`."""

    values: Floats
    chances: Floats
    freedom: float

    @property
    def typical(self) -> float:
        """The geometric mean."""
        return float(np.prod(self.values**self.chances))

    def scaled(self, factor: float, least: float = 0) -> "Variance":
        """Multiply the values, and raise those that then lie below `least`."""
        return self._replace(values=np.maximum(self.values * factor, least))

    def plus(self, other: "Variance") -> "Variance":
        """Return the variance of the sum or the difference of two independent estimates."""
        values, chances = np.add.outer(self.values, other.values), np.outer(self.chances, other.chances)
        return Variance(values.ravel(), chances.ravel(), min(self.freedom, other.freedom))

    def p_value(self, error: float) -> float:
        """Return the chance that the estimate errs by this much, to either side."""
        ratios = abs(error) / np.sqrt(np.maximum(self.values, 1e-200))
        return float(2 * self.chances @ special.stdtr(self.freedom, -ratios))

    def margin(self) -> float:
        """Return half the width of the estimate's 95% interval."""
        most = 20 * np.sqrt(self.values.max())
        return float(optimize.brentq(lambda error: self.p_value(error) - 0.05, 0, most)) if most > 1e-50 else 0.0


def cosines(series: Floats, most: int) -> Floats:
    """Return the slowest cosines along the last axis. In white noise, each has the variance of the series' mean."""
    return np.asarray(fft.dct(series - series[..., :1], norm="ortho")[..., 1 : most + 1] / np.sqrt(series.shape[-1]))


def variance_of_mean(*series: Floats, part: float = 1) -> Variance:
    """Return the variance of the mean of a series of two values or more, or of a stretch `part` times as long.

    For several series that drift alike, it is the sum of their variances.
    """
    count = min(_COSINES, *(len(own) - 1 for own in series))
    waves = np.array([cosines(own, count) for own in series])
    power = (waves**2).sum(axis=0)
    if (scale := power.mean()) < 1e-100:
        return Variance(np.zeros(1), np.ones(1), count)
    # Series that move together, or one that dwarfs the rest, count as one (Satterthwaite, 1946).
    rows = count**2 / ((waves @ waves.T / scale) ** 2).sum()

    memory, orders = _MEMORIES[:, None], np.arange(1, count + 1)
    lorentzian = 2 * memory / (1 + (np.pi * orders * memory) ** 2)
    drift = lorentzian * (1 - lorentzian * (1 - (-1.0) ** orders * np.exp(-1 / memory)))
    of_mean = 2 * memory / part * (1 + memory / part * np.expm1(-part / memory))
    strength = _STRENGTHS / drift[:, :1]
    # The first candidate has no drift, and half of the prior chance.
    spectra = np.vstack([np.ones(count), (1 + strength[..., None] * drift[:, None]).reshape(-1, count)])
    white = (power / spectra).mean(axis=1)
    values = white * (1 / part + np.append(0, strength * of_mean))
    logs = -rows / 2 * (count * np.log(white) + np.log(spectra).sum(axis=1))
    logs[0] += np.log(strength.size)
    return Variance(*_thinned(values, special.softmax(logs)), rows * count)


def _thinned(values: Floats, chances: Floats) -> tuple[Floats, Floats]:
    """Join values that are close, since every pair of them is tried when two variances are added."""
    logs = np.log(values)
    groups = ((logs - logs.min()) / (np.ptp(logs) + 1e-9) * _KEPT).astype(np.intp)
    joined = np.bincount(groups, chances).astype(np.float64)
    kept = joined > 1e-12
    return np.bincount(groups, chances * values)[kept] / joined[kept], joined[kept]
