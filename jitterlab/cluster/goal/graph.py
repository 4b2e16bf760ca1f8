"""Operations and their dependencies, laid out for the kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TIME_NS, require_memory
from jitterlab.cluster.goal import parser

_FIRST, _NEXT, _END = range(3)


class Graph(NamedTuple):
    """Every rank's first operation, then every rank's second, and so on. Ranks tend to advance together, so this
    keeps the operations in use close in memory.

    Those that wait for operation i to start are `followers[firsts[2 * i]:firsts[2 * i + 1]]`, and those that
    wait for it to be done come next, each in the order of their lines.
    """

    operations: NDArray[np.void]
    firsts: NDArray[np.int32]
    followers: NDArray[np.int32]
    needs: NDArray[np.int32]  # how many dependencies each has
    ranks: int
    cpus: int  # of each rank
    nics: int


@kernel
def _interleave(
    in_file_order: NDArray[np.void], graph: Graph, places: NDArray[np.int32], levels: NDArray[np.int32]
) -> tuple[int, int]:
    """Lay out the graph's operations, and note where each went. Return the numbers of cpus and nics."""
    level, cpus, nics = 0, 1, 1
    for number in range(len(in_file_order)):
        operation = in_file_order[number]
        level = level + 1 if number and operation.rank == in_file_order[number - 1].rank else 0
        places[number] = level
        levels[level, _END] += 1
        cpus, nics = max(cpus, operation.cpu + 1), max(nics, operation.nic + 1)
    for level in range(len(levels)):
        count = levels[level, _END]
        if not count:
            break
        first = levels[level - 1, _END] if level else 0
        # Each level is rotated by its own amount. With 2^k ranks, one rank's would all share a cache set.
        levels[level, _FIRST], levels[level, _NEXT], levels[level, _END] = (
            first,
            first + 80 * level % count,
            first + count,
        )
    for number in range(len(in_file_order)):
        marks = levels[places[number]]
        places[number] = marks[_NEXT]
        marks[_NEXT] = marks[_NEXT] + 1 if marks[_NEXT] + 1 < marks[_END] else marks[_FIRST]
        graph.operations[places[number]] = in_file_order[number]
    return cpus, nics


@kernel
def _link(graph: Graph, places: NDArray[np.int32], dependents: NDArray[np.int32], causes: NDArray[np.int32]) -> bool:
    """Group the dependencies by cause, with a counting sort that keeps their order.

    Return whether they all point further down their block, as in most files, which rules out a cycle.
    """
    forward = True
    for line in range(len(causes)):
        forward &= dependents[line] > causes[line] >> 1
        dependents[line], causes[line] = places[dependents[line]], 2 * places[causes[line] >> 1] + (causes[line] & 1)
        graph.firsts[causes[line]] += 1
        graph.needs[dependents[line]] += 1
    for cause in range(1, len(graph.firsts)):
        graph.firsts[cause] += graph.firsts[cause - 1]
    for line in range(len(causes) - 1, -1, -1):
        graph.firsts[causes[line]] -= 1
        graph.followers[graph.firsts[causes[line]]] = dependents[line]
    return forward


@kernel
def _on_a_cycle(graph: Graph, needs: NDArray[np.int32], stack: NDArray[np.int32]) -> int:
    """Return an operation that depends on itself, or -1, by removing those that wait for nothing."""
    size = 0
    for operation in range(len(needs)):
        stack[size] = operation
        size += needs[operation] == 0
    while size:
        size -= 1
        free = stack[size]
        for follower in graph.followers[graph.firsts[2 * free] : graph.firsts[2 * free + 2]]:
            needs[follower] -= 1
            stack[size] = follower
            size += needs[follower] == 0
    # Each one that is left waits for another, so walking back far enough must end on a cycle.
    stuck, left = -1, 0
    for operation in range(len(needs)):
        if needs[operation]:
            stuck, left = operation, left + 1
            for follower in graph.followers[graph.firsts[2 * operation] : graph.firsts[2 * operation + 2]]:
                stack[follower] = operation
    for _ in range(left):
        stuck = stack[stuck]
    return stuck


class Operations:
    """A program as a `graph`, whose `roots` wait for nothing. Messages call it by its `path`.

    The operations are given rank by rank in program order. A cause is twice an operation's number, plus one if the
    dependent waits for it to be done and not only started.
    """

    def __init__(
        self, path: str, ranks: int, given: NDArray[np.void], dependents: NDArray[np.int32], causes: NDArray[np.int32]
    ) -> None:
        self.path, count = path, len(given)
        firsts, needs, places = np.zeros(2 * count + 1, np.int32), np.zeros(count, np.int32), np.empty(count, np.int32)
        graph = Graph(np.empty(count, parser.OPERATION), firsts, np.empty(len(causes), np.int32), needs, ranks, 1, 1)
        cpus, nics = _interleave(given, graph, places, np.zeros((count, 3), np.int32))
        require_memory(150.0 * count + 200.0 * ranks * (cpus + nics), self.path, "Shorten the program.")
        self.graph = graph._replace(cpus=cpus, nics=nics)
        forward = _link(graph, places, dependents, causes)
        roots = np.flatnonzero(needs == 0)
        self.roots = roots[np.argsort(graph.operations["rank"][roots], kind="stable")]  # in the given order
        circular = -1 if forward else _on_a_cycle(graph, needs.copy(), np.empty(count + 1, np.int32))
        if circular >= 0:
            raise self.error(circular, "is on a cycle of dependencies, so it can never run. Remove one of them")

    def calls(self, largest_eager: int) -> NDArray[np.int32]:
        """Return the call to which each operation's time counts. Call 0 is the work."""
        return np.asarray((self.graph.operations["kind"] + 1) % 3, np.int32)

    def error(self, operation: int, problem: str) -> InputError:
        """Return an error that names an operation."""
        return InputError(f"{self.path}: an operation of rank {self.graph.operations['rank'][operation]} {problem}.")

    def require_complete(
        self, partners: NDArray[np.int32], needs: NDArray[np.int32], finish: NDArray[np.int64]
    ) -> None:
        """Refuse a run in which a message found no partner or an operation never became ready."""
        kinds = self.graph.operations["kind"]
        unmatched = (partners < 0) & (needs == 0) & (kinds != parser.CALC)
        if unmatched.any():
            # A send that nobody receives is most often the cause of the receives that wait.
            first = int(np.flatnonzero(unmatched)[kinds[unmatched].argmin()])
            lacks = "is never received" if kinds[first] == parser.SEND else "gets no message"
            others = f", and {unmatched.sum() - 1:,} more are unmatched" if unmatched.sum() > 1 else ""
            raise self.error(first, f"{lacks}{others}. Check the peers and tags, and that no ranks wait for each other")
        if needs.any():
            raise self.error(int(needs.argmax()), "waits for a send that never ends. Give the receive the send's size")
        if finish.max() > MAX_TIME_NS:
            raise InputError(f"{self.path} runs past the limit of 36 years. Check that its lengths are nanoseconds.")
