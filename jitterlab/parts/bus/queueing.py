"""How long a transfer waits for a channel, by mean-value analysis of a closed queue with fixed service times.

A transfer waits for half of another source's transfer in service, and for all of those in the queue (after
Schweitzer's approximation). Waiting slows a source and so lowers its load. Where the channel would still be asked for
more than it has, the queue is as long as it takes to bring the load down to one.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.parts.bus.bandwidth import MOST_FOR_DETOURS

BUS, MEMORY = range(2)
_HALVINGS = 30
_NOTICEABLE = 0.02  # a change in a source's load that cannot wait for the next arbitration

SOURCE = np.dtype(
    [
        ("until", np.int64),  # the end of its batch
        ("rate", np.float64),  # transfers a nanosecond, and its share of each channel's time, if it never waited
        ("load", np.float64, 2),
        ("assumed", np.float64, 2),  # the load at the last arbitration
        ("used_ns", np.float64, 2),
        ("waits", np.bool_),
        ("is_foreign", np.bool_),
        ("wait_ns", np.float64),  # a transfer
        ("own_wait_ns", np.float64),  # without the foreign sources
    ],
    align=True,
)


@inlined
def _wait(source: Any, channel: int, queue: float) -> float:
    """Return the wait that is the `queue`, in nanoseconds, less the source's own part of it."""
    load, ahead = source.load[channel], source.rate * queue
    half, surplus = (1 + load - ahead) / 2, ahead - load * load / 2
    if surplus <= 0:
        return 0.0
    root = math.sqrt(half * half + surplus)
    return float((surplus / (root + half) if half > 0 else root - half) / source.rate)


@kernel
def _suffices(sources: Any, channel: int, now: int, with_foreign: bool, queue: float) -> bool:
    """Tell whether sources that meet this queue make no longer a one, and fit in the channel."""
    made = busy = unyielding = 0.0
    for source in sources:
        if source.until < now or (source.is_foreign and not with_foreign):
            continue
        wait = _wait(source, channel, queue) if source.waits else 0.0
        load = source.load[channel] / (1 + source.rate * wait)
        if not source.waits:
            load = min(load, MOST_FOR_DETOURS - unyielding)
            unyielding += load
            wait = queue  # its transfers queue like any other, although its length is fixed
        made += load * (source.load[channel] / source.rate / 2 + wait)
        busy += load
    return made <= queue and busy <= 1


@kernel
def _queue(sources: Any, channel: int, now: int, with_foreign: bool) -> float:
    if _suffices(sources, channel, now, with_foreign, 0.0):
        return 0.0
    low, high = 0.0, 1.0
    while not _suffices(sources, channel, now, with_foreign, high):
        low, high = high, 2 * high
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if _suffices(sources, channel, now, with_foreign, middle) else (middle, high)
    return low


@kernel
def _set_waits(sources: Any) -> None:
    queue = _queue(sources, BUS, 0, True)
    for source in sources:
        if source.until >= 0:
            source.wait_ns = _wait(source, BUS, queue)


def mean_waits(loads: NDArray[np.float64], rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each core's wait at one channel, given the loads and rates of the tasks and then of the detours."""
    sources = sources_of(cores := len(loads) // 2)
    sources["rate"], sources["load"][:, BUS] = rates, loads
    sources["until"][rates > 0] = 0
    _set_waits(sources)
    return np.array(sources["wait_ns"][:cores])


@kernel
def arbitrate(sources: Any, now: int) -> bool:
    """Set the waits of the sources whose batches last until `now`, and tell whether there is one.

    A transfer passes both channels in turn. With fixed service times, it then waits as long as at the slower alone.
    """
    any_active = any_foreign = False
    for source in sources:
        source.wait_ns = source.own_wait_ns = 0.0
        source.assumed[BUS] = source.assumed[MEMORY] = -1.0
        if source.until >= now:
            source.assumed[BUS], source.assumed[MEMORY] = source.load[BUS], source.load[MEMORY]
            any_active, any_foreign = True, any_foreign or source.is_foreign
    for channel in (BUS, MEMORY):
        queue = _queue(sources, channel, now, True)
        own_queue = _queue(sources, channel, now, False) if any_foreign else queue
        for source in sources:
            if source.until >= now:
                source.wait_ns = max(source.wait_ns, _wait(source, channel, queue))
                own = _wait(source, channel, queue if source.is_foreign else own_queue)
                source.own_wait_ns = max(source.own_wait_ns, own)
    return any_active


@kernel
def note(
    sources: Any, number: int, now: int, time: int, transfers: float, bus_ns: float, memory_ns: float, is_foreign: bool
) -> bool:
    """Note a source's next batch, and tell whether that calls for an arbitration."""
    source = sources[number]
    changed = is_foreign != source.is_foreign
    source.until, source.rate, source.is_foreign = now, transfers / time, is_foreign
    source.load[BUS], source.load[MEMORY] = bus_ns / time, memory_ns / time
    source.used_ns[BUS] += bus_ns
    source.used_ns[MEMORY] += memory_ns
    for channel in (BUS, MEMORY):
        changed |= abs(source.load[channel] - source.assumed[channel]) > _NOTICEABLE
    return bool(changed)


@kernel
def delay_of(
    sources: Any, number: int, now: int, time: int, transfers: float, bus_ns: float, memory_ns: float
) -> tuple[float, float]:
    """Return the delay of the batch that was noted, and the part of that which foreign sources cause."""
    source = sources[number]
    least = max(bus_ns - time, memory_ns - time, 0.0)
    delay, own = max(transfers * source.wait_ns, least), max(transfers * source.own_wait_ns, least)
    if not source.waits:
        delay = own = 0.0
    source.until = now + time + math.ceil(delay)
    return delay, max(delay - own, 0.0)


@kernel
def ask(
    sources: Any, number: int, now: int, time: int, transfers: float, bus_ns: float, memory_ns: float, is_foreign: bool
) -> tuple[float, float]:
    """Note a batch and return its delays, in one call, under the built-in arbiter."""
    if note(sources, number, now, time, transfers, bus_ns, memory_ns, is_foreign):
        arbitrate(sources, now)
    return delay_of(sources, number, now, time, transfers, bus_ns, memory_ns)


def sources_of(cores: int) -> NDArray[Any]:
    """Return a source for each core's tasks, and then one for each core's detours."""
    sources = np.zeros(2 * cores, SOURCE)
    sources["until"], sources["assumed"] = -1, -1.0
    sources["waits"][:cores] = True
    return sources
