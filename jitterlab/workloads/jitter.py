"""The jitter that a program of the jitter-unit paper brings with it."""

from jitterlab.base.config import Config, ConfigError, Time
from jitterlab.base.distributions import RandomTime
from jitterlab.noise.delays import SyncDelay, SyncDelays
from jitterlab.noise.sources import NoiseSource, Periodic
from jitterlab.workloads.profile import Fraction

CALIBRATED_CORES = 16
_WAKERS_ODDS = 0.15  # the paper finds 10 to 15% of the jitter in signals, where programs use them
_JIFFY, _TIMER_CORES = "1ms", 2


class Jitter(Config):
    """A wake-up or a contended unlock takes `delay` with this `probability`, and a signal or broadcast with 0.15 of it.

    The timer takes `tick` from each of the first two cores, once a millisecond.
    """

    delay: RandomTime
    probability: Fraction
    tick: Time = "0ns"

    def _check(self, cores: int) -> None:
        if self.tick and cores < _TIMER_CORES:
            raise ConfigError("workload.jitter", "its timer is on cores 0 and 1. Add a core, or set this to false.")

    def _sources(self) -> dict[str, NoiseSource]:
        sources: dict[str, NoiseSource] = {}
        if self.probability:
            usual = SyncDelay(duration=self.delay, probability=self.probability)
            rare = SyncDelay(duration=self.delay, probability=self.probability * _WAKERS_ODDS)
            sources["sync"] = SyncDelays(
                signal=rare, signal_wait=usual, broadcast=rare, broadcast_wait=usual, unlock=usual, lock_unlock=usual
            )
        if self.tick:
            sources["timer"] = Periodic.of(
                {"period": _JIFFY, "duration": f"{int(self.tick)}ns", "cores": list(range(_TIMER_CORES))}
            )
        return sources
