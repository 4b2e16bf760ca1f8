"""What a thread's program can know."""

import itertools
from collections.abc import Callable, Iterator

from jitterlab.base.distributions import Constant, Distribution, as_distribution
from jitterlab.base.streams import Streams, fold


class Context:
    """A thread's view of the run: its `name`, its `index` among its siblings, the time, and its own draws."""

    def __init__(self, name: str, index: int, owner: int, streams: Streams, clock: Callable[[], int]) -> None:
        self.name = name
        self.index = index
        self.owner = owner  # the number that its random draws and its private pages follow from
        self._streams = streams
        self._clock = clock
        self._drawn: dict[str, int] = {}
        self._children = 0

    @property
    def now(self) -> int:
        """The simulated time, in nanoseconds."""
        return self._clock()

    def draw(self, distribution: object, stream: str = "work") -> int:
        """Return this thread's next draw from a named stream, in nanoseconds.

        It is the same in the ideal run and under any noise or scheduler, which keeps comparisons paired.
        """
        index = self._drawn.get(stream, 0)
        self._drawn[stream] = index + 1
        return as_distribution(distribution).draw(workload_key(self._streams, stream), self.owner, index)

    def _draws(self, distribution: Distribution, stream: str) -> Iterator[int]:
        """Yield what repeated calls of `draw` would, much faster."""
        if isinstance(distribution, Constant):
            return itertools.repeat(int(distribution.value))
        return distribution.draws(workload_key(self._streams, stream), self.owner)

    def _child(self, name: str) -> "Context":
        """Return a spawned thread's context. Its draws follow from its parentage, not from when it starts."""
        self._children += 1
        return Context(name, self._children - 1, fold(self.owner, self._children), self._streams, self._clock)


def workload_key(streams: Streams, stream: str) -> int:
    """Return the key of one of the workload's streams."""
    return streams.key(f"workload\0{stream}")
