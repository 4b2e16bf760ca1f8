"""A recording made ready to replay, once for all the runs that use it."""

from functools import cached_property, lru_cache

import numpy as np

from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.constraints import constraints_of
from jitterlab.recordings.sync.doubts import Doubts
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.lock_words import on_lock_words
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.script import PREEMPTION, script_of
from jitterlab.workloads.replay.steps import Follow


class Prepared:
    """A recording's `program` and `scripts`, the `doubts` about those, and the `kinds` of delay that it has."""

    def __init__(self, recording: Recording) -> None:
        self.program = program = RecordedProgram(recording)
        constraints = constraints_of(program)
        self.doubts = Doubts(program, constraints)
        self.scripts = script_of(program, constraints)
        self.steps = sum(len(script.steps) for script in self.scripts)
        self.kinds = tuple(SYNC_KINDS[kind] for kind in np.unique(program.dependencies.kind[program.delay > 0]))
        steps = (step for script in self.scripts for step in script.steps)
        delays = (step.delay if isinstance(step, Follow) else step for step in steps)
        self.was_preempted = any(isinstance(each, Delayed) and each.kind == PREEMPTION for each in delays)

    @cached_property
    def unseen_locks(self) -> float:
        """The share of the threads' time that went to waiting for locks that show only when contended."""
        program = self.program
        calls, found = program.calls, program.dependencies
        # Threads that one broadcast woke queue for its lock before they work, which says nothing of the program.
        unseen = on_lock_words(calls, found.signaller) & (program.rough_work > program.threshold)
        waited = int((found.ready - calls.start)[unseen].sum())
        return waited / (waited + int(calls.gap.sum()) or 1)


@lru_cache(maxsize=4)
def prepare(recording: Recording, threshold: int | None) -> Prepared:
    """Analyse a recording, or return the last analysis of it."""
    return Prepared(recording if threshold is None else recording.above(threshold))
