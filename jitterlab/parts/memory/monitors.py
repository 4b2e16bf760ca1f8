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
        records, first = chip.arena.array(cores, layout.MONITOR)
        records["dilution"], records["window"], records["matched"] = dilution, window, thresholds.matched
        records["missed_at"] = chip.arena.reserve(8 * cores * dilution) + 8 * dilution * np.arange(cores)
        records["full_at"] = self._fill_up
        self.welcomes, records["welcomes"] = chip.arena.array(cores, np.int64)
        self.welcomes[:] = NO_TEAM
        self._holders, records["holders"] = chip.arena.array(cores, np.bool_)
        self._teams, self._misses, self._full_at = records["team"], records["misses"], records["full_at"]
        self._alarms, self._all_misses = chip.cores["alarm"], chip.cores["fetch_misses"]
        chip.cores["monitor"] = first + layout.MONITOR.itemsize * np.arange(cores)

    def begin(self, core: int, team: int) -> None:
        """Start a core's window afresh, for a thread of this team."""
        self._teams[core], self._misses[core] = team, 0

    def refill(self, core: int) -> None:
        """Let a core load new code, as if its cache were empty."""
        self._full_at[core] = self._all_misses[core] + self._fill_up

    def take_alarm(self, core: int) -> list[int] | None:
        """Return the cores that hold the missed lines, if the run that this core just made ended in an alarm."""
        if not self._alarms.item(core):
            return None
        self._alarms[core] = 0
        return self._holders.nonzero()[0].tolist()
