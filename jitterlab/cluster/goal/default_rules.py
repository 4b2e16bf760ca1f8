"""Run a schedule under jitterlab's own rules for messages, on the same timeline as every other engine.

A free CPU takes its first ready send in program order, waiting for the NIC if need be. With no send ready,
it takes the first in program order of its ready calcs and the receives whose messages have arrived.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.prefetch import prefetch
from jitterlab.cluster.fabric import Fabric
from jitterlab.cluster.goal.graph import Graph, Operations
from jitterlab.cluster.goal.parser import RECV, SEND
from jitterlab.cluster.goal.queues import (
    EventQueue,
    Heap,
    Matching,
    add,
    fetch_neighbours,
    fetch_operation,
    match,
    pending,
    pop,
    push,
    release,
    take,
)
from jitterlab.cluster.network import Costs, for_bytes
from jitterlab.cluster.work import TOO_LATE
from jitterlab.noise.emitters import Emitters
from jitterlab.noise.timeline import Accounts, Cursors, Times, finish, rewind, settle

# An event's second key holds, from the top: whether it is a CPU's choice, which waits for all else at
# that instant; a ticket; its kind; and its operation or CPU.
_STARTED, _LEAVES, _ENDS, _REACHES_NIC, _ARRIVES, _CHOOSES = range(6)
_NUMBER_BITS = 29
_NUMBER = (1 << _NUMBER_BITS) - 1
_NOW, _TICKETS, _READY = range(3)
# For each CPU: where its heap begins, how many wait in it, and whether an event will make it choose.
_RUN_QUEUE = np.dtype([(name, "i8") for name in ("first", "waiting", "will_choose")])


class _State(NamedTuple):
    events: EventQueue
    counters: Times  # the time, the tickets given out, and the length of `ready`
    ready: NDArray[np.int32]  # operations whose last dependency has just been met
    needs: NDArray[np.int32]
    holds: NDArray[np.int8]  # a send is done when its CPU is, and a rendezvous also when it is matched
    left_at: Times  # when a send's overhead ended
    matching: Matching
    runnable: Heap  # a heap for each CPU
    run_queues: NDArray[np.void]
    can_send: Times
    can_receive: Times
    finished: Times
    pair: Times
    stolen: Accounts
    calls: NDArray[np.int32]  # of each operation
    spent: Accounts  # by call
    work_factor: float


@inlined
def _costs(fabric: Fabric, send: np.record) -> Costs:
    is_local = fabric.node_ranks > 1 and send.rank // fabric.node_ranks == send.peer // fabric.node_ranks
    return fabric.within_node if is_local else fabric.between_nodes


@inlined
def _schedule(state: _State, time: int, kind: int, number: int) -> None:
    key = (kind == _CHOOSES) << 62 | state.counters[_TICKETS] << 32 | kind << _NUMBER_BITS | number
    add(state.events, state.counters[_NOW], min(time, TOO_LATE), key)
    state.counters[_TICKETS] += 1


@inlined
def _release(graph: Graph, state: _State, number: int, done: int) -> None:
    state.counters[_READY] = release(graph, state.needs, number, done, state.ready, state.counters[_READY])


@inlined
def _make_runnable(graph: Graph, state: _State, number: int, now: int) -> None:
    operation: np.record = graph.operations[number]
    cpu = operation.rank * graph.cpus + operation.cpu
    queue: np.record = state.run_queues[int(cpu)]
    push(state.runnable[queue.first :], queue.waiting, int(operation.kind != SEND), number)
    queue.waiting += 1
    if not queue.will_choose:
        queue.will_choose = 1
        _schedule(state, now, _CHOOSES, cpu)


@inlined
def _let_go(graph: Graph, state: _State, number: int, now: int) -> None:
    state.holds[number] -= 1
    if not state.holds[number]:
        operation: np.record = graph.operations[number]
        state.spent[state.calls[number]] += now - state.finished[operation.rank]
        state.finished[operation.rank] = now
        _release(graph, state, number, 1)


@inlined
def _offer(graph: Graph, fabric: Fabric, state: _State, number: int, now: int) -> None:
    """Match a message that has left, or a receive that is posted, and time the arrival."""
    other = match(graph, state.matching, number)
    if other >= 0:
        operations = graph.operations
        send, receive = (number, other) if operations[number].kind == SEND else (other, number)
        costs = _costs(fabric, operations[send])
        rendezvous = operations[send].size > costs.largest_eager
        _schedule(state, max((now if rendezvous else state.left_at[send]) + costs.latency, now), _REACHES_NIC, receive)
        if rendezvous:
            _let_go(graph, state, send, now)


@inlined
def _take_in(graph: Graph, fabric: Fabric, state: _State, receive: int, now: int) -> None:
    """Let the receiver's NIC take a message's bytes, as far as that outlasts the CPU's own work on them."""
    operations = graph.operations
    send = operations[state.matching.partners[receive]]
    size, costs = send.size, _costs(fabric, send)
    on_cpu, on_wire = for_bytes(costs.cpu_per_byte, size), for_bytes(costs.wire_per_byte, size)
    nic = operations[receive].rank * graph.nics + operations[receive].nic
    start = max(now, state.can_receive[nic])
    state.can_receive[nic] = min(start + costs.gap + on_wire, TOO_LATE)
    if start == now and on_wire <= on_cpu:
        _make_runnable(graph, state, receive, now)
    else:
        _schedule(state, start + max(on_wire - on_cpu, 0), _ARRIVES, receive)


@inlined
def _choose(graph: Graph, fabric: Fabric, noise: Emitters, cursors: Cursors, state: _State, cpu: int, now: int) -> None:
    queue: np.record = state.run_queues[int(cpu)]
    number = pop(state.runnable[queue.first :], queue.waiting)[1]
    queue.waiting -= 1
    operations = graph.operations
    operation = operations[number]
    send = operations[state.matching.partners[number]] if operation.kind == RECV else operation
    size, costs = send.size, _costs(fabric, send)
    on_cpu, on_wire = for_bytes(costs.cpu_per_byte, size), for_bytes(costs.wire_per_byte, size)
    nic = operation.rank * graph.nics + operation.nic
    start, work = now, size if state.work_factor == 1 else int(size * state.work_factor + 0.5)
    if operation.kind == SEND:
        start, work = max(now, state.can_send[nic]), costs.overhead
    elif operation.kind == RECV:
        work = costs.overhead + on_cpu
    end = finish(noise, cursors, cpu, start, work, state.pair, state.stolen)
    if operation.kind != RECV and graph.firsts[2 * number] < graph.firsts[2 * number + 1]:
        _schedule(state, start, _STARTED, number)
    if operation.kind == SEND:
        state.left_at[number] = end = min(end, TOO_LATE)
        state.can_send[nic] = min(end - costs.overhead + costs.gap + on_wire, TOO_LATE)
        state.holds[number] += size > costs.largest_eager
        if on_cpu and end < TOO_LATE:
            _schedule(state, end, _LEAVES, number)
            end = finish(noise, cursors, cpu, end, on_cpu, state.pair, state.stolen)
    _schedule(state, end, _ENDS, number)


@kernel
def _run(graph: Graph, fabric: Fabric, noise: Emitters, cursors: Cursors, state: _State) -> None:
    operations = graph.operations
    now, chooser = 0, -1
    while True:
        position = 0
        while position < state.counters[_READY]:
            number = int(state.ready[position])
            position += 1
            if operations[number].kind == RECV:
                _release(graph, state, number, 0)
                _offer(graph, fabric, state, number, now)
            else:
                _make_runnable(graph, state, number, now)
        state.counters[_READY] = 0
        if chooser >= 0:
            queue: np.record = state.run_queues[chooser]
            queue.will_choose = queue.waiting > 0
            if queue.will_choose:
                _schedule(state, now, _CHOOSES, chooser)
        if not pending(state.events):
            return
        now, key, soon, later = take(state.events)
        fetch_operation(graph, state.matching, later & _NUMBER)
        prefetch(state.left_at, later & _NUMBER)
        prefetch(state.holds, later & _NUMBER)
        if soon >= 0 and soon >> _NUMBER_BITS & 7 != _CHOOSES:
            fetch_neighbours(graph, state.matching, soon & _NUMBER)
            prefetch(state.run_queues, operations[soon & _NUMBER].rank * graph.cpus)
        state.counters[_NOW] = now
        kind, number, chooser = key >> _NUMBER_BITS & 7, key & _NUMBER, -1
        if kind == _CHOOSES:
            _choose(graph, fabric, noise, cursors, state, number, now)
        elif kind == _REACHES_NIC:
            _take_in(graph, fabric, state, number, now)
        elif kind == _ARRIVES:
            _make_runnable(graph, state, number, now)
        elif kind == _STARTED:
            _release(graph, state, number, 0)
        else:
            operation = operations[number]
            if operation.kind == SEND and state.left_at[number] == now:
                _offer(graph, fabric, state, number, now)
            if kind == _ENDS:
                _let_go(graph, state, number, now)
                chooser = operation.rank * graph.cpus + operation.cpu


def run(
    schedule: Operations, fabric: Fabric, noise: Emitters, sources: int, work_factor: float = 1.0
) -> tuple[Times, Accounts, Accounts]:
    """Return when each rank's last operation is done, what each source stole, and the ranks' time in each call.

    CPU c of rank r is core r * cpus + c.
    """
    costs, calls = fabric.between_nodes, schedule.calls(fabric.largest_eager)
    if fabric.is_uniform:
        fabric = fabric._replace(node_ranks=1)  # which saves two divisions a message
    graph = schedule.graph
    count, cores, roots = len(graph.operations), graph.ranks * graph.cpus, schedule.roots
    on_each = np.bincount(
        graph.operations["rank"].astype(np.int64) * graph.cpus + graph.operations["cpu"], minlength=cores
    )
    queues = np.zeros(cores, _RUN_QUEUE)
    queues["first"] = np.cumsum(on_each) - on_each
    can_send, can_receive = np.zeros((2, graph.ranks * graph.nics), np.int64)
    state = _State(
        events=EventQueue.of(count + 3 * cores + 1, cores, (0, costs.overhead, costs.latency)),
        counters=np.array([0, 0, len(roots)]),
        ready=np.empty(count + 1, np.int32),
        needs=graph.needs.copy(),
        holds=np.ones(count, np.int8),
        left_at=np.empty(count, np.int64),
        matching=Matching.of(graph),
        runnable=np.empty((count + 1, 2), np.int64),
        run_queues=queues,
        can_send=can_send,
        can_receive=can_receive,
        finished=np.zeros(graph.ranks, np.int64),
        pair=np.empty(2, np.int64),
        stolen=np.zeros(sources),
        calls=calls,
        spent=np.zeros(calls.max(initial=0) + 1),
        work_factor=float(work_factor),
    )
    state.ready[: len(roots)] = roots
    cursors = Cursors.allocate(noise, cores)
    rewind(noise, cursors, 0, cores)
    _run(graph, fabric, noise, cursors, state)
    schedule.require_complete(state.matching.partners, state.needs, state.finished)
    settle(noise, cursors, 0, cores, int(state.finished.max()), state.stolen)
    return state.finished, state.stolen, state.spent
