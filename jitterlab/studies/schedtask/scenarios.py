"""The paper's machine and schedulers, at its own scale and at some that take less time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jitterlab as jl
from jitterlab.base.toml import read_toml
from jitterlab.workloads.superfunctions.recorded import benchmark

BASELINE = "cfs"
CORES, LOAD = 32, 2
COSTS = Path(__file__).with_name("costs.toml")


class Scale(NamedTuple):
    """The schedulers' periods are `speed_up` times shorter than the paper's."""

    warm_up_us: int
    measured_us: int
    speed_up: int = 1

    def period(self, milliseconds: int) -> str:
        """Return what stands for a period of the real machine."""
        return f"{milliseconds * 1000 // self.speed_up}us"


UNSCALED = Scale(6000, 3000)
LONG = Scale(3000, 3000, speed_up=3)
SHORT = Scale(450, 600, speed_up=20)
QUICK = Scale(200, 200, speed_up=40)


def linux(scale: Scale, switch_ns: int) -> dict[str, Any]:
    """Return the baseline: the scheduler of Debian 6's kernel.

    The paper measures long after its threads began. With their start debits, some would wait for a whole run.
    """
    periods = {"tick": 1, "latency": 5, "min_granularity": 1, "wakeup_granularity": 1, "balance_interval": 1}
    table = {"kind": BASELINE, "kernel": "2.6.32", "start_debit": False, "switch_cost": f"{switch_ns}ns"}
    return table | {key: scale.period(value) for key, value in periods.items()}


def scheduler(kind: str, scale: Scale) -> dict[str, Any]:
    """Return the baseline or a technique, with the costs that were found on the baseline."""
    costs = read_toml(COSTS)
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
    ends = {"warm_up": scale.warm_up_us, "duration": scale.warm_up_us + scale.measured_us}
    times = {f"workload.{key}": f"{time}us" for key, time in ends.items()}
    return jl.Scenario.preset("schedtask").update({"workload.epoch": scale.period(3), **times})


def workload(name: str, base: jl.Scenario, recordings: Mapping[str, Path]) -> dict[str, Any]:
    """Return a scenario's workload with other programs, joined by +, or a bag. `recordings` replace their clones."""
    clones = {key: each for part in name.split("+") for key, each in benchmark(part).items()}
    own = {key: {"file": recordings.get(key, each.file), "copies": each.copies} for key, each in clones.items()}
    return base.workload.to_dict() | {"benchmark": None, "recordings": own}


def two_levels(latency: int) -> dict[str, Any]:
    """Return the changes that leave the first level and a shared second, as in the report's Config1 and Config2."""
    shared = {"level": 2, "size": "8MiB", "ways": 8, "latency": latency, "shared_by": "all"}
    return {"machine.memory.caches.l3": None, "machine.memory.caches.l2": shared}


def with_cores(cores: int) -> dict[str, Any]:
    """Return the changes for a machine of this many cores, with as many threads for each as on 32."""
    return {"machine.cores": cores, "workload.load": LOAD * cores / CORES}
