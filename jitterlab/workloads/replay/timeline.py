"""When each thread of a replay is where, if each has a core, an instruction takes a tick and no lock is ever held."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.sync.program import INSTRUCTIONS_A_NS
from jitterlab.workloads import ops
from jitterlab.workloads.replay.steps import Create, Enter, Follow, Join, Meet, Round, Step, ThreadScript

Integers = NDArray[np.int64]


class Timeline:
    """A thread's time is its count of instructions, and its lag: what it has waited before them."""

    def __init__(self, scripts: list[ThreadScript]) -> None:
        self._scripts = scripts
        self._times: dict[Hashable, int] = {}  # of rows, rounds, and threads' starts and ends
        self._arrivals: defaultdict[Round, list[int]] = defaultdict(list)
        self._waiting: defaultdict[Hashable, list[Iterator[Hashable]]] = defaultdict(list)
        self._lags = {script.number: [(0, 0)] for script in scripts}
        self._ready = [self._walk(place, script) for place, script in enumerate(scripts)]
        while self._ready:
            walk = self._ready.pop()
            if (awaited := next(walk, None)) is not None:
                self._waiting[awaited].append(walk)

    def _happens(self, event: Hashable, time: int) -> None:
        self._times[event] = time
        self._ready += self._waiting.pop(event, ())

    def _walk(self, place: int, script: ThreadScript) -> Iterator[Hashable]:
        """Yield each event that it must wait for."""
        lags, count, lag = self._lags[script.number], 0, 0

        def wait(*events: Hashable) -> Iterator[Hashable]:
            nonlocal lag
            for event in events:
                if event not in self._times:
                    yield event
                lag = max(lag, self._times[event] - count)
            lags.append((count, lag))

        if script.creator is not None:
            yield from wait(("start", place))
        for step in script.steps:
            if isinstance(step, int):
                count += step
            elif isinstance(step, Enter):
                self._happens(step.row, count + lag)
            elif isinstance(step, Follow):
                yield from wait(*step.calls)
            elif isinstance(step, Meet):
                (arrivals := self._arrivals[step.round]).append(count + lag)
                if len(arrivals) == len(step.round.parties):
                    self._happens(step.round, max(self._arrivals.pop(step.round)))
                yield from wait(*[step.round] * step.waits)
            elif isinstance(step, Create):
                self._happens(("start", step.thread), count + lag)
            elif isinstance(step, Join):
                yield from wait(("end", step.thread))
            elif isinstance(step, ops.Sleep):
                lag += step.time_ns * INSTRUCTIONS_A_NS
                yield from wait()
        self._happens(("end", place), count + lag)

    def times(self, thread: int, counts: Integers) -> Integers:
        """Return when a thread goes on after each of these counts of its instructions."""
        reached, lags = np.array(self._lags[thread]).T
        return np.asarray(counts + lags[np.searchsorted(reached, counts, side="right") - 1])

    def first(self, instructions: int) -> list[ThreadScript]:
        """Return the scripts up to the time at which the threads have run so many instructions in all."""
        anchors = [np.array(self._lags[script.number]).T for script in self._scripts]
        lengths = [
            np.diff(reached, append=script.work) for script, (reached, _) in zip(self._scripts, anchors, strict=True)
        ]
        starts, spans = np.hstack(anchors).sum(axis=0), np.concatenate(lengths)
        if spans.sum() <= instructions:
            return self._scripts
        end = bisect_left(
            range((starts + spans).max()), instructions, key=lambda time: (time - starts).clip(0, spans).sum()
        )
        return [script._replace(steps=[*self._steps_until(script, end)]) for script in self._scripts]

    def _steps_until(self, script: ThreadScript, end: int) -> Iterator[Step]:
        lags, count = (lag for _, lag in self._lags[script.number][script.creator is not None :]), 0
        if (lag := next(lags)) > end:
            return
        for step in script.steps:
            if isinstance(step, int):
                if amount := min(step, end - lag - count):
                    yield amount
                count += step
            elif isinstance(step, Follow | Meet | Join | ops.Sleep):
                lag = next(lags)
            if count + lag > end:
                return
            if not isinstance(step, int):
                yield step

    def turns(self, totals: Mapping[int, int], longest: int) -> Integers:
        """Return in order of time rows of a thread's position in `totals`, and its instructions at a turn's end.

        A turn ends at each multiple of `longest`, and wherever its thread may wait.
        """
        turns = []
        for position, (thread, total) in enumerate(totals.items()):
            waits = np.array(self._lags[thread])[:, 0]
            begins = np.union1d(np.arange(0, total, longest), waits[waits < total])
            columns = (self.times(thread, begins), np.full(len(begins), position), np.append(begins, total)[1:])
            turns.append(np.column_stack(columns))
        table = np.concatenate(turns)
        return table[np.argsort(table[:, 0], kind="stable"), 1:]
