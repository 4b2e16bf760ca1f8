"""Where and when interrupts and bottom halves run."""

from collections import deque
from typing import Protocol

from jitterlab.base.errors import InputError, shown
from jitterlab.engine.core import Job
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import BOTTOM_HALF, INTERRUPT
from jitterlab.workloads.tasks import named_owner

_NO_THREAD = -1  # as a task's number, it makes the kernel the owner of its lines


class Handler(Protocol):
    """What an interrupt or a bottom half does."""

    def proceed(self, task: Task, core: int) -> bool:
        """Give its task the next stint, and tell whether there was one."""

    def finish(self, function: SuperFunction, core: int) -> None:
        """Set off what follows its end."""


class _Scheduled:
    """A bottom half goes on, on the core that a scheduler has given it."""


def _no_program(_: Context) -> ops.Program:
    yield from ()


class Interrupts:
    """Runs on each core, before its task: interrupts, then bottom halves.

    An interrupt preempts a bottom half, but waits for another interrupt. Unless the scheduler says otherwise, it comes
    to the core that made the request, and its bottom half follows there.
    """

    def __init__(self, run: Run, functions: Functions, scheduler: Scheduler) -> None:
        self.carriers: dict[Task, Handler] = {}  # the tasks that handlers run as, which are used again and again
        self.served = 0
        self.latency_ns = 0  # from being raised to the handler's start, summed
        self.response_ns = 0  # and to its end
        self._system, self._scheduler, self._functions, self._streams = run.system, scheduler, functions, run.streams
        self._free: list[Task] = []
        self._causes: dict[Task, int | None] = {}  # the routine of the thread that each was raised from
        self._interrupts: list[deque[Task]] = [deque() for _ in run.cores]
        self._bottom_halves: list[deque[Task]] = [deque() for _ in run.cores]
        run.handle(_Scheduled, self._go_on_scheduled)

    def context(self, name: str) -> Context:
        """Return the draws of something in the kernel."""
        return Context(name, 0, named_owner(name), self._streams, lambda: self._system.now)

    def kernel_task(self, name: str) -> Task:
        """Return a task that is no thread."""
        return Task(ops.Thread(name, _no_program), self.context(name), _NO_THREAD, 0, range(self._system.cores))

    def start(
        self, routine: Routine, parent: SuperFunction | None, thread: Task | None, core: int, handler: Handler
    ) -> None:
        """Raise an interrupt or a bottom half from a core, on behalf of a thread if there is one."""
        system, is_interrupt = self._system, routine.category == INTERRUPT
        if is_interrupt and not routine.is_local:
            core = self._scheduler.route_interrupt(routine, core)
            if core not in range(system.cores):
                problem = f"{type(self._scheduler).__name__}.route_interrupt() returned {shown(core)}."
                raise InputError(f"{problem} Return a core from 0 to {system.cores - 1}.")
        task = self._free.pop() if self._free else self.kernel_task("handler")
        task.function, task.name = self._functions.begin(routine, parent, thread, core), routine.name
        task.function.raised, self.carriers[task] = system.now, handler
        while parent and parent.parent and parent.routine.category in (INTERRUPT, BOTTOM_HALF):
            parent = parent.parent
        self._causes[task] = parent.routine.index if parent else None
        if is_interrupt or not self._scheduler.places_bottom_halves:
            (self._interrupts if is_interrupt else self._bottom_halves)[core].append(task)
            system.interrupt(core, self._next)
        else:
            task.core = core
            task.pending.append(_Scheduled())
            system.make_runnable(task, core)

    def _next(self, core: int) -> Job | None:
        while queue := self._interrupts[core] or self._bottom_halves[core]:
            task = queue[0]
            if task.left or self._proceed(task, core):
                return task
            self._free.append(queue.popleft())
            self._end(task, core)
        return None

    def _go_on_scheduled(self, task: Task, again: _Scheduled) -> None:
        if self._proceed(task, task.core or 0):
            task.pending.append(again)
        else:
            task.block("interrupt")
            self._end(task, task.core or 0)
            self._free.append(task)  # only now, since it still has the core

    def _proceed(self, task: Task, core: int) -> bool:
        function: SuperFunction = task.function
        if function.stint:
            self._functions.end_stint(task)
            if (cause := self._causes[task]) is not None:
                self._functions.answers_ns[cause] += task.cpu_ns - function.cpu_mark
        else:
            function.core, function.waited = core, self._system.now - function.raised
        return self.carriers[task].proceed(task, core)

    def _end(self, task: Task, core: int) -> None:
        function: SuperFunction = task.function
        self._functions.end(function)
        if function.routine.category == INTERRUPT:
            self.served += 1
            self.latency_ns += function.waited
            self.response_ns += self._system.now - function.raised
        self.carriers[task].finish(function, core)
