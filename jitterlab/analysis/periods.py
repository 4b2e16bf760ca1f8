"""The periods in a recording: of each named source, and of each range of lengths where there is no name."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.analysis.trains import Train, find_loose_train, find_trains, partners
from jitterlab.recordings.known_sources import UNATTRIBUTED
from jitterlab.recordings.pieces import batches, visits_of
from jitterlab.recordings.recording import Recording

_MOST_CPUS = 8  # where there are no names, only the noisiest CPUs are searched
_MOST_CPUS_A_SOURCE = 2
_MOST_SOURCES = 100
_MOST_EVENTS = 200_000  # of a source
_UNALIKE = 8  # nameless detours of one period are two sources if no length lies in a gap of this ratio
_SAMPLERS = ("ftq", "fwq", "hwlatdetect")  # like the wake-up tools, these have an event for each beat of their own
_COLUMNS = {
    "period_ns": "int64",
    "source": "object",
    "events": "int64",
    "mean_ns": "float64",
    "total_ns": "int64",
    "share": "float64",
}


def find_periods(recording: Recording) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each period, the costliest first, and a sentence on each part that was not searched.

    `events`, `mean_ns` and `total_ns` are those of the events that were found to keep the period, and `share`
    is their part of their source's time.
    """
    rows, limits = [], []
    for source, events, cut in _by_source(recording) if recording.timed else ():
        lengths, named = events["duration_ns"].to_numpy(), source not in (None, UNATTRIBUTED)
        span_ns = int(events["start_ns"].max()) + 1 if cut or not recording.span_ns else recording.span_ns
        for found in _distinct(list(_search(events, span_ns, named)), lengths):
            kept = lengths[found.members]
            for taken in [kept] if named else _alike(kept, span_ns / found.period_ns):
                share = taken.sum() / lengths.sum() if lengths.any() else len(taken) / len(lengths)
                rows.append((round(found.period_ns), source, len(taken), taken.mean(), taken.sum(), share))
        if cut:
            limits.append(f"Periods were looked for in the first {_MOST_EVENTS:,} events of each source.")
        if source is None and events["cpu"].nunique() > _MOST_CPUS:
            limits.append(f"Periods were looked for on the {_MOST_CPUS} noisiest CPUs.")
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    if len(table) and (recording.quantity == "wakeup" or recording.format in _SAMPLERS):
        # FWQ's times are sums of its quanta, whose first multiples would pass for periods too.
        own_beat = recording.detours().groupby("cpu")["start_ns"].diff().median()
        table = table[table["period_ns"] > (20 if recording.format == "fwq" else 1.5) * own_beat]
    return table.sort_values("total_ns", ascending=False, kind="stable", ignore_index=True), limits


def _alike(lengths: NDArray[np.int64], beats: float) -> list[NDArray[np.int64]]:
    """Part lengths at each wide gap that has enough events on both sides to keep the beat by themselves."""
    ordered, least, cuts = np.sort(lengths), max(beats / 2, 3), [0]
    for gap in np.flatnonzero(ordered[1:] > _UNALIKE * ordered[:-1].astype(float)) + 1:
        if min(gap - cuts[-1], len(ordered) - gap) >= least:
            cuts.append(int(gap))
    return np.split(ordered, cuts[1:])


def _by_source(recording: Recording) -> Iterator[tuple[str | None, pd.DataFrame, bool]]:
    """Yield the costliest sources, each with its events and whether there were more of them."""
    if not recording.sources:
        if len(detours := recording.detours()):
            yield None, detours, False
        return
    parts = defaultdict(list)
    counts, totals = Counter[str](), Counter[str]()
    for batch in batches(recording):
        for source, own in visits_of(batch).groupby("source", observed=True):
            if counts[name := str(source)] < _MOST_EVENTS:
                parts[name].append(own.drop(columns="source").head(_MOST_EVENTS - counts[name]))
            counts[name] += len(own)
            totals[name] += int(own["duration_ns"].sum())
    for name, _ in totals.most_common(_MOST_SOURCES):
        yield name, pd.concat(parts.pop(name)).sort_values("start_ns", kind="stable"), counts[name] > _MOST_EVENTS


def _search(events: pd.DataFrame, span_ns: int, named: bool) -> Iterator[Train]:
    cpus, starts, lengths = (events[column].to_numpy() for column in ("cpu", "start_ns", "duration_ns"))

    def among(rows: NDArray[np.intp]) -> list[Train]:
        times = starts[rows].astype(np.float64)
        trains = find_trains(times, span_ns)
        # Of a daemon that is often late, only the beats that happen to be punctual form trains.
        scant = max((len(train.members) for train in trains), default=0) < 0.7 * len(rows)
        if named and scant and np.ptp(times) > span_ns / 2 and (loose := find_loose_train(times)):
            beats = [train.period_ns / loose.period_ns for train in trains]
            few = sum(len(train.members) for train in trains) < 0.7 * len(rows)
            trains = [loose] if few or np.allclose(beats, np.rint(beats), rtol=0.03) else trains
        return [train._replace(members=rows[train.members]) for train in trains]

    ranked = events.groupby("cpu")["duration_ns"].sum().sort_values(ascending=False).index
    found = []
    for cpu in ranked[: _MOST_CPUS_A_SOURCE if named else _MOST_CPUS]:
        rows = np.flatnonzero(cpus == cpu)
        found += among(rows)
        if not named:
            found += [train for band in _bands(lengths[rows]) for train in among(rows[band])]
    yield from found
    if len(ranked) > 1 and named:
        if not found:  # a daemon that moves between CPUs keeps its period only on all of them together
            yield from among(np.arange(len(cpus)))
        # Following the first CPUs' periods on the others is far cheaper than a search.
        for cpu in ranked[_MOST_CPUS_A_SOURCE:] if found else ():
            rows = np.flatnonzero(cpus == cpu)
            times = starts[rows].astype(np.float64)
            for known in found:
                linked = partners(times, known.period_ns, known.period_ns * known.tolerance)
                yield known._replace(members=rows[np.union1d(*linked)])


def _bands(lengths: NDArray[np.int64]) -> Iterator[NDArray[np.bool_]]:
    """Yield overlapping ranges of length: a rare daemon shows only among detours of about its own size."""
    octaves = np.log2(lengths.clip(1)).astype(int)
    sizes = {len(lengths)}
    for octave in np.unique(octaves):
        for band in ((octaves >= octave) & (octaves <= octave + 1), octaves >= octave):
            if (size := int(band.sum())) not in sizes or size < 100:
                sizes.add(size)
                yield band


def _distinct(found: list[Train], lengths: NDArray[np.int64]) -> list[Train]:
    """Join what was found on several CPUs or in several bands, and drop mere samples of a shorter period."""
    joined: list[Train] = []
    for train in sorted(found, key=lambda train: -len(train.members)):
        same = next((place for place, kept in enumerate(joined) if train.beats_with(kept)), None)
        if same is None:
            joined.append(train)
        else:
            joined[same] = joined[same]._replace(members=np.union1d(joined[same].members, train.members))

    def samples(train: Train, shorter: Train) -> bool:
        multiple = round(train.period_ns / shorter.period_ns)
        if not (multiple > 1 and train.beats_with(shorter, multiple)):
            return False
        alike = np.median(lengths[train.members]) < 1.5 * np.median(lengths[shorter.members])
        return bool(alike and np.isin(train.members, shorter.members).mean() > 0.5)

    return [train for train in joined if not any(samples(train, shorter) for shorter in joined)]
