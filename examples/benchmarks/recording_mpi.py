"""What `record mpi` costs LAMMPS, and one call. The optional argument is the number of pairs of runs.

It needs mpicc, mpirun and lmp, of one MPI. The times are wall times, so run it on a quiet machine.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats
from timing import report

from jitterlab.probes.child import run_child
from jitterlab.probes.mpi.compiler import built, find_mpi
from jitterlab.probes.mpi.launch import log_folder, preload_library, with_recorder
from jitterlab.probes.mpi.log import jobs_in

PAIRS = int(sys.argv[1]) if sys.argv[1:] else 100
MELT = Path(__file__).resolve().parents[1] / "mpi" / "melt.in"  # 4,000 atoms a rank, so calls are frequent
CALLS = r"""
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void)
{
    enum { CALLS = 20000 };
    MPI_Init(NULL, NULL);
    for (int gap = 0; gap <= 25000; gap += 25000) { /* after the longer one the recorder reads the CPU clock */
        double spent = 0;
        for (int call = 0; call < CALLS; call++) {
            double until = now() + gap, from;
            while ((from = now()) < until) {}
            MPI_Barrier(MPI_COMM_WORLD);
            spent += now() - from;
        }
        printf("%f\n", spent / CALLS);
    }
    MPI_Finalize();
}
"""


def run(command: list[str], recorded: bool) -> tuple[int, str]:
    """Return the time from the launcher's start to its end, and what was printed."""
    mpi = find_mpi(command)
    with preload_library(mpi) as library, log_folder(None) as logs, tempfile.TemporaryFile("w+") as printed:
        words, environment = with_recorder(command, mpi, library, logs) if recorded else (command, dict(os.environ))
        ran = run_child(words, environment, {"stdin": subprocess.DEVNULL, "stdout": printed})
        assert (ran.status, len(jobs_in(logs))) == (0, recorded)
        printed.seek(0)
        return ran.ended_at - ran.began_at, printed.read()


def lammps() -> None:
    """The pairs take turns to go first. The interval is Student's, of the mean of the ratios' logarithms."""
    sizes, times = "-var x 1 -var y 1 -var steps 400", np.empty((2, PAIRS, 2))
    command = ["mpirun", "-np", "2", "lmp", "-in", str(MELT), "-log", "none", *sizes.split()]
    for pair in range(PAIRS):
        for recorded in (pair % 2, 1 - pair % 2):
            whole, printed = run(command, bool(recorded))
            times[:, pair, recorded] = whole, float(re.findall(r"Loop time of (\S+)", printed)[0])
    print(f"LAMMPS on 2 ranks: {PAIRS} pairs of runs of {np.median(times[0, :, 0]) / 1e9:.2f} s")
    for name, (plain, recorded) in zip(("whole run", "own loop time"), times.transpose(0, 2, 1), strict=True):
        logarithms = np.log(recorded / plain)
        low, high = np.exp(stats.ttest_1samp(logarithms, 0).confidence_interval())
        what = f"LAMMPS's {name}, recorded over plain (95% interval {low:.3f} to {high:.3f})"
        report(what, np.exp(logarithms.mean()), at_most=1.03)


def one_call() -> None:
    (source := Path("calls.c")).write_text(CALLS)
    with built(find_mpi(["mpirun"]), source) as program:
        command = ["mpirun", "-np", "1", str(program)]
        times = np.array([[run(command, recorded)[1].split() for recorded in (False, True)] for _ in range(3)], float)
    plain, recorded = times.min(axis=0)
    for when, cost in zip(("straight after another", "after 25 µs of work"), recorded - plain, strict=True):
        report(f"added to a call {when}, in ns", cost)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        one_call()
        lammps()


if __name__ == "__main__":
    main()
