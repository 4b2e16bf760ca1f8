"""The plots of an analysis."""

import re

import numpy as np
import pandas as pd
from scipy import special

from jitterlab.display.charts import Axis, Bars, Chart, Curves, Heatmap, Series
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.effects import Effects
from jitterlab.doe.response import Response

_MOST_BARS = 20
_MOST_LINES = 8
_MOST_INTERACTIONS = 3
_MOST_POINTS = 20_000


def charts_of(effects: Effects, tables: dict[str, pd.DataFrame], response: Response) -> dict[str, Chart]:
    """Return the charts that the design allows, by name."""
    cells, terms = effects.model.cells, effects.model.terms
    short = _short_names(cells) + effects.model.names[len(cells.factors) :]
    table = effects.table.assign(term=[":".join(short[member] for member in term.members) for term in terms])
    table = table.sort_values("sum_sq", ascending=False, kind="stable")
    ranked = [terms[row].members for row in table.index]
    factors = list(dict.fromkeys(member for members in ranked for member in members if member < len(cells.factors)))
    charts: dict[str, Chart] = {"pareto": _pareto(table)}
    if effects.table["effect"].count() >= 3:
        charts["half_normal"] = _half_normal(effects, table, response)
    charts["main_effects"] = _main_effects(cells, factors[:_MOST_LINES], tables["levels"], response)
    if len(factors) > 1:
        pairs = [members for members in ranked if len(members) == 2] or [tuple(factors[:2])]
        for number, pair in enumerate(pairs[:_MOST_INTERACTIONS], 1):
            charts["interactions" + (f"_{number}" if number > 1 else "")] = _interaction(cells, pair, response)
        charts["surface"] = _surface(cells, factors[:2], response)
    charts["treatments"] = _treatments(cells, tables["treatments"], response)
    if effects.residual_df and not cells.timed_out.any():
        charts |= _residuals(effects, response)
    if effects.uncertainty.drift.degree:
        charts["drift"] = _drift(effects, response)
    return charts


def _short_names(cells: Cells) -> list[str]:
    """Call noise.timer.enabled just "timer", unless that makes two factors alike. Labels have little room."""
    names = [factor.name for factor in cells.factors]
    short = [re.sub(r"^(noise|machine|workload|cluster)\.|\.enabled$", "", name) for name in names]
    return short if len(set(short)) == len(names) else names


def _pareto(table: pd.DataFrame) -> Bars:
    top = table.head(_MOST_BARS)
    title = "Allocation of variation" + (f" (top {_MOST_BARS} of {len(table):,})" if len(table) > len(top) else "")
    if top["aliases"].fillna("").ne("").any():
        title += ", each term with its aliases"
    labels = [f"{term} *" if p < 0.05 else term for term, p in zip(top["term"], top["p_value"], strict=True)]
    return Bars(title, Axis("share of the variation (* marks p < 0.05)", "percent"), labels, top["share"])


def _half_normal(effects: Effects, table: pd.DataFrame, response: Response) -> Curves:
    """Effects that are only noise lie on a line through the origin (Daniel, Technometrics 1, 1959)."""
    table = table.dropna(subset="effect").sort_values("effect", key=np.abs, kind="stable")
    sizes = table["effect"].abs().to_numpy() * response.scale
    quantiles = special.ndtri(0.5 + 0.5 * (np.arange(len(table)) + 0.5) / len(table))
    active = (table["p_value"] < 0.05).to_numpy()
    # Only a few of the largest are named, since the labels of many would cover one another.
    least = max(sizes[-_MOST_LINES:][0], sizes[-1] / 10)
    names = [term if size >= least else "" for term, size in zip(table["term"], sizes, strict=True)]
    series = [
        Series("p < 0.05", quantiles[active], sizes[active], "points", labels=list(np.array(names)[active])),
        Series("the rest", quantiles[~active], sizes[~active], "points"),
    ]
    series = [each for each, count in zip(series, (active.sum(), (~active).sum()), strict=True) if count]
    if effects.block_scores is None:
        error = pd.Series(np.sqrt(effects.score_variance) * [term.scale for term in effects.model.terms]).median()
        series.append(
            Series("noise alone", [0, quantiles[-1]], [0, quantiles[-1] * error * response.scale], "reference")
        )
    y = response.axis(f"size of the effect on {response.name}")
    return Curves("Half-normal plot of the effects", Axis("half-normal quantile"), y, series)


def _main_effects(cells: Cells, chosen: list[int], levels: pd.DataFrame, response: Response) -> Curves:
    categories: list[str] = []
    series = []
    for factor in (cells.factors[position] for position in sorted(chosen)):
        rows = levels[levels["factor"] == factor.name]
        places = np.flatnonzero(rows["mean"].notna())
        mean, low, high = (
            rows[key].iloc[places].to_numpy() * response.scale for key in ("mean", "mean_low", "mean_high")
        )
        series.append(Series(factor.name, len(categories) + places, mean, "marked", low, high))
        categories += factor.labels
    overall = (cells.trials.offset + cells.known(cells.means).mean()) * response.scale
    if not np.isnan(overall):
        series.append(Series("mean of all treatments", [0, len(categories) - 1], [overall, overall], "reference"))
    x = Axis("level", categories=categories)
    title = "Main effects" + (f" (top {len(chosen)})" if len(chosen) < len(cells.factors) else "")
    return Curves(title, x, response.axis(f"mean {response.name}, with 95% interval"), series)


def _grid(cells: Cells, across: int, down: int, response: Response) -> Floats:
    """Return the mean of the treatments at each level of `down` (a row) and of `across`; NaN where none ran."""
    columns, rows = cells.factors[across], cells.factors[down]
    places, size = rows.codes * columns.size + columns.codes, rows.size * columns.size
    counts = np.bincount(places, minlength=size)
    means = np.bincount(places, cells.known(cells.means), size) / np.where(counts, counts, np.nan)
    return np.asarray((cells.trials.offset + means) * response.scale).reshape(rows.size, columns.size)


def _interaction(cells: Cells, pair: tuple[int, ...], response: Response) -> Curves:
    across, down = sorted(pair, key=lambda position: -cells.factors[position].size)
    x, lines = cells.factors[across], cells.factors[down]
    grid = _grid(cells, across, down, response)
    shown = np.unique(np.linspace(0, lines.size - 1, _MOST_LINES).round().astype(int))
    short = _short_names(cells)[down]
    short = short if len(short) <= 18 else "…" + short[-17:]  # the legend must keep the level
    series = [Series(f"{short} = {lines.labels[row]}", np.arange(x.size), grid[row], "marked") for row in shown]
    y = response.axis(f"mean {response.name}")
    return Curves(f"Interaction of {x.name} and {lines.name}", Axis(x.name, categories=x.labels), y, series)


def _surface(cells: Cells, pair: list[int], response: Response) -> Heatmap:
    across, down = sorted(pair)
    x, y = (Axis(cells.factors[each].name, categories=cells.factors[each].labels) for each in (across, down))
    title = "Response surface" + (", averaged over the other factors" if len(cells.factors) > 2 else "")
    return Heatmap(title, x, y, response.axis(f"mean {response.name}"), _grid(cells, across, down, response))


def _treatments(cells: Cells, table: pd.DataFrame, response: Response) -> Curves:
    mean, low, high = (table[key].to_numpy() * response.scale for key in ("mean", "mean_low", "mean_high"))
    listed = np.argsort(cells.numbers)
    x, places = Axis("treatment", "count"), cells.numbers[listed]
    if len(cells.factors) == 1 or cells.size <= 16:
        names = [", ".join(factor.labels[factor.codes[cell]] for factor in cells.factors) for cell in listed]
        x, places = Axis(", ".join(factor.name for factor in cells.factors), categories=names), np.arange(cells.size)
    y = response.axis(f"mean {response.name}, with 95% interval" if cells.replicated else response.name)
    return Curves("Treatments", x, y, [Series("mean", places, mean, "points", low, high)])


def _drift(effects: Effects, response: Response) -> Curves:
    trials, trend = effects.model.cells.trials, effects.uncertainty.drift.trend * response.scale
    rows = np.argsort(trials.sequence)[:: len(trend) // _MOST_POINTS + 1]
    places, runs = trials.sequence[rows] + 1, effects.uncertainty.residuals[rows] * response.scale + trend[rows]
    series = [Series("runs", places, runs, "points"), Series("drift taken out", places, trend[rows], "reference")]
    y = response.axis(f"{response.name} less its treatment's mean")
    return Curves("Drift over the run order", Axis("run", "count"), y, series)


def _residuals(effects: Effects, response: Response) -> dict[str, Chart]:
    cells = effects.model.cells
    residuals = effects.uncertainty.residuals * response.scale
    fitted = (cells.trials.offset + effects.uncertainty.fitted[cells.of_row]) * response.scale
    # Of very many runs, an even choice by size is drawn, which keeps the two extremes.
    ranks = np.unique(np.linspace(0, len(residuals) - 1, min(len(residuals), _MOST_POINTS)).round().astype(int))
    rows = np.argsort(residuals)[ranks]
    quantiles = special.ndtri((ranks + 0.5) / len(residuals))
    y, ends = response.axis("residual"), quantiles[[0, -1]]
    against_fit = [
        Series("", fitted[rows], residuals[rows], "points"),
        Series("", [fitted.min(), fitted.max()], [0, 0], "reference"),
    ]
    against_normal = [
        Series("runs", quantiles, residuals[rows], "points"),
        Series("normal", ends, ends * residuals.std(), "reference"),
    ]
    return {
        "residuals": Curves("Residuals against the fit", response.axis(f"fitted {response.name}"), y, against_fit),
        "residuals_normal": Curves("Residuals against the normal law", Axis("normal quantile"), y, against_normal),
    }
