"""One core's run queue under CFS."""

from collections.abc import Iterator

from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.pelt import LoadAvg
from jitterlab.parts.schedulers.weights import NICE_0_WEIGHT, weight_of


class SchedEntity:
    """A task's standing. Its `vruntime` grows with all its time on a core, detours included."""

    __slots__ = ("avg", "cfs_rq", "cores", "inv_weight", "last_ran", "vruntime", "weight")

    def __init__(self, task: Task, cfs_rq: "CfsRq") -> None:
        self.weight = weight_of(task.nice)
        self.inv_weight = NICE_0_WEIGHT / self.weight  # vruntime a nanosecond
        self.cores = task.cores  # as last seen, to notice a change
        self.cfs_rq = cfs_rq
        self.vruntime = 0.0
        self.last_ran = -(10**18)
        self.avg = LoadAvg()


class CfsRq:
    """The running task, and the `timeline` of those that wait: a heap by virtual runtime and then by arrival."""

    __slots__ = ("avg", "core", "curr", "exec_start", "load", "min_vruntime", "slice_start", "timeline")

    def __init__(self, core: int, *, tracks_load: bool) -> None:
        """Only later kernels track the decayed load."""
        self.core = core
        self.timeline: list[tuple[float, int, Task]] = []
        self.curr: SchedEntity | None = None
        self.load = 0
        self.avg = LoadAvg() if tracks_load else None
        self.min_vruntime = 0.0
        self.exec_start = self.slice_start = 0

    def update_curr(self, now: int) -> None:
        """Bring the running task's virtual runtime, and `min_vruntime`, up to now."""
        curr = self.curr
        if curr is not None:
            curr.vruntime = least = curr.vruntime + (now - self.exec_start) * curr.inv_weight
            self.exec_start = now
            if self.timeline and self.timeline[0][0] < least:
                least = self.timeline[0][0]
            if least > self.min_vruntime:
                self.min_vruntime = least

    def waiting(self) -> Iterator[tuple[Task, int]]:
        return ((task, task.state.last_ran) for *_, task in reversed(self.timeline))

    def load_avg(self, now: int) -> float:
        return self.avg.at(now) if self.avg else self.load

    def account(self, entity: SchedEntity, weight: int, now: int) -> None:
        """Add a task's weight to the load, or take it off."""
        self.load += weight
        if self.avg:
            self.avg.add(now, weight)
            entity.avg.add(now, weight)
