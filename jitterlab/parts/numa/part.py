"""NUMA nodes as a part of the machine."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, cast

from jitterlab.base import intervals
from jitterlab.base.config import ConfigError, Count, Time
from jitterlab.base.kinds import Registry
from jitterlab.base.units import exact_time, format_percent
from jitterlab.display.boxes import Box
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.part import Part
from jitterlab.engine.report import Runs, Section
from jitterlab.engine.rules import Rule
from jitterlab.engine.run import Run
from jitterlab.parts.memory.part import Memory


class Numa(Part):
    """So many `nodes` of neighbouring cores, each with its own main memory.

    A reference stalls for the memory's `latency` in its own node and for `remote_latency` in another. A line from a
    cache in another node costs that same difference more. `pages` go to the node that first touches them, or to each
    node in turn.
    """

    registry: ClassVar[Registry] = Registry("NUMA part")
    _has_plain_kind = True
    exclusive_role = "set of NUMA nodes"
    in_ideal_run = True

    nodes: Count = 2
    remote_latency: Time
    pages: Literal["first-touch", "interleave"] = "first-touch"

    def core_domains(self, cores: int) -> Iterable[Domain]:
        if cores % self.nodes:
            raise ConfigError("nodes", f"{self.nodes} does not divide the {cores:,} cores. Give a number that does.")
        return [Domain("nodes", cores // self.nodes)]

    def check_board(self, board: Board) -> None:
        memory = board.find(Memory)
        if memory is None or memory.kind != "detailed":
            why = 'only detailed memory knows pages. Give a [machine.memory] of kind "detailed", or remove the nodes.'
            raise board.conflict(self, "machine.memory.kind", why)
        if self.remote_latency < memory.latency:
            why = f"it is the whole stall, so it must be at least the local {exact_time(memory.latency)}. Raise it."
            raise board.conflict(f"{board.key_of(self)}.remote_latency", "machine.memory.latency", why)

    def board_warnings(self, board: Board) -> list[str]:
        if self.nodes == 1 or not cast(Memory, board.find(Memory)).bandwidth:
            return []
        return ["All NUMA nodes share machine.memory.bandwidth, so a node that has most of the pages is no bottleneck."]

    def key_rules(self) -> Iterable[Rule]:
        return [Rule(Numa, "remote_latency pages", lambda numa, _: numa.nodes == 1, "on one node.")]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        memory = board.find(Memory)  # a machine can be drawn before a scenario has checked it
        details = [
            *([f"local {exact_time(memory.latency)}"] if memory else []),
            f"remote {exact_time(self.remote_latency)}",
            self.pages,
        ]
        return [Box("NUMA node", details, shared_by=board.cores // self.nodes, level=15)]

    def attach(self, run: Run) -> None:
        memory = cast(Memory, run.part(Memory))
        memory.detailed.place_pages(self.nodes, self.remote_latency, interleave=self.pages == "interleave")

    def report_summary(self, runs: Runs) -> dict[str, Any]:
        totals = [found.stats.totals for found in runs.of(Memory).findings]
        shares = [
            (each["remote_reads"] + each["remote_writes"])
            / (each["memory_reads"] + each["memory_writes"] or float("nan"))
            for each in totals
        ]
        return intervals.means([{"remote_share": share} for share in shares])

    def report_section(self, runs: Runs) -> Section:
        share = float(self.report_summary(runs)["remote_share"])
        headline = f"{format_percent(share)} of main memory's traffic is remote." if share >= 0 else ""
        return Section(headline=headline, fractions=["remote_share"])
