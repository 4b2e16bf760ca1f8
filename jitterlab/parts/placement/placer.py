"""A placement policy at work: what its monitors read in each interval, and where it then put each task."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jitterlab.base.errors import InputError, shown
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.placement.monitors import Monitors, Reading

Place = Callable[[Sequence[Reading], Sequence[range]], Mapping[Reading, object]]


class Row(NamedTuple):
    """One task in one interval. `core` is the last that it ran on."""

    start_ns: int
    end_ns: int
    thread: str
    core: int | None
    cache: int | None
    instructions: float
    mpi: float
    occupancy_bytes: float


class Findings(NamedTuple):
    """One run's rows, and how often the policy took a task off its core, and out of its cache."""

    rows: list[Row]
    decisions: int
    core_moves: int
    cache_moves: int


class Placer:
    """Hands a policy its readings, and carries out its answer."""

    def __init__(self, run: Run, memory: MemorySystem, name: str, place: Place) -> None:
        self._name, self._place = name, place
        self._run = run
        self._monitors = Monitors(run, memory)
        self._size = size = run.system.cores_per_cache
        self._caches = tuple(range(first, first + size) for first in range(0, run.board.cores, size))
        self._rows: list[Row] = []
        self._start = self._decisions = self._core_moves = self._cache_moves = 0

    def _read(self) -> dict[Reading, Task]:
        now = self._run.now
        readings = self._monitors.read(task for task in self._run.tasks if not task.background)
        for each, task in readings.items():
            if each.instructions or not task.ended:
                cache = None if each.core is None else each.core // self._size
                row = Row(self._start, now, each.name, each.core, cache, each.instructions, each.mpi, each.occupancy)
                self._rows.append(row)
        self._start = now
        return {each: task for each, task in readings.items() if not task.ended}

    def decide(self) -> None:
        """End an interval."""
        tasks, name = self._read(), self._name
        chosen = self._place(tuple(tasks), self._caches)
        if not isinstance(chosen, Mapping) or not chosen.keys() <= tasks.keys():
            raise InputError(f"{name}.place() returned {shown(chosen)}. Return a dict from its `tasks` to their cores.")
        self._decisions += 1
        for reading, cores in chosen.items():
            try:
                allowed = self._run.system.set_affinity(tasks[reading], cores)
            except InputError as error:
                raise InputError(f"{name}.place(): {error}") from None
            if reading.core is not None and reading.core not in allowed:
                self._core_moves += 1
                self._cache_moves += all(core // self._size != reading.core // self._size for core in allowed)

    def gather(self) -> Findings:
        if self._run.now > self._start:
            self._read()
        return Findings(self._rows, self._decisions, self._core_moves, self._cache_moves)
