"""What each column of a table is for: the response, a factor, the run order, or none of these."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError
from jitterlab.base.table import simplified
from jitterlab.doe.sources import Source

_RUN_ORDER = ("run_order", "runorder", "order", "run", "run_number", "sequence")
_START = ("timestamp", "started", "start_time", "datetime", "date")
_REPLICATION = ("replication", "replicate", "repetition", "rep", "repeat", "trial", "run", "iteration")
_ROW_NUMBER = ("std_order", "stdorder", "index", "id", "unnamed_0", "column_1")
_NUMBERED = re.compile(r"[^0-9]*([0-9]{1,9})(?:\.0)?")
_HIDDEN_BY_SLOWDOWN = 0.1  # of the range of the run times: a smaller change of the ideal run decides nothing


def usual_response(source: Source) -> str:
    """Return the response for a user who named none."""
    columns = source.table.cells.columns
    if source.response is not None and source.response in columns:
        return source.response
    if source.kind == "sweep" and "slowdown" in columns and not _ideal_run_varies(source):
        return "slowdown"
    if source.kind == "sweep" and (times := [name for name in ("runtime_ns", "time") if name in columns]):
        return times[0]
    numeric = ", ".join([column for column in columns if source.is_numeric(column)][:30]) or "none"
    raise InputError(f"{source.table.path}: name the response with --response. The columns of numbers: {numeric}.")


def _ideal_run_varies(source: Source) -> bool:
    """A slowdown is against each treatment's own ideal run, so it hides whatever changes that too."""
    names = ["ideal_ns", "runtime_ns"]
    if not all(name in source.table.cells for name in names):
        return False
    means = pd.DataFrame({name: source.numbers(name) for name in names}).groupby(source.numbers("treatment")).mean()
    ideal, runtime = means.max() - means.min()
    return bool(ideal > _HIDDEN_BY_SLOWDOWN * runtime > 0)


def guess_factors(source: Source, taken: Sequence[str | None]) -> tuple[list[str], list[str]]:
    """Return the columns that look chosen rather than measured or counted off, and those that may be factors too."""
    cells = source.table.cells
    candidates = [name for name in cells.columns if name not in taken and not is_counter(source, name)]
    filled = [name for name in candidates if source.gaps(name).mean() < 0.5]
    counts = {name: _level_counts(source, name) for name in filled}
    names = [name for name in filled if not _looks_measured(counts[name])] or (filled[:] if len(filled) == 1 else [])
    doubtful = [name for name in candidates if name not in names and not source.gaps(name).all()]
    for name in list(names):  # a label for the whole treatment
        rest = [other for other in names if other != name and 1 < len(counts[other]) < len(counts[name])]
        if len(rest) > 1 and all(len(cells[by].drop_duplicates()) == len(counts[name]) for by in (rest, [name, *rest])):
            names.remove(name)
    if names and (others := [name for name in candidates if name not in names]):
        source.warnings.append(f"Not taken as factors: {', '.join(others)}. To choose, use --factors.")
    return names, doubtful


def is_counter(source: Source, name: str) -> bool:
    """Tell a column that numbers the runs. Its name is not enough: an index may be on or off, a repeat 10 or 100."""
    key, cells = simplified(name), source.table.cells[name]
    if key not in (*_RUN_ORDER, *_START, *_REPLICATION, *_ROW_NUMBER, "seed"):
        return False
    filled = cells[~source.gaps(name)]
    distinct = filled.unique()
    if len(distinct) == len(filled) > 2 or key == "seed":
        return True
    numbers = [int(match[1]) for each in distinct if (match := _NUMBERED.fullmatch(str(each)))]
    counts_up = len(numbers) == len(distinct) > 0 and max(numbers) - min(numbers) < 2 * len(numbers)
    return counts_up and (key in _REPLICATION or (key in _ROW_NUMBER and len(numbers) > 2) or key == "run_order")


def _level_counts(source: Source, name: str) -> NDArray[np.int64]:
    cells = source.table.cells[name]
    return np.asarray((cells.str.lower() if cells.dtype == "string" else cells).value_counts(), np.int64)


def _looks_measured(counts: NDArray[np.int64]) -> bool:
    if counts.max() > 1 and np.mean(counts == counts.max()) > 0.5:  # a balanced design that has lost some runs
        return False
    return bool(len(counts) > max(2, counts.sum() / 2) or (len(counts) > 4 and (counts == 1).sum() > 1))


def run_order(source: Source, taken: Sequence[str]) -> NDArray[np.float64] | None:
    """Return each row's place in time, where the table tells it."""
    cells = source.table.cells
    if source.kind == "sweep":
        return _numbers(source, ["run"], taken)
    if source.kind != "table":
        return np.asarray(cells.index, np.float64)
    for name in _RUN_ORDER:
        found = _numbers(source, [name], taken)
        if found is not None and (name not in _REPLICATION or len(np.unique(found)) == len(found)):
            return found
    for column in cells.columns:
        if simplified(column) in _START and column not in taken and cells[column].is_unique:
            starts = pd.Series(source.numbers(column)) if source.is_numeric(column) else cells[column]
            if not source.is_numeric(column):
                starts = pd.to_datetime(starts, format="ISO8601", errors="coerce", utc=True)
            if starts.notna().all():
                return np.asarray(starts.rank(), np.float64)
    return None


def replication(source: Source, taken: Sequence[str]) -> NDArray[np.float64] | None:
    """Return each row's number among the runs of its treatment, where the table tells it."""
    return _numbers(source, _REPLICATION, taken)


def _numbers(source: Source, names: Sequence[str], taken: Sequence[str]) -> NDArray[np.float64] | None:
    """Return the first column of numbers without gaps that has one of these names."""
    for column in source.table.cells.columns:
        if simplified(column) in names and column not in taken and source.is_numeric(column):
            values = source.numbers(column)
            if not np.isnan(values).any():
                return values
    return None
