"""Jitter units, DVFS and power in a run. `dvfs_report` turns what they found into the report."""

from collections.abc import Callable
from functools import partial
from typing import cast

from jitterlab.base.config import ConfigError
from jitterlab.base.units import format_time
from jitterlab.engine import ledger
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, CoreAlarms
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.run import Run
from jitterlab.noise.model import THROTTLING
from jitterlab.parts.bus.interconnect import Interconnect
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.dvfs.governor import Governor
from jitterlab.parts.dvfs.part import DvfsController, FixedFrequency
from jitterlab.parts.dvfs.report import MOST_CHANGES, Findings, UnitFindings
from jitterlab.parts.jitter_unit.lineage import Lineage
from jitterlab.parts.jitter_unit.protocol import JitterProtocol
from jitterlab.parts.jitter_unit.state import CAUSES
from jitterlab.parts.jitter_unit.unit import JitterUnit, MemoryCounts
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.memory.sampling import fixed_stall
from jitterlab.parts.power.meter import Energy, PowerMeter


def _bus(run: Run) -> Interconnect:
    return cast(Bus, run.part(Bus)).interconnect


def attach(_: DvfsController, run: Run) -> Callable[[], Findings]:
    config, cores, memory = run.board.parts[run.key], cast(list[PacedCore], run.cores), run.part(Memory)
    throttles, delays = _accounts(run)
    governors = []
    for core in cores:
        stall = partial(_fixed_stall, memory, _bus(run), core.number) if memory else None
        meter = PowerMeter(core.ledger, throttles, delays, stall, config.leakage)
        governors.append(Governor(run.env, config, core, meter))
        governors[-1].history_limit = max(MOST_CHANGES // len(cores), 1) if run.streams.replication == 1 else 0
    counters = [_MemoryCounters(memory, _bus(run), core) for core in cores] if memory else []
    protocol = None if type(config) is FixedFrequency else _start_units(run, config, governors, counters)

    def start(_: object = None) -> None:
        for governor in governors:
            governor.start(config.warm_up_time())
        for each in counters:
            each.start()

    if config.warm_up_time():
        Alarm(run.env, config.warm_up_time(), CONTROLLER_RANK).callbacks.append(start)
    else:
        start()
    return lambda: _gather(run, governors, protocol)


def _accounts(run: Run) -> tuple[list[int], list[int]]:
    """Return the ledger's accounts of throttling, and of delays."""
    noise = run.noise
    throttles = [source for source, cause in enumerate(noise.causes) if cause == THROTTLING]
    return [ledger.FIRST_SOURCE + each for each in throttles], [ledger.FIRST_SOURCE + each for each in noise.delaying]


def _fixed_stall(memory: Memory, bus: Interconnect, core: int) -> float:
    return memory.system.core_counts(core).fixed_stall_ns + bus.delay_ns[core]


class _MemoryCounters:
    """What a core's jitter unit reads of its caches and the bus. It counts no jitter before `start`."""

    def __init__(self, memory: Memory, bus: Interconnect, core: PacedCore) -> None:
        self._core, self._bus, self._counts = core, bus, memory.system.core_counts
        self._a_line = memory.latency / memory.banks
        self._lines_before: float | None = None

    def start(self) -> None:
        self._lines_before = self._counts(self._core.number).evicted_lines

    def read(self) -> MemoryCounts:
        core, bus = self._core, self._bus
        counts = self._counts(core.number)
        fixed = counts.fixed_stall_ns + bus.delay_ns[core.number]
        lines = 0 if self._lines_before is None else counts.evicted_lines - self._lines_before
        interference = bus.interference_ns[core.number]
        return MemoryCounts(core.issued_ns, core.stall_ns - fixed, fixed, interference, lines * self._a_line)


def _start_units(
    run: Run, config: DvfsController, governors: list[Governor], counters: list[_MemoryCounters]
) -> JitterProtocol:
    alarms = CoreAlarms(run.env, len(run.cores), CONTROLLER_RANK)
    units = []
    for core, governor in zip(cast(list[PacedCore], run.cores), governors, strict=True):
        counts = counters[core.number].read if counters else None
        units.append(JitterUnit(run.env, alarms, core.number, core, int(config.subframe), counts))
        governor.follow(units[-1], bool(counters))
    protocol = JitterProtocol(
        units,
        Lineage(units, run.events, along_waits=config.rule == "critical-path"),
        _bus(run),
        run.noise.causes,
        threshold=int(config.threshold),
        entries=config.buffer_entries,
    )
    protocol.listen(run.events)
    return protocol


def _gather(run: Run, governors: list[Governor], protocol: JitterProtocol | None) -> Findings:
    now, warm_up = int(run.env.now), run.board.warm_up_ns
    if warm_up and now <= warm_up:
        problem = f"the program ends at {format_time(now)}, within the warm-up of {format_time(warm_up)}."
        raise ConfigError("machine.dvfs.warm_up_subframes", f"{problem} Lengthen the program, or give fewer.")
    busy: dict[float, int] = {}
    for governor in governors:
        governor.settle(now)
        for factor, time in governor.meter.busy_ns.items():
            busy[factor] = busy.get(factor, 0) + time
    return Findings(
        Energy(*map(sum, zip(*(governor.meter.energy for governor in governors), strict=True))),
        busy,
        [governor.transitions for governor in governors],
        [governor.history for governor in governors],
        None if protocol is None else _gather_units(run, protocol, now),
    )


def _gather_units(run: Run, protocol: JitterProtocol, now: int) -> UnitFindings:
    for unit in protocol.units:
        unit.lost(now)
    causes = range(len(CAUSES))
    return UnitFindings(
        seen=[sum(unit.seen[cause] for unit in protocol.units) for cause in causes],
        charged=[max(sum(unit.charged[cause] for unit in protocol.units), 0) for cause in causes],
        estimate=protocol.lineage.estimate(now) if run.board.workload.duration is None else None,
        wake_ups=protocol.wake_ups,
        overflows=protocol.overflows,
        migrations=protocol.migrations,
        messages=protocol.messages,
        background_ns=sum(task.cpu_ns for task in run.threads.tasks if task.background),
        bus_ns=sum(_bus(run).interference_ns),
        stall_ns=fixed_stall(run, memory.system) if (memory := run.part(Memory)) else 0.0,
    )
