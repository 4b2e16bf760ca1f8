"""How often `analyze` finds an effect that is not there, how often one that is, and how well its intervals cover.

    python examples/benchmarks/calibration_analyze.py [EXPERIMENTS]

Each design meets each kind of noise. The truth about a machine that drifts is its mean over the experiment.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal
from timing import report

import jitterlab as jl

Floats = NDArray[np.float64]
MEAN = 100.0
EFFECT = 4.0  # in standard errors of its estimate: a t test that knew the noise would find it 98 times in 100
INTERVALS = {"effects": "effect", "treatments": "mean", "pairs": "difference", "levels": "mean"}


class Design(NamedTuple):
    """The factor `a` is the one that may have an effect, at its highest level."""

    levels: dict[str, int]
    runs: int | tuple[int, ...]  # of each treatment
    shuffled: bool = True
    paired: bool = False
    centre_points: int = 0

    def table(self, random: Generator) -> pd.DataFrame:
        """Return the runs in their order."""
        rows = itertools.product(*(range(0, 2 * size, 2) for size in self.levels.values()))
        table = pd.DataFrame(rows, columns=list(self.levels))
        table = table.loc[table.index.repeat(self.runs)]
        if self.centre_points:
            table = pd.concat([table, pd.DataFrame(1, [-1] * self.centre_points, table.columns)])
        table = table.assign(replication=table.groupby(level=0).cumcount() + 1)
        if self.shuffled:
            table = table.sample(frac=1, random_state=random)
        if self.paired:
            table = table.sort_values("replication", kind="stable")
        return table.reset_index(drop=True).assign(run_order=np.arange(len(table)) + 1)


DESIGNS = {
    "2 x 10 runs": Design({"a": 2}, 10),
    "2^3 x 4 runs": Design({"a": 2, "b": 2, "c": 2}, 4),
    "3 x 3 x 5 runs": Design({"a": 3, "b": 3}, 5),
    "2^2 x 6 runs in a row": Design({"a": 2, "b": 2}, 6, shuffled=False),
    "3 x 20 runs in a row": Design({"a": 3}, 20, shuffled=False),
    "30 runs against 6": Design({"a": 2}, (30, 6)),
    "3 x 2, unbalanced": Design({"a": 3, "b": 2}, (12, 8, 6, 10, 5, 4)),
    "4 x 8 paired runs": Design({"a": 4}, 8, paired=True),
    "2^2 x 5 with centre points": Design({"a": 2, "b": 2}, 5, centre_points=5),
    "2^4 unreplicated": Design(dict.fromkeys("abcd", 2), 1),
}


def _centred(path: Floats) -> Floats:
    return path - path.mean()


def _wander(random: Generator, count: int) -> Floats:
    """Return a level that forgets its past in about five runs."""
    return _centred(signal.lfilter([0.6], [1, -0.8], random.normal(size=count + 30))[30:])


# Each takes the generator, the number of runs, and the runs at the highest level of `a`. Each has a mean of zero.
NOISES: dict[str, Callable[[Generator, int, NDArray[np.bool_]], Floats]] = {
    "steady": lambda random, n, high: random.normal(size=n),
    "drifting": lambda random, n, high: random.normal(size=n) + _centred(np.linspace(0, 4, n)),
    "warming up": lambda random, n, high: random.normal(size=n) + _centred(4 * np.exp(-np.linspace(0, 3, n))),
    "wandering": lambda random, n, high: random.normal(size=n) + _wander(random, n),
    "bursty": lambda random, n, high: random.normal(size=n) + 8 * (random.binomial(1, 0.1, n) - 0.1),
    "heavy-tailed": lambda random, n, high: random.lognormal(size=n) - np.exp(0.5),
    "unequal variances": lambda random, n, high: random.normal(size=n) * np.where(high, 4, 1),
}


def experiment(design: Design, noise: str, random: Generator, effect: float = 0) -> jl.Result:
    """Run and analyse one experiment."""
    table = design.table(random)
    high = (table["a"] == table["a"].max()).to_numpy()
    table["y"] = MEAN + effect * high + NOISES[noise](random, len(table), high)
    if design.paired:
        table["y"] += random.normal(0, 2, table["replication"].max())[table["replication"] - 1]
    return jl.analyze(table, "y", factors=list(design.levels), paired="replication" if design.paired else None)


def findings(result: jl.Result) -> dict[str, float]:
    """Return the share of each kind of test that fired at 5%."""
    found = {name: result.tables[name]["p_value"].dropna() for name in ("effects", "pairs")}
    fired = {name: float((p_values < 0.05).mean()) for name, p_values in found.items() if len(p_values)}
    if result.summary["kruskal_p"] is not None:
        fired["kruskal"] = result.summary["kruskal_p"] < 0.05
    return fired | {"headline": not result.headline.startswith("No effect")}


def calibrate(design: Design, noise: str, count: int, seed: int = 0) -> dict[str, dict[str, float]]:
    """Return the false alarms and power of each kind of test, and the coverage and width of each kind of interval.

    A width is over that of the interval that the scatter of the estimates calls for.
    """
    random = np.random.default_rng([seed, *noise.encode(), *repr(design).encode()])
    alarms, estimates, contrasts = [], defaultdict(list), []
    for _ in range(count):
        result = experiment(design, noise, random)
        alarms.append(findings(result))
        for name, key in INTERVALS.items():
            table = result.tables[name].sort_values("term") if name == "effects" else result.tables[name]
            estimates[name].append(table[[key, f"{key}_low", f"{key}_high"]].to_numpy() - MEAN * (key == "mean"))
        means = result.tables["levels"].query("factor == 'a'")["mean"].to_numpy()
        contrasts.append(means[-1] - np.nanmean(means[:-1]))
    figures = {"false alarms": pd.DataFrame(alarms).mean().to_dict(), "coverage": {}, "width": {}}
    for name, found in estimates.items():
        stacked = np.array(found)
        error, low, high = stacked[:, ~np.isnan(stacked).any(axis=(0, 2))].transpose(2, 0, 1)
        if error.size:
            figures["coverage"][name] = np.mean((low <= 0) & (high >= 0))
            figures["width"][name] = np.mean(
                (high - low).mean(axis=0) / (2 * 1.96 * np.sqrt(np.mean(error**2, axis=0)))
            )
    results = [experiment(design, noise, random, EFFECT * np.std(contrasts)) for _ in range(count // 5)]
    figures["power"] = pd.DataFrame(map(_power, results)).mean().dropna().to_dict()
    return figures


def _power(result: jl.Result) -> dict[str, float]:
    """Tell whether the term `a` was found, and for pairs the first treatment against the last."""
    pairs, numbers = result.tables["pairs"], len(result.tables["treatments"])
    p_pair = pairs["p_value"].iloc[numbers - 2]
    return findings(result) | {
        "effects": result.tables["effects"].set_index("term")["p_value"]["a"] < 0.05,
        "pairs": np.nan if np.isnan(p_pair) else p_pair < 0.05,
    }


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    rows = {}
    for (name, design), noise in itertools.product(DESIGNS.items(), NOISES):
        figures = calibrate(design, noise, count)
        rows[name, noise] = {(what, kind): value for what, each in figures.items() for kind, value in each.items()}
    table = pd.DataFrame.from_dict(rows, orient="index")
    for what in ("false alarms", "power", "coverage", "width"):
        print(f"\n{what}\n{table[what].to_string(float_format='{:.3f}'.format, na_rep='-')}")
    print()
    # One design in one noise has too few experiments to judge 8% by, so the targets are for each, over the others.
    for level, names in enumerate((DESIGNS, NOISES)):
        for name in names:
            own = table.xs(name, level=level).mean()
            report(f"{name}: false alarms of the worst kind of test", own["false alarms"].max(), at_most=0.08)
            report(f"{name}: power for the effect", own["power", "effects"], at_least=0.5)
            report(f"{name}: coverage of the worst kind of interval", own["coverage"].min(), at_least=0.88)
            report(f"{name}: width of the widest kind of interval", own["width"].max(), at_most=2)
    report("most false alarms of one design in one noise", table["false alarms"].max(axis=None))
    report("and the standard error of a rate of 5% there", np.sqrt(0.05 * 0.95 / count))
    report("least coverage of one design in one noise", table["coverage"].min(axis=None), at_least=0.88)
    report("greatest width of one design in one noise", table["width"].max(axis=None), at_most=2)


if __name__ == "__main__":
    main()
