"""What `inspect` finds in a recording of instructions, as plain values that its clone can keep."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.line_sets import LINE_BYTES
from jitterlab.analysis.instructions.usage import usage_of
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.recordings.parquet import naming_damage
from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.calls import calls_of, require_calls


def facts_of(recording: Recording) -> dict[str, Any]:
    """Return the `sizes` of its memory, and the columns of the tables `threads`, `mix` and `calls`."""
    trace = recording.instructions
    assert trace is not None
    if isinstance(trace, Clone):
        with naming_damage(trace.path):
            return {name: trace.facts["inspection"][name] for name in ("sizes", "threads", "mix", "calls")}
    usage, calls = usage_of(trace), require_calls(recording)
    numbers = calls_of(recording).thread
    calls = calls[~calls["call"].isin(["start", "exit"])]
    total = int(trace.chunks["instructions"].sum())

    threads = pd.DataFrame({"instructions": trace.by_thread}).reindex(np.unique(numbers), fill_value=0)
    threads["share"] = threads["instructions"] / total
    threads = threads.join(usage.threads.set_index("thread").reindex(threads.index, fill_value=0))
    threads["calls"] = calls["thread"].value_counts().reindex(threads.index, fill_value=0)

    code = trace.code
    counts = np.bincount(code["operation"], usage.runs[code["block"]], len(OPERATIONS)).astype(np.int64)
    mix = pd.DataFrame({"operation": OPERATIONS, "instructions": counts, "share": counts / total})
    mix = mix[counts > 0].sort_values("instructions", ascending=False, ignore_index=True)
    code_lines = np.union1d(code["address"] // LINE_BYTES, (code["address"] + code["size"] - 1) // LINE_BYTES)
    sizes = {"footprint_bytes": usage.footprint_bytes, "shared_bytes": usage.shared_bytes}
    tables = {"threads": threads.rename_axis("thread").reset_index(), "mix": mix, "calls": _call_table(calls)}
    columns = {name: table.to_dict("list") for name, table in tables.items()}
    return {"sizes": sizes | {"code_bytes": LINE_BYTES * len(code_lines)}, **columns}


def _call_table(calls: pd.DataFrame) -> pd.DataFrame:
    calls = calls.assign(object=calls["object"].where(calls["object"] >= 0) if "object" in calls else np.nan)
    table = calls.groupby(calls["call"].astype(str)).agg(
        count=("thread", "size"), objects=("object", "nunique"), instructions=("instructions", "sum")
    )
    return table.sort_values("count", ascending=False, kind="stable").reset_index()
