"""Lay out the caches, TLBs and directory of a config for the kernels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.limits import require_memory
from jitterlab.parts.memory.arena import Arena, address_of
from jitterlab.parts.memory.config import MAX_LEVELS, OS_CACHE, Cache, Geometry, MemoryConfig, Side
from jitterlab.parts.memory.counters import Counters
from jitterlab.parts.memory.kernels import layout
from jitterlab.parts.memory.kernels.pointers import LANES
from jitterlab.workloads.references import FETCH, MISCELLANEOUS, PAUSE, READ, WRITE

MAX_CORES = 4096
_REPLACEMENTS = {"lru": layout.LRU, "fifo": layout.FIFO, "random": layout.RANDOM}
_LINE_BYTES = 20  # of ours, for each simulated line: a tag, a stamp and a state
_MOST_NOTES = 64
_MANY_WAYS = 2 * LANES
_STACK = 8 * MAX_LEVELS  # requests: each level leaves at most the rest of an access, a write-through and two victims


class Array(NamedTuple):
    """One cache or TLB: its record, and views of its lines by slot."""

    record: Any
    address: int
    tags: NDArray[np.int64]
    stamps: NDArray[np.int64]
    states: NDArray[np.int32]


def _log2(number: int) -> int:
    return (number - 1).bit_length()


def _assign(record: Any, **fields: float) -> None:
    for name, value in fields.items():
        record[name] = value


class Chip:
    """All the state of detailed memory. `arrays` has each level's instances, by name."""

    def __init__(self, config: MemoryConfig, cores: int, frequency_hz: float, key: int) -> None:
        config._check(cores)
        self.config, self.core_count, self.arena = config, cores, Arena()
        self.levels = [*config.geometries, *config.tlbs]
        self._cycle_ns, self._key = 1e9 / frequency_hz, key
        self._sharers = dict.fromkeys(self.levels, 1) | {
            name: each.sharers(cores) for name, each in config.caches.items()
        }
        self._node_cores = min(self._sharers[name] for name in config.caches)
        self._covered = [name for name in config.geometries if self._sharers[name] < cores]  # by the directory
        self._refuse_excess()

        systems, self.address = self.arena.array(1, layout.SYSTEM)
        self.system = systems[0]
        self.cores, first = self.arena.array(cores, layout.CORE)
        self.core_addresses = list(range(first, first + self.cores.nbytes, self.cores.itemsize))
        self.arrays = {name: self._caches(name, geometry) for name, geometry in config.geometries.items()}
        for name, tlb in config.tlbs.items():
            self.arrays[name] = [self._table(tlb.entries, tlb.ways, config.page, name) for _ in range(cores)]
            for array in self.arrays[name]:
                array.record["paced_ns"] = tlb.penalty * self._cycle_ns
        self._absent = self._array(1, 2, 1, len(self.levels))  # stands for a missing cache or TLB, and always hits
        self._absent.record["shift"], self._absent.tags[:], self._absent.states[:] = 63, (0, 1), layout.VALID
        self.overflow_bits: dict[int, NDArray[np.uint8]] = {}  # by the address of their cache
        self._link()
        self._describe_system(first)
        self.counters = Counters(self.system, len(self.levels), len(self.arrays[config.last_level]))
        for number in range(cores):
            self._describe_core(number)

    def of(self, name: str, core: int) -> Array:
        """Return the instance of a level that serves a core."""
        return self.arrays[name][core // self._sharers[name]]

    @property
    def events(self) -> list[str]:
        """The names of the system's counters that this machine can move."""
        config = self.config
        parts = {
            "memory_reads memory_writes": True,
            "transfers upgrades invalidations": self._covered,
            "overflows overflow_hits flushes": config.os_cache,
            "prefetches": config.prefetch,
            "call_graph_prefetches": config.call_graph,
            "trace_hits trace_misses": config.trace_cache,
        }
        return [name for names, present in parts.items() if present for name in names.split()]

    def _lines(self, names: list[str]) -> int:
        geometries, sample = self.config.geometries, self.config.sample
        return (
            sum(self.core_count // self._sharers[n] * geometries[n].size // geometries[n].line for n in names) // sample
        )

    def _refuse_excess(self) -> None:
        if self.core_count > MAX_CORES:
            problem = f"Detailed memory simulates at most {MAX_CORES:,} cores, not {self.core_count:,}."
            raise InputError(f'{problem} Use fewer, or set the memory\'s kind = "analytic".')
        lines = self._lines([*self.config.geometries])
        entries = self.core_count * sum(tlb.entries for tlb in self.config.tlbs.values())
        needed = (lines + entries) * _LINE_BYTES + 8 * self._lines(self._covered) * layout.ENTRY_BYTES
        require_memory(needed, f"Simulating {lines:,} cache lines", "Give smaller caches, or fewer cores.")

    def _array(self, sets: int, ways: int, line: int, level: int) -> Array:
        records, address = self.arena.array(1, layout.CACHE)
        record, slots = records[0], sets * ways
        tags, record["tags"] = self.arena.array(slots + LANES, np.int64)  # a search may read past the last set
        stamps, record["stamps"] = self.arena.array(slots + LANES, np.int64)
        states, record["states"] = self.arena.array(slots, np.int32)
        tags[:] = layout.EMPTY
        _assign(record, sets=sets, set_mask=-1 if sets & (sets - 1) else sets - 1, ways=ways)
        _assign(record, line=line, shift=_log2(line), level=level, column=-1)
        if ways > _MANY_WAYS:
            hints = 4 << _log2(slots)
            _assign(record, hints=self.arena.reserve(8 * hints), hint_mask=hints - 1)
        return Array(record, address, tags[:slots], stamps[:slots], states)

    def _table(self, entries: int, ways: int, line: int, name: str | None) -> Array:
        """Return a TLB or a trace cache, which `sample` shrinks as far as it can."""
        entries = max(entries // self.config.sample, 1)
        ways = min(ways, entries)
        return self._array(entries // ways, ways, line, self.levels.index(name) if name else len(self.levels))

    def _caches(self, name: str, geometry: Geometry) -> list[Array]:
        config, sharers, arrays = self.config, self._sharers[name], []
        cache = geometry if isinstance(geometry, Cache) else config.caches[config.last_private or ""]
        for number, first in enumerate(range(0, self.core_count, sharers)):
            array = self._array(geometry.sets // config.sample, geometry.ways, geometry.line, self.levels.index(name))
            _assign(
                array.record,
                replacement=_REPLACEMENTS[cache.replacement],
                write_back=cache.write == "back",
                allocate=cache.allocate,
                first_core=first,
                end_core=first + sharers,
                private=sharers == self._node_cores,
                is_last=cache is config.caches[config.last_level],
                is_last_private=cache is config.caches.get(config.last_private or ""),
                column=number if name == config.last_level else -1,
                key=self._key ^ (self.levels.index(name) * MAX_CORES + number),
            )
            array.record["paced_ns" if cache.shared_by == 1 else "fixed_ns"] = geometry.latency * self._cycle_ns
            arrays.append(array)
        return arrays

    def _next(self, side: Side, level: int, core: int) -> int:
        """Return the first cache below a level that holds one side's lines for a core, or 0 for main memory."""
        names = [name for name in self.config.path(side) if self.config.caches[name].level > level]
        return self.of(names[0], core).address if names else 0

    def _has_short_cut(self, name: str) -> bool:
        """Tell whether a hit in the level below is all that a miss of this cache can need."""
        config, cache = self.config, self.config.caches[name]
        paths = [path for path in (config.path("instructions"), config.path("data")) if name in path]
        if cache.write != "back" or not cache.allocate or any(path[0] != name or len(path) < 2 for path in paths):
            return False
        return all(
            config.caches[below].line >= cache.line and (self._sharers[below] == self._node_cores or not self._covered)
            for _, below, *_ in paths
        )

    def _link(self) -> None:
        config = self.config
        for name, cache in config.caches.items():
            for array in self.arrays[name]:
                core = int(array.record["first_core"])
                below, for_fetches = (
                    self._next("data", cache.level, core),
                    self._next("instructions", cache.level, core),
                )
                _assign(array.record, below=below, below_for_fetches=for_fetches)
                array.record["has_short_cut"] = self._has_short_cut(name)
        if config.os_cache and config.last_private:
            for usual, kernels in zip(self.arrays[config.last_private], self.arrays[OS_CACHE], strict=True):
                _assign(
                    kernels.record, below=usual.record["below"], below_for_fetches=usual.record["below_for_fetches"]
                )
                for one, other in ((usual, kernels), (kernels, usual)):
                    self.overflow_bits[one.address], overflows = self.arena.array(int(one.record["sets"]), np.uint8)
                    _assign(one.record, partner=other.address, lends=not config.os_cache.naive, overflows=overflows)

    def _describe_system(self, cores: int) -> None:
        config, stack = self.config, self.arena.reserve(_STACK * layout.REQUEST_BYTES)
        _assign(self.system, cores=cores, core_count=self.core_count, node_cores=self._node_cores, sample=config.sample)
        _assign(self.system, stack=stack, stack_bottom=stack, moesi=config.coherence == "moesi")
        _assign(self.system, memory_ns=int(config.latency), transfer_ns=int(config.transfer))
        if self._covered:
            bits = _log2(4 * self._lines(self._covered) + 16)
            self._directory = np.zeros(1 << bits, layout.ENTRY)
            _assign(self.system, directory=address_of(self._directory), directory_shift=64 - bits)
            block = max(config.geometries[name].line for name in self._covered)
            _assign(self.system, directory_limit=1 << (bits - 1), block_shift=_log2(block))

    def _describe_core(self, number: int) -> None:
        config, core = self.config, self.cores[number]
        covered, core["caches"] = self.arena.array(len(self._covered) + 1, np.int64)
        covered[:-1] = [self.of(name, number).address for name in self._covered]
        _assign(core, system=self.address, number=number, translates=bool(config.tlbs))
        core["bit"] = 1 << (number // self._node_cores % layout.HOLDER_BITS)
        core["entries"] = core["tlbs"] = self._absent.address
        sides: dict[Side, list[int]] = {"instructions": [FETCH], "data": [READ, WRITE, MISCELLANEOUS]}
        for side, kinds in sides.items():
            core["entries"][kinds] = self._next(side, 0, number) or self._absent.address
            for name, tlb in config.tlbs.items():
                if tlb.holds in (side, "both"):
                    core["tlbs"][kinds] = self.of(name, number).address
        writes_through = any(config.caches[name].write == "through" for name in config.path("data")[:1])
        core["blocking"][WRITE], core["marks"][WRITE] = layout.VALID if writes_through else layout.SHARED, layout.DIRTY
        if config.prefetch:
            _assign(core, lost=self.arena.reserve(2 * layout.ACTIVE * 16), active=layout.ACTIVE // config.sample)
        if traces := config.trace_cache:
            _assign(core, traces=self._table(traces.traces, traces.ways, 1, None).address, trace_lines=traces.lines)
        if graph := config.call_graph:
            entries = max(graph.entries // config.sample, 1)
            _assign(core, history=self.arena.reserve(16 * entries), history_entries=entries, history_lines=graph.lines)
        self._describe_notes(core, bool(traces or graph or config.prefetch))
        if traces or graph:
            core["watches_fetches"], core["blocking"][FETCH] = True, layout.VALID

    def _describe_notes(self, core: Any, sees_every_hit: bool) -> None:
        config = self.config
        firsts = [
            config.caches[name] for side in (config.path("instructions"), config.path("data")) for name in side[:1]
        ]
        # Sets that have one remainder by this power of two share their notes.
        rows = math.gcd(_MOST_NOTES, *(cache.sets // config.sample for cache in firsts))
        is_split = [cache.holds for cache in firsts] == ["instructions", "data"]
        is_alike = (is_split and firsts[0].line == firsts[1].line) or [cache.holds for cache in firsts] == ["both"] * 2
        takes_time = bool(config.tlbs) or any(cache.latency for cache in firsts)
        _assign(core, notes=self.arena.reserve(8 * layout.NOTES * rows), note_mask=rows - 1)
        _assign(
            core,
            note_shift=_log2(firsts[0].line),
            takes_notes=is_alike and rows > 1 and not (takes_time or sees_every_hit),
        )
        core["columns"][[WRITE, FETCH, PAUSE]] = WRITE, 2 * is_split, 4
        core["units"][: MISCELLANEOUS + 1] = 1 << layout.COUNT_BITS * np.arange(MISCELLANEOUS + 1)
