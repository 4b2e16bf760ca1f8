"""The three experiments and the simulated cluster of linux-doe, and their plots."""

import math

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Heatmap, Series
from jitterlab.studies.claims import study_result
from jitterlab.studies.linux_doe import claims, experiments, published, reasons, scenarios, shared_cache

_STAND_IN = (
    "The paper does not give its noise. This study uses the 24 sources that De, Kothari and Mann published "
    "for another machine (the default preset), and a fixed amount of work for the matrix multiplication. The timer's "
    "period is set from the mean run times of Experiment 3."
)


def run(*, quick: bool, seed: int) -> jl.Result:
    """Run the three experiments and the simulation of a cluster."""
    seconds = published.WORK_SECONDS // (20 if quick else 1)
    network_seconds = 1 if quick else 6  # ten minutes would hold 27 million datagrams a trial
    first = experiments.factorial(seconds, seed)
    cache_seconds, cache_replications = (0.05, 2) if quick else (0.2, 4)  # references are simulated one by one
    second = experiments.neighbour(cache_seconds, cache_replications, seed)
    third = experiments.factorial(network_seconds, seed, network=True)
    delay = experiments.delays(first)
    grid = experiments.surface(seconds, delay, 10 if quick else published.REPLICATIONS, seed)

    one = jl.analyze(first, "runtime_ns")
    two = jl.analyze(second, "runtime_ns")
    three = jl.analyze(third, "runtime_ns")
    both = jl.analyze(grid, "delay_ns", factors=["phases", "processes"], paired="replication")
    means = both.tables["treatments"].pivot(index="processes", columns="phases", values="mean")
    pairs = experiments.pairs(first)
    found = [
        *claims.of_experiment_1(one, pairs, delay),
        *claims.of_experiment_2(two),
        *claims.of_experiment_3(three),
        *claims.of_the_cluster(both, means),
    ]
    found = [reasons.explained(claim) for claim in found]
    fit = {"mean_ns": delay.mean(), "std_ns": delay.std(), "p_value": claims.normality(delay)}
    surface = both.tables["treatments"][["phases", "processes", "mean", "mean_low", "mean_high"]]
    tables = {
        "experiment_1_effects": one.tables["effects"],
        "experiment_1_treatments": one.tables["treatments"],
        "experiment_1_pairs": pairs,
        "experiment_2_effects": two.tables["effects"],
        "experiment_2_treatments": two.tables["treatments"],
        "experiment_3_effects": three.tables["effects"],
        "experiment_3_treatments": three.tables["treatments"],
        "delay_fit": pd.DataFrame([fit]),
        "surface": surface.set_axis(["phases", "processes", "delay_ns", "delay_low_ns", "delay_high_ns"], axis=1),
    }
    provenance = {"seed": seed, "quick": quick, "work_ns": seconds * 10**9, "network_work_ns": network_seconds * 10**9}
    provenance |= {"cache_work_ns": round(cache_seconds * 10**9), "cache_replications": cache_replications}
    provenance |= {"timer_period_ns": int(scenarios.timer().period)}
    charts = _charts(one, three, means) | {"experiment_2": _shared_cache_chart(two)}
    warnings = [_STAND_IN, shared_cache.STAND_IN]
    return study_result(
        "linux-doe", found, tables, charts, warnings, provenance, set_apart=claims.set_apart(two, three)
    )


def _shared_cache_chart(two: jl.Result) -> Chart:
    """Return the cost of the timer and of the neighbour, beside those that the published shares imply."""
    means, shares = claims.group_means(two, "F"), published.SHARED_CACHE_SHARES
    ours = np.array([means[False, True], means[True, False], means[True, True]]) / means[False, False] - 1
    timer, cache = published.TIMER_SLOWDOWN, published.TIMER_SLOWDOWN * math.sqrt(shares["F"] / shares["E"])
    return Curves(
        "Experiment 2, where a tick also evicts lines",
        Axis("disturbance", categories=["timer", "shared L3", "both"]),
        Axis("slowdown", "percent", log=True),
        [
            Series("implied by the published shares", np.arange(3) - 0.05, [timer, cache, timer + cache], "points"),
            Series("ours", np.arange(3) + 0.05, ours, "points"),
        ],
    )


def _charts(one: jl.Result, three: jl.Result, means: pd.DataFrame) -> dict[str, Chart]:
    top = claims.shares(one).head(6)
    share = Axis("share of the variation", "percent")
    minutes = np.array(list(published.MINUTES.values()))
    times = np.array([claims.group_means(three, "C")[group] for group in published.MINUTES])
    groups = [
        Series("published", [-0.05, 0.95, 1.95], minutes / minutes[0] - 1, "points"),
        Series("ours", [0.05, 1.05, 2.05], times / times[0] - 1, "points"),
    ]
    longest = means[published.MOST_PHASES]
    by_phases = [Series(f"processes: {count}", means.columns, means.loc[count], "marked") for count in (1, 20, 500)]
    delay = Axis("delay", "time")
    return {
        "experiment_1": Bars(
            "Experiment 1 (A run level, B kernel timers, C IRQs, D affinity, E timer)",
            share,
            list(top.index),
            top,
            reference=("published share of E", published.TIMER_SHARE),
        ),
        "experiment_3": Curves(
            "Experiment 3, whose timer and network are calibrated",
            Axis("interrupts on the core", categories=["none", "timer", "timer and network"]),
            Axis("slowdown", "percent"),
            groups,
        ),
        "processes": Curves(
            f"Delay of {published.MOST_PHASES} phases",
            Axis("processes", "count"),
            delay,
            [Series("delay", means.index, longest, "marked")],
        ),
        "phases": Curves("Delay by the number of phases", Axis("phases", "count"), delay, by_phases),
        "surface": Heatmap(
            "Delay by phases and processes",
            Axis("phases", categories=[str(count) for count in means.columns]),
            Axis("processes", categories=[str(count) for count in means.index]),
            delay,
            means.to_numpy(),
        ),
    }
