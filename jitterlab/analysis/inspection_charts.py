"""The plots of recordings. Each function returns None where there is nothing to draw."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.analysis import parzen
from jitterlab.base.units import format_percent
from jitterlab.display.charts import Axis, Bars, Curves, Series
from jitterlab.recordings.lengths import Lengths
from jitterlab.recordings.pieces import batches, visits_of
from jitterlab.recordings.recording import Recording

_MOST_SERIES = 8
_MOST_POINTS = 40_000
_LENGTH = Axis("length", "time", log=True)
_SMOOTHED = Axis("events near this length (Parzen window)", log=True)


def _curve(name: str, grid: NDArray[np.float64], heights: NDArray[np.float64]) -> Series:
    """Leave out a window's far tails, which would stretch a logarithmic axis by many empty decades."""
    return Series(name, grid, np.where(heights >= 0.3, heights, np.nan))


def overlay(grid: NDArray[np.float64], user: NDArray[np.float64], master: NDArray[np.float64], match: float) -> Curves:
    """The user-level histogram and the master histogram of De, Kothari and Mann."""
    series = [_curve("master (traced)", grid, master), replace(_curve("user level", grid, user), style="reference")]
    return Curves(f"Detours and their traced causes ({format_percent(match)} match)", _LENGTH, _SMOOTHED, series)


def histogram(recording: Recording, lengths: Lengths | None) -> Curves | None:
    """Single events or fine buckets as a smooth curve, or a tool's own buckets."""
    if lengths is None or not lengths.high.any():
        return None
    title = {"stolen": "Detours", "wakeup": "Wake-up lateness"}.get(recording.quantity, "Events")
    if (lengths.high <= 1.02 * lengths.low).all():  # buckets much finer than the window, as in HdrHistogram
        grid, (heights,) = parzen.smoothed([lengths])
        return Curves(title, _LENGTH, _SMOOTHED, [_curve("", grid, heights)])
    buckets = pd.Series(lengths.counts).groupby([lengths.low, lengths.high]).sum()
    low, high = (buckets.index.get_level_values(level).to_numpy(float) for level in (0, 1))
    counts, over = buckets.to_numpy(), np.isinf(high)
    series = [Series("buckets", (low + high + 1)[~over] / 2, counts[~over], "points")]
    series += [Series("overflow, at its bound", low[over], counts[over], "points")] if over.any() else []
    return Curves(title, _LENGTH, Axis("events", log=True), series)


def tails(recordings: Mapping[str, Lengths | None]) -> Curves | None:
    """The part of the events that reach each length. The one called "before" is drawn as a reference."""
    series = []
    for name, lengths in recordings.items():
        if lengths is None or not lengths.low.any():
            continue
        reaching = np.cumsum(lengths.counts[::-1])[::-1] / lengths.count
        values, firsts = np.unique(lengths.low, return_index=True)
        # The longest lengths are all drawn, and the common ones ever more sparsely.
        kept = np.unique(len(values) - np.rint(np.geomspace(1, len(values), 2000)).astype(int))
        kept = np.union1d(kept, np.arange(0, len(values), len(values) // 500 + 1))
        kept = kept[values[kept] > 0][::-1]
        series.append(Series(name, values[kept], reaching[firsts[kept]], "reference" if name == "before" else "steps"))
    return Curves("Tail", _LENGTH, Axis("events this long or longer", "percent", log=True), series) if series else None


def shares(sources: pd.DataFrame) -> Bars:
    """The twenty largest sources."""
    top = sources.head(20)
    axis = Axis("share of the time that all sources took", "percent")
    return Bars("Sources", axis, list(top["source"]), top["share"], named_colours=True)


def source_lengths(lengths: Mapping[str, Lengths], sources: pd.DataFrame) -> Curves | None:
    """Which source is behind which peak of the histogram."""
    if not (names := list(sources.loc[sources["total_ns"] > 0, "source"].head(_MOST_SERIES))):
        return None
    grid, heights = parzen.smoothed([lengths[name] for name in names])
    series = [_curve(name, grid, own) for name, own in zip(names, heights, strict=True)]
    return Curves("Lengths of the largest sources", _LENGTH, _SMOOTHED, series)


def _thinned(visits: pd.DataFrame, step: int) -> pd.DataFrame:
    """Keep the longest events, and a sample of the rest. An even sample would beat with the periods."""
    lengths = visits["duration_ns"].to_numpy()
    kept = np.random.default_rng(0).integers(step, size=len(lengths)) == 0
    kept[np.argsort(-lengths)[: len(lengths) // step]] = True
    return visits.iloc[np.flatnonzero(kept & (lengths > 0))]


def timeline(recording: Recording, sources: pd.DataFrame) -> Curves | None:
    """Each event's length at its time, by source or else by CPU."""
    if recording.events is None or not recording.timed or not recording.events["duration_ns"].any():
        return None
    step = 1 if len(recording.events) <= _MOST_POINTS else 2 * len(recording.events) // _MOST_POINTS
    events = pd.concat(_thinned(visits_of(batch), step) for batch in batches(recording))
    if recording.sources:
        labels, names = events["source"].astype(str), list(sources["source"].head(_MOST_SERIES))
    else:
        noisiest = events.groupby("cpu")["duration_ns"].sum().nlargest(_MOST_SERIES).index
        labels, names = "CPU " + events["cpu"].astype(str), [f"CPU {cpu}" for cpu in sorted(noisiest)]
    groups = [(name, events[labels == name]) for name in names] + [("(others)", events[~labels.isin(names)])]
    series = [Series(name, own["start_ns"], own["duration_ns"], "points") for name, own in groups if len(own)]
    title = "Timeline" if step == 1 else "Timeline (the shorter events are sampled)"
    return Curves(title, Axis("time", "time"), _LENGTH, series)


def by_cpu(cpus: pd.DataFrame) -> Bars | None:
    """Each CPU's share of noise, or else its longest event."""
    axes = {
        "noise_fraction": Axis("time stolen", "percent"),
        "max_ns": Axis("longest event", "time"),
        "max_at_least_ns": Axis("longest event that was recorded", "time"),
    }
    for key, axis in axes.items():
        if key in cpus and len(known := cpus[cpus[key].notna()]) > 1:
            return Bars("CPUs", axis, [f"CPU {cpu}" for cpu in known["cpu"]], known[key].to_numpy(float))
    return None
