"""An extrapolated program's speed beside the built-in halo, and its memory on 32,768 ranks.

python examples/benchmarks/replaying_mpi.py [RECORDING [NOISE]]
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from timing import best_times, report

import jitterlab as jl
from jitterlab.predict.scale_scenario import cluster_scenario, replay_of
from jitterlab.simulation.plan import Plan

DATA = Path(__file__).parents[2] / "data"
RANKS, STEPS = 32_768, 40
MEMORY_PROBE = """
import resource, sys, jitterlab as jl
jl.scale(sys.argv[2], program=sys.argv[1], ranks=32_768, replications=2)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def messages_a_second(program: str, noise: jl.Scenario, name: str) -> None:
    """The halo has the program's network, its work a step, and messages of its mean size."""
    scenario = cluster_scenario(noise, replay_of(program, None, None))
    replayed = Plan(scenario.update({"cluster.ranks": RANKS, "workload.steps": STEPS}))
    summary = jl.inspect(program).summary
    size = summary["message_bytes"] // summary["messages"]
    phases = jl.Phases(phases=STEPS, work=f"{summary['step_work_ns']:.0f}ns", collective="halo-3d", size=size)
    halo = Plan(scenario.update({"cluster.ranks": RANKS, "workload": phases}))
    times = best_times({"program": partial(replayed.run, 1), "halo": partial(halo.run, 1)})
    ours, theirs = replayed.runner.messaging.messages / times["program"], STEPS * 6 * RANKS / times["halo"]
    print(f"{name}: {ours / 1e6:.0f} million messages a second, and the halo {theirs / 1e6:.0f} million")
    report(f"{name}: the program's rate over the halo's", ours / theirs, at_least=1 / 3)


if __name__ == "__main__":
    program, noise = [
        *sys.argv[1:],
        *[str(DATA / "lammps-8.parquet"), str(DATA / "vm-attributed.parquet")][len(sys.argv) - 1 :],
    ]
    probe = subprocess.run([sys.executable, "-c", MEMORY_PROBE, program, noise], check=True, capture_output=True)
    report("32,768 ranks: MB for the whole process", int(probe.stdout) / 1e6, at_most=1000)
    os.environ["JITTERLAB_THREADS"] = "1"
    # Without any noise the halo would see that its phases repeat, and stop.
    rare = jl.Scenario(noise={"rare": jl.Poisson(rate="0.1Hz", duration="1us")})
    messages_a_second(program, rare, "next to no noise")
    messages_a_second(program, jl.Scenario().with_noise(noise), "recorded noise")
