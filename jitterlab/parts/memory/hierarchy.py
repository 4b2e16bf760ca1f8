"""Caches on their own: references go in, with their addresses as they are, and counts come out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.kernels import layout, running
from jitterlab.parts.memory.tap import TAPPED, Tap
from jitterlab.workloads.references import FETCH, READ, REFERENCE, WRITE

_CHUNK = 2**15  # references, so that they are still in the host's cache after their check


class CacheCounts(NamedTuple):
    """What one level saw, as Dinero IV counts it: writes from the level above are accesses too."""

    fetches: int
    reads: int
    writes: int
    fetch_misses: int
    read_misses: int
    write_misses: int
    writebacks: int
    splits: int  # the extra accesses of references that crossed a line
    bytes_from_below: int
    bytes_to_below: int

    @property
    def accesses(self) -> int:
        """Of all three kinds."""
        return self.fetches + self.reads + self.writes

    @property
    def misses(self) -> int:
        """Of all three kinds."""
        return self.fetch_misses + self.read_misses + self.write_misses


class Hierarchy:
    """The caches of a config, empty. References of a sort that no cache holds are dropped.

    With `tap`, `feed` returns every access that a cache saw.
    """

    def __init__(
        self, config: MemoryConfig, cores: int = 1, *, tap: bool = False, frequency_hz: float = 1e9, seed: int = 1
    ) -> None:
        if config.sample != 1 or not config.caches:
            raise InputError("A hierarchy on its own counts every reference. Give it caches, and leave out `sample`.")
        self.chip = Chip(config, cores, frequency_hz, seed)
        self.levels = list(config.geometries)  # a tap's `cache` is an index into this
        self.stall_ns = [0.0] * cores
        self._stream = layout.Stream(instruction_ns=1e-9, exposed=1 - config.overlap)
        self._tap = Tap(self.chip) if tap else None
        if tap:
            for each in self.chip.cores:
                each.blocking[:] |= layout.VALID
            for array in (array for name in self.levels for array in self.chip.arrays[name]):
                array.taps = layout.ALL_ACCESSES

    def feed(self, block: NDArray[Any], core: int = 0, owner: int = 1, privileged: bool = False) -> NDArray[Any]:
        """Run a block of references on a core, and return the tap's records: `cache`, `line`, `kind` and `hit`."""
        if not isinstance(block, np.ndarray) or block.dtype != REFERENCE or block.ndim != 1:
            raise InputError("This is not a block of references. Give a flat array of dtype REFERENCE.")
        if not 0 <= core < self.chip.core_count:
            raise InputError(f"There is no core {core}. Give one from 0 to {self.chip.core_count - 1}.")
        self.chip.counters.admit(owner)
        self._stream.account = 2 * owner + bool(privileged)
        block, tapped = np.ascontiguousarray(block), [np.empty(0, np.uint8)]
        self.chip.enter_partitions(core, None)
        for start in range(0, len(block), _CHUNK):
            chunk = block[start : start + _CHUNK]
            if (index := start + running.first_unfit(chunk.view(np.int64))) < start + len(chunk):
                raise InputError(
                    f"Reference {index:,} has kind {block['kind'][index]} and size {block['size'][index]:,}. "
                    f"Give reads, writes and fetches of 1 to {running.MAX_REFERENCE_BYTES:,} bytes."
                )
            self._stream.references, self._stream.at, self._stream.end = chunk, 0, len(chunk)
            tapped += self._run(self.chip.cores[core])
        return np.concatenate(tapped).view(TAPPED)  # joining by fields is far slower

    def _run(self, core: layout.Core) -> list[NDArray[np.uint8]]:
        stream, tapped = self._stream, []
        while stream.at != stream.end:
            stream.ahead_ns, core.start_ns = 0, self.stall_ns[core.number]
            try:
                running.advance(core, stream, running.LONGEST_NS, running.LONGEST_NS, 1.0, 1.0)
            except Exception as error:
                self.chip.blame(error)
                raise
            if core.suspended:
                running.settle(core)
            self.stall_ns[core.number] += core.waited_paced_ns + core.waited_fixed_ns
            if self._tap:
                tapped.append(self._tap.take().view(np.uint8).copy())
        return tapped

    def counts(self, core: int | None = None) -> dict[str, CacheCounts]:
        """Return each level's counts, over all its instances or for the one that serves a core."""
        chip = self.chip
        return {name: _total(chip.arrays[name] if core is None else [chip.of(name, core)]) for name in self.levels}

    def flush(self) -> None:
        """Write all dirty lines back as Dinero IV does at its end: by level, highest set and oldest line first."""
        from jitterlab.parts.memory.kernels import maintenance

        config = self.chip.config
        beside = config.caches.get(config.last_private or "")
        for name in sorted(self.levels, key=lambda name: getattr(config.caches.get(name, beside), "level", 0)):
            for array in self.chip.arrays[name]:
                slots = np.flatnonzero(array.states & layout.DIRTY)
                slots = slots[np.lexsort((array.stamps[slots], -(slots // array.ways)))]
                maintenance.flush(self.chip.cores[array.first_core], array, slots, False)


def _total(arrays: list[layout.Cache]) -> CacheCounts:
    kinds = [FETCH, READ, WRITE]
    rows = [
        [*record.accesses[kinds], *record.misses[kinds], *(getattr(record, name) for name in CacheCounts._fields[6:])]
        for record in arrays
    ]
    return CacheCounts(*np.sum(rows, axis=0).tolist())
