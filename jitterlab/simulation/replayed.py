"""What a result says of a message-passing program: which calls amplify the noise, and when each rank finished."""

import re
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.intervals import columns
from jitterlab.base.units import format_percent
from jitterlab.display.bars import bars
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.engine.report import Section
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.sampling_error import tables_of

_NEGLIGIBLE = 0.005  # of all that the noise adds and takes away


def _calls(names: list[tuple[str, str]], ranks: int, runs: Runs) -> pd.DataFrame:
    """A call's time is a rank's mean. Noise lengthens the work, and then some calls wait longer and others less."""
    noisy, ideal = (np.array([run.findings["calls"] for run in each]) / ranks for each in (runs.noisy, runs.ideal))
    added = intervals.mean(noisy - ideal)
    table = pd.DataFrame(names[: noisy.shape[1]], columns=["call", "site"])
    table = table.assign(added_ns=added.value, added_low_ns=added.low, added_high_ns=added.high, ideal_ns=ideal[0])
    # The sign of an effect is judged on these runs. How far the recording can be trusted moves all calls together.
    is_clear = (np.abs(added.value) > _NEGLIGIBLE * np.abs(added.value).sum()) & ~(added.low * added.high <= 0)
    effect = np.select(
        [~is_clear, table["call"] == "work", added.value > 0], ["none", "stolen", "amplifies"], "absorbs"
    )
    table = table.assign(added_slowdown=added.value / (runs.ideal[0].runtime or np.nan), effect=effect)
    used: pd.DataFrame = table[(ideal[0] > 0) | (added.value != 0)]
    return used.sort_values("added_ns", key=abs, ascending=False, kind="stable", ignore_index=True)


def _ranks(runs: Runs) -> pd.DataFrame:
    finishes = [run.findings["finish"] for run in runs.noisy]
    table = pd.DataFrame({"rank": range(len(finishes[0]))} | columns("finish_ns", intervals.mean(finishes)))
    if len(finishes) == 1:  # one run's times are whole, and may have more digits than a float
        table["finish_ns"] = finishes[0]
    return table.assign(ideal_ns=runs.ideal[0].findings["finish"])


def _named(row: Any) -> str:
    return f"{row.call} in {row.site}" if row.site else str(row.call)


def _sentence(calls: pd.DataFrame) -> str:
    clauses = [
        f"{_named(row)} {verb.format(format_percent(abs(row.added_slowdown)))}"  # type: ignore[arg-type]
        for effect, verb in (("amplifies", "amplifies it most, adding {}"), ("absorbs", "absorbs {}"))
        for row in calls[calls["effect"] == effect].head(1).itertuples()
    ]
    return f"Of the calls, {', and '.join(clauses)}." if clauses else ""


def section_of(plan: Plan, runs: Runs) -> Section:
    """Return the tables `calls` and `ranks`, as far as the runs have them."""
    assert plan.sized is not None
    names, findings = plan.sized.calls, runs.noisy[0].findings

    def tabulate(some: Runs) -> dict[str, pd.DataFrame]:
        tables = {"calls": _calls(names, plan.scenario._ranks, some)} if len(findings["calls"]) else {}
        return tables | ({"ranks": _ranks(some)} if "finish" in findings else {})

    tables, charts, headline = tables_of(runs, tabulate), dict[str, Chart](), plan.sized.origin
    if "calls" in tables:
        calls = tables["calls"]
        if len(felt := calls[calls["effect"] != "none"]):
            axis = Axis("time that noise adds to a rank, with 95% interval", "time")
            felt = felt.assign(name=[re.sub(r"\w+::", "", _named(row)) for row in felt.itertuples()])
            charts["calls"] = bars(felt, "name", "added_ns", "Calls that amplify or absorb the noise", axis)
            headline = f"{headline} {_sentence(calls)}".strip()
    if "ranks" in tables:
        ranks, is_noisy = tables["ranks"], bool(plan.noise.names)
        series = [Series("with noise", ranks["rank"], ranks["finish_ns"], "points")] * is_noisy
        style: Any = "reference" if is_noisy and len(ranks) > 1 else "points"
        series += [Series("undisturbed", ranks["rank"], ranks["ideal_ns"], style)]
        charts["ranks"] = Curves("When each rank finishes", Axis("rank", "count"), Axis("finish time", "time"), series)
    return Section(tables, charts, headline=headline, details=["ranks"], hidden=["added_low_ns", "added_high_ns"])
