"""Messages whose peers and costs differ from rank to rank: at a grid's edge, or within a node."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted
from jitterlab.cluster.fabric import MESSAGE_COST, Fabric, MessageCost
from jitterlab.cluster.team import Partition
from jitterlab.noise.emitters import NEVER, Emitters
from jitterlab.noise.timeline import Cursors, Times, stretch

NO_PEER, BETWEEN_NODES, WITHIN_NODE = range(3)
# An arrival carries its row and its way in its lowest bits, so that it keeps its cost when arrivals are sorted.
_MARK_BITS = 8
LATEST_ARRIVAL = (1 << (62 - _MARK_BITS)) - 1
_ABSENT = -NEVER  # as the end of a rank's work, no detour comes before it


class RankTimes(NamedTuple):
    """Each rank's times. An array that cannot affect the answer is left empty."""

    clock: Times
    sent: Times  # by channel: when the last message's overhead ended
    posted: Times  # arrays that receives use in turn
    can_send: Times
    can_receive: Times


class Routes(NamedTuple):
    """For each route and rank, its peer and the way there; and for each size and way, a message's cost."""

    peers: NDArray[np.uint32]
    ways: NDArray[np.int8]
    costs: NDArray[np.void]


class RouteTable:
    """Gathers routes and sizes, and gives each its number."""

    def __init__(self, ranks: int, fabric: Fabric) -> None:
        self.ranks, self.fabric = ranks, fabric
        self.peers: list[NDArray[np.int32]] = []
        self.numbers: dict[Hashable, int] = {}
        self._sizes: dict[int, int] = {}

    def add(self, name: Hashable, peers: NDArray[np.int64]) -> int:
        """Add each rank's peer, or -1, under a name in `numbers`."""
        what = f"The messages of {counted(self.ranks, 'rank')}"
        require_memory(6.0 * self.ranks * len(self.peers), what, "Simulate fewer.")
        self.numbers[name] = len(self.peers)
        self.peers.append(peers.astype(np.int32))
        return self.numbers[name]

    def cost(self, size: int) -> int:
        """Return the number of the costs of a message of this size."""
        return self._sizes.setdefault(size, len(self._sizes))

    def routes(self) -> Routes:
        shape, nodes = (len(self.peers), self.ranks), np.arange(self.ranks) // self.fabric.node_ranks
        peers, ways = np.empty(shape, np.uint32), np.empty(shape, np.int8)
        for number, own in enumerate(self.peers):
            peers[number] = np.maximum(own, 0)
            ways[number] = np.where(own < 0, NO_PEER, np.where(nodes[own] == nodes, WITHIN_NODE, BETWEEN_NODES))
        networks = self.fabric.between_nodes, self.fabric.between_nodes, self.fabric.within_node
        costs = [[tuple(MessageCost.of(each, size)) for each in networks] for size in self._sizes]
        return Routes(peers, ways, np.array(costs, MESSAGE_COST).reshape(-1, len(networks)))


@inlined
def send(
    routes: Routes,
    action: np.record,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: RankTimes,
    first: int,
    end: int,
) -> None:
    """Let each rank that has a peer send to it."""
    far: np.record = routes.costs[action.cost, BETWEEN_NODES]
    near: np.record = routes.costs[action.cost, WITHIN_NODE]
    ways, clock, can_send = routes.ways[action.route, first:end], ranks.clock[first:end], ranks.can_send[first:end]
    starts, sent = part.scratch[0, : end - first], ranks.sent[action.channel, first:end]
    overheads = far.overhead, near.overhead
    for place in range(len(ways)):
        start = starts[place] = max(clock[place], can_send[place])
        sent[place] = start + _by_way(ways[place], overheads) if ways[place] else _ABSENT
    stretch(noise, cursors, first, starts, sent, part.stolen, NEVER)
    rests = far.spacing - far.overhead, near.spacing - near.overhead
    for place in range(len(ways)):
        can_send[place] = max(can_send[place], sent[place] + _by_way(ways[place], rests))
        clock[place] = max(clock[place], sent[place])
    if far.cpu or near.cpu:
        ends, copies = starts, (far.cpu, near.cpu)
        for place in range(len(ways)):
            ends[place] = sent[place] + _by_way(ways[place], copies)
        stretch(noise, cursors, first, sent, ends, part.stolen, NEVER)
        for place in range(len(ways)):
            clock[place] = max(clock[place], ends[place])


@inlined
def _by_way(way: int, values: tuple[int, int]) -> int:
    return values[1] if way == WITHIN_NODE else values[0]


@inlined
def arrive(routes: Routes, action: np.record, part: Partition, ranks: RankTimes, first: int, end: int) -> None:
    """Note in the action's row when each rank's message reaches its NIC, and in the last rows what that costs."""
    far: np.record = routes.costs[action.cost, BETWEEN_NODES]
    near: np.record = routes.costs[action.cost, WITHIN_NODE]
    ways, peers = routes.ways[action.route, first:end], routes.peers[action.route, first:end]
    sent, posted, row = ranks.sent[action.channel], ranks.posted[action.posting, first:end], part.scratch[action.row]
    latencies, mark = (far.latency, near.latency), action.row << 2
    handshakes = far.latency * far.rendezvous, near.latency * near.rendezvous
    for place in range(len(ways)):
        row[place] = sent[peers[place]]
    for place in range(len(ways)):
        way = ways[place]
        arrival = max(row[place] + _by_way(way, latencies), posted[place] + _by_way(way, handshakes))
        row[place] = min(arrival, LATEST_ARRIVAL) << _MARK_BITS | mark | way if way else _ABSENT
    for way, cost in ((BETWEEN_NODES, far), (WITHIN_NODE, near)):
        part.scratch[-1, mark | way] = cost.spacing
        part.scratch[-2, mark | way] = max(cost.wire - cost.cpu, 0)
        part.scratch[-3, mark | way] = cost.overhead + cost.cpu


@inlined
def receive(
    action: np.record, noise: Emitters, cursors: Cursors, part: Partition, ranks: RankTimes, first: int, end: int
) -> None:
    """Serve the arrivals, which have been sorted. With a `cost`, they do not all have the first one's."""
    clock, can_receive, starts = ranks.clock[first:end], ranks.can_receive[first:end], part.scratch[0]
    spacing, tail, work = part.scratch[-1], part.scratch[-2], part.scratch[-3]
    far, near = 1 << 2 | BETWEEN_NODES, 1 << 2 | WITHIN_NODE
    spacings, tails, works = (spacing[far], spacing[near]), (tail[far], tail[near]), (work[far], work[near])
    for row in range(1, action.row + 1):
        ends = part.scratch[row, : end - first]
        if action.cost:
            for place in range(len(ends)):
                mark = np.uint8(ends[place])
                _take(clock, can_receive, starts, ends, place, spacing[mark], tail[mark], work[mark])
        else:
            for place in range(len(ends)):
                way = ends[place] & 3
                own = _by_way(way, spacings), _by_way(way, tails), _by_way(way, works)
                _take(clock, can_receive, starts, ends, place, own[0], own[1], own[2])
        stretch(noise, cursors, first, starts, ends, part.stolen, NEVER)
        for place in range(len(ends)):
            clock[place] = max(clock[place], ends[place])


@inlined
def _take(
    clock: Times, can_receive: Times, starts: Times, ends: Times, place: int, spacing: int, tail: int, work: int
) -> None:
    """Turn a rank's arrival in `ends` into the start and the undisturbed end of its work on the message."""
    arrival, free = ends[place], can_receive[place]
    taken_in = max(arrival >> _MARK_BITS, free)
    start = starts[place] = max(clock[place], taken_in + tail)
    can_receive[place] = taken_in + spacing if arrival >= 0 else free
    ends[place] = start + work if arrival >= 0 else _ABSENT


@inlined
def confirm(routes: Routes, action: np.record, ranks: RankTimes, first: int, end: int) -> None:
    """Hold the sender of a rendezvous message until its receive is posted."""
    waits = routes.costs[action.cost, BETWEEN_NODES].rendezvous, routes.costs[action.cost, WITHIN_NODE].rendezvous
    ways, peers = routes.ways[action.route, first:end], routes.peers[action.route, first:end]
    clock, posted = ranks.clock[first:end], ranks.posted[action.posting]
    for place in range(len(ways)):
        holds = (ways[place] != NO_PEER) & (_by_way(ways[place], waits) != 0)
        clock[place] = max(clock[place], posted[peers[place]] * holds)
