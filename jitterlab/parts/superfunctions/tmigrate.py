"""TMigrate, which places each of SchedTask's SuperFunctions and steals for idle cores (paper, section 5.3)."""

import statistics
from typing import TYPE_CHECKING

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.policy import Facilities, Policy
from jitterlab.parts.superfunctions.queues import Queues
from jitterlab.parts.superfunctions.talloc import TAlloc
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import BOTTOM_HALF

if TYPE_CHECKING:
    from jitterlab.parts.superfunctions.techniques import SchedTask

_WORD_BITS = 32
_INSTRUCTIONS_A_WORD = 3  # to move one word of a heatmap through the register, or to compare two


def heatmap_instructions(bits: int) -> int:
    """Return the instructions that save a heatmap of this width, or that compare two."""
    return _INSTRUCTIONS_A_WORD * -(-bits // _WORD_BITS)


class TMigrate(Policy):
    """Until the first epoch is over there are no tables, and everything runs where Linux would run it."""

    places_bottom_halves = True

    def __init__(self, config: "SchedTask", system: System, facilities: Facilities) -> None:
        super().__init__(system, facilities)
        self.tables = TAlloc(config, system.cores, self.functions, self.memory)
        self.queues = Queues(system)
        self._stealing = config.stealing
        self._routed = self._steals = 0
        heatmap = heatmap_instructions(config.heatmap_bits) if config.ranking == "heatmap" else 0
        pairs = len(self.tables.mean_ns) * (len(self.tables.mean_ns) - 1) // 2
        self._tmigrate_ns = self._time(config.tmigrate_instructions, heatmap)
        self._talloc_ns = self._time(config.talloc_instructions, pairs * heatmap)
        self._owed_ns = 0  # by core 0, which runs TAlloc when it next picks
        system.every(config.epoch, self._begin_epoch, always=True)

    def _time(self, own: int, on_heatmaps: int) -> int:
        return round((own + on_heatmaps) * self.functions.ns_a_cycle) if own else 0

    def _begin_epoch(self) -> None:
        self._owed_ns += self._talloc_ns
        if self.tables.plan():
            for task, core in self.queues.drain():
                self._place(task, core)

    def _place(self, task: Task, core: int, *, stay: bool = False) -> None:
        if task.function is None:
            self.queues.push(task, core, -1)
            return
        tables = self.tables
        sort = tables.sort_of[task.function.routine.index]
        if not stay and (cores := tables.allocation.get(sort)):
            core = self.queues.least_loaded(cores, core)
        self.queues.push(task, core, sort, tables.mean_ns[sort])

    def route(self, interrupt: Routine, origin: int) -> int:
        if not self.tables.allocation:
            return origin
        cores = self.tables.routes.get(self.tables.sort_of[interrupt.index], (0,))
        self._routed += 1
        return cores[self._routed % len(cores)]

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.core is None:
            self._place(task, next(self.first_cores))
        else:  # a woken system call only moves from its core's waiting queue to its runnable one
            self._place(task, task.core, stay=task.function.routine.category != BOTTOM_HALF)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        self.queues.release(core)
        if runnable:
            self._place(task, core)

    def pick(self, core: int) -> Task | None:
        task = self.queues.pop(core)
        if task is None and self._stealing != "none":
            task = self._steal(core)
            self._steals += task is not None
        if task is not None:
            time = self._tmigrate_ns
            if not core:
                time, self._owed_ns = time + self._owed_ns, 0
            if time:
                self.charge(core, time)
        return task

    def _steal(self, core: int) -> Task | None:
        queues, holders = self.queues, self.queues.holders
        if self._stealing == "busiest":
            victim = queues.busiest()
            return None if victim is None else queues.steal(core, victim)
        same = [(queues.load[victim], victim, sort) for sort in self.tables.own[core] for victim in holders[sort]]
        if same:
            return queues.steal(core, *max(same)[1:])
        for sort in self.tables.similar[core] if self._stealing == "similar" else ():
            if holders[sort] and (victim := queues.busiest(sort)) is not None:
                return queues.steal(core, victim, sort, -(-holders[sort][victim] // 2))
        return None

    def figures(self) -> dict[str, float]:
        tau = statistics.fmean(self.tables.taus or [float("nan")])
        return {"heatmap_tau": tau, "allocations": self.tables.allocations, "steals": self._steals}
