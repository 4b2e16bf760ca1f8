"""Set the package's clones beside their recordings.

python examples/benchmarks/clones.py DIR [PROGRAM]...

DIR has a recording NAME.parquet of each program, as jitterlab/workloads/benchmarks/programs.toml has it. Run times
and misses are of one run on whole caches. The slowdown is that of the jitter-unit study's baseline.
"""

import sys
from pathlib import Path

import jitterlab as jl
from jitterlab.base.units import parse_size
from jitterlab.studies.jitter_unit import experiments, scenarios

MACHINES = {
    "jitter-unit": {"machine.memory.sample": 1, "machine.memory.quantum": None},
    "server": {},
}


def figures(preset: str, scale: float, workload: dict[str, object]) -> dict[str, float]:
    scenario = jl.Scenario.preset(preset)
    caches = scenario.to_dict()["machine"]["memory"]["caches"]
    sizes = {
        f"machine.memory.caches.{name}.size": int(scale * parse_size(each["size"])) for name, each in caches.items()
    }
    changes = {"workload": workload | {"jitter": False}, "noise": None, "replications": 1}
    result = jl.simulate(scenario.update(MACHINES[preset] | sizes | changes))
    return {"run time": result.summary["runtime_ns"], **result.tables["caches"].set_index("level")["misses"]}


def slowdown(program: str, recording: Path | None) -> float:
    workload = scenarios.workload(program, scenarios.FULL, recording)
    return float(jl.simulate(scenarios.baseline(scenarios.FULL, workload)).summary["slowdown"])


if __name__ == "__main__":
    recordings = experiments.recordings_in(sys.argv[1])
    for program in sys.argv[2:] or recordings:
        clone = {"kind": "benchmark", "program": program}
        for preset, scale in (("jitter-unit", 0.5), ("jitter-unit", 1), ("jitter-unit", 2), ("server", 1)):
            whole, small = figures(preset, scale, clone | {"file": recordings[program]}), figures(preset, scale, clone)
            errors = ", ".join(f"{name} {small[name] / whole[name] - 1:+.0%}" for name in whole)
            print(f"{program} on {preset}, caches x{scale}: {errors}", flush=True)
        print(
            f"{program}: slowdown {slowdown(program, None):.1%}, recorded {slowdown(program, recordings[program]):.1%}"
        )
