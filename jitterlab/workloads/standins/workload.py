"""The workload `stand-in`, and its built-in programs."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from jitterlab.base import notation
from jitterlab.base.config import Config, ConfigError, Count, Parsed, PositiveTime, Time
from jitterlab.base.distributions import RandomTime
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_THREADS
from jitterlab.base.toml import read_toml
from jitterlab.base.units import counted
from jitterlab.noise.delays import SyncDelay, SyncDelays
from jitterlab.noise.sources import NoiseSource, Periodic
from jitterlab.workloads import ops
from jitterlab.workloads.profile import AnyProfile, Fraction
from jitterlab.workloads.standins.patterns import Pattern
from jitterlab.workloads.workload import Workload

_CALIBRATED_THREADS = 16
_WAKERS_ODDS = 0.15  # the paper finds 10 to 15% of the jitter in signals, where programs use them
_JIFFY, _TIMER_CORES = "1ms", 2


class StandInProgram(Config):
    """A `pattern` of synchronisation, a `profile` of memory references, and the jitter that the program meets.

    A wake-up or a contended unlock takes `delay` with this `probability`, and a signal or broadcast with 0.15 of it.
    The timer takes `tick` from each of the first two cores, once a millisecond.
    """

    pattern: Parsed[Pattern]
    profile: AnyProfile
    delay: RandomTime
    probability: Fraction
    tick: Time = "0ns"


@cache
def built_in_programs() -> dict[str, dict[str, Any]]:
    """Return the table of each name that `program` takes."""
    tables = read_toml(Path(__file__).with_name("programs.toml"))
    return {name: keys | {"profile": tables["profiles"][keys["profile"]]} for name, keys in tables["programs"].items()}


def _as_program(value: object) -> StandInProgram:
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
    """A `program` modelled on one of Splash2 or Parsec, whose main thread has `length` of stall-free work.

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
        return max(round(self.length / self.program.pattern.round_ns), 1)

    def _check(self, cores: int) -> None:
        if self.jitter and self.program.tick and cores < _TIMER_CORES:
            raise ConfigError("workload.jitter", "its timer is on cores 0 and 1. Add a core, or set this to false.")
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
        program, sources = self.program, dict[str, NoiseSource]()
        if self.jitter and program.probability:
            usual = SyncDelay(duration=program.delay, probability=program.probability)
            rare = SyncDelay(duration=program.delay, probability=program.probability * _WAKERS_ODDS)
            sources["sync"] = SyncDelays(
                signal=rare, signal_wait=usual, broadcast=rare, broadcast_wait=usual, unlock=usual, lock_unlock=usual
            )
        if self.jitter and program.tick:
            sources["timer"] = Periodic.of(
                {"period": _JIFFY, "duration": f"{int(program.tick)}ns", "cores": list(range(_TIMER_CORES))}
            )
        return sources

    def _warnings(self, cores: int, noise: Mapping[str, NoiseSource]) -> list[str]:
        found = ["A stand-in has a real program's published statistics of jitter, but not its code or its data."]
        count = self.threads or cores
        if self.jitter and not count == cores == _CALIBRATED_THREADS:
            here = f"{counted(count, 'thread')} on {counted(cores, 'core')}"
            found.append(f"Its jitter was calibrated with 16 threads on 16 cores, and is extrapolated to {here}.")
        return found

    def _size(self) -> tuple[int, int]:
        length = max(int(self.length), int(self.program.pattern.round_ns))  # there is at least one round
        return length, self._rounds * self.program.pattern.pieces * (self.threads or _CALIBRATED_THREADS)
