"""A table of text cells that knows where each came from, and reads numbers as people write them."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown, suggest

MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "<na>"})
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
_SPACES = "[ '\u00a0\u2009\u202f\u2019]"
# How a number looks under each decimal mark. The other mark, or a space, may group its thousands.
_NUMBER = {
    mark: rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{other}]|{_SPACES})[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+){_EXPONENT}"
    for mark, other in ((".", ","), (",", "."))
}
_ANY_NUMBER = re.compile(f"(?:{'|'.join(_NUMBER.values())})")  # pandas 2.2 would anchor only the last alternative


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in any notation."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def simplified(name: str) -> str:
    """Return a column's name without what people vary: case, spaces, dashes and brackets."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


@dataclass
class Table:
    """Cells as text, indexed by line number, with the lines that stood above the header."""

    path: str
    cells: pd.DataFrame
    delimiter: str = ","
    preamble: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # counts of lines left out, by reason

    def column(self, name: str) -> str:
        """Return the header that `name` means, whatever its case and spacing."""
        if name in self.cells:
            return name
        matches = [header for header in self.cells.columns if simplified(header) == simplified(name)]
        if len(matches) != 1:
            hint = suggest(name, self.cells.columns, "columns")
            raise InputError(f"{self.path} has no one column called {shown(name)}. {hint}")
        return matches[0]

    def reject(self, column: str, bad: Any, problem: str) -> None:
        """Raise an error for the first cell that the mask `bad` marks, if there is one."""
        marked = self.cells[column][np.asarray(bad)]
        if len(marked):
            place = f"{self.path}, line {marked.index[0]}, column {shown(column)}"
            raise InputError(f"{place}: {shown(marked.iloc[0])} {problem}")

    def missing(self, column: str) -> NDArray[np.bool_]:
        """Mark the cells that hold no value."""
        return self.cells[column].str.lower().isin(MISSING).to_numpy(bool)

    def is_numeric(self, column: str) -> bool:
        """Tell whether a column holds numbers and, apart from gaps, nothing else."""
        filled = self.cells[column][~self.missing(column)]
        return len(filled) > 0 and bool(filled.str.fullmatch(_ANY_NUMBER.pattern).all())

    def _marks_that_fit(self, column: str) -> list[str]:
        filled = self.cells[column][~self.missing(column)]
        return [mark for mark, pattern in _NUMBER.items() if filled.str.fullmatch(pattern).all()]

    def _holds_lists(self, column: str) -> bool:
        """Tell whether a column may hold settings such as the CPUs "0,1", which say nothing about decimal marks."""
        found = self.cells[column].unique()
        pairs = (re.fullmatch("([0-9]{1,4}),(?!0)([0-9]{1,4})", cell) for cell in found if "," in cell)
        rising = all(pair and int(pair[1]) < int(pair[2]) for pair in pairs)
        return rising and (self.delimiter != ";" or 2 * len(found) <= len(self.cells))

    def _decimal_mark(self, column: str) -> str:
        """Decide what the marks mean from the column, else the whole table, else the delimiter."""
        for line in self.preamble:
            if stated := re.match(r"\W*decimal: *(point|comma)", line):
                return "." if stated[1] == "point" else ","
        cells = self.cells[column]
        fitting = self._marks_that_fit(column)
        if not fitting:
            return max(_NUMBER, key=lambda mark: cells.str.fullmatch(_NUMBER[mark]).sum())
        marked = {mark for mark in _NUMBER if cells.str.contains(mark, regex=False).any()}
        if len(fitting) == 1 or not marked:
            return fitting[0]
        telling = {name: marks[0] for name in self.cells.columns if len(marks := self._marks_that_fit(name)) == 1}
        evidence = {mark for name, mark in telling.items() if mark == "." or not self._holds_lists(name)}
        if len(evidence) == 1:
            return evidence.pop()
        usual = "," if self.delimiter == ";" else "."
        self.reject(
            column,
            cells.str.contains("." if usual == "," else ",", regex=False),
            "is ambiguous: the mark may be decimal or may group thousands. "
            'Put the line "# decimal: point" or "# decimal: comma" above the header.',
        )
        return usual

    def _plain_numbers(self, column: str, allow_missing: bool) -> "pd.Series[str]":
        cells = self.cells[column]
        if cells.str.fullmatch("[0-9]+").all():
            return cells
        mark, missing = self._decimal_mark(column), self.missing(column)
        readable = cells.str.fullmatch(_NUMBER[mark]).to_numpy(bool)
        self.reject(column, ~(readable | (missing & allow_missing)), "is not a number. Mend it or remove the row.")
        grouping = f"[{',' if mark == '.' else '.'}]|{_SPACES}"
        return cells.str.replace(grouping, "", regex=True).str.replace(",", ".").mask(missing, "nan")

    def numbers(self, column: str, *, allow_missing: bool = False) -> NDArray[np.float64]:
        """Return a column as floats. With `allow_missing`, an empty or "n/a" cell is NaN."""
        values = np.array(self._plain_numbers(column, allow_missing).tolist(), dtype=np.float64)
        self.reject(column, np.isinf(values), "is too large. Mend it or remove the row.")
        return values

    def integers(self, column: str, factor: int = 1) -> NDArray[np.int64]:
        """Return a column times `factor`, rounded to whole numbers with halves up, losing no digit."""
        texts = self._plain_numbers(column, allow_missing=False).tolist()
        values = np.array(texts, dtype=np.float64)
        self.reject(column, ~(np.abs(values) < 9e18 / factor), "is too large. Check it and the column's unit.")
        if np.abs(values).max(initial=0) * factor < 2**50:
            return np.floor(np.round(values * factor, 3) + 0.5).astype(np.int64)
        return np.array([int((Decimal(text) * factor).to_integral_value(ROUND_HALF_UP)) for text in texts])

    def texts(self, column: str) -> "pd.Series[str]":
        """Return a column as text, without the quote that keeps a spreadsheet from running a cell."""
        return self.cells[column].str.replace(r"^'('*[=+\-@\t\r])", r"\1", regex=True).str.normalize("NFC")
