"""Mutexes, condition variables, barriers and joins, all as queues of waiters, as with a futex."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from jitterlab.base.errors import InputError
from jitterlab.base.units import format_time
from jitterlab.engine.task import Task
from jitterlab.recordings.sync.kinds import BROADCAST, SIGNAL, UNLOCK
from jitterlab.workloads import ops

Wait = Callable[[Task, object, int, bool], None]  # a task, what it awaits, how long it spins, and whether for a lock
# The waiters, their waker, the kind of its call if that is one of SYNC_KINDS, and whether it opens a barrier.
Release = Callable[[Sequence[Task], Task, int | None, bool], None]


class Synchronisation:
    """The state of one run's synchronisation objects. Each method carries out one operation."""

    def __init__(self, wait: Wait, release: Release) -> None:
        self._wait = wait
        self._release = release
        self._waiters: defaultdict[object, deque[Task]] = defaultdict(deque)
        self._holders: dict[ops.Mutex, Task] = {}

    def queue(self, task: Task, awaited: object, spin: int, for_lock: bool = False) -> None:
        """Make a task wait until `awaited` is released."""
        self._waiters[awaited].append(task)
        self._wait(task, awaited, spin, for_lock)

    def _release_first(self, awaited: object, waker: Task, kind: int | None) -> Task | None:
        waiters = self._waiters.get(awaited)
        if not waiters:
            return None
        first = waiters.popleft()
        if not waiters:
            del self._waiters[awaited]
        self._release((first,), waker, kind, False)
        return first

    def release_all(self, awaited: Iterable[object], waker: Task, kind: int | None, at_barrier: bool = False) -> None:
        """Release, in one call, every task that waits for one of `awaited`."""
        if waiters := [waiter for each in awaited for waiter in self._waiters.pop(each, ())]:
            self._release(waiters, waker, kind, at_barrier)

    def lock(self, task: Task, operation: ops.Lock) -> None:
        mutex = operation.mutex
        if mutex in self._holders:
            self.queue(task, mutex, mutex.spin_ns, for_lock=True)
        else:
            self._holders[mutex] = task

    def unlock(self, task: Task, operation: ops.Unlock | ops.Wait) -> None:
        mutex = operation.mutex
        if self._holders.pop(mutex, None) is not task:
            raise InputError(f"Thread {task.name!r} gives up {describe(mutex)}, which it does not hold. Lock it first.")
        if successor := self._release_first(mutex, task, UNLOCK if type(operation) is ops.Unlock else None):
            self._holders[mutex] = successor

    def wait(self, task: Task, operation: ops.Wait) -> None:
        self.unlock(task, operation)
        task.pending.append(ops.Lock(operation.mutex))
        self.queue(task, operation.condition, operation.condition.spin_ns)

    def signal(self, task: Task, operation: ops.Signal) -> None:
        if operation.everyone:
            self.release_all((operation.condition,), task, BROADCAST)
        else:
            self._release_first(operation.condition, task, SIGNAL)

    def arrive(self, task: Task, operation: ops.Arrive) -> None:
        barrier = operation.barrier
        waiters = self._waiters[barrier]
        if len(waiters) + 1 < barrier.parties:
            waiters.append(task)
            self._wait(task, barrier, barrier.spin_ns, False)
        else:
            self.release_all((barrier,), task, BROADCAST, at_barrier=True)

    def join(self, task: Task, other: Task) -> None:
        if not other.ended:
            self.queue(task, other, 0)

    def deadlock(self, stuck: Iterable[Task], now: int) -> InputError:
        """Return the error that says who waits for what."""
        lines = []
        for task in stuck:
            awaited = task.awaited
            line = f"{task.name!r} waits for {describe(awaited)}"
            if isinstance(awaited, ops.Mutex):
                holder = self._holders[awaited]
                line += f", held by {holder.name!r}" + (", which has ended" if holder.ended else "")
            elif isinstance(awaited, ops.Barrier):
                line += f", reached by {len(self._waiters[awaited])} of {awaited.parties}"
            lines.append(line)
        listed = "; ".join(lines[:6]) + (f"; and {len(lines) - 6} more" if len(lines) > 6 else "")
        return InputError(
            f"Deadlock at {format_time(now)}: {listed}. "
            "Take locks in one order, and give every wait a thread that ends it."
        )


def describe(awaited: object) -> str:
    """Name what a task waits for."""
    if isinstance(awaited, ops.Waitable):
        kind = type(awaited).__name__.lower()
        return f"a {kind}" if awaited.name == kind else f"the {kind} {awaited.name!r}"
    return f"the end of {awaited.name!r}" if isinstance(awaited, Task) else str(awaited)
