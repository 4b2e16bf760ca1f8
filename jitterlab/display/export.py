"""Plain data as strict JSON, and as CSV that a spreadsheet will not run."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.display.text import is_unknown

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def jsonable(value: Any) -> Any:
    """Return `value` in JSON's own types, with null for whatever is unknown."""
    if isinstance(value, np.generic):
        value = value.item()
    if is_unknown(value):
        return None
    if isinstance(value, pd.DataFrame):
        return jsonable(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [jsonable(item) for item in value]
    for plain in (bool, int, float):
        if isinstance(value, plain):
            return plain(value)
    return value.__qualname__ if isinstance(value, type) else str(value)


def inert(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would take for a formula. `Table.texts` takes it off."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv_text(table: pd.DataFrame) -> str:
    """Return a table as CSV."""
    safe = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            safe[name] = table[name].astype(object).map(inert)
    # The writer quotes only the line ends that it uses itself. Every other piece is outside the quotes.
    pieces = safe.rename(columns=inert).to_csv(index=False, lineterminator="\r\n").split('"')
    pieces[::2] = [piece.replace("\r\n", "\n") for piece in pieces[::2]]
    return '"'.join(pieces)
