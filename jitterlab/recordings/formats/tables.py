"""A table whose format the user did not name: its columns tell whether it holds noise or a program's steps."""

from jitterlab.base.table import Table, simplified
from jitterlab.base.table_reader import read_table
from jitterlab.recordings.formats import csv, steps
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.recording import Recording

FORMATS = (csv.Csv, steps.Steps)
_OF_NOISE = frozenset({"cpu", "core", "source", "cause", "detour"})


class AnyTable(Format):
    """Reads a table once, as a workbook is slow to open, and then picks its reader."""

    def recognises(self, file: InputFile) -> bool:
        return any(reader().recognises(file) for reader in FORMATS)

    def read(self, file: InputFile) -> Recording:
        table = read_table(file.path, lambda cells: csv.is_header(cells) or steps.is_header(cells))
        return from_table(table, file.unit_ns, str(file.path), wants_program=file.wants_program)


def from_table(table: Table, unit_ns: int | None, path: str | None = None, *, wants_program: bool = False) -> Recording:
    """Read step times where a program is wanted, or where there are a step and a rank and no column of detours."""
    headers = list(table.cells.columns)
    may_be_noise = csv.is_header(headers) and not _OF_NOISE.isdisjoint(map(simplified, headers))
    holds_steps = wants_program or (steps.is_header(headers) and not may_be_noise)
    return (steps if holds_steps else csv).from_table(table, unit_ns, path)  # type: ignore[no-any-return]
