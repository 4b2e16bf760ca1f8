"""How fast recorded instructions replay on the 16 coherent cores of the preset `server`, in CPU time.

python examples/benchmarks/replaying_programs.py [RECORDING]...

Without a recording it makes one of pigz on 16 threads, which needs QEMU.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import report

import jitterlab as jl
from jitterlab.simulation.plan import Plan

SERVER = jl.Scenario.preset("server")


def seconds(plan: Plan) -> float:
    began = time.process_time()
    plan.run(1)
    return time.process_time() - began


def pigz(folder: Path) -> Path:
    (text := folder / "text").write_bytes(b"".join(map(Path.read_bytes, sorted(Path(jl.__path__[0]).rglob("*.py")))))
    jl.record_program(["pigz", "-p", "16", "-b", "32", "-c", text], folder / "pigz.parquet", stdout=subprocess.DEVNULL)
    return folder / "pigz.parquet"


if __name__ == "__main__":
    profiles = SERVER.update({"workload.work": "200us"})
    baseline = jl.simulate(profiles.update({"replications": 1})).summary["instructions"] / seconds(Plan(profiles))
    report("a profile on the same machine, million instructions a second", baseline / 1e6)
    with tempfile.TemporaryDirectory() as scratch:
        for path in [*map(Path, sys.argv[1:])] or [pigz(Path(scratch))]:
            instructions = sum(jl.read(path).instructions.by_thread.values())
            plan = Plan(SERVER.update({"workload": {"kind": "replay", "file": path}}))
            first, later = instructions / seconds(plan), instructions / seconds(plan)
            report(f"{path.stem}, {instructions / 1e6:.0f} million instructions: a run", later / 1e6, at_least=50)
            report("  over the profile", later / baseline)
            report("  the first run, which also finds the stall-free work", first / 1e6)
