"""Experiment 2: a second matrix multiplication runs on the program's socket, or on the other one."""

import math
from typing import Any

import numpy as np

import jitterlab as jl
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.studies.claims import Claim, predicted
from jitterlab.studies.linux_doe import published, scenarios

STAND_IN = (
    "Experiment 2 takes the multiplication as the plain triple loop over the published working set, with assumed "
    "latencies and no prefetching. Its timer is calibrated on the published run times without a neighbour."
)
FACTORS = scenarios.FACTORS | {"F": ("workload.tasks.neighbour.cores", ["5", "2"])}
TIMER_PERIOD_US = 5_800  # from examples/calibration/linux_doe_timer.py
TIMER_SLOWDOWN = published.MINUTES[False, True] / published.MINUTES[False, False] - 1

# The paper gives the Xeon E5620's sizes and sharing. Ways and latencies are assumed.
MACHINE: dict[str, Any] = {
    "cores": 8,
    "frequency": "2.4GHz",
    "memory": {
        "kind": "analytic",
        "latency": "65ns",
        "quantum": "20ms",
        "caches": {
            "l1i": {"level": 1, "size": "32KiB", "ways": 4, "holds": "instructions"},
            "l1d": {"level": 1, "size": "32KiB", "ways": 8, "holds": "data"},
            "l2": {"level": 2, "size": "256KiB", "ways": 8, "latency": 10},
            "l3": {"level": 3, "size": "12MiB", "ways": 16, "latency": 40, "shared_by": 4},
        },
    },
}
_LINE, _DOUBLE, _INSTRUCTIONS_A_STEP = 64, 8, 8


def multiplication(working_set_kib: int) -> jl.Profile:
    """Return C = AB by the triple loop, again and again, for three square matrices of doubles of this size in all."""
    n, a_line = math.isqrt(working_set_kib * 1024 // (3 * _DOUBLE)), _LINE // _DOUBLE
    matrix = n * n * _DOUBLE
    loops = {  # size, stride, and references in each step of the inner loop
        "row of A": (n * _DOUBLE, _DOUBLE, 1),
        "column of B": (n * _LINE, _LINE, 1 - 1 / a_line),  # its lines serve the next columns too
        "B": (matrix, _LINE, 1 / a_line),  # once for each row of A
        "A": (matrix, _LINE, 1 / a_line / n),  # once for each multiplication
        "C": (matrix, _LINE, 1 / a_line / n),
    }
    total = sum(rate for *_, rate in loops.values())
    data = {
        name: {"size": size, "pattern": "loop", "stride": stride, "share": rate / total, "writes": float(name == "C")}
        for name, (size, stride, rate) in loops.items()
    }
    return jl.Profile.of({"references": total / _INSTRUCTIONS_A_STEP, "data": data})


def machine(seconds: int, timer_period_us: int = TIMER_PERIOD_US) -> jl.Scenario:
    """Return Experiment 1's scenario with caches, and with the neighbour on the other socket."""
    neighbour = {"background": True, "cores": "5", "profile": multiplication(published.NEIGHBOUR_KIB)}
    plain = scenarios.machine(seconds)
    return plain.update(
        {
            "machine": MACHINE,
            "workload.profile": multiplication(published.WORKING_SET_KIB),
            "workload.tasks.neighbour": neighbour,
            "noise.timer.period": f"{timer_period_us}us",
            **{f"noise.{name}.cores": "0-1" if name == "services" else "0" for name in plain.noise},
        }
    )


def _group_means(analysis: jl.Result) -> list[float]:
    """Return the mean run times of the paper's groups: neither E nor F, E, F, and both."""
    means = analysis.tables["treatments"].groupby(["F", "E"])["mean"].mean()
    return [means[cache, timer] for cache in "-+" for timer in "-+"]


def claims(analysis: jl.Result) -> list[Claim]:
    """Return the claims. An effect grows as the root of its share."""
    effects, shares = analysis.tables["effects"].set_index("term"), published.SHARED_CACHE_SHARES
    neither, timer, *_ = _group_means(analysis)
    fits = (
        "The triple loop rereads only one matrix often, and both programs' fit in the L3 together. The neighbour adds "
        "misses only to the two that are read once in a multiplication."
    )
    steady = "Analytic caches do the same in every run, so the paper's unexplained third is missing."
    return [
        Claim(
            "2: slowdown by the timer alone",
            TIMER_SLOWDOWN,
            timer / neither - 1,
            0.0005,
            "calibrated",
            "The timer's period was set from Experiment 3's means, without a neighbour on the socket.",
        ),
        predicted("2: rank of the shared L3 (F)", 1, list(effects.index).index("F") + 1, 0, fits),
        predicted(
            "2: effect of F over that of E",
            math.sqrt(shares["F"] / shares["E"]),
            effects["effect"]["F"] / effects["effect"]["E"],
            0.25,
            "Published as very similar. Ours is smaller for that reason, and depends on the assumed latencies.",
        ),
        predicted("2: share of F", shares["F"], effects["share"]["F"], 0.05, "Follows from its effect."),
        predicted("2: share of E", shares["E"], effects["share"]["E"], 0.05, "It has what F and error lack."),
        predicted(
            "2: unexplained share", published.SHARED_CACHE_ERROR_SHARE, analysis.summary["error_share"], 0.05, steady
        ),
    ]


def chart(analysis: jl.Result) -> Chart:
    """Return the four groups' slowdowns, beside those that the published shares imply."""
    times, shares = np.array(_group_means(analysis)), published.SHARED_CACHE_SHARES
    cache = TIMER_SLOWDOWN * math.sqrt(shares["F"] / shares["E"])
    implied = [0, TIMER_SLOWDOWN, cache, TIMER_SLOWDOWN + cache]
    return Curves(
        "Experiment 2, whose timer is calibrated",
        Axis("disturbance", categories=["neither", "timer", "shared L3", "both"]),
        Axis("slowdown", "percent"),
        [
            Series("implied by the published shares", np.arange(4) - 0.05, implied, "points"),
            Series("ours", np.arange(4) + 0.05, times / times[0] - 1, "points"),
        ],
    )
