"""The cores' power as a part of the machine."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from jitterlab.base.config import Number
from jitterlab.base.intervals import columns, excess_ratio
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm
from jitterlab.engine.events import SpeedChanged
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.power.meter import Energy, PowerMeter

Leakage = Annotated[Number, Field(ge=0, lt=1)]


def _fixed_stall(run: Run) -> Callable[[int], float] | None:
    if not ((memory := run.part(Memory)) and (bus := run.part(Bus))):
        return None
    return lambda core: memory.system.core_counts(core).fixed_stall_ns + bus.interconnect.delay_ns[core]


class Power(Part):
    """Meters each core's energy. `leakage` is the share of a busy core's nominal power that it draws even when idle."""

    varies_pace = False
    grows_with_time = ("energy_overhead",)

    leakage: Leakage = 0.0

    def reads_key(self, key: str) -> bool:
        return key in ("spin", "shared_by")

    def attach(self, run: Run) -> None:
        self.meters = meters = [PowerMeter(core, run.noise, _fixed_stall(run), self.leakage) for core in run.cores]
        run.listen(SpeedChanged, lambda event: meters[event.core].changed_speed(event.time))
        if warm_up := run.board.warm_up_ns:
            alarm = Alarm(run.env, warm_up, CONTROLLER_RANK)
            alarm.callbacks += [lambda _, meter=meter: meter.restart(warm_up) for meter in meters]  # type: ignore[misc]

    def end_run(self, run: Run) -> list[Energy]:
        return [meter.energy(run.now) for meter in self.meters]

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        used, for_same_work, in_same_time = np.array([[*map(sum, zip(*run, strict=True))] for run in runs.findings]).T
        return (
            columns("energy_overhead", excess_ratio(used, for_same_work))
            | columns("power_overhead", excess_ratio(used, in_same_time))
            | {"energy_core_seconds": used.mean() / 1e9}
        )
