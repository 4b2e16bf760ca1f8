"""What the views show of a result, and how they lay it out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from jitterlab.display.charts import Chart


class View(NamedTuple):
    """A table and a chart that are made on demand, from a user's options. Reports hold those that are `is_saved`."""

    table: Callable[..., pd.DataFrame]
    chart: Callable[..., Chart] | None
    is_saved: bool = False


@dataclass(frozen=True)
class Layout:
    """How the views present a result. It holds no figure of the result itself."""

    title: str = "Result"
    charts: dict[str, Chart] = field(default_factory=dict)
    fractions: Collection[str] = ()  # keys shown as percentages, besides shares and slowdowns
    details: Collection[str] = ()  # tables that the terminal only names
    hidden: Collection[str] = ()  # columns that the terminal leaves out
    times: Mapping[str, float] = field(default_factory=dict)  # keys shown as times, with their unit in nanoseconds
    plain: Collection[str] = ()  # columns that users named: their names imply no unit, and their cells stay as typed
    views: dict[str, View] = field(default_factory=dict)


@dataclass(repr=False, eq=False)
class Contents:
    """The fields of a `Result`."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)
    headline: str = ""
    _layout: Layout = field(default_factory=Layout)
