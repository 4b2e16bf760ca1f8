"""Tell how far the time of a replay rests on dependencies that the recording leaves in doubt.

No run beats its longest chain of dependencies, nor its work shared evenly among the cores. That bound takes no
simulation, and is found with the doubtful dependencies and without them.
"""

from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import NONE, Integers
from jitterlab.recordings.sync.constraints import Constraints
from jitterlab.recordings.sync.program import RecordedProgram


class Doubts(NamedTuple):
    """A program's `work`, the `cores` that it had, and its longest chains. Methods return a ratio of two bounds."""

    work: int
    cores: int
    kept: int
    sure: int
    with_dropped: int
    as_recorded: int

    def _ratio(self, longer: int, shorter: int, cores: int) -> float:
        return max(longer, self.work / cores, 1) / max(shorter, self.work / cores, 1)

    def too_long(self, cores: int) -> float:
        """By how much guesses lengthen a replay."""
        return self._ratio(self.kept, self.sure, cores)

    def too_short(self, cores: int) -> float:
        """By how much a replay would grow with the needs that it drops, or on the recorded CPUs with every wake-up."""
        as_recorded = self._ratio(self.as_recorded, self.kept, min(cores, self.cores))
        return max(self._ratio(self.with_dropped, self.kept, cores), as_recorded)


def doubts_of(program: RecordedProgram, constraints: Constraints) -> Doubts:
    """Find the longest chains."""
    rows, needs, is_guess = constraints.rows, constraints.needs, constraints.is_guess
    kept = longest_chain(program, constraints, rows, needs)

    def chain_with(more_rows: Integers, more_needs: Integers) -> int:
        if not len(more_rows):
            return kept
        return longest_chain(program, constraints, np.append(rows, more_rows), np.append(needs, more_needs))

    sure = longest_chain(program, constraints, rows[~is_guess], needs[~is_guess]) if is_guess.any() else kept
    signaller = program.dependencies.signaller
    woken = np.flatnonzero((signaller != NONE) & ~constraints.on_lock & (constraints.round == NONE))
    chains = kept, sure, chain_with(*constraints.dropped.T), chain_with(woken, signaller[woken])
    return Doubts(int(program.rough_work.sum()), program.cores, *chains)


def longest_chain(program: RecordedProgram, constraints: Constraints, rows: Integers, needs: Integers) -> int:
    """Return the time that the program takes if `rows` wait for `needs`, with a core a thread and all locks free."""
    calls, found = program.calls, program.dependencies
    time = program.rough_work + (program.asleep[0] + program.asleep[1] * ~constraints.on_lock)
    is_idle_at_end = calls.ended("unfinished") & calls.are("exit")
    time[is_idle_at_end] = program.rough_work[is_idle_at_end]
    needed = np.append(NONE, np.unique(needs))
    for first, last, *_ in constraints.idling:
        time[max(first, needed[np.searchsorted(needed, last) - 1]) + 1 : last + 1] = 0
    reached = np.cumsum(time)
    reached -= (reached - time)[calls.firsts][calls.position_of(calls.thread)]

    # A barrier's opener needs the entries of all its parties, and they need its return.
    other = np.maximum(found.creator, found.joined)
    others, parties = np.flatnonzero(other != NONE), np.flatnonzero(constraints.round != NONE)
    openers = constraints.round[parties]
    rows, needs = (
        np.concatenate([rows, others, openers, parties]),
        np.concatenate([needs, other[others], parties, openers]),
    )
    when = np.concatenate([calls.end[rows[: len(rows) - 2 * len(parties)]], calls.start[openers], calls.start[openers]])
    is_return = np.arange(len(rows)) >= len(rows) - len(parties)

    waiting = np.unique(rows)
    before, source = (
        _last_wait(program, waiting, rows - 1, rows),
        _last_wait(program, waiting, needs - ~is_return, needs),
    )
    columns = (np.searchsorted(waiting, rows), before, source, reached[needs] - reached[rows])
    lags = [0] * (len(waiting) + 1)  # how long the thread has waited in all, after each of `waiting`
    order = np.argsort(when, kind="stable")
    for place, own, others_place, lead in zip(*(each[order].tolist() for each in columns), strict=True):
        lags[place] = max(lags[place], lags[own], lags[others_place] + lead)
    return int((reached[calls.lasts] + np.array(lags)[_last_wait(program, waiting, calls.lasts, calls.lasts)]).max())


def _last_wait(program: RecordedProgram, waiting: Integers, up_to: Integers, rows: Integers) -> Integers:
    """Return the place in `waiting` of the last one `up_to` a row, if that is in the thread of `rows`, or NONE."""
    places = np.searchsorted(waiting, up_to, side="right") - 1
    return np.where(np.append(program.calls.thread[waiting], NONE)[places] == program.calls.thread[rows], places, NONE)
