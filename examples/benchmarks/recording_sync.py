"""What `record sync` costs pigz and one lock, and how close a replay comes to the measured time.

It needs cc, pigz and xz. The times are wall times, so run it on a quiet machine.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import report

import jitterlab as jl
from jitterlab.probes.child import run_child
from jitterlab.probes.sync.library import preload_library
from jitterlab.probes.sync.log import Log

CPUS = len(os.sched_getaffinity(0))
ROUNDS = 61
PAIRS = 200_000
LOCKS = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *idle(void *unused) { return unused; }

int main(int count, char **words)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    long pairs = atol(words[1]);
    struct timespec from, to;
    pthread_t thread; /* until there has been a second thread, glibc's locks are not atomic */
    pthread_create(&thread, NULL, idle, NULL), pthread_join(thread, NULL);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    for (long pair = 0; pair < pairs; pair++)
        pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    printf("%f\n", ((to.tv_sec - from.tv_sec) * 1e9 + (to.tv_nsec - from.tv_nsec)) / pairs);
}
"""
PYTHON = """
import threading
threads = [threading.Thread(target=lambda: sum(i * i for i in range(3_000_000))) for _ in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""


def write_text(path: Path) -> None:
    draws = random.Random(1)
    words = [draws.randbytes(draws.randint(2, 6)).hex() for _ in range(5000)]
    path.write_text(" ".join(draws.choices(words, k=1_000_000)))


def overhead(command: list[str]) -> None:
    """Time the program from its start to its end, in pairs that take turns to go first."""
    wall, cpu, quiet = [], [], {"stdout": subprocess.DEVNULL}
    with preload_library() as library:
        for number in range(ROUNDS):
            with Log(2**28) as log:
                environments = [dict(os.environ), os.environ | log.environment | {"LD_PRELOAD": str(library)}]
                order = (1, -1)[number % 2]
                plain, recorded = [run_child(command, each, quiet) for each in environments[::order]][::order]
                calls = sum(process.calls for process in log.read().processes())
            assert calls > 0
            wall.append((recorded.ended_at - recorded.began_at) / (plain.ended_at - plain.began_at))
            cpu.append(recorded.cpu_ns / plain.cpu_ns)
    print(f"pigz: {calls:,} calls in {(plain.ended_at - plain.began_at) / 1e9:.2f} s")
    for name, ratios, target in (("wall", wall, 1.03), ("CPU", cpu, None)):
        low, middle, high = statistics.quantiles(ratios)
        report(f"pigz, recorded over plain {name} time (quartiles {low:.3f} to {high:.3f})", middle, at_most=target)


def one_lock(folder: Path) -> None:
    command = [str(folder / "locks"), str(PAIRS)]
    subprocess.run(["cc", "-O2", "-pthread", "-xc", "-", "-o", command[0]], input=LOCKS, text=True, check=True)
    plain, recorded = [], []
    for _ in range(3):
        plain.append(float(subprocess.run(command, capture_output=True, check=True).stdout))
        with open(folder / "printed", "w") as printed:
            jl.record_sync(command, stdout=printed)
        recorded.append(float((folder / "printed").read_text()))
    report("an uncontended lock and unlock, plain, in ns", min(plain))
    report("an uncontended lock and unlock, recorded, in ns", min(recorded))


def replay(name: str, command: list[str]) -> None:
    recordings = [jl.record_sync(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    for scheduler in ("eevdf", "cfs"):
        errors = []
        for recording in recordings:
            parts = {"machine": {"cores": CPUS}, "scheduler": {"kind": scheduler}, "replications": 1}
            result = jl.simulate(jl.Scenario(workload=jl.ProgramReplay(recording=recording), **parts))
            errors.append(result.summary["runtime_ns"] / recording.details["elapsed_ns"] - 1)
        listed = ", ".join(f"{error:+.1%}" for error in errors)
        report(f"{name} under {scheduler}, worst error of a replay ({listed})", max(map(abs, errors)), at_most=0.1)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_text(text := folder / "words")
        overhead(["pigz", f"-p{max(CPUS, 2)}", "-c", str(text)])
        one_lock(folder)
        replay("pigz", ["pigz", f"-p{max(CPUS, 2)}", "-c", str(text)])
        replay("pigz, 4 threads a CPU", ["pigz", f"-p{4 * CPUS}", "-c", str(text)])
        replay("xz", ["xz", f"-T{max(CPUS, 2)}", "-0", "-c", str(text)])
        replay("Python, 3 threads", [sys.executable, "-c", PYTHON])


if __name__ == "__main__":
    main()
