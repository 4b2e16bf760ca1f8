"""The paper's experiments, each reduced to a tidy table."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd

from jitterlab.predict.placement.mappings import Mapping, Mappings, cores_of, written
from jitterlab.studies.cache_scheduling import scenarios
from jitterlab.studies.cache_scheduling.runner import Runner
from jitterlab.studies.cache_scheduling.scenarios import (
    BEST,
    CACHE_KIB,
    POLICIES,
    PROGRAMS,
    SLICES_MS,
    STAND_INS,
    WORST,
    Cores,
    Oracle,
    Programs,
    Size,
)

TREATMENTS = DEFAULT, RANDOM, *_, ORACLE, FIXED_BEST = ("default", "random", *POLICIES, "oracle", "best mapping")
MAPPINGS = list(Mappings(len(PROGRAMS), 4, (2,)))
_FIXED = {"worst": WORST, "best": BEST}


def count(size: Size, real: int) -> int:
    """Return how many runs the study makes, with so many real programs."""
    cycles = len(PROGRAMS) * (len(CACHE_KIB) + len(PROGRAMS))
    of_stand_ins = cycles + len(MAPPINGS) + size.runs * (len(TREATMENTS) + len(_FIXED) * len(SLICES_MS))
    case = (2 * size.shortlist if size.shortlist else len(MAPPINGS)) + size.runs * len(TREATMENTS)
    return of_stand_ins + real * (real + 3) // 2 + case + size.mixes * (2 * size.mix_shortlist + len(TREATMENTS))


def _figures(programs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"program": programs["thread"], "cpi": programs["cpi"], "mpi": programs["mpki"] / 1000})


def _cycle(runner: Runner, program: str, neighbour: str | None, cache_kib: int) -> "pd.Series[float]":
    table = runner.simulate(scenarios.one_cycle(program, neighbour=neighbour, cache_kib=cache_kib))["programs"]
    return table[table["thread"] != "neighbour"].iloc[0]


def cache_scaling(runner: Runner) -> pd.DataFrame:
    """Return Figure 9: each stand-in alone, with each size of cache."""
    rows = []
    for program, kib in product(PROGRAMS, CACHE_KIB):
        found = _cycle(runner, program, None, kib)
        rows.append((program, kib, found["mpki"] / 1000, found["cpi"]))
    return pd.DataFrame(rows, columns=["program", "cache_kib", "mpi", "cpi"])


def pairs(runner: Runner, alone: "pd.Series[float]") -> pd.DataFrame:
    """Return Figure 1: each stand-in's time beside each neighbour, over its time alone."""
    rows = [
        (program, neighbour, _cycle(runner, program, neighbour, CACHE_KIB[-1])["cpi"] / alone[program])
        for program, neighbour in product(PROGRAMS, PROGRAMS)
    ]
    return pd.DataFrame(rows, columns=["program", "neighbour", "time_ratio"])


def alone_and_in_pairs(runner: Runner, programs: Programs, duration: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each program's figures alone, and Figure 1, for programs whose laps are short beside `duration`."""

    def run(*names: str) -> pd.DataFrame:
        table = _figures(runner.simulate(scenarios.side_by_side(programs, names, duration))["programs"])
        return table.assign(program=table["program"].map(scenarios.program_of))

    alone = pd.concat([run(name) for name in programs], ignore_index=True)
    both = pd.concat(run(*names) for names in combinations_with_replacement(programs, 2))
    both["neighbour"] = both["program"].to_numpy().reshape(-1, 2)[:, ::-1].ravel()
    both["time_ratio"] = both["cpi"] / both["program"].map(alone.set_index("program")["cpi"])
    return alone, both.groupby(["program", "neighbour"], sort=False, as_index=False)[["time_ratio"]].mean()


def cores_by_name(mapping: Mapping, names: Sequence[str]) -> dict[str, int]:
    """Return each program's core, in the order of the names."""
    return {names[number]: core for number, core in sorted(cores_of(mapping).items())}


def shape(cores: Cores) -> frozenset[frozenset[frozenset[str]]]:
    """Return who shares a core and who a cache, without their numbers."""
    on_core = [frozenset(name for name in cores if cores[name] == core) for core in range(4)]
    return frozenset((frozenset(on_core[:2]), frozenset(on_core[2:])))


def by_pairs(names: Sequence[str], pairs: pd.DataFrame) -> list[Mapping]:
    """Return every mapping, first those that Figure 1 favours."""
    ratios = pairs.pivot(index="program", columns="neighbour", values="time_ratio")
    speeds = 1 / ratios.loc[list(names), list(names)].to_numpy()

    def speed(mapping: Mapping) -> float:
        return float(sum(speeds[np.ix_(own, mapping[core ^ 1])].sum() for core, own in enumerate(mapping)))

    return sorted(MAPPINGS, key=speed, reverse=True)


def ranked(
    runner: Runner, programs: Programs, mappings: Sequence[Mapping], alone: "pd.Series[float]", duration: str
) -> tuple[pd.DataFrame, list[Cores]]:
    """Return some fixed mappings of eight programs, the fastest first: as a table, and as each program's core."""
    names, speeds = list(programs), {}
    for mapping in mappings:
        scenario = scenarios.mix(programs, cores_by_name(mapping, names), scenarios.EVEN_LAG_NS, duration, None)
        speeds[mapping] = (alone / runner.simulate(scenario)["programs"].set_index("thread")["cpi"]).mean()
    order = sorted(mappings, key=lambda mapping: -speeds[mapping])
    rows = [(rank, speeds[mapping], written(mapping, names, 2)) for rank, mapping in enumerate(order, 1)]
    return pd.DataFrame(rows, columns=["rank", "speed", "mapping"]), [cores_by_name(each, names) for each in order]


def search(runner: Runner, alone: "pd.Series[float]", duration: str) -> pd.DataFrame:
    """Return every fixed mapping of the stand-ins, the fastest first, with the paper's two marked."""
    table, order = ranked(runner, STAND_INS, MAPPINGS, alone, duration)
    names = {shape(cores): name for name, cores in _FIXED.items()}
    return table.assign(papers=[names.get(shape(cores), "") for cores in order])


def extremes(
    runner: Runner,
    programs: Programs,
    alone: "pd.Series[float]",
    pairs: pd.DataFrame,
    shortlist: int | None,
    duration: str,
) -> tuple[pd.DataFrame, Cores, Cores]:
    """Return the mappings that were tried, the worst and the best.

    A `shortlist` tries so many at either end of the order by pairs. That knows nothing of the bandwidth that the two
    caches share, so it finds a good mapping and a poor one, but not the worst.
    """
    likely = by_pairs(list(programs), pairs)
    tried = likely[:shortlist] + likely[-shortlist:] if shortlist else likely
    table, order = ranked(runner, programs, tried, alone, duration)
    places = {written(mapping, list(programs), 2): place for place, mapping in enumerate(likely, 1)}
    return table.assign(rank_by_pairs=table["mapping"].map(places)), order[-1], order[0]


def case_study(
    runner: Runner,
    programs: Programs,
    worst: Cores,
    best: Cores,
    lags: Sequence[int],
    duration: str,
    treatments: Sequence[str] = TREATMENTS,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each program's figures, and its intervals, under each treatment in a run at each lag."""
    figures, intervals = [], []
    for run, lag in enumerate(lags, 1):
        drawn = cores_by_name(MAPPINGS[np.random.default_rng(lag).integers(len(MAPPINGS))], list(worst))
        policies = {
            DEFAULT: "watch",
            RANDOM: Oracle(cores=drawn),
            ORACLE: Oracle(cores=dict(best)),
            FIXED_BEST: "watch",
        }
        for name in treatments:
            start = best if name == FIXED_BEST else worst
            tables = runner.simulate(scenarios.mix(programs, start, lag, duration, policies.get(name, name)))
            figures.append(_figures(tables["programs"]).assign(treatment=name, run=run))
            intervals.append(tables["placements"].rename(columns={"thread": "program"}).assign(treatment=name, run=run))
    table = pd.concat(figures, ignore_index=True)
    base = table.merge(table[table["treatment"] == DEFAULT], "left", ["program", "run"], suffixes=("", "_base"))
    return table.assign(ipc_gain=base["cpi_base"] / base["cpi"] - 1), pd.concat(intervals, ignore_index=True)


def slices(runner: Runner, size: Size, seed: int) -> pd.DataFrame:
    """Return each stand-in's figures in the two mappings, with turns of each length."""
    tables = []
    for (name, cores), ms in product(_FIXED.items(), SLICES_MS):
        turns = {"scheduler": {"kind": "round-robin", "time_slice": f"{ms}ms"}}
        for lag in scenarios.lags(seed, size.runs, 2 * ms * 10**6):
            found = runner.simulate(scenarios.mix(STAND_INS, cores, lag, size.slice_duration, None).update(turns))
            tables.append(_figures(found["programs"]).assign(mapping=name, slice_ns=ms * 10**6))
    table = pd.concat(tables).groupby(["mapping", "slice_ns", "program"], sort=False, as_index=False).mean()
    shortest = table.groupby(["mapping", "program"])["cpi"].transform("first")
    return table.assign(ipc_gain=shortest / table["cpi"] - 1)


def mixes(
    runner: Runner, programs: Programs, alone: "pd.Series[float]", pairs: pd.DataFrame, size: Size, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a case study in which each run has other programs, which start in a mapping that the pairs disfavour."""
    figures, intervals = [], []
    drawn = scenarios.random_mixes(list(programs), seed, size.mixes)
    for run, (names, lag) in enumerate(zip(drawn, scenarios.lags(seed, len(drawn)), strict=True), 1):
        chosen = {name: programs[name] for name in names}
        _, worst, best = extremes(runner, chosen, alone, pairs, size.mix_shortlist, size.search_duration)
        table, placements = case_study(runner, chosen, worst, best, [lag], size.mix_duration)
        figures.append(table.assign(run=run))
        intervals.append(placements.assign(run=run))
    return pd.concat(figures, ignore_index=True), pd.concat(intervals, ignore_index=True)
