"""Recordings of a whole system as programs of a workload, and the package's own clones."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from jitterlab.base.config import Config, ConfigError, Count, FilePath, Parsed
from jitterlab.base.errors import InputError, shown
from jitterlab.base.toml import read_toml
from jitterlab.recordings.formats.reading import read_once
from jitterlab.recordings.recording import Recording

_FOLDER = Path(__file__).parent
COPIES_AT_1X = 32  # one for each of the paper's cores
BAGS = {  # of the SchedTask paper's sensitivity report
    "mpw-a": ("dss", "filesrv"),
    "mpw-b": ("apache", "oltp"),
    "mpw-c": ("apache", "dss", "filesrv", "iscp"),
    "mpw-d": ("apache", "dss", "find", "oltp"),
    "mpw-e": ("find", "filesrv", "iscp", "oscp"),
    "mpw-f": ("apache", "filesrv", "mailsrvio", "oltp"),
}


def in_memory(value: object) -> Recording:
    """Return a value that must be a recording."""
    if not isinstance(value, Recording):
        raise InputError(f"{shown(value)} is not a recording. Give a Recording or a DataFrame, or use `file`.")
    return value


class Recorded(Config):
    """So many `copies` of what `record system` saw, or of its clone, in `file`."""

    file: FilePath | None = None
    recording: SkipJsonSchema[Annotated[Parsed[Recording], PlainValidator(in_memory)] | None] = None
    copies: Count = 1

    @model_validator(mode="after")
    def _check_file(self) -> Self:
        if (self.file is None) == (self.recording is None):
            raise ConfigError("file", "name the recording to replay, once. Make one with: jitterlab record system")
        return self

    def _read(self) -> Recording:
        recording = self.recording or read_once([Path(str(self.file))], None, None, wants_program=True)[0]
        if recording.system is None:
            raise InputError(f"{recording.name} is not of a whole system. Make one with: jitterlab record system")
        if not recording.system.is_own.any():
            raise InputError(f"{recording.name} has handlers, and no thread. Record while the command runs.")
        return recording


@cache
def benchmarks() -> dict[str, dict[str, Any]]:
    """Return, for each of the package's clones, what was recorded."""
    return read_toml(_FOLDER / "programs.toml")


def benchmark(name: str) -> dict[str, Recorded]:
    """Return a program at the load 1X, or a bag's: two at 1X each, or four at 0.5X."""
    members = BAGS.get(name, (name,))
    copies = min(2 * COPIES_AT_1X // len(members), COPIES_AT_1X)
    return {each: Recorded(file=_FOLDER / "clones" / f"{each}.parquet", copies=copies) for each in members}
