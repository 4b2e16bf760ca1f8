"""What a core's last private cache does as user and kernel take turns (Chandran et al., 2014, C.1 and F)."""

import math

import numpy as np

from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.config import OS_CACHE
from jitterlab.parts.memory.interface import USER
from jitterlab.parts.memory.kernels import layout, maintenance
from jitterlab.parts.memory.kernels.running import LONGEST_NS

PREFETCH_AT, UNPIN_AT = 0.9, 0.95  # shares of the predicted epoch
_WEIGHT = 1 / 8  # of the latest epoch in the moving average


class Epochs:
    """One core's prefetching, pinning and flushing. An epoch is the time that it runs at one privilege level."""

    def __init__(self, chip: Chip, core: int) -> None:
        self._chip, self._core, self._config = chip, chip.cores[core], chip.config
        self._cache = chip.of(chip.config.last_private or "", core)
        self._os_cache = chip.of(OS_CACHE, core) if chip.config.os_cache else None
        self._period = int(chip.config.os_cache.flush or 0) if chip.config.os_cache else 0
        self._next_flush = self._period or math.inf
        self._share = [PREFETCH_AT] * chip.config.prefetch + [UNPIN_AT] * chip.config.pinning
        self._means: list[float | None] = [None, None]
        self._privilege = -1
        self._due: list[tuple[float, float]] = []  # (time in the epoch, share), the next last
        self.elapsed = 0
        self.bus_bytes = self.memory_bytes = 0  # that it has moved, and nobody has put on the bus yet

    def prepare(self, privilege: int, now: int) -> int:
        """Do what is due before the core runs at a privilege level, and return the time until something else is."""
        if privilege != self._privilege:
            self._begin(privilege)
        if now >= self._next_flush and privilege == USER:
            self._flush(now)
        while self._due:
            time, share = self._due[-1]
            if time > self.elapsed:
                return math.ceil(time - self.elapsed)
            self._due.pop()
            if share == PREFETCH_AT:
                self._move(maintenance.bring_back(self._core, self._cache, 1 - privilege))
            else:
                self._evict_first(privilege)
        return LONGEST_NS

    def _begin(self, privilege: int) -> None:
        if self._privilege >= 0:
            mean = self._means[self._privilege]
            self._means[self._privilege] = self.elapsed if mean is None else mean + _WEIGHT * (self.elapsed - mean)
        self._privilege, self.elapsed, mean = privilege, 0, self._means[privilege]
        self._due = [] if mean is None else [(share * mean, share) for share in reversed(self._share)]
        if self._config.pinning:
            self._evict_first(1 - privilege)

    def _evict_first(self, privilege: int) -> None:
        self._cache.evict_first = layout.VALID | layout.PRIVILEGED * privilege

    def _flush(self, now: int) -> None:
        assert self._os_cache is not None
        self._next_flush = now - now % self._period + self._period
        self._move(maintenance.flush(self._core, self._os_cache, np.flatnonzero(self._os_cache.states), True))
        self._cache.overflows[:] = 0
        self._chip.system.flushes += 1

    def _move(self, moved: tuple[int, int]) -> None:
        self.bus_bytes += moved[0] * self._config.sample
        self.memory_bytes += moved[1] * self._config.sample
