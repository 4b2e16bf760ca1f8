"""Controllers that set each core's voltage and frequency."""

import math
from bisect import bisect
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from numbers import Real
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Integer, Number, PositiveTime, Time
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import Registry, is_built_in, register
from jitterlab.base.units import exact_time, format_time, parse_time
from jitterlab.engine.board import Board
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run
from jitterlab.parts.dvfs import report
from jitterlab.parts.dvfs.regulator import Regulator
from jitterlab.parts.jitter_unit.part import JitterUnits, UnitKeys
from jitterlab.parts.jitter_unit.unit import JitterEstimate
from jitterlab.parts.power.part import Leakage, Power

LEVELS = (0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.2)  # Table 3 of Chandran et al. (2014)
_SHORTEST_SUBFRAME_NS = 1000

Factor = Annotated[Number, Field(ge=0.01, le=100)]


class DvfsController(UnitKeys, Part):
    """Chooses a core's frequency for each `subframe`. Its fields are its config; a plug-in overrides `decide`.

    Each core gets its own copy in each run. Make state in `setup`. `levels` are the frequencies, and the voltages,
    over the nominal ones. A change stalls the core for `transition`, and the voltage takes `ramp` to cross all levels.
    `leakage` is the share of a busy core's nominal power that it draws even when idle.
    The first `warm_up_subframes` are undisturbed, at nominal frequency, and no part of the slowdown or the energy.
    The rest describes the jitter units: see docs/dvfs.md.
    """

    registry: ClassVar[Registry] = Registry("DVFS controller")
    exclusive_role = "DVFS controller"

    subframe: PositiveTime = parse_time("330us")
    levels: tuple[Factor, ...] = LEVELS
    transition: Time = parse_time(0)
    ramp: Time = parse_time(0)
    leakage: Leakage = 0.0
    warm_up_subframes: Annotated[Integer, Field(ge=0, le=10**9)] = 0

    @model_validator(mode="after")
    def _check_timing(self) -> Self:
        if 1 not in self.levels or any(low >= high for low, high in pairwise(self.levels)):
            raise ConfigError("levels", "give factors of the nominal frequency in rising order, with 1 among them.")
        if self.subframe < _SHORTEST_SUBFRAME_NS:
            raise ConfigError("subframe", f"{exact_time(self.subframe)} is too short. Give 1us or more.")
        if self.transition + self.ramp >= self.subframe:
            raise ConfigError(
                "transition" if self.transition >= self.ramp else "ramp",
                f"a change of frequency would take a whole subframe of {exact_time(self.subframe)}. "
                "Shorten the transition and the ramp, or lengthen the subframe.",
            )
        return self

    def warm_up_time(self) -> int:
        return self.warm_up_subframes * int(self.subframe)

    def implied_parts(self) -> Mapping[str, Part]:
        units = JitterUnits.of({key: getattr(self, key) for key in UnitKeys.model_fields})
        return {"machine.power": Power(leakage=self.leakage)} | (
            {"machine.jitter_units": units} if self._has_units else {}
        )

    def check_board(self, board: Board) -> None:
        if board.workload.duration and self.warm_up_subframes:
            problem = "a warm-up needs a workload that ends by itself. Remove one of the two."
            raise board.conflict("machine.dvfs.warm_up_subframes", "workload.duration", problem)

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        return Cost(board.cores * run_ns / self.subframe * self._has_units)

    def reads_key(self, key: str) -> bool:
        return key == "latency" and self._fixed_level is None

    def key_rules(self) -> Iterable[Rule]:
        why = "without jitter units that act. Set machine.dvfs.kind to compensate."
        return [
            Rule(FixedFrequency, "* -kind -factor -levels -leakage -subframe -warm_up_subframes", lambda *_: True, why),
            Rule(JitterMonitor, "transition ramp", lambda *_: True, why),
            Rule((FixedFrequency, JitterMonitor), "subframe", lambda dvfs, _: not dvfs.warm_up_subframes, why),
        ]

    def attach(self, run: Run) -> None:
        meters, units = run.part(Power).meters, run.part(JitterUnits)  # type: ignore[union-attr]
        self._regulators = [Regulator(run, meter, self.levels, int(self.transition), self.ramp) for meter in meters]
        if units:
            units.follow(run.key, int(self.subframe))
        for core, regulator in enumerate(self._regulators):
            own = run.board.parts[run.key].copy_for_run()
            own.setup()
            if units and self._fixed_level is None:
                units.units[core].control = partial(own._ask, regulator, run.board.warm_up_ns)
                regulator.spare(units.units[core], *(own._sure_debts() if is_built_in(type(own)) else (0.0, math.inf)))

        def start(_: object = None) -> None:
            for regulator in self._regulators:
                regulator.start(self._fixed_level or 1.0)

        if run.board.warm_up_ns:
            Alarm(run.env, run.board.warm_up_ns, CONTROLLER_RANK).callbacks.append(start)
        else:
            start()

    def end_run(self, run: Run) -> report.Findings:
        if self.warm_up_subframes and run.now <= (warm_up := self.warm_up_time()):
            problem = f"the program ends at {format_time(run.now)}, within the warm-up of {format_time(warm_up)}."
            raise ConfigError(f"{run.key}.warm_up_subframes", f"{problem} Lengthen the program, or give fewer.")
        return report.Findings(*zip(*(regulator.findings() for regulator in self._regulators), strict=True))

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(runs, self.levels)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(runs, self.levels, int(self.subframe), self._fixed_level)

    def setup(self) -> None:
        """Prepare for one core in one run."""

    def decide(self, estimate: JitterEstimate) -> float:
        """Return the frequency for the next subframe, over the nominal one. The nearest level is used."""
        raise ConfigError("machine.dvfs", f"{type(self).__name__} has no decide(). Add one that returns a factor.")

    @staticmethod
    def speedup(factor: float, memory_share: float) -> float:
        """Return how much faster a thread runs at `factor`, if this share of its time is memory's (Equation 1)."""
        return 1 / ((1 - memory_share) / factor + memory_share)

    @staticmethod
    def factor_for(speedup: float, memory_share: float) -> float:
        """Return the factor that gives a speed-up, or infinity if none does."""
        if speedup <= 0:
            return 0.0
        room = 1 / speedup - memory_share
        return (1 - memory_share) / room if room > 0 else math.inf

    @cached_property
    def _midpoints(self) -> list[float]:
        return [(low + high) / 2 for low, high in pairwise(self.levels)]

    def _nearest(self, factor: float) -> float:
        return self.levels[bisect(self._midpoints, factor)]

    def _ask(self, regulator: Regulator, start: int, estimate: JitterEstimate) -> None:
        if estimate.now < start:
            return
        factor = self.decide(estimate)
        if (
            type(factor) is not float and (isinstance(factor, bool) or not isinstance(factor, Real))
        ) or factor != factor:
            raise InputError(
                f"{type(self).__name__}.decide() returned {shown(factor)}. "
                "Return the frequency over the nominal one, such as 1.1."
            )
        regulator.request(self._nearest(factor), estimate.now)

    def _sure_debts(self) -> tuple[float, float]:
        """Return the debts within which it is sure to stay nominal, and above which at the top, without stalls."""
        return 0.0, math.inf

    @property
    def _fixed_level(self) -> float | None:
        """The level that it always chooses, so that it need not be asked."""
        return None

    @property
    def _has_units(self) -> bool:
        return True


@register("fixed")
class FixedFrequency(DvfsController):
    """Every core at one of the levels, `factor`, from start to end. There are no jitter units."""

    factor: Factor = 1.0

    @model_validator(mode="after")
    def _check_factor(self) -> Self:
        if self.factor not in self.levels:
            listed = ", ".join(f"{level:g}" for level in self.levels)
            raise ConfigError("factor", f"{self.factor:g} is not a level. Give one of {listed}, or other levels.")
        return self

    def decide(self, estimate: JitterEstimate) -> float:
        return self.factor

    @property
    def _fixed_level(self) -> float | None:
        return None if self._has_units else self.factor

    @property
    def _has_units(self) -> bool:
        return type(self).decide is not FixedFrequency.decide


@register("monitor")
class JitterMonitor(DvfsController):
    """Jitter units that only measure. The frequency stays nominal."""

    def decide(self, estimate: JitterEstimate) -> float:
        return 1.0

    @property
    def _fixed_level(self) -> float | None:
        return 1.0 if type(self).decide is JitterMonitor.decide else None


@register("compensate")
class Compensate(DvfsController):
    """Makes up a thread's debt over the next `reactivity` subframes, or by its deadline if that is sooner.

    It slows down when the thread is ahead. It changes level only if that gains more than the transitions cost.
    """

    reactivity: Annotated[Number, Field(ge=1, le=10**6)] = 1

    def decide(self, estimate: JitterEstimate) -> float:
        debt, present, share, time_left = estimate[:4]
        subframe, stall, spread = self.subframe, self.transition, self.reactivity
        if time_left is not None:
            spread = min(spread, max(time_left / subframe, 1))
        wanted = debt / spread
        if share == 1:
            return 1.0
        aim = 1 + (wanted + 2 * stall) / subframe
        other = self._nearest(self.factor_for(aim, share) if share else aim)
        if not stall:
            return other
        # A debt that no level clears in one subframe keeps its level for longer, which then repays a change.
        most = self.speedup(self.levels[-1 if wanted > 0 else 0], share) - 1
        held = max(subframe, wanted / most) if most else subframe
        # Any level but the nominal one must be left again. A stall costs twice: as time to make up, and as waste.
        best, least = 1.0, abs(wanted) if present == 1 else abs(wanted + stall) + stall
        for level, stalls in ((present, stall), (other, 2 * stall)):
            if level != 1 and (cost := abs(wanted + stalls - held * (self.speedup(level, share) - 1)) + stalls) < least:
                best, least = level, cost
        return best

    def _sure_debts(self) -> tuple[float, float]:
        step = min((abs(level - 1) for level in self.levels if level != 1), default=math.inf)
        dead_band = 2.0 * self.transition if self.transition else 0.499 * step * self.subframe
        return dead_band, self.reactivity * self.subframe * (self.levels[-1] - 1)
