"""How often the tests and intervals of `compare`, of fleets and of `fit` are right, on machines whose noise is known.

    python examples/benchmarks/calibration_recordings.py [TRIALS [compare|fleets|fit ...]]

A test may fire on nothing 8% of the time, and must find a stated change. A 95% interval must cover 88% of the time,
and be at most twice as wide as the central 95% of the estimates themselves.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from noisy_nodes import MODELS, MS, US, Model, Random, S, queued, record, steady
from scipy import special, stats
from scipy.signal import lfilter
from timing import report

import jitterlab as jl
from jitterlab.analysis.fitting import bootstrap, ranking
from jitterlab.analysis.fitting.binning import lengths_of
from jitterlab.analysis.fitting.intervals import components_with_intervals
from jitterlab.analysis.outliers import find_outliers
from jitterlab.base.intervals import bound_names

SPAN = 10 * S
EVENTS = 3000  # in a recording that is fitted


def wandering(random: Random, count: int, memory: float) -> np.ndarray:
    """Standard normal values that forget their past in so many steps."""
    keep, shocks = np.exp(-1 / memory), random.normal(size=count)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks)


def storms(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise, and whatever its rate, a storm of 800 detours in 80 ms on each CPU every 2.5 s or so."""
    parts = [steady(random, cpus, span, rate)]
    for cpu in cpus:
        starts = np.repeat(random.uniform(0, span, random.poisson(0.4 * span / S)), 800)
        starts = (starts + random.uniform(0, 80 * MS, len(starts))) % span
        lengths = random.lognormal(np.log(30 * US), 0.7, len(starts))
        parts.append(pd.DataFrame({"cpu": cpu, "start_ns": starts, "duration_ns": 1 + lengths}).astype(np.int64))
    return pd.concat(parts)


def drifting_lengths(random: Random, cpus: Sequence[int], span: int, rate: float = 1) -> pd.DataFrame:
    """Steady noise whose lengths wander on the whole node: by 0.3 in the logarithm, forgetting in 2 s."""
    detours = steady(random, cpus, span, rate)
    factors = np.exp(0.3 * wandering(random, span // (10 * MS) + 1, 200))[detours["start_ns"] // (10 * MS)]
    return detours.assign(duration_ns=(detours["duration_ns"] * factors).astype(np.int64))


NODES: dict[str, Model] = MODELS | {"rare storms": storms, "drifting lengths": drifting_lengths}
# The factor that must be found. Under drift, two recordings of one machine often differ by half by themselves.
FACTORS = dict.fromkeys(NODES, 3) | {"drifting": 8, "drifting lengths": 4}


class Coverage(NamedTuple):
    covered: float
    width: float  # the median, over that of the central 95% of the estimates


def coverage(estimates: Sequence[Sequence[float]], truth: float) -> Coverage:
    """Judge rows of (value, low, high) on the logarithmic scale. An unknown interval counts as a miss."""
    value, low, high = np.log(np.array(estimates, float)).T
    width = np.nanmedian(high - low) / np.ptp(np.quantile(value, [0.025, 0.975]))
    return Coverage(float(np.mean((low <= np.log(truth)) & (np.log(truth) <= high))), float(width))


def named(model: Model, random: Random, rate: float = 1) -> jl.Recording:
    """Two CPUs with three sources: one of this model at `rate`, another that stays as it is, and a steady one."""
    sources = {"suspect": (model, rate / 2), "bystander": (model, 0.5), "steady": (steady, 1)}
    parts = [own(random, range(2), SPAN, factor).assign(source=name) for name, (own, factor) in sources.items()]
    return jl.Recording(events=queued(pd.concat(parts), SPAN), span_ns=SPAN)


def stretched(recording: jl.Recording, factor: float) -> jl.Recording:
    events = recording.events.assign(duration_ns=(recording.events["duration_ns"] * factor).astype(np.int64))
    return replace(recording, events=queued(events, recording.span_ns))


def cut_unstated(recording: jl.Recording, threshold: str) -> jl.Recording:
    return replace(recording.above(threshold), threshold_ns=None)


def calibrate_compare(name: str, trials: int, *, sources: bool = True) -> dict:
    """Compare pairs of recordings of two CPUs for 10 s. Power takes a quarter as many pairs."""
    model, factor, random = NODES[name], FACTORS[name], np.random.default_rng(1)

    def node(rate: float = 1) -> jl.Recording:
        return record(model, random, 2, SPAN, rate)

    def share(count: int, trial: Callable[[], object]) -> float:
        return float(np.mean([bool(trial()) for _ in range(count)]))

    def verdicts(result: jl.Result, table: str) -> pd.Series:
        return result.tables[table].set_index(result.tables[table].columns[0])["change"]

    def unlike() -> jl.Recording:
        return cut_unstated(record(model, random, 4, 2 * SPAN), "20us")

    few = max(trials // 4, 1)
    same = [jl.compare(node(), node()).summary for _ in range(trials)]
    alarms = {
        "alike": float(np.mean([summary["changed"] for summary in same])),
        "other CPUs, span and threshold": share(trials // 2, lambda: jl.compare(node(), unlike()).summary["changed"]),
    }
    power = {
        "twice the rate": share(few, lambda: jl.compare(node(), node(2)).summary["noise_change"] == "worse"),
        "rate": share(few, lambda: jl.compare(node(), node(factor)).summary["noise_change"] == "worse"),
        "tail": share(few, lambda: "worse" in set(verdicts(jl.compare(node(), stretched(node(), factor)), "tails"))),
    }
    if sources:

        def by_source(rate: float) -> jl.Result:
            return jl.compare(named(model, random), named(model, random, rate))

        alarms["three sources"] = share(trials // 2, lambda: by_source(1).summary["changed"])
        power["one source"] = share(few, lambda: verdicts(by_source(factor), "sources")["suspect"] == "worse")
    ratios = [[summary[f"noise_ratio{end}"] for end in ("", "_low", "_high")] for summary in same]
    return {"false alarms": alarms, "power": power, "intervals": {"noise_ratio": coverage(ratios, 1)}}


def calibrate_fleets(name: str, trials: int) -> dict:
    """Judge fleets of 12 nodes with four CPUs, recorded for 5 s."""
    model, factor, random, span = NODES[name], FACTORS[name], np.random.default_rng(2), 5 * S
    rows = []
    for _ in range(trials):
        nodes = [record(model, random, 4, span) for _ in range(12)]
        mixed = [record(model, random, 16, span), nodes[0], *(cut_unstated(node, "20us") for node in nodes[1:8])]
        extra = steady(random, [3], span, 3 * factor)
        sick = replace(nodes[0], events=queued(pd.concat([nodes[0].events, extra]), span))
        alarms = [any(find_outliers(fleet)) for fleet in (nodes, nodes[:3], mixed)]
        found = [find_outliers([first, *nodes[1:]])[0] for first in (sick, record(model, random, 4, span, factor))]
        rows.append(alarms + found)
    shares = np.mean(rows, axis=0).tolist()
    return {
        "false alarms": dict(zip(("12 nodes", "3 nodes", "other CPUs and thresholds"), shares[:3], strict=True)),
        "power": dict(zip(("one CPU", "one node"), shares[3:], strict=True)),
    }


class Lengths(NamedTuple):
    """Lengths of a known family, made from standard normal values that may be correlated."""

    normals: Callable[[Random], np.ndarray]
    family: str = "lognormal"
    truth: tuple[tuple[str, float], ...] = (("median_ns", 20 * US), ("sigma", 0.6))  # of the first component
    rival: str = "weibull"  # a wrong family, which the test should reject

    def recording(self, random: Random) -> jl.Recording:
        normals, cpus = self.normals(random), np.arange(EVENTS) % 2
        lengths = {
            "lognormal": 20 * US * np.exp(0.6 * normals),
            "pareto": stats.pareto.isf(special.ndtr(-normals), 1.5, scale=10 * US),
            "lognormal-mixture-2": 20 * US * np.exp(0.6 * normals + 3 * cpus),
        }[self.family]
        starts = np.cumsum(random.exponential(3 * MS, EVENTS) + lengths) - lengths
        return jl.Recording(events=pd.DataFrame({"cpu": cpus, "start_ns": starts, "duration_ns": lengths}))


def in_bursts(random: Random) -> np.ndarray:
    """About 20 events in a row share nine tenths of their variance."""
    shared = np.repeat(random.normal(size=EVENTS), random.geometric(1 / 20, EVENTS))[:EVENTS]
    return np.sqrt(0.9) * shared + np.sqrt(0.1) * random.normal(size=EVENTS)


LENGTHS = {
    "steady": Lengths(lambda random: random.normal(size=EVENTS)),
    "each like the last": Lengths(lambda random: wandering(random, EVENTS, 30)),
    "bursty": Lengths(in_bursts),
    "drifting": Lengths(lambda random: 0.6 * wandering(random, EVENTS, EVENTS / 5) + 0.8 * random.normal(size=EVENTS)),
    "heavy-tailed": Lengths(lambda random: wandering(random, EVENTS, 10), "pareto", (("alpha", 1.5),), "exponential"),
    "uneven CPUs": Lengths(lambda random: wandering(random, EVENTS, 10), "lognormal-mixture-2", rival="lognormal"),
}


def calibrate_fit(name: str, trials: int) -> dict:
    """Fit 3,000 lengths by the steps that `fit` takes, but test only the true family and one rival."""
    lengths, random, rows, components = LENGTHS[name], np.random.default_rng(3), [], []
    for seed in range(trials):
        fits = {fit.model.name: fit for fit in ranking.rank(lengths_of(lengths.recording(random)))}
        true, rival = fits[lengths.family], fits[lengths.rival]
        rejected = [bootstrap.p_value(fit.model, fit.row, seed) <= bootstrap.LEVEL for fit in (true, rival)]
        rows.append([*rejected, next(iter(fits)) == lengths.family])
        components.append(components_with_intervals(true)[0])
    alarms, power, chosen = np.mean(rows, axis=0).tolist()
    table = pd.DataFrame(components)
    return {
        "false alarms": {"true family rejected": alarms},
        "power": {f"{lengths.rival} rejected": power, "true family is the best": chosen},
        "intervals": {key: coverage(table[[key, *bound_names(key)]], truth) for key, truth in lengths.truth},
    }


def show(title: str, figures: dict) -> None:
    print(title)
    for label, share in figures["false alarms"].items():
        report(f"    false alarms, {label}", share, at_most=0.08)
    for label, share in figures["power"].items():
        report(f"    power, {label}", share, at_least=None if label == "twice the rate" else 0.5)
    for label, (covered, width) in figures.get("intervals", {}).items():
        report(f"    {label} covered", covered, at_least=0.88)
        report(f"    {label}, width over what the scatter calls for", width, at_most=2)


def main(trials: int = 200, parts: Sequence[str] = ("compare", "fleets", "fit")) -> None:
    for name in NODES if "compare" in parts else ():
        show(f"compare, {name} (a change is {FACTORS[name]} times)", calibrate_compare(name, trials))
    for name in NODES if "fleets" in parts else ():
        title = f"fleets, {name} (a node has {FACTORS[name]} times the rate, or a CPU {600 * FACTORS[name]} Hz more)"
        show(title, calibrate_fleets(name, trials // 2))
    for name in LENGTHS if "fit" in parts else ():
        show(f"fit, {name}", calibrate_fit(name, trials))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *[sys.argv[2:]] * bool(sys.argv[2:]))
