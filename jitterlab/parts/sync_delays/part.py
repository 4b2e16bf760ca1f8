"""The synchronisation delays that a stand-in's threads bore, to set beside a real program's."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.kinds import register
from jitterlab.engine.events import Delaying
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.recordings.sync.kinds import SYNC_KINDS

Borne = dict[str, list[int]]  # lengths by kind, before detours stretched them


def _by_kind(runs: Runs) -> pd.DataFrame:
    found: list[Borne] = runs.findings
    figures = {
        column: [np.mean([measure(borne[kind]) for borne in found]) for kind in SYNC_KINDS]
        for column, measure in (("events", len), ("total_ns", sum))
    }
    return pd.DataFrame({"type": SYNC_KINDS} | figures)


@register("sync-delays")
class SyncDelayLog(Part):
    """Keeps each delay that a synchronisation call bore. A stand-in brings it."""

    exclusive_role = "log of synchronisation delays"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    def attach(self, run: Run) -> None:
        self.borne: Borne = {kind: [] for kind in SYNC_KINDS}
        by_source, running = [self.borne.get(cause) for cause in run.noise.causes], run.system.running

        def note(event: Delaying) -> None:
            if event.entering and (lengths := by_source[event.source]) is not None and (task := running[event.core]):
                lengths.append(task.left)

        run.listen(Delaying, note)

    def end_run(self, run: Run) -> Borne:
        return self.borne

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        table = _by_kind(runs)
        totals = {f"sync_{kind.replace('-', '_')}_ns": total for kind, total in table[["type", "total_ns"]].to_numpy()}
        return {"sync_events": table["events"].sum(), "sync_total_ns": table["total_ns"].sum()} | totals

    def report_section(self, runs: Runs) -> Section:
        rows = [
            (number, kind, length)
            for number, borne in zip(runs.numbers, runs.findings, strict=True)
            for kind, lengths in borne.items()
            for length in lengths
        ]
        if not rows:
            return Section()
        delays = pd.DataFrame(rows, columns=["replication", "type", "duration_ns"])
        return Section({"sync": _by_kind(runs), "sync_delays": delays}, details=["sync_delays"])
