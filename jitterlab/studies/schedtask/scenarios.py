"""The paper's machine and schedulers, at its own scale and at two that take less time."""

from typing import Any, NamedTuple

import jitterlab as jl
from jitterlab.base import limits
from jitterlab.workloads.superfunctions import stand_ins

BASELINE = "cfs"
CORES, LOAD = 32, 2


class Scale(NamedTuple):
    """The schedulers' periods are `speed_up` times shorter, and caches and footprints `sample` times smaller.

    A workload of more than `threads` runs longer in proportion, so that each thread still has many turns.
    """

    warm_up_us: int
    measured_us: int
    speed_up: int = 1
    sample: int = 1
    threads: int = limits.MAX_THREADS

    def period(self, milliseconds: int) -> str:
        """Return what stands for a period of the real machine."""
        return f"{milliseconds * 1000 // self.speed_up}us"


UNSCALED = Scale(6000, 6000)
FULL = Scale(1500, 1200, speed_up=10, threads=400)
QUICK = Scale(300, 300, speed_up=20, sample=4)


def linux(scale: Scale, switch_ns: int) -> dict[str, Any]:
    """Return the baseline: the scheduler of Debian 6's kernel.

    The paper measures long after its threads began. With their start debits, some would wait for a whole run.
    """
    periods = {"tick": 1, "latency": 5, "min_granularity": 1, "wakeup_granularity": 1, "balance_interval": 1}
    table = {"kind": BASELINE, "kernel": "2.6.32", "start_debit": False, "switch_cost": f"{switch_ns}ns"}
    return table | {key: scale.period(value) for key, value in periods.items()}


def scheduler(kind: str, scale: Scale) -> dict[str, Any]:
    """Return the baseline or a technique, with the costs that were calibrated on the baseline."""
    costs = stand_ins.calibrated()["scheduler"]
    if kind == BASELINE:
        return linux(scale, costs["switch_ns"])
    if kind == "schedtask":
        talloc = jl.Scenario.preset("schedtask").scheduler.to_dict()["talloc_instructions"]
        own = {"tmigrate_instructions": costs["tmigrate_instructions"], "talloc_instructions": talloc}
        return {"kind": kind, "epoch": scale.period(3)} | own
    period = {"time_slice": scale.period(10)} if kind in ("slicc", "selective-offload") else {"epoch": scale.period(3)}
    return {"kind": kind, "linux_cost": f"{costs['switch_ns']}ns"} | period


def machine(scale: Scale) -> jl.Scenario:
    """Return the preset at a scale."""
    return jl.Scenario.preset("schedtask").update(
        {
            "machine.memory.sample": scale.sample,
            "workload.epoch": scale.period(3),
            **{f"workload.{key}": time for key, time in _times(scale, 1).items()},
        }
    )


def _times(scale: Scale, stretch: float) -> dict[str, str]:
    ends = {"warm_up": scale.warm_up_us, "duration": scale.warm_up_us + scale.measured_us}
    return {key: f"{round(time * stretch)}us" for key, time in ends.items()}


def workload(stand_in: str, base: jl.Scenario, scale: Scale) -> dict[str, Any]:
    """Return a scenario's workload with another stand-in, and the time that its threads need."""
    table = base.workload.to_dict()
    threads = table["load"] * sum(program.threads for program in stand_ins.programs(stand_in).values())
    return table | {"stand_in": stand_in} | _times(scale, max(threads / scale.threads, 1))


def two_levels(latency: int) -> dict[str, Any]:
    """Return the changes that leave the first level and a shared second, as in the report's Config1 and Config2."""
    shared = {"level": 2, "size": "8MiB", "ways": 8, "latency": latency, "shared_by": "all"}
    return {"machine.memory.caches.l3": None, "machine.memory.caches.l2": shared}


def with_cores(cores: int) -> dict[str, Any]:
    """Return the changes for a machine of this many cores, with as many threads for each as on 32."""
    return {"machine.cores": cores, "workload.load": LOAD * cores / CORES}
