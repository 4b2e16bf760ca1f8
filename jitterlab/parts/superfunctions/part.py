"""Run a workload's SuperFunctions, under any scheduler, and report their measures."""

from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from jitterlab.base.intervals import means
from jitterlab.base.kinds import register
from jitterlab.base.units import format_percent
from jitterlab.display.bars import bars
from jitterlab.display.charts import Axis, Chart, Curves, Series
from jitterlab.engine.board import Board
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, Process
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.allocation import USUAL_GATE
from jitterlab.parts.superfunctions.devices import Devices
from jitterlab.parts.superfunctions.execution import Execution
from jitterlab.parts.superfunctions.functions import Functions
from jitterlab.parts.superfunctions.interrupts import Interrupts
from jitterlab.parts.superfunctions.meter import Meter, Reading, ratio
from jitterlab.workloads.superfunctions.types import CATEGORIES
from jitterlab.workloads.superfunctions.workload import SuperFunctions

_MOST_DRIFT = 0.05
LEAST_FAIRNESS = 0.9  # among copies of one recording, which in a long run all get as far
_MOST_EPOCHS = 10**5  # of the similarity, which has long been known by then


class Findings(NamedTuple):
    """One run's measures."""

    figures: dict[str, float]
    programs: dict[str, dict[str, float]]
    span: Reading
    similarities: list[tuple[int, float]]


@register("superfunctions")
class SuperFunctionsPart(Part):
    """Carries out and measures the SuperFunctions of a workload that has them. That workload brings it.

    In a run, its `functions` has the routines and their counters.
    """

    exclusive_role = "set of SuperFunctions"
    in_ideal_run = True
    varies_pace = False

    def check_board(self, board: Board) -> None:
        if not isinstance(board.workload, SuperFunctions):
            raise board.conflict(self, "workload.kind", "this workload has no SuperFunctions. Remove the part.")
        if (memory := board.find(Memory)) and memory.kind == "analytic":
            problem = "analytic memory gives each thread its own copy of the code that SuperFunctions share."
            raise board.conflict("machine.memory.kind", "workload.kind", f'{problem} Use "detailed".')
        guests = board.workload._mix.guests.values()
        if board.cores_per_node < board.cores and any(len(guest.script.threads) > 1 for guest in guests):
            problem = "a recorded system's threads share one kernel, and would be dealt to several nodes."
            raise board.conflict("cluster.cores_per_node", "workload.kind", f"{problem} Give a [machine].")

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        return Cost(events=cast(SuperFunctions, board.workload)._looped_stints(board.cores))

    def reads_key(self, key: str) -> bool:
        return key == "frequency"

    def attach(self, run: Run) -> None:
        workload, memory = cast(SuperFunctions, run.board.workload), run.part(Memory)
        self.functions = functions = Functions(run, workload)  # first, since the scheduler may attach only now
        scheduler = cast(Scheduler, run.part(Scheduler))
        interrupts = Interrupts(run, functions, scheduler)
        devices = Devices(run, functions, interrupts)
        execution = Execution(run, functions, devices, scheduler)
        devices.start_unasked(workload._mix)
        if workload._replay:
            from jitterlab.parts.superfunctions.replay import Replay  # which loads the core's kernels

            Replay(run, workload, (functions, execution, interrupts), scheduler)

        self.meter = meter = Meter(workload, run, (functions, execution, interrupts), memory)
        self.readings = [] if workload.warm_up else [meter.read(0)]
        run.env.process(_reading(run, workload, meter, self.readings))
        run.env.process(_ending_epochs(run, int(workload.epoch), meter))

    def end_run(self, run: Run) -> Findings:
        meter, readings = self.meter, self.readings
        if not run.now % cast(SuperFunctions, run.board.workload).epoch:  # the end of the run comes before the epoch's
            meter.end_epoch(run.now)
        first, last = readings[0], meter.read(run.now)
        span = last.since(first)
        rates = [
            ratio(half.instructions.sum(), half.time) for half in (readings[-1].since(first), last.since(readings[-1]))
        ]
        figures = meter.figures(span) | {"drift": ratio(rates[1], rates[0]) - 1}
        return Findings(figures, meter.programs(span), span, meter.similarities())

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return means([found.figures for found in runs.findings])

    def report_section(self, runs: Runs) -> Section:
        return _describe(runs, self.report_summary(runs))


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
            "instructions": span.instructions,
            "time_ns": span.time_ns,
        }
        for span in spans
    ]
    return pd.DataFrame(names | means(counts)).sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _warnings(workload: SuperFunctions, summary: dict[str, Any], programs: pd.DataFrame) -> list[str]:
    found = [
        f"The copies of {name} did very different amounts of work (Jain's index is {index:.2f}). The run is short "
        "beside its phases, or the scheduler starves some, so its throughput may be far off. Lengthen it."
        for name, index in zip(programs["program"], programs["fairness"], strict=True)
        if name not in workload.programs and index < LEAST_FAIRNESS
    ]
    if abs(summary["drift"]) > _MOST_DRIFT:
        found.append(
            f"Throughput changed by {format_percent(summary['drift'])} between the halves of the measured time, so the "
            "run is not steady. Lengthen workload.warm_up and workload.duration."
        )
    return found


def _describe(runs: Runs, summary: dict[str, Any]) -> Section:
    """Return the tables of types, programs and epochs."""
    workload, scheduler = cast(SuperFunctions, runs.board.workload), cast(Scheduler, runs.board.find(Scheduler))
    found: list[Findings] = runs.findings
    types = _types(workload, found)
    applications = pd.DataFrame(
        {"program": name, "threads": count} | means([each.programs[name] for each in found])
        for name, count in workload._threads().items()
    )
    epochs = pd.DataFrame(found[0].similarities, columns=["end_ns", "similarity"])
    share = Axis("share of the instructions", "percent")
    charts: dict[str, Chart] = {"superfunctions": bars(types, "name", "share", "Instructions by type", share)}
    if len(epochs) > 1:
        gate = getattr(scheduler, "gate", USUAL_GATE)
        series = [
            Series("similarity", epochs["end_ns"], epochs["similarity"], "marked"),
            Series("SchedTask's gate", epochs["end_ns"], [gate] * len(epochs), "reference"),
        ]
        axes = Axis("end of the epoch", "time"), Axis("cosine with the epoch before")
        charts["epochs"] = Curves("Similarity of the epochs in the first run", *axes, series)
    headline = (
        f"Under {scheduler.kind or 'this scheduler'} the workload completes "
        f"{summary['events_per_second']:,.0f} events a second, and the cores are idle "
        f"{format_percent(summary['idle_share'])} of the time."
    )
    return Section(
        {"superfunctions": types, "applications": applications, "epochs": epochs},
        charts,
        _warnings(workload, summary, applications),
        headline,
        fractions=["drift", *(key for key in summary if key.startswith(("icache", "dcache", "itlb", "dtlb")))],
        details=["epochs", "threads", "programs", "thread_caches", "evictions"],
        hidden=["type"],
        leads=True,
    )
