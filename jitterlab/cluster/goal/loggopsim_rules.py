"""Run a schedule exactly as LogGOPSim does, quirks included. docs/scaling.md lists how that differs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.prefetch import prefetch
from jitterlab.cluster.goal.graph import Graph, Operations
from jitterlab.cluster.goal.parser import CALC, RECV, SEND
from jitterlab.cluster.goal.queues import (
    EventQueue,
    Matching,
    add,
    fetch_neighbours,
    fetch_operation,
    match,
    pending,
    release,
    take,
)
from jitterlab.cluster.network import Costs
from jitterlab.cluster.work import TOO_LATE
from jitterlab.noise.timeline import Times

_ARRIVAL = 1 << 30  # an event's second key is its ticket, this flag and its operation
# For each rank: windows of `length` that begin from time `first` to `last` meet no noise; `event` is the last seen.
_QUIET = np.dtype([(name, "i8") for name in ("length", "first", "last", "event")])


class Trace(NamedTuple):
    """The one trace that all ranks share. Without noise it has no starts."""

    starts: Times
    sums: Times  # of the durations before each event
    offsets: Times  # by rank
    quiet: NDArray[np.void]

    @classmethod
    def of(cls, starts: Times, durations: Times, offsets: Times) -> "Trace":
        sums = np.concatenate([[0], np.cumsum(np.asarray(durations, np.int64))])
        return cls(np.array(starts, np.int64), sums, offsets, np.full(len(offsets), -1, _QUIET))


class _State(NamedTuple):
    cpu: Times  # clocks, by rank and unit
    can_send: Times
    can_receive: Times
    queue: EventQueue
    needs: NDArray[np.int32]
    ready: NDArray[np.int32]
    matching: Matching


@inlined
def _noise(trace: Trace, rank: int, time: int, length: int) -> int:
    """Return the detours in one window of the trace. The window does not grow by what it collects."""
    if len(trace.starts) == 0:
        return 0
    # Most windows lie in the same quiet stretch as the rank's last, and need no search.
    quiet: np.record = trace.quiet[rank]
    if quiet.length == length and quiet.first <= time <= quiet.last:
        return 0
    return _search_noise(trace, rank, time, length)


@kernel
def _search_noise(trace: Trace, rank: int, time: int, length: int) -> int:
    starts, sums = trace.starts, trace.sums
    quiet: np.record = trace.quiet[rank]
    # LogGOPSim fails on work as long as its trace. Here each whole lap meets all of the trace.
    laps, length = divmod(length, starts[-1])
    begin = (time + trace.offsets[rank]) % (starts[-1] - length)
    last = max(min(quiet.event, len(starts) - 2), 0)
    if last + 1 == len(starts) or not starts[last] <= begin < starts[last + 1]:
        last = max(np.searchsorted(starts, begin, side="right") - 1, 0)
    beyond = last + 1
    while beyond < len(starts) and starts[beyond] < begin + length:
        beyond += 1
    last_end = starts[last] + sums[last + 1] - sums[last]
    quiet.event = beyond - 1
    if not laps and beyond == last + 1 and beyond < len(starts):
        quiet.length, quiet.first = length, time - begin + last_end
        quiet.last = time - begin + min(starts[beyond] - max(length, 1), starts[-1] - length - 1)
    rest = max(last_end - begin, 0) if begin > starts[0] else 0
    return int(laps * sums[-2] + rest + sums[beyond] - sums[last + 1])


@inlined
def _for_bytes(per_byte: float, size: int) -> int:
    return math.floor(min(per_byte * (size - 1), 2.0**56) + 0.5)  # an empty message gets a refund


@inlined
def _queue_ready(graph: Graph, state: _State, first: int, end: int, now: int, ticket: int) -> int:
    """Queue one rank's newly ready operations: sends, receives, then calcs. Return how many there were."""
    added = 0
    for kind in (SEND, RECV, CALC):
        for number in state.ready[first:end]:
            operation: np.record = graph.operations[number]
            if operation.kind == kind:
                time = state.cpu[operation.rank, operation.cpu]
                if kind == SEND:
                    time = max(time, state.can_send[operation.rank, operation.nic])
                add(state.queue, now, time, (ticket + added) << 31 | number)
                added += 1
    return added


@inlined
def _unblock_sender(
    graph: Graph, state: _State, costs: Costs, send: int, unit: np.record, time: int, count: int
) -> int:
    """End a rendezvous. `unit` is whichever of the pair made the match, and its size, cpu and nic count."""
    sender: np.record = graph.operations[send]
    if unit.size <= costs.largest_eager:
        return count
    state.cpu[sender.rank, unit.cpu] = max(state.cpu[sender.rank, unit.cpu], time)
    state.can_send[sender.rank, unit.nic] = max(state.can_send[sender.rank, unit.nic], time)
    return release(graph, state.needs, send, 1, state.ready, count) if sender.size > costs.largest_eager else count


@inlined
def _queue_all(graph: Graph, state: _State, count: int, now: int, ticket: int) -> None:
    """Queue `ready[:count]` in order of rank. It is a run for each rank: two at most, or ascending."""
    operations = graph.operations
    ready, first, added = state.ready, 0, 0
    if operations[ready[count - 1]].rank < operations[ready[0]].rank:
        split = count - 1
        while operations[ready[split - 1]].rank == operations[ready[split]].rank:
            split -= 1
        added, count = _queue_ready(graph, state, split, count, now, ticket), split
    for end in range(1, count + 1):
        if end == count or operations[ready[end]].rank != operations[ready[first]].rank:
            added += _queue_ready(graph, state, first, end, now, ticket + added)
            first = end


@inlined
def _free_at(state: _State, operation: np.record, arriving: bool) -> int:
    """Return when the units that an event needs are free. An arrival uses the sender's cpu and nic numbers."""
    if arriving:
        return int(max(state.cpu[operation.peer, operation.cpu], state.can_receive[operation.peer, operation.nic]))
    if operation.kind == SEND:
        return int(max(state.cpu[operation.rank, operation.cpu], state.can_send[operation.rank, operation.nic]))
    return int(state.cpu[operation.rank, operation.cpu]) if operation.kind == CALC else -TOO_LATE


@inlined
def _occupy(
    costs: Costs, trace: Trace, state: _State, send: np.record, rank: int, nics: Times, per_byte: float, time: int
) -> None:
    busy = costs.overhead + _noise(trace, rank, time, costs.overhead) + _for_bytes(per_byte, send.size)
    state.cpu[rank, send.cpu] = min(time + busy, TOO_LATE)
    nics[rank, send.nic] = min(time + costs.gap + _for_bytes(costs.wire_per_byte, send.size), TOO_LATE)


@inlined
def _arrive(graph: Graph, costs: Costs, trace: Trace, state: _State, number: int, time: int) -> int:
    """Take in a message. Return how many operations that makes ready."""
    send: np.record = graph.operations[number]
    least, most = min(costs.cpu_per_byte, costs.wire_per_byte), max(costs.cpu_per_byte, costs.wire_per_byte)
    # LogGOPSim compares the two costs unsigned, so of two refunds it takes the smaller.
    _occupy(costs, trace, state, send, send.peer, state.can_receive, least if least and not send.size else most, time)
    receive = match(graph, state.matching, number)
    if receive < 0:
        return 0
    count = _unblock_sender(graph, state, costs, number, send, time, 0)
    return release(graph, state.needs, receive, 1, state.ready, count)


@inlined
def _start(graph: Graph, costs: Costs, trace: Trace, state: _State, number: int, time: int) -> int:
    """Carry out an operation. Return how many that makes ready."""
    operation: np.record = graph.operations[number]
    count = release(graph, state.needs, number, 0, state.ready, 0)
    if operation.kind == CALC:
        end = time + operation.size + _noise(trace, operation.rank, time, operation.size)
        state.cpu[operation.rank, operation.cpu] = min(end, TOO_LATE)
    elif operation.kind == SEND:
        _occupy(costs, trace, state, operation, operation.rank, state.can_send, costs.cpu_per_byte, time)
        if operation.size > costs.largest_eager:
            return count
    else:
        send = match(graph, state.matching, number)
        if send < 0:
            return count
        sender: np.record = graph.operations[send]
        if sender.rank != operation.rank:  # its followers go last, which keeps each rank's together
            count = release(graph, state.needs, number, 1, state.ready, count)
            return _unblock_sender(graph, state, costs, send, operation, time, count)
        count = _unblock_sender(graph, state, costs, send, operation, time, count)
    return release(graph, state.needs, number, 1, state.ready, count)


@kernel
def _run(graph: Graph, costs: Costs, trace: Trace, state: _State, roots: int) -> None:
    queue, time, ticket, count = state.queue, 0, 0, roots
    while count or pending(queue):
        if count:
            _queue_all(graph, state, count, time, ticket)
            ticket += count
        time, key, soon, later = take(queue)
        fetch_operation(graph, state.matching, later & (_ARRIVAL - 1))
        if soon >= 0:
            coming: np.record = graph.operations[soon & (_ARRIVAL - 1)]
            fetch_neighbours(graph, state.matching, soon & (_ARRIVAL - 1))
            prefetch(trace.quiet, coming.peer if soon & _ARRIVAL else coming.rank)
        number, arriving = key & (_ARRIVAL - 1), key & _ARRIVAL != 0
        operation: np.record = graph.operations[number]
        free = _free_at(state, operation, arriving)
        if free > time:
            count = 0
            add(queue, time, free, key)  # it keeps its ticket
        elif arriving:
            count = _arrive(graph, costs, trace, state, number, time)
        else:
            count = _start(graph, costs, trace, state, number, time)
            if operation.kind == SEND:
                add(queue, time, min(time + costs.overhead + costs.latency, TOO_LATE), ticket << 31 | _ARRIVAL | number)
                ticket += 1


def run(schedule: Operations, costs: Costs, trace: Trace) -> Times:
    """Return when each rank finishes: the latest of its CPUs' clocks."""
    graph, roots = schedule.graph, schedule.roots
    count = len(graph.operations)
    can_send, can_receive = np.zeros((2, graph.ranks, graph.nics), np.int64)
    cpu = np.zeros((graph.ranks, graph.cpus), np.int64)
    queue = EventQueue.of(count + 1, graph.ranks, (costs.overhead, costs.overhead + costs.latency, 0))
    state = _State(
        cpu, can_send, can_receive, queue, graph.needs.copy(), np.empty(count + 1, np.int32), Matching.of(graph)
    )
    state.ready[: len(roots)] = roots
    _run(graph, costs, trace, state, len(roots))
    finish: Times = cpu.max(axis=1)
    schedule.require_complete(state.matching.partners, state.needs, finish)
    return finish
