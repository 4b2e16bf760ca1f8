"""A scenario's noise as LogGOPSim takes it: one trace, and each rank's offset in it."""

import numpy as np

from jitterlab.base.errors import InputError
from jitterlab.base.streams import Streams, below, fold
from jitterlab.cluster.goal.loggopsim_rules import Trace
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.replay import Replay


def only_replay(noise: NoiseModel, needed_by: str) -> tuple[str, Replay]:
    """Return the name and the source of noise that is one recording."""
    enabled = [(name, source) for name, source in noise.sources.items() if source.enabled]
    if len(enabled) != 1 or not isinstance(enabled[0][1], Replay):
        raise InputError(f"{needed_by} needs noise that is one recording. Name it with --noise.")
    return enabled[0][0], enabled[0][1]


def trace_of(noise: NoiseModel, streams: Streams, cpus: int) -> Trace:
    """Return one replication's trace. The `cpus` of a rank share it."""
    nothing = np.zeros(0, np.int64)
    if not noise.names:
        return Trace.of(nothing, nothing, nothing)
    _, replay = only_replay(noise, "--rules loggopsim")
    recording = noise.recordings[0]
    if len(noise.recordings) > 1 or len(recording.cpus) > 1 or not recording.timed or replay.cores or replay.without:
        raise InputError(
            "LogGOPSim's rules take one whole trace of one CPU, with start times. "
            "Measure with --cpus N, or use the default rules."
        )
    starts, durations = recording.event_column("start_ns"), recording.event_column("duration_ns")
    if not starts.any():
        raise InputError(
            f"{recording.name} has no length under LogGOPSim's rules, which end it at its last start. Record longer."
        )
    kept, own = noise.part.cut(starts, recording.span_ns or 0)
    if not own.any():
        return Trace.of(nothing, nothing, nothing)
    key, ranks = streams.key("loggopsim offsets"), range(noise.cores // cpus)
    places = (replay.offsets or ())[::cpus] or [
        below(fold(key, rank * (not replay.aligned)), int(own[-1])) for rank in ranks
    ]
    return Trace.of(own, durations[kept], np.array(places, np.int64))
