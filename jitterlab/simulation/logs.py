"""What parts set with `run.metric` and `run.log`, as keys of the summary and as tables."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import intervals
from jitterlab.base.config import ConfigError, split_path
from jitterlab.base.errors import shown
from jitterlab.engine.board import Board
from jitterlab.engine.report import Outcome, require_table_name

_OF_A_SWEEP = ("treatment", "replication", "seed", "status", "reason", "run", "host", "cut_off_ns")  # its columns
_RESERVED = ("cores", "replications", "engine", "replay", "record_at_least_ns", *_OF_A_SWEEP)
_VIEWS = ("timeline", "clocks", "intervals")  # the tables that a result makes on demand


def _names(board: Board, runs: Sequence[Outcome]) -> dict[tuple[str, str], str]:
    """Name each metric. Where several parts set one name, each has its own in front.

    So have parts of one class, which might: a name must not stand for one in this trial and for another in the next.
    """
    keys = dict.fromkeys(key for run in runs for key in run.metrics)
    uses, classes = Counter(name for _, name in keys), Counter(map(type, board.parts.values()))
    shared = {(part, name) for part, name in keys if uses[name] > 1 or classes[type(board.parts.get(part))] > 1}
    return {(part, name): f"{split_path(part)[-1]}_{name}" if (part, name) in shared else name for part, name in keys}


def metrics(board: Board, runs: Sequence[Outcome]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each metric's part, and its mean and interval. One that some replication did not set is unknown."""
    for key, name in _names(board, runs).items():
        values = np.array([run.metrics.get(key, np.nan) for run in runs])
        mean = intervals.mean(np.where(np.isinf(values), np.nan, values))
        yield key[0], dict(zip((name, *intervals.bound_names(name)), mean, strict=True))


def warnings(board: Board, runs: Sequence[Outcome]) -> list[str]:
    """Say which metrics are unknown for that reason."""
    return [
        f"{key[0]} set {name} in only {count:,} of {len(runs):,} replications, so its mean is unknown. "
        "Give it a first value in attach()."
        for key, name in _names(board, runs).items()
        if (count := sum(key in run.metrics for run in runs)) < len(runs)
    ]


def merged(summary: dict[str, Any], by_part: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """Add the parts' keys to a summary. None may take the place of another."""
    summary = dict(summary)
    for part, figures in by_part:
        if not isinstance(figures, Mapping):
            raise ConfigError(part, f"report_summary() returned {shown(figures)}. Return a dict of numbers.")
        for name, value in figures.items():
            if name in summary or name in _RESERVED:
                problem = f"the summary or a sweep's table has a key {shown(name)} already."
                raise ConfigError(part, f"{problem} Give yours another name, which does not end in _low or _high.")
            if not (value is None or (isinstance(value, Real | np.bool_) or getattr(value, "shape", None) == ())):
                raise ConfigError(
                    part, f"its {shown(name)} is {shown(value)}. Give a number, or None if it is unknown."
                )
            summary[name] = value
    return summary


def tables(numbers: Sequence[int], runs: Sequence[Outcome]) -> dict[str, pd.DataFrame]:
    """Return the logged rows of all replications. A table that several parts write says which wrote each row."""
    found = {}
    for name in dict.fromkeys(name for run in runs for name in run.logs):
        rows = [(number, row) for number, run in zip(numbers, runs, strict=True) for row in run.logs.get(name, ())]
        table = pd.DataFrame([row for _, row in rows])
        table.insert(0, "replication", [number for number, _ in rows])
        found[name] = table if table["part"].nunique() > 1 else table.drop(columns="part")
    return found


def checked(part: str, own: Mapping[str, object], taken: Collection[str]) -> dict[str, pd.DataFrame]:
    """Return a part's tables as they can be saved. Files have no index, so one with a name becomes a column."""
    found = {}
    for name, table in own.items():
        require_table_name(name)
        if name in taken or name in _VIEWS:
            raise ConfigError(part, f"the result has a table {shown(name)} already. Give yours another name.")
        if not isinstance(table, pd.DataFrame):
            raise ConfigError(part, f"its table {shown(name)} is {shown(table)}. Give a DataFrame.")
        named = [level for level in table.index.names if level is not None and level not in table]
        found[name] = table.reset_index(named).reset_index(drop=True) if named else table
    return found
