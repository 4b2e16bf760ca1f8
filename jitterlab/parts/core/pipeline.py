"""A recorded thread on its way through a window, and how long that takes without misses."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.structs import entry_point, zeros
from jitterlab.parts.core.config import CoreConfig
from jitterlab.parts.memory.kernels.window import LAST_WAIT, REMEMBERED, Fill, Store, Window, dispatch_until
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions import predictor
from jitterlab.workloads.instructions.decoding import Decoded, instructions_of
from jitterlab.workloads.instructions.sources import opened

LONGEST_FETCH = 64  # bytes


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
    window.buffers, window.waits = np.zeros(core.miss_buffers, np.int64), np.zeros(LAST_WAIT + 1, np.int32)
    window.fills, window.stores = zeros(REMEMBERED, Fill), zeros(REMEMBERED, Store)
    window.predictor, window.line_shift = np.zeros(predictor.ENTRIES, np.int32), LONGEST_FETCH.bit_length() - 1
    return window


def feed(window: Window, trace: Instructions, blocks: Iterable[Decoded]) -> Iterator[NDArray[np.void]]:
    """Yield a thread's references, block by block. The window must have dispatched one before the next is taken."""
    window.code, window.addresses = instructions_of(trace), trace.code["address"].to_numpy()
    for decoded in blocks:
        window.references, window.rows = decoded.references.view(np.int64), decoded.rows
        if decoded.outcomes is not None:
            window.is_judged, window.outcomes = True, decoded.outcomes
        window.at, window.filled = 0, len(decoded.references)
        yield decoded.references


class Work(NamedTuple):
    """The dispatch `slots` of a thread without misses, and its `mispredictions`, by some counts of `instructions`."""

    instructions: list[int]
    slots: list[int]
    mispredictions: list[int]

    def slots_until(self, count: int) -> float:
        """Return those of its first so many instructions."""
        after = bisect_left(self.instructions, count, 1)
        low, high = self.instructions[after - 1 : after + 1]
        before, then = self.slots[after - 1 : after + 1]
        return before + (then - before) * (count - low) / (high - low)


@lru_cache(maxsize=4)
def work_of(trace: Instructions, core: CoreConfig) -> dict[int, Work]:
    """Return each thread's stall-free work. It is the same in every run, whatever the caches and the noise."""
    if isinstance(trace, Clone):
        return _work_of_clone(trace, core)
    dispatch, found = entry_point(dispatch_until, Window, int), {}
    with opened(trace) as blocks_of:
        for thread, total in trace.by_thread.items():
            window, reached = new_window(core), [(0, 0, 0)]
            blocks = feed(window, trace, blocks_of(thread, LONGEST_FETCH))
            while window.count < total:
                dispatch(window, len(next(blocks)))
                reached.append((window.count, window.dispatch, window.mispredictions))
            found[thread] = Work(*map(list, zip(*reached, strict=True)))
    return found


def _work_of_clone(clone: Clone, core: CoreConfig) -> dict[int, Work]:
    """Each excerpt is timed once."""
    from jitterlab.workloads.instructions.excerpts import plays_of, templates_of
    from jitterlab.workloads.instructions.synthesis import Synthesis

    dispatch, window, reached = entry_point(dispatch_until, Window, int), new_window(core), [(0, 0)]
    templates = templates_of(clone, LONGEST_FETCH, 1)
    blocks = feed(window, clone, Synthesis(clone).played(templates, 0, enumerate(templates.instructions)))
    for _ in templates.instructions:
        dispatch(window, len(next(blocks)))
        reached.append((window.dispatch, window.mispredictions))
    rates, found = np.diff(reached, axis=0).T / templates.instructions, {}
    for position, thread in enumerate(clone.by_thread):
        labels, counts = np.array([(0, 0), *plays_of(clone, templates.instructions, position)]).T
        slots, mispredictions = (rates[:, labels] * counts).cumsum(axis=1).round().astype(np.int64)
        found[thread] = Work(counts.cumsum().tolist(), slots.tolist(), mispredictions.tolist())
    return found
