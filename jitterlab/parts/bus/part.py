"""The bus as a part of the machine."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, cast

from jitterlab.base.config import Parsed, Time
from jitterlab.base.intervals import means
from jitterlab.base.kinds import Registry, is_built_in
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs
from jitterlab.engine.rules import NO_CACHES, Rule
from jitterlab.engine.run import Run
from jitterlab.parts.bus.arbiter import BusArbiter
from jitterlab.parts.bus.bandwidth import Bandwidth
from jitterlab.parts.bus.interconnect import Interconnect


def _memory(board: Board) -> Any:
    """Return the memory system, or None. It is found by its role, since it is the one that knows the bus."""
    return next((part for part in board.parts.values() if part.exclusive_role == "memory system"), None)


class Bus(Part):
    """What joins the cores' caches to one another and to memory. A jitter unit's message takes `latency`.

    The `arbiter` shares out its `bandwidth` and main memory's. Without one, that is `mean-value`.
    """

    registry: ClassVar[Registry] = Registry("bus")
    _has_plain_kind = True
    exclusive_role = "bus"
    in_ideal_run = True
    draws_at_random = varies_pace = False

    bandwidth: Bandwidth | None = None
    latency: Time = 0
    arbiter: Parsed[BusArbiter] | None = None

    @property
    def tells_cores_apart(self) -> bool:
        """Whether its arbiter may treat one core unlike another."""
        return self.arbiter is not None and not is_built_in(type(self.arbiter))

    def implied_parts(self) -> Mapping[str, Part]:
        return {"machine.bus.arbiter": self.arbiter} if self.arbiter else {}

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        kind = self.arbiter.to_dict()["kind"] if self.arbiter else None
        arbiter = kind and f"{getattr(kind, '__name__', kind)} arbiter"
        return [Box("bus", [*filter(None, (self.bandwidth, arbiter))], shared_by=board.cores, level=20)]

    def needs_event_engine(self, board: Board) -> str | None:
        return "it simulates a bus" if _memory(board) or not is_built_in(type(self)) else None

    def key_rules(self) -> Iterable[Rule]:
        no_units = "without jitter units that act. Set machine.dvfs.kind to compensate."
        unlimited = "where nothing waits. Set machine.bus.bandwidth or machine.memory.bandwidth."
        return [
            Rule(Bus, "arbiter", lambda _, facts: _memory(facts.board) is None, NO_CACHES),
            Rule(Bus, "arbiter", lambda bus, facts: not any(bus._bandwidths(facts.board)), unlimited),
            Rule(Bus, "bandwidth", lambda _, facts: _memory(facts.board) is None, NO_CACHES),
            Rule(Bus, "latency", lambda _, facts: facts.nobody_reads("latency"), no_units),
        ]

    def _bandwidths(self, board: Board) -> tuple[str | None, str | None]:
        memory = _memory(board)
        return self.bandwidth, memory.bandwidth if memory else None

    def attach(self, run: Run) -> None:
        memory, bandwidths = _memory(run.board), self._bandwidths(run.board)
        quantum, arbiter = memory.quantum_ns if memory else 0, run.part(BusArbiter)
        self.interconnect = Interconnect(run.env, bandwidths, int(self.latency), run.board.cores, quantum, arbiter)
        for core in cast(list[PacedCore], run.cores) if self.interconnect.limited else ():
            core.bus, core.splits_operations = self.interconnect, memory.quantum is None

    def end_run(self, run: Run) -> dict[str, float]:
        return self.interconnect.summary(run.now) if self.interconnect.limited else {}

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        return means(runs.findings)
