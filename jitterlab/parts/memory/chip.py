"""Lay out the caches, TLBs and directory of a config for the kernels."""

import math
import weakref
from typing import TYPE_CHECKING

import numpy as np

from jitterlab.base.errors import InputError
from jitterlab.base.intrinsics import LANES
from jitterlab.base.limits import require_memory
from jitterlab.base.streams import fold
from jitterlab.base.structs import zeros
from jitterlab.parts.memory.config import (
    MAX_LEVELS,
    OS_CACHE,
    PREFETCH_COUNTS,
    Cache,
    Geometry,
    MemoryConfig,
    Side,
    is_named,
)
from jitterlab.parts.memory.counters import Counters
from jitterlab.parts.memory.kernels import layout
from jitterlab.parts.memory.modules import CacheModule, CacheShape
from jitterlab.workloads.references import FETCH, MISCELLANEOUS, PAUSE, READ, WRITE

if TYPE_CHECKING:
    from jitterlab.parts.memory.compiler import CompiledModule

MAX_CORES = 4096
_REPLACEMENTS = {"lru": layout.LRU, "fifo": layout.FIFO, "random": layout.RANDOM}
_SIDES: dict[int, Side] = {FETCH: "instructions", READ: "data", WRITE: "data", MISCELLANEOUS: "data"}
_LINE_BYTES = 20  # of ours, for each simulated line: a tag, a stamp and a state
_MOST_NOTES = 64
_MANY_WAYS = 2 * LANES
_STACK = 8 * MAX_LEVELS  # requests: each level leaves at most the rest of an access, a write-through and two victims


def _log2(number: int) -> int:
    return (number - 1).bit_length()


class Chip:
    """All the state of detailed memory. `arrays` has each level's instances, by name."""

    def __init__(self, config: MemoryConfig, cores: int, frequency_hz: float, key: int, smt: int = 1) -> None:
        config.check_sharing(cores)
        self.config, self.core_count = config, cores
        self.levels = [*config.geometries, *config.tlbs]
        self._cycle_ns, self._key, self._smt = 1e9 / frequency_hz, key, smt
        self._sharers = dict.fromkeys(self.levels, 1) | {
            name: each.sharers(cores) for name, each in config.caches.items()
        }
        self._node_cores = min(self._sharers[name] for name in config.caches)
        self._covered = [name for name in config.geometries if self._sharers[name] < cores]  # by the directory
        self._refuse_excess()

        self.system = self._system()
        self.arrays = {name: self._caches(name, geometry) for name, geometry in config.geometries.items()}
        for name, tlb in config.tlbs.items():
            self.arrays[name] = [self._table(tlb.entries, tlb.ways, config.page, name) for _ in range(cores)]
            for array in self.arrays[name]:
                array.paced_ns = tlb.penalty * self._cycle_ns
        self._absent = self._array(1, 2, 1, len(self.levels))  # stands for a missing cache or TLB, and always hits
        self._absent.shift, self._absent.tags[:], self._absent.states[:] = 63, (0, 1), layout.VALID
        self._link()
        self._modules: list[CompiledModule] = []
        self._partitions: dict[tuple[int, str | None], layout.Words] = {}
        for name, cache in config.caches.items():
            if cache.is_hooked:
                self._plug_in(cache, self.arrays[name])
        self.counters = Counters(self.system, len(self.levels), len(self.arrays[config.last_level]))
        self.cores = self.system.cores = [self._core(number) for number in range(cores)]

    def of(self, name: str, core: int) -> layout.Cache:
        """Return the instance of a level that serves a core."""
        return self.arrays[name][core // self._sharers[name]]

    def enter_partitions(self, core: int, task: str | None) -> None:
        """Give a core the ways of the task that it runs, or else its own."""
        if (core, task) not in self._partitions:
            ways = []
            for cache in self.config.caches.values():
                every = cache.partitions.values()
                named = [
                    each for each in every if task is not None and any(is_named(task, name) for name in each.tasks)
                ]
                own = next(iter(named or [each for each in every if core in (each.cores or ())]), None)
                ways += [own.first_way, own.first_way + own.ways] if own else [0, cache.ways]
            self._partitions[core, task] = np.array(ways, np.int64)
        self.cores[core].partitions = self._partitions[core, task]

    def blame(self, error: Exception) -> None:
        """Name the hook at fault, if it was one that a kernel's error came from."""
        for module in self._modules:
            module.blame(error, self.system.access)

    def _plug_in(self, cache: Cache, arrays: list[layout.Cache]) -> None:
        self.system.is_timed = True
        for array in arrays:
            array.is_hooked, array.is_partitioned = True, bool(cache.partitions)
            array.page_shift = max(_log2(self.config.page) - array.shift, 0)
            array.prefetched = zeros(len(array.tags) * bool(cache.prefetcher), layout.Prefetched)
        for number, (field, module) in enumerate({"policy": cache.replacement, "prefetcher": cache.prefetcher}.items()):
            if isinstance(module, CacheModule):
                from jitterlab.parts.memory.compiler import CompiledModule

                self._modules.append(compiled := CompiledModule(module))
                for array in arrays:
                    shape = CacheShape(array.sets, array.ways, array.line, self.core_count)
                    setattr(array, field, compiled.instantiate(shape, int(fold(array.key, -1 - number))))

    def prefetches(self) -> dict[str, dict[str, int]]:
        """Return the counts of each level that has a prefetcher."""
        return {
            name: {key: sum(getattr(array, key) for array in self.arrays[name]) for key in PREFETCH_COUNTS}
            for name, cache in self.config.caches.items()
            if cache.prefetcher
        }

    @property
    def events(self) -> list[str]:
        """The names of the system's counters that this machine can move."""
        config = self.config
        parts = {
            "memory_reads memory_writes": True,
            "transfers upgrades invalidations": self._covered,
            "remote_reads remote_writes remote_transfers": self.system.numa,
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
        needed = (lines + entries) * _LINE_BYTES + 8 * self._lines(self._covered) * np.dtype(layout.Entry).itemsize
        prefetching = [name for name, cache in self.config.caches.items() if cache.prefetcher]
        needed += self._lines(prefetching) * np.dtype(layout.Prefetched).itemsize
        require_memory(needed, f"Simulating {lines:,} cache lines", "Give smaller caches, or fewer cores.")

    def _array(self, sets: int, ways: int, line: int, level: int) -> layout.Cache:
        slots = sets * ways
        tags = zeros(slots + LANES, np.int64)  # a search may read past the last set
        tags[:] = layout.EMPTY
        array = layout.Cache(sets=sets, ways=ways, line=line, shift=_log2(line), level=level, column=-1)
        array.tags, array.stamps = tags[:slots], zeros(slots + LANES, np.int64)[:slots]
        array.states, array.set_mask = zeros(slots, np.int32), -1 if sets & (sets - 1) else sets - 1
        if ways > _MANY_WAYS:
            array.hints = zeros(4 << _log2(slots), np.int64)
            array.hint_mask = len(array.hints) - 1
        return array

    def _table(self, entries: int, ways: int, line: int, name: str | None) -> layout.Cache:
        """Return a TLB or a trace cache, which `sample` shrinks as far as it can."""
        entries = max(entries // self.config.sample, 1)
        ways = min(ways, entries)
        return self._array(entries // ways, ways, line, self.levels.index(name) if name else len(self.levels))

    def _caches(self, name: str, geometry: Geometry) -> list[layout.Cache]:
        config, sharers, arrays = self.config, self._sharers[name], []
        cache = geometry if isinstance(geometry, Cache) else config.caches[config.last_private or ""]
        for number, first in enumerate(range(0, self.core_count, sharers)):
            array = self._array(geometry.sets // config.sample, geometry.ways, geometry.line, self.levels.index(name))
            array.replacement = _REPLACEMENTS.get(str(cache.replacement), layout.LRU)
            array.write_back, array.allocate = cache.write == "back", cache.allocate
            array.first_core, array.end_core, array.private = first, first + sharers, sharers == self._node_cores
            array.is_last = cache is config.caches[config.last_level]
            array.is_last_private = cache is config.caches.get(config.last_private or "")
            array.column = number if name == config.last_level else -1
            array.key = self._key ^ (array.level * MAX_CORES + number)
            if config.pages == "scattered" and name in config.coloured:
                array.set_mask, array.frame_key = -1, int(fold(self._key, -1)) | 1
                array.frame_shift = max(_log2(config.page // config.sample) - array.shift, 0)
            latency_ns = geometry.latency * self._cycle_ns
            array.paced_ns, array.fixed_ns = (latency_ns, 0) if cache.is_in_core(self._smt) else (0, latency_ns)
            arrays.append(array)
        return arrays

    def _next(self, side: Side, level: int, core: int) -> layout.Cache | None:
        """Return the first cache below a level that holds one side's lines for a core, or None for main memory."""
        names = [name for name in self.config.path(side) if self.config.caches[name].level > level]
        return self.of(names[0], core) if names else None

    def _has_short_cut(self, name: str) -> bool:
        """Tell whether a hit in the level below is all that a miss of this cache can need."""
        config, cache = self.config, self.config.caches[name]
        paths = [path for path in (config.path("instructions"), config.path("data")) if name in path]
        if cache.write != "back" or not cache.allocate or any(path[0] != name or len(path) < 2 for path in paths):
            return False
        return not cache.is_hooked and all(
            config.caches[below].line >= cache.line
            and not config.caches[below].is_hooked
            and (self._sharers[below] == self._node_cores or not self._covered)
            for _, below, *_ in paths
        )

    def _link(self) -> None:
        config = self.config
        for name, cache in config.caches.items():
            for array in self.arrays[name]:
                array.below = self._next("data", cache.level, array.first_core)
                array.below_for_fetches = self._next("instructions", cache.level, array.first_core)
                array.has_short_cut = self._has_short_cut(name)
        if config.os_cache and config.last_private:
            for usual, kernels in zip(self.arrays[config.last_private], self.arrays[OS_CACHE], strict=True):
                kernels.below, kernels.below_for_fetches = usual.below, usual.below_for_fetches
                for one, other in ((usual, kernels), (kernels, usual)):
                    one.partner, one.lends, one.overflows = other, not config.os_cache.naive, zeros(one.sets, np.uint8)

    def _system(self) -> layout.System:
        config = self.config
        system = layout.System(core_count=self.core_count, node_cores=self._node_cores, sample=config.sample)
        system.stack, system.moesi = zeros(_STACK, layout.Request), config.coherence == "moesi"
        system.access, system.queue = layout.CacheAccess(), zeros(layout.QUEUED_PREFETCHES, layout.Request)
        system.memory_ns, system.transfer_ns = config.latency, config.transfer
        if self._covered:
            bits = _log2(4 * self._lines(self._covered) + 16)
            system.directory = zeros(1 << bits, layout.Entry)
            system.directory_shift, system.directory_limit = 64 - bits, 1 << (bits - 1)
            system.block_shift = _log2(max(config.geometries[name].line for name in self._covered))
        return system

    def _core(self, number: int) -> layout.Core:
        config = self.config
        # Without a circle of references, the lines are freed as soon as the chip is.
        core = layout.Core(system=weakref.proxy(self.system), number=number, translates=bool(config.tlbs))
        core.caches = [self.of(name, number) for name in self._covered]
        core.bit = 1 << (number // self._node_cores % layout.HOLDER_BITS)
        entries, tlbs = [self._absent] * layout.KINDS, [self._absent] * layout.KINDS
        for kind, side in _SIDES.items():
            entries[kind] = self._next(side, 0, number) or self._absent
            for name, tlb in config.tlbs.items():
                if tlb.holds in (side, "both"):
                    tlbs[kind] = self.of(name, number)
        core.entries, core.tlbs = entries, tlbs
        writes_through = any(config.caches[name].write == "through" for name in config.path("data")[:1])
        core.blocking[WRITE], core.marks[WRITE] = layout.VALID if writes_through else layout.SHARED, layout.DIRTY
        if config.prefetch:
            core.lost, core.active = zeros(2 * layout.ACTIVE, layout.Pair), layout.ACTIVE // config.sample
        if traces := config.trace_cache:
            core.traces, core.trace_lines = self._table(traces.traces, traces.ways, 1, None), traces.lines
        if graph := config.call_graph:
            core.history_entries, core.history_lines = max(graph.entries // config.sample, 1), graph.lines
            core.history = zeros(core.history_entries, layout.Pair)
        self._describe_notes(core, bool(traces or graph or config.prefetch))
        if traces or graph:
            core.watches_fetches, core.blocking[FETCH] = True, layout.VALID
        for kind in _SIDES:
            if (entries[kind].policy or entries[kind].prefetcher) and not (traces and kind == FETCH):
                core.blocking[kind] = layout.EVERY_HIT
        return core

    def _describe_notes(self, core: layout.Core, sees_every_hit: bool) -> None:
        config = self.config
        firsts = [
            config.caches[name] for side in (config.path("instructions"), config.path("data")) for name in side[:1]
        ]
        # Sets that have one remainder by this power of two share their notes.
        rows = math.gcd(_MOST_NOTES, *(cache.sets // config.sample for cache in firsts))
        is_split = [cache.holds for cache in firsts] == ["instructions", "data"]
        is_alike = (is_split and firsts[0].line == firsts[1].line) or [cache.holds for cache in firsts] == ["both"] * 2
        takes_time = bool(config.tlbs) or any(cache.latency for cache in firsts)
        core.notes, core.note_mask, core.note_shift = (
            zeros(layout.NOTES * rows, np.int64),
            rows - 1,
            _log2(firsts[0].line),
        )
        core.takes_notes = is_alike and rows > 1 and not (takes_time or sees_every_hit)
        core.columns[[WRITE, FETCH, PAUSE]] = WRITE, 2 * is_split, 4
        core.units[: MISCELLANEOUS + 1] = 1 << layout.COUNT_BITS * np.arange(MISCELLANEOUS + 1)
