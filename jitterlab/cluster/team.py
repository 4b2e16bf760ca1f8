"""The team of host threads in one run, each with its own partition of the ranks."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from jitterlab.base.threads import Map
from jitterlab.cluster.work import TILE
from jitterlab.noise.emitters import Emitters
from jitterlab.noise.timeline import Accounts, Cursors, Times, rewind, settle

RANKS_A_THREAD = 2**15  # with fewer, handing out each step costs more than it saves
MOST_ARRIVALS = 60  # that a rank waits for at once
_Value = TypeVar("_Value")


class Partition(NamedTuple):
    """One thread's ranks, and the memory that is its own."""

    first: int
    end: int
    scratch: Times  # a row of starts, a row for each arrival, and three more
    stolen: Accounts
    spent: Accounts  # the ranks' time by call, if that is asked for


class ThreadTeam:
    """Runs a step on all partitions at once, and holds the cores' timelines from the start to the end of a run."""

    def __init__(self, noise: Emitters, cores: int, sources: int, threads: int, mapper: Map, calls: int = 0) -> None:
        edges, rows = [cores * thread // threads for thread in range(threads + 1)], MOST_ARRIVALS + 4
        # The padding keeps two threads' accounts out of one cache line.
        self.partitions = [
            Partition(first, end, np.empty((rows, TILE), np.int64), *(np.zeros(n + 8)[:n] for n in (sources, calls)))
            for first, end in pairwise(edges)
        ]
        self.cursors = Cursors.allocate(noise, cores)
        self._noise, self._map = noise, mapper
        self.each(lambda part: rewind(noise, self.cursors, part.first, part.end))

    def each(self, step: Callable[[Partition], _Value]) -> list[_Value]:
        """Run `step` on every part, and wait for them all."""
        return list(self._map(step, self.partitions))

    def stolen_by(self, end: int) -> Accounts:
        """Return what each source took from all the cores, busy or idle, in a run that ended at `end`."""
        self.each(lambda part: settle(self._noise, self.cursors, part.first, part.end, end, part.stolen))
        return np.asarray(np.sum([part.stolen for part in self.partitions], axis=0))
