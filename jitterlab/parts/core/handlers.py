"""The kernel's recorded handlers on the core's pipeline."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.structs import entry_point
from jitterlab.parts.core.config import CoreConfig
from jitterlab.parts.core.pipeline import LONGEST_FETCH, feed, new_window
from jitterlab.parts.memory.kernels.window import Window, dispatch_until
from jitterlab.workloads.instructions.decoding import Decoded
from jitterlab.workloads.kernel.handlers import Handler, lap_of


@lru_cache(maxsize=32)
def cpi_of(handler: Handler, core: CoreConfig) -> float:
    """Return the mean over one lap without misses."""
    lap, window = lap_of(handler, LONGEST_FETCH), new_window(core)
    for references in feed(window, handler.trace, [Decoded(lap.references, lap.rows)]):
        entry_point(dispatch_until, Window, int)(window, len(references))
    return window.dispatch / core.width / window.count


def window_on(
    handler: Handler, core: CoreConfig, blocks: Iterable[Decoded], cycle_ns: float
) -> tuple[Window, Iterator[NDArray[np.void]]]:
    """Return an empty window, whose stall is what it lags behind that mean, and the references that it takes."""
    window = new_window(core)
    window.slot_ns, window.instruction_slots = cycle_ns / core.width, cpi_of(handler, core) * core.width
    return window, feed(window, handler.trace, blocks)
