"""The table of trials: read from the store, and made fit to be shared."""

import itertools
import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.display import privacy
from jitterlab.experiments.store import Store
from jitterlab.experiments.treatments import Treatments

_ROWS_AT_ONCE = 5000  # rows are Python objects only a slice at a time


def _slices(store: Store, wanted: NDArray[np.bool_]) -> Iterator[pd.DataFrame]:
    stored = (
        (position, *row)
        for position in np.flatnonzero(wanted.any(axis=1)).tolist()
        for row in store.read(position, wanted.shape[1])
        if wanted[position, row[0] - 1]
    )
    while rows := list(itertools.islice(stored, _ROWS_AT_ONCE)):
        position, replication, ended, reason, summaries = zip(*rows, strict=True)
        own = {" position": position, "replication": replication, " ended": ended, "reason": pd.array(reason, "string")}
        yield pd.concat([pd.DataFrame(own), _typed(json.loads(f"[{','.join(summaries)}]"))], axis=1)


def _typed(summaries: list[dict[str, Any]]) -> pd.DataFrame:
    """Return summaries as columns in which whole numbers stay whole, even beside a failed trial's gaps."""
    columns: dict[str, Any] = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(dict.fromkeys(map(tuple, summaries)))):
        values = [summary.get(key) for summary in summaries]
        types = set(map(type, values)) - {type(None)}
        columns[key] = pd.array(values, "Int64" if types <= {int} else "string" if str in types else "Float64")
    return pd.DataFrame(columns, index=range(len(summaries)))


def _plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return a column in NumPy's own type where that loses nothing."""
    is_empty = column.hasnans and not column.count()
    if isinstance(column.dtype, pd.Float64Dtype) or (isinstance(column.dtype, pd.Int64Dtype) and is_empty):
        return pd.Series(column.to_numpy(float, na_value=np.nan))
    if isinstance(column.dtype, pd.Int64Dtype) and not column.hasnans:
        return column.astype(np.int64)
    return column


def read_results(store: Store, treatments: Treatments, wanted: NDArray[np.bool_], *, real: bool) -> pd.DataFrame:
    """Return a row for each wanted trial, by treatment and replication. Real trials also get their run order."""
    nothing = {name: np.zeros(0, np.int64) for name in (" position", "replication", " ended")}
    slices = list(_slices(store, wanted)) or [pd.DataFrame(nothing | {"reason": pd.array([], "string")})]
    trials = pd.concat(slices, ignore_index=True)
    del slices
    table = treatments.table().take(trials.pop(" position").to_numpy()).reset_index(drop=True)
    table.insert(1, "replication", trials.pop("replication"))
    table["status"] = pd.array(["failed", "ok"], "string").take(trials["reason"].isna().to_numpy(np.intp))
    ended = trials.pop(" ended")
    # One replication has no interval, so those keys are empty and go last, as does the rarely useful host.
    names = sorted(map(str, trials), key=lambda name: name == "host" or any(b in name for b in ("_low", "_high")))
    table = pd.DataFrame(dict(table.items()) | {name: _plain(trials.pop(name)) for name in names})
    if real:
        table["run"] = np.argsort(np.argsort(ended.to_numpy(), kind="stable")) + 1
    return table


def without_folders(table: pd.DataFrame, treatments: Treatments, inputs: Collection[str]) -> pd.DataFrame:
    """Return the table as it may be saved. A level stays as typed, unless it names a file that was read.

    Levels are shortened among all of their factor's, so that every shard writes them alike.
    """
    shared, levels = table.copy(deep=False), treatments.table()
    for name in treatments.factors:
        if typed := privacy.texts_in(levels[name]):
            short = privacy.without_folders(levels[name], inputs=inputs, typed=typed)
            if short.nunique() == levels[name].nunique():
                shared[name] = table[name].map(dict(zip(levels[name], short, strict=True)))
    shared["reason"] = privacy.without_folders(table["reason"], inputs=inputs).astype("string")
    return shared
