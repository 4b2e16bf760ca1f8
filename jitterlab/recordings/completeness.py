"""What a recording shows that it lacks: events that were lost, and time in which a CPU was not watched."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.limits import require_memory
from jitterlab.recordings.recording import Recording

STOPPING_SPIKE = "spikes that stopped the run"
UNCOUNTED_OVERFLOWS = "uncounted overflows"
UNKNOWN_LOSS = "losses of unknown size"
# The kinds in `Recording.lost`. Any other stands for so many events, of any length, from the time that is covered.
_NO_EVENTS = {"repeated headers", "lines of other text"}
_CUT_OFF = {
    *("overwritten events", "overwritten buffers", "cut last lines", "further sheets", "events out of order"),
    *("gaps without a row", "missing footers", "quanta in only one of its two files", "workers without samples"),
    *("wake-ups without a thread latency", "wake-ups without a user latency"),
}
_DROPPED_RUNS = {"unmatched events"}
_MAXIMUM_IS_KEPT = {UNCOUNTED_OVERFLOWS, "samples without a line", "cycles that -o left out"}
_LEFT_OUT_OF_WATCHED_TIME = {"lost events", UNKNOWN_LOSS}
_NEARLY_ALL = 0.99


class Missing(NamedTuple):
    """How far the figures of a recording hold for the run that it was made of."""

    anything: bool = False  # counts and totals are lower bounds
    events: float = 0  # at most so many are missing from the time that it covers
    only_long: bool = False  # those are longer than the ones that it holds
    longest: bool = False  # the run's longest event may be missing
    share: bool = False  # the share of time is a lower bound
    unseen: bool = False  # a class of noise was not traced


def missing_from(recording: Recording) -> Missing:
    """Tell from its losses what a recording lacks."""
    lost = {kind: count for kind, count in recording.lost.items() if count and kind not in _NO_EVENTS}
    if "traced_events_inside_detours" in recording.details:  # the loop saw every detour, and the trace only names them
        lost = {}
    if recording.details.get("incomplete"):
        lost[UNKNOWN_LOSS] = 1
    inside = lost.keys() - _CUT_OFF - _DROPPED_RUNS
    countless = bool(inside & {UNKNOWN_LOSS, UNCOUNTED_OVERFLOWS})
    allowed_for = (
        recording.totals is not None and "span_ns" in recording.totals and "incomplete" not in recording.details
    )
    worst_only = recording.format == "hwlatdetect"  # of each window
    traced = recording.details.get("event_counts", ())
    unseen = recording.format == "osnoise" and bool(traced) and "sample_threshold" not in traced
    return Missing(
        anything=bool(lost) or worst_only or unseen,
        unseen=unseen,
        events=math.inf if countless else sum(lost[kind] for kind in inside),
        only_long=bool(inside) and inside <= {STOPPING_SPIKE, UNCOUNTED_OVERFLOWS},
        longest=bool(lost.keys() - _MAXIMUM_IS_KEPT) or unseen,
        share=bool(lost.keys() - _CUT_OFF - (_LEFT_OUT_OF_WATCHED_TIME if allowed_for else set())) or worst_only,
    )


def gapless(recording: Recording) -> Recording:
    """Return timed events in which every CPU is watched throughout, at the rates that were measured.

    The time in which a CPU was not watched is cut out of its longest quiet stretches. One that was watched for
    less time than the others then repeats.
    """
    events, totals, span = recording.events, recording.totals, recording.span_ns
    if events is None or not recording.timed or span is None or totals is None or "span_ns" not in totals:
        return recording
    watched = totals.set_index("cpu")["span_ns"].reindex(recording.cpus).fillna(span).clip(upper=span)
    if watched.min() >= _NEARLY_ALL * span or not watched.any():
        return recording
    longest, watched = int(watched.max()), watched[watched > 0]
    rows = float((events["cpu"].value_counts() * (longest / watched + 2)).sum())
    require_memory(
        200 * rows, f"Repeating the briefly watched CPUs of {recording.name}", "Leave them out with convert."
    )
    parts = [_continuous(events[events["cpu"] == cpu], span, int(own), longest) for cpu, own in watched.items()]
    totals = pd.DataFrame({"cpu": watched.index, "span_ns": longest})
    return replace(recording, cpus=tuple(watched.index), span_ns=longest, events=pd.concat(parts), totals=totals)


def _continuous(events: pd.DataFrame, span: int, watched: int, new_span: int) -> pd.DataFrame:
    if events.empty:
        return events
    starts, lengths = events["start_ns"].to_numpy(), events["duration_ns"].to_numpy()
    quiet = (np.append(starts, span) - np.append(0, np.maximum.accumulate(starts + lengths))).clip(0)
    cuts = np.cumsum(_off_the_top(quiet, span - watched))
    # The middle event keeps its time, and so its place beside those of the other CPUs.
    lap = max(span - int(cuts[-1]), watched)
    first = int(cuts[len(starts) // 2]) % lap - lap
    laps = np.repeat(np.arange((new_span - first) // lap + 1), len(starts))
    repeated = events.iloc[np.arange(len(laps)) % len(starts)]
    repeated = repeated.assign(start_ns=np.resize(starts - cuts[:-1], len(laps)) + first + lap * laps)
    if "detour" in events:
        repeated["detour"] += laps * (int(events["detour"].max()) + 1)
    return repeated[repeated["start_ns"].between(0, new_span - 1)]


def _off_the_top(amounts: NDArray[np.int64], total: int) -> NDArray[np.int64]:
    """Return what each amount gives up when the largest are cut down to one level, by `total` in all."""
    falling = np.sort(amounts)[::-1]
    level = max(((np.cumsum(falling) - total) // np.arange(1, len(falling) + 1)).max(), 0)
    return np.asarray((amounts - level).clip(0))
