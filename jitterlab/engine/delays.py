"""The delays that attach to a thread's operations: to its phases, and to its calls that enter the kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.sampling import Components, draw_many
from jitterlab.base.streams import Streams
from jitterlab.engine.board import Board
from jitterlab.engine.events import Delaying, Events
from jitterlab.engine.ledger import FIRST_SOURCE
from jitterlab.engine.system import System
from jitterlab.engine.task import KernelDelay, Task
from jitterlab.noise.emitters import Emitters
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.primitives import CallDelay
from jitterlab.noise.timeline import delays_of
from jitterlab.recordings.sync.kinds import BROADCAST, BROADCAST_WAIT, LOCK_UNLOCK, SIGNAL_WAIT, SYNC_KINDS
from jitterlab.workloads import ops
from jitterlab.workloads.delays import Delayed
from jitterlab.workloads.replay.gates import Await, Release

Handler = Callable[[Task, Any], object]
_CALLS = (ops.Lock, ops.Unlock, ops.Wait, ops.Signal, ops.Arrive, Await, Release)


class _Delay(NamedTuple):
    source: int
    time_ns: int
    cores: list[bool] | None = None  # it is borne only on these


class _Return(NamedTuple):
    source: int


class _IfInKernel(NamedTuple):
    delay: _Delay
    entries: int  # of the thread into the kernel, before the call


class _Drawn(NamedTuple):
    """One source's delays of one kind."""

    source: int
    sizes: Components
    key: int
    aligned: bool
    cores: list[bool] | None


@dataclass(slots=True)
class _Calls:
    """A thread's synchronisation calls. A draw belongs to a call's number, so it is the same in any variant."""

    made: int = 0
    kernel_entries: int = 0
    awaits: int | None = None  # the kind of a replayed wait


class Delays:
    """Adds one run's delays to tasks' pending steps, and carries them out."""

    def __init__(
        self, emitters: Emitters, events: Events, system: System, handlers: dict[type[Any], Handler], board: Board
    ) -> None:
        """It adds the `handlers` of its own steps, and wraps those of the operations that can bear a delay.

        No delay is borne during the board's warm-up.
        """
        self.of_calls = False
        # A memory system sets it. By source, it gives the kernel's stall-free work for a delay's length and `gap_ns`.
        self.work_of: dict[int, Callable[[int, float], float]] = {}
        self._start, self._work_factor = board.warm_up_ns, board.work_factor
        self._is_kernel_delay: list[bool] = []
        self._emitters, self._system, self._handlers = emitters, system, handlers
        self._listeners = events.listeners(Delaying)
        self._of_phases = [
            (int(delay["account"]), None if mask < 0 else emitters.masks[mask].tolist())
            for delay, mask in zip(emitters.delays, emitters.delays["first_mask"], strict=True)
        ]
        self._drawn: list[list[_Drawn]] = [[] for _ in SYNC_KINDS]
        self._recorded: dict[int, int] = {}  # the source that owns each kind
        self._draw = np.empty(1, np.int64)
        handlers |= {
            _Delay: self._delay,
            _Return: lambda task, step: self._announce(task, step.source, entering=False),
            _IfInKernel: self._delay_if_in_kernel,
            Delayed: self._recorded_call,
        }
        if self._of_phases:
            handlers[ops.Phase] = self._delayed_phase(handlers[ops.Phase])

    def add_to_calls(self, noise: NoiseModel, streams: Streams) -> None:
        """Make synchronisation calls bear the delays that the noise has for them, if any."""
        for item in noise.call_delays:
            assert isinstance(item.primitive, CallDelay)
            kind, sizes = item.primitive
            if sizes is None:
                self._recorded[kind] = item.accounts[0]
            else:
                key, cores = streams.key(f"noise\0{item.stream}"), None if item.mask is None else item.mask.tolist()
                self._drawn[kind].append(_Drawn(item.accounts[0], sizes.components, key, item.aligned, cores))
        self.of_calls, self._is_kernel_delay = noise.has_sync_delays, noise.is_kernel_delay
        if self.of_calls:
            self._handlers |= {call: self._counted(self._handlers[call]) for call in _CALLS}

    def _delayed_phase(self, compute: Handler) -> Handler:
        def phase(task: Task, operation: ops.Phase) -> None:
            compute(task, operation)
            if task.delays is None:
                task.delays = delays_of(self._emitters, task.context.owner)
            for (source, cores), time in zip(self._of_phases, next(task.delays), strict=True):
                if cores is None or cores[(task.core or 0) % len(cores)]:
                    task.pending.append(_Delay(source, time))

        return phase

    @staticmethod
    def _counted(carry_out: Handler) -> Handler:
        def call(task: Task, operation: object) -> None:
            calls = task.calls = task.calls or _Calls()
            calls.made += 1
            if type(operation) is Await:
                calls.awaits = operation.kind
            carry_out(task, operation)

        return call

    def woke(self, waiters: Sequence[Task], waker: Task, kind: int | None) -> None:
        """Draw the delays of a call of this kind that is about to release `waiters`. Spinners need no kernel."""
        blocked = [task for task in waiters if task.blocked]
        for task in blocked:
            self._enter_kernel(task, _kind_of_wait(task, kind))
        if blocked:
            self._enter_kernel(waker, kind)

    def _enter_kernel(self, task: Task, kind: int | None) -> None:
        calls = task.calls = task.calls or _Calls()
        calls.kernel_entries += 1
        for drawn in () if kind is None else self._drawn[kind]:
            draw_many(drawn.sizes, drawn.key, 0 if drawn.aligned else task.context.owner, calls.made, self._draw)
            if time := self._draw.item():
                task.pending.append(_Delay(drawn.source, time, drawn.cores))

    def _recorded_call(self, task: Task, delayed: Delayed) -> None:
        source = self._recorded.get(delayed.kind)
        if source is not None:
            delay = _Delay(source, delayed.time_ns)
            if delayed.always or delayed.call is None:
                task.pending.append(delay)
            else:
                task.calls = task.calls or _Calls()
                task.pending.append(_IfInKernel(delay, task.calls.kernel_entries))
        if delayed.call is not None:
            task.pending.append(delayed.call)

    def _delay_if_in_kernel(self, task: Task, step: _IfInKernel) -> None:
        if task.calls.kernel_entries > step.entries:
            self._delay(task, step.delay)

    def _delay(self, task: Task, delay: _Delay) -> None:
        source, time, cores = delay
        if time and self._system.now >= self._start and (cores is None or cores[(task.core or 0) % len(cores)]):
            task.left, task.account = time, FIRST_SOURCE + source
            if self._is_kernel_delay[source]:
                gap = MAX_TIME_NS if task.delay is None else task.work_ns - task.delay.position_ns
                work = self.work_of[source](time, gap / self._work_factor) if self.work_of else time
                task.left = max(round(work * self._work_factor), 1)
                task.delay = KernelDelay(task.account, time, task.left, task.work_ns, gap)
            if self._listeners:
                self._announce(task, source, entering=True)
                task.pending.append(_Return(source))

    def _announce(self, task: Task, source: int, entering: bool) -> None:
        for listener in self._listeners:
            listener(Delaying(task.core or 0, source, entering, self._system.now))


def _kind_of_wait(task: Task, wakers_kind: int | None) -> int | None:
    awaited = task.awaited
    if isinstance(awaited, Task):
        return None
    if isinstance(awaited, ops.Mutex):
        return LOCK_UNLOCK
    if isinstance(awaited, ops.Condition | ops.Barrier):
        return BROADCAST_WAIT if wakers_kind == BROADCAST else SIGNAL_WAIT
    kind: int | None = task.calls.awaits
    return kind
