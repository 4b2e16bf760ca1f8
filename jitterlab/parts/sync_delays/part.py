"""The synchronisation delays that a stand-in's threads bore, to set beside a real program's."""

from typing import Any, cast

import numpy as np
import pandas as pd

from jitterlab.base.kinds import register
from jitterlab.engine.events import Delaying
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.engine.task import KernelDelay, Task
from jitterlab.recordings.sync.kinds import SYNC_KINDS

Borne = dict[str, list[tuple[int, int]]]  # by kind, the time that each took without detours, and its stated length


def _by_kind(runs: Runs) -> pd.DataFrame:
    found: list[Borne] = runs.findings
    totals = [[np.reshape(borne[kind], (-1, 2)).sum(axis=0) for kind in SYNC_KINDS] for borne in found]
    events = [np.mean([len(borne[kind]) for borne in found]) for kind in SYNC_KINDS]
    taken, stated = np.mean(totals, axis=0).T
    return pd.DataFrame({"type": SYNC_KINDS, "events": events, "total_ns": taken, "stated_ns": stated})


def _length(task: Task, delay: KernelDelay) -> int:
    """A delay that the end of the run has cut counts the rest of its instructions as they were stated."""
    left = task.left if task.delay is delay and task.account == delay.account else 0
    return delay.time_ns(left) + round(delay.stated_ns * left / delay.work_ns)


@register("sync-delays")
class SyncDelayLog(Part):
    """Keeps each delay that a synchronisation call bore. A stand-in brings it."""

    exclusive_role = "log of synchronisation delays"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    def attach(self, run: Run) -> None:
        self.begun: dict[str, list[tuple[Task, KernelDelay]]] = {kind: [] for kind in SYNC_KINDS}
        by_source, running = [self.begun.get(cause) for cause in run.noise.causes], run.system.running

        def note(event: Delaying) -> None:
            if event.entering and (begun := by_source[event.source]) is not None and (task := running[event.core]):
                begun.append((task, cast(KernelDelay, task.delay)))

        run.listen(Delaying, note)

    def end_run(self, run: Run) -> Borne:
        return {kind: [(_length(*each), each[1].stated_ns) for each in begun] for kind, begun in self.begun.items()}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        table = _by_kind(runs)
        totals = {f"sync_{kind.replace('-', '_')}_ns": total for kind, total in table[["type", "total_ns"]].to_numpy()}
        return {f"sync_{column}": table[column].sum() for column in ("events", "total_ns", "stated_ns")} | totals

    def report_section(self, runs: Runs) -> Section:
        rows = [
            (number, kind, *length)
            for number, borne in zip(runs.numbers, runs.findings, strict=True)
            for kind, lengths in borne.items()
            for length in lengths
        ]
        if not rows:
            return Section()
        delays = pd.DataFrame(rows, columns=["replication", "type", "duration_ns", "stated_ns"])
        return Section({"sync": _by_kind(runs), "sync_delays": delays}, details=["sync_delays"])
