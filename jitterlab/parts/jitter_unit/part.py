"""Jitter estimators, of which the paper's unit is the built-in kind."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, cast

from jitterlab.base.config import Config, ConfigError, Count, Time
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import Registry, has_plug_in, is_built_in, register
from jitterlab.display.boxes import Box
from jitterlab.engine import events, ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, CoreAlarms
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.jitter_unit import report
from jitterlab.parts.jitter_unit.causes import BUS, CAUSES, EVICTIONS, HIDDEN, OTHER_TASKS, TRANSITIONS, UNCLASSIFIED
from jitterlab.parts.jitter_unit.lineage import Lineage
from jitterlab.parts.jitter_unit.protocol import JitterProtocol
from jitterlab.parts.jitter_unit.unit import JitterEstimate, JitterUnit, MemoryCounts
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.memory.sampling import fixed_stall

_DETECTABLE = tuple(cause for number, cause in enumerate(CAUSES) if number not in (HIDDEN, UNCLASSIFIED))
_VISIBLE = (
    events.Created, events.Delaying, events.Ended, events.Framed, events.Joined, events.Switched, events.SystemCall,
    events.Waiting, events.Woke,
)  # fmt: skip


class CounterSample(NamedTuple):
    """What a core's performance counters have gained since they were last read. Times are nanoseconds."""

    busy_ns: int  # all but idle time
    work_ns: float  # the instructions of tasks that it retired, as their time at its own nominal frequency
    stall_ns: int  # for caches and memory
    spin_ns: int
    factor: float  # the level that the DVFS controller had set
    core: int
    thread: str | None  # the time-sensitive thread that had the core, if one had


class UnitKeys(Config):
    """The keys of a jitter estimator, which a DVFS controller passes on to the one that it implies."""

    threshold: Time = "10us"
    buffer_entries: Count = 8
    rule: Literal["critical-path", "per-thread"] = "critical-path"


class JitterEstimator(UnitKeys, Part):
    """Tells how much time each core loses, from what hardware can see. Each run has one copy for all cores.

    A plug-in overrides `sample`, or `observe` and calls `count`. `detects` names the causes that are counted for it as
    the paper's unit does. Lost time becomes the debt of the threads that want the core, which follows them by `rule`.
    """

    registry: ClassVar[Registry] = Registry("jitter estimator")
    exclusive_role = "jitter estimator"
    detects: ClassVar[tuple[str, ...]] = ()

    def setup(self, cores: int) -> None:
        """Prepare for one run."""

    def sample(self, counters: CounterSample) -> float:
        """Return the time that a core has lost since its counters were last read, as they are for each debt."""
        return 0.0

    def observe(self, event: Any) -> None:
        """Take one of the `jl.events` that hardware can see. It hears of no unattributed detour."""

    def debt(self, estimate: JitterEstimate) -> float:
        """Return the debt that the controller is told, such as a smoothed one or a forecast."""
        return estimate.debt_ns

    def count(self, core: int, time_ns: float, cause: str = CAUSES[UNCLASSIFIED]) -> None:
        """Add to the time that a core has lost. The report sets it beside the truth for that cause."""
        if cause not in CAUSES:
            raise InputError(f"{shown(cause)} is not a cause of lost time. {suggest(cause, CAUSES, 'causes')}")
        if core not in range(len(self.units)):
            raise InputError(f"There is no core {shown(core)}. Give numbers from 0 to {len(self.units) - 1}.")
        self.units[core].count(CAUSES.index(cause), self._time("count() was given", time_ns))

    def cause_of(self, event: events.Detoured | events.Delaying) -> str:
        """Return the cause of a detour or a delay, such as "kernel"."""
        return self._causes[event.source]

    def implied_parts(self) -> Mapping[str, Part]:
        return {"machine.bus": Bus()}

    def check_board(self, board: Board) -> None:
        own, hooks = type(self), ("sample", "observe", "debt", "attach")
        if not self.detects and all(getattr(own, hook) is getattr(JitterEstimator, hook) for hook in hooks):
            problem = f"{own.__name__} has no sample(), observe() or `detects`, so it would count nothing. Add one."
            raise ConfigError(board.key_of(self), problem)
        for cause in set(self.detects).difference(_DETECTABLE):
            problem = f"{type(self).__name__}.detects has {shown(cause)}, which no hardware event marks."
            raise ConfigError(board.key_of(self), f"{problem} {suggest(cause, _DETECTABLE, 'causes')}")

    def reads_key(self, key: str) -> bool:
        return key in ("spin", "shared_by") or (key == "banks" and CAUSES[EVICTIONS] in self.detects)

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return [Box("jitter estimator", [self.kind or type(self).__name__, self.rule])]

    def attach(self, run: Run) -> None:
        self._bus, self._memory = cast(Bus, run.part(Bus)).interconnect, run.part(Memory)
        self._causes, self._controller = run.noise.causes, ""
        self._disturbing = [key for key, part in run.board.parts.items() if not part.in_ideal_run]
        self._lines_before: list[float] | None = None  # that the kernel had evicted as the warm-up ended
        self._marks = [(0, 0, 0, 0)] * len(run.cores)
        self._warm_up, self._cycles_a_nanosecond = run.board.warm_up_ns, run.board.frequency / 1e9
        alarms, detects = (
            CoreAlarms(run.env, len(run.cores), CONTROLLER_RANK),
            [each in self.detects for each in CAUSES],
        )
        sample = None if is_built_in(type(self)) else self._sample
        self.units: list[JitterUnit] = []
        for core in cast(list[PacedCore], run.cores):
            counts = partial(self._memory_counts, self._memory, core) if self._memory else None
            self.units.append(JitterUnit(run.env, alarms, core, detects, counts, sample))
        self.setup(len(run.cores))
        if type(self).observe is not JitterEstimator.observe:  # first, so that what it counts is in time for the event
            for event_type in _VISIBLE:
                run.listen(event_type, self.observe)
            run.listen(events.Detoured, self._observe_detour)
        self._lineage = Lineage(self.units, run.events, along_waits=self.rule == "critical-path")
        self._protocol = JitterProtocol(
            run, self.units, self._lineage, self._bus, int(self.threshold), self.buffer_entries
        )
        run.listen(events.SpeedChanged, self._speed_changed)
        for core in (unit.core for unit in self.units):  # some parts have set their speeds already
            self._speed_changed(events.SpeedChanged(core.number, core.clock, core.speed, 0, run.key, 0))
        if self._memory:
            read = self._memory.system.core_counts

            def start(_: object = None) -> None:
                self._lines_before = [read(core.number).evicted_lines for core in run.cores]

            if self._warm_up:
                Alarm(run.env, self._warm_up, CONTROLLER_RANK).callbacks.append(start)
            else:
                start()

    @property
    def counts_as_the_paper(self) -> bool:
        """Whether its count is that of the paper's unit. Feedback would replace any other by the same time."""
        own = type(self)
        has_hooks = own.sample is not JitterEstimator.sample or own.observe is not JitterEstimator.observe
        return not has_hooks and set(self.detects) == set(_DETECTABLE)

    def follow(self, run: Run, subframe: int, feedback: bool) -> None:
        """Work for the part with this view of the run, whose changes of frequency make up time."""
        self._controller = run.key
        others = [part for key, part in run.board.parts.items() if key != run.key]
        cpi_varies = bool(self._memory) or run.board.threads_per_core > 1 or has_plug_in(others)
        for unit in self.units:
            unit.subframe = subframe
            if feedback and self.counts_as_the_paper:
                unit.feed_back(self._warm_up, cpi_varies)

    def feed(self, core: int, control: Callable[[JitterEstimate], None]) -> JitterUnit:
        """Hand `control` a core's estimate at the end of each subframe, and return that core's unit."""

        def revised(estimate: JitterEstimate) -> None:
            control(estimate._replace(debt_ns=self._time("debt() returned", self.debt(estimate))))

        self.units[core].control = control if type(self).debt is JitterEstimator.debt else revised
        return self.units[core]

    def _observe_detour(self, event: events.Detoured) -> None:
        if self.cause_of(event) != CAUSES[HIDDEN]:
            self.observe(event)

    def _time(self, how: str, time: object) -> float:
        if isinstance(time, bool) or not isinstance(time, (float, int, Real)) or not math.isfinite(time):
            raise InputError(f"{type(self).__name__}.{how} {shown(time)}. Give a time in nanoseconds.")
        return float(time)

    def _sample(self, unit: JitterUnit) -> None:
        core, books, before = unit.core, unit.core.ledger, self._marks[unit.number]
        after = sum(books) - books[ledger.IDLE], core.work_ns, books[ledger.STALL], books[ledger.SPIN]
        if after != before:
            self._marks[unit.number] = after
            busy, work, stall, spin = (new - old for new, old in zip(after, before, strict=True))
            thread = unit.current.name if unit.current else None
            counters = CounterSample(busy, work / core.capacity, stall, spin, unit.factor, unit.number, thread)
            unit.count(UNCLASSIFIED, self._time("sample() returned", self.sample(counters)))

    def _speed_changed(self, event: events.SpeedChanged) -> None:
        core, clock, _, now, part, stall = event
        unit, controller = self.units[core], self._controller
        clocks, throttle, hindrance = unit.core.clocks, 1.0, 1.0
        if part != controller or len(clocks) > 1:
            clock = clocks.get(controller, 1.0)
            for key in clocks:
                if key != controller and key in self._disturbing:
                    throttle, hindrance = throttle * clocks[key], hindrance * unit.core.speeds[key] / clocks[key]
        unit.changed_speed(now, stall, clock, throttle, hindrance)

    def _memory_counts(self, memory: Memory, core: PacedCore) -> MemoryCounts:
        counts, bus = memory.system.core_counts(core.number), self._bus
        fixed = counts.fixed_stall_ns + bus.delay_ns[core.number]
        lines = counts.evicted_lines - self._lines_before[core.number] if self._lines_before else 0
        evictions = lines * (memory.latency / memory.banks)
        work = core.batched_ns + core.unbatched_ns
        instructions = counts.instructions + core.unbatched_ns * self._cycles_a_nanosecond
        return MemoryCounts(
            instructions, work, core.stall_ns - fixed, fixed, bus.interference_ns[core.number], evictions
        )

    def end_run(self, run: Run) -> report.Findings:
        units, protocol = self.units, self._protocol
        for unit in units:
            unit.lost(run.now)
        truth = [sum(times) for times in zip(*(unit.slowed for unit in units), strict=True)]
        slowed = truth[HIDDEN]
        for account, cause in enumerate(run.noise.causes, ledger.FIRST_SOURCE):
            truth[CAUSES.index(cause)] += sum(core.ledger[account] for core in run.cores)
        truth[OTHER_TASKS] = sum(task.cpu_ns for task in run.tasks if task.background)
        truth[BUS] = sum(self._bus.interference_ns)
        truth[EVICTIONS] = fixed_stall(run, self._memory.system) if self._memory else 0.0
        truth[TRANSITIONS] = sum(core.ledger[ledger.TRANSITION] for core in run.cores)
        truth[UNCLASSIFIED] = math.nan
        return report.Findings(
            truth,
            [sum(times) for times in zip(*(unit.seen for unit in units), strict=True)],
            [max(sum(times), 0) for times in zip(*(unit.charged for unit in units), strict=True)],
            self._lineage.estimate(run.now) if run.board.workload.duration is None else None,
            protocol.wake_ups,
            protocol.overflows,
            protocol.migrations,
            protocol.messages,
            units[0].control is not None,
            units[0].feedback,
            slowed,
        )

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(runs)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(runs)


@register("jitter-units")
class JitterUnits(JitterEstimator):
    """The unit of Chandran et al. (2014) on each core. It counts every cause that a hardware event marks."""

    detects = _DETECTABLE
