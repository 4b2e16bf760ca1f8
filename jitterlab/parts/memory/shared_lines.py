"""How often a profile or a trace uses each line of the pages that it shares with other threads."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.workloads.profile import Profile, Use
from jitterlab.workloads.references import MISCELLANEOUS, READ, WRITE
from jitterlab.workloads.trace import Trace

Floats = NDArray[np.float64]
_GROUPS = 32  # of a region's lines, which grow geometrically since `skew` favours the first


class SharedLines(NamedTuple):
    """Groups of neighbouring lines that are used alike, from line `first` to before `end`. Rates are a nanosecond's."""

    name: str  # of the pages
    first: NDArray[np.int64]
    end: NDArray[np.int64]
    lines: Floats  # how many of them are in use
    visits: Floats  # to each line that is in use
    writes: Floats  # those of the visits that write
    burst: float = 1.0  # references in a visit
    visit_ns: float = 0.0  # without stalls

    def conflicts(self, others: Iterable["SharedLines"]) -> Floats:
        """Return the rate of the busiest other's visits to each line after which the next of these needs a transfer."""
        visits, writes = np.max([other._rates_at(self.first) for other in others], axis=0)
        return np.asarray(writes + (visits - writes) * self.writes / self.visits)

    def _rates_at(self, lines: NDArray[np.int64]) -> tuple[Floats, Floats]:
        group = (np.searchsorted(self.first, lines, "right") - 1).clip(0)
        inside = (self.first[group] <= lines) & (lines < self.end[group])
        return self.visits[group] * inside, self.writes[group] * inside


def shared_lines(references: Profile | Trace, line: int, cycle_ns: float) -> list[SharedLines]:
    """Return the shared data of a profile without phases, or of a trace, in lines of this size."""
    instruction_ns = references.cpi * cycle_ns
    if isinstance(references, Profile):
        uses = [use for use in references.uses() if use.rate]
        reference_ns = instruction_ns / (sum(use.rate for use in uses) or 1)
        return [
            _of_region(use.region.shared, use, line, instruction_ns, reference_ns)
            for use in uses
            if use.region.shared is not None and not use.is_code
        ]
    if references.shared is None:
        return []
    status = references.file.stat()
    first, *rates = _of_trace(references.file, references.format, (status.st_mtime_ns, status.st_size), line)
    visits, writes = (rate / instruction_ns for rate in rates)
    return [SharedLines(references.shared, first, first + 1, np.ones(len(first)), visits, writes)] if len(first) else []


def _of_region(name: str, use: Use, line: int, instruction_ns: float, reference_ns: float) -> SharedLines:
    region, block = use.region, use.burst * use.stride
    size = max(region.size // block, 1) * block
    count = -(-size // line)
    edges = np.unique(np.append(0, np.geomspace(1, count, _GROUPS).round().astype(np.int64)))
    scattered = {"random": 1.0, "loop": 0.0, "calls": 1 - region.recurrence}[region.pattern]
    shares = scattered * np.diff((edges / count) ** (1 / region.skew)) + (1 - scattered) * np.diff(edges) / count
    lines = np.diff(edges) * min(line / use.stride, 1)
    burst = min(use.burst, max(line // use.stride, 1)) * (region.repeats if block <= line else 1)
    visits = use.rate / burst / instruction_ns * shares / lines
    writes = visits * (1 - (1 - region.writes) ** burst)
    return SharedLines(name, edges[:-1], edges[1:], lines, visits, writes, burst, burst * reference_ns)


@lru_cache(maxsize=64)
def _of_trace(
    file: Path, format: str | None, version: tuple[int, int], line: int
) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Return the lines, and each one's visits and writes an instruction in the block where it has the most."""
    import pandas as pd

    from jitterlab.workloads.traces.reader import Reader

    tables = []
    for block in Reader(file, format):
        data = block[np.isin(block["kind"], (READ, WRITE, MISCELLANEOUS))]
        lines, which, visits = np.unique(data["address"] // line, return_inverse=True, return_counts=True)
        counts = {"visits": visits, "writes": np.bincount(which, data["kind"] == WRITE, len(lines))}
        tables.append(pd.DataFrame(counts, lines.astype(np.int64)) / (int(block["instructions"].sum()) or len(block)))
        if sum(map(len, tables[1:])) > len(tables[0]) + len(block):  # so that memory follows the footprint
            tables = [pd.concat(tables).groupby(level=0).max()]
    most = pd.concat(tables).groupby(level=0).max()
    return most.index.to_numpy(), most["visits"].to_numpy(), most["writes"].to_numpy()
