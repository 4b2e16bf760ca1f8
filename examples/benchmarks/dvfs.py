"""What jitter units and DVFS add to the time of a simulation on the event engine."""

import time

from timing import report

import jitterlab as jl

PAPERS_DVFS = {"kind": "compensate", "transition": "10us", "ramp": "20us"}
DELAY = {"duration": {"kind": "lognormal", "median": "40us", "sigma": 0.7}, "probability": 0.3}
HEAVY_NOISE = {
    "timer": {"kind": "periodic", "period": "1ms", "duration": "15us"},
    "calls": {"kind": "sync", "broadcast": DELAY, "broadcast_wait": DELAY},
}


def scenarios() -> dict[str, jl.Scenario]:
    light = jl.Scenario.preset().update({"workload.phases": 500, "replications": 3})
    heavy = light.update({"noise": HEAVY_NOISE, "workload.phases": 200})
    profile = jl.Profile(data={"heap": jl.Region(size="512KiB")})
    machine = jl.Scenario.preset("jitter-unit").machine
    cached = heavy.update({"machine": machine, "workload.profile": profile, "workload.phases": 4, "replications": 1})
    return {"the default noise": light, "noise in every phase": heavy, "the same with detailed caches": cached}


def cpu_time(scenario: jl.Scenario) -> float:
    began = time.process_time()
    jl.simulate(scenario, engine="events")
    return time.process_time() - began


if __name__ == "__main__":
    for name, plain in scenarios().items():
        rivals = [plain.update({"machine.dvfs": dvfs}) for dvfs in (None, {"kind": "monitor"}, PAPERS_DVFS)]
        rounds = [[cpu_time(rival) for rival in rivals] for _ in range(4)]
        without, watched, controlled = map(min, zip(*rounds, strict=True))
        print(f"{name}: {without:.3f} s of CPU without jitter units")
        report("  with jitter units alone, times as long", watched / without)
        report("  with jitter units and DVFS, times as long", controlled / without, at_most=2)
