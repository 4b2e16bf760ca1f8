"""Run the paper's experiments, and reduce their trials to the figures that it reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.studies.claims import trials_of
from jitterlab.studies.jitter_unit import published, scenarios
from jitterlab.studies.jitter_unit.scenarios import BASELINE, DVFS, Changes, Size
from jitterlab.studies.programs import recordings_in as named_recordings

KINDS = ["unlock", "broadcast", "signal", "broadcast-wait", "lock-unlock", "signal-wait"]
SUBFRAMES_SHOWN = 30
_TOTALS = [f"sync_{kind.replace('-', '_')}_ns" for kind in KINDS]
_KEPT = ["runtime_ns", "ideal_ns", "energy_overhead", "power_overhead", "sync_events", *_TOTALS]


class Plan(NamedTuple):
    """What all trials have in common. `recordings` are those that take a clone's place."""

    size: Size
    seed: int
    store: Path | None
    recordings: Mapping[str, Path]

    def baseline(self, program: str) -> jl.Scenario:
        """Return a program on the machine without a remedy."""
        workload = scenarios.workload(program, self.size, self.recordings.get(program))
        return scenarios.baseline(self.size, workload).update({"seed": self.seed})


def recordings_in(folder: str | os.PathLike[str]) -> dict[str, Path]:
    """Return the files that are named after one of the paper's programs."""
    names = [name for name in published.PROGRAMS.index if name != published.STAND_IN]
    return named_recordings(folder, names)


def trials(plan: Plan, treatments: Mapping[str, Changes], programs: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each program, treatment and run. Every `slowdown` is over the first one's ideal run."""
    return pd.concat(
        [_sweep(plan, name, treatments) for name in programs or published.PROGRAMS.index], ignore_index=True
    )


def _sweep(plan: Plan, program: str, treatments: Mapping[str, Changes]) -> pd.DataFrame:
    scenario = plan.baseline(program)
    done = jl.sweep(
        scenario,
        factors={"machine": [scenario.update(changes).to_dict()["machine"] for changes in treatments.values()]},
        seed=plan.seed,
        order="standard",
        out=None if plan.store is None else plan.store / program,
        jobs=-1,
        retry_failed=True,
    )
    table = trials_of(done)
    # A warm-up ends elsewhere in the program on other caches, so the ideal runs are compared as wholes.
    plain = table[table["treatment"] == 1].set_index("replication")["ideal_ns"]
    named = {
        "program": program,
        "treatment": np.array(list(treatments))[table["treatment"] - 1],
        "replication": table["replication"],
        "slowdown": (1 + table["slowdown"]) * table["ideal_ns"] / table["replication"].map(plain) - 1,
        "own_slowdown": table["slowdown"],
    }
    return pd.DataFrame(named).join(table.reindex(columns=_KEPT).astype(float))


def by_treatment(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean, least and greatest slowdown of each program under each treatment, and its mean overheads."""
    return runs.groupby(["program", "treatment"], sort=False, as_index=False).agg(
        slowdown=("slowdown", "mean"),
        least_slowdown=("slowdown", "min"),
        greatest_slowdown=("slowdown", "max"),
        energy_overhead=("energy_overhead", "mean"),
        power_overhead=("power_overhead", "mean"),
    )


def spread_out(means: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return one column of `by_treatment`, with a row a program and a column a treatment."""
    table = means.pivot(index="program", columns="treatment", values=column)
    return table.reindex(index=published.PROGRAMS.index, columns=means["treatment"].unique())


def suite_means(figures: pd.DataFrame) -> pd.DataFrame:
    """Return the geometric mean, over each suite's programs, of slowdowns or overheads."""
    logarithms = figures.apply(np.log1p)
    return logarithms.groupby(published.PROGRAMS["suite"], sort=False).mean().apply(np.expm1)


def statistics(runs: pd.DataFrame, size: Size) -> pd.DataFrame:
    """Return our Tables 6 and 7, and the share of each kind of jitter, on the baseline machine."""
    means = runs[runs["treatment"] == BASELINE].groupby("program").mean(numeric_only=True).loc[published.PROGRAMS.index]
    total = means[_TOTALS].sum(axis=1)
    table = pd.DataFrame(
        {
            "events_per_ms": means["sync_events"] / (means["runtime_ns"] - size.warm_up_ns) * 1e6,
            "mean_us": total / means["sync_events"] / 1e3,
            "slowdown": means["slowdown"],
        }
    )
    return table.join(means[_TOTALS].div(total, axis=0).set_axis(KINDS, axis=1))


def correlations(programs: pd.DataFrame) -> dict[str, list[float]]:
    """Return Table 8 for a table like Tables 6 and 7."""
    found = {}
    for suite in published.SUITES:
        own = programs[published.PROGRAMS["suite"] == suite].drop(published.KERNELS, errors="ignore")
        columns = own["events_per_ms"], own["mean_us"], own["events_per_ms"] * own["mean_us"]
        found[suite] = [column.corr(own["slowdown"]) for column in columns]
    return found


def delays(plan: Plan, program: str) -> pd.DataFrame:
    """Return each synchronisation delay of a program's runs."""
    return jl.simulate(plan.baseline(program)).tables["sync_delays"]


def frequency(plan: Plan, program: str) -> pd.DataFrame:
    """Return the changes of frequency in the first subframes after the warm-up, on the core that has most."""
    scenario = plan.baseline(program).update(scenarios.TREATMENTS[DVFS] | {"replications": 1})
    table = jl.simulate(scenario).tables["frequency"]
    table = table.assign(subframe=table["subframe"] - plan.size.warm_up_subframes).query(
        f"subframe <= {SUBFRAMES_SHOWN}"
    )
    return table.query(f"core == {table['core'].mode()[0]}").reset_index(drop=True)
