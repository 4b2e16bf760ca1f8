"""The instruction window: when each instruction is dispatched, has its operands, and retires.

Time is in dispatch slots, of which a cycle has `width`. Without misses this gives a program's stall-free work. With
them, dispatch falls behind that work only where the window, the miss buffers or the store buffer fill, or a
mispredicted branch waits for the data. That lag is the stall.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted, stay_apart
from jitterlab.base.structs import Rows, Struct, lay_out
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.workloads.instructions.decoding import ADDRESSES_BY, KIND_SHIFT, LOW, READS, UNREAD, WRITES
from jitterlab.workloads.instructions.predictor import BRANCH, MISPREDICTED, TAKEN, history_after, outcome_of
from jitterlab.workloads.references import FETCH, WRITE

Words = NDArray[np.int64]
ATOMIC = OPERATIONS.index("atomic")
_LONG_AGO, _GOLDEN = -(2**62), 0x9E3779B97F4A7C15 - 2**64
REMEMBERED = 256  # lines on their way, and stores
LAST_WAIT = 2**10 - 1  # a wait is taken with its instruction, and none has so many references


class Fill(Struct):
    """A line that missed. The caches have it at once, but its data comes at `ready`."""

    line: int
    ready: int
    turn: int  # the latest in which it came from another core, and when
    moved_at: int
    lost_at: int  # from when another core would have it back, if the two fight over it; else 0


class Store(Struct):
    """The latest store to an address, whose data is `ready` for loads until it `commits`."""

    address: int
    ready: int
    commits: int


class Window(Struct):
    """One thread's core. `references`, `rows` and `code` are as the decoder gives them."""

    width: int
    is_in_order: bool  # an instruction is dispatched only with its operands, and a miss stops all
    size: int
    store_buffer: int
    miss_buffers: int
    load_latency: int  # these three are in slots
    mispredict_penalty: int
    latencies: Annotated[Words, 16]  # by operation

    references: Words
    rows: Words
    filled: int
    code: Words
    addresses: Words  # by row
    waits: NDArray[np.int32]  # a ring: beside each reference, what it takes beyond a first-level hit
    at: int
    row: int
    end_row: int  # of the present fetch
    joined: int  # instructions that had no fetch of their own, until the caches have counted them

    count: int
    dispatch: int  # these three are of the last instruction
    done: int
    retire: int
    retires: Words  # a ring, of a power of two like the next
    retire_mask: int
    commits: Words
    commit_mask: int
    stored: int
    commit: int
    registers: Annotated[Words, UNREAD + 1]
    buffers: Words  # when each miss buffer is free
    fills: Rows[Fill]
    line_shift: int
    stores: Rows[Store]

    is_judged: bool  # as a clone's branches are, since a predictor would learn its excerpts by heart
    keeps_outcomes: bool  # or it judges them, and notes them for later runs
    outcomes: NDArray[np.uint8]
    predictor: NDArray[np.int32]
    history: int
    next_in_line: int
    taken_at: int
    mispredictions: int

    slot_ns: float  # the rest is for the caches' kernel: see stalls.py
    instruction_slots: float
    paid: float
    paid_count: int
    latency_ns: float  # of the recent misses, and the share of it that does not follow the core's clock
    fixed_share: float
    lead_ns: float
    turn: int
    turn_ns: float
    quantum_ns: float
    rivals: NDArray[np.float64]  # which all threads share: by line, the turn of the last one that took it
    transfer: int
    lost: int
    fights_until: int
    credit_ns: float


lay_out([Fill, Store, Window])


@inlined
def _register(window: Window, instruction: int, byte: int) -> int:
    return int(window.registers[instruction >> 8 * byte & UNREAD])


@inlined
def _address_ready(window: Window, instruction: int, dispatch: int) -> int:
    return max(dispatch, _register(window, instruction, ADDRESSES_BY), _register(window, instruction, ADDRESSES_BY + 1))


@inlined
def _first_free(window: Window) -> int:
    first = 0
    for number in range(1, window.miss_buffers):
        first = number if window.buffers[number] < window.buffers[first] else first
    return first


@inlined
def fill_of(window: Window, line: int) -> Fill:
    """Return the record that a line has or would take."""
    return window.fills[(line ^ line >> 8) & (REMEMBERED - 1)]


@kernel
def _miss(window: Window, line: int, start: int, wait: int) -> int:
    """Take a miss buffer, and return when the line is there."""
    stay_apart()
    free, fill = _first_free(window), fill_of(window, line)
    window.buffers[free] = ready = max(start, window.buffers[free]) + wait
    if fill.line != line:
        fill.line, fill.turn, fill.moved_at, fill.lost_at = line, -1, _LONG_AGO, 0
    fill.ready = ready
    if fill.lost_at:
        fill.lost_at = ready + window.transfer // 2
    return ready


@inlined
def _line_ready(window: Window, at: int, start: int) -> int:
    """Return when the line of the reference at this place is there, if it is asked for at `start`."""
    line = shifted(window.references[2 * at], window.line_shift)
    wait = window.waits[at & LAST_WAIT]
    if wait:
        window.waits[at & LAST_WAIT] = 0
        return _miss(window, line, start, wait)
    fill = fill_of(window, line)
    if fill.line != line:
        return start
    if fill.lost_at and fill.turn == window.turn and start > fill.lost_at:
        window.lost, fill.lost_at = window.lost + 1, start + window.transfer
    return max(start, fill.ready)


@inlined
def _after_branch(window: Window, operation: int, at: int, dispatch: int, resolved: int) -> int:
    """Return the slot before the fetch at a place, which follows a branch."""
    if window.is_judged:
        outcome = int(window.outcomes[at])
    else:
        history, next_in_line, target = window.history, window.next_in_line, window.references[2 * at]
        outcome = outcome_of(window.predictor, history, operation, next_in_line, target)
        window.history = history_after(history, operation, next_in_line, target)
        if window.keeps_outcomes:
            window.outcomes[at] = outcome
    if outcome & TAKEN:  # the front end follows one a cycle
        window.taken_at = dispatch = max(dispatch, window.taken_at + window.width)
    if outcome & MISPREDICTED:
        window.mispredictions += 1
        dispatch = max(dispatch, resolved + window.mispredict_penalty - 1)
    return dispatch


@inlined
def _operands(window: Window, instruction: int, dispatch: int) -> int:
    ready = max(_register(window, instruction, READS + 1), _register(window, instruction, READS + 2))
    return max(dispatch, ready, _register(window, instruction, READS))


@inlined
def _write_back(window: Window, instruction: int, done: int) -> None:
    window.registers[instruction >> 8 * WRITES & UNREAD] = done
    window.registers[instruction >> 8 * (WRITES + 1) & UNREAD] = done


@kernel
def dispatch_until(window: Window, end: int) -> None:
    """Go through the references up to a place, at which an instruction's begin, and the instructions before that."""
    stay_apart()
    references, rows, code, retires = window.references, window.rows, window.code, window.retires
    at, row, end_row, count = window.at, window.row, window.end_row, window.count
    dispatch, done, retire, size, mask = window.dispatch, window.done, window.retire, window.size, window.retire_mask
    is_in_order = window.is_in_order
    while True:
        is_data = at < window.filled and references[2 * at + 1] >> KIND_SHIFT != FETCH
        until = rows[at] if is_data else end_row
        while row < until:
            instruction = code[row]
            dispatch = max(dispatch + 1, retires[(count - size) & mask])
            ready = _operands(window, instruction, dispatch)
            done = ready + window.latencies[instruction & 15]
            if is_in_order:
                dispatch = ready
            if instruction & 15 == ATOMIC:  # a fence
                dispatch = done = max(dispatch, retire, window.commit) + window.latencies[ATOMIC]
            _write_back(window, instruction, done)
            retires[count & mask] = retire = max(retire, done)
            row, count = row + 1, count + 1
        if at >= end:
            break
        if not is_data:
            if end_row and code[end_row - 1] & 15 >= BRANCH:
                dispatch = _after_branch(window, code[end_row - 1] & 15, at, dispatch, done)
            if window.waits[at & LAST_WAIT]:
                dispatch += window.waits[at & LAST_WAIT]
                window.waits[at & LAST_WAIT] = 0
            row, end_row = rows[at] & LOW, rows[at] >> 32
            window.next_in_line = references[2 * at] + (references[2 * at + 1] & LOW)
            window.joined += end_row - row - 1
            at += 1
            continue
        instruction = code[row]
        is_atomic, latency = instruction & 15 == ATOMIC, window.latencies[instruction & 15]
        dispatch = max(dispatch + 1, retires[(count - size) & mask])
        ready, start = _operands(window, instruction, dispatch), _address_ready(window, instruction, dispatch)
        if is_atomic:  # all that is older goes first
            ready = start = max(start, ready, retire, window.commit)
        if is_in_order:
            dispatch = start = max(start, ready)
        while True:
            address = references[2 * at]
            there, store = _line_ready(window, at, start), window.stores[shifted(address * _GOLDEN, 56)]
            if is_in_order:
                dispatch = start = there
            if is_atomic:
                ready = max(ready, there)
                dispatch = ready + latency
            elif references[2 * at + 1] >> KIND_SHIFT == WRITE:
                dispatch = max(dispatch, window.commits[(window.stored - window.store_buffer) & window.commit_mask])
                store.address, store.ready = address, max(ready + latency, start)
                store.commits = window.commit = max(window.commit, there, retire, store.ready)
                window.commits[window.stored & window.commit_mask] = window.commit
                window.stored += 1
            else:
                is_forwarded = (store.address == address) & (store.commits > start)
                ready = max(ready, (max(start, store.ready) if is_forwarded else there) + window.load_latency)
            at += 1
            if at == window.filled or rows[at] != row:
                break
        done = ready + latency
        _write_back(window, instruction, done)
        retires[count & mask] = retire = max(retire, done)
        row, count = row + 1, count + 1
    window.at, window.row, window.end_row, window.count = at, row, end_row, count
    window.dispatch, window.done, window.retire = dispatch, done, retire


@inlined
def start_of_instruction(window: Window, at: int) -> int:
    """Return the place of a fetch itself, or of the first read or write by the same instruction."""
    while at < window.filled and window.rows[at] <= LOW and window.rows[at - 1] == window.rows[at]:
        at -= 1
    return at


@inlined
def next_issue(window: Window) -> int:
    """Return about when a miss at the window's place would leave the core."""
    dispatch = max(window.dispatch, window.retires[(window.count - window.size) & window.retire_mask])
    if window.row < window.end_row:
        dispatch = _address_ready(window, window.code[window.row], dispatch)
    return max(dispatch, int(window.buffers[_first_free(window)]))


@inlined
def prefetch(window: Window, wait: int) -> None:
    """Hold a miss buffer for a line that nothing waits for yet."""
    free = _first_free(window)
    window.buffers[free] = max(window.dispatch, window.buffers[free]) + wait
