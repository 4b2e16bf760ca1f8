"""A table's rows as bars."""

from typing import Any

import pandas as pd

from jitterlab.base.intervals import bound_names
from jitterlab.display.charts import Axis, Bars

_MOST_BARS = 15


def bars(table: pd.DataFrame, label: str, key: str, title: str, axis: Axis, **options: Any) -> Bars:
    """Chart a table's first rows, with their intervals."""
    top = table.head(_MOST_BARS)
    low, high = (top.get(name) for name in bound_names(key))
    which = "top" if table[key].dropna().is_monotonic_decreasing else "first"
    title += f" ({which} {_MOST_BARS} of {len(table):,})" if len(table) > _MOST_BARS else ""
    return Bars(title, axis, list(top[label]), top[key], low, high, **options)
