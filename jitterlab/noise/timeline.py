"""Each core's detours as one queue, and the compiled question: when does this work, begun now, end?

A core remembers only when its queue drains and, for each of a few lanes of sources, their next arrival.
Detours queue in order of arrival; of those that arrive together, the more frequent source goes first.
Work that ends at the instant when a detour arrives is not delayed by it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.noise.emitters import NEVER, Emitters, Hints, draw_delay, scan

MAX_LANES = 8
Times = NDArray[np.int64]
Accounts = NDArray[np.float64]  # stolen time by source; summed over a million ranks it may pass 64 bits


class Cursors(NamedTuple):
    """How far each core's timeline has been read."""

    upcoming: Times  # the earliest arrival not yet queued
    drained: Times  # when all that has been queued is over
    lanes: Times  # `upcoming` for each lane
    tied: NDArray[np.int32]  # emitters below this one have had their turn at `upcoming`
    hints: Hints

    @classmethod
    def allocate(cls, noise: Emitters, cores: int) -> "Cursors":
        """Make room for the cursors, which `rewind` then sets."""
        times, numbers = np.empty((2, cores), np.int64), np.full((2, cores), -1, np.int32)
        lanes = np.empty((cores, len(noise.lane_ends)), np.int64)
        return cls(times[0], times[1], lanes, numbers[0], numbers[1])


@inlined
def _first_emitter(noise: Emitters, lane: int) -> int:
    return noise.lane_ends[lane - 1] if lane else 0


@kernel
def rewind(noise: Emitters, cursors: Cursors, first_core: int, end_core: int) -> None:
    """Put cores' cursors at the start of the warm-up, which gives time zero its stationary backlog."""
    for core in range(first_core, end_core):
        upcoming = NEVER
        for lane in range(len(noise.lane_ends)):
            earliest = NEVER
            for emitter in range(_first_emitter(noise, lane), noise.lane_ends[lane]):
                earliest = min(
                    earliest, scan(noise, noise.detours[emitter], core, -noise.warm_up - 1, cursors.hints)[2]
                )
            cursors.lanes[core, lane] = earliest
            upcoming = min(upcoming, earliest)
        cursors.upcoming[core] = upcoming
        cursors.drained[core] = -noise.warm_up
        cursors.tied[core] = 0


@inlined
def _queue_next(noise: Emitters, cursors: Cursors, core: int) -> tuple[int, int]:
    """Queue a core's next detour, and return its length and account."""
    time, lanes = cursors.upcoming[core], cursors.lanes
    lane = 0
    while lanes[core, lane] != time:
        lane += 1
    duration, account, earliest, tied = 0, 0, NEVER, 0
    for emitter in range(_first_emitter(noise, lane), noise.lane_ends[lane]):
        length, its_account, following = scan(noise, noise.detours[emitter], core, time, cursors.hints)
        earliest = min(earliest, following)
        if length and emitter >= cursors.tied[core]:
            if not duration:
                duration, account = length, its_account
            elif not tied:
                earliest, tied = time, emitter
    lanes[core, lane] = earliest
    for other in range(lanes.shape[1]):
        earliest = min(earliest, lanes[core, other])
    cursors.upcoming[core] = earliest
    cursors.tied[core] = tied
    cursors.drained[core] = min(max(cursors.drained[core], time) + duration, NEVER)
    return duration, account


@inlined
def _stretch(noise: Emitters, cursors: Cursors, core: int, now: int, end: int, stolen: Accounts, until: int) -> int:
    """Return when work from `now` to `end` really ends, and add the detours between 0 and `until` to `stolen`."""
    while cursors.upcoming[core] < min(end, until):
        duration, account = _queue_next(noise, cursors, core)
        drained = cursors.drained[core]
        stolen[account] += max(0, min(drained, until) - max(drained - duration, 0))
        end = min(end + max(0, min(duration, drained - now)), NEVER)
    return end


@kernel
def stretch(
    noise: Emitters, cursors: Cursors, first_core: int, starts: Times, ends: Times, stolen: Accounts, until: int
) -> None:
    """For neighbouring cores, move the end of each one's work past the detours that it meets.

    A core's questions come in order: a start is never before its last end. Detours that arrive at `until`
    or later are left alone. Most work meets none, so cores are checked many at a time.
    """
    upcoming = cursors.upcoming[first_core:]
    for base in range(0, len(ends), 64):
        arrivals, planned, disturbed = upcoming[base : base + 64], ends[base : base + 64], 0
        for place in range(len(planned)):
            disturbed |= np.int64(arrivals[place] < planned[place]) << place  # type: ignore[assignment]
        while disturbed:
            at = base + trailing_zeros(disturbed)
            disturbed &= disturbed - 1
            ends[at] = _stretch(noise, cursors, first_core + at, starts[at], ends[at], stolen, until)


@inlined
def finish(noise: Emitters, cursors: Cursors, core: int, now: int, work: int, pair: Times, stolen: Accounts) -> int:
    """Return when one core's `work`, begun at `now`, ends. `pair` is room for two times."""
    if cursors.upcoming[core] >= now + work:
        return now + work
    pair[0], pair[1] = now, now + work
    stretch(noise, cursors, core, pair[:1], pair[1:], stolen, NEVER)
    return pair[1]  # type: ignore[no-any-return]


def settle(noise: Emitters, cursors: Cursors, first_core: int, end_core: int, end: int, stolen: Accounts) -> None:
    """Count the detours that fell on idle cores before the run's end."""
    for first in range(first_core, end_core, 2**14):
        times = np.full(min(2**14, end_core - first), end)
        stretch(noise, cursors, first, times, times.copy(), stolen, end)


@kernel
def _read_ahead(noise: Emitters, cursors: Cursors, core: int, rows: Times) -> None:
    for row in range(len(rows)):
        arrival, duration, account = cursors.upcoming[core], 0, 0
        if arrival < NEVER:
            duration, account = _queue_next(noise, cursors, core)
        end = cursors.drained[core] if arrival < NEVER else NEVER
        rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = arrival, end - duration, end, account


def detours_of(noise: Emitters, cursors: Cursors, core: int) -> Iterator[list[int]]:
    """Yield a core's queue as (arrival, begin, end, account), for slices that may be cut at any time."""
    batch = 4
    while True:
        rows = np.empty((batch, 4), np.int64)
        _read_ahead(noise, cursors, core, rows)
        yield from rows.tolist()
        batch = min(2 * batch, 32)  # larger ones, on every core, would crowd the host's caches


def queue_until(noise: Emitters, cursors: Cursors, core: int, end: int) -> Times:
    """Return the same rows as one array, up to the last detour that arrives before `end`."""
    batches: list[Times] = []
    while not batches or batches[-1][-1, 0] < end:
        batches.append(np.empty((1 << min(4 + len(batches), 16), 4), np.int64))
        _read_ahead(noise, cursors, core, batches[-1])
    rows = np.concatenate(batches)
    return rows[: np.searchsorted(rows[:, 0], end)]


@kernel
def _draw_delays(noise: Emitters, thread: int, first_phase: int, rows: Times) -> None:
    for row in range(len(rows)):
        for column in range(len(noise.delays)):
            delay: np.record = noise.delays[column]
            rows[row, column] = draw_delay(noise, delay, thread, first_phase + row)


def delays_of(noise: Emitters, thread: int) -> Iterator[list[int]]:
    """Yield a thread's delays for one phase after another, with a column for each delay source."""
    phase = 0
    while True:
        rows = np.empty((32, len(noise.delays)), np.int64)
        _draw_delays(noise, thread, phase, rows)
        yield from rows.tolist()
        phase += len(rows)
