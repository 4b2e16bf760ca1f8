"""The event queue and the matching of messages, which both sets of rules use."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined
from jitterlab.base.prefetch import prefetch
from jitterlab.cluster.goal.graph import Graph
from jitterlab.cluster.goal.parser import ANY, SEND

Heap = NDArray[np.int64]  # rows of two keys
_RINGS = 3
_HEAD, _TAIL = _IN_HEAP, _PENDING = 0, 1  # the columns of `marks`: in the rings' rows, and in the last


@inlined
def _before(first: int, second: int, other_first: int, other_second: int) -> bool:
    return (first < other_first) | ((first == other_first) & (second < other_second))


@inlined
def push(heap: Heap, size: int, first: int, second: int) -> None:
    """Add a row to a binary heap that has `size`."""
    while size:
        parent = (size - 1) >> 1
        if not _before(first, second, heap[parent, 0], heap[parent, 1]):
            break
        heap[size, 0], heap[size, 1] = heap[parent, 0], heap[parent, 1]
        size = parent
    heap[size, 0], heap[size, 1] = first, second


@inlined
def pop(heap: Heap, size: int) -> tuple[int, int]:
    """Remove and return the least of `size` rows. The hole sinks to a leaf, which needs no branch."""
    least, last, hole = (heap[0, 0], heap[0, 1]), size - 1, 0
    while 2 * hole + 2 <= last:
        child = 2 * hole + 1
        child += _before(heap[child + 1, 0], heap[child + 1, 1], heap[child, 0], heap[child, 1])
        heap[hole, 0], heap[hole, 1] = heap[child, 0], heap[child, 1]
        hole = child
    if hole < last:
        push(heap, hole, heap[last, 0], heap[last, 1])
    return least


class EventQueue(NamedTuple):
    """A priority queue of events, by time and then by a second key.

    Most events come a fixed delay after the present, and so arrive in order. Each usual delay has a ring that
    takes them as they come; the heap takes all others.
    """

    heap: Heap
    rings: NDArray[np.int64]
    marks: NDArray[np.int64]  # for each ring its head and tail, and then the heap's size and the number of events
    delays: tuple[int, int, int]

    @classmethod
    def of(cls, room: int, ranks: int, delays: tuple[int, int, int]) -> "EventQueue":
        rings = np.empty((_RINGS, 1 << min(4 * ranks, room).bit_length(), 2), np.int64)
        return cls(np.empty((room, 2), np.int64), rings, np.zeros((_RINGS + 1, 2), np.int64), delays)


@inlined
def pending(queue: EventQueue) -> int:
    """Return the number of events."""
    return queue.marks[_RINGS, _PENDING]  # type: ignore[no-any-return]


@inlined
def add(queue: EventQueue, now: int, time: int, key: int) -> None:
    """Add an event."""
    marks, rings, wrap = queue.marks, queue.rings, queue.rings.shape[1] - 1
    marks[_RINGS, _PENDING] += 1
    for ring in range(_RINGS):
        head, tail = marks[ring, _HEAD], marks[ring, _TAIL]
        if time - now == queue.delays[ring] and tail - head <= wrap:
            last = (tail - 1) & wrap
            if head == tail or _before(rings[ring, last, 0], rings[ring, last, 1], time, key):
                rings[ring, tail & wrap, 0], rings[ring, tail & wrap, 1] = time, key
                marks[ring, _TAIL] += 1
                return
    push(queue.heap, marks[_RINGS, _IN_HEAP], time, key)
    marks[_RINGS, _IN_HEAP] += 1


@inlined
def take(queue: EventQueue) -> tuple[int, int, int, int]:
    """Remove the earliest event. Return its time and key, and the keys of two that are likely to come soon and
    later, or -1. Noise scrambles the order of the ranks, and memory is then best fetched ahead."""
    marks, rings, wrap = queue.marks, queue.rings, queue.rings.shape[1] - 1
    best, time, key = _RINGS, 2**63 - 1, 0
    if marks[_RINGS, _IN_HEAP]:
        time, key = queue.heap[0, 0], queue.heap[0, 1]
    for ring in range(_RINGS):
        head = marks[ring, _HEAD] & wrap
        if marks[ring, _HEAD] < marks[ring, _TAIL] and _before(rings[ring, head, 0], rings[ring, head, 1], time, key):
            best, time, key = ring, rings[ring, head, 0], rings[ring, head, 1]
    if best == _RINGS:
        pop(queue.heap, marks[_RINGS, _IN_HEAP])
    marks[best, _HEAD] += -1 if best == _RINGS else 1
    marks[_RINGS, _PENDING] -= 1
    if best == _RINGS:
        return time, key, queue.heap[0, 1] if marks[_RINGS, _IN_HEAP] else -1, -1
    head, tail = marks[best, _HEAD], marks[best, _TAIL]
    soon = rings[best, (head + 3) & wrap, 1] if head + 3 < tail else -1
    return time, key, soon, rings[best, (head + 8) & wrap, 1] if head + 8 < tail else -1


class Matching(NamedTuple):
    """Each rank's two lists, of unexpected messages and of posted receives, and who was matched with whom."""

    ends: NDArray[np.int32]  # by rank and kind of operation: the list's first and last
    links: NDArray[np.int32]
    partners: NDArray[np.int32]

    @classmethod
    def of(cls, graph: Graph) -> "Matching":
        links, partners = np.full((2, len(graph.operations)), -1, np.int32)
        return cls(np.full((graph.ranks, 2, 2), -1, np.int32), links, partners)


@inlined
def match(graph: Graph, matching: Matching, number: int) -> int:
    """Pair a message or a receive with the oldest that fits and return that, or list it and return -1."""
    operations = graph.operations
    own = operations[number]
    rank, links = own.peer if own.kind == SEND else own.rank, matching.links
    theirs, ours = matching.ends[rank, 1 - own.kind], matching.ends[rank, own.kind]
    previous, candidate = -1, int(theirs[_HEAD])
    while candidate >= 0:
        send, receive = (own, operations[candidate]) if own.kind == SEND else (operations[candidate], own)
        if (receive.peer == ANY or receive.peer == send.rank) and (receive.tag == ANY or receive.tag == send.tag):
            if previous < 0:
                theirs[_HEAD] = links[candidate]
            else:
                links[previous] = links[candidate]
            if theirs[_TAIL] == candidate:
                theirs[_TAIL] = previous
            matching.partners[number], matching.partners[candidate] = candidate, number
            return candidate
        previous, candidate = candidate, int(links[candidate])
    if ours[_TAIL] < 0:
        ours[_HEAD] = number
    else:
        links[ours[_TAIL]] = number
    ours[_TAIL] = number
    return -1


@inlined
def fetch_operation(graph: Graph, matching: Matching, number: int) -> None:
    """Prefetch what is found by an operation's number."""
    prefetch(graph.operations, number)
    prefetch(graph.firsts, 2 * number)
    prefetch(matching.partners, number)
    prefetch(matching.links, number)


@inlined
def fetch_neighbours(graph: Graph, matching: Matching, number: int) -> None:
    """Prefetch what is found through an operation that has itself been fetched."""
    operation: np.record = graph.operations[number]
    prefetch(graph.followers, graph.firsts[2 * number + 1])
    prefetch(matching.ends, operation.peer if operation.kind == SEND else operation.rank)


@inlined
def release(
    graph: Graph, needs: NDArray[np.int32], number: int, done: int, ready: NDArray[np.int32], count: int
) -> int:
    """Note that an operation has started (`done` 0) or is done (1). Add what that frees to `ready[:count]`."""
    for position in range(graph.firsts[2 * number + done], graph.firsts[2 * number + done + 1]):
        follower = graph.followers[position]
        needs[follower] -= 1
        if needs[follower] == 0:
            ready[count] = follower
            count += 1
    return count
