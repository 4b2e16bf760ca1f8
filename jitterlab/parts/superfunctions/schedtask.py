"""SchedTask. Its hooks are TMigrate, which places each SuperFunction and steals for idle cores (paper, section 5.3)."""

import itertools
import statistics
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from jitterlab.base.config import Count, PositiveTime
from jitterlab.base.intervals import means
from jitterlab.base.kinds import register
from jitterlab.engine.report import Runs
from jitterlab.engine.rules import NO_CACHES, Rule
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.allocation import USUAL_GATE
from jitterlab.parts.superfunctions.talloc import TAlloc
from jitterlab.parts.superfunctions.technique import EPOCH, Amount, Technique
from jitterlab.workloads.profile import Fraction
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import BOTTOM_HALF

_WORD_BITS = 32
_INSTRUCTIONS_A_WORD = 3  # to move one word of a heatmap through the register, or to compare two


def heatmap_instructions(bits: int) -> int:
    """Return the instructions that save a heatmap of this width, or that compare two."""
    return _INSTRUCTIONS_A_WORD * -(-bits // _WORD_BITS)


@register("schedtask")
class SchedTask(Technique):
    """Each `epoch`, cores go to the types of SuperFunction, unless the last two epochs' cosine reaches the `gate`.

    The overlap of two types comes from heatmaps of `heatmap_bits`, or with the `exact` ranking from their lines.
    TMigrate runs before each stint and TAlloc once an epoch, at one instruction a cycle. Heatmaps add to both.
    Until the first epoch is over there are no `tables`, and everything runs where Linux would run it.
    """

    places_bottom_halves = True

    epoch: PositiveTime = EPOCH
    gate: Fraction = USUAL_GATE
    stealing: Literal["none", "same", "similar", "busiest"] = "similar"
    heatmap_bits: Annotated[Count, Field(le=2**16)] = 512
    ranking: Literal["heatmap", "exact"] = "heatmap"
    tmigrate_instructions: Amount = 0
    talloc_instructions: Amount = 0

    def key_rules(self) -> Iterable[Rule]:
        is_free = not (self.tmigrate_instructions or self.talloc_instructions)
        unranked = Rule(SchedTask, "ranking", lambda _, facts: is_free and facts.nobody_reads("profile"), NO_CACHES)
        return [*super().key_rules(), unranked]

    def setup(self) -> None:
        self.tables = TAlloc(self.system.cores, self.functions, self.memory, self.gate, self.ranking == "exact")
        if self.memory:
            self.memory.watch_pages([routine.profile for routine in self.functions.routines], self.heatmap_bits, True)
        self._routed, self._steals = itertools.count(1), 0
        heatmap = heatmap_instructions(self.heatmap_bits) if self.ranking == "heatmap" else 0
        pairs = len(self.tables.mean_ns) * (len(self.tables.mean_ns) - 1) // 2
        self._tmigrate_ns = self._time(self.tmigrate_instructions, heatmap)
        self._talloc_ns = self._time(self.talloc_instructions, pairs * heatmap)
        self._owed_ns = 0  # by core 0, which runs TAlloc when it next picks
        self.system.every(self.epoch, self._begin_epoch, always=True)

    def _time(self, own: int, on_heatmaps: int) -> int:
        return round((own + on_heatmaps) * self.functions.ns_a_cycle) if own else 0

    def _begin_epoch(self) -> None:
        self._owed_ns += self._talloc_ns
        if self.tables.plan():
            for task, core in self.queues.drain():
                self.place(task, core)

    def place(self, task: Task, core: int) -> None:
        tables, queues = self.tables, self.queues
        if task.function is None:
            queues.push(task, core, -1)
            return
        function = task.function
        sort = tables.sort_of[function.routine.index]
        cores = tables.allocation.get(sort)
        if function.has_run and (not cores or function.core in cores):  # a parent goes on where it was (section 5.1)
            core = function.core
        elif cores:
            core = queues.least_loaded(cores, core)
        queues.push(task, core, sort, tables.mean_ns[sort])

    def route_interrupt(self, routine: Routine, origin: int) -> int:
        if not self.tables.allocation:
            return origin
        cores = self.tables.routes.get(self.tables.sort_of[routine.index], (0,))
        return cores[next(self._routed) % len(cores)]

    def enqueue(self, task: Task, waker: int | None) -> None:
        if task.function is None or task.core is None or task.function.routine.category == BOTTOM_HALF:
            super().enqueue(task, waker)
        else:  # a woken system call only moves from its core's waiting queue to its runnable one
            sort = self.tables.sort_of[task.function.routine.index]
            self.queues.push(task, task.core, sort, self.tables.mean_ns[sort])

    def pick(self, core: int) -> Task | None:
        task = self.queues.pop(core)
        if task is None and self.stealing != "none":
            task = self._steal(core)
            if task is not None:
                self._steals += 1
        if task is not None:
            time = self._tmigrate_ns
            if not core and self._owed_ns:
                time, self._owed_ns = time + self._owed_ns, 0
            if time:
                self.system.charge(core, time)
        return task

    def _steal(self, core: int) -> Task | None:
        queues, holders = self.queues, self.queues.holders
        if self.stealing == "busiest":
            victim = queues.busiest()
            return None if victim is None else queues.steal(core, victim)
        same = [(queues.load[victim], victim, sort) for sort in self.tables.own[core] for victim in holders[sort]]
        if same:
            return queues.steal(core, *max(same)[1:])
        for sort in self.tables.similar[core] if self.stealing == "similar" else ():
            if holders[sort] and (victim := queues.busiest(sort)) is not None:
                return queues.steal(core, victim, sort, -(-holders[sort][victim] // 2))
        return None

    def end_run(self, run: Run) -> dict[str, float]:
        tau = statistics.fmean(self.tables.taus or [float("nan")])
        return {"heatmap_tau": tau, "allocations": self.tables.allocations, "steals": self._steals}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return means(runs.findings)
