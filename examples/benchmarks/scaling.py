"""Scaling beside LogGOPSim (spcl/LogGOPSim), and time and memory at a million ranks.

python examples/benchmarks/scaling.py FOLDER_WITH_LogGOPSim_AND_txt2bin NETGAUGE_TRACE
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import best_times, report

import jitterlab as jl
from jitterlab.predict.scale_scenario import cluster_scenario
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import replicate

RANKS, PHASES = 16_384, 10
MEMORY_PROBE = """
import resource, jitterlab as jl
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
jl.scale(ranks=[2], phases=1, replications=1)
before = peak()
jl.scale(ranks=[2**20], phases=2, replications=2, collective="{}")
print(peak() - before)
"""


def quietly(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def loggopsim_seconds(folder: Path, schedule: Path, trace: Path) -> float:
    """Time its simulation alone, from the line that it prints when it has loaded to the one with its result."""
    command = ["stdbuf", "-oL", folder / "LogGOPSim", "-f", schedule, "--noise-trace", trace, "-b"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        stamps = [(line, time.perf_counter()) for line in process.stdout]
    result = next(place for place, (line, _) in enumerate(stamps) if line.startswith("PERFORMANCE"))
    return stamps[result][1] - stamps[result - 1][1]


def beside_loggopsim(folder: Path, trace: Path, scratch: Path) -> None:
    node, text, binary = jl.read(trace), scratch / "barrier.goal", scratch / "barrier.bin"
    shape = {"ranks": [RANKS], "phases": PHASES, "replications": 1}
    jl.scale(node, **shape, export_goal=text)
    scenario = cluster_scenario(jl.Scenario().with_noise(node))
    scenario = scenario.update({"cluster.ranks": RANKS, "workload.phases": PHASES, "replications": 1})

    def txt2bin() -> None:
        quietly(folder / "txt2bin", "-i", text, "-o", binary)

    converting = best_times({"txt2bin": txt2bin}, rounds=2)["txt2bin"]
    theirs = min(loggopsim_seconds(folder, binary, trace) for _ in range(2))
    # Simulating covers laying out the noise, the run, and the ideal run. The whole call adds tables and charts.
    ours = best_times({"simulating": lambda: replicate(Plan(scenario)), "call": lambda: jl.scale(node, **shape)}, 30)
    print(
        f"LogGOPSim {theirs:.2f} s, txt2bin {converting:.2f} s; "
        f"ours {ours['simulating']:.4f} s, whole call {ours['call']:.4f} s"
    )
    report("collectives, times as fast as LogGOPSim's simulation", theirs / ours["simulating"], at_least=500)
    report("the same for the whole call of scale", theirs / ours["call"])

    rivals = {rules: lambda rules=rules: jl.scale(node, goal=text, rules=rules) for rules in ("loggopsim", "default")}
    for rules, seconds in best_times(rivals, rounds=2).items():
        what = (
            f"GOAL under the {rules} rules ({seconds:.2f} s with its ideal run), times as fast as txt2bin and LogGOPSim"
        )
        report(what, (converting + theirs) / seconds, at_least=3)


def at_a_million_ranks() -> None:
    for name in ("barrier", "halo-3d"):
        probe = subprocess.run([sys.executable, "-c", MEMORY_PROBE.format(name)], check=True, capture_output=True)
        report(f"2^20 ranks, {name}: MB above the imports", int(probe.stdout) / 1e6, at_most=300)
    os.environ["JITTERLAB_THREADS"] = "1"  # or the larger count would gain from having more threads
    rivals = {
        str(bits): lambda bits=bits: jl.scale(ranks=[2**bits], phases=PHASES, replications=1) for bits in (16, 20)
    }
    times = best_times(rivals, rounds=3)
    del os.environ["JITTERLAB_THREADS"]
    report("time a message at 2^20 ranks, over that at 2^16", times["20"] / times["16"] / (16 * 20 / 16), at_most=1)
    together = best_times({"20": rivals["20"]}, rounds=3)["20"]
    print(f"2^20 ranks, {PHASES} phases: {times['20']:.2f} s on one thread, {together:.2f} s on all")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trace", type=Path)
    arguments = parser.parse_args()
    at_a_million_ranks()
    with tempfile.TemporaryDirectory() as scratch:
        beside_loggopsim(arguments.folder, arguments.trace, Path(scratch))
