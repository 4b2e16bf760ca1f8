"""Turn a replayed thread's instructions into work, with the references that go with it."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.core.config import CoreConfig
from jitterlab.parts.core.pipeline import LONGEST_FETCH, Work, feed, new_window, work_of
from jitterlab.parts.core.sampling import sampled_references
from jitterlab.parts.memory.kernels.layout import Stream
from jitterlab.parts.memory.kernels.window import Window
from jitterlab.parts.memory.part import Memory
from jitterlab.workloads import ops
from jitterlab.workloads.execute import Execute
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.replay.workload import ProgramReplay

_LONGEST_STRETCH = 2**17  # instructions, over which the stall-free work is spread evenly


@dataclass(slots=True)
class _Cursor:
    """A recorded thread has one phase."""

    stream: Stream
    window: Window | None  # or its references are sampled, and each miss stalls in full
    left: int = MAX_TIME_NS
    references: None = None

    def next_phase(self) -> None:
        self.left = MAX_TIME_NS


@dataclass(slots=True)
class _Thread:
    work: Work
    done: int = 0  # instructions
    issued: int = 0  # those of them that have become work
    slots: float = 0.0  # of those, like the next
    work_ns: int = 0
    cursor: _Cursor | None = None


class Execution:
    """Carries out `Execute` in one run."""

    def __init__(self, run: Run, core: CoreConfig, replay: ProgramReplay) -> None:
        recording = replay._recordings()[0]
        trace, memory = recording.instructions, run.board.find(Memory)
        assert trace is not None
        self._run, self._core, self._trace, self._files = run, core, trace, ExitStack()
        self._threads = {number: _Thread(work) for number, work in work_of(trace, core).items()}
        self._slot_ns = 1e9 / run.board.frequency / core.width
        self._work_ns = self._slot_ns / run.board.work_factor  # work is time at the workload's frequency
        self._compute, self._has_caches = run.threads.handlers[ops.Compute], memory is not None
        self._sample = 1 if memory is None else memory.sample
        if self._sample > 1:
            self._sampled = sampled_references(recording, replay.instructions, self._sample)
        elif memory is not None:
            self._blocks_of = self._files.enter_context(opened(trace))
        run.handle(Execute, self._execute)

    def _execute(self, task: Task, operation: Execute) -> None:
        thread, count = self._threads.get(operation.thread), operation.instructions
        if thread is None or thread.done + count > thread.work.instructions[-1]:
            problem = f"the calls of thread {operation.thread} count more instructions than it has"
            raise InputError(f"{self._trace.path} is damaged: {problem}. Copy it again.")
        if self._has_caches and count > _LONGEST_STRETCH:
            task.pending.append(Execute(operation.thread, count - _LONGEST_STRETCH))
            count = _LONGEST_STRETCH
        thread.done += count
        slots = thread.work.slots_until(thread.done)
        work_ns = int(slots * self._work_ns + 0.5)
        self._compute(task, ops.Compute(work_ns - thread.work_ns))
        if not task.left:  # so they go with the next
            return
        if self._has_caches:
            task.cursor = cursor = thread.cursor = thread.cursor or self._open(task, operation.thread)  # type: ignore[assignment]
            count, stream = thread.done - thread.issued, cursor.stream
            ahead = round(stream.ahead_ns / stream.instruction_ns) if thread.issued else 0  # a fetch is never cut
            stream.instruction_ns = task.left / count * self._sample
            stream.ahead_ns = ahead * stream.instruction_ns
            if cursor.window is not None:
                cursor.window.instruction_slots = (slots - thread.slots) / count
        thread.issued, thread.slots, thread.work_ns = thread.done, slots, work_ns

    def _open(self, task: Task, thread: int) -> _Cursor:
        memory = self._run.part(Memory)
        assert memory is not None
        if self._sample > 1:
            records = self._sampled[thread]
            return _Cursor(
                memory.detailed.open_recorded(task.number + 1, None, chain([records], repeat(records[-1:]))), None
            )
        window = new_window(self._core)
        window.slot_ns, line = self._slot_ns, min(memory.grain, LONGEST_FETCH)
        blocks = feed(window, self._trace, self._blocks_of(thread, line))
        return _Cursor(memory.detailed.open_recorded(task.number + 1, window, blocks), window)

    def end(self) -> dict[str, float]:
        """Close the recording, and return what holds of the program on this core whatever its caches."""
        self._files.close()
        threads = self._threads.values()
        instructions = sum(thread.done for thread in threads) or float("nan")
        slots, mispredictions = (
            float(sum(np.interp(thread.done, thread.work.instructions, thread.work[column]) for thread in threads))
            for column in (1, 2)
        )
        return {
            "base_cpi": slots / self._core.width / instructions,
            "branch_mpki": 1000 * mispredictions / instructions,
        }
