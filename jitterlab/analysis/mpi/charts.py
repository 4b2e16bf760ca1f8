"""The plots of a message-passing program. Each function returns None where there is nothing to draw."""

import numpy as np
import pandas as pd

from jitterlab.display.charts import Axis, Bars, Curves, Heatmap, Series

_MOST_ROWS = 128  # of a heatmap, so that each is a few pixels high
_MOST_COLUMNS = 256
_MOST_TICKS = 10
_MOST_BARS = 30
_MOST_MARKS = 64


def _group(count: int, most: int) -> int:
    """Return how many neighbouring ranks or steps share a cell: a power of two, as the sides of grids often are."""
    return 1 << (-(-count // most) - 1).bit_length()


def _cells(label: str, count: int, group: int) -> Axis:
    firsts = [str(first) for first in range(0, count, group)]
    strides = (each * 10**power for power in range(4) for each in (1, 2, 5))
    stride = next(each for each in strides if len(firsts) <= each * _MOST_TICKS)
    return Axis(f"{label} ({group} to a cell)" if group > 1 else label, categories=firsts, step=stride)


def work_by_rank(work: pd.DataFrame) -> Heatmap | None:
    """Each rank's work in each step. A cell of several shows the longest, which is what the others wait for."""
    if not work.to_numpy().any():
        return None
    steps, ranks = work.shape
    across, up = _group(steps, _MOST_COLUMNS), _group(ranks, _MOST_ROWS)
    cells = np.maximum.reduceat(work.to_numpy(), np.arange(0, steps, across))
    cells = np.maximum.reduceat(cells, np.arange(0, ranks, up), axis=1).T
    colour = Axis("work" if across == up == 1 else "longest work", "time", log=cells.max() > 5 * np.median(cells))
    return Heatmap("Work of each step", _cells("step", steps, across), _cells("rank", ranks, up), colour, cells)


def steps(table: pd.DataFrame) -> Curves | None:
    """The slowest rank's work in each step, against the mean."""
    if len(table) < 2:
        return None
    x, few = table["step"], len(table) <= _MOST_MARKS
    series = [
        Series(name, x, table[column], "marked" if few else "line")
        for name, column in (("mean", "mean_work_ns"), ("slowest rank", "max_work_ns"))
    ]
    return Curves("Imbalance of each step", Axis("step", "count"), Axis("work", "time"), series)


def ranks(table: pd.DataFrame) -> Curves | None:
    """Each rank's work and its time in MPI."""
    if len(table) < 2:
        return None
    times = {"work": table["compute_ns"], "in MPI": table["mpi_ns"]}
    series = [
        Series(
            name, table["rank"], own.to_numpy(float, na_value=np.nan), "points" if len(table) <= _MOST_MARKS else "line"
        )
        for name, own in times.items()
        if own.notna().any()
    ]
    series.append(Series("", [0, len(table) - 1], [0, 0], "reference"))  # from 0, or any difference would look large
    return Curves("Ranks, over the whole recording", Axis("rank", "count"), Axis("time", "time"), series)


def traffic(pairs: pd.DataFrame, count: int) -> Heatmap | None:
    """The bytes from each rank to each other. On a logarithmic scale, a pair that passes none is blank."""
    if not pairs["bytes"].any():
        return None
    group = _group(count, _MOST_ROWS)
    cells = np.zeros((-(-count // group),) * 2)
    np.add.at(cells, (pairs["rank"] // group, pairs["peer"] // group), pairs["bytes"])
    is_wide = bool(cells.max() > 10 * cells[cells > 0].min())
    if is_wide:
        cells[cells == 0] = np.nan
    colour = Axis("bytes", "count", log=is_wide)
    return Heatmap(
        "Who sends to whom", _cells("to rank", count, group), _cells("from rank", count, group), colour, cells
    )


def neighbours(table: pd.DataFrame, grid: str) -> Bars | None:
    """What a rank sends along each offset."""
    if table.empty:
        return None
    top, axis = table.head(_MOST_BARS), Axis("bytes that a rank sends in a step", "count")
    return Bars(f"Neighbours, as offsets on the grid of {grid}", axis, list(top["offset"]), top["bytes_per_step"])


def calls(table: pd.DataFrame) -> Bars | None:
    """The functions in which ranks spent the most time."""
    if (top := table[table["mpi_ns"].fillna(0) > 0].head(12)).empty:
        return None
    axis = Axis("time in the call, over all ranks", "time")
    return Bars("Calls", axis, list(top["call"]), top["mpi_ns"].to_numpy(float))
