"""The counters by owner, which grow as owners appear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.parts.memory.kernels.layout import System, Tally

MAX_OWNERS = 2**24
MAX_PAIRED_OWNERS = 512  # who evicted whom takes a counter for each pair


def _grown(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


class Counters:
    """Unscaled counts. One more level than the config has takes those of missing caches."""

    def __init__(self, system: System, levels: int, last_level_caches: int) -> None:
        self._system = system
        self.owners = 0
        self.tallies = np.zeros((0, 2, levels + 1), np.dtype(Tally))  # by owner, privilege and level
        self.instructions = np.zeros((0, 2), np.int64)
        self.held = np.zeros((0, last_level_caches), np.int64)  # lines, by owner and last-level cache
        self.evictions: NDArray[np.int64] | None = np.zeros((0, levels + 1, 0), np.int64)  # by evictor, level, victim
        system.levels, system.columns = levels + 1, last_level_caches
        self.admit(0)

    def admit(self, owner: int) -> None:
        """Make room for an owner. The arrays may move."""
        if not 0 <= owner < MAX_OWNERS:
            raise InputError(f"Owner {owner:,} is out of range. Give a number from 0 to {MAX_OWNERS - 1:,}.")
        self.owners = max(self.owners, owner + 1)
        if owner < len(self.held):
            return
        room, system = 1 << max(owner.bit_length(), 3), self._system
        self.tallies, self.instructions, self.held = (
            _grown(array, (room, *array.shape[1:])) for array in (self.tallies, self.instructions, self.held)
        )
        if self.evictions is not None:
            shape = (room, self.evictions.shape[1], room)
            self.evictions = _grown(self.evictions, shape) if room <= MAX_PAIRED_OWNERS else None
        system.tallies, system.instructions, system.held = self.tallies, self.instructions, self.held
        system.evictions, system.eviction_owners = (self.held, 0) if self.evictions is None else (self.evictions, room)
