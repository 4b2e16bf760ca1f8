"""Check the model against a real parallel program on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.files import PathLike
from jitterlab.base.intervals import columns
from jitterlab.base.progress import progress
from jitterlab.base.units import Nanoseconds, counted, exact_time, format_time, parse_option_time
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.barrier_program import time_phases
from jitterlab.probes.inject import daemons_on, drifting
from jitterlab.probes.measure import measure
from jitterlab.recordings.recording import Recording
from jitterlab.simulation.figures import summarise
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import own_runs
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.unseen import Limits, Unseen, unseen

_PHASES_NS = (100_000, 1_000_000, 10_000_000)
_DAEMONS_NS = {"none": None, "light": (7_000_000, 600_000), "heavy": (11_000_000, 2_000_000)}  # period, busy
_MOST_CPUS = 8
_ROUNDS = 8  # recording and running take turns, so that a change in the machine's mood reaches both
_CALIBRATION_NS = 20_000  # most phases this short meet no detour
_CALIBRATION_TRIES = 5
_CLEARLY_SLOWED = 0.15
SUMMARY_KEYS = ("cpus", "cases", "slowed_cases", "median_error", "max_error")


@dataclass
class _Case:
    """One phase length under one set of daemons, with an entry for each round."""

    undisturbed_ns: list[float] = field(default_factory=list)
    measured_ns: list[float] = field(default_factory=list)
    predicted_ns: list[float] = field(default_factory=list)


def validate(
    duration: object = "50s",
    *,
    command: str | Sequence[str | PathLike] | None = None,
    network: object = None,
    cpus: object = None,
    seed: int = 1,
) -> Result:
    """Run a real program with and without injected daemons, and predict each case. It needs no privilege.

    By default that is a barrier program at several phase lengths, and the prediction sees only a recording of the noise
    and the undisturbed phase length. `command`, such as `mpirun -np 2 ./app`, is an MPI program of your own, which runs
    at least ten times. Its messages cost what `record_network` finds, or else what `network` says.
    """
    duration_ns = parse_option_time("duration", duration)
    if duration_ns < 10**9:
        raise InputError(f"duration: {exact_time(duration_ns)} is too short to validate. Give at least 1s.")
    Scenario.of({"seed": seed})  # a bad seed is refused before anything is measured
    if not host_cpus.can_pin():
        raise InputError("Validating needs pinned threads, so it runs only on Linux.")
    if command is not None:
        from jitterlab.predict.validate_program import validate_program
        from jitterlab.probes.child import words_of

        return validate_program(words_of(command), duration_ns, cpus, network, seed)
    if network is not None:
        raise InputError("--network describes an MPI program's messages. Name the program after --, or remove it.")
    quota = host_cpus.find_quota()
    chosen = host_cpus.choose_cpus(cpus, quota.cpus if quota else None)[: _MOST_CPUS if cpus is None else None]
    rounds = min(max(duration_ns // (3 * 10**9), 2), _ROUNDS)
    run_ns = duration_ns // (rounds * len(_DAEMONS_NS) * (len(_PHASES_NS) + 2))
    cases = {(daemons, phase): _Case() for daemons in _DAEMONS_NS for phase in _PHASES_NS}
    noise: dict[str, list[Recording]] = {daemons: [] for daemons in _DAEMONS_NS}
    warnings: list[str] = []
    with progress(f"Validating on {counted(len(chosen), 'CPU')}", rounds * len(noise), live=False) as advance:
        for done, daemons in enumerate(list(noise) * rounds):
            period, busy = _DAEMONS_NS[daemons] or (0, 0)
            with daemons_on(chosen, [(own, busy) for own in drifting(period, len(chosen))], 20 * run_ns + 60 * 10**9):
                recording = _round(chosen, run_ns, {phase: cases[daemons, phase] for phase in _PHASES_NS}, seed + done)
            noise[daemons].append(recording)
            warnings += recording.warnings
            advance(done + 1)
    config = {"duration_ns": duration_ns, "cpus": chosen, "rounds": rounds, "daemons_ns": _DAEMONS_NS}
    return _describe(cases, noise, len(chosen), warnings, {"seed": seed, "config": config})


def _iteration_and_barrier_ns(cpus: tuple[int, ...]) -> tuple[float, float]:
    """Return the undisturbed cost of one iteration and of the barrier, from the medians of very short phases."""
    for _ in range(_CALIBRATION_TRIES):
        barrier = float(np.median(time_phases(cpus, 0, 500)))
        if (trial := float(np.median(time_phases(cpus, 2000, 50))) - barrier) > 0:
            iterations = max(round(2000 * _CALIBRATION_NS / trial), 1)
            if (work := float(np.median(time_phases(cpus, iterations, 500))) - barrier) > 0:
                return work / iterations, barrier
    raise JitterlabError(
        "This machine is too busy to time the undisturbed program: phases with work took no longer than empty ones. "
        "Try again when it is idle, or choose idle CPUs with --cpus."
    )


def _round(cpus: tuple[int, ...], run_ns: int, cases: dict[int, _Case], seed: int) -> Recording:
    """Record the noise, and then run and predict the program at each phase length."""
    recording = measure(Nanoseconds(2 * run_ns), cpus=cpus)
    if recording.details["interrupted"]:
        raise KeyboardInterrupt
    before = _iteration_and_barrier_ns(cpus)
    for phase_ns, case in cases.items():
        iterations, phases = round(phase_ns / before[0]), max(round(0.75 * run_ns / phase_ns), 3)
        case.measured_ns.append(float(time_phases(cpus, iterations, phases).mean()))
        after = _iteration_and_barrier_ns(cpus)
        iteration, barrier = np.mean([before, after], axis=0)
        undisturbed, before = round(iterations * iteration + barrier), after
        case.undisturbed_ns.append(undisturbed)
        case.predicted_ns.append(undisturbed * (1 + _predict(recording, undisturbed, seed)))
    return recording


def _plan(recordings: list[Recording], phase_ns: int, seed: int = 1) -> Plan:
    phases = max((recordings[0].span_ns or 0) // phase_ns, 1)
    workload = {"kind": "phases", "phases": phases, "work": Nanoseconds(phase_ns)}
    scenario = Scenario.of({"seed": seed, "machine": {"cores": len(recordings[0].cpus)}, "workload": workload})
    return Plan(scenario.with_noise(recordings))


def _predict(recording: Recording, phase_ns: int, seed: int) -> float:
    plan = _plan([recording], phase_ns, seed)
    return float(summarise(plan, own_runs(plan))["slowdown"])


def _predicted(case: _Case, plan: Plan) -> tuple[intervals.Estimate, Unseen]:
    """Each round has its own recording, so the interval over rounds includes their sampling error."""
    estimate = intervals.excess_ratio(case.predicted_ns, case.undisturbed_ns)
    more = unseen(Limits.of(plan.noise), plan.program, float(estimate.value), float(estimate.high))
    return estimate._replace(high=estimate.high + (np.nan if more.reason else more.slowdown)), more


def _describe(
    cases: dict[tuple[str, int], _Case],
    noise: dict[str, list[Recording]],
    cpus: int,
    warnings: list[str],
    provenance: dict[str, Any],
) -> Result:
    rows, unbounded = [], []
    for (daemons, phase_ns), case in cases.items():
        plan = _plan(noise[daemons], phase_ns)
        predicted, more = _predicted(case, plan)
        unbounded += [f"{daemons}, {format_time(phase_ns)}"] * bool(more.reason)
        figures = columns("predicted", predicted)
        figures |= columns("measured", intervals.excess_ratio(case.measured_ns, case.undisturbed_ns))
        figures["error"] = figures["predicted"] - figures["measured"]
        figures["noise_fraction"] = plan.noise.mean_share
        rows.append({"daemons": daemons, "work_ns": phase_ns} | {key: float(value) for key, value in figures.items()})
    table = pd.DataFrame(rows)
    slowed = table["error"][table["measured"] >= _CLEARLY_SLOWED].abs()
    values = cpus, len(table), len(slowed), slowed.median(), table["error"].abs().max()
    summary = dict(zip(SUMMARY_KEYS, values, strict=True))
    headline = f"On {counted(cpus, 'CPU')}, the worst prediction is {100 * summary['max_error']:.1f} points off."
    if len(slowed):
        headline += f" The median error is {100 * slowed.median():.1f} points"
        headline += f" on the {counted(len(slowed), 'case')} slowed by 15% or more."
    if unbounded:
        warnings.append(
            f"Rare, long detours leave these without an upper bound: {'; '.join(unbounded)}. Give a longer --duration."
        )
    if (table["measured_high"] - table["measured_low"]).median() > 0.1:
        warnings.append(
            "This machine's noise changed much between rounds, so the errors say little. "
            "Try again when it is idle, or for longer."
        )
    names = [f"{daemons}, {format_time(phase_ns)}" for daemons, phase_ns in cases]
    series = [
        Series(key, table.index + aside, table[key], "points", table[f"{key}_low"], table[f"{key}_high"])
        for key, aside in (("predicted", -0.1), ("measured", 0.1))
    ]
    across, up = Axis("daemons, and phase length", categories=names), Axis("slowdown, with 95% interval", "percent")
    chart = Curves("A real barrier program beside its prediction", across, up, series)
    layout = Layout("validation", {"cases": chart}, ("predicted", "measured", "error", "median_error", "max_error"))
    return Result(summary, {"cases": table}, warnings, provenance, headline, layout)
