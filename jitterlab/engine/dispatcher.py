"""Which task is on which core: the meeting point of the cores and the scheduler."""

from collections.abc import Callable, Sized
from dataclasses import dataclass

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_cpu_list
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import SCHEDULER_RANK, Alarm, Environment, Process
from jitterlab.engine.core import Core, Job
from jitterlab.engine.events import Switched
from jitterlab.engine.nodes import Nodes
from jitterlab.engine.system import Hooks, Queues
from jitterlab.engine.task import Task


@dataclass
class SchedulerWork:
    """The job of switching a core to another task, or of running a scheduler's own instructions."""

    left: int = 0
    name: str = "scheduler"
    account: int = ledger.SCHEDULING
    work_ns: int = 0
    cpu_ns: int = 0


class Dispatcher:
    """Carries out a scheduler's decisions. The scheduler sees it as a `System`."""

    def __init__(self, env: Environment, board: Board, nodes: Nodes, proceed: Callable[[Task], bool]) -> None:
        """`proceed` takes a task to its next piece of work, and tells whether it still needs its core."""
        self.cores = board.cores
        self.cores_per_node = nodes.size
        self.groups = board.groups
        self.cores_per_cache = board.cores_per_cache
        self.running: list[Task | None] = [None] * board.cores
        self.now = 0
        self.hardware: list[Core] = []
        self.urgent: list[Callable[[int], Job | None] | None] = [None] * board.cores  # asked before a core's task
        self.switch_listeners: list[Callable[[Switched], object]] = []
        self.leave_listeners: list[Callable[[Task, int], None]] = []  # told of each task that is switched out
        self._env = env
        self._nodes = nodes
        self._proceed = proceed
        self._queued = 0
        self._choose_again = [False] * board.cores
        self._last: list[Task | None] = [None] * board.cores
        self._switch_cost = 0
        self._switches: list[SchedulerWork] = []
        self._dormant_ticks: list[Alarm] = []
        self._later_affinities: dict[Task, range | tuple[int, ...]] = {}
        env.on_event = self._keep_time

    @property
    def capacities(self) -> list[float]:
        return [core.capacity for core in self.hardware]

    def _keep_time(self, _: object) -> None:
        self.now = int(self._env.now)

    def install(self, name: str, hooks: Hooks, switch_cost: int, can_withdraw: bool) -> None:
        """Take a scheduler, before any thread starts."""
        self._scheduler_name, self._switch_cost = name, switch_cost
        self._switches = [SchedulerWork() for _ in range(self.cores)] if switch_cost else []
        self.follow(hooks)
        self._note_running = hooks._note_running
        self._withdraw = hooks.withdraw if can_withdraw else lambda task: False

    def follow(self, hooks: Queues) -> None:
        """Put the scheduler's questions straight to the part of it that answers them, before any thread starts."""
        self._enqueue, self._pick, self._stopped = hooks.enqueue, hooks.pick, hooks.stopped

    def dispatch(self, core: int, now: int) -> Job | None:
        """Return what a core does next. An operation that ends as its time slice does is finished first."""
        self.now = now
        running = self.running
        while True:
            if (urgent := self.urgent[core]) is not None and (job := urgent(core)) is not None:
                return job
            if self._switch_cost and self._switches[core].left:
                return self._switches[core]
            task = running[core]
            if task is not None:
                runnable = task.left > 0 or self._proceed(task)
                if runnable and not self._choose_again[core]:
                    return task
                running[core] = None
                for note in self.leave_listeners:
                    note(task, core)
                if runnable:
                    for listener in self.switch_listeners:
                        listener(Switched(core, None, now))
                    self._requeue(task, core)
                else:
                    self._stopped(task, core, False)
            self._choose_again[core] = False
            task = self._pick(core)
            if task is None:
                return None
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
            for listener in self.switch_listeners:
                listener(Switched(core, task, now))
            if self._switch_cost and task is not self._last[core]:
                self._switches[core].left, self._last[core] = self._switch_cost, task

    def _requeue(self, task: Task, core: int) -> None:
        """Give the scheduler back a task that can still run. If it may no longer run here, it leaves and wakes."""
        if core in task.cores:
            self._count_queued(task)
            self._stopped(task, core, True)
        else:
            self._stopped(task, core, False)
            self.make_runnable(task, None)

    def set_affinity(self, task: Task, cores: object) -> None:
        allowed = self.checked_affinity(task, cores)
        self._later_affinities.pop(task, None)
        if len(allowed) == len(task.cores) and allowed == tuple(task.cores):
            return
        if not task.queued:
            task.cores = allowed
            if task.core is not None and self.running[task.core] is task:
                self._note_running(task)
                if task.core not in allowed:
                    self.reschedule(task.core)
        elif self._withdraw(task):
            task.cores = allowed
            self._enqueue(task, None)
        else:
            self._later_affinities[task] = allowed

    def checked_affinity(self, task: Task, cores: object) -> tuple[int, ...]:
        """Return an affinity as the sorted numbers on the task's node, or refuse it in the task's name."""
        numbers = f"Give numbers from 0 to {self.cores - 1}."
        if isinstance(cores, Sized) and not len(cores):
            raise InputError(f"Thread {task.name!r}: an empty affinity leaves it no core to run on. {numbers}")
        try:
            allowed = parse_cpu_list(cores)
        except InputError as error:
            raise InputError(f"Thread {task.name!r}: {error}") from None
        if allowed[-1] >= self.cores:
            raise InputError(f"Thread {task.name!r}: there is no core {allowed[-1]}. {numbers}")
        return tuple(self._nodes.confine(task.name, allowed, task.node))

    def _bad_pick(self, task: object, core: int) -> InputError:
        if not isinstance(task, Task):
            problem = "is not a task. Return one that was enqueued, or None"
        elif task.queued:
            problem = "may not run there. Check `core in task.cores`"
        else:
            problem = "is not waiting to run. Remove a task from the queue when it is picked"
        return InputError(f"{self._scheduler_name}.pick({core}) returned {shown(task)}, which {problem}.")

    def _count_queued(self, task: Task) -> None:
        task.queued = True
        self._queued += 1
        while self._dormant_ticks:
            self._dormant_ticks.pop().ring_now()

    def make_runnable(self, task: Task, waker: int | None) -> None:
        """Hand a new or woken task to the scheduler. `waker` is the core that woke it, if one did."""
        self._count_queued(task)
        self._enqueue(task, waker)

    def reschedule(self, core: int) -> None:
        self._choose_again[core] = True
        self.hardware[core].poke(self.now)

    def wake_idle(self, task: Task) -> None:
        preferred = () if task.core is None or task.core not in task.cores else (task.core,)
        for core in (*preferred, *task.cores):
            if self.running[core] is None and not self._choose_again[core]:
                self.reschedule(core)
                return

    def after(self, delay: int, action: Callable[[], None]) -> None:
        Alarm(self._env, delay, SCHEDULER_RANK).callbacks.append(lambda _: self._act(action))

    def _act(self, action: Callable[[], None]) -> None:
        self.now = int(self._env.now)
        action()

    def every(self, period: int, action: Callable[[], None], *, always: bool = False) -> None:
        if not isinstance(period, int) or period <= 0:
            raise InputError(f"A scheduler cannot act every {shown(period)}. Give nanoseconds above zero.")
        self._env.process(self._ticks(int(period), action, always))

    def _ticks(self, period: int, action: Callable[[], None], always: bool) -> Process:
        env, due = self._env, period
        while True:
            yield Alarm(env, due - int(env.now), SCHEDULER_RANK)
            if always or self._queued:
                self._act(action)
            else:
                self._dormant_ticks.append(dormant := Alarm(env, None, SCHEDULER_RANK))
                yield dormant
            due = max(due + period, -(-int(env.now) // period) * period)
