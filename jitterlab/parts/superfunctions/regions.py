"""Two techniques that split the cores between regions of code that are named beforehand."""

from collections.abc import Hashable

from jitterlab.base.config import PositiveTime
from jitterlab.base.kinds import register
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.allocation import Allocation, allocate
from jitterlab.parts.superfunctions.queues import ONE_TASK
from jitterlab.parts.superfunctions.technique import EPOCH, Rival
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import APPLICATION, SYSTEM_CALL

_NO_REGION = -1  # of interrupts and bottom halves, and of a thread that has not begun


class _Regions(Rival):
    """Each epoch, gives each region cores for its time, with that of the handlers that its requests bring on it."""

    epoch: PositiveTime = EPOCH

    def setup(self) -> None:
        routines = self.functions.routines
        names = [self.name_region(each) if each.category in (SYSTEM_CALL, APPLICATION) else None for each in routines]
        self.region_of = [_NO_REGION if name is None else names.index(name) for name in names]
        self.allocation: Allocation = {}
        self._owing: set[Task] = set()  # Linux's scheduler runs before each of these does
        self._in_linux = [0] * len(names)  # nanoseconds, by routine
        self._counted = [0] * len(names)
        self._demand = dict.fromkeys(self.region_of, 0.0)
        self.system.every(self.epoch, self._begin_epoch, always=True)

    def name_region(self, routine: Routine) -> Hashable:
        """Return what the calls or applications of one region have in common."""
        raise NotImplementedError

    def _choose(self, task: Task, region: int, cores: tuple[int, ...], core: int) -> int:
        raise NotImplementedError

    def _begin_epoch(self) -> None:
        counted = [
            sum(parts) for parts in zip(self.functions.time_ns, self.functions.answers_ns, self._in_linux, strict=True)
        ]
        # Earlier epochs keep half of the say, so that chance does not toss a core between two regions.
        self._demand = {region: time / 2 for region, time in self._demand.items()}
        for region, now, before in zip(self.region_of, counted, self._counted, strict=True):
            self._demand[region] += 0 if region == _NO_REGION else now - before
        self._counted, previous = counted, self.allocation
        self.allocation = allocate(self._demand, self.system.cores, previous=previous)
        if self.allocation != previous:
            for task, core in self.queues.drain():
                self.place(task, core)

    def place(self, task: Task, core: int) -> None:
        region = _NO_REGION if task.function is None else self.region_of[task.function.routine.index]
        if cores := self.allocation.get(region):
            core = self._choose(task, region, cores, core)
        self.queues.push(task, core, region)

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.core is not None:
            self._owing.add(task)
        super().enqueue(task, waker)

    def _steal(self, core: int) -> Task | None:
        return None

    def pick(self, core: int) -> Task | None:
        task = self.queues.pop(core) or self._steal(core)
        if task in self._owing:
            self._owing.remove(task)
            self._in_linux[task.function.routine.index] += self.linux_cost
            self.system.charge(core, self.linux_cost)
        return task


@register("disaggregate-os")
class DisAggregateOs(_Regions):
    """Each application and each subsystem's calls have cores of their own, as many as the last epochs ask for.

    Idle cores steal nothing (Lee, 2013).
    """

    _keys_read = ("subsystem",)

    def name_region(self, routine: Routine) -> Hashable:
        return routine.type if routine.category == APPLICATION else routine.subsystem

    def _choose(self, task: Task, region: int, cores: tuple[int, ...], core: int) -> int:
        homes = task.state = task.state or {}
        home = homes[region] = self.queues.least_loaded(cores, homes.get(region, core))
        return home


@register("flexsc")
class FlexSc(_Regions):
    """System calls have cores of their own, as many as the last epochs ask for.

    No core idles while a thread waits (Soares and Stumm, 2010).
    """

    def reads_key(self, key: str) -> bool:
        return (key == "single_threaded" and self.linux_cost > 0) or super().reads_key(key)

    def name_region(self, routine: Routine) -> Hashable:
        return routine.category == APPLICATION

    def function_changed(self, task: Task) -> None:
        # A process with one thread has nothing to run while its call is served, so it has yielded to Linux.
        if task.function.routine.single_threaded:
            self._owing.add(task)
        super().function_changed(task)

    def _choose(self, task: Task, region: int, cores: tuple[int, ...], core: int) -> int:
        load = self.queues.load
        homes = task.state = task.state or {}
        home = homes.get(region, core)
        best = self.queues.least_loaded(cores, home)
        if load[best]:
            if 0 in load:
                # The core that it leaves is about to look for work of its own sort.
                for other, busy in enumerate(load):
                    if not busy and (other != core or not task.left):
                        return other
            if home in cores and load[home] <= load[best] + ONE_TASK:
                best = home
        homes[region] = best
        return best

    def _steal(self, core: int) -> Task | None:
        queues = self.queues
        for region, cores in self.allocation.items():
            if core in cores and (victim := queues.busiest(region)) is not None:
                return queues.steal(core, victim, region)
        victim = queues.busiest()
        return None if victim is None else queues.steal(core, victim)
