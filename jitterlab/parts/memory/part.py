"""The memory system as a part of the machine."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, cast

import pandas as pd

from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.kinds import Registry
from jitterlab.base.units import counted
from jitterlab.engine import ledger
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.memory import caveats, report, rules
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.memory.references import Cursor, TaskReferences
from jitterlab.parts.memory.sampling import NOTABLY_AHEAD, Findings, Monitor, counters, fixed_stall

_MAX_INSTRUCTIONS = 10**13  # of detailed memory over a whole simulation, which is days of work
_USUAL_RATE = 5 * 10**7  # of them in a second; only a message uses it


class Memory(MemoryConfig, Part):  # type: ignore[misc]
    """Caches and main memory. `detailed` simulates each reference, and `analytic` miss-ratio curves and occupancy.

    `latency` is the whole stall of a reference that main memory serves, and `transfer` of one that another core's
    cache serves. The core hides the share `overlap` of every data stall. `kernel` is what runs in a detour.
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
        demands = board.workload._demands(board.cores)
        each_cycle = sum(threads * busy_share / used.cpi for used, threads, busy_share in demands)
        each_cycle = min(each_cycle, board.cores / min((demand.references.cpi for demand in demands), default=1))
        if board.workload.kind in ("stand-in", "superfunctions"):
            each_cycle = board.cores
        each_cycle += board.cores * board.noise.mean_share / self.kernel.cpi
        return float(each_cycle * time_ns * board.frequency / 1e9 / self.sample)

    def board_warnings(self, board: Board) -> list[str]:
        return caveats.of_latencies(self, board.frequency) + caveats.of_interval(self)

    def dry_run(self, board: Board, memo: dict[Any, Any]) -> list[str]:
        # Two threads of a program show all that sharing can.
        streams = [used for used, threads, _ in board.workload._demands(board.cores) for _ in range(min(threads, 2))]
        key = repr((board.cores, board.frequency, self, streams))
        if key not in memo:
            system = self.build(board, 0)
            for owner, references in enumerate(streams, 1):
                Cursor(system, owner, owner, references, False)
            memo[key] = list(system.warnings)
        return list(memo[key])

    def reads_key(self, key: str) -> bool:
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

        return DetailedMemory(self, board.cores, board.frequency, key, board.threads_per_core)

    def attach(self, run: Run) -> None:
        board = run.board
        self.system = system = self.build(board, run.streams.key("memory"))
        run.threads.point = TaskReferences(system, self.kernel, run.streams.key("references"), board.work_factor).point
        in_kernel = [account == ledger.SCHEDULING for account in range(ledger.FIRST_SOURCE)] + run.noise.in_kernel
        for core in cast(list[PacedCore], run.cores):
            core.connect(system, self.quantum_ns, in_kernel, spreads_stalls=self.kind == "analytic")
            if (duration := board.workload.duration) and self.quantum_ns > NOTABLY_AHEAD * duration:
                core.horizon = int(duration)
        self._monitor = None if run.ideal else Monitor(run, system, self.interval)

    def read_counters(self, run: Run) -> Mapping[str, pd.DataFrame]:
        return counters(run, self.system)

    def end_run(self, run: Run) -> Findings | float:
        return self._monitor.findings() if self._monitor else fixed_stall(run, self.system)

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return report.summarise(self, runs)

    def report_section(self, runs: Runs) -> Section:
        return report.describe(self, runs)
