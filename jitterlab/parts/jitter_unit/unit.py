"""One core's jitter unit, and the state that it keeps of a thread."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import simpy

from jitterlab.engine.clock import NOT_SET, CoreAlarms, Process
from jitterlab.engine.events import make
from jitterlab.engine.paced_core import PacedCore
from jitterlab.parts.jitter_unit.causes import (
    BUS,
    CAUSES,
    EVICTIONS,
    HIDDEN,
    OTHER_TASKS,
    THROTTLED,
    TRANSITIONS,
    UNCLASSIFIED,
)
from jitterlab.parts.jitter_unit.prediction import Prediction


class JitterEstimate(NamedTuple):
    """What a jitter unit tells its core's controller at the start of a subframe. Times are nanoseconds."""

    debt_ns: float  # that the running thread has lost in this frame and not made up; below zero if it is ahead
    factor: float  # the core's frequency over its nominal one
    memory_share: float  # of the last subframe's progress, the part that a higher frequency would not shorten
    time_left_ns: int | None  # until the frame's deadline, if it has one
    now: int
    core: int
    thread: str


class JitterState:
    """One time-sensitive thread's jitter state. It lives in the unit of the core where the thread last ran.

    While the thread wants that core it is `live`, and loses whatever the core loses. `debt` is then kept
    relative to the unit's own count, so that no event has to visit the threads that are queued.
    """

    __slots__ = (
        "allowance", "buffer", "call_ns", "clock", "debt", "debt_at_release", "due", "error", "foreign", "home",
        "in_flight", "live", "lost", "name", "origin", "prediction", "since", "waiting", "woken",
    )  # fmt: skip

    def __init__(self, name: str, debt: float, now: int) -> None:
        self.name = name
        self.debt = debt  # time lost and not made up, since the run began
        self.debt_at_release = debt  # as it was created or last woken
        self.origin: float | None = 0.0  # the debt as its frame began; None between frames
        self.due: int | None = None  # its frame's deadline
        self.prediction: Prediction | None = None
        self.error = 0.0  # of the predictions in this frame. The controller takes it for debt, but it is no lateness
        self.home: JitterUnit | None = None
        self.live = False
        self.in_flight = 0  # messages about it that are still on the bus

        self.waiting = False
        self.clock = 0.0  # when, with no jitter, it would have begun to wait or have ended
        self.buffer: set[JitterState] | None = None  # that holds its wait, unless both had overflowed
        self.woken = False  # and not yet back on a core

        self.since = now  # when it last left a core or was woken; the next two are its unit's counts then
        self.lost = 0.0
        self.foreign = 0
        self.allowance = 0.0  # what is left of the threshold for the delay of its wake-up
        self.call_ns: int | None = None  # its time in a call; while it runs, less the unit's clock

    def owed(self, now: int) -> float:
        """Return the time that the thread has lost since the run began, and not made up."""
        return self.debt + self.home.lost(now) if self.live and self.home else self.debt


class MemoryCounts(NamedTuple):
    """What a core's memory counters have reached, in nanoseconds."""

    instructions: float  # a count; work without references has one a cycle
    work: float  # that the stalls below belong to
    core_stall: float  # stalls that shrink as the core speeds up
    fixed_stall: float
    bus: float  # the delay that other tasks and the kernel caused
    evictions: float  # the estimate for the lines that the kernel evicted


class JitterUnit:
    """Counts the time that its core loses and makes up, and ends subframes for the core's controller.

    Subframes end at multiples of `subframe`. An end that finds no time-sensitive thread at work is put off until
    there is one. While the debt is within `dead_band` or above `saturation` the controller would change nothing, and
    is not asked.

    With `feedback`, it also takes in the time that a subframe took beyond the predicted one, less what it has counted
    already. That is the time in which the thread's own cycle counter stood still, and the change in its CPI.
    """

    __slots__ = (
        "_alarms", "_counted", "_detects", "_env", "_foreign_marks", "_hindrance", "_memory", "_memory_marks", "_pace",
        "_polls", "_predicts_from", "_progress", "_rate", "_sample", "_skipped_at", "_throttle", "_worked", "aside",
        "busy_cause", "busy_since", "busy_until", "charged", "control", "core", "current", "dead_band", "factor",
        "feedback", "foreign", "last", "left_at", "lock_buffer", "memory_share", "number", "present", "saturation",
        "seen", "slowed", "subframe", "wait_buffer",
    )  # fmt: skip

    def __init__(
        self,
        env: simpy.Environment,
        alarms: CoreAlarms,
        core: PacedCore,
        detects: Sequence[bool],
        memory: Callable[[], MemoryCounts] | None,
        sample: Callable[["JitterUnit"], None] | None,
    ) -> None:
        """`detects` tells which causes it counts by itself. `sample` may add more whenever the count is read."""
        self.number, self.core, self.subframe = core.number, core, 1
        self._detects, self._sample = detects, sample
        self._polls = bool(memory or sample)  # whether the count can change with no event
        self._throttle = self._hindrance = 1.0  # what parts that the ideal run lacks do to the clock, and to the work
        self._pace, self._worked = core.speed, 0  # the speed but for `factor` and the throttle
        self.slowed = [0.0] * len(CAUSES)  # the time that those two truly took, which the ledger does not tell
        self.control: Callable[[JitterEstimate], None] | None = None
        self.feedback, self._predicts_from = False, math.inf
        self.dead_band = self.saturation = math.inf
        self.factor, self.memory_share = 1.0, 0.0
        self.wait_buffer: set[JitterState] = set()
        self.lock_buffer: set[JitterState] = set()
        self.current: JitterState | None = None  # the time-sensitive thread on the core
        self.last: JitterState | None = None  # the one that the subframe belongs to
        self.left_at = 0  # when that one last stopped working
        self.present = 0  # live threads, running or queued
        self.seen = [0.0] * len(CAUSES)
        self.charged = [0.0] * len(CAUSES)  # the part that was seen while a thread wanted the core
        self.aside = 0  # time in which the core ran no task
        self.foreign = 0  # time in which it ran tasks that are not time sensitive
        self.busy_since = self.busy_until = self.busy_cause = -1  # the last unbroken stretch of either
        self._env, self._alarms = env, alarms
        self._counted, self._rate = 0.0, 0.0
        self._skipped_at = NOT_SET  # the last end of a subframe at which the controller was not asked
        self._foreign_marks: tuple[int, int, int] | None = None
        self._memory, self._memory_marks = memory, MemoryCounts(0, 0, 0, 0, 0, 0)
        self._progress = [0.0, 0.0]  # in this subframe, at nominal frequency: what scales with it, and what does not
        env.process(self._run())

    @property
    def now(self) -> int:
        """The simulated time."""
        return int(self._env.now)

    @property
    def is_at_work(self) -> bool:
        """Whether a time-sensitive thread has the core, and is not waiting."""
        return self.current is not None and not self.current.waiting

    def feed_back(self, start: int, cpi_varies: bool) -> None:
        """Take in each subframe's error from the time `start`. Equation 1 is exact unless the CPI can vary."""
        self.feedback = True
        if cpi_varies:
            self._polls, self._predicts_from = True, start

    def skip(self, dead_band: float, saturation: float) -> None:
        """Spare the controller the decisions that it is sure of, unless the debt can change unannounced."""
        self.dead_band, self.saturation = (0.0, math.inf) if self._polls else (dead_band, saturation)

    def lost(self, now: int) -> float:
        """Return the time that the core has lost, less what it has made up by running faster."""
        if self._polls:
            self._poll()
        if self._foreign_marks:
            self._count_foreign(now, *self._foreign_marks)
        return self._counted - self.core.work_ns * self._rate

    def _poll(self) -> None:
        work, self._worked = self.core.work_ns - self._worked, self.core.work_ns
        if self._memory:
            self._read_memory_counters(self._memory())
        elif work and self.current:
            self._predict(self.current, work, work / self._pace, 0, 0)
        if (self._throttle != 1 or self._hindrance != 1) and not self._foreign_marks:
            self._count_throttling(work / (self._pace * self.factor * self._throttle))
            self.slowed[HIDDEN] += work / self._pace * (1 - self._hindrance)
        if self._sample:
            self._sample(self)

    def _predict(self, state: JitterState, instructions: float, time: float, stall: float, counted: float) -> None:
        if self._env.now > self._predicts_from:
            state.prediction = prediction = state.prediction or Prediction(round(self.subframe * self.core.capacity))
            scale = self.core.capacity  # so that a move to another type of core is no surprise
            state.error += prediction.advance(instructions, time * scale, stall * scale, counted * scale) / scale

    def _count_throttling(self, time: float) -> None:
        self.slowed[THROTTLED] += time * (1 - self._throttle)
        self.detect(THROTTLED, time * (1 - self._throttle))

    def detect(self, cause: int, time: float) -> None:
        """Add to the time lost, if the unit counts this cause by itself."""
        if self._detects[cause]:
            self.count(cause, time)

    def count(self, cause: int, time: float) -> None:
        """Add to the time lost."""
        self._counted += time
        self.seen[cause] += time
        if self.present:
            self.charged[cause] += time

    def detoured(self, cause: int, start: int, end: int) -> None:
        """Note the kernel's entry and exit, or throttling. What it misses shows only in the feedback."""
        self.aside += end - start
        if not self._detects[cause]:
            if not self.feedback:
                return
            cause = UNCLASSIFIED
        self.count(cause, end - start)
        if start != self.busy_until:
            self.busy_since = start
        self.busy_until, self.busy_cause = end, cause
        if self.current:
            self.resume(self._env.now, start)  # type: ignore[arg-type]

    def run_foreign(self, now: int) -> None:
        """Note that a task that is not time sensitive has the core from now."""
        self._foreign_marks = now, self.aside, self.core.work_ns

    def _count_foreign(self, now: int, since: int, aside: int, work: int) -> None:
        if self._detects[OTHER_TASKS]:
            time = now - since - (self.aside - aside)
            self.foreign += time
            self.count(OTHER_TASKS, time)
            self.busy_since = min(self.busy_since, since) if self.busy_until >= since else since
            self.busy_until, self.busy_cause = now, OTHER_TASKS
        self._counted += (self.core.work_ns - work) * self._rate  # its work makes up for nothing
        self.run_foreign(now)

    def _read_memory_counters(self, counts: MemoryCounts) -> None:
        marks, state = self._memory_marks, self.current
        if state is None:
            counts = counts._replace(evictions=marks.evictions)  # the thread that comes next will miss those lines
        else:
            core_stall = counts.core_stall - marks.core_stall
            if self._throttle != 1:
                self._count_throttling(core_stall)
            self._counted -= core_stall * self._throttle * (self.factor - 1)
            bus, evictions = counts.bus - marks.bus, counts.evictions - marks.evictions
            self.detect(BUS, bus)
            self.detect(EVICTIONS, evictions)
            scaled = (counts.work - marks.work) / (self._pace * self._throttle) + core_stall * self.factor
            fixed = counts.fixed_stall - marks.fixed_stall
            self._progress[0] += scaled
            self._progress[1] += fixed
            if self.feedback:
                time = scaled * self._throttle + fixed
                self._predict(state, counts.instructions - marks.instructions, time, fixed, bus + evictions)
        self._memory_marks = counts

    def vacate(self, now: int) -> None:
        """Note that the core's task has left it."""
        if self._foreign_marks or self._polls:
            self.lost(now)
            self._foreign_marks = None
        self.current = None

    def pause(self, now: int) -> None:
        """Note that the time-sensitive thread has stopped working."""
        self.left_at, self._skipped_at = now, NOT_SET
        self._alarms.due[self.number] = NOT_SET

    def resume(self, now: int, since: int | None) -> None:
        """Let the subframe end on time, or at once if that has passed `since` the thread stopped, or for None."""
        state = self.current
        if state is None or state.waiting or state.in_flight:
            return
        due = now + -now % self.subframe
        if since is None or since <= due - self.subframe or self._skipped_at == now:
            due = now
        if self.dead_band > 0 and (
            state.origin is None or abs(state.debt + self.lost(now) - state.origin) < self.dead_band
        ):
            if due == now:
                self._skipped_at = now  # the debt can still change at this instant, as at a barrier
        elif not now <= self._alarms.due[self.number] <= due:
            self._skipped_at = NOT_SET
            self._alarms.set(self.number, due)

    def changed_speed(self, now: int, stall: int, factor: float, throttle: float = 1.0, hindrance: float = 1.0) -> None:
        """Note the controller's `factor`, and what other parts do to the clock and the work. A stall is lost time."""
        lost, core = self.lost(now), self.core
        self.factor, self._throttle, self._hindrance = factor, throttle, hindrance
        self._pace = core.speed / (factor * throttle)
        self._rate = (1 - 1 / factor) / self._pace
        self._counted = lost + core.work_ns * self._rate
        if stall:
            self.aside += stall
            self.detect(TRANSITIONS, stall)
        if not self._polls and (throttle != 1 or hindrance != 1):
            self._polls, self._worked = True, core.work_ns
            if self.control:
                self.skip(0.0, math.inf)
                self.resume(now, now)

    def _run(self) -> Process:
        env, number, alarms, core, subframe = self._env, self.number, self._alarms, self.core, self.subframe
        alarm = alarms.events[number]
        while True:
            yield alarm
            now: int = env.now  # type: ignore[assignment]
            state, kernel_exit = self.current, self.busy_until
            if state is None or state.in_flight:
                continue
            core.book(now)
            if self.busy_until != kernel_exit:  # the core is in the kernel, whose exit ends the subframe
                alarms.due[number] = NOT_SET
                continue
            debt = state.debt + self.lost(now)
            debt = 0.0 if state.origin is None else debt - state.origin + state.error
            if self._memory:
                self._update_memory_share()
            time_left, factor = None if state.due is None else state.due - now, self.factor
            if self.control:
                fields = debt, factor, self.memory_share, time_left, now, number, state.name
                self.control(make(JitterEstimate, fields))
            # A dead band means nominal frequency. The debt then changes only by events, which all call `resume`.
            # The transition that has just led there is none of those, so its stall needs one more look.
            if not self.dead_band or self.factor != factor or (time_left is not None and abs(debt) >= self.dead_band):
                due = now + subframe
                if debt > self.saturation:
                    due = max(due, now + int((debt - self.saturation) / (self.factor - 1)))
                alarms.set(number, due - due % subframe)

    def _update_memory_share(self) -> None:
        scaled, fixed = self._progress
        if scaled + fixed > self.subframe / 10:  # less says little about the next subframe
            self.memory_share = min(max(fixed / (scaled + fixed), 0.0), 1.0)
            self._progress = [0.0, 0.0]
