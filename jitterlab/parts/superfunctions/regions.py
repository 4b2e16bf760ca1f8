"""Two techniques that split the cores between regions of code that are named beforehand."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.allocation import Allocation, allocate
from jitterlab.parts.superfunctions.policy import Facilities, Policy
from jitterlab.parts.superfunctions.queues import ONE_TASK, Queues
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import APPLICATION, SYSTEM_CALL

if TYPE_CHECKING:
    from jitterlab.parts.superfunctions.techniques import DisAggregateOs, FlexSc

_NO_REGION = -1  # of interrupts and bottom halves, and of a thread that has not begun


class _Regions(Policy):
    """Each epoch, gives each region cores for its time, with that of the handlers that its requests bring on it."""

    def __init__(self, config: "DisAggregateOs | FlexSc", system: System, facilities: Facilities) -> None:
        super().__init__(system, facilities)
        routines = self.functions.routines
        names = [self._name_region(each) if each.category in (SYSTEM_CALL, APPLICATION) else None for each in routines]
        self.region_of = [_NO_REGION if name is None else names.index(name) for name in names]
        self.allocation: Allocation = {}
        self._queues = Queues(system)
        self._linux_cost = int(config.linux_cost)
        self._owing: set[Task] = set()  # Linux's scheduler runs before each of these does
        self._in_linux = [0] * len(names)  # nanoseconds, by routine
        self._counted = [0] * len(names)
        self._demand = dict.fromkeys(self.region_of, 0.0)
        system.every(config.epoch, self._begin_epoch, always=True)

    def _name_region(self, routine: Routine) -> Hashable:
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
            for task, core in self._queues.drain():
                self._place(task, core)

    def _place(self, task: Task, core: int) -> None:
        region = _NO_REGION if task.function is None else self.region_of[task.function.routine.index]
        if cores := self.allocation.get(region):
            core = self._choose(task, region, cores, core)
        self._queues.push(task, core, region)

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.core is not None:
            self._owing.add(task)
        self._place(task, next(self.first_cores) if task.core is None else task.core)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        self._queues.release(core)
        if runnable:
            self._place(task, core)

    def _steal(self, core: int) -> Task | None:
        return None

    def pick(self, core: int) -> Task | None:
        task = self._queues.pop(core) or self._steal(core)
        if task in self._owing:
            self._owing.remove(task)
            self._in_linux[task.function.routine.index] += self._linux_cost
            self.charge(core, self._linux_cost)
        return task


class Disaggregation(_Regions):
    """DisAggregateOS (Lee, 2013). The regions are each application and each subsystem. Idle cores steal nothing."""

    def _name_region(self, routine: Routine) -> Hashable:
        return routine.type if routine.category == APPLICATION else routine.subsystem

    def _choose(self, task: Task, region: int, cores: tuple[int, ...], core: int) -> int:
        homes = task.state = task.state or {}
        home = homes[region] = self._queues.least_loaded(cores, homes.get(region, core))
        return home


class ExceptionLess(_Regions):
    """FlexSC (Soares and Stumm, 2010). The regions are user and kernel, and no core idles while a thread waits."""

    def _name_region(self, routine: Routine) -> Hashable:
        return routine.category == APPLICATION

    def began(self, task: Task) -> bool:
        # A process with one thread has nothing to run while its call is served, so it has yielded to Linux.
        if task.function.routine.single_threaded:
            self._owing.add(task)
        return True

    def _choose(self, task: Task, region: int, cores: tuple[int, ...], core: int) -> int:
        load = self._queues.load
        homes = task.state = task.state or {}
        home = homes.get(region, core)
        best = self._queues.least_loaded(cores, home)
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
        queues = self._queues
        for region, cores in self.allocation.items():
            if core in cores and (victim := queues.busiest(region)) is not None:
                return queues.steal(core, victim, region)
        victim = queues.busiest()
        return None if victim is None else queues.steal(core, victim)
