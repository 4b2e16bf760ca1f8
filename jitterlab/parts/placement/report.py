"""The report on what a placement policy saw and did."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.intervals import means
from jitterlab.base.units import format_time
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.engine.report import Runs, Section
from jitterlab.parts.placement.placer import Findings, Row

_MOST_SERIES, _MOST_IN_A_HEATMAP = 8, 24


def summarise(runs: Runs) -> dict[str, Any]:
    """Return how many tasks the policy moved in a run: to another core, and of those to another cache."""
    return means([{"core_moves": found.core_moves, "cache_moves": found.cache_moves} for found in runs.findings])


def describe(runs: Runs, interval: int) -> Section:
    """Return the first replication's intervals. A mean over runs would blur their placements."""
    first: Findings = runs.findings[0]
    table = pd.DataFrame(first.rows, columns=list(Row._fields)).astype({"core": "Int64", "cache": "Int64"})
    warnings = []
    if not any(found.decisions for found in runs.findings):
        warnings.append(
            f"The run ends within the placement's first interval of {format_time(interval)}, so nothing was "
            "placed. Run for longer, or shorten placement.interval."
        )
    summary = summarise(runs)
    headline = (
        (
            f"The placement makes {summary['core_moves']:,.4g} moves a run, {summary['cache_moves']:,.4g} of them to "
            "another cache."
        )
        if summary["core_moves"]
        else "The placement moves no task."
    )
    charts = _charts(table, runs.board.cores_per_cache) if len(table) else {}
    return Section({"placements": table}, charts, warnings, headline, details=["placements"])


def _charts(table: pd.DataFrame, cores_a_cache: int) -> dict[str, Chart]:
    by_size = table.groupby("thread", sort=False)["occupancy_bytes"].mean()
    shown_threads = table[table["thread"].isin(by_size.nlargest(_MOST_IN_A_HEATMAP).index)]
    grid = shown_threads.pivot_table("core", "thread", "start_ns", "last", sort=False, dropna=False).sort_index(axis=1)
    step = -(-grid.shape[1] // _MOST_IN_A_HEATMAP)
    grid, label = grid.iloc[:, ::step], "start of the interval" + (f" (one in {step:,} is shown)" if step > 1 else "")
    sharing = f"core (0 to {cores_a_cache - 1} share a cache, and so on)" if cores_a_cache > 1 else "core"
    charts: dict[str, Chart] = {
        "placements": Heatmap(
            "The core of each task, in the first run",
            Axis(label, categories=[format_time(int(start)) if start else "0" for start in grid.columns]),
            Axis("task", categories=list(grid.index)),
            Axis(sharing, "count"),
            grid.to_numpy(float, na_value=np.nan),
        )
    }
    rows = [(name, table[table["thread"] == name]) for name in by_size.nlargest(_MOST_SERIES).index]
    for key, column, scale, title, label in (
        ("monitored_misses", "mpi", 1000, "Last-level misses in each interval", "misses in 1,000 instructions"),
        (
            "monitored_occupancy",
            "occupancy_bytes",
            1 / 1024,
            "Mean occupancy at a switch-out",
            "last-level cache held (KiB)",
        ),
    ):
        series = [Series(name, own["end_ns"], own[column] * scale, "marked") for name, own in rows]
        charts[key] = Curves(f"{title}, in the first run", Axis("time", "time"), Axis(label), series)
    return charts
