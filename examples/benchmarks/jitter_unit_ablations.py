"""Change one thing at a time, to find why claims of the jitter-unit study do not hold.

python examples/benchmarks/jitter_unit_ablations.py [STORE]

It runs six of the programs three times, and takes what it can from the study's STORE. Nothing here changes the study.
"""

import sys
from pathlib import Path

from jitterlab.studies.jitter_unit import experiments, scenarios
from jitterlab.studies.jitter_unit.scenarios import BASELINE, DVFS, OS_CACHE, PINNING, REACTIVITY_2, TREATMENTS

PROGRAMS = ["lu", "ocean", "water-nsq", "water-sp", "ferret", "x264"]
CRITICAL_PATH = {"machine.dvfs.rule": "critical-path"}
FREE = {"machine.dvfs.transition": "0ns", "machine.dvfs.ramp": "0ns", "machine.dvfs.feedback": False}
# A working set of half the L2, where Linux's futex calls and scheduler have 45 KiB.
KERNEL = {"code": {"all": {"size": "64KiB", "shared": "kernel"}}, "data": {"all": {"size": "64KiB", "writes": 0.3}}}
LARGE_KERNEL = {"machine.memory.kernel": KERNEL}

ABLATIONS = {
    BASELINE: {},
    DVFS: TREATMENTS[DVFS],
    "critical path": TREATMENTS[DVFS] | CRITICAL_PATH,
    "free, k = 1": TREATMENTS[DVFS] | FREE,
    "free, k = 2": TREATMENTS[REACTIVITY_2] | FREE,
    PINNING: TREATMENTS[PINNING],
    OS_CACHE: TREATMENTS[OS_CACHE],
    "no lending": TREATMENTS[OS_CACHE] | {"machine.memory.os_cache.naive": True},
    "no lending, 1 MiB": {"machine.memory.os_cache": {"size": "1MiB", "ways": 4, "latency": 3, "naive": True}},
    "large kernel": LARGE_KERNEL,
    "large kernel, pinning": LARGE_KERNEL | TREATMENTS[PINNING],
}

if __name__ == "__main__":
    plan = experiments.Plan(scenarios.FULL._replace(runs=3), 1, Path(sys.argv[1]) if sys.argv[1:] else None, {})
    means = experiments.by_treatment(experiments.trials(plan, ABLATIONS, PROGRAMS))
    means["range"] = means["greatest_slowdown"] - means["least_slowdown"]
    for column in ("slowdown", "energy_overhead", "range"):
        table = 100 * experiments.spread_out(means, column).loc[PROGRAMS].T
        print(f"{column}, %\n{table.round(1).to_string()}\n")
