"""What `sweep` costs: its overhead, its gain from a second worker, and the resumption of 100,000 trials.

    python examples/benchmarks/sweeping.py [overhead] [workers] [resume]

With no argument, all three parts run.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import best_times, report

import jitterlab as jl

BASE = jl.Scenario.preset("minimal").update({"replications": 1})
FACTORS = {"noise.timer.duration": ["14us", "15us"], "noise.daemons.rate": ["20Hz", "21Hz"]}
# The sweep runs in a process of its own, and says its peak memory in KiB.
CHILD = """
import re, sys, time
import jitterlab as jl
from jitterlab.experiments import results

def peak():
    return re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]

def read_results(*arguments, original=results.read_results, **options):
    print(peak())
    return original(*arguments, **options)

results.read_results = read_results
scenario = jl.Scenario.preset("minimal").update({"workload.phases": 5, "machine.cores": 2})
factors = {"noise.timer.duration": [f"{n + 1}us" for n in range(100)], "noise.daemons.enabled": [False, True]}
print(jl.sweep(scenario, factors=factors, replications=int(sys.argv[2]), out=sys.argv[1]).summary["ran"], peak())
"""


def treatments(scenario: jl.Scenario) -> list[jl.Scenario]:
    (first, first_levels), (second, second_levels) = FACTORS.items()
    return [scenario.update({first: a, second: b}) for b in second_levels for a in first_levels]


def trial_time(scenario: jl.Scenario, replications: int) -> float:
    many = scenario.update({"replications": replications})
    return best_times({"": lambda: jl.simulate(many)}, rounds=3)[""] / replications


def lasting(seconds: float, scenario: jl.Scenario) -> jl.Scenario:
    """Return the scenario with so many phases that one replication takes about this long."""
    probe = scenario.update({"workload.phases": 5000})
    return scenario.update({"workload.phases": round(5000 * seconds / trial_time(probe, 4))})


def sweep(scenario: jl.Scenario, replications: int, jobs: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = jl.sweep(scenario, factors=FACTORS, replications=replications, jobs=jobs, out=folder)
    assert (result.summary["ran"], result.summary["failed"]) == (4 * replications, 0)


def overhead() -> None:
    scenario, replications = lasting(0.001, BASE), 250
    singles = [each.update({"seed": seed}) for each in treatments(scenario) for seed in range(replications)]
    whole = [each.update({"replications": replications}) for each in treatments(scenario)]
    rivals = {
        "sweep": lambda: sweep(scenario, replications),
        "a trial": lambda: [jl.simulate(each) for each in singles],
        "a treatment": lambda: [jl.simulate(each) for each in whole],
    }
    times = best_times(rivals)
    report("milliseconds a trial", 1000 * times["a treatment"] / len(singles))
    for unit in ("a trial", "a treatment"):
        report(f"time of a sweep over that of a loop with one simulate {unit}", times["sweep"] / times[unit], at_most=2)


def simulate_quietly(scenario: jl.Scenario) -> None:
    jl.simulate(scenario)


def workers() -> None:
    scenario, replications = lasting(1, BASE.update({"machine.cores": 256})), 4
    whole = [each.update({"replications": replications}) for each in treatments(scenario)]

    def bare() -> None:
        """Run the same trials in two processes and do nothing else: the most that this machine can give."""
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(simulate_quietly, whole, chunksize=1)

    rivals = {"one": lambda: sweep(scenario, replications), "two": lambda: sweep(scenario, replications, 2)}
    times = best_times(rivals | {"bare": bare}, rounds=2)
    report(f"seconds a trial, of {4 * replications}", times["one"] / (4 * replications))
    report("speed of two workers over one, with their start", times["one"] / times["two"], at_least=1.8)
    report("speed of two bare processes over one worker", times["one"] / times["bare"])


def resume() -> None:
    def run(folder: Path, replications: int) -> tuple[float, int, float, float]:
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", CHILD, folder, str(replications)])
        running, ran, end = map(int, output.split())
        return time.perf_counter() - began, ran, running / 1024, end / 1024

    with tempfile.TemporaryDirectory() as folder:
        _, _, small_running, small_end = run(Path(folder, "small"), 50)
        _, ran, running, end = run(Path(folder, "large"), 500)
        seconds, ran_again, _, _ = run(Path(folder, "large"), 501)
    assert (ran, ran_again) == (100_000, 200)
    report(
        "seconds to resume 100,000 trials, run 200 more and write the table, with Python's start", seconds, at_most=10
    )
    report("peak memory while running 100,000 trials over that for 10,000", running / small_running, at_most=1.05)
    report("MiB at that peak", running)
    report("bytes a trial of the table that is built at the end", (end - small_end) * 2**20 / 90_000)


if __name__ == "__main__":
    os.environ["JITTERLAB_THREADS"] = "1"  # so that one worker is one core
    parts = {part.__name__: part for part in (overhead, workers, resume)}
    for name in sys.argv[1:] or parts:
        parts[name]()
