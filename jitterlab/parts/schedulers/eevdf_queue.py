"""One core's queue under EEVDF: virtual time, lags, deadlines and the choice among them.

Virtual times are whole numbers in fine units, so the mean is exact and some task is always eligible.
"""

import itertools
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.decay import Decayed
from jitterlab.parts.schedulers.weights import NICE_0_WEIGHT, weight_of

_UNITS_A_NANOSECOND = 2**32
_Entry = tuple[int, int, "Entity"]  # a virtual time, then the order of arrival


class Entity:
    """A task's standing. Its virtual runtime grows with all its time on a core, detours included."""

    __slots__ = (
        "deadline", "delayed", "lag", "last_ran", "most_lag", "pace", "queue", "slice", "task", "ticket", "usage",
        "virtual", "weight",
    )  # fmt: skip

    def __init__(self, task: Task, queue: "Queue", time_slice: int, tick: int) -> None:
        self.task = task
        self.queue = queue
        self.weight = weight_of(task.nice)
        self.pace = NICE_0_WEIGHT * _UNITS_A_NANOSECOND // self.weight
        self.slice = time_slice
        self.most_lag = max(2 * time_slice, tick) * self.pace
        self.virtual = self.deadline = 0
        self.lag = 0  # as saved on leaving a queue
        self.delayed = False  # asleep, but still counted in its queue
        self.ticket = -1  # of its live entry in a heap. Other entries are dropped when they surface.
        self.last_ran = -(10**18)
        self.usage = Decayed()


class Queue:
    """The running task, those that wait, and sleepers that have yet to work off a negative lag.

    Waiting tasks are in two heaps: by deadline those last seen eligible, and by virtual runtime the others.
    """

    def __init__(self, core: int, tick: int) -> None:
        self.core = core
        self.current: Entity | None = None
        self.protected = False  # the running task has not yet finished the slice that it was picked for
        self.load = 0
        self.usage = Decayed()
        self.waiters: dict[Entity, None] = {}
        self._tick = tick
        self._weight = 0  # the load, and the delayed sleepers' weights
        self._weighted_sum = 0
        self._charged_until = 0
        self._eligible: list[_Entry] = []
        self._ahead: list[_Entry] = []
        self._delayed: list[_Entry] = []
        self._tickets = itertools.count()

    def waiting(self) -> Iterator[tuple[Task, int]]:
        return ((entity.task, entity.last_ran) for entity in self.waiters)

    def usual_load(self, now: int) -> float:
        return self.usage.at(now)

    def is_eligible(self, entity: Entity) -> bool:
        return entity.virtual * self._weight <= self._weighted_sum

    def lag_of(self, entity: Entity) -> int:
        """Return how far a counted task is behind the mean, in virtual time."""
        return self._weighted_sum // self._weight - entity.virtual

    def charge(self, now: int) -> bool:
        """Bring the running task up to now, and tell whether that ended its slice."""
        current, ended = self.current, False
        if current is not None:
            progress = (now - self._charged_until) * current.pace
            current.virtual += progress
            self._weighted_sum += progress * current.weight
            self._charged_until = now
            if current.virtual >= current.deadline:
                self._renew(current, now)
                self.protected, ended = False, True
        if self._delayed:
            self._release_sleepers()
        return ended

    def _renew(self, entity: Entity, now: int) -> None:
        """Set the deadline as if every tick had been taken, although none is while a task runs alone."""
        tick = self._tick
        reached = now - (entity.virtual - entity.deadline) // entity.pace
        noticed, turn = -(-reached // tick) * tick, -(-entity.slice // tick) * tick
        used = (now - noticed) % turn if noticed < now else 0
        entity.deadline = entity.virtual + (entity.slice - used if used < entity.slice else entity.slice) * entity.pace

    def join(self, entity: Entity, until_deadline: int) -> None:
        """Count a task in, at a place where its saved lag survives its own pull on the mean."""
        weight = self._weight
        entity.virtual = (self._weighted_sum - entity.lag * (weight + entity.weight)) // weight if weight else 0
        entity.deadline = entity.virtual + until_deadline
        entity.queue = self
        self._weight += entity.weight
        self._weighted_sum += entity.virtual * entity.weight

    def leave(self, entity: Entity) -> None:
        """Count a task out, and save its lag."""
        entity.lag = max(-entity.most_lag, min(self.lag_of(entity), 0 if entity.delayed else entity.most_lag))
        entity.delayed, entity.ticket = False, -1
        self._weight -= entity.weight
        self._weighted_sum -= entity.virtual * entity.weight

    def delay(self, entity: Entity) -> None:
        """Keep a sleeper counted until it is eligible, so that sleeping does not clear its debt."""
        entity.delayed, entity.ticket = True, next(self._tickets)
        heappush(self._delayed, (entity.virtual, entity.ticket, entity))

    def _release_sleepers(self) -> None:
        delayed = self._delayed
        while delayed:
            _, ticket, entity = delayed[0]
            if ticket == entity.ticket and entity.queue is self and entity.delayed:
                if not self.is_eligible(entity):
                    return
                self.leave(entity)
            heappop(delayed)

    def push(self, entity: Entity) -> None:
        """Let a counted task wait for the core."""
        entity.delayed, entity.ticket = False, next(self._tickets)
        self.waiters[entity] = None
        heappush(self._ahead, (entity.virtual, entity.ticket, entity))

    def remove(self, entity: Entity) -> None:
        """Take a waiting task out of the line."""
        del self.waiters[entity]
        for heap in (self._eligible, self._ahead):
            heap[:] = [entry for entry in heap if entry[2] is not entity]
            heapify(heap)

    def first(self) -> Entity | None:
        """Return the waiting task that is eligible and has the earliest deadline."""
        eligible, ahead, weight, total = self._eligible, self._ahead, self._weight, self._weighted_sum
        while ahead and ahead[0][0] * weight <= total:
            _, ticket, entity = heappop(ahead)
            heappush(eligible, (entity.deadline, ticket, entity))
        while eligible:
            _, ticket, entity = eligible[0]
            if entity.virtual * weight <= total:
                return entity
            heappop(eligible)  # the mean falls when a task with negative lag leaves, or one with positive lag joins
            heappush(ahead, (entity.virtual, ticket, entity))
        return None

    def run_first(self, now: int) -> Entity | None:
        """Give the core to the task that `first` names."""
        if self._delayed:
            self._release_sleepers()
        entity = self.current = self.first()
        if entity is not None:
            heappop(self._eligible)
            del self.waiters[entity]
            self._charged_until, self.protected = now, True
        return entity
