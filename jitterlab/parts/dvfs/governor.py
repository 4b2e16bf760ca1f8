"""Carry out a DVFS controller's decisions on one core: the voltage's ramp, and the PLL's lock."""

import math
from numbers import Real

import simpy

from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import is_built_in
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.paced_core import PacedCore
from jitterlab.parts.dvfs.part import DvfsController, FixedFrequency, JitterMonitor
from jitterlab.parts.jitter_unit.unit import JitterEstimate, JitterUnit
from jitterlab.parts.power.meter import PowerMeter


class Governor:
    """Holds one core's frequency and voltage.

    The voltage rises before the frequency does, and falls after it. The core runs on during a ramp, and a
    decision that comes meanwhile is dropped.
    """

    def __init__(self, env: simpy.Environment, config: DvfsController, core: PacedCore, meter: PowerMeter) -> None:
        self.transitions = 0
        self.history: list[tuple[int, float]] = []  # the first changes, as (time, factor)
        self.history_limit = 0
        self.meter = meter
        self._env, self._core, self._controller = env, core, config._for_core()
        self._factor = self._voltage = 1.0
        self._started = False
        self._ramping = False
        self._stall, self._levels = int(config.transition), frozenset(config.levels)
        self._ramp_a_factor = config.ramp / (config.levels[-1] - config.levels[0] or 1)
        self._dead_band, self._saturation, self._highest = 0.0, math.inf, config.levels[-1]

    def start(self, now: int) -> None:
        """End the warm-up. A fixed frequency is there from now on, without a transition."""
        self.settle(now)
        self.meter.restart()
        self._started = True
        if type(self._controller) is FixedFrequency and self._controller.factor != 1:
            self._factor = self._voltage = self._controller.factor
            self._core.scale("machine.dvfs", now, self._factor)

    def follow(self, unit: JitterUnit, has_memory: bool) -> None:
        """Let a unit ask for a decision at the end of each subframe."""
        self._unit, unit.control = unit, self._decide
        if type(self._controller) is JitterMonitor:
            self._dead_band = math.inf
        elif is_built_in(type(self._controller)) and not has_memory:  # memory's counters rise unannounced
            self._dead_band, self._saturation = self._controller._dead_band(), self._controller._saturation()
        unit.dead_band = self._dead_band

    def _decide(self, estimate: JitterEstimate) -> None:
        if not self._started:
            return
        factor = self._controller.decide(estimate)
        if type(factor) is not float or factor not in self._levels:
            factor = self._level(factor)
        if factor == self._factor or self._ramping:
            return
        now, ramp = estimate.now, round(abs(factor - self._factor) * self._ramp_a_factor)
        if not ramp:
            self._set(now, factor, factor)
            return
        rising, mean_voltage = factor > self._factor, (self._factor + factor) / 2
        self._set(now, self._factor if rising else factor, mean_voltage)
        self._ramping = True
        Alarm(self._env, ramp, CONTROLLER_RANK).callbacks.append(lambda _: self._set(now + ramp, factor, factor))

    def _level(self, factor: object) -> float:
        if isinstance(factor, bool) or not isinstance(factor, Real) or math.isnan(factor):
            raise InputError(
                f"{type(self._controller).__name__}.decide() returned {shown(factor)}. "
                "Return the frequency over the nominal one, such as 1.1."
            )
        return self._controller._nearest(float(factor))

    def _set(self, now: int, factor: float, voltage: float) -> None:
        self.settle(now)
        if factor != self._factor:
            self._unit.changed_speed(now, factor, self._stall)
            self._core.scale("machine.dvfs", now, factor, self._stall)
            self.transitions += 1
            if self.transitions <= self.history_limit:
                self.history.append((now, factor))
        self._factor, self._voltage, self._ramping = factor, voltage, False
        self._unit.dead_band = self._dead_band if factor == voltage == 1 else 0.0
        self._unit.saturation = self._saturation if factor == voltage == self._highest > 1 else math.inf

    def settle(self, now: int) -> None:
        """Bring the meter up to `now`."""
        self._core.book(now)
        self.meter.spend(now, self._factor, self._voltage)
