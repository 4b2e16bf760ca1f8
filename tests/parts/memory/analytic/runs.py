"""Small machines and programs for the tests of analytic memory."""

import numpy as np

import jitterlab as jl
from jitterlab.simulation.plan import Plan


def hierarchy(l1, *lower, ways=16, shared_by=2):
    """Return split first levels, and unified ones below them of which the last is shared."""
    caches = {
        f"l1{holds[0]}": {"level": 1, "size": l1, "ways": 4, "holds": holds} for holds in ("instructions", "data")
    }
    for level, size in enumerate(lower[:-1], 2):
        caches[f"l{level}"] = {"level": level, "size": size, "ways": 8, "latency": 10}
    caches["last"] = {"level": len(lower) + 1, "size": lower[-1], "ways": ways, "latency": 20, "shared_by": shared_by}
    return {"kind": "analytic", "latency": "80ns", "caches": caches}


def region(size, pattern="random", references=0.1, **keys):
    """Return a profile with one region, of which each reference takes a new line."""
    return {"references": references, "data": {"all": {"size": size, "pattern": pattern, "stride": 64, **keys}}}


def scenario(memory, programs, cores, duration, time_slice="1ms", **keys):
    tasks = {
        f"task {number}": {"profile" if isinstance(program, dict | jl.Profile) else "trace": program, "cores": [core]}
        for number, (program, core) in enumerate(zip(programs, cores, strict=True))
    }
    return jl.Scenario.of(
        {
            "replications": 1,
            "machine": {"cores": 4, "memory": memory},
            "scheduler": {"kind": "round-robin", "time_slice": time_slice},
            "workload": {"kind": "tasks", "duration": duration, "tasks": tasks},
        }
        | keys
    )


class Counters:
    """One run's figures by task."""

    def __init__(self, scenario):
        found = Plan(scenario).run(1).findings["machine.memory"]
        stats, self.warnings = found.stats, found.warnings
        self.instructions = stats.instructions.sum(axis=1)[1:]
        self.cpi = 3 * np.array(found.cpu_ns[1:]) / self.instructions
        self.accesses, self.misses, self.writebacks, self.occupancy = (
            dict(zip(stats.levels, counts[1:].T, strict=True))
            for counts in (stats.accesses.sum(axis=1), stats.misses.sum(axis=1), stats.writebacks, stats.occupancy)
        )


def run(*arguments, **keys):
    return Counters(scenario(*arguments, **keys))
