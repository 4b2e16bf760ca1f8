"""TAlloc, which makes SchedTask's tables for an epoch from the statistics of the last (paper, section 5.2)."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from jitterlab.parts.superfunctions.allocation import Allocation, allocate, cosine
from jitterlab.parts.superfunctions.functions import Functions
from jitterlab.parts.superfunctions.overlaps import heatmap_overlaps, kendall_tau, line_overlaps
from jitterlab.parts.superfunctions.queues import ONE_TASK
from jitterlab.workloads.superfunctions.types import APPLICATION, INTERRUPT

if TYPE_CHECKING:
    from jitterlab.parts.memory.detailed import DetailedMemory


class TAlloc:
    """The stats, allocation and overlap tables. A type's row in them is its `sort`."""

    def __init__(
        self, cores: int, functions: Functions, memory: "DetailedMemory | None", gate: float, is_exact: bool
    ) -> None:
        self._cores, self._functions, self._memory = cores, functions, memory
        self._gate, self._is_exact = gate, is_exact
        categories = {routine.type: routine.category for routine in functions.routines}
        self.sort_of = [list(categories).index(routine.type) for routine in functions.routines]
        self._categories = list(categories.values())
        self._members = np.equal.outer(np.arange(len(categories)), self.sort_of)  # by sort and routine
        self._counted = np.zeros((2, len(categories)))
        self._times: list[float] = [0.0] * len(categories)
        self.overlap = np.zeros((len(categories), len(categories)))

        self.mean_ns = [ONE_TASK] * len(categories)
        self.allocation: Allocation = {}
        self.routes: Allocation = {}  # the cores of each interrupt
        self.own: list[list[int]] = [[] for _ in range(cores)]  # the sorts that each core is given
        self.similar: list[list[int]] = [[] for _ in range(cores)]  # the others, by their overlap with those
        self.allocations = 0
        self.taus: list[float] = []

    def plan(self) -> bool:
        """Make the tables of the next epoch. Tell whether the cores were allocated anew."""
        counted = np.array([self._functions.stints, self._functions.time_ns], float) @ self._members.T
        (stints, times), self._counted = (counted - self._counted).tolist(), counted
        seen = [sort for sort, count in enumerate(stints) if count]
        for sort in seen:
            self.mean_ns[sort] = max(round(times[sort] / stints[sort]), ONE_TASK)
        if self._memory:
            self.overlap = self._measure_overlaps(self._memory, seen)
        changed = bool(seen) and (not self.allocation or cosine(times, self._times) < self._gate)
        self._times = times
        if changed:
            self._allocate(times)
        self.similar = self._rank_others()
        return changed

    def _comparable(self, first: int, second: int) -> bool:
        return (self._categories[first] == APPLICATION) == (self._categories[second] == APPLICATION)

    def _measure_overlaps(self, memory: "DetailedMemory", seen: list[int]) -> NDArray[np.float64]:
        heatmaps, lines = memory.take_heatmaps()
        assert lines is not None
        estimated = heatmap_overlaps(self._members @ heatmaps)
        exact = line_overlaps([np.concatenate([lines[row] for row in np.flatnonzero(rows)]) for rows in self._members])
        for sort in seen:
            others = [other for other in seen if other != sort and self._comparable(sort, other)]
            if not math.isnan(tau := kendall_tau(estimated[sort, others], exact[sort, others])):
                self.taus.append(tau)
        return exact if self._is_exact else estimated

    def _allocate(self, times: list[float]) -> None:
        def likeness(first: int, second: int) -> float | None:
            return float(self.overlap[first, second]) if self._comparable(first, second) else None

        self.allocations += 1
        self.allocation = allocate(dict(enumerate(times)), self._cores, likeness, self.allocation)
        self.own = [[sort for sort, cores in self.allocation.items() if core in cores] for core in range(self._cores)]
        self.routes = {
            sort: cores[: math.ceil(self._cores * times[sort] / sum(times))]
            for sort, cores in self.allocation.items()
            if self._categories[sort] == INTERRUPT
        }

    def _rank_others(self) -> list[list[int]]:
        """Rank the sorts that each core may steal. Those whose overlap with its own is not calculated come last."""
        overlap, ranked = self.overlap.tolist(), {}
        for own in set(map(tuple, self.own)):
            best = {
                other: max((overlap[sort][other] for sort in own if self._comparable(sort, other)), default=-1)
                for other, category in enumerate(self._categories)
                if other not in own and category != INTERRUPT
            }
            ranked[own] = sorted(best, key=lambda other: -best[other])
        return [ranked[tuple(own)] for own in self.own]
