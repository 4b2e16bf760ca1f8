"""Stand-ins and real programs alone, in pairs and on four cores, under the paper's three policies."""

import jitterlab as jl
from jitterlab.base import files
from jitterlab.base.progress import progress
from jitterlab.studies.cache_scheduling import claims, experiments, figures, scenarios, summaries
from jitterlab.studies.cache_scheduling.real_programs import counterparts, real_programs, recorded_programs
from jitterlab.studies.cache_scheduling.reasons import explained
from jitterlab.studies.cache_scheduling.runner import Runner, Tables
from jitterlab.studies.cache_scheduling.scenarios import ART, BEST, MCF, STAND_INS, WORST, Programs, Size
from jitterlab.studies.claims import study_result
from jitterlab.studies.programs import recordings_in

_ASSUMPTIONS = [
    "The paper's SPEC programs and miss curves are not available. Claims marked real are of programs from Debian. The "
    "others are of stand-ins, fitted to what it says of its programs alone, in pairs and by class of occupancy.",
    "The machine is the preset core2-quad, with analytic memory. Its frequency, latencies and bandwidth are assumed.",
    "Figure 10 is lost, and is rebuilt from the text. The hybrid's threshold is the paper's lower one, 0.008.",
    "Cores with equal turns keep their lag, which decides whom a task meets. A case study's runs are spread evenly "
    "over it, so their intervals are wider than the error of the mean.",
    "The oracle starts in the worst mapping, as a policy does, and moves once, at 800 ms: to Figure 7b, or for real "
    "programs to the best mapping that a search found. The treatment `random` moves to any mapping.",
    "In the mixes of real programs, and with --quick in their case study, only the mappings at either end of an "
    "estimate from the pairs are tried. The worst of those is often no worse than a random one.",
]
_FRACTIONS = ["ipc_gain", "cpi_reduction", "mpi_reduction", "speed", "of_oracle"]


def run(
    *, quick: bool, seed: int, store: files.PathLike | None = None, programs: files.PathLike | None = None
) -> jl.Result:
    """Return the claims, and the tables and charts behind them."""
    recordings = {} if programs is None else recordings_in(programs, list(recorded_programs()))
    size, real = scenarios.QUICK if quick else scenarios.FULL, real_programs(recordings)
    with progress("cache-scheduling", experiments.count(size, len(real))) as advance:
        runner = Runner(store, advance)
        tables = of_stand_ins(runner, size, seed) | of_real_programs(runner, real, size, seed)
    found = [explained(claim) for claim in (*claims.of_the_hardware(tables), *claims.of_the_simulator(tables))]
    provenance = {"seed": seed, "quick": quick, "size": size._asdict(), "ran": runner.ran, "reused": runner.reused}
    provenance["recordings"] = list(recordings)
    warnings = list(_ASSUMPTIONS)
    if recordings and (missing := [name for name in real if name not in recordings]):
        warnings.append(f"{programs} has no recording of {', '.join(missing)}, so the package's curves ran.")
    charts, apart = figures.charts(tables), claims.set_apart(tables)
    return study_result("cache-scheduling", found, tables, charts, warnings, provenance, _FRACTIONS, apart)


def of_stand_ins(runner: Runner, size: Size, seed: int) -> Tables:
    """Return the tables of the paper's own experiments."""
    scaling = experiments.cache_scaling(runner)
    alone = scaling[scaling["cache_kib"] == scenarios.CACHE_KIB[-1]].set_index("program")["cpi"]
    lags = scenarios.lags(seed, size.runs)
    runs, placements = experiments.case_study(runner, STAND_INS, WORST, BEST, lags, size.duration)
    return {
        "gains": summaries.by_treatment(summaries.by_run(runs, alone)),
        "programs": summaries.by_program(runs),
        "stability": summaries.stability(placements, [MCF, ART], BEST),
        "occupancy": summaries.occupancies(placements, experiments.DEFAULT),
        "placements": placements[placements["run"] == 1].drop(columns="run").reset_index(drop=True),
        "pairs": experiments.pairs(runner, alone),
        "cache_scaling": scaling,
        "mappings": experiments.search(runner, alone, size.search_duration),
        "slices": experiments.slices(runner, size, seed),
    }


def of_real_programs(runner: Runner, programs: Programs, size: Size, seed: int) -> Tables:
    """Return the tables of the case study on the counterparts of the paper's programs, and of other mixes."""
    each, pairs = experiments.alone_and_in_pairs(runner, programs, size.pair_duration)
    alone, eight = each.set_index("program")["cpi"], {name: programs[name] for name in counterparts()}
    mappings, worst, best = experiments.extremes(runner, eight, alone, pairs, size.shortlist, size.search_duration)
    runs, placements = experiments.case_study(
        runner, eight, worst, best, scenarios.lags(seed, size.runs), size.duration
    )
    mix_runs, mix_placements = experiments.mixes(runner, programs, alone, pairs, size, seed)
    mixes, held = summaries.by_run(mix_runs, alone), summaries.occupancies(mix_placements, "hybrid")
    each["worst_time_ratio"] = each["program"].map(pairs.groupby("program")["time_ratio"].max())
    each["worst_caused_ratio"] = each["program"].map(pairs.groupby("neighbour")["time_ratio"].max())
    return {
        "real_programs": each.merge(held[["program", "occupancy_bytes", "top_half_share"]], "left", "program"),
        "real_pairs": pairs,
        "real_mappings": mappings,
        "real_gains": summaries.by_treatment(summaries.by_run(runs, alone)),
        "real_case": summaries.by_program(runs),
        "real_stability": summaries.stability(placements, list(eight), best),
        "real_placements": placements[placements["run"] == 1].drop(columns="run").reset_index(drop=True),
        "mix_gains": summaries.by_treatment(mixes),
        "mix_stability": summaries.stability(mix_placements, list(programs)),
        "mixes": mixes,
    }
