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
from noisy_nodes import MODELS, MS, Model, Random, S, queued, record
from timing import report

import jitterlab as jl

NODE_CPUS = 16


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


def true_slowdown(model: Model, ranks: int, cpu_seconds: int = 40_000, span: int = 25 * S) -> float:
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


def calibration(estimates: list[tuple[float, float, float | None]], truth: float) -> Calibration:
    """Judge (value, low, high) from many recordings."""
    value, low, high = np.array(estimates, float).T
    high = np.nan_to_num(high, nan=np.inf)
    needed = 2 * 1.96 * np.sqrt(np.mean((value - truth) ** 2))
    return Calibration(np.mean((low <= truth) & (truth <= high)), np.median(high - low) / needed, np.isinf(high).mean())


def _bounds(row: dict, key: str = "slowdown") -> tuple[float, float, float | None]:
    return row[key], row[f"{key}_low"], row[f"{key}_high"]


def on_one_node(recording: jl.Recording, seed: int) -> tuple[float, float, float | None]:
    """What `run` says."""
    return _bounds(jl.simulate(jl.Scenario(seed=seed).with_noise(recording)).summary)


def on_512_ranks(recording: jl.Recording, seed: int) -> tuple[float, float, float | None]:
    """What `scale` says."""
    scenario = jl.Scenario(seed=seed, workload={"kind": "phases", "phases": 100}).with_noise(recording)
    return _bounds(jl.scale(scenario, ranks=[512]).summary)


def judge(predict: Callable, model: Model, truth: float, trials: int, cpus: int = 2, span: int = 5 * S) -> Calibration:
    """Predict from so many recordings of one model."""
    random: Random = np.random.default_rng(1)
    return calibration([predict(record(model, random, cpus, span), seed) for seed in range(trials)], truth)


def main(trials: int = 200) -> None:
    for name, model in MODELS.items():
        truths = {ranks: true_slowdown(model, ranks) for ranks in (16, 512)}
        for label, predict, ranks, cpus, span in (
            ("run, 2 CPUs for 5 s", on_one_node, 16, 2, 5 * S),
            ("run, 16 CPUs for 20 s", on_one_node, 16, 16, 20 * S),
            ("512 ranks, 4 CPUs for 10 s", on_512_ranks, 512, 4, 10 * S),
        ):
            found = judge(predict, model, truths[ranks], trials, cpus, span)
            report(
                f"{name}, {label} (true {truths[ranks]:.1%}, {found.open:.0%} open): covered",
                found.covered,
                at_least=0.88,
            )
            report("    width over what the scatter calls for", found.width, at_most=2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
