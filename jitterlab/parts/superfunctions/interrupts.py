"""Devices, their interrupts and bottom halves."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from jitterlab.base.errors import InputError, shown
from jitterlab.engine.core import Job
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.superfunctions.mix import Line, Mix, Request, chances
from jitterlab.workloads.superfunctions.types import INTERRUPT
from jitterlab.workloads.tasks import named_owner

_NO_THREAD = -1  # as a task's number, it makes the kernel the owner of its lines


class _Picked(NamedTuple):
    """A scheduler has given a bottom half a core."""


class _Done(NamedTuple):
    """A scheduled bottom half has run."""


def _no_program(_: Context) -> ops.Program:
    yield from ()


class Interrupts:
    """Runs on each core, before its task: interrupts, then bottom halves.

    An interrupt preempts a bottom half, but waits for another interrupt. Unless the scheduler says otherwise, it comes
    to the core that made the request, and its bottom half follows there.
    """

    def __init__(self, run: Run, functions: Functions, scheduler: Scheduler) -> None:
        self.carriers: list[Task] = []  # the tasks that handlers run as, which are used again and again
        self.served = 0
        self.latency_ns = 0  # from being raised to the handler's start, summed
        self.response_ns = 0  # and to its end
        self._system, self._scheduler = run.system, scheduler
        self._point, self._functions, self._streams = run.threads.point, functions, run.streams
        self._free: list[Task] = []
        self._interrupts: list[deque[Task]] = [deque() for _ in run.cores]
        self._bottom_halves: list[deque[Task]] = [deque() for _ in run.cores]
        self._stacks: dict[int, Task] = {}
        run.handle(_Picked, lambda task, _: self._begin(task, task.core or 0))
        run.handle(_Done, self._end_scheduled)

    def submit(self, call: SuperFunction, request: Request) -> None:
        """Send a device the request of a system call, which has blocked."""
        self._system.after(request.latency_ns, lambda: self._raise(request, call, call.core))

    def start_unasked(self, mix: Mix) -> None:
        """Start the interrupts that nobody waits for."""
        for line in mix.lines.values():
            if line.device.rate:
                draws = chances(self._context(f"device {line.name}"))
                self._await_unasked(mix, line, draws, itertools.cycle(range(self._system.cores)))

    def _await_unasked(self, mix: Mix, line: Line, draws: Iterator[float], cores: Iterator[int]) -> None:
        def arrive() -> None:
            self._raise(mix.request(line, 0, draws), None, next(cores))
            self._await_unasked(mix, line, draws, cores)

        self._system.after(math.ceil(-1e9 * math.log1p(-next(draws)) / (line.device.rate or 1)), arrive)

    def _context(self, name: str) -> Context:
        return Context(name, 0, named_owner(name), self._streams, lambda: self._system.now)

    def _kernel_task(self, name: str) -> Task:
        return Task(ops.Thread(name, _no_program), self._context(name), _NO_THREAD, 0, range(self._system.cores))

    def _raise(self, request: Request, call: SuperFunction | None, origin: int) -> None:
        routine, system = request.line.interrupt, self._system
        core = self._scheduler.route_interrupt(routine, origin)
        if core not in range(system.cores):
            problem = f"{type(self._scheduler).__name__}.route_interrupt() returned {shown(core)}."
            raise InputError(f"{problem} Return a core from 0 to {system.cores - 1}.")
        if not self._free:
            self.carriers.append(self._kernel_task("handler"))
            self._free.append(self.carriers[-1])
        task = self._free.pop()
        function = task.function = self._functions.begin(routine, call, call.thread if call else None, core)
        function.request, function.raised = request, system.now
        self._interrupts[core].append(task)
        system.interrupt(core, self._next)

    def _next(self, core: int) -> Job | None:
        while queue := self._interrupts[core] or self._bottom_halves[core]:
            task = queue[0]
            if not task.function.stint:
                self._begin(task, core)
            if task.left:
                return task
            self._end(queue.popleft(), core)
        return None

    def _begin(self, task: Task, core: int) -> None:
        function: SuperFunction = task.function
        routine, request = function.routine, function.request
        assert request is not None
        task.name, function.core = routine.name, core
        function.waited = self._system.now - function.raised
        self._functions.begin_stint(task, request.interrupt if routine.category == INTERRUPT else request.bottom_half)
        if self._point:
            # Handlers run on their core's own stack, so their private regions are the core's.
            if core not in self._stacks:
                self._stacks[core] = self._kernel_task(f"stack of core {core}")
            self._point(self._stacks[core], routine.profile, True)
            task.cursor = self._stacks[core].cursor

    def _end(self, task: Task, core: int) -> None:
        function: SuperFunction = task.function
        request = function.request
        assert request is not None
        self._functions.end_stint(task)
        self._functions.end(function)
        if thread := function.thread:
            self._functions.answers_ns[thread.function.routine.index] += task.cpu_ns - function.cpu_mark
        if function.routine.category == INTERRUPT:
            self.served += 1
            self.latency_ns += function.waited
            self.response_ns += self._system.now - function.raised
            if request.line.bottom_half:
                task.function = self._functions.begin(request.line.bottom_half, function, function.thread, core)
                task.function.request = request
                self._defer(task, core)
                return
        self._free.append(task)
        if thread:
            self._system.make_runnable(thread, core)

    def _defer(self, task: Task, core: int) -> None:
        if self._scheduler.places_bottom_halves:
            task.core = core
            task.pending += (_Done(), _Picked())
            self._system.make_runnable(task, core)
        else:
            self._bottom_halves[core].append(task)

    def _end_scheduled(self, task: Task, _: _Done) -> None:
        task.block("interrupt")
        self._end(task, task.core or 0)
