"""What a replay workload names, made ready for a count of ranks and a network."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.streams import Streams
from jitterlab.base.units import counted, format_percent
from jitterlab.cluster.collectives import collective, message_size
from jitterlab.cluster.fabric import Fabric
from jitterlab.cluster.goal.graph import Operations
from jitterlab.cluster.goal.loggopsim_noise import trace_of
from jitterlab.cluster.goal.parser import CALC
from jitterlab.cluster.goal.schedule import Schedule
from jitterlab.cluster.goal.writer import blocks_of_graph, blocks_of_phases
from jitterlab.cluster.messages import Messaging
from jitterlab.cluster.programs.donors import LIKELIEST, MORE_COUPLING, MORE_IMBALANCE, work_table
from jitterlab.cluster.programs.growth import Growth, changing_calls, growth_of
from jitterlab.cluster.programs.recorded import operations_of
from jitterlab.cluster.programs.stencil import Stencil, resized
from jitterlab.cluster.runners import InStep, Scheduled
from jitterlab.cluster.work import Work, WorkTable
from jitterlab.noise.model import NoiseModel
from jitterlab.recordings.mpi.grid import Grid, IrregularError
from jitterlab.recordings.mpi.pattern import pattern_of
from jitterlab.recordings.mpi.program import WORK, MpiProgram, program_of
from jitterlab.workloads.replay.workload import ProgramReplay

_STEPS_AN_OPERATION, _STEPS_A_ROUTED_MESSAGE = 20, 2
_WORK = ("work", "")


class Sized(NamedTuple):
    """A program on some ranks, and how large it is."""

    runner: InStep | Scheduled
    calls: list[tuple[str, str]]  # the function and the site of each that the runner counts time to
    work_ns: float  # of a rank, on average
    step_ns: float  # the same, in a step
    messages_ns: float  # roughly what messages add
    operations: int
    cost: float  # in compiled steps
    blocks: Callable[[float], Iterable[Iterable[str]]]  # each rank's lines of GOAL, for a factor on the work
    origin: str = ""  # if it is extrapolated, a sentence that says how
    warnings: Sequence[str] = ()


def _scheduled(operations: Operations, fabric: Fabric, rules: str, calls: list[tuple[str, str]], steps: int) -> Sized:
    graph = operations.graph
    calcs, count = graph.operations["size"][graph.operations["kind"] == CALC], len(graph.operations)
    work = calcs.sum(dtype=float) / graph.ranks
    return Sized(
        Scheduled(operations, fabric, rules),
        calls,
        work,
        work / (steps or max(len(calcs) / graph.ranks, 1)),
        0.0,
        count,
        _STEPS_AN_OPERATION * count,
        lambda factor: blocks_of_graph(graph, factor),
    )


def _in_step(table: WorkTable, messaging: Messaging | None, phases: int, calls: int) -> InStep:
    work = float(table.lengths.sum(axis=0, dtype=float)[table.donors].mean())
    return InStep(
        lambda _, factor: Work.recorded(table, factor), messaging, len(table.donors), phases, work / phases, calls
    )


def _origin(growth: Growth, programs: list[MpiProgram], shapes: str = "") -> str:
    program = programs[0]
    factor = np.average(growth.work[program.sites[0], program.calls["rank"]], weights=program.calls["work_ns"] + 1e-9)
    work = "the same work" if abs(factor - 1) < 0.005 else f"{factor:.3g} times the work"
    why = "as the recordings show" if len(programs) > 1 else "weak scaling"
    return f"It is extrapolated from {counted(program.ranks, 'rank')}{shapes}, with {work} on each rank ({why})."


class Programs:
    """A GOAL schedule, or one program recorded at some `sizes`. Each rank has `cpus` cores."""

    def __init__(self, workload: ProgramReplay) -> None:
        self._workload, self.schedule = workload, None
        if workload._files():
            goal = workload._files()[0]
            status = goal.stat()
            self.schedule = _read_goal(goal, status.st_mtime_ns, status.st_size)
            self.sizes, self.cpus = [self.schedule.graph.ranks], self.schedule.graph.cpus
        else:
            self.sizes, self.cpus = sorted(len(each.details["communicators"][0]) for each in workload._recordings()), 1

    def _nearest_first(self, ranks: int) -> list[MpiProgram]:
        workload = self._workload
        programs = [program_of(each, workload.denoise, workload.steps) for each in workload._recordings()]
        return sorted(programs, key=lambda program: (abs(math.log(program.ranks / ranks)), -program.ranks))

    def require_size(self, ranks: int) -> None:
        """Refuse a count of ranks to which it cannot be extrapolated."""
        if ranks not in self.sizes and not self._workload._is_table:
            self._with_pattern(ranks)

    def _with_pattern(self, ranks: int) -> list[MpiProgram]:
        """Return the recordings, led by the nearest that has a pattern."""
        if self.schedule:
            name, reason = self.schedule.path, "a GOAL schedule has no steps or communicators to go by"
        else:
            programs, reasons = self._nearest_first(ranks), []
            for program in programs:
                try:
                    pattern_of(program)
                except IrregularError as error:
                    reasons.append(str(error))
                else:
                    if reason := changing_calls(program, programs):
                        reasons.insert(0, reason)
                        break
                    return [program, *(each for each in programs if each is not program)]
            name, reason = programs[0].recording.name, reasons[0]
        own = ",".join(map(str, self.sizes))
        raise InputError(
            f"{name} cannot be extrapolated to {counted(ranks, 'rank')}, because {reason}. It runs at its own size, "
            f"with --ranks {own}."
        )

    def require_fit(self, noise: NoiseModel, fabric: Fabric | None, work_factor: float) -> None:
        """Refuse what the program, or its rules, would ignore."""
        if noise.mean_delay_ns and not self._workload._is_table:
            raise InputError("Only a table of step times has phases, so a per-phase source cannot apply. Disable it.")
        if self._workload.rules == "loggopsim":
            trace_of(noise, Streams(0, 0), self.cpus)
            if work_factor != 1 or not (fabric is None or fabric.is_uniform):
                raise InputError(
                    "LogGOPSim's rules know no frequency and no costs within a node. Use the default rules."
                )

    def other_guesses(self, ranks: int, fabric: Fabric | None) -> Iterator[Sized]:
        """Yield the extrapolations that would hide the most noise, and the least."""
        return (self.at(ranks, fabric, guess) for guess in (MORE_IMBALANCE, MORE_COUPLING))

    def warnings(self, ranks: int) -> list[str]:
        """Return what a user must know of the file that stands for so many ranks."""
        return self.schedule.warnings if self.schedule else self._nearest_first(ranks)[0].warnings

    def at(self, ranks: int, fabric: Fabric | None, guess: int = LIKELIEST) -> Sized:
        """Return the program on so many ranks. Without a `fabric`, a table's steps end in a barrier that is free."""
        workload, network = self._workload, fabric or Fabric.of(None, ranks, ranks)
        if workload._is_table:
            return self._table(ranks, fabric, guess)
        if ranks not in self.sizes:
            return self._extrapolated(ranks, network, guess)
        if self.schedule:
            return _scheduled(self.schedule, network, workload.rules, [_WORK, ("send", ""), ("recv", "")], 0)
        program = self._nearest_first(ranks)[0]
        return _scheduled(operations_of(program), network, workload.rules, _calls(program), program.steps)

    def _table(self, ranks: int, fabric: Fabric | None, guess: int) -> Sized:
        programs, name = self._nearest_first(ranks), self._workload.collective or "barrier"
        program, size = programs[0], message_size(name, self._workload.size)
        lengths, origin = program.step_work.to_numpy(), ""
        table = WorkTable(np.ascontiguousarray(lengths), np.arange(ranks, dtype=np.int32))
        if ranks != program.ranks:
            growth = growth_of(programs, ranks)
            lengths = np.round(lengths * _factors(growth, guess)[0]).astype(np.int64)
            recorded, ring = (Grid((count,), (True,)) for count in (program.ranks, ranks))
            table = work_table(lengths, np.arange(len(lengths)), recorded, ring, guess)
            origin = _origin(growth, programs)
        pattern = collective(name, ranks)
        messaging = None if fabric is None else Messaging.of(pattern, ranks, fabric, size)
        runner, steps = _in_step(table, messaging, len(lengths), 2), len(lengths)

        def blocks(factor: float) -> Iterable[Iterable[str]]:
            own = Work.recorded(table, factor).table
            return blocks_of_phases(pattern, ranks, lambda rank: own.lengths[:, own.donors[rank]].tolist(), size)

        return Sized(
            runner,
            [_WORK, (name, "")],
            runner.phase_ns * steps,
            runner.phase_ns,
            steps * (messaging.phase_ns if messaging else 0),
            steps * (ranks + 2 * pattern.messages),
            steps * (ranks + pattern.messages),
            blocks,
            origin,
        )

    def _extrapolated(self, ranks: int, fabric: Fabric, guess: int) -> Sized:
        program, *_ = programs = self._with_pattern(ranks)
        pattern, growth, name = pattern_of(program), growth_of(programs, ranks), program.recording.name
        recorded, grid, rows = pattern.grid, resized(pattern.grid, ranks), pattern.slots[pattern.slots["kind"] == WORK]
        lengths = np.round(pattern.work * _factors(growth, guess)[rows["site"]]).astype(np.int64)
        table = work_table(lengths, rows["step"].to_numpy(), recorded, grid, guess)
        has_neighbours = len(pattern.channels) > 0
        stencil = Stencil(name, pattern, grid, fabric, growth.bytes, guess)
        messaging, calls = stencil.messaging(), _calls(program)
        runner = _in_step(table, messaging, 1, len(calls))

        shapes = f" on a grid of {recorded} to one of {grid}" if len(grid.sides) > 1 else ""
        origin = _origin(growth, programs, shapes)
        warnings = []
        if has_neighbours and 2 in recorded.sides:
            warnings.append(
                f"On the grid of {recorded} ranks in {name}, one rank is the neighbour both ways, so the ways of its "
                f"messages are a guess. A recording on {3 ** len(grid.sides)} ranks would show them"
                f"{'' if recorded.is_declared or program.ranks >= 8 else ', and one on 27 any third dimension'}."
            )
        if max(grid.sides) > 4 * min(grid.sides) and ranks > program.ranks:
            warnings.append(f"{ranks:,} ranks make the uneven grid {grid}. Try another count.")
        if pattern.irregular:
            warnings.append(
                f"{format_percent(pattern.irregular)} of the messages and collectives in {name} are not made by all "
                "ranks. On other ranks than were recorded, all make them or none."
            )
        return Sized(
            runner,
            calls,
            runner.phase_ns,
            runner.phase_ns / program.steps,
            messaging.phase_ns,
            ranks * len(rows) + 2 * messaging.messages,
            ranks * len(rows) + _STEPS_A_ROUTED_MESSAGE * messaging.messages,
            lambda factor: blocks_of_graph(stencil.operations(Work.recorded(table, factor).table).graph),
            origin,
            warnings,
        )


def _factors(growth: Growth, guess: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
    """Longer work hides more noise, as more imbalance does."""
    return {LIKELIEST: growth.work, MORE_IMBALANCE: growth.most, MORE_COUPLING: growth.least}[guess]


def _calls(program: MpiProgram) -> list[tuple[str, str]]:
    sites: pd.DataFrame = program.sites[1]
    return [_WORK, *zip(sites["call"], sites["site"], strict=True)]


@lru_cache(maxsize=1)
def _read_goal(path: Path, *stamp: int) -> Schedule:
    return Schedule(path)
