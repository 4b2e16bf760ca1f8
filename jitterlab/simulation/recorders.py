"""Listen to a run and keep its spans, in bounded memory."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TIME_NS, MAX_TIMELINE_SPANS
from jitterlab.engine.clock import END_RANK, PAUSE_RANK, Alarm
from jitterlab.engine.events import Occupied, SpeedChanged
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation.spans import CLOCK, NO_TASK, SPAN, Rows, Spans, clipped, clocks_since, joined

_CHUNK = 2048  # events that are packed into an array at once
_FIRST_EVENTS, _FIRST_EVENTS_A_CORE = 10_000, 40
_LATEST_SPANS = 500_000


def require_room(spans: float) -> None:
    """Refuse a timeline that is too large to keep or to open."""
    if spans > MAX_TIMELINE_SPANS:
        raise InputError(
            f"The timeline would hold more than the limit of {MAX_TIMELINE_SPANS:,} spans. "
            "Choose a shorter window, or trace a shorter run, as with --set workload.phases=100."
        )


class Recorder:
    """Keeps the spans of some `cores` from `start` to `end`. They are in `spans` once that time or the run is over."""

    def __init__(self, start: int = 0, end: int = MAX_TIME_NS, cores: Sequence[int] | None = None) -> None:
        self.spans: Spans | None = None
        self._start, self._end, self._chosen = start, end, cores
        self._heard: list[Occupied] = []
        self._changes: list[tuple[int, int, float]] = []
        self._clock: list[float] = []  # of each core, once it listens
        self._rows: list[Rows] = []
        self._clocks: list[Rows] = []
        self._events = self._kept = 0
        self._numbers: dict[str | None, int] = defaultdict(count(NO_TASK + 1).__next__, {None: NO_TASK})

    def attach(self, run: Simulator) -> None:
        """Listen, but no longer than need be. A span is announced when it is over, so none is missed."""
        self._run, self._cores = run, self._chosen or range(len(run.cores))
        if self._start:
            Alarm(run.env, self._start, END_RANK).callbacks.append(self._open)
        else:
            self._open()
        self._close_at(self._end)
        run.at_end.append(self._close)

    def so_far(self) -> Spans:
        """Return the spans up to now, with those that are still going on."""
        run, going_on = self._run, list[Occupied]()
        start = min(self._start, run.now)
        self._pack()
        chunks = [*self._rows]
        for core in self._cores:
            run.cores[core].current_ledger(going_on.append)
            if len(going_on) >= _CHUNK:  # an idle core may have all of its detours to tell
                chunks.append(self._packed(going_on))
                going_on.clear()
                require_room(sum(map(len, chunks)))
        rows = joined(np.concatenate([*chunks, self._packed(going_on)]))
        present = np.array([(core, run.now, run.cores[core].clock) for core in self._cores], CLOCK)
        clocks = clocks_since(np.concatenate([*self._clocks, present]), start)
        return Spans(start, run.now, self._cores, rows, clocks, run.accounts, [*self._numbers], run.board.frequency)

    def _open(self, _: object = None) -> None:
        run = self._run
        self._clock = [core.clock for core in run.cores]
        self._changes += [(core, run.now, clock) for core, clock in enumerate(self._clock)]
        run.listen(Occupied, self._occupied)
        run.listen(SpeedChanged, self._speed_changed)

    def _close_at(self, time: int) -> None:
        Alarm(self._run.env, time - self._run.now, PAUSE_RANK).callbacks.append(self._close)

    def _close(self, _: object = None) -> None:
        if self.spans is None:
            self.spans = self.so_far()
            if self._clock:
                self._run.events.listeners(Occupied).remove(self._occupied)
                self._run.events.listeners(SpeedChanged).remove(self._speed_changed)
            self._rows, self._clocks = [], []
            del self._run  # whose caches may be large

    def _occupied(self, event: Occupied) -> None:
        heard = self._heard
        heard.append(event)
        if len(heard) >= _CHUNK:
            self._pack()

    def _speed_changed(self, event: SpeedChanged) -> None:
        if event.clock != self._clock[event.core]:
            self._clock[event.core] = event.clock
            self._changes.append((event.core, event.time, event.clock))
            if len(self._changes) >= _CHUNK:
                self._pack()

    def _packed(self, events: list[Occupied]) -> Rows:
        rows = np.zeros(len(events), SPAN)
        if events:
            rows["core"], rows["account"], tasks, rows["start"], rows["end"] = zip(*events, strict=True)
            rows["task"] = [*map(self._numbers.__getitem__, tasks)]
        return joined(clipped(self._of_chosen_cores(rows), self._start, self._end))

    def _of_chosen_cores(self, rows: Rows) -> Rows:
        return rows if self._chosen is None else rows[np.isin(rows["core"], self._chosen)]

    def _pack(self) -> None:
        rows, clocks = self._packed(self._heard), self._of_chosen_cores(np.array(self._changes, CLOCK))
        self._rows.append(rows)
        self._clocks.append(clocks)
        self._events += len(self._heard) + len(self._changes)
        self._kept += len(rows) + len(clocks)
        self._heard, self._changes = [], []
        self._stay_bounded()

    def _stay_bounded(self) -> None:
        require_room(self._kept)


class FirstSpans(Recorder):
    """Stops as soon as it has enough for a picture, so that it costs a long run nothing."""

    def attach(self, run: Simulator) -> None:
        self._budget = max(_FIRST_EVENTS, _FIRST_EVENTS_A_CORE * len(run.cores))
        if rate_hz := run.noise.rate_hz * len(run.cores):  # idle cores announce their detours late, and all at once
            self._end = min(self._start + int(self._budget / rate_hz * 1e9) + 1, self._end)
        super().attach(run)

    def _stay_bounded(self) -> None:
        if self._events >= self._budget:
            self._close_at(self._run.now)


class LatestSpans(Recorder):
    """Forgets the older half of its spans whenever it has too many."""

    def _stay_bounded(self) -> None:
        if self._kept > _LATEST_SPANS:
            rows, clocks = np.concatenate(self._rows), np.concatenate(self._clocks)
            self._start = int(np.median(np.r_[rows["end"], clocks["time"]]))
            rows, clocks = clipped(rows, self._start, self._end), clocks_since(clocks, self._start)
            self._rows, self._clocks, self._kept = [rows], [clocks], len(rows) + len(clocks)


class Digest:
    """Sums up all of a run's spans in one number, which tells within one process whether two runs were the same."""

    def __init__(self) -> None:
        self.value = 0

    def attach(self, run: Simulator) -> None:
        """Listen."""
        run.listen(Occupied, self._add)
        run.listen(SpeedChanged, self._add)

    def _add(self, event: object) -> None:
        self.value = hash((self.value, event))
