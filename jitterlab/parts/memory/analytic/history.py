"""What each owner has run through one cache, and when: a short piecewise-linear record that grows coarser with age.

An LRU cache holds whatever was touched most recently, so this record and the owners' curves fix its contents.
"""

from typing import Any

import numpy as np

from jitterlab.base.compiled import inlined, kernel

KNOTS = 16
FREE = -1

HISTORY = np.dtype(
    [
        ("holder", np.int64),  # streams that touch the same pages are one holder
        ("owner", np.int64),
        ("program", np.int64),  # whose curves apply
        ("core", np.int64),  # where it last ran
        ("began", np.float64),  # its last slice
        ("resumed", np.float64),  # its instructions at its last pause
        ("knots", np.int64),
        ("time", np.float64, KNOTS),
        ("done", np.float64, KNOTS),  # instructions so far
        ("extra", np.float64, KNOTS),  # accesses so far that it would not have sent here, alone and warm
    ],
    align=True,
)


@inlined
def begin(history: Any, holder: int, owner: int, now: float) -> None:
    """Start the record of an owner that has nothing in the cache."""
    history.holder, history.owner, history.knots = holder, owner, 1
    history.began, history.resumed = now, 0.0
    history.time[0], history.done[0], history.extra[0] = now, 0.0, 0.0


@kernel
def _drop_a_knot(history: Any) -> None:
    """Remove the inner knot whose loss moves the line least, as a share of what has run since."""
    time, done, last = history.time, history.done, history.knots - 1
    chosen, least = 1, np.inf
    for k in range(1, last):
        straight = done[k - 1] + (done[k + 1] - done[k - 1]) * (time[k] - time[k - 1]) / (time[k + 1] - time[k - 1])
        error = abs(done[k] - straight) / (done[last] - done[k - 1] + 1e-9)
        if error < least:
            chosen, least = k, error
    for k in range(chosen, last):
        time[k], done[k], history.extra[k] = time[k + 1], done[k + 1], history.extra[k + 1]
    history.knots = last


@kernel
def append(history: Any, until: float, instructions: float, extra: float) -> None:
    """Add a stretch from the last knot to `until`."""
    last = history.knots - 1
    until = max(until, history.time[last] + 1.0)
    pace = instructions / (until - history.time[last])
    before = -1.0
    if last > 0 and extra == 0 and history.extra[last] == history.extra[last - 1]:
        before = (history.done[last] - history.done[last - 1]) / (history.time[last] - history.time[last - 1])
    done, extra = history.done[last] + instructions, history.extra[last] + extra
    if abs(pace - before) > 1e-3 * pace:
        if history.knots == KNOTS:
            _drop_a_knot(history)
        last = history.knots
        history.knots += 1
    history.time[last], history.done[last], history.extra[last] = until, done, extra


@inlined
def between(history: Any, values: Any, knot: int, time: float) -> float:
    """Return `values` at a time from `knot` up to the next one."""
    if knot == history.knots - 1 or time <= history.time[knot]:
        return float(values[knot])
    share = (time - history.time[knot]) / (history.time[knot + 1] - history.time[knot])
    return float(values[knot] + share * (values[knot + 1] - values[knot]))


@inlined
def knot_before(history: Any, knot: int, time: float) -> int:
    """Walk back from `knot` to the last one at or before `time`, or to the first."""
    while knot > 0 and history.time[knot] > time:
        knot -= 1
    return knot


@inlined
def end_at(history: Any, time: float) -> None:
    """Move the end of the last stretch, which turned out longer or shorter than was foreseen."""
    last = history.knots - 1
    history.time[last] = max(time, history.time[last - 1] + 1.0)
