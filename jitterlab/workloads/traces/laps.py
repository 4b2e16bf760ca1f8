"""The misses and write-backs in each lap of a looping trace after the first, for caches of every size."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.base.compiled import kernel
from jitterlab.workloads.references import FETCH, WRITE
from jitterlab.workloads.traces.curve import at_least, tally
from jitterlab.workloads.traces.lines import LineNumbers, Numbers, accesses, grown
from jitterlab.workloads.traces.stack import Stack


@kernel
def _follow(
    since: Numbers,
    before: Numbers,
    counts: NDArray[np.int64],
    numbers: Numbers,
    distances: Numbers,
    writes: NDArray[np.bool_],
) -> None:
    """Count each write by the longest distance since the line's last write: smaller caches have written it back."""
    for index, number in enumerate(numbers):
        since[number] = max(since[number], distances[index])
        if writes[index]:
            if before[number] < 0:
                before[number] = since[number]
            else:
                counts[since[number]] += 1
            since[number] = 0


class Lap:
    """The accesses of one sort. Its figures are whole once it is closed."""

    def __init__(self) -> None:
        self.accesses = self.writes = self.lines = 0
        self._numbers, self._stack = LineNumbers(), Stack()
        self._uses, self._rewrites = np.zeros(0, np.int64), np.zeros(0, np.int64)  # by distance
        # Each line's longest distance since its last write, and before its first.
        self._since, self._before = np.zeros(0, np.int32), np.zeros(0, np.int32)

    def add(self, lines: NDArray[np.uint64], writes: NDArray[np.bool_]) -> None:
        """Count accesses to these lines."""
        numbers = self._numbers.of(lines)
        distances, self.lines = self._stack.push(numbers), self._numbers.count
        self._uses, self._rewrites = grown(self._uses, self.lines), grown(self._rewrites, self.lines)
        self._since, self._before = grown(self._since, self.lines), grown(self._before, self.lines, -1)
        tally(self._uses, distances)
        _follow(self._since, self._before, self._rewrites, numbers, distances, writes)
        self.accesses, self.writes = self.accesses + len(lines), self.writes + int(np.count_nonzero(writes))

    def close(self) -> None:
        """Count each line's first use and first write as the next lap has them."""
        # Only other first uses can bring a new line between a first use and the last lap, and those are in order.
        again = self._stack.push(np.arange(self.lines, dtype=np.int32))
        since, before = self._since[: self.lines], self._before[: self.lines]
        tally(self._uses, again)
        tally(self._rewrites, np.maximum(np.maximum(since, before), again)[before >= 0])

    def misses(self, capacities: ArrayLike) -> NDArray[np.int64]:
        """Return the misses of fully associative LRU caches of so many lines."""
        return at_least(self._uses, capacities)

    def writebacks(self, capacities: ArrayLike) -> NDArray[np.int64]:
        """Return their write-backs."""
        return at_least(self._rewrites, capacities)


class Laps:
    """A trace's code and data, each in caches of its own."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.references = self.instructions = 0
        self._code, self._data = Lap(), Lap()

    def add(self, block: NDArray[np.void]) -> None:
        """Count a block of references."""
        self.references += len(block)
        self.instructions += int(block["instructions"].sum())
        for lines, kinds in accesses(block, self.line):
            fetched = kinds == FETCH
            for lap, chosen in ((self._code, fetched), (self._data, ~fetched)):
                lap.add(lines.compress(chosen), kinds.compress(chosen) == WRITE)

    def close(self) -> tuple[Lap, Lap]:
        """End the trace, once, and return its code and its data."""
        self._code.close()
        self._data.close()
        return self._code, self._data
