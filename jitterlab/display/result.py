"""The one shape of every answer."""

import io
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.manifest import RESULT
from jitterlab.base.version import __version__
from jitterlab.display import export, privacy
from jitterlab.display.colours import looks_of
from jitterlab.display.folder import make_folder as make_folder
from jitterlab.display.folder import replace_result
from jitterlab.display.layout import Contents
from jitterlab.display.layout import Layout as Layout
from jitterlab.display.requirements import Requirement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOT_FORMATS = ("png", "svg", "pdf")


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
        return list(self._layout.charts)

    def plot(self, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw one of `plots`, on `ax` or on a new figure, and return the axes."""
        from jitterlab.display import plots

        chosen = next(iter(self.plots), "") if name is None else name
        if chosen not in self.plots:
            raise InputError(f"This result has no plot {shown(chosen)}. {suggest(chosen, self.plots, 'plots')}")
        return plots.draw(self._layout.charts[chosen], ax, looks_of(self._layout.charts))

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

        return html.render(self._shared(), standalone=True)

    def save(self, folder: files.PathLike, plot_format: str = "png") -> None:
        """Write result.json, each table as CSV and each plot into `folder`, which is made if need be.

        They take the place of the earlier result there, if that is of the same kind. No other file is replaced.
        """
        from jitterlab.display import plots

        require_plot_format(plot_format)
        shared = self._shared()
        contents = {RESULT: files.encode(_as_json(shared) + "\n")}
        contents |= {f"{name}.csv": files.encode(export.csv_text(table)) for name, table in shared.tables.items()}
        looks = looks_of(shared._layout.charts)
        for name, chart in shared._layout.charts.items():
            contents[f"{name}.{plot_format}"] = plots.image(chart, plot_format, looks)
        replace_result(folder, self._layout.title.partition(" ")[0], contents, self._inputs)

    @property
    def _inputs(self) -> list[str]:
        return list(self.provenance.get("inputs") or ())

    def _shared(self) -> "Result":
        """Return the result as others may see it. What stands in the user's own columns is data, and stays."""
        own = (table[name] for table in self.tables.values() for name in self._layout.plain if name in table)
        typed = {cell for column in own for cell in privacy.texts_in(column)}
        return privacy.without_folders(self, inputs=self._inputs, typed=typed)

    def __repr__(self) -> str:
        from jitterlab.display import terminal

        stream = io.StringIO()
        terminal.show(self._shared(), stream, plain=True)  # a notebook stores it
        return stream.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from jitterlab.display import html

        return html.render(self._shared(), standalone=False)


def _as_json(result: Result) -> str:
    parts = {name: getattr(result, name) for name in ("summary", "tables", "warnings", "provenance")}
    return json.dumps(export.jsonable(parts), allow_nan=False)


def require_plot_format(plot_format: str) -> None:
    """Refuse a format that plots cannot be saved in."""
    if plot_format not in PLOT_FORMATS:
        raise InputError(f"{shown(plot_format)} is not a plot format. Use {', '.join(PLOT_FORMATS)}.")
