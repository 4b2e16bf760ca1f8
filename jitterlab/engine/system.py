"""What a scheduler, or any other part, may ask of the operating system."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any

from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_cpu_list
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import SCHEDULER_RANK, Alarm, Environment, Process, whole_delay
from jitterlab.engine.core import Core, Job
from jitterlab.engine.nodes import Nodes
from jitterlab.engine.task import Task

SCHEDULER = "scheduler"  # the role of the part that decides


@dataclass
class SchedulerWork:
    """The job of switching a core to another task, or of running a scheduler's own instructions."""

    left: int = 0
    name: str = "scheduler"
    account: int = ledger.SCHEDULING
    work_ns: int = 0
    cpu_ns: int = 0


def _not_installed(task: Task, waker: int | None) -> None:
    raise InputError(
        f"Thread {task.name!r} starts before the scheduler has attached. "
        "A scheduler's own attach(run) must call super().attach(run). If it is a helper, give it another name."
    )


class System:
    """Which task is on which core, and the means to change that. Times are nanoseconds. Only read its attributes."""

    cores: int
    """How many there are. Each is known by its number, from 0."""
    cores_per_node: int
    """All of a machine's. On a cluster, no task's `cores` reach beyond its node."""
    groups: tuple[int, ...]
    """The sizes of the nested groups of cores, smallest first."""
    cores_per_cache: int
    """The neighbours that share a last-level cache. Without caches, the largest group or the node."""
    now: int
    """The simulated time."""
    running: list[Task | None]
    """The task on each core."""
    hardware: list[Core]
    """The cores themselves, with their speeds and times."""

    def __init__(self, env: Environment, board: Board, nodes: Nodes) -> None:
        self.cores, self.cores_per_node = board.cores, nodes.size
        self.groups, self.cores_per_cache = board.groups, board.cores_per_cache
        self.now = 0
        self.running = [None] * board.cores
        self.hardware = []
        self._env, self._nodes = env, nodes
        self._queued = 0
        self._need_resched = [False] * board.cores
        self._interrupted = [False] * board.cores  # whether it has any of the next two
        self._overheads: dict[int, SchedulerWork] = {}
        self._handlers: dict[int, list[Callable[[int], Job | None]]] = {}
        self._dormant_ticks: list[Alarm] = []
        self._later_affinities: dict[Task, tuple[int, ...]] = {}
        self._enqueue: Callable[[Task, int | None], object] = _not_installed
        env.on_event = self._keep_time

    @property
    def capacities(self) -> list[float]:
        """Each core's speed at its own nominal frequency, which is 1 unless it is of a core type."""
        return [core.capacity for core in self.hardware]

    def _keep_time(self, _: object) -> None:
        self.now = int(self._env.now)

    def install(self, scheduler: Any) -> None:
        """Take the run's `Scheduler`, which calls this as it attaches."""
        self._scheduler, self._switch_cost = scheduler, int(scheduler.switch_cost)
        self._switches = [SchedulerWork() for _ in range(self.cores if self._switch_cost else 0)]
        self._enqueue, self._pick, self._stopped = scheduler.enqueue, scheduler.pick, scheduler.stopped

    def reschedule(self, core: int) -> None:
        """Make a core choose again, as soon as it is out of any detour."""
        self._need_resched[core] = True
        self.hardware[core].poke(self.now)

    def wake_idle(self, task: Task) -> bool:
        """Make one idle core that the task may use choose again. Tell whether there was one."""
        preferred = () if task.core is None or task.core not in task.cores else (task.core,)
        for core in (*preferred, *task.cores):
            if self.running[core] is None and not self._need_resched[core]:
                self.reschedule(core)
                return True
        return False

    def make_runnable(self, task: Task, waker: int | None) -> None:
        """Hand a new or blocked task to the scheduler. `waker` is the core that woke it, if one did."""
        if task.queued or task.ended:
            raise InputError(f"Thread {task.name!r} is woken, but it does not wait. Wake it once for each block().")
        if task.core is not None and self.running[task.core] is task:
            raise InputError(f"Thread {task.name!r} is woken while it has a core. Wake it later, from system.after().")
        task.blocked, task.awaited = False, None
        self._count_queued(task)
        self._enqueue(task, waker)

    def _count_queued(self, task: Task) -> None:
        task.queued = True
        self._queued += 1
        while self._dormant_ticks:
            self._dormant_ticks.pop().ring_now()

    def set_affinity(self, task: Task, cores: object) -> tuple[int, ...]:
        """Confine a task to these cores from now on, and move it if it is elsewhere. Return those on its node."""
        allowed = self._checked_affinity(task, cores)
        self._later_affinities.pop(task, None)
        if len(allowed) == len(task.cores) and allowed == tuple(task.cores):
            return allowed
        if not task.queued:
            task.cores = allowed
            if task.core is not None and self.running[task.core] is task:
                self._scheduler.affinity_changed(task)
                if task.core not in allowed:
                    self.reschedule(task.core)
        elif self._scheduler.withdraw(task):
            task.cores = allowed
            self._enqueue(task, None)
        else:
            self._later_affinities[task] = allowed
        return allowed

    def _checked_affinity(self, task: Task, cores: object) -> tuple[int, ...]:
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

    def charge(self, core: int, time_ns: int) -> None:
        """Make a core spend this long in the scheduler before all else. The ledger counts it as scheduling."""
        if not isinstance(time_ns, int) or time_ns < 0:
            raise InputError(f"A core cannot be charged {shown(time_ns)}. Give whole nanoseconds, 0 or more.")
        if core not in self._overheads:
            if core not in range(self.cores):
                raise InputError(f"There is no core {shown(core)} to charge. Give numbers from 0 to {self.cores - 1}.")
            self._overheads[core] = SchedulerWork()
        self._overheads[core].left += time_ns
        self._interrupted[core] = True
        self.hardware[core].poke(self.now)

    def interrupt(self, core: int, next_job: Callable[[int], Job | None]) -> None:
        """Take a core, unknown to its scheduler, for the jobs that `next_job(core)` gives until it gives None.

        It is asked whenever the core could change to other work, so it gives one job until none of that is `left`.
        """
        handlers = self._handlers.setdefault(core, [])
        if next_job not in handlers:
            handlers.append(next_job)
        self._interrupted[core] = True
        self.hardware[core].poke(self.now)

    def after(self, delay: float | str, action: Callable[[], None]) -> None:
        """Call `action` once, after nanoseconds, which are rounded, or after a time such as "1ms"."""
        if not isinstance(delay, int) or delay < 0:
            delay = whole_delay(delay)
        Alarm(self._env, delay, SCHEDULER_RANK).callbacks.append(lambda _: self._act(action))

    def _act(self, action: Callable[[], None]) -> None:
        self.now = int(self._env.now)
        action()

    def every(self, period: int, action: Callable[[], None], *, always: bool = False) -> None:
        """Call `action` at each multiple of `period` at which a task is waiting to run, or `always`."""
        if not isinstance(period, int) or period <= 0:
            raise InputError(f"A scheduler cannot act every {shown(period)}. Give nanoseconds above zero.")
        self._env.process(self._ticks(int(period), action, always))

    def _ticks(self, period: int, action: Callable[[], None], always: bool) -> Process:
        env = self._env
        delay = period - int(env.now) % period
        while True:
            yield Alarm(env, delay, SCHEDULER_RANK)
            self.now = due = int(env.now)
            if always or self._queued:
                action()
                delay = period
            else:
                self._dormant_ticks.append(dormant := Alarm(env, None, SCHEDULER_RANK))
                yield dormant
                now = int(env.now)
                delay = -now % period if now > due else period
