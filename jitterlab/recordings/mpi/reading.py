"""Read a program from whatever holds one."""

import os
import re
from pathlib import Path

import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_time_unit
from jitterlab.recordings.formats import steps
from jitterlab.recordings.formats.columns import table_of
from jitterlab.recordings.formats.liballprof.folder import traces_in
from jitterlab.recordings.formats.reading import Readable, UnknownFormatError, read_once
from jitterlab.recordings.recording import Recording

_GOAL_START = re.compile(r"(?:\s|//[^\n]*+|/\*(?>.*?\*/))*+num_ranks\b", re.DOTALL)
_PROGRAMS = (
    "Give a recording of record mpi or record sync, a GOAL schedule, a folder of liballprof traces, or a table with "
    "the columns step, rank and a duration."
)


def is_goal(path: files.PathLike) -> bool:
    """Tell whether a file is a GOAL schedule, or is named as one, so that GOAL's parser should say what is wrong."""
    if not os.path.isfile(path):
        return False
    if Path(path).suffix.lower() == ".goal":
        return True
    return _GOAL_START.match(files.decode(files.read_start(path))) is not None


def read_program(source: Readable, unit: str | None = None) -> Recording:
    """Return the program in a recording, a folder of liballprof traces or a table of step times.

    `unit` is that of a table's times, where it names none. While a file or folder is unchanged, so is the object.
    """
    if isinstance(source, pd.DataFrame):
        return steps.from_table(table_of(source), None if unit is None else parse_time_unit(str(unit)))
    if isinstance(source, Recording):
        recording = source
    elif isinstance(source, str | os.PathLike):
        recording = _read_path(Path(source), unit)
    else:
        raise InputError(f"{shown(source)} is not a program. {_PROGRAMS}")
    if recording.mpi is None and not recording.has_threads:
        raise InputError(f"{recording.name} holds recorded noise, which goes with --noise, and no program. {_PROGRAMS}")
    return recording


def _read_path(path: Path, unit: str | None) -> Recording:
    if is_goal(path):
        raise InputError(f"{path} is a GOAL schedule, which is no recording. Give it as: scale --program {path}")
    if path.is_dir() and not traces_in(path):
        raise InputError(f"The folder {path} has no liballprof traces, such as pmpi-trace-rank-0.txt. {_PROGRAMS}")
    if unit is not None:
        parse_time_unit(str(unit))  # other readers also take a clock's rate
    try:
        return read_once([path], None, unit, wants_program=True)[0]
    except UnknownFormatError as error:
        raise InputError(f"{path} {error.found}, and holds no program. {_PROGRAMS}") from None
