"""A program's calls added up, over its whole recording."""

import numpy as np
import pandas as pd

from jitterlab.recordings.mpi_table import COLLECTIVES, SENDS


def _sends(calls: pd.DataFrame) -> "pd.Series[bool]":
    return calls["op"].isin(SENDS) & (calls["peer"] >= 0)


def traffic(calls: pd.DataFrame) -> pd.DataFrame:
    """Return the `messages` and `bytes` from each `rank` to each `peer` that it sends to, the most bytes first."""
    pairs = calls[_sends(calls)].groupby(["rank", "peer"])["bytes"].agg(messages="size", bytes="sum").reset_index()
    return pairs.sort_values("bytes", ascending=False, kind="stable", ignore_index=True)


def _sums(calls: pd.DataFrame) -> pd.DataFrame:
    """Return what each row adds to the totals. A time that the recording lacks is NaN."""
    sends = _sends(calls)
    walls = calls["end_ns"] - calls["start_ns"]
    return pd.DataFrame(
        {
            "count": calls["count"],
            "compute_ns": calls["work_ns"],
            "mpi_ns": walls.clip(lower=0).astype("Int64") if walls.any() else pd.Series(pd.NA, calls.index, "Int64"),
            "messages": sends.astype(np.int64),
            "message_bytes": calls["bytes"] * sends,
            "bytes": calls["bytes"] * (sends | calls["op"].isin(COLLECTIVES)),
            "received_bytes": calls["bytes"] * (calls["op"] == "recv"),
        }
    )


def totals(calls: pd.DataFrame, ranks: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each rank, and a row for each function with the one that took longest first."""
    sums = _sums(calls)
    by_rank = sums[["compute_ns", "mpi_ns", "messages", "message_bytes"]].groupby(calls["rank"]).sum(min_count=1)
    by_rank = by_rank.astype("Int64").reindex(pd.RangeIndex(ranks, name="rank"))
    by_call = (
        sums[["count", "bytes", "received_bytes", "mpi_ns"]].groupby(calls["call"], observed=True).sum(min_count=1)
    )
    by_call["modelled"] = (calls["op"] != "unmodelled").groupby(calls["call"], observed=True).all()
    by_call = by_call.sort_values(["mpi_ns", "count"], ascending=False).reset_index().astype({"call": str})
    return by_rank.reset_index(), by_call
