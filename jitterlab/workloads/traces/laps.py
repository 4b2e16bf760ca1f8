"""The misses and write-backs in each lap of a looping trace after the first, for caches of every size."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.base.compiled import kernel
from jitterlab.workloads.references import FETCH, WRITE
from jitterlab.workloads.traces.curve import Curve, at_least, tally
from jitterlab.workloads.traces.lines import Numbers, accesses, grown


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


class Lap(Curve):
    """The accesses of one sort. Its figures are whole once it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.writes = 0
        self._rewrites = np.zeros(0, np.int64)  # by distance
        # Each line's longest distance since its last write, and before its first.
        self._since, self._before = np.zeros(0, np.int32), np.zeros(0, np.int32)

    def access(self, lines: NDArray[np.uint64], writes: NDArray[np.bool_]) -> None:
        """Count reads and writes of these lines."""
        numbers, distances = self.add(lines)
        self._rewrites = grown(self._rewrites, self.lines)
        self._since, self._before = grown(self._since, self.lines), grown(self._before, self.lines, -1)
        _follow(self._since, self._before, self._rewrites, numbers, distances, writes)
        self.writes += int(np.count_nonzero(writes))

    def close(self) -> None:
        """Count each line's first use and first write as the next lap has them."""
        # Only other first uses can bring a new line between a first use and the last lap, and those are in order.
        again = self._stack.push(np.arange(self.lines, dtype=np.int32))
        since, before = self._since[: self.lines], self._before[: self.lines]
        tally(self._counts, again)
        tally(self._rewrites, np.maximum(np.maximum(since, before), again)[before >= 0])

    def misses(self, capacities: ArrayLike) -> NDArray[np.int64]:
        """Return the misses of fully associative LRU caches of so many lines."""
        return at_least(self._counts, capacities)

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
                lap.access(lines.compress(chosen), kinds.compress(chosen) == WRITE)

    def close(self) -> tuple[Lap, Lap]:
        """End the trace, once, and return its code and its data."""
        self._code.close()
        self._data.close()
        return self._code, self._data
