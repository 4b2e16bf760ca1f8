"""A result as an HTML page, or as a fragment for a notebook."""

import base64
import json
from collections.abc import Mapping
from importlib import resources

import jinja2

from jitterlab.display import plots
from jitterlab.display.charts import Bars, Chart, Gantt
from jitterlab.display.colours import looks_of
from jitterlab.display.layout import Contents
from jitterlab.display.text import UNKNOWN, heading, printable, written_row, written_table


def _description(chart: Chart) -> str:
    """Return what stands for a plot where it cannot be seen."""
    if isinstance(chart, Gantt):
        return printable(f"{chart.title}: what each core did, against time")
    shown = chart.axis.label if isinstance(chart, Bars) else f"{chart.y.label} against {chart.x.label}"
    return printable(f"{chart.title}: {shown}")


def render(result: Contents, *, standalone: bool, later: Mapping[str, Chart] = {}, open_rows: int = 0) -> str:
    """Return the page. A notebook gets the first plot and the first rows, since it can ask for the rest.

    The charts that were made `later` come last. With `open_rows`, every table is open and shows that many.
    """
    layout = result._layout
    charts = [*layout.charts.values(), *later.values()][: None if standalone else 1]
    rows = 1000 if standalone else open_rows or 10
    source = resources.files(__package__).joinpath("report.html.j2").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    summary = written_row(result.summary, layout)
    answer, stop, context = printable(result.headline).partition(". ")
    looks = looks_of(layout.charts, later.values())
    return template.render(
        standalone=standalone,
        title=printable(layout.title),
        answer=answer + stop.strip(),
        context=context,
        warnings=[printable(warning) for warning in result.warnings],
        summary={heading(key): value for key, value in summary.items() if value != UNKNOWN},
        images=[(_description(chart), base64.b64encode(plots.image(chart, "png", looks)).decode()) for chart in charts],
        tables=[
            (
                name,
                len(table),
                open_rows or (standalone and name not in layout.details),
                written_table(table, rows, layout),
            )
            for name, table in result.tables.items()
            if len(table)
        ],
        provenance=json.dumps(result.provenance, indent=2),
    )
