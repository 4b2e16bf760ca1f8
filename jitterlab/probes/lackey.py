"""The output of valgrind's lackey as it arrives: records go into a trace file, and messages are kept apart."""

import bz2
import gzip
import lzma
import re
from typing import IO, Any, BinaryIO

_MESSAGE = re.compile(rb"^(?![I ][ LSM] )(?:(?:==|--|\*\*)\d+(?:==|--|\*\*) ?)?(.*)\n", re.MULTILINE)
_SUMMARY = "Counted "  # begins what lackey prints as the program ends
_MOST_MESSAGES = 6


def open_compressed(stream: BinaryIO, suffix: str) -> IO[Any]:
    """Wrap a stream, to compress as a name with this suffix promises. The levels keep up with valgrind."""
    match suffix.lower():
        case ".xz":
            return lzma.open(stream, "wb", preset=1)
        case ".gz":
            return gzip.GzipFile("", "wb", 4, stream)  # type: ignore[return-value]
        case ".bz2":
            return bz2.open(stream, "wb")
        case ".zst":
            import pyarrow

            return pyarrow.CompressedOutputStream(stream, "zstd")  # type: ignore[no-any-return]
    return stream


def _fetches(text: bytes) -> int:
    return text.count(b"I")  # no other record has this letter


def _fetch_at(text: bytes, number: int) -> int:
    """Return where the fetch with this number from 0 begins, or the end if there are too few."""
    pieces = text.split(b"I", number + 1)
    return len(text) - len(pieces[-1]) - 1 if len(pieces) == number + 2 else len(text)


class RecordFilter:
    """Writes whole instructions, each with its data references: after the first `skip`, and at most `limit`."""

    def __init__(self, stream: IO[Any], skip: int, limit: int | None) -> None:
        self._stream, self._skip, self._limit = stream, skip, limit
        self._rest = b""
        self.seen = self.instructions = self.references = 0
        self.is_full = self.saw_the_end = False
        self.messages: list[str] = []

    def take(self, content: bytes) -> None:
        """Take the next bytes, which may end in the middle of a line."""
        text = self._rest + content
        end = text.rfind(b"\n") + 1
        text, self._rest = text[:end], text[end:]
        if text.translate(None, b"ILSM 0123456789abcdef,\n") or b"\n\n" in b"\n" + text:
            text = _MESSAGE.sub(self._note, text)
        before = self.seen
        self.seen += _fetches(text)
        if self.is_full or self.seen <= self._skip:
            return
        if before <= self._skip:
            text = text[_fetch_at(text, self._skip - before) :]
        if self._limit is not None and self.seen > self._skip + self._limit:
            text, self.is_full = text[: _fetch_at(text, self._limit - self.instructions)], True
        self.instructions += _fetches(text)
        self.references += text.count(b"\n") + text.count(b"M")
        self._stream.write(text)

    def _note(self, line: re.Match[bytes]) -> bytes:
        message = line[1].decode(errors="replace").strip()
        self.saw_the_end |= message.startswith(_SUMMARY)
        if message and not self.saw_the_end and len(self.messages) < _MOST_MESSAGES:
            self.messages.append(message)
        return b""
