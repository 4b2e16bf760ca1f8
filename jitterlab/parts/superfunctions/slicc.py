"""SLICC (Atta, Tozun, Ailamaki and Moshovos, 2012): a thread that misses goes to the i-cache that has its code."""

import itertools
import math
from bisect import bisect
from typing import Annotated, Self

from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Count, PositiveTime
from jitterlab.base.kinds import register
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.task import Task
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.superfunctions.allocation import allocate
from jitterlab.parts.superfunctions.technique import Amount, Rival

# A queue takes this many over an even share of the threads that can run. With fewer, threads spoil a cache that they
# cannot leave. With more, they pile up while other cores idle. It was chosen on threads that follow one long path.
_SLACK = 2


@register("slicc")
class Slicc(Rival):
    """A thread moves to a core whose i-cache has the last `matched` lines that it missed, or else to an idle one.

    It does so at any miss, once its own has had `fill_up` misses and `dilution` of its last `window` fetches missed.
    A program's threads are a team, whose number is their `state`. Teams start on equal shares of the cores.
    A core belongs to the team that last sent it a thread. Idle cores steal nothing.
    """

    fill_up: Amount = 256
    dilution: Annotated[Count, Field(le=1024)] = 10
    window: Annotated[Count, Field(le=10**9)] = 100
    matched: Annotated[Count, Field(le=8)] = 4
    time_slice: PositiveTime = "10ms"

    @model_validator(mode="after")
    def _check_dilution(self) -> Self:
        if self.dilution > self.window:
            problem = f"{self.dilution:,} misses cannot be among the window's {self.window:,} fetches."
            raise ConfigError("dilution", f"{problem} Lower it, or raise `window`.")
        return self

    def report_section(self, runs: Runs) -> Section:
        section, memory = super().report_section(runs), runs.board.find(Memory)
        if memory and memory.path("instructions") and memory.sample > 1:
            fix = "Set machine.memory.sample = 1."
            section.warnings.append(f"slicc decides on single misses, which sampling thins out. {fix}")
        return section

    def setup(self) -> None:
        # These load the caches' kernels, which other runs do not wait for.
        from jitterlab.parts.memory.kernels.dilution import ANY_TEAM, NO_TEAM
        from jitterlab.parts.memory.monitors import Thresholds

        self._any_team, self._no_team = ANY_TEAM, NO_TEAM
        system, sizes = self.system, list(self.functions.threads.values())
        shares = allocate(dict.fromkeys(range(len(sizes)), 1), system.cores)
        self._team_ends = list(itertools.accumulate(sizes))  # in the order of the threads' numbers
        self._first_cores_of = [itertools.cycle(shares[team]) for team in range(len(sizes))]
        self._shares, self._runnable = [len(shares[team]) for team in range(len(sizes))], [0] * len(sizes)
        self._team = [0] * system.cores
        self._welcomes = [self._any_team] * system.cores
        self._idle = dict.fromkeys(range(system.cores))  # in the order in which they fell idle
        self._turn_ends = [0] * system.cores
        self._woken: set[Task] = set()
        self._holders: dict[int, list[int]] = {}  # of the code that a core's thread is about to leave for
        thresholds = Thresholds(self.fill_up, self.dilution, self.window, self.matched)
        self._monitors = self.memory.watch_misses(thresholds, self._alarmed) if self.memory else None
        if self._monitors:
            self._monitors.welcomes[:] = self._any_team

    def _alarmed(self, core: int, holders: list[int]) -> None:
        self._holders[core] = holders
        self.system.reschedule(core)

    def _advertise(self, core: int) -> None:
        """Tell the monitors whose threads a core would take."""
        team = self._team[core]
        if not self.queues.load[core]:
            welcome = self._any_team
            self._idle.setdefault(core)
        else:
            longest = math.ceil(self._runnable[team] / self._shares[team]) + _SLACK
            welcome = team if len(self.queues.waiting[core]) < longest else self._no_team
            self._idle.pop(core, None)
        if self._monitors and welcome != self._welcomes[core]:
            self._welcomes[core] = self._monitors.welcomes[core] = welcome

    def place(self, task: Task, core: int) -> None:
        self._team[core] = task.state
        self.queues.push(task, core)
        self._advertise(core)

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.core is None:
            task.state = min(bisect(self._team_ends, task.number), len(self._team_ends) - 1)
            core = next(self._first_cores_of[task.state])
        else:
            self._woken.add(task)
            core = task.core
        self._runnable[task.state] += 1
        self.place(task, core)

    def function_changed(self, task: Task) -> None:
        if self._turn_is_over(task.core or 0):
            super().function_changed(task)

    def _turn_is_over(self, core: int) -> bool:
        return self.system.now >= self._turn_ends[core] and bool(self.queues.waiting[core])

    def _destination(self, task: Task, holders: list[int]) -> int | None:
        """Return the least loaded holder, or else the core that has been idle longest, whose code is least wanted."""
        if matches := [core for core in holders if self._welcomes[core] in (self._any_team, task.state)]:
            return min(matches, key=self.queues.load.__getitem__)
        core = next(iter(self._idle), None)
        if core is not None and self._monitors:
            self._monitors.refill(core)
        return core

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        holders = self._holders.pop(core, None)
        target = self._destination(task, holders) if runnable and holders is not None else None
        if runnable and target is None and not self._turn_is_over(core):  # another thread got there first
            self.queues.keep(task, core)
            return
        self.queues.release(core)
        self._turn_ends[core] = 0
        self._runnable[task.state] -= not runnable
        if runnable:
            if target is None:
                self._woken.add(task)
            self.place(task, core if target is None else target)

    def pick(self, core: int) -> Task | None:
        task = self.queues.pop(core)
        self._advertise(core)
        if task is None or self._turn_ends[core]:
            return task
        self._turn_ends[core] = self.system.now + self.time_slice
        if self._monitors:
            self._monitors.begin(core, task.state)
        if task in self._woken:
            self._woken.remove(task)
            self.system.charge(core, self.linux_cost)
        return task
