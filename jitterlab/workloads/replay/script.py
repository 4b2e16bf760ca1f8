"""Turn a recorded program into each thread's list of steps.

Calls on which no other thread depends, and that depend on none, are folded into the work around them.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.noise.primitives import RECORDED_KINDS
from jitterlab.recordings.sync.calls import NONE, WAITS, thread_name
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads import ops
from jitterlab.workloads.delays import Delayed

PREEMPTION = RECORDED_KINDS.index("preemption")
_MOST_SLEEPS = 16  # into which the time between two calls is cut


class Enter(NamedTuple):
    """Enter a call for which other threads may wait."""

    row: int
    kind: int | None
    delay: Delayed | None


class Follow(NamedTuple):
    """Wait until each of some calls has been entered. Each comes with the kind of the wait for it."""

    calls: tuple[tuple[int, int | None], ...]
    delay: Delayed | None


class Meet(NamedTuple):
    """Arrive at one round of a barrier, named by its last recorded arrival."""

    row: int
    parties: int
    waits: bool  # not if the recording ends in this call
    delay: Delayed | None


class Create(NamedTuple):
    """Start the thread at this position."""

    thread: int


class Join(NamedTuple):
    """Wait for the end of the thread at this position."""

    thread: int


Step = int | ops.Sleep | Delayed | Enter | Follow | Meet | Create | Join  # a number is work: time, or instructions


class ThreadScript(NamedTuple):
    """One thread. One that is not `created` by another is there from the start."""

    name: str
    number: int
    created: bool
    steps: list[Step]


class _Row(NamedTuple):
    """A call that needs steps of its own, and the time before it."""

    row: int
    thread: int
    folded: int
    work_before: int
    asleep_before: int
    sleeps: int
    preempted_before: int
    awaited: bool
    child: int
    signaller: int
    releaser: int
    joined: int
    joined_creator: int
    arrival: int
    returned: bool
    by_the_clock: bool
    kind: int
    delay: int
    entered_kernel: bool
    work: int
    asleep: int
    preempted: int


def script_of(program: RecordedProgram) -> list[ThreadScript]:
    """Return the threads' scripts. Run with a core each and with their delays, they keep every recorded time."""
    calls, found = program.calls, program.dependencies
    threads = []
    for first in calls.firsts:
        creator = found.creator[first]
        late = int(calls.start[first] - (0 if creator == NONE else calls.start[creator]))
        number, steps = int(calls.thread[first]), [ops.Sleep(late)] * (late > 0 and not program.emulated)
        threads.append(ThreadScript(thread_name(number), number, bool(creator != NONE), [*steps]))
    parties = Counter(found.last_arrival[found.last_arrival != NONE].tolist())
    for values in zip(*(column.tolist() for column in _columns(program)), strict=True):
        row = _Row(*values)
        _add_call(threads[row.thread].steps, row, parties[row.arrival])
    return threads


def _columns(program: RecordedProgram) -> list[NDArray[Any]]:
    """Return the columns of `_Row`, for the calls that cannot be folded."""
    calls, found, gaps, tails = program.calls, program.dependencies, program.gaps, program.tails
    own_before, own = program.own_queueing
    position, count = calls.position_of(calls.thread), len(calls.start)

    # A join returns after the entry of the exit, so the exit itself takes no time.
    timed = np.ones(count, bool)
    timed[found.joined[found.joined != NONE]] = False
    plain = (found.kind == NONE) & timed
    work = np.where(plain, tails.running, (tails.length - own - program.delay) * timed)
    asleep, preempted = tails.asleep * plain, (tails.queued - own) * plain
    work_before = gaps.running
    if program.emulated:
        work_before, work = calls.instructions_before, calls.instructions
        asleep = (calls.end - calls.start) * (calls.are("sleep") | calls.ended("late"))

    child = np.full(count, NONE)
    child[found.creator[found.creator != NONE]] = position[found.creator != NONE]
    joined = np.where(found.joined == NONE, NONE, position[found.joined])
    creator = np.where(joined == NONE, NONE, found.creator[calls.firsts[joined]])
    creator[calls.thread[creator] == calls.thread] = NONE
    awaited = np.zeros(count, bool)
    for rows in (found.signaller, found.releaser, creator):
        awaited[rows[rows != NONE]] = True

    # A thread that was idle when another ended the process did not hold the run up, and must not in a replay.
    survives = calls.are("exit") & calls.ended("unfinished")
    survives[calls.end.argmax()] = False
    asleep_before, preempted_before = gaps.asleep * ~survives, gaps.queued - own_before
    kept = awaited | (asleep_before + preempted_before + program.delay + asleep + preempted > 0)
    for rows in (child, found.signaller, found.releaser, joined, found.last_arrival):
        kept |= rows != NONE
    kept[calls.lasts] = True
    rows = np.flatnonzero(kept)
    folded = np.diff(np.cumsum((work_before + work) * ~kept)[rows], prepend=0)

    by_the_clock = calls.are(*WAITS) & (found.signaller == NONE)
    columns: tuple[NDArray[Any], ...] = (
        *(work_before, asleep_before, calls.sleeps, preempted_before, awaited, child, found.signaller, found.releaser),
        *(joined, creator, found.last_arrival, ~calls.ended("unfinished"), by_the_clock),
        *(found.kind, program.delay, program.enters_kernel, work, asleep, preempted),
    )
    return [rows, position[rows], folded, *(column[rows] for column in columns)]


def _add_call(steps: list[Step], row: _Row, parties: int) -> None:
    _add_time(steps, row.folded)
    _add_time(steps, row.work_before, row.asleep_before, row.sleeps, row.preempted_before)
    # A lock that was free may have to wait for its recorded turn. The real one would not, so that draws no delay.
    kind = row.kind if row.entered_kernel else None
    delay = Delayed(None, row.kind, row.delay, not row.entered_kernel) if row.delay else None
    before = [other for other in (row.signaller, row.releaser, row.joined_creator) if other != NONE]
    follows = [(other, None if place else kind) for place, other in enumerate(before)]

    if row.child != NONE:
        steps.append(Create(row.child))
    if row.awaited:
        is_waker = not follows and row.arrival == NONE
        steps.append(Enter(row.row, kind if is_waker else None, delay if is_waker else None))
        delay = None if is_waker else delay
    if row.arrival != NONE:
        steps.append(Meet(row.arrival, parties, row.returned, delay))
    elif follows and not row.by_the_clock:
        steps.append(Follow(tuple(follows), delay))
    elif delay:
        steps.append(Delayed(None, delay.kind, delay.time_ns))
    if row.joined != NONE:
        steps.append(Join(row.joined))
    _add_time(steps, row.work, row.asleep, 1, row.preempted)
    if follows and row.by_the_clock:  # a wait that timed out takes its mutex back at its very end
        steps.append(Follow(tuple(follows), None))


def _add_time(steps: list[Step], work: int, asleep: int = 0, sleeps: int = 0, preempted: int = 0) -> None:
    """When in a stretch the thread slept is unknown, so its sleeps are spread evenly."""
    for left in range(min(max(sleeps, 1), _MOST_SLEEPS, asleep), 0, -1):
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
