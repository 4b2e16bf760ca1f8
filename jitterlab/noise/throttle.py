"""Thermal and power throttling, as noise."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Number, PositiveTime
from jitterlab.base.kinds import register
from jitterlab.base.units import exact_time
from jitterlab.noise.primitives import Clusters, Node, Primitive, Traces, Track
from jitterlab.noise.sources import ArrivalRate, NoiseSource

_MOST_STEPS = 10**6


@register("throttle")
class Throttle(NoiseSource):
    """Episodes of `duration` in which a core runs at `speed`, every `period` or at random at `rate`.

    As with clock modulation, the core stops for a part of each `step`. No kernel code runs.
    """

    period: PositiveTime | None = None
    rate: ArrivalRate | None = None
    duration: PositiveTime
    speed: Annotated[Number, Field(ge=0, lt=1)] = 0.5
    step: PositiveTime = "50us"

    @model_validator(mode="after")
    def _check_episodes(self) -> Self:
        if (self.period is None) == (self.rate is None):
            raise ConfigError("period", "episodes come every period or at a rate. Give one of the two.")
        if self.period is not None and self.duration > self.period:
            raise ConfigError("duration", f"{exact_time(self.duration)} is longer than the period. Shorten it.")
        if self.duration > _MOST_STEPS * self.step:
            raise ConfigError("step", f"an episode would have more than {_MOST_STEPS:,} steps. Give a longer one.")
        return self

    def _primitives(self) -> list[Primitive]:
        edges = np.append(np.arange(0, self.duration, self.step), self.duration)
        stops = np.diff(np.rint(edges * (1 - self.speed))).astype(np.int64)
        episode = Track(edges[:-1], stops, np.zeros(len(stops), np.int64))
        if self.period is not None:
            return [Traces([Node(int(self.period), [episode])], [None])]
        return [Clusters(self.rate or 0.0, episode, np.zeros(1, np.int64), [None])]
