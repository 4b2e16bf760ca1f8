"""The rules for a thread's debt at its creation, at a join and at the marks of its frames."""

from collections.abc import Sequence
from typing import NamedTuple

from jitterlab.engine.events import Created, Events, Frame, Framed, Joined
from jitterlab.parts.jitter_unit.unit import JitterState, JitterUnit


class _Frame(NamedTuple):
    number: int
    origin: float  # the debt of the first thread to mark it, at its release
    due: int | None


class Lineage:
    """Keeps the thread list, of which every unit has the same copy. Each of these events ends a subframe.

    A child starts with its parent's debt, and a join takes the larger of the two. With `along_waits` the join
    takes the later of the two clocks instead: see `JitterProtocol`.
    """

    def __init__(self, units: Sequence[JitterUnit], events: Events, along_waits: bool) -> None:
        self.thread_list: dict[int, JitterState] = {}
        self.along_waits = along_waits
        self._units = units
        self._latest: dict[str, _Frame] = {}  # by name
        events.listeners(Created).append(self._created)
        events.listeners(Joined).append(self._joined)
        events.listeners(Framed).append(self._framed)

    def estimate(self, now: int) -> float:
        """Return how late the units believe the program to be, once it has ended: as if a parent joined them all."""
        states = self.thread_list.values()
        if self.along_waits:
            return now - max(state.clock for state in states)
        return max(state.debt for state in states)

    def _created(self, event: Created) -> None:
        core, thread, now = event
        if thread.background:
            return
        state = self.thread_list[thread.number] = JitterState(thread.name, 0.0, now)
        if core is not None and (parent := self._units[core].current) is not None:
            state.debt, state.origin, state.due = parent.owed(now), parent.origin, parent.due
            state.debt_at_release, state.error = state.debt, parent.error
            self._units[core].resume(now, None)

    def _joined(self, event: Joined) -> None:
        core, other, now = event
        unit = self._units[core]
        state, joined = unit.current, self.thread_list.get(other.number)
        if state is None or joined is None:
            return
        debt = state.owed(now)
        if self.along_waits:
            state.debt += min(debt, now - joined.clock) - debt
        elif joined.debt + joined.error > debt + state.error:
            state.debt, state.error = state.debt + joined.debt - debt, joined.error
        unit.resume(now, None)

    def _framed(self, event: Framed) -> None:
        unit, now = self._units[event.core], event.time
        if (state := unit.current) is None:
            return
        owed = state.owed(now)
        state.origin, state.due, state.error = None, None, 0.0
        if event.frame:
            debt = state.debt_at_release if event.frame.release < now else owed
            frame = self._enter(event.frame, debt)
            state.origin, state.due = frame.origin if self.along_waits else debt, frame.due
        unit.resume(now, None)

    def _enter(self, frame: Frame, debt: float) -> _Frame:
        """Threads share their nth frame of one name, so one that comes to it late owes that time too."""
        own = _Frame(frame.number, debt, None if frame.deadline_ns is None else frame.release + frame.deadline_ns)
        latest = self._latest.get(frame.name)
        if latest is None or latest.number < frame.number:
            latest = self._latest[frame.name] = own
        return latest if latest.number == frame.number else own
