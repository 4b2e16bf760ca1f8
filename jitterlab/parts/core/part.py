"""The out-of-order core as a part of the machine."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from jitterlab.base.intervals import means
from jitterlab.base.kinds import register
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Facts, Rule
from jitterlab.engine.run import Run
from jitterlab.parts.core.config import CoreConfig, Latencies
from jitterlab.parts.memory.caveats import against_sampling
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.workloads.kernel.config import RecordedKernel
from jitterlab.workloads.replay.workload import ProgramReplay

if TYPE_CHECKING:
    from jitterlab.parts.core.execution import Execution
    from jitterlab.parts.core.stints import Stints
    from jitterlab.parts.memory.kernels.window import Window
    from jitterlab.workloads.instructions.decoding import Decoded
    from jitterlab.workloads.kernel.handlers import Handler

_SYSTEMS_WHOLE = "a recorded system needs each of its misses."
_NO_INSTRUCTIONS = "but on recorded instructions. Other work has its own `cpi` and `overlap`."


def _has_recorded_kernel(board: Board) -> bool:
    memory = board.find(MemoryConfig)
    return memory is not None and isinstance(memory.kernel, RecordedKernel)


def _runs_nothing(_: object, facts: Facts) -> bool:
    return facts.workload._replay is None and not _has_recorded_kernel(facts.board)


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
        is_replay = board.workload._replay is not None
        if memory is None or not (is_replay or (memory.kind == "detailed" and _has_recorded_kernel(board))):
            return
        if memory.kind == "analytic":
            why = 'recorded instructions need each miss. Set it to "detailed", or to "none" for a core without misses.'
            raise board.conflict("machine.memory.kind", "workload.file", why)
        is_system = is_replay and not isinstance(board.workload._replay, ProgramReplay)
        if memory.sample != 1 and (reason := _SYSTEMS_WHOLE if is_system else self._against_sampling(memory)):
            recording = "workload.file" if is_replay else "machine.memory.kernel"
            raise board.conflict("machine.memory.sample", recording, f"{reason} Set it to 1.")

    def _against_sampling(self, memory: MemoryConfig) -> str | None:
        if not self.in_order:
            return "an out-of-order core needs each of a recording's misses, to know which overlap."
        return against_sampling(memory)

    def _cpi_of(self, handler: "Handler") -> float:
        from jitterlab.parts.core.handlers import cpi_of

        return cpi_of(handler, CoreConfig(**dict(self)))

    def _window_on(
        self, handler: "Handler", blocks: Iterable["Decoded"], cycle_ns: float
    ) -> tuple["Window", Iterator[NDArray[Any]]]:
        from jitterlab.parts.core.handlers import window_on

        return window_on(handler, CoreConfig(**dict(self)), blocks, cycle_ns)

    def needs_event_engine(self, board: Board) -> str | None:
        return None if board.workload._replay is None else "it runs recorded instructions"

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        replay, memory = board.workload._replay, board.find(MemoryConfig)
        if (
            not isinstance(replay, ProgramReplay)
            or memory is None
            or (trace := replay._recordings()[0].instructions) is None
        ):
            return Cost()
        total = sum(trace.by_thread.values())
        return Cost(instructions=min(replay.instructions or total, total) / memory.sample)

    def reads_key(self, key: str) -> bool:
        return key == "frequency"

    def key_rules(self) -> Iterable[Rule]:
        return [
            Rule((OutOfOrderCore, Latencies), "*", _runs_nothing, _NO_INSTRUCTIONS),
            Rule(OutOfOrderCore, "miss_buffers", lambda _, f: not f.board.find(MemoryConfig), "without caches."),
            Rule(OutOfOrderCore, "miss_buffers", lambda core, _: core.in_order and core.miss_buffers > 1, "in order."),
        ]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        return [Box("out of order", [f"{self.width} wide, window of {self.window}"], shared_by=1, level=0.25)]

    def attach(self, run: Run) -> None:
        self._execution: Execution | Stints | None = None
        if isinstance(replay := run.board.workload._replay, ProgramReplay):
            from jitterlab.parts.core import execution

            self._execution = execution.Execution(run, CoreConfig(**dict(self)), replay)
        elif replay is not None:
            from jitterlab.parts.core import stints

            self._execution = self.stints = stints.Stints(run, CoreConfig(**dict(self)))

    def end_run(self, run: Run) -> dict[str, float]:
        return self._execution.end() if self._execution else {}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        first = runs.findings[0]  # a recorded system's copies begin elsewhere in each replication
        return dict(first) if all(each == first for each in runs.findings[1:]) else means(runs.findings)

    def report_section(self, runs: Runs) -> Section:
        if not runs.findings[0] or runs.board.find(MemoryConfig) is not None:
            return Section()
        return Section(warnings=["The machine has no [machine.memory], so every reference is a first-level hit."])
