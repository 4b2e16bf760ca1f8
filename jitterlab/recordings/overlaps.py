"""Events that overlap on one CPU. It can lose a stretch of time only once, so they count as their union."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Whole = NDArray[np.int64]
_ROWS_AT_ONCE = 400_000


def _spans_by_cpu(events: pd.DataFrame) -> Iterator[tuple[int, Whole, Whole, Whole]]:
    """Yield each CPU with the positions, starts and ends of its events that take time."""
    cpus, starts, lengths = (events[name].to_numpy() for name in ("cpu", "start_ns", "duration_ns"))
    cpus = cpus.astype(np.min_scalar_type(cpus.max(initial=0)))  # NumPy sorts small integers by radix
    rows = np.flatnonzero(lengths)
    rows = rows[np.argsort(cpus[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(cpus[rows])) + 1) if len(rows) else ():
        yield int(cpus[own[0]]), own, starts[own], starts[own] + lengths[own]


def count_overlaps(events: pd.DataFrame) -> int:
    """Return how many events begin within another. They must be sorted by start."""
    count, busy_until = 0, dict[int, int]()
    for first in range(0, len(events), _ROWS_AT_ONCE):  # a large trace leaves no room to sort it whole
        for cpu, _, starts, ends in _spans_by_cpu(events.iloc[first : first + _ROWS_AT_ONCE]):
            reached = np.maximum.accumulate(np.append(busy_until.get(cpu, 0), ends))
            count += int((starts < reached[:-1]).sum())
            busy_until[cpu] = reached[-1]
    return count


def _innermost(rows: Whole, starts: Whole, ends: Whole) -> Iterator[tuple[int, int, int]]:
    """Yield the row, start and length of each piece. As in a kernel trace, the latest to begin owns the time."""
    running: list[tuple[int, int]] = []
    now, order = 0, np.lexsort((-ends, starts))
    for row, start, end in [*zip(*(each[order].tolist() for each in (rows, starts, ends)), strict=True), (0, 2**63, 0)]:
        while running and now < start:
            owner, owner_end = running[-1]
            if (until := min(owner_end, start)) > now:
                yield owner, now, until - now
                now = until
            if owner_end <= now:
                running.pop()
        running.append((row, end))
        now = start


def without_overlaps(events: pd.DataFrame, *, join: bool) -> pd.DataFrame:
    """Cut overlapping events into pieces that do not overlap.

    With `join` they become one detour, which is what the interrupted program saw.
    """
    leaders, pieces = np.arange(len(events), dtype=np.int64), list[tuple[int, int, int]]()
    cut = np.zeros(len(events), bool)
    for _, rows, starts, ends in _spans_by_cpu(events):
        leads = starts >= np.append(0, np.maximum.accumulate(ends)[:-1])
        leaders[rows] = rows[leads][np.cumsum(leads) - 1]
        cut[rows] = shared = ~(leads & np.append(leads[1:], True))
        pieces += _innermost(rows[shared], starts[shared], ends[shared])
    if join and "source" not in events and "detour" not in events:
        ends = (events["start_ns"] + events["duration_ns"]).groupby(leaders).max().to_numpy()
        firsts = events.iloc[np.unique(leaders)]
        return firsts.assign(duration_ns=ends - firsts["start_ns"])
    numbers: Whole = leaders if join else np.arange(len(events))
    if "detour" in events:
        given = np.asarray(events.groupby(["cpu", "detour"], sort=False).ngroup(), np.int64)
        numbers = _joined(given, given[leaders]) if join else given
    events = events.assign(detour=numbers)
    owners, starts, lengths = np.array(pieces).T
    return pd.concat([events[~cut], events.take(owners).assign(start_ns=starts, duration_ns=lengths)])


def _joined(numbers: Whole, others: Whole) -> Whole:
    """Return new numbers for the detours, such that each shares one with its counterpart in `others`."""
    from scipy import sparse

    links = sparse.coo_array((np.ones(len(numbers)), (numbers, others)), shape=(len(numbers),) * 2)
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][numbers], np.int64)
