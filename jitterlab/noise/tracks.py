"""A recording's events as a track for each CPU."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.noise import node, untimed
from jitterlab.noise.primitives import Node, Track
from jitterlab.recordings.known_sources import UNATTRIBUTED
from jitterlab.recordings.recording import Recording

Names = list[str | None]
_LONGEST_WAY = 4  # times the median; more unattributed time than this is a stall that an interrupt only ended


def _parts(events: pd.DataFrame, names: Names) -> NDArray[np.int64]:
    """Return each piece's part, as in `Track`, or -1 if its source is not among the names."""
    if "source" not in events or not len(sources := events["source"].cat.categories):
        return np.full(len(events), names.index(None) if len(events) else 0)
    positions = np.array([names.index(name) if name in names else -1 for name in sources])
    codes = events["source"].cat.codes.to_numpy()
    parts: NDArray[np.int64] = positions[codes]
    if UNATTRIBUTED not in names or UNATTRIBUTED not in sources or "detour" not in events:
        return parts
    detours = events.groupby(["cpu", "detour"], sort=False).ngroup().to_numpy()
    lengths, is_way = events["duration_ns"].to_numpy(), codes == sources.get_loc(UNATTRIBUTED)
    named = np.flatnonzero(~is_way)
    named = named[np.argsort(lengths[named], kind="stable")]
    causes = np.full(detours.max() + 1, -1)
    causes[detours[named]] = codes[named]  # the longest piece is written last
    way_ns = np.bincount(detours, lengths * is_way)
    if len(usual := way_ns[(causes >= 0) & (way_ns > 0)]):
        is_way &= ((causes >= 0) & (way_ns <= _LONGEST_WAY * np.median(usual)))[detours]
        its_source = positions[causes[detours[is_way]]]
        parts[is_way] = np.where(its_source < 0, -1, len(names) + its_source)
    return parts


def _by_cpu(events: pd.DataFrame, cpus: Sequence[int], names: Names) -> list[Track]:
    """Return every piece that has a length, also those whose part is -1."""
    starts, durations, own = (events[name].to_numpy(np.int64) for name in ("start_ns", "duration_ns", "cpu"))
    whole = Track(starts, durations, _parts(events, names))
    if len(cpus) == 1 and durations.all():
        return [whole]
    kept = np.flatnonzero(durations)
    kept = kept[np.argsort(own[kept], kind="stable")]
    return [_rows(whole, rows) for rows in np.split(kept, np.searchsorted(own[kept], cpus[1:]))]


def _rows(track: Track, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Track:
    return track if rows.dtype == bool and rows.all() else Track(*(column[rows] for column in track))


def tracks_of(recording: Recording, names: Names) -> list[Track]:
    """Return the recorded detours of the named sources."""
    assert recording.events is not None
    return [_rows(track, track.parts >= 0) for track in _by_cpu(recording.events, recording.cpus, names)]


def layers_of(recording: Recording, names: Names, housekeeping: Sequence[int] | None) -> list[Node]:
    """Return a recording as three layers that add up to it, any of which may be empty.

    They hold each CPU's own detours, the stalls of the whole node, and a large histogram's plentiful short detours.
    `housekeeping` names the CPUs that a node has once, if they are not to be found from the detours.
    """
    span, cpus = recording.span_ns or 0, recording.cpus
    tables = [(recording.events, span)] if recording.timed else untimed.with_random_starts(recording)
    layers = [(own_span, _by_cpu(events, cpus, names)) for events, own_span in tables if events is not None]
    (span, tracks), own, shared = layers[0], list[Track](), list[Track]()
    once: tuple[int, ...] = ()
    if len(cpus) > 1:
        detours, places = zip(*map(node.whole_detours, tracks), strict=True)
        marks = node.node_wide(detours, span) if recording.timed else [np.zeros(len(d.starts), bool) for d in detours]
        own = [_rows(track, ~mark[at]) for track, mark, at in zip(tracks, marks, places, strict=True)]
        shared = [_rows(track, mark[at]) for track, mark, at in zip(tracks, marks, places, strict=True)]
        apart = [_rows(track, ~mark) for track, mark in zip(detours, marks, strict=True)]
        once = node.housekeeping(apart, span, cpus[0] == 0)
    if housekeeping is not None:
        once = tuple(position for position, cpu in enumerate(cpus) if cpu in housekeeping)
    nothing = [Track(*np.zeros((3, 0), np.int64))] * len(cpus)
    return [
        Node(own_span, [_rows(track, track.parts >= 0) for track in each], once, cpus)
        for own_span, each in [(span, own or tracks), (span, shared or nothing), *layers[1:], (span, nothing)][:3]
    ]
