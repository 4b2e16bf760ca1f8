"""Work out, from times alone, which call let which other call return.

Every dependency runs from the entry of one call to the later exit of another. So the dependencies and the threads'
own order have no cycle.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.sync.calls import (
    FUTEX_WAITS,
    JOINS,
    LOCKS,
    NONE,
    SEMAPHORE_WAITS,
    WAITS,
    Calls,
    Flags,
    Integers,
)
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.lock_words import on_lock_words
from jitterlab.recordings.sync.semaphores import posters


class Dependencies(NamedTuple):
    """For each row, other rows of other threads, or NONE."""

    releaser: Integers  # the call that last gave up the mutex which this one takes, or posted to its semaphore
    signaller: Integers  # the signal, broadcast, wake or cancel that ended its wait
    creator: Integers  # of a `start`: the create
    joined: Integers  # of a join: the exit
    last_arrival: Integers  # of a barrier: the call that opened it, which may be this one
    cause: Integers  # of a call that had to wait: whichever of those came last
    ready: Integers  # the time from which nothing kept it from returning
    held: Integers  # of a signalled wait: for how long after the signal other threads had its mutex
    kind: NDArray[np.int8]  # the jitter that it can have, as a position in SYNC_KINDS

    @property
    def waited(self) -> Flags:
        """Which calls had to wait for another thread."""
        return np.asarray(self.cause != NONE)


def dependencies_of(calls: Calls) -> Dependencies:
    """Find the dependencies of a program's calls."""
    mutexes = _MutexHistory(calls)
    takes_post = calls.are(*SEMAPHORE_WAITS)
    releasers = np.where(takes_post, posters(calls), mutexes.releasers())
    found = (releasers, _signallers(calls), _creators(calls), _joined(calls), _last_arrivals(calls))
    releaser, signaller, creator, joined, arrival = (_in_order(calls, rows) for rows in found)

    # A wait that timed out returned by the clock, whoever had its mutex last.
    for_mutex = np.where(calls.are(*LOCKS) | takes_post | (signaller != NONE), releaser, NONE)
    cause = np.full(len(calls.start), NONE)
    for rows in (signaller, for_mutex, creator, joined, arrival):
        cause = np.where((rows != NONE) & ((cause == NONE) | (calls.start[rows] > calls.start[cause])), rows, cause)
    # A call that began just before this one can take effect just after.
    slept = (calls.off > calls.queued) & (calls.end[cause] > calls.start)
    cause[~((calls.start[cause] >= calls.start) | slept | (signaller != NONE))] = NONE
    ready = np.where(cause == NONE, calls.start, np.maximum(calls.start[cause], calls.start))

    held = np.zeros(len(cause), np.int64)
    woken = np.flatnonzero((signaller != NONE) & calls.are(*WAITS))
    since = np.maximum(calls.start[signaller[woken]], calls.start[woken])
    held[woken] = mutexes.held_since(woken, since)

    kind = np.full(len(cause), NONE, np.int8)
    opens = (found[-1] == np.arange(len(cause))) & calls.ended("ok")
    posted = takes_post & (cause != NONE) & (cause == releaser)
    wakes = calls.are("futex-wake", "spin-release")
    unlocks = calls.are("unlock") | wakes & on_lock_words(calls, signaller)
    broadcasts = _wake_all(calls) & ~unlocks
    signals = (calls.are("signal", "sem-post") | wakes) & ~(unlocks | broadcasts)
    for name, rows in {
        "signal": signals,
        "broadcast": broadcasts | opens,
        "unlock": unlocks,
        "signal-wait": (signaller != NONE) & signals[signaller] | posted,
        "broadcast-wait": (signaller != NONE) & broadcasts[signaller] | (arrival != NONE),
        "lock-unlock": (signaller != NONE) & unlocks[signaller] | calls.are(*LOCKS) & (cause != NONE),
    }.items():
        kind[rows] = SYNC_KINDS.index(name)
    return Dependencies(releaser, signaller, creator, joined, found[-1], cause, ready, held, kind)


def _in_order(calls: Calls, rows: Integers) -> Integers:
    """Keep only dependencies on another thread's call that began before this one ended."""
    return np.where((rows != NONE) & (calls.thread[rows] != calls.thread) & (calls.start[rows] < calls.end), rows, NONE)


class _MutexHistory:
    """Each mutex's takings and releases, in order. Both are stamped while it is held, so the order is the true one."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        waits, refused = calls.are(*WAITS), calls.ended("failed")
        gives = np.flatnonzero((calls.are("unlock") | waits) & ~refused)
        locked = calls.are(*LOCKS) & calls.ended("ok", "owner-died")
        takes = np.flatnonzero(locked | waits & ~refused & ~calls.ended("unfinished"))
        rows = np.concatenate([takes, gives])
        mutex = np.where(waits, calls.mutex, calls.object)[rows]
        time = np.concatenate([calls.end[takes], calls.start[gives]])
        order = np.lexsort((time, mutex))
        self._rows, self._mutex, self._time, self._takes = rows[order], mutex[order], time[order], order < len(takes)

    def releasers(self) -> Integers:
        calls, rows = self._calls, self._rows
        found = np.full(len(calls.start), NONE)
        after = 1 + np.flatnonzero(self._takes[1:] & (self._mutex[1:] == self._mutex[:-1]))
        before = rows[after - 1]
        # A robust mutex that was taken twice running passed on as its owner ended.
        end_of_owner = calls.lasts[calls.position_of(calls.thread[before])]
        orphaned = np.where(calls.ended("owner-died")[rows[after]], end_of_owner, NONE)
        found[rows[after]] = np.where(self._takes[after - 1], orphaned, before)
        # Readers that one unlock let in follow each other in the history.
        readers = after[calls.are("read-lock")[rows[after]]]
        given = np.maximum.accumulate(np.where(self._takes, 0, np.arange(len(rows))))[readers]
        found[rows[readers]] = np.where(
            ~self._takes[given] & (self._mutex[given] == self._mutex[readers]), rows[given], NONE
        )
        return found

    def held_since(self, waits: Integers, since: Integers) -> Integers:
        """Return for how long others held the mutex of each wait, from `since` until the wait took it back."""
        if not len(waits):
            return np.zeros(0, np.int64)
        free = ~self._takes[:-1] & self._takes[1:]
        free_until = np.append(0, np.cumsum(np.diff(self._time) * free))
        place = np.zeros((2, len(self._calls.start)), np.int64)
        place[self._takes.astype(int), self._rows] = np.arange(len(self._rows))
        low, taken = place[0, waits], place[1, waits]
        high = taken.copy()
        while (searching := high - low > 1).any():  # for the last event up to `since`
            middle = (low + high) // 2
            early = self._time[middle] <= since
            low, high = np.where(searching & early, middle, low), np.where(searching & ~early, middle, high)
        free_before = free_until[low] + (since - self._time[low]) * np.append(free, False)[low]
        whole = self._time[taken] - since
        return np.asarray((whole - (free_until[taken] - free_before)).clip(0, whole))


def _wake_all(calls: Calls) -> Flags:
    return calls.are("broadcast", "spin-release", "omp-notify") | calls.are("futex-wake") & (calls.value > 1)


def _signallers(calls: Calls) -> Integers:
    returned, broadcasts = calls.ended("ok"), _wake_all(calls)
    found = calls.latest(calls.are("spin", "omp-wait") & returned, calls.are("spin-release", "omp-notify"))
    woke_some = calls.are("futex-wake") & ((calls.parties > 0) | calls.ended("unfinished"))
    signals = calls.by_object(calls.are("signal", "broadcast") | woke_some, calls.start)
    for condition, waits in calls.by_object(calls.are(*WAITS, *FUTEX_WAITS) & returned, calls.end).items():
        if (own := signals.get(condition)) is not None:
            places = _match(calls, waits, own, broadcasts[own].tolist())
            found[waits] = np.where(places == NONE, NONE, own[places])
    cancels = calls.by_object(calls.are("cancel"), calls.start)
    for row in np.flatnonzero(calls.ended("cancelled")):
        found[row] = cancels.get(int(calls.thread[row]), [NONE])[0]
    return found


def _match(calls: Calls, waits: Integers, signals: Integers, for_all: list[bool]) -> Integers:
    """Give each wait, in order of return, the earliest signal in its time that has woken nobody else."""
    starts, ends = calls.start[signals].tolist(), calls.end[signals].tolist()
    unused = list(range(len(starts) + 1))  # leads to the next signal that is still to be had
    places = []
    for began, ended in zip(calls.start[waits].tolist(), calls.end[waits].tolist(), strict=True):
        first = place = bisect_left(starts, began)
        while unused[place] != place:
            unused[place] = unused[unused[place]]
            place = unused[place]
        if place == len(starts) or starts[place] >= ended:
            # Sent without the mutex, a signal can begin before the wait and still reach it.
            under_way = first > 0 and unused[first - 1] == first - 1 and ends[first - 1] > began
            place = first - 1 if under_way else NONE
        if place != NONE and not for_all[place]:
            unused[place] = place + 1
        places.append(place)
    return np.array(places, np.int64)


def _creators(calls: Calls) -> Integers:
    found = np.full(len(calls.start), NONE)
    creates = np.flatnonzero(calls.are("create"))
    children = calls.position_of(calls.object[creates])
    found[calls.firsts[children[children != NONE]]] = creates[children != NONE]
    return np.where(calls.are("start"), found, NONE)


def _joined(calls: Calls) -> Integers:
    found = np.full(len(calls.start), NONE)
    joins = np.flatnonzero(calls.are(*JOINS) & calls.ended("ok"))
    threads = calls.position_of(calls.object[joins])
    last = calls.lasts[threads]
    found[joins] = np.where((threads != NONE) & calls.are("exit")[last], last, NONE)
    return found


def _last_arrivals(calls: Calls) -> Integers:
    """Split each barrier's calls into rounds. One is complete with its parties, or once a member has left."""
    found = np.full(len(calls.start), NONE)
    returned = calls.ended("ok")
    for rows in calls.by_object(calls.are("barrier") & calls.ended("ok", "unfinished"), calls.start).values():
        leaving = np.where(returned[rows], calls.end[rows], np.iinfo(np.int64).max)
        firsts: list[int] = []
        parties, first_leaving = 0, -1
        arrivals = zip(calls.start[rows].tolist(), leaving.tolist(), calls.parties[rows].tolist(), strict=True)
        for place, (start, end, stated) in enumerate(arrivals):
            if start >= first_leaving or place - firsts[-1] == parties:
                firsts.append(place)
                parties, first_leaving = stated, end
            elif end < first_leaving:
                first_leaving = end
        sizes = np.diff(firsts, append=len(rows))
        found[rows] = np.repeat(rows[np.cumsum(sizes) - 1], sizes)
    return found
