"""Carry out a DVFS controller's decisions: the voltage's ramp, and the PLL's lock."""

import math
from collections.abc import Sequence

from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.run import Run
from jitterlab.parts.jitter_unit.unit import JitterUnit
from jitterlab.parts.power.meter import PowerMeter

_MOST_CHANGES = 16_000  # of frequency that the first run keeps, over all cores


class Regulator:
    """Holds one core's frequency and voltage.

    The voltage rises before the frequency does, and falls after it. The core runs on during a ramp, and a
    request that comes meanwhile is dropped.
    """

    def __init__(self, run: Run, meter: PowerMeter, levels: Sequence[float], stall: int, ramp: int) -> None:
        self._run, self._meter, self._stall, self._highest = run, meter, stall, levels[-1]
        self._ramp_a_factor = ramp / (levels[-1] - levels[0] or 1)
        self._factor, self._ramping = 1.0, False
        self._busy_ns, self._busy_before = dict.fromkeys(levels, 0), 0
        self._transitions = 0
        self._history: list[tuple[int, float]] = []  # the first changes, as (time, factor)
        self._history_limit = max(_MOST_CHANGES // len(run.cores), 1) if run.replication == 1 else 0
        self._unit: JitterUnit | None = None

    def spare(self, unit: JitterUnit, dead_band: float, saturation: float) -> None:
        """Let a unit skip debts within `dead_band` at the nominal level, and above `saturation` at the highest."""
        self._unit, self._dead_band, self._saturation = unit, dead_band, saturation
        unit.skip(dead_band, math.inf)

    def start(self, factor: float) -> None:
        """End the warm-up. The first level is there from now on, without a transition."""
        self._busy_before = self._meter.settle(self._run.now)
        self._factor = self._meter.voltage = factor
        self._run.set_speed(self._meter.core, factor)

    def request(self, factor: float, now: int) -> None:
        """Go to a level."""
        if factor == self._factor or self._ramping:
            return
        if not (ramp := round(abs(factor - self._factor) * self._ramp_a_factor)):
            self._set(now, factor, factor)
            return
        self._set(now, min(factor, self._factor), (self._factor + factor) / 2)
        self._ramping = True
        Alarm(self._run.env, ramp, CONTROLLER_RANK).callbacks.append(lambda _: self._set(now + ramp, factor, factor))

    def findings(self) -> tuple[list[int], int, list[tuple[int, float]]]:
        """Return the busy time at each level, the count of changes, and the first of them."""
        self._settle(self._run.now)
        return [*self._busy_ns.values()], self._transitions, self._history

    def _set(self, now: int, factor: float, voltage: float) -> None:
        self._settle(now)
        if factor != self._factor:
            self._run.set_speed(self._meter.core, factor, stall_ns=self._stall)
            self._transitions += 1
            if self._transitions <= self._history_limit:
                self._history.append((now, factor))
        self._factor, self._meter.voltage, self._ramping = factor, voltage, False
        if self._unit:
            at_top = factor == voltage == self._highest > 1
            self._unit.skip(
                self._dead_band if factor == voltage == 1 else 0.0, self._saturation if at_top else math.inf
            )

    def _settle(self, now: int) -> None:
        busy = self._meter.settle(now)
        self._busy_ns[self._factor] += busy - self._busy_before
        self._busy_before = busy
