"""How often a prediction's 95% interval holds the slowdown of the machine that was recorded, and how wide it is.

The truth comes from a twin that knows nothing of jitterlab: a barrier program on freshly generated nodes.
Usage: python calibration_intervals.py [TRIALS]
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from noisy_nodes import MODELS, MS, Model, Random, S, queued, record, steady
from timing import report

import jitterlab as jl

NODE_CPUS = 16
Bounds = tuple[float, float, float | None]  # a figure, and the ends of its interval


@numba.njit
def _barrier_slowdown(starts: np.ndarray, lengths: np.ndarray, firsts: np.ndarray, work: int, span: int) -> float:
    now, phases, upcoming = 0, 0, firsts[:-1].copy()
    while now < 0.98 * span:
        latest = now
        for cpu in range(len(upcoming)):
            end, at = now + work, upcoming[cpu]
            while at < firsts[cpu + 1] and starts[at] < end:
                end += max(min(lengths[at], starts[at] + lengths[at] - now), 0)
                at += 1
            latest, upcoming[cpu] = max(latest, end), at
        now, phases = latest, phases + 1
    return now / (phases * work) - 1


def true_slowdown(model: Model, ranks: int, cpu_seconds: int = 25_000, span: int = 25 * S) -> float:
    """Return the long-run slowdown of 1 ms phases on so many ranks, each node with noise of its own."""
    random, found = np.random.default_rng(0), []
    for _ in range(-(-cpu_seconds * S // (ranks * span))):
        nodes = [model(random, range(NODE_CPUS), span) for _ in range(ranks // NODE_CPUS)]
        table = queued(pd.concat([own.assign(cpu=own["cpu"] + NODE_CPUS * n) for n, own in enumerate(nodes)]), span)
        firsts = np.searchsorted(table["cpu"], np.arange(ranks + 1))
        found.append(_barrier_slowdown(table["start_ns"].to_numpy(), table["duration_ns"].to_numpy(), firsts, MS, span))
    return 1 / np.mean(1 / (1 + np.array(found))) - 1


class Calibration(NamedTuple):
    """`width` is the median width, an open one being infinite, over that of the central 95% of the errors."""

    covered: float
    width: float
    open: float


def calibration(estimates: list[Bounds], truth: float) -> Calibration:
    """Judge (value, low, high) from many recordings."""
    value, low, high = np.array(estimates, float).T
    high = np.nan_to_num(high, nan=np.inf)
    needed = 2 * 1.96 * np.sqrt(np.mean((value - truth) ** 2))
    return Calibration(np.mean((low <= truth) & (truth <= high)), np.median(high - low) / needed, np.isinf(high).mean())


def _bounds(row: dict, key: str = "slowdown") -> Bounds:
    return row[key], row[f"{key}_low"], row[f"{key}_high"]


def on_one_node(recording: jl.Recording, seed: int) -> Bounds:
    """What `run` says."""
    return _bounds(jl.simulate(jl.Scenario(seed=seed).with_noise(recording)).summary)


def on_512_ranks(recording: jl.Recording, seed: int) -> Bounds:
    """What `scale` says."""
    scenario = jl.Scenario(seed=seed, workload={"kind": "phases", "phases": 100}).with_noise(recording)
    return _bounds(jl.scale(scenario, ranks=[512]).summary)


def without_start_times(recording: jl.Recording, seed: int) -> Bounds:
    """What `run` says of the lengths alone."""
    lengths = jl.Recording(events=recording.events.drop(columns="start_ns"), span_ns=recording.span_ns)
    return on_one_node(lengths, seed)


def with_a_tick(model: Model) -> Model:
    """Name a model's detours as a daemon's, and add steady ones named as a tick."""

    def both(*arguments: object) -> pd.DataFrame:
        return pd.concat([steady(*arguments).assign(source="tick"), model(*arguments).assign(source="daemon")])

    return both


def what_if(recording: jl.Recording, seed: int) -> tuple[Bounds, Bounds]:
    """The slowdown with a tickless kernel, and the gain from removing the daemon."""
    scenario = jl.Scenario(seed=seed, workload={"kind": "phases"}).with_noise(recording)
    tables = jl.scale(scenario, ranks=[NODE_CPUS], what_if=True).tables
    remedy, source = tables["remedies"].set_index("remedy"), tables["what_if"].set_index("source")
    return _bounds(remedy.loc["tickless kernel"]), _bounds(source.loc["daemon"], "gain")


def predictions(predict: Callable, model: Model, trials: int, cpus: int = 2, span: int = 5 * S) -> list:
    """Predict from so many recordings of one model."""
    random: Random = np.random.default_rng(2)
    return [predict(record(model, random, cpus, span), seed) for seed in range(trials)]


def _report(what: str, estimates: list[Bounds], truth: float) -> None:
    found = calibration(estimates, truth)
    report(f"{what} (true {truth:.1%}, {found.open:.0%} open): covered", found.covered, at_least=0.88)
    report("    width over what the scatter calls for", found.width, at_most=2)


def main(trials: int = 200) -> None:
    tick_alone = true_slowdown(steady, NODE_CPUS)
    for name, model in MODELS.items():
        truth, few = true_slowdown(model, NODE_CPUS), trials // 2
        _report(f"{name}, run", predictions(on_one_node, model, trials), truth)
        _report(f"{name}, run from the whole node", predictions(on_one_node, model, few, NODE_CPUS, 10 * S), truth)
        _report(f"{name}, 512 ranks", predictions(on_512_ranks, model, trials, 4, 10 * S), true_slowdown(model, 512))
        _report(f"{name}, without start times", predictions(without_start_times, model, few), truth)
        remedies, gains = zip(*predictions(what_if, with_a_tick(model), few), strict=True)
        _report(f"{name}, a remedy", remedies, truth)
        _report(f"{name}, a gain", gains, true_slowdown(with_a_tick(model), NODE_CPUS) - tick_alone)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
