"""Draw a Gantt chart. A span that is too short to see gets a tick, and is never drawn longer than it is."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from jitterlab.base.units import counted
from jitterlab.display.charts import Gantt
from jitterlab.display.colours import MINOR, PALETTE, Look

_MOST_LABELLED_ROWS, _MOST_NAMED_ROWS = 32, 40
_MOST_TRACES = 4  # of frequency, as lines
_COLUMNS = 2000  # finer than any picture's pixels
_SHARE_COLUMNS = 150
_LETTERS_ACROSS = 135
_PANEL = 0.26  # of the height, for frequency
_FAINT = 0.45
_OTHER, _PLAIN_BAR = "#444444", "#D5DDE5"
_Key = tuple[Artist, str]


def size_of(chart: Gantt) -> tuple[float, float]:
    """Return the figure's width and height in inches."""
    height = min(max(1.3 + 0.26 * len(chart.cores), 2.6), 6.5)
    return 10, height if chart.clocks is None else height + 1.5


def _boxes(ax: Axes, left: Any, right: Any, top: Any, bottom: Any, **style: Any) -> PolyCollection:
    corners: Any = np.stack(np.broadcast_arrays(left, top, right, top, right, bottom, left, bottom), 1).reshape(
        -1, 4, 2
    )
    style["snap"] = not style.get("antialiased", True)
    boxes = PolyCollection(corners, linewidths=0, rasterized=len(corners) > 5000, **style)
    ax.add_collection(boxes, autolim=False)
    return boxes


def _tints(names: list[str], looks: Mapping[str, Look]) -> dict[str, Any]:
    """Give tasks pale colours, against which all else stands out. While there are enough, no two have the same."""
    slots: dict[str, int] = {}
    for name in sorted(names, key=lambda name: (name not in looks, name)):
        own = looks.get(name, MINOR).colour
        first = PALETTE.index(own) if own in PALETTE else zlib.crc32(name.encode(errors="replace"))
        free = [(first + step) % len(PALETTE) for step in range(len(PALETTE))]
        slots[name] = next((slot for slot in free if slot not in [*slots.values()][1 - len(PALETTE) :]), free[0])
    return {name: tuple(0.66 + 0.34 * np.array(to_rgb(PALETTE[slot]))) for name, slot in slots.items()}


class _Drawing:
    """The spans of a chart on its axes. Row i lies around y = i, with the first at the top."""

    def __init__(self, ax: Axes, chart: Gantt, looks: Mapping[str, Look], literal: Callable[[str, int], str]) -> None:
        self.ax, self.chart, self.looks, self.literal = ax, chart, looks, literal
        self.length, self.rows = max(chart.end - chart.start, 1), len(chart.cores)
        self.has_ticks = False
        self.half = 0.42 if self.rows <= 100 else 0.5
        self.spans = chart.spans.assign(row=np.searchsorted(chart.cores, chart.spans["core"]))

    def _column(self, times: Any, columns: int = _COLUMNS) -> Any:
        return (times - self.chart.start) / self.length * columns // 1

    def _fill(self, spans: pd.DataFrame, **style: Any) -> None:
        """Fill each span. Of the many that can lie within one column, only those that reach its edge can show."""
        if len(spans) > 20_000:
            first, last = self._column(spans["start_ns"]), self._column(spans["end_ns"])
            ends = {"start_ns": first, "end_ns": last}
            ends = {key: self.chart.start + column * self.length / _COLUMNS for key, column in ends.items()}
            spans = spans.assign(**ends)[last > first]
        row, colours = spans["row"], list(spans["colour"])
        style |= {"facecolors": colours, "antialiased": self.rows <= 100}
        _boxes(self.ax, spans["start_ns"], spans["end_ns"], row - self.half, row + self.half, **style)

    def bars(self) -> list[_Key]:
        """Draw the tasks' work. They need colours of their own only if they share cores or move."""
        bars = self.spans[self.spans["style"] == "bar"]
        pairs = bars[["row", "name"]].drop_duplicates()
        names, is_fixed = list(pairs["name"].unique()), pairs["row"].is_unique and pairs["name"].is_unique
        tints = dict.fromkeys(names, _PLAIN_BAR) if is_fixed else _tints(names, self.looks)
        self._fill(bars.assign(colour=[tints[name] for name in bars["name"]]), zorder=1)
        if self.rows <= _MOST_LABELLED_ROWS:
            self._label(bars)
        if is_fixed or len(names) > len(PALETTE):
            whose = "work" if is_fixed else f"work, in pale colours\nfor {counted(len(names), 'task')}"
            return [(Patch(color=tints[name]), whose) for name in names[:1]]
        return [(Patch(color=tints[name]), self.literal(name, 28)) for name in sorted(names)]

    def _label(self, bars: pd.DataFrame) -> None:
        """Name each turn of a task on a core, where there is room."""
        turn = ((bars["row"].diff() != 0) | (bars["name"] != bars["name"].shift())).cumsum()
        turns = bars.groupby(turn).agg({"row": "first", "name": "first", "start_ns": "min", "end_ns": "max"})
        room = (turns["end_ns"] - turns["start_ns"]) / self.length * _LETTERS_ACROSS
        for row, name, start, _ in turns[room > turns["name"].map(len).clip(upper=28) + 1].itertuples(index=False):
            place = {"xytext": (2, 0), "textcoords": "offset points", "va": "center", "zorder": 5}
            self.ax.annotate(self.literal(name, 28), (start, row), size=7, color="#222222", **place)  # type: ignore[arg-type]

    def others(self) -> list[_Key]:
        """Draw all that is not work, the largest first, each in the colour that it has in the other plots."""
        spans = self.spans[self.spans["style"] != "bar"]
        times = (spans["end_ns"] - spans["start_ns"]).groupby([spans["name"], spans["style"]])
        keys: dict[str, Artist] = {}
        for name, style in times.sum().sort_values(ascending=False, kind="stable").index:
            own, look = spans.loc[times.groups[name, style]], self.looks.get(name, MINOR)
            is_mark, hatch = style.endswith("mark"), "////" if style == "hatched mark" else None
            colour = look.colour if look != MINOR else _OTHER if is_mark else "#8C8C8C"
            if style == "share":
                self._share(own, colour)
            else:
                self._fill(own.assign(colour=colour), zorder=3, hatch=hatch, edgecolors="white")
                self._ticks(own, colour, at_top=is_mark)
            label = "other sources" if colour == _OTHER else self.literal(name, 28)
            label += {"share": " (share of\nthe bar's height)", "hatched mark": " (delay)"}.get(style, "")
            keys[label] = Patch(
                facecolor=colour, edgecolor="white", hatch=hatch, alpha=_FAINT if style == "share" else 1
            )
        return [(keys[label], label) for label in sorted(keys, key=lambda label: label.startswith("other sources"))]

    def _ticks(self, spans: pd.DataFrame, colour: str, *, at_top: bool) -> None:
        short = spans[(spans["end_ns"] - spans["start_ns"]) * 500 < self.length]
        short = short[~short.assign(column=self._column(short["start_ns"])).duplicated(["row", "column"])]
        x, edge = short["start_ns"], short["row"] + (-self.half if at_top else self.half)
        is_dense = len(short) > 200 * self.rows  # so that a band of ticks is not taken for a share of the time
        self.has_ticks |= len(short) > 0
        reach = max((0.15 if is_dense else 0.8) * self.half, self.rows / 250) * (1 if at_top else -1)
        lines: Any = np.stack([x, edge, x, edge + reach], axis=1).reshape(-1, 2, 2)
        self.ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.9, zorder=4, rasterized=len(x) > 5000))

    def _share(self, spans: pd.DataFrame, colour: str) -> None:
        """Fill these spans from below by their `share`, column by column."""
        bars = dict(list(self.spans[self.spans["style"] == "bar"].groupby("row")))
        columns = np.linspace(self.chart.start, self.chart.end, _SHARE_COLUMNS + 1)
        pieces = []
        for row, own in spans.groupby("row"):
            ends, times = (each[["start_ns", "end_ns"]].to_numpy() for each in (bars[row], own))
            edges = columns if len(ends) > _COLUMNS else np.union1d(columns, ends)
            taken = np.r_[0, ((own["end_ns"] - own["start_ns"]) * own["share"]).cumsum()]
            sums = np.interp(edges, times.ravel(), np.repeat(taken, 2)[1:-1])
            share, bottom = np.diff(sums) / np.diff(edges), own["row"].iloc[0] + self.half
            piece = np.broadcast_arrays(edges[:-1], edges[1:], bottom - 2 * self.half * share, bottom)
            pieces.append(np.array(piece)[:, share > 0])
        _boxes(self.ax, *np.concatenate(pieces, axis=1), facecolors=colour, alpha=_FAINT, zorder=2, antialiased=False)

    def frequency(self, clocks: pd.DataFrame) -> list[_Key]:
        """Add a panel below the rows, with a line for each set of cores that keep in step, or else a row a core."""
        panel = self.ax.inset_axes((0, 0, 1, _PANEL))
        panel.set(xlim=self.ax.get_xlim(), xticks=[])
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        gigahertz, traces = clocks["frequency_hz"] / 1e9, dict[bytes, list[int]]()
        by_core = dict(list(clocks.groupby("core")))
        for core, own in by_core.items():
            traces.setdefault(own[["start_ns", "frequency_hz"]].to_numpy().tobytes(), []).append(core)  # type: ignore[arg-type]
        if len(traces) > _MOST_TRACES:
            row = np.searchsorted(self.chart.cores, clocks["core"])
            ends = clocks["start_ns"], clocks["end_ns"], row - 0.5, row + 0.5
            boxes = _boxes(panel, *ends, array=gigahertz, antialiased=False)
            panel.figure.colorbar(boxes, panel.inset_axes((1.02, 0, 0.015, 1)), label="GHz").ax.tick_params(labelsize=8)
            panel.set(ylim=(self.rows - 0.5, -0.5), ylabel="frequency\nby core")
            self.number_rows(panel, 4)
            return []
        keys: list[_Key] = []
        for cores, dashes in zip(traces.values(), ("-", "--", ":", "-."), strict=False):
            own = by_core[cores[0]]
            x, y = [*own["start_ns"], self.chart.end], gigahertz[[*own.index, own.index[-1]]]
            is_run = cores[-1] - cores[0] == len(cores) - 1
            which = f"cores {cores[0]}-{cores[-1]}" if is_run else f"{len(cores):,} cores from {cores[0]}"
            line = panel.step(x, y, dashes, where="post", color="#222222", linewidth=1)[0]
            keys.append((line, f"GHz, {which if len(cores) > 1 else f'core {cores[0]}'}"))
        panel.set_ylabel("GHz")
        panel.margins(y=0.15)
        panel.grid(axis="y", alpha=0.25)
        return keys

    def number_rows(self, ax: Axes, most: int) -> None:
        """Put the cores' numbers beside at most about this many rows."""
        spaced = MaxNLocator(min(most, 10), integer=True, steps=[1, 2, 4, 8]).tick_values(0, self.rows - 1)
        ax.set_yticks(range(self.rows) if self.rows <= most else [row for row in spaced if 0 <= row < self.rows])
        ax.yaxis.set_major_formatter(FuncFormatter(lambda row, _: str(self.chart.cores[round(row) % self.rows])))


def draw_gantt(ax: Axes, chart: Gantt, looks: Mapping[str, Look], literal: Callable[[str, int], str]) -> None:
    """Draw all but the title and the axis of time. `literal` makes a user's name safe, and no longer than a limit."""
    drawing = _Drawing(ax, chart, looks, literal)
    ax.set_xlim(chart.start, chart.start + drawing.length)
    keys = drawing.bars() + drawing.others() + [(Patch(facecolor="white", edgecolor="#999999"), "idle")]
    if drawing.has_ticks:
        keys.append((Line2D([], [], color=_OTHER, marker="|", linestyle=""), "too short to draw"))
    share = 1.0 if chart.clocks is None else 0.96 - _PANEL
    drawing.number_rows(ax, _MOST_NAMED_ROWS)
    ax.set_ylim(drawing.rows / share - 0.5, -0.5)
    ax.spines["left"].set_bounds(-0.5, drawing.rows - 0.5)
    ax.set_ylabel("core", y=1 - share / 2)
    ax.tick_params(axis="y", labelsize=8)
    if chart.clocks is not None:
        keys += drawing.frequency(chart.clocks)
    ax.legend(*zip(*keys, strict=True), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
