"""What the readers of tables share: a column's unit, its whole numbers, and a DataFrame as a table."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.base.table import Table, simplified
from jitterlab.base.units import time_unit


def name_and_unit(header: str) -> tuple[str, int | None]:
    """Return a column's name, and the nanoseconds in the unit that it ends in."""
    name, _, last = simplified(header).rpartition("_")
    unit = time_unit(last)
    return (name.removesuffix("_in"), unit) if name and unit else (simplified(header), None)


def whole_numbers(table: Table, column: str) -> NDArray[np.int64]:
    """Return a column of numbers from 0 up."""
    numbers = table.numbers(column)
    table.reject(column, (numbers < 0) | (numbers >= 2**53) | (numbers % 1 != 0), "is not a whole number from 0 up.")
    return numbers.astype(np.int64)


def table_of(frame: pd.DataFrame) -> Table:
    """Return a DataFrame as a file with its columns would be read. Timedeltas and datetimes need no unit."""
    frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"The DataFrame has several columns called {shown(repeated[0])}. Keep one.")
    cells = {}
    for label, values in frame.items():
        name, missing = str(label), values.isna()
        if values.dtype.kind in "mM":
            name, values = f"{name_and_unit(name)[0]}_ns", values.dt.as_unit("ns").astype("int64")
        cells[name] = values.astype("string[pyarrow]").mask(missing, "")
    return Table("The DataFrame", pd.DataFrame(cells), preamble=["decimal: point"])
