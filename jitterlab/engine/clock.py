"""SimPy's clock in whole nanoseconds, with a written order for simultaneous events.

At one instant, the lowest rank that is due goes first: SimPy's own events, such as a part's timeouts, then the end
of a run of fixed duration, then sleeping threads in the order in which they were created, then the bus, then cores by
number, then the scheduler's timers, then the hardware's controllers, and last a pause.
"""

import math
from collections.abc import Callable, Generator
from datetime import timedelta
from heapq import heappop, heappush
from typing import Any

import simpy

from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_THREADS
from jitterlab.base.units import parse_time

END_RANK = 2  # SimPy's own priorities are 0 and 1
SLEEPER_RANK = 3
BUS_RANK = SLEEPER_RANK + MAX_THREADS
CORE_RANK = BUS_RANK + 1
SCHEDULER_RANK = CORE_RANK + 1
CONTROLLER_RANK = SCHEDULER_RANK + 1
PAUSE_RANK = CONTROLLER_RANK + 1
NOT_SET = -1

Process = Generator[simpy.Event, Any, None]


_schedule = simpy.Environment.schedule


def whole_delay(delay: Any) -> int:
    """Return a user's delay in whole nanoseconds."""
    if isinstance(delay, str | timedelta):
        return parse_time(delay)
    if not 0.5 < delay < math.inf and delay:
        raise InputError(f"A timeout of {shown(delay)} is not allowed. Give nanoseconds, or text such as '1ms'.")
    return round(delay)  # type: ignore[no-any-return]


class Environment(simpy.Environment):
    """SimPy's environment, whose clock stays whole nanoseconds whatever a part waits for."""

    def __init__(self) -> None:
        super().__init__()
        self.on_event: Callable[[simpy.Event], None] = lambda event: None  # hears first of each of SimPy's own events

    def timeout(self, delay: Any = 0, value: Any = None) -> simpy.Timeout:
        """Return an event after nanoseconds, which are rounded, or after a time such as "1ms"."""
        return simpy.Timeout(self, parse_time(delay) if isinstance(delay, str | timedelta) else delay, value)

    def schedule(self, event: simpy.Event, priority: Any = simpy.events.NORMAL, delay: float = 0) -> None:
        if event.callbacks is not None:
            event.callbacks.insert(0, self.on_event)
        _schedule(self, event, priority, whole_delay(delay) if delay else 0)


class Alarm(simpy.Event):
    """A timeout with a rank among simultaneous events. Without a delay it waits for `ring_now`."""

    def __init__(self, env: simpy.Environment, delay: int | None, rank: int) -> None:
        self.env, self.callbacks = env, []  # all that Event's constructor does, without the cost of a call
        self._ok, self._value, self._rank = True, None, rank  # it is known to succeed, as simpy.Timeout is
        if delay is not None:
            _schedule(env, self, rank, delay)  # type: ignore[arg-type]

    def ring_now(self) -> None:
        """Wake those who wait for an alarm without a delay."""
        _schedule(self.env, self, self._rank)  # type: ignore[arg-type]


class CoreAlarms:
    """An alarm for each core, which can be set again and again.

    Cores in lock-step wake at the same instants. All that are due at one share one entry in SimPy's queue,
    which so stays short however many cores there are.
    """

    def __init__(self, env: simpy.Environment, cores: int, rank: int = CORE_RANK) -> None:
        self._rank = rank
        self.events = [Alarm(env, None, rank) for _ in range(cores)]  # what the cores' processes yield
        self.due = [NOT_SET] * cores
        self._env = env
        self._cores_at: dict[int, list[int]] = {}

    def set(self, core: int, time: int) -> None:
        """Wake a core at `time`, and no longer at the time that was set before."""
        self.due[core] = time
        cores = self._cores_at.get(time)
        if cores is None:
            self._cores_at[time] = [core]
            Alarm(self._env, time - int(self._env.now), self._rank).callbacks.append(self._ring)
        else:
            heappush(cores, core)

    def _ring(self, _: simpy.Event) -> None:
        now, due, events = int(self._env.now), self.due, self.events
        cores = self._cores_at[now]
        while cores:
            core = heappop(cores)
            if due[core] == now:
                due[core], event = NOT_SET, events[core]
                event.callbacks.pop()(event)
                if not event.callbacks:  # its process has failed, which SimPy raises next
                    break
        del self._cores_at[now]
