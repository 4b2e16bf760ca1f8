"""Means over replications, with 95% intervals."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Estimate(NamedTuple):
    """A mean and its 95% interval. With one replication the bounds are unknown, and NaN."""

    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def bound_names(key: str) -> tuple[str, str]:
    """Return the keys of a figure's bounds: those of runtime_ns are runtime_low_ns and runtime_high_ns."""
    stem, suffix = (key[:-3], "_ns") if key.endswith("_ns") else (key, "")
    return f"{stem}_low{suffix}", f"{stem}_high{suffix}"


def _around(value: NDArray[np.float64], deviations: NDArray[np.float64]) -> Estimate:
    count = len(deviations)
    if count < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    from scipy.special import stdtrit

    half_width = stdtrit(count - 1, 0.975) * deviations.std(axis=0, ddof=1) / np.sqrt(count)
    return Estimate(value, value - half_width, value + half_width)


def mean(samples: ArrayLike) -> Estimate:
    """Return the mean along the first axis, with Student's interval."""
    values = np.asarray(samples, dtype=np.float64)
    return _around(values.mean(axis=0), values)


def excess_ratio(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """Return the ratio of two paired means minus one, as in a slowdown, with the delta method's interval."""
    above, below = np.asarray(numerators, dtype=np.float64), np.asarray(denominators, dtype=np.float64)
    base = np.where(below.mean(axis=0) == 0, np.nan, below.mean(axis=0))
    excess = (above - below).mean(axis=0) / base
    return _around(excess, (above - below - excess * below) / base)


def columns(key: str, estimate: Estimate) -> dict[str, Any]:
    """Name an estimate and its bounds: runtime_ns, runtime_low_ns and runtime_high_ns."""
    low, high = bound_names(key)
    return {
        key: estimate.value,
        low: np.maximum(estimate.low, 0 if key.endswith("_ns") else -np.inf),
        high: estimate.high,
    }


def means(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return each key's mean over the rows, and its bounds."""
    found = {key: mean([row[key] for row in rows]) for key in rows[0]}
    return {name: value[()] for key, estimate in found.items() for name, value in columns(key, estimate).items()}
