"""How `record network` repeats, and how well its file predicts other messages. Give it launchers, each as one word.

    python examples/benchmarks/network_fit.py "mpirun -np 2"

A second program times a ping-pong and an exchange at sizes that were not fitted. Run it on a quiet machine.
"""

import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import jitterlab as jl
from jitterlab.probes.mpi.compiler import built, find_mpi

RUNS, STEPS = 5, 20
SIZES = (24, 700, 3000, 12_000, 48_000, 200_000, 750_000)
PATTERNS = ("ping-pong", "exchange")
PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    char *data[2] = {calloc(1 << 20, 1), calloc(1 << 20, 1)};
    int steps = atoi(words[1]), peer = !rank;
    for (int round = 0; round < 15; round++)
        for (int i = 2; i < count; i++)
            for (int exchanges = 0; exchanges < 2; exchanges++) {
                int size = atoi(words[i]);
                double times[steps / 2 + 1]; /* of two steps each, so that most meet no detour */
                for (int step = -2; step < steps; step++) {
                    if (step >= 0 && step % 2 == 0) times[step / 2] = MPI_Wtime();
                    if (exchanges) {
                        MPI_Sendrecv(data[step & 1], size, MPI_BYTE, peer, 0, data[~step & 1], size, MPI_BYTE, peer, 0,
                                     world, MPI_STATUS_IGNORE);
                    } else if ((step & 1) == rank) {
                        MPI_Send(data[0], size, MPI_BYTE, peer, 0, world);
                    } else {
                        MPI_Recv(data[0], size, MPI_BYTE, peer, 0, world, MPI_STATUS_IGNORE);
                    }
                }
                times[steps / 2] = MPI_Wtime();
                for (int pair = 0; !rank && pair < steps / 2; pair++)
                    printf("%d %d %f\n", exchanges, size, (times[pair + 1] - times[pair]) * 1e9 / 2);
            }
    MPI_Finalize();
}
"""


def predicted(pattern, size, network, path):
    """Return the time of a step: one message of a ping-pong, or one each way."""
    lines = ["num_ranks 2"]
    for rank in (0, 1):
        lines.append(f"rank {rank} {{")
        before = []
        for step in range(STEPS):
            calls = {f"s{step}": f"send {size}b to {1 - rank}", f"r{step}": f"recv {size}b from {1 - rank}"}
            if pattern == "ping-pong":
                del calls[f"{'r' if step % 2 == rank else 's'}{step}"]
            lines += [f"{label}: {call}" for label, call in calls.items()]
            lines += [f"{label} requires {earlier}" for label in calls for earlier in before]
            before = list(calls)
        lines.append("}")
    path.write_text("\n".join(lines))
    return jl.scale(goal=path, network=network).summary["runtime_ns"] / STEPS


def compare(launcher, folder):
    (source := folder / "patterns.c").write_text(PROGRAM)
    errors = {(pattern, size): [] for pattern in PATTERNS for size in SIZES}
    for _ in range(RUNS):
        result = jl.record_network(launcher)
        keys = ("L_ns", "o_ns", "g_ns", "G_ns", "O_ns", "S", "misfit")
        print(*(f"{key} {result.summary[key]:.4g}" for key in keys), *result.warnings[1:], sep="  ")
        with built(find_mpi(launcher), source) as program:
            output = subprocess.check_output([*launcher, program, *map(str, (STEPS, *SIZES))], text=True)
        rows = [line.split() for line in output.splitlines()]
        for pattern, size in errors:
            times = [float(row[2]) for row in rows if row[:2] == [str(PATTERNS.index(pattern)), str(size)]]
            model = predicted(pattern, size, result.provenance["network"]["node"], folder / "steps.goal")
            errors[pattern, size].append(model / statistics.median(times) - 1)
    for pattern in PATTERNS:
        print(pattern, *(f"{size} B {statistics.median(errors[pattern, size]):+.0%}" for size in SIZES), sep="  ")


if __name__ == "__main__":
    for command in sys.argv[1:] or ["mpirun -np 2"]:
        print(command)
        with tempfile.TemporaryDirectory() as name:
            compare(shlex.split(command), Path(name))
