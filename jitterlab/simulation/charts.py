"""The charts of a scenario's runs."""

from typing import Any

import pandas as pd

from jitterlab.display.bars import bars
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Series


def gain_chart(table: pd.DataFrame, label: str, title: str, total: float) -> Bars:
    """Chart what `compare_variants` found."""
    axis = Axis("slowdown removed, with 95% interval", "percent")
    return bars(
        table, label, "gain", title, axis, reference=("all of the slowdown", total), named_colours=label == "source"
    )


def charts_of(summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> dict[str, Chart]:
    """Return the charts that every simulation has."""
    charts: dict[str, Chart] = {}
    if len(tables.get("what_if", ())):
        charts["what_if"] = gain_chart(
            tables["what_if"], "source", "Gain from removing each source", summary["slowdown"]
        )
    if len(tables["sources"]) > 1:
        axis = Axis("time stolen from all cores in one run, with 95% interval", "time")
        charts["sources"] = bars(
            tables["sources"], "source", "stolen_ns", "Stolen time by source", axis, named_colours=True
        )
    each = tables["replications"]
    ends = each["replication"].iloc[[0, -1]] + [-0.5, 0.5]
    series = [
        Series("one run", each["replication"], each["slowdown"], "points"),
        Series(
            "mean",
            ends,
            [summary["slowdown"]] * 2,
            "line",
            [summary["slowdown_low"]] * 2,
            [summary["slowdown_high"]] * 2,
        ),
        Series("share of time stolen", ends, [summary["noise_fraction"]] * 2, "reference"),
    ]
    charts["replications"] = Curves(
        "Slowdown of each run", Axis("replication", "count"), Axis("slowdown", "percent"), series
    )
    if "ledger" in tables:
        spent = (
            tables["ledger"]
            .groupby("account", as_index=False)[["time_ns"]]
            .sum()
            .sort_values("time_ns", ascending=False)
        )
        axis = Axis("time of all cores in one run", "time")
        charts["ledger"] = bars(spent, "account", "time_ns", "Where the cores' time went", axis, named_colours=True)
        charts["threads"] = bars(tables["threads"], "thread", "cpu_ns", "CPU time by thread", Axis("CPU time", "time"))
    return charts
