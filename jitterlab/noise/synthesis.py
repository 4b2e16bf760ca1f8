"""Record modelled noise, as a perfect tool on each core would."""

import numpy as np
import pandas as pd

from jitterlab.base.limits import require_memory
from jitterlab.base.streams import Streams
from jitterlab.base.units import counted, format_time
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.timeline import Cursors, queue_until, rewind
from jitterlab.recordings.recording import Recording


def synthesise(noise: NoiseModel, streams: Streams, span_ns: int) -> Recording:
    """Return the detours of each core from time zero. Those that run back to back share a `detour` number."""
    expected = noise.cores * (1 + span_ns * noise.rate_hz / 1e9)
    require_memory(
        200 * expected, f"A recording of {counted(noise.cores, 'core')} for {format_time(span_ns)}", "Shorten it."
    )
    emitters = noise.emitters(streams)
    cursors = Cursors.allocate(emitters, noise.cores)
    rewind(emitters, cursors, 0, noise.cores)
    queues = [queue_until(emitters, cursors, core, span_ns) for core in range(noise.cores)]
    _, begins, ends, accounts = np.concatenate(queues).T
    begins, ends = begins.clip(0, span_ns), ends.clip(0, span_ns)
    cpus = np.repeat(np.arange(noise.cores), [len(queue) for queue in queues])
    sources = pd.Categorical.from_codes(accounts, pd.Index(noise.names))
    events = pd.DataFrame({"cpu": cpus, "start_ns": begins, "duration_ns": ends - begins, "source": sources})[
        ends > begins
    ]
    apart = (events["cpu"].diff() != 0) | (events["start_ns"].diff() != events["duration_ns"].shift())
    return Recording(
        format="simulation",
        cpus=tuple(range(noise.cores)),
        span_ns=span_ns,
        threshold_ns=0,
        events=events.assign(detour=apart.cumsum() - 1),
    )
