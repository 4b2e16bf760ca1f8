"""The report on jitter units, frequencies and energy."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.intervals import columns
from jitterlab.base.units import counted, format_percent
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Series
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.report import Outcome, Runs, Section
from jitterlab.parts.dvfs.part import DvfsController, FixedFrequency, JitterMonitor
from jitterlab.parts.jitter_unit.state import BUS, CAUSES, EVICTIONS, HIDDEN, OTHER_TASKS, TRANSITIONS, WAKE_UPS
from jitterlab.parts.power.meter import Energy

MOST_CHANGES = 16_000  # of frequency that the first run keeps, over all cores
_SUBFRAMES_PLOTTED = 60


@dataclass(frozen=True)
class UnitFindings:
    """The units' counts, over all cores, and last the truths that the ledger does not hold."""

    seen: list[float]  # by cause
    charged: list[float]
    estimate: float | None  # of how late the program ended
    wake_ups: list[int]
    overflows: list[int]
    migrations: int
    messages: int
    background_ns: int
    bus_ns: float
    stall_ns: float


@dataclass(frozen=True)
class Findings:
    """One run with DVFS."""

    energy: Energy
    busy_ns: dict[float, int]  # by factor
    transitions: list[int]  # by core
    histories: list[list[tuple[int, float]]]
    units: UnitFindings | None


def _findings(runs: Runs) -> list[Findings]:
    return runs.findings


def _units(runs: Runs) -> list[UnitFindings]:
    return [found.units for found in _findings(runs) if found.units]


def _config(board: Board) -> DvfsController:
    return cast(DvfsController, board.find(DvfsController))


def _levels(runs: Runs) -> pd.DataFrame:
    board = runs.board
    factors = np.array(_config(board).levels, float)
    busy = np.mean([[found.busy_ns.get(factor, 0) for factor in factors] for found in _findings(runs)], axis=0)
    frequencies = factors * runs.board.frequency
    return pd.DataFrame(
        {"factor": factors, "frequency_hz": frequencies, "busy_ns": busy, "share": busy / (busy.sum() or np.nan)}
    )


def summarise(runs: Runs) -> dict[str, Any]:
    found, units, levels = _findings(runs), _units(runs), _levels(runs)
    used, for_same_work, in_same_time = np.array([each.energy for each in found]).T
    summary = (
        columns("energy_overhead", intervals.excess_ratio(used, for_same_work))
        | columns("power_overhead", intervals.excess_ratio(used, in_same_time))
        | {
            "energy_core_seconds": used.mean() / 1e9,
            "mean_factor": (levels["factor"] * levels["share"]).sum(skipna=False),
            "transitions": np.mean([sum(each.transitions) for each in found]),
        }
    )
    if units and runs.board.workload.duration is None:
        late = [noisy.runtime - ideal.runtime for noisy, ideal in zip(runs.noisy, runs.ideal, strict=True)]
        summary["jitter_ns"] = np.mean(late)
        summary["jitter_estimate_ns"] = np.rint([each.estimate or 0 for each in units]).mean()
    if units:
        summary["buffer_overflows"] = np.mean([sum(each.overflows) for each in units])
    return summary


def _truth(board: Board, noisy: Outcome, ideal: Outcome) -> list[float]:
    """Return the time that each cause took from all cores."""
    units = noisy.findings["machine.dvfs"].units
    assert noisy.ledger is not None
    truth = [0.0] * len(CAUSES)
    for cause, stolen in zip(board.noise.causes, noisy.stolen, strict=True):
        truth[CAUSES.index(cause)] += stolen
    truth[OTHER_TASKS], truth[BUS] = units.background_ns, units.bus_ns
    truth[TRANSITIONS] = noisy.ledger[:, ledger.TRANSITION].sum()
    if units.stall_ns:  # a core's counter cannot tell background tasks' stalls from the program's
        undisturbed = ideal.findings["machine.memory"] * noisy.work / (ideal.work or np.nan)
        truth[EVICTIONS] = np.nan if units.background_ns else units.stall_ns - undisturbed
    return truth


def _jitter(runs: Runs) -> pd.DataFrame:
    board = runs.board
    units = _units(runs)
    table = pd.DataFrame(
        {
            "cause": CAUSES,
            "truth_ns": np.mean([_truth(board, *pair) for pair in zip(runs.noisy, runs.ideal, strict=True)], axis=0),
            "estimate_ns": np.mean([each.seen for each in units], axis=0),
            "charged_ns": np.mean([each.charged for each in units], axis=0),
        }
    )
    occurs = table["cause"].isin(board.noise.causes) | table[["truth_ns", "estimate_ns"]].fillna(0).any(axis=1)
    return table[occurs].reset_index(drop=True)


def _protocol(runs: Runs) -> pd.DataFrame:
    names = [f"wake-ups: {case}" for case in WAKE_UPS]
    names += ["wait buffer overflows", "lock buffer overflows", "migrations", "messages"]
    counts = [[*each.wake_ups, *each.overflows, each.migrations, each.messages] for each in _units(runs)]
    return pd.DataFrame({"event": names, "count": np.mean(counts, axis=0)})


def _frequency(board: Board, found: Findings) -> pd.DataFrame:
    config = _config(board)
    start = config.warm_up_time(), config.factor if type(config) is FixedFrequency else 1.0
    rows = [(core, *change) for core, history in enumerate(found.histories) for change in (start, *history)]
    table = pd.DataFrame(rows, columns=["core", "time_ns", "factor"])
    return table.assign(subframe=table["time_ns"] / config.subframe)


def _frequency_chart(board: Board, frequency: pd.DataFrame, found: Findings, runtime: int) -> Curves:
    """Chart the core that changed most often, from just before it first did."""
    core, config = int(np.argmax(found.transitions)), _config(board)
    history, own = found.histories[core], frequency[frequency["core"] == core]
    begin = max(history[0][0] // config.subframe - 2 if history else 0, config.warm_up_subframes)
    known_until = history[-1][0] if 0 < len(history) < found.transitions[core] else runtime
    end = min(begin + _SUBFRAMES_PLOTTED, known_until / config.subframe)
    own = own[own["subframe"] <= end]
    x, y = own["subframe"].clip(lower=begin).tolist(), own["factor"].tolist()
    series = [
        Series(f"core {core}", [*x, end], [*y, y[-1]], "steps"),
        Series("nominal", [begin, end], [1, 1], "reference"),
    ]
    return Curves("Frequency in the first run", Axis("subframe", "count"), Axis("frequency over nominal"), series)


def _jitter_chart(jitter: pd.DataFrame) -> Bars:
    labels = [f"{cause}: {which}" for cause in jitter["cause"] for which in ("truth", "estimate")]
    values = jitter[["truth_ns", "estimate_ns"]].to_numpy().ravel()
    return Bars(
        "The jitter units' estimate beside the truth", Axis("time of all cores in one run", "time"), labels, values
    )


def _warnings(board: Board, summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[str]:
    config, found = _config(board), []
    if summary.get("buffer_overflows"):
        found.append(
            f"The jitter units' buffers overflowed {summary['buffer_overflows']:,.0f} times a run, and missed the "
            "jitter of those waits. Raise machine.dvfs.buffer_entries, or put fewer threads on a core."
        )
    if "jitter" in tables and (hidden := tables["jitter"].query(f"cause == '{CAUSES[HIDDEN]}'")["truth_ns"].sum()):
        share = format_percent(hidden / tables["jitter"]["truth_ns"].clip(lower=0).sum())
        found.append(f"{share} of the lost time is unattributed. No jitter unit sees it, so none of it is made up.")
    if "jitter" in tables and any(not recording.sources for recording in board.noise.recordings):
        found.append(
            "The recording does not name its detours' causes, so the jitter units see them all. Real ones would miss "
            "what the kernel does not cause, such as a hypervisor's pauses. Record with: jitterlab measure --attribute"
        )
    if "jitter" in tables:
        truth = tables["jitter"].set_index("cause")["truth_ns"].clip(lower=0)
        if (stalls := truth.get(CAUSES[TRANSITIONS], 0)) > truth.sum() - stalls:
            found.append(
                "Changes of frequency stalled the cores for longer than the jitter did. Each switch between threads "
                "can bring one. Lengthen the subframe, raise the reactivity, or put fewer threads on a core."
            )
    at_top = tables["levels"]["share"].iloc[-1]
    if type(config) not in (FixedFrequency, JitterMonitor) and at_top > 0.9:
        found.append(
            f"The cores spent {format_percent(at_top)} of their busy time at the highest level. "
            "The jitter is at or beyond what DVFS can make up."
        )
    return found


def _headline(board: Board, summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> str:
    config = _config(board)
    if type(config) is JitterMonitor:
        truth, seen = tables["jitter"][["truth_ns", "estimate_ns"]].sum()
        return f"The jitter units see {format_percent(seen / truth)} of the time that cores lose." if truth > 0 else ""
    if np.isnan(summary["energy_overhead"]) or (type(config) is FixedFrequency and config.factor == 1):
        return ""
    if type(config) is not FixedFrequency and not summary["transitions"]:
        return "The frequency stayed nominal."
    energy, power = (float(summary[key]) for key in ("energy_overhead", "power_overhead"))
    cost = f"which takes {_more_or_less(energy)} energy and {_more_or_less(power)} power"
    if type(config) is FixedFrequency:
        return f"That is at {config.factor:g} times the nominal frequency, {cost}."
    return f"That is with DVFS, {cost} in {counted(round(summary['transitions']), 'change')} of frequency."


def _more_or_less(overhead: float) -> str:
    return f"{format_percent(abs(overhead))} {'less' if overhead < 0 else 'more'}"


def describe(runs: Runs) -> Section:
    board = runs.board
    summary, first = summarise(runs), _findings(runs)[0]
    tables: dict[str, pd.DataFrame] = {}
    charts: dict[str, Chart] = {}
    if runs.numbers[0] == 1 and type(_config(board)) is not JitterMonitor:
        tables["frequency"] = _frequency(board, first)
        charts["frequency"] = _frequency_chart(board, tables["frequency"], first, runs.noisy[0].runtime)
    if first.units:
        tables |= {"jitter": _jitter(runs), "jitter_units": _protocol(runs)}
        if len(tables["jitter"]):
            charts["jitter"] = _jitter_chart(tables["jitter"])
    tables["levels"] = _levels(runs)
    details: list[str] = [name for name in ("frequency", "jitter_units", "levels") if name in tables]
    return Section(
        tables, charts, _warnings(board, summary, tables), _headline(board, summary, tables), details=details
    )
