"""The workload `stand-in`, and its built-in programs."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from jitterlab.base import notation
from jitterlab.base.config import ConfigError, Count, Parsed, PositiveTime
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_THREADS
from jitterlab.base.toml import read_toml
from jitterlab.base.units import counted
from jitterlab.noise.sources import NoiseSource
from jitterlab.workloads import ops
from jitterlab.workloads.benchmarks.workload import benchmarks
from jitterlab.workloads.jitter import CALIBRATED_CORES, Jitter
from jitterlab.workloads.profile import AnyProfile
from jitterlab.workloads.standins.patterns import Pattern
from jitterlab.workloads.workload import Workload


class StandInProgram(Jitter):
    """A `pattern` of synchronisation, a `profile` of memory references, and the jitter that the program meets.

    A wake-up or a contended unlock takes `delay` with this `probability`, and a signal or broadcast with 0.15 of it.
    The timer takes `tick` from each of the first two cores, once a millisecond.
    """

    pattern: Parsed[Pattern]
    profile: AnyProfile


@cache
def built_in_programs() -> dict[str, dict[str, Any]]:
    """Return the table of each name that `program` takes."""
    return read_toml(Path(__file__).with_name("programs.toml"))


def _as_program(value: object) -> StandInProgram:
    if isinstance(value, str) and (name := value.removesuffix("-like")) in benchmarks():
        raise InputError(f'{name} runs itself, and has no stand-in. Use kind = "benchmark" with program = "{name}".')
    if isinstance(value, StandInProgram):
        return value
    if isinstance(value, Mapping):
        return StandInProgram.of(value)
    programs = built_in_programs()
    if not isinstance(value, str) or value not in programs:
        raise InputError(f"There is no stand-in called {shown(value)}. {suggest(value, programs, 'stand-ins')}")
    return StandInProgram.of(programs[value])


@register("stand-in")
class StandIn(Workload):
    """A `program` that is modelled on a real one, whose main thread has `length` of stall-free work.

    There is one thread a core unless `threads` says otherwise. Thread i is `pinned` to core i, where there are cores
    enough. With `jitter`, it brings the noise sources `sync` and `timer` that it was calibrated with.
    """

    program: Annotated[
        Parsed[StandInProgram], PlainValidator(_as_program, notation.one_of(built_in_programs) | StandInProgram)
    ]
    length: PositiveTime = "70ms"
    threads: Annotated[Count, Field(le=MAX_THREADS)] | None = None
    pinned: bool = True
    jitter: bool = True

    @property
    def _rounds(self) -> int:
        return max(round(self.length / self.program.pattern.work), 1)

    def _check(self, cores: int) -> None:
        if self.jitter:
            self.program._check(cores)
        count, least = self.threads or cores, self.program.pattern.least_threads
        if count < least:
            raise ConfigError("workload.threads", f"this program cannot run on {count}. Give {least} or more.")

    def _parts(self) -> tuple[str, ...]:
        return (*super()._parts(), "sync-delays")

    def start(self, cores: int) -> Iterable[ops.Thread]:
        count = self.threads or cores
        bodies = self.program.pattern.bodies(count, self._rounds, self.program.profile)
        pinned = self.pinned and count <= cores
        return [ops.Thread(f"thread {i}", body, cores=[i] if pinned else None) for i, body in enumerate(bodies)]

    def _noise(self) -> dict[str, NoiseSource]:
        return self.program._sources() if self.jitter else {}

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        found = ["A stand-in has a real program's published statistics of jitter, but not its code or its data."]
        count = self.threads or cores
        if self.jitter and not count == cores == CALIBRATED_CORES:
            here = f"{counted(count, 'thread')} on {counted(cores, 'core')}"
            found.append(f"Its jitter was calibrated with 16 threads on 16 cores, and is extrapolated to {here}.")
        return found

    def _size(self) -> tuple[int, int]:
        length = max(int(self.length), int(self.program.pattern.work))  # there is at least one round
        return length, self._rounds * self.program.pattern.pieces * (self.threads or CALIBRATED_CORES)
