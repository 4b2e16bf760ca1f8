"""Caches on their own: references go in, with their addresses as they are, and counts come out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.parts.memory.arena import address_of
from jitterlab.parts.memory.chip import Array, Chip
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.kernels import layout, running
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
        streams, self._stream_address = self.chip.arena.array(1, layout.STREAM)
        self._stream = streams[0]
        self._stream["instruction_ns"], self._stream["exposed"] = 1e-9, 1 - config.overlap
        self._tap = np.empty(0, np.uint8) if tap else None
        if tap:
            self.chip.cores["blocking"] = layout.VALID

    def feed(self, block: NDArray[Any], core: int = 0, owner: int = 1, privileged: bool = False) -> NDArray[Any]:
        """Run a block of references on a core, and return the tap's records: `cache`, `line`, `kind` and `hit`."""
        if not isinstance(block, np.ndarray) or block.dtype != REFERENCE or block.ndim != 1:
            raise InputError("This is not a block of references. Give a flat array of dtype REFERENCE.")
        if not 0 <= core < self.chip.core_count:
            raise InputError(f"There is no core {core}. Give one from 0 to {self.chip.core_count - 1}.")
        self.chip.counters.admit(owner)
        self._stream["account"] = 2 * owner + bool(privileged)
        block, tapped = np.ascontiguousarray(block), [np.empty(0, np.uint8)]
        first, largest = address_of(block), int(block["size"].max(initial=1)) if self._tap is not None else 0
        for start in range(0, len(block), _CHUNK):
            at, count = first + start * layout.REFERENCE_BYTES, min(len(block) - start, _CHUNK)
            if (index := start + running.first_unfit(at, count)) < start + count:
                raise InputError(
                    f"Reference {index:,} has kind {block['kind'][index]} and size {block['size'][index]:,}. "
                    f"Give reads, writes and fetches of 1 to {running.MAX_REFERENCE_BYTES:,} bytes."
                )
            self._stream["at"], self._stream["end"] = at, at + count * layout.REFERENCE_BYTES
            tapped += self._run(core, largest)
        return np.concatenate(tapped).view(layout.TAP)

    def _run(self, core: int, largest: int) -> list[NDArray[np.uint8]]:
        stream, system, address, tapped = self._stream, self.chip.system, self.chip.core_addresses[core], []
        while stream["at"] != stream["end"]:
            tap = None if self._tap is None else self._open_tap(largest)
            stream["ahead_ns"] = 0
            running.advance(address, self._stream_address, running.LONGEST_NS, running.LONGEST_NS, 1.0)
            record = self.chip.cores[core]
            if record["suspended"]:
                running.settle(address)
            self.stall_ns[core] += record["waited_paced_ns"] + record["waited_fixed_ns"]
            if tap is not None:
                tapped.append(tap[: system["tap"] - address_of(tap)].copy())
                system["tap"] = system["tap_end"] = system["tap_full"] = 0
        return tapped

    def _open_tap(self, largest: int) -> NDArray[np.uint8]:
        """Return room for many accesses, and then for all that one more reference of this size could cause."""
        config, system = self.chip.config, self.chip.system
        lines = [cache.line for cache in config.geometries.values()]
        deepest = max(len(config.path("data")), len(config.path("instructions")))
        margin = (largest + 2 * max(lines)) // min(lines) * max(lines) // min(lines) * 3**deepest
        size = (2 * _CHUNK + min(margin, 2**24)) * layout.TAP_BYTES
        if self._tap is None or len(self._tap) < size:
            self._tap = np.empty(size, np.uint8)
        start = system["tap"] = address_of(self._tap)
        system["tap_full"], system["tap_end"] = start + 2 * _CHUNK * layout.TAP_BYTES, start + size
        return self._tap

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
                slots = slots[np.lexsort((array.stamps[slots], -(slots // array.record["ways"])))]
                maintenance.flush(self.chip.core_addresses[array.record["first_core"]], array.address, slots, False)


def _total(arrays: list[Array]) -> CacheCounts:
    kinds = [FETCH, READ, WRITE]
    rows = [
        [*record["accesses"][kinds], *record["misses"][kinds], *(record[name] for name in CacheCounts._fields[6:])]
        for record, *_ in arrays
    ]
    return CacheCounts(*np.sum(rows, axis=0).tolist())
