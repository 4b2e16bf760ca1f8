"""The result of inspecting a message-passing program."""

from typing import Any

import pandas as pd

from jitterlab.analysis.mpi import charts, step_tables
from jitterlab.analysis.mpi.totals import totals, traffic
from jitterlab.base.errors import InputError
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.mpi.grid import IrregularError
from jitterlab.recordings.mpi.pattern import pattern_of
from jitterlab.recordings.mpi.program import MpiProgram, program_of
from jitterlab.recordings.recording import Recording, digests

_OF_STEPS = (
    *("steps", "steps_found_by", "step_work_ns", "imbalance", "lasting_imbalance", "busiest_rank"),
    *("set_up_share", "host_noise_share", "extrapolates", "grid"),
)
_COLUMNS = {
    "sites": ["call", "site", "per_step", "work_before_ns"],
    "neighbours": ["offset", "messages_per_step", "bytes_per_step"],
    "steps": ["step", "mean_work_ns", "min_work_ns", "max_work_ns", "slowest_rank", "imbalance"],
}
_MOST_PAIRS = 100_000
_BYTES_A_ROW = 500
_NOTABLE = 0.02


def report(recording: Recording) -> Result:
    """Return the steps, the imbalance and who talks to whom, and what each rank and each function did in all."""
    assert recording.mpi is not None
    require_memory(_BYTES_A_ROW * len(recording.mpi), f"Inspecting {recording.name}", "Record fewer steps or ranks.")
    (ranks, calls), pairs = totals(recording.mpi, recording.ranks), traffic(recording.mpi)
    summary = _summary(recording, ranks, calls, pairs)
    tables = {name: pd.DataFrame(columns=columns) for name, columns in _COLUMNS.items()}
    tables |= {"calls": calls, "ranks": ranks, "traffic": pairs.head(_MOST_PAIRS)}
    plots: dict[str, Chart | None] = {}
    try:
        program = program_of(recording)
    except InputError as error:  # what a crash has left still has its totals
        warnings = [*recording.warnings, str(error)]
        headline = f"{_subject(summary)} made {counted(summary['calls'], 'call')} that cannot be replayed."
    else:
        summary |= step_tables.figures(program)
        if summary["steps"] is not None:
            plots["work"] = charts.work_by_rank(program.step_work)
        if step_tables.are_in_step(program):
            tables["steps"] = step_tables.step_table(program)
            plots["steps"] = charts.steps(tables["steps"])
        warnings, headline = program.warnings, _on_steps(summary) + _extrapolation(program, summary, tables)
    if len(pairs) > _MOST_PAIRS:
        warnings.append(f"The table traffic has the {_MOST_PAIRS:,} pairs with the most bytes, of {len(pairs):,}.")
    plots |= {
        "traffic": charts.traffic(pairs, recording.ranks),
        "neighbours": charts.neighbours(tables["neighbours"], summary["grid"]),
        "ranks": charts.ranks(ranks),
        "calls": charts.calls(calls),
    }
    details, hidden = ["steps", "traffic"], ["modelled"] * bool(calls["modelled"].all())
    if recording.format == "steps":
        details, hidden = [*details, "calls"], ["messages", "message_bytes"]
    drawn = {name: chart for name, chart in plots.items() if chart}
    layout = Layout("program", drawn, ["imbalance", "lasting_imbalance"], details, hidden)
    provenance = {"inputs": digests([recording]), "host": recording.host}
    return Result(summary, tables, warnings, provenance, headline, layout)


def _summary(recording: Recording, ranks: pd.DataFrame, calls: pd.DataFrame, pairs: pd.DataFrame) -> dict[str, Any]:
    """Return the figures of the whole recording, with those of its steps as unknown."""
    assert recording.mpi is not None
    rows, details, is_table = recording.mpi, recording.details, recording.format == "steps"
    others = pairs.loc[pairs["rank"] != pairs["peer"], "rank"].value_counts()
    summary = {"format": recording.format, "quantity": "program", "program": details.get("program")}
    summary |= {"ranks": recording.ranks, "nodes": len(set(details.get("nodes") or ())) or None}
    summary |= dict.fromkeys(_OF_STEPS)
    passed = {
        "messages": ranks["messages"].sum(),
        "message_bytes": ranks["message_bytes"].sum(),
        "most_peers": others.to_numpy().max(initial=0),
        "calls": calls["count"].sum(),
        "unmodelled_calls": rows.loc[rows["op"] == "unmodelled", "count"].sum(),
    }
    summary |= dict.fromkeys(passed) if is_table else passed  # a table does not say what its program sent
    return summary | {"lost": sum(recording.lost.values()), "exit_status": details.get("exit_status")}


def _subject(summary: dict[str, Any]) -> str:
    return f"On {counted(summary['ranks'], 'rank')}, {summary['program'] or 'the program'}"


def _on_steps(summary: dict[str, Any]) -> str:
    if summary["steps"] is None:
        return f"{_subject(summary)} shows no repeating steps, so its whole run is replayed."
    text = f"{_subject(summary)} makes {counted(summary['steps'], 'step')}"
    if summary["step_work_ns"] is None:
        return f"{text} with no work."
    text += f" of {format_time(summary['step_work_ns'], 3)} of work"
    imbalance, lasting = summary["imbalance"], summary["lasting_imbalance"]
    if summary["ranks"] == 1:
        return f"{text}."
    if max(imbalance or 0, lasting) < _NOTABLE:
        return f"{text}, evenly shared."
    if imbalance is None or 2 * lasting > imbalance:
        return f"{text}, and rank {summary['busiest_rank']} works {format_percent(lasting)} more than the mean."
    return f"{text}, and in each the slowest rank works {format_percent(imbalance)} more than the mean."


def _extrapolation(program: MpiProgram, summary: dict[str, Any], tables: dict[str, pd.DataFrame]) -> str:
    """Say whether and how it runs on more ranks, and add what shows that to the summary and the tables."""
    command = f"jitterlab scale --program {program.recording.path or 'FILE'}"
    summary["extrapolates"] = True
    if program.steps_found_by == "table":
        return f" Each step ends in a collective, so it can be extrapolated to more ranks: {command} --ranks LIST"
    tables["sites"] = step_tables.site_table(program)
    try:
        pattern = pattern_of(program)
    except IrregularError as reason:
        summary["extrapolates"] = False
        return f" It cannot be extrapolated to more ranks, since {reason}. It runs at its own size: {command}"
    how = "Its ranks meet only in collectives" if len(pattern.collectives) else "Its ranks never wait for one another"
    if len(pattern.channels) or len(pattern.grid.sides) > 1:
        summary["grid"] = str(pattern.grid)
    if len(pattern.channels):
        tables["neighbours"] = step_tables.neighbour_table(pattern, program.steps)
        shape = "in a line or ring" if len(pattern.grid.sides) == 1 else f"on a grid of {pattern.grid}"
        how = f"Its ranks send to their neighbours {shape}"
    return f" {how}, so it can be extrapolated to more ranks: {command} --ranks LIST"
