"""A measurement cannot be made again, so one that cannot go where it should is saved somewhere else."""

import io
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, cast

from jitterlab.base import files, guard, signals
from jitterlab.base.errors import JitterlabError

Save = Callable[[Path], None]


def spare_folders() -> list[Path]:
    """Return where to try, in order. A batch job's temporary folder may go with the job, so that of --out is first."""
    folders = [guard.current().folder, os.path.expanduser("~")]
    with suppress(OSError):  # there is none if all are full
        folders.insert(1, tempfile.gettempdir())
    return [Path(folder) for folder in folders if folder and os.path.isdir(folder)]


def spare_name() -> str:
    """Return a name that no file has yet."""
    return f"jitterlab-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def save_elsewhere(save: Save, suffix: str = ".parquet") -> Path | None:
    """Save under a new name in the first spare folder that has room, and return the file."""
    for folder in spare_folders():
        path = folder / f"{spare_name()}{suffix}"
        with suppress(JitterlabError, OSError), ExitStack() as undo:
            path.touch(0o600, exist_ok=False)  # the folder may be shared
            undo.callback(path.unlink)
            save(path)
            undo.pop_all()
            return path
    return None


def _saved_instead(error: JitterlabError, path: Path | None) -> JitterlabError:
    return files.WriteError(f"{error} " + (f"It was saved as {path} instead." if path else "No other place had room."))


def save_or_rescue(save: Save, output: files.PathLike) -> None:
    """Save a recording, whatever signal comes. If that fails it is saved elsewhere, and the error says where."""
    with signals.deferred():
        guard.current().unsaved = None
        try:
            save(Path(output))
        except JitterlabError as error:
            raise _saved_instead(error, save_elsewhere(save)) from None


def rescue_unsaved() -> None:
    """Save what this `guarding` block has measured and not saved, if anything, and say where."""
    current = guard.current()
    with signals.deferred():
        save, current.unsaved = current.unsaved, None
        if save is not None and (path := save_elsewhere(save)):
            with suppress(OSError):  # the terminal may be gone
                print(f"jitterlab: what was measured is saved as {path}", file=sys.stderr)


@contextmanager
def measuring() -> Iterator[Callable[[Save], None]]:
    """Yield a function that takes the way to save what has been measured so far.

    That is used if the block fails or the process must end. Within a command, the command sees to it.
    """
    with signals.unwinding(), guard.guarding() as current:
        is_returned = False
        try:
            yield lambda save: setattr(current, "unsaved", save)
            is_returned = not signals.is_ending()
        finally:
            if not is_returned and current.command is None:
                rescue_unsaved()


class _MovingFile(io.RawIOBase):
    """A file that moves to a spare folder when its disk is full."""

    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self._suffix = path, suffix
        self.failure: OSError | None = None
        self._file = open(path, "xb", buffering=0)  # noqa: SIM115

    @property
    def name(self) -> str:
        return str(self.path)

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.failure = self.failure or error
            self._move(rest)
        return size

    def _move(self, rest: memoryview) -> None:
        def copy(target: Path) -> None:
            shutil.copyfile(self.path, target)
            with open(target, "ab") as stream:
                stream.write(rest)

        if (spare := save_elsewhere(copy, self._suffix)) is None:
            assert self.failure is not None
            raise self.failure
        self._file.close()
        self.path.unlink()
        self.path, self._file = spare, open(spare, "ab", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def rescued_stream(output: files.PathLike) -> Iterator[BinaryIO]:
    """Yield a stream that becomes `output`. On a full disk it goes on elsewhere, and an error then says where."""
    whole = None
    try:
        with files.atomic_path(output) as partial, _MovingFile(partial, Path(output).suffix) as stream:
            try:
                yield cast(BinaryIO, stream)
            except BaseException:
                stream.path.unlink()
                raise
            stream.close()
            if stream.failure is not None:
                whole = stream.path
                raise stream.failure
    except files.WriteError as error:
        raise (_saved_instead(error, whole) if whole else error) from None
