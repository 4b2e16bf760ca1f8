"""The deadlines that a periodic thread misses: its late wake-ups, and the periods that it skips after one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.recordings.lengths import RESOLUTION_NS, Lengths

DEFAULT_INTERVAL_NS = 10**6
PERIODIC_TOOLS = ("cyclictest", "rtla-timerlat", "timerlat")  # each has that default, and skips what is past


class Count(NamedTuple):
    """The least and the most that a count can be."""

    least: int
    most: float


def longer_events(lengths: Lengths | None, max_ns: int | None, deadline_ns: int) -> Count:
    """Count the events that are longer than a deadline."""
    least, most = (0, math.inf) if lengths is None else lengths.longer_than(deadline_ns)
    if least == most:
        return Count(least, most)
    if max_ns is not None and max_ns <= deadline_ns:
        return Count(0, 0)
    return Count(max(least, int(max_ns is not None)), most)


def skipped_periods(lengths: Lengths | None, max_ns: int | None, interval_ns: int, deadline_ns: int = 0) -> Count:
    """Count the periods that had begun more than `deadline_ns` before a late wake-up from an earlier one."""

    def skipped(lateness: ArrayLike) -> NDArray[np.float64]:
        periods = (np.asarray(lateness, float) - deadline_ns) / interval_ns
        return np.asarray(np.maximum(np.ceil(periods) - 1, 0))

    by_longest = int(skipped(max_ns or 0))
    if lengths is None:
        return Count(by_longest, math.inf if by_longest or max_ns is None else 0)
    if not lengths.count:
        return Count(0, 0)
    top = math.inf if max_ns is None else max_ns
    low = np.minimum(lengths.low + (lengths.high > lengths.low), top)  # as in `Lengths.longer_than`
    high = np.where(lengths.high - lengths.low < RESOLUTION_NS, low, np.minimum(lengths.high, top))
    least = int(skipped(low) @ lengths.counts) + max(by_longest - int(skipped(low[-1])), 0)
    return Count(least, max(float(skipped(high) @ lengths.counts), least))
