"""What one command reads and is to write, so that no output replaces an input or another output."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from jitterlab.base.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass
class Guard:
    """The files of one command, or of one call of the library."""

    command: str | None = None
    folder: Path | None = None  # that of --out
    inputs: set[str] = field(default_factory=set)
    outputs: dict[str, str] = field(default_factory=dict)  # each with the option that named it, if any
    written: set[str] = field(default_factory=set)
    unsaved: Callable[[Path], None] | None = None  # writes a measurement that is in no file yet


_current: ContextVar[Guard | None] = ContextVar("guard", default=None)


def current() -> Guard:
    """Return the guard of the block that is running, or else one that knows nothing."""
    return _current.get() or Guard()


@contextmanager
def guarding(command: str | None = None) -> Iterator[Guard]:
    """Keep the files that are read in this block from being replaced by its outputs. Inner blocks join outer ones."""
    guard = _current.get() or Guard(command)
    token = _current.set(guard)
    try:
        yield guard
    finally:
        _current.reset(token)


def same_file(first: PathLike, second: PathLike) -> bool:
    """Tell whether two names lead to one file, which need not exist yet."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def require_not_input(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse to replace one of `inputs`, or a file that was read in this block."""
    if os.path.exists(path) and any(each and same_file(each, path) for each in (*inputs, *current().inputs)):
        raise InputError(f"{path} is a file to be read, and an output would replace it. Give the output another name.")


def require_not_output(path: PathLike, option: str) -> None:
    """Refuse to let `option` write a file that another option names."""
    for output, other in current().outputs.items():
        if other not in ("", option) and same_file(output, path):
            raise InputError(f"{other} and {option} would both write {path}. Give one of them another name.")


def note_input(path: PathLike) -> None:
    """Note a file that is being read, and refuse if an output is to replace it."""
    guard = current()
    if not any(same_file(path, each) for each in guard.written):
        guard.inputs.add(os.path.abspath(path))
        if any(same_file(path, output) for output in guard.outputs):
            require_not_input(path)


def note_output(path: PathLike, option: str = "") -> None:
    """Note a file that the user has asked for."""
    if option:
        require_not_output(path, option)
    current().outputs.setdefault(os.path.abspath(path), option)


def note_writing(path: PathLike) -> None:
    """Note that a file is being replaced, and refuse if it is an output that has been read since it was named."""
    guard = current()
    if os.path.abspath(path) in guard.outputs:
        require_not_input(path)
        guard.written.add(os.path.abspath(path))
