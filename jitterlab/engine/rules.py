"""Rules for when a key has no effect, and the facts that they go by. None needs a run."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from jitterlab.base.config import Config
from jitterlab.base.kinds import is_built_in
from jitterlab.engine.board import Board
from jitterlab.engine.system import SCHEDULER
from jitterlab.noise.delays import SyncDelays
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.standins.workload import StandIn
from jitterlab.workloads.tasks import TaskConfig, Tasks

OWN_CORES = "while each thread has a core of its own."
NO_MOVES = "while each thread can use only one core."
NO_CACHES = "on a machine without caches. Add a [machine.memory] that is detailed or analytic."


class Facts:
    """Each is true only if that is certain, so a plug-in leaves false all that it could change."""

    def __init__(self, board: Board) -> None:
        self.board, self.workload = board, board.workload
        self.scheduler = next(part for part in board.parts.values() if part.exclusive_role == SCHEDULER)
        self.known_workload = is_built_in(type(self.workload))
        self.known_scheduler = is_built_in(type(self.scheduler))
        self.sources = [source for source in board.sources.values() if source.enabled]
        self.tasks: list[TaskConfig] = [*getattr(self.workload, "tasks", {}).values()] if self.known_workload else []

    def workload_is(self, *kinds: type) -> bool:
        """Tell whether the workload is of one of these built-in classes."""
        return type(self.workload) in kinds

    def nobody_reads(self, key: str) -> bool:
        """Tell whether no part gives effect to this key of another table."""
        return not any(part.reads_key(key) for part in self.board.parts.values())

    @cached_property
    def workers(self) -> int:
        """The threads of a parallel program, without its daemons."""
        return self.workload.threads or self.board.cores if isinstance(self.workload, Phases | StandIn) else 0

    @cached_property
    def _pinned_workers(self) -> bool:
        return getattr(self.workload, "pinned", True) and self.workers <= self.board.cores

    @cached_property
    def nothing_moves(self) -> bool:
        """Whether each thread can use one core only."""
        if self.board.cores_per_node == 1 or self.workload._passes_messages:
            return True
        if not self.workload_is(Phases, StandIn, Tasks) or any(part.moves_tasks for part in self.board.parts.values()):
            return False
        return self.known_scheduler and self._pinned_workers and all(len(task.cores or ()) == 1 for task in self.tasks)

    @cached_property
    def no_core_is_shared(self) -> bool:
        """Whether each thread has a core of its own for good, which leaves a built-in scheduler no choice."""
        if self.workload._passes_messages:
            return True
        if not (self.workload_is(Phases, StandIn, Tasks) and self.known_scheduler and self.nothing_moves):
            return False
        if self.workers + len(self.tasks) == 1 or (not self.tasks and self.workers <= self.board.cores):
            return True
        users = Counter(task.cores for task in self.tasks)
        return all(cores and len(cores) == count == 1 and cores[0] >= self.workers for cores, count in users.items())

    @cached_property
    def no_sync_delays(self) -> bool:
        """Whether the scenario's own noise leaves synchronisation calls alone."""
        return all(is_built_in(type(source)) and not isinstance(source, SyncDelays) for source in self.sources)


class Rule(NamedTuple):
    """In a table of the class `table`, the `keys` have no effect if `holds(that table, facts)`.

    `keys` are words: `*` is all, `-key` leaves one out, and none at all mean the table as a whole. `why` goes on from
    "has no effect", and may name the `{scheduler}` and the `{workload}`.
    """

    table: type[Config] | tuple[type[Config], ...]
    keys: str
    holds: Callable[[Any, Any], object]
    why: str

    def covers(self, key: str) -> bool:
        """Tell whether it is about this key."""
        words = self.keys.split()
        return key in words or ("*" in words and f"-{key}" not in words)
