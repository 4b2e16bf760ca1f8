"""Read a recording in any known format."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_frequency, parse_time_unit
from jitterlab.recordings.formats import (  # noqa: F401  (each registers its format)
    csv,
    cyclictest,
    ftrace,
    hdr,
    hwlat,
    native,
    netgauge,
    oslat,
    perf,
    quanta,
    rtla,
    steps,
    sysjitter,
    tables,
    trace_cmd,
    tracers,
)
from jitterlab.recordings.formats.columns import table_of
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.liballprof.folder import read_folder, traces_in
from jitterlab.recordings.formats.soundness import require_sound
from jitterlab.recordings.recording import Recording, with_file

Readable = files.PathLike | Recording | pd.DataFrame
Stamp = tuple[Path, tuple[tuple[str, int, int], ...]]  # a path, and the name, time and size of each of its files

_SCENARIO_TABLE = re.compile(r"^\[(machine|cluster|workload|noise|scheduler)[].]", re.MULTILINE)


class UnknownFormatError(InputError):
    """A file holds no recording. `found` says what it holds, for a caller that wanted one of a certain kind."""

    def __init__(self, message: str, found: str = "") -> None:
        super().__init__(message)
        self.found = found


def read(path: Readable, *, format: str | None = None, unit: str | None = None, threshold: object = None) -> Recording:
    """Read a recording, telling its format from its content unless `format` names it.

    The path may be a folder of liballprof traces. In place of a path it takes a DataFrame with the columns of a CSV
    recording or of step times, or a `Recording`.

    `unit` is the unit of times for which the file names none, or the rate of the clock whose ticks it counts,
    such as "2.6GHz". Events shorter than `threshold` are dropped.
    """
    if isinstance(path, Recording):
        recording = path
    elif isinstance(path, pd.DataFrame):
        reader = {"csv": csv.from_table, "steps": steps.from_table}.get(format or "", tables.from_table)
        recording = reader(table_of(path), None if unit is None else parse_time_unit(str(unit)))
        require_sound("The DataFrame", recording)
    elif isinstance(path, str | os.PathLike):
        recording = _read_file(path, format, unit)
    else:
        raise InputError(f"{shown(path)} is not a recording. Give the path of a file, a Recording or a DataFrame.")
    return recording if threshold is None else recording.above(threshold)


def read_once(
    paths: Iterable[Path], format: str | None = None, unit: str | None = None, *, wants_program: bool = False
) -> list[Recording]:
    """Read files, or return the same objects as before if none has changed, as for all the trials of a sweep."""
    return _read_stamped(tuple(map(_stamp, paths)), format, unit, wants_program)


def _stamp(path: Path) -> Stamp:
    stamps = []
    for file in [file for _, file in traces_in(path)] or [path]:
        files.require_file(file)
        status = file.stat()
        stamps.append((file.name, status.st_mtime_ns, status.st_size))
    return path, tuple(stamps)


@lru_cache(maxsize=16)
def _read_stamped(stamps: tuple[Stamp, ...], format: str | None, unit: str | None, program: bool) -> list[Recording]:
    return [_read_file(path, format, unit, wants_program=program) for path, _ in stamps]


def _read_file(path: files.PathLike, format: str | None, unit: str | None, *, wants_program: bool = False) -> Recording:
    file = replace(_with_unit(Path(path), unit), wants_program=wants_program)
    if format in (None, "liballprof") and (traces := traces_in(path)):
        return read_folder(path, traces)
    files.require_modest_expansion(path)
    try:
        with trace_cmd.as_text(file) as file:
            reader: Format = _detect(file) if format is None else Format.registry.get(format)()
            recording = reader.read(file)
    except (OverflowError, ValueError) as error:
        # Times are checked line by line. This is for the numbers of CPUs, threads and versions.
        if isinstance(error, ValueError) and "integer string conversion" not in str(error):
            raise
        raise InputError(f"{path} has a number with too many digits for its place. Mend or remove that line.") from None
    require_sound(path, recording)
    return with_file(recording, path)


def _with_unit(path: Path, unit: str | None) -> InputFile:
    if unit is None:
        return InputFile(path)
    if not str(unit).strip().casefold().endswith("hz"):
        return InputFile(path, parse_time_unit(str(unit)))
    if (hertz := parse_frequency(unit)) < 1:
        raise InputError(f"{shown(unit)} is not the rate of a clock. Give one such as 2.6GHz.")
    return InputFile(path, clock_hz=hertz)


def _detect(file: InputFile) -> Format:
    if not file.start.strip():
        raise InputError(f"{file.path} is empty. Check how it was made.")
    if file.start_bytes.startswith(b"PERFILE2"):
        raise InputError(
            f"{file.path} is a binary file of perf. Turn it into text first: "
            f"perf script --ns --show-lost-events -i {file.path} > trace.txt"
        )
    if file.path.suffix == ".toml" and _SCENARIO_TABLE.search(file.start):
        raise UnknownFormatError(
            f"{file.path} is a scenario, not a recording. Give it to run or scale. To compare two configurations, "
            "make what differs a factor of a sweep.",
            "is a scenario",
        )
    if file.start.lstrip().startswith("num_ranks"):
        raise UnknownFormatError(f"{file.path} is a GOAL schedule. Give it as: scale --program {file.path}", "is GOAL")
    Format.registry.load_installed()
    others = [reader for reader in Format.registry.classes.values() if reader not in tables.FORMATS]
    # Almost any text can pass for a table, so tables come last.
    for reader in (*sorted(others, key=lambda reader: reader.fallback), tables.AnyTable):
        candidate: Format = reader()
        if candidate.recognises(file):
            return candidate
    found = f"begins with {shown(file.start.strip().splitlines()[0], 60)}"
    raise UnknownFormatError(
        f"{file.path} {found}, and is in no known format: "
        f"{', '.join(sorted(Format.registry.classes))}. Name its format with --format. "
        "A table needs a header with a duration column, such as start_ns,duration_ns or duration_us,count.",
        found,
    )


def files_in(path: files.PathLike) -> list[Path]:
    """Return the file itself, or the visible files of a folder in order of name. A program's traces are one."""
    if not os.path.isdir(path) or traces_in(path):
        return [Path(path)]
    found = sorted(entry for entry in Path(path).iterdir() if entry.is_file() and not entry.name.startswith("."))
    if not found:
        raise InputError(f"The folder {path} holds no files. Put recordings in it.")
    # The two halves of a run of LLNL's FTQ are one recording.
    halves = {entry.name.replace("_times.dat", "_counts.dat") for entry in found if "_times.dat" in entry.name}
    return [entry for entry in found if entry.name not in halves]
