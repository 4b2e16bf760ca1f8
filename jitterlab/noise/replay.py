"""Noise sources that come from recordings."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from jitterlab.base.config import ConfigError, FilePath, Integer, Parsed, PositiveTime, Time
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted, format_time
from jitterlab.noise.primitives import Clusters, Node, Primitive, Traces, Track
from jitterlab.noise.sources import ArrivalRate, NoiseSource
from jitterlab.noise.tracks import layers_of, tracks_of
from jitterlab.recordings.completeness import gapless
from jitterlab.recordings.figures import watched_ns
from jitterlab.recordings.formats.reading import files_in, read, read_once
from jitterlab.recordings.recording import Recording

_BYTES_A_DETOUR = 200  # at the peak, besides the recording itself
HOW_TO_REPLAY_CALLS = (
    'To run it, give it to run --program, or name it as the file of a [workload] with kind = "replay".'
)
_NOT_STOLEN = {
    "wakeup": "wake-up lateness, not stolen time: a sleeper notices only what overlaps its wake-up, and long "
    "events more often than short ones",
    "sync": "synchronisation delay, not stolen time",
    "activity": "all kernel and task activity, not the time stolen from one program",
}


def _as_list(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _read_frames(value: object) -> object:
    return [read(each) if isinstance(each, pd.DataFrame) else each for each in _as_list(value)]


_Files = Annotated[
    Parsed[tuple[FilePath, ...]],
    Field(min_length=1),
    BeforeValidator(_as_list, FilePath | Annotated[list[FilePath], Field(min_length=1)]),
]
_Recordings = Annotated[Parsed[tuple[InstanceOf[Recording], ...]], Field(min_length=1), BeforeValidator(_read_frames)]


class _Recorded(NoiseSource):
    """A source with recordings behind it, from files or from memory."""

    file: _Files | None = None
    recording: SkipJsonSchema[_Recordings | None] = None
    without: Annotated[Parsed[tuple[str, ...]], BeforeValidator(_as_list, str | list[str])] = ()
    format: str | None = None
    unit: str | None = None
    threshold: Time | None = None

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if (self.file is None) == (self.recording is None):
            raise ConfigError("file", "name the recording to use, once: a file, a folder or a list of them.")
        return self

    def _recordings(self) -> list[Recording]:
        paths = [path for named in self.file or () for path in files_in(named)]
        recordings = self.recording or read_once(paths, self.format, self.unit)
        for recording in recordings:
            require_stolen_time(recording)
        known = sorted({name for recording in recordings for name in recording.sources})
        for name in self.without:
            if name not in known:
                raise ConfigError(
                    "without", f"{shown(name)} is not in the recording. {suggest(name, known, 'sources')}"
                )
        return [recording.above(self.threshold or 0) for recording in recordings]

    def _watched(self) -> list[Recording]:
        """Return the recordings without the time in which they were not watching, if memory can hold their replay."""
        recordings = self._recordings()
        count = sum(len(each.events) for each in recordings if each.events is not None)
        require_memory(
            _BYTES_A_DETOUR * count, f"Replaying {counted(count, 'detour')}", "Give a threshold, or less of them."
        )
        return [gapless(recording) for recording in recordings]

    def _names(self, recordings: list[Recording]) -> list[str | None]:
        named = sorted({name for recording in recordings for name in recording.sources} - set(self.without))
        return [*named, *([None] if not all(recording.sources for recording in recordings) else [])]

    def _warnings(self) -> list[str]:
        return [warning for recording in self._recordings() for warning in recording.warnings]


def require_stolen_time(recording: Recording) -> None:
    """Refuse a recording that cannot be a noise source, with the reason."""
    recording.refuse_program("it cannot be a noise source")
    if recording.quantity != "stolen":
        fix = "Record with jitterlab measure instead."
        if recording.quantity == "activity":
            fix = "Choose that program with: jitterlab convert IN OUT.parquet --victim TASK"
        elif recording.has_calls:
            fix = HOW_TO_REPLAY_CALLS
        raise InputError(
            f"{recording.name} holds {_NOT_STOLEN[recording.quantity]}. It cannot be a noise source. {fix}"
        )
    if recording.events is None and recording.histogram is None:
        raise InputError(
            f"{recording.name} has only totals, with no lengths of detours, so it cannot be a noise source. "
            "Record with jitterlab measure instead."
        )
    if reason := recording.details.get("not_replayable"):
        raise InputError(f"{recording.name} cannot be a noise source: {reason}. Record with jitterlab measure instead.")
    if recording.span_ns is None:
        raise InputError(
            f"{recording.name} does not say over how long its detours came, so their rate is unknown. "
            'In a CSV file, add a start column, or a line such as "# span: 10s" above the header.'
        )


@register("replay")
class Replay(_Recorded):
    """Recorded detours, wrapping around from a random offset.

    Each simulated node replays one recording. Its cores get the recorded CPUs in their true proportions, and it has
    the housekeeping CPU and the stalls of all CPUs once. Detours without start times come at random.
    """

    housekeeping: Parsed[tuple[Integer, ...]] | None = (
        None  # the recorded CPUs that a node has once, if not those found
    )
    offsets: Parsed[tuple[Time, ...]] | None = None  # each core's place in the recording at time zero, if not random

    def _primitives(self) -> list[Primitive]:
        recordings = self._watched()
        names = self._names(recordings)
        for cpu in self.housekeeping or ():
            if not any(cpu in recording.cpus for recording in recordings):
                raise ConfigError("housekeeping", f"CPU {cpu} was not recorded. Name recorded CPUs, or none with [].")
        if self.housekeeping and all(set(recording.cpus) <= set(self.housekeeping) for recording in recordings):
            raise ConfigError("housekeeping", "this names every recorded CPU. Leave one for a node's other cores.")
        if self.offsets is not None:
            for recording in recordings:
                if not recording.timed:
                    raise ConfigError("offsets", f"{recording.name} has no start times to be offset. Remove them.")
            nodes = [Node(recording.span_ns or 0, tracks_of(recording, names)) for recording in recordings]
            return [Traces(nodes, names, np.array(self.offsets, np.int64))]
        layers = zip(*(layers_of(recording, names, self.housekeeping) for recording in recordings), strict=True)
        return [
            Traces(list(nodes), names, node_wide=number == 1, is_sample=True)
            for number, nodes in enumerate(layers)
            if number == 0 or any(len(track.starts) for node in nodes for track in node.tracks)
        ]


@register("bursts")
class Bursts(_Recorded):
    """Poisson arrivals of a recording's clusters: runs of detours that follow one another within `gap`.

    They come at the recorded rate on each core, unless `rate` is given.
    """

    gap: PositiveTime = "1ms"
    rate: ArrivalRate | None = None

    def _primitives(self) -> list[Primitive]:
        recordings = self._watched()
        for recording in recordings:
            if not recording.timed:
                raise InputError(f'{recording.name} has no start times, so it has no clusters. Use kind = "replay".')
        names = self._names(recordings)
        tracks = [track for recording in recordings for track in tracks_of(recording, names)]
        starts, durations, parts = (np.concatenate(column) for column in zip(*tracks, strict=True))
        leads = np.concatenate([_leads(track, self.gap) for track in tracks])
        firsts = np.flatnonzero(leads)
        within = starts - starts[firsts][np.cumsum(leads) - 1]
        watched_s = sum(watched_ns(each) or 0 for each in recordings) / 1e9
        rate = len(firsts) / watched_s if self.rate is None else self.rate
        spans = [(each.span_ns or 0) + 1 for each in recordings for _ in each.cpus]
        places = (starts / np.repeat(spans, [len(track.starts) for track in tracks]))[firsts].clip(max=1 - 1e-9)
        return [Clusters(rate * bool(len(firsts)), Track(within, durations, parts), firsts, names, places)]

    def _warnings(self) -> list[str]:
        return super()._warnings() + [
            f"With a gap of {format_time(self.gap)}, much of {recording.name} is one cluster. Copies of it pile up "
            "and overstate the cost. Lower gap."
            for recording in self._recordings()
            if any(
                _longest_cluster(track, self.gap) > (recording.span_ns or 0) / 10
                for track in tracks_of(recording, self._names([recording]))
            )
        ]


def _longest_cluster(track: Track, gap: int) -> int:
    leads = _leads(track, gap)
    return int((track.starts - track.starts[leads][np.cumsum(leads) - 1]).max(initial=0))


def _leads(track: Track, gap: int) -> NDArray[np.bool_]:
    """Mark the detours that begin a cluster."""
    leads = np.ones(len(track.starts), bool)
    leads[1:] = track.starts[1:] - np.maximum.accumulate(track.starts + track.durations)[:-1] > gap
    return leads
