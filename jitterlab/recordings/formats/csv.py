"""A recording as a table: a row for each event, or for each bucket of a histogram."""

import math
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.table import Table, simplified
from jitterlab.base.table_reader import XLSX_MAGIC, has_header, read_table, stated
from jitterlab.base.units import format_time, parse_cpu_list, parse_option_time
from jitterlab.display.export import csv_text
from jitterlab.recordings.completeness import missing_from
from jitterlab.recordings.formats.columns import name_and_unit, whole_numbers
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import histogram_table, totals_table
from jitterlab.recordings.recording import Quantity, Recording

_LATENESS = ("latency", "lateness", "wakeup_latency")
# For each role, the names that a column may have, the surest first.
_NAMES = {
    "duration": ("duration", "dur", "detour_duration", "length", *_LATENESS),
    "start": ("start", "start_time", "starttime", "begin", "timestamp", "time", "ts"),
    "cpu": ("cpu", "core", "cpu_id", "core_id"),
    "source": ("source", "cause"),
    "detour": ("detour",),
    "count": ("count", "counts", "occurrences", "frequency", "samples"),
    "value": ("value", "bucket"),
    "low": ("low", "lower", "from", "bucket_start"),
    "high": ("high", "upper", "to", "bucket_end"),
    "le": ("le",),
    "watched": ("watched",),
    "interval": ("interval",),
}
_BUCKET_ROLES = ("count", "value", "low", "high", "le")
_DETAILS = ("not_replayable", "incomplete", "node_cpus")
_TIME_FACTS = ("span", "threshold")
_FACTS = (*_TIME_FACTS, "cpus", "quantity", "host", *_DETAILS)
_FEWEST_FOR_A_SPAN = 10  # to end with the last of n events overstates their rate by about 1/n
_ROWS_AT_ONCE = 200_000


def is_header(cells: list[str]) -> bool:
    """Tell whether a row names the columns of events or of a histogram."""
    names = {name_and_unit(cell)[0] for cell in cells}
    has = {role for role in _NAMES if names.intersection(_NAMES[role])}
    return "duration" in has or ("count" in has and not has.isdisjoint(_BUCKET_ROLES[1:]))


def _roles(table: Table) -> dict[str, str]:
    roles = {}
    for role, names in _NAMES.items():
        for name in names:
            found = [header for header in table.cells.columns if name_and_unit(header)[0] == name]
            if len(found) > 1:
                raise InputError(
                    f"{table.path}: both {shown(found[0])} and {shown(found[1])} give the {role}. Keep one."
                )
            if found:
                roles[role] = found[0]
                break
    for role in ("watched", "interval"):
        if role in roles and not (name_and_unit(roles[role])[1] and _one_for_each_cpu(table, roles, role)):
            del roles[role]
    if not _is_histogram(table, roles):
        roles = {role: header for role, header in roles.items() if role not in _BUCKET_ROLES}
    if "duration" not in roles and "count" not in roles:
        raise InputError(f"{table.path} has no duration column. Name one like duration_ns or Duration (us).")
    return roles


def _one_for_each_cpu(table: Table, roles: dict[str, str], role: str) -> bool:
    rows = table.cells[[roles[name] for name in ("cpu", role) if name in roles]].drop_duplicates()
    return len(rows) == (rows[roles["cpu"]].nunique() if "cpu" in roles else 1) and not table.missing(roles[role]).any()


def _is_histogram(table: Table, roles: dict[str, str]) -> bool:
    """Tell rows of buckets from rows of events that have a running number, or a CPU's frequency."""
    if "count" not in roles or "start" in roles or roles.keys().isdisjoint(("duration", *_BUCKET_ROLES[1:])):
        return False
    if "duration" not in roles:
        return True
    vague = simplified(roles["count"]) in ("frequency", "samples")
    if vague and not table.is_numeric(roles["count"]):
        return False
    counts, keys = (
        table.numbers(roles["count"]),
        [roles[role] for role in ("duration", "cpu", "source") if role in roles],
    )
    repeats = table.cells.duplicated(keys).any()
    if vague and repeats:
        return False
    running = len(counts) > 2 and counts[0] <= 1 and (np.diff(counts) == 1).all()
    return not running or (not repeats and bool((np.diff(table.numbers(roles["duration"])) > 0).all()))


def _times(table: Table, column: str, default_unit: int | None) -> NDArray[np.int64]:
    unit = name_and_unit(column)[1] or default_unit
    if unit is None:
        raise InputError(
            f"{table.path}: the column {shown(column)} has no unit. "
            f"Rename it, as in {simplified(column)}_us, or pass --unit."
        )
    times = table.integers(column, unit)
    table.reject(column, times < 0, "is negative. Mend it or remove the row.")
    return times


def _time_zero(starts: NDArray[np.int64]) -> int:
    """Return 0 where starts count from the recording's start, or the first where they are clock readings."""
    distinct = np.unique(starts)
    usual_wait = 2 * int(np.diff(distinct).max(initial=0))
    return int(distinct[0]) if distinct[0] > max(usual_wait, 10**9 * (len(distinct) < 10)) else 0


def _fact_columns(table: Table) -> dict[str, str]:
    """Return the columns that state a fact of the whole recording, with one value for all rows."""
    columns = {}
    for header in table.cells.columns:
        name, unit = name_and_unit(header)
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
        elif key in _DETAILS:
            fields.setdefault("details", {})[key] = int(text) if key == "node_cpus" and text.isdecimal() else text
        else:
            fields[key] = text
    return fields


def write(recording: Recording, out: files.PathLike) -> tuple[int, list[str]]:
    """Write the main table, and return its rows and warnings. Facts go in columns, so the header is the first line."""
    name, table = next(iter(recording.tables.items()), ("events", pd.DataFrame({"duration_ns": []})))
    silent_cpus = "cpu" in table and table["cpu"].nunique() < len(recording.cpus)
    missing = missing_from(recording)
    facts = {
        "span_ns": recording.span_ns,
        "threshold_ns": recording.threshold_ns,
        "watched_cpus": " ".join(map(str, recording.cpus)) if silent_cpus else None,
        "quantity": None if recording.quantity == "stolen" else recording.quantity,
        "not_replayable": recording.details.get("not_replayable"),
        "incomplete": "yes" if missing.longest or missing.events else None,
        "node_cpus": recording.details.get("node_cpus"),
    }
    if recording.totals is not None and name != "totals":
        by_cpu = recording.totals.set_index("cpu").rename(columns={"span_ns": "watched_ns"})
        table = table.join(by_cpu.filter(["watched_ns", "interval_ns"]).dropna(axis=1), on="cpu")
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
    if name not in ("events", "histogram"):
        return len(table), [f"{out} holds the {name} table, which jitterlab reads back only from Parquet."]
    dropped = "totals" in recording.tables or any(recording.lost.values())
    return len(table), [f"{out} lacks the totals and the counts of lost events. Parquet keeps them."] * dropped


@register("csv")
class Csv(Format):
    """CSV or xlsx. Lines above the header may state the span, threshold, cpus, quantity and host."""

    def recognises(self, file: InputFile) -> bool:
        return file.start_bytes.startswith(XLSX_MAGIC) or has_header(file.start, is_header)

    def read(self, file: InputFile) -> Recording:
        return from_table(read_table(file.path, is_header), file.unit_ns, str(file.path))


def from_table(table: Table, unit_ns: int | None, path: str | None = None) -> Recording:
    """Return the events or the histogram in a table."""
    roles, facts, notes = _roles(table), _fact_columns(table), list[str]()
    fields = _stated_fields(table, facts)
    if table.cells.empty and "span_ns" not in fields:
        raise InputError(f"{table.path} has a header and no rows. Check how it was exported.")
    if name_and_unit(roles.get("duration", ""))[0] in _LATENESS:
        fields.setdefault("quantity", "wakeup")
    cpus = whole_numbers(table, roles["cpu"]) if "cpu" in roles else np.zeros(len(table.cells), np.int64)
    if "count" in roles:
        roles = {role: header for role, header in roles.items() if role not in ("source", "detour")}
        fields["histogram"] = _histogram(table, roles, cpus, unit_ns, notes)
    else:
        fields["events"] = _events(table, roles, unit_ns, fields, notes).assign(cpu=cpus)
    by_cpu = {}
    for role, name in (("watched", "span_ns"), ("interval", "interval_ns")):
        if role in roles and (times := _times(table, roles[role], None)).all():
            by_cpu[name] = dict(zip(cpus.tolist(), times.tolist(), strict=True))
    if by_cpu:
        listed = np.unique(cpus).tolist()
        fields["totals"] = totals_table(listed, {name: [*map(own.get, listed)] for name, own in by_cpu.items()})
    if ignored := [header for header in table.cells.columns if header not in (roles | facts).values()]:
        notes.append(f"{table.path}: these columns were not used: {', '.join(map(shown, ignored))}.")
    return Recording(format="csv", lost=table.skipped, notes=tuple(notes), path=path, **fields)


def _events(
    table: Table, roles: dict[str, str], unit_ns: int | None, fields: dict[str, Any], notes: list[str]
) -> pd.DataFrame:
    events = pd.DataFrame({"duration_ns": _times(table, roles["duration"], unit_ns)})
    table.reject(roles["duration"], events["duration_ns"] > MAX_TIME_NS, "is too long. Check the column's unit.")
    if "detour" in roles:
        events["detour"] = whole_numbers(table, roles["detour"])
    if "source" in roles and (table.cells[roles["source"]] != "").any():
        events["source"] = table.texts(roles["source"]).replace("", "unattributed").to_numpy(object)
    if "start" in roles:
        starts = _times(table, roles["start"], unit_ns)
        clock_readings = len(starts) and starts.max() > fields.get("span_ns", -1)
        events["start_ns"] = starts - (_time_zero(starts) if clock_readings else 0)
        if "span_ns" not in fields and len(events) < _FEWEST_FOR_A_SPAN:
            notes.append(
                f"{table.path} does not say how long it was recorded, and has too few events to tell, so its rates "
                'are unknown. A line such as "# span: 10s" above the header sets that.'
            )
        elif "span_ns" not in fields:
            fields["span_ns"] = int((events["start_ns"] + events["duration_ns"]).max())
            notes.append(
                f"{table.path} does not say how long it was recorded, so it is taken to end with its last "
                f'event, after {format_time(fields["span_ns"])}. A line such as "# span: 10s" '
                "above the header sets that."
            )
    return events


def _histogram(
    table: Table, roles: dict[str, str], cpus: NDArray[np.int64], unit_ns: int | None, notes: list[str]
) -> pd.DataFrame:
    """Return the buckets of a table that gives their lower edges, their upper edges or both."""

    def edges(role: str) -> "pd.Series[int]":
        """An upper edge that is blank or infinite marks the overflows."""
        column, times = roles[role], pd.Series(pd.NA, range(len(cpus)), "Int64")
        endless = table.cells[column].str.fullmatch(r"(?i)|\+?inf(inity)?").to_numpy(bool) & (role in ("high", "le"))
        times[~endless] = _times(replace(table, cells=table.cells[~endless]), column, unit_ns)
        return times

    rows = pd.DataFrame({"cpu": cpus, "count": whole_numbers(table, roles["count"])})
    if {"low", "high"} <= roles.keys():
        return _between(rows.assign(low_ns=edges("low"), high_ns=edges("high")))
    role = next(role for role in ("duration", "value", "low", "high", "le") if role in roles)
    if role in ("high", "le"):
        rows = _up_to(rows.assign(high_ns=edges(role)), cumulative=role == "le")
        table.reject(roles["count"], rows["count"] < 0, "is less than the count of a lower bucket, which it includes.")
        return _between(rows)
    lows = edges(role)
    width = _width_of(lows.tolist(), name_and_unit(roles[role])[1] or unit_ns or 1)
    notes.append(
        f"{table.path}: each row was read as a bucket that begins at its value and is {format_time(width)} wide."
    )
    return _between(rows.assign(low_ns=lows, high_ns=lows + width))


def _between(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a recording's histogram from rows that have both edges. Equal edges stand for one exact length."""
    rows = rows.assign(high_ns=rows["high_ns"] + (rows["high_ns"] == rows["low_ns"]).fillna(False))
    counts = rows.groupby(["cpu", "low_ns", "high_ns"], dropna=False)["count"].sum().reset_index()
    return histogram_table(counts.itertuples(index=False, name=None))


def _up_to(rows: pd.DataFrame, *, cumulative: bool) -> pd.DataFrame:
    """Begin each bucket where the one below ends. A cumulative count includes the buckets below."""
    below = rows.sort_values("high_ns", kind="stable").groupby("cpu")[["high_ns", "count"]].shift(fill_value=0)
    return rows.assign(low_ns=below["high_ns"].fillna(0), count=rows["count"] - cumulative * below["count"])


def _width_of(lows: list[int], unit_ns: int) -> int:
    """Return the step between lower edges if two rows adjoin, and otherwise the precision that they are written to."""
    step, distinct = math.gcd(*lows), set(lows)
    return step if step and any(low + step in distinct for low in distinct) else math.gcd(step, unit_ns)
