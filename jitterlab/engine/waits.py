"""Make threads sleep, spin and block, wake them, and notice when none is left to."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import simpy

from jitterlab.engine import ledger
from jitterlab.engine.clock import SLEEPER_RANK, Alarm
from jitterlab.engine.delays import Delays
from jitterlab.engine.events import Events, Waited, Waiting, Woke
from jitterlab.engine.sync import Synchronisation, describe
from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.workloads import ops
from jitterlab.workloads.replay.gates import Doze, Rouse

SLEEP = "sleep"


class _EndOfSpin(NamedTuple):
    pass


class Waits:
    """The waits of one run's `tasks`. `sync` decides who waits for whom, and this carries it out."""

    def __init__(
        self,
        env: simpy.Environment,
        system: System,
        events: Events,
        delays: Delays,
        tasks: Sequence[Task],
        handlers: dict[type[Any], Callable[[Task, Any], object]],
    ) -> None:
        """It adds the `handlers` of its own steps."""
        self.sync = Synchronisation(self._wait, self._release)
        self.alive = 0  # foreground tasks that have not ended
        self._stuck = 0  # those of them that only another task can release
        self._env, self._system, self._delays, self._tasks = env, system, delays, tasks
        self._wait_listeners = events.listeners(Waited)
        self._waiting_listeners, self._wake_listeners = events.listeners(Waiting), events.listeners(Woke)
        self._dozing: dict[ops.Waitable, tuple[Task, Alarm]] = {}
        handlers |= {_EndOfSpin: self._end_spin, Doze: self._doze, Rouse: self._rouse}

    def check_deadlock(self) -> None:
        """Raise an error if every foreground task waits for another."""
        # The ideal run has no background tasks, so the others can never count on one to release them.
        if 0 < self.alive == self._stuck:
            stuck = [task for task in self._tasks if not task.background and not task.ended]
            raise self.sync.deadlock(stuck, self._system.now)

    def sleep(self, task: Task, time: int, reason: str) -> None:
        """Take a running task off its core for a time."""
        if time:
            self.set_alarm(task, time, reason)
            self._announce_sleep(task)

    def _announce_sleep(self, task: Task) -> None:
        for listener in self._waiting_listeners:
            listener(Waiting(task.core or 0, False, True, self._system.now))

    def _doze(self, task: Task, doze: Doze) -> None:
        self._dozing[doze.on] = task, self.set_alarm(task, doze.time_ns, SLEEP)
        self._announce_sleep(task)

    def _rouse(self, _: Task, rouse: Rouse) -> None:
        if (dozing := self._dozing.pop(rouse.on, None)) and not dozing[1].processed:
            task, alarm = dozing
            alarm.callbacks.clear()
            self._wake_after(task, 0)

    def set_alarm(self, task: Task, time: int, reason: str) -> Alarm:
        """Block a task, and make it runnable after a time."""
        task.blocked, task.awaited, task.waiting_since = True, reason, self._system.now
        return self._wake_after(task, time)

    def _wake_after(self, task: Task, time: int) -> Alarm:
        alarm = Alarm(self._env, time, SLEEPER_RANK + task.number)
        alarm.callbacks.append(lambda _: self._wake_sleeper(task))
        return alarm

    def _wake_sleeper(self, task: Task) -> None:
        self._system.now = int(self._env.now)
        self._announce_wait(task)
        for listener in self._wake_listeners:
            listener(Woke(None, (task,), False, self._system.now))
        task.released = self._system.now
        self._system.make_runnable(task, None)

    def _wait(self, task: Task, awaited: object, spin: int, for_lock: bool) -> None:
        task.awaited, task.waiting_since = awaited, self._system.now
        if spin:
            task.left, task.account = spin, ledger.SPIN
            task.pending.append(_EndOfSpin())
        else:
            task.blocked = True
        for listener in self._waiting_listeners:
            listener(Waiting(task.core or 0, for_lock, not spin, self._system.now))
        if not task.background:
            self._stuck += 1
            if self._stuck == self.alive:
                self.check_deadlock()

    def _end_spin(self, task: Task, _: _EndOfSpin) -> None:
        task.blocked = task.awaited is not None
        for listener in self._waiting_listeners if task.blocked else ():
            listener(Waiting(task.core or 0, isinstance(task.awaited, ops.Mutex), True, self._system.now))

    def _release(self, waiters: Sequence[Task], waker: Task, kind: int | None, at_barrier: bool) -> None:
        system = self._system
        if self._delays.of_calls:
            self._delays.woke(waiters, waker, kind)
        for listener in self._wake_listeners:
            listener(Woke(waker.core, waiters, at_barrier, system.now))
        if at_barrier:
            waker.released = system.now
        for task in waiters:
            if self._wait_listeners:
                self._announce_wait(task)
            if (
                task.released is None or type(task.awaited) is not ops.Mutex
            ):  # on the way to its work, a lock is a queue
                task.released = system.now
            task.awaited = None
            self._stuck -= not task.background
            if task.blocked:
                system.make_runnable(task, waker.core)
                continue
            if not task.queued:  # it is spinning on its core now
                core = system.hardware[task.core or 0]
                core.book(system.now)
                core.poke(system.now)
            task.left = 0

    def _announce_wait(self, task: Task) -> None:
        for listener in self._wait_listeners:
            listener(Waited(task.name, task.core or 0, describe(task.awaited), task.waiting_since, self._system.now))
