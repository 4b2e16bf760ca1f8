"""A recorded pattern on a grid of another size."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.cluster import passes
from jitterlab.cluster.collectives import grid as even_sides
from jitterlab.cluster.fabric import Fabric, MessageCost
from jitterlab.cluster.messages import Messaging
from jitterlab.cluster.programs.builder import Builder, BuiltOperations, Strand, needs_buffering
from jitterlab.cluster.programs.donors import MORE_COUPLING, MORE_IMBALANCE
from jitterlab.cluster.programs.rounds import rounds_of, sources_of
from jitterlab.cluster.routes import RouteTable
from jitterlab.cluster.team import MOST_ARRIVALS
from jitterlab.cluster.work import WorkTable
from jitterlab.recordings.mpi.grid import Grid
from jitterlab.recordings.mpi.pattern import Pattern
from jitterlab.recordings.mpi.program import POST, RECEIVED, SEND, SENT, START, WORK

Numbers = NDArray[np.int64]


class _Channel(NamedTuple):
    route: int  # to the targets; the next leads to the sources
    size: int


class _Slot(NamedTuple):
    kind: int
    item: int  # a row of work, or a channel
    call: int


def resized(grid: Grid, ranks: int) -> Grid:
    """Return the most even grid of so many ranks, with its longest side where the recorded one has it."""
    sides = np.array(even_sides(ranks, len(grid.sides)))[np.argsort(np.argsort(grid.sides, kind="stable"))]
    return Grid(tuple(sides.tolist()), grid.periodic)


class Stencil:
    """A pattern's slots for the ranks of `grid`, with each collective as its rounds.

    `growth` has the factor on the bytes of each site, and `guess` says which way to lean where the pattern cannot tell.
    """

    def __init__(
        self, name: str, pattern: Pattern, grid: Grid, fabric: Fabric, growth: NDArray[np.float64], guess: int
    ) -> None:
        # On sides of 2 a butterfly, in which all ranks meet, looks just like an exchange with neighbours.
        is_bare = set(pattern.grid.sides) == {2} and not (pattern.grid.is_declared or any(pattern.grid.periodic))
        barriers = guess == MORE_COUPLING and is_bare and len(pattern.channels) > 0
        self._name, self._grid, self._fabric, self._recorded = name, grid, fabric, pattern.grid
        self._ranks = int(np.prod(grid.sides))
        self._table = RouteTable(self._ranks, fabric)
        self._channels = [
            _Channel(
                self._route((offset, parity), partial(grid.neighbours, offset, parity)), round(size * growth[site])
            )
            for offset, parity, size, site in pattern.channels.itertuples(index=False)
        ]
        self._slots: list[_Slot] = []
        collectives, begun, last_step = pattern.collectives.to_dict("records"), {}, 0
        for kind, item, site, step in pattern.slots[["kind", "item", "site", "step"]].itertuples(index=False):
            if barriers and step > last_step:
                self._slots += self._collective("barrier", (True,) * len(grid.sides), 0, 0, site + 1)
                last_step = step
            if kind == START:
                own = collectives[item]
                slots = self._collective(own["op"], own["spans"], own["root"], own["bytes"] * growth[site], site + 1)
                # Nothing moves a non-blocking collective on between its first round and the call that waits for it.
                self._slots += slots[:2]
                begun[item] = slots[2:]
            elif kind in (WORK, POST, SEND, RECEIVED, SENT):
                self._slots.append(_Slot(kind, item, 0 if kind == WORK else site + 1))
            else:
                rest = [slot._replace(call=site + 1) for slot in begun.pop(item)]
                # At best, though, its other rounds are over by then.
                is_overlapped = guess == MORE_IMBALANCE and rest and self._slots[-1][:2] != (SEND, rest[0].item)
                self._slots += rest[:2] if is_overlapped else rest

    def _route(self, name: Hashable, make_targets: Callable[[], Numbers]) -> int:
        if name not in self._table.numbers:
            targets = make_targets()
            targets[targets == np.arange(self._ranks)] = -1  # along a side of 1
            self._table.add(name, targets)
            self._table.add((name, "back"), sources_of(targets))
        return self._table.numbers[name]

    def _collective(self, op: str, spans: tuple[bool, ...], root: int, size: float, call: int) -> list[_Slot]:
        members = int(np.prod(self._grid.sides, where=spans))
        root = root * members // int(np.prod(self._recorded.sides, where=spans))

        def targets(among: Numbers) -> Numbers:
            order = np.argsort(spans[::-1], kind="stable")
            groups = np.arange(self._ranks).reshape(self._grid.sides[::-1]).transpose(order).reshape(-1, members)
            groups, found = np.roll(groups, -root, axis=1), np.empty(self._ranks, np.int64)
            found[groups] = np.where(among < 0, -1, groups[:, among])
            return found

        slots = []
        for number, each in enumerate(rounds_of(op, members)):
            route = self._route((op, spans, root, number), partial(targets, each.targets))
            slots += [_Slot(kind, len(self._channels), call) for kind in (POST, SEND, RECEIVED, SENT)]
            self._channels.append(_Channel(route, each.size(size)))
        return slots

    def _groups(self) -> Iterator[list[_Slot]]:
        """Yield each slot alone, but waits that follow one another together."""
        for waits, run in groupby(self._slots, lambda slot: slot.kind in (RECEIVED, SENT)):
            slots, size = list(run), MOST_ARRIVALS * 2 if waits else 1
            size = size if sum(slot.kind == RECEIVED for slot in slots) <= MOST_ARRIVALS else MOST_ARRIVALS
            yield from (slots[first : first + size] for first in range(0, len(slots), size))

    def messaging(self) -> Messaging:
        """Return the whole program as one phase of the array engine."""
        is_held = [channel.size > self._fabric.largest_eager for channel in self._channels]
        confirmed = {slot.item for slot in self._slots if slot.kind == SENT and is_held[slot.item]}
        planner = passes.Planner(self._ranks)
        for group in self._groups():
            kind, item, call = group[0]
            if kind == WORK:
                planner.compute(item)
            elif kind == POST:
                planner.post(item, readers=1 + (item in confirmed))
            elif kind == SEND:
                planner.send(item, *self._way(item), call)
            elif received := [slot for slot in group if slot.kind == RECEIVED]:
                planner.receive([(slot.item, *self._way(slot.item, back=True)) for slot in received], received[0].call)
            for slot in (slot for slot in group if slot.kind == SENT and slot.item in confirmed):
                if not planner.is_posted(slot.item):
                    raise needs_buffering(self._name, max(self._channels[item].size for item in confirmed))
                planner.confirm(slot.item, *self._way(slot.item), slot.call)
        senders = [int((peers >= 0).sum()) for peers in self._table.peers]
        costs = {size: MessageCost.of(self._fabric.between_nodes, size) for _, size in {*self._channels, (0, 0)}}
        sent = [self._channels[slot.item] for slot in self._slots if slot.kind == SEND]
        messages = sum(senders[route] for route, _ in sent)
        time = sum(costs[size].total for _, size in sent)
        return Messaging(planner.passes(), self._ranks, messages, time, costs[0], self._table.routes())

    def _way(self, channel: int, *, back: bool = False) -> tuple[int, int]:
        route, size = self._channels[channel]
        return route + back, self._table.cost(size)

    def operations(self, work: WorkTable) -> BuiltOperations:
        """Return the same program rank by rank, as for a GOAL schedule."""
        builder, groups = Builder(), list(self._groups())
        for rank in range(self._ranks):
            peers, lengths = [int(own[rank]) for own in self._table.peers], work.lengths[:, work.donors[rank]].tolist()
            strand, posts, sends = Strand(builder, rank), {}, {}
            for group in groups:
                kind, item, call = group[0]
                if kind == WORK:
                    strand.calc(lengths[item])
                    continue
                route, size = self._channels[item]
                if kind == POST and peers[route + 1] >= 0:
                    posts[item] = strand.post(peers[route + 1], size, item)
                elif kind == SEND and peers[route] >= 0:
                    sends[item] = strand.send(peers[route], size, item, call)
                elif kind in (RECEIVED, SENT):
                    received = [posts.pop(slot.item) for slot in group if slot.kind == RECEIVED and slot.item in posts]
                    strand.wait(
                        received, [sends[slot.item] for slot in group if slot.kind == SENT and slot.item in sends], call
                    )
        return BuiltOperations(self._name, self._ranks, builder)
