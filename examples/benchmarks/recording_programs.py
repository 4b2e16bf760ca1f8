"""`record program`: its speed beside valgrind's lackey, its files and memory, and its counts beside valgrind's tools.

It needs cc, qemu-user, valgrind, gzip, xz and pigz. The speeds are wall times, so run it on a quiet machine.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import report

import jitterlab as jl

KNOWN = Path(__file__).absolute().parents[2] / "tests/probes/qemu/known.c"
CACHES = {"l1i": "32KiB,8,64", "l1d": "32KiB,8,64", "l2": "256KiB,16,64"}
CHILD = """
import re, subprocess, sys, jitterlab
jitterlab.record_program(sys.argv[2:], "peak.parquet", limit=int(sys.argv[1]), stdout=subprocess.DEVNULL)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def record(command: str, **options: int) -> tuple[jl.Recording, int, float]:
    """Return a recording, its instructions, and the seconds until its file was whole."""
    began = time.perf_counter()
    recording = jl.record_program(command, "program.parquet", stdout=subprocess.DEVNULL, **options)  # type: ignore[arg-type]
    assert recording.instructions is not None
    return recording, sum(recording.instructions.by_thread.values()), time.perf_counter() - began


def valgrind(options: str, command: str) -> str:
    """Return what a tool of valgrind's says."""
    words = ["valgrind", *options.split(), *command.split()]
    return subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True).stderr


def figure(said: str, name: str) -> int:
    """Return a count in a tool's summary."""
    return int(re.findall(rf"{name}: +([\d,]+)", said)[0].replace(",", ""))


def speed_and_size() -> None:
    """Whole runs, with the start of QEMU and the writing of the tables."""
    began = time.perf_counter()
    valgrind("--tool=lackey --trace-mem=yes --log-file=lackey.txt", "gzip -c few.txt")
    lackey = figure(Path("lackey.txt").read_text()[-2000:], "guest instrs") / (time.perf_counter() - began)
    report("lackey on gzip, million instructions a second", lackey / 1e6)
    record("true")  # builds the plugin
    for command in ("gzip -c words.txt", "xz -1 -c words.txt", "sort words.txt", "pigz -p 4 -c words.txt"):
        _, instructions, seconds = record(command)
        name = f"{command.split()[0]} ({instructions / 1e6:,.0f} million)"
        report(f"{name}, million instructions a second", instructions / seconds / 1e6, at_least=50)
        report(f"{name}, times lackey's speed on gzip", instructions / seconds / lackey)
        report(f"{name}, bytes an instruction", os.path.getsize("program.parquet") / instructions, at_most=1)
    _, _, seconds = record("gzip -c words.txt", skip=400_000_000, limit=1)
    report("Skipping in gzip, million instructions a second", 400 / seconds)


def memory() -> None:
    """jitterlab's own peak, which includes the shared buffers."""
    short, long = (
        int(subprocess.check_output([sys.executable, "-c", CHILD, str(limit), "./known", "chase", "100000"]))
        for limit in (50_000_000, 500_000_000)
    )
    report(f"Peak memory for ten times the instructions, over {short >> 10} MiB", long / short, at_most=1.1)


def counts() -> None:
    """Each thread beside callgrind, and single threads beside cachegrind."""
    valgrind("--tool=callgrind --separate-threads=yes --callgrind-out-file=calls", "./known uneven 300000")
    theirs = [figure(each.read_text(), "totals") for each in sorted(Path().glob("calls-*"))]
    recording = record("./known uneven 300000")[0]
    assert recording.instructions is not None
    main, *workers = recording.instructions.by_thread.values()
    error = max(abs(ours / other - 1) for ours, other in zip(workers, theirs[1:], strict=True))
    report("Three workers' instructions against callgrind's, worst error in %", 100 * error, at_most=1)
    print(f"  The main thread only starts them: {main:,} instructions against {theirs[0]:,}.")
    options = "--tool=cachegrind --cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=262144,16,64"
    for command in ("./known stream 20", "./known chase 20", "./known columns 20", "gzip -c some.txt"):
        said, (recording, instructions, _) = valgrind(options, command), record(command)
        levels = jl.cache(str(recording.path), **CACHES).tables["levels"].set_index("level")  # type: ignore[arg-type]
        for what, ours, name, most in (
            ("instructions", instructions, "I +refs", 1),
            ("L1D misses", levels.at["l1d", "misses"], "D1 +misses", 2),
            ("L2 misses", levels.at["l2", "misses"], "LL misses", 2),
        ):
            report(f"{command}, {what}, error in %", 100 * abs(ours / figure(said, name) - 1), at_most=most)


def main() -> None:
    """Run all in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        draw = random.Random(1)
        words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(5000)]
        text = "".join(" ".join(draw.choices(words, k=4)) + "\n" for _ in range(200_000))
        for name, size in (("words.txt", len(text)), ("some.txt", 200_000), ("few.txt", 20_000)):
            Path(name).write_text(text[:size])
        subprocess.run(["cc", "-O2", "-pthread", KNOWN, "-o", "known"], check=True)
        speed_and_size()
        memory()
        counts()


if __name__ == "__main__":
    main()
