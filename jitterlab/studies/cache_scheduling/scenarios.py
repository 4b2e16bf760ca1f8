"""The paper's programs and mappings, and the scenarios of each experiment."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

import jitterlab as jl

PROGRAMS = MCF, ART, SWIM, LUCAS, GCC, GALGEL, EON, PERLBMK = tuple(
    f"{name}-like" for name in ("mcf", "art", "swim", "lucas", "gcc", "galgel", "eon", "perlbmk")
)
POLICIES = ("misses", "capacity", "hybrid")
CACHE_KIB = (512, 1024, 2048, 4096)
SLICES_MS = (5, 10, 20, 50)
INTERVAL_NS = 800 * 10**6
_ROUND_NS = 62 * 10**6  # two turns of the 2.6.24 scheduler
EVEN_LAG_NS = _ROUND_NS // 4  # at which a task meets both of those next door for as long

Programs = Mapping[str, Mapping[str, Any]]  # each as the keys of a task
STAND_INS: Programs = {name: {"profile": name} for name in PROGRAMS}
Cores = Mapping[str, int]
WORST = {MCF: 0, ART: 0, SWIM: 1, LUCAS: 1, GCC: 2, GALGEL: 2, EON: 3, PERLBMK: 3}  # Figure 7a
BEST = {MCF: 0, ART: 0, SWIM: 2, LUCAS: 2, GCC: 3, GALGEL: 3, EON: 1, PERLBMK: 1}  # Figure 7b


class Size(NamedTuple):
    """How much of each experiment is run."""

    runs: int
    duration: str
    search_duration: str
    slice_duration: str
    pair_duration: str  # this and the rest are for real programs
    shortlist: int | None  # the mappings of their case study that are simulated at either end, or else all
    mixes: int
    mix_shortlist: int
    mix_duration: str


FULL = Size(10, "10s", "500ms", "1s", "2s", shortlist=None, mixes=12, mix_shortlist=4, mix_duration="6400ms")
QUICK = Size(3, "4800ms", "186ms", "400ms", "500ms", shortlist=4, mixes=4, mix_shortlist=2, mix_duration="4s")


class Oracle(jl.Placement):
    """Knows a mapping beforehand, but like the policies has to wait for the end of the first interval."""

    cores: dict[str, int]

    def place(self, tasks: Sequence[Any], caches: Sequence[range]) -> Mapping[Any, object]:
        return {task: self.cores[task.name] for task in tasks}


@cache
def machine(*, with_code: bool = False) -> jl.Scenario:
    """Return the preset, with a first cache for instructions if the programs fetch any."""
    split = {
        "machine.memory.caches.l1.holds": "data",
        "machine.memory.caches.l1i": {"level": 1, "size": "32KiB", "ways": 8, "holds": "instructions"},
    }
    return jl.Scenario.preset("core2-quad").update(split if with_code else {})


def one_cycle(program: str, *, neighbour: str | None = None, cache_kib: int = CACHE_KIB[-1]) -> jl.Scenario:
    """Return a stand-in's phases, once, on one of two cores that share a cache."""
    profile = jl.TaskConfig.of({"profile": program}).profile
    assert profile is not None
    workload = {
        "kind": "phases",
        "threads": 1,
        "phases": 1,
        "work": f"{sum(int(phase.work) for phase in profile.phases)}ns",
        "profile": program,
        "tasks": {"neighbour": {"profile": neighbour, "cores": 1, "background": True}} if neighbour else {},
    }
    size = {"machine.memory.caches.l2.size": f"{cache_kib}KiB"}
    return machine().update({"machine.cores": 2, "workload": workload, "placement": None} | size)


def side_by_side(programs: Programs, names: Sequence[str], duration: str) -> jl.Scenario:
    """Return a program alone, or two on two cores that share a cache."""
    cores = {f"{name} {core}": core for core, name in enumerate(names)}
    return mix(programs, cores, 0, duration, None).update({"machine.cores": 2})


def lags(seed: int, runs: int, round_ns: int = _ROUND_NS) -> list[int]:
    """Return for each run how much later the second core of a cache starts, spread evenly over a round.

    Cores with equal turns keep their lag for ever, and it decides whom a task meets next door.
    """
    return [int(lag) for lag in (np.arange(runs) + np.random.default_rng(seed % 2**64).random()) / runs * round_ns]


def mix(programs: Programs, cores: Cores, lag_ns: int, duration: str, placement: object = "watch") -> jl.Scenario:
    """Return tasks on four cores. A task is called after its program, and may add a number."""
    tasks = {
        name: {**programs[program_of(name)], "cores": core, "start": f"{lag_ns * (core % 2)}ns"}
        for name, core in cores.items()
    }
    policy = {"kind": placement} if isinstance(placement, str) else placement
    changes = {"workload.tasks": tasks, "workload.duration": duration, "placement": policy}
    return machine(with_code=any("trace" in task for task in tasks.values())).update(changes)


def program_of(task: str) -> str:
    """Return the program of a task such as "mcf-like 3"."""
    return task.partition(" ")[0]


def random_mixes(names: Sequence[str], seed: int, count: int) -> list[tuple[str, ...]]:
    """Return different sets of eight different programs."""
    every = list(combinations(names, len(PROGRAMS)))
    return [every[number] for number in np.random.default_rng([seed % 2**64, 1]).permutation(len(every))[:count]]
