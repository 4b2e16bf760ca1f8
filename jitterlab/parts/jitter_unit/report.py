"""The jitter units' estimate beside the truth."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base.units import format_percent
from jitterlab.display.charts import Axis, Bars, Chart
from jitterlab.engine.report import Runs, Section
from jitterlab.parts.jitter_unit.causes import (
    CAUSES,
    EVICTIONS,
    HIDDEN,
    OTHER_TASKS,
    TRANSITIONS,
    UNCLASSIFIED,
    WAKE_UPS,
)
from jitterlab.parts.memory.part import Memory

IMPLIED = ".jitter_units"  # ends the key of the units that a controller implies, and whose keys it holds


class Findings(NamedTuple):
    """One run's counts, over all cores. The first three are by cause."""

    truth: list[float]  # for evicted lines it is all stall for memory, which only the ideal run can tell apart
    seen: list[float]
    charged: list[float]
    estimate: float | None  # of how late the program ended
    wake_ups: list[int]
    overflows: list[int]
    migrations: int
    messages: int
    controlled: bool
    feedback: bool
    slowed: float  # the unattributed time in which work went on more slowly, which feedback takes for the program's CPI


def summarise(runs: Runs) -> dict[str, Any]:
    summary = {}
    if runs.board.workload.duration is None:
        late = [noisy.runtime - ideal.runtime for noisy, ideal in zip(runs.noisy, runs.ideal, strict=True)]
        summary["jitter_ns"] = np.mean(late)
        summary["jitter_estimate_ns"] = np.rint([each.estimate for each in runs.findings]).mean()
    return summary | {"buffer_overflows": np.mean([sum(each.overflows) for each in runs.findings])}


def _jitter(runs: Runs) -> pd.DataFrame:
    truth, seen, charged = np.array([each[:3] for each in runs.findings]).transpose(1, 0, 2)
    for number in np.flatnonzero(truth[:, EVICTIONS]).tolist():
        own, noisy, ideal = truth[number], runs.noisy[number], runs.ideal[number]
        undisturbed = runs.of(Memory).ideal_findings[number] * noisy.work / (ideal.work or np.nan)
        # A core's counter cannot tell background tasks' stalls from the program's.
        own[EVICTIONS] -= np.nan if own[OTHER_TASKS] else undisturbed
    means = {"truth_ns": truth.mean(axis=0), "estimate_ns": seen.mean(axis=0), "charged_ns": charged.mean(axis=0)}
    table = pd.DataFrame({"cause": CAUSES} | means)
    occurs = table["cause"].isin(runs.board.noise.causes) | table[["truth_ns", "estimate_ns"]].fillna(0).any(axis=1)
    return table[occurs].reset_index(drop=True)


def _protocol(runs: Runs) -> pd.DataFrame:
    names = [f"wake-ups: {case}" for case in WAKE_UPS]
    names += ["wait buffer overflows", "lock buffer overflows", "migrations", "messages"]
    counts = [[*each.wake_ups, *each.overflows, each.migrations, each.messages] for each in runs.findings]
    return pd.DataFrame({"event": names, "count": np.mean(counts, axis=0)})


def _jitter_chart(jitter: pd.DataFrame) -> Bars:
    labels = [f"{cause}: {which}" for cause in jitter["cause"] for which in ("truth", "estimate")]
    values = jitter[["truth_ns", "estimate_ns"]].to_numpy().ravel()
    return Bars(
        "The jitter units' estimate beside the truth", Axis("time of all cores in one run", "time"), labels, values
    )


def _warnings(runs: Runs, jitter: pd.DataFrame) -> list[str]:
    truth, found = jitter.set_index("cause")["truth_ns"].clip(lower=0), []
    if overflows := summarise(runs)["buffer_overflows"]:
        keys = runs.key.removesuffix(IMPLIED)
        found.append(
            f"The jitter units' buffers overflowed {overflows:,.0f} times a run, and missed the "
            f"jitter of those waits. Raise {keys}.buffer_entries, or put fewer threads on a core."
        )
    goes_by_events = not any(each.seen[HIDDEN] or each.seen[UNCLASSIFIED] for each in runs.findings)
    hidden = truth.get(CAUSES[HIDDEN], 0) if goes_by_events else 0
    if runs.findings[0].feedback:
        goes_by_events, hidden = False, np.mean([each.slowed for each in runs.findings])
    if hidden > 0:
        share = format_percent(hidden / truth.sum())
        found.append(f"{share} of the lost time is unattributed. No jitter unit sees it, so none of it is made up.")
    if goes_by_events and any(not recording.sources for recording in runs.board.noise.recordings):
        found.append(
            "The recording does not name its detours' causes, so the jitter units see them all. Real ones would miss "
            "what the kernel does not cause, such as a hypervisor's pauses. Record with: jitterlab measure --attribute"
        )
    if (stalls := truth.get(CAUSES[TRANSITIONS], 0)) > truth.sum() - stalls:
        found.append(
            "Changes of frequency stalled the cores for longer than the jitter did. Each switch between threads "
            "can bring one. Lengthen the subframe, raise the reactivity, or put fewer threads on a core."
        )
    return found


def describe(runs: Runs) -> Section:
    jitter, headline = _jitter(runs), ""
    truth, seen = jitter[["truth_ns", "estimate_ns"]].sum()
    if truth > 0 and not runs.findings[0].controlled:
        headline = f"The jitter units see {format_percent(seen / truth)} of the time that cores lose."
    charts: dict[str, Chart] = {"jitter": _jitter_chart(jitter)} if len(jitter) else {}
    tables = {"jitter": jitter, "jitter_units": _protocol(runs)}
    return Section(tables, charts, _warnings(runs, jitter), headline, details=["jitter_units"])
