"""Each task's misses per instruction, and its occupancy of the last-level cache at each switch-out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from jitterlab.engine.events import Stopped
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.memory.interface import MemorySystem, TaskCounts


@dataclass(frozen=True, eq=False)
class Reading:
    """What the monitors saw of one task in an interval. If it did not run, it keeps its last `mpi` and `occupancy`."""

    name: str
    core: int | None  # where it last ran
    instructions: float
    mpi: float  # last-level misses per instruction
    occupancy: float  # bytes of its last-level cache, as a mean over its switch-outs


class Monitors:
    """The counters of one run. Reading them changes nothing in the caches, and costs no simulated time."""

    def __init__(self, run: Run, memory: MemorySystem) -> None:
        self._memory, self._running = memory, run.system.running
        self._samples: defaultdict[Task, list[float]] = defaultdict(lambda: [0.0, 0])  # their sum and number
        self._last: dict[Task, tuple[TaskCounts, float, float]] = {}
        run.listen(Stopped, lambda event: self._sample(event.task, event.core))

    def _sample(self, task: Task, core: int) -> None:
        if task.number >= 0 and not task.background:
            samples = self._samples[task]
            samples[0] += self._memory.occupancy(task.number + 1, core)
            samples[1] += 1

    def read(self, tasks: Iterable[Task]) -> dict[Reading, Task]:
        """Return these tasks' readings, and begin a new interval."""
        for core, task in enumerate(self._running):
            if task is not None and task not in self._samples:  # it has had the core to itself
                self._sample(task, core)
        readings = {self._reading(task): task for task in tasks}
        self._samples.clear()
        return readings

    def _reading(self, task: Task) -> Reading:
        before, mpi, occupancy = self._last.get(task, (TaskCounts(0, 0), 0.0, 0.0))
        counts = self._memory.task_counts(task.number + 1)
        instructions = counts.instructions - before.instructions
        if instructions > 0:
            mpi = (counts.misses - before.misses) / instructions
        if task in self._samples:
            total, samples = self._samples[task]
            occupancy = total / samples
        self._last[task] = counts, mpi, occupancy
        return Reading(task.name, task.core, instructions, mpi, occupancy)
