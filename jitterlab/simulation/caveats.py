"""What a user must know before acting on a simulation's figures."""

from typing import Any

from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.simulation import unused_keys
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.phases import Phases

_TAIL_EVENTS = 10
_LEAST_NOISE_MET = 2 / 3
NO_NETWORK = "The scenario names no network, so messages cost nothing. Give one with --network."
EXAMPLE_NOISE = "This noise is an example, not this machine's. Use --measure 5s or --noise FILE for real noise."


def warnings(plan: Plan, summary: dict[str, Any]) -> list[str]:
    """Return what a user must know before acting on the figures."""
    found = plan.noise.warnings + plan.scenario.workload._warnings(plan.scenario.cores, plan.scenario.noise)
    if plan.scenario.example_noise:
        found.append(EXAMPLE_NOISE)
    if summary["slowdown_high"] - summary["slowdown_low"] > abs(summary["slowdown"]) > 0:
        found.append("The interval is wider than the slowdown itself. Raise replications, or lengthen the run.")
    if missed_noise(plan, summary):
        found.append(
            f"The runs lost {format_percent(summary['noise_fraction'])} of their time, and in the long run this noise "
            f"takes {format_percent(plan.noise.mean_share)}. They missed rare, long detours, so the slowdown and its "
            "interval may be too low. Raise replications, or lengthen the run."
        )
    found += _short_recording(plan)
    return found + unused_keys.of_plan(plan)


def missed_noise(plan: Plan, summary: dict[str, Any]) -> bool:
    """Tell whether the runs met much less than the noise's share, which no interval over them can show."""
    met = summary["noise_fraction"]
    return met is not None and bool(met < _LEAST_NOISE_MET * plan.noise.mean_share)


def _short_recording(plan: Plan) -> list[str]:
    """Each phase waits for the longest detour in cores x work of CPU time, so a recording needs several."""
    workload, recordings = plan.scenario.workload, plan.noise.recordings
    if not (isinstance(workload, Phases) and plan.noise.replays_apart):
        return []
    a_phase = (workload.threads or plan.scenario.cores) * workload.work.reduced.mean
    recorded = sum(len(each.cpus) * (each.span_ns or 0) for each in recordings)
    if recorded >= _TAIL_EVENTS * a_phase:
        return []
    cpus = sum(len(each.cpus) for each in recordings)
    return [
        f"The recording is too short for this size. Each phase waits for the longest detour in "
        f"{format_time(a_phase, 3)} of CPU time, and only {format_time(recorded, 3)} were recorded. Rarer, longer "
        f"detours are missing, so the slowdown may be too low. Record {counted(cpus, 'CPU')} for at least "
        f"{format_time(_TAIL_EVENTS * a_phase / cpus, 3)}."
    ]
