"""All that cores and threads know of a memory system and of a bus."""

from typing import Any, Protocol

Traffic = tuple[int, int, int]  # transfers that a core waited for, bytes on the bus, and those of them for memory


class Caches(Protocol):
    """What a core sends its references to. An owner is a task's number plus one."""

    def run(
        self, core: int, stream: object, now: int, work_ns: int, time_ns: int, speed: float, clock: float | None = None
    ) -> tuple[int, int, Traffic]:
        """Go on with a stream, and return the stall-free work at nominal frequency, the stall, and the traffic.

        It stops when the work reaches `work_ns`, or when work / `speed` + stall reaches `time_ns`. The work is 1 to
        `work_ns`. Parts of a nanosecond, and an instruction's excess over `work_ns`, are carried to the next call.
        Private caches follow the `clock`, which by default is the `speed`.
        """

    def run_kernel(
        self, core: int, code: Any, now: int, work_ns: int, time_ns: int, speed: float, clock: float
    ) -> tuple[int, int, Traffic, float]:
        """Do as `run` does with the core's stream of this `code`. Also return the stall that no frequency shortens."""

    def intrude(
        self, core: int, code: Any, now: int, time_ns: int, speed: float, clock: float | None = None
    ) -> Traffic:
        """Fill this much time, stalls included, with that stream's references."""

    def switched(self, core: int, now: int, owner: int) -> None:
        """Note that a core turns to another task."""


class Channel(Protocol):
    """What a core's traffic queues for."""

    def carry(self, core: int, now: int, time_ns: int, traffic: Traffic, waits: bool, is_delay: bool = False) -> int:
        """Take the traffic of a batch that would last `time_ns` alone, and return its queueing delay."""

    def expect_departure(self, core: int) -> None:
        """Note that a core's present batch is the last of its operation."""


class Cursor(Protocol):
    """A thread's place in its `references`: the current phase's `stream`, and the work that is `left` in that phase."""

    @property
    def references(self) -> object: ...

    stream: object
    left: int

    def next_phase(self) -> None:
        """Go on to the next phase, or back to the first."""
