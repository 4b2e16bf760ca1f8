"""A core, as a SimPy process."""

from collections.abc import Iterator
from typing import Protocol

import simpy

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine import ledger
from jitterlab.engine.clock import CoreAlarms, Process
from jitterlab.engine.events import Detoured, Events, Occupied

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


class Core:
    """Runs one slice after another: to the end of the job's operation, a detour's end, or a `poke`."""

    __slots__ = (
        "_alarms", "_arrival", "_begin", "_booked", "_can_be_poked", "_detour_listeners", "_detours", "_dispatcher",
        "_end", "_env", "_job", "_listeners", "_source", "ledger", "number",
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
            listener(Occupied(self.number, account, None, self._booked, until))
        for observer in self._detour_listeners:
            observer(Detoured(self.number, self._source, self._booked, until))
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
                listener(Occupied(self.number, account, job.name, self._booked, until))
        self._booked = until
