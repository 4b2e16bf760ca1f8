"""The built-in replacement policies."""

from typing import Annotated

import numpy as np
from pydantic import Field

from jitterlab.base.config import Count
from jitterlab.base.kinds import register
from jitterlab.parts.memory.kernels.layout import CacheAccess
from jitterlab.parts.memory.modules import CacheShape, ReplacementPolicy


@register("fifo")
class FifoReplacement(ReplacementPolicy):
    """Evicts the line that came first. `stamps` has each way's time."""

    def setup(self, cache: CacheShape) -> None:
        self.stamps, self.clock = np.zeros((cache.sets, cache.ways), np.int64), 0

    def on_fill(self, access: CacheAccess) -> None:
        self.clock += 1
        self.stamps[access.set, access.way] = self.clock

    def victim(self, access: CacheAccess) -> int:
        oldest = access.first_way
        for way in range(oldest + 1, access.end_way):
            if self.stamps[access.set, way] < self.stamps[access.set, oldest]:
                oldest = way
        return oldest


@register("lru")
class LruReplacement(FifoReplacement):
    """Evicts the line that was used least recently."""

    def on_hit(self, access: CacheAccess) -> None:
        super().on_fill(access)


@register("random")
class RandomReplacement(ReplacementPolicy):
    """Evicts any line."""

    def victim(self, access: CacheAccess) -> int:
        return access.first_way + int(self.random() * (access.end_way - access.first_way))


IN_THE_KERNEL = (LruReplacement, FifoReplacement, RandomReplacement)  # whose hooks only their subclasses need


@register("plru")
class PlruReplacement(ReplacementPolicy):
    """Tree pseudo-LRU: the ways are halved again and again, and each split points away from its latest use.

    `evicts_upper` has a split's bit at the first way of its upper half, which is the larger if the ways are odd.
    """

    def setup(self, cache: CacheShape) -> None:
        self.evicts_upper, self.ways = np.zeros((cache.sets, cache.ways), np.bool_), cache.ways

    def _touch(self, access: CacheAccess) -> None:
        low, high = 0, self.ways
        while high - low > 1:
            split = (low + high) >> 1
            self.evicts_upper[access.set, split] = access.way < split
            low, high = (low, split) if access.way < split else (split, high)

    def on_hit(self, access: CacheAccess) -> None:
        self._touch(access)

    def on_fill(self, access: CacheAccess) -> None:
        self._touch(access)

    def victim(self, access: CacheAccess) -> int:
        low, high = 0, self.ways
        while high - low > 1:
            split = (low + high) >> 1
            upper = split <= access.first_way or (split < access.end_way and self.evicts_upper[access.set, split])
            low, high = (split, high) if upper else (low, split)
        return low


@register("srrip")
class SrripReplacement(ReplacementPolicy):
    """Static re-reference interval prediction with hit priority (Jaleel, Theobald, Steely and Emer, 2010).

    Each line has a prediction of so many `bits`, in `rrpv`: 0 after a hit, and one less than `distant` when it comes.
    The first line that is `distant` leaves, once all have aged enough for one to be.
    """

    bits: Annotated[Count, Field(le=7)] = 2

    def setup(self, cache: CacheShape) -> None:
        self.rrpv, self.distant = np.zeros((cache.sets, cache.ways), np.int8), (1 << self.bits) - 1

    def on_hit(self, access: CacheAccess) -> None:
        self.rrpv[access.set, access.way] = 0

    def on_fill(self, access: CacheAccess) -> None:
        self.rrpv[access.set, access.way] = self.distant - 1

    def victim(self, access: CacheAccess) -> int:
        rrpv, furthest = self.rrpv[access.set], access.first_way
        for way in range(furthest + 1, access.end_way):
            if rrpv[way] > rrpv[furthest]:
                furthest = way
        age = self.distant - rrpv[furthest]
        if age:
            for way in range(access.first_way, access.end_way):
                rrpv[way] += age
        return furthest
