"""Where later kernels put a task that wakes, by the rules of Linux 6.12."""

from collections.abc import Sequence
from dataclasses import dataclass

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.balancing import RunQueue

_SECOND = 10**9


@dataclass(slots=True)
class _WakeeStats:
    last_wakee: Task | None = None
    wakee_flips: int = 0  # how often it has lately woken another task than the last
    decayed_at: int = 0
    recent_used_core: int | None = None


class WakePlacer:
    """Chooses between the waker's core and the previous one, and then looks for an idle core in that cache."""

    def __init__(self, system: System, queues: Sequence[RunQueue], imbalance: float) -> None:
        self._system, self._queues = system, queues
        self._bias = 1 + (imbalance - 1) / 2
        self._wakee_stats: dict[Task, _WakeeStats] = {}

    def _stats_of(self, task: Task) -> _WakeeStats:
        if task not in self._wakee_stats:
            self._wakee_stats[task] = _WakeeStats()
        return self._wakee_stats[task]

    def core_for(self, task: Task, previous: int, waker: int | None) -> int:
        """Return the core for a task that may use `previous`."""
        target = previous
        pulls = waker is not None and not self._wake_wide(self._system.running[waker], task)
        if pulls and waker is not None and waker in task.cores and self._wake_affine(task, waker, previous):
            target = waker
        return self._select_idle_sibling(task, target, previous)

    def _wake_wide(self, waker: Task | None, task: Task) -> bool:
        """Tell a server of many clients, which would pile them all up in its own cache."""
        if waker is None:
            return False
        stats, now, cores = self._stats_of(waker), self._system.now, self._system.cores_per_cache
        if now - stats.decayed_at > _SECOND:
            stats.wakee_flips, stats.decayed_at = stats.wakee_flips // 2, now
        if stats.last_wakee is not task:
            stats.last_wakee, stats.wakee_flips = task, stats.wakee_flips + 1
        fewer, more = sorted((stats.wakee_flips, self._stats_of(task).wakee_flips))
        return fewer >= cores and more >= fewer * cores

    def _wake_affine(self, task: Task, waker: int, previous: int) -> bool:
        if waker == previous or not self._queues[previous].load:
            return False
        now = self._system.now
        own = task.state.avg.at(now)  # it still counts on the previous core
        here, there = (self._queues[core].load_avg(now) for core in (waker, previous))
        return bool(here + own < self._bias * (there - own))

    def _select_idle_sibling(self, task: Task, target: int, previous: int) -> int:
        queues, size = self._queues, self._system.cores_per_cache
        if not queues[target].load:
            return target
        first, stats = target - target % size, self._stats_of(task)
        recent, stats.recent_used_core = stats.recent_used_core, previous
        for cores in ((previous, recent), range(target + 1, first + size), range(first, target)):
            for core in cores:
                if core is not None and first <= core < first + size and core in task.cores and not queues[core].load:
                    return core
        return target
