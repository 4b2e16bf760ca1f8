"""Carry threads through their application's SuperFunction and their system calls."""

from collections import Counter
from typing import NamedTuple

from jitterlab.engine.events import Stopped
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.devices import Devices
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.workloads.superfunctions.mix import Execute, Exit, Request, Start
from jitterlab.workloads.superfunctions.types import APPLICATION


class _Block(NamedTuple):
    """A system call waits for its device, and then has `instructions` to go."""

    request: Request
    instructions: int


class _Rest(NamedTuple):
    """What is left of a SuperFunction after a wait."""

    instructions: int


class Execution:
    """The threads' counters, and the handlers of invented programs' operations.

    The scheduler is told whenever a thread changes function.
    """

    def __init__(self, run: Run, functions: Functions, devices: Devices, scheduler: Scheduler) -> None:
        self.migrations = 0
        self.rounds: Counter[str] = Counter()  # finished, by program
        self.instructions: Counter[int] = Counter()  # by thread
        self._point, self._function_changed = run.threads.point, scheduler.function_changed
        self._functions, self._devices = functions, devices
        self._cores: dict[Task, int] = {}  # where each thread last ran
        run.handle(Start, self._start)
        run.handle(Execute, self._execute)
        run.handle(Exit, self._exit)
        run.handle(_Block, self._block)
        run.handle(_Rest, lambda task, rest: functions.begin_stint(task, rest.instructions))
        run.listen(Stopped, self._stopped)

    def _start(self, task: Task, start: Start) -> None:
        task.function = self._functions.begin(start.routine, None, task, task.core or 0)
        self._cores[task] = task.core or 0

    def end_stint(self, task: Task) -> int:
        """Count the stint that a thread has finished, and return its instructions."""
        self.instructions[task.number] += (instructions := self._functions.end_stint(task))
        task.function.core = core = task.core or 0
        if self._cores.setdefault(task, core) != core:
            self._moved(task, core)
        return instructions

    def _stopped(self, event: Stopped) -> None:
        """A move may come in the middle of a stint."""
        if self._cores.get(event.task, event.core) != event.core:
            self._moved(event.task, event.core)

    def _moved(self, task: Task, core: int) -> None:
        self._cores[task] = task.function.core = core
        self.migrations += 1

    def _return_to_application(self, task: Task, ends_round: bool) -> SuperFunction:
        function: SuperFunction = task.function
        if function.stint:
            self.end_stint(task)
            if function.parent:
                self._functions.end(function)
                function = task.function = function.parent
            self.rounds[function.routine.name] += ends_round
        return function

    def _execute(self, task: Task, operation: Execute) -> None:
        routine, instructions = operation.routine, operation.instructions
        privileged = routine.category != APPLICATION
        application = self._return_to_application(task, not privileged)
        if privileged:
            task.function = self._functions.begin(routine, application, task, task.core or 0)
            if operation.request:
                task.pending.append(_Block(operation.request, instructions // 2))
                instructions -= instructions // 2
        if self._point:
            self._point(task, routine.profile, privileged)
        self._functions.begin_stint(task, instructions)
        self._function_changed(task)

    def _block(self, task: Task, block: _Block) -> None:
        self.end_stint(task)
        task.block("device")
        task.pending.append(_Rest(block.instructions or 1))
        self._devices.submit(task.function, block.request)

    def _exit(self, task: Task, _: Exit) -> None:
        self._functions.end(self._return_to_application(task, True))
