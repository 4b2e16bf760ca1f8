"""A record of the accesses that chosen caches see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import JitterlabError
from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.kernels.layout import Tapped
from jitterlab.parts.memory.kernels.running import MAX_REFERENCE_BYTES
from jitterlab.parts.memory.modules import MOST_PREFETCHES

TAPPED = np.dtype(Tapped)
_BATCH, _LARGEST_MARGIN = 2**16, 2**24


class Tap:
    """Has room for a batch, at which the kernel stops, and then for all that one more reference could cause."""

    def __init__(self, chip: Chip) -> None:
        config, self._system = chip.config, chip.system
        lines = [cache.line for cache in config.geometries.values()]
        deepest = max(len(config.path("data")), len(config.path("instructions")))
        margin = (MAX_REFERENCE_BYTES + 2 * max(lines)) // min(lines) * max(lines) // min(lines) * 3**deepest
        margin *= MOST_PREFETCHES if any(cache.prefetcher for cache in config.caches.values()) else 1
        chip.system.tap = self._rows = np.empty(_BATCH + min(margin, _LARGEST_MARGIN), TAPPED)
        chip.system.tap_full, chip.system.tap_end = _BATCH, len(self._rows)

    def take(self) -> NDArray[Any]:
        """Return the records since the last call. They are valid until the kernel runs again."""
        count, self._system.tapped = self._system.tapped, 0
        if count == len(self._rows):
            raise JitterlabError(
                "One reference caused too many accesses to record. Give the levels more similar lines."
            )
        return self._rows[:count]
