"""The table `mpi` of a recorded program: a row for each thing that a call does, in each rank's order.

| Column | |
|---|---|
| `rank` | In MPI_COMM_WORLD. |
| `call`, `site` | The function, and the place in the program that called it, named alike on every rank and run. |
| `count` | 1 in a call's first row, and 0 in its others. A run of polls that found nothing is one row. |
| `work_ns` | The rank's CPU time since its last call, in a call's first row. |
| `start_ns`, `end_ns` | On the wall, from the rank's own start. A call's further rows have its end for both. |
| `op` | One of `OPS`. |
| `peer` | The other rank, or a collective's root, in MPI_COMM_WORLD. A wildcard is given as it matched. |
| `tag` | Likewise. For `pcontrol`, the level. |
| `comm` | The communicator's place in `details["communicators"]`, which lists the members of each. |
| `bytes` | Of a message, or all that this rank brings to a collective: for `bcast` and `scatter`, what it gets. |
| `request` | Names a non-blocking operation within its rank, once. A later `wait` row completes it. |
| `probe_before_ns`, `probe_after_ns` | What a fixed loop took at each end of the work, or 0: the host's speed then. |

An operation without a request is complete when its call returns. What does not apply is -1, or for `bytes` 0.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError, shown

NONE = -1
SENDS = ("send", "ssend", "bsend")  # a synchronous send waits for its receive, and a buffered one never does
ROOTED = ("bcast", "reduce", "gather", "scatter")
COLLECTIVES = (*ROOTED, "barrier", "allreduce", "allgather", "alltoall", "reduce_scatter", "scan")
# `local` passes no message, as a poll or a probe. `unmodelled` does what no other op describes, as one-sided calls do.
# `step` ends a step of a table of step times, in whichever collective the scenario names.
OPS = (*SENDS, "recv", "wait", *COLLECTIVES, "local", "pcontrol", "unmodelled", "step")

_TYPES = {
    "rank": "int32",
    "call": "category",
    "site": "category",
    "count": "int64",
    "work_ns": "int64",
    "start_ns": "int64",
    "end_ns": "int64",
    "op": "category",
    "peer": "int32",
    "tag": "int32",
    "comm": "int32",
    "bytes": "int64",
    "request": "int64",
    "probe_before_ns": "int32",
    "probe_after_ns": "int32",
}
_REQUIRED = ("rank", "call", "op")
_MAY_BE_NONE = ("peer", "tag", "comm", "request")
_DEFAULTS = {"site": "", "count": 1} | dict.fromkeys(_MAY_BE_NONE, NONE)


def tidy(table: pd.DataFrame, details: Mapping[str, Any], name: str) -> pd.DataFrame:
    """Check the table, fill in the columns that it lacks, and sort it by rank. The first communicator has all ranks."""
    members = details.get("communicators")
    if not members or list(members[0]) != list(range(len(members[0]))) or not members[0]:
        raise InputError(f"{name}: its details need communicators, of which the first lists the ranks from 0 up.")
    if missing := [column for column in _REQUIRED if column not in table]:
        raise InputError(f"{name}: its calls have no column {missing[0]}. Add it.")
    ranks, columns = len(members[0]), {}
    if any(len(set(each)) < len(each) or not set(each) <= set(members[0]) for each in members):
        raise InputError(f"{name}: a communicator lists a rank twice, or one that is not among the {ranks:,}.")
    limits = {"rank": ranks, "peer": ranks, "comm": len(members)}
    for column, kind in _TYPES.items():
        values = table[column] if column in table else pd.Series(_DEFAULTS.get(column, 0), table.index)
        if kind != "category":
            low, end = NONE * (column in _MAY_BE_NONE), limits.get(column, min(np.iinfo(kind).max + 1, 2**56))
            if len(values) and not (pd.api.types.is_numeric_dtype(values) and values.between(low, end - 1).all()):
                raise InputError(f"{name}: its calls' {column} has a value that is missing or out of range.")
        elif values.isna().any():
            raise InputError(f"{name}: one of its calls has no {column}.")
        columns[column] = values.astype(kind)  # type: ignore[call-overload]
    calls = pd.DataFrame(columns)
    if unknown := [op for op in calls["op"].unique() if op not in OPS]:
        raise InputError(f"{name}: {shown(unknown[0])} is not an op. Use {', '.join(OPS)}.")
    calls["op"] = calls["op"].cat.set_categories(OPS)
    if not calls["rank"].is_monotonic_increasing:
        calls = calls.sort_values("rank", kind="stable")
    return calls.reset_index(drop=True)
