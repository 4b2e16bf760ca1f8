"""The one shape of every answer."""

import inspect
import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.manifest import RESULT
from jitterlab.base.version import __version__
from jitterlab.display import export, privacy
from jitterlab.display.charts import Chart
from jitterlab.display.colours import looks_of
from jitterlab.display.folder import make_folder as make_folder
from jitterlab.display.folder import replace_result
from jitterlab.display.layout import Contents
from jitterlab.display.layout import Layout as Layout
from jitterlab.display.requirements import Requirement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOT_FORMATS = ("png", "svg", "pdf")
_Value = TypeVar("_Value")


@dataclass(repr=False, eq=False)
class Result(Contents):
    """An answer: a flat `summary`, tidy `tables`, `warnings`, and the `provenance` to make it again.

    Times end in `_ns`, shares and slowdowns are fractions, and what is unknown is None (NaN in tables).
    `headline` gives the answer in its first sentence, and may go on. JSON, reports and saved files name each file
    without its folder, unless they are made under `keep_private`.
    """

    def __post_init__(self) -> None:
        self.summary = export.jsonable(self.summary)
        self.warnings = list(dict.fromkeys(self.warnings))
        self.provenance = {"version": __version__} | export.jsonable(self.provenance)

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes, the default first."""
        return [*self._layout.charts, *self._saved_views]

    def plot(self, name: str | None = None, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw one of `plots`, on `ax` or on a new figure, and return the axes.

        A simulation also draws its first replication's "timeline", with the options `start`, `end` and `cores`, and
        its "intervals", with `interval`, `cores` and `account`.
        """
        from jitterlab.display import plots

        layout = self._layout
        makers = {name: view.chart for name, view in layout.views.items() if view.chart}
        chart = _chosen("plot", next(iter(self.plots), "") if name is None else name, layout.charts, makers, options)
        return plots.draw(chart, ax, looks_of(layout.charts, [chart]))

    def table(self, name: str, **options: Any) -> pd.DataFrame:
        """Return one of `tables`, or of a simulation the "timeline", "clocks" or "intervals", with `plot`'s options."""
        makers = {name: view.table for name, view in self._layout.views.items()}
        return _chosen("table", name, self.tables, makers, options)

    def unmet(self, *requirements: str) -> list[str]:
        """Check requirements such as "max_ns<=200us", and return a sentence for each that is not met."""
        failures = (Requirement.parse(text).failure(self.summary) for text in requirements)
        return [failure for failure in failures if failure]

    def to_json(self) -> str:
        """Return the summary, tables, warnings and provenance as one strict JSON object."""
        return _as_json(self._shared())

    def to_html(self) -> str:
        """Return a report that needs no other file and no network."""
        from jitterlab.display import html

        return html.render(self._shared(), standalone=True, later=self._saved_charts())

    def save(self, folder: files.PathLike, plot_format: str = "png") -> None:
        """Write result.json, each table as CSV and each plot into `folder`, which is made if need be.

        They take the place of the earlier result there, if that is of the same kind. No other file is replaced.
        """
        from jitterlab.display import plots

        require_plot_format(plot_format)
        shared = self._shared()
        contents = {RESULT: files.encode(_as_json(shared) + "\n")}
        tables = shared.tables | self._private({name: self.table(name) for name in self._saved_views})
        contents |= {f"{name}.csv": files.encode(export.csv_text(table)) for name, table in tables.items()}
        later = self._saved_charts()
        looks = looks_of(shared._layout.charts, later.values())
        for name, chart in (shared._layout.charts | later).items():
            contents[f"{name}.{plot_format}"] = plots.image(chart, plot_format, looks)
        replace_result(folder, self._layout.title.partition(" ")[0], contents, self._inputs)

    @property
    def _inputs(self) -> list[str]:
        return list(self.provenance.get("inputs") or ())

    @property
    def _saved_views(self) -> dict[str, Callable[..., Chart]]:
        views = self._layout.views.items()
        return {
            name: view.chart for name, view in views if view.is_saved and view.chart and name not in self._layout.charts
        }

    def _saved_charts(self) -> dict[str, Chart]:
        return self._private({name: make() for name, make in self._saved_views.items()})

    def _private(self, value: _Value) -> _Value:
        """Return a value as others may see it. What stands in the user's own columns is data, and stays."""
        own = (table[name] for table in self.tables.values() for name in self._layout.plain if name in table)
        typed = {cell for column in own for cell in privacy.texts_in(column)}
        return privacy.without_folders(value, inputs=self._inputs, typed=typed)

    def _shared(self) -> "Result":
        return self._private(self)

    def __repr__(self) -> str:
        from jitterlab.display import terminal

        stream = io.StringIO()
        terminal.show(self._shared(), stream, plain=True)  # a notebook stores it
        return stream.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from jitterlab.display import html

        return html.render(self._shared(), standalone=False)


def _chosen(
    noun: str,
    name: str,
    ready: Mapping[str, _Value],
    makers: Mapping[str, Callable[..., _Value]],
    options: dict[str, Any],
) -> _Value:
    """Return the plot or table of this name, which is `ready` or is made with the `options`."""
    if name not in [*ready, *makers]:
        raise InputError(f"This result has no {noun} {shown(name)}. {suggest(name, [*ready, *makers], f'{noun}s')}")
    known = inspect.signature(makers[name]).parameters if name in makers else ()
    for key in options.keys() - known:
        raise InputError(f"The {noun} {shown(name)} has no option {shown(key)}. {suggest(key, known, 'options')}")
    return ready[name] if name in ready and not options else makers[name](**options)


def _as_json(result: Result) -> str:
    parts = {name: getattr(result, name) for name in ("summary", "tables", "warnings", "provenance")}
    return json.dumps(export.jsonable(parts), allow_nan=False)


def require_plot_format(plot_format: str) -> None:
    """Refuse a format that plots cannot be saved in."""
    if plot_format not in PLOT_FORMATS:
        raise InputError(f"{shown(plot_format)} is not a plot format. Use {', '.join(PLOT_FORMATS)}.")
