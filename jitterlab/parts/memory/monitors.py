"""The monitors of SLICC (Atta, Tozun, Ailamaki and Moshovos, 2012), which see every miss of an instruction cache."""

import math
from typing import NamedTuple

import numpy as np

from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.kernels import layout
from jitterlab.parts.memory.kernels.dilution import NO_TEAM


class Thresholds(NamedTuple):
    """A thread would leave a cache that has had `fill_up` misses, `dilution` of them in its last `window` fetches."""

    fill_up: int
    dilution: int
    window: int
    matched: int  # of its latest missed lines, which another cache must hold


class MissMonitors:
    """One for each core. `welcomes` has the team whose threads each core would take, which a scheduler keeps true."""

    def __init__(self, chip: Chip, thresholds: Thresholds) -> None:
        cores, sample = chip.core_count, chip.config.sample
        self._fill_up, dilution, window = (math.ceil(count / sample) for count in thresholds[:3])
        self.welcomes, self._holders = np.full(cores, NO_TEAM, np.int64), np.zeros(cores, np.uint8)
        alike = {"dilution": dilution, "window": window, "matched": thresholds.matched, "full_at": self._fill_up}
        self._cores, self._monitors = chip.cores, [layout.Monitor(**alike) for _ in chip.cores]
        for core, monitor in zip(chip.cores, self._monitors, strict=True):
            core.monitor, monitor.missed_at = monitor, np.zeros(dilution, np.int64)
            monitor.welcomes, monitor.holders = self.welcomes, self._holders

    def begin(self, core: int, team: int) -> None:
        """Start a core's window afresh, for a thread of this team."""
        self._monitors[core].team, self._monitors[core].misses = team, 0

    def refill(self, core: int) -> None:
        """Let a core load new code, as if its cache were empty."""
        self._monitors[core].full_at = self._cores[core].fetch_misses + self._fill_up

    def take_alarm(self, core: int) -> list[int] | None:
        """Return the cores that hold the missed lines, if the run that this core just made ended in an alarm."""
        if not self._cores[core].alarm:
            return None
        self._cores[core].alarm = False
        return self._holders.nonzero()[0].tolist()
