"""A recorded thread on its way through a window, and how long that takes without misses."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.structs import entry_point, zeros
from jitterlab.parts.core.config import CoreConfig
from jitterlab.parts.memory.kernels.window import REMEMBERED, Fill, Store, Window, dispatch_until
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions import predictor
from jitterlab.workloads.instructions.decoding import MOST_REFERENCES, instructions_of
from jitterlab.workloads.instructions.sources import BlocksOf, opened

_LONGEST_FETCH = 64  # bytes


def new_window(core: CoreConfig) -> Window:
    """Return an empty window, with a predictor that has seen nothing."""
    width = core.width
    window = Window(width=width, size=core.window, store_buffer=core.store_buffer, miss_buffers=core.miss_buffers)
    window.is_in_order = core.in_order
    window.load_latency, window.mispredict_penalty = core.load_latency * width, core.mispredict_penalty * width
    window.latencies[: len(OPERATIONS)] = [
        width * getattr(core.latencies, name.replace("-", "_"), 1) for name in OPERATIONS
    ]
    window.retires, window.commits = (
        np.zeros(1 << each.bit_length(), np.int64) for each in (core.window, core.store_buffer)
    )
    window.retire_mask, window.commit_mask = len(window.retires) - 1, len(window.commits) - 1
    window.buffers, window.waits = np.zeros(core.miss_buffers, np.int64), np.zeros(MOST_REFERENCES, np.int32)
    window.fills, window.stores = zeros(REMEMBERED, Fill), zeros(REMEMBERED, Store)
    window.predictor, window.line_shift = np.zeros(predictor.ENTRIES, np.int32), _LONGEST_FETCH.bit_length() - 1
    return window


def feed(window: Window, trace: Instructions, blocks_of: BlocksOf, thread: int) -> Iterator[NDArray[np.void]]:
    """Yield a thread's references, block by block. The window must have dispatched one before the next is taken."""
    window.code, window.addresses = instructions_of(trace), trace.code["address"].to_numpy()
    for decoded in blocks_of(thread, min(1 << window.line_shift, _LONGEST_FETCH)):
        window.references, window.rows = decoded.references.view(np.int64), decoded.rows
        if decoded.outcomes is not None:
            window.is_judged, window.outcomes = True, decoded.outcomes
        window.at, window.filled = 0, len(decoded.references)
        yield decoded.references
    raise InputError(f"{trace.path} is damaged: thread {thread} has too few instructions. Copy it again.")


class Work(NamedTuple):
    """The dispatch `slots` that a thread has taken without misses, by each of some counts of `instructions`."""

    instructions: list[int]
    slots: list[int]
    mispredictions: int

    def slots_until(self, count: int) -> float:
        """Return those of its first so many instructions."""
        after = bisect_left(self.instructions, count, 1)
        low, high = self.instructions[after - 1 : after + 1]
        before, then = self.slots[after - 1 : after + 1]
        return before + (then - before) * (count - low) / (high - low)


@lru_cache(maxsize=4)
def work_of(trace: Instructions, core: CoreConfig) -> dict[int, Work]:
    """Return each thread's stall-free work. It is the same in every run, whatever the caches and the noise."""
    dispatch, found = entry_point(dispatch_until, Window, int), {}
    with opened(trace) as blocks_of:
        for thread, total in trace.by_thread.items():
            window, instructions, slots = new_window(core), [0], [0]
            blocks = feed(window, trace, blocks_of, thread)
            while window.count < total:
                dispatch(window, len(next(blocks)))
                instructions.append(window.count)
                slots.append(window.dispatch)
            found[thread] = Work(instructions, slots, window.mispredictions)
    return found
