"""Run many replications, side by side where the engine releases the GIL."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitterlab.base.progress import progress
from jitterlab.base.threads import thread_map
from jitterlab.base.units import counted
from jitterlab.engine.report import Outcome
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation.plan import Plan

_WORTH_A_THREAD = 50_000  # steps; a shorter run is mostly Python


class Job(NamedTuple):
    """One run: a replication under the plan's own noise, a variant of it, or `plan.silence`."""

    replication: int
    noise: NoiseModel | None = None
    work_factor: float = 1.0
    detailed: bool = False  # keep the ledger and the sources' times, as runs under the plan's own noise do


def run_jobs(plan: Plan, jobs: Sequence[Job], label: str = "Simulating") -> list[Outcome]:
    """Return the jobs' outcomes in order."""
    workers = 1
    if plan.engine == "arrays" and plan.runner and plan.steps > _WORTH_A_THREAD:
        workers = min(plan.runner.side_by_side, len(jobs))
    abandoned, lock, done = threading.Event(), threading.Lock(), 0.0

    def run(job: Job, advance: Callable[[float], None]) -> Outcome:
        reported = 0.0

        def report(part: float) -> None:
            nonlocal done, reported
            if abandoned.is_set():
                raise KeyboardInterrupt
            with lock:
                done, reported = done + part - reported, part
                advance(done)

        outcome = plan.run(job.replication, noise=job.noise, report=report, work_factor=job.work_factor)
        report(1)
        return outcome if job.noise is None or job.detailed else outcome.brief()

    size = counted(plan.scenario.cores, "rank" if plan.scenario.cluster or plan.sized else "core")
    with progress(f"{label} {size}", len(jobs)) as advance, thread_map(workers) as mapper:
        try:
            return list(mapper(lambda job: run(job, advance), jobs))
        finally:
            abandoned.set()
