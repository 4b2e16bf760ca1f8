"""How a balanced program of 16 threads, recorded on 2 CPUs, speeds up in a replay, and how it does on this machine.

It needs cc with OpenMP, and two CPUs. The cases for g++, rustc, go and qemu-user run where those are installed.
The machine's own speed-up is of wall times, so run it on a quiet one. Give `sync` or `program` for one recorder alone.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from timing import best_times, report

import jitterlab as jl

SOURCES = Path(__file__).with_name("threads")
CPUS = sorted(os.sched_getaffinity(0))[:2]
BUILDS = {
    "c": ["cc", "-O2", "-fopenmp", "-pthread"],
    "cpp": ["g++", "-O2", "-std=c++20", "-pthread"],
    "rs": ["rustc", "-O"],
    "go": ["go", "build"],
}
WITH_TARGET = ("pthread", "condition", "openmp")
NEED_QEMU = ("spin", "go")  # record sync sees neither
PHASES, STEPS = 10, {"sync": 3_000_000, "program": 200_000}


def programs(folder: Path) -> Iterator[tuple[str, list[str]]]:
    for language, build in BUILDS.items():
        if shutil.which(build[0]):
            built = str(folder / language)
            subprocess.run([*build, "-o", built, SOURCES / f"balanced.{language}"], check=True)
            kinds = (*WITH_TARGET, "regions", "timer", "spin") if language == "c" else ()
            yield from [(kind, [built, kind]) for kind in kinds] or [(language, [built])]


def run_on(count: int, command: list[str]) -> None:
    pin = partial(os.sched_setaffinity, 0, CPUS[:count])
    subprocess.run(command, preexec_fn=pin, capture_output=True, check=True)


def replayed_ns(recording: jl.Recording, cores: int) -> float:
    parts = {"machine": {"cores": cores}, "scheduler": {"kind": "eevdf"}, "replications": 1}
    return jl.simulate(jl.Scenario(workload=jl.ProgramReplay(recording=recording), **parts)).summary["runtime_ns"]


def main() -> None:
    os.sched_setaffinity(0, CPUS)
    recorders = sys.argv[1:] or ["sync", "program"][: 1 + bool(shutil.which("qemu-x86_64"))]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as name:
        for kind, command in programs(Path(name)):
            own = None
            if kind in WITH_TARGET:
                native = [*command, str(PHASES), str(STEPS["sync"])]
                times = best_times({str(count): partial(run_on, count, native) for count in (1, 2)}, rounds=3)
                report(f"{kind}, this machine, 1 to 2 CPUs", own := times["1"] / times["2"])
            for recorder in recorders:
                if recorder == "sync" and kind in NEED_QEMU:
                    continue
                record = jl.record_sync if recorder == "sync" else jl.record_program
                steps = STEPS["sync" if kind == "go" else recorder]  # Go starts a thread only for work that lasts
                recording = record([*command, str(PHASES), str(steps)], Path(name, "recording"), **quiet)
                one, case = replayed_ns(recording, 1), f"{kind}, record {recorder}"
                report(f"{case}, 1 to 16 cores", one / replayed_ns(recording, 16), at_least=13 if own else None)
                if own:
                    two = one / replayed_ns(recording, 2)
                    report(f"{case}, 1 to 2 cores ({two:.3f}), error", abs(two / own - 1), at_most=0.1)


if __name__ == "__main__":
    main()
