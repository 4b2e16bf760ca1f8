"""The result of inspecting a program's instructions. Times under emulation measure nothing, so it has none."""

import pandas as pd

from jitterlab.analysis.instructions.facts import facts_of
from jitterlab.base.units import counted, format_percent, format_size
from jitterlab.display.charts import Axis, Bars, Chart
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.recording import Recording, digests
from jitterlab.recordings.sync.calls import thread_name

_MOST_BARS = 32


def report(recording: Recording) -> Result:
    """Return each thread's instructions and memory, the mix of operations, and the calls."""
    facts, details = facts_of(recording), recording.details
    tables = {name: pd.DataFrame(facts[name]) for name in ("threads", "mix", "calls")}
    threads, sizes = tables["threads"], facts["sizes"]
    summary = {
        "format": recording.format,
        "quantity": recording.quantity,
        "program": details.get("program"),
        "instructions": threads["instructions"].sum(),
        "threads": len(threads),
        "busiest_thread_share": threads["share"].max(),
        "loads": threads["loads"].sum(),
        "stores": threads["stores"].sum(),
        **sizes,
        "calls": threads["calls"].sum(),
        "spin_instructions": details.get("spin_instructions"),
        "exit_status": details.get("exit_status"),
    }
    headline = f"{describe_recording(recording)} It used {format_size(sizes['footprint_bytes'])} of data"
    if len(threads) > 1:
        headline += f", of which threads shared {format_size(sizes['shared_bytes'])}. The busiest thread has "
        headline += f"{format_percent(threads['share'].max())} of the instructions"
    if recording.is_clone:
        headline = f"This is a clone, with its recording's figures. {headline}"
    provenance = {"inputs": digests([recording]), "host": recording.host}
    layout = Layout("program", _charts(threads, tables["mix"]))
    return Result(summary, tables, recording.warnings, provenance, f"{headline}.", layout)


def _charts(threads: pd.DataFrame, mix: pd.DataFrame) -> dict[str, Chart]:
    shown = threads.nlargest(_MOST_BARS, "instructions").sort_index()
    names, which = [*map(thread_name, shown["thread"])], "Threads" if len(shown) == len(threads) else "Busiest threads"
    charts: dict[str, Chart] = {
        "threads": Bars(which, Axis("instructions", "count"), names, shown["instructions"]),
        "mix": Bars("Operations", Axis("share of the instructions", "percent"), list(mix["operation"]), mix["share"]),
        "footprint": Bars(f"{which}' data", Axis("bytes, in whole lines", "count"), names, shown["footprint_bytes"]),
    }
    return charts if len(threads) > 1 else {"mix": charts["mix"]}


def thread_count(recording: Recording) -> int:
    """Return how many threads there are, with those that ran no instruction."""
    return (
        len(facts_of(recording)["threads"]["thread"]) if recording.sync is None else recording.sync["thread"].nunique()
    )


def describe_recording(recording: Recording) -> str:
    """Say in a sentence what was recorded."""
    assert recording.instructions is not None
    instructions = counted(sum(recording.instructions.by_thread.values()), "instruction")
    threads = counted(thread_count(recording), "thread")
    until = ", up to the limit" * bool(recording.details.get("reached_limit"))
    return f"{recording.details.get('program') or 'The program'} ran {instructions} in {threads}{until}."
