"""What threads that fight over lines lose at the default quantum, and what their short turns cost in speed."""

import time
from typing import Any

from timing import report

import jitterlab as jl

CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "2 threads, one line, 5% of the references": (2, {}),
    "8 threads, one line, 5%": (8, {}),
    "2 threads, one line, 50%": (2, {"share": 0.5}),
    "2 threads, one line, 0.5%": (2, {"share": 0.005}),
    "4 threads, 64 lines, 5%": (4, {"size": "4KiB"}),
}


def run(cores: int, region: dict[str, Any], **keys: str) -> tuple[float, float]:
    """Return the run time, and the CPU seconds that it took to simulate."""
    memory = {"latency": "80ns", "transfer": "40ns", "caches": {"l1": {"level": 1, "size": "32KiB", "ways": 8}}} | keys
    counters = {"size": "64B", "share": 0.05, "writes": 0.5} | region
    profile = {"data": {"own": {"size": "4KiB"}, "counters": counters}}
    workload = {"kind": "phases", "phases": 1, "work": "500us", "profile": profile}
    scenario = jl.Scenario.of({"machine": {"cores": cores, "memory": memory}, "workload": workload, "replications": 1})
    began = time.process_time()
    return jl.simulate(scenario).summary["runtime_ns"], time.process_time() - began


def main() -> None:
    run(2, {})
    for name, (cores, region) in CASES.items():
        padded, shared = run(cores, region), run(cores, region | {"shared": "counters"})
        exact = run(cores, region | {"shared": "counters"}, quantum="4ns")
        report(f"{name}: run time over padded", shared[0] / padded[0])
        report("  the same at a quantum of 4 ns", exact[0] / padded[0])
        report("  CPU time over padded", shared[1] / padded[1])


if __name__ == "__main__":
    main()
