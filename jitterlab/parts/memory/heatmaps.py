"""Page-heatmaps (Kallurkar and Sarangi, 2017, section 3.2), and the exact sets of lines that grade them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.structs import zeros
from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.kernels.layout import Pair, Stream
from jitterlab.workloads.profile import Profile

_LOGGED, _SEEN = 2**15, 2**17
_MARGIN = 2**18  # the log is looked at between blocks of references, and a recording's are long


class Heatmaps:
    """A row of bits for each profile. A core's register is the row of the stream that it runs, so saving it is free."""

    def __init__(self, chip: Chip, profiles: Sequence[Profile | None], bits: int, exact: bool) -> None:
        self._system, self._profiles = chip.system, list(profiles)
        self._rows = {id(profile): row for row, profile in enumerate(profiles)}
        self._bits = np.zeros((len(profiles), bits), np.uint8)
        config = chip.config
        line = min([config.caches[name].line for name in config.path("instructions")[:1]] or [64])
        # Footprints that `sample` has shrunk must still span as many pages.
        page = max(config.page // config.sample, line)
        self._system.line_shift, self._system.page_shift = line.bit_length() - 1, page.bit_length() - 1
        self._lines: list[NDArray[np.int64]] | None = None
        if exact:
            self._lines = [np.empty(0, np.int64)] * len(profiles)
            self._system.log = self._log = np.zeros(_LOGGED + _MARGIN, np.dtype(Pair))
            self._system.log_full, self._system.seen, self._system.seen_mask = (
                _LOGGED,
                zeros(_SEEN, np.int64),
                _SEEN - 1,
            )

    def watch(self, stream: Stream, references: object) -> None:
        """Let a new stream set bits, if its profile has a row. Whoever feeds a recorded one sets its `row`."""
        if (row := self._rows.get(id(references))) is not None:
            stream.heatmap, stream.heatmap_bits, stream.row = self._bits, self._bits.shape[1], row

    def empty_log(self) -> None:
        """Move the logged lines to their rows."""
        if self._lines is not None:
            rows, lines = (self._log[name][: self._system.logged] for name in ("key", "value"))
            for row in np.flatnonzero(np.bincount(rows)):
                self._lines[row] = np.union1d(self._lines[row], lines[rows == row])
            self._system.logged = 0

    def take(self) -> tuple[NDArray[np.bool_], list[NDArray[np.int64]] | None]:
        """Return the bits and each row's distinct lines, and begin again."""
        self.empty_log()
        bits, lines = self._bits.astype(bool), self._lines
        self._bits[:] = False
        if lines is not None:
            self._lines, self._system.seen[:] = [np.empty(0, np.int64)] * len(lines), 0
        return bits, lines
