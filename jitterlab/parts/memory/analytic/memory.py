"""The state of one run's caches, behind the interface of every memory system."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine.memory import Traffic
from jitterlab.parts.memory.analytic.curves import AT_RANDOM, CODE, CURVE, DATA, Shape, overflow
from jitterlab.parts.memory.analytic.history import FREE, HISTORY
from jitterlab.parts.memory.analytic.occupancy import measure_occupancy, users_lines
from jitterlab.parts.memory.analytic.programs import Program, program_of, shapes_of
from jitterlab.parts.memory.analytic.scope import ProgramScope, check_machine
from jitterlab.parts.memory.analytic.sharing import LEVEL
from jitterlab.parts.memory.analytic.slices import ACCESSES, MISSES, NO_ROOM, WRITEBACKS, note_switch, run_slice
from jitterlab.parts.memory.analytic.state import CORE, STREAM
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.interface import KERNEL, CacheStats, CoreCounts, TaskCounts
from jitterlab.parts.memory.kernel_code import KernelCode, RecordedCode
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

_FIRST_SLOTS = 4
_FIRST_TURN_NS = 10_000  # what a new stream expects, so that its first slices are short


def _levels(
    config: MemoryConfig, shapes: dict[str, Shape], cores: int, cycle_ns: float, smt: int
) -> tuple[NDArray[Any], int]:
    """Return a record for each level, and how many caches and TLBs there are in all."""
    levels, rows = np.zeros(len(shapes), LEVEL), 0
    for level, (name, shape) in zip(levels, shapes.items(), strict=True):
        sharers = 1 if shape.is_tlb else config.caches[name].sharers(cores)
        cycles = config.tlbs[name].penalty if shape.is_tlb else config.caches[name].latency
        level["lines"], level["line"], level["sharers"], level["first"] = shape.lines, shape.line, sharers, rows
        level["holds"] = level["is_top"] = np.isin((CODE, DATA), shape.sorts)
        level["is_tlb"] = shape.is_tlb
        is_private = shape.is_tlb or config.caches[name].is_in_core(smt)
        level["paced_ns" if is_private else "fixed_ns"] = cycles * cycle_ns
        level["gone"] = overflow(shape.sets, shape.ways)[0, AT_RANDOM]
        rows += cores // sharers
    for sort in (CODE, DATA):
        path = np.flatnonzero((levels["holds"][:, sort] > 0) & ~levels["is_tlb"])
        levels["is_top"][path[1:], sort] = False
        levels["is_last"][path[-1:], sort] = True
    return levels, rows


def _doubled(array: NDArray[Any], axis: int) -> NDArray[Any]:
    shape = list(array.shape)
    shape[axis] *= 2
    larger = np.zeros(shape, array.dtype)  # np.concatenate would drop the records' padding
    larger[tuple(map(slice, array.shape))] = array
    return larger


def _pages(references: KernelCode | Trace) -> dict[Any, int]:
    if isinstance(references, Profile):
        return {(use.is_code, use.name): use.region.size for use in references.uses()}
    return {references.file if isinstance(references, Trace) else references.names: 1}


def _mostly_the_same(one: dict[Any, int], other: dict[Any, int]) -> bool:
    common = sum(min(size, other.get(name, 0)) for name, size in one.items())
    return 2 * common >= max(sum(one.values()), sum(other.values()))


class AnalyticMemory:
    """LRU caches as averages: nothing in it is random, and a slice costs the same however long it is."""

    def __init__(self, config: MemoryConfig, cores: int, frequency_hz: float, key: int = 0, smt: int = 1) -> None:
        self.warnings = check_machine(config)
        self._config, self._cycle_ns = config, 1e9 / frequency_hz
        self._scope = ProgramScope(self.warnings, config, cores, self._cycle_ns)
        shapes = shapes_of(config)
        self._names, self._shapes = list(shapes), tuple(shapes.values())
        self._levels, rows = _levels(config, shapes, cores, self._cycle_ns, smt)
        self._last = self._names.index(config.last_level)
        self._last_private = None if config.last_private is None else self._names.index(config.last_private)
        self._histories = np.zeros((rows, _FIRST_SLOTS), HISTORY)
        self._histories["holder"] = FREE
        self._cores = np.zeros(cores, CORE)
        self._cores["going_on"], self._cores["stretch"] = FREE, 1.0
        self._curves = np.zeros((len(shapes), 4), CURVE)
        self._streams, self._counts = np.zeros(8, STREAM), np.zeros((8, len(shapes), 3))
        self._opened = self._curves_used = 0
        self._programs: dict[int, tuple[int, object]] = {}
        self._streams_of: dict[int, list[int]] = {}
        self._holders: dict[Hashable, list[tuple[dict[Any, int], int]]] = {}
        self._kernels: dict[tuple[int, int], tuple[KernelCode, int]] = {}  # by core and the code's id

    def open(self, owner: int, key: int, references: KernelCode | Trace, privileged: bool) -> int:
        """Start a stream. A thread's profiles whose regions are mostly the same pages count as one in the caches."""
        if self._opened == len(self._streams):
            self._streams, self._counts = _doubled(self._streams, 0), _doubled(self._counts, 0)
        index, overlap = self._opened, getattr(references, "overlap", None)
        stream, program = self._streams[index], program_of(references, self._shapes)
        if program.curves.shape[1] > 1:
            stretches = stream["stretches"] = len(program.ends)
            stream["labels"][:stretches], stream["ends"][:stretches] = program.labels, program.ends
            np.add.at(stream["shares"], program.labels, np.diff(program.ends, prepend=0) / program.ends[-1])
        stream["owner"], stream["privilege"], stream["program"] = owner, privileged, self._first_curve(program)
        stream["work_ns"], stream["memory_ns"] = references.cpi * self._cycle_ns, int(self._config.latency)
        stream["turn_ns"] = _FIRST_TURN_NS if owner != KERNEL else np.inf
        stream["exposed"] = 1 - (self._config.overlap if overlap is None else overlap)
        pages = _pages(references)
        known = self._holders.setdefault((owner, key), [])
        stream["holder"] = next((holder for its, holder in known if _mostly_the_same(pages, its)), index)
        known.append((pages, int(stream["holder"])))
        if not isinstance(references, RecordedCode):
            self._scope.check(index, references, owner)
        self._streams_of.setdefault(owner, []).append(index)
        self._opened += 1
        return index

    def _first_curve(self, program: Program) -> int:
        if id(program) not in self._programs:
            first, self._curves_used = self._curves_used, self._curves_used + program.curves.shape[1]
            while self._curves_used > self._curves.shape[1]:
                self._curves = _doubled(self._curves, 1)
            self._curves[:, first : self._curves_used] = program.curves
            self._programs[id(program)] = first, program
            for warning in program.warnings:
                self._scope.warn(warning)
        return self._programs[id(program)][0]

    def run(
        self, core: int, stream: object, now: int, work_ns: int, time_ns: int, speed: float, clock: float | None = None
    ) -> tuple[int, int, Traffic]:
        """Go on with a stream, and return its work, its stall and its traffic."""
        if stream in self._scope.contended:
            self._scope.require_no_fight(stream, core)
        work, stall, transfers, moved = run_slice(
            self._levels, self._histories, self._curves, self._cores, self._streams, self._counts,
            core, stream, now, work_ns, time_ns, speed, clock or speed,  # type: ignore[arg-type]
        )  # fmt: skip
        if work == NO_ROOM:
            slots = self._histories.shape[1]
            self._histories = _doubled(self._histories, 1)
            self._histories["holder"][:, slots:] = FREE
            return self.run(core, stream, now, work_ns, time_ns, speed, clock)
        return work, stall, (transfers, moved, moved)

    def _kernel_stream(self, core: int, code: KernelCode) -> int:
        if (place := (core, id(code))) not in self._kernels:
            self._kernels[place] = code, self.open(KERNEL, core, code, True)
        return self._kernels[place][1]

    def run_kernel(
        self, core: int, code: Any, now: int, work_ns: int, time_ns: int, speed: float, clock: float
    ) -> tuple[int, int, Traffic, float]:
        """Go on with the kernel's references. Each core has its own copy of the kernel's lines."""
        stream, held = self._kernel_stream(core, code), self._users_lines(core)
        work, stall, traffic = self.run(core, stream, now, work_ns, time_ns, speed, clock)
        self._cores["evicted_lines"][core] += max(held - self._users_lines(core), 0)
        return work, stall, traffic, float(self._cores["last_fixed_ns"][core])

    def intrude(
        self, core: int, code: Any, now: int, time_ns: int, speed: float, clock: float | None = None
    ) -> Traffic:
        """Fill this much time with the kernel's references."""
        transfers = moved = 0
        stream, held = self._kernel_stream(core, code), self._users_lines(core)
        while time_ns > 0:
            work, stall, traffic = self.run(core, stream, now, MAX_TIME_NS, time_ns, speed, clock)
            took = int(np.ceil(work / speed)) + stall
            transfers, moved, now, time_ns = transfers + traffic[0], moved + traffic[1], now + took, time_ns - took
        self._cores["evicted_lines"][core] += max(held - self._users_lines(core), 0)
        return transfers, moved, moved

    def _users_lines(self, core: int) -> float:
        if self._last_private is None:
            return 0.0
        scratch = np.empty((2, self._histories.shape[1]))
        return users_lines(self._levels, self._last_private, self._histories, self._curves, core, scratch)

    def switched(self, core: int, now: int, owner: int) -> None:
        """Note that a core turns to another task."""
        note_switch(self._cores, self._streams, core, now)

    def task_counts(self, owner: int) -> TaskCounts:
        """Return a task's counters."""
        own = self._streams_of.get(owner, [])
        return TaskCounts(
            float(self._streams["instructions"][own].sum()), float(self._counts[own, self._last, MISSES].sum())
        )

    def core_counts(self, core: int) -> CoreCounts:
        """Return a core's counters."""
        state = self._cores[core]
        return CoreCounts(*(float(state[name]) for name in CoreCounts._fields))

    def _held(self, level: int, core: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the owner of each slot in a core's cache, and its lines."""
        record = self._levels[level]
        histories = self._histories[record["first"] + core // record["sharers"]]
        lines, scratch = np.empty((2, len(histories)))
        measure_occupancy(self._levels, level, histories, self._curves[level], lines, scratch)
        return histories["owner"], lines

    def occupancy(self, owner: int, core: int) -> float:
        """Return the bytes that an owner has in the last-level cache of a core."""
        owners, lines = self._held(self._last, core)
        return float(lines[owners == owner].sum()) * self._shapes[self._last].line

    def stats(self) -> CacheStats:
        """Return all counters. Who evicted whom is unknown."""
        owners, count = max(self._streams_of, default=KERNEL) + 1, len(self._names)
        streams = self._streams[: self._opened]
        instructions, counts, held = np.zeros((owners, 2)), np.zeros((owners, 2, count, 3)), np.zeros((owners, count))
        np.add.at(instructions, (streams["owner"], streams["privilege"]), streams["instructions"])
        np.add.at(counts, (streams["owner"], streams["privilege"]), self._counts[: self._opened])
        for level, shape in enumerate(self._shapes):
            for core in range(0, len(self._cores), self._levels[level]["sharers"]):
                whose, lines = self._held(level, core)
                np.add.at(held[:, level], whose, lines * shape.line)
        order = [self._names.index(name) for name in (*self._config.caches, *self._config.tlbs)]
        counts = counts[:, :, order]
        return CacheStats(
            [self._names[level] for level in order],
            instructions,
            counts[..., ACCESSES],
            counts[..., MISSES],
            counts[..., WRITEBACKS].sum(axis=1),
            held[:, order],
            np.broadcast_to(np.nan, (count, owners, owners)),
        )
