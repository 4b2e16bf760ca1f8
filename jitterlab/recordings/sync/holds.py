"""Pair each taking of a mutex with its release."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.recordings.sync.calls import LOCKS, NONE, SEMAPHORE_WAITS, WAITS, Calls, Flags, Integers


class Holds(NamedTuple):
    """The times for which threads held mutexes, by mutex, thread and order. A wait ends one and begins the next.

    Only the outermost of a recursive mutex's count. A semaphore that is used as a mutex is one, and a mutex that one
    thread takes and another gives up is not.
    """

    mutex: Integers
    take: Integers  # the row that took it
    give: Integers  # the row that gave it up, or NONE


def mutex_of(calls: Calls) -> Integers:
    """Return each row's object, but for a wait its mutex."""
    return np.where(calls.are(*WAITS), calls.mutex, calls.object)


def holds_of(calls: Calls) -> tuple[Holds, Flags]:
    """Return the holds, and which rows are calls on their mutexes."""
    waits, refused, mutexes = calls.are(*WAITS), calls.ended("failed"), mutex_of(calls)
    gives = np.flatnonzero((calls.are("unlock", "sem-post") | waits) & ~refused)
    locked = calls.are(*LOCKS, *SEMAPHORE_WAITS) & calls.ended("ok", "owner-died")
    takes = np.flatnonzero(locked | waits & ~refused & ~calls.ended("unfinished"))
    rows = np.concatenate([gives, takes])
    order = np.lexsort((rows, mutexes[rows]))  # stable, so a wait gives before it takes
    rows, is_take = rows[order], order >= len(gives)
    mutex, thread = mutexes[rows], calls.thread[rows]
    begins = (np.diff(mutex, prepend=NONE - 1) != 0) | (np.diff(thread, prepend=NONE) != 0)
    depth = _depths(is_take, begins)
    before = np.where(begins, 0, np.roll(depth, 1))

    is_stray = ~is_take & (before == 0)
    in_time = np.lexsort((np.where(is_take, calls.end[rows], calls.start[rows]), mutex))
    is_held = (is_take & ~calls.are("read-lock")[rows])[in_time[:-1]] & (np.diff(mutex[in_time]) == 0)
    after_take = np.zeros(len(rows), bool)
    after_take[in_time[1:]] = is_held
    # Any other stray unlock is of a lock from before the recording began.
    counts = calls.are("sem-post", *SEMAPHORE_WAITS)[rows] & (is_stray | is_take & after_take)
    others = np.concatenate(
        [mutex[is_stray & after_take | counts], calls.object[calls.are("sem-init") & (calls.value != 1)], [NONE]]
    )

    outer = np.flatnonzero(np.where(is_take, depth == 1, before == 1) & ~np.isin(mutex, others))
    places = np.flatnonzero(is_take[outer])
    following = np.append(np.where(is_take[outer], NONE, rows[outer]), NONE)[places + 1]
    holds = Holds(mutex[outer[places]], rows[outer[places]], following)
    on_mutex = np.zeros(len(mutexes), bool)
    on_mutex[rows[~np.isin(mutex, others)]] = True
    return holds, on_mutex


def _depths(is_take: Flags, begins: Flags) -> Integers:
    """Count takes less gives from each beginning. The count never falls below zero."""
    run = np.cumsum(begins)
    level = pd.Series(np.where(is_take, 1, -1)).groupby(run).cumsum()
    return np.asarray(level - level.groupby(run).cummin().clip(upper=0), np.int64)


class Contention(NamedTuple):
    """The locks of a replay. For each row, the place in `groups` of those that it `takes` and `gives`, or NONE."""

    takes: Integers
    gives: Integers
    groups: list[range]


def contention_of(calls: Calls, holds: Holds) -> Contention:
    """Give a lock to each mutex that several threads use, unless they only read.

    A read-write lock becomes one lock for each reader, of which a writer takes all.
    """
    thread, reads = calls.thread[holds.take], calls.are("read-lock")[holds.take]
    group, groups, count = np.full(len(thread), NONE), list[range](), 0
    firsts = np.flatnonzero(np.diff(holds.mutex, prepend=NONE))
    for first, last in zip(firsts.tolist(), np.append(firsts, len(thread))[1:].tolist(), strict=True):
        own = slice(first, last)
        if thread[first] == thread[last - 1] or reads[own].all():
            continue
        readers = np.unique(thread[own][reads[own]])
        group[own] = len(groups) + reads[own] * (1 + np.searchsorted(readers, thread[own]))
        locks = range(count, count := count + max(len(readers), 1))
        groups += [locks, *(locks[place : place + 1] for place in range(len(readers)))]
    takes, gives = np.full((2, len(calls.start)), NONE)
    takes[holds.take], gives[holds.give[holds.give != NONE]] = group, group[holds.give != NONE]
    return Contention(takes, gives, groups)
