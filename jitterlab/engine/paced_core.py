"""A core whose pace varies, because it has caches or its frequency changes."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, cast

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine import ledger
from jitterlab.engine.clock import SCHEDULER_RANK, Alarm, Process
from jitterlab.engine.core import FOREVER, Core, Job
from jitterlab.engine.events import Dispatched, Events, Occupied, SpeedChanged, make
from jitterlab.engine.memory import Caches, Channel, Cursor
from jitterlab.engine.task import KernelDelay

_ROUNDING = 1e-6
_BATCHES_AN_OPERATION, _WORTH_SPLITTING_NS = 16, 2000


class PacedJob(Job, Protocol):
    """A task's work. A batch whose references have been simulated is the task's to pay, wherever it next runs."""

    number: int
    cursor: Cursor | None
    delay: KernelDelay  # the one that it is in, while its account is a source's
    stall: int  # of the batch, still to be paid; it comes before the batch's work, unless it is spread
    covered: int  # the part of `left` that is in the batch
    batches_ns: int  # the stalls of all its batches, and the time that their work has taken
    batches_work_ns: int
    uncovered: int  # the rest of it
    batch_limit: int  # the most work in a batch of this operation, or 0 if it is not split
    carry: float  # work below a nanosecond, done but not yet credited


class PacedCore(Core):
    """Asks the memory system for a quantum of work at a time, and pays for it in time that can be cut exactly.

    So caches run at most one quantum ahead of the clock and are never rolled back, and nothing lands late.
    A kernel delay is paced as work is, but all its time goes to its source, and none to the task's own counts.
    """

    __slots__ = (
        "_account", "_dispatch_listeners", "_intruded", "_is_paced", "_kernel", "_last", "_memory", "_poked",
        "_quantum", "_settled_at", "_speed_listeners", "_spreads_stalls", "_transition", "batched_ns", "bus", "clocks",
        "delay_fixed_stall_ns", "delay_stall_ns", "has_siblings", "horizon", "speeds", "splits_operations", "stall_ns",
        "unbatched_ns", "work_ns",
    )  # fmt: skip

    def __init__(self, *core: Any, events: Events, is_paced: Sequence[bool]) -> None:
        """`is_paced` tells, for each account, whether it is that of instructions: work, or a kernel delay."""
        super().__init__(*core, events=events)  # type: ignore[misc]
        self._is_paced = is_paced
        self.horizon = MAX_TIME_NS  # no batch is asked for beyond it
        self.work_ns = 0  # done here, at nominal frequency
        self.stall_ns = 0  # of the batches taken here, so like the caches' counters it runs ahead
        self.batched_ns = self.unbatched_ns = 0  # the work of those batches, and the work done without references
        self.delay_stall_ns = 0  # paid in kernel delays, which are in none of the above
        self.delay_fixed_stall_ns = 0.0  # the part of their batches' stalls that no frequency shortens
        self.has_siblings, self._settled_at = False, -1  # whose tasks at an instant decide the speed of a batch
        self.bus: Channel | None = None
        self.splits_operations = False  # into several batches, since each keeps the wait for the bus that it began with
        self._memory: Caches | None = None
        self._quantum, self._spreads_stalls = 0, False
        self._kernel: Sequence[object] = [None] * len(self.ledger)
        self.speeds: dict[str, float] = {}  # by the part that set each factor
        self.clocks: dict[str, float] = {}
        self._speed_listeners = events.listeners(SpeedChanged)
        self._account, self._dispatch_listeners = ledger.IDLE, events.listeners(Dispatched)
        self._transition = 0
        self._intruded: tuple[tuple[object, int], ...] = ()  # code and booked time, whose references are still to come
        self._last: Job | None = None
        self._poked = True

    def connect(self, memory: Caches, quantum: int, kernel: Sequence[object], spreads_stalls: bool) -> None:
        """Give it caches. `kernel` has, for each account, the kernel's code that runs in it, or None.

        With `spreads_stalls`, any part of a batch has its share of work and stall, as long batches need.
        """
        self._memory, self._quantum, self._kernel, self._spreads_stalls = memory, quantum, kernel, spreads_stalls

    def scale(self, part: str, now: int, speed: float, clock: float, stall_ns: int) -> None:
        """Set one part's factors of the speed and the clock. It first stalls for `stall_ns`, which detours stretch."""
        if not stall_ns and speed == self.speeds.get(part, 1) and clock == self.clocks.get(part, 1):
            return
        if now > self._booked or self._arrival < now:
            self.book(now)
        self.speeds[part], self.clocks[part] = speed, clock
        if len(self.speeds) > 1:
            speed, clock = math.prod(self.speeds.values()), math.prod(self.clocks.values())
        self.speed, self.clock = speed, clock
        event = make(SpeedChanged, (self.number, clock, speed, now, part, stall_ns))
        for listener in self._speed_listeners:
            listener(event)
        self._transition += stall_ns
        job: PacedJob | None = self._job  # type: ignore[assignment]
        if self._can_be_poked and job and not self._memory and job.account == ledger.WORK and job.left:
            end = now + self._transition + self._slice(job, now)  # all that waking the core would find out
            end = end if end <= self._arrival else max(self._end, self._arrival + 1)
            if end - now < FOREVER and end != self._alarms.due[self.number]:
                self._alarms.set(self.number, end)
        else:
            Core.poke(self, now)

    def poke(self, now: int) -> None:
        self._poked = True
        Core.poke(self, now)

    def _run(self) -> Process:
        env, number, dispatcher, alarms, memory = self._env, self.number, self._dispatcher, self._alarms, self._memory
        alarm, is_paced = alarms.events[number], self._is_paced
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
            if self._intruded:
                self._intrude(now)
            job = self._job
            # An idle core wakes to run its detours' references, which is no reason to ask the scheduler.
            if not self._transition and (job is not None or self._poked):
                job = self._job = dispatcher.dispatch(number, now)
                self._poked = False
                if self._dispatch_listeners:
                    self._announce(job.account if job else ledger.IDLE, now)
            if self._transition:  # which a controller can also start as a task is dispatched
                end = now + self._transition
            elif job is None:
                end = now + FOREVER
            elif not is_paced[job.account]:
                end = now + job.left
            elif self.has_siblings and self._settled_at != now and not cast(PacedJob, job).covered:
                Alarm(env, 0, SCHEDULER_RANK).callbacks.append(self._settle)
                end = now + FOREVER
            else:
                end = now + self._slice(job, now)  # type: ignore[arg-type]
            self._can_be_poked = True
            if end > self._arrival and (job is not None or memory or self._transition):
                end = max(self._end, self._arrival + 1)
            if end - now < FOREVER:
                alarms.set(number, end)

    def _settle(self, _: object) -> None:
        self._settled_at = int(self._env.now)
        Core.poke(self, self._settled_at)

    def _announce(self, account: int, now: int) -> None:
        if account != self._account:
            self._account = account
            for listener in self._dispatch_listeners:
                listener(Dispatched(self.number, account, now))

    def _slice(self, job: PacedJob, now: int) -> int:
        """Return the time to the end of the job's batch, or without references of its operation."""
        work = job.left
        if memory := self._memory:
            if job is not self._last:
                self._last = job
                memory.switched(self.number, now, job.number + 1)
            if job.cursor is not None or job.account != ledger.WORK:
                if not job.covered:
                    self._take_batch(memory, job, now)
                work = job.covered
        return job.stall + (work if self.speed == 1 else self._time_for(job, work))

    def _time_for(self, job: PacedJob, work: int) -> int:
        speed = self.speed
        if speed == 1:
            return work
        time = math.ceil((work - job.carry) / speed - _ROUNDING / 4)
        return time if time > 1 else 1

    def _take_batch(self, memory: Caches, job: PacedJob, now: int) -> None:
        time = min(self._quantum, self._arrival - now, self.horizon - now) or 1
        most, cursor = job.left, job.cursor if job.account == ledger.WORK else None
        if self.splits_operations:
            if job.left != job.uncovered:  # a new operation
                job.batch_limit = -(-job.left // _BATCHES_AN_OPERATION) if job.left >= _WORTH_SPLITTING_NS else 0
            most = min(most, job.batch_limit or most)
        if cursor is None:
            code = self._kernel[job.account]
            work, stall, traffic, fixed = memory.run_kernel(self.number, code, now, most, time, self.speed, self.clock)
        else:
            most = min(most, cursor.left)
            work, stall, traffic = memory.run(self.number, cursor.stream, now, most, time, self.speed, self.clock)
        queued = 0
        if self.bus:
            queued = self.bus.carry(self.number, now, round(work / self.speed) + stall, traffic, True, cursor is None)
            stall += queued
            if work == job.left and job.batch_limit:
                self.bus.expect_departure(self.number)
        job.covered, job.uncovered, job.stall = work, job.left - work, stall
        if cursor is None:
            self.delay_fixed_stall_ns += fixed + queued
            return
        self.stall_ns += stall
        self.batched_ns += work
        job.batches_ns += stall
        job.batches_work_ns += work
        cursor.left -= work
        if not cursor.left:
            cursor.next_phase()

    def _steal(self, account: int, until: int) -> None:
        if (code := self._kernel[account]) is not None:
            self._owe(code, until - self._booked)
        Core._steal(self, account, until)

    def _owe(self, code: object, time: int) -> None:
        owed = self._intruded  # a tuple, since the twin that an observer books shares it
        if owed and owed[-1][0] is code:
            owed, time = owed[:-1], time + owed[-1][1]
        self._intruded = (*owed, (code, time))

    def _intrude(self, now: int) -> None:
        """Make the kernel's references. Only the core's own process does, so that an observer's `book` moves none."""
        owed, self._intruded = self._intruded, ()
        begin = now - sum(time for _, time in owed)
        for code, time in owed:
            traffic = cast(Caches, self._memory).intrude(self.number, code, begin, time, self.speed, self.clock)
            if self.bus:
                self.bus.carry(self.number, begin, time, traffic, False)
            begin += time

    def _spend(self, account: int, name: str, time: int) -> None:
        self.ledger[account] += time
        for listener in self._listeners:
            listener(make(Occupied, (self.number, account, name, self._booked, self._booked + time)))
        self._booked += time

    def _credit_job(self, until: int) -> None:
        if self._transition:
            time = until - self._booked if until - self._booked < self._transition else self._transition
            self._transition -= time
            self._spend(ledger.TRANSITION, "dvfs transition", time)
            if self._booked == until:
                return
        job: PacedJob | None = self._job  # type: ignore[assignment]
        if job is None or not self._is_paced[job.account]:
            if job is not None and (code := self._kernel[job.account]) is not None:
                self._owe(code, until - self._booked)
            Core._credit_job(self, until)
            return
        time, account = until - self._booked, job.account
        if job.stall:
            paid = min(job.stall, time)
            if self._spreads_stalls and time < (whole := job.stall + self._time_for(job, job.covered)):
                paid = -(-time * job.stall // whole)  # rounded up, so that the work ends last
            job.stall, time = job.stall - paid, time - paid
            if account == ledger.WORK:
                job.cpu_ns += paid
                self._spend(ledger.STALL, job.name, paid)
            else:
                job.delay.stall_ns += paid
                self.delay_stall_ns += paid
                self._spend(account, job.name, paid)
            if not time:
                return
        done = time
        if (speed := self.speed) != 1:
            exact = time * speed + job.carry
            done, most = int(exact + _ROUNDING), job.covered or job.left
            done = done if done < most else most  # here, `min` would show in a run's time
            job.carry = exact - done if exact - done < speed else speed
        job.left -= done
        if account == ledger.WORK:
            job.cpu_ns += time
            job.work_ns += done
            self.work_ns += done
            if job.covered:
                job.batches_ns += time
            else:
                self.unbatched_ns += done
        else:
            job.delay.slowed_ns += time - done
        if job.covered:
            job.covered -= done
        self.ledger[account] += time
        for listener in self._listeners:
            listener(make(Occupied, (self.number, account, job.name, self._booked, until)))
        self._booked = until
