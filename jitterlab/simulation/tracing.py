"""Record one run of the event engine as a Perfetto trace."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from jitterlab.base import files
from jitterlab.display.perfetto import Sample, Span, write_trace
from jitterlab.engine import ledger
from jitterlab.engine.events import Waited
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation.recorders import Recorder
from jitterlab.simulation.spans import Spans


class Tracer(Recorder):
    """Each core is a track of threads, detours, and the waits that left it idle, with its frequency if that varies."""

    def attach(self, run: Simulator) -> None:
        super().attach(run)
        self._waits: defaultdict[int, dict[int, Waited]] = defaultdict(dict)  # by core and start
        run.listen(Waited, self._waited)

    def _waited(self, event: Waited) -> None:
        if event.end > event.start:
            self._waits[event.core][event.start] = event
            self._kept += 1

    def _track(self, spans: Spans, core: int) -> Iterator[Span]:
        waits = sorted(self._waits[core].values(), key=lambda wait: -wait.start)
        first, last = np.searchsorted(spans.rows["core"], [core, core + 1])
        idle_from, wait = 0, None
        for _, account, task, start, end in [*spans.rows[first:last].tolist(), (core, 0, 0, spans.end, spans.end)]:
            while waits and waits[-1].start <= idle_from:
                wait = waits.pop()
            if wait and (until := min(wait.end, start)) > idle_from:
                yield Span(core, f"{wait.task} waits for {wait.reason}", "wait", idle_from, until - idle_from)
            if end > start:
                yield Span(core, *_name(account, spans.accounts[account], spans.tasks[task]), start, end - start)
            idle_from = end

    def write(self, path: files.PathLike) -> None:
        """Write the trace, once the run is over."""
        spans = self.spans
        assert spans is not None
        clocks = spans.clocks.tolist() if (spans.clocks["clock"] != 1).any() else []
        write_trace(
            path,
            "jitterlab",
            {core: f"core {core}" for core in spans.cores},
            (span for core in spans.cores for span in self._track(spans, core)),
            (
                Sample(f"core {core} frequency", "GHz", time, clock * spans.frequency / 1e9)
                for core, time, clock in clocks
            ),
        )


def _name(number: int, account: str, task: str | None) -> tuple[str, str]:
    """Return a span's name and category."""
    if number >= ledger.FIRST_SOURCE:
        return account, "detour" if task is None else "delay"
    if number == ledger.SPIN:
        return f"{task} spins", "wait"
    if number == ledger.STALL:
        return f"{task} stalls", account
    return task or account, "thread" if number == ledger.WORK else account
