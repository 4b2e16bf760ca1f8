"""The formats of traces, and how each is told from a file's content."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.workloads.traces import scanning
from jitterlab.workloads.traces.binary import LAYOUTS

_HEX = r"(?:0x)?[0-9a-f]+"
VALGRIND_MESSAGE = re.compile(r"\s*(==|--|\*\*)(?:[\d:.]+ )?(\d+)\1")
LACKEY_RECORD = re.compile(r"(?:I | [LSM]) [0-9a-f]{8,16},\d+\s*$")


class Syntax(NamedTuple):
    """A text format: its number in the parser, the look of a record, and of the other lines that its tool prints."""

    number: int
    example: str
    record: re.Pattern[str]
    chatter: re.Pattern[str] | None = None


def _record(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*{pattern}", re.IGNORECASE)


SYNTAXES = {
    "din": Syntax(scanning.DIN, "2 10c315", _record(rf"[0-5]\s+{_HEX}(\s|$)")),
    "xdin": Syntax(scanning.XDIN, "r 1ffeffe908 8", _record(rf"[rwimcv]\s+{_HEX}\s+{_HEX}(\s|$)")),
    "lackey": Syntax(scanning.LACKEY, " L 1ffeffe908,8", _record(rf"[ilsm]\s+{_HEX},\d+\s*$"), VALGRIND_MESSAGE),
    "drmemtrace": Syntax(
        scanning.DRMEMTRACE,
        "7 1: 2765 read 8 byte(s) @ 0x7fdf64e2adc8",
        _record(r"\d+(\s+\d+)?:\s+\S+\s+(<marker|\S+\s+\d+ byte\(s\) @)"),
        re.compile(r"Output format:|<-*record#|-{20}|View tool results:|\s*\d+ : total|\s*$"),
    ),
    "pinatrace": Syntax(scanning.PINATRACE, "0x401b40: R 0x7ffd1fded688", _record(rf"{_HEX}:\s+[rw]\s+{_HEX}(\s|$)")),
}
RECORDED = "program"  # a recording of `record program`
FORMATS = (*SYNTAXES, *LAYOUTS, RECORDED)


def require_format(name: str) -> str:
    """Return the name if it is a format's."""
    if name not in FORMATS:
        raise InputError(f"{shown(name)} is not a format of traces. {suggest(name, FORMATS, 'formats')}")
    return name


def syntax_of(line: str) -> str | None:
    """Return the text format of which this line is a record."""
    return next((name for name, syntax in SYNTAXES.items() if syntax.record.match(line)), None)


def _binary_formats(start: bytes) -> list[str]:
    """Return the layouts that the first records fit. A later bad record is the reader's to report."""
    found = []
    for name, layout in LAYOUTS.items():
        records = np.frombuffer(start, layout.record, min(len(start) // layout.record.itemsize, 32))
        if len(records) and layout.valid(records).all():
            found.append(name)
    return found


def detect(path: Path, start: bytes) -> str:
    """Return the format of the file that begins with these bytes."""
    if start.startswith(files.PARQUET_MAGIC):
        return RECORDED
    lines = files.decode(start).split("\n")
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. Give a trace, such as one from `jitterlab record memory`.")
    if any(VALGRIND_MESSAGE.match(line) for line in lines[:50]) and syntax_of(lines[0]) is None:
        return "lackey"
    if b"\0" in start and (binary := _binary_formats(start)):
        return binary[0]
    if "\0" not in "".join(lines[:2]) and (text := next(filter(None, map(syntax_of, lines)), None)):
        return text
    number, line = next(((n, line) for n, line in enumerate(lines, 1) if line.strip()[:1] not in "#"), (1, lines[0]))
    raise InputError(
        f"{path}, line {number}: {shown(line, 50)} does not begin a trace in a format that can be told. "
        f"Give one of these, and name it with --format if need be: {', '.join(FORMATS)}."
    )
