"""The steps of a replayed thread. A `kind` is a position in `SYNC_KINDS`, or None, and a thread is its position."""

from dataclasses import dataclass
from typing import NamedTuple

from jitterlab.recordings.sync.holds import Claim
from jitterlab.workloads import ops
from jitterlab.workloads.delays import Delayed


class Take(NamedTuple):
    """Take a lock, when its holders in this run leave enough of it."""

    claim: Claim
    delay: Delayed | None = None


class Give(NamedTuple):
    """Let go of a lock."""

    lock: int
    delay: Delayed | None = None


class Enter(NamedTuple):
    """Enter a call for which other threads may wait."""

    row: int
    kind: int | None
    delay: Delayed | None


class Follow(NamedTuple):
    """Wait until each of some calls has been entered, and `then` take a lock, as a wait on a condition does."""

    calls: dict[int, int]  # the thread of each row
    kind: int | None
    delay: Delayed | None
    then: Take | None


@dataclass(eq=False)
class Round:
    """One opening of a barrier."""

    parties: list[int]


class Meet(NamedTuple):
    """Arrive at a barrier."""

    round: Round
    waits: bool  # not if the recording ends in this call
    delay: Delayed | None


class Create(NamedTuple):
    """Start a thread."""

    thread: int


class Join(NamedTuple):
    """Wait for the end of a thread."""

    thread: int


class Idle(NamedTuple):
    """From here on, leave out sleeps and work once all the rows of `until` have been entered. None ends that."""

    until: tuple[int, ...] | None
    is_woken: bool = False  # also from the sleep that it is in


# A number is work: time, or instructions.
Step = int | ops.Sleep | Delayed | Take | Give | Enter | Follow | Meet | Create | Join | Idle


class ThreadScript(NamedTuple):
    """One thread. One without a `creator` is there from the start."""

    name: str
    number: int  # in the recording
    creator: int | None
    steps: list[Step]

    @property
    def work(self) -> int:
        """All of its work."""
        return sum(step for step in self.steps if isinstance(step, int))
