"""Run a scenario's SimPy processes to the end, and gather what they did."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import simpy

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_THREADS, MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.base.units import exact_time, format_time
from jitterlab.engine import ledger
from jitterlab.engine.clock import END_RANK, SCHEDULER_RANK, Alarm, Process
from jitterlab.engine.events import Events
from jitterlab.engine.task import Task
from jitterlab.engine.threads import Threads
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation.composition import compose
from jitterlab.simulation.features import Run, features_of
from jitterlab.simulation.outcome import Outcome
from jitterlab.workloads.context import Context
from jitterlab.workloads.ops import Thread

if TYPE_CHECKING:
    from jitterlab.engine.paced_core import PacedCore
    from jitterlab.simulation.scenario import Scenario

_PATIENCE_NS = 10 * 10**9
_REPORTS, _SHORTEST_REPORT_NS = 1000, 100_000


class Progress(NamedTuple):
    """For a run with caches, which is slow: about how long it lasts without stalls, and who hears what part is done."""

    time_ns: int
    report: Callable[[float], None]


def run_events(
    scenario: "Scenario",
    noise: NoiseModel,
    streams: Streams,
    *,
    ideal: bool = False,
    events: Events | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Run one replication. The `ideal` run leaves out the background threads."""
    run = compose(scenario, noise, streams, events or Events(), ideal)
    env, threads, cores = run.env, run.threads, run.cores
    gatherers = {name: feature.attach(run) for name, feature in features_of(scenario).items()}
    _start_workload(scenario, threads, streams, lambda: int(env.now))

    duration = scenario.workload.duration
    if duration is None:
        env.process(_watch_for_starvation(env, threads.tasks))
    if progress is not None:
        env.process(_reporting(run, progress))
    with _rare_garbage_collection():
        env.run(threads.finished if duration is None else threads.finished | Alarm(env, int(duration), END_RANK))
    if duration is not None and env.now < duration:
        problem = f"{exact_time(duration)} outlasts the threads, which end at {format_time(env.now)}."
        raise ConfigError("workload.duration", f"{problem} Shorten or remove it.")

    for core in cores:
        core.book(int(env.now))
    books = np.array([core.ledger for core in cores], np.int64)
    cpu: Counter[str] = Counter()
    for task in threads.tasks:
        cpu[task.name] += task.cpu_ns
    work = sum(task.work_ns for task in threads.tasks if not task.background)
    if (factor := run.machine._work_factor) != 1:
        work = round(work / factor)  # as the workload states it, so that a faster clock gets more done
    stolen = books[:, ledger.FIRST_SOURCE :].sum(axis=0, dtype=float)
    findings = {name: gather() for name, gather in gatherers.items()}
    findings["task_keys"] = {
        key for task in threads.tasks for key in ("nice", "priority", "time_slice") if getattr(task, key)
    }
    had_background = any(task.background for task in threads.tasks)
    return Outcome(int(env.now), stolen, work, books, cpu, findings, had_background, threads.operations)


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """With many cores, alarms outlive Python's young collections and set off full ones, which find nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 1_000_000) if usual[0] else 0, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _start_workload(scenario: "Scenario", threads: Threads, streams: Streams, clock: Callable[[], int]) -> None:
    workload = scenario.workload
    first = list(islice(workload.start(scenario.cores), MAX_THREADS + 1))  # the one too many is refused by name
    for thread in first:
        if not isinstance(thread, Thread):
            raise ConfigError("workload", f"start() gave {shown(thread)}. Give ops.Thread objects.")
    for index, (thread, node) in enumerate(zip(first, threads.nodes.deal(first), strict=True)):
        threads.start(thread, Context(thread.name, index, workload._owner(thread, index), streams, clock), node=node)
    if all(task.background for task in threads.tasks):
        raise ConfigError("workload", "there is no thread to measure. Start one that is not background.")


def _reporting(run: Run, progress: Progress) -> Process:
    env, cores = run.env, cast("list[PacedCore]", run.cores)
    while env.now < MAX_TIME_NS:
        yield Alarm(env, max(max(progress.time_ns, int(env.now)) // _REPORTS, _SHORTEST_REPORT_NS), END_RANK)
        done = env.now if run.scenario.workload.duration else max(core.work_ns for core in cores)
        progress.report(min(done / progress.time_ns, 1))


def _watch_for_starvation(env: simpy.Environment, tasks: list[Task]) -> Process:
    """End in an error a run in which the scheduler lets no foreground thread advance."""
    seen, patience = -1, _PATIENCE_NS
    while env.now < MAX_TIME_NS:
        yield Alarm(env, patience, SCHEDULER_RANK)
        foreground = [task for task in tasks if not task.background and not task.ended]
        progress = sum(task.cpu_ns for task in foreground)
        queued = [task for task in foreground if task.queued]
        running_or_asleep = any(not task.queued and (not task.blocked or task.asleep) for task in foreground)
        if queued and not running_or_asleep and progress == seen:
            raise InputError(
                f"Thread {queued[0].name!r} can run, but has had no core for {format_time(patience)}. Lower the "
                "priority of the background tasks, or make your scheduler wake a core when it takes a task."
            )
        seen = progress
        patience = patience if queued else 2 * patience
    raise InputError("The run has passed the limit of 36 years of simulated time. Check the workload's units.")
