"""The out-of-order core as a part of the machine."""

from collections.abc import Iterable
from typing import Any

from jitterlab.base.kinds import register
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run
from jitterlab.parts.core.config import CoreConfig, Latencies
from jitterlab.parts.memory.config import MemoryConfig

_MOST_SAMPLE = 64  # the lines of a page
_NO_INSTRUCTIONS = "but on a recording of `record program`. Other work has its own `cpi` and `overlap`."


@register("out-of-order")
class OutOfOrderCore(CoreConfig, Part):
    """The core that runs recorded instructions. It dispatches `width` a cycle into a `window` of so many.

    Misses overlap while the window and the `miss_buffers` have room, unless one needs another's data. Stores wait in
    the `store_buffer`. A first-level hit takes `load_latency` cycles, and a mispredicted branch `mispredict_penalty`
    more than its operands. With `in_order`, an instruction waits for its operands, and every miss stops the core.
    """

    exclusive_role = "core model"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    def check_board(self, board: Board) -> None:
        memory = board.find(MemoryConfig)
        if board.workload._replay is None or memory is None:
            return
        if memory.kind == "analytic":
            why = 'recorded instructions need each miss. Set it to "detailed", or to "none" for a core without misses.'
            raise board.conflict("machine.memory.kind", "workload.file", why)
        if memory.sample != 1 and (reason := self._against_sampling(memory)):
            raise board.conflict("machine.memory.sample", "workload.file", f"{reason} Set it to 1.")

    def _against_sampling(self, memory: MemoryConfig) -> str | None:
        if not self.in_order:
            return "an out-of-order core needs each of a recording's misses, to know which overlap."
        if memory.tlbs or any(cache.prefetcher for cache in memory.caches.values()):
            return "TLBs and prefetchers need all of a recording's lines."
        if memory.sample > _MOST_SAMPLE or not all(32 <= cache.line <= 64 for cache in memory.geometries.values()):
            return f"a recording can be sampled at most one in {_MOST_SAMPLE}, and with lines of 32 or 64 bytes."
        firsts = [memory.caches[name] for side in ("instructions", "data") for name in memory.path(side)[:1]]
        if any(cache.latency or cache.write != "back" or cache.sets * cache.line < 4096 for cache in firsts):
            return "a recording is sampled only for a first level that writes back, has no `latency` and ways of 4 KiB."
        return None

    def needs_event_engine(self, board: Board) -> str | None:
        return None if board.workload._replay is None else "it runs recorded instructions"

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        replay, memory = board.workload._replay, board.find(MemoryConfig)
        if replay is None or memory is None or (trace := replay._recordings()[0].instructions) is None:
            return Cost()
        total = sum(trace.by_thread.values())
        return Cost(instructions=min(replay.instructions or total, total) / memory.sample)

    def reads_key(self, key: str) -> bool:
        return key == "frequency"

    def key_rules(self) -> Iterable[Rule]:
        return [
            Rule((OutOfOrderCore, Latencies), "*", lambda _, f: f.workload._replay is None, _NO_INSTRUCTIONS),
            Rule(OutOfOrderCore, "miss_buffers", lambda _, f: not f.board.find(MemoryConfig), "without caches."),
            Rule(OutOfOrderCore, "miss_buffers", lambda core, _: core.in_order and core.miss_buffers > 1, "in order."),
        ]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return [Box("out of order", [f"{self.width} wide, window of {self.window}"], shared_by=1, level=0.25)]

    def attach(self, run: Run) -> None:
        self._execution = None
        if (replay := run.board.workload._replay) is not None:
            from jitterlab.parts.core.execution import Execution

            self._execution = Execution(run, CoreConfig(**dict(self)), replay)

    def end_run(self, run: Run) -> dict[str, float]:
        return self._execution.end() if self._execution else {}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return dict(runs.findings[0])

    def report_section(self, runs: Runs) -> Section:
        if not runs.findings[0] or runs.board.find(MemoryConfig) is not None:
            return Section()
        return Section(warnings=["The machine has no [machine.memory], so every reference is a first-level hit."])
