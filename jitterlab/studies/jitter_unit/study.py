"""Run the study jitter-unit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

import jitterlab as jl
from jitterlab.display.charts import Chart
from jitterlab.studies.claims import study_result
from jitterlab.studies.jitter_unit import claims, experiments, figures, published, scenarios
from jitterlab.studies.jitter_unit.experiments import Plan, spread_out
from jitterlab.studies.jitter_unit.reasons import explained
from jitterlab.studies.jitter_unit.scenarios import (
    BASELINE,
    BOTH,
    DVFS,
    OS_CACHE,
    PINNING,
    PREFETCHING,
    REACTIVITY_2,
    REACTIVITY_4,
)

_Folder = str | os.PathLike[str] | None
_PROGRAMS = (
    "facesim is a stand-in. PARSEC's programs have small inputs, where the paper's are native. The jitter is fitted to "
    "Tables 4 to 7 on the baseline machine, and runs Linux 6.1's timer, futex calls and scheduler."
)
_SHORTCUTS = "One set in sixteen is simulated, in quanta of 100 us, with a shorter warm-up than the paper's."
_COMPARED = ["published_events_per_ms", "published_mean_us", "published_slowdown"]
_QUICK = (
    "A quick study has 2 runs and not 10, of the start of each program. Two runs spread less than ten do, and the "
    "jitter was fitted to whole programs."
)


def run(*, quick: bool, seed: int, store: _Folder = None, programs: _Folder = None) -> jl.Result:
    """Run every program under every treatment, and set Figures 7 to 13, 18 and 19 and Table 8 beside the paper's."""
    size = scenarios.QUICK if quick else scenarios.FULL
    recordings = {} if programs is None else experiments.recordings_in(programs)
    plan = Plan(size, seed, None if store is None else Path(store), recordings)
    runs = experiments.trials(plan, scenarios.TREATMENTS)
    means, statistics = experiments.by_treatment(runs), experiments.statistics(runs, size)
    slowdown, energy = spread_out(means, "slowdown"), spread_out(means, "energy_overhead")
    water, facesim = (experiments.frequency(plan, name) for name in ("water-sp", "facesim-like"))
    found = [
        *claims.recomputed(),
        *claims.calibrated(statistics),
        *claims.remedies(slowdown),
        *claims.spreads(spread_out(means, "greatest_slowdown") - spread_out(means, "least_slowdown")),
        *claims.power(energy),
        *claims.controller(water, facesim),
        *claims.alternatives(slowdown),
    ]
    tables = {
        "suites": _suites(means),
        "treatments": means,
        "programs": statistics.join(published.PROGRAMS.add_prefix("published_")[_COMPARED]).reset_index(),
        "table_8": _table_8(statistics),
        "frequency": pd.concat([water.assign(program="water-sp"), facesim.assign(program="facesim-like")]),
        "area": jl.area_overhead(),
        "runs": runs,
    }
    charts = _charts(means, statistics, plan) | {
        "figure_11": figures.frequency("Figure 11: frequency for water-sp", water),
        "figure_12": figures.frequency("Figure 12: frequency for facesim-like", facesim),
    }
    warnings = [_PROGRAMS, _SHORTCUTS, *[_QUICK] * quick]
    if recordings and (missing := [name for name in slowdown.index if name not in (*recordings, published.STAND_IN)]):
        warnings.append(f"The folder has no recording of {', '.join(missing)}, so their clones ran.")
    provenance = {"seed": seed, "quick": quick, "recordings": [*recordings]} | size._asdict()
    found, apart = list(map(explained, found)), list(claims.set_apart(slowdown))
    return study_result("jitter-unit", found, tables, charts, warnings, provenance, experiments.KINDS, apart)


def _suites(means: pd.DataFrame) -> pd.DataFrame:
    columns = ("slowdown", "energy_overhead", "power_overhead")
    return pd.DataFrame(
        {name: experiments.suite_means(spread_out(means, name)).stack() for name in columns}
    ).reset_index()


def _table_8(statistics: pd.DataFrame) -> pd.DataFrame:
    sources: dict[str, Mapping[str, Sequence[float]]]
    sources = {"published": published.CORRELATIONS, "ours": experiments.correlations(statistics)}
    rows = [(suite, whose, *table[suite]) for suite in published.SUITES for whose, table in sources.items()]
    return pd.DataFrame(rows, columns=["suite", "whose", "r_with_rate", "r_with_mean", "r_with_total"])


def _charts(means: pd.DataFrame, statistics: pd.DataFrame, plan: Plan) -> dict[str, Chart]:
    def slowdowns(title: str, *treatments: str) -> Chart:
        return figures.by_program(title, means, "slowdown", treatments, "slowdown: mean and range of the runs")

    def overheads(title: str, column: str) -> Chart:
        return figures.by_program(title, means, column, (DVFS, BOTH), column.replace("_", " "))

    def delays(number: int, program: str) -> Chart:
        title = f"Figure {number}: synchronisation delays of {program}, whose shape is assumed"
        return figures.distribution(title, experiments.delays(plan, program))

    return {
        "figure_10": slowdowns("Figure 10: time overhead", BASELINE, OS_CACHE, DVFS, BOTH),
        "figure_7": delays(7, "fmm"),
        "figure_8": delays(8, "bodytrack"),
        **{
            f"figure_9_{suite.lower()}": figures.break_up(f"Figure 9: kinds of jitter in {suite}", statistics, suite)
            for suite in published.SUITES
        },
        "figure_13": overheads("Figure 13: energy for the same work", "energy_overhead"),
        "figure_13_power": overheads("Figure 13, as mean power while busy", "power_overhead"),
        "figure_18": slowdowns("Figure 18: DVFS at reactivity 1, 2 and 4", DVFS, REACTIVITY_2, REACTIVITY_4),
        "figure_19": slowdowns("Figure 19: prefetching and pinning", BASELINE, PREFETCHING, PINNING),
        "calibration": figures.calibration(statistics),
    }
