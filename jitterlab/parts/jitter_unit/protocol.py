"""How jitter units follow threads through calls, waits, wake-ups and migrations."""

import math
from collections.abc import Sequence
from functools import partial

from jitterlab.engine.events import Delaying, Detoured, Ended, Switched, Waiting, Woke
from jitterlab.engine.run import Run
from jitterlab.parts.bus.interconnect import Interconnect
from jitterlab.parts.jitter_unit.causes import (
    AFTER_ANOTHER_TASK,
    ANOTHER_CORE,
    CAUSES,
    OTHER_TASKS,
    SAME_CORE,
    UNCLASSIFIED,
    WAKE_UPS,
)
from jitterlab.parts.jitter_unit.lineage import Lineage
from jitterlab.parts.jitter_unit.unit import JitterState, JitterUnit
from jitterlab.recordings.sync.kinds import BROADCAST_WAIT, LOCK_UNLOCK, SIGNAL_WAIT, SYNC_KINDS

_WAKE_UP_KINDS = (SIGNAL_WAIT, BROADCAST_WAIT, LOCK_UNLOCK)


class JitterProtocol:
    """Hands each core's events to its unit, and carries the units' messages over the bus.

    Messages carry their own time stamps. So the bus's latency changes no count, and only keeps a controller
    from acting until its unit has heard.

    With the lineage's `along_waits`, a wake-up carries the waker's debt. A thread's clock is the time less its debt:
    when it would have got here undisturbed. A woken thread takes the later of its own clock and its waker's.
    """

    def __init__(
        self, run: Run, units: Sequence[JitterUnit], lineage: Lineage, bus: Interconnect, threshold: int, entries: int
    ) -> None:
        self.units, self._thread_list = units, lineage.thread_list
        self.wake_ups = [0] * len(WAKE_UPS)
        self.overflows = [0, 0]  # of wait buffers, and of lock buffers
        self.migrations = self.messages = 0
        self._bus, self._threshold, self._entries, self._along_waits = bus, threshold, entries, lineage.along_waits
        self._causes = [CAUSES.index(cause) for cause in run.noise.causes]
        run.listen(Detoured, self._detoured)
        run.listen(Delaying, self._delaying)
        run.listen(Switched, self._switched)
        run.listen(Waiting, self._waiting)
        run.listen(Woke, self._woke)
        run.listen(Ended, self._ended)

    def _detoured(self, event: Detoured) -> None:
        core, source, start, end = event
        self.units[core].detoured(self._causes[source], start, end)

    def _delaying(self, event: Delaying) -> None:
        core, source, entering, now = event
        unit = self.units[core]
        state = unit.current
        if state is None:
            return
        if entering:
            state.call_ns = unit.aside - now
            return
        time, state.call_ns, cause = (state.call_ns or 0) + now - unit.aside, None, self._causes[source]
        if cause in _WAKE_UP_KINDS:
            allowed, state.allowance = state.allowance, self._threshold
        else:
            allowed = self._threshold if cause < len(SYNC_KINDS) else 0
        if time > allowed:
            unit.detect(cause, time - allowed)
        # After an overflow, nothing tells the delay from the wait before it.
        is_fed_back = unit.feedback and 0 < allowed < math.inf
        if is_fed_back:
            unit.count(UNCLASSIFIED, min(time, allowed))
        if time > allowed or is_fed_back:
            unit.resume(now, now)

    def _waiting(self, event: Waiting) -> None:
        core, for_lock, blocks, now = event
        unit = self.units[core]
        state = unit.current
        if state is not None and not state.waiting:
            self._stop(unit, state, now)
            state.waiting = True
            buffer = unit.lock_buffer if for_lock else unit.wait_buffer
            if len(buffer) < self._entries:
                buffer.add(state)
                state.buffer = buffer
            else:
                self.overflows[for_lock] += 1
        if blocks:
            unit.vacate(now)
            self._bus.foreign[core] = False

    def _stop(self, unit: JitterUnit, state: JitterState, now: int) -> None:
        state.debt += unit.lost(now)
        state.clock, state.live = now - state.debt, False
        unit.present -= 1
        unit.pause(now)

    def _woke(self, event: Woke) -> None:
        core, threads, at_barrier, now = event
        woken = [state for thread in threads if (state := self._thread_list.get(thread.number))]
        clock = None if core is None or not self._along_waits else self._wakers_clock(core, woken, at_barrier, now)
        for state in woken:
            unit, state.waiting, state.woken, state.since = state.home, False, True, now
            assert unit is not None
            state.in_flight += 1
            if state.buffer is not None:  # after an overflow, no unit knows what the message is about
                if clock is not None:
                    state.debt, state.error = now - max(state.clock, clock), 0.0
                unit.core.book(now)
                self._go_live(unit, state, now)
            elif unit.current is state:
                unit.core.book(now)
            state.debt_at_release = state.owed(now)
            if unit.current is state:  # it was spinning
                self._end_wait(unit, state, SAME_CORE, 0, now)
        if at_barrier and core is not None and (waker := self.units[core].current):
            waker.debt_at_release = waker.owed(now)
        if core is None:
            self._deliver(woken)
        elif woken:
            self.messages += 1
            self._bus.send(partial(self._deliver, woken))

    def _wakers_clock(self, core: int, woken: list[JitterState], at_barrier: bool, now: int) -> float | None:
        unit = self.units[core]
        waker = unit.current
        if waker is None:
            return None
        clock = own = now - waker.debt - unit.lost(now)
        if at_barrier:  # undisturbed, any of them might have come last
            clock = max([own, *[state.clock for state in woken if state.buffer is not None]])
            waker.debt, waker.error = waker.debt - (clock - own), 0.0
            unit.resume(now, now)
        return clock

    def _deliver(self, states: Sequence[JitterState]) -> None:
        for state in states:
            state.in_flight -= 1
            unit = state.home
            if unit is not None and unit.current is state and not state.in_flight:
                self._resume(unit, state, unit.now)

    @staticmethod
    def _resume(unit: JitterUnit, state: JitterState, now: int) -> None:
        since, unit.last = unit.left_at if unit.last is state else None, state
        unit.resume(now, since)

    @staticmethod
    def _go_live(unit: JitterUnit, state: JitterState, now: int) -> None:
        state.lost = lost = unit.lost(now)
        state.debt -= lost
        state.foreign, state.live = unit.foreign, True
        unit.present += 1

    def _switched(self, event: Switched) -> None:
        core, thread, now = event
        unit = self.units[core]
        if (state := unit.current) is not None:
            self._preempt(unit, state, now)
        unit.vacate(now)
        self._bus.foreign[core] = thread is not None and thread.background
        if thread is None:
            return
        if thread.background:
            unit.run_foreign(now)
            return
        state = self._thread_list.get(thread.number)
        if state is None:  # a workload's own interrupt handler, which is no thread and no jitter
            return
        if state.home is unit:
            foreign = unit.foreign - state.foreign
            case = AFTER_ANOTHER_TASK if foreign or unit.last is not state else SAME_CORE
        else:
            foreign, case = self._migrate(state, unit, now), ANOTHER_CORE
        if state.woken:
            self._end_wait(unit, state, case, foreign, now)
        elif not state.live and not state.waiting:
            self._go_live(unit, state, now)
        if state.call_ns is not None:
            state.call_ns += unit.aside - now
        unit.current = state
        if not state.in_flight:
            self._resume(unit, state, now)

    @staticmethod
    def _preempt(unit: JitterUnit, state: JitterState, now: int) -> None:
        if state.call_ns is not None:
            state.call_ns += now - unit.aside
        if state.live:
            state.since, state.lost, state.foreign = now, unit.lost(now), unit.foreign
            unit.pause(now)

    def _end_wait(self, unit: JitterUnit, state: JitterState, case: int, foreign: int, now: int) -> None:
        """Clear a wait's entry. Time that other tasks took since the wake-up counts by its excess too."""
        state.woken = False
        self.wake_ups[case] += 1
        if state.buffer is None:
            state.allowance = math.inf
            self._go_live(unit, state, now)
            return
        state.buffer.remove(state)
        state.buffer, state.allowance = None, self._threshold
        if foreign > 0:
            within = min(foreign, self._threshold)
            state.allowance -= within
            unit.charged[OTHER_TASKS] -= within
            if unit.feedback:
                unit.charged[UNCLASSIFIED] += within
            else:
                state.debt -= within

    def _migrate(self, state: JitterState, unit: JitterUnit, now: int) -> int:
        """Move a thread's state to a unit. Return the time for which other tasks kept it from running."""
        old, state.home = state.home, unit
        gathered, foreign = 0.0, 0
        if old is not None:
            self.migrations += 1
            self.messages += 2
            state.in_flight += 1
            self._bus.send(partial(self._bus.send, partial(self._deliver, (state,))))  # a request, and its reply
            if not state.live:
                return 0
            old.core.book(now)
            lost = old.lost(now)
            gathered, foreign = lost - state.lost, old.foreign - state.foreign
            state.debt += lost
            old.present -= 1
        if unit.busy_until == now:  # whatever held this core up to now kept the thread waiting too
            held = now - max(unit.busy_since, state.since) - max(gathered, 0)
            if held > 0:
                state.debt += held
                unit.charged[unit.busy_cause] += 0 if unit.present else held
                foreign += int(held) if unit.busy_cause == OTHER_TASKS else 0
        self._go_live(unit, state, now)
        return foreign

    def _ended(self, event: Ended) -> None:
        core, _, now = event
        unit = self.units[core]
        if unit.current is not None:
            self._stop(unit, unit.current, now)
        unit.vacate(now)
        self._bus.foreign[core] = False
