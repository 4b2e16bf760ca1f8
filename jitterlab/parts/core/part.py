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

_NO_INSTRUCTIONS = "but on a recording of `record program`. Other work has its own `cpi` and `overlap`."


@register("out-of-order")
class OutOfOrderCore(CoreConfig, Part):
    """The core that runs recorded instructions. It dispatches `width` a cycle into a `window` of so many.

    Misses overlap while the window and the `miss_buffers` have room, unless one needs another's data. Stores wait in
    the `store_buffer`. A first-level hit takes `load_latency` cycles, and a mispredicted branch `mispredict_penalty`
    more than its operands.
    """

    exclusive_role = "core model"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    def check_board(self, board: Board) -> None:
        memory = board.find(MemoryConfig)
        if board.workload._instructions is None or memory is None:
            return
        if memory.kind == "analytic":
            why = 'recorded instructions need each miss. Set it to "detailed", or to "none" for a core without misses.'
            raise board.conflict("machine.memory.kind", "workload.file", why)
        if memory.sample != 1:
            why = "it shrinks profiles, and cannot shrink a recording. Set it to 1."
            raise board.conflict("machine.memory.sample", "workload.file", why)

    def needs_event_engine(self, board: Board) -> str | None:
        return None if board.workload._instructions is None else "it runs recorded instructions"

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        trace = board.workload._instructions
        return Cost(instructions=sum(trace.by_thread.values()) if trace and board.find(MemoryConfig) else 0)

    def reads_key(self, key: str) -> bool:
        return key == "frequency"

    def key_rules(self) -> Iterable[Rule]:
        return [
            Rule((OutOfOrderCore, Latencies), "*", lambda _, f: f.workload._instructions is None, _NO_INSTRUCTIONS),
            Rule(OutOfOrderCore, "miss_buffers", lambda _, f: not f.board.find(MemoryConfig), "without caches."),
        ]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return [Box("out of order", [f"{self.width} wide, window of {self.window}"], shared_by=1, level=0.25)]

    def attach(self, run: Run) -> None:
        self._execution = None
        if (trace := run.board.workload._instructions) is not None:
            from jitterlab.parts.core.execution import Execution

            self._execution = Execution(run, CoreConfig(**dict(self)), trace)

    def end_run(self, run: Run) -> dict[str, float]:
        return self._execution.end() if self._execution else {}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return dict(runs.findings[0])

    def report_section(self, runs: Runs) -> Section:
        if not runs.findings[0] or runs.board.find(MemoryConfig) is not None:
            return Section()
        return Section(warnings=["The machine has no [machine.memory], so every reference is a first-level hit."])
