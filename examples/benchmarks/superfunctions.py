"""How fast the package's clones of a whole Linux replay on 32 cores, under SchedTask and under Linux."""

import time

from timing import report

from jitterlab.simulation.plan import Plan
from jitterlab.studies.schedtask import published, scenarios


def instructions_a_second(program: str, kind: str, scale: scenarios.Scale) -> float:
    """Return all the instructions that one run simulates, over its CPU time."""
    base = scenarios.machine(scale)
    changes = {"workload": scenarios.workload(program, base, {}), "scheduler": scenarios.scheduler(kind, scale)}
    plan, began = Plan(base.update(changes)), time.process_time()
    outcome = plan.run(1)
    return outcome.findings["machine.memory"].stats.instructions.sum() / (time.process_time() - began)


if __name__ == "__main__":
    for program in published.PROGRAMS:
        instructions_a_second(program, "schedtask", scenarios.Scale(1, 1))  # loads the kernels, and decodes the clone
        ours, linux = (instructions_a_second(program, kind, scenarios.SHORT) for kind in ("schedtask", "cfs"))
        report(f"{program}: millions of instructions a CPU second under schedtask", ours / 1e6, at_least=40)
        report(f"{program}: that over the speed under cfs", ours / linux)
