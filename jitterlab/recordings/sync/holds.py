"""Pair each taking of a mutex with its release."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.recordings.sync.calls import LOCKS, NONE, SEMAPHORE_WAITS, WAITS, Calls, Flags, Integers


class Holds(NamedTuple):
    """The times for which threads held mutexes, by mutex, thread and order. A wait ends one and begins the next.

    Only the outermost of a recursive mutex's count. A semaphore is a mutex with some `permits` if each thread posts
    what it took, and a mutex that one thread takes and another gives up is none.
    """

    mutex: Integers
    take: Integers  # the row that took it
    give: Integers  # the row that gave it up, or NONE
    permits: Integers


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
    on_semaphore = calls.are("sem-post", *SEMAPHORE_WAITS)[rows]
    counted = in_time[on_semaphore[in_time]]
    permits = _permits(calls, mutex[counted], is_take[counted])
    # Any other stray unlock is of a lock from before the recording began.
    signals = is_stray & after_take | on_semaphore & (is_stray | (depth > 1))
    others = np.concatenate([mutex[signals], permits.index[permits == 0].to_numpy(), [NONE]])

    outer = np.flatnonzero(np.where(is_take, depth == 1, before == 1) & ~np.isin(mutex, others))
    places = np.flatnonzero(is_take[outer])
    following = np.append(np.where(is_take[outer], NONE, rows[outer]), NONE)[places + 1]
    held = mutex[outer[places]]
    holds = Holds(held, rows[outer[places]], following, np.asarray(permits.reindex(held, fill_value=1), np.int64))
    on_mutex = np.zeros(len(mutexes), bool)
    on_mutex[rows[~np.isin(mutex, others)]] = True
    return holds, on_mutex


def _permits(calls: Calls, semaphore: Integers, is_take: Flags) -> "pd.Series[int]":
    """Return each semaphore's first value, or else the most that were taken at once. It is 0 if they disagree."""
    taken = pd.Series(_depths(is_take, np.diff(semaphore, prepend=NONE - 1) != 0)).groupby(semaphore).max()
    inits = calls.are("sem-init")
    values = pd.Series(calls.value[inits]).groupby(calls.object[inits])
    stated = values.max().where(values.max() == values.min(), 0).reindex(taken.index).fillna(taken)
    return stated.where(stated >= taken, 0).astype(np.int64)


def _depths(is_take: Flags, begins: Flags) -> Integers:
    """Count takes less gives from each beginning. The count never falls below zero."""
    run = np.cumsum(begins)
    level = pd.Series(np.where(is_take, 1, -1)).groupby(run).cumsum()
    return np.asarray(level - level.groupby(run).cummin().clip(upper=0), np.int64)


class Claim(NamedTuple):
    """Some of a lock's permits."""

    lock: int
    permits: int
    out_of: int


class Contention(NamedTuple):
    """The locks of a replay. For each row, the place in `claims` of what it `takes` and `gives`, or NONE."""

    takes: Integers
    gives: Integers
    claims: list[Claim]


def contention_of(calls: Calls, holds: Holds) -> Contention:
    """Give a lock to each mutex that has more users than permits, unless they only read.

    A read-write lock has a permit for each reader, and a writer takes them all.
    """
    thread, reads = calls.thread[holds.take], calls.are("read-lock")[holds.take]
    claim, claims = np.full(len(thread), NONE), list[Claim]()
    firsts = np.flatnonzero(np.diff(holds.mutex, prepend=NONE))
    for first, last in zip(firsts.tolist(), np.append(firsts, len(thread))[1:].tolist(), strict=True):
        own, lock, permits = slice(first, last), len(claims), int(holds.permits[first])
        if np.count_nonzero(np.diff(thread[own])) < permits or reads[own].all():
            continue
        readers = len(np.unique(thread[own][reads[own]]))
        claim[own] = lock + reads[own]
        claims += [Claim(lock, readers, readers), Claim(lock, 1, readers)] if readers else [Claim(lock, 1, permits)]
    takes, gives = np.full((2, len(calls.start)), NONE)
    takes[holds.take], gives[holds.give[holds.give != NONE]] = claim, claim[holds.give != NONE]
    return Contention(takes, gives, claims)
