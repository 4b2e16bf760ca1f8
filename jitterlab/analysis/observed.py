"""A part of a recording's events, such as one source's or one CPU's, in the form that tests of a change take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.analysis.long_run_variance import Floats
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted
from jitterlab.recordings.figures import Figures, watched_ns
from jitterlab.recordings.lengths import NO_LENGTHS, Lengths, lengths_by_cpu
from jitterlab.recordings.recording import Recording

_BYTES_AN_EVENT_IN_WORK = 60


@dataclass(frozen=True)
class Observed:
    """`counts[i]` events of length `lengths[i]` came `places[i]` of the way through the recording.

    Without start times, `span_ns` is None and the places follow the order of the events. Without that, they are None.
    """

    lengths: Floats
    counts: NDArray[np.int64]
    places: Floats | None
    exposure: float  # what rates are taken over: the time watched, summed over the CPUs
    span_ns: int | None = None
    period_ns: float | None = None
    cpus: int = 1  # on which it keeps that period

    @classmethod
    def of_events(cls, events: pd.DataFrame, exposure: float, span_ns: int | None) -> "Observed":
        """Take them from a table of events."""
        lengths, timed = events["duration_ns"].to_numpy(np.float64), "start_ns" in events and span_ns
        places = events["start_ns"].to_numpy() / span_ns if timed else places_by_order(events)
        return cls(lengths, np.ones(len(lengths), np.int64), places, exposure, span_ns if timed else None)

    @classmethod
    def of_buckets(cls, buckets: Lengths, exposure: float) -> "Observed":
        """Take each event at the middle of its bucket, and an overflow at its bound."""
        middles = np.where(np.isinf(buckets.high), buckets.low, (buckets.low + buckets.high) / 2)
        return cls(middles, buckets.counts, None, exposure)

    @classmethod
    def in_turn(cls, parts: Sequence["Observed"]) -> "Observed":
        """Lay several end to end, as though they were one long recording."""
        exposures = np.array([part.exposure for part in parts], float)
        places, span_ns = None, None
        if all(part.span_ns for part in parts):
            span_ns = sum(part.span_ns or 0 for part in parts)
            begins = np.cumsum(exposures) - exposures
            own = [begin + np.asarray(part.places) * part.exposure for part, begin in zip(parts, begins, strict=True)]
            places = np.concatenate(own) / exposures.sum()
        lengths, counts = (np.concatenate([getattr(part, name) for part in parts]) for name in ("lengths", "counts"))
        return cls(lengths, counts, places, exposures.sum(), span_ns)

    @property
    def count(self) -> int:
        """The number of events."""
        return int(self.counts.sum())

    @property
    def total_ns(self) -> float:
        """The time that they took."""
        return float(self.lengths @ self.counts)

    @property
    def rate_hz(self) -> float:
        """Its events a second, on each CPU."""
        return 1e9 * self.count / self.exposure

    @property
    def fraction(self) -> float:
        """The part of the watched time that it took."""
        return self.total_ns / self.exposure

    def counted(self) -> "Observed":
        """Return the same events with a length of 1 each, so that any sum of lengths is a count."""
        return replace(self, lengths=np.ones(len(self.lengths)))

    def by_block(self, values: Floats, blocks: int) -> Floats:
        """Return the sum of a value of each event, in each of so many equal stretches of the recording."""
        assert self.places is not None
        return np.bincount((self.places * blocks).astype(np.intp).clip(max=blocks - 1), values, blocks).astype(float)


def places_by_order(events: pd.DataFrame) -> Floats:
    """Return how far each event lies through those of its CPU. A list that is sorted by length is shuffled."""
    by_cpu = events.groupby("cpu")["duration_ns"]
    places = ((by_cpu.cumcount() + 0.5) / by_cpu.transform("size")).to_numpy(np.float64)
    steps = by_cpu.diff()
    return places if (steps > 0).any() and (steps < 0).any() else np.random.default_rng(0).permutation(places)


def require_room(recordings: Sequence[Recording], bytes_an_event: int, work: str) -> None:
    """Refuse some work on recordings if it would not fit in memory, beside the copies made of the largest."""
    counts = [0 if recording.events is None else len(recording.events) for recording in recordings]
    needed = bytes_an_event * sum(counts) + _BYTES_AN_EVENT_IN_WORK * max(counts)
    require_memory(needed, f"{work} {counted(sum(counts), 'event')}", "Give a higher threshold, or shorter recordings.")


def span_of(recording: Recording) -> int | None:
    """Return the time through which a recording's events are spread, if they have start times."""
    if not recording.timed:
        return None
    watched = watched_ns(recording)
    stated = recording.span_ns or (watched and watched // len(recording.cpus))
    return max(stated or 0, int(recording.event_column("start_ns").max(initial=1)))


def observed_by_cpu(recording: Recording, rows: Sequence[Figures]) -> dict[int, Observed]:
    """Return the whole detours, or else the histogram, of each CPU whose figures say how long it was watched."""
    watched = {row["cpu"]: row["span_ns"] for row in rows if row["span_ns"]}
    if recording.events is not None:
        detours, span = recording.detours(), span_of(recording)
        places = detours.groupby("cpu").indices
        return {cpu: Observed.of_events(detours.iloc[places.get(cpu, [])], time, span) for cpu, time in watched.items()}
    if (buckets := lengths_by_cpu(recording)) is None:
        return {}
    return {cpu: Observed.of_buckets(buckets.get(cpu, NO_LENGTHS), time) for cpu, time in watched.items()}


def observed_whole(recording: Recording) -> Observed | None:
    """Return all of a recording's detours, unless it has only totals or does not say how long it lasted."""
    if not (watched := watched_ns(recording)):
        return None
    if recording.events is not None:
        return Observed.of_events(recording.detours(), watched, span_of(recording))
    buckets = Lengths.of(recording)
    return None if buckets is None else Observed.of_buckets(buckets, watched)
