"""Views of a recording's events, in which a detour with several causes is several pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from jitterlab.recordings.recording import Recording

_BATCH_ROWS = 400_000


def batches(recording: Recording) -> Iterator[Recording]:
    """Yield a recording in parts that hold whole detours. Grouping a large trace at once would treble its memory."""
    events = recording.events
    if events is None or len(events) <= _BATCH_ROWS:
        yield recording
    elif "detour" not in events:
        for first in range(0, len(events), _BATCH_ROWS):
            yield replace(recording, events=events.iloc[first : first + _BATCH_ROWS])
    else:
        numbers, step = events["detour"].to_numpy(), max(_BATCH_ROWS // 1000, 1)
        for low, high in pairwise([0, *np.unique(np.sort(numbers[::step])[1000::1000]), np.inf]):
            yield replace(recording, events=events.iloc[np.flatnonzero((numbers >= low) & (numbers < high))])


def on_cpus(recording: Recording, cpus: Sequence[int]) -> Recording:
    """Return what a recording holds of some of its CPUs."""
    kept = {name: table[table["cpu"].isin(cpus)] for name, table in recording.tables.items() if "cpu" in table}
    return replace(recording, cpus=tuple(cpus), **kept)  # type: ignore[arg-type]


def pieces_of(recording: Recording) -> pd.DataFrame:
    """Return the events with a `detour` number that is unique over all CPUs."""
    events = recording.events
    assert events is not None
    return events.assign(
        detour=events.groupby(["cpu", "detour"], sort=False).ngroup() if "detour" in events else events.index
    )


def visits_of(recording: Recording) -> pd.DataFrame:
    """Return a row for each source in each detour: a daemon that a tick interrupts has still run only once."""
    events = recording.events
    assert events is not None
    if "source" not in events:
        return recording.detours()
    columns = [name for name in ("cpu", "start_ns", "duration_ns", "source") if name in events]
    if "detour" not in events:
        return events[columns]
    joins = {"duration_ns": "sum"} | ({"start_ns": "min"} if recording.timed else {})
    return events.groupby(["cpu", "detour", "source"], observed=True, sort=False).agg(joins).reset_index()[columns]
