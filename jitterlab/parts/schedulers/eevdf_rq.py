"""One core's run queue under EEVDF: virtual time, lags, deadlines and the choice among them.

Virtual times are whole numbers in fine units, so the mean is exact and some task is always eligible.
"""

import itertools
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.pelt import LoadAvg
from jitterlab.parts.schedulers.weights import NICE_0_WEIGHT, weight_of

_UNITS_A_NANOSECOND = 2**32
_Entry = tuple[int, int, "SchedEntity"]  # a virtual time, then the order of arrival


class SchedEntity:
    """A task's standing. Its virtual runtime grows with all its time on a core, detours included."""

    __slots__ = (
        "avg", "deadline", "inv_weight", "last_ran", "max_vlag", "rq", "sched_delayed", "slice", "task", "ticket",
        "vlag", "vruntime", "weight",
    )  # fmt: skip

    def __init__(self, task: Task, rq: "EevdfRq", time_slice: int, tick: int) -> None:
        self.task = task
        self.rq = rq
        self.weight = weight_of(task.nice)
        self.inv_weight = NICE_0_WEIGHT * _UNITS_A_NANOSECOND // self.weight  # vruntime a nanosecond
        self.slice = time_slice
        self.max_vlag = max(2 * time_slice, tick) * self.inv_weight
        self.vruntime = self.deadline = 0
        self.vlag = 0  # as saved on leaving a queue
        self.sched_delayed = False  # asleep, but still counted in its queue
        self.ticket = -1  # of its live entry in a heap. Other entries are dropped when they surface.
        self.last_ran = -(10**18)
        self.avg = LoadAvg()


class EevdfRq:
    """The running task, those that wait, and sleepers that have yet to work off a negative lag.

    Waiting tasks are in two heaps: by deadline those last seen eligible, and by virtual runtime the others.
    """

    def __init__(self, core: int, tick: int) -> None:
        self.core = core
        self.curr: SchedEntity | None = None
        self.protected = False  # the running task has not yet finished the slice that it was picked for
        self.load = 0
        self.avg = LoadAvg()
        self.waiters: dict[SchedEntity, None] = {}
        self._tick = tick
        self._sum_weight = 0  # the load, and the delayed sleepers' weights
        self._sum_w_vruntime = 0
        self._exec_start = 0
        self._eligible: list[_Entry] = []
        self._ahead: list[_Entry] = []
        self._delayed: list[_Entry] = []
        self._tickets = itertools.count()

    def waiting(self) -> Iterator[tuple[Task, int]]:
        return ((entity.task, entity.last_ran) for entity in self.waiters)

    def load_avg(self, now: int) -> float:
        return self.avg.at(now)

    def account(self, entity: SchedEntity, weight: int, now: int) -> None:
        """Add a task's weight to the load, or take it off."""
        self.load += weight
        self.avg.add(now, weight)
        entity.avg.add(now, weight)

    def is_eligible(self, entity: SchedEntity) -> bool:
        return entity.vruntime * self._sum_weight <= self._sum_w_vruntime

    def vlag_of(self, entity: SchedEntity) -> int:
        """Return how far a counted task is behind the mean, in virtual time."""
        return self._sum_w_vruntime // self._sum_weight - entity.vruntime

    def update_curr(self, now: int) -> bool:
        """Bring the running task up to now, and tell whether that ended its slice."""
        curr, ended = self.curr, False
        if curr is not None:
            progress = (now - self._exec_start) * curr.inv_weight
            curr.vruntime += progress
            self._sum_w_vruntime += progress * curr.weight
            self._exec_start = now
            if curr.vruntime >= curr.deadline:
                self._update_deadline(curr, now)
                self.protected, ended = False, True
        if self._delayed:
            self._release_sleepers()
        return ended

    def _update_deadline(self, entity: SchedEntity, now: int) -> None:
        """Set the deadline as if every tick had been taken, although none is while a task runs alone."""
        tick = self._tick
        reached = now - (entity.vruntime - entity.deadline) // entity.inv_weight
        noticed, turn = -(-reached // tick) * tick, -(-entity.slice // tick) * tick
        used = (now - noticed) % turn if noticed < now else 0
        entity.deadline = (
            entity.vruntime + (entity.slice - used if used < entity.slice else entity.slice) * entity.inv_weight
        )

    def place(self, entity: SchedEntity, until_deadline: int) -> None:
        """Count a task in, at a place where its saved lag survives its own pull on the mean."""
        weight = self._sum_weight
        entity.vruntime = (self._sum_w_vruntime - entity.vlag * (weight + entity.weight)) // weight if weight else 0
        entity.deadline = entity.vruntime + until_deadline
        entity.rq = self
        self._sum_weight += entity.weight
        self._sum_w_vruntime += entity.vruntime * entity.weight

    def leave(self, entity: SchedEntity) -> None:
        """Count a task out, and save its lag."""
        entity.vlag = max(-entity.max_vlag, min(self.vlag_of(entity), 0 if entity.sched_delayed else entity.max_vlag))
        entity.sched_delayed, entity.ticket = False, -1
        self._sum_weight -= entity.weight
        self._sum_w_vruntime -= entity.vruntime * entity.weight

    def delay(self, entity: SchedEntity) -> None:
        """Keep a sleeper counted until it is eligible, so that sleeping does not clear its debt."""
        entity.sched_delayed, entity.ticket = True, next(self._tickets)
        heappush(self._delayed, (entity.vruntime, entity.ticket, entity))

    def _release_sleepers(self) -> None:
        delayed = self._delayed
        while delayed:
            _, ticket, entity = delayed[0]
            if ticket == entity.ticket and entity.rq is self and entity.sched_delayed:
                if not self.is_eligible(entity):
                    return
                self.leave(entity)
            heappop(delayed)

    def push(self, entity: SchedEntity) -> None:
        """Let a counted task wait for the core."""
        entity.sched_delayed, entity.ticket = False, next(self._tickets)
        self.waiters[entity] = None
        heappush(self._ahead, (entity.vruntime, entity.ticket, entity))

    def remove(self, entity: SchedEntity) -> None:
        """Take a waiting task out of the line."""
        del self.waiters[entity]
        for heap in (self._eligible, self._ahead):
            heap[:] = [entry for entry in heap if entry[2] is not entity]
            heapify(heap)

    def pick_eevdf(self) -> SchedEntity | None:
        """Return the waiting task that is eligible and has the earliest deadline."""
        eligible, ahead, weight, total = self._eligible, self._ahead, self._sum_weight, self._sum_w_vruntime
        while ahead and ahead[0][0] * weight <= total:
            _, ticket, entity = heappop(ahead)
            heappush(eligible, (entity.deadline, ticket, entity))
        while eligible:
            _, ticket, entity = eligible[0]
            if entity.vruntime * weight <= total:
                return entity
            heappop(eligible)  # the mean falls when a task with negative lag leaves, or one with positive lag joins
            heappush(ahead, (entity.vruntime, ticket, entity))
        return None

    def is_preempted_by(self, entity: SchedEntity) -> bool:
        """Tell whether a task that has just woken takes the core."""
        curr = self.curr
        if curr is None:
            return True
        if not self.is_eligible(curr):
            return self.pick_eevdf() is entity
        sooner = entity.deadline < curr.deadline
        if sooner and entity.slice < curr.slice and self.is_eligible(entity):
            self.protected = False
        return sooner and not self.protected and self.pick_eevdf() is entity

    def set_next(self, now: int) -> SchedEntity | None:
        """Give the core to the task that `pick_eevdf` names."""
        if self._delayed:
            self._release_sleepers()
        entity = self.curr = self.pick_eevdf()
        if entity is not None:
            heappop(self._eligible)
            del self.waiters[entity]
            self._exec_start, self.protected = now, True
        return entity
