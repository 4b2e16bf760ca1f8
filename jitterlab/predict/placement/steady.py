"""How fast programs run in a mapping once the caches have settled, from a short simulation."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.engine.simulator import Simulator
from jitterlab.parts.memory.analytic.programs import program_of, shapes_of
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.schedulers.priority import RoundRobin
from jitterlab.predict.placement.mappings import Mapping, cores_of
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace
from jitterlab.workloads.workload import Workload

# In fills: the time that one core takes to miss every line of the last level. Turns make long runs costly.
_WARM_UP, _MEASURED, _WITHOUT_TURNS, _LONG_PHASE = 10, 20, 8, 20
_LEAST_LATENCY_NS, _LEAST_FILL_NS = 20, 100_000
_SLICES, _SLICES_A_TURN, _ROUNDS, _READINGS = 32, 4, 16, 8
_DETAILED_SLICES = 64  # a fill
_PAGES = ("code", "data")


class Pace(NamedTuple):
    """A program while it has its core."""

    cpi: float
    mpki: float  # in the last level


class _DriftingTurns(RoundRobin):
    """Equal turns would keep cores in step, so that a program met only one of those on the next core."""

    sweep: int = 1  # a core's turns are longer for half of this time, and shorter for the other

    def begin_turn(self, core: int, length: int) -> None:
        sign = 1 if self.system.now % self.sweep < self.sweep / 2 else -1
        super().begin_turn(core, max(round(length / (1 + sign * (core % 4 - 1.5) * 2 / _ROUNDS)), 1))


def _fill_ns(memory: Memory) -> int:
    last = memory.caches[memory.last_level]
    return max(last.size // last.line * max(int(memory.latency), _LEAST_LATENCY_NS), _LEAST_FILL_NS)


def _with_brief_phases(profile: Profile, longest_ns: int) -> Profile:
    """Return the mean of phases that differ only in their rates, and shorten others that far outlast a refill."""
    stages = profile.stages()
    if any(getattr(stage, sort) != getattr(stages[0][1], sort) for _, stage in stages for sort in _PAGES) or any(
        stage.overlap != stages[0][1].overlap for _, stage in stages
    ):
        scale = min(longest_ns * len(stages) / sum(work for work, _ in stages), 1)
        phases = [each.model_copy(update={"work": max(round(each.work * scale), 1)}) for each in profile.phases]
        return profile.model_copy(update={"phases": tuple(phases)})
    instructions = [work / stage.cpi for work, stage in stages]
    means = {
        key: float(np.average([getattr(stage, key) for _, stage in stages], weights=instructions))
        for key in ("cpi", "references", "fetches")
    }
    return stages[0][1].model_copy(update=means)


class Bench:
    """Runs some of its programs at a time. `effort` counts the work so far, in about ten microseconds of a host."""

    def __init__(self, machine: Machine, programs: Sequence[Profile | Trace], time_slice: int) -> None:
        assert machine.memory is not None
        self.effort = 0.0
        self.warnings: list[str] = []
        self._turn, self._fill = time_slice, _fill_ns(machine.memory)
        self.programs = [
            _with_brief_phases(each, _LONG_PHASE * self._fill) if isinstance(each, Profile) and each.phases else each
            for each in programs
        ]
        cycles_a_ns = (machine.work_frequency or machine.frequency) / 1e9
        self._laps, self._curves = [], []  # instructions, or 0 where any stretch is like any other
        for each in self.programs:
            if isinstance(each, Trace):
                program = program_of(each, tuple(shapes_of(machine.memory).values()))
                self._laps.append(program.ends[-1] if program.curves.shape[1] > 1 else 0)
                self._curves.append(program.curves.shape[1])
            else:
                self._laps.append(sum(work / stage.cpi for work, stage in each.stages()) * cycles_a_ns)
                self._curves.append(1)

    def run(self, machine: Machine, mapping: Mapping, takes_turns: bool, sample: int | None = None) -> dict[int, Pace]:
        """Return each program's pace. Runs that are to be compared should agree on `takes_turns`.

        Memory is analytic, or with a `sample` detailed.
        """
        detailed = sample is not None
        assert machine.memory is not None
        where = dict(sorted(cores_of(mapping).items()))
        warm_up, measured, sweep = self._times(mapping, takes_turns, detailed)
        quantum = max(self._turn // _SLICES_A_TURN, 1) if takes_turns else measured // _SLICES
        keys: dict[str, Any] = {"quantum": quantum}
        if detailed:
            quantum = min(quantum, self._fill // _DETAILED_SLICES)
            keys = {"kind": "detailed", "quantum": quantum, "sample": sample}
        run = self._start(
            machine.model_copy(update={"memory": machine.memory.model_copy(update=keys)}),
            where,
            _DriftingTurns.of({"time_slice": f"{self._turn if takes_turns else measured}ns", "sweep": sweep}),
        )

        laps = np.array([self._laps[program] for program in where])
        readings = [_read(run, warm_up)]
        while len(readings) <= _READINGS or (readings[-1][:, 0] - readings[0][:, 0] <= laps).any():
            readings.append(_read(run, measured // _READINGS))
        if not detailed:
            self.warnings += [warning for warning in _caches(run).warnings if warning not in self.warnings]
            self.effort += self._effort(machine, mapping, run.env.now / quantum)

        paces = {}
        for program, lap, (done, time, misses) in zip(
            where, laps, (readings - readings[0]).transpose(1, 2, 0), strict=True
        ):
            whole = done[-1] // lap * lap if lap else done[-1]
            cycles = np.interp(whole, done, time) * machine.frequency / 1e9
            paces[program] = Pace(float(cycles / whole), float(1000 * np.interp(whole, done, misses) / whole))
        return paces

    def detailed_cost(
        self,
        machine: Machine,
        mapping: Mapping,
        takes_turns: bool,
        fastest: dict[int, float],
        slowest: dict[int, float],
    ) -> float:
        """Return the most instructions in a run with detailed memory, given bounds on each program's CPI."""
        warm_up, measured, _ = (time * machine.frequency / 1e9 for time in self._times(mapping, takes_turns, True))
        lap = max(self._laps[program] * slowest[program] * len(core) for core in mapping for program in core)
        a_cycle = sum(1 / fastest[program] / len(core) for core in mapping for program in core)
        return float((warm_up + max(measured, lap)) * a_cycle)

    def _times(self, mapping: Mapping, takes_turns: bool, detailed: bool) -> tuple[int, int, int]:
        """Return the warm-up, the time that is measured, and the time in which all turns drift past one another."""
        fill = self._fill * (1 if takes_turns or detailed else _WITHOUT_TURNS)
        sweep = _ROUNDS * self._turn * max(map(len, mapping))
        measured = max(round(_MEASURED * fill / sweep), 1) * sweep if takes_turns else _MEASURED * fill
        return _WARM_UP * fill, measured, sweep

    def _start(self, machine: Machine, where: dict[int, int], scheduler: RoundRobin) -> Simulator:
        workload = _Pinned(programs={program: (core, self.programs[program]) for program, core in where.items()})
        board = Scenario(machine=machine, scheduler=scheduler, workload=workload)._board()
        return Simulator(board, board.noise, Streams(1, 1), ideal=True)

    def _effort(self, machine: Machine, mapping: Mapping, slices: float) -> float:
        busy = [np.mean([self._curves[program] for program in core]) for core in mapping if core]
        neighbours = min(machine._cores_a_cache, len(busy)) * max(map(len, mapping))
        return float(100 + (slices + 20) * (len(busy) + sum(busy) * neighbours / 8))


class _Pinned(Workload):
    """Programs that never end, by number, each with its core."""

    programs: dict[int, tuple[int, Any]]

    def start(self, cores: int) -> Iterable[ops.Thread]:
        return [ops.Thread(str(n), partial(_endless, each), cores=(core,)) for n, (core, each) in self.programs.items()]

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return int(thread.name)


def _endless(references: Profile | Trace, me: Context) -> ops.Program:
    yield ops.Compute(MAX_TIME_NS, references)


def _caches(run: Simulator) -> MemorySystem:
    return cast(Memory, run.part(Memory)).system


def _read(run: Simulator, after: int) -> NDArray[Any]:
    """Run on, and return each task's instructions, time and misses. Like the counters, the time runs ahead."""
    run.env.run(int(run.env.now) + after)
    for core in run.cores:
        core.book(int(run.env.now))
    counts = [(task, _caches(run).task_counts(task.number + 1)) for task in run.threads.tasks]
    return np.array([(own.instructions, task.cpu_ns + task.covered + task.stall, own.misses) for task, own in counts])
