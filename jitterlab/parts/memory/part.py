"""The memory system as a part of the machine."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, cast

import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.kinds import Registry
from jitterlab.base.units import counted, exact_time, format_size
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.memory import caveats, kernel_code, kernel_delays, report, rules
from jitterlab.parts.memory.config import PREFETCH_COUNTS, Cache, MemoryConfig
from jitterlab.parts.memory.interface import CacheMisses, MemorySystem
from jitterlab.parts.memory.references import Cursor, TaskReferences
from jitterlab.parts.memory.sampling import NOTABLY_AHEAD, Findings, Monitor, counters, fixed_stall
from jitterlab.workloads.kernel.config import RecordedKernel
from jitterlab.workloads.tasks import Tasks

if TYPE_CHECKING:
    from jitterlab.parts.memory.detailed import DetailedMemory

_MAX_INSTRUCTIONS = 10**13  # of detailed memory over a whole simulation, which is days of work
_USUAL_RATE = 5 * 10**7  # of them in a second; only a message uses it


class Memory(MemoryConfig, Part):  # type: ignore[misc]
    """Caches and main memory. `detailed` simulates each reference, and `analytic` miss-ratio curves and occupancy.

    `latency` is the whole stall of a reference that main memory serves, and `transfer` of one that another core's
    cache serves. The core hides the share `overlap` of every data stall. `kernel` is what runs in a detour, in
    the delay of a call and in a scheduler's time: a profile, "linux" or a recording's handlers. Physical `pages` are
    scattered for a recording of instructions, and by default contiguous for other work.
    """

    registry: ClassVar[Registry] = Registry("memory system")
    _selector, _has_plain_kind = "class", True
    exclusive_role = "memory system"
    in_ideal_run = True

    def is_enabled(self) -> bool:
        return self.kind != "none"

    def implied_parts(self) -> Mapping[str, Part]:
        return {"machine.bus": Bus()}

    def core_domains(self, cores: int) -> Iterable[Domain]:
        self.check_sharing(cores)
        return [
            Domain(dotted("caches", name, "shared_by"), cache.sharers(cores), name == self.last_level)
            for name, cache in self.caches.items()
        ]

    def check_board(self, board: Board) -> None:
        if not isinstance(self.kernel, RecordedKernel):
            return
        kernel_code.require_handlers(board, self)
        is_sampled = self.kind == "detailed" and self.sample != 1 and board.workload._replay is None
        if is_sampled and (reason := caveats.against_sampling(self)):
            fix = "Set it to 1, or give the kernel a profile."
            raise board.conflict("machine.memory.sample", "machine.memory.kernel", f"{reason} {fix}")

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        instructions = self._instructions(board, run_ns) if self.kind == "detailed" else 0.0
        if (total := instructions * board.replications) > _MAX_INSTRUCTIONS:
            raise ConfigError(
                "machine.memory.kind",
                f"detailed memory would simulate up to {total:.1e} instructions in "
                f"{counted(board.replications, 'replication')}, for about {total / _USUAL_RATE / 86_400:,.0f} days, "
                f'and the limit is {_MAX_INSTRUCTIONS:.0e}. Use "analytic", a `sample`, a shorter workload or fewer '
                "replications.",
            )
        return Cost(board.cores * run_ns / self.quantum_ns, instructions)

    def _instructions(self, board: Board, time_ns: float) -> float:
        """Return about how many instructions detailed memory simulates in one run of this length, if nothing stalls."""
        demands = board.workload.memory_demands(board.cores)
        each_cycle = sum(threads * busy_share / used.cpi for used, threads, busy_share in demands)
        each_cycle = min(each_cycle, board.cores / min((demand.references.cpi for demand in demands), default=1))
        if board.workload.kind in ("stand-in", "superfunctions"):
            each_cycle = board.cores
        each_cycle += board.cores * board.noise.mean_share / self.kernel.cpi
        return float(each_cycle * time_ns * board.frequency / 1e9 / self.sample)

    def board_warnings(self, board: Board) -> list[str]:
        return (
            caveats.of_latencies(self, board.frequency)
            + caveats.of_interval(self)
            + (caveats.of_partitions(self, board.workload.tasks) if type(board.workload) is Tasks else [])
        )

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        for name, cache in self.geometries.items():
            beside = self.caches.get(name) or self.caches[self.last_private or self.last_level]
            details = [
                f"{format_size(cache.size)}, {cache.ways}-way",
                *(_policies(beside) if name in self.caches else ()),
            ]
            yield Box(name, details, shared_by=beside.sharers(board.cores), level=beside.level)
        for name, tlb in self.tlbs.items():
            yield Box(name, [f"{tlb.entries:,} entries"], shared_by=1, level=1)
        details = [exact_time(self.latency), *filter(None, [self.bandwidth]), *["analytic"] * (self.kind == "analytic")]
        yield Box("memory", details, shared_by=board.cores, level=30)

    def dry_run(self, board: Board, memo: dict[Any, Any]) -> list[str]:
        # Two threads of a program show all that sharing can.
        streams = [
            used for used, threads, _ in board.workload.memory_demands(board.cores) for _ in range(min(threads, 2))
        ]
        key = repr((board.cores, board.frequency, self, streams))
        if key not in memo:
            system = self.build(board, 0)
            for owner, references in enumerate(streams, 1):
                Cursor(system, owner, owner, references, False)
            memo[key] = list(system.warnings)
        return list(memo[key])

    def reads_key(self, key: str) -> bool:
        if key == "handler":
            return isinstance(self.kernel, RecordedKernel)
        return key in ("frequency", "profile") or (key == "with_kernel" and self.os_cache is not None)

    def key_rules(self) -> Iterable[Rule]:
        return rules.RULES if self.is_enabled() else rules.SWITCHED_OFF + rules.RULES

    def build(self, board: Board, key: int) -> MemorySystem:
        """Return empty caches. `key` seeds what is random in them."""
        # Each kind has kernels of its own, which a run without it should not load.
        if self.kind == "analytic":
            from jitterlab.parts.memory.analytic import AnalyticMemory

            return AnalyticMemory(self, board.cores, board.frequency, key, board.threads_per_core)
        from jitterlab.parts.memory.detailed import DetailedMemory

        is_scattered = self.pages is None and board.workload._replay is not None
        config = self.model_copy(update={"pages": "scattered"}) if is_scattered else self
        return DetailedMemory(config, board.cores, board.frequency, key, board.threads_per_core)

    @property
    def detailed(self) -> "DetailedMemory":
        """The caches of a run's copy, if its `kind` is "detailed"."""
        return cast("DetailedMemory", self.system)

    @staticmethod
    def listen_to_misses(run: Run, cache: str, listener: Callable[[CacheMisses], object]) -> None:
        """Call `listener` with the demand misses of the cache of this name, in batches. It changes no result."""
        memory = run.part(Memory)
        if memory is None or memory.kind != "detailed" or memory.sample != 1:
            why = 'only then is each miss simulated. Give a [machine.memory] of kind "detailed", without `sample`.'
            raise run.board.conflict(run.key, "machine.memory", f"it listens to a cache, and {why}")
        if cache not in memory.geometries:
            raise InputError(f"There is no cache {shown(cache)}. {suggest(cache, memory.geometries, 'caches')}")
        memory.detailed.listen_to_misses(cache, listener)

    def _without_noise(self, board: Board) -> "Memory":
        if not rules.only_noise_runs_the_kernel(board):
            return self
        return self.model_copy(update={"prefetch": False, "pinning": False})

    def calibrate_for(self, board: Board) -> None:
        if any(board.noise.is_kernel_delay):
            kernel_delays.lengths_on(board, self)

    def attach(self, run: Run) -> None:
        board = run.board
        self.system = system = self.build(board, run.streams.key("memory"))
        if self.kind == "detailed":
            self.detailed.tasks = run.tasks
        calls = kernel_code.code_of(board, self, kernel_code.DELAYS)
        run.threads.point = TaskReferences(system, calls, run.streams.key("references"), board.work_factor).point
        if any(run.noise.is_kernel_delay):
            lengths = kernel_delays.lengths_on(board, board.parts[run.key])
            run.threads.delays.work_of = {source: each.work_of for source, each in lengths.items()}
        codes = kernel_code.code_by_account(board, self, run.noise)
        for core in cast(list[PacedCore], run.cores):
            core.connect(system, self.quantum_ns, codes, spreads_stalls=self.kind == "analytic")
            if (duration := board.workload.duration) and self.quantum_ns > NOTABLY_AHEAD * duration:
                core.horizon = int(duration)
        self._monitor = None if run.ideal else Monitor(run, system, self.interval)

    def read_counters(self, run: Run) -> Mapping[str, pd.DataFrame]:
        return counters(run, self.system)

    def end_run(self, run: Run) -> Findings | float:
        if run.events.listeners(CacheMisses):
            raise InputError(
                'listen() cannot tell which cache is meant. Call jl.Memory.listen_to_misses(run, "l2", f).'
            )
        return self._monitor.findings() if self._monitor else fixed_stall(run, self.system)

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(self, runs) | intervals.means([self._prefetching(each) for each in runs.findings])

    def _prefetching(self, found: Findings) -> dict[str, float]:
        figures: dict[str, float] = {}
        for name in (name for name, cache in self.caches.items() if cache.prefetcher):
            counts = {f"{name}_{key}": found.stats.totals[f"{name}_{key}"] for key in PREFETCH_COUNTS}
            issued, useful, *_ = counts.values()
            figures |= counts | {f"{name}_prefetch_accuracy": report.ratio(useful, issued)}
        return figures

    def report_section(self, runs: Runs) -> Section:
        section = report.describe(self, runs)
        for name in (name for name, cache in self.caches.items() if cache.prefetcher):
            section.fractions.append(f"{name}_prefetch_accuracy")
            if not any(each.stats.totals[f"{name}_prefetches"] for each in runs.findings):
                section.warnings.append(f"The prefetcher of {shown(name)} fetched no line, so it has no effect.")
        if type(runs.board.workload) is not Tasks:  # whose names are known before the run
            section.warnings += caveats.of_partitions(
                self, {name for each in runs.findings for name in each.owners[1:]}
            )
        return section


def _policies(cache: Cache) -> list[str]:
    policy, prefetcher = cache.replacement, cache.prefetcher
    words = [policy if isinstance(policy, str) else policy.kind or type(policy).__name__]
    words += [f"{prefetcher.kind or type(prefetcher).__name__} prefetcher"] if prefetcher else []
    return words + [counted(len(cache.partitions), "partition")] * bool(cache.partitions)
