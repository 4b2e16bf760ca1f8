"""The references to one in so many sets.

Addresses close up over the other sets, as the caches do. A hit in the line that its set saw last changes nothing, so
those of a turn are folded into the first one's `repeats`.
"""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.workloads.instructions.decoding import COUNT, COUNT_SHIFT, KIND_SHIFT, LOW, MOST_REFERENCES
from jitterlab.workloads.instructions.reuse import HALF
from jitterlab.workloads.instructions.stacks import LINE_SHIFT, SETS
from jitterlab.workloads.references import FETCH, MOST_REPEATS, PAUSE, REPEATS_SHIFT, WRITE

Integers = NDArray[np.int64]
_LINE = 2**LINE_SHIFT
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


class Sampler:
    """Keeps the `chosen` one of every `sample` sets."""

    def __init__(self, sample: int, chosen: int) -> None:
        self._sample, self._chosen = sample, chosen
        self._latest, self._kept = np.empty(4 * SETS, np.int64), np.empty(4 * MOST_REFERENCES, np.int64)

    def keep(self, turn: NDArray[np.void], done: int) -> tuple[memoryview, int]:
        """Return the bytes of a turn's records, valid until the next, and the instructions `done` with it."""
        count, done = _keep(turn.view(np.int64), self._sample, self._chosen, done, self._latest, self._kept)
        return self._kept[: 2 * count].data, done
