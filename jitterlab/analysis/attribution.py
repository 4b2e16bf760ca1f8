"""Name the causes of detours, from what a kernel trace says ran at the same time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.known_sources import UNATTRIBUTED

Whole = NDArray[np.int64]


def _spans(table: pd.DataFrame) -> tuple[Whole, Whole]:
    starts = table["start_ns"].to_numpy(np.int64)
    return starts, starts + table["duration_ns"].to_numpy(np.int64)


def _holder(times: Whole, starts: Whole, ends: Whole) -> Whole:
    """Return the position of the span that holds each time, or -1."""
    last_begun = np.searchsorted(starts, times, "right") - 1
    return np.where(times < np.append(ends, 0)[last_begun], last_begun, -1)


def split_by_cause(detours: pd.DataFrame, activity: pd.DataFrame) -> pd.DataFrame:
    """Cut one CPU's detours into pieces, each with the `source` that ran in it and its detour's position.

    Both tables have `start_ns` and `duration_ns` on one clock, are sorted, and hold no overlaps, so nested time
    is already taken out of `activity`. What it does not cover is unattributed: the pieces sum to the detours.
    """
    activity = activity[activity["duration_ns"] > 0]
    gaps, runs = _spans(detours), _spans(activity)
    cuts = np.unique(np.concatenate([*gaps, *runs]))
    starts, lengths = cuts[:-1], np.diff(cuts)
    detour = _holder(starts, *gaps)
    inside = detour >= 0
    names = np.append(activity["source"].to_numpy(object), UNATTRIBUTED)  # which position -1 then picks
    sources = names[_holder(starts[inside], *runs)]
    return pd.DataFrame(
        {"start_ns": starts[inside], "duration_ns": lengths[inside], "detour": detour[inside], "source": sources}
    )


def held_by_detours(detours: pd.DataFrame, activity: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell for each piece of activity whether its middle lies in a detour, as it must if the clocks agree."""
    starts, ends = _spans(activity)
    return _holder((starts + ends) // 2, *_spans(detours)) >= 0
