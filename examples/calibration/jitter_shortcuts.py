"""Check that the jitter-unit study's sampled caches and long quanta leave its slowdowns as they are.

python examples/calibration/jitter_shortcuts.py

Each row has the study's slowdown beside that of whole caches in quanta of 10 us, on the same draws of jitter.
"""

import jitterlab as jl
from jitterlab.studies.jitter_unit import scenarios

PROGRAMS = ["water-sp", "ocean"]  # the least and the most bound by memory
SIZE = scenarios.QUICK._replace(runs=1, instructions=150 * 10**6)
EXACT = {"machine.memory.sample": 1, "machine.memory.quantum": "10us"}

if __name__ == "__main__":
    for program in PROGRAMS:
        for treatment in (scenarios.BASELINE, scenarios.DVFS, scenarios.OS_CACHE):
            sampled = scenarios.baseline(SIZE, scenarios.workload(program, SIZE)).update(
                scenarios.TREATMENTS[treatment]
            )
            ours, exact = (jl.simulate(each).summary for each in (sampled, sampled.update(EXACT)))
            print(
                f"{program:9} {treatment:9} slowdown {ours['slowdown']:6.1%} and {exact['slowdown']:6.1%}, "
                f"ideal run {ours['ideal_ns'] / exact['ideal_ns'] - 1:+.1%}",
                flush=True,
            )
