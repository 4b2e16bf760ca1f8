"""`start`: one replication that pauses, to be looked at."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from jitterlab.base import files, signals
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.base.units import format_time
from jitterlab.display.layout import Layout
from jitterlab.display.result import Result
from jitterlab.engine import events
from jitterlab.engine.core import Core
from jitterlab.engine.report import Outcome
from jitterlab.engine.simulator import Simulator
from jitterlab.simulation import report, status
from jitterlab.simulation.history import History, parse_instant
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.recorders import Digest, LatestSpans
from jitterlab.simulation.replications import replicate
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.simulate import as_scenario

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = (
    events.Created, events.Delaying, events.Ended, events.Framed, events.Joined, events.SpeedChanged, events.Switched,
    events.SystemCall, events.Waiting, events.Woke,
)  # fmt: skip
_CHANGED = "This run was changed while it was paused, so its scenario alone does not give these numbers."


class PausedRun(Simulator):
    """A `Run` that goes on only when it is told to. Pausing and looking change no result.

    `happened` holds the events that `step` or `advance(until=...)` stopped for. Ctrl-C pauses at the end of the present
    instant, and the run can go on from there.
    """

    def __init__(self, plan: Plan) -> None:
        self._recorder, self._digest = LatestSpans(), Digest()
        observers = [self._recorder.attach, self._digest.attach]
        super().__init__(plan.board, plan.noise, Streams(plan.scenario.seed, 1), paced=True, observers=observers)
        self.happened: list[Any] = []
        self.cores = status.Listing(self.cores, partial(status.of_cores, self))  # type: ignore[assignment]
        self.tasks = status.Listing(self.tasks, partial(status.of_tasks, self))  # type: ignore[assignment]
        self._plan, self._has_plug_in = plan, True  # a pause can add the user's code
        self._outcome: Outcome | None = None
        self._result: Result | None = None
        self._was_changed, self._left_as = False, self._settings()

    def advance(self, time: int | str | None = None, *, until: object = None) -> Self:
        """Go on for a `time`, such as "5ms" or whole nanoseconds, or `until` something, whichever is sooner.

        `until` is a time on the run's clock, a type of event such as `jl.events.Switched`, or a function that is given
        the run after each instant and tells whether to stop. The end of the run stops it too.
        """
        if time is None and until is None:
            raise InputError('advance() needs a time such as "5ms", or until=. To run to the end, use finish().')
        limit = MAX_TIME_NS if time is None else self.now + parse_instant("time", time)
        if isinstance(until, type):
            self._go_to_event([until], limit)
        elif callable(until):
            self._go(limit, partial(until, self))
        elif until is None:
            self._go(limit)
        elif isinstance(until, bool):
            raise InputError(f"until: {until} can never change. Give a function, as in until=lambda run: run.ended.")
        elif (instant := parse_instant("until", until)) < self.now:
            raise InputError(
                f"until: {shown(until)} is past, for the run is at {format_time(self.now, 7)}. Start anew."
            )
        else:
            self._go(min(limit, instant))
        return self

    def step(self, count: int = 1) -> Self:
        """Go on to the next instant at which something happens, `count` times.

        That is a change in what a thread does, the start or end of a detour, a new speed, or a part's row or metric.
        """
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{shown(count)} is not a count of steps. Give 1 or more, or a time to advance().")
        for _ in range(count):
            noted = self._notes()
            self._go_to_event([*_STEPS, events.Detoured], MAX_TIME_NS, lambda: self._notes() != noted)  # noqa: B023
            if self.ended:
                break
        return self

    def finish(self) -> Result:
        """Run to the end, and return what `simulate` would for one replication."""
        if self._result is None:
            self._go(MAX_TIME_NS)
            self._outcome = self._outcome or self.outcome()  # Ctrl-C may yet stop the ideal run
            result = report.describe(self._plan, replicate(self._plan, first=self._outcome))
            self._history(self._plan.scenario).add_to(result)
            result.warnings += [_CHANGED] * self._was_changed
            self._result = result
        return self._result

    def plot(self, name: str = "timeline", ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the `timeline` or the `intervals` up to now, with the options that a result takes."""
        return self._so_far().plot(name, ax, **options)

    def table(self, name: str, **options: Any) -> pd.DataFrame:
        """Return the `cores` or `tasks` as they are, or the `timeline`, `clocks` or `intervals` up to now."""
        if name in ("cores", "tasks") and not options:
            return status.of_cores(self) if name == "cores" else status.of_tasks(self)
        return self._so_far().table(name, **options)

    def set_speed(self, core: int | Core, factor: float, **options: Any) -> None:
        """Do what `Run.set_speed` does. The result then says that the run was changed."""
        super().set_speed(core, factor, **options)
        self._was_changed = True

    def __repr__(self) -> str:
        return repr(status.of_run(self, self.happened))

    def _repr_html_(self) -> str:
        return status.html(status.of_run(self, self.happened))

    def _history(self, scenario: Scenario | None) -> History:
        kept, digest, is_paused = self._recorder.spans or self._recorder.so_far(), self._digest.value, scenario is None
        return History(scenario, self.board.cores, self.now, kept, digest=digest, paced=True, is_paused=is_paused)

    def _so_far(self) -> Result:
        return Result({}, _layout=Layout(views=self._history(None).views()))

    def _notes(self) -> object:
        return sum(map(len, self.logs.values())), repr(self.metrics)  # as text, since NaN differs from itself

    def _settings(self) -> tuple[int, object]:
        return self.now, [(task.cores, task.nice, task.priority, task.left) for task in self.threads.tasks]

    def _go(self, limit: int, stop: Callable[[], object] = lambda: False) -> None:
        interrupts: list[None] = []

        def interrupted() -> None:
            interrupts.append(None)
            if len(interrupts) > 1:  # the instant may never end
                raise KeyboardInterrupt

        self._was_changed |= self._left_as[0] == self.now and self._left_as != self._settings()
        self.happened = []
        with signals.deferred(interrupted):
            try:
                self.proceed(limit, lambda: interrupts or stop())
            finally:
                self._left_as = self._settings()

    def _go_to_event(self, types: Sequence[type], limit: int, also: Callable[[], bool] = lambda: False) -> None:
        """A core announces a detour only later, so the run is stopped where one is known to begin or end."""
        heard: list[Any] = []

        def is_over() -> bool:
            return bool(heard) or also()

        cores = self.cores if events.Detoured in types else []
        listeners: list[list[Any]] = [self.events.listeners(each) for each in types if each is not events.Detoured]
        for each in listeners:
            each.append(heard.append)
        try:
            while True:
                before, detours = self.now, [core.next_detour for core in cores]
                edges = (detour.start if detour.start > before else detour.end for detour in detours)
                self._go(min([limit, *edges]), is_over)
                if (now := self.now) > before:
                    detours += [cores[each.core].next_detour for each in detours if each.end == now]
                    heard += [each for each in detours if each.start < each.end and now in (each.start, each.end)]
                if is_over() or self.ended or self.now >= limit:
                    break
        finally:
            for each in listeners:
                each.remove(heard.append)
        self.happened = heard


def start(scenario: Scenario | files.PathLike | None = None) -> PausedRun:
    """Return the first replication of a scenario on the event engine, paused at time zero."""
    return PausedRun(Plan(as_scenario(scenario).update({"replications": 1}), "events"))
