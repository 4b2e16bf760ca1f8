"""The claims of linux-doe. Where the paper has only words, the figure and its tolerance are our reading of them."""

import numpy as np
import pandas as pd
from scipy import stats

import jitterlab as jl
from jitterlab.base.units import format_percent
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Heatmap, Series
from jitterlab.studies.claims import Claim, predicted, study_result
from jitterlab.studies.linux_doe import experiments, published, shared_cache

_STAND_IN = (
    "The paper gives no run times and no noise. This study uses the 24 sources that De, Kothari and Mann published "
    "for another machine (the default preset), and a fixed amount of work for the matrix multiplication."
)


def run(*, quick: bool, seed: int) -> jl.Result:
    """Run the three experiments and the simulation of a cluster."""
    seconds = published.WORK_SECONDS // (20 if quick else 1)
    network_seconds = 1 if quick else 6  # ten minutes would hold 27 million datagrams a trial
    first = experiments.factorial(seconds, seed)
    cache_seconds, cache_replications = (10, 2) if quick else (30, 4)  # with caches, each detour is simulated
    second = experiments.neighbour(cache_seconds, cache_replications, seed)
    third = experiments.factorial(network_seconds, seed, network=True)
    delay = experiments.delays(first)
    grid = experiments.surface(seconds, delay, 10 if quick else published.REPLICATIONS, seed)

    one = jl.analyze(first, "runtime_ns")
    ranked = jl.analyze(first.drop(columns="engine"), "runtime_ns")  # unpaired, for the paper's rank test
    two = jl.analyze(second, "runtime_ns")
    three = jl.analyze(third, "runtime_ns")
    both = jl.analyze(grid, "delay_ns", factors=["phases", "processes"], paired="replication")
    means = both.tables["treatments"].pivot(index="processes", columns="phases", values="mean")
    claims = [
        *_experiment_1(one, ranked, delay),
        *shared_cache.claims(two),
        *_experiment_3(three),
        *_simulation(both, means),
    ]
    surface = both.tables["treatments"][["phases", "processes", "mean", "mean_low", "mean_high"]]
    tables = {
        "experiment_1_effects": one.tables["effects"],
        "experiment_1_treatments": one.tables["treatments"],
        "experiment_2_effects": two.tables["effects"],
        "experiment_2_treatments": two.tables["treatments"],
        "experiment_3_effects": three.tables["effects"],
        "experiment_3_treatments": three.tables["treatments"],
        "delay_fit": pd.DataFrame({"mean_ns": [delay.mean()], "std_ns": [delay.std()], "p_value": [_normality(delay)]}),
        "surface": surface.set_axis(["phases", "processes", "delay_ns", "delay_low_ns", "delay_high_ns"], axis=1),
    }
    provenance = {"seed": seed, "quick": quick, "work_ns": seconds * 10**9, "network_work_ns": network_seconds * 10**9}
    provenance |= {"cache_work_ns": cache_seconds * 10**9, "cache_replications": cache_replications}
    charts = _charts(one, three, means) | {"experiment_2": shared_cache.chart(two)}
    return study_result("linux-doe", claims, tables, charts, [_STAND_IN, shared_cache.STAND_IN], provenance)


def _shares(analysis: jl.Result) -> pd.Series:
    """Return each term's share of the variation, the largest first."""
    return analysis.tables["effects"].set_index("term")["share"]


def _rank(analysis: jl.Result, term: str) -> int:
    return list(_shares(analysis).index).index(term) + 1


def _normality(delay: pd.Series) -> float:
    return float(stats.shapiro(delay).pvalue)


def _experiment_1(analysis: jl.Result, ranked: jl.Result, delay: pd.Series) -> list[Claim]:
    shares, pairs, treatments = _shares(analysis), analysis.tables["pairs"], analysis.tables["treatments"]
    timed = [f"T{number}" for number in treatments["treatment"][treatments["E"] == "+"]]
    across = pairs[pairs["first"].isin(timed) != pairs["second"].isin(timed)]
    apart = (across["difference_low"] > 0) | (across["difference_high"] < 0)
    return [
        predicted("1: rank of the timer interrupt (E)", 1, _rank(analysis, "E"), 0),
        predicted("1: share of E", published.TIMER_SHARE, shares["E"], 0.05, "Depends on the stand-in's services."),
        predicted(
            "1: largest other share", 0, shares.drop("E").max(), 1 - published.TIMER_SHARE, "Published as unimportant."
        ),
        predicted(
            "1: pairs across E that differ",
            1,
            (ranked.tables["pairs"]["p_holm"][across.index] < 0.05).mean(),
            0,
            "By Dunn's test with Holm's correction, which cannot part neighbours among 32 treatments; the paper "
            f"names no correction. By paired intervals, {format_percent(apart.mean())} differ.",
        ),
        predicted(
            "1: T23 - T10 is normal (1: yes)",
            1,
            _normality(delay) >= 0.05,
            0,
            f"Shapiro-Wilk p = {_normality(delay):.2g}. Even normal data fails for one seed in 20.",
        ),
    ]


def _group_means(analysis: jl.Result) -> dict[tuple[bool, bool], float]:
    """Return Experiment 3's mean run time in each of the paper's groups."""
    table = analysis.tables["treatments"]
    irqs, timer = table["C"] == "+", table["E"] == "+"
    return {group: table["mean"][(irqs == group[0]) & (timer == group[1])].mean() for group in published.MINUTES}


def _experiment_3(analysis: jl.Result) -> list[Claim]:
    ours = _group_means(analysis)
    quiet, timer, network = (published.MINUTES[group] for group in ((False, False), (False, True), (True, True)))
    zero_filled = _shares(jl.analyze(experiments.published_groups(), "minutes", factors=["C", "E"]))
    slowdown, shares = published.NETWORK_SLOWDOWN, published.NETWORK_SHARES
    return [
        Claim("3: slowdown by IRQs, from its means", slowdown, network / timer - 1, 0.005, "recomputed"),
        Claim(
            "3: share of C:E, from its means",
            shares,
            zero_filled["C:E"],
            0.01,
            "recomputed",
            "Only with zero as the time of the treatments not run. Without them, C:E cannot be estimated.",
        ),
        Claim(
            "3: share of C, from its means",
            shares,
            zero_filled["C"],
            0.01,
            "recomputed",
            f"In the same sign table it is E that has {format_percent(zero_filled['E'])}.",
        ),
        predicted(
            "3: slowdown by the timer alone",
            timer / quiet - 1,
            ours[False, True] / ours[False, False] - 1,
            published.MINUTES_PRECISION / quiet,
            "The stand-in ticks at 100 Hz. The paper does not give its rate.",
        ),
        Claim(
            "3: slowdown by IRQs",
            slowdown,
            ours[True, True] / ours[False, True] - 1,
            0.01,
            "calibrated",
            "The rate of datagrams was set from it.",
        ),
        Claim(
            "3: unexplained share",
            published.NETWORK_ERROR_SHARE,
            analysis.summary["error_share"],
            0.0001,
            "calibrated",
            "Follows from that rate, the assumed cost of a datagram, and our shorter runs.",
        ),
    ]


def _simulation(analysis: jl.Result, means: pd.DataFrame) -> list[Claim]:
    widest, longest = means.to_numpy()[-1], means[published.MOST_PHASES]
    exponent = stats.linregress(np.log(experiments.PHASES), np.log(widest)).slope
    knee, most = published.KNEE, published.MOST_PROCESSES
    before, after = (longest[knee] - longest[1]) / (knee - 1), (longest[most] - longest[knee]) / (most - knee)
    logarithmic = stats.linregress(np.log(experiments.PROCESSES), longest).rvalue ** 2
    return [
        predicted("cluster: rank of phases", 1, _rank(analysis, "phases"), 0, "Against processes."),
        predicted("cluster: exponent of phases", 1, exponent, 0.02, "Published as linear growth."),
        predicted(
            "cluster: slope past 20 processes",
            0,
            after / before,
            0.1,
            "Over the slope up to 20. Published as flattening.",
        ),
        predicted(
            "cluster: R² against ln(processes)",
            1,
            logarithmic,
            0.05,
            "Published as logarithmic growth. The exact law is nearer the root of the logarithm.",
        ),
    ]


def _charts(one: jl.Result, three: jl.Result, means: pd.DataFrame) -> dict[str, Chart]:
    top = _shares(one).head(8)
    share = Axis("share of the variation", "percent")
    minutes = np.array(list(published.MINUTES.values()))
    times = np.array(list(_group_means(three).values()))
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
            "Experiment 3, whose last group is calibrated",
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
