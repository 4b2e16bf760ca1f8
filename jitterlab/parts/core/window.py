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
from jitterlab.parts.core.predictor import digest, predicts
from jitterlab.parts.memory.kernels.intrinsics import shifted, stay_apart
from jitterlab.parts.memory.kernels.structs import Rows, Struct, lay_out
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.workloads.instructions.decoding import ADDRESSES_BY, READS, UNREAD, WRITES
from jitterlab.workloads.references import FETCH, WRITE

Words = NDArray[np.int64]
ATOMIC, BRANCH, INDIRECT = (OPERATIONS.index(name) for name in ("atomic", "branch", "indirect"))
_LONG_AGO = -(2**62)
REMEMBERED = 256  # lines on their way, and stores
_KIND_SHIFT, _ENDS_INSTRUCTION, _SIZE = 48, 1 << 32, 0xFFFFFFFF  # in the second word of a reference


class Fill(Struct):
    """A line that missed. The caches have it at once, but its data comes at `ready`."""

    line: int
    ready: int
    turn: int  # the latest in which it came from another core
    lost_at: int  # from when another core would have it back, if the two fight over it; else 0


class Store(Struct):
    """The latest store to a word, whose data is `ready` for loads until it `commits`."""

    word: int
    ready: int
    commits: int


class Window(Struct):
    """One thread's core. `references` and `instructions` are as the decoder gives them."""

    width: int
    size: int
    store_buffer: int
    miss_buffers: int
    load_latency: int  # these three are in slots
    mispredict_penalty: int
    latencies: Annotated[Words, 16]  # by operation

    references: Words
    instructions: Words
    waits: NDArray[np.int32]  # beside each reference, what it takes beyond a first-level hit
    at: int

    count: int
    dispatch: int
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

    predictor: NDArray[np.int32]
    history: int
    branch: int  # the last instruction's operation
    branch_at: int
    branch_done: int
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
    transfer: int
    lost: int
    fights_until: int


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
        fill.line, fill.turn, fill.lost_at = line, _LONG_AGO, 0
    fill.ready = ready
    if fill.lost_at:
        fill.lost_at = ready + window.transfer // 2
    return ready


@inlined
def _line_ready(window: Window, at: int, start: int) -> int:
    """Return when the line of the reference at this place is there, if it is asked for at `start`."""
    line = shifted(window.references[2 * at], window.line_shift)
    wait = window.waits[at]
    if wait:
        window.waits[at] = 0
        return _miss(window, line, start, wait)
    fill = fill_of(window, line)
    if fill.line != line:
        return start
    if fill.lost_at and fill.turn == window.turn and start > fill.lost_at:
        window.lost, fill.lost_at = window.lost + 1, start + window.transfer
    return max(start, fill.ready)


@inlined
def _after_branch(window: Window, target: int, dispatch: int) -> int:
    """Return when the instruction after a branch can be dispatched. Returns and direct jumps are always foreseen."""
    operation, is_taken = window.branch, target != window.next_in_line
    if is_taken:  # the front end follows one a cycle
        window.taken_at = dispatch = max(dispatch, window.taken_at + window.width)
    if operation == BRANCH or operation == INDIRECT:
        if not predicts(window.predictor, window.history, window.branch_at, target, window.next_in_line):
            window.mispredictions += 1
            dispatch = max(dispatch, window.branch_done + window.mispredict_penalty)
        history = window.history
        window.history = history << 1 | is_taken if operation == BRANCH else history << 3 ^ digest(target) >> 15
    return dispatch


@kernel
def dispatch_until(window: Window, end: int) -> None:
    """Go through the instructions up to a place among the references, at which one begins."""
    stay_apart()
    references, registers, retires = window.references, window.registers, window.retires
    at, count, dispatch, retire, operation = window.at, window.count, window.dispatch, window.retire, window.branch
    size, mask = window.size, window.retire_mask
    while at < end:
        fetch, instruction = references[2 * at + 1], window.instructions[at]
        dispatch = max(dispatch + 1, retires[(count - size) & mask])
        if operation >= BRANCH:
            window.branch = operation
            dispatch = _after_branch(window, references[2 * at], dispatch)
        if window.waits[at]:
            dispatch += window.waits[at]
            window.waits[at] = 0
        operation = instruction & 15
        ready = max(dispatch, _register(window, instruction, READS))
        ready = max(ready, _register(window, instruction, READS + 1), _register(window, instruction, READS + 2))
        if operation >= BRANCH:
            window.branch_at = references[2 * at]
            window.next_in_line = references[2 * at] + (fetch & _SIZE)
        at += 1
        latency, second = window.latencies[operation], fetch
        if not fetch & _ENDS_INSTRUCTION or operation == ATOMIC:
            start = _address_ready(window, instruction, dispatch)
            if operation == ATOMIC:  # all that is older goes first
                ready = start = max(start, ready, retire, window.commit)
            while not second & _ENDS_INSTRUCTION:
                second, word = references[2 * at + 1], references[2 * at] >> 3
                there, store = _line_ready(window, at, start), window.stores[word & (REMEMBERED - 1)]
                at += 1
                if operation == ATOMIC:
                    ready = max(ready, there)
                elif second >> _KIND_SHIFT == WRITE:
                    dispatch = max(dispatch, window.commits[(window.stored - window.store_buffer) & window.commit_mask])
                    store.word, store.ready = word, max(ready + latency, start)
                    store.commits = window.commit = max(window.commit, there, retire, store.ready)
                    window.commits[window.stored & window.commit_mask] = window.commit
                    window.stored += 1
                else:
                    is_forwarded = store.word == word and store.commits > start
                    ready = max(ready, (max(start, store.ready) if is_forwarded else there) + window.load_latency)
            if operation == ATOMIC:
                dispatch = ready + latency
        window.branch_done = ready = ready + latency
        registers[instruction >> 8 * WRITES & UNREAD] = registers[instruction >> 8 * (WRITES + 1) & UNREAD] = ready
        retires[count & mask] = retire = max(retire, ready)
        count += 1
    window.at, window.count, window.dispatch, window.retire, window.branch = at, count, dispatch, retire, operation


@inlined
def start_of_instruction(window: Window, at: int) -> int:
    """Return the place of the fetch that a reference belongs to."""
    while window.references[2 * at + 1] >> _KIND_SHIFT != FETCH:
        at -= 1
    return at


@inlined
def next_issue(window: Window) -> int:
    """Return about when a miss of the next instruction would leave the core."""
    dispatch = max(window.dispatch, window.retires[(window.count - window.size) & window.retire_mask])
    start = _address_ready(window, window.instructions[window.at], dispatch)
    return max(start, int(window.buffers[_first_free(window)]))
