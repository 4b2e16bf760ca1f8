import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from tests.noise.queueing import queued


class Noise:
    """Makes recordings from sources, each a pair of arrays: starts and lengths."""

    def __init__(self):
        self.random = np.random.default_rng(1)

    def lengths(self, count, median_us):
        return 1000 * median_us * self.random.lognormal(0, 0.4, count)

    def poisson(self, seconds, hertz, median_us=20):
        count = self.random.poisson(hertz * seconds)
        return self.random.uniform(0, seconds * 1e9, count), self.lengths(count, median_us)

    def periodic(self, seconds, period, length_us, jitter=0.0, offset=None):
        starts = np.arange(self.random.uniform(0, period) if offset is None else offset, seconds, period)
        return 1e9 * (starts + self.random.exponential(jitter, len(starts))), np.full(len(starts), 1000 * length_us)

    def clustered(self, seconds, hertz):
        centres, sizes = self.poisson(seconds, hertz)
        counts = self.random.geometric(0.05, len(centres))
        return np.repeat(centres, counts) + self.random.exponential(5e6, counts.sum()), np.repeat(sizes, counts)

    def recording(self, seconds, sources, *, named=True, **metadata):
        events = pd.concat(
            pd.DataFrame({"start_ns": starts, "duration_ns": lengths, "source": name})
            for name, (starts, lengths) in sources.items()
        )
        events = queued(events).query(f"start_ns < {seconds * 10**9}")
        events = events if named else events.drop(columns="source")
        return jl.Recording(events=events, span_ns=seconds * 10**9, **{"threshold_ns": 1000} | metadata)

    @staticmethod
    def histogram(counts, overflows=0, bound_us=100, max_us=None, **metadata):
        """One thread's wake-ups, as cyclictest gives them: counts by whole microseconds."""
        rows = [(0, 1000 * value, 1000 * value + 1000, count) for value, count in counts.items()]
        rows += [(0, 1000 * bound_us, None, overflows)] if overflows else []
        histogram = pd.DataFrame(rows, columns=["cpu", "low_ns", "high_ns", "count"]).astype("Int64")
        totals = pd.DataFrame({"cpu": [0], "max_ns": [1000 * (max_us or max(counts))]})
        return jl.Recording(histogram=histogram, totals=totals, **{"quantity": "wakeup"} | metadata)


@pytest.fixture
def noise():
    return Noise()
