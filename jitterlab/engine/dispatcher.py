"""The meeting point of the cores and the scheduler."""

from collections.abc import Callable

from jitterlab.base.errors import InputError, shown
from jitterlab.engine.board import Board
from jitterlab.engine.clock import Environment
from jitterlab.engine.core import Job
from jitterlab.engine.events import Events, Stopped, Switched
from jitterlab.engine.nodes import Nodes
from jitterlab.engine.system import System
from jitterlab.engine.task import Task


class Dispatcher(System):
    """The side of the `System` that cores ask. It carries out the scheduler's decisions."""

    def __init__(
        self, env: Environment, board: Board, nodes: Nodes, events: Events, proceed: Callable[[Task], bool]
    ) -> None:
        """`proceed` takes a task to its next piece of work, and tells whether it still needs its core."""
        super().__init__(env, board, nodes)
        self._proceed = proceed
        self._switch_listeners, self._stop_listeners = events.listeners(Switched), events.listeners(Stopped)
        self._last: list[Task | None] = [None] * board.cores
        self._about_to_idle: set[int] = set()  # once they have paid for a pick that found nothing

    def dispatch(self, core: int, now: int) -> Job | None:
        """Return what a core does next. An operation that ends as its time slice does is finished first."""
        self.now = now
        running, interrupted = self.running, self._interrupted
        while True:
            if interrupted[core]:
                if (job := self._urgent_job(core)) is not None:
                    return job
                if core in self._about_to_idle:
                    self._about_to_idle.remove(core)
                    if not self._need_resched[core]:
                        return None
            if self._switch_cost and self._switches[core].left:
                return self._switches[core]
            task = running[core]
            if task is not None:
                runnable = task.left > 0 or self._proceed(task)
                if runnable and not self._need_resched[core]:
                    if interrupted[core]:  # by the operations that it has just carried out
                        continue
                    return task
                running[core] = None
                for note in self._stop_listeners:
                    note(Stopped(core, task, now))
                if runnable:
                    for listener in self._switch_listeners:
                        listener(Switched(core, None, now))
                    self._requeue(task, core)
                else:
                    self._stopped(task, core, False)
            self._need_resched[core] = False
            task = self._pick(core)
            if task is None:
                if not interrupted[core]:
                    return None
                self._about_to_idle.add(core)
                continue
            if type(task) is not Task or not task.queued or core not in task.cores:
                raise self._bad_pick(task, core)
            self._queued -= 1
            if self._later_affinities and task in self._later_affinities:
                task.cores = self._later_affinities.pop(task)
                if core not in task.cores:
                    self._requeue(task, core)
                    continue
            task.queued, task.core = False, core
            running[core] = task
            for listener in self._switch_listeners:
                listener(Switched(core, task, now))
            if self._switch_cost and task is not self._last[core]:
                self._switches[core].left, self._last[core] = self._switch_cost, task

    def _urgent_job(self, core: int) -> Job | None:
        overhead, handlers = self._overheads.get(core), self._handlers.get(core)
        while not (overhead and overhead.left):
            if not handlers:
                self._interrupted[core] = False
                return None
            if (job := handlers[0](core)) is not None:
                return job
            del handlers[0]
            overhead = self._overheads.get(core)  # the handler may have woken a task, at a charge
        return overhead

    def _requeue(self, task: Task, core: int) -> None:
        """Give the scheduler back a task that can still run. If it may no longer run here, it leaves and wakes."""
        if core in task.cores:
            self._count_queued(task)
            self._stopped(task, core, True)
        else:
            self._stopped(task, core, False)
            self._count_queued(task)
            self._enqueue(task, None)

    def _bad_pick(self, task: object, core: int) -> InputError:
        if not isinstance(task, Task):
            problem = "is not a task. Return one that was enqueued, or None"
        elif task.queued:
            problem = "may not run there. Check `core in task.cores`"
        else:
            problem = "is not waiting to run. Remove a task from the queue when it is picked"
        return InputError(f"{type(self._scheduler).__name__}.pick({core}) returned {shown(task)}, which {problem}.")
