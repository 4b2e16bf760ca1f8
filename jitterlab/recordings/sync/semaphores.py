"""Match each wait on a semaphore with the post that it used up."""

import numpy as np
import pandas as pd

from jitterlab.recordings.sync.calls import NONE, SEMAPHORE_WAITS, Calls, Integers


def posters(calls: Calls) -> Integers:
    """Return the post behind each successful wait. Waits use up the first value, and then the posts in order."""
    found = np.full(len(calls.start), NONE)
    waits, posts, inits = calls.are(*SEMAPHORE_WAITS), calls.are("sem-post"), calls.are("sem-init")
    rows = np.flatnonzero((waits | inits) & calls.ended("ok") | posts & ~calls.ended("failed"))
    if not len(rows):
        return found
    rows = rows[np.lexsort((np.where(waits, calls.end, calls.start)[rows], calls.object[rows]))]
    waits, posts = waits[rows], posts[rows]
    begins = inits[rows] | np.append(True, np.diff(calls.object[rows]) != 0)  # an address is used again after an init
    life = np.cumsum(begins) - 1

    def before_life(flags: np.ndarray) -> Integers:
        return np.asarray((np.cumsum(flags) - flags)[begins][life])

    needed = np.cumsum(waits) - before_life(waits) - calls.value[rows[begins]][life]
    # Posts by another process, or in a signal handler, are not in the table.
    unseen = pd.Series((needed - np.cumsum(posts) + before_life(posts)).clip(0)).groupby(life).cummax().to_numpy()
    took_unseen = unseen > np.where(begins, 0, np.roll(unseen, 1))
    matched = waits & (needed > unseen) & ~took_unseen
    found[rows[matched]] = rows[posts][(before_life(posts) + needed - unseen - 1)[matched]]
    return found
