"""The one reader of tables: CSV however it was saved, xlsx and Parquet."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_COLUMNS, MAX_LINE_LENGTH, MAX_TEXT_BYTES, require_memory
from jitterlab.base.table import Table, is_number
from jitterlab.base.units import time_unit

Row = tuple[int, list[str]]  # a line number and its cells
HeaderTest = Callable[[list[str]], bool]

XLSX_MAGIC = b"PK\x03\x04"
_NO_DELIMITER = "\x1f"
_DELIMITERS = ("\t", ";", ",", "|", " ", _NO_DELIMITER)
_SAMPLE_ROWS = 200
_ROWS_AT_ONCE = 100_000
_BYTES_A_CELL = 80


def read_table(path: files.PathLike, is_header: HeaderTest | None = None) -> Table:
    """Read a table, telling its format from its content.

    `is_header` recognises the row of column names, which helps to tell it from titles above it.
    """
    content = files.read_bytes(path)
    if content.startswith(files.PARQUET_MAGIC):
        return _from_parquet(str(path), content)
    if content.startswith(XLSX_MAGIC):
        return _from_workbook(str(path), content, is_header)
    text = files.decode(content)
    if "\0" in text[:4]:
        raise InputError(f"{path} is not text, or is UTF-16 with no byte-order mark. Save it as CSV in UTF-8.")
    _require_short_lines(path, text)
    text = _row_names_heading(text[: 2**17]) + text
    delimiter = max(_DELIMITERS, key=lambda candidate: _fitness(text[: 2**17], candidate, is_header))
    require_memory(
        5 * len(text) + 45 * (text.count(delimiter) + text.count("\n")), f"Reading {path}", "Keep fewer rows."
    )
    rows = _text_rows(str(path), text, delimiter)
    last_line = 0 if text.endswith("\n") else text.count("\n") + 1
    return _assemble(str(path), rows, is_header, delimiter, unfinished_line=last_line)


def _row_names_heading(start: str) -> str:
    """Return the empty heading that R's write.table leaves out above its row names, or nothing for any other table."""
    for delimiter in _DELIMITERS:
        with suppress(InputError, ValueError):
            header, *rows = (cells for _, cells in islice(_text_rows("", start, delimiter), _SAMPLE_ROWS) if cells)
            names = [cells[0] for cells in rows if len(cells) == len(header) + 1 and cells[-1]]
            # A decimal comma or a unit after a number also adds a cell, so the names must be quoted or count up.
            quoted = all(line.startswith('"') for line in start.split("\n", len(rows) + 1)[: len(rows) + 1])
            counting = delimiter != "," and names == [str(number + 1) for number in range(len(rows))]
            if len(set(names)) == len(rows) > 1 and (quoted or (counting and len(header) > 1)):
                return f'""{delimiter}'
    return ""


def _require_short_lines(path: files.PathLike, text: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        if not (start := text.rfind("\n", start, start + MAX_LINE_LENGTH) + 1):
            raise files.line_too_long(path)


def has_header(text: str, is_header: HeaderTest) -> bool:
    """Tell whether the start of a file holds such a row of column names, under any delimiter."""
    return any(_fitness(text, delimiter, is_header)[0] for delimiter in _DELIMITERS)


def _text_rows(path: str, text: str, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text)
    if delimiter == " ":
        lines = (" ".join(line.split()).replace("# ", "#", line.startswith("#")) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    line = 1
    try:
        for cells in reader:
            if reader.line_num - line > 20:
                raise csv.Error("a quote is opened and not closed")
            if len(cells) > MAX_COLUMNS:
                raise csv.Error(f"it has more than the limit of {MAX_COLUMNS:,} cells")
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: this is not a row of a table ({error}). Mend it.") from None


def _width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def _find_header(sample: list[Row], is_header: HeaderTest | None) -> int | None:
    """Return the position of the fullest row of words that leads into numbers."""
    numeric = [any(map(is_number, cells)) for _, cells in sample]
    candidates = [
        position
        for position, (_, cells) in enumerate(sample)
        if not numeric[position] and not _is_units_row(cells) and (is_header is None or is_header(cells))
    ]
    leading = [position for position in candidates if any(numeric[position + 1 : position + 3])]
    if not leading:
        return candidates[0] if candidates else None
    fullest = max(sum(map(bool, sample[position][1])) for position in leading)
    best = [position for position in leading if sum(map(bool, sample[position][1])) == fullest]
    first_data = numeric.index(True, best[0])
    return max(position for position in best if position < first_data)


def _is_units_row(cells: list[str]) -> bool:
    words = [cell.strip("()[] ") for cell in cells if cell]
    bracketed = all(cell[0] in "([" for cell in cells if cell)
    return bool(words) and (bracketed or all(time_unit(word) or word in "-#%" for word in words))


def _fitness(text: str, delimiter: str, is_header: HeaderTest | None) -> tuple[bool, bool, bool, int]:
    """Score a delimiter: it must give a header, rows of the same width, and then the more columns the better."""
    try:
        sample = [row for row in islice(_text_rows("", text, delimiter), _SAMPLE_ROWS) if any(row[1])]
    except InputError:
        return False, False, False, 0
    position = _find_header(sample, is_header)
    if position is None:
        return False, False, False, 0
    header = _names(sample[position][1])
    below = [cells for _, cells in sample[position + 1 :]]
    regular = sum(_width(cells) <= len(header) <= len(cells) for cells in below) >= len(below) / 2
    return (True, regular, len(header) > 1 and delimiter != " ", len(header) if below or delimiter != " " else 0)


def _names(header: list[str]) -> list[str]:
    """Return the column names. NumPy writes them as a comment."""
    return [header[0].lstrip("# "), *header[1 : _width(header)]]


def _assemble(
    path: str, rows: Iterator[Row], is_header: HeaderTest | None, delimiter: str, unfinished_line: int = 0
) -> Table:
    filled = (row for row in rows if any(row[1]))
    sample = list(islice(filled, _SAMPLE_ROWS))
    position = _find_header(sample, is_header)
    if position is None:
        found = f"begins with {shown(delimiter.join(sample[0][1]))}" if sample else "is empty"
        raise InputError(f"{path} {found}, and has no row of column names that fits. Add a header row.")
    header, body = sample[position][1], sample[position + 1 :]
    names = _names(header)
    if body and _is_units_row(body[0][1]):
        unit_cells = [cell.strip("()[] ") for cell in body.pop(0)[1]] + [""] * len(names)
        names = [f"{name} ({unit})" if time_unit(unit) else name for name, unit in zip(names, unit_cells, strict=False)]
    names = [name or f"column {number}" for number, name in enumerate(names, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{path}, line {sample[position][0]}: {count} columns are called {shown(name)}. Rename one."
            )

    skipped: Counter[str] = Counter()

    def data_rows() -> Iterator[Row]:
        for part in (body, filled):
            for line, cells in part:
                if cells == header:
                    skipped["repeated headers"] += 1
                elif len(cells) == len(names) and (len(names) > 1 or not cells[0].startswith(("# ", "```"))):
                    yield line, cells
                elif cells[0].startswith(("#", "```")):
                    continue
                elif _width(cells) <= len(names) < len(cells):
                    yield line, cells[: len(names)]
                elif line == unfinished_line and len(cells) < len(names):
                    skipped["cut last lines"] += 1
                else:
                    raise InputError(
                        f"{path}, line {line}: {shown(delimiter.join(cells))} has {len(cells)} cells "
                        f"under {len(names)} column names. Mend or remove the line."
                    )

    cells = _frame(data_rows(), names)
    preamble = [" ".join(filter(None, row)) for _, row in sample[:position]]
    return Table(path, cells, delimiter, preamble, dict(skipped))


def _frame(rows: Iterator[Row], names: list[str]) -> pd.DataFrame:
    pieces: list[pd.DataFrame] = []
    while (piece := list(islice(rows, _ROWS_AT_ONCE))) or not pieces:
        lines = [line for line, _ in piece]
        pieces.append(pd.DataFrame([cells for _, cells in piece], lines, names, dtype="string[pyarrow]"))
    return pd.concat(pieces)


def _cell_text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _from_parquet(path: str, content: bytes) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content), page_checksum_verification=True)
        if "content" in file.schema.names and b"jitterlab.recording" in (file.metadata.metadata or {}):
            raise InputError(f"{path} holds recorded instructions, and no table. To see them: jitterlab inspect {path}")
        require_memory(_BYTES_A_CELL * file.metadata.num_rows * file.metadata.num_columns, path, "Keep fewer rows.")
        stored = file.read()
        columns = {name: list(map(_cell_text, stored[name].to_pylist())) for name in stored.column_names}
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    cells = pd.DataFrame(columns, range(1, stored.num_rows + 1), dtype="string[pyarrow]")
    return Table(path, cells, preamble=["decimal: point"])


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # a stated size can be too small, which hides rows, or that of the whole grid
    for line, row in enumerate(sheet.values, 1):
        if row:
            cells = list(map(_cell_text, row))
            yield line, cells[: _width(cells)]


def _from_workbook(path: str, content: bytes, is_header: HeaderTest | None) -> Table:
    """Read the first sheet that has a fitting header."""
    import zipfile

    import openpyxl

    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_TEXT_BYTES >> 30} GiB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: list(_sheet_rows(sheet)) for sheet in book.worksheets}
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(f"{path} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from None
    fitting = [
        title
        for title, rows in sheets.items()
        if _find_header([row for row in rows[:_SAMPLE_ROWS] if any(row[1])], is_header) is not None
    ]
    rows = sheets[fitting[0]] if fitting else next(iter(sheets.values()), [])
    width = max((len(cells) for _, cells in rows), default=0)
    table = _assemble(path, ((line, cells + [""] * (width - len(cells))) for line, cells in rows), is_header, ",")
    if len(fitting) > 1:
        table.skipped["further sheets"] = len(fitting) - 1
    return table


def stated(table: Table, key: str) -> str | None:
    """Return the value of a line such as "# span: 10s" above the header."""
    for line in table.preamble:
        if match := re.fullmatch(rf"#\s*{key}\s*[:=]\s*(.*)", line, re.IGNORECASE):
            return match[1].strip()
    return None
