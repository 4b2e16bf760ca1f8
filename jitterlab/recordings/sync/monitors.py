"""Gather, for each mutex that guards condition variables, what its holders did with them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import NONE, WAITS, Calls, Flags, Integers
from jitterlab.recordings.sync.holds import Holds

_MOST_NESTED = 4  # holds that are searched for the one around a signal
_MOST_OF_ONE_OBJECT = 4  # conditions; a mutex with more is one of an array that many objects share
_NO_SIGNALS: Mapping[int, int] = {}


class Visit(NamedTuple):
    """One hold of the mutex. A signal that is sent apart from any is a visit without a `take`."""

    thread: int
    time: int
    take: int
    give: int
    woken_from: int  # the condition of the wait with which it begins, or NONE
    waits_on: int  # that of the wait with which it ends
    signals: Mapping[int, int]  # by condition, the row of a signal within it or straight after it


class Monitor(NamedTuple):
    """A `mutex`, its `conditions`, and its `visits` in order."""

    mutex: int
    conditions: list[int]
    visits: list[Visit]

    @property
    def is_shared(self) -> bool:
        """Whether it guards many objects, so that a visit could be to any."""
        return len(self.conditions) > _MOST_OF_ONE_OBJECT


def monitors_of(calls: Calls, holds: Holds) -> Iterator[Monitor]:
    """Yield the monitors that have signals."""
    signals = np.flatnonzero(calls.are("signal", "broadcast") & ~calls.ended("failed"))
    if not len(signals) or not len(holds.take):
        return
    waits = np.append(calls.are(*WAITS), False)
    condition = np.where(waits, np.append(calls.object, NONE), NONE)
    woken_from, waits_on = condition[holds.take], condition[holds.give]
    guard = dict(zip(waits_on[waits_on != NONE].tolist(), holds.mutex[waits_on != NONE].tolist(), strict=True))
    guards = np.array([guard.get(each, NONE) for each in calls.object[signals].tolist()])
    around = _holds_around(calls, holds, signals, guards)
    guards = np.where(around == NONE, guards, holds.mutex[around])

    sent: dict[int, list[tuple[int, int, int]]] = {}
    for mutex, *signal in zip(
        *(each.tolist() for each in (guards, around, calls.object[signals], signals)), strict=True
    ):
        sent.setdefault(mutex, []).append((signal[0], signal[1], signal[2]))
    sent.pop(NONE, None)
    shared = [mutex for mutex, own in sent.items() if len({on for _, on, _ in own}) > _MOST_OF_ONE_OBJECT]
    counts = ~_passers(calls, holds, shared, waits_on != NONE)
    counts[around[around != NONE]] = True
    columns = (calls.thread[holds.take], calls.end[holds.take], holds.take, holds.give, woken_from, waits_on)
    for mutex, own in sent.items():
        first, last = np.searchsorted(holds.mutex, [mutex, mutex + 1]).tolist()
        places = first + np.flatnonzero(counts[first:last])
        within, visits = dict.fromkeys(places.tolist(), _NO_SIGNALS), []
        for hold, on, row in own:
            if hold == NONE or on in within[hold]:
                visits.append(Visit(int(calls.thread[row]), int(calls.start[row]), NONE, row, NONE, NONE, {on: row}))
            else:
                within[hold] = {**within[hold], on: row}
        visits += map(Visit._make, zip(*(each[places].tolist() for each in columns), within.values(), strict=True))
        yield Monitor(mutex, sorted({on for _, on, _ in own}), sorted(visits, key=lambda visit: visit.time))


def _passers(calls: Calls, holds: Holds, shared: list[int], waits: Flags) -> Flags:
    """Tell which holds check no condition: those from code that locks `shared` mutexes, and never waits on any."""
    site = np.where(calls.are("lock")[holds.take], calls.value[holds.take], 0)
    return np.isin(site, np.setdiff1d(site[np.isin(holds.mutex, shared)], np.append(site[waits], 0)))


def _holds_around(calls: Calls, holds: Holds, signals: Integers, guards: Integers) -> Integers:
    """Return the hold that each signal is in, or else comes straight after. It is of the signal's guard, if known."""
    by_row, found = np.argsort(holds.take), np.full(len(signals), NONE)
    latest = np.searchsorted(holds.take[by_row], signals) - 1
    other_calls = np.cumsum(~calls.are("signal", "broadcast", "unlock"))
    for is_within in (True, False):
        for back in range(_MOST_NESTED):
            hold = by_row[(latest - back).clip(0)]
            fits = (latest >= back) & (calls.thread[holds.take[hold]] == calls.thread[signals])
            fits &= (guards == NONE) | (guards == holds.mutex[hold])
            give = holds.give[hold]
            fits &= (give == NONE) | (give > signals) if is_within else other_calls[give] == other_calls[signals]
            found = np.where(fits & (found == NONE), hold, found)
    return found
