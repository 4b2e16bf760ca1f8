"""A recording made ready to replay, once for all the runs that use it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.parquet import naming_damage
from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.constraints import constraints_of
from jitterlab.recordings.sync.doubts import Doubts, doubts_of
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.lock_words import on_lock_words
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.packing import unpack
from jitterlab.workloads.replay.script import PREEMPTION, script_of
from jitterlab.workloads.replay.steps import Follow, ThreadScript
from jitterlab.workloads.replay.timeline import Timeline


class Prepared(NamedTuple):
    """A recording's `scripts` and the `doubts` about them. If its times are real, its `program` and delays too."""

    scripts: list[ThreadScript]
    doubts: Doubts
    unseen_locks: float  # the share of the threads' time that went to locks that show only when contended
    program: RecordedProgram | None = None
    kinds: tuple[str, ...] = ()
    was_preempted: bool = False


def _unseen_locks(program: RecordedProgram) -> float:
    calls, found = program.calls, program.dependencies
    # Threads that one broadcast woke queue for its lock before they work, which says nothing of the program.
    unseen = on_lock_words(calls, found.signaller) & (program.rough_work > program.threshold)
    waited = int((found.ready - calls.start)[unseen].sum())
    return waited / (waited + int(calls.gap.sum()) or 1)


@lru_cache(maxsize=4)
def prepare(recording: Recording, threshold: int | None, instructions: int | None, /) -> Prepared:
    """Analyse a recording, or return the last analysis of it. With `instructions`, the scripts end after so many."""
    if instructions is not None:
        whole = prepare(recording, threshold, None)
        return whole._replace(scripts=Timeline(whole.scripts).first(instructions))
    if isinstance(clone := recording.instructions, Clone):
        with naming_damage(clone.path):
            return Prepared(unpack(clone.arrays), Doubts(*clone.facts["doubts"]), float(clone.facts["unseen_locks"]))
    program = RecordedProgram(recording if threshold is None else recording.above(threshold))
    constraints = constraints_of(program)
    prepared = Prepared(script_of(program, constraints), doubts_of(program, constraints), _unseen_locks(program))
    if program.emulated:
        return prepared
    kinds = tuple(SYNC_KINDS[kind] for kind in np.unique(program.dependencies.kind[program.delay > 0]))
    steps = (step for script in prepared.scripts for step in script.steps)
    delays = (step.delay if isinstance(step, Follow) else step for step in steps)
    was_preempted = any(isinstance(each, Delayed) and each.kind == PREEMPTION for each in delays)
    return prepared._replace(program=program, kinds=kinds, was_preempted=was_preempted)
