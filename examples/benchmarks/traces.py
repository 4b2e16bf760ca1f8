"""How fast address traces are read, what the one-pass curve saves, and that a longer trace needs no more memory."""

import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import report

import jitterlab as jl
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.synthetic import generate
from jitterlab.workloads.traces.curve import Curves
from jitterlab.workloads.traces.reader import Reader

PROGRAM = jl.Profile(
    code={"text": jl.Region(size="256KiB", skew=4, repeats=4)},
    data={"stack": jl.Region(size="4KiB", share=0.8, writes=0.4), "heap": jl.Region(size="2MiB", skew=3, writes=0.1)},
)
REFERENCES = 2_000_000
CHILD = """
import re, sys, jitterlab
references = jitterlab.cache(sys.argv[1]).summary["references"]
print(references, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def cpu_seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        began = time.process_time()
        run()
        times.append(time.process_time() - began)
    return min(times)


def plain_loop(path: Path) -> None:
    with gzip.open(path, "rt") as lines:
        for line in lines:
            address, size = line[3:].split(",")
            _ = line[:2], int(address, 16), int(size)


def separate_runs(block: np.ndarray) -> None:
    for lines in 2 ** np.arange(4, 11):
        Hierarchy(jl.Memory(caches={"l1": jl.Cache(size=64 * int(lines), ways=int(lines), level=1)})).feed(block)


def peak_bytes(path: Path, references: int) -> int:
    child = subprocess.run([sys.executable, "-c", CHILD, path], stdout=subprocess.PIPE, check=True)
    counted, peak = map(int, child.stdout.split())
    assert counted == references
    return 1024 * peak


def main() -> None:
    block = generate(PROGRAM, REFERENCES)
    block["address"] %= 2**40  # as long in text as a real program's
    rows = block[["kind", "address", "size"]].tolist()
    text = "".join(f"{(' L', ' S', 'I ')[kind]} {address:08x},{size}\n" for kind, address, size in rows)
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder) / "short.gz", Path(folder) / "long.gz"
        short.write_bytes(gzip.compress(text.encode(), 1))
        long.write_bytes(short.read_bytes() * 10)
        reading = cpu_seconds(lambda: sum(map(len, Reader(short))))
        report("reading gzipped lackey, M references a CPU second", REFERENCES / reading / 1e6)
        report("speed over a Python loop", cpu_seconds(lambda: plain_loop(short)) / reading)
        one_pass = cpu_seconds(lambda: Curves(64).add(block))
        report("three curves of all sizes, speed over 7 runs", cpu_seconds(lambda: separate_runs(block)) / one_pass)
        report("cache, M references a CPU second", REFERENCES / cpu_seconds(lambda: jl.cache(short)) / 1e6)
        if sys.platform == "linux":
            peak = peak_bytes(short, REFERENCES)
            report("peak memory of cache, MB", peak / 1e6)
            report("with ten times the trace, over that", peak_bytes(long, 10 * REFERENCES) / peak, at_most=1.02)


if __name__ == "__main__":
    main()
