"""Tell the futexes and spin words that are locks from those that are events.

Such a lock shows only where it happened to be contended, so its waits are no dependencies of the program.
"""

import numpy as np

from jitterlab.recordings.sync.calls import FUTEX_WAITS, NONE, Calls, Flags, Integers

_CONTENDED = 2  # in the three-state mutex of glibc, Rust and older Go
_ALL_ONES = 2**32 - 1  # in libgomp's mutex, but also in the word on which a Rust thread parks


def on_lock_words(calls: Calls, signaller: Integers) -> Flags:
    """Tell which rows are calls on such a lock."""
    waits, wakes, spins = calls.are(*FUTEX_WAITS), calls.are("futex-wake"), calls.are("spin")
    words = []
    for word, rows in calls.by_object(waits | wakes, calls.start).items():
        waiting, waking = rows[waits[rows]], rows[wakes[rows]]
        values = set(calls.value[waiting].tolist())
        is_mutual = bool(np.isin(calls.thread[waiting], calls.thread[waking]).any())
        if (calls.value[waking] <= 1).all() and (values == {_CONTENDED} or (values == {_ALL_ONES} and is_mutual)):
            words.append(word)
    for word, rows in calls.by_object(spins & (signaller != NONE), calls.start[signaller]).items():
        # A flag lets all its spinners go. A lock lets one, and the others spin on.
        released = calls.start[signaller[rows]]
        outlasted = (released[1:] > released[:-1]) & (calls.start[rows[1:]] < released[:-1])
        if 4 * outlasted.sum() > len(rows):
            words.append(word)
    return (waits | wakes | spins | calls.are("spin-release")) & np.isin(calls.object, words)
