"""What the configs of the two Linux schedulers share."""

from collections.abc import Iterable

from jitterlab.base.kinds import is_built_in
from jitterlab.engine.rules import NO_MOVES, Rule
from jitterlab.engine.system import Hooks, System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.scheduler import Scheduler

_MOST_CORES_THAT_SCALE = 8


def scaling_factor(system: System, *, capped: bool = True) -> int:
    """Return what Linux multiplies its slices by: 1 + floor(log2(cores)). Later kernels count 8 cores at most."""
    return (min(system.cores_per_node, _MOST_CORES_THAT_SCALE) if capped else system.cores_per_node).bit_length()


class LinuxScheduler(Scheduler):
    """Passes each hook on to the queues of the run, which are a plain object because a config's attributes are slow."""

    def _queues_of_a_run(self) -> Hooks:
        raise NotImplementedError

    def key_rules(self) -> Iterable[Rule]:
        balancing = "balance_interval busy_factor imbalance active_push"
        return [
            *super().key_rules(),
            Rule(LinuxScheduler, balancing, lambda _, facts: facts.nothing_moves, NO_MOVES),
            Rule(LinuxScheduler, "scale_with_cores", lambda _, facts: facts.board.cores_per_node == 1, "on one core."),
        ]

    def setup(self) -> None:
        self._run = self._queues_of_a_run()

    def _hooks(self) -> Hooks:
        # Unless a user's subclass has its own, the dispatcher calls the run directly and saves a call each time.
        return self._run if is_built_in(type(self)) else self

    def enqueue(self, task: Task, waker: int | None) -> None:
        self._run.enqueue(task, waker)

    def pick(self, core: int) -> Task | None:
        return self._run.pick(core)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        self._run.stopped(task, core, runnable)

    def withdraw(self, task: Task) -> bool:
        return self._run.withdraw(task)

    def _note_running(self, task: Task) -> None:
        self._run._note_running(task)
