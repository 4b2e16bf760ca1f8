"""A thread's place in a profile or a trace."""

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.traces.trace import Trace


class Cursor:
    """The current phase's `stream`, and the work that is `left` in that phase."""

    __slots__ = ("_number", "_phases", "left", "references", "stream")

    def __init__(
        self, memory: MemorySystem, owner: int, key: int, references: Profile | Trace, privileged: bool
    ) -> None:
        self.references = references
        stages: list[tuple[int, Profile | Trace]] = [(MAX_TIME_NS, references)]
        if isinstance(references, Profile) and references.phases:
            stages = [*references._stages()]
        self._phases = [(work, memory.open(owner, key, each, privileged)) for work, each in stages]
        self._number = 0
        self.left, self.stream = self._phases[0]

    def next_phase(self) -> None:
        """Go on to the next phase, or back to the first."""
        self._number = (self._number + 1) % len(self._phases)
        self.left, self.stream = self._phases[self._number]
