"""A recording made ready to replay, once for all the runs that use it."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jitterlab.noise.delays import SyncDelays
from jitterlab.recordings.formats.reading import read
from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.calls import LOCKS, NONE
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.script import PREEMPTION, script_of

if TYPE_CHECKING:
    from jitterlab.analysis.sync.fitting import KindFit

_TOLERANCE = 0.2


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

    @cached_property
    def _fits(self) -> "list[KindFit]":
        from jitterlab.analysis.sync.fitting import fit_kinds

        return fit_kinds(self.program)

    @cached_property
    def fitted(self) -> SyncDelays | None:
        """The fitted delays as a noise source, if there are any."""
        from jitterlab.analysis.sync.fitting import delays_of

        return delays_of(self._fits)

    @property
    def poorly_fitted(self) -> list[str]:
        """The kinds whose fit has another mean than their recorded delays."""
        return [each.kind for each in self._fits if abs(each.sizes.reduced.mean / each.times.mean() - 1) > _TOLERANCE]


@lru_cache(maxsize=4)
def prepare(recording: Recording, threshold: int | None) -> Prepared:
    """Analyse a recording, or return the last analysis of it."""
    return Prepared(recording if threshold is None else recording.above(threshold))


@lru_cache(maxsize=4)
def read_once(path: Path, stamp: tuple[int, int]) -> Recording:
    """Read a file. The stamp changes when the file does."""
    return read(path)
