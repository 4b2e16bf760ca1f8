"""What programs build from mutexes and condition variables: meeting points and bounded queues."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

from jitterlab.workloads import ops
from jitterlab.workloads.context import Context

Meeting = Callable[[Context], Iterable[ops.Operation]]


def by_barrier(threads: int) -> Meeting:
    """Return a meeting point that opens by one broadcast."""
    arrive = (ops.Arrive(ops.Barrier(threads)),)
    return lambda me: arrive


def by_signals(threads: int) -> Meeting:
    """Return a meeting point at which the last thread signals each of the others, as with their own semaphores."""
    mutex, waiting = ops.Mutex("meeting"), list[ops.Condition]()
    conditions = [ops.Condition(f"turn of thread {index}") for index in range(threads)]

    def meet(me: Context) -> ops.Program:
        yield ops.Lock(mutex)
        woken = []
        if len(waiting) < threads - 1:
            waiting.append(conditions[me.index])
            yield ops.Wait(conditions[me.index], mutex)
        else:
            woken, waiting[:] = waiting[:], []
        yield ops.Unlock(mutex)
        for condition in woken:
            yield ops.Signal(condition, everyone=False)

    return meet


class Channel:
    """A queue of at most `capacity` items, through which `total` pass."""

    def __init__(self, name: str, capacity: int, total: int, broadcasts: bool) -> None:
        self._items: deque[list[int]] = deque()
        self._capacity, self._unclaimed, self._broadcasts = capacity, total, broadcasts
        self._mutex = ops.Mutex(name)
        self._room, self._filled = ops.Condition(f"room before {name}"), ops.Condition(f"item for {name}")

    def claim(self) -> bool:
        """Tell whether an item is still to come for the caller, who must then take one."""
        self._unclaimed -= 1
        return self._unclaimed >= 0

    def put(self, item: list[int]) -> ops.Program:
        """Add an item, once there is room."""
        yield ops.Lock(self._mutex)
        while len(self._items) >= self._capacity:
            yield ops.Wait(self._room, self._mutex)
        self._items.append(item)
        yield ops.Unlock(self._mutex)
        yield ops.Signal(self._filled, self._broadcasts)

    def take(self) -> Generator[ops.Operation, Any, list[int]]:
        """Remove the oldest item, once there is one."""
        yield ops.Lock(self._mutex)
        while not self._items:
            yield ops.Wait(self._filled, self._mutex)
        item = self._items.popleft()
        yield ops.Unlock(self._mutex)
        yield ops.Signal(self._room, self._broadcasts)
        return item
