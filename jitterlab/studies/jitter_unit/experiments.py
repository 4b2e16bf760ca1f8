"""Run the paper's experiments, and reduce their trials to the figures that it reports."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.studies.claims import trials_of
from jitterlab.studies.jitter_unit import published, scenarios
from jitterlab.studies.jitter_unit.scenarios import BASELINE, DVFS, Size

KINDS = ["unlock", "broadcast", "signal", "broadcast-wait", "lock-unlock", "signal-wait"]
SUBFRAMES_SHOWN = 30
_TOTALS = [f"sync_{kind.replace('-', '_')}_ns" for kind in KINDS]
_KEPT = ["runtime_ns", "ideal_ns", "energy_overhead", "power_overhead", "sync_events", *_TOTALS]


def trials(size: Size, seed: int, store: str | os.PathLike[str] | None) -> pd.DataFrame:
    """Return a row for each program, treatment and run. Every `slowdown` is over the plain machine's ideal run."""
    table = pd.concat([_sweep(memory, size, seed, store) for memory in scenarios.MEMORIES], ignore_index=True)
    plain = table[table["treatment"] == BASELINE].set_index(["program", "replication"])["ideal_ns"]
    # A warm-up ends elsewhere in the program on other caches, so the ideal runs are compared as wholes.
    pace = table["ideal_ns"] / plain.reindex(pd.MultiIndex.from_frame(table[["program", "replication"]])).to_numpy()
    return table.assign(slowdown=(1 + table["own_slowdown"]) * pace - 1)


def _sweep(memory: str, size: Size, seed: int, store: str | os.PathLike[str] | None) -> pd.DataFrame:
    controllers, programs = scenarios.controllers(memory, size), list(published.PROGRAMS.index)
    scenario = scenarios.baseline(size).update(scenarios.MEMORIES[memory][0])
    varied = {"machine.dvfs": list(controllers.values())} if len(controllers) > 1 else {}
    done = jl.sweep(
        scenario,
        factors=varied | {"workload.program": programs},
        seed=seed,
        order="standard",  # so that a program's treatments follow one another, and share their ideal runs
        out=None if store is None else Path(store) / memory,
        jobs=-1,
        retry_failed=True,
    )
    table = trials_of(done)
    named = {
        "program": table["workload.program"].astype(str),
        "treatment": np.array(list(controllers))[(table["treatment"] - 1) % len(controllers)],
        "replication": table["replication"],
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


def delays(program: str, size: Size, seed: int) -> pd.DataFrame:
    """Return each synchronisation delay of a program's runs. Caches change no delay's length, so there are none."""
    changes = {"workload.program": program, "seed": seed, "machine.memory": None, "machine.dvfs": None}
    return jl.simulate(scenarios.baseline(size).update(changes)).tables["sync_delays"]


def frequency(program: str, size: Size, seed: int) -> pd.DataFrame:
    """Return the changes of frequency in the first subframes after the warm-up, on the core that has most."""
    controller = scenarios.controllers("unified", size)[DVFS]
    changes = {"workload.program": program, "seed": seed, "replications": 1, "machine.dvfs": controller}
    table = jl.simulate(scenarios.baseline(size).update(changes)).tables["frequency"]
    table = table.assign(subframe=table["subframe"] - size.warm_up_subframes).query(f"subframe <= {SUBFRAMES_SHOWN}")
    return table.query(f"core == {table['core'].mode()[0]}").reset_index(drop=True)
