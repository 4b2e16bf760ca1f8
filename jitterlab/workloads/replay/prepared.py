"""A recording made ready to replay, once for all the runs that use it."""

from functools import cached_property, lru_cache

import numpy as np

from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.calls import LOCKS, NONE
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.script import PREEMPTION, script_of


class Prepared:
    """A recording's `program` and `scripts`, and the `kinds` of delay that it has."""

    def __init__(self, recording: Recording) -> None:
        self.program = program = RecordedProgram(recording)
        self.scripts = script_of(program)
        self.steps = sum(len(script.steps) for script in self.scripts)
        self.kinds = tuple(SYNC_KINDS[kind] for kind in np.unique(program.dependencies.kind[program.delay > 0]))
        steps = (step for script in self.scripts for step in script.steps)
        self.was_preempted = any(isinstance(step, Delayed) and step.kind == PREEMPTION for step in steps)

    @cached_property
    def disturbed_locks(self) -> float:
        """The share of the threads' time that the recorded machine took, if that could decide an order of locks."""
        program = self.program
        if not (program.calls.are(*LOCKS) & (program.dependencies.releaser != NONE)).any():
            return 0.0
        lost = int((program.gaps.queued - program.own_queueing[0]).sum())
        return lost / (lost + int(program.gaps.running.sum()) or 1)


@lru_cache(maxsize=4)
def prepare(recording: Recording, threshold: int | None) -> Prepared:
    """Analyse a recording, or return the last analysis of it."""
    return Prepared(recording if threshold is None else recording.above(threshold))
