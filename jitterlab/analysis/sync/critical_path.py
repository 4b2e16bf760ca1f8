"""The chain of work and waits that decided when a recorded program ended."""

from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import NONE, Integers
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram


class CriticalPath(NamedTuple):
    """Its legs in order, each in one thread, and its time by part. Either adds up to its length."""

    firsts: Integers  # the row whose return begins each leg
    starts: Integers
    ends: Integers
    parts: dict[str, int]

    @property
    def length(self) -> int:
        """The time from its beginning to the program's end."""
        return int(self.ends[-1] - self.starts[0])

    @property
    def jitter(self) -> int:
        """By how much its calls of the six kinds passed the threshold."""
        return sum(self.parts[kind] for kind in SYNC_KINDS)


def critical_path(program: RecordedProgram) -> CriticalPath:
    """Walk back from the last return. At a call that waited, go on from the entry of the call that it waited for."""
    calls, found = program.calls, program.dependencies
    rows = np.arange(len(calls.start))
    turns = found.ready > calls.start
    turns[found.creator != NONE] = turns[calls.firsts] = True
    last_turn = np.maximum.accumulate(np.where(turns, rows, 0))
    is_first = np.zeros(len(rows), bool)
    is_first[calls.firsts] = True

    in_gap, in_tail = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    row = int(calls.end.argmax())
    legs, end = [], int(calls.end[row])
    while True:
        first = int(last_turn[row])
        in_tail[first : row + 1] = in_gap[first + 1 : row + 1] = True
        legs.append((first, int(found.ready[first]), end))
        cause, end = int(found.cause[first]), int(found.ready[first])
        if cause == NONE or is_first[cause] or calls.start[cause] < end:
            break
        in_gap[cause], row = True, cause - 1
    firsts, starts, ends = np.array(legs[::-1], np.int64).T
    return CriticalPath(firsts, starts, ends, _parts(program, in_gap, in_tail))


def _parts(program: RecordedProgram, in_gap: np.ndarray, in_tail: np.ndarray) -> dict[str, int]:
    gaps, tails, kind = program.gaps, program.tails, program.dependencies.kind
    own_before, own = program.own_queueing
    excess = np.maximum(program.delay - program.threshold, 0)
    of_a_kind, plain = in_tail & (kind != NONE), in_tail & (kind == NONE)
    parts = {
        "work": gaps.running[in_gap].sum(),
        "calls": (tails.length - own - excess)[of_a_kind].sum() + tails.running[plain].sum(),
        **{name: excess[in_tail & (kind == number)].sum() for number, name in enumerate(SYNC_KINDS)},
        "preemption": (gaps.queued - own_before)[in_gap].sum() + (tails.queued - own)[plain].sum(),
        "own threads": own_before[in_gap].sum() + own[in_tail].sum(),
        "time-outs": tails.asleep[plain].sum(),
        "blocked": gaps.asleep[in_gap].sum(),
    }
    return {name: int(time) for name, time in parts.items()}
