"""Memory that is simulated reference by reference."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.limits import require_memory
from jitterlab.base.streams import fold
from jitterlab.base.structs import entry_point, zeros
from jitterlab.engine.events import Identity
from jitterlab.engine.memory import Traffic
from jitterlab.parts.memory import caveats
from jitterlab.parts.memory.chip import Chip
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.contention import Contention
from jitterlab.parts.memory.epochs import Epochs
from jitterlab.parts.memory.heatmaps import Heatmaps
from jitterlab.parts.memory.interface import KERNEL, PRIVILEGED, CacheMisses, CacheStats, CoreCounts, TaskCounts
from jitterlab.parts.memory.kernel_code import KernelCode, RecordedCode
from jitterlab.parts.memory.kernels import layout
from jitterlab.parts.memory.kernels.numa import rehash
from jitterlab.parts.memory.kernels.running import LONGEST_NS, advance
from jitterlab.parts.memory.kernels.window import Window
from jitterlab.parts.memory.monitors import MissMonitors, Thresholds
from jitterlab.parts.memory.streams import Feeds
from jitterlab.parts.memory.tap import Tap
from jitterlab.workloads.generator import base_address
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

_FIRST_PAGES = 2**15  # rows for them, of which half are a margin for the last reference before the table grows


class DetailedMemory:
    """Exact caches behind the interface of every memory system, and the monitors that only they can offer."""

    def __init__(self, config: MemoryConfig, cores: int, frequency_hz: float, key: int = 0, smt: int = 1) -> None:
        self.warnings = caveats.of_machine(config)
        self.chip = chip = Chip(config, cores, frequency_hz, key, smt)
        self._config, self._key, self._sample, self._cores = config, key, config.sample, chip.cores
        self._kernel = entry_point(advance, layout.Core, layout.Stream, int, int, float, float)
        self._feeds = Feeds(chip, 1e9 / frequency_hz, key, self.warnings)
        self._contention = Contention(config, cores, 1e9 / frequency_hz, 1 << chip.system.block_shift)
        self._kernels: dict[tuple[int, int], tuple[KernelCode, layout.Stream]] = {}  # by core and the code's id
        self._overshoot = [0.0] * cores  # of each core's detours, which its next ones make up for
        has_epochs = config.prefetch or config.pinning or (config.os_cache and config.os_cache.flush)
        self._epochs = [Epochs(chip, core) for core in range(cores)] if has_epochs else []
        self._heatmaps: Heatmaps | None = None
        self.tasks: Sequence[Identity] = ()  # whose names partitions and listeners go by
        self._system, self._is_partitioned = chip.system, any(cache.partitions for cache in config.caches.values())
        self._is_timed = chip.system.is_timed  # and quicker to read
        self._places_pages = False
        self._tap: Tap | None = None
        self._listeners: list[tuple[str, Callable[[CacheMisses], object]]] = []
        self._monitors: MissMonitors | None = None
        self._last = [chip.levels.index(name) for name in config.last_levels]

    def open(self, owner: int, key: int, references: KernelCode | Trace, privileged: bool) -> layout.Stream:
        """Start a stream."""
        self.chip.counters.admit(owner)
        if isinstance(references, RecordedCode):
            return self._feeds.open_handler(owner, key, references)
        stream = self._feeds.open(owner, key, references, privileged)
        if owner != KERNEL and self.chip.system.directory_limit:  # a detour's references are made once it is over
            self._contention.admit(stream, references)
        if self._heatmaps:
            self._heatmaps.watch(stream, references)
        return stream

    def open_recorded(self, owner: int, window: Window | None, blocks: Iterator[NDArray[Any]]) -> layout.Stream:
        """Start the stream of a recorded thread. Its caller sets the pace, and any `window` hides stalls."""
        self.chip.counters.admit(owner)
        stream = self._feeds.open_recorded(owner, window, blocks)
        if self._heatmaps:
            self._heatmaps.watch(stream, None)
        return stream

    def offsets_of(self, keys: Sequence[int]) -> tuple[int, ...]:
        """Return the `offsets` of a recorded stream, given a key for the pages of each space."""
        return tuple(base_address(key, self._config.page) for key in keys)

    def run(
        self, core: int, stream: Any, now: int, work_ns: int, time_ns: int, speed: float, clock: float | None = None
    ) -> tuple[int, int, Traffic]:
        """Go on with a stream, and return its work, its stall and its traffic."""
        if self._is_timed:
            self._cores[core].start_ns = now
        if not (contention := self._contention).streams:
            return self._advance(core, stream, now, work_ns, time_ns, speed, clock)
        done = self._advance(core, stream, now, work_ns, min(time_ns, contention.turn(core, stream, now)), speed, clock)
        contention.ran(stream, done[0], done[0] / speed + done[1])
        return done

    def _advance(
        self,
        core: int,
        stream: layout.Stream,
        now: int,
        work_ns: int,
        time_ns: int,
        speed: float,
        clock: float | None = None,
    ) -> tuple[int, int, Traffic]:
        if self._is_partitioned:
            self.chip.enter_partitions(core, self._task_of(stream))
        try:
            if self._epochs:
                time_ns = min(time_ns, self._epochs[core].prepare(stream.account & 1, now))
            while not (done := self._kernel(self._cores[core], stream, work_ns, time_ns, speed, clock or speed))[0]:
                self._make_room(core, stream)
        except Exception as error:
            self.chip.blame(error)
            raise
        if self._is_timed or self._places_pages:
            self._make_room(core, stream)
        if self._monitors and (holders := self._monitors.take_alarm(core)) is not None:
            self._on_alarm(core, holders)
        if not self._epochs:
            return done
        (work, stall, (waits, on_bus, to_memory)), epochs = done, self._epochs[core]
        epochs.elapsed += round(work / speed) + stall
        traffic = waits, on_bus + epochs.bus_bytes, to_memory + epochs.memory_bytes
        epochs.bus_bytes = epochs.memory_bytes = 0
        return work, stall, traffic

    def _task_of(self, stream: layout.Stream) -> str | None:
        owner = stream.account >> 1
        return self.tasks[owner - 1].name if KERNEL < owner <= len(self.tasks) else None

    def _make_room(self, core: int, stream: layout.Stream) -> None:
        """Mend whatever can suspend the kernel."""
        system, numa = self._system, self._system.numa
        if self._cores[core].suspended:
            self._feeds.refill(stream)
        if self._heatmaps and system.logged > system.log_full:
            self._heatmaps.empty_log()
        if numa and 2 * numa.placed > numa.mask > 0:
            old, rows = layout.Numa(homes=numa.homes, mask=numa.mask), numa.mask + 1
            needed = 4 * rows * np.dtype(layout.Pair).itemsize
            require_memory(needed, f"Placing {numa.placed:,} pages", "Give a larger machine.memory.page.")
            numa.homes, numa.mask = zeros(4 * rows, layout.Pair), 4 * rows - 1
            rehash(numa, old)
        if self._tap and system.tapped:
            tapped = self._tap.take()
            for name, listener in self._listeners:
                cache = self.chip.of(name, core)
                if len(own := tapped[tapped["cache"] == cache.level]):
                    addresses = own["line"] << np.uint64(cache.shift)
                    listener(CacheMisses(name, core, self._task_of(stream), own["time_ns"], addresses, own["kind"]))

    def _kernel_stream(self, core: int, code: KernelCode) -> layout.Stream:
        if (place := (core, id(code))) not in self._kernels:
            self._kernels[place] = code, self.open(KERNEL, int(fold(self._key, core)), code, bool(PRIVILEGED))
        return self._kernels[place][1]

    def run_kernel(
        self, core: int, code: Any, now: int, work_ns: int, time_ns: int, speed: float, clock: float
    ) -> tuple[int, int, Traffic, float]:
        """Go on with the kernel's references, of which each core has its own stream."""
        own, stream = self._cores[core], self._kernel_stream(core, code)
        if self._is_timed:
            own.start_ns = now
        work, stall, traffic = self._advance(core, stream, now, work_ns, time_ns, speed, clock)
        return work, stall, traffic, own.waited_fixed_ns * self._sample

    def intrude(
        self, core: int, code: Any, now: int, time_ns: int, speed: float, clock: float | None = None
    ) -> Traffic:
        """Fill this much time with the kernel's references."""
        stream = self._kernel_stream(core, code)
        left, waits, on_bus, to_memory = time_ns - self._overshoot[core], 0, 0, 0
        while left >= 1:
            if self._is_timed:
                self._cores[core].start_ns = now + time_ns - left
            work, stall, traffic = self._advance(core, stream, now, LONGEST_NS, math.floor(left), speed, clock)
            left -= work / speed + stall
            waits, on_bus, to_memory = waits + traffic[0], on_bus + traffic[1], to_memory + traffic[2]
        self._overshoot[core] = -left
        return waits, on_bus, to_memory

    def switched(self, core: int, now: int, owner: int) -> None:
        """Do nothing: lines and TLB entries are physical, so they outlive a switch."""

    def task_counts(self, owner: int) -> TaskCounts:
        """Return a task's counters."""
        counters = self.chip.counters
        if owner >= counters.owners:
            return TaskCounts(0.0, 0.0)
        misses = counters.tallies["misses"][owner][:, self._last].sum()
        return TaskCounts(float(counters.instructions[owner].sum() * self._sample), float(misses * self._sample))

    def core_counts(self, core: int) -> CoreCounts:
        """Return a core's counters."""
        own, sample = self._cores[core], float(self._sample)
        return CoreCounts(
            own.instructions * sample, own.last_misses * sample, own.fixed_stall_ns * sample, own.evicted_lines * sample
        )

    def occupancy(self, owner: int, core: int) -> float:
        """Return the bytes that an owner has in the last-level cache of a core."""
        counters, cache = self.chip.counters, self.chip.of(self._config.last_level, core)
        lines = counters.held[owner, cache.column] if owner < counters.owners else 0
        return float(lines * cache.line * self._sample)

    def stats(self) -> CacheStats:
        """Return all counters. Who evicted whom is unknown among very many owners."""
        chip, sample = self.chip, float(self._sample)
        counters, levels = chip.counters, len(chip.levels)
        owners = counters.owners
        tallies, occupancy = counters.tallies[:owners, :, :levels], np.zeros((owners, levels))
        for level, name in enumerate(chip.levels):
            states = np.concatenate([array.states for array in chip.arrays[name]])
            lines = np.bincount(states[states != 0] >> layout.OWNER_SHIFT, minlength=owners)
            occupancy[:, level] = lines * chip.arrays[name][0].line * sample
        evictions: NDArray[Any] = np.broadcast_to(np.nan, (levels, owners, owners))
        if counters.evictions is not None:
            evictions = counters.evictions[:owners, :levels, :owners].transpose(1, 0, 2) * sample
        misses = tallies["misses"] * sample
        if self._feeds.blurs_tlbs:
            tlbs = [chip.levels.index(name) for name in self._config.tlbs]
            misses[:, :, tlbs] = np.nan
            if counters.evictions is not None:
                evictions[tlbs] = 0  # so that no table lists any
        totals = {name: getattr(chip.system, name) * (1.0 if name == "flushes" else sample) for name in chip.events}
        for name, counts in chip.prefetches().items():
            totals |= {f"{name}_{key}": count * sample for key, count in counts.items()}
        return CacheStats(
            list(chip.levels),
            counters.instructions[:owners].astype(float) * sample,
            tallies["accesses"] * sample,
            misses,
            tallies["writebacks"].sum(axis=1) * sample,
            occupancy,
            evictions,
            totals,
        )

    def place_pages(self, nodes: int, remote_ns: int, *, interleave: bool) -> None:
        """Split the cores and main memory into NUMA nodes. A page goes to the first to touch it, or each in turn."""
        config = self._config
        # Footprints that `sample` has shrunk must still span as many pages.
        page = max(config.page // config.sample, *(cache.line for cache in config.geometries.values()))
        self._system.numa = numa = layout.Numa(nodes=nodes, cores_per_node=len(self._cores) // nodes)
        numa.page_shift, numa.remote_ns, numa.interleaves = (
            page.bit_length() - 1,
            remote_ns - config.latency,
            interleave,
        )
        if not interleave:
            self._places_pages = True
            numa.homes, numa.mask = zeros(_FIRST_PAGES, layout.Pair), _FIRST_PAGES - 1

    def listen_to_misses(self, name: str, listener: Callable[[CacheMisses], object]) -> None:
        """Call `listener` with a level's demand misses, after each batch of references that had any."""
        self._tap = self._tap or Tap(self.chip)
        self._is_timed = self._system.is_timed = True
        self._listeners.append((name, listener))
        for array in self.chip.arrays[name]:
            array.taps = layout.DEMAND_MISSES

    def watch_pages(self, profiles: Sequence[Profile | None], bits: int, exact: bool = False) -> None:
        """Give each profile a Page-heatmap, which the streams that are opened on that very object from now on set."""
        if bits < 1:
            raise InputError(f"A heatmap of {bits} bits is not allowed. Give at least 1.")
        self._heatmaps = Heatmaps(self.chip, profiles, bits, exact)

    def take_heatmaps(self) -> tuple[NDArray[np.bool_], list[NDArray[np.int64]] | None]:
        """Return and clear the heatmaps, by profile and bit, and if they are `exact` each one's fetched lines."""
        if self._heatmaps is None:
            raise InputError("No pages are watched. Call watch_pages first.")
        return self._heatmaps.take()

    def watch_misses(self, thresholds: Thresholds, on_alarm: Callable[[int, list[int]], None]) -> MissMonitors:
        """Give each core a monitor. A run ends at its alarm, and `on_alarm` gets the core and those with its code."""
        self._monitors, self._on_alarm = MissMonitors(self.chip, thresholds), on_alarm
        return self._monitors
