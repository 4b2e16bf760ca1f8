"""Noise sources that are described by a few numbers."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, PlainValidator

from jitterlab.base.config import ConfigError, CoreList, Parsed, PositiveTime, Rate, Time
from jitterlab.base.distributions import RandomTime
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import Kind, Registry, register
from jitterlab.noise.primitives import Arrivals, Delay, Primitive, Ticks
from jitterlab.recordings.recording import Recording


def _as_names(value: object) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f'{shown(value)} names no handler. Give a name such as "timer", or a list of them.')
    return names


HandlerNames = Annotated[
    Parsed[tuple[str, ...]], PlainValidator(_as_names, str | Annotated[list[str], Field(min_length=1)])
]


class NoiseSource(Kind):
    """Something that takes time from cores. A plug-in overrides `reduce`.

    `cores` limits it to some cores (of each node, on a cluster with `cores_per_node`), and `aligned`
    gives all cores the same events, as co-scheduling does. With a recorded `machine.memory.kernel`,
    it runs the `handler` of that name in place of the usual one.
    """

    registry: ClassVar[Registry] = Registry("noise source")

    enabled: bool = True
    cores: CoreList | None = None
    aligned: bool = False
    handler: HandlerNames | None = None

    def reduce(self) -> "NoiseSource | list[NoiseSource]":
        """Return built-in sources that together make this one. `Replay(recording=...)` takes any arrays."""
        raise ConfigError("", f"{type(self).__name__} has no reduce(). Add one that returns built-in sources.")

    def _primitives(self) -> list[Primitive] | None:
        """Return what a built-in source hands to the kernels."""
        return None

    def _recordings(self) -> list[Recording]:
        """Return the recordings that it reads."""
        return []

    def _warnings(self) -> list[str]:
        return []


def _under_a_gigahertz(rate: float) -> float:
    if rate > 1e9:
        raise InputError(f"{rate:g}Hz is more than one detour a nanosecond. Give a lower rate.")
    return rate


ArrivalRate = Annotated[Rate, AfterValidator(_under_a_gigahertz)]


@register("periodic")
class Periodic(NoiseSource):
    """A detour every `period`, from a random phase on each core unless `offset` fixes the first start."""

    period: PositiveTime
    duration: RandomTime
    offset: Time | None = None

    def _primitives(self) -> list[Primitive]:
        return [Ticks(self.period, self.offset, self.duration.reduced)]


@register("poisson")
class Poisson(NoiseSource):
    """Detours at random times, at `rate` on each core."""

    rate: ArrivalRate
    duration: RandomTime

    def _primitives(self) -> list[Primitive]:
        return [Arrivals(self.rate, self.duration.reduced)]


@register("per-phase")
class PerPhase(NoiseSource):
    """A delay after each thread's work in each phase. Detours stretch it, as they do work."""

    duration: RandomTime

    def _primitives(self) -> list[Primitive]:
        return [Delay(self.duration.reduced)]
