"""Runs that were cut off at a time limit. They are the slowest, so to leave them out would flatter their treatment."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.table import simplified
from jitterlab.base.units import parse_time
from jitterlab.doe.sources import Source

_STATUS = ("status", "state", "result", "outcome", "reason")
_TIMED_OUT = r"timed?[ _-]?out"
_SWEEP_REASON = "it timed out: the time limit is "


def status_column(source: Source, factors: list[str] | None) -> str | None:
    """Return the column of a user's table that says which runs timed out."""
    for name in source.table.cells.columns if source.kind == "table" else ():
        if simplified(name) in _STATUS and name not in (factors or ()) and _says_timeout(source, name).any():
            return name
    return None


def _says_timeout(source: Source, column: str) -> NDArray[np.bool_]:
    return source.table.cells[column].astype(str).str.fullmatch(_TIMED_OUT, case=False).fillna(False).to_numpy(bool)


def in_sweep(source: Source) -> NDArray[np.bool_]:
    """Mark the trials of a sweep that timed out."""
    cells = source.table.cells
    if source.kind != "sweep" or "reason" not in cells:
        return np.zeros(len(cells), bool)
    return cells["reason"].astype(str).str.startswith(_SWEEP_REASON).fillna(False).to_numpy(bool)


def fill_in(source: Source, response: str, status: str | None) -> tuple["pd.Series[bool]", bool]:
    """Give the runs that timed out a response. Return them, and whether it is a lower bound or only a filler.

    A user's table marks them in `status`, or with a response such as "timeout" or ">60".
    """
    cells = source.table.cells
    cut = in_sweep(source) | (_says_timeout(source, status) if status else False)
    if source.kind == "table" and cells[response].dtype == "string":
        worded = _says_timeout(source, response)
        cut = cut | worded | cells[response].str.startswith(">").to_numpy(bool)
        cells[response] = cells[response].mask(worded, "").str.replace(r"^>=?\s*", "", regex=True)
    bounded = True
    if cut.any():
        values = source.numbers(response).copy()
        if source.kind == "sweep" and response == "runtime_ns":
            values[cut] = _limits(source)[cut]
        if (blank := cut & np.isnan(values)).any() and not np.isnan(values).all():
            bounded, values[blank] = False, np.nanmedian(values)
        cells[response] = values
    return pd.Series(cut, cells.index), bounded


def _limits(source: Source) -> NDArray[np.float64]:
    """Return each trial's time limit, which older tables give only in words."""
    cells = source.table.cells
    if "cut_off_ns" in cells:
        return source.numbers("cut_off_ns")
    limits = {}
    for reason in cells["reason"][in_sweep(source)].unique():
        with suppress(ValueError):
            limits[reason] = float(parse_time(reason.removeprefix(_SWEEP_REASON).replace(",", "")))
    return np.array([limits.get(reason, np.nan) for reason in cells["reason"]])
