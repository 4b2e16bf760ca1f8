"""Run a workload's SuperFunctions, under Linux or a technique, and report their measures."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.config import ConfigError
from jitterlab.base.units import exact_time, format_percent
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, Process
from jitterlab.parts.superfunctions.execution import Execution
from jitterlab.parts.superfunctions.functions import Functions
from jitterlab.parts.superfunctions.interrupts import Interrupts
from jitterlab.parts.superfunctions.meter import Meter, Reading, ratio
from jitterlab.parts.superfunctions.policy import Facilities, Policy
from jitterlab.parts.superfunctions.techniques import SchedTask, Slicc, Technique
from jitterlab.simulation.charts import bars
from jitterlab.simulation.features import Run, Section
from jitterlab.simulation.figures import columns
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.superfunctions.types import CATEGORIES
from jitterlab.workloads.superfunctions.workload import SuperFunctions

if TYPE_CHECKING:
    from jitterlab.parts.memory.detailed import DetailedMemory

_MOST_DRIFT = 0.05
_MOST_EPOCHS = 10**5  # of the similarity, which has long been known by then


class Findings(NamedTuple):
    """One run's measures."""

    figures: dict[str, float]
    programs: dict[str, dict[str, float]]
    span: Reading
    similarities: list[tuple[int, float]]


def attach(run: Run) -> Callable[[], Findings]:
    """Teach the threads the workload's operations, and give a technique its policy."""
    workload, scheduler = cast(SuperFunctions, run.scenario.workload), run.scenario.scheduler
    mix, threads, config = workload._mix, run.threads, run.machine._memory
    if config and config.kind == "analytic":
        problem = "analytic memory gives each thread its own copy of the code that SuperFunctions share."
        raise ConfigError("machine.memory.kind", f'{problem} Use "detailed".')
    if isinstance(scheduler, Technique) and run.scenario.placement:
        raise ConfigError("placement", f"{scheduler.kind} places the threads itself. Remove this table, or use cfs.")
    functions = Functions(mix, run.machine.cores, run.machine.frequency, run.events)
    interrupts = Interrupts(threads, functions, run.streams)
    policy: Policy | None = None
    if isinstance(scheduler, Technique):
        counts = {mix.applications[name]: count for name, count in workload._threads().items()}
        facilities = Facilities(functions, counts, interrupts.charge, cast("DetailedMemory | None", run.memory))
        policy = interrupts.policy = scheduler._policy(threads.dispatcher, facilities)
        threads.dispatcher.follow(policy)
    execution = Execution(threads, functions, interrupts, policy)
    interrupts.start_unasked(mix)

    meter = Meter(workload, threads, (functions, execution, interrupts), run.memory, config)
    readings = [] if workload.warm_up else [meter.read(0)]
    run.env.process(_reading(run, workload, meter, readings))
    run.env.process(_ending_epochs(run, int(workload.epoch), meter))

    def gather() -> Findings:
        now = int(run.env.now)
        if not now % workload.epoch:  # the end of the run comes before the epoch's
            meter.end_epoch(now)
        first, last = readings[0], meter.read(now)
        span = last.since(first)
        rates = [
            ratio(half.instructions.sum(), half.time) for half in (readings[-1].since(first), last.since(readings[-1]))
        ]
        figures = meter.figures(span) | {"drift": ratio(rates[1], rates[0]) - 1} | (policy.figures() if policy else {})
        return Findings(figures, meter.programs(span), span, meter.similarities())

    return gather


def _reading(run: Run, workload: SuperFunctions, meter: Meter, readings: list[Reading]) -> Process:
    """Read the counters when the warm-up ends, and halfway through the rest of a fixed duration."""
    for delay in (int(workload.warm_up), ((workload.duration or 0) - workload.warm_up) // 2):
        if delay:
            yield Alarm(run.env, delay, CONTROLLER_RANK)
            readings.append(meter.read(int(run.env.now)))


def _ending_epochs(run: Run, epoch: int, meter: Meter) -> Process:
    for _ in range(_MOST_EPOCHS):
        yield Alarm(run.env, epoch, CONTROLLER_RANK)
        meter.end_epoch(int(run.env.now))


def _means(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return each key's mean over the replications, with its interval."""
    means = {key: intervals.mean([row[key] for row in rows]) for key in rows[0]}
    return {name: value[()] for key, mean in means.items() for name, value in columns(key, mean).items()}


def summarise(plan: Plan, runs: Runs) -> dict[str, Any]:
    """Return the measures."""
    return _means([run.findings["superfunctions"].figures for run in runs.noisy])


def _types(workload: SuperFunctions, found: list[Findings]) -> pd.DataFrame:
    routines = workload._mix.routines
    names = {
        "name": [routine.name for routine in routines],
        "category": [CATEGORIES[routine.category] for routine in routines],
        "type": [f"{routine.type:#018x}" for routine in routines],
    }
    spans = [each.span for each in found]
    counts = [
        {
            "share": span.instructions / (span.instructions.sum() or np.nan),
            "started": span.started,
            "time_ns": span.time_ns,
        }
        for span in spans
    ]
    return pd.DataFrame(names | _means(counts)).sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _warnings(plan: Plan, workload: SuperFunctions, summary: dict[str, Any]) -> list[str]:
    scheduler, config, found = plan.scenario.scheduler, plan.scenario._machine._memory, []
    if workload.stand_in:
        found.append(
            f"{workload.stand_in} is a stand-in, built from a paper's description and not from the real program."
        )
    if abs(summary["drift"]) > _MOST_DRIFT:
        found.append(
            f"Throughput changed by {format_percent(summary['drift'])} between the halves of the measured time, so the "
            "run is not steady. Lengthen workload.warm_up and workload.duration."
        )
    if not isinstance(scheduler, Technique):
        return found
    if config is None or not config.path("instructions"):
        found.append(
            f"{scheduler.kind} is built around instruction caches, and this machine has none. "
            "Add one to [machine.memory.caches]."
        )
    elif isinstance(scheduler, Slicc) and config.sample > 1:
        found.append("slicc decides on single misses, which sampling thins out. Set machine.memory.sample = 1.")
    if (epoch := getattr(scheduler, "epoch", 0)) > workload.warm_up:
        found.append(
            f"{scheduler.kind} gives out no cores in its first epoch of {exact_time(epoch)}, and the measures include "
            "time from it. Give a workload.warm_up of two epochs or more."
        )
    return found


def describe(plan: Plan, runs: Runs) -> Section:
    """Return the tables of types, programs and epochs."""
    workload, summary = cast(SuperFunctions, plan.scenario.workload), summarise(plan, runs)
    found: list[Findings] = [run.findings["superfunctions"] for run in runs.noisy]
    types = _types(workload, found)
    applications = pd.DataFrame(
        {"program": name, "threads": count} | _means([each.programs[name] for each in found])
        for name, count in workload._threads().items()
    )
    epochs = pd.DataFrame(found[0].similarities, columns=["end_ns", "similarity"])
    share = Axis("share of the instructions", "percent")
    charts: dict[str, Chart] = {"superfunctions": bars(types, "name", "share", "Instructions by type", share)}
    if len(epochs) > 1:
        gate = getattr(plan.scenario.scheduler, "gate", SchedTask().gate)
        series = [
            Series("similarity", epochs["end_ns"], epochs["similarity"], "marked"),
            Series("SchedTask's gate", epochs["end_ns"], [gate] * len(epochs), "reference"),
        ]
        axes = Axis("end of the epoch", "time"), Axis("cosine with the epoch before")
        charts["epochs"] = Curves("Similarity of the epochs in the first run", *axes, series)
    headline = (
        f"Under {plan.scenario.scheduler.kind or 'this scheduler'} the workload completes "
        f"{summary['events_per_second']:,.0f} events a second, and the cores are idle "
        f"{format_percent(summary['idle_share'])} of the time."
    )
    return Section(
        {"superfunctions": types, "applications": applications, "epochs": epochs},
        charts,
        _warnings(plan, workload, summary),
        headline,
        fractions=["drift", *(key for key in summary if key.startswith(("icache", "dcache", "itlb", "dtlb")))],
        details=["epochs", "threads", "programs", "thread_caches", "evictions"],
        leads=True,
    )
