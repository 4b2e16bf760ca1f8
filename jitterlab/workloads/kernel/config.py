"""What the kernel runs in detours, in delays and for a scheduler: a profile, or the handlers of a recording."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import PlainValidator

from jitterlab.base import notation
from jitterlab.base.config import Config, Parsed, absolute_path
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.noise.sources import HandlerNames
from jitterlab.workloads.profile import Cpi, Profile, as_profile, built_in_profiles

LINUX = "linux"


def _as_file(value: object) -> str | Path:
    return LINUX if isinstance(value, str) and value == LINUX else absolute_path(value)


class RecordedKernel(Config):
    """The handlers in a `file` of `record system`, or in "linux", which comes with the package.

    `detours`, `delays` and a `scheduler`'s time each run the types or categories of SuperFunction that they name.
    "timer" is the timer's interrupt, and an interrupt brings the bottom halves that follow it. On a machine without a
    `pipeline`, an instruction takes `cpi` cycles without stalls.
    """

    file: Annotated[Parsed[Path | str], PlainValidator(_as_file, notation.FILE)]
    detours: HandlerNames = ("timer",)
    delays: HandlerNames = ("futex", "scheduler")
    scheduler: HandlerNames = ("scheduler",)
    cpi: Cpi = 1.0

    @property
    def path(self) -> Path:
        """Where the recording is."""
        return self.file if isinstance(self.file, Path) else Path(__file__).with_name(f"{LINUX}.parquet")


def as_kernel(value: object) -> Profile | RecordedKernel:
    """Return the profile or the recorded kernel that a table, a name or a file gives."""
    if isinstance(value, RecordedKernel):
        return value
    if isinstance(value, dict) and value.keys() & RecordedKernel.model_fields.keys() - Profile.model_fields.keys():
        return RecordedKernel.of(value)
    if isinstance(value, str | os.PathLike) and (value == LINUX or str(value).lower().endswith(".parquet")):
        return RecordedKernel(file=value)
    names = [LINUX, *built_in_profiles()]
    if isinstance(value, str) and value not in names and not Path(value).suffix and not absolute_path(value).exists():
        raise InputError(f"There is no kernel or profile called {shown(value)}. {suggest(value, names, 'names')}")
    return as_profile(value)


AnyKernel = Annotated[
    Parsed[Profile | RecordedKernel],
    PlainValidator(
        as_kernel, notation.one_of(built_in_profiles) | Literal["linux"] | notation.FILE | Profile | RecordedKernel
    ),
]
