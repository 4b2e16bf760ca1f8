"""One run of a recorded program's scripts."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from jitterlab.recordings.sync.kinds import BROADCAST, BROADCAST_WAIT
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.gates import Await, Release
from jitterlab.workloads.replay.script import Create, Enter, Follow, Join, Meet, ThreadScript

# A call that has no need to wait still counts as one, so that a drawn delay belongs to the same call in every run.
_NO_WAIT = Release((), None)


class Playback:
    """The threads of one run, and which of the recorded calls they have entered."""

    def __init__(self, scripts: list[ThreadScript], work: Callable[[int, int], ops.Operation]) -> None:
        """`work` makes the operation for a thread's number and an amount of its work."""
        self._work = work
        self._threads = [ops.Thread(script.name, partial(self._program, script)) for script in scripts]
        self.first_threads = [each for each, script in zip(self._threads, scripts, strict=True) if not script.created]
        self._entered: set[int] = set()
        self._wanted: set[int] = set()  # a wait wants its mutex from the start, though it blocks on the signal first
        self._gates: dict[int, ops.Waitable] = {}  # of the calls that a thread is waiting for
        self._arrived: Counter[int] = Counter()

    def _program(self, script: ThreadScript, _: Context) -> ops.Program:
        for step in script.steps:
            if isinstance(step, int):
                yield self._work(script.number, step)
            elif isinstance(step, Enter):
                self._entered.add(step.row)
                yield _with(step.delay, self._release(step.row, step.kind), step.row in self._wanted)
            elif isinstance(step, Follow):
                yield from self._follow(step)
            elif isinstance(step, Meet):
                yield _with(step.delay, self._arrive(step))
            elif isinstance(step, Create):
                yield ops.Spawn(self._threads[step.thread])
            elif isinstance(step, Join):
                yield ops.Join(self._threads[step.thread])
            else:
                yield step

    def _release(self, row: int, kind: int | None, at_barrier: bool = False) -> Release:
        gate = self._gates.pop(row, None)
        return Release(() if gate is None else (gate,), kind, at_barrier)

    def _await(self, row: int, kind: int | None, what: str = "recorded call") -> Await:
        if row not in self._gates:
            self._gates[row] = ops.Waitable(what)
        return Await(self._gates[row], kind)

    def _follow(self, step: Follow) -> ops.Program:
        blocked = False
        self._wanted.update(row for row, _ in step.calls)
        for place, (row, kind) in enumerate(step.calls, 1):
            call = _NO_WAIT if row in self._entered else self._await(row, kind)
            yield _with(step.delay if place == len(step.calls) else None, call, blocked)
            blocked |= call is not _NO_WAIT

    def _arrive(self, step: Meet) -> ops.Operation:
        self._arrived[step.row] += 1
        if self._arrived[step.row] == step.parties:
            return self._release(step.row, BROADCAST, at_barrier=True)
        return self._await(step.row, BROADCAST_WAIT, "recorded barrier") if step.waits else _NO_WAIT


def _with(delay: Delayed | None, call: ops.Operation, in_kernel: bool = False) -> ops.Operation:
    return call if delay is None else Delayed(call, delay.kind, delay.time_ns, delay.always or in_kernel)
