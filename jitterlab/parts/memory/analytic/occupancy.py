"""Who holds a cache: the lines that came last, going back in time until it is full."""

from typing import Any

import numpy as np

from jitterlab.base.compiled import kernel
from jitterlab.parts.memory.analytic.history import FREE, between, knot_before
from jitterlab.parts.memory.analytic.sharing import bin_above, footprint


@kernel
def _lines_since(history: Any, curve: Any, time: float, until: float) -> float:
    if history.holder == FREE or history.time[history.knots - 1] <= time:
        return 0.0
    last = knot_before(history, history.knots - 1, until)
    knot = knot_before(history, last, time)
    ran = between(history, history.done, last, until) - between(history, history.done, knot, time)
    extra = between(history, history.extra, last, until) - between(history, history.extra, knot, time)
    return footprint(curve, bin_above(curve, 0, ran), ran, extra)


@kernel
def all_lines_since(histories: Any, curves: Any, time: float, until: float) -> float:
    """Return the distinct lines that have come to a cache between two times."""
    total = 0.0
    for history in histories:
        total += _lines_since(history, curves[history.program], time, until)
    return total


@kernel
def _present(histories: Any) -> float:
    """Return the latest time that all the cores at work have reached. Each runs ahead by a slice of its own."""
    latest = 0
    for slot in range(len(histories)):
        own, best = histories[slot], histories[latest]
        if own.holder == FREE or own.began < best.began:
            continue
        # A slice that was cut as it began gives way to the one that took its core.
        is_tie = own.began == best.began and own.core == best.core and best.holder != FREE
        if not is_tie or own.time[own.knots - 1] >= best.time[best.knots - 1]:
            latest = slot
    newest = histories[latest]
    present = newest.time[max(newest.knots - 1, 0)]
    for history in histories:
        if history.holder != FREE and history.core != newest.core and history.time[history.knots - 1] >= newest.began:
            present = min(present, history.time[history.knots - 1])
    return float(present)


@kernel
def measure_occupancy(levels: Any, number: int, histories: Any, curves: Any, held: Any, seen: Any) -> None:
    """Write each slot's lines in the cache into `held`, going back in time until it is full."""
    level, newest, oldest = levels[number], _present(histories), np.inf
    for slot in range(len(histories)):
        held[slot] = seen[slot] = 0.0
        if histories[slot].holder != FREE:
            oldest = min(oldest, histories[slot].time[0])
    time, step, depth, filled = newest, 1000.0, 0.0, 0.0
    while time > oldest and filled < level.lines:
        added = all_lines_since(histories, curves, time - step, newest) - depth
        if added > level.lines / 6 and step > 1:
            step /= 3
            continue
        time -= step
        stays = min(1.0, (level.lines - filled) / max(added, 1e-9))
        for slot in range(len(histories)):
            lines = _lines_since(histories[slot], curves[histories[slot].program], time, newest)
            held[slot] += stays * (lines - seen[slot])
            seen[slot] = lines
        depth, filled = depth + added, filled + stays * added + 1e-9
        step *= 4.0 if added < level.lines / 32 else 1.0


@kernel
def users_lines(levels: Any, number: int, histories: Any, curves: Any, core: int, scratch: Any) -> float:
    """Return the lines in a core's private cache that are not the kernel's. `scratch` has two rows of slots."""
    own, total = histories[levels[number].first + core], 0.0
    measure_occupancy(levels, number, own, curves[number], scratch[0], scratch[1])
    for slot in range(len(own)):
        total += scratch[0, slot] * (own[slot].owner != 0)
    return total
