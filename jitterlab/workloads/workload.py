"""What every workload provides."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from jitterlab.base.config import ConfigError, PositiveTime
from jitterlab.base.kinds import Kind, Registry, is_built_in
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.recording import Recording
from jitterlab.workloads.ops import Thread
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

if TYPE_CHECKING:
    from jitterlab.recordings.sync.program import RecordedProgram


class Demand(NamedTuple):
    """Some `threads` that make these `references` for the `busy_share` of their time."""

    references: Profile | Trace
    threads: int
    busy_share: float = 1.0


class Replayed(Protocol):
    """Recordings of instructions."""

    def _recordings(self) -> list[Recording]: ...


class Workload(Kind):
    """Threads to run, until they end or for a fixed `duration`. A plug-in overrides `start`."""

    registry: ClassVar[Registry] = Registry("workload")
    _draws: ClassVar[bool] = True  # whether its threads can differ between replications

    duration: PositiveTime | None = None

    def start(self, cores: int) -> Iterable[Thread]:
        """Return the threads that exist at time zero. It is called once for each run, so make shared state here."""
        raise ConfigError("workload", f"{type(self).__name__} has no start(). Add one that returns threads.")

    @property
    def _as_run(self) -> "Workload":
        """The workload that the engine and the parts see, if this one only stands for it."""
        return self

    def _check(self, cores: int) -> None:
        """Refuse, before any run, what does not fit this many cores."""

    def _parts(self) -> tuple[str, ...]:
        """Return the kinds of the parts that carry out its operations, or report on them."""
        return () if is_built_in(type(self)) else ("frames",)

    def memory_demands(self, cores: int) -> list[Demand]:
        """Return the profiles and traces that its keys name."""
        return []

    @property
    def _passes_messages(self) -> bool:
        """Whether it is ranks with messages of their own, and has no threads to start."""
        return False

    @property
    def _replay(self) -> "Replayed | None":
        """What its threads replay, if they execute recorded instructions."""
        return None

    def _noise(self) -> dict[str, NoiseSource]:
        """Return the noise sources that come with it, such as a recorded program's own delays."""
        return {}

    def _program_to_fit(self) -> "RecordedProgram | None":
        """Return the recorded program whose delays come with it as fitted distributions."""
        return None

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        """Return what a user must know of it on this machine, under the scenario's own noise."""
        return []

    def _recordings(self) -> list[Recording]:
        """Return the recordings that it reads."""
        return []

    def _files(self) -> list[Path]:
        """Return the other files that it reads."""
        return []

    def _size(self) -> tuple[int, int] | None:
        """Return about how long it runs, and in how many steps, if that is known."""
        return None

    def _owner(self, thread: Thread, index: int) -> int:
        """Return the number that a first thread's random draws belong to."""
        return index
