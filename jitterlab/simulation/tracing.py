"""Record one run of the event engine as a Perfetto trace."""

from collections.abc import Iterator, Sequence

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TIMELINE_SPANS
from jitterlab.display.perfetto import Span, write_trace
from jitterlab.engine import ledger
from jitterlab.engine.events import Occupied, Waited
from jitterlab.engine.run import Run


def require_room(spans: float) -> None:
    """Refuse a timeline that is too large to keep or to open."""
    if spans > MAX_TIMELINE_SPANS:
        raise InputError(
            f"The timeline would hold more than the limit of {MAX_TIMELINE_SPANS:,} spans. "
            "Trace a shorter run, as with --set workload.phases=100."
        )


class Tracer:
    """Listens to a run. Each core is a track of threads, detours, and the waits that left it idle."""

    def __init__(self, cores: int, sources: Sequence[str]) -> None:
        self._accounts = ledger.account_names(sources)
        self._busy: list[list[Occupied]] = [[] for _ in range(cores)]
        self._waits: list[dict[int, Waited]] = [{} for _ in range(cores)]  # by start
        self._spans = 0

    def attach(self, run: Run) -> None:
        """Listen."""
        run.listen(Occupied, self._occupied)
        run.listen(Waited, self._waited)

    def _occupied(self, event: Occupied) -> None:
        spans = self._busy[event.core]
        last = spans[-1] if spans else None
        if last and (last.end, last.account, last.task) == (event.start, event.account, event.task):
            spans[-1] = last._replace(end=event.end)
        else:
            spans.append(event)
            self._count()

    def _waited(self, event: Waited) -> None:
        if event.end > event.start:
            self._waits[event.core][event.start] = event
            self._count()

    def _count(self) -> None:
        self._spans += 1
        require_room(self._spans)

    def _name(self, event: Occupied) -> tuple[str, str]:
        account = self._accounts[event.account]
        if event.account >= ledger.FIRST_SOURCE:
            return account, "detour" if event.task is None else "delay"
        if event.account == ledger.SPIN:
            return f"{event.task} spins", "wait"
        if event.account == ledger.STALL:
            return f"{event.task} stalls", account
        return event.task or account, "thread" if event.account == ledger.WORK else account

    def _track(self, core: int, runtime: int) -> Iterator[Span]:
        waits = sorted(self._waits[core].values(), key=lambda wait: -wait.start)
        idle_from, wait = 0, None
        for event in (*self._busy[core], None):
            idle_until = event.start if event else runtime
            while waits and waits[-1].start <= idle_from:
                wait = waits.pop()
            if wait and (end := min(wait.end, idle_until)) > idle_from:
                yield Span(core, f"{wait.task} waits for {wait.reason}", "wait", idle_from, end - idle_from)
            if event:
                yield Span(core, *self._name(event), event.start, event.end - event.start)
                idle_from = event.end

    def write(self, path: files.PathLike, runtime: int) -> None:
        """Write the trace."""
        cores = range(len(self._busy))
        spans = (span for core in cores for span in self._track(core, runtime))
        write_trace(path, "jitterlab", {core: f"core {core}" for core in cores}, spans)
