"""A recording as a table: a duration column, and optionally start, cpu, source and detour."""

from dataclasses import replace
from typing import Any, ClassVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.table import Table, simplified
from jitterlab.base.table_reader import XLSX_MAGIC, has_header, read_table, stated
from jitterlab.base.units import format_time, parse_cpu_list, parse_option_time, time_unit
from jitterlab.display.export import csv_text
from jitterlab.noise.formats.format import Format, InputFile
from jitterlab.noise.recording import Quantity, Recording

# For each role, the names that a column may have, the surest first.
_NAMES = {
    "duration": ("duration", "dur", "detour_duration", "length"),
    "start": ("start", "start_time", "starttime", "begin", "timestamp", "time", "ts"),
    "cpu": ("cpu", "core", "cpu_id", "core_id"),
    "source": ("source", "cause"),
    "detour": ("detour",),
}
_TIME_FACTS = ("span", "threshold")
_FACTS = (*_TIME_FACTS, "cpus", "quantity", "host", "not_replayable")
_ROWS_AT_ONCE = 200_000


def _name_and_unit(header: str) -> tuple[str, int | None]:
    name, _, last = simplified(header).rpartition("_")
    unit = time_unit(last)
    return (name.removesuffix("_in"), unit) if name and unit else (simplified(header), None)


def _is_header(cells: list[str]) -> bool:
    return any(_name_and_unit(cell)[0] in _NAMES["duration"] for cell in cells)


def _roles(table: Table) -> dict[str, str]:
    roles = {}
    for role, names in _NAMES.items():
        for name in names:
            found = [header for header in table.cells.columns if _name_and_unit(header)[0] == name]
            if len(found) > 1:
                raise InputError(
                    f"{table.path}: both {shown(found[0])} and {shown(found[1])} give the {role}. Keep one."
                )
            if found:
                roles[role] = found[0]
                break
    if "duration" not in roles:
        raise InputError(f"{table.path} has no duration column. Name one like duration_ns or Duration (us).")
    return roles


def _times(table: Table, column: str, default_unit: int | None) -> NDArray[np.int64]:
    unit = _name_and_unit(column)[1] or default_unit
    if unit is None:
        raise InputError(
            f"{table.path}: the column {shown(column)} has no unit. "
            f"Rename it, as in {simplified(column)}_us, or pass --unit."
        )
    times = table.integers(column, unit)
    table.reject(column, times < 0, "is negative. Mend it or remove the row.")
    return times


def _whole_numbers(table: Table, column: str) -> NDArray[np.int64]:
    numbers = table.numbers(column)
    table.reject(column, (numbers < 0) | (numbers >= 2**53) | (numbers % 1 != 0), "is not a whole number from 0 up.")
    return numbers.astype(np.int64)


def _time_zero(starts: NDArray[np.int64]) -> int:
    """Return 0 where starts count from the recording's start, or the first where they are clock readings."""
    distinct = np.unique(starts)
    usual_wait = 2 * int(np.diff(distinct).max(initial=0))
    return int(distinct[0]) if distinct[0] > max(usual_wait, 10**9 * (len(distinct) < 10)) else 0


def _fact_columns(table: Table) -> dict[str, str]:
    """Return the columns that state a fact of the whole recording, with one value for all rows."""
    columns = {}
    for header in table.cells.columns:
        name, unit = _name_and_unit(header)
        name = {"watched_cpus": "cpus", "cpus": ""}.get(name, name)  # a column "cpus" is more likely a count
        if name in _FACTS and bool(unit) == (name in _TIME_FACTS):
            cells = table.cells[header]
            values = cells[cells != ""].unique()
            if name == "quantity" and len(values) > 1 and set(values) <= set(get_args(Quantity)):
                table.reject(header, (cells != "") & (cells != values[0]), "is a second quantity. Split the file.")
            if len(values) == 1 and (name != "quantity" or values[0] in get_args(Quantity)):
                columns[name] = header
    return columns


def _stated_fields(table: Table, columns: dict[str, str]) -> dict[str, Any]:
    """Return what lines above the header, or else columns, say of the recording."""
    fields: dict[str, Any] = {}
    for key in _FACTS:
        text = stated(table, key)
        if not text and key in columns:
            filled = replace(table, cells=table.cells[table.cells[columns[key]] != ""].head(100))
            text = (
                f"{_times(filled, columns[key], None)[0]}ns"
                if key in _TIME_FACTS
                else filled.texts(columns[key]).iloc[0]
            )
        if not text:
            continue
        if key in _TIME_FACTS:
            fields[f"{key}_ns"] = int(parse_option_time(f"{table.path}, # {key}", text))
        elif key == "cpus":
            fields[key] = parse_cpu_list(",".join(text.replace(",", " ").split()))
        elif key == "not_replayable":
            fields["details"] = {key: text}
        else:
            fields[key] = text
    return fields


def write(recording: Recording, out: files.PathLike) -> tuple[int, list[str]]:
    """Write the main table, and return its rows and warnings. Facts go in columns, so the header is the first line."""
    name, table = next(iter(recording.tables.items()), ("events", pd.DataFrame({"duration_ns": []})))
    silent_cpus = "cpu" in table and table["cpu"].nunique() < len(recording.cpus)
    facts = {
        "span_ns": recording.span_ns,
        "threshold_ns": recording.threshold_ns,
        "watched_cpus": " ".join(map(str, recording.cpus)) if silent_cpus else None,
        "quantity": None if recording.quantity == "stolen" else recording.quantity,
        "not_replayable": recording.details.get("not_replayable"),
    }
    facts = {key: value for key, value in facts.items() if value is not None and key not in table}
    with files.atomic_path(out) as partial, open(partial, "w", encoding="utf-8", errors="backslashreplace") as stream:
        if table.empty:
            for key, value in facts.items():
                name_only = key.removesuffix("_ns").removeprefix("watched_")
                stream.write(f"# {name_only}: {value}{'ns' * key.endswith('_ns')}\n")
        for first in range(0, len(table) or 1, _ROWS_AT_ONCE):
            rows = table.iloc[first : first + _ROWS_AT_ONCE]
            text = csv_text(rows.assign(**facts) if len(rows) else rows)
            stream.write(text.partition("\n")[2] if first else text)
    if name != "events":
        return len(table), [f"{out} holds the {name} table, which jitterlab reads back only from Parquet."]
    dropped = "totals" in recording.tables or any(recording.lost.values())
    return len(table), [f"{out} lacks the totals and the counts of lost events. Parquet keeps them."] * dropped


@register("csv")
class Csv(Format):
    """CSV or xlsx. Lines above the header may state the span, threshold, cpus, quantity and host."""

    fallback: ClassVar[bool] = True

    def recognises(self, file: InputFile) -> bool:
        return file.start_bytes.startswith(XLSX_MAGIC) or has_header(file.start, _is_header)

    def read(self, file: InputFile) -> Recording:
        return _recording(read_table(file.path, _is_header), file.unit_ns, str(file.path))


def from_frame(frame: pd.DataFrame, unit_ns: int | None) -> Recording:
    """Read a DataFrame as a file with its columns would be. Timedeltas and datetimes need no unit."""
    frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"The DataFrame has several columns called {shown(repeated[0])}. Keep one.")
    cells = {}
    for label, values in frame.items():
        name, missing = str(label), values.isna()
        if values.dtype.kind in "mM":
            name, values = f"{_name_and_unit(name)[0]}_ns", values.dt.as_unit("ns").astype("int64")
        cells[name] = values.astype("string[pyarrow]").mask(missing, "")
    return _recording(Table("The DataFrame", pd.DataFrame(cells), preamble=["decimal: point"]), unit_ns)


def _recording(table: Table, unit_ns: int | None, path: str | None = None) -> Recording:
    roles, facts, notes = _roles(table), _fact_columns(table), []
    fields = _stated_fields(table, facts)
    if table.cells.empty and "span_ns" not in fields:
        raise InputError(f"{table.path} has a header and no rows. Check how it was exported.")
    events = pd.DataFrame({"duration_ns": _times(table, roles["duration"], unit_ns)})
    table.reject(roles["duration"], events["duration_ns"] > MAX_TIME_NS, "is too long. Check the column's unit.")
    for role in ("cpu", "detour"):
        if role in roles:
            events[role] = _whole_numbers(table, roles[role])
    if "source" in roles and (table.cells[roles["source"]] != "").any():
        events["source"] = table.texts(roles["source"]).replace("", "unattributed").to_numpy(object)
    if "start" in roles:
        starts = _times(table, roles["start"], unit_ns)
        clock_readings = len(starts) and starts.max() > fields.get("span_ns", -1)
        events["start_ns"] = starts - (_time_zero(starts) if clock_readings else 0)
        if "span_ns" not in fields:
            fields["span_ns"] = int((events["start_ns"] + events["duration_ns"]).max())
            notes.append(
                f"{table.path} does not say how long it was recorded, so it is taken to end with its last "
                f'event, after {format_time(fields["span_ns"])}. A line such as "# span: 10s" '
                "above the header sets that."
            )
    if ignored := [header for header in table.cells.columns if header not in (roles | facts).values()]:
        notes.append(f"{table.path}: these columns were not used: {', '.join(map(shown, ignored))}.")
    return Recording(format="csv", events=events, lost=table.skipped, notes=tuple(notes), path=path, **fields)
