"""Descriptions of plots as plain data, so that making a `Result` does not load matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd
from numpy.typing import ArrayLike


class Axis(NamedTuple):
    """An axis. Times are given in nanoseconds and percentages as fractions; the ticks carry the unit."""

    label: str
    unit: Literal["time", "percent", "count", "plain"] = "plain"
    log: bool = False
    categories: Sequence[str] = ()  # names for the positions 0, 1, 2, ...
    step: int = 1  # only every so many of those are written


@dataclass(frozen=True)
class Series:
    """One line or set of points. `low` and `high` are an interval around `y`, open where one is NaN."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "marked", "points", "steps", "reference"] = "line"
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    labels: Sequence[str] = ()  # text beside each point


@dataclass(frozen=True)
class Curves:
    """Series on shared axes."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class Bars:
    """Horizontal bars, the first at the top. With `named_colours` each label keeps its own colour."""

    title: str
    axis: Axis
    labels: Sequence[str]
    values: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    reference: tuple[str, float] | None = None  # a named vertical line
    named_colours: bool = False


@dataclass(frozen=True)
class Heatmap:
    """`values[row][column]` over the categories of `y` and `x`."""

    title: str
    x: Axis
    y: Axis
    colour: Axis
    values: ArrayLike


@dataclass(frozen=True)
class Gantt:
    """A row for each of the `cores`, from `start` to `end` nanoseconds.

    `spans` has `core`, `start_ns`, `end_ns`, `name` and `style`: a task's `bar`, a `block` beside it, a source's
    `mark` or `hatched mark`, or a `share` of a bar's height, which is in the column of that name. `clocks` has the
    first three, and `frequency_hz`.
    """

    title: str
    start: int
    end: int
    cores: Sequence[int]
    spans: pd.DataFrame
    clocks: pd.DataFrame | None = None


Chart = Curves | Bars | Heatmap | Gantt
