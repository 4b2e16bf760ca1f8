"""Predicted run times of kernels and real programs, beside this machine's own.

python examples/benchmarks/hardware.py FOLDER [KEY=VALUE]...

It needs QEMU, a C compiler and a quiet machine. The machine is measured as `record machine` does, and each KEY gives
what that cannot, as in machine.pipeline.width=6. Recordings that FOLDER lacks are made there.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import report

import jitterlab as jl
from jitterlab.base.toml import parse_assignments

KERNELS = ["multiply-small", "stencil", "list-small", "multiply-large", "search", "triad", "gather", "list-large"]
COUNTERS = ["atomic-padded", "atomic-packed", "plain-padded", "plain-packed"]
PROGRAMS = {
    "gzip": ["gzip", "-c", "words.txt"],
    "bzip2": ["bzip2", "-c", "words.txt"],
    "xz": ["xz", "-2", "-T1", "-c", "words.txt"],
    "sort": ["sort", "--parallel=1", "words.txt"],
    "perl": ["perl", "-ne", "$seen{$_}++ for split", "words.txt"],
}
ROUNDS = 15


def prepare() -> None:
    source = Path(__file__).resolve().parents[1] / "programs" / "kernels.c"
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    os.environ["LC_ALL"] = "C"
    subprocess.run(["cc", "-O2", "-pthread", source, "-o", "kernels"], check=True)
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlucmfw", k=draw.randint(2, 9))) for _ in range(20_000)]
    drawn = draw.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=160_000)
    Path("words.txt").write_text("".join(f"{one} {two}\n" for one, two in zip(drawn[::2], drawn[1::2], strict=True)))


def measured_ns() -> dict[str, np.ndarray]:
    """Return each round's time of a kernel, or a program's CPU time less Linux's share, which a recording lacks."""
    times = {name: [] for name in [*KERNELS, *COUNTERS, *PROGRAMS]}
    for _ in range(ROUNDS):
        for name in KERNELS + COUNTERS:
            times[name].append((int(subprocess.check_output(["./kernels", name])), 0))
        for name, command in PROGRAMS.items():
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
                usage = os.wait4(child.pid, 0)[2]
            times[name].append((1e9 * usage.ru_utime, 1e9 * usage.ru_stime))
    return {name: np.sum(each, 1) * np.sum(each, 0)[0] / np.sum(each) for name, each in times.items()}


def predicted(machine: jl.Scenario, name: str) -> dict:
    if not os.path.exists(path := f"{name}.parquet"):
        region = {} if name in PROGRAMS else {"begin": "region_begins", "end": "region_ends"}
        jl.record_program(PROGRAMS.get(name, ["./kernels", name]), path, stdout=subprocess.DEVNULL, **region)
    return jl.simulate(machine.update({"workload": {"kind": "replay", "file": path}})).summary


if __name__ == "__main__":
    prepare()
    print(jl.record_machine("machine.toml").headline)
    machine = jl.Scenario.load("machine.toml").update(parse_assignments(sys.argv[2:]) | {"replications": 1})
    rounds, errors = measured_ns(), {}
    for name, times in rounds.items():
        found = predicted(machine, name)
        ours, best, median = found["runtime_ns"] / 1e6, times.min() / 1e6, np.median(times) / 1e6
        errors[name] = off, _ = ours / best - 1, ours / median - 1
        figures = f"best {best:6.2f} ms, median {median:6.2f} ms, predicted {ours:6.2f} ms"
        print(f"{name:15}{figures}: {off:+5.0%} of the best; CPI {found['cpi']:.2f}", flush=True)
    # The machine is described by its best rounds, in which no other guest had the core or its caches.
    for what, names in {"kernels and programs": [*KERNELS, *PROGRAMS], "counters": COUNTERS}.items():
        for against, error in zip(("best", "median"), np.abs([errors[name] for name in names]).mean(0), strict=True):
            report(f"mean error of the {what}, against the {against} round", error, at_most=0.25)
