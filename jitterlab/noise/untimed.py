"""Detours for a recording that has their lengths, or buckets of them, but no start times."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.distributions import Constant, Distribution, Mixture, Pareto, Uniform
from jitterlab.base.errors import InputError
from jitterlab.base.units import Nanoseconds, format_time
from jitterlab.recordings.figures import watched_ns
from jitterlab.recordings.recording import Recording

_MOST_DETOURS = 10**6
_DRAWS_A_BUCKET = 4000


def overflows(recording: Recording) -> int:
    """Return how many detours are known only to lie between the last bucket and the maximum."""
    if recording.events is not None or recording.histogram is None:
        return 0
    return int(recording.histogram["count"][recording.histogram["high_ns"].isna()].sum())


def _between(low: int, high: int) -> Distribution:
    if low == high:
        return Constant(value=Nanoseconds(low))
    return Uniform(minimum=Nanoseconds(low), maximum=Nanoseconds(high))


def _mean_position(recording: Recording, counts: pd.DataFrame) -> float | None:
    """Return how far into its bucket the average detour lies, where the tool gave the exact total."""
    totals = recording.totals
    if totals is None or "total_ns" not in totals or totals["total_ns"].isna().any() or counts["high_ns"].isna().any():
        return None
    floor = (counts["low_ns"] * counts["count"].astype(float)).sum()
    room = ((counts["high_ns"] - counts["low_ns"]) * counts["count"].astype(float)).sum()
    return float(np.clip((totals["total_ns"].sum() - floor) / room, 0, 1)) if room else None


def _spread(recording: Recording) -> list[list[tuple[Distribution, float]]]:
    """Return, for each bucket in use from the shortest up, the distributions of its lengths and their counts.

    A bucket is spread so as to keep a known total, or else evenly, and overflows as the Pareto tail whose largest is
    the recorded maximum.
    """
    assert recording.histogram is not None
    counts = recording.histogram.groupby(["low_ns", "high_ns"], dropna=False)["count"].sum().reset_index()
    counts = counts[counts["count"] > 0]
    has_maximum = recording.totals is not None and "max_ns" in recording.totals
    longest: Any = recording.totals["max_ns"].max() if recording.totals is not None and has_maximum else pd.NA
    position = _mean_position(recording, counts)
    buckets: list[list[tuple[Distribution, float]]] = []
    for low, high, count in counts.itertuples(index=False):
        if not pd.isna(high) and position is None:
            buckets.append([(_between(low, high), count)])
        elif not pd.isna(high) and position is not None:
            middle = low + round(position * (high - low))  # these two halves have their mean there
            buckets.append(
                [(_between(low, middle), count * (1 - position)), (_between(middle, high), count * position)]
            )
        elif pd.isna(longest):
            raise InputError(
                f"{recording.name} has {count:,} detours of unknown length above {format_time(low)}, and these "
                "decide the cost. Record again with a larger histogram."
            )
        else:
            top = max(int(longest), int(low) + 1)
            alpha = math.log(count + 1) / math.log(top / max(low, 1))
            buckets.append([(Pareto(minimum=Nanoseconds(max(low, 1)), maximum=Nanoseconds(top), alpha=alpha), count)])
    return buckets


def _mixed(parts: list[tuple[Distribution, float]]) -> Distribution:
    if len(parts) < 2:
        return parts[0][0] if parts else Constant(value=0)
    return Mixture(components=tuple(part for part, _ in parts), weights=tuple(float(weight) for _, weight in parts))


def bucket_sizes(recording: Recording) -> Distribution:
    """Return the distribution of a histogram's lengths."""
    return _mixed([part for bucket in _spread(recording) for part in bucket])


def with_random_starts(recording: Recording) -> list[tuple[pd.DataFrame, int]]:
    """Return its detours at random times on their own CPUs, as tables of events, each with its span.

    A histogram can count more detours than memory holds. Its plentiful short ones then get a second, shorter span.
    """
    random = np.random.default_rng(0)  # these stand in for the file's content, so no seed changes them
    span = max((watched_ns(recording) or 0) // len(recording.cpus), 1)
    if (events := recording.events) is not None:
        return [(_scattered(events, span, random), span)]
    assert recording.histogram is not None
    rows = recording.histogram[recording.histogram["count"] > 0]
    rows = rows.assign(bucket=rows.groupby(["low_ns", "high_ns"], dropna=False).ngroup()).sort_values("bucket")
    sizes, counts = [_mixed(bucket) for bucket in _spread(recording)], rows["count"].to_numpy(np.int64)
    is_rare = np.cumsum(counts[::-1])[::-1] <= _MOST_DETOURS
    tables = []
    for chosen in (is_rare, ~is_rare)[: 1 if is_rare.all() else 2]:
        part = min(_MOST_DETOURS / max(counts[chosen].sum(), 1), 1)
        kept = np.diff(np.rint(np.cumsum(counts * chosen) * part), prepend=0).astype(np.int64)
        in_bucket = np.bincount(rows["bucket"].to_numpy(np.int64), kept, len(sizes)).astype(np.int64)
        lengths = [_typical(size, count, random) for size, count in zip(sizes, in_bucket, strict=True)]
        detours = {
            "cpu": np.repeat(rows["cpu"].to_numpy(np.int64), kept),
            "duration_ns": np.concatenate([kept[:0], *lengths]),
        }
        own_span = max(round(span * part), 1)
        tables.append((_scattered(pd.DataFrame(detours), own_span, random), own_span))
    return tables


def _typical(sizes: Distribution, count: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Return so many lengths, spread evenly over a distribution. A few plain draws would miss its mean."""
    each = -(-_DRAWS_A_BUCKET // max(count, 1))
    draws = np.sort(sizes.sample(count * each)).reshape(count, each)
    return random.permutation(np.rint(draws.mean(axis=1)).astype(np.int64))


def _scattered(events: pd.DataFrame, span: int, random: np.random.Generator) -> pd.DataFrame:
    starts = random.integers(0, span, len(events))
    if "detour" in events:  # the pieces of one detour stay together, and queue
        starts = (
            pd.Series(starts, events.index).groupby([events["cpu"], events["detour"]]).transform("first").to_numpy()
        )
    return events.assign(start_ns=starts).sort_values("start_ns", kind="stable", ignore_index=True)
