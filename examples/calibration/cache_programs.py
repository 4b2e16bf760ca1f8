"""Write the eight stand-ins for the programs of Moses et al., "CMP$ched$im".

python examples/calibration/cache_programs.py jitterlab/workloads/programs

They are fitted, with analytic memory, to what the paper says of its programs under the default scheduler. No policy
and no better mapping is ever run here. The paper's curves are lost, so its text is all there is to fit to:

- swim and lucas miss once in 100 instructions, whatever the cache: the rate of their streams is fitted. The paper
  treats the two alike, so they hide the same share of their stalls.
- mcf takes 4.76 times as long beside swim, the most of any pair: its working set is fitted. art is named with mcf
  but has no figure, and is put at the geometric middle of the pairs that suffer (1.2 to 4.76), which is 2.39.
- By occupancy, those four are the top half even in the mapping that they are launched in, and eon and perlbmk are the
  lowest (section 4.3). So the lower half has no stream, which would fill any cache in the end.
- gcc and galgel are vulnerable too, so they get the largest working set that their class allows: nine tenths of the
  least that one of the top half holds in any interval of the launch mapping.

All else in `PROGRAMS` is assumed.
"""

import math
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

from scipy import optimize

import jitterlab as jl
from jitterlab.studies.cache_scheduling import scenarios

REFERENCES = 0.35  # data references an instruction
POISON_MPI, WORST_PAIR, MILD_PAIR = 0.01, 4.76, 1.2
TOP_HALF, MIDDLE = ("swim-like", "lucas-like", "mcf-like", "art-like"), ("gcc-like", "galgel-like")
MARGIN = 0.9


class Program(NamedTuple):
    """Rates are references an instruction. Each half of a cycle has `swing` more, or fewer, than the mean."""

    description: str
    cpi: float
    overlap: float
    cycle_ms: int
    swing: float
    set_kib: int = 0
    set_rate: float = 0
    stream_rate: float = 0
    slowdown: float | None = None  # beside swim-like


PROGRAMS = {
    "swim-like": Program("Poison: streams through arrays, well prefetched", 0.6, 0.9, 900, 0.1),
    "lucas-like": Program("Poison: streams through arrays, well prefetched", 0.7, 0.9, 700, 0.15),
    "mcf-like": Program("Vulnerable: chases pointers", 0.7, 0, 400, 0.2, 0, 0.1, 0.0002, WORST_PAIR),
    "art-like": Program(
        "Vulnerable: rereads its tables", 0.7, 0.3, 600, 0.1, 0, 0.05, 0.0002, math.sqrt(MILD_PAIR * WORST_PAIR)
    ),
    "gcc-like": Program("Mildly vulnerable, with strong phases", 0.9, 0.3, 1100, 0.5, 0, 0.015),
    "galgel-like": Program("Mildly vulnerable: blocked matrices", 0.6, 0.5, 1300, 0.3, 0, 0.025),
    "eon-like": Program("Neutral: a very small working set", 0.8, 0.3, 500, 0.1, 64, 0.005),
    "perlbmk-like": Program("Neutral: a small working set", 0.8, 0.3, 1500, 0.3, 192, 0.008),
}


def text_of(name: str, program: Program) -> str:
    """Return a profile's file."""
    lines = [
        f"# A stand-in for {name.removesuffix('-like')}, written by examples/calibration/cache_programs.py.\n",
        f'description = "{program.description}"\ncpi = {program.cpi}\noverlap = {program.overlap}',
        f"references = {REFERENCES}\n\n[data]",
        'hot = { size = "8KiB", writes = 0.3 }',
    ]
    if program.set_rate:
        share = program.set_rate / REFERENCES
        lines.append(f'set = {{ size = "{program.set_kib}KiB", share = {share:.4g}, stride = 64, writes = 0.2 }}')
    if program.stream_rate:
        share = program.stream_rate / REFERENCES
        lines.append(
            f'stream = {{ size = "128MiB", share = {share:.4g}, pattern = "loop", stride = 64, writes = 0.3 }}'
        )
    for factor in (1 + program.swing, 1 - program.swing):
        lines.append(f'\n[[phases]]\nwork = "{program.cycle_ms // 2}ms"\nreferences = {REFERENCES * factor:.4g}')
    return "\n".join(lines) + "\n"


def profile_of(program: Program) -> jl.Profile:
    return jl.Profile.of(tomllib.loads(text_of("", program)))


def one_cycle(program: Program, neighbour: Program | None = None) -> jl.Result:
    """Run a program through its phases once, alone or beside a neighbour."""
    tasks = {"neighbour": {"profile": profile_of(neighbour), "cores": 1, "background": True}} if neighbour else {}
    workload = jl.Phases(threads=1, phases=1, work=f"{program.cycle_ms}ms", profile=profile_of(program), tasks=tasks)
    changes = {"machine.cores": 2, "workload": workload, "placement": None}
    return jl.simulate(jl.Scenario.preset("core2-quad").update(changes))


def fit_stream(program: Program) -> Program:
    """Misses are proportional to the stream's rate."""
    mpi = one_cycle(program._replace(stream_rate=POISON_MPI)).summary["mpki"] / 1000
    return program._replace(stream_rate=POISON_MPI * POISON_MPI / mpi)


def fit_set(program: Program, swim: Program) -> Program:
    """Take the smallest working set, in whole pages, that suffers enough."""

    def excess(pages: float) -> float:
        return 1 + one_cycle(program._replace(set_kib=4 * round(pages)), swim).summary["slowdown"] - program.slowdown

    enough = next(pages for pages in range(128, 1025, 64) if excess(pages) > 0)
    return program._replace(set_kib=4 * round(optimize.brentq(excess, enough - 64, enough, xtol=1)))


def least_of_the_top_half(programs: dict[str, Program]) -> float:
    """Return the lowest occupancy, in bytes, that the monitors read of those four, at any lag between the cores."""
    tasks = {name: {"profile": profile_of(program)} for name, program in programs.items()}
    runs = (jl.simulate(scenarios.mix(tasks, scenarios.WORST, lag, "2400ms")) for lag in scenarios.lags(0, 8))
    return min(run.tables["placements"].set_index("thread")["occupancy_bytes"][list(TOP_HALF)].min() for run in runs)


def main(folder: Path) -> None:
    fitted = dict(PROGRAMS)
    for name in TOP_HALF:
        program = PROGRAMS[name]
        fitted[name] = fit_set(program, fitted["swim-like"]) if program.slowdown else fit_stream(program)
    # The lower half is launched in the other cache, so its own sizes do not matter to this.
    least = least_of_the_top_half(fitted | dict.fromkeys(MIDDLE, PROGRAMS["eon-like"]))
    fitted |= {name: PROGRAMS[name]._replace(set_kib=4 * int(MARGIN * least / 4096)) for name in MIDDLE}
    for name in fitted:
        (folder / f"{name}.toml").write_text(text_of(name, fitted[name]))
        alone, pair = one_cycle(fitted[name]).summary, one_cycle(fitted[name], fitted["swim-like"]).summary
        print(
            f"{name:13} set {fitted[name].set_kib:5} KiB"
            f"   alone: CPI {alone['cpi']:.2f}, MPI {alone['mpki'] / 1000:.4f}"
            f"   beside swim-like: {1 + pair['slowdown']:.2f}x, MPI {pair['mpki'] / 1000:.4f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
