"""The lengths of a recording's events, whether it keeps each one or only a histogram."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.pieces import batches
from jitterlab.recordings.recording import Recording

RESOLUTION_NS = 1000  # most tools count whole microseconds, so a bucket no wider than this stands for its lower edge
PERCENTILES = {
    "p50": Fraction("0.5"),
    "p99": Fraction("0.99"),
    "p999": Fraction("0.999"),
    "p9999": Fraction("0.9999"),
}


@dataclass(frozen=True)
class Lengths:
    """Buckets in order, each with `counts` events from `low` to `high`, both included.

    A single event is a bucket whose ends are equal. An overflow bucket's `high` is infinite.
    """

    low: NDArray[np.int64]
    high: NDArray[np.float64]
    counts: NDArray[np.int64]

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> "Lengths":
        """Take them from a table of events or from a histogram."""
        if "duration_ns" in table:
            lengths, counts = np.unique(table["duration_ns"].to_numpy(np.int64), return_counts=True)
            return cls(lengths, lengths.astype(np.float64), counts)
        occupied = table[table["count"] > 0]
        low, high = occupied["low_ns"].to_numpy(np.int64), occupied["high_ns"].to_numpy(np.float64, na_value=np.inf) - 1
        order = np.lexsort((high, low))
        return cls(low[order], high[order], occupied["count"].to_numpy(np.int64)[order])

    @classmethod
    def merged(cls, parts: Sequence["Lengths"]) -> "Lengths":
        """Put several together, joining the buckets that are the same."""
        if len(parts) == 1:
            return parts[0]
        parts = [NO_LENGTHS, *parts]
        low, high, counts = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls))
        order = np.lexsort((high, low))
        low, high, counts = low[order], high[order], counts[order]
        firsts = np.flatnonzero(np.r_[True, (low[1:] != low[:-1]) | (high[1:] != high[:-1])][: len(low)])
        return cls(low[firsts], high[firsts], np.add.reduceat(counts, firsts))

    @classmethod
    def of(cls, recording: Recording) -> "Lengths | None":
        """Take them from all of a recording's CPUs. There are none if it has only totals."""
        by_cpu = lengths_by_cpu(recording)
        return None if by_cpu is None else cls.merged(list(by_cpu.values()))

    @property
    def count(self) -> int:
        """The number of events, with those that overflowed."""
        return int(self.counts.sum())

    @property
    def exact(self) -> bool:
        """Whether every length is known."""
        return bool((self.low == self.high).all())

    @property
    def least_total_ns(self) -> int:
        """The sum of the lengths, with each event at the lower end of its bucket."""
        return int(self.low @ self.counts)

    def rank(self, quantile: Fraction) -> int:
        """Return the place of a quantile among the sorted events, counted from 1."""
        return max(math.ceil(quantile * self.count), 1)

    def bounds(self, quantile: Fraction) -> tuple[int, float]:
        """Return the least and the most that the quantile can be. There must be events."""
        return self.at_rank(self.rank(quantile))

    def at_rank(self, rank: int) -> tuple[int, float]:
        """Return the least and the most that the length at this place can be."""
        by_high = np.argsort(self.high, kind="stable")
        low = self.low[np.searchsorted(np.cumsum(self.counts), rank)]
        return int(low), float(self.high[by_high][np.searchsorted(np.cumsum(self.counts[by_high]), rank)])

    def longer_than(self, limit_ns: float) -> tuple[int, int]:
        """Return the least and the most events that can be longer than a limit.

        A bucket that begins at the limit counts in full, since tools cut times down to a bucket's edge.
        """
        possibly = self.high > limit_ns
        return int(self.counts[possibly & (self.low >= limit_ns)].sum()), int(self.counts[possibly].sum())


NO_LENGTHS = Lengths(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


def lengths_by(column: str, tables: Iterable[pd.DataFrame]) -> dict[Any, Lengths]:
    """Return the lengths for each value of a column, over all the tables."""
    parts = defaultdict(list)
    for table in tables:
        for value, rows in table.groupby(column, observed=True):
            parts[value].append(Lengths.of_table(rows))
    return {value: Lengths.merged(parts.pop(value)) for value in list(parts)}


def lengths_by_cpu(recording: Recording) -> dict[int, Lengths] | None:
    """Return the lengths of each CPU's whole detours, or else its histogram, or else None."""
    if recording.events is not None:
        return lengths_by("cpu", (batch.detours() for batch in batches(recording)))
    return None if recording.histogram is None else lengths_by("cpu", [recording.histogram])
