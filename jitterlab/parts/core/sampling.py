"""A program's references to the sampled sets, kept once for all its runs. An in-order core needs no others.

Addresses close up over the other sets, as the caches do. A hit in the line that its set saw last changes nothing, so
those of a turn are folded into the first one's `repeats`.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.limits import require_memory
from jitterlab.recordings.recording import Recording
from jitterlab.workloads.instructions.decoding import COUNT, COUNT_SHIFT, KIND_SHIFT, LOW, MOST_REFERENCES
from jitterlab.workloads.instructions.reuse import HALF
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.instructions.stacks import LINE_SHIFT, SETS, sampled_set
from jitterlab.workloads.references import FETCH, MOST_REPEATS, PAUSE, REFERENCE, REPEATS_SHIFT, WRITE
from jitterlab.workloads.replay.prepared import prepare
from jitterlab.workloads.replay.timeline import Timeline

Integers = NDArray[np.int64]
_TURN, _LINE = 2**14, 2**LINE_SHIFT  # instructions, and bytes
_FLAGS_SHIFT = KIND_SHIFT + 8 + REPEATS_SHIFT
_MOST_A_RECORD = 2**10  # instructions, so that a batch can end near any


@kernel
def _keep(block: Integers, sample: int, chosen: int, done: int, latest: Integers, kept: Integers) -> tuple[int, int]:
    """Return the count of records, and the thread's instructions with these. A record's are `sample` times too few."""
    latest[:], count, booked = -1, 0, done // sample
    for at in range(0, len(block), 2):
        address, second = block[at], block[at + 1]
        kind, line = second >> KIND_SHIFT, address >> LINE_SHIFT
        done += (second & COUNT) >> COUNT_SHIFT
        is_due = done >= booked * sample + _MOST_A_RECORD or at + 2 == len(block)
        if line & (sample - 1) == chosen:
            size = min(second & LOW, _LINE - (address & (_LINE - 1)))
            address = line // sample * _LINE + (address & (_LINE - 1))
            slot = (line & (SETS - 1)) * 2 + (address & HALF != 0) + 2 * SETS * (kind == FETCH)
            before, is_whole = latest[slot], (address & (HALF - 1)) + size <= HALF
            is_hit = before >= 0 and is_whole and 0 <= kept[before] ^ address < HALF
            if is_hit and (kind != WRITE or kept[before + 1] >> KIND_SHIFT & 255 == WRITE):
                is_hit = kept[before + 1] >> _FLAGS_SHIFT & MOST_REPEATS < MOST_REPEATS
            else:
                is_hit = False
            if is_hit:
                kept[before + 1] += 1 << _FLAGS_SHIFT
            else:
                kept[count], kept[count + 1] = (
                    address,
                    size | done // sample - booked << COUNT_SHIFT | kind << KIND_SHIFT,
                )
                if latest[slot ^ 1] >= 0 and (kept[latest[slot ^ 1]] ^ address) >> LINE_SHIFT:
                    latest[slot ^ 1] = -1
                latest[slot], count, booked, is_due = count, count + 2, done // sample, False
        if is_due and done // sample > booked:
            kept[count], kept[count + 1] = 0, 1 | done // sample - booked << COUNT_SHIFT | PAUSE << KIND_SHIFT
            count, booked = count + 2, done // sample
    return count // 2, done


@lru_cache(maxsize=2)
def sampled_references(recording: Recording, instructions: int | None, sample: int) -> dict[int, NDArray[np.void]]:
    """Return each thread's records, and a pause. A clone's lines pass between its threads as in an ideal run."""
    trace = recording.instructions
    assert trace is not None
    scripts, chosen = prepare(recording, None, instructions).scripts, sampled_set(sample)
    totals = {
        script.number: work for script in scripts if (work := min(script.work, trace.by_thread.get(script.number, 0)))
    }
    numbers, done, pieces = [*totals], dict.fromkeys(totals, 0), {thread: bytearray() for thread in totals}
    latest, kept, size = np.empty(4 * SETS, np.int64), np.empty(4 * MOST_REFERENCES, np.int64), 0
    with opened(trace, sample) as blocks_of:
        threads = {thread: blocks_of(thread, HALF) for thread in totals}
        for position, until in Timeline(scripts).turns(totals, _TURN).tolist():
            while done[thread := numbers[position]] < until:
                block = next(threads[thread]).references.view(np.int64)
                count, done[thread] = _keep(block, sample, chosen, done[thread], latest, kept)
                pieces[thread] += kept[: 2 * count].data
                if (size := size + 16 * count) % 2**26 < 16 * count:
                    require_memory(2 * size, f"Sampling {recording.name}", "Give a larger machine.memory.sample.")
    end = np.array([(0, 1, 1, PAUSE, 0)], REFERENCE).tobytes()  # for what rounding leaves, and it counts in full
    return {thread: np.frombuffer(pieces.pop(thread) + end, REFERENCE) for thread in totals}
