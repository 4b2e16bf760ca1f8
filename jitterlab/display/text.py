"""How values and users' names are written for people."""

import math
import re
import unicodedata
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.intervals import bound_names
from jitterlab.base.units import format_percent, format_time
from jitterlab.display.layout import Layout

UNKNOWN = "-"
OPEN = "open"  # an end of an interval that the data cannot bound
_FRACTION = re.compile(r"(^|_)(slowdown|share|fraction|overhead)(_|$)")
_IDENTIFIERS = ("cpu", "core", "rank", "seed", "replication", "treatment")


def printable(text: object) -> str:
    """Write control characters as escapes, so that a name cannot steer a terminal or reorder a line."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in ("LRE", "RLE", "LRO", "RLO", "LRI", "RLI", "FSI")
        else character
        for character in str(text)
    )


def is_unknown(value: Any) -> bool:
    """Tell whether a value stands for "not known"."""
    return value is None or value is pd.NA or (isinstance(value, float | np.floating) and not math.isfinite(value))


def format_frequency(hertz: float) -> str:
    """Write a clock's frequency, such as "2.4 GHz"."""
    return f"{hertz / 1e9:.4g} GHz" if hertz >= 1e9 else f"{hertz / 1e6:.4g} MHz"


def heading(key: str) -> str:
    """Return the label of a key whose values carry their own unit."""
    return printable(key.removesuffix("_ns"))


def cell(key: str, value: Any, layout: Layout | None = None) -> str:
    """Write a value as its key implies: times end in _ns, and shares and slowdowns are percentages."""
    if is_unknown(value):
        return UNKNOWN
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return printable(value)
    if layout and key in layout.plain:
        return str(value)
    if key.endswith("_ns"):
        return format_time(float(value))
    if layout and key in layout.times:
        return format_time(float(value) * layout.times[key])
    if (layout and key in layout.fractions) or _FRACTION.search(key):
        return format_percent(float(value))
    if isinstance(value, Integral):
        return str(value) if key in _IDENTIFIERS else f"{value:,}"
    number = float(value)
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"


def written_row(row: dict[str, Any], layout: Layout | None) -> dict[str, str]:
    """Write a row by key, folding each pair of _low and _high keys into the value that they bound."""
    bounds = {key: bound_names(key) for key in row if all(bound in row for bound in bound_names(key))}
    folded = {bound for pair in bounds.values() for bound in pair}
    written = {key: cell(key, value, layout) for key, value in row.items() if key not in folded}
    for key, pair in bounds.items():
        low, high = (cell(key, row[bound], layout) for bound in pair)
        if low != high:
            written[key] += f" [{', '.join(OPEN if end == UNKNOWN else end for end in (low, high))}]"
    return written


def written_table(
    table: pd.DataFrame, limit: int, layout: Layout | None = None
) -> tuple[list[str], list[bool], list[list[str]]]:
    """Return the headings, which columns are numeric, and the first rows, without empty columns."""
    named = table.rename(columns=str)
    filled = set(named.columns[(named.notna() & ~named.isin([""])).any()])
    for key in named:
        if set(pair := bound_names(str(key))) <= set(named) and filled & set(pair):
            filled |= {str(key), *pair}  # an end that is open in every row is still an end
    known = named.loc[:, named.columns.isin(filled)]
    rows = [written_row(row, layout) for row in known.head(limit).to_dict("records")]  # type: ignore[arg-type]
    keys = list(rows[0]) if rows else []
    numeric = [pd.api.types.is_numeric_dtype(known[key]) for key in keys]
    return (
        [printable(key) if layout and key in layout.plain else heading(key) for key in keys],
        numeric,
        [list(row.values()) for row in rows],
    )
