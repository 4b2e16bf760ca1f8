"""SLICC (Atta, Tozun, Ailamaki and Moshovos, 2012): a thread that misses goes to the i-cache that has its code."""

import itertools
import math
from typing import TYPE_CHECKING

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.memory.kernels.dilution import ANY_TEAM, NO_TEAM
from jitterlab.parts.memory.monitors import Thresholds
from jitterlab.parts.superfunctions.allocation import allocate
from jitterlab.parts.superfunctions.policy import Facilities, Policy
from jitterlab.parts.superfunctions.queues import Queues

if TYPE_CHECKING:
    from jitterlab.parts.superfunctions.techniques import Slicc

# A queue takes this many over an even share. With fewer, threads spoil a cache that they cannot leave. With more,
# they pile up while other cores idle. It was chosen on threads that follow one long path, not on the stand-ins.
_SLACK = 2


class Collectives(Policy):
    """A program's threads are a team, whose `state` is its number. Teams start on equal shares of the cores.

    A core belongs to the team that last sent it a thread. Idle cores steal nothing.
    """

    def __init__(self, config: "Slicc", system: System, facilities: Facilities) -> None:
        super().__init__(system, facilities)
        self._config, self._queues = config, Queues(system)
        sizes = list(self.threads.values())
        shares = allocate(dict.fromkeys(range(len(sizes)), 1), system.cores)
        self._arrivals = (
            (team, core)
            for team, size in enumerate(sizes)
            for core in itertools.islice(itertools.cycle(shares[team]), size)
        )
        self._longest = [math.ceil(size / len(shares[team])) + _SLACK for team, size in enumerate(sizes)]
        self._team = [0] * system.cores
        self._welcomes = [ANY_TEAM] * system.cores
        self._idle = dict.fromkeys(range(system.cores))  # in the order in which they fell idle
        self._turn_ends = [0] * system.cores
        self._woken: set[Task] = set()
        self._holders: dict[int, list[int]] = {}  # of the code that a core's thread is about to leave for
        thresholds = Thresholds(config.fill_up, config.dilution, config.window, config.matched)
        self._monitors = self.memory.watch_misses(thresholds, self._alarmed) if self.memory else None
        if self._monitors:
            self._monitors.welcomes[:] = ANY_TEAM

    def _alarmed(self, core: int, holders: list[int]) -> None:
        self._holders[core] = holders
        self.system.reschedule(core)

    def _advertise(self, core: int) -> None:
        """Tell the monitors whose threads a core would take."""
        team = self._team[core]
        if not self._queues.load[core]:
            welcome = ANY_TEAM
            self._idle.setdefault(core)
        else:
            welcome = team if len(self._queues.waiting[core]) < self._longest[team] else NO_TEAM
            self._idle.pop(core, None)
        if self._monitors and welcome != self._welcomes[core]:
            self._welcomes[core] = self._monitors.welcomes[core] = welcome

    def _send(self, task: Task, core: int) -> None:
        self._team[core] = task.state
        self._queues.push(task, core)
        self._advertise(core)

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.core is None:
            task.state, core = next(self._arrivals)
            self._send(task, core)
        else:
            self._woken.add(task)
            self._send(task, task.core)

    def began(self, task: Task) -> bool:
        return self._turn_is_over(task.core or 0)

    def _turn_is_over(self, core: int) -> bool:
        return self.system.now >= self._turn_ends[core] and bool(self._queues.waiting[core])

    def _destination(self, task: Task, holders: list[int]) -> int | None:
        """Return the least loaded holder, or else the core that has been idle longest, whose code is least wanted."""
        if matches := [core for core in holders if self._welcomes[core] in (ANY_TEAM, task.state)]:
            return min(matches, key=self._queues.load.__getitem__)
        core = next(iter(self._idle), None)
        if core is not None and self._monitors:
            self._monitors.refill(core)
        return core

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        holders = self._holders.pop(core, None)
        target = self._destination(task, holders) if runnable and holders is not None else None
        if runnable and target is None and not self._turn_is_over(core):  # another thread got there first
            self._queues.keep(task, core)
            return
        self._queues.release(core)
        self._turn_ends[core] = 0
        if runnable:
            if target is None:
                self._woken.add(task)
            self._send(task, core if target is None else target)

    def pick(self, core: int) -> Task | None:
        task = self._queues.pop(core)
        self._advertise(core)
        if task is None or self._turn_ends[core]:
            return task
        self._turn_ends[core] = self.system.now + self._config.time_slice
        if self._monitors:
            self._monitors.begin(core, task.state)
        if task in self._woken:
            self._woken.remove(task)
            self.charge(core, self._config.linux_cost)
        return task
