"""The jitter units as a part of the machine."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, cast

from jitterlab.base.config import Config, Count, Time
from jitterlab.base.units import parse_time
from jitterlab.engine import ledger
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, CoreAlarms
from jitterlab.engine.events import SpeedChanged
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.jitter_unit import report
from jitterlab.parts.jitter_unit.causes import BUS, CAUSES, EVICTIONS, OTHER_TASKS, TRANSITIONS
from jitterlab.parts.jitter_unit.lineage import Lineage
from jitterlab.parts.jitter_unit.protocol import JitterProtocol
from jitterlab.parts.jitter_unit.unit import JitterUnit, MemoryCounts
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.memory.sampling import fixed_stall


class UnitKeys(Config):
    """The keys of the jitter units, which a DVFS controller passes on to those that it implies."""

    threshold: Time = parse_time("10us")
    buffer_entries: Count = 8
    rule: Literal["critical-path", "per-thread"] = "critical-path"


class JitterUnits(UnitKeys, Part):
    """A jitter unit on each core."""

    def implied_parts(self) -> Mapping[str, Part]:
        return {"machine.bus": Bus()}

    def reads_key(self, key: str) -> bool:
        return key in ("banks", "spin", "shared_by")

    def attach(self, run: Run) -> None:
        self._bus, self._memory = cast(Bus, run.part(Bus)).interconnect, run.part(Memory)
        self._lines_before: list[float] | None = None  # that the kernel had evicted as the warm-up ended
        alarms = CoreAlarms(run.env, len(run.cores), CONTROLLER_RANK)
        self.units = [
            JitterUnit(run.env, alarms, core, self._memory and partial(self._memory_counts, self._memory, core))
            for core in cast(list[PacedCore], run.cores)
        ]
        self._lineage = Lineage(self.units, run.events, along_waits=self.rule == "critical-path")
        self._protocol = JitterProtocol(
            run, self.units, self._lineage, self._bus, int(self.threshold), self.buffer_entries
        )
        run.listen(SpeedChanged, self._speed_changed)
        if self._memory:
            counts = self._memory.system.core_counts

            def start(_: object = None) -> None:
                self._lines_before = [counts(core.number).evicted_lines for core in run.cores]

            if run.board.warm_up_ns:
                Alarm(run.env, run.board.warm_up_ns, CONTROLLER_RANK).callbacks.append(start)
            else:
                start()

    def follow(self, controller: str, subframe: int) -> None:
        """Work for the part with this key. It sets the `control` of each of the `units` that is to ask it."""
        self._controller = controller
        for unit in self.units:
            unit.subframe = subframe

    def _speed_changed(self, event: SpeedChanged) -> None:
        unit = self.units[event.core]
        unit.changed_speed(event.time, unit.core.clocks.get(self._controller, 1.0), event.stall_ns)

    def _memory_counts(self, memory: Memory, core: PacedCore) -> MemoryCounts:
        counts, bus = memory.system.core_counts(core.number), self._bus
        fixed = counts.fixed_stall_ns + bus.delay_ns[core.number]
        lines = counts.evicted_lines - self._lines_before[core.number] if self._lines_before else 0
        evictions = lines * (memory.latency / memory.banks)
        return MemoryCounts(core.issued_ns, core.stall_ns - fixed, fixed, bus.interference_ns[core.number], evictions)

    def end_run(self, run: Run) -> report.Findings:
        units, protocol, truth = self.units, self._protocol, [0.0] * len(CAUSES)
        for account, cause in enumerate(run.noise.causes, ledger.FIRST_SOURCE):
            truth[CAUSES.index(cause)] += sum(core.ledger[account] for core in run.cores)
        truth[OTHER_TASKS] = sum(task.cpu_ns for task in run.tasks if task.background)
        truth[BUS] = sum(self._bus.interference_ns)
        truth[EVICTIONS] = fixed_stall(run, self._memory.system) if self._memory else 0.0
        truth[TRANSITIONS] = sum(core.ledger[ledger.TRANSITION] for core in run.cores)
        for unit in units:
            unit.lost(run.now)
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
        )

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(runs)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(runs)
