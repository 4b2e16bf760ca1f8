"""Choose the response and the factors of a table, and the rows that can be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.base.intervals import bound_names
from jitterlab.base.table import simplified
from jitterlab.base.units import counted
from jitterlab.doe import columns, timeouts
from jitterlab.doe.benchmarks import IN_ONE_PROCESS
from jitterlab.doe.levels import Factor
from jitterlab.doe.sources import Source

_TOTALS = ("total", "totals", "grand_total", "sum", "mean", "average")
_LARGEST = 1e100  # sums of squares must neither overflow nor vanish
_MOST_DIGITS = 12  # a response that needs more was not rounded


@dataclass(frozen=True)
class Trials:
    """The usable rows. The response is `offset + values`, so that a large offset costs no precision."""

    response: str
    values: NDArray[np.float64]
    offset: float
    precision: float  # of floating point, at the size of the response
    steps: NDArray[np.float64]  # the unit of the last digit that each response was rounded to
    factors: list[Factor]
    blocks: NDArray[np.intp] | None  # rows with the same number are paired
    processes: NDArray[np.intp] | None  # rows with the same number are not independent
    one_process: bool  # made all the runs
    run_order: NDArray[np.float64] | None
    order_is_stated: bool  # by a column, and not by the order in which a benchmark tool lists its runs
    sequence: NDArray[np.intp]  # sorts the runs of a treatment by time
    numbers: NDArray[np.float64] | None  # the treatment numbers that a sweep gave
    cut: NDArray[np.bool_]  # the runs that timed out
    cut_is_bound: bool  # their values are lower bounds, and not mere fillers
    machine_bounds: NDArray[np.float64] | None  # a row a run: the interval for the machine whose recording it replays
    counters: dict[str, NDArray[np.intp]]  # columns that seemed only to number the runs, with each row's group
    left_out: list[str]  # columns that may be factors, and are not analysed
    missing: int
    failed: int


def select(
    source: Source, response: str | None, factors: Sequence[str] | None, paired: str | None, log: bool
) -> Trials:
    """Return the trials, and add to the source's warnings whatever was left out."""
    if source.table.cells.empty:
        raise InputError(f"{source.table.path} has no rows. Give a table with a row for each run.")
    named = None if factors is None else list(dict.fromkeys(map(source.column, factors)))
    listed = source.table.cells
    failed = _drop_failed(source)
    response = columns.usual_response(source) if response is None else source.column(response)
    block = source.column(paired) if paired is not None else "replication" if source.paired else None
    status = timeouts.status_column(source, named)
    cut, cut_is_bound = timeouts.fill_in(source, response, status)
    missing = _drop(source, np.isnan(source.numbers(response)), f"no {response}")
    names = source.factors if named is None else named
    left_out: list[str] = []
    guessed = names is None
    if names is None:
        names, left_out = columns.guess_factors(source, [response, block, status])
    for name, role in ((response, "the response"), (block, "the column that pairs the runs")):
        if name in names:
            raise InputError(f"{shown(name)} is both a factor and {role}. Name the factors with --factors.")
    for name in [*names, *([block] if block else [])]:
        missing += _drop(source, source.gaps(name), f"no level of {name}")
    if source.kind == "table":
        _drop_totals(source, names)

    chosen = _varied(source, [source.factor(name) for name in names])
    fixed = [name for name in names if name not in {factor.name for factor in chosen}]
    left_out += [name for name in fixed if _lost_levels(listed[name], source.table.cells[name])]
    values, offset = _centred(source, response, log)
    raw, taken = source.numbers(response), [response, *names, *([block] if block else [])]
    run_order, replication = columns.run_order(source, taken), columns.replication(source, [response, *names])
    sequence = next((keys for keys in (run_order, replication) if keys is not None), np.zeros(len(values)))
    counters = [name for name in listed.columns if guessed and name not in taken and columns.is_counter(source, name)]
    bounds = _machine_bounds(source, response, log)
    # In an order of their own, the rows give the same figures to the last bit however they were listed.
    rows = np.lexsort((values, *(factor.codes for factor in chosen)))
    return Trials(
        response=f"log({response})" if log else response,
        values=values[rows],
        offset=offset,
        precision=float(np.spacing(np.abs(offset + values).max() + log)),
        steps=(_last_digit(raw) / (raw if log else np.ones(len(raw))))[rows],
        factors=[factor.at(rows) for factor in chosen],
        blocks=source.factor(block).codes[rows] if block else None,
        processes=source.numbers(source.process).astype(np.intp)[rows] if source.process else None,
        one_process=source.kind in IN_ONE_PROCESS,
        run_order=None if run_order is None else run_order[rows],
        order_is_stated=source.kind in ("table", "sweep"),
        sequence=np.argsort(np.argsort(sequence, kind="stable"))[rows],
        numbers=source.numbers("treatment")[rows] if source.kind == "sweep" else None,
        cut=cut[source.table.cells.index].to_numpy(bool)[rows],
        cut_is_bound=cut_is_bound,
        machine_bounds=None if bounds is None else bounds[rows],
        counters={name: pd.factorize(source.table.cells[name], use_na_sentinel=False)[0][rows] for name in counters},
        left_out=left_out,
        missing=missing,
        failed=failed + int(cut.sum()),
    )


def _machine_bounds(source: Source, response: str, log: bool) -> NDArray[np.float64] | None:
    """Return the intervals that a sweep over a recording gives with the first trial of each treatment."""
    names = bound_names(response)
    if source.kind != "sweep" or not all(name in source.table.cells for name in names):
        return None
    bounds = np.column_stack([source.numbers(name) for name in names])
    if np.isnan(bounds[:, 0]).all():
        return None
    return np.log(bounds.clip(1 / _LARGEST)) if log else bounds


def _lost_levels(before: "pd.Series[Any]", after: "pd.Series[Any]") -> bool:
    return before[before.astype(str) != ""].nunique() > after.nunique()


def _last_digit(values: NDArray[np.float64]) -> float:
    """Return the largest power of ten, up to 1, that all values are multiples of, or 0 if they were not rounded."""
    largest = np.abs(values).max()
    first = max(0, -int(np.ceil(np.log10(largest))))
    for decimals in range(first, first + _MOST_DIGITS):
        if largest * 10.0**decimals < 10**_MOST_DIGITS and np.array_equal(values.round(decimals), values):
            return 10.0**-decimals
    return 0.0


def _drop(source: Source, rows: NDArray[np.bool_], lack: str) -> int:
    if rows.all():
        raise InputError(f"{source.table.path} has {lack} in any row that is left. Choose another column.")
    if count := int(rows.sum()):
        source.warnings.append(f"Left out: {counted(count, 'row')} of {len(rows):,}, with {lack}.")
        source.rows(~rows)
    return count


def _drop_failed(source: Source) -> int:
    """Leave out the trials that failed, but for those that timed out, of which something is known."""
    cells = source.table.cells
    if source.kind == "table" or not (failed := (cells["status"] != "ok").to_numpy(bool)).any():
        return 0
    if not failed.all() and not (failed := failed & ~timeouts.in_sweep(source)).any():
        return 0
    reasons = Counter(reason for reason in cells.get("reason", cells["status"])[failed] if isinstance(reason, str))
    why = "".join(f" The commonest reason: {shown(reason, 200)}." for reason, _ in reasons.most_common(1))
    if failed.all():
        raise InputError(f"{source.table.path}: every trial failed.{why} Mend that and run it again.")
    source.warnings.append(f"Left out: {counted(int(failed.sum()), 'failed trial')} of {len(failed):,}.{why}")
    source.rows(~failed)
    return int(failed.sum())


def _drop_totals(source: Source, names: list[str]) -> None:
    """Leave out a last row that a spreadsheet added up."""
    for name in names:
        cells = source.table.cells[name]
        if simplified(str(cells.iloc[-1])) in _TOTALS and (cells == cells.iloc[-1]).sum() == 1 < len(cells) - 2:
            source.warnings.append(f"Left out: the last row, {shown(cells.iloc[-1])}, which is no run.")
            source.rows(np.arange(len(cells)) < len(cells) - 1)


def _varied(source: Source, factors: list[Factor]) -> list[Factor]:
    fixed = [f"{factor.name} has only one level, {shown(factor.labels[0])}" for factor in factors if factor.size == 1]
    if len(fixed) == len(factors):
        found = "; ".join(fixed) or "no column looks like a factor"
        fix = "Add runs at another level" + (", or name the factors with --factors." if source.kind == "table" else ".")
        left_out = "".join(f" {warning}" for warning in source.warnings if warning.startswith("Left out"))
        raise InputError(f"{source.table.path} has nothing to compare: {found}.{left_out} {fix}")
    source.warnings += [f"{sentence}, so it has no effect to measure and is left out." for sentence in fixed]
    return [factor for factor in factors if factor.size > 1]


def _centred(source: Source, response: str, log: bool) -> tuple[NDArray[np.float64], float]:
    values = source.numbers(response)
    source.table.reject(response, np.abs(values) > _LARGEST, "is too large. Give the response in a larger unit.")
    if np.ptp(values) <= 2 * np.spacing(np.abs(values).max()):
        raise InputError(
            f"{source.table.path}: {response} is constant ({values[0]:.15g} in every row), so there is no variation "
            "to explain. Choose another response."
        )
    if log:
        source.table.reject(response, values <= 0, "has no logarithm. Leave out --log.")
        values = np.log(values)
    offset, spread = float(np.partition(values, len(values) // 2)[len(values) // 2]), np.ptp(values)
    if spread < 1 / _LARGEST:
        raise InputError(f"{source.table.path}: {response} varies by only {spread:g}. Give it in a smaller unit.")
    if abs(offset) < 1e6 * spread:
        return values - offset, offset
    # The digits that the user wrote are exact, where their nearest float is not.
    origin = Decimal(repr(offset))
    return np.array([float(Decimal(repr(value)) - origin) for value in values.tolist()]), offset
