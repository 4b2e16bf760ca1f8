"""What the readers of tools' text share: numbered lines, errors that name them, and the tables of a recording."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_TIME_NS, require_memory
from jitterlab.base.progress import progress
from jitterlab.base.units import counted, format_time
from jitterlab.recordings.formats.format import InputFile
from jitterlab.recordings.recording import Recording

Bucket = tuple[int, int, int | None, int]  # cpu, low_ns, high_ns, count

_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|c)")
# What CI services and container engines put before each line of a log.
LOG_STAMP = re.compile(
    r"^(?:\[?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)\]?(?: \d\d[OE]| std(?:out|err) F)?"
    r"|\[?(?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d(?:\.\d+)?\]?)(?: |(?=\r?$))",
    re.MULTILINE,
)
_NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]*)?")


def plain(text: str) -> str:
    """Return text without a terminal's colour and cursor codes or a log's time stamps, and with ordinary spaces."""
    return LOG_STAMP.sub("", _ESCAPE.sub("", text) if "\x1b" in text else text).replace("\u00a0", " ")


def starts_a_line(pattern: str, file: InputFile) -> bool:
    """Tell whether a line near the top of the file begins with the pattern."""
    return re.search(rf"^[ \t]*(?:{pattern})", plain(file.start), re.MULTILINE) is not None


def unfinished_note(file: InputFile) -> str:
    return f"{file.path} does not end with a newline, so it may have been cut short."


class Text:
    """A tool's output. Iterating gives the stripped lines that are not blank; errors name the current one."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.line, self.line_number = "", 0
        self.unfinished = False  # whether the current line is the last and lacks its newline
        self._width = self._width_above = 0
        self.lost: Counter[str] = Counter()
        self.notes: list[str] = []
        self.details: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        path, done = self.file.content, 0
        with (
            files.open_text(path) as stream,
            progress(f"Reading {self.file.path.name}", path.stat().st_size) as advance,
        ):
            for self.line_number, raw in enumerate(files.lines(stream, path), 1):
                done += len(raw)
                if not self.line_number % 2**16:
                    advance(done)
                if line := plain(raw).rstrip():
                    self._width, self._width_above = len(line), self._width
                    self.line, self.unfinished = line.lstrip(), not raw.endswith("\n")
                    yield self.line

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file.path}, line {self.line_number}: {shown(self.line)} {problem}")

    def reject(self, expected: str) -> None:
        """Count the current line if it was cut, and otherwise raise an error that says what it should be."""
        if not self.unfinished:
            raise self.error(f"is not {expected}. Mend or remove it.")
        self.lost["cut last lines"] = 1

    def cut(self) -> bool:
        """Tell whether the current line may lack its last digits, and if so count it as left out.

        Pasted text often lacks its last newline, so a line that is as wide as the one above is kept.
        """
        if cut := self.unfinished and self._width < self._width_above:
            self.lost["cut last lines"] = 1
        return cut

    def scaled(self, word: str, factor: int = 1) -> int:
        """Return a number of the current line times `factor`, to the nearest whole number."""
        if word.isascii() and word.isdigit() and len(word) < 20:
            value = int(word) * factor
        elif _NUMBER.fullmatch(word):
            value = int((Decimal(word) * factor).to_integral_value(ROUND_HALF_UP))
        else:
            raise self.error(f"has {shown(word)} in the place of a number from 0 up. Mend or remove it.")
        if value > 4 * MAX_TIME_NS:
            raise self.error(f"has the number {word}, which is too large. Mend it, or check the unit.")
        return value

    def recording(self, format: str, **fields: Any) -> Recording:
        """Return a recording with the losses, notes and details so far, and a note on its overflows."""
        if self.unfinished and not self.lost["cut last lines"]:
            self.notes.append(unfinished_note(self.file))
        notes = (*dict.fromkeys(self.notes), *overflow_notes(self.file, fields.get("histogram")))
        fields["details"] = self.details | fields.get("details", {})
        return Recording(format=format, lost=dict(+self.lost), notes=notes, path=str(self.file.path), **fields)

    def unit(self, tool: str) -> int:
        """Return the unit that the user named, or else microseconds, with a note that this is the tool's default."""
        if self.file.unit_ns is None:
            self.notes.append(
                f"{self.file.path} names no unit, so its times were read as microseconds, {tool}'s default. "
                "For nanoseconds, pass --unit ns."
            )
        return self.file.unit_ns or 1000

    def json(self) -> Any:
        content = files.read_bytes(self.file.path)
        require_memory(10 * len(content), f"Reading {self.file.path}", "Record for less time.")
        try:
            return json.loads(plain(files.decode(content)))
        except json.JSONDecodeError as error:
            place = f"{self.file.path}, line {error.lineno}"
            raise InputError(f"{place}: the JSON is cut short or damaged ({error.msg}). Copy it again.") from None
        except RecursionError:
            raise InputError(f"{self.file.path} is nested too deeply for a tool's report. Record again.") from None


def histogram_table(buckets: Iterable[Bucket]) -> pd.DataFrame:
    """Return the occupied buckets, in order."""
    rows = sorted((bucket for bucket in buckets if bucket[3]), key=lambda bucket: bucket[:2])
    types = {"cpu": "int64", "low_ns": "int64", "high_ns": "Int64", "count": "int64"}
    return pd.DataFrame(
        {name: pd.Series([row[at] for row in rows], dtype=dtype) for at, (name, dtype) in enumerate(types.items())}
    )


def totals_table(cpus: Sequence[int], columns: Mapping[str, Sequence[int | None] | None]) -> pd.DataFrame:
    """Return a row for each CPU, with the columns in which something is known."""
    known = {
        name: pd.array(list(values), dtype="Int64")
        for name, values in columns.items()
        if values is not None and any(value is not None for value in values)
    }
    return pd.DataFrame({"cpu": pd.Series(list(cpus), dtype="int64")} | known).sort_values("cpu", ignore_index=True)


def overflow_notes(file: InputFile, histogram: pd.DataFrame | None) -> list[str]:
    if histogram is None or (overflows := histogram[histogram["high_ns"].isna()]).empty:
        return []
    return [
        f"{file.path}: {int(overflows['count'].sum()):,} of {counted(int(histogram['count'].sum()), 'sample')} "
        f"overflowed the histogram. They count, but of their lengths it tells only that they are at least "
        f"{format_time(overflows['low_ns'].min())}."
    ]
