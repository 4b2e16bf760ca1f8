"""Make a recording's `sync` table from the plugin's rows."""

import errno
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import JitterlabError
from jitterlab.probes.sync.log import results_of
from jitterlab.recordings.sync.calls import CALLS, FUTEX_WAITS, JOINS, NONE, RESULTS, WAITS

Rows = dict[str, NDArray[Any]]  # by column, so that one at a time is copied
ROW = np.dtype(  # threads.h
    [(name, "i8") for name in ("start", "end", "entered", "returned", "object", "other")]
    + [(name, "u4") for name in ("thread", "value", "parties")]
    + [("call", "u2"), ("result", "u2")]
)


def _code(call: str) -> int:
    return CALLS.index(call) + 1


def _are(rows: Rows, *calls: str) -> NDArray[np.bool_]:
    return np.array([False, *(call in calls for call in CALLS)])[rows["call"]]


def _some(rows: Rows, chosen: NDArray[Any]) -> Rows:
    return {name: column[chosen] for name, column in rows.items()}


def _keep(rows: Rows, chosen: NDArray[Any]) -> None:
    for name, column in rows.items():
        rows[name] = column[chosen]


def sync_table(raw: bytearray, counts: Mapping[int, int], began_at: int, ended_at: int) -> pd.DataFrame:
    """Return the calls between two times, for threads that have these counts of instructions. It empties `raw`."""
    rows = {name: np.frombuffer(raw, ROW)[name].copy() for name in ROW.names or ()}
    raw.clear()
    if not ((rows["call"] >= 1) & (rows["call"] <= len(CALLS))).all():
        raise JitterlabError("The program wrote over the recorder's buffers. Check it for stray writes.")
    _resolve_threads(rows)
    barriers, inits = _are(rows, "barrier"), _some(rows, _are(rows, "barrier-init"))
    rows["parties"][barriers] = _latest(rows, barriers, inits, "object", "other").clip(0)
    began_at = max(began_at, int(rows["start"].min()))
    totals = np.zeros(int(rows["thread"].max()) + 1, np.int64)
    totals[[*counts]] = [*counts.values()]
    _cut_to_region(rows, totals, began_at)
    _end_threads(rows, totals, ended_at)
    before, within = _instructions(rows)
    unfinished = rows["end"] == 0
    rows["end"][unfinished] = rows["start"][unfinished]
    return pd.DataFrame(
        {
            "thread": rows["thread"].astype(np.int32),
            "call": pd.Categorical.from_codes(rows["call"].astype(np.int8) - 1, pd.Index(CALLS)),
            "result": pd.Categorical.from_codes(results_of(rows["result"], unfinished), pd.Index(RESULTS)),
            "start_ns": rows.pop("start") - began_at,
            "end_ns": rows.pop("end") - began_at,
            **_objects(rows),
            "parties": rows["parties"].astype(np.int32),
            "value": _values(rows),
            "instructions_before": before,
            "instructions": within,
        },
        copy=False,
    )


def _latest(rows: Rows, asking: NDArray[Any], among: Rows, key: str, wanted: str) -> NDArray[np.int64]:
    """Handles and addresses are used again, so each means the last of `among` that had it as its `key`."""
    left = pd.DataFrame({"key": rows["object"][asking], "start": rows["start"][asking]}).sort_values("start")
    right = pd.DataFrame({"key": among[key], "start": among["start"], "found": among[wanted].astype(np.int64)})
    matched = pd.merge_asof(left.reset_index(), right.sort_values("start"), on="start", by="key")
    return matched.sort_values("index")["found"].fillna(NONE).to_numpy(np.int64)


def _resolve_threads(rows: Rows) -> None:
    """Put in `other` the thread that a join or a cancel is about. A start has its handle, its id and where that is."""
    starts, by_handle = _some(rows, _are(rows, "start")), _are(rows, *JOINS, "cancel")
    rows["other"][by_handle] = _latest(rows, by_handle, starts, "object", "thread")
    for wait, join in (("futex-wait", "join"), ("futex-timedwait", "timedjoin")):
        places = np.flatnonzero(_are(rows, wait) & (rows["value"] > 0))
        places = places[_latest(rows, places, starts, "other", "value") == rows["value"][places]]
        rows["other"][places], rows["call"][places] = _latest(rows, places, starts, "other", "thread"), _code(join)
        rows["result"][places[rows["result"][places] == errno.EBUSY]] = 0  # it had just ended


def _cut_to_region(rows: Rows, totals: NDArray[np.int64], began_at: int) -> None:
    """Put each thread's rows in order, without those before the region or beyond its instructions."""
    is_over = (rows["end"] > 0) & (rows["end"] < began_at)
    is_gone = np.isin(rows["thread"], rows["thread"][is_over & _are(rows, "exit")])
    is_kept = ~is_gone & (~is_over | _are(rows, "start")) & (rows["entered"] <= totals[rows["thread"]])
    order = np.lexsort((rows["start"], rows["thread"]))
    _keep(rows, order[is_kept[order]])
    _keep(rows, ~_echoes(rows))
    rows["end"][rows["returned"] > totals[rows["thread"]]] = 0
    unfinished = rows["end"] == 0
    rows["returned"][unfinished] = rows["entered"][unfinished]
    rows["start"][rows["start"] < began_at] = rows["end"][~unfinished & (rows["end"] < began_at)] = began_at


def _end_threads(rows: Rows, totals: NDArray[np.int64], ended_at: int) -> None:
    """Give an `exit` that is unfinished to each thread that has none."""
    lasts = np.flatnonzero(np.append(rows["thread"][1:] != rows["thread"][:-1], True))
    lasts = lasts[~_are(rows, "exit")[lasts]]
    time = max(ended_at, int(rows["start"].max()), int(rows["end"].max())) + 1
    added: dict[str, Any] = {"thread": rows["thread"][lasts], "call": _code("exit"), "start": time}
    for name, column in rows.items():
        rows[name] = np.insert(column, lasts + 1, added.get(name, 0))
    exits = _are(rows, "exit")
    rows["entered"][exits] = rows["returned"][exits] = totals[rows["thread"][exits]]


def _instructions(rows: Rows) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the instructions before each call and within it, and drop the counts that they come from."""
    entered, returned = rows.pop("entered"), rows.pop("returned")
    # A thread that stored to a watched word as it began to spin may have taken those instructions back since.
    releases = np.flatnonzero(_are(rows, "spin-release"))
    while len(late := releases[entered[releases] > entered[releases + 1]]):
        entered[late] = returned[late] = entered[late + 1]
    return np.where(_are(rows, "start"), 0, entered - np.roll(returned, 1)), returned - entered


def _echoes(rows: Rows) -> NDArray[np.bool_]:
    """Each thread that a store has released tells of it, and a join can be seen both at its futex and by its store."""
    is_echo: NDArray[np.bool_] = _are(rows, "spin-release") & (rows["start"] == np.roll(rows["start"], 1))
    is_echo &= rows["thread"] == np.roll(rows["thread"], 1)
    joins = _are(rows, *JOINS) & (rows["result"] == 0) & (rows["end"] > 0) & (rows["other"] != NONE)
    is_echo[joins] = pd.Index(rows["other"][joins]).duplicated()
    return is_echo


def _objects(rows: Rows) -> dict[str, NDArray[np.int32]]:
    """Turn addresses into small numbers."""
    waits, on_threads = _are(rows, *WAITS), _are(rows, "create", "cancel", *JOINS)
    on_addresses = ~on_threads & ~_are(rows, "start", "exit", "sleep")
    objects, mutexes = np.full((2, len(waits)), NONE, np.int32)
    codes = pd.factorize(np.concatenate([rows["object"][on_addresses], rows["other"][waits]]))[0]
    objects[on_addresses], mutexes[waits] = np.split(codes, [np.count_nonzero(on_addresses)])
    others = rows["other"][on_threads]
    objects[on_threads] = np.where(np.isin(others, rows["thread"][_are(rows, "start")]), others, NONE)
    return {"object": objects, "mutex": mutexes}


def _values(rows: Rows) -> NDArray[np.uint32]:
    values = np.where(_are(rows, "futex-wake", *FUTEX_WAITS), rows["value"], 0).astype(np.uint32)
    inits, with_site = _are(rows, "sem-init"), _are(rows, "lock") & (rows["other"] != 0)
    values[inits], values[with_site] = rows["other"][inits], 1 + pd.factorize(rows["other"][with_site])[0]
    return values
