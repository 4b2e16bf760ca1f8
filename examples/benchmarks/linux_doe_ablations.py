"""Change one thing at a time, to find why two claims of the linux-doe study do not hold.

python examples/benchmarks/linux_doe_ablations.py

It takes about two CPU-minutes. Nothing here changes the study.
"""

import pandas as pd

import jitterlab as jl
from jitterlab.studies.claims import trials_of
from jitterlab.studies.linux_doe import claims, published, scenarios, shared_cache

# Each of the two published means is rounded, so their difference is good to one unit of the last digit.
ROUNDING = published.MINUTES_PRECISION / published.MINUTES[False, False]
TIMERS = {
    "the study": scenarios.timer(),
    "least that the rounding allows": scenarios.timer(published.TIMER_SLOWDOWN - ROUNDING),
    "most that the rounding allows": scenarios.timer(published.TIMER_SLOWDOWN + ROUNDING),
    "the preset's 100 Hz": jl.Scenario.preset().noise["timer"],
}

CONTIGUOUS = {"machine.memory.pages": "contiguous"}
# Of three square matrices, the plain triple loop rereads only one often.
A_THIRD = {
    "workload.profile": shared_cache.multiplication(published.WORKING_SET_KIB // 3),
    "workload.tasks.neighbour.profile": shared_cache.multiplication(published.NEIGHBOUR_KIB // 3),
}
CACHES = {
    "the study": {},
    "four times the sample": {"machine.memory.sample": 16},
    "no conflicts in the L2": {"machine.memory.caches.l2.ways": 64},
    "90% of each stall hidden": {"machine.memory.overlap": 0.9},
    "contiguous pages": CONTIGUOUS,
    "a third is reread": A_THIRD,
    "a third, contiguous pages": A_THIRD | CONTIGUOUS,
}


def experiment_1(timer: jl.NoiseSource) -> dict[str, float]:
    scenario = scenarios.machine(60).update({"noise.timer.period": timer.period})
    runs = jl.sweep(scenario, factors=dict(scenarios.FACTORS.values()), replications=5, seed=1)
    share = claims.shares(jl.analyze(runs, "runtime_ns"))[scenarios.FACTORS["E"][0]]
    return {"period, ms": timer.period / 1e6, "share of E, %": 100 * share}


def experiment_2(changes: dict[str, object]) -> dict[str, float]:
    """Run E and F alone, with the other sources off."""
    quiet = {f"noise.{name}.enabled": False for name in ("services", "kernel_timers", "interrupts")}
    factors = dict(shared_cache.FACTORS[letter] for letter in "EF")
    runs = jl.sweep(shared_cache.machine(0.2).update(quiet | changes), factors=factors, replications=4, seed=1)
    times = trials_of(runs).groupby("treatment")["runtime_ns"]
    neither, timer, neighbour, both = times.mean()
    return {
        "timer, %": 100 * (timer / neither - 1),
        "neighbour, %": 100 * (neighbour / neither - 1),
        "F over E": (neighbour + both - neither - timer) / (timer + both - neither - neighbour),
        "deviation of a run, %": 100 * times.std().iloc[0] / neither,
    }


if __name__ == "__main__":
    for experiment, variants in ((experiment_1, TIMERS), (experiment_2, CACHES)):
        table = pd.DataFrame({name: experiment(variant) for name, variant in variants.items()}).T
        print(f"{table.round(2).to_string()}\n")
