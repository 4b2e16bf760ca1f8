"""Change one thing at a time, to find why claims of the cache-scheduling study do not hold.

python examples/benchmarks/cache_scheduling_ablations.py [stand-ins] [real]

Nothing here changes the study.
"""

import sys
from collections.abc import Callable

import pandas as pd

import jitterlab as jl
from jitterlab.studies.cache_scheduling import experiments, scenarios, summaries
from jitterlab.studies.cache_scheduling.experiments import DEFAULT, FIXED_BEST, ORACLE
from jitterlab.studies.cache_scheduling.real_programs import real_programs
from jitterlab.studies.cache_scheduling.runner import Runner
from jitterlab.studies.cache_scheduling.scenarios import ART, BEST, GALGEL, GCC, LUCAS, MCF, POLICIES, STAND_INS, WORST

Change = Callable[[jl.Scenario], jl.Scenario]


class InTurn(jl.Placement):
    """Another reading of Figure 10: the cores' shares go to the caches in turn, and not back and forth."""

    by: str

    def place(self, tasks, caches):
        order = sorted(tasks, key=lambda task: -(task.mpi if self.by == "misses" else task.occupancy))
        if self.by == "hybrid":  # poison goes first, since the second pair now gets the lightest company
            order[:4] = sorted(order[:4], key=lambda task: task.mpi <= jl.Hybrid().threshold)
        cores = [core for each in zip(*caches, strict=True) for core in each]
        return {task: cores[rank // 2] for rank, task in enumerate(order)}


def in_turn(scenario: jl.Scenario) -> jl.Scenario:
    kind = getattr(scenario.placement, "kind", None)
    return scenario.update({"placement": InTurn(by=kind)}) if kind in POLICIES else scenario


def setting(changes: dict) -> Change:
    return lambda scenario: scenario.update(changes)


class Changed(Runner):
    def __init__(self, change: Change) -> None:
        super().__init__()
        self._change = change

    def simulate(self, scenario):
        return super().simulate(self._change(scenario))


def stand_in(name: str, regions: dict | None = None, **keys: object) -> dict:
    """Return a stand-in with other keys, or with other keys in its regions."""
    profile = jl.TaskConfig.of({"profile": name}).profile.to_dict()
    for region, own in (regions or {}).items():
        profile["data"][region] = profile["data"].get(region, {}) | own
    return {name: {"profile": profile | keys}}


def of_stand_ins() -> None:
    every, fixed, same = (DEFAULT, *POLICIES, FIXED_BEST), (DEFAULT, FIXED_BEST), setting({})
    stream = {"stream": {"size": "128MiB", "share": 0.002 / 0.35, "pattern": "loop", "stride": 64}}
    larger = setting({"machine.memory.caches.l2.size": "6MiB", "machine.memory.caches.l2.ways": 24})
    for name, others, change, treatments in (
        ("as studied", {}, same, every),
        ("Figure 10 in turn", {}, in_turn, every),
        ("gcc-like in 512 KiB", stand_in(GCC, {"set": {"size": "512KiB"}}), same, every),
        ("gcc-like and galgel-like miss twice in 1,000", stand_in(GCC, stream) | stand_in(GALGEL, stream), same, every),
        ("slices of 5 ms", {}, setting({"scheduler": {"kind": "round-robin", "time_slice": "5ms"}}), every),
        ("lucas-like hides 70%", stand_in(LUCAS, overlap=0.7), same, fixed),
        ("6 MiB", {}, larger, fixed),
    ):
        programs = {**STAND_INS, **others}
        lags = scenarios.lags(1, 4)
        runs, placements = experiments.case_study(Changed(change), programs, WORST, BEST, lags, "6400ms", treatments)
        gains = 100 * runs.pivot_table("ipc_gain", "treatment", "program", sort=False).drop(DEFAULT)
        print(f"\n{name}: gain in IPC, %\n{gains.assign(mean=gains.mean(axis=1)).round(1).to_string()}")
        if treatments == every:
            print(summaries.stability(placements, [MCF, ART], BEST).round(2).to_string())
            print(commonest(placements, "misses"))


def of_real_programs() -> None:
    # The two ends of the full study's search.
    worst = {"lemon": 0, "gcc": 0, "stream": 1, "povray": 1, "bzip2": 2, "perl": 2, "fft": 3, "hpl": 3}
    best = {"lemon": 0, "bzip2": 0, "gcc": 1, "perl": 1, "stream": 2, "fft": 2, "hpl": 3, "povray": 3}

    def lower_threshold(scenario: jl.Scenario) -> jl.Scenario:
        return scenario.update({"placement.threshold": 0.004}) if scenario.placement.kind == "hybrid" else scenario

    for name, change, treatments in (
        ("as studied", setting({}), (*POLICIES, ORACLE)),
        ("threshold 0.004", lower_threshold, ("hybrid",)),
        ("no limit on bandwidth", setting({"machine.memory.bandwidth": None}), (*POLICIES, ORACLE)),
        ("Figure 10 in turn", in_turn, POLICIES),
    ):
        runs, placements = experiments.case_study(
            Changed(change), real_programs(), worst, best, scenarios.lags(1, 3), "4800ms", (DEFAULT, *treatments)
        )
        gains = 100 * runs.groupby("treatment", sort=False)["ipc_gain"].mean().drop(DEFAULT)
        print(f"\n{name}: mean gain in IPC, %: {gains.round(1).to_dict()}\n{commonest(placements, 'hybrid')}")


def commonest(placements: pd.DataFrame, policy: str) -> str:
    """Return the mappings that a policy makes most, with their shares of the intervals."""

    def text(interval: pd.DataFrame) -> str:
        caches = experiments.shape(dict(zip(interval["program"], interval["core"], strict=True)))
        return " | ".join(sorted(", ".join(sorted("+".join(sorted(core)) for core in cache)) for cache in caches))

    own = placements[(placements["treatment"] == policy) & (placements["start_ns"] > 0)]
    shares = pd.Series([text(each) for _, each in own.groupby(["run", "start_ns"])]).value_counts(normalize=True)
    return "\n".join(f"{policy} {share:4.0%}  {mapping}" for mapping, share in shares.head(3).items())


if __name__ == "__main__":
    for part in sys.argv[1:] or ("stand-ins", "real"):
        {"stand-ins": of_stand_ins, "real": of_real_programs}[part]()
