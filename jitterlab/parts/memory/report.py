"""Tables and plots of the caches' counters, as means over replications."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import intervals
from jitterlab.base.intervals import columns
from jitterlab.base.units import format_percent
from jitterlab.display.bars import bars
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.engine import ledger
from jitterlab.engine.report import Runs, Section
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.counters import MAX_PAIRED_OWNERS
from jitterlab.parts.memory.interface import PRIVILEGED
from jitterlab.parts.memory.sampling import KERNEL_NAME, Findings

_MOST_SERIES = 8
_MOST_IN_A_HEATMAP = 20
Counts = NDArray[np.float64]


def ratio(above: Any, below: Any) -> Any:
    """Divide, where nothing over nothing is unknown."""
    return above / np.where(np.asarray(below) > 0, below, np.nan)


def last_levels(config: MemoryConfig, levels: list[str]) -> list[int]:
    """Return the positions of the levels whose misses go to main memory."""
    return [levels.index(name) for name in config.last_levels if name in levels]


def summarise(config: MemoryConfig, runs: Runs) -> dict[str, Any]:
    """Return the measured tasks' CPI and last-level misses, and the stalls' share of the cores' time."""
    each = []
    for run, found in zip(runs.noisy, runs.findings, strict=True):
        assert run.ledger is not None
        instructions = found.stats.instructions.sum(axis=1)
        mine = np.array(found.measured) & (instructions > 0)
        misses = found.stats.misses[mine][:, :, last_levels(config, found.stats.levels)]
        cycles = np.array(found.cpu_ns)[mine].sum() * runs.board.frequency / 1e9
        each.append(
            {
                "cpi": ratio(cycles, instructions[mine].sum()),
                "mpki": ratio(1000 * misses.sum(), instructions[mine].sum()),
                "stall_share": ratio(run.ledger[:, ledger.STALL].sum(), run.ledger.sum()),
                "instructions": instructions[mine].sum(),
            }
        )
    means = {key: intervals.mean([figures[key] for figures in each]) for key in each[0]}
    return {name: value for key, mean in means.items() for name, value in columns(key, mean).items()}


class _ByName:
    """The replications' counters on one axis of names, since threads may start in another order, or share a name."""

    def __init__(self, runs: Sequence[Findings]) -> None:
        self.runs, self.levels = runs, runs[0].stats.levels
        ran = (
            name for run in runs for name, count in zip(run.owners, run.stats.instructions, strict=True) if count.any()
        )
        self.names = list(dict.fromkeys(ran))
        self._position = {name: position for position, name in enumerate(self.names)}

    def regroup(self, run: Findings, by_owner: Any) -> Counts:
        counts = np.asarray(by_owner, float)
        summed = np.zeros((len(self.names) + 1, *counts.shape[1:]))
        np.add.at(summed, [self._position.get(name, -1) for name in run.owners[: len(counts)]], counts)
        return summed[:-1]

    def of(self, read: Callable[[Findings], Any]) -> Counts:
        """Return a counter by replication and name, and then its own axes."""
        return np.array([self.regroup(run, read(run)) for run in self.runs])


def _table(keys: dict[str, Any], figures: dict[str, Counts]) -> pd.DataFrame:
    flat = {key: intervals.mean(each.reshape(len(each), -1)) for key, each in figures.items()}
    return pd.DataFrame(
        keys | {name: values for key, mean in flat.items() for name, values in columns(key, mean).items()}
    )


def _rates(accesses: Counts, misses: Counts, instructions: Counts) -> dict[str, Counts]:
    return {
        "accesses": accesses,
        "misses": misses,
        "miss_ratio": ratio(misses, accesses),
        "mpki": ratio(1000 * misses, instructions),
    }


def _tables(counters: _ByName, hertz: float, last: list[int]) -> dict[str, pd.DataFrame]:
    names, levels = counters.names, counters.levels
    instructions = counters.of(lambda run: run.stats.instructions).sum(axis=2)
    accesses, misses = counters.of(lambda run: run.stats.accesses), counters.of(lambda run: run.stats.misses)
    writebacks, held = counters.of(lambda run: run.stats.writebacks), counters.of(lambda run: run.stats.occupancy)
    cycles = counters.of(lambda run: [np.nan, *run.cpu_ns[1:]]) * hertz / 1e9
    whole = _rates(accesses.sum(axis=(1, 2)), misses.sum(axis=(1, 2)), instructions.sum(axis=1, keepdims=True))
    in_kernel = ratio(misses[:, :, PRIVILEGED].sum(axis=1), whole["misses"])
    each = _rates(accesses.sum(axis=2), misses.sum(axis=2), instructions[:, :, None])
    return {
        "caches": _table({"level": levels}, whole | {"kernel_share": in_kernel, "writebacks": writebacks.sum(axis=1)}),
        "programs": _table(
            {"thread": names},
            {
                "instructions": instructions,
                "cpi": ratio(cycles, instructions),
                "mpki": each["mpki"][:, :, last].sum(axis=2),
            },
        ),
        "thread_caches": _table(
            {"thread": np.repeat(names, len(levels)), "level": levels * len(names)},
            each | {"writebacks": writebacks, "occupancy_bytes": held},
        ),
    }


def _evictions(counters: _ByName) -> Counts:
    """Return the mean number of lines by level, evictor and victim."""

    def regrouped(run: Findings) -> Counts:
        by_victim = counters.regroup(run, run.stats.evictions.transpose(2, 1, 0))
        return counters.regroup(run, by_victim.transpose(1, 0, 2)).transpose(2, 0, 1)

    return np.asarray(sum(map(regrouped, counters.runs)) / len(counters.runs))


def _eviction_table(counters: _ByName, lines: Counts) -> pd.DataFrame:
    level, evictor, victim = where = np.nonzero(lines > 0)
    names, levels = np.array(counters.names, object), np.array(counters.levels, object)
    table = pd.DataFrame(
        {"level": levels[level], "evictor": names[evictor], "victim": names[victim], "lines": lines[where]}
    )
    return table.sort_values("lines", ascending=False, kind="stable", ignore_index=True)


def _over_time(counters: _ByName) -> pd.DataFrame:
    """Return the first replication's samples: phases and placements differ between runs, and a mean would blur them."""
    run, names, levels = counters.runs[0], counters.names, counters.levels
    instructions, misses, held = (
        np.array([counters.regroup(run, getattr(sample, key)) for sample in run.samples])
        for key in ("instructions", "misses", "occupancy")
    )
    instructions, misses = np.diff(instructions, axis=0, prepend=0), np.diff(misses, axis=0, prepend=0)
    keys: list[Any] = [[sample.time for sample in run.samples], names, levels]
    figures = {
        "instructions": np.repeat(instructions, len(levels)),
        "misses": misses.ravel(),
        "mpki": ratio(1000 * misses, instructions[:, :, None]).ravel(),
        "occupancy_bytes": held.ravel(),
    }
    return pd.DataFrame(figures, pd.MultiIndex.from_product(keys, names=["time_ns", "thread", "level"])).reset_index()


def _evictions_over_time(run: Findings) -> pd.DataFrame:
    level, evictor, victim, lines = np.concatenate([sample.evictions for sample in run.samples]).T
    names, levels = np.array(run.owners, object), np.array(run.stats.levels, object)
    times = np.repeat([sample.time for sample in run.samples], [len(sample.evictions) for sample in run.samples])
    keys = {"time_ns": times, "level": levels[level], "evictor": names[evictor], "victim": names[victim]}
    return pd.DataFrame(keys | {"lines": lines}).groupby(list(keys), sort=False, as_index=False).sum()


def _eviction_chart(counters: _ByName, lines: Counts, last: str) -> dict[str, Chart]:
    top = np.sort(np.argsort(-(lines.sum(axis=0) + lines.sum(axis=1)), kind="stable")[:_MOST_IN_A_HEATMAP])
    if len(top) < 2 or not lines.any():
        return {}
    names = [counters.names[position] for position in top]
    chart = Heatmap(
        f"Who evicted whom from {last}",
        Axis("victim", categories=names),
        Axis("evictor", categories=names),
        Axis("share of the victim's evicted lines", "percent"),
        ratio(lines, lines.sum(axis=0))[np.ix_(top, top)],
    )
    return {"evictions": chart}


def _charts(tables: dict[str, pd.DataFrame], last: str) -> dict[str, Chart]:
    programs = tables["programs"].dropna(subset="cpi").sort_values("cpi", ascending=False, kind="stable")
    charts: dict[str, Chart] = {
        "caches": bars(tables["caches"], "level", "mpki", "Misses by level", Axis("misses in 1,000 instructions")),
    }
    if len(programs) > 1:
        charts["cpi"] = bars(programs, "thread", "cpi", "CPI by thread", Axis("nominal cycles an instruction"))
    if "cache_intervals" in tables:
        level = tables["cache_intervals"].query("level == @last")
        largest = level.groupby("thread", sort=False)["occupancy_bytes"].mean().nlargest(_MOST_SERIES).index
        rows = [(name, level[level["thread"] == name]) for name in largest]
        for key, column, scale, title, label in (
            ("occupancy", "occupancy_bytes", 1024, "Occupancy of", "KiB"),
            ("misses_over_time", "mpki", 1, "Misses in", "misses in 1,000 instructions"),
        ):
            series = [
                # A line alone would not show an interval between two in which the thread did not run.
                Series(name, own["time_ns"], own[column] / scale, "marked" if own[column].hasnans else "line")
                for name, own in rows
            ]
            charts[key] = Curves(f"{title} {last}, in the first run", Axis("time", "time"), Axis(label), series)
    return charts


def describe(config: MemoryConfig, all_runs: Runs) -> Section:
    """Return the memory system's part of a report."""
    runs: list[Findings] = all_runs.findings
    counters, summary = _ByName(runs), summarise(config, all_runs)
    warnings = list(dict.fromkeys(warning for run in runs for warning in run.warnings))
    if not set(counters.names) - {KERNEL_NAME}:
        warnings.append("No thread makes memory references, so the caches cost nothing. Name a profile or a trace.")
        return Section(warnings=warnings)
    last, lines = config.last_level, None
    tables = _tables(counters, all_runs.board.frequency, last_levels(config, counters.levels))
    if not any(np.isnan(run.stats.evictions[0, 0, 0]) for run in runs):
        lines = _evictions(counters)
        tables["evictions"] = _eviction_table(counters, lines)
    elif config.kind == "detailed":
        warnings.append(f"Who evicted whom is counted for up to {MAX_PAIRED_OWNERS - 1} threads, so it is left out.")
    if totals := runs[0].stats.totals:
        counts = np.array([[run.stats.totals.get(name, 0) for name in totals] for run in runs], float)
        tables["memory_events"] = _table({"event": list(totals)}, {"count": counts})
    if runs[0].samples:
        tables["cache_intervals"] = _over_time(counters)
        if lines is not None:
            tables["eviction_intervals"] = _evictions_over_time(runs[0])
    charts = {} if lines is None else _eviction_chart(counters, lines[counters.levels.index(last)], last)
    intervals_of_counts = [
        f"{key}_{end}" for key in ("accesses", "misses", "writebacks", "instructions") for end in ("low", "high")
    ]
    return Section(
        tables,
        charts,
        warnings,
        f"Memory stalls take {format_percent(float(summary['stall_share']))} of the cores' time.",
        fractions=["miss_ratio"],
        details=[
            name
            for name in tables
            if name != "caches" and (name != "programs" or len(counters.names) > _MOST_SERIES + 1)
        ],
        hidden=intervals_of_counts,
        charts_of=lambda final: _charts(final, last),
    )
