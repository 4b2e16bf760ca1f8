"""Widen intervals over replications by the sampling error of the recordings that they replayed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.intervals import bound_names
from jitterlab.noise.halves import BLOCKS
from jitterlab.simulation.drift import time_margin
from jitterlab.simulation.outcome import Runs

Floats = NDArray[np.float64]
_CLEARLY_UNEVEN = 4  # times the variance in time, above which CPUs or nodes really differ
_SKEW = 0.75


def _unit_margin(in_units: Floats, in_time: Floats) -> Floats:
    """Return the same for the doubt whether the recorded CPUs or nodes are typical, where they clearly differ."""
    from scipy.special import stdtrit

    between, within = (np.mean(contrasts**2, axis=0) for contrasts in (in_units, in_time))
    # Two CPUs give one contrast, for which Student's factor of 12.7 would say nothing.
    factor = stdtrit(max(len(in_units), 3), 0.975)
    return np.asarray(factor * np.sqrt(np.maximum(between - _CLEARLY_UNEVEN * within, 0)))


def _bounds(runs: Runs, value: Floats, high: Floats, halves: Floats) -> tuple[Floats, Floats]:
    """`halves` holds the figure in each of the runs' halves, in their order."""
    margin = (high - value) * (runs.widening or 1)
    if len(halves):
        contrasts = (halves[0::2] - halves[1::2]) / 2
        in_time, in_units = contrasts[: BLOCKS - 1], contrasts[BLOCKS - 1 :]
        margin = np.hypot(margin, time_margin(np.moveaxis(in_time, 0, -1), runs.block_shares))
        if len(in_units):
            margin = np.hypot(margin, runs.unit_weight * _unit_margin(in_units, in_time))
    # A sample of rare events more often has too few than too many, and then seems steadier too.
    with np.errstate(all="ignore"):
        skew = _SKEW * np.nan_to_num(np.minimum(margin / np.abs(value), 1))
    is_positive = (value >= 0) & (halves >= 0).all(axis=0) if len(halves) else value >= 0
    low = np.where(is_positive, np.maximum(value - margin * (1 - skew / 3), 0), value - margin)
    return low, value + margin * (1 + skew)


def _widened(runs: Runs, figures: Mapping[str, Any], halves: list[Any]) -> dict[str, Any]:
    changed = {}
    for key in figures:
        low, high = bound_names(key)
        if low in figures and high in figures:
            own = np.array([half.get(key, np.nan * np.asarray(figures[key], float)) for half in halves], float)
            bounds = _bounds(runs, np.asarray(figures[key], float), np.asarray(figures[high], float), own)
            changed[low], changed[high] = (bound[()] for bound in bounds)
    return changed


def summary_of(runs: Runs, summarise: Callable[[Runs], dict[str, Any]]) -> dict[str, Any]:
    """Return a summary of the runs, whose intervals hold for the recorded machine."""
    summary = summarise(runs)
    if not (runs.halves or runs.widening):
        return summary
    return summary | _widened(runs, summary, [summarise(half) for half in runs.halves])


def _matched(names: pd.DataFrame, half: pd.DataFrame | None) -> Any:
    """Return a half's row for each row of `names`: by name, or in order if the names do not tell the rows apart."""
    if half is not None and len(names.columns) and not names.duplicated().any():
        return names.merge(half, "left", list(names.columns))
    return half if half is not None and len(half) == len(names) else {}


def tables_of(runs: Runs, tabulate: Callable[[Runs], dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Return the same for tables. The columns before the first interval name a table's rows."""
    tables = tabulate(runs)
    if not (runs.halves or runs.widening):
        return tables
    halves = [tabulate(half) for half in runs.halves]
    for name, table in tables.items():
        first = next((place for place, key in enumerate(table) if {*bound_names(str(key))} <= {*table}), None)
        if first is not None:
            own = [_matched(table.iloc[:, :first], half.get(name)) for half in halves]
            tables[name] = table.assign(**_widened(runs, table.to_dict("series"), own))  # type: ignore[arg-type]
    return tables
