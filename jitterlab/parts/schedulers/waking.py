"""Where later kernels put a task that wakes, by the rules of Linux 6.12."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.balancing import Queue

_SECOND = 10**9


@dataclass(slots=True)
class _History:
    last_woken: Task | None = None
    flips: int = 0  # how often it has lately woken another task than the last
    decayed_at: int = 0
    recent_core: int | None = None


class WakePlacer:
    """Chooses between the waker's core and the previous one, and then looks for an idle core in that cache."""

    def __init__(self, system: System, queues: Sequence[Queue], imbalance: float) -> None:
        self._system, self._queues = system, queues
        self._bias = 1 + (imbalance - 1) / 2
        self._histories: dict[Task, _History] = {}

    def _history(self, task: Task) -> _History:
        if task not in self._histories:
            self._histories[task] = _History()
        return self._histories[task]

    def core_for(self, task: Task, previous: int, waker: int | None) -> int:
        """Return the core for a task that may use `previous`."""
        target = previous
        pulls = waker is not None and not self._wakes_many(self._system.running[waker], task)
        if pulls and waker is not None and waker in task.cores and self._prefers(task, waker, previous):
            target = waker
        return self._idle_near(task, target, previous)

    def _wakes_many(self, waker: Task | None, task: Task) -> bool:
        """Tell a server of many clients, which would pile them all up in its own cache."""
        if waker is None:
            return False
        history, now, cores = self._history(waker), self._system.now, self._system.cores_per_cache
        if now - history.decayed_at > _SECOND:
            history.flips, history.decayed_at = history.flips // 2, now
        if history.last_woken is not task:
            history.last_woken, history.flips = task, history.flips + 1
        fewer, more = sorted((history.flips, self._history(task).flips))
        return fewer >= cores and more >= fewer * cores

    def _prefers(self, task: Task, waker: int, previous: int) -> bool:
        if waker == previous or not self._queues[previous].load:
            return False
        now = self._system.now
        own = task.state.usage.at(now)  # it still counts on the previous core
        here, there = (self._queues[core].usual_load(now) for core in (waker, previous))
        return bool(here + own < self._bias * (there - own))

    def _idle_near(self, task: Task, target: int, previous: int) -> int:
        queues, size = self._queues, self._system.cores_per_cache
        if not queues[target].load:
            return target
        first, history = target - target % size, self._history(task)
        recent, history.recent_core = history.recent_core, previous
        for cores in ((previous, recent), range(target + 1, first + size), range(first, target)):
            for core in cores:
                if core is not None and first <= core < first + size and core in task.cores and not queues[core].load:
                    return core
        return target
