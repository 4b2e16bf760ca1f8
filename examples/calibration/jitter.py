"""Fit each program's jitter to Tables 4 to 7 of the jitter-unit paper, on its baseline machine alone.

python examples/calibration/jitter.py [--refine] [PROGRAM...]

It rewrites jitterlab/workloads/benchmarks/calibrated.toml and the stand-in's programs.toml. No remedy is ever run.

- The delays' median gives them the published mean.
- `probability` is the largest at which they pass neither the published rate of events nor their share of the slowdown.
- `tick` lets the timer alone cause the other share.

`--refine` takes only the last step of the search, from the stored `probability`, as after a change to the model.
"""

import math
import sys
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from joblib import Parallel, delayed
from scipy import optimize

import jitterlab as jl
from jitterlab.studies.jitter_unit import published, scenarios
from jitterlab.workloads.jitter import Jitter

WORKLOADS = Path(jl.__file__).parent / "workloads"
BENCHMARKS, STAND_INS = WORKLOADS / "benchmarks" / "calibrated.toml", WORKLOADS / "standins" / "programs.toml"
HEADER = "# `delay`, `probability` and `tick` are fitted by examples/calibration/jitter.py.\n\n"
SEED, SIZE = 1000, scenarios.FULL  # not the study's seed, so that its runs check the fit
RUNS, MOST_RUNS, ENOUGH_EVENTS = (1, 2, 4), 10, 30  # of each step
TRIAL_TICK_NS = 30_000

# Figures 7 and 8: a mean near 100 us, tapering after 200 us, and at most a couple of milliseconds.
DELAYS = {"kind": "lognormal", "sigma": 0.8, "minimum": "10us", "maximum": "2ms"}


def delays(mean_us: float) -> dict[str, Any]:
    def at(median_us: float) -> dict[str, Any]:
        return DELAYS | {"median": f"{median_us:.3f}us"}

    return at(optimize.brentq(lambda us: jl.LogNormal.of(at(us)).reduced.mean - 1e3 * mean_us, 0.5, mean_us))


def measure(name: str, runs: int, **jitter: Any) -> tuple[float, float, float]:
    """Return the slowdown, and the events in a millisecond and in a run."""
    plain = scenarios.baseline(SIZE, scenarios.workload(name, SIZE) | {"jitter": False})
    changes = {"noise": Jitter.of(jitter)._sources(), "replications": runs, "seed": SEED}
    summary = jl.simulate(plain.update(changes)).summary
    events = summary["sync_events"]
    found = summary["slowdown"], events / (summary["runtime_ns"] - SIZE.warm_up_ns) * 1e6, events
    print(name, {key: value for key, value in jitter.items() if key != "delay"}, found, file=sys.stderr)
    return found


def calibrate(name: str, start: float | None) -> dict[str, Any]:
    target = published.PROGRAMS.loc[name]
    delay, of_calls = delays(target.mean_us), target.sync_share * target.slowdown
    # Delays of a nanosecond count the chances of an event without disturbing the run.
    _, chances_per_ms, chances = measure(name, 1, delay="1ns", probability=1)
    probability = start or min(target.events_per_ms / chances_per_ms, 1)
    for least in RUNS[-1:] if start else RUNS:
        needed = math.ceil(ENOUGH_EVENTS / (probability * chances))
        if needed > 3 * MOST_RUNS and least > RUNS[0]:  # so few cost in proportion, and say little
            break
        slowdown, rate, _ = measure(name, max(least, min(needed, MOST_RUNS)), delay=delay, probability=probability)
        excess = max(slowdown / of_calls, rate / target.events_per_ms, 0.25)
        if probability == 1 and excess < 1:
            break
        probability = float(f"{min(probability / excess, 1):.4g}")
    # A program can absorb the trial's ticks, but not longer ones. It loses at least their share of all cores' time.
    trial = measure(name, 2, delay=delay, probability=0, tick=f"{TRIAL_TICK_NS}ns")[0]
    cost = max(trial, TRIAL_TICK_NS / 1e6 * 2 / 16)
    tick = round(TRIAL_TICK_NS * (target.slowdown - of_calls) / cost)
    return {"probability": probability, "tick": f"{tick}ns", "delay": delay}


def main() -> None:
    names = [word for word in sys.argv[1:] if word != "--refine"] or list(published.PROGRAMS.index)
    stored = tomllib.loads(BENCHMARKS.read_text()) | tomllib.loads(STAND_INS.read_text())
    starts = [stored[name]["probability"] if "--refine" in sys.argv else None for name in names]
    jobs = Parallel(-1, return_as="generator")(map(delayed(calibrate), names, starts))
    for name, fitted in zip(names, jobs, strict=True):
        file = STAND_INS if name == published.STAND_IN else BENCHMARKS
        tables = tomllib.loads(file.read_text())
        file.write_text(HEADER + tomli_w.dumps(tables | {name: tables.get(name, {}) | fitted}))


if __name__ == "__main__":
    main()
