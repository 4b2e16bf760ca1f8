"""The synchronisation delays that a stand-in's threads bore, to set beside a real program's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.engine.events import Delaying
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.simulation.features import Run, Section
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan

Borne = dict[str, list[int]]  # lengths by kind, before detours stretched them


def attach(run: Run) -> Callable[[], Borne]:
    borne: Borne = {kind: [] for kind in SYNC_KINDS}
    by_source, running = [borne.get(cause) for cause in run.noise.causes], run.threads.dispatcher.running

    def note(event: Delaying) -> None:
        if event.entering and (lengths := by_source[event.source]) is not None and (task := running[event.core]):
            lengths.append(task.left)

    run.events.listeners(Delaying).append(note)
    return lambda: borne


def _by_kind(runs: Runs) -> pd.DataFrame:
    found: list[Borne] = [run.findings["sync_delays"] for run in runs.noisy]
    figures = {
        column: [np.mean([measure(borne[kind]) for borne in found]) for kind in SYNC_KINDS]
        for column, measure in (("events", len), ("total_ns", sum))
    }
    return pd.DataFrame({"type": SYNC_KINDS} | figures)


def summarise(plan: Plan, runs: Runs) -> dict[str, Any]:
    table = _by_kind(runs)
    totals = {f"sync_{kind.replace('-', '_')}_ns": total for kind, total in table[["type", "total_ns"]].to_numpy()}
    return {"sync_events": table["events"].sum(), "sync_total_ns": table["total_ns"].sum()} | totals


def describe(plan: Plan, runs: Runs) -> Section:
    rows = [
        (number, kind, length)
        for number, run in zip(runs.numbers, runs.noisy, strict=True)
        for kind, lengths in run.findings["sync_delays"].items()
        for length in lengths
    ]
    if not rows:
        return Section()
    delays = pd.DataFrame(rows, columns=["replication", "type", "duration_ns"])
    return Section({"sync": _by_kind(runs), "sync_delays": delays}, details=["sync_delays"])
