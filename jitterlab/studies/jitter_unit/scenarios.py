"""The paper's machine and programs, and each remedy as changes to that machine."""

from pathlib import Path
from typing import Any, NamedTuple

import jitterlab as jl
from jitterlab.studies.jitter_unit import published


class Size(NamedTuple):
    """What is simulated of each program and treatment: at most so many `instructions`, or a stand-in's `length`."""

    runs: int
    instructions: int
    share: float  # of the limits in _BUSY
    length: str
    warm_up_subframes: int

    @property
    def warm_up_ns(self) -> int:
        return self.warm_up_subframes * published.SUBFRAME_NS


# The paper's warm-up is longer than some whole programs.
FULL = Size(published.RUNS, 1200 * 10**6, 1.0, "40ms", published.WARM_UP_SUBFRAMES // 10)
QUICK = Size(2, 250 * 10**6, 0.3, "10ms", 3)
# These synchronise so often that the calls, and not the instructions, take the time to simulate.
_BUSY = {"barnes": 600e6, "fmm": 600e6, "splash-raytrace": 400e6, "fluidanimate": 400e6, "streamcluster": 100e6}
_BUSY_RUNS = 4

BASELINE, OS_CACHE, DVFS, BOTH = "baseline", "OS cache", "DVFS", "DVFS and OS cache"
REACTIVITY_2, REACTIVITY_4, PREFETCHING, PINNING = "DVFS, reactivity 2", "DVFS, reactivity 4", "prefetching", "pinning"

Changes = dict[str, Any]
CONTROLLER = {"kind": "compensate", "transition": "10us", "ramp": "20us", "rule": "per-thread", "hysteresis": False}
_DVFS = {f"machine.dvfs.{key}": value for key, value in CONTROLLER.items()}
_OS_CACHE = {"machine.memory.os_cache": {"size": "64KiB", "ways": 4, "latency": 3}}

# Those with the same ideal run follow one another, and so share it.
TREATMENTS: dict[str, Changes] = {
    BASELINE: {},
    DVFS: _DVFS,
    REACTIVITY_2: _DVFS | {"machine.dvfs.reactivity": 2},
    REACTIVITY_4: _DVFS | {"machine.dvfs.reactivity": 4},
    PREFETCHING: {"machine.memory.prefetch": True},
    PINNING: {"machine.memory.pinning": True},
    OS_CACHE: _OS_CACHE,
    BOTH: _OS_CACHE | _DVFS,
}


def workload(program: str, size: Size, recording: Path | None = None) -> dict[str, Any]:
    """Return a program's table, with its full `recording` if there is one."""
    if program == published.STAND_IN:
        return {"kind": "stand-in", "program": program, "length": size.length}
    instructions = round(size.share * _BUSY[program]) if program in _BUSY else size.instructions
    own = {} if recording is None else {"file": str(recording)}
    return {"kind": "benchmark", "program": program, "instructions": instructions} | own


def baseline(size: Size, workload: dict[str, Any]) -> jl.Scenario:
    """Return the machine without a remedy."""
    changes = {
        "replications": min(size.runs, _BUSY_RUNS) if workload["program"] in _BUSY else size.runs,
        "noise": None,
        "workload": workload,
        "machine.dvfs": {"kind": "fixed", "warm_up_subframes": size.warm_up_subframes},
    }
    return jl.Scenario.preset("jitter-unit").update(changes)
