"""Draw charts with matplotlib."""

import io
import warnings
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jitterlab.base.units import format_percent, format_time
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Gantt, Heatmap, Series
from jitterlab.display.colours import PLAIN, Look, looks_of
from jitterlab.display.gantt import draw_gantt, size_of
from jitterlab.display.text import printable
from jitterlab.display.uncertainty import Intervals, make_room

_GREY = "#666666"
_MOST_LABELS = 40


def _literal(text: str, limit: int = 200) -> str:
    """Keep a user's text from being typeset as mathematics. A long one loses its middle, since ends often differ."""
    plain, end = printable(text), limit // 3
    return (plain if len(plain) <= limit else f"{plain[: limit - end - 1]}…{plain[-end:]}").replace("$", r"\$")


def _figure(axis: Axis, value: float, *, tick: bool = False) -> str:
    """Write a value beside its bar or in its cell, or with all the digits that tell one tick from the next."""
    if axis.unit == "time":
        return format_time(value, 12 if tick else 3) if value else "0"
    if axis.unit == "percent":
        return f"{100 * value + 0.0:,.6g}%" if tick else format_percent(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value + 0.0:.{6 if tick else 4}g}"


def _dress(target: PlotAxis, axis: Axis) -> None:
    target.set_label_text(_literal(axis.label), wrap=True)
    if axis.categories:
        step = max(-(-len(axis.categories) // _MOST_LABELS), axis.step)
        names = [_literal(name, 40) for name in axis.categories[::step]]
        is_long = sum(map(len, names)) > 60 or max(map(len, names)) * len(names) > 120  # all get the same room
        crowded = target.axis_name == "x" and is_long  # type: ignore[attr-defined]
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        target.set_ticks(range(0, len(axis.categories), step), names, **slant)  # type: ignore[arg-type]
        return
    target.set_major_formatter(ticker.FuncFormatter(lambda value, _: _figure(axis, value, tick=True)))
    low, high = target.get_view_interval()
    if axis.log:
        target.set_minor_formatter(ticker.NullFormatter())
    if axis.log and high >= 6 * low:
        if high < 100 * low:  # with under two decades, their own ticks would be too few to read
            target.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    else:
        whole = axis.unit == "count"
        target.set_minor_locator(ticker.NullLocator())
        target.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole))


def _draw_series(ax: Axes, series: Series, look: Look, depth: float) -> Line2D:
    """Draw a series, and return its key for the legend."""
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    if series.style == "reference":
        return ax.plot(x, y, color=_GREY, linestyle=look.dashes, linewidth=1)[0]
    for label, place in zip(series.labels, zip(x, y, strict=True), strict=False):
        ax.annotate(_literal(label, 30), place, xytext=(-6, 2), textcoords="offset points", ha="right", size=8)
    intervals = Intervals.of(y, series.low, series.high)
    if intervals and series.style in ("points", "marked"):
        intervals.draw_arrows(ax, x, "y", look.colour)
    if series.style == "points":
        errors = intervals.errors if intervals else None
        dense = len(x) > 300
        size = {"markersize": 2 if dense else 5, "alpha": 0.6 if dense else 1, "rasterized": dense}
        ax.errorbar(x, y, errors, fmt=look.marker, color=look.colour, markeredgewidth=0, **size)  # type: ignore[arg-type]
        return Line2D([], [], color=look.colour, linestyle="", marker=look.marker, markersize=5)
    if intervals:
        intervals.include_in_limits(ax, x)
    style = "steps-post" if series.style == "steps" else "default"
    marker = look.marker if series.style == "marked" else ""
    return ax.plot(x, y, color=look.colour, linestyle=look.dashes, drawstyle=style, marker=marker, zorder=depth)[0]


def _rule(ax: Axes, chart: Curves) -> None:
    """Draw the grid. Points that stand in groups get lines between the groups, and a signed axis gets its zero."""
    grouped = bool(chart.x.categories) and all(series.style in ("points", "reference") for series in chart.series)
    ax.grid(axis="y" if grouped else "both", alpha=0.25)
    if grouped and len(chart.x.categories) <= _MOST_LABELS:
        ax.set_xticks(np.arange(1, len(chart.x.categories)) - 0.5, minor=True)
        ax.tick_params(axis="x", which="minor", length=0)
        ax.grid(axis="x", which="minor", alpha=0.5)
    low, high = ax.get_ylim()
    if min(-low, high) > 0.1 * (high - low):
        ax.axhline(0, color=_GREY, linewidth=0.6, zorder=1)


def _draw_curves(ax: Axes, chart: Curves, looks: Mapping[str, Look]) -> None:
    references = list(dict.fromkeys(series.name for series in chart.series if series.style == "reference"))
    dashed = {name: Look(_GREY, dashes=("--", ":", "-.")[index % 3]) for index, name in enumerate(references)}
    handles = [
        # The first line matters most, so it is on top.
        _draw_series(ax, series, (dashed if series.style == "reference" else looks)[series.name], 2 - index / 1000)
        for index, series in enumerate(chart.series)
    ]
    ax.set_xscale("log" if chart.x.log else "linear")
    ax.set_yscale("log" if chart.y.log else "linear")
    make_room(ax, "y", (Intervals.of(each.y, each.low, each.high) for each in chart.series))
    for series in chart.series:
        if series.style not in ("points", "reference") and (band := Intervals.of(series.y, series.low, series.high)):
            band.draw_band(ax, np.asarray(series.x, float), looks[series.name].colour)
    if chart.x.categories:
        low, high = ax.get_xlim()
        ax.set_xlim(min(low, -0.4), max(high, len(chart.x.categories) - 0.6))
    _dress(ax.xaxis, chart.x)
    _dress(ax.yaxis, chart.y)
    _rule(ax, chart)
    named = [(handle, _literal(s.name, 32)) for handle, s in zip(handles, chart.series, strict=True) if s.name]
    if named and len(handles) > 1:
        ax.legend(*zip(*named, strict=True), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def _write_values(ax: Axes, axis: Axis, values: np.ndarray, ends: np.ndarray) -> None:
    """Write each bar's value, since one too short to see still has one."""
    for row, (value, end) in enumerate(zip(values, ends, strict=True)):
        if np.isfinite(value) and (end > 0 or not axis.log):
            text = _figure(axis, value)
            backing = {"color": "white", "pad": 0.5}
            place = (max(end, 0), row)
            ax.annotate(text, place, xytext=(4, 0), textcoords="offset points", va="center", size=8, bbox=backing)
    ax.margins(x=0.14)


def _draw_bars(ax: Axes, chart: Bars, looks: Mapping[str, Look]) -> None:
    values = np.asarray(chart.values, float)
    colour = [looks[label].colour for label in chart.labels] if chart.named_colours else PLAIN.colour
    intervals = Intervals.of(values, chart.low, chart.high)
    errors = intervals.errors if intervals else None
    outline = [patheffects.withStroke(linewidth=2.5, foreground="white")]  # to show on a bar of any colour
    whiskers = {"ecolor": "#222222", "elinewidth": 1, "path_effects": outline}
    ax.barh(range(len(values)), values, xerr=errors, color=colour, error_kw=whiskers, log=chart.axis.log)
    if len(values) <= _MOST_LABELS:
        _write_values(ax, chart.axis, values, values if errors is None else values + errors[1])
    if intervals:
        intervals.draw_arrows(ax, range(len(values)), "x", "#222222")
    if chart.reference:
        line = ax.axvline(chart.reference[1], color=_GREY, linestyle="--", linewidth=1)
        label = _literal(chart.reference[0])
        ax.legend([line], [label], loc="lower left", bbox_to_anchor=(1, 0), frameon=False, fontsize=9)
    make_room(ax, "x", [intervals])
    _dress(ax.xaxis, chart.axis)
    _dress(ax.yaxis, Axis("", categories=chart.labels))
    ax.set_ylim(len(values) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.25)


def _draw_heatmap(ax: Axes, chart: Heatmap) -> None:
    values = np.asarray(chart.values, float)
    logarithmic = chart.colour.log and bool(np.nanmin(values) > 0)
    picture = ax.imshow(values, origin="lower", aspect="auto", norm="log" if logarithmic else None)
    _dress(ax.xaxis, chart.x)
    _dress(ax.yaxis, chart.y)
    _dress(ax.figure.colorbar(picture, ax=ax).ax.yaxis, chart.colour._replace(log=logarithmic))
    if values.size > 100:
        return
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            ink = "black" if np.asarray(picture.norm(value)) > 0.6 else "white"
            ax.text(column, row, _figure(chart.colour, value), ha="center", va="center", size=8, color=ink)


def _size(chart: Chart) -> tuple[float, float]:
    if isinstance(chart, Gantt):
        return size_of(chart)
    return 7.5, (1.5 + 0.25 * min(len(chart.labels), _MOST_LABELS) if isinstance(chart, Bars) else 4.2)


def draw(chart: Chart, ax: Axes | None = None, looks: Mapping[str, Look] | None = None) -> Axes:
    """Draw a chart on `ax`, or on a new pyplot figure. `looks` are those of all the charts of its result."""
    looks = looks or looks_of({"": chart})
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=_size(chart), layout="constrained").subplots()
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(_literal(chart.title), loc="left", fontsize=11, wrap=True)
    match chart:
        case Curves():
            _draw_curves(ax, chart, looks)
        case Bars():
            _draw_bars(ax, chart, looks)
        case Heatmap():
            _draw_heatmap(ax, chart)
        case Gantt():
            draw_gantt(ax, chart, looks, _literal)
            _dress(ax.xaxis, Axis("time", "time"))
    return ax


def image(chart: Chart, file_format: str, looks: Mapping[str, Look] | None = None) -> bytes:
    """Return a chart as the bytes of a PNG, SVG or PDF file, the same each time."""
    figure = Figure(figsize=_size(chart), layout="constrained")
    stream = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.hashsalt": "jitterlab", "text.usetex": False}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(chart, figure.subplots(), looks)
        figure.savefig(stream, format=file_format, dpi=130, metadata=undated)
    return stream.getvalue()
