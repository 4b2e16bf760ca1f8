"""A program's references to the sampled sets, kept once for all its runs. An in-order core needs no others."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.limits import require_memory
from jitterlab.recordings.recording import Recording
from jitterlab.workloads.instructions.reuse import HALF
from jitterlab.workloads.instructions.set_sampling import Sampler
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.instructions.stacks import sampled_set
from jitterlab.workloads.references import PAUSE, REFERENCE
from jitterlab.workloads.replay.prepared import prepare
from jitterlab.workloads.replay.timeline import Timeline

_TURN = 2**14  # instructions


@lru_cache(maxsize=2)
def sampled_references(recording: Recording, instructions: int | None, sample: int) -> dict[int, NDArray[np.void]]:
    """Return each thread's records, and a pause. A clone's lines pass between its threads as in an ideal run."""
    trace = recording.instructions
    assert trace is not None
    scripts = prepare(recording, None, instructions).scripts
    totals = {
        script.number: work for script in scripts if (work := min(script.work, trace.by_thread.get(script.number, 0)))
    }
    numbers, done, pieces = [*totals], dict.fromkeys(totals, 0), {thread: bytearray() for thread in totals}
    sampler, size = Sampler(sample, sampled_set(sample)), 0
    with opened(trace, sample) as blocks_of:
        threads = {thread: blocks_of(thread, HALF) for thread in totals}
        for position, until in Timeline(scripts).turns(totals, _TURN).tolist():
            while done[thread := numbers[position]] < until:
                kept, done[thread] = sampler.keep(next(threads[thread]).references, done[thread])
                pieces[thread] += kept
                if (size := size + kept.nbytes) % 2**26 < kept.nbytes:
                    require_memory(2 * size, f"Sampling {recording.name}", "Give a larger machine.memory.sample.")
    end = np.array([(0, 1, 1, PAUSE, 0)], REFERENCE).tobytes()  # for what rounding leaves, and it counts in full
    return {thread: np.frombuffer(pieces.pop(thread) + end, REFERENCE) for thread in totals}
