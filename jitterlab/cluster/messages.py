"""Work and messages that all ranks go through in step, as compiled loops. docs/scaling.md gives the rules."""

from collections.abc import Callable

import numpy as np

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.errors import InputError
from jitterlab.cluster import routes as routed
from jitterlab.cluster.collectives import Collective, Shift
from jitterlab.cluster.fabric import Fabric, MessageCost
from jitterlab.cluster.passes import ARRIVE, COMPUTE, CONFIRM, POST, SEND, Passes, plan_passes
from jitterlab.cluster.routes import RankTimes, Routes, RouteTable
from jitterlab.cluster.team import Partition, ThreadTeam
from jitterlab.cluster.work import STEPS_A_CALL, TILE, TOO_LATE, Work, add_phase
from jitterlab.noise.emitters import NEVER, Emitters
from jitterlab.noise.timeline import Cursors, Times, stretch


@inlined
def _copy(target: Times, source: Times, plus: int) -> None:
    for place in range(len(target)):
        target[place] = source[place] + plus


@inlined
def _at_least(target: Times, source: Times, plus: int) -> None:
    for place in range(len(target)):
        target[place] = max(target[place], source[place] + plus)


@inlined
def _fetch(target: Times, source: Times, first: int, action: np.record, plus: int) -> None:
    """Give each rank from `first` on the value of its peer, copying whole runs of neighbours."""
    block, done = action.block, 0
    own = first % block
    peer = own + action.by - (block if own + action.by >= block else 0)
    while done < len(target):
        run = min(block - max(own, peer), len(target) - done)
        _copy(target[done : done + run], source[first + done - own + peer :], plus)
        done += run
        own = 0 if own + run == block else own + run
        peer = 0 if peer + run == block else peer + run


@inlined
def _sort_arrivals(scratch: Times, rows: int, count: int) -> None:
    """Order each rank's arrivals, which lie in rows 1 to `rows`, by insertion for all ranks at once."""
    for row in range(2, rows + 1):
        for upper in range(row, 1, -1):
            earlier, later = scratch[upper - 1], scratch[upper]
            for place in range(count):
                a, b = earlier[place], later[place]
                earlier[place], later[place] = min(a, b), max(a, b)


@inlined
def _begin(starts: Times, clock: Times, floor: Times, work: int) -> None:
    """Start work once the rank is free and `floor` has passed."""
    for place in range(len(clock)):
        start = max(clock[place], floor[place])
        starts[place], clock[place] = start, start + work


@inlined
def _send(
    cost: MessageCost,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: RankTimes,
    first: int,
    end: int,
    channel: int,
) -> None:
    clock, sent, can_send = ranks.clock[first:end], ranks.sent[channel, first:end], ranks.can_send[first:end]
    _at_least(clock[: len(can_send)], can_send, 0)
    _copy(sent, clock, cost.overhead)
    stretch(noise, cursors, first, clock, sent, part.stolen, NEVER)
    _copy(can_send, sent, cost.spacing - cost.overhead)
    _copy(clock, sent, cost.cpu)
    if cost.cpu:
        stretch(noise, cursors, first, sent, clock, part.stolen, NEVER)


@inlined
def _receive(
    cost: MessageCost,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: RankTimes,
    first: int,
    end: int,
    rows: int,
) -> None:
    clock, can_receive, starts = ranks.clock[first:end], ranks.can_receive[first:end], part.scratch[0]
    _sort_arrivals(part.scratch, rows, end - first)
    for row in range(1, rows + 1):
        arrivals = part.scratch[row]
        for place in range(len(can_receive)):
            taken_in = max(arrivals[place], can_receive[place])
            can_receive[place], arrivals[place] = taken_in + cost.spacing, taken_in + max(cost.wire - cost.cpu, 0)
        _begin(starts, clock, arrivals, cost.overhead + cost.cpu)
        stretch(noise, cursors, first, starts, clock, part.stolen, NEVER)


@inlined
def _total(clock: Times) -> int:
    total = 0
    for place in range(len(clock)):
        total += clock[place]
    return total


@kernel
def _run_passes(
    passes: Passes,
    span: tuple[int, int],
    work: Work,
    cost: MessageCost,
    routes: Routes | None,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: RankTimes,
) -> None:
    """Run the passes numbered `span`, counted from the first phase's first, on one thread's ranks.

    Without `routes` all messages have one `cost`, and Numba compiles only the branches for that.
    """
    last_rank = min(part.end, len(ranks.clock))
    for number in range(*span):
        phase, position = divmod(number, len(passes.order))
        low, high = passes.bounds[passes.order[position]], passes.bounds[passes.order[position] + 1]
        for tile in range(part.first, last_rank, TILE):
            counted = ranks.clock[tile : min(tile + TILE, last_rank) if len(part.spent) else tile]
            so_far = _total(counted)
            for index in range(low, high):
                action: np.record = passes.actions[index]
                first, end = max(action.first, tile), min(action.end, tile + TILE, last_rank)
                if first >= end:
                    continue
                clock, row = ranks.clock[first:end], part.scratch[action.row, : end - first]
                if action.kind == COMPUTE:
                    _copy(row, clock, 0)
                    add_phase(work, noise, first, phase + action.work, row, clock, part.stolen)
                    stretch(noise, cursors, first, row, clock, part.stolen, NEVER)
                elif action.kind == POST:
                    _copy(ranks.posted[action.posting, first:end], clock, 0)
                elif routes is not None:
                    if action.kind == SEND:
                        routed.send(routes, action, noise, cursors, part, ranks, first, end)
                    elif action.kind == ARRIVE:
                        routed.arrive(routes, action, part, ranks, first, end)
                    elif action.kind == CONFIRM:
                        routed.confirm(routes, action, ranks, first, end)
                    else:
                        _sort_arrivals(part.scratch, action.row, end - first)
                        routed.receive(action, noise, cursors, part, ranks, first, end)
                elif action.kind == SEND:
                    _send(cost, noise, cursors, part, ranks, first, end, action.channel)
                elif action.kind == ARRIVE:
                    _fetch(row, ranks.sent[action.channel], first, action, cost.latency)
                    if ranks.posted.shape[1]:
                        _at_least(row, ranks.posted[action.posting, first:end], cost.latency * cost.rendezvous)
                elif action.kind == CONFIRM:
                    _fetch(row, ranks.posted[action.posting], first, action, 0)
                    _at_least(clock, row, 0)
                else:
                    _receive(cost, noise, cursors, part, ranks, first, end, action.row)
                if len(counted) and action.kind != POST and action.kind != ARRIVE:
                    before, so_far = so_far, _total(counted)
                    part.spent[action.call] += so_far - before


def _nic_matters(cost: MessageCost) -> bool:
    """A NIC that is quicker than its CPU never delays anything, and its passes can be left out."""
    return cost.wire > cost.cpu or cost.spacing > cost.overhead + cost.cpu


def _along_shifts(passes: Passes, ranks: int, fabric: Fabric, size: int) -> Routes:
    """Give each of a collective's actions the route of its shift."""
    table, actions = RouteTable(ranks, fabric), passes.actions
    table.cost(size)
    for number in np.flatnonzero(np.isin(actions["kind"], (SEND, ARRIVE, CONFIRM))):
        shift = Shift(int(actions["block"][number]), int(actions["by"][number]))
        if shift not in table.numbers:
            table.add(shift, np.minimum(shift.of(np.arange(ranks)), ranks - 1))  # type: ignore[arg-type]
        actions["route"][number] = table.numbers[shift]
    return table.routes()


class Messaging:
    """The passes of one phase on a network, ready to run. `phase_ns` is roughly what its `messages` add to it."""

    def __init__(
        self, passes: Passes, ranks: int, messages: int, phase_ns: float, cost: MessageCost, routes: Routes | None
    ) -> None:
        self.messages, self.phase_ns = messages, phase_ns
        self._passes, self._ranks, self._cost, self._routes = passes, ranks, cost, routes

    @classmethod
    def of(cls, collective: Collective, ranks: int, fabric: Fabric, size: int) -> "Messaging":
        """Return a phase that ends in a collective."""
        cost, is_routed = MessageCost.of(fabric.between_nodes, size), not fabric.is_uniform
        confirms = size > fabric.largest_eager
        passes = plan_passes(collective, ranks, posts=is_routed or confirms or _nic_matters(cost), confirms=confirms)
        phase_ns = float(cost.total) * max(len(passes.order) - 1, collective.messages / ranks)
        routes = _along_shifts(passes, ranks, fabric, size) if is_routed else None
        return cls(passes, ranks, collective.messages, phase_ns, cost, routes)

    def run(
        self,
        work: Work,
        noise: Emitters,
        team: ThreadTeam,
        phases: int,
        report: Callable[[float], None],
        detours: int = 0,
    ) -> Times:
        """Return when each rank finishes. `report` and `detours` are as in `run_lockstep`."""
        count, cost, passes, routes = self._ranks, self._cost, self._passes, self._routes
        has_nic = routes is not None or _nic_matters(cost)
        ranks = RankTimes(
            clock=np.zeros(count, np.int64),
            sent=np.empty((passes.actions["channel"].max(initial=0) + 1, count), np.int64),
            posted=np.empty(
                (passes.actions["posting"].max(initial=0) + 1, count * (has_nic or cost.rendezvous)), np.int64
            ),
            can_send=np.zeros(count * (routes is not None or cost.spacing > cost.overhead + cost.cpu), np.int64),
            can_receive=np.zeros(count * has_nic, np.int64),
        )
        a_phase = len(passes.order)
        at_once = max(STEPS_A_CALL // (1 + detours // a_phase) // count, 1) if len(team.partitions) == 1 else 1

        def run_between(first_phase: int, end_phase: int) -> None:
            for first in range(first_phase * a_phase, end_phase * a_phase, at_once):
                span = first, min(first + at_once, end_phase * a_phase)
                team.each(lambda own: _run_passes(passes, span, work, cost, routes, noise, team.cursors, own, ranks))  # noqa: B023
                report(span[1] / a_phase / phases)

        done = 0
        while work.fixed >= 0 and not len(noise.detours) and not len(noise.delays) and done < min(phases, 3):
            # With nothing random, a phase that moves every clock by the same time will do so again and again.
            clocks = (ranks.clock, ranks.can_send, ranks.can_receive)
            before = [clock.copy() for clock in clocks]
            run_between(done, done + 1)
            done, shift = done + 1, int(ranks.clock[0] - before[0][0])
            if all((clock - earlier == shift).all() for clock, earlier in zip(clocks, before, strict=True)):
                return ranks.clock + min(shift * (phases - done), TOO_LATE)
        run_between(done, phases)
        if routes is not None and ranks.clock.max() >= routed.LATEST_ARRIVAL:
            raise InputError("The run passed 200 days, the limit for such messages. Check the units of its times.")
        return ranks.clock
