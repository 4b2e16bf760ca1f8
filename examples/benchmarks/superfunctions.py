"""What it costs to simulate SuperFunctions under SchedTask, beside pinned threads on the same caches."""

import time

from timing import report

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.superfunctions import stand_ins

ROUNDS = 2


def instructions_a_second(scenario: jl.Scenario) -> float:
    """Return all the instructions that one run simulates, over its CPU time."""
    began = time.process_time()
    outcome = Plan(scenario).run(1)
    return outcome.findings["machine.memory"].stats.instructions.sum() / (time.process_time() - began)


def compare(sample: int, duration: str, **target: float) -> None:
    short = {"workload.warm_up": None, "workload.duration": duration, "scheduler.epoch": "150us"}
    schedtask = jl.Scenario.preset("schedtask").update(short | {"machine.memory.sample": sample})
    profile = stand_ins.programs("apache-like")["apache-like"].profile
    tasks = {f"thread {core}": {"cores": [core], "profile": profile} for core in range(schedtask.cores)}
    pinned = schedtask.update(
        {"scheduler": {"kind": "cfs"}, "workload": {"kind": "tasks", "duration": duration, "tasks": tasks}}
    )
    instructions_a_second(schedtask.update({"workload.duration": "160us"}))  # loads the kernels
    rounds = [[instructions_a_second(each) for each in (schedtask, pinned)] for _ in range(ROUNDS)]
    ours, theirs = map(max, zip(*rounds, strict=True))
    print(f"sample = {sample}: {ours / 1e6:.0f} and {theirs / 1e6:.0f} million instructions a CPU second")
    report("32 cores under schedtask, over 32 pinned threads", ours / theirs, **target)


if __name__ == "__main__":
    compare(1, "1ms", at_least=1 / 3)
    compare(8, "2ms")
