"""The nodes of a cluster. Each has its own kernel, so a thread stays on the one where it starts."""

import heapq
from collections.abc import Sequence

from jitterlab.base.errors import InputError
from jitterlab.workloads.ops import Thread

Cores = range | tuple[int, ...]


class Nodes:
    """Runs of `size` neighbouring cores, of which the last may be short. A machine is one node."""

    def __init__(self, cores: int, size: int | None = None) -> None:
        self.size = min(size or cores, cores)
        self._cores = [range(first, min(first + self.size, cores)) for first in range(0, cores, self.size)]

    def deal(self, threads: Sequence[Thread]) -> list[int]:
        """Return the node of each thread that exists at time zero, as a launcher would choose it.

        Threads fill the nodes in order, and those beyond one a core go where the fewest share a core. Threads with an
        affinity are dealt first, and background ones last, so that the ideal run has the same nodes.
        """
        homes, counts = [0] * len(threads), [0] * len(self._cores)
        if len(counts) == 1:
            return homes

        def crowding(node: int) -> tuple[float, int]:
            return max((counts[node] + 1) / len(self._cores[node]), 1), node

        heap = sorted(map(crowding, range(len(counts))))
        for index, thread in sorted(enumerate(threads), key=lambda each: (each[1].background, each[1].cores is None)):
            if thread.cores is None:
                while heap[0] != (fresh := crowding(heap[0][1])):
                    heapq.heapreplace(heap, fresh)
                homes[index] = heap[0][1]
            else:
                homes[index] = min({min(core // self.size, len(counts) - 1) for core in thread.cores}, key=crowding)
            counts[homes[index]] += 1
        return homes

    def of_child(self, thread: Thread, parents_node: int) -> int:
        """Return a spawned thread's node: its parent's, unless its affinity is all elsewhere."""
        if thread.cores is None or any(core // self.size == parents_node for core in thread.cores):
            return parents_node
        return int(thread.cores[0]) // self.size

    def confine(self, name: str, affinity: tuple[int, ...] | None, node: int) -> Cores:
        """Return the part of a thread's affinity that is on its node."""
        own = self._cores[node]
        if affinity is None:
            return own
        if not (allowed := tuple(core for core in affinity if core in own)):
            raise InputError(
                f"Thread {name!r} cannot move to core {affinity[0]}, which is on another node. "
                f"Give numbers from {own[0]} to {own[-1]}."
            )
        return allowed
