"""The caches' counters, by task, level and interval."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.config import ConfigError
from jitterlab.base.units import exact_time
from jitterlab.engine.clock import CONTROLLER_RANK, Alarm, Process
from jitterlab.engine.ledger import WORK
from jitterlab.engine.run import Run
from jitterlab.parts.memory.interface import CacheStats, MemorySystem

KERNEL_NAME = "(kernel)"
NOTABLY_AHEAD = 0.02  # the share of a run by which the counters may pass its end
_MOST_SAMPLES, _MOST_SAMPLED_ROWS = 50_000, 10**7


class Sample(NamedTuple):
    """The counters at one time: `instructions` by owner, and the others by owner and level."""

    time: int
    instructions: NDArray[np.float64]
    misses: NDArray[np.float64]
    occupancy: NDArray[np.float64]
    evictions: NDArray[np.int64]  # since the sample before, as rows of level, evictor, victim and lines


class Findings(NamedTuple):
    """One run's counters. An owner is a position in `owners`."""

    owners: list[str]
    stats: CacheStats
    cpu_ns: list[int]  # in work with references, stalls included; spinning and other work retire no instructions
    measured: list[bool]  # the tasks that are not background
    samples: list[Sample]
    fixed_stall_ns: float  # for which all cores waited for main memory and for one another's caches
    warnings: list[str]


class Monitor:
    """Samples one run's counters at each `interval`, if there is one, and reads them at its end."""

    def __init__(self, run: Run, memory: MemorySystem, interval: int | None) -> None:
        self._run, self._memory, self._interval, self._sampler = run, memory, interval, _Sampler()
        if interval:
            run.env.process(_sampling(run, memory, int(interval), self._sampler))

    def findings(self) -> Findings:
        """Return the counters, without the references of work that was not reached."""
        run, memory, samples = self._run, self._memory, self._sampler.samples
        stats = memory.stats()
        tasks = run.tasks[: len(stats.instructions) - 1]
        if self._interval and (not samples or samples[-1].time < run.now):
            self._sampler.take(stats, run.now)
        # A batch of a kernel delay is none of the task's own.
        covered = [task.covered * (task.account == WORK) for task in tasks]
        stalls = [task.stall * (task.account == WORK) for task in tasks]
        ahead = [round(work / run.cores[task.core or 0].speed) for task, work in zip(tasks, covered, strict=True)]
        times = [task.batches_ns + time for task, time in zip(tasks, ahead, strict=True)]
        if sum(ahead) + sum(stalls) > NOTABLY_AHEAD * sum(times):
            reached = 1 - np.array([0, *covered]) / [1, *(max(task.batches_work_ns, 1) for task in tasks)]
            stats, samples = _cut(stats, reached), [_cut_sample(sample, reached) for sample in samples]
            times = [task.batches_ns - stall for task, stall in zip(tasks, stalls, strict=True)]
        return Findings(
            [KERNEL_NAME, *(task.name for task in tasks)],
            stats,
            [0, *times],
            [False, *(not task.background for task in tasks)],
            samples,
            fixed_stall(run, memory),
            list(memory.warnings),
        )


def fixed_stall(run: Run, memory: MemorySystem) -> float:
    """Return the time for which all cores have waited for main memory and for one another's caches."""
    return sum(memory.core_counts(core.number).fixed_stall_ns for core in run.cores)


def counters(run: Run, memory: MemorySystem) -> dict[str, pd.DataFrame]:
    """Return the counts so far by level, by task and level, and by core. They run up to a quantum ahead."""
    stats = memory.stats()
    counts = {"accesses": stats.accesses.sum(axis=1), "misses": stats.misses.sum(axis=1)}
    counts |= {"writebacks": stats.writebacks, "occupancy_bytes": stats.occupancy}
    owners = [(KERNEL_NAME, -1), *((task.name, task.number) for task in run.tasks)]
    unseen = ((0, max(len(owners) - len(stats.instructions), 0)), (0, 0))  # tasks that have made no reference yet
    keys = [(*owner, level) for owner in owners for level in stats.levels]
    by_task = {name: np.pad(each[: len(owners)], unseen).ravel() for name, each in counts.items()}
    by_core = pd.DataFrame([memory.core_counts(core.number) for core in run.cores])
    return {
        "caches": pd.DataFrame(
            {name: each.sum(axis=0) for name, each in counts.items()}, pd.Index(stats.levels, name="level")
        ),
        "task_caches": pd.DataFrame(by_task, pd.MultiIndex.from_tuples(keys, names=["task", "number", "level"])),
        "core_caches": by_core[["instructions", "misses"]].rename_axis("core"),
    }


def _cut(stats: CacheStats, reached: NDArray[np.float64]) -> CacheStats:
    """Take out the references of work that was simulated but not reached. `reached` is each owner's share."""
    overall = float(stats.instructions.sum(axis=1) @ reached / max(stats.instructions.sum(), 1))
    return replace(
        stats,
        instructions=stats.instructions * reached[:, None],
        accesses=stats.accesses * reached[:, None, None],
        misses=stats.misses * reached[:, None, None],
        writebacks=stats.writebacks * reached[:, None],
        evictions=stats.evictions * reached[:, None],
        totals={name: count * (1 if name == "flushes" else overall) for name, count in stats.totals.items()},
    )


def _cut_sample(sample: Sample, reached: NDArray[np.float64]) -> Sample:
    own = reached[: len(sample.instructions)]
    return sample._replace(instructions=sample.instructions * own, misses=sample.misses * own[:, None])


class _Sampler:
    """Keeps only the evictions that happened, since most pairs of owners have none in an interval."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.rows = 0  # of the tables that the samples will make
        self._evicted: NDArray[np.float64] = np.zeros((1, 0, 0))

    def take(self, stats: CacheStats, now: int) -> None:
        evictions = np.zeros((0, 4), np.int64)
        if not np.isnan(stats.evictions[0, 0, 0]):
            new, owners = stats.evictions.copy(), self._evicted.shape[1]
            new[:, :owners, :owners] -= self._evicted
            evictions, self._evicted = np.column_stack([*new.nonzero(), new[new != 0].astype(int)]), stats.evictions
        misses = stats.misses.sum(axis=1)
        self.samples.append(Sample(now, stats.instructions.sum(axis=1), misses, stats.occupancy, evictions))
        self.rows += misses.size + len(evictions)


def _sampling(run: Run, memory: MemorySystem, interval: int, sampler: _Sampler) -> Process:
    while True:
        yield Alarm(run.env, interval, CONTROLLER_RANK)
        sampler.take(memory.stats(), int(run.env.now))
        if (count := len(sampler.samples)) > _MOST_SAMPLES or sampler.rows > _MOST_SAMPLED_ROWS:
            problem = f"sampling every {exact_time(interval)} passes this run's limit of {count - 1:,} samples."
            raise ConfigError("machine.memory.interval", f"{problem} Lengthen it.")
