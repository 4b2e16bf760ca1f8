"""Find where a thread only passes time until others are ready: timers, monitors, and loops that try again.

How often it goes round there is an accident of the recording's speed. A thread whose sleeps pace real work is not
stopped by others, and keeps them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import JOINS, LOCKS, NONE, Flags, Integers
from jitterlab.recordings.sync.program import RecordedProgram

_FEWEST_TICKS = 3
_MOST_WORK = 0.25  # beside the time asleep
_WORK_OF_A_TRY_NS = 1000
_RARELY = 0.25  # of its ticks


class Idling(NamedTuple):
    """From the entry of the row `first` to that of `last`, sleeps and work last only `until` some rows are entered."""

    first: int
    last: int
    until: tuple[int, ...]
    is_woken: bool  # else it sleeps out the sleep that it is in


class Timers:
    """A program's sleeps. The `threads` that do little but sleep may be timers."""

    def __init__(self, program: RecordedProgram) -> None:
        self._program = program
        self._calls = calls = program.calls
        before, within = program.asleep
        self._timed = (within > 0) & (calls.are("sleep") | calls.ended("late"))
        self._ticks = self._timed + np.where(before > 0, calls.sleeps.clip(1), 0)
        self._slept = before + within * self._timed
        self._work = program.rough_work
        slept, work = (np.add.reduceat(each, calls.firsts) for each in (self._slept, self._work))
        is_timer = self._tick(np.ones(len(before), bool)) & (work < _MOST_WORK * slept)
        self.threads = set(calls.thread[calls.firsts[is_timer]].tolist())

    def _tick(self, counted: Flags) -> Flags:
        """Tell which threads tick. One that another's exit ended cannot have held the run up, so less will do."""
        calls = self._calls
        ticks, timed, slept, work = (
            np.add.reduceat(each, calls.firsts)
            for each in (self._ticks * counted, 1 * (self._timed & counted), self._slept * counted, self._work)
        )
        survives = calls.ended("unfinished")[calls.lasts]
        is_regular, is_light = ticks >= _FEWEST_TICKS, work < _MOST_WORK * slept
        in_background = (timed >= _FEWEST_TICKS) & (_MOST_WORK * work < slept) & ~survives[0]
        return np.asarray(is_regular & is_light | survives & (in_background | (timed > 0) & is_light))

    def idling(self, rows: Integers, needs: Integers) -> tuple[list[Idling], Flags]:
        """Given the sorted `rows` that wait for other rows, return the idling, and which `needs` are accidents."""
        calls, retries = self._calls, list(self._retries(rows, needs))
        counted, is_accident = np.ones(len(calls.start), bool), np.zeros(len(needs), bool)
        for each in retries:
            counted[each.first : each.last] = False
        ticking, firsts, lasts = self._tick(counted), calls.firsts, calls.lasts
        stopped, by_futex = {}, calls.are("futex-wake")[needs]
        for first, last in zip(firsts[ticking].tolist(), lasts[ticking].tolist(), strict=True):
            if idling := self._until_stopped(first, last, lasts[~ticking]):
                stopped[int(calls.thread[first])] = idling
                own = (needs >= first) & (needs < idling.last)
                if by_futex[own].all() and self._only_assists(first, last, len(np.unique(needs[own]))):
                    is_accident |= own
        return [*stopped.values(), *(each for each in retries if calls.thread[each.first] not in stopped)], is_accident

    def _retries(self, rows: Integers, needs: Integers) -> Iterator[Idling]:
        """Yield the runs of refused or timed-out calls on an object that end in one that succeeds."""
        calls = self._calls
        failed = calls.ended("busy", "late") & ~self._program.spins
        tries = np.flatnonzero((failed | calls.ended("ok", "cancelled")) & np.isin(calls.object, calls.object[failed]))
        tries = tries[~calls.are("create", "cancel", "unlock", "signal", "broadcast", "futex-wake")[tries]]
        on = 2 * calls.object + calls.are(*JOINS)  # threads are numbered apart from other objects
        tries = tries[np.argsort(on[tries], kind="stable")]
        # A call that needed another thread shows that the work after it is real.
        since = np.searchsorted(rows, tries)
        goes_on = failed[tries[:-1]] & (np.diff(on[tries]) == 0) & (np.diff(calls.thread[tries]) == 0)
        goes_on &= np.diff(since) == 0
        bounds = np.flatnonzero(np.diff(goes_on, prepend=False, append=False)).reshape(-1, 2)
        bounds = bounds[~failed[tries[bounds[:, 1]]]]
        slept, work = np.append(0, np.cumsum(self._slept)), np.append(0, np.cumsum(self._work))
        is_lock, joined, reached = calls.are(*LOCKS), self._program.dependencies.joined, 0
        for begin, end in bounds[np.argsort(tries[bounds[:, 0]])].tolist():
            first, last = tries[[begin, end]].tolist()
            until = needs[slice(*np.searchsorted(rows, [last, last + 1]))].tolist()
            until += [int(joined[last])] * int(joined[last] != NONE)
            asleep, busy = slept[last] - slept[first], work[last] - work[first + 1]
            is_idle = busy <= _MOST_WORK * asleep + _WORK_OF_A_TRY_NS * (end - begin)
            if first >= reached and is_idle and (until or is_lock[last]) and (asleep or end - begin >= _FEWEST_TICKS):
                reached = last
                yield Idling(first, last, tuple(until), True)

    def _until_stopped(self, first: int, last: int, ends_of_workers: Integers) -> Idling | None:
        """See whether a thread's ticks end with the process, as it is joined, or within a tick of the last worker."""
        calls, found = self._calls, self._program.dependencies
        ticks = first + np.flatnonzero(self._ticks[first : last + 1])
        final = int(ticks[-1])
        period = int((calls.end[final] - calls.start[ticks[0]] + calls.gap[ticks[0]]) / self._ticks[ticks].sum())
        if self._timed[final]:
            began, woke = int(calls.start[final]), int(calls.end[final])
        else:
            began, woke = int(calls.start[final]) - period, int(calls.start[final])
        after = min(final + 1, last)
        is_woken = not calls.are("sleep")[final]

        survives = calls.ended("unfinished")
        ends = np.union1d(ends_of_workers, calls.lasts[~survives[calls.lasts]])
        if survives[last] and calls.end[ends].max(initial=0) >= began:
            return Idling(first, last, tuple(ends.tolist()), True)
        for join in np.flatnonzero(found.joined == last).tolist():
            if began - period // 2 <= calls.start[join] <= woke + period:
                return Idling(first, after, (join,), is_woken)
        exits = ends_of_workers[found.creator[calls.firsts[calls.position_of(calls.thread[ends_of_workers])]] != NONE]
        exits = exits[~calls.ended("unfinished")[exits]]
        if len(exits) and began - period // 2 <= calls.start[exits].max() < woke:
            return Idling(first, after, tuple(exits.tolist()), is_woken)
        return None

    def _only_assists(self, first: int, last: int, wake_ups: int) -> bool:
        """Tell whether a timer seldom wakes others and they are busy without it, as with Go's monitor."""
        calls, own = self._calls, slice(first, last + 1)
        awake = calls.gap - self._program.asleep[0]
        others_are_busy = 2 * (awake.sum() - awake[own].sum()) > calls.end[last] - calls.start[first]
        is_light = int(calls.thread[first]) in self.threads
        return bool(is_light and wake_ups < _RARELY * self._ticks[own].sum() and others_are_busy)
