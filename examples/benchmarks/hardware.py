"""Predicted run times of kernels and real programs, beside this machine's own.

python examples/benchmarks/hardware.py FOLDER [KEY=VALUE]...

It needs QEMU, a C compiler and a quiet machine. The machine is measured as `record machine` does, and each KEY gives
what that cannot, as in machine.core.width=6. Recordings that FOLDER lacks are made there.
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


def measured_ns() -> dict[str, float]:
    """A kernel's median, and a program's median CPU time less the kernel's share, which a recording lacks."""
    times = {name: [] for name in [*KERNELS, *COUNTERS, *PROGRAMS]}
    for _ in range(ROUNDS):
        for name in KERNELS + COUNTERS:
            times[name].append((int(subprocess.check_output(["./kernels", name])), 0))
        for name, command in PROGRAMS.items():
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
                usage = os.wait4(child.pid, 0)[2]
            times[name].append((1e9 * usage.ru_utime, 1e9 * usage.ru_stime))
    return {name: np.median(np.sum(each, 1)) * np.sum(each, 0)[0] / np.sum(each) for name, each in times.items()}


def predicted(machine: jl.Scenario, name: str) -> dict:
    if not os.path.exists(path := f"{name}.parquet"):
        region = {} if name in PROGRAMS else {"begin": "region_begins", "end": "region_ends"}
        jl.record_program(PROGRAMS.get(name, ["./kernels", name]), path, stdout=subprocess.DEVNULL, **region)
    return jl.simulate(machine.update({"workload": {"kind": "replay", "file": path}})).summary


if __name__ == "__main__":
    prepare()
    print(jl.record_machine("machine.toml").headline)
    machine = jl.Scenario.load("machine.toml").update(parse_assignments(sys.argv[2:]) | {"replications": 1})
    real, ours = measured_ns(), {}
    for name in real:
        found = predicted(machine, name)
        ours[name] = found["runtime_ns"]
        times = f"{real[name] / 1e6:7.2f} ms measured, {ours[name] / 1e6:7.2f} ms predicted"
        print(f"{name:15}{times}, {ours[name] / real[name] - 1:+5.0%}; CPI {found['cpi']:.2f}", flush=True)
    for what, names in {"kernels and programs": [*KERNELS, *PROGRAMS], "counters": COUNTERS}.items():
        report(f"mean error of the {what}", np.mean([abs(ours[name] / real[name] - 1) for name in names]), at_most=0.25)
