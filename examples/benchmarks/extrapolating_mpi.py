"""LAMMPS extrapolated from 8 and 27 ranks, beside the prediction from its recordings on 64 and 125.

python examples/benchmarks/extrapolating_mpi.py NOISE FOLDER

It needs Open MPI and lmp. Recordings that FOLDER lacks are made there, which takes some minutes on two CPUs.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
from timing import report

import jitterlab as jl
from jitterlab.predict.scale_scenario import cluster_scenario, replay_of
from jitterlab.simulation.batch import Job, run_jobs
from jitterlab.simulation.plan import Plan

MELT = Path(__file__).parents[1] / "mpi" / "melt.in"
RUNS = 60


def recording(folder: Path, side: int) -> Path:
    if not (path := folder / f"lammps-{side**3}.parquet").exists():
        grid = [word for axis in "xyz" for word in ("-var", axis, str(side))]
        command = ["mpirun", "--oversubscribe", "-np", str(side**3), "lmp", "-in", str(MELT), "-log", "none"]
        jl.record_mpi([*command, *grid, "-var", "steps", "200"], path, stdout=subprocess.DEVNULL)
    return path


def slowdown(noise: jl.Scenario, programs: list[Path], ranks: int, *, denoise: bool = True) -> float:
    """All sides of a comparison meet the same noise, so they need no intervals of its recording."""
    scenario = cluster_scenario(noise, replay_of(programs, None, None))
    plan = Plan(scenario.update({"cluster.ranks": ranks, "workload.denoise": denoise}))
    ideal, *noisy = run_jobs(plan, [Job(1, plan.silence), *map(Job, range(1, RUNS + 1))])
    return float(np.mean([run.runtime for run in noisy])) / ideal.runtime - 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("noise", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    node, small = jl.Scenario().with_noise(arguments.noise), [recording(arguments.folder, side) for side in (2, 3)]
    for side in (4, 5):
        own = [recording(arguments.folder, side)]
        truth = slowdown(node, own, side**3)
        as_recorded = slowdown(node, own, side**3, denoise=False)
        print(f"{side**3} ranks: {truth:.2%} from their own recording, and {as_recorded:.2%} with its host's noise")
        for name, programs in {"8 and 27": small, "8": small[:1]}.items():
            found = slowdown(node, programs, side**3)
            what = f"  {found:.2%} from {name} ranks, off by so many points"
            report(what, 100 * abs(found - truth), at_most=round(max(20 * truth, 0.5), 2))
