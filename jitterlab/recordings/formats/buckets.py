"""The edges of a histogram's buckets, from the ways in which tables give them."""

import math
from collections.abc import Sequence

import pandas as pd

from jitterlab.recordings.formats.text import histogram_table


def between(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a recording's histogram from rows that have both edges. Equal edges stand for one exact length."""
    rows = rows.assign(high_ns=rows["high_ns"] + (rows["high_ns"] == rows["low_ns"]).fillna(False))
    counts = rows.groupby(["cpu", "low_ns", "high_ns"], dropna=False)["count"].sum().reset_index()
    return histogram_table(counts.itertuples(index=False, name=None))


def up_to(rows: pd.DataFrame, *, cumulative: bool) -> pd.DataFrame:
    """Begin each bucket where the one below ends. A cumulative count includes the buckets below."""
    below = rows.sort_values("high_ns", kind="stable").groupby("cpu")[["high_ns", "count"]].shift(fill_value=0)
    return rows.assign(low_ns=below["high_ns"].fillna(0), count=rows["count"] - cumulative * below["count"])


def width_of(lows: Sequence[int], unit_ns: int) -> int:
    """Return the step between lower edges if two rows adjoin, and otherwise the precision that they are written to."""
    step, distinct = math.gcd(*lows), set(lows)
    return step if step and any(low + step in distinct for low in distinct) else math.gcd(step, unit_ns)
