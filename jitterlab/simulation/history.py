"""A result's first replication over time: what was kept of it, and the rest by running it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.kinds import has_plug_in
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.base.units import format_time, parse_cpu_list, parse_option_time
from jitterlab.base.version import __version__
from jitterlab.display.charts import Chart
from jitterlab.display.layout import View
from jitterlab.display.result import Result
from jitterlab.engine.ledger import account_names
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation import report
from jitterlab.simulation.counters import IntervalCounters
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.recorders import Digest, FirstSpans, Recorder
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.spans import Spans, round_time

_USUAL_INTERVALS = 50
_ASK_BEFORE = "Ask for it before the run, with simulate's window= or interval=, or pause there with jl.start."


def parse_instant(name: str, value: object) -> int:
    """Read a time such as "5ms", or whole nanoseconds as a run and its tables give them."""
    is_whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    return int(parse_option_time(name, f"{value}ns" if is_whole else value))


def parse_interval(value: object) -> int:
    """Read the length of an interval."""
    if not (interval := parse_instant("interval", value)):
        raise InputError('interval: 0 is not allowed. Give a time such as "1ms".')
    return interval


class Window(NamedTuple):
    """A stretch of a run, on some of its cores. What is None is left to be chosen."""

    start: int | None = None
    end: int | None = None
    cores: Sequence[int] | None = None

    @classmethod
    def parse(cls, start: object, end: object, cores: object, count: int) -> "Window":
        """Read a user's window on a machine of `count` cores."""
        first, last = (None if at is None else parse_instant(key, at) for key, at in (("start", start), ("end", end)))
        if last is not None and last <= (first or 0):
            raise InputError(f"end: {shown(end)} is not after the window's start. Give a later time.")
        chosen = None if cores is None else parse_cpu_list(cores)
        if chosen and chosen[-1] >= count:
            raise InputError(f"cores: there is no core {chosen[-1]}. Give numbers from 0 to {count - 1}.")
        return cls(first, last, chosen)

    def recorder(self, usual_start: int) -> Recorder:
        """Return what records it."""
        if self.end is not None:
            return Recorder(self.start or 0, self.end, self.cores)
        return FirstSpans(usual_start if self.start is None else self.start, MAX_TIME_NS, self.cores)


@dataclass(eq=False)
class History:
    """Shows one run of `runtime` nanoseconds. What is not in `kept` or `counted` comes from running `scenario` again.

    Built-in parts repeat themselves if their `inputs` are the same. Any other run is repeated to its end, and counts
    only if it had the same `digest`.
    """

    scenario: Scenario | None
    cores: int
    runtime: int
    kept: Spans | None = None
    window: Window = field(default_factory=Window)  # that which is shown unless another is asked for
    counted: IntervalCounters | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    digest: int | None = None
    stolen: list[float] | None = None  # by source, in a run of the array engine, which has no digest
    paced: bool = False
    is_paused: bool = False
    is_saved: bool = True  # whether reports hold its timeline
    version: str = field(default_factory=lambda: __version__)

    def __getstate__(self) -> dict[str, Any]:
        """A user's classes may not pickle, and a digest means nothing to another process."""
        return vars(self) | ({"scenario": None} if self.digest is not None or has_plug_in(self.scenario) else {})

    def add_to(self, result: Result) -> None:
        """Give the run's result its tables and plots."""
        self.inputs, layout = result.provenance["inputs"], result._layout
        if (start := self.window.start) and start >= self.runtime:
            end = format_time(self.runtime, 7)
            result.warnings.append(f"The window starts after the first run's end at {end}, so there is no timeline.")
            self.window, self.kept, self.is_saved = Window(), None, False
        if self.counted:
            result.tables["intervals"] = self.interval_table()
            layout = replace(layout, details=[*layout.details, "intervals"])
        result._layout = replace(layout, views=self.views())

    def views(self) -> dict[str, View]:
        """Return the tables and plots that it gives a result."""
        return {
            "timeline": View(self.timeline_table, self.timeline_chart, self.is_saved),
            "clocks": View(self.clock_table, None),
            "intervals": View(self.interval_table, self.interval_chart, is_saved=self.counted is not None),
        }

    def timeline_table(self, start: object = None, end: object = None, cores: object = None) -> pd.DataFrame:
        """Return the spans in a window."""
        return self._spans(start, end, cores).table()

    def timeline_chart(self, start: object = None, end: object = None, cores: object = None) -> Chart:
        """Return the Gantt chart of a window."""
        return self._spans(start, end, cores).chart(self.runtime)

    def clock_table(self, start: object = None, end: object = None, cores: object = None) -> pd.DataFrame:
        """Return the cores' frequencies in a window."""
        return self._spans(start, end, cores).clock_table()

    def interval_table(self, interval: object = None, cores: object = None) -> pd.DataFrame:
        """Return each core's ledger in each interval."""
        chosen = Window.parse(None, None, cores, self.cores).cores
        return self._counters(interval).table(chosen or range(self.cores))

    def interval_chart(self, interval: object = None, cores: object = None, account: str | None = None) -> Chart:
        """Return the same as a chart."""
        chosen = Window.parse(None, None, cores, self.cores).cores
        return self._counters(interval).chart(chosen or range(self.cores), account)

    def _spans(self, since: object, until: object, which: object) -> Spans:
        start, end, cores = Window.parse(since, until, which, self.cores)
        if start is None and end is None:
            start, end, cores = self.window.start, self.window.end, cores or self.window.cores
        if start and start >= self.runtime:
            over = "has got only to" if self.is_paused else "ends at"
            raise InputError(f"start: the first run {over} {format_time(self.runtime, 7)}. Give an earlier time.")
        kept, chosen = self.kept, cores or range(self.cores)
        if end is not None:
            start, end = start or 0, min(end, self.runtime)
            spans = kept if kept and kept.covers(start, end, chosen) else self._record(Window(start, end, cores))
            return spans.window(start, end, chosen)
        if kept and kept.covers(first := kept.start if start is None else start, first, chosen):
            spans = kept.window(first, kept.end, chosen).readable(latest=self.is_paused and start is None)
            if first == kept.start or spans.end < kept.end or kept.end == self.runtime:
                return spans
        return self._record(Window(start, None, cores)).readable()

    def _record(self, window: Window) -> Spans:
        plan = self._plan()
        recorder = window.recorder(plan.board.warm_up_ns)
        self._repeat(plan, recorder.attach, lambda: recorder.spans)
        assert recorder.spans is not None
        if window == Window():
            self.kept = self.kept or recorder.spans
        return recorder.spans

    def _counters(self, interval: object) -> IntervalCounters:
        if self.counted and (interval is None or parse_interval(interval) == self.counted.interval):
            return self.counted
        length = (
            round_time(self.runtime / _USUAL_INTERVALS, (1, 2, 5)) if interval is None else parse_interval(interval)
        )
        if (kept := self.kept) and kept.covers(0, self.runtime, range(self.cores)):
            return IntervalCounters(length, self.cores, kept.accounts, kept.frequency).count(kept)
        counters = counters_for(plan := self._plan(), length)
        counters.require_room(self.runtime)
        self._repeat(plan, counters.attach, lambda: False)
        return counters

    def _missing(self, why: str, fix: str = _ASK_BEFORE) -> JitterlabError:
        kept = self.kept
        part = kept and f"only from {format_time(kept.start, 7)} to {format_time(kept.end, 7)}"
        return InputError(f"The first run was kept {part or 'only in sum'}, and {why}. {fix}")

    def _plan(self) -> Plan:
        if self.is_paused:
            raise self._missing("it is not over", "Give a window within that, or ask the result of finish().")
        if self.scenario is None or self.version != __version__:
            raise self._missing("this copy of its result cannot run it again", "Simulate the scenario again.")
        try:
            plan = Plan(
                self.scenario.model_copy(update={"replications": 1}) if self.stolen is not None else self.scenario,
                "events",
            )
        except InputError as error:
            raise InputError(
                f"This result has no timeline or intervals, which need the event engine. {error}"
            ) from None
        if report.provenance(plan)["inputs"] != self.inputs:
            raise self._missing("a file that it read has changed since", "Simulate the scenario again.")
        return plan

    def _repeat(self, plan: Plan, observer: Callable[[Simulator], object], has_enough: Callable[[], object]) -> None:
        digest, is_sure = Digest(), self.digest is None and not has_plug_in(plan.scenario)
        observers = [observer] if is_sure else [observer, digest.attach]
        run = Simulator(plan.board, plan.noise, Streams(plan.scenario.seed, 1), paced=self.paced, observers=observers)
        run.proceed(stop=has_enough if is_sure else None)
        is_same = run.now <= self.runtime
        if run.ended:
            stolen = run.outcome().stolen.tolist()
            is_same = run.now == self.runtime and self.digest in (None, digest.value) and self.stolen in (None, stolen)
        if not is_same:
            raise self._missing(
                "it goes otherwise when it is run again: it was changed in a pause, or a plug-in keeps state or draws "
                "from another generator than run.rng"
            )


def counters_for(plan: Plan, interval: int) -> IntervalCounters:
    """Return empty counters for a run of a plan."""
    return IntervalCounters(interval, plan.board.cores, account_names(plan.noise.names), plan.board.frequency)
