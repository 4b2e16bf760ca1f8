"""Carry out threads' programs, operation by operation."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from jitterlab.base import limits
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import format_time
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import Environment
from jitterlab.engine.delays import Delays
from jitterlab.engine.dispatcher import Dispatcher
from jitterlab.engine.events import Created, Ended, Events, Joined, SystemCall
from jitterlab.engine.nodes import Nodes
from jitterlab.engine.task import Task
from jitterlab.engine.waits import SLEEP, Waits
from jitterlab.noise.emitters import Emitters
from jitterlab.recordings.sync.kinds import LOCK_UNLOCK
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.replay.gates import Await, Release

_MOST_OPERATIONS_AT_ONE_INSTANT = 10**7
SYSTEM_CALL = "system call"


class _EndOfJoin(NamedTuple):
    other: Task


class _KernelStep(NamedTuple):
    """What follows a system call's work: its wait if there is one, and then its return."""

    blocks_ns: int


class Threads:
    """The threads of one run. `finished` fires when the last that is not background has ended."""

    def __init__(self, env: Environment, board: Board, noise: Emitters, events: Events, ideal: bool) -> None:
        """In the `ideal` run, background threads never start."""
        # A memory system sets it. It makes a task's next work draw on some references, which may be the kernel's.
        self.point: Callable[[Task, ops.References, bool], None] | None = None
        self._ideal, self._warm_up, self._work_factor = ideal, board.warm_up_ns, board.work_factor
        self.tasks: list[Task] = []
        self.finished = env.event()
        self.nodes = Nodes(board.cores, board.cores_per_node)
        self.dispatcher = Dispatcher(env, board, self.nodes, events, self._proceed)
        self._all_cores = range(board.cores)
        self._task_of: dict[ops.Thread, Task] = {}
        self._instant, self._operations = 0, 0
        self.operations = 0  # carried out before the present instant
        self._call_listeners = events.listeners(SystemCall)
        self.events = events
        self.handlers: dict[type[Any], Callable[[Task, Any], object]] = {ops.Phase: self._compute}
        self.delays = Delays(noise, events, self.dispatcher, self.handlers, board)
        self.waits = Waits(env, self.dispatcher, events, self.delays, self.tasks, self.handlers)
        self._sync = sync = self.waits.sync
        self.handlers |= {
            ops.Compute: self._compute,
            ops.Syscall: self._enter_kernel,
            ops.Sleep: lambda task, sleep: self.waits.sleep(task, sleep.time_ns, SLEEP),
            ops.Lock: sync.lock,
            ops.Unlock: sync.unlock,
            ops.Wait: sync.wait,
            ops.Signal: sync.signal,
            ops.Arrive: sync.arrive,
            ops.Spawn: self._spawn,
            ops.Join: self._join,
            ops.SetAffinity: lambda task, change: self.dispatcher.set_affinity(task, change.cores),
            Await: self._await,
            Release: lambda task, release: sync.release_all(release.on, task, release.kind, release.at_barrier),
            _EndOfJoin: lambda task, end: self.events.send(Joined(task.core or 0, end.other, self.dispatcher.now)),
            _KernelStep: self._continue_in_kernel,
        }

    def start(self, thread: ops.Thread, context: Context, parent_core: int | None = None, node: int = 0) -> None:
        """Create a task and hand it to the scheduler."""
        if self._ideal and thread.background:
            return
        if thread in self._task_of:
            raise InputError(f"Thread {thread.name!r} is started twice. Make a new Thread for each.")
        if len(self.tasks) >= limits.MAX_THREADS:
            raise InputError(f"Thread {thread.name!r} is past the limit of {limits.MAX_THREADS:,}. Start fewer.")
        if thread.cores is not None and thread.cores[-1] not in self._all_cores:
            last = self._all_cores[-1]
            raise InputError(
                f"Thread {thread.name!r}: there is no core {thread.cores[-1]}. Give numbers from 0 to {last}."
            )
        cores = self.nodes.confine(thread.name, thread.cores, node)
        task = self._task_of[thread] = Task(thread, context, len(self.tasks), node, cores)
        if not isinstance(task.program, Generator):
            raise InputError(f"The program of thread {thread.name!r} is no generator. Make it yield operations.")
        self.tasks.append(task)
        task.released = self.dispatcher.now
        self.waits.alive += not task.background
        self.events.send(Created(parent_core, task, self.dispatcher.now))
        if task.background and self.dispatcher.now < self._warm_up:
            self.waits.set_alarm(task, self._warm_up - self.dispatcher.now, SLEEP)
        elif not task.blocked:  # by a part that heard of it
            self.dispatcher.make_runnable(task, parent_core)

    def _proceed(self, task: Task) -> bool:
        """Carry out a task's operations until one takes time. Tell whether it still needs its core."""
        if self._instant != self.dispatcher.now:
            self.operations += self._operations
            self._instant, self._operations = self.dispatcher.now, 0
        while not task.left:
            if task.pending:
                operation = task.pending.pop()
            else:
                try:
                    operation = task.program.send(task.reply)
                except StopIteration:
                    self._end(task)
                    return False
                task.reply = None
            handler = self.handlers.get(type(operation))
            self._operations += 1
            if handler is None or self._operations > _MOST_OPERATIONS_AT_ONE_INSTANT:
                raise self._bad_operation(task, operation)
            handler(task, operation)
            if task.blocked:
                return False
        return True

    def _bad_operation(self, task: Task, operation: object) -> InputError:
        if type(operation) not in self.handlers:
            fix = "Yield operations, such as ops.compute('1ms')."
            if self._ideal:  # the runs with all parts come first
                fix += " A part that handles this one needs in_ideal_run = True."
            return InputError(f"Thread {task.name!r} yielded {shown(operation)}. {fix}")
        return InputError(
            f"Thread {task.name!r} keeps looping at {format_time(self._instant)} while no time passes. "
            "Put some work or a sleep in the loop."
        )

    def _end(self, task: Task) -> None:
        task.ended = True
        self._sync.release_all((task,), task, None)
        self.events.send(Ended(task.core or 0, task, self.dispatcher.now))
        if not task.background:
            self.waits.alive -= 1
            if not self.waits.alive and not self.finished.triggered:
                self.finished.succeed()
            self.waits.check_deadlock()

    def _compute(self, task: Task, operation: ops.Compute | ops.Phase | ops.Syscall) -> None:
        task.left, task.account = operation.work_ns, ledger.WORK
        if task.left:
            task.released = None
        if self._work_factor != 1 and task.left < limits.MAX_TIME_NS:  # endless work stays so
            task.left = min(int(task.left * self._work_factor + 0.5), limits.MAX_TIME_NS)
        if self.point:
            self.point(task, operation.references, type(operation) is ops.Syscall)

    def _enter_kernel(self, task: Task, call: ops.Syscall) -> None:
        self._announce_call(task, entering=True)
        self._compute(task, call)
        task.pending.append(_KernelStep(call.blocks_ns))

    def _continue_in_kernel(self, task: Task, step: _KernelStep) -> None:
        if step.blocks_ns:
            task.pending.append(_KernelStep(0))
            self.waits.sleep(task, step.blocks_ns, SYSTEM_CALL)
        else:
            self._announce_call(task, entering=False)

    def _announce_call(self, task: Task, *, entering: bool) -> None:
        for listener in self._call_listeners:
            listener(SystemCall(task.name, task.core or 0, entering, self.dispatcher.now))

    def _spawn(self, task: Task, spawn: ops.Spawn) -> None:
        if task.background and not spawn.thread.background:
            raise InputError(f"{task.name!r} is background, so {spawn.thread.name!r}, which it starts, must be too.")
        node = self.nodes.of_child(spawn.thread, task.node)
        self.start(spawn.thread, task.context._child(spawn.thread.name), task.core, node)
        task.reply = spawn.thread

    def _join(self, task: Task, join: ops.Join) -> None:
        if join.thread.background and not task.background:
            raise InputError(f"Thread {task.name!r} joins {join.thread.name!r}, so that one cannot be background.")
        if join.thread not in self._task_of:
            raise InputError(f"Thread {task.name!r} joins {join.thread.name!r}, which has not started. Spawn it first.")
        other = self._task_of[join.thread]
        task.pending.append(_EndOfJoin(other))
        self._sync.join(task, other)

    def _await(self, task: Task, gate: Await) -> None:
        self._sync.queue(task, gate.on, 0, gate.kind == LOCK_UNLOCK)
