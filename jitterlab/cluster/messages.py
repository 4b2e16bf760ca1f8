"""Phases that end in a collective, as compiled loops over the ranks. docs/scaling.md gives the rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitterlab.base.compiled import inlined, kernel
from jitterlab.cluster.collectives import Collective
from jitterlab.cluster.network import Costs, for_bytes
from jitterlab.cluster.passes import ARRIVE, COMPUTE, CONFIRM, POST, SEND, Passes, plan_passes
from jitterlab.cluster.team import Partition, ThreadTeam
from jitterlab.cluster.work import STEPS_A_CALL, TILE, TOO_LATE, Work, add_phase
from jitterlab.noise.emitters import NEVER, Emitters
from jitterlab.noise.timeline import Cursors, Times, stretch


class _Message(NamedTuple):
    """What each message of the collective costs."""

    latency: int
    overhead: int
    cpu: int  # for its bytes
    wire: int  # for its bytes
    spacing: int  # between messages on one NIC
    rendezvous: bool


class _Ranks(NamedTuple):
    """Each rank's times. An array that cannot affect the answer is left empty."""

    clock: Times
    sent: Times  # by channel: when the last message's overhead ended
    posted: Times  # two arrays that steps use in turn
    can_send: Times
    can_receive: Times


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
    cost: _Message,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: _Ranks,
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
    cost: _Message, noise: Emitters, cursors: Cursors, part: Partition, ranks: _Ranks, first: int, end: int, rows: int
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


@kernel
def _run_passes(
    passes: Passes,
    span: tuple[int, int],
    work: Work,
    cost: _Message,
    noise: Emitters,
    cursors: Cursors,
    part: Partition,
    ranks: _Ranks,
) -> None:
    """Run the passes numbered `span`, counted from the first phase's first, on one thread's ranks."""
    last_rank = min(part.end, len(ranks.clock))
    for number in range(*span):
        phase, position = divmod(number, len(passes.order))
        low, high = passes.bounds[passes.order[position]], passes.bounds[passes.order[position] + 1]
        for tile in range(part.first, last_rank, TILE):
            for index in range(low, high):
                action: np.record = passes.actions[index]
                first, end = max(action.first, tile), min(action.end, tile + TILE, last_rank)
                if first >= end:
                    continue
                clock, row = ranks.clock[first:end], part.scratch[action.row, : end - first]
                if action.kind == COMPUTE:
                    _copy(row, clock, 0)
                    add_phase(work, noise, first, phase, row, clock, part.stolen)
                    stretch(noise, cursors, first, row, clock, part.stolen, NEVER)
                elif action.kind == POST:
                    _copy(ranks.posted[action.posting, first:end], clock, 0)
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


class Messaging:
    """A collective on a network, ready to run."""

    def __init__(self, collective: Collective, ranks: int, network: Costs, size: int) -> None:
        self.messages = collective.messages
        self._ranks = ranks
        wire, cpu = for_bytes(network.wire_per_byte, size), for_bytes(network.cpu_per_byte, size)
        self._cost = _Message(
            network.latency, network.overhead, cpu, wire, network.gap + wire, size > network.largest_eager
        )
        # A NIC that is quicker than its CPU never delays anything, and its passes can be left out.
        self._nic_matters = wire > cpu or network.gap + wire > network.overhead + cpu
        self._posts = self._nic_matters or self._cost.rendezvous
        self._passes = plan_passes(collective, ranks, posts=self._posts, confirms=self._cost.rendezvous)

    @property
    def phase_ns(self) -> float:
        """Roughly what the collective adds to an undisturbed phase."""
        cost = self._cost
        one_message = cost.latency + 2 * cost.overhead + cost.cpu + cost.spacing
        return float(one_message) * max(len(self._passes.order) - 1, self.messages / self._ranks)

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
        count, cost, passes = self._ranks, self._cost, self._passes
        ranks = _Ranks(
            clock=np.zeros(count, np.int64),
            sent=np.empty((passes.actions["channel"].max() + 1, count), np.int64),
            posted=np.empty((2, count * self._posts), np.int64),
            can_send=np.zeros(count * (cost.spacing > cost.overhead + cost.cpu), np.int64),
            can_receive=np.zeros(count * self._nic_matters, np.int64),
        )
        a_phase = len(passes.order)
        at_once = max(STEPS_A_CALL // (1 + detours // a_phase) // count, 1) if len(team.partitions) == 1 else 1

        def run_between(first_phase: int, end_phase: int) -> None:
            for first in range(first_phase * a_phase, end_phase * a_phase, at_once):
                span = first, min(first + at_once, end_phase * a_phase)
                team.each(lambda own: _run_passes(passes, span, work, cost, noise, team.cursors, own, ranks))  # noqa: B023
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
        return ranks.clock
