"""The result of inspecting a whole system: its mix of SuperFunctions, their code, and who wakes whom."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.analysis.systems.facts import EPOCH_NS, Facts, facts_of
from jitterlab.base.units import counted, format_percent, format_size, format_time
from jitterlab.display.bars import bars
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Heatmap, Series
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.recording import Recording, digests

_MOST_SHOWN = 10  # types in the heat map, whose cells then have room for their figures


def report(recording: Recording) -> Result:
    """Return the instructions by category, type and thread, the overlaps of code, the wake-ups and the epochs."""
    trace = recording.instructions
    assert isinstance(trace, InstructionTrace)
    facts = facts_of(trace)
    tables, sizes = facts.tables, facts.sizes
    categories, types, similarity = tables["categories"], tables["superfunctions"], tables["epochs"]["similarity"]
    summary: dict[str, Any] = {
        "format": recording.format,
        "quantity": recording.quantity,
        "program": recording.details.get("program"),
        "instructions": types["instructions"].sum(),
        "threads": len(tables["threads"]),
        "kernel_share": categories["share"][categories["category"] != "application"].sum(),
        "superfunctions": types["count"].sum(),
        "types": len(types),
        "wakeups": tables["wakeups"]["count"].sum(),
        **sizes,
        "epoch_similarity": similarity.median() if similarity.notna().any() else None,
        "clone_instructions": sum(trace.by_thread.values()) if recording.is_clone else None,
        "exit_status": recording.details.get("exit_status"),
    }
    headline = describe(recording, facts)
    if len(kernel := types[types["category"] != "application"]):
        headline += (
            f" The kernel ran {format_percent(summary['kernel_share'])} of them, and most in {kernel['type'].iloc[0]}"
            f" ({format_percent(kernel['share'].iloc[0])})."
        )
    code, data = format_size(sizes["code_bytes"]), format_size(sizes["footprint_bytes"])
    headline += f" In all it used {code} of code and {data} of data."
    if recording.is_clone:
        headline = f"This is a clone, with its recording's figures. {headline}"
    layout = Layout(
        "system",
        _charts(tables),
        details=("threads", "overlaps", "epochs"),
        hidden=("instructions", "data_bytes"),
    )
    provenance = {"inputs": digests([recording]), "host": recording.host}
    return Result(summary, tables, recording.warnings, provenance, headline, layout)


def describe(recording: Recording, facts: Facts | None = None) -> str:
    """Say in a sentence what was recorded."""
    system = recording.system
    assert system is not None
    instructions, threads = system.stints["instructions"].sum(), system.stints["thread"][system.is_own].nunique()
    if facts is not None:
        instructions, threads = facts.tables["superfunctions"]["instructions"].sum(), len(facts.tables["threads"])
    until = ", up to the limit" * bool(recording.details.get("reached_limit"))
    return f"The whole system ran {counted(int(instructions), 'instruction')} in {counted(threads, 'thread')}{until}."


def _charts(tables: dict[str, pd.DataFrame]) -> dict[str, Chart]:
    types, mix = tables["superfunctions"], tables["categories"].dropna()
    share, code = Axis("share of the instructions", "percent"), Axis("KiB, in whole lines")
    sizes = types.assign(kib=types["code_bytes"] / 1024).sort_values("kib", ascending=False, kind="stable")
    charts: dict[str, Chart] = {}
    if len(mix):
        title = "Instructions by category, without the scheduler's"
        charts["mix"] = Bars(title, share, [*mix["category"]], mix["share_without_scheduler"])
    charts["types"] = bars(types, "type", "share", "Types of SuperFunction", share)
    charts["footprint"] = bars(sizes, "type", "kib", "Code by type", code)
    if len(overlaps := tables["overlaps"]):
        names = [*types["type"].head(_MOST_SHOWN)]
        shares = overlaps.pivot_table("share", "type", "other").reindex(index=names[::-1], columns=names)
        x, y = Axis("is also run by this type", categories=names), Axis("of this type's code", categories=names[::-1])
        charts["overlap"] = Heatmap("Code that the busiest types share", x, y, Axis("lines", "percent"), shares)
    if len(wakeups := tables["wakeups"]):
        pairs = wakeups.groupby(wakeups["waker"] + " → " + wakeups["woken"])["count"].sum().rename_axis("pair")
        pairs = pairs.sort_values(ascending=False, kind="stable")
        charts["wakeups"] = bars(pairs.reset_index(), "pair", "count", "Who wakes whom", Axis("wake-ups", "count"))
    if len(epochs := tables["epochs"].dropna()):
        series = Series("", epochs["start_ns"], epochs["similarity"], "marked" if len(epochs) < 100 else "points")
        bounds = Series("", epochs["start_ns"].iloc[[0, -1]], np.ones(2), "reference")
        title = f"Each epoch of {format_time(EPOCH_NS)} against the one before"
        x, y = Axis("the guest's time", "time"), Axis("cosine similarity of the mix of types")
        charts["epochs"] = Curves(title, x, y, [series, bounds])
    return charts
