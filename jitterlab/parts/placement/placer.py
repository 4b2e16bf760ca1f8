"""A placement policy at work: what its monitors read in each interval, and where it then put each task."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jitterlab.base import intervals
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import format_time
from jitterlab.engine.task import Task
from jitterlab.parts.placement.monitors import Monitors, Reading
from jitterlab.simulation.features import Run, Section

if TYPE_CHECKING:
    import pandas as pd

    from jitterlab.display.charts import Chart
    from jitterlab.simulation.outcome import Runs
    from jitterlab.simulation.plan import Plan

_MOST_SERIES, _MOST_IN_A_HEATMAP = 8, 24


class Row(NamedTuple):
    """One task in one interval. `core` is the last that it ran on."""

    start_ns: int
    end_ns: int
    thread: str
    core: int | None
    cache: int | None
    instructions: float
    mpi: float
    occupancy_bytes: float


class Findings(NamedTuple):
    """One run's rows, and how often the policy took a task off its core, and out of its cache."""

    rows: list[Row]
    decisions: int
    core_moves: int
    cache_moves: int


class _Placer:
    """Hands a policy its readings, and carries out its answer."""

    def __init__(self, run: Run) -> None:
        assert run.memory is not None
        assert run.scenario.placement is not None
        self._policy = run.scenario.placement.model_copy(deep=True)
        self._config = run.machine._memory
        self._env, self._tasks, self._dispatcher = run.env, run.threads.tasks, run.threads.dispatcher
        self._monitors = Monitors(run.memory, self._dispatcher)
        self._size = size = self._dispatcher.cores_per_cache
        self._caches = tuple(range(first, first + size) for first in range(0, run.machine.cores, size))
        self._rows: list[Row] = []
        self._start = self._decisions = self._core_moves = self._cache_moves = 0
        self._dispatcher.every(int(self._policy.interval), self._decide, always=True)

    def _read(self) -> dict[Reading, Task]:
        now = int(self._env.now)
        readings = self._monitors.read(task for task in self._tasks if not task.background)
        for each, task in readings.items():
            if each.instructions or not task.ended:
                cache = None if each.core is None else each.core // self._size
                row = Row(self._start, now, each.name, each.core, cache, each.instructions, each.mpi, each.occupancy)
                self._rows.append(row)
        self._start = now
        return {each: task for each, task in readings.items() if not task.ended}

    def _decide(self) -> None:
        tasks, name = self._read(), type(self._policy).__name__
        chosen = self._policy.place(tuple(tasks), self._caches)
        if not isinstance(chosen, Mapping) or not chosen.keys() <= tasks.keys():
            raise InputError(f"{name}.place() returned {shown(chosen)}. Return a dict from its `tasks` to their cores.")
        self._decisions += 1
        self._policy._check(self._config, self._start)  # a run without a duration shows its length only now
        for reading, cores in chosen.items():
            try:
                allowed = self._dispatcher.checked_affinity(tasks[reading], cores)
            except InputError as error:
                raise InputError(f"{name}.place(): {error}") from None
            self._dispatcher.set_affinity(tasks[reading], allowed)
            if reading.core is not None and reading.core not in allowed:
                self._core_moves += 1
                self._cache_moves += all(core // self._size != reading.core // self._size for core in allowed)

    def gather(self) -> Findings:
        if self._env.now > self._start:
            self._read()
        return Findings(self._rows, self._decisions, self._core_moves, self._cache_moves)


def attach(run: Run) -> Callable[[], Findings]:
    """Start the policy. It belongs to the scheduler, so the ideal run has it too."""
    return _Placer(run).gather


def summarise(plan: "Plan", runs: "Runs") -> dict[str, Any]:
    """Return how many tasks the policy moved in a run: to another core, and of those to another cache."""
    from jitterlab.simulation.figures import columns

    summary: dict[str, Any] = {}
    for key in ("core_moves", "cache_moves"):
        summary |= columns(key, intervals.mean([getattr(run.findings["placement"], key) for run in runs.noisy]))
    return summary


def describe(plan: "Plan", runs: "Runs") -> Section:
    """Return the first replication's intervals. A mean over runs would blur their placements."""
    import pandas as pd

    policy = plan.scenario.placement
    assert policy is not None
    first: Findings = runs.noisy[0].findings["placement"]
    table = pd.DataFrame(first.rows, columns=list(Row._fields)).astype({"core": "Int64", "cache": "Int64"})
    warnings = []
    if not any(run.findings["placement"].decisions for run in runs.noisy):
        warnings.append(
            f"The run ends within the placement's first interval of {format_time(policy.interval)}, so nothing was "
            "placed. Run for longer, or shorten placement.interval."
        )
    summary = summarise(plan, runs)
    headline = (
        (
            f"The placement makes {summary['core_moves']:,.4g} moves a run, {summary['cache_moves']:,.4g} of them to "
            "another cache."
        )
        if summary["core_moves"]
        else "The placement moves no task."
    )
    charts = _charts(table, plan.scenario._machine._cores_a_cache) if len(table) else {}
    return Section({"placements": table}, charts, warnings, headline, details=["placements"])


def _charts(table: "pd.DataFrame", cores_a_cache: int) -> dict[str, "Chart"]:
    from jitterlab.display.charts import Axis, Curves, Heatmap, Series

    by_size = table.groupby("thread", sort=False)["occupancy_bytes"].mean()
    shown_threads = table[table["thread"].isin(by_size.nlargest(_MOST_IN_A_HEATMAP).index)]
    grid = shown_threads.pivot_table("core", "thread", "start_ns", "last", sort=False, dropna=False).sort_index(axis=1)
    step = -(-grid.shape[1] // _MOST_IN_A_HEATMAP)
    grid, label = grid.iloc[:, ::step], "start of the interval" + (f" (one in {step:,} is shown)" if step > 1 else "")
    sharing = f"core (0 to {cores_a_cache - 1} share a cache, and so on)" if cores_a_cache > 1 else "core"
    charts: dict[str, Chart] = {
        "placements": Heatmap(
            "The core of each task, in the first run",
            Axis(label, categories=[format_time(int(start)) if start else "0" for start in grid.columns]),
            Axis("task", categories=list(grid.index)),
            Axis(sharing, "count"),
            grid.to_numpy(float, na_value=np.nan),
        )
    }
    rows = [(name, table[table["thread"] == name]) for name in by_size.nlargest(_MOST_SERIES).index]
    for key, column, scale, title, label in (
        ("monitored_misses", "mpi", 1000, "Last-level misses in each interval", "misses in 1,000 instructions"),
        (
            "monitored_occupancy",
            "occupancy_bytes",
            1 / 1024,
            "Mean occupancy at a switch-out",
            "last-level cache held (KiB)",
        ),
    ):
        series = [Series(name, own["end_ns"], own[column] * scale, "marked") for name, own in rows]
        charts[key] = Curves(f"{title}, in the first run", Axis("time", "time"), Axis(label), series)
    return charts
