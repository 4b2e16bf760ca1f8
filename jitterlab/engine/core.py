"""A core, as a SimPy process."""

import copy
from collections.abc import Callable, Iterator
from itertools import chain, tee
from typing import NamedTuple, Protocol, Self

import simpy

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine import ledger
from jitterlab.engine.clock import CoreAlarms, Process
from jitterlab.engine.events import Detoured, Events, Occupied, make

FOREVER = MAX_TIME_NS // 2  # alarms this far off would only pile up in SimPy's queue


class Job(Protocol):
    """What a core needs to know of a task. The work that is left belongs to the task, not to the core."""

    name: str
    left: int  # of its current operation, in nanoseconds at nominal frequency
    account: int  # where that time goes in the ledger
    work_ns: int
    cpu_ns: int


class Dispatcher(Protocol):
    """All that hardware knows of the operating system."""

    def dispatch(self, core: int, now: int) -> Job | None:
        """Return a job with work left, or None to idle. It is never called in the middle of a detour."""


class CoreTimes(NamedTuple):
    """Where a core's time has gone so far, in nanoseconds. They sum to the present time."""

    work_ns: int
    spin_ns: int
    scheduling_ns: int
    idle_ns: int
    stall_ns: int
    transition_ns: int
    noise_ns: int

    @property
    def busy_ns(self) -> int:
        """All but the idle time."""
        return sum(self) - self.idle_ns


class Core:
    """A core, with its `number`, its `clock` over the machine's frequency, and the `speed` of its work.

    Its `capacity` is that speed at its own nominal frequency, which is 1 unless it is of a core type.
    It runs one slice after another: to the end of the job's operation, a detour's end, or a `poke`.
    """

    __slots__ = (
        "_alarms", "_arrival", "_begin", "_booked", "_can_be_poked", "_detour_listeners", "_detours", "_dispatcher",
        "_end", "_env", "_job", "_listeners", "_source", "capacity", "clock", "ledger", "number", "speed",
    )  # fmt: skip

    def __init__(
        self,
        env: simpy.Environment,
        alarms: CoreAlarms,
        number: int,
        dispatcher: Dispatcher,
        detours: Iterator[list[int]],
        sources: int,
        events: Events,
    ) -> None:
        self.number = number
        self.capacity = self.clock = self.speed = 1.0
        self.ledger = [0] * (ledger.FIRST_SOURCE + sources)
        self._env = env
        self._dispatcher = dispatcher
        self._detours = detours
        self._arrival, self._begin, self._end, self._source = next(detours)
        self._listeners = events.listeners(Occupied)
        self._detour_listeners = events.listeners(Detoured)
        self._job: Job | None = None
        self._booked = 0
        self._alarms = alarms
        self._can_be_poked = False
        env.process(self._run())

    @property
    def running(self) -> str | None:
        """The name of the task that has the core, even if a detour holds it up, or None."""
        return self._job.name if self._job else None

    @property
    def times(self) -> CoreTimes:
        """Where its time has gone. Reading them changes nothing."""
        books = self.current_ledger()
        return CoreTimes._make([*books[: ledger.FIRST_SOURCE], sum(books[ledger.FIRST_SOURCE :])])

    @property
    def next_detour(self) -> Detoured:
        """The detour that it is in, or else the next. Reading it changes nothing."""
        twin = self._booked_twin([])
        while twin._end <= self._env.now:
            _, twin._begin, twin._end, twin._source = next(twin._detours)
        return Detoured(self.number, twin._source, twin._begin, twin._end)

    def current_ledger(self, *listeners: Callable[[Occupied], object]) -> list[int]:
        """Return each account's time up to now. `listeners` hear of the time that has not been announced yet."""
        return self._booked_twin([*listeners]).ledger

    def _booked_twin(self, listeners: list[Callable[[Occupied], object]]) -> Self:
        """A twin does the booking, since pieces could round otherwise."""
        twin = copy.copy(self)
        self._detours, twin._detours = tee(self._detours)
        twin.ledger, twin._job = list(self.ledger), copy.copy(self._job)
        twin._listeners, twin._detour_listeners = listeners, []
        twin.book(int(self._env.now))
        return twin

    def detours_ahead(self) -> Iterator[list[int]]:
        """Return its detours as (arrival, begin, end, source), for a part that must act as one begins."""
        self._detours, ahead = tee(self._detours)
        return chain([[self._arrival, self._begin, self._end, self._source]], ahead)

    def __repr__(self) -> str:
        doing = "idle" if self._job is None else f"runs {self._job.name}"
        return f"<Core {self.number}: {doing}" + (f" at {self.speed:.3g} times nominal>" if self.speed != 1 else ">")

    def poke(self, now: int) -> None:
        """End the slice now, so that the dispatcher is asked again."""
        if self._can_be_poked:
            self._can_be_poked = False
            self._alarms.set(self.number, now)

    def _run(self) -> Process:
        env, number, dispatcher, alarms = self._env, self.number, self._dispatcher, self._alarms
        alarm = alarms.events[number]
        alarms.set(number, 0)
        while True:
            yield alarm
            now: int = env.now  # type: ignore[assignment]
            self._can_be_poked = False
            if self._arrival < now:
                self.book(now)
                if self._arrival < now:
                    alarms.set(number, self._end)
                    continue
            elif now > self._booked:
                self._credit_job(now)
            job = self._job = dispatcher.dispatch(number, now)
            self._can_be_poked = True
            if job is not None:
                end = now + job.left
                # A detour can have no length, and the slice must still get past it.
                end = end if end <= self._arrival else max(self._end, self._arrival + 1)
                if end - now < FOREVER:
                    alarms.set(number, end)

    def book(self, now: int) -> None:
        """Bring the ledger, and the running job, up to `now`."""
        while self._arrival < now:
            if self._begin > self._booked:
                self._credit_job(min(self._begin, now))
            stolen_until = min(self._end, now)
            if stolen_until > self._booked:
                self._steal(ledger.FIRST_SOURCE + self._source, stolen_until)
            if self._end > now:
                return
            self._arrival, self._begin, self._end, self._source = next(self._detours)
        if now > self._booked:
            self._credit_job(now)

    def _steal(self, account: int, until: int) -> None:
        self.ledger[account] += until - self._booked
        for listener in self._listeners:
            listener(make(Occupied, (self.number, account, None, self._booked, until)))
        for observer in self._detour_listeners:
            observer(make(Detoured, (self.number, self._source, self._booked, until)))
        self._booked = until

    def _credit_job(self, until: int) -> None:
        job, time = self._job, until - self._booked
        if job is None:
            self.ledger[ledger.IDLE] += time
        else:
            account = job.account
            job.left -= time
            self.ledger[account] += time
            if account == ledger.WORK:
                job.work_ns += time
            if account <= ledger.SPIN:
                job.cpu_ns += time
            for listener in self._listeners:
                listener(make(Occupied, (self.number, account, job.name, self._booked, until)))
        self._booked = until
