"""Make a recording's `sync` table from the plugin's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import JitterlabError
from jitterlab.probes.sync.log import results_of
from jitterlab.recordings.sync.calls import CALLS, JOINS, NONE, RESULTS, WAITS

Rows = NDArray[Any]
ROW = np.dtype(  # threads.h
    [(name, "i8") for name in ("start", "end", "entered", "returned", "object", "other")]
    + [(name, "u4") for name in ("thread", "value", "parties")]
    + [("call", "u2"), ("result", "u2")]
)


def _code(call: str) -> int:
    return CALLS.index(call) + 1


def _are(rows: Rows, *calls: str) -> NDArray[np.bool_]:
    return np.isin(rows["call"], [_code(call) for call in calls])


def sync_table(rows: Rows, counts: Mapping[int, int], began_at: int, ended_at: int) -> pd.DataFrame:
    """Return the calls between two times, for threads that have these counts of instructions. It changes `rows`."""
    if not ((rows["call"] >= 1) & (rows["call"] <= len(CALLS))).all():
        raise JitterlabError("The program wrote over the recorder's buffers. Check it for stray writes.")
    _resolve_threads(rows)
    barriers, inits = _are(rows, "barrier"), rows[_are(rows, "barrier-init")]
    rows["parties"][barriers] = _latest(rows[barriers], inits, "object", "other").clip(0)
    began_at = max(began_at, int(rows["start"].min()))
    rows = _whole_threads(rows, counts, began_at, ended_at)

    # A thread that stored to a watched word while it spun may have taken those instructions back since.
    marks = pd.Series(np.column_stack([rows["entered"], rows["returned"]]).ravel()[::-1])
    marks = marks.groupby(np.repeat(rows["thread"], 2)[::-1]).cummin()
    entered, returned = marks.to_numpy()[::-1].reshape(-1, 2).T
    unfinished = rows["end"] == 0
    return pd.DataFrame(
        {
            "thread": rows["thread"].astype(np.int32),
            "call": pd.Categorical.from_codes(rows["call"].astype(np.int8) - 1, pd.Index(CALLS)),
            "result": pd.Categorical.from_codes(results_of(rows["result"], unfinished), pd.Index(RESULTS)),
            "start_ns": rows["start"] - began_at,
            "end_ns": np.where(unfinished, rows["start"], rows["end"]) - began_at,
            **_objects(rows),
            "parties": rows["parties"].astype(np.int32),
            "value": _values(rows),
            "instructions_before": np.where(_are(rows, "start"), 0, entered - np.roll(returned, 1)),
            "instructions": returned - entered,
        },
        copy=False,
    )


def _latest(asking: Rows, among: Rows, key: str, wanted: str) -> NDArray[np.int64]:
    """Handles and addresses are used again, so each means the last of `among` that had it as its `key`."""
    left = pd.DataFrame({"key": asking["object"], "start": asking["start"]}).sort_values("start")
    right = pd.DataFrame({"key": among[key], "start": among["start"], "found": among[wanted].astype(np.int64)})
    matched = pd.merge_asof(left.reset_index(), right.sort_values("start"), on="start", by="key")
    return matched.sort_values("index")["found"].fillna(NONE).to_numpy(np.int64)


def _resolve_threads(rows: Rows) -> None:
    """Put in `other` the thread that a join or a cancel is about. A start has its handle, its id and where that is."""
    starts, by_handle = rows[_are(rows, "start")], _are(rows, *JOINS, "cancel")
    rows["other"][by_handle] = _latest(rows[by_handle], starts, "object", "thread")
    for wait, join in (("futex-wait", "join"), ("futex-timedwait", "timedjoin")):
        places = np.flatnonzero(_are(rows, wait) & (rows["value"] > 0))
        places = places[_latest(rows[places], starts, "other", "value") == rows["value"][places]]
        rows["other"][places], rows["call"][places] = _latest(rows[places], starts, "other", "thread"), _code(join)
        too_late = results_of(rows["result"][places], False) == RESULTS.index("busy")  # it had just ended
        rows["result"][places[too_late]] = 0


def _whole_threads(rows: Rows, counts: Mapping[int, int], began_at: int, ended_at: int) -> Rows:
    """Return each thread's rows in order, from a start to an exit, with those beyond its instructions left out."""
    totals = np.zeros(int(rows["thread"].max()) + 1, np.int64)
    totals[[*counts]] = [*counts.values()]
    is_over = (rows["end"] > 0) & (rows["end"] < began_at)
    is_gone = np.isin(rows["thread"], rows["thread"][is_over & _are(rows, "exit")])
    kept = np.flatnonzero(~is_gone & (~is_over | _are(rows, "start")) & (rows["entered"] <= totals[rows["thread"]]))
    rows = rows[kept[np.lexsort((rows["start"][kept], rows["thread"][kept]))]]
    rows = _without_echoes(rows)
    rows["end"][rows["returned"] > totals[rows["thread"]]] = 0
    rows["returned"] = np.where(rows["end"] > 0, rows["returned"], rows["entered"])
    rows["start"] = rows["start"].clip(began_at)
    rows["end"] = np.where(rows["end"] > 0, rows["end"].clip(began_at), 0)

    lasts = np.flatnonzero(np.append(rows["thread"][1:] != rows["thread"][:-1], True))
    has_exit = _are(rows[lasts], "exit")
    rows["entered"][lasts[has_exit]] = rows["returned"][lasts[has_exit]] = totals[rows["thread"][lasts[has_exit]]]
    exits = np.zeros(np.count_nonzero(~has_exit), ROW)
    exits["thread"], exits["call"] = rows["thread"][lasts[~has_exit]], _code("exit")
    exits["start"] = max(ended_at, int(rows["start"].max()), int(rows["end"].max())) + 1
    exits["entered"] = exits["returned"] = totals[exits["thread"]]
    return np.insert(rows, lasts[~has_exit] + 1, exits)


def _without_echoes(rows: Rows) -> Rows:
    """Each thread that a store has released tells of it, and a join can be seen both at its futex and by its store."""
    is_echo = _are(rows, "spin-release") & (rows["start"] == np.roll(rows["start"], 1))
    is_echo &= rows["thread"] == np.roll(rows["thread"], 1)
    joins = _are(rows, *JOINS) & (rows["result"] == 0) & (rows["end"] > 0) & (rows["other"] != NONE)
    is_echo[joins] = pd.Index(rows["other"][joins]).duplicated()
    return rows[~is_echo] if is_echo.any() else rows


def _objects(rows: Rows) -> dict[str, NDArray[np.int32]]:
    """Turn addresses into small numbers."""
    waits, on_threads = _are(rows, *WAITS), _are(rows, "create", "cancel", *JOINS)
    on_addresses = ~on_threads & ~_are(rows, "start", "exit", "sleep")
    objects, mutexes = np.full((2, len(rows)), NONE, np.int32)
    codes = pd.factorize(np.concatenate([rows["object"][on_addresses], rows["other"][waits]]))[0]
    objects[on_addresses], mutexes[waits] = np.split(codes, [np.count_nonzero(on_addresses)])
    others = rows["other"][on_threads]
    objects[on_threads] = np.where(np.isin(others, rows["thread"][_are(rows, "start")]), others, NONE)
    return {"object": objects, "mutex": mutexes}


def _values(rows: Rows) -> NDArray[np.int64]:
    of_futexes = np.where(_are(rows, "futex-wait", "futex-timedwait", "futex-wake"), rows["value"], 0)
    values, with_site = (
        np.where(_are(rows, "sem-init"), rows["other"], of_futexes),
        _are(rows, "lock") & (rows["other"] != 0),
    )
    values[with_site] = 1 + pd.factorize(rows["other"][with_site])[0]
    return values
