"""Turn a recorded program into each thread's list of steps.

Calls on which no other thread depends, and that depend on none, are folded into the work around them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.noise.primitives import RECORDED_KINDS
from jitterlab.recordings.sync.calls import NONE, SEMAPHORE_WAITS, WAITS, Flags, Integers, thread_name
from jitterlab.recordings.sync.constraints import Constraints
from jitterlab.recordings.sync.kinds import BROADCAST, BROADCAST_WAIT, SIGNAL, SIGNAL_WAIT, UNLOCK
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads import ops
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.steps import (
    Create,
    Enter,
    Follow,
    Give,
    Idle,
    Join,
    Meet,
    Round,
    Step,
    Take,
    ThreadScript,
)

PREEMPTION = RECORDED_KINDS.index("preemption")
_MOST_SLEEPS = 16  # into which the time between two calls is cut
_ROWS_AT_ONCE = 2**16


class _Row(NamedTuple):
    """A call that needs steps of its own, and the time before it."""

    row: int
    thread: int
    folded: int
    work_before: int
    takes: int
    gives: int
    is_plain: bool  # it takes or gives a lock and no more, and its own work is folded
    asleep_before: int
    sleeps: int
    preempted_before: int
    awaited: bool
    waker_kind: int
    first_need: int
    last_need: int
    waiter_kind: int
    child: int
    joined: int
    round: int
    returned: bool
    by_the_clock: bool
    kind: int
    delay: int
    entered_kernel: bool
    work: int
    asleep: int
    preempted: int


def script_of(program: RecordedProgram, constraints: Constraints) -> list[ThreadScript]:
    """Return the threads' scripts."""
    writer = _Writer(program, constraints)
    for values in _rows(program, constraints):
        writer.add(values)
    return writer.threads


def _rows(program: RecordedProgram, constraints: Constraints) -> Iterator[tuple[Any, ...]]:
    """Yield the fields of a `_Row` for each call that cannot be folded."""
    calls, found, (takes, gives, _) = program.calls, program.dependencies, constraints.contention
    position, count = calls.position_of(calls.thread), len(calls.start)
    work_before, work, asleep_before, asleep, preempted_before, preempted = _times(program, constraints.on_lock)
    # A call that finds a lock free holds it only as it returns.
    is_free = (takes != NONE) & (gives == NONE) & ~found.waited
    work_before, work = work_before + work * is_free, work * ~is_free

    child = np.full(count, NONE)
    child[found.creator[found.creator != NONE]] = position[found.creator != NONE]
    joined = np.where(found.joined == NONE, NONE, position[found.joined])
    awaited, marked = np.zeros((2, count), bool)
    awaited[constraints.needs] = marked[constraints.rows] = marked[calls.lasts] = True
    for idling in constraints.idling:
        awaited[list(idling.until)] = marked[[idling.first, idling.last]] = True
    marked |= awaited | (asleep_before + preempted_before + program.delay + asleep + preempted > 0)
    marked |= (child != NONE) | (joined != NONE) | (constraints.round != NONE) | (takes != NONE) & (gives != NONE)
    kept = marked | (takes != NONE) | (gives != NONE)
    rows = np.flatnonzero(kept)
    unkept = np.cumsum(work_before * ~kept + work * ~marked) - work * ~marked
    folded = np.zeros(count, np.int64)
    folded[rows] = np.diff(unkept[rows], prepend=0)

    waker_kind, waiter_kind = _kinds(program, constraints)
    first_need = np.searchsorted(constraints.rows, np.arange(count + 1))
    by_the_clock = calls.are(*WAITS) & (found.signaller == NONE) & (constraints.round == NONE)
    columns: tuple[NDArray[Any], ...] = (
        *(np.arange(count), position, folded, work_before, takes, gives, ~marked),
        *(asleep_before, calls.sleeps, preempted_before, awaited, waker_kind, first_need, first_need[1:], waiter_kind),
        *(child, joined, constraints.round, ~calls.ended("unfinished"), by_the_clock),
        *(found.kind, program.delay, program.enters_kernel, work, asleep, preempted),
    )
    for some in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        yield from zip(*(column[some].tolist() for column in columns), strict=True)


def _times(program: RecordedProgram, on_lock: Flags) -> tuple[Integers, ...]:
    """Return the work, the sleep and the preemption, each before the call and within it."""
    calls, found = program.calls, program.dependencies
    (work_before, work), (asleep_before, asleep) = program.work, program.asleep
    if program.emulated:
        return work_before, work, asleep_before, asleep, 0 * work, 0 * work
    # A join returns after the entry of the exit, so the exit itself takes no time.
    timed = np.ones(len(work), bool)
    timed[found.joined[found.joined != NONE]] = False
    # A thread that was idle when another ended the process did not hold the run up, and must not in a replay.
    survives = calls.are("exit") & calls.ended("unfinished")
    survives[calls.end.argmax()] = False
    own_before, own = program.own_queueing
    preempted = (program.tails.queued - own) * (found.kind == NONE) * timed * ~program.spins + program.lost_while_woken
    asleep = asleep * timed * ~on_lock
    return work_before, work * timed, asleep_before * ~survives, asleep, program.gaps.queued - own_before, preempted


def _kinds(program: RecordedProgram, constraints: Constraints) -> tuple[Integers, Integers]:
    """Return the kind of delay that each call may draw if it wakes a thread in a replay, and if it has to wait."""
    calls, kind = program.calls, program.dependencies.kind.astype(np.int64)
    waker = np.where(np.isin(kind, (SIGNAL, BROADCAST, UNLOCK)), kind, NONE)
    waker[(constraints.contention.gives != NONE) & ~calls.are("broadcast")] = SIGNAL  # which it sends if it is last
    waiter = np.full(len(kind), NONE)
    np.maximum.at(waiter, constraints.rows, np.where(waker == NONE, NONE, waker + 1)[constraints.needs])
    waiter[calls.are(*SEMAPHORE_WAITS)] = SIGNAL_WAIT
    return waker, np.where(np.isin(kind, (SIGNAL_WAIT, BROADCAST_WAIT)), kind, waiter)


class _Writer:
    """Adds the steps of each call to its thread's script."""

    def __init__(self, program: RecordedProgram, constraints: Constraints) -> None:
        calls, found = program.calls, program.dependencies
        position = calls.position_of(calls.thread)
        self.threads = []
        for first in calls.firsts:
            creator, number = found.creator[first], int(calls.thread[first])
            late = 0 if program.emulated else int(calls.start[first] - (0 if creator == NONE else calls.start[creator]))
            steps: list[Step] = [ops.Sleep(late)] if late > 0 else []
            parent = None if creator == NONE else int(position[creator])
            self.threads.append(ThreadScript(thread_name(number), number, parent, steps))
        self._needs = [*zip(constraints.needs.tolist(), position[constraints.needs].tolist(), strict=True)]
        # Calls share these steps, of which there can be millions. The last entry is that of NONE.
        claims = constraints.contention.claims
        self._takes = [*(Take(claim) for claim in claims), None]
        self._gives = [*(Give(claim.lock) for claim in claims), None]
        self._rounds: defaultdict[int, Round] = defaultdict(lambda: Round([]))
        self._idle = {each.last: Idle(None) for each in constraints.idling}
        self._idle |= {
            each.first: Idle(each.until, each.is_woken) for each in constraints.idling if each.first < each.last
        }

    def add(self, values: tuple[Any, ...]) -> None:
        _, thread, folded, work_before, takes, gives, is_plain = values[:7]
        steps = self.threads[thread].steps
        if is_plain:
            _add_time(steps, folded + work_before)
            if step := self._takes[takes] or self._gives[gives]:
                steps.append(step)
            return
        row = _Row(*values)
        _add_time(steps, folded)
        _add_time(steps, work_before, row.asleep_before, row.sleeps, row.preempted_before)
        if row.row in self._idle:
            steps.append(self._idle[row.row])
        self._add_call(steps, row)

    def _add_call(self, steps: list[Step], row: _Row) -> None:
        delay = Delayed(None, row.kind, row.delay, not row.entered_kernel) if row.delay else None
        take, give = self._takes[row.takes], self._gives[row.gives]
        needs = dict(self._needs[row.first_need : row.last_need])
        wakes = row.kind in (SIGNAL, BROADCAST, UNLOCK) and row.round == NONE

        if row.child != NONE:
            steps.append(Create(row.child))
        if give:
            steps.append(Give(give.lock, delay) if wakes else give)
            delay = None if wakes else delay
        if row.awaited:
            steps.append(Enter(row.row, _or_none(row.waker_kind), delay if wakes else None))
            delay = None if wakes else delay
        if row.round != NONE:
            self._rounds[row.round].parties.append(row.thread)
            steps.append(Meet(self._rounds[row.round], row.returned, delay))
            delay = None
        # A wait that timed out takes its mutex back at its very end, and one at a barrier wakes beside the others.
        sleeps_first = row.by_the_clock or row.round != NONE
        if sleeps_first:
            _add_time(steps, row.work, row.asleep, 1, row.preempted)
        if take:
            take, delay = Take(take.claim, delay), None
        if needs:
            if take and row.preempted and not sleeps_first:  # it does not hold the mutex while it has no core
                delay, row = Delayed(None, PREEMPTION, row.preempted, True), row._replace(preempted=0)
            steps.append(Follow(needs, _or_none(row.waiter_kind), delay, take))
            delay = None
        elif take:
            steps.append(take)
        if delay:
            steps.append(Delayed(None, delay.kind, delay.time_ns))
        if row.joined != NONE:
            steps.append(Join(row.joined))
        if not sleeps_first:
            _add_time(steps, row.work, row.asleep, 1, row.preempted)


def _or_none(kind: int) -> int | None:
    return None if kind == NONE else kind


def _add_time(steps: list[Step], work: int, asleep: int = 0, sleeps: int = 0, preempted: int = 0) -> None:
    """When in a stretch the thread slept is unknown, so its sleeps are spread evenly."""
    for left in range(min(max(sleeps, 1), _MOST_SLEEPS, asleep), 0, -1) if asleep else ():
        piece, nap = work // (left + 1), asleep // left
        _add_time(steps, piece)
        steps.append(ops.Sleep(nap))
        work, asleep = work - piece, asleep - nap
    if preempted:
        steps.append(Delayed(None, PREEMPTION, preempted))
    if work and steps and isinstance(last := steps[-1], int):
        steps[-1] = last + work
    elif work:
        steps.append(work)
