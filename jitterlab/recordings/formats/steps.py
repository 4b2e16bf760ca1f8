"""A program as a table of step times: how long each rank worked in each step."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import register
from jitterlab.base.table import Table, simplified
from jitterlab.base.table_reader import has_header, read_table
from jitterlab.base.units import counted, time_unit
from jitterlab.recordings.formats.columns import name_and_unit, whole_numbers
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.recording import Recording

_KEYS = {
    "step": ("step", "timestep", "time_step", "step_id", "iteration", "iter"),
    "rank": ("rank", "mpi_rank", "rank_id"),
}
# Names for the time, the surest first: work leaves out the waiting that the others may hold.
_TIMES = (
    ("work", "compute", "work_time", "compute_time"),
    ("duration", "dur", "step_time", "elapsed", "elapsed_time", "runtime", "walltime", "wall_time"),
    ("time", "t", ""),
)
_CLOCK_READINGS = re.compile(r"(^|_)(start|begin|end|stop|timestamp|ts)(_|$)")
_WITH_UNIT = r"^(.*[0-9.,])\s*([^\W\d_]+)$"
_LONGEST_NS = 2**56 - 1


def is_header(cells: list[str]) -> bool:
    """Tell whether a row names a step and a rank."""
    found = set(map(simplified, cells))
    return all(found.intersection(names) for names in _KEYS.values())


@register("steps")
class Steps(Format):
    """A table with the columns step, rank and a duration."""

    def recognises(self, file: InputFile) -> bool:
        return has_header(file.start, is_header)

    def read(self, file: InputFile) -> Recording:
        return from_table(read_table(file.path, is_header), file.unit_ns, str(file.path))


def from_table(table: Table, unit_ns: int | None, path: str | None = None) -> Recording:
    """Return the program whose ranks work for these times, and meet after each step."""
    step_column, rank_column = (_key_column(table, key) for key in _KEYS)
    time_column = _time_column(table, (step_column, rank_column))
    if table.cells.empty:
        raise InputError(f"{table.path} has a header and no rows. Check how it was exported.")
    labels, steps = np.unique(table.numbers(step_column), return_inverse=True)
    ranks, times = whole_numbers(table, rank_column), _times(table, time_column, unit_ns)
    rows = pd.DataFrame({"step": steps, "rank": ranks, "work_ns": times}, table.cells.index)
    notes = _unused(table, (step_column, rank_column, time_column))
    first_rank = min(int(ranks.min()), 1)
    _require_once(table, rows, labels)
    rows = _whole_steps(table, rows, labels, first_rank, notes)

    calls = rows.sort_values(["rank", "step"], ignore_index=True).drop(columns="step")
    calls["rank"] -= first_rank
    if not 0 < calls["work_ns"].to_numpy().sum(dtype=float) < _LONGEST_NS:
        size = "over two years in all" if calls["work_ns"].any() else "all 0"
        raise InputError(f"{table.path}: the times in {shown(time_column)} are {size}. Check the column and its unit.")
    ends = calls.groupby("rank")["work_ns"].cumsum()
    calls = calls.assign(call="step", op="step", comm=0, start_ns=ends, end_ns=ends)
    details = {"communicators": [list(range(calls["rank"].iloc[-1] + 1))]}
    if first_rank:
        notes.append(f"{table.path} counts its ranks from 1. Here they count from 0, as in MPI.")
    return Recording(
        quantity="program",
        format="steps",
        mpi=calls,
        details=details,
        lost=table.skipped,
        notes=tuple(notes),
        path=path,
    )


def _only(table: Table, found: list[str], role: str) -> str:
    if len(found) > 1:
        raise InputError(f"{table.path}: both {shown(found[0])} and {shown(found[1])} may give the {role}. Keep one.")
    return found[0]


def _key_column(table: Table, key: str) -> str:
    for name in _KEYS[key]:
        if found := [header for header in table.cells.columns if simplified(header) == name]:
            return _only(table, found, key)
    raise InputError(
        f"{table.path} has no column {key}. A table of step times needs step, rank and a duration. A table of "
        "detours goes with --noise."
    )


def _time_name(header: str) -> tuple[str, int | None]:
    """Return a column's name and unit. "seconds" is a unit alone, and "min" is more likely a minimum."""
    whole = simplified(header)
    if whole.rpartition("_")[2] in ("min", "h"):
        return whole, None
    return ("", unit) if (unit := time_unit(whole)) else name_and_unit(header)


def _time_column(table: Table, keys: tuple[str, str]) -> str:
    others = [header for header in table.cells.columns if header not in keys]
    named = {header: _time_name(header) for header in others}
    for names in _TIMES:
        if found := [header for header in others if named[header][0] in names and simplified(header)]:
            return _only(table, found, "duration")
    if found := [header for header, (name, unit) in named.items() if unit and not _CLOCK_READINGS.search(name)]:
        return _only(table, found, "duration")
    raise InputError(f"{table.path} has no duration column. Name one like duration_ms or Duration (us).")


def _times(table: Table, column: str, default_unit: int | None) -> NDArray[np.int64]:
    """Return the times, each in the unit that follows it, or else that of its column, or else the user's."""
    table.reject(column, table.missing(column), "is no time. Every rank needs one in every step: fill it in.")
    cells, own_unit = table.cells[column], _time_name(column)[1]
    words = cells.str.replace(_WITH_UNIT, r"\2", regex=True) if cells.str.contains(r"[^0-9.,]$").any() else cells[:0]
    factors = {word: factor for word in words.unique() if (factor := time_unit(word))}
    units = (
        words.map(factors).astype(float).reindex(cells.index).fillna(own_unit or default_unit or 0).to_numpy(np.int64)
    )
    if factors:
        numbers = cells.mask(words.isin(factors), cells.str.replace(_WITH_UNIT, r"\1", regex=True))
        table = replace(table, cells=table.cells.assign(**{column: numbers}))
    values = table.numbers(column)
    table.reject(column, values < 0, "is negative. Mend it.")
    if not units.any():
        raise InputError(
            f"{table.path}: the column {shown(column)} has no unit. Rename it, as in {simplified(column)}_ms, or pass "
            "the unit: --program-unit for scale, workload.unit in a scenario, and otherwise --unit."
        )
    table.reject(column, (units == 0) & (values != 0), "has no unit, as other rows have. Add it.")
    table.reject(column, values > _LONGEST_NS / np.maximum(units, 1), "is too long. Check it and its unit.")
    return np.floor(np.round(values * units, 3) + 0.5).astype(np.int64)


def _unused(table: Table, used: tuple[str, ...]) -> list[str]:
    others = ", ".join(shown(header) for header in table.cells.columns if header not in used)
    return [f"{table.path}: the work is {shown(used[-1])}, and these columns were not used: {others}."] * bool(others)


def _require_once(table: Table, rows: pd.DataFrame, labels: NDArray[np.float64]) -> None:
    if len(again := rows[rows.duplicated(["step", "rank"])]):
        step, rank = again["step"].iloc[0], again["rank"].iloc[0]
        first = rows.index[(rows["step"] == step) & (rows["rank"] == rank)][0]
        raise InputError(
            f"{table.path}, line {again.index[0]}: step {labels[step]:.15g} of rank {rank} is on line {first} too. "
            "Keep one row for each step and rank, from one run."
        )


def _whole_steps(
    table: Table, rows: pd.DataFrame, labels: NDArray[np.float64], first_rank: int, notes: list[str]
) -> pd.DataFrame:
    """Refuse a step that lacks a rank, unless it is the last, which a kill may have cut."""
    ranks = np.unique(rows["rank"])
    if len(gaps := np.flatnonzero(ranks != first_rank + np.arange(len(ranks)))):
        raise InputError(
            f"{table.path}, line {rows.index[rows['rank'] == ranks[gaps[0]]][0]}: there is a rank {ranks[gaps[0]]}, "
            f"and no row for rank {first_rank + gaps[0]}. Add its rows, or number the ranks from 0 without gaps."
        )
    short = np.flatnonzero(np.bincount(rows["step"]) < len(ranks))
    if not len(short):
        return rows
    step = rows[rows["step"] == short[0]]
    absent = np.setdiff1d(ranks, step["rank"])
    if short[0] < len(labels) - 1 or len(labels) == 1:
        raise InputError(
            f"{table.path}, line {step.index[0]}: step {labels[short[0]]:.15g} has no row for rank {absent[0]}. "
            "Add it, or remove that step for all ranks."
        )
    notes.append(
        f"{table.path}: the last step, {labels[-1]:.15g}, lacks {counted(len(absent), 'rank')} and is left out."
    )
    return rows.drop(step.index)
