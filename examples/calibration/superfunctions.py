"""Fit the stand-ins for SchedTask's eight programs, under the Linux baseline alone, and write calibrated.toml.

python examples/calibration/superfunctions.py

- A program's `instructions` between calls, and the share of its calls that `blocks`, follow from its break-up.
- The `repeats` of each program's functions, and of the kernel's, are fitted to an i-cache hit rate of 85%.
- Linux's `switch_ns` is fitted to the scheduler's share of the time. TMigrate's instructions are those that would
  take the same share before each of the baseline's stints.
"""

import statistics
import sys

import tomli_w
from joblib import Parallel, delayed

import jitterlab as jl
from jitterlab.parts.superfunctions.schedtask import heatmap_instructions
from jitterlab.studies.schedtask import published, scenarios
from jitterlab.workloads.superfunctions import stand_ins

ROUNDS = 4
HEADER = "# Written by examples/calibration/superfunctions.py, from runs under the Linux baseline alone.\n\n"
ASSUMED = {  # where the paper has only words, or a bar of a figure
    "find-like": {"bottom_half": 0.05},
    "iscp-like": {"application": 0.65, "bottom_half": 0.10},
    "oscp-like": {"application": 0.65, "bottom_half": 0.10},
    "dss-like": {"bottom_half": 0.03},
    "filesrv-like": {"application": 0.15},
    "mailsrvio-like": {"bottom_half": 0.12},
    "oltp-like": {"bottom_half": 0.03},
}


def break_up(name: str) -> dict[str, float]:
    """Solve for the two numbers that give a program its shares of the instructions."""
    shares = published.BREAK_UP.get(name, {}) | ASSUMED.get(name, {})
    handlers, call, interrupt, bottom_half = stand_ins.handlers(), 0.0, 0.0, 0.0
    for key, share in stand_ins.program(name, 1, 0, 1).calls.items():
        call += share * handlers[key].instructions
        if device := stand_ins.devices().get(handlers[key].device):
            interrupt += share * handlers[device.interrupt].instructions
            bottom_half += share * handlers[device.bottom_half].instructions
    answers = shares["bottom_half"] * (1 + interrupt / bottom_half)
    in_calls = shares.get("system_call") or 1 - shares["application"] - answers
    whole = call / in_calls
    return {
        "instructions": round(whole * (1 - in_calls - answers)),
        "blocks": round(shares["bottom_half"] * whole / bottom_half, 4),
    }


def run_baseline(name: str, fitted: dict) -> dict[str, float]:
    repeats = fitted["kernel"]["repeats"]
    changes = {
        "scheduler": scenarios.linux(scenarios.FULL, fitted["scheduler"]["switch_ns"]),
        "workload.stand_in": None,
        "workload.programs": {name: stand_ins.program(name, **fitted["programs"][name])},
        "workload.handlers": {key: stand_ins.handler(key, repeats) for key in stand_ins.HANDLERS},
    }
    result = jl.simulate(scenarios.machine(scenarios.FULL).update(changes))
    return dict(result.summary) | {"stint_ns": stint_ns(result)}


def stint_ns(result: jl.Result) -> float:
    """Return the mean time that a SuperFunction runs before a scheduler could move it."""
    types = result.tables["superfunctions"]
    started = types.groupby("category")["started"].sum()
    # Each call is followed by its application, and each interrupt splits one call in two.
    return types["time_ns"].sum() / (2 * started["system call"] + started["interrupt"] + started["bottom half"])


def towards_hit_rate(repeats: float, hit: float) -> float:
    """Only a visit's first pass misses, so misses fall in proportion to the repeats."""
    return max(round(repeats * (1 - hit) / (1 - published.ICACHE_HIT), 2), 1.0)


def main() -> None:
    fitted = {
        "scheduler": {"switch_ns": 1000},
        "kernel": {"repeats": 5.0},
        "programs": {name: break_up(name) | {"repeats": 5.0} for name in published.PROGRAMS},
    }
    for _ in range(ROUNDS):
        runs = Parallel(n_jobs=-1)(delayed(run_baseline)(name, fitted) for name in published.PROGRAMS)
        results = dict(zip(published.PROGRAMS, runs, strict=True))
        keys = ("icache_hit_application", "icache_hit_os", "scheduling_share", "idle_share", "drift")
        mean = {key: statistics.fmean(result[key] for result in results.values()) for key in keys}
        print(", ".join(f"{key} {value:.4f}" for key, value in mean.items()), file=sys.stderr)
        for name, program in fitted["programs"].items():
            program["repeats"] = towards_hit_rate(program["repeats"], results[name]["icache_hit_application"])
        fitted["kernel"]["repeats"] = towards_hit_rate(fitted["kernel"]["repeats"], mean["icache_hit_os"])
        costs = fitted["scheduler"]
        costs["switch_ns"] = round(costs["switch_ns"] * published.SCHEDULING_SHARE / mean["scheduling_share"])
    share, cycles_a_ns = published.SCHEDULING_SHARE, scenarios.machine(scenarios.FULL).machine.frequency / 1e9
    stint = statistics.harmonic_mean([result["stint_ns"] for result in results.values()])
    costs["tmigrate_instructions"] = round(share / (1 - share) * stint * cycles_a_ns) - heatmap_instructions(512)
    stand_ins.CALIBRATED.write_text(HEADER + tomli_w.dumps(fitted))


if __name__ == "__main__":
    main()
