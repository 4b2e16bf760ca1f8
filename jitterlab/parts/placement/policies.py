"""The policies of Moses, Aisopos, Jaleel, Iyer, Illikkal, Newell and Makineni (CMP$ched$im), and their base."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import Field

from jitterlab.base.config import ConfigError, Number, PositiveTime
from jitterlab.base.kinds import Registry, register
from jitterlab.base.units import exact_time
from jitterlab.engine.board import Board
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.run import Run
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.placement import report
from jitterlab.parts.placement.monitors import Reading
from jitterlab.parts.placement.placer import Findings, Placer

MOST_INTERVALS = 100_000
_Item = TypeVar("_Item")


class Placement(Part):
    """Sets tasks' affinities at the end of each `interval`. Its fields are its config; a plug-in overrides `place`.

    Each run gets its own copy, so it may keep state in attributes. The ideal run has it too.
    """

    registry: ClassVar[Registry] = Registry("placement")
    exclusive_role = "placement policy"
    in_ideal_run = moves_tasks = True
    varies_pace = False

    interval: PositiveTime = "800ms"

    def place(self, tasks: Sequence[Reading], caches: Sequence[range]) -> Mapping[Reading, object]:
        """Return the core, or cores, of each task that is to move. `caches` are the cores of each last-level cache."""
        raise ConfigError("placement", f"{type(self).__name__} has no place(). Add it.")

    def check_board(self, board: Board) -> None:
        memory = board.find(Memory)
        if memory is None:
            problem = "its monitors read the caches, and none are simulated."
            raise ConfigError("placement", f"{problem} Give a [machine.memory] that is detailed or analytic.")
        interval = exact_time(self.interval)
        if self.interval < memory.quantum_ns:
            problem = (
                f"{interval} is less than the {exact_time(memory.quantum_ns)} by which the caches' counters advance."
            )
            raise ConfigError("placement.interval", f"{problem} Lengthen it, or shorten machine.memory.quantum.")
        self._require_few_intervals(board.workload.duration or 0)

    def _require_few_intervals(self, duration: int) -> None:
        if duration > MOST_INTERVALS * self.interval:
            problem = f"{exact_time(self.interval)} gives more than the limit of {MOST_INTERVALS:,} intervals in a run."
            raise ConfigError("placement.interval", f"{problem} Lengthen it.")

    def attach(self, run: Run) -> None:
        self._placer = Placer(run, cast(Memory, run.part(Memory)).system, type(self).__name__, self.place)

        def decide() -> None:
            self._require_few_intervals(run.now)  # a run without a duration shows its length only now
            self._placer.decide()

        run.system.every(int(self.interval), decide, always=True)

    def end_run(self, run: Run) -> Findings:
        return self._placer.gather()

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(runs)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(runs, self.interval)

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

    moves_tasks = False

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
