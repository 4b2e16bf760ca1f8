"""A program of Splash-3 or PARSEC as a workload."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import PlainValidator

from jitterlab.base import notation
from jitterlab.base.config import ConfigError, Count, FilePath
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.toml import read_toml
from jitterlab.base.units import counted
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.recording import Recording
from jitterlab.workloads import ops
from jitterlab.workloads.jitter import CALIBRATED_CORES, Jitter
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.workload import Workload

_FOLDER = Path(__file__).parent


@cache
def benchmarks() -> dict[str, dict[str, Any]]:
    """Return, for each name that `program` takes, what was recorded."""
    return read_toml(_FOLDER / "programs.toml")


@cache
def _jitter_of(name: str) -> Jitter:
    return Jitter.of(read_toml(_FOLDER / "calibrated.toml")[name])


def _as_name(value: object) -> str:
    if not isinstance(value, str) or value not in benchmarks():
        raise InputError(f"There is no benchmark called {shown(value)}. {suggest(value, benchmarks(), 'benchmarks')}")
    return value


@register("benchmark")
class Benchmark(Workload):
    """The clone of a real `program` of Splash-3 or PARSEC, or your own recording of it in `file`.

    It runs whole, or for about its first `instructions`. With `jitter`, it brings the noise sources `sync` and
    `timer` that were calibrated for it on the preset `jitter-unit`.
    """

    _draws: ClassVar[bool] = False

    program: Annotated[str, PlainValidator(_as_name, notation.one_of(benchmarks))]
    file: FilePath | None = None
    instructions: Count | None = None
    jitter: bool = True

    @property
    def _replay(self) -> ProgramReplay:
        file = self.file or _FOLDER / "clones" / f"{self.program}.parquet"
        return ProgramReplay(file=file, instructions=self.instructions)

    def _check(self, cores: int) -> None:
        if not any(recording.instructions for recording in self._recordings()):
            raise ConfigError("workload.file", "it has no instructions. Record them with: jitterlab record program")
        if self.jitter:
            _jitter_of(self.program)._check(cores)

    def _parts(self) -> tuple[str, ...]:
        return (*self._replay._parts(), "sync-delays")

    def start(self, cores: int) -> Iterable[ops.Thread]:
        return self._replay.start(cores)

    def _recordings(self) -> list[Recording]:
        return self._replay._recordings()

    def _size(self) -> tuple[int, int]:
        return self._replay._size()

    def _noise(self) -> dict[str, NoiseSource]:
        return _jitter_of(self.program)._sources() if self.jitter else {}

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        found = self._replay._warnings(cores, noise)
        if self.jitter and cores != CALIBRATED_CORES:
            found.append(f"Its jitter was calibrated on 16 cores, and is extrapolated to {counted(cores, 'core')}.")
        return found
