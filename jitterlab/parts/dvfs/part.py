"""Controllers that set each core's voltage and frequency."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, cast

from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Count, Integer, Number, Parsed, PositiveTime, Time
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import Registry, has_plug_in, is_built_in, register
from jitterlab.base.units import exact_time, format_time
from jitterlab.display.boxes import Box
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, Process
from jitterlab.engine.core import Core
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Facts, Rule
from jitterlab.engine.run import Run
from jitterlab.noise.model import UNATTRIBUTED
from jitterlab.parts.dvfs import domains, report
from jitterlab.parts.dvfs.regulator import Findings, Regulator
from jitterlab.parts.jitter_unit.part import JitterEstimator, JitterUnits, UnitKeys
from jitterlab.parts.jitter_unit.report import IMPLIED
from jitterlab.parts.jitter_unit.unit import JitterEstimate
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.power.part import Leakage, Power

LEVELS = (0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.2)  # Table 3 of Chandran et al. (2014)
_SHORTEST_SUBFRAME_NS = 1000

Factor = Annotated[Number, Field(ge=0.01, le=100)]


class Load(NamedTuple):
    """What a governor is told of its core at the end of a subframe."""

    utilisation: float  # the share of the subframe in which the core was not idle, transitions aside
    factor: float  # the core's frequency over its nominal one
    now: int
    core: int
    running: str | None  # the task that has the core


class DvfsController(UnitKeys, Part):
    """Chooses a core's frequency for each `subframe`. Its fields are its config.

    A plug-in overrides `decide` to go by a thread's debt, `govern` to go by utilisation, or both. Each core gets its
    own copy in each run. Make state in `setup`. `levels` are the frequencies, and the voltages, over the nominal ones.
    Each `shared_by` neighbouring cores, or the cores of each "type", share a level: the highest that one asks for.
    A change stalls them for `transition`, and the voltage takes `ramp` to cross all levels.
    `leakage` is the share of a busy core's nominal power that it draws even when idle.
    The first `warm_up_subframes` are undisturbed, at nominal frequency, and no part of the slowdown or the energy.
    The rest describes the jitter units: see docs/dvfs.md.
    """

    registry: ClassVar[Registry] = Registry("DVFS controller")
    exclusive_role = "DVFS controller"

    subframe: PositiveTime = "330us"
    levels: Parsed[tuple[Factor, ...]] = LEVELS
    shared_by: Count | Literal["all", "type"] = 1
    transition: Time = 0
    ramp: Time = 0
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

    def domains(self, board: Board) -> list[Sequence[int]]:
        """Return the sets of cores that share a level. SMT siblings always do."""
        return domains.of(board, f"{board.key_of(self)}.shared_by", self.shared_by)

    def implied_parts(self) -> Mapping[str, Part]:
        units = JitterUnits.model_construct(**{key: getattr(self, key) for key in UnitKeys.model_fields})
        power = {"machine.power": Power.model_construct(leakage=self.leakage)}
        return power | {f"machine.dvfs{IMPLIED}": units} if self._has_units else power

    def check_board(self, board: Board) -> None:
        own = board.key_of(self)
        if board.workload.duration and self.warm_up_subframes:
            problem = "a warm-up needs a workload that ends by itself. Remove one of the two."
            raise board.conflict(f"{own}.warm_up_subframes", "workload.duration", problem)
        for part, usual in ((board.find(Power), Power()), (board.find(JitterEstimator), UnitKeys())):
            for key, default in usual if part else ():
                if getattr(self, key) not in (default, getattr(part, key)):
                    other = board.key_of(cast(Part, part))
                    raise board.conflict(f"{own}.{key}", other, f"that part has its own {key}. Give it there.")
        self.domains(board)

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        return Cost(board.cores * run_ns / self.subframe * (self._has_units + self._governs))

    def reads_key(self, key: str) -> bool:
        return key == "latency" and self._decides

    def key_rules(self) -> Iterable[Rule]:
        why = "without jitter units that act. Set machine.dvfs.kind to compensate."
        return [
            Rule(FixedFrequency, "* -kind -factor -levels -leakage -subframe -warm_up_subframes", lambda *_: True, why),
            Rule(JitterMonitor, "transition ramp shared_by", lambda *_: True, why),
            Rule((FixedFrequency, JitterMonitor), "subframe", lambda dvfs, _: not dvfs.warm_up_subframes, why),
            Rule(Compensate, "shared_by", lambda _, facts: facts.board.cores == 1, "on one core."),
            Rule(Compensate, "hysteresis", lambda dvfs, _: not dvfs.transition, "without a transition."),
            Rule(Compensate, "feedback", _has_own_count, "with an estimator of your own, whose count is final."),
            Rule(Compensate, "feedback", _leaves_no_error, "while the CPI is constant and the units count all noise."),
        ]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        levels = f"x{self._fixed_level:g}" if self._fixed_level else f"x{self.levels[0]:g} to x{self.levels[-1]:g}"
        details = [self.kind or type(self).__name__, levels]
        if self.shared_by == "type":
            return [Box("DVFS", details, cores=cores, level=10) for cores in self.domains(board)]
        return [Box("DVFS", details, shared_by=len(self.domains(board)[0]), level=10)]

    def attach(self, run: Run) -> None:
        config, meters, estimator = (
            run.board.parts[run.key],
            cast(Power, run.part(Power)).meters,
            run.part(JitterEstimator),
        )
        if estimator:
            estimator.follow(run, int(self.subframe), self._feeds_back)
        self._regulators, governed = [], []
        for cores in config.domains(run.board):
            regulator = Regulator(run, [meters[core] for core in cores], self.levels, int(self.transition), self.ramp)
            self._regulators.append(regulator)
            for core in cores:
                own = config.copy_for_run()
                own.setup()
                governed.append((own, regulator, run.cores[core]))
                if estimator and self._decides:
                    unit = estimator.feed(core, own._asking(regulator, run.board.warm_up_ns))
                    is_sure = is_built_in(type(own)) and len(cores) == 1
                    regulator.follow(unit, *(own._sure_debts() if is_sure else (0.0, math.inf)))
        if self._governs:
            run.env.process(self._sample_loads(run, governed))

        def start(_: object = None) -> None:
            for regulator in self._regulators:
                regulator.start(self._fixed_level or 1.0)

        if run.board.warm_up_ns:
            Alarm(run.env, run.board.warm_up_ns, CONTROLLER_RANK).callbacks.append(start)
        else:
            start()

    def _sample_loads(self, run: Run, governed: list[tuple[Self, Regulator, Core]]) -> Process:
        marks: dict[int, tuple[int, int]] = {}  # each core's idle time and transitions so far
        yield Alarm(run.env, run.board.warm_up_ns, CONTROLLER_RANK)
        while True:
            now = run.now
            for own, regulator, core in governed:
                core.book(now)
                before = marks.get(core.number)
                marks[core.number] = idle, stalled = core.ledger[ledger.IDLE], core.ledger[ledger.TRANSITION]
                if before:
                    idle_share = (idle - before[0]) / max(self.subframe - stalled + before[1], 1)
                    load = Load(1 - idle_share, regulator.factor, now, core.number, core.running)
                    regulator.request(core.number, own._level("govern", own.govern(load)), now, lasts=True)
            yield Alarm(run.env, int(self.subframe), CONTROLLER_RANK)

    def end_run(self, run: Run) -> list[Findings]:
        if self.warm_up_subframes and run.now <= (warm_up := self.warm_up_time()):
            problem = f"the program ends at {format_time(run.now)}, within the warm-up of {format_time(warm_up)}."
            raise ConfigError(f"{run.key}.warm_up_subframes", f"{problem} Lengthen the program, or give fewer.")
        return [regulator.findings() for regulator in self._regulators]

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(runs, self.levels)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(runs, self.levels, int(self.subframe), self._fixed_level, not self._governs)

    def setup(self) -> None:
        """Prepare for one core in one run."""

    def decide(self, estimate: JitterEstimate) -> float:
        """Return the frequency for the next subframe, over the nominal one. The nearest level is used.

        It is asked only while a thread that is not background is at work.
        """
        raise ConfigError(
            "machine.dvfs", f"{type(self).__name__} has no decide() or govern(). Add one that returns a factor."
        )

    def govern(self, load: Load) -> float:
        """Return the same as `decide`. If it is overridden, it is asked as each subframe ends, even when idle."""
        return load.factor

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

    def _asking(self, regulator: Regulator, start: int) -> Callable[[JitterEstimate], None]:
        decide, levels = self.decide, frozenset(self.levels)

        def ask(estimate: JitterEstimate) -> None:
            if (now := estimate.now) >= start:
                if type(factor := decide(estimate)) is not float or factor not in levels:
                    factor = self._level("decide", factor)
                regulator.request(estimate.core, factor, now)

        return ask

    def _level(self, hook: str, factor: float) -> float:
        if isinstance(factor, bool) or not isinstance(factor, (float, Real)) or math.isnan(factor):
            raise InputError(
                f"{type(self).__name__}.{hook}() returned {shown(factor)}. "
                "Return the frequency over the nominal one, such as 1.1."
            )
        return self.levels[bisect(self._midpoints, factor)]

    def _sure_debts(self) -> tuple[float, float]:
        """Return the debts within which it is sure to stay nominal, and above which at the top, without stalls."""
        return 0.0, math.inf

    @property
    def _governs(self) -> bool:
        return type(self).govern is not DvfsController.govern

    @property
    def _decides(self) -> bool:
        return type(self).decide is not DvfsController.decide or not self._governs

    @property
    def _has_units(self) -> bool:
        return self._decides

    @property
    def _feeds_back(self) -> bool:
        return False

    @property
    def _fixed_level(self) -> float | None:
        """The level that it keeps from start to end, if it is never asked."""
        return None if self._decides or self._governs else 1.0


def _has_own_count(_: object, facts: Facts) -> bool:
    return not cast(JitterEstimator, facts.board.find(JitterEstimator)).counts_as_the_paper


def _leaves_no_error(_: object, facts: Facts) -> bool:
    board = facts.board
    if board.find(Memory) or board.threads_per_core > 1 or has_plug_in([board.workload, *board.parts.values()]):
        return False
    has_threshold = any(board.noise.is_kernel_delay) or any(task.background for task in facts.tasks)
    return not has_threshold and UNATTRIBUTED not in board.noise.causes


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
    def _decides(self) -> bool:
        return type(self).decide is not FixedFrequency.decide

    @property
    def _fixed_level(self) -> float | None:
        return super()._fixed_level and self.factor


@register("monitor")
class JitterMonitor(DvfsController):
    """Jitter units that only measure. The frequency stays nominal."""

    def decide(self, estimate: JitterEstimate) -> float:
        return 1.0

    @property
    def _decides(self) -> bool:
        return type(self).decide is not JitterMonitor.decide

    @property
    def _has_units(self) -> bool:
        return True


@register("compensate")
class Compensate(DvfsController):
    """Makes up a thread's debt over the next `reactivity` subframes, or by its deadline if that is sooner.

    It slows down when the thread is ahead. With `feedback`, the debt takes in each subframe's measured less its
    predicted time. With `hysteresis`, which the paper lacks, it changes level only if that repays the transitions.
    """

    reactivity: Annotated[Number, Field(ge=1, le=10**6)] = 1
    feedback: bool = True
    hysteresis: bool = True

    def decide(self, estimate: JitterEstimate) -> float:
        debt, present, share, time_left = estimate[:4]
        subframe, stall, spread, levels, midpoints, speedup = self._terms
        if time_left is not None:
            spread = min(spread, max(time_left / subframe, 1))
        wanted = debt / spread
        if share == 1:
            return 1.0
        aim = 1 + (wanted + 2 * stall) / subframe
        other = levels[bisect(midpoints, self.factor_for(aim, share) if share else aim)]
        if not stall:
            return other
        # A debt that no level clears in one subframe keeps its level for longer, which then repays a change.
        most = speedup(levels[-1 if wanted > 0 else 0], share) - 1
        held = wanted / most if most and wanted / most > subframe else subframe
        # Any level but the nominal one must be left again. A stall costs twice: as time to make up, and as waste.
        best, least = 1.0, abs(wanted) if present == 1 else abs(wanted + stall) + stall
        for level, stalls in ((present, stall), (other, 2 * stall)):
            if level != 1 and (cost := abs(wanted + stalls - held * (speedup(level, share) - 1)) + stalls) < least:
                best, least = level, cost
        return best

    @cached_property
    def _terms(self) -> tuple[float, float, float, tuple[float, ...], list[float], Callable[[float, float], float]]:
        """What each decision reads. Plain floats in one tuple are much quicker than a config's fields."""
        return float(self.subframe), self._heeded_stall, self.reactivity, self.levels, self._midpoints, self.speedup

    @property
    def _heeded_stall(self) -> float:
        return float(self.transition) if self.hysteresis else 0.0

    @property
    def _feeds_back(self) -> bool:
        return self.feedback

    def _sure_debts(self) -> tuple[float, float]:
        step = min((abs(level - 1) for level in self.levels if level != 1), default=math.inf)
        dead_band = 2 * self._heeded_stall or 0.499 * step * self.subframe
        return dead_band, self.reactivity * self.subframe * (self.levels[-1] - 1)
