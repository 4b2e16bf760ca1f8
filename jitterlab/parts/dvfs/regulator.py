"""Carry out a DVFS controller's decisions: the voltage's ramp, and the PLL's lock."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.run import Run
from jitterlab.parts.jitter_unit.unit import JitterUnit
from jitterlab.parts.power.meter import PowerMeter

_MOST_CHANGES = 16_000  # of frequency that the first run keeps, over all cores


class Findings(NamedTuple):
    """One domain's run."""

    cores: list[int]
    clock: float  # its nominal frequency over the machine's
    busy_ns: list[int]  # of all its cores, at each level
    transitions: int
    history: list[tuple[int, float]]  # the first changes, as (time, factor)


class Regulator:
    """Holds the frequency and voltage of one domain's cores, at the highest level that one of them asks for.

    The voltage rises before the frequency does, and falls after it. The cores run on during a ramp, and a
    request that comes meanwhile is dropped.
    """

    def __init__(self, run: Run, meters: list[PowerMeter], levels: Sequence[float], stall: int, ramp: int) -> None:
        self._run, self._meters, self._stall, self._highest = run, meters, stall, levels[-1]
        self._ramp_a_factor = ramp / (levels[-1] - levels[0] or 1)
        self.factor, self._ramping = 1.0, False
        self._is_shared, self._is_due = len(meters) > 1, False
        self._requests: dict[int, tuple[float, bool]] = {}  # each core's last, and whether it lasts
        self._busy_ns, self._busy_before = dict.fromkeys(levels, 0), 0
        self._transitions = 0
        self._history: list[tuple[int, float]] = []
        self._history_limit = max(_MOST_CHANGES // len(run.cores), 1) if run.replication == 1 else 0
        self._units: dict[int, JitterUnit] = {}
        self._sure: JitterUnit | None = None  # the unit that may skip decisions

    def follow(self, unit: JitterUnit, dead_band: float, saturation: float) -> None:
        """Let a unit skip debts within `dead_band` at the nominal level, and above `saturation` at the highest."""
        self._units[unit.number], self._sure, self._dead_band, self._saturation = unit, unit, dead_band, saturation
        unit.skip(dead_band, math.inf)

    def start(self, factor: float) -> None:
        """End the warm-up. The first level is there from now on, without a transition."""
        self._busy_before = sum(meter.settle(self._run.now) for meter in self._meters)
        self.factor = factor
        for meter in self._meters:
            meter.voltage = factor
            self._run.set_speed(meter.core, factor)

    def request(self, core: int, factor: float, now: int, lasts: bool = False) -> None:
        """Take a core's request. Unless it `lasts`, it counts only while a time-sensitive thread is at work there."""
        if self._is_shared:
            self._requests[core] = factor, lasts
            if not self._is_due:  # all that ask at this instant make one change
                self._is_due = True
                Alarm(self._run.env, 0, CONTROLLER_RANK).callbacks.append(self._combine)
        elif factor != self.factor:
            self._change(factor, now)

    def findings(self) -> Findings:
        """Return what it has done."""
        self._set(self._run.now, self.factor, self.factor)
        cores, clock = [meter.core.number for meter in self._meters], self._meters[0].nominal_clock
        return Findings(cores, clock, [*self._busy_ns.values()], self._transitions, self._history)

    def _combine(self, _: object) -> None:
        self._is_due = False
        asked = (factor for core, (factor, lasts) in self._requests.items() if lasts or self._units[core].is_at_work)
        if (factor := max(asked, default=self.factor)) != self.factor:
            self._change(factor, self._run.now)

    def _change(self, factor: float, now: int) -> None:
        if self._ramping:
            return
        if not (ramp := round(abs(factor - self.factor) * self._ramp_a_factor)):
            self._set(now, factor, factor)
            return
        self._set(now, factor if factor < self.factor else self.factor, (self.factor + factor) / 2)
        self._ramping = True
        Alarm(self._run.env, ramp, CONTROLLER_RANK).callbacks.append(lambda _: self._set(now + ramp, factor, factor))

    def _set(self, now: int, factor: float, voltage: float) -> None:
        busy, old = 0, self.factor
        for meter in self._meters:
            busy += meter.settle(now)
            meter.voltage = voltage
            if factor != old:
                self._run.set_speed(meter.core, factor, stall_ns=self._stall)
        self._busy_ns[old] += busy - self._busy_before
        self.factor, self._busy_before, self._ramping = factor, busy, False
        if factor != old:
            self._transitions += 1
            if self._transitions <= self._history_limit:
                self._history.append((now, factor))
        if self._sure:
            at_top = factor == voltage == self._highest > 1
            self._sure.skip(
                self._dead_band if factor == voltage == 1 else 0.0, self._saturation if at_top else math.inf
            )
