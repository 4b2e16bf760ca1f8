"""Carry threads through their application's SuperFunction and their system calls."""

from collections import Counter
from typing import NamedTuple

from jitterlab.engine.events import Stopped
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.parts.superfunctions.interrupts import Interrupts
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
    """The handlers of the workload's operations. The scheduler is told whenever a thread changes function."""

    def __init__(self, run: Run, functions: Functions, interrupts: Interrupts, scheduler: Scheduler) -> None:
        self.migrations = 0
        self.rounds = [0] * len(functions.routines)  # finished, by application
        self.instructions: Counter[int] = Counter()  # by thread
        self._point, self._function_changed = run.threads.point, scheduler.function_changed
        self._functions, self._interrupts = functions, interrupts
        run.handle(Start, self._start)
        run.handle(Execute, self._execute)
        run.handle(Exit, self._exit)
        run.handle(_Block, self._block)
        run.handle(_Rest, lambda task, rest: functions.begin_stint(task, rest.instructions))
        run.listen(Stopped, lambda event: self._note_core(event.task, event.core))

    def _start(self, task: Task, start: Start) -> None:
        task.function = self._functions.begin(start.routine, None, task, task.core or 0)

    def _end_stint(self, task: Task) -> None:
        self.instructions[task.number] += self._functions.end_stint(task)
        self._note_core(task, task.core or 0)

    def _note_core(self, task: Task, core: int) -> None:
        """Count a thread's move, which may come in the middle of a stint."""
        function: SuperFunction | None = task.function
        if function and function.core != core and function.thread is task:
            function.core = core
            self.migrations += 1

    def _return_to_application(self, task: Task, ends_round: bool) -> SuperFunction:
        function: SuperFunction = task.function
        if function.stint:
            self._end_stint(task)
            if function.parent:
                self._functions.end(function)
                function.parent.core = function.core
                function = task.function = function.parent
            self.rounds[function.routine.index] += ends_round
        return function

    def _execute(self, task: Task, operation: Execute) -> None:
        routine, instructions = operation.routine, operation.instructions
        privileged = routine.category != APPLICATION
        application = self._return_to_application(task, not privileged)
        if privileged:
            task.function = self._functions.begin(routine, application, task, application.core)
            if operation.request:
                task.pending.append(_Block(operation.request, instructions // 2))
                instructions -= instructions // 2
        if self._point:
            self._point(task, routine.profile, privileged)
        self._functions.begin_stint(task, instructions)
        self._function_changed(task)

    def _block(self, task: Task, block: _Block) -> None:
        self._end_stint(task)
        task.block("device")
        task.pending.append(_Rest(block.instructions or 1))
        self._interrupts.submit(task.function, block.request)

    def _exit(self, task: Task, _: Exit) -> None:
        self._functions.end(self._return_to_application(task, True))
