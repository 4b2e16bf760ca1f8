"""The cores' power as a part of the machine."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from jitterlab.base.config import Number
from jitterlab.base.intervals import columns, excess_ratio
from jitterlab.base.kinds import Registry
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.events import SpeedChanged
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.power.meter import Energy, PowerMeter

Leakage = Annotated[Number, Field(ge=0, lt=1)]


class Reading(NamedTuple):
    """One core's meter at the end of a run."""

    core_type: str | None
    busy_ns: int
    energy: Energy


def _fixed_stall(run: Run) -> Callable[[int], float] | None:
    if not ((memory := run.part(Memory)) and (bus := run.part(Bus))):
        return None
    return lambda core: memory.system.core_counts(core).fixed_stall_ns + bus.interconnect.delay_ns[core]


class Power(Part):
    """Meters each core's energy. `leakage` is the share of a busy core's nominal power that it draws even when idle."""

    registry: ClassVar[Registry] = Registry("power model")
    _has_plain_kind = True
    exclusive_role = "power model"
    varies_pace = False
    grows_with_time = ("energy_overhead",)

    leakage: Leakage = 0.0

    def reads_key(self, key: str) -> bool:
        return key in ("spin", "shared_by")

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return [Box("power", [f"leakage {self.leakage:.0%}"])] if self.leakage else []

    def attach(self, run: Run) -> None:
        self.meters = meters = [PowerMeter(run, core, _fixed_stall(run), self.leakage) for core in run.cores]
        run.listen(SpeedChanged, lambda event: meters[event.core].changed_speed(event.time))
        if warm_up := run.board.warm_up_ns:
            alarm = Alarm(run.env, warm_up, CONTROLLER_RANK)
            alarm.callbacks += [lambda _, meter=meter: meter.restart(warm_up) for meter in meters]

    def end_run(self, run: Run) -> list[Reading]:
        energies = [meter.energy(run.now) for meter in self.meters]
        return [Reading(meter.core_type, meter.busy_ns, own) for meter, own in zip(self.meters, energies, strict=True)]

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        totals = [[*map(sum, zip(*(core.energy for core in run), strict=True))] for run in runs.findings]
        used, for_same_work, in_same_time = np.array(totals).T
        return (
            columns("energy_overhead", excess_ratio(used, for_same_work))
            | columns("power_overhead", excess_ratio(used, in_same_time))
            | {"energy_core_seconds": used.mean() / 1e9}
        )

    def report_section(self, runs: Runs) -> Section:
        busy, used = np.mean([[(core.busy_ns, core.energy.used) for core in run] for run in runs.findings], axis=0).T
        types = [core.core_type for core in runs.findings[0]]
        table = pd.DataFrame({"core": range(len(types))} | ({"core_type": types} if any(types) else {}))
        return Section({"energy": table.assign(busy_ns=busy, energy_core_seconds=used / 1e9)}, details=["energy"])
