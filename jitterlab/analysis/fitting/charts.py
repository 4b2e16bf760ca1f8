"""Plots of the data beside its fits."""

import numpy as np

from jitterlab.analysis.fitting.binning import BinnedLengths, Floats
from jitterlab.analysis.fitting.ranking import Fit
from jitterlab.display.charts import Axis, Chart, Curves, Series

_SHOWN = 4
_POINTS = 120


def charts_of(lengths: BinnedLengths, fits: list[Fit]) -> dict[str, Chart]:
    """Return the tail plot, and with a fit also the Q-Q plot and the density."""
    charts: dict[str, Chart] = {"tail": _tail(lengths, fits[:_SHOWN])}
    if fits:
        charts |= {"qq": _quantiles(lengths, fits[0]), "density": _density(lengths, fits[:_SHOWN])}
    return charts


def _landmarks(lengths: BinnedLengths) -> tuple[Floats, Floats]:
    """Return some lengths, closer together in the tails, and the exact share of the events at or above each."""
    longer = np.cumsum(lengths.counts[::-1])[::-1] / lengths.total
    rare = np.geomspace(1 / lengths.total, 0.5, _POINTS // 2)
    shares = np.concatenate([rare, np.linspace(0, 1, _POINTS // 2), 1 - rare[::3]])
    chosen = np.unique(np.searchsorted(-longer, -shares).clip(max=len(longer) - 1))
    chosen = chosen[lengths.lows[chosen] >= 0.5]
    return lengths.lows[chosen], longer[chosen]


def _length_axis(label: str, values: Floats) -> Axis:
    return Axis(label, "time", log=bool(len(values) and values.max() > 5 * values.min()))


def _tail(lengths: BinnedLengths, fits: list[Fit]) -> Curves:
    x, longer = _landmarks(lengths)
    series = [Series("recorded", x, longer, "points")]
    for fit in fits:
        grid = np.union1d(np.geomspace(x[0], x[-1], 300), x)
        survival = fit.model.survival(fit.row, grid)
        visible = survival >= 0.1 / lengths.total
        series.append(Series(fit.model.name, grid[visible], survival[visible]))
    shares = Axis("events at least this long", "percent", log=True)
    return Curves("The tail, and the best fits", _length_axis("length", x), shares, series)


def _quantiles(lengths: BinnedLengths, fit: Fit) -> Curves:
    recorded, longer = _landmarks(lengths)
    if len(recorded) > 1 and lengths.lows[0] == recorded[0]:  # the lowest edge is no quantile
        recorded, longer = recorded[1:], longer[1:]
    fitted = fit.model.exceeded(fit.row, longer - 0.5 / lengths.total)
    both = np.append(recorded, fitted)
    ends = [both.min(), both.max()]
    series = [Series("", ends, ends, "reference"), Series("", fitted, recorded, "points")]
    title = f"Q-Q plot of {fit.model.name}: a good fit follows the line"
    return Curves(title, _length_axis("fitted quantile", both), _length_axis("recorded quantile", both), series)


def _density(lengths: BinnedLengths, fits: list[Fit]) -> Curves:
    edges, counts, *_ = lengths.cells()
    first = max(int(np.flatnonzero(counts)[0]), int(edges[0] < 0.5))
    reached = np.append(0, np.cumsum(counts))[first:-1]
    # Narrow cells with few events would show only noise.
    wanted = np.geomspace(edges[first], edges[-1], int(np.clip(2 * np.sqrt(lengths.total), 8, 80)))
    kept = np.unique(np.searchsorted(edges[first:], wanted).clip(max=len(reached) - 1))
    edges, decades = edges[first:][kept], np.diff(np.log10(edges[first:][kept]))
    centres, recorded = np.sqrt(edges[:-1] * edges[1:]), np.diff(reached[kept]) / decades
    seen = recorded > 0
    series = [Series("recorded", centres[seen], recorded[seen], "points")]
    for fit in fits:
        expected = -lengths.total * np.diff(fit.model.survival(fit.row, edges)) / decades
        series.append(Series(fit.model.name, centres, np.where(expected > recorded[seen].min() / 10, expected, np.nan)))
    heights = Axis("events per decade of length", log=True)
    return Curves("The density, and the best fits", _length_axis("length", edges), heights, series)
