"""The paper's findings, one claim each. Where it has only words, the figure and its tolerance are our reading."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

import jitterlab as jl
from jitterlab.base.units import format_percent
from jitterlab.studies.claims import Claim, SetApart, predicted
from jitterlab.studies.linux_doe import experiments, published


def shares(analysis: jl.Result) -> pd.Series:
    """Return each term's share of the variation, the largest first."""
    return analysis.tables["effects"].set_index("term")["share"]


def normality(delay: pd.Series) -> float:
    """Return Shapiro and Wilk's p-value. The paper does not name its test of fit."""
    return float(stats.shapiro(delay).pvalue)


def group_means(analysis: jl.Result, factor: str) -> Mapping[tuple[bool, bool], float]:
    """Return the mean run times of the paper's groups, by whether `factor` and the timer interrupt are on."""
    table = analysis.tables["treatments"]
    means = table.groupby([table[factor] == "+", table["E"] == "+"])["mean"].mean()
    return dict(zip(means.index, means, strict=True))


def of_experiment_1(analysis: jl.Result, pairs: pd.DataFrame, delay: pd.Series) -> list[Claim]:
    """Section 3.1, and the distribution that section 3.4 fits to it."""
    differ = pairs["p_value"][pairs["across_timer"]] < published.ALPHA
    normal = "Shapiro-Wilk. Even normal data fails for one seed in 20."
    return [
        predicted("1: share of the timer interrupt (E)", published.TIMER_SHARE, shares(analysis)["E"], 0.05),
        predicted("1: pairs across E that differ", 1, differ.mean(), 0, "Kruskal-Wallis on each pair, at 5%."),
        predicted("1: T23 - T10 is normal (p-value)", published.ALPHA, normality(delay), 0, normal, "at least"),
    ]


def of_experiment_2(analysis: jl.Result) -> list[Claim]:
    """Section 3.2. An effect grows as the root of its share, so the unexplained part cancels from a ratio of two."""
    effects, theirs = analysis.tables["effects"].set_index("term")["effect"], published.SHARED_CACHE_SHARES
    ratio = math.sqrt(theirs["F"] / theirs["E"])
    return [predicted("2: effect of the shared L3 (F) over that of E", ratio, effects["F"] / effects["E"], 0.25)]


def of_experiment_3(analysis: jl.Result) -> list[Claim]:
    """Section 3.3, whose three means set the timer's period and the rate of datagrams."""
    ours = group_means(analysis, "C")
    timer, network = ours[False, True] / ours[False, False] - 1, ours[True, True] / ours[False, True] - 1
    period, rate = "The timer's period was set from it.", "The rate of datagrams was set from it."
    return [
        Claim("3: slowdown by the timer alone", published.TIMER_SLOWDOWN, timer, 0.0005, "calibrated", period),
        Claim("3: slowdown by IRQs", published.NETWORK_SLOWDOWN, network, 0.01, "calibrated", rate),
    ]


def of_the_cluster(analysis: jl.Result, means: pd.DataFrame) -> list[Claim]:
    """Section 3.4. Sums of maxima of normal draws behave so on any machine, so none of this is a prediction."""
    exponent = stats.linregress(np.log(experiments.PHASES), np.log(means.loc[published.MOST_PROCESSES])).slope
    logarithmic = stats.linregress(np.log(experiments.PROCESSES), means[published.MOST_PHASES]).rvalue ** 2
    lead = shares(analysis)["phases"] / shares(analysis)["processes"]
    root = "Published as logarithmic growth. The exact law is nearer the root of the logarithm."
    return [
        Claim("cluster: share of phases over that of processes", 1, lead, 0, "recomputed", relation="over"),
        Claim("cluster: exponent of phases", 1, exponent, 0.02, "recomputed", "Published as linear growth."),
        Claim("cluster: R² against ln(processes)", 1, logarithmic, 0.05, "recomputed", root),
    ]


def set_apart(two: jl.Result, three: jl.Result) -> list[SetApart]:
    """Return the figures of Experiments 2 and 3 that no model could be held to."""
    zero_filled = shares(jl.analyze(experiments.published_groups(), "minutes", factors=["C", "E"]))
    return [
        SetApart(
            "2: unexplained share, and so the shares of F and E",
            "underspecified",
            "Section 3.2",
            "The authors suspect experimental error for a third of the variation, and every share depends on it. "
            "Ours comes from the few runs whose pages conflict in the L2, and so is a matter of chance.",
            published.SHARED_CACHE_ERROR_SHARE,
            two.summary["error_share"],
        ),
        SetApart(
            "3: share of C, said to equal that of C:E",
            "contradicted",
            "Section 3.3",
            "The treatments that it leaves out are needed for C:E. With zero as their time, its own means give "
            f"{format_percent(zero_filled['C:E'])} to C:E and {format_percent(zero_filled['E'])} to E, not to C.",
            published.NETWORK_SHARES,
            zero_filled["C"],
        ),
        SetApart(
            "3: unexplained share",
            "underspecified",
            "Section 3.3",
            "It depends on the rate, the cost and the regularity of the datagrams, none of which is given.",
            published.NETWORK_ERROR_SHARE,
            three.summary["error_share"],
        ),
    ]
