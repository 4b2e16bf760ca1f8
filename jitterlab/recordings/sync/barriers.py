"""Find the barriers that a program has built for itself, from a condition, a futex or a spin word.

A master that hands out work makes the same calls as the last thread at a barrier. What tells them apart is that a
barrier is opened now by one of its parties and now by another, and that all its parties run the same code.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import FUTEX_WAITS, NONE, Calls, Flags, Integers
from jitterlab.recordings.sync.monitors import Monitor

Round = list[int]  # the calls in which its parties waited, and last the one that woke them


class Candidate(NamedTuple):
    """An `object` whose calls are those of a barrier."""

    object: int
    rounds: list[Round]
    is_alone: bool  # its mutex, if it has one, serves nothing else
    mutex: int = NONE
    sites: frozenset[int] = frozenset()  # where the openers took that in the code, if a waiter did so too each time


def of_monitor(calls: Calls, monitor: Monitor) -> Iterator[Candidate]:
    """Yield the conditions on which the same number of threads wait each time, and all go on after one signal."""
    waited_on = {visit.waits_on for visit in monitor.visits}
    for condition in monitor.conditions:
        if condition in waited_on and (candidate := _of_condition(calls, monitor, condition)):
            yield candidate


def _of_condition(calls: Calls, monitor: Monitor, condition: int) -> Candidate | None:
    rounds: list[Round] = []
    waiting: dict[int, int] = {}
    sites: defaultdict[int, int] = defaultdict(int)
    is_alone, shared = True, set()
    for thread, _, take, give, woken_from, waits_on, signals in monitor.visits:
        is_woken = woken_from == condition
        if is_woken and thread not in waiting:
            if waits_on == condition:  # the signal was not for it
                return None
            continue
        if not is_woken:
            sites[thread] = int(calls.value[take])
        if waits_on == condition and condition not in signals:
            waiting[thread] = give
        elif condition in signals and take != NONE and waits_on != condition:
            waiting.pop(thread, None)
            shared.add(sites[thread] if sites[thread] in map(sites.get, waiting) else 0)
            rounds.append([*waiting.values(), signals[condition]])
            waiting = {}
        elif is_woken or condition in signals:
            return None
        else:
            is_alone = False
    # Some of the first round may have arrived before the recording began.
    sizes = [len(each) for each in rounds]
    if not sizes or sizes[-1] < 2 or sizes[0] > sizes[-1] or len(set(sizes[1:])) > 1:
        return None
    return Candidate(condition, rounds, is_alone, monitor.mutex, frozenset(() if 0 in shared else shared))


def of_words(calls: Calls, signaller: Integers, broadcasts: Flags) -> Iterator[Candidate]:
    """Yield the futexes and spin words whose broadcasts mostly end the same number of waits.

    A thread that finds the barrier open before it sleeps or spins makes no call, so a round can lack some parties.
    """
    waits = calls.are(*FUTEX_WAITS, "spin") & (signaller != NONE) & broadcasts[signaller]
    wakes = Counter(calls.object[calls.are("futex-wake", "spin-release")].tolist())
    for word, rows in calls.by_object(waits, signaller).items():
        openers, firsts, sizes = np.unique(signaller[rows], return_index=True, return_counts=True)
        if 2 * np.count_nonzero(2 * sizes > sizes.max()) > wakes[word]:
            waiters = np.split(rows, firsts[1:])
            rounds = [[*own.tolist(), opener] for own, opener in zip(waiters, openers.tolist(), strict=True)]
            yield Candidate(word, rounds, True)


def barriers_among(calls: Calls, candidates: Iterable[Candidate], last_arrival: Integers) -> list[Candidate]:
    """Return the candidates that are shown to be barriers. Threads that meet at one are taken to meet at another."""
    arrivals = np.flatnonzero(last_arrival != NONE)
    known: defaultdict[int, set[int]] = defaultdict(set)
    for opener, thread in zip(last_arrival[arrivals].tolist(), calls.thread[arrivals].tolist(), strict=True):
        known[opener].add(thread)
    teams = {frozenset(threads) for threads in known.values()}

    openers: dict[frozenset[int], int] = {}
    meetings = [(each, [calls.thread[own].tolist() for own in each.rounds]) for each in candidates]
    for threads in (threads for each, rounds in meetings if each.is_alone for threads in rounds):
        if openers.setdefault(frozenset(threads), threads[-1]) != threads[-1]:
            teams.add(frozenset(threads))
    # Code that locks other mutexes too is a wrapper, through which a master and its workers would both go.
    elsewhere = calls.are("lock") & ~np.isin(calls.object, [each.mutex for each, _ in meetings])
    wrappers = set(np.unique(calls.value[elsewhere]).tolist())

    def is_barrier(candidate: Candidate, rounds: list[list[int]]) -> bool:
        if {threads[-1] for threads in rounds} & {thread for threads in rounds for thread in threads[:-1]}:
            return True
        # Two threads that wake each other in turn are as likely a producer and a consumer.
        of_a_team = len(rounds[-1]) > 2 and frozenset(rounds[-1]) in teams
        has_own_code = bool(candidate.sites) and wrappers.isdisjoint(candidate.sites)
        return candidate.is_alone and (has_own_code or of_a_team)

    return [candidate for candidate, rounds in meetings if is_barrier(candidate, rounds)]
