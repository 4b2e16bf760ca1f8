"""A trace file as a program's stream of references."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import PlainValidator

from jitterlab.base import notation
from jitterlab.base.config import Config, FilePath, Parsed, Positive
from jitterlab.base.errors import InputError, shown
from jitterlab.workloads.profile import Fraction


class Trace(Config):
    """The references in `file`, whose instructions take `cpi` cycles each without stalls. It loops at its end.

    Traces with the same `shared` name are in one address space, as a process's threads are. Others have their own.
    """

    file: FilePath
    format: str | None = None
    cpi: Positive = 1.0
    overlap: Fraction | None = None  # the share of its data stalls that the core hides, if not the machine's
    shared: str | None = None


def has_curves(file: Path) -> bool:
    """Tell a file of `derive_curves`, which stands for a trace in analytic memory."""
    return file.suffix.lower() == ".npz"


def as_trace(value: object) -> Trace:
    """Return the trace itself, or the one that a table or a file name gives."""
    if isinstance(value, Trace):
        return value
    if isinstance(value, dict):
        return Trace.of(value)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{shown(value)} is not a trace. Give a file name, or a table with a file.")
    return Trace.of({"file": value})


AnyTrace = Annotated[Parsed[Trace], PlainValidator(as_trace, notation.FILE | Trace)]
