"""The ways in which a stand-in's threads synchronise. Thread 0 is the main thread, and takes no contended lock."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Annotated, ClassVar

from pydantic import Field

from jitterlab.base.config import Count, Integer, Number, PositiveTime, Time
from jitterlab.base.distributions import Uniform
from jitterlab.base.kinds import Kind, Registry, register
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.standins.primitives import Channel, by_barrier, by_signals

Body = Callable[[Context], ops.Program]
Few = Annotated[Count, Field(le=10**4)]
_WHOLE = 10**6


def _parts(me: Context, stream: str) -> Iterator[int]:
    """Yield a thread's uniform draws from 0 to `_WHOLE`."""
    return me._draws(Uniform.of({"maximum": f"{_WHOLE}ns"}), stream)


class Pattern(Kind):
    """Rounds, in each of which a thread has about `work` to do. Each piece of it is off by up to `variation`."""

    registry: ClassVar[Registry] = Registry("pattern")
    least_threads: ClassVar[int] = 2

    work: PositiveTime
    variation: Annotated[Number, Field(ge=0, lt=1)] = 0.02

    @property
    def pieces(self) -> int:
        """About how many pieces of work a thread has in a round."""
        return 1

    def bodies(self, threads: int, rounds: int, profile: Profile) -> list[Body]:
        """Return each thread's program, for one run."""
        raise NotImplementedError

    def _lengths(self, me: Context, mean: float, stream: str = "work") -> Iterator[int]:
        least, step = mean * (1 - self.variation), 2 * mean * self.variation / _WHOLE
        return (round(least + step * draw) for draw in _parts(me, stream))


@register("barriers")
class Barriers(Pattern):
    """A barrier stands between rounds. With `signals`, the last to arrive wakes the others one by one instead.

    In a round a worker enters `sections` critical sections, which each hold one of `mutexes` for `held`.
    """

    signals: bool = False
    sections: Annotated[Integer, Field(ge=0, le=10**4)] = 0
    mutexes: Few = 1
    held: Time = "0ns"

    @property
    def pieces(self) -> int:
        return 2 * self.sections + 1

    def bodies(self, threads: int, rounds: int, profile: Profile) -> list[Body]:
        meet = (by_signals if self.signals else by_barrier)(threads)
        mutexes = [ops.Mutex(f"data {number}") for number in range(self.mutexes)]
        sections = [(ops.Lock(mutex), ops.Compute(self.held), ops.Unlock(mutex)) for mutex in mutexes]

        def main(me: Context) -> ops.Program:
            for number, work in enumerate(islice(self._lengths(me, self.work), rounds)):
                yield from meet(me) if number else ()
                yield ops.Compute(work, profile)

        def worker(me: Context) -> ops.Program:
            places, choices = _parts(me, "places"), _parts(me, "mutexes")
            for number, work in enumerate(islice(self._lengths(me, self.work), rounds)):
                yield from meet(me) if number else ()
                done = 0
                for place in sorted(islice(places, self.sections)):
                    reached = work * place // _WHOLE
                    yield ops.Compute(reached - done, profile)
                    yield from sections[next(choices) % self.mutexes]
                    done = reached
                yield ops.Compute(work - done, profile)

        return [main, *[worker] * (threads - 1)]


@register("queues")
class Queues(Pattern):
    """Workers take tasks from locked queues until they are empty, and then meet the main thread, which refills them.

    A round has `tasks` for each worker. Each queue serves `sharers` workers, and taking a task holds it for `held`.
    """

    tasks: Few = 4
    sharers: Few = 16
    held: Time = "0ns"

    @property
    def pieces(self) -> int:
        return 2 * self.tasks + 1

    def bodies(self, threads: int, rounds: int, profile: Profile) -> list[Body]:
        meet, take = ops.Arrive(ops.Barrier(threads)), ops.Compute(self.held)
        homes = [worker // self.sharers for worker in range(threads - 1)]
        mutexes = [ops.Mutex(f"queue {number}") for number in range(homes[-1] + 1)]
        # One set is filled for the next round while the other is being emptied.
        queues: list[list[deque[int]]] = [[deque() for _ in mutexes] for _ in range(2)]

        def main(me: Context) -> ops.Program:
            tasks = self._lengths(me, self.work / self.tasks, "tasks")
            for number, work in enumerate(islice(self._lengths(me, self.work), rounds)):
                for home in homes:
                    queues[number % 2][home].extend(islice(tasks, self.tasks))
                yield meet
                yield ops.Compute(work, profile)

        def worker(home: int, me: Context) -> ops.Program:
            lock, unlock = ops.Lock(mutexes[home]), ops.Unlock(mutexes[home])
            for number in range(rounds):
                yield meet
                queue = queues[number % 2][home]
                while queue:
                    yield lock
                    task = queue.popleft() if queue else 0
                    yield take
                    yield unlock
                    yield ops.Compute(task, profile)

        return [main, *(partial(worker, home) for home in homes)]


@register("pipeline")
class Pipeline(Pattern):
    """The main thread makes an item a round, which passes through `stages` and then to the last thread.

    The other threads are divided among the stages, whose work is in proportion. A queue of `capacity` items stands
    before each stage. With `broadcasts`, a change to a queue wakes all who wait for it.
    """

    least_threads: ClassVar[int] = 3

    stages: Few = 3
    capacity: Few = 4
    broadcasts: bool = False

    def bodies(self, threads: int, rounds: int, profile: Profile) -> list[Body]:
        stages = min(self.stages, threads - 2)
        widths = [*(len(range(stage, threads - 2, stages)) for stage in range(stages)), 1]
        channels = [Channel(f"stage {n}", self.capacity, rounds, self.broadcasts) for n in range(1, stages + 2)]

        def main(me: Context) -> ops.Program:
            later = self._lengths(me, self.work, "items")
            for work in islice(self._lengths(me, self.work), rounds):
                yield ops.Compute(work, profile)
                yield from channels[0].put([next(later) * width for width in widths])

        def worker(stage: int, me: Context) -> ops.Program:
            while channels[stage].claim():
                item = yield from channels[stage].take()
                yield ops.Compute(item[stage], profile)
                if stage < stages:
                    yield from channels[stage + 1].put(item)

        return [main, *(partial(worker, stage) for stage, width in enumerate(widths) for _ in range(width))]
