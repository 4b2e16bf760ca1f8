"""The result of inspecting a program's instructions. Times under emulation measure nothing, so it has none."""

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.usage import LINE_BYTES, usage_of
from jitterlab.base.units import counted, format_percent, format_size
from jitterlab.display.charts import Axis, Bars, Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.recordings.recording import Recording, digests
from jitterlab.recordings.sync.calls import calls_of, require_calls, thread_name

_MOST_BARS = 32


def report(recording: Recording) -> Result:
    """Return each thread's instructions and memory, the mix of operations, and the calls."""
    trace, details = recording.instructions, recording.details
    assert trace is not None
    usage, calls = usage_of(trace), require_calls(recording)
    numbers = calls_of(recording).thread
    calls = calls[~calls["call"].isin(["start", "exit"])]
    total = int(trace.chunks["instructions"].sum())

    threads = pd.DataFrame({"instructions": trace.by_thread}).reindex(np.unique(numbers), fill_value=0)
    threads["share"] = threads["instructions"] / total
    threads = threads.join(usage.threads.set_index("thread").reindex(threads.index, fill_value=0))
    threads["calls"] = calls["thread"].value_counts().reindex(threads.index, fill_value=0)
    threads = threads.rename_axis("thread").reset_index()

    code = trace.code
    counts = np.bincount(code["operation"], usage.runs[code["block"]], len(OPERATIONS)).astype(np.int64)
    mix = pd.DataFrame({"operation": OPERATIONS, "instructions": counts, "share": counts / total})
    mix = mix[counts > 0].sort_values("instructions", ascending=False, ignore_index=True)
    code_lines = np.union1d(code["address"] // LINE_BYTES, (code["address"] + code["size"] - 1) // LINE_BYTES)

    summary = {
        "format": recording.format,
        "quantity": recording.quantity,
        "program": details.get("program"),
        "instructions": total,
        "threads": len(threads),
        "busiest_thread_share": threads["share"].max(),
        "loads": threads["loads"].sum(),
        "stores": threads["stores"].sum(),
        "footprint_bytes": usage.footprint_bytes,
        "shared_bytes": usage.shared_bytes,
        "code_bytes": LINE_BYTES * len(code_lines),
        "calls": len(calls),
        "spin_instructions": details.get("spin_instructions"),
        "exit_status": details.get("exit_status"),
    }
    headline = f"{describe_recording(recording)} It used {format_size(usage.footprint_bytes)} of data"
    if len(threads) > 1:
        headline += f", of which threads shared {format_size(usage.shared_bytes)}. The busiest thread has "
        headline += f"{format_percent(threads['share'].max())} of the instructions"
    tables = {"threads": threads, "mix": mix, "calls": _call_table(calls)}
    provenance = {"inputs": digests([recording]), "host": recording.host}
    layout = Layout("program", _charts(threads, mix))
    return Result(summary, tables, recording.warnings, provenance, f"{headline}.", layout)


def _call_table(calls: pd.DataFrame) -> pd.DataFrame:
    calls = calls.assign(object=calls["object"].where(calls["object"] >= 0) if "object" in calls else np.nan)
    table = calls.groupby(calls["call"].astype(str)).agg(
        count=("thread", "size"), objects=("object", "nunique"), instructions=("instructions", "sum")
    )
    return table.sort_values("count", ascending=False, kind="stable").reset_index()


def _charts(threads: pd.DataFrame, mix: pd.DataFrame) -> dict[str, Chart]:
    shown = threads.nlargest(_MOST_BARS, "instructions").sort_index()
    names, which = [*map(thread_name, shown["thread"])], "Threads" if len(shown) == len(threads) else "Busiest threads"
    charts: dict[str, Chart] = {
        "threads": Bars(which, Axis("instructions", "count"), names, shown["instructions"]),
        "mix": Bars("Operations", Axis("share of the instructions", "percent"), list(mix["operation"]), mix["share"]),
        "footprint": Bars(f"{which}' data", Axis("bytes, in whole lines", "count"), names, shown["footprint_bytes"]),
    }
    return charts if len(threads) > 1 else {"mix": charts["mix"]}


def describe_recording(recording: Recording) -> str:
    """Say in a sentence what was recorded."""
    assert recording.instructions is not None
    instructions = counted(sum(recording.instructions.by_thread.values()), "instruction")
    threads = counted(require_calls(recording)["thread"].nunique(), "thread")
    until = ", up to the limit" * bool(recording.details.get("reached_limit"))
    return f"{recording.details.get('program') or 'The program'} ran {instructions} in {threads}{until}."
