"""Run the paper's experiments. Each returns a row a trial, in the paper's own terms."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import jitterlab as jl
from jitterlab.studies.claims import trials_of
from jitterlab.studies.linux_doe import published, scenarios, shared_cache

PHASES = [1, 2, 5, 10, 20, 50, 100, 150, published.MOST_PHASES]
PROCESSES = [1, 2, 5, 10, published.KNEE, 50, 100, 200, 350, published.MOST_PROCESSES]


def factorial(seconds: int, seed: int, *, network: bool = False) -> pd.DataFrame:
    """Run Experiment 1, or with `network` Experiment 3, which cannot have IRQs without the timer interrupt."""
    factors = dict(scenarios.FACTORS.values())
    excluded = [{scenarios.FACTORS["C"][0]: True, scenarios.FACTORS["E"][0]: False}] if network else []
    runs = jl.sweep(
        scenarios.machine(seconds, network=network),
        factors=factors,
        replications=published.REPLICATIONS,
        discard=published.DISCARDED,
        exclude=excluded,
        seed=seed,
    )
    return _in_signs(trials_of(runs), scenarios.FACTORS)


def neighbour(seconds: float, replications: int, seed: int) -> pd.DataFrame:
    """Run Experiment 2."""
    factors = dict(shared_cache.FACTORS.values())
    runs = jl.sweep(shared_cache.machine(seconds), factors=factors, replications=replications, seed=seed)
    return _in_signs(trials_of(runs), shared_cache.FACTORS)


def _in_signs(table: pd.DataFrame, factors: dict[str, tuple[str, list[Any]]]) -> pd.DataFrame:
    signs = {letter: np.where(table[key] == levels[1], "+", "-") for letter, (key, levels) in factors.items()}
    letters = {key: letter for letter, (key, _) in factors.items()}
    return table.rename(columns=letters).assign(**signs)


def pairs(first: pd.DataFrame) -> pd.DataFrame:
    """Compare Experiment 1's treatments as section 2 does: every pair by Kruskal-Wallis, with no correction."""
    times = {number: each.to_numpy() for number, each in first.groupby("treatment")["runtime_ns"]}
    timer = first.groupby("treatment")["E"].first().to_dict()
    rows = []
    for one, other in combinations(times, 2):
        all_tied = np.ptp(np.concatenate([times[one], times[other]])) == 0  # two treatments without any noise
        h, p_value = (0.0, 1.0) if all_tied else stats.kruskal(times[one], times[other])
        rows.append((one, other, timer[one] != timer[other], h, p_value))
    return pd.DataFrame(rows, columns=["first", "second", "across_timer", "h", "p_value"])


def delays(first: pd.DataFrame) -> pd.Series:
    """Return, for each replication of Experiment 1, the noisiest treatment's run time less the quietest's."""
    times = first.pivot(index="replication", columns="treatment", values="runtime_ns")
    return (times[published.NOISY] - times[published.QUIET]).astype(float)


def surface(seconds: int, delay: pd.Series, replications: int, seed: int) -> pd.DataFrame:
    """Simulate the delay of a parallel program, from the normal distribution fitted to `delay`."""
    runs = jl.sweep(
        scenarios.cluster(seconds, delay.mean(), delay.std()),
        factors={"workload.phases": PHASES, "cluster.ranks": PROCESSES},
        replications=replications,
        seed=seed,
    )
    table = trials_of(runs)
    return pd.DataFrame(
        {
            "replication": table["replication"],
            "phases": table["workload.phases"],
            "processes": table["cluster.ranks"],
            "delay_ns": table["runtime_ns"] - table["ideal_ns"],
        }
    )


def published_groups() -> pd.DataFrame:
    """Return Experiment 3's published means as a full sign table, with zero for the group that was not run."""
    groups = [(irqs, timer) for timer in (False, True) for irqs in (False, True)]
    return pd.DataFrame(
        [(*group, published.MINUTES.get(group, 0.0)) for group in groups], columns=["C", "E", "minutes"]
    )
