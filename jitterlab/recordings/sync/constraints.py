"""What any run of a recorded program must keep to, as against what this run happened to do.

Each need is of a call that began before the needing one returned, and each barrier's parties all arrived before any
left. So these and the threads' own order have no cycle.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.recordings.sync import barriers
from jitterlab.recordings.sync.calls import FUTEX_WAITS, NONE, SEMAPHORE_WAITS, WAITS, Calls, Flags, Integers
from jitterlab.recordings.sync.conditions import Edges, is_ambiguous, needs_of, turns_of
from jitterlab.recordings.sync.holds import Contention, Holds, contention_of, holds_of
from jitterlab.recordings.sync.kinds import BROADCAST
from jitterlab.recordings.sync.lock_words import on_lock_words
from jitterlab.recordings.sync.monitors import monitors_of
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.recordings.sync.timers import Idling, Timers


class Constraints(NamedTuple):
    """Beside these, a thread starts after its create, and a join returns after the thread's end."""

    rows: Integers  # in order, each as often as it has needs
    needs: Integers  # for each, a row of another thread that must have been entered before it returns
    round: Integers  # for each row at a barrier, the row that opened it in the recording, or NONE
    contention: Contention
    idling: list[Idling]
    on_lock: Flags  # the calls that wait, if at all, only as a lock's holders happen to make them
    is_guess: Flags  # for each of `rows`: it may need less
    dropped: Integers  # pairs of a row and a need that are left out as accidents, but may be none


def constraints_of(program: RecordedProgram) -> Constraints:
    """Work out a program's constraints."""
    calls, found = program.calls, program.dependencies
    holds, on_mutex = holds_of(calls)
    contention, timers = contention_of(calls, holds), Timers(program)
    on_word = on_lock_words(calls, found.signaller)

    monitors = list(monitors_of(calls, holds))
    candidates = list(barriers.of_words(calls, found.signaller, found.kind == BROADCAST))
    candidates += (each for monitor in monitors for each in barriers.of_monitor(calls, monitor))
    built, rounds = barriers.barriers_among(calls, candidates, found.last_arrival), found.last_arrival.copy()
    for barrier in built:
        _add_rounds(calls, barrier, rounds)
    _let_go_at_barriers(holds, rounds, contention)

    # A monitor explains why a wait went on, whichever signal it was that woke it.
    is_explained, objects = np.zeros(len(calls.start), bool), {each.object for each in built}
    of_monitors = [np.array(needs_of(each, objects, calls.start, timers.threads), np.int64) for each in monitors]
    # On one CPU, a master's workers take turns too.
    turns: Edges = []
    chance_turns: Edges = []
    for edges, threads in (each for monitor in monitors for each in turns_of(monitor, objects, calls.start)):
        (turns if program.cores > 1 or threads == 2 else chance_turns).extend(edges)
    for monitor in monitors:
        is_explained[[each.take for each in monitor.visits if each.woken_from not in (NONE, each.waits_on)]] = True
    is_explained &= ~(calls.ended("cancelled") | np.isin(calls.object, [*objects]))

    # A futex wait that found its word changed needed the change as much as one that slept.
    changed = calls.latest(calls.are(*FUTEX_WAITS) & calls.ended("busy") & ~on_word, calls.are("futex-wake"))
    creator = np.where(
        found.joined == NONE, NONE, found.creator[calls.firsts[calls.position_of(calls.thread[found.joined])]]
    )
    single = (
        np.where(is_explained | on_word | (rounds != NONE), NONE, found.signaller),
        np.where(on_mutex & ~calls.ended("owner-died"), NONE, found.releaser),
        changed,
        creator,
    )
    pairs = [np.stack([rows := np.flatnonzero(each != NONE), each[rows]], axis=1) for each in single]
    pairs += [edges.reshape(-1, 2) for edges in (*of_monitors, np.array(turns, np.int64))]
    rows, needs = np.concatenate([*pairs, *_notifications(calls)]).T
    is_sound = (needs != NONE) & (calls.thread[needs] != calls.thread[rows]) & (calls.start[needs] < calls.end[rows])
    rows, needs = np.divmod(np.unique((rows * len(rounds) + needs)[is_sound]), len(rounds))

    idling, is_accident = timers.idling(rows, needs)
    on_lock = on_word & ~calls.ended("late") | (contention.takes != NONE) & ~calls.are(*WAITS)
    is_guess = _share_posts(calls)
    for monitor in monitors:
        if is_ambiguous(monitor, objects):
            is_guess[[each.take for each in monitor.visits if each.take != NONE]] = True
    dropped = np.concatenate(
        [np.stack([rows, needs], axis=1)[is_accident], np.array(chance_turns, np.int64).reshape(-1, 2)]
    )
    rows, needs = rows[~is_accident], needs[~is_accident]
    return Constraints(rows, needs, rounds, contention, idling, on_lock, is_guess[rows], dropped)


def _share_posts(calls: Calls) -> Flags:
    """Tell which rows wait on a semaphore that several threads post to and several wait on. Any post would do."""
    waits = calls.are(*SEMAPHORE_WAITS)
    for rows in (np.flatnonzero(waits), np.flatnonzero(calls.are("sem-post"))):
        threads = pd.Series(calls.thread[rows]).groupby(calls.object[rows]).nunique()
        waits &= np.isin(calls.object, threads.index[threads > 1])
    return waits


def _add_rounds(calls: Calls, barrier: barriers.Candidate, rounds: Integers) -> None:
    unfinished = calls.ended("unfinished")
    for *waits, opener in barrier.rounds:
        rows, opened = np.array(waits, np.int64), calls.start[opener]
        rows = rows[(calls.start[rows] < opened) & ((calls.end[rows] > opened) | unfinished[rows])]
        if len(rows):
            rounds[rows] = rounds[opener] = opener


def _let_go_at_barriers(holds: Holds, rounds: Integers, contention: Contention) -> None:
    """An opener that holds the barrier's mutex may have to wait in a replay, as the others did: without it."""
    openers = np.flatnonzero(rounds == np.arange(len(rounds)))
    takes = np.sort(holds.take)
    if len(takes):
        hold = np.argsort(holds.take)[(np.searchsorted(takes, openers) - 1).clip(0)]
        waiters = np.zeros(len(rounds), np.int64)  # a row of each round that gave up a lock
        gave = np.flatnonzero((rounds != NONE) & (contention.gives != NONE))
        waiters[rounds[gave]] = gave
        group = contention.takes[holds.take[hold]]
        within = (
            (holds.take[hold] < openers) & (holds.give[hold] > openers) & (contention.gives[waiters[openers]] == group)
        )
        contention.takes[openers[within]] = contention.gives[openers[within]] = group[within]


def _notifications(calls: Calls) -> Iterator[Integers]:
    """An OpenMP wait needs each other thread's latest notification."""
    notes, waits = np.flatnonzero(calls.are("omp-notify")), np.flatnonzero(calls.are("omp-wait") & calls.ended("ok"))
    waits = waits[np.argsort(calls.object[waits], kind="stable")]
    objects = calls.object[waits]
    for own in np.split(notes, np.flatnonzero(np.diff(calls.thread[notes])) + 1):
        asking = waits[np.isin(objects, calls.object[own])]
        needs = calls.latest_of(asking, own)
        is_new = (np.diff(needs, prepend=NONE) != 0) | (np.diff(calls.thread[asking], prepend=NONE) != 0)
        yield np.stack([asking[is_new], needs[is_new]], axis=1)
