"""Which stream of memory references each task is in, and its place there."""

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import fold
from jitterlab.engine.task import Task
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.memory.kernel_code import KernelCode
from jitterlab.workloads.ops import References
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace


class Cursor:
    """The current phase's `stream`, and the work that is `left` in that phase."""

    __slots__ = ("_number", "_phases", "left", "references", "stream")

    def __init__(
        self, memory: MemorySystem, owner: int, key: int, references: KernelCode | Trace, privileged: bool
    ) -> None:
        self.references = references
        stages: list[tuple[int, KernelCode | Trace]] = [(MAX_TIME_NS, references)]
        if isinstance(references, Profile) and references.phases:
            stages = [*references.stages()]
        self._phases = [(work, memory.open(owner, key, each, privileged)) for work, each in stages]
        self._number = 0
        self.left, self.stream = self._phases[0]

    def next_phase(self) -> None:
        """Go on to the next phase, or back to the first."""
        self._number = (self._number + 1) % len(self._phases)
        self.left, self.stream = self._phases[self._number]


class TaskReferences:
    """Keeps each task's place in every profile and trace that it has used."""

    def __init__(self, memory: MemorySystem, kernel: KernelCode, key: int, work_factor: float = 1.0) -> None:
        self._memory, self._kernel, self._key, self._work_factor = memory, kernel, key, work_factor

    def point(self, task: Task, references: References | KernelCode, privileged: bool) -> None:
        """Make a task's next work draw on these references."""
        if references is None:
            if not privileged:
                task.cursor = None
                return
            references = self._kernel
        cursors = task.cursors = task.cursors or {}
        cursor = cursors.get((id(references), privileged))
        if cursor is None:
            # A program may build the same profile anew for each operation, and must still go on where it was.
            same = (
                each for (_, level), each in cursors.items() if level == privileged and each.references == references
            )
            cursor = next(same, None)
        if cursor is None:
            key = int(fold(self._key, task.context.owner))
            timed = references.stretched(self._work_factor) if isinstance(references, Profile) else references
            cursor = Cursor(self._memory, task.number + 1, key, timed, privileged)
            cursor.references = references
            cursors[id(references), privileged] = cursor
        task.cursor = cursor
