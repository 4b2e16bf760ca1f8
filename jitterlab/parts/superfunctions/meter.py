"""The measures of one run of SuperFunctions, over the time after its warm-up."""

import itertools
import math
import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jitterlab.engine import ledger
from jitterlab.engine.run import Run
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.interface import PRIVILEGED, USER
from jitterlab.parts.memory.part import Memory
from jitterlab.parts.superfunctions.allocation import cosine
from jitterlab.parts.superfunctions.execution import Execution
from jitterlab.parts.superfunctions.functions import Functions, under_way
from jitterlab.parts.superfunctions.interrupts import Interrupts
from jitterlab.workloads.superfunctions.types import CATEGORIES
from jitterlab.workloads.superfunctions.workload import SuperFunctions

Counts = NDArray[np.float64]


class Reading(NamedTuple):
    """The counters at one time, or their growth between two."""

    time: float
    instructions: Counts  # by routine, as are the next two
    started: Counts
    time_ns: Counts
    rounds: Counts  # by program
    by_thread: Counts  # instructions
    ledger: Counts  # by account
    migrations: float
    interrupts: Counts  # how many, and their summed times to start and to end
    retired: float  # all instructions that the caches saw
    accesses: Counts  # by privilege and level
    misses: Counts

    def since(self, earlier: "Reading") -> "Reading":
        """Return the growth of each counter."""
        return Reading(*(now - then for now, then in zip(self, earlier, strict=True)))  # type: ignore[operator]


def ratio(above: float, below: float) -> float:
    """Divide, where anything over nothing is unknown."""
    return float(above / below) if below > 0 else math.nan


def jain(shares: ArrayLike) -> float:
    """Return Jain's index of fairness, from 1/n if one of n has everything to 1 if all have the same."""
    values = np.asarray(shares, float)
    return ratio(values.sum() ** 2, len(values) * (values**2).sum())


class Meter:
    """Reads the counters of a run's parts."""

    def __init__(
        self, workload: SuperFunctions, run: Run, parts: tuple[Functions, Execution, Interrupts], memory: Memory | None
    ) -> None:
        self._workload, self._run, self._memory = workload, run, memory
        self._functions, self._execution, self._interrupts = parts
        self._levels: list[str] = []
        self._epochs: list[tuple[int, list[int]]] = [(0, list(self._functions.instructions))]

    def read(self, now: int) -> Reading:
        """Return the counters, with the done part of each stint that is under way."""
        functions, execution, interrupts = self._functions, self._execution, self._interrupts
        cores, tasks = self._run.cores, self._run.tasks
        for core in cores:
            core.book(now)
        instructions, time_ns = np.array(functions.instructions, float), np.array(functions.time_ns, float)
        for task in (*tasks, *interrupts.carriers):
            if task.function and task.function.stint:
                instructions[task.function.routine.index] += under_way(task)
                time_ns[task.function.routine.index] += task.cpu_ns - task.function.cpu_mark
        by_thread = np.zeros(sum(functions.threads.values()))
        by_thread[: len(tasks)] = [execution.instructions[task.number] + under_way(task) for task in tasks]
        retired, accesses, misses = math.nan, np.zeros(0), np.zeros(0)
        if self._memory:
            stats = self._memory.system.stats()
            self._levels, retired = stats.levels, stats.instructions.sum()
            accesses, misses = stats.accesses.sum(axis=0), stats.misses.sum(axis=0)
        return Reading(
            now,
            instructions,
            np.array(functions.started, float),
            time_ns,
            np.array([execution.rounds[name] for name in functions.threads], float),
            by_thread,
            np.sum([core.ledger for core in cores], axis=0, dtype=float),
            execution.migrations,
            np.array([interrupts.served, interrupts.latency_ns, interrupts.response_ns], float),
            retired,
            accesses,
            misses,
        )

    def end_epoch(self, now: int) -> None:
        """Note each routine's instructions so far."""
        self._epochs.append((now, list(self._functions.instructions)))

    def similarities(self) -> list[tuple[int, float]]:
        """Return the end of each epoch but the first, and the cosine of its instructions with the one before."""
        spans = [(end, np.subtract(now, then).tolist()) for (_, then), (end, now) in itertools.pairwise(self._epochs)]
        return [(end, cosine(first, second)) for (_, first), (end, second) in itertools.pairwise(spans)]

    def programs(self, span: Reading) -> dict[str, dict[str, float]]:
        """Return each program's figures. Its instructions leave out interrupts and bottom halves."""
        invented, seconds, rows = self._workload._mix.programs, span.time / 1e9, {}
        for (name, own), rounds in zip(self._shares(span).items(), span.rounds, strict=True):
            events = rounds / (invented[name].calls_per_event if name in invented else 1)
            rows[name] = {
                "events_per_second": ratio(events, seconds),
                "instructions_per_second": ratio(own.sum(), seconds),
                "fairness": jain(own),
            }
        return rows

    def _shares(self, span: Reading) -> dict[str, Counts]:
        """Return, by program, the instructions of those that should get alike: its threads, or a recording's copies."""
        threads, copies = self._functions.threads, self._workload._copies()
        parts = np.split(span.by_thread, np.cumsum([*threads.values()])[:-1])
        return {
            name: own.reshape(-1, copies.get(name, len(own))).sum(axis=0)
            for name, own in zip(threads, parts, strict=True)
        }

    def figures(self, span: Reading) -> dict[str, float]:
        """Return the keys of the summary."""
        seconds, total, programs = span.time / 1e9, span.instructions.sum(), self.programs(span)
        served, to_start, to_end = span.interrupts
        steady = [value for end, value in self.similarities() if end - self._workload.epoch >= self._workload.warm_up]
        figures = {
            "events_per_second": sum(row["events_per_second"] for row in programs.values()),
            "instructions_per_second": ratio(total, seconds),
            "idle_share": ratio(span.ledger[ledger.IDLE], span.ledger.sum()),
            "scheduling_share": ratio(span.ledger[ledger.SCHEDULING], span.ledger.sum()),
            "migrations_per_billion": ratio(1e9 * span.migrations, total),
            "interrupt_latency_ns": ratio(to_start, served),
            "interrupt_response_ns": ratio(to_end, served),
            "fairness": jain(np.concatenate([*self._shares(span).values()])),
            "epoch_similarity": statistics.fmean(steady or [math.nan]),
        }
        categories = [routine.category for routine in self._functions.routines]
        for name, own in zip(CATEGORIES, np.bincount(categories, span.instructions, len(CATEGORIES)), strict=True):
            figures[f"{name.replace(' ', '_')}_share"] = ratio(own, total)
        if len(programs) > 1:  # a sweep keeps no tables, and a weighted throughput needs these
            figures |= {
                f"instructions_per_second[{name}]": row["instructions_per_second"] for name, row in programs.items()
            }
        if self._memory:
            figures |= {"retired_per_second": ratio(span.retired, seconds)} | self._hit_rates(span, self._memory)
        return figures

    def _hit_rates(self, span: Reading, config: MemoryConfig) -> dict[str, float]:
        """Return the first level's and the TLBs'. One that holds both instructions and data counts both."""
        parts = {}
        for letter, side in (("i", "instructions"), ("d", "data")):
            parts[f"{letter}cache"] = config.path(side)[:1]  # type: ignore[arg-type]
            parts[f"{letter}tlb"] = [name for name, tlb in config.tlbs.items() if tlb.holds in (side, "both")]
        return {
            f"{part}_hit{suffix}": 1 - ratio(span.misses[who, level].sum(), span.accesses[who, level].sum())
            for part, names in parts.items()
            for level in [self._levels.index(name) for name in names if name in self._levels]
            for suffix, who in (("", [USER, PRIVILEGED]), ("_application", [USER]), ("_os", [PRIVILEGED]))
        }
