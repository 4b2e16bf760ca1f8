"""The policies of Moses, Aisopos, Jaleel, Iyer, Illikkal, Newell and Makineni (CMP$ched$im), and their base."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, ClassVar, TypeVar

from pydantic import Field

from jitterlab.base.config import ConfigError, Number, PositiveTime
from jitterlab.base.kinds import Kind, Registry, register
from jitterlab.base.units import exact_time, parse_time
from jitterlab.parts.memory.config import Memory
from jitterlab.parts.placement.monitors import Reading

MOST_INTERVALS = 100_000
_Item = TypeVar("_Item")


class Placement(Kind):
    """Sets tasks' affinities at the end of each `interval`. Its fields are its config; a plug-in overrides `place`.

    Each run gets its own copy, so it may keep state in private attributes.
    """

    registry: ClassVar[Registry] = Registry("placement")

    interval: PositiveTime = parse_time("800ms")

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        """Return the core, or cores, of each task that is to move. `caches` are the cores of each last-level cache."""
        raise ConfigError("placement", f"{type(self).__name__} has no place(). Add it.")

    def _check(self, memory: Memory | None, duration: int | None) -> None:
        if memory is None:
            problem = "its monitors read the caches, and none are simulated."
            raise ConfigError("placement", f"{problem} Give a [machine.memory] that is detailed or analytic.")
        interval = exact_time(self.interval)
        if self.interval < memory.quantum_ns:
            problem = (
                f"{interval} is less than the {exact_time(memory.quantum_ns)} by which the caches' counters advance."
            )
            raise ConfigError("placement.interval", f"{problem} Lengthen it, or shorten machine.memory.quantum.")
        if (duration or 0) > MOST_INTERVALS * self.interval:
            problem = f"{interval} gives more than the limit of {MOST_INTERVALS:,} intervals in a run."
            raise ConfigError("placement.interval", f"{problem} Lengthen it.")

    @staticmethod
    def spread(heaviest_first: Sequence[_Item], caches: Sequence[range]) -> dict[_Item, int]:
        """Return each task's core, such that heavy tasks do not run at the same time in one cache.

        Neighbours in the order share a core, where they can only take turns. The cores' shares are dealt to the caches
        back and forth, so the heaviest go to different caches, beside the lightest. The heaviest take any extra task.
        """
        rounds = enumerate(zip(*caches, strict=True))
        cores = [core for number, each in rounds for core in (reversed(each) if number % 2 else each)]
        even, extra = divmod(len(heaviest_first), len(cores))
        tasks = iter(heaviest_first)
        return {task: core for rank, core in enumerate(cores) for task in islice(tasks, even + (rank < extra))}


@register("watch")
class Watch(Placement):
    """Reads the monitors and moves nothing."""

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        return {}


@register("misses")
class ByMisses(Placement):
    """The heaviest tasks are those with the most misses per instruction."""

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        return self.spread(sorted(tasks, key=lambda task: -task.mpi), caches)


@register("capacity")
class ByCapacity(Placement):
    """The heaviest tasks are those that hold the most of their cache."""

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        return self.spread(sorted(tasks, key=lambda task: -task.occupancy), caches)


@register("hybrid")
class Hybrid(Placement):
    """As `capacity`, but in the larger half a task with more than `threshold` misses per instruction is poison.

    Poison tasks follow the rest of that half, which so gets other cores and caches, and the lightest company.
    """

    threshold: Annotated[Number, Field(gt=0, le=1)] = 0.008

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        order = sorted(tasks, key=lambda task: -task.occupancy)
        half = (len(order) + 1) // 2
        order[:half] = sorted(order[:half], key=lambda task: task.mpi > self.threshold)
        return self.spread(order, caches)
