"""The misses of fully associative LRU caches of every size, from one pass."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.base.compiled import kernel
from jitterlab.workloads.references import FETCH
from jitterlab.workloads.traces.lines import LineNumbers, Numbers, accesses, grown
from jitterlab.workloads.traces.stack import Stack


@kernel
def tally(counts: NDArray[np.int64], distances: Numbers) -> None:
    """Count each distance, and leave out first uses."""
    for distance in distances:
        if distance >= 0:
            counts[np.uint32(distance)] += 1


def at_least(counts: NDArray[np.int64], distances: ArrayLike) -> NDArray[np.int64]:
    """Return how many of the counted distances reach each of these."""
    return np.append(np.cumsum(counts[::-1])[::-1], 0)[np.minimum(distances, len(counts))]


class Curve:
    """One stream's `accesses`, by their stack distance. The caches start empty, and allocate on a write miss."""

    def __init__(self) -> None:
        self.accesses = 0
        self._numbers, self._stack = LineNumbers(), Stack()
        self._counts = np.zeros(0, np.int64)

    @property
    def lines(self) -> int:
        """The footprint: how many lines were used, and so the misses that no size avoids."""
        return self._numbers.count

    def add(self, lines: NDArray[np.uint64]) -> tuple[Numbers, Numbers]:
        """Count accesses to these lines, and return the number and the distance of each."""
        numbers = self._numbers.of(lines)
        distances = self._stack.push(numbers)
        self._counts = grown(self._counts, self.lines)
        tally(self._counts, distances)
        self.accesses += len(lines)
        return numbers, distances

    def misses(self, capacities: ArrayLike) -> NDArray[np.int64]:
        """Return the misses of caches of so many lines."""
        return self.lines + at_least(self._counts, capacities)


class Curves(dict[str, Curve]):
    """A curve for each of `instructions`, `data` and `both`, by what the caches hold."""

    def __init__(self, line: int) -> None:
        super().__init__(both=Curve(), instructions=Curve(), data=Curve())
        self.line = line

    def add(self, block: NDArray[np.void]) -> None:
        """Count a block of references."""
        for lines, kinds in accesses(block, self.line):
            fetched = kinds == FETCH
            self["both"].add(lines)
            self["instructions"].add(lines.compress(fetched))
            self["data"].add(lines.compress(~fetched))
