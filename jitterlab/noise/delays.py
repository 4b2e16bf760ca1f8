"""Passive jitter: the delays of synchronisation calls that enter the kernel.

The six kinds are those of Chandran, Kallurkar, Gupta and Sarangi (IEEE TPDS, 2014).
"""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jitterlab.base.config import Config, ConfigError, Number, Parsed
from jitterlab.base.distributions import Mixture, RandomTime, Reduced, as_distribution
from jitterlab.base.errors import shown, suggest
from jitterlab.base.kinds import register
from jitterlab.noise.primitives import RECORDED_KINDS, CallDelay, Primitive
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.sync.kinds import SYNC_KINDS

_KEYS = [kind.replace("-", "_") for kind in SYNC_KINDS]


class SyncDelay(Config):
    """A call of one kind that enters the kernel takes `duration`, with this `probability`, and else no time."""

    duration: RandomTime
    probability: Annotated[Number, Field(ge=0, le=1)] = 1.0

    def _sizes(self) -> Reduced:
        weights = (1 - self.probability, self.probability)
        return Mixture(components=(as_distribution(0), self.duration), weights=weights).reduced


@register("sync")
class SyncDelays(NoiseSource):
    """Delays of synchronisation calls that enter the kernel, by kind. They run as the kernel's instructions.

    A thread that wakes a blocked one bears `signal`, `broadcast` or `unlock`. The woken thread bears
    `signal_wait`, `broadcast_wait` or `lock_unlock` once it has a core. A barrier opens by a broadcast.
    A `duration` is the time at nominal frequency, without a remedy in the caches. Detours stretch it, as they do work.
    """

    signal: Parsed[SyncDelay] | None = None
    signal_wait: Parsed[SyncDelay] | None = None
    broadcast: Parsed[SyncDelay] | None = None
    broadcast_wait: Parsed[SyncDelay] | None = None
    unlock: Parsed[SyncDelay] | None = None
    lock_unlock: Parsed[SyncDelay] | None = None

    @model_validator(mode="after")
    def _check_some(self) -> Self:
        if not any(getattr(self, key) for key in _KEYS):
            raise ConfigError("", f"it names no delay. Add one or more of: {', '.join(_KEYS)}.")
        return self

    def _primitives(self) -> list[Primitive]:
        delays: list[SyncDelay | None] = [getattr(self, key) for key in _KEYS]
        return [CallDelay(kind, delay._sizes()) for kind, delay in enumerate(delays) if delay]


class RecordedDelays(NoiseSource):
    """Owns the accounts of the delays that a workload attaches to its own operations, for some `kinds`."""

    kinds: tuple[str, ...] = SYNC_KINDS

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        for kind in self.kinds:
            if kind not in RECORDED_KINDS:
                raise ConfigError("kinds", f"{shown(kind)} is not known. {suggest(kind, RECORDED_KINDS, 'kinds')}")
        return self

    def _primitives(self) -> list[Primitive]:
        return [CallDelay(number, None) for number, kind in enumerate(RECORDED_KINDS) if kind in self.kinds]
