"""What a reader of one file format provides."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import Registry
from jitterlab.recordings.recording import Recording


@dataclass(frozen=True)
class InputFile:
    """A file to be read, and what the user said about it."""

    path: Path
    unit_ns: int | None = None  # the length of the file's unit of time, from --unit
    clock_hz: float | None = None  # the rate of the clock whose ticks the file counts, from --unit 2.6GHz
    text_path: Path | None = None  # a binary file's text, as its own tool wrote it out
    wants_program: bool = False  # it was given as a program, so a table in it is one of step times

    @property
    def content(self) -> Path:
        """The file to open. Messages name `path`."""
        return self.text_path or self.path

    @cached_property
    def start_bytes(self) -> bytes:
        """The first 64 KiB, decompressed."""
        return files.read_start(self.content)

    @cached_property
    def start(self) -> str:
        """The first 64 KiB as text."""
        return files.decode(self.start_bytes)

    def tick_ns(self, why: str) -> Fraction:
        """Return the length of a tick. `why` tells a user who has not given it what in the file needs it."""
        if self.clock_hz is not None:
            return 10**9 / Fraction(self.clock_hz)
        if self.unit_ns is not None:
            return Fraction(self.unit_ns)
        raise InputError(f"{self.path} does not give its clock's rate: {why}. Pass the rate, as in --unit 2.6GHz.")


class Format:
    """A file format. Derive from this, and register the class under the name that --format takes."""

    registry: ClassVar[Registry] = Registry("format")
    kind: ClassVar[str | None] = None
    fallback: ClassVar[bool] = False  # tried only after the formats that can be told more surely

    def recognises(self, file: InputFile) -> bool:
        """Tell from its content whether a file is in this format."""
        raise NotImplementedError

    def read(self, file: InputFile) -> Recording:
        """Read a file, or raise `InputError` with the line, the value and the fix."""
        raise NotImplementedError
