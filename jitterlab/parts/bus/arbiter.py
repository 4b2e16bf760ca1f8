"""`BusArbiter`: how the time of the bus and of the memory channel is shared among the cores."""

from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import Registry, register
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.engine.run import Run
from jitterlab.parts.bus.bandwidth import MOST_FOR_DETOURS

Floats = NDArray[np.float64]
_LEAST_PACE = 0.01  # of a starved core. Its batch keeps its wait, so without one it would never ask again
_ROUNDING = 1e-6


class BusDemand(NamedTuple):
    """What the cores ask of one channel at present. Each array has an entry for each core, which is 0 if it is idle."""

    channel: Literal["bus", "memory"]
    now: int
    loads: Floats
    """The share of the channel's time that its task would take if it never waited. It can be above 1."""
    rates: Floats
    """The transfers a nanosecond that it would then make."""
    used_ns: Floats
    """The channel's time that its tasks have taken so far, with the batches under way."""
    detour_loads: Floats
    """As `loads`, of the kernel's references in detours, which cannot be made to wait."""
    detour_rates: Floats

    @property
    def capacity(self) -> float:
        """The share of the channel that detours leave to the tasks."""
        return 1 - min(float(self.detour_loads.sum()), MOST_FOR_DETOURS)

    def waits_at(self, shares: ArrayLike) -> Floats:
        """Return the waits that hold each core to a share of the channel, or to 1% of its load if that is more."""
        granted = np.maximum(shares, _LEAST_PACE * self.loads)
        held = self.loads > granted
        waits = np.where(np.isnan(granted), np.nan, 0)
        waits[held] = (self.loads[held] / granted[held] - 1) / self.rates[held]
        return waits

    def shares_at(self, waits: ArrayLike) -> Floats:
        """Return the share of the channel that each core takes if each of its transfers waits this long."""
        return np.asarray(self.loads / (1 + self.rates * np.asarray(waits)))


class BusArbiter(Part):
    """Decides how long each core's transfers wait. Its fields are its config; a plug-in overrides `arbitrate`.

    Each run gets its own copy, and the ideal run has one too. Make state, or start processes, in `attach`.
    """

    registry: ClassVar[Registry] = Registry("bus arbiter")
    _bare_word = True
    exclusive_role = "bus arbiter"
    in_ideal_run = True
    varies_pace = False

    def arbitrate(self, demand: BusDemand) -> ArrayLike:
        """Return the nanoseconds that a transfer waits, for each core. `demand.waits_at` makes them from shares.

        It is asked for each channel that has a bandwidth, once a quantum and whenever a core's load jumps. To tell how
        much of a wait is interference, it is then asked about the same traffic without the detours and daemons too.
        """
        raise ConfigError("machine.bus.arbiter", f"{type(self).__name__} has no arbitrate(). Add it.")

    def attach(self, run: Run) -> None:
        """Prepare for a run."""

    def needs_event_engine(self, board: Board) -> str | None:
        return None  # the caches that make its traffic do

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return ()  # the bus's box names it


@register("mean-value")
class MeanValue(BusArbiter):
    """First come, first served: a closed queue with fixed service times, solved by mean-value analysis."""

    draws_at_random = False

    def arbitrate(self, demand: BusDemand) -> Floats:
        from jitterlab.parts.bus.queueing import mean_waits

        return mean_waits(np.append(demand.loads, demand.detour_loads), np.append(demand.rates, demand.detour_rates))


def checked_waits(arbiter: BusArbiter, demand: BusDemand) -> Floats:
    """Return an arbiter's answer, unless it is no wait for each core or moves more than the channel can."""
    busy, loads, rates = demand.rates > 0, demand.loads.copy(), demand.rates.copy()
    answer, name = arbiter.arbitrate(demand), f"{type(arbiter).__name__}.arbitrate()"
    try:
        waits = np.where(busy, np.asarray(answer, float).reshape(len(busy)), 0)
    except (TypeError, ValueError):
        raise InputError(f"{name} returned {shown(answer)}. Return a wait for each of the {len(busy)} cores.") from None
    for core in np.flatnonzero(~((waits >= 0) & (waits * rates < 1e6))):
        raise InputError(
            f"{name} gave core {core} a wait of {waits[core]:g} ns. Give 0 or more, and never so much that the core "
            "stops for good: demand.waits_at(shares) sees to both."
        )
    if (total := (loads / (1 + rates * waits)).sum()) > 1 + _LEAST_PACE * loads.sum() + _ROUNDING:
        raise InputError(
            f"{name} lets the cores take {total:.1%} of the {demand.channel} channel's time. Make them wait longer, "
            "so that demand.shares_at(waits) sums to 1 at most."
        )
    return waits
