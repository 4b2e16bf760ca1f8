"""Run each clone of a whole Linux on 32 cores, under Linux and SchedTask: the gain, and how fast it is simulated.

python examples/benchmarks/superfunctions.py [PROGRAM]...

The runs are as long as those of the study's main comparison, and take about 80 CPU seconds a program.
"""

import sys
import time

from timing import report

from jitterlab.simulation.plan import Plan
from jitterlab.studies.schedtask import published, scenarios


def measure(program: str, kind: str, scale: scenarios.Scale = scenarios.LONG) -> dict[str, float]:
    """Return one run's figures, and all the instructions that it simulates over its CPU time."""
    base = scenarios.machine(scale)
    changes = {"workload": scenarios.workload(program, base, {}), "scheduler": scenarios.scheduler(kind, scale)}
    plan, began = Plan(base.update(changes)), time.process_time()
    found = plan.run(1).findings
    speed = found["machine.memory"].stats.instructions.sum() / (time.process_time() - began)
    return found["workload.superfunctions"].figures | {"speed": speed}


if __name__ == "__main__":
    for program in sys.argv[1:] or published.PROGRAMS:
        linux, ours = measure(program, "cfs"), measure(program, "schedtask")
        for key in ("instructions_per_second", "events_per_second"):
            print(f"{program}: {key} {ours[key] / linux[key] - 1:+.1%}")
        for key in ("fairness", "scheduling_share", "icache_hit", "dcache_hit"):
            print(f"{program}: {key} {linux[key]:.3f} and {ours[key]:.3f}")
        print(f"{program}: {linux['speed'] / 1e6:.0f} million instructions a CPU second under cfs")
        report(f"{program}: millions under schedtask", ours["speed"] / 1e6, at_least=40)
