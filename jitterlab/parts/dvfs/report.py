"""The report on frequencies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.units import counted, format_percent
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.engine.report import Runs, Section
from jitterlab.parts.dvfs.regulator import Findings
from jitterlab.parts.jitter_unit.part import JitterEstimator
from jitterlab.parts.power.part import Power

_SUBFRAMES_PLOTTED = 60


def _levels(runs: Runs, levels: Sequence[float]) -> pd.DataFrame:
    """Return a row for each level of each nominal frequency."""
    factors, tables = np.array(levels, float), []
    for clock in dict.fromkeys(domain.clock for domain in runs.findings[0]):
        busy = [np.sum([domain.busy_ns for domain in run if domain.clock == clock], axis=0) for run in runs.findings]
        frequencies = factors * runs.board.frequency * clock
        tables.append(pd.DataFrame({"factor": factors, "frequency_hz": frequencies, "busy_ns": np.mean(busy, axis=0)}))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(share=table["busy_ns"] / (table["busy_ns"].sum() or np.nan))


def summarise(runs: Runs, levels: Sequence[float]) -> dict[str, Any]:
    table = _levels(runs, levels)
    return {
        "mean_factor": (table["factor"] * table["share"]).sum(skipna=False),
        "transitions": np.mean([sum(domain.transitions for domain in run) for run in runs.findings]),
    }


def _frequency_chart(runs: Runs, frequency: pd.DataFrame, subframe: int) -> Curves:
    """Chart the core that changed most often, from just before it first did."""
    found: Findings = max(runs.findings[0], key=lambda domain: domain.transitions)
    core, history = found.cores[0], found.history
    own = frequency[frequency["core"] == core]
    begin = max(history[0][0] // subframe - 2 if history else 0, runs.board.warm_up_ns // subframe)
    known_until = history[-1][0] if 0 < len(history) < found.transitions else runs.noisy[0].runtime
    end = min(begin + _SUBFRAMES_PLOTTED, known_until / subframe)
    own = own[own["subframe"] <= end]
    x, y = own["subframe"].clip(lower=begin).tolist(), own["factor"].tolist()
    series = [
        Series(f"core {core}", [*x, end], [*y, y[-1]], "steps"),
        Series("nominal", [begin, end], [1, 1], "reference"),
    ]
    return Curves("Frequency in the first run", Axis("subframe", "count"), Axis("frequency over nominal"), series)


def _headline(runs: Runs, transitions: float, fixed: float | None) -> str:
    summary = Power().report_summary(runs.of(Power))
    energy, power = (float(summary[key]) for key in ("energy_overhead", "power_overhead"))
    if np.isnan(energy) or fixed == 1:
        return ""
    cost = f"which takes {_more_or_less(energy)} energy and {_more_or_less(power)} power"
    if fixed:
        return f"That is at {fixed:g} times the nominal frequency, {cost}."
    if not transitions:
        return "The frequency stayed nominal."
    return f"That is with DVFS, {cost} in {counted(round(transitions), 'change')} of frequency."


def _more_or_less(overhead: float) -> str:
    return f"{format_percent(abs(overhead))} {'less' if overhead < 0 else 'more'}"


def describe(runs: Runs, levels: Sequence[float], subframe: int, fixed: float | None, by_debt: bool) -> Section:
    """`fixed` is the level of a controller that never changes it. One that goes `by_debt` is no governor."""
    section = Section(headline=_headline(runs, summarise(runs, levels)["transitions"], fixed))
    if runs.numbers[0] == 1 and (fixed != 1 or runs.board.find(JitterEstimator) is None):
        start = runs.board.warm_up_ns, fixed or 1.0
        histories = sorted((core, domain.history) for domain in runs.findings[0] for core in domain.cores)
        rows = [(core, *change) for core, history in histories for change in (start, *history)]
        table = pd.DataFrame(rows, columns=["core", "time_ns", "factor"])
        section.tables["frequency"] = table = table.assign(subframe=table["time_ns"] / subframe)
        section.charts["frequency"] = _frequency_chart(runs, table, subframe)
    section.tables["levels"] = table = _levels(runs, levels)
    section.details += section.tables
    if by_debt and not fixed and (at_top := table["share"][table["factor"] == levels[-1]].sum()) > 0.9:
        section.warnings.append(
            f"The cores spent {format_percent(at_top)} of their busy time at the highest level. "
            "The jitter is at or beyond what DVFS can make up."
        )
    return section
