"""Invented devices, which answer with an interrupt and its bottom half."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.parts.superfunctions.interrupts import Interrupts
from jitterlab.workloads.superfunctions.mix import Line, Mix, Request, chances
from jitterlab.workloads.superfunctions.types import INTERRUPT


class Devices:
    """Turns requests into handlers."""

    def __init__(self, run: Run, functions: Functions, interrupts: Interrupts) -> None:
        self.system, self.interrupts = run.system, interrupts
        self._point, self._functions = run.threads.point, functions
        self._stacks: dict[int, Task] = {}

    def submit(self, call: SuperFunction, request: Request) -> None:
        """Send a device the request of a system call, which has blocked."""
        self.system.after(request.latency_ns, lambda: self._answer(request, call, call.core))

    def start_unasked(self, mix: Mix) -> None:
        """Start the interrupts that nobody waits for."""
        for line in mix.lines.values():
            if line.device.rate:
                draws = chances(self.interrupts.context(f"device {line.name}"))
                self._await_unasked(mix, line, draws, itertools.cycle(range(self.system.cores)))

    def _await_unasked(self, mix: Mix, line: Line, draws: Iterator[float], cores: Iterator[int]) -> None:
        def arrive() -> None:
            self._answer(mix.request(line, 0, draws), None, next(cores))
            self._await_unasked(mix, line, draws, cores)

        self.system.after(math.ceil(-1e9 * math.log1p(-next(draws)) / (line.device.rate or 1)), arrive)

    def _answer(self, request: Request, call: SuperFunction | None, origin: int) -> None:
        thread = call.thread if call else None
        self.interrupts.start(request.line.interrupt, call, thread, origin, _Answer(self, request))

    def begin_stint(self, task: Task, instructions: int, core: int) -> None:
        """Handlers run on their core's own stack, so their private regions are the core's."""
        self._functions.begin_stint(task, instructions)
        if self._point:
            if core not in self._stacks:
                self._stacks[core] = self.interrupts.kernel_task(f"stack of core {core}")
            self._point(self._stacks[core], task.function.routine.profile, True)
            task.cursor = self._stacks[core].cursor


@dataclass(slots=True)
class _Answer:
    """What both handlers of a request do."""

    devices: Devices
    request: Request

    def proceed(self, task: Task, core: int) -> bool:
        function: SuperFunction = task.function
        if not function.has_run:
            length = self.request.interrupt if function.routine.category == INTERRUPT else self.request.bottom_half
            self.devices.begin_stint(task, length, core)
        return not function.has_run

    def finish(self, function: SuperFunction, core: int) -> None:
        if function.routine.category == INTERRUPT and (bottom_half := self.request.line.bottom_half):
            self.devices.interrupts.start(bottom_half, function, function.thread, core, self)
        elif function.thread:
            self.devices.system.make_runnable(function.thread, core)
