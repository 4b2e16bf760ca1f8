"""Open users' files however they were saved, and write ours whole or not at all."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import platform
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from charset_normalizer import from_bytes

from jitterlab.base import guard, signals
from jitterlab.base.errors import InputError, JitterlabError, suggest
from jitterlab.base.limits import (
    EXPANSION_CHECKED_BYTES,
    MAX_EXPANSION,
    MAX_LINE_LENGTH,
    MAX_TEXT_BYTES,
    growth_check,
    require_memory,
)
from jitterlab.base.manifest import Manifest

PathLike = str | os.PathLike[str]
PARQUET_MAGIC = b"PAR1"
_RECORDS = {PARQUET_MAGIC: "a recording or a table in Parquet", b"SQLite format 3\0": "a store of trials"}
_LINES_BETWEEN_CHECKS = 2**16
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def _decompressor(raw: BinaryIO, magic: bytes) -> Any:
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(raw)
    if magic.startswith(b"\xfd7zXZ\0"):
        return lzma.open(raw)
    if magic.startswith(b"BZh") and magic[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return bz2.open(raw)
    if magic.startswith(_ZSTD_MAGIC):
        import pyarrow

        return pyarrow.CompressedInputStream(raw, "zstd")
    return raw


def require_file(path: Path) -> None:
    """Refuse what is not a regular file. Formats are detected first, so a file is opened twice."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give a file in it.")
    if not os.path.exists(path):
        readable = os.path.isdir(path.parent) and os.access(path.parent, os.R_OK)
        hint = suggest(path.name, os.listdir(path.parent)) if readable else ""
        raise InputError(f"{path}: no such file. {hint if hint.startswith('Did') else 'Check the path.'}")
    if not os.path.isfile(path):
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    guard.note_input(path)


@contextmanager
def open_bytes(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file for reading, decompressing gzip, xz, bzip2 and zstd, which are told by content."""
    require_file(Path(path))
    try:
        raw = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    with raw, ExitStack() as stack:
        try:
            stream = _decompressor(raw, raw.peek(10)[:10])
            yield raw if stream is raw else stack.enter_context(io.BufferedReader(stream))
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{path} is cut short or damaged ({error}). Copy it again.") from None


def read_start(path: PathLike, size: int = 2**16) -> bytes:
    """Return a file's first bytes, after decompression: `size`, and a few more where that would cut a character."""
    with open_bytes(path) as stream:
        start = stream.read(size)
        while not start[-1:].isascii() and len(start) < size + 256 and (more := stream.read(2)):
            start += more
        return start


def require_modest_expansion(path: PathLike) -> None:
    """Refuse a compressed file that unpacks to far more than any measurement does, keeping none of it."""
    require_file(Path(path))
    size = 0
    with suppress(EOFError, OSError, lzma.LZMAError, zlib.error), open(path, "rb") as stored:
        start = stored.read(EXPANSION_CHECKED_BYTES)  # where it is cut off, or damaged, the decompressor gives up
        stream = _decompressor(io.BytesIO(start), start)
        while size <= MAX_EXPANSION * EXPANSION_CHECKED_BYTES and (chunk := stream.read(2**18)):
            size += len(chunk)
    if size > MAX_EXPANSION * EXPANSION_CHECKED_BYTES:
        raise InputError(
            f"{path} unpacks to over {MAX_EXPANSION:,} times its size, which is the limit. Check what it holds, "
            "and unpack it first if that is right."
        )


def read_bytes(path: PathLike) -> bytes:
    """Return a file's whole content, after decompression, up to the limit."""
    require_modest_expansion(path)
    chunks, size, stored = [], 0, os.path.getsize(path)
    with open_bytes(path) as stream:
        while chunk := stream.read(2**24):
            size += len(chunk)
            if max(size, stored) > MAX_TEXT_BYTES:
                raise InputError(f"{path} holds more than the limit of {MAX_TEXT_BYTES >> 30} GiB. Split it.")
            chunks.append(chunk)
            require_memory(max(size, 2 * stored - size), f"Reading {path}", "Split it.")  # the chunks are joined
    return b"".join(chunks)


def encoding_of(content: bytes) -> str:
    """Return the encoding that a byte-order mark names, or else the first of UTF-8 and Windows-1252 that fits."""
    # With no sample, the library does not rank readings by their likeness to prose, which garbles a table of signs.
    match = from_bytes(content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    return match.encoding if match and match.encoding != "utf_8" else "utf_8_sig"


def decode(content: bytes) -> str:
    """Return the text in bytes, with any line ending read as a newline."""
    return io.TextIOWrapper(io.BytesIO(content), encoding_of(content), "replace").read()


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    """Open a file, compressed or not, to be read as `decode` reads its start."""
    encoding = encoding_of(read_start(path))
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, encoding, "replace")


def line_too_long(path: PathLike) -> InputError:
    """Return the error for a line past the limit."""
    return InputError(f"{path} has a line of over {MAX_LINE_LENGTH >> 20} MiB, which is the limit. Give lines of text.")


def lines(stream: TextIO, path: PathLike) -> Iterator[str]:
    """Yield the lines of an open file, and never hold more than the limit of one."""
    check_memory = growth_check(f"Reading on in {path}", "Split it.")
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), ""), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise line_too_long(path)
        if not number % _LINES_BETWEEN_CHECKS:
            check_memory()
        yield line


def digest(path: PathLike) -> str:
    """Return the SHA-256 digest of a file as it is stored."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def require_writable(path: PathLike, inputs: Iterable[PathLike | None] = (), *, option: str = "") -> None:
    """Refuse an output file, before the work that would fill it is done.

    It must be writable and have room, and be none of `inputs`, no part of a folder of results, and no file that this
    `guarding` block reads, or writes for another `option`.
    """
    _require_place(path)
    if _is_stream(path):
        return
    guard.require_not_input(path, inputs)
    guard.note_output(path, option)
    target = Path(os.path.realpath(path))
    if target.exists() and Manifest.of(target.parent).holds(target.name):
        raise InputError(f"{path} belongs to the results that are saved in its folder. Give the output another name.")
    require_room(target.parent, path)


def require_room(folder: Path, output: PathLike) -> None:
    """Refuse a folder that takes no more bytes. Only a write shows a quota."""
    with _reporting_failure(output), tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"\0")


def require_no_record(path: PathLike) -> None:
    """Refuse to put a file of another kind in the place of a recording, a sweep's table or a store."""
    for magic, what in _RECORDS.items():
        if _begins_with(path, magic):
            raise InputError(f"{path} is {what}, and this output is not. Give it another name, or remove that file.")


def _begins_with(path: PathLike, magic: bytes) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as stream:
        return stream.read(len(magic)) == magic


def _require_place(path: PathLike) -> None:
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if _is_stream(path):
        return
    if not os.path.isdir(target.parent):
        raise InputError(f"{path} cannot be written: its folder does not exist. Create it first.")
    try:
        is_protected = bool(target.stat()) and not os.access(target, os.W_OK)
    except FileNotFoundError:
        is_protected = False
    except OSError as error:  # such as a name that is too long
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another name.") from None
    if is_protected or not os.access(target.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: permission denied. Choose another place.")


def _is_stream(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


class WriteError(JitterlabError):
    """A file could not be written, as on a full disk."""


@contextmanager
def _reporting_failure(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise WriteError(f"{path} could not be written: {reason}. Nothing there was changed.") from None


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


@contextmanager
def _partial_file(path: PathLike) -> Iterator[Path]:
    """Yield a name beside `path`. It tells the host and the process, so that what SIGKILL has left can be removed."""
    _require_place(path)
    target = Path(os.path.realpath(path))
    folder = Path(tempfile.gettempdir()) if _is_stream(path) else target.parent
    stem = f".{zlib.crc32(os.fsencode(platform.node() + target.name)):08x}"
    partial = folder / f"{stem}-{os.getpid()}-{secrets.token_hex(4)}.partial"
    with signals.unwinding(), _reporting_failure(path):
        for left in folder.glob(f"{stem}-*-*.partial") if os.name == "posix" else ():
            with suppress(OSError, ValueError):
                if _has_ended(int(left.name.split("-")[1])):
                    left.unlink()
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


def _finish(partial: Path, path: PathLike) -> None:
    """Do all that can fail, short of the renaming."""
    if not _begins_with(partial, PARQUET_MAGIC) and os.path.abspath(path) in guard.current().outputs:
        require_no_record(path)
    guard.note_writing(path)
    with open(partial, "rb+") as written:
        os.fsync(written.fileno())
    if os.path.isfile(path):
        shutil.copymode(path, partial)


def _put_in_place(partial: Path, path: PathLike) -> None:
    if _is_stream(path):  # a pipe or a device is written to, never replaced
        with open(partial, "rb") as written, open(path, "wb") as stream:
            shutil.copyfileobj(written, stream)
    else:
        os.replace(partial, os.path.realpath(path))


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and move it over `path` once the block has ended without an error or a signal."""
    with _partial_file(path) as partial:
        yield partial
        _finish(partial, path)
        _put_in_place(partial, path)


def write_together(contents: Mapping[Path, bytes], remove: Iterable[Path] = ()) -> None:
    """Write some files and remove others, all or none."""
    with ExitStack() as stack:
        partials = {}
        for path, content in contents.items():
            partials[path] = stack.enter_context(_partial_file(path))
            partials[path].write_bytes(content)
            _finish(partials[path], path)
        with signals.deferred():
            for path in remove:
                path.unlink(missing_ok=True)
            for path, partial in partials.items():
                _put_in_place(partial, path)


def encode(text: str) -> bytes:
    """Return text as UTF-8, with escapes for the bytes of a name that are no characters."""
    return text.encode(errors="backslashreplace")


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with atomic_path(path) as partial:
        partial.write_bytes(encode(text))
