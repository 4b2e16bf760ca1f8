"""One pass over a trace file, in blocks of bounded size."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.progress import progress
from jitterlab.base.units import counted
from jitterlab.workloads.references import COPY_BACK, INVALIDATE, REFERENCE
from jitterlab.workloads.trace import has_curves
from jitterlab.workloads.traces import formats, scanning
from jitterlab.workloads.traces.binary import LAYOUTS

Block = NDArray[np.void]
CHUNK = 2**19  # bytes of the file for each block, and the longest line
_UPKEEP = {COPY_BACK: "a copy-back", INVALIDATE: "an invalidate", scanning.FLUSH: "a cache flush"}
_BEGINS_LIKE_LACKEY = re.compile(r"(I | [LSM])( [0-9a-f]{4}| ?[0-9a-f]*$)")


class _BadRecord(InputError):
    """An error in the content, as opposed to one in its compression."""


def _refusal(kind: int) -> str:
    return f"is {_UPKEEP[kind]} record, which is not simulated. Remove such records, or cut the trace before it."


class Reader:
    """Iterate over it for blocks of references. Its counts and `warnings` are whole after the last block."""

    def __init__(self, path: files.PathLike, format: str | None = None) -> None:
        self.path = Path(path)
        if has_curves(self.path):
            raise InputError(f"{self.path} has curves, which only analytic memory takes. Give the trace itself.")
        self.references = self.skipped_lines = 0
        self.warnings: list[str] = []
        self._lines, self._share = 0, 0.0
        self._stream: IO[Any] | None = None
        self._processes: set[str] = set()  # of valgrind's messages, up to two
        self._foreign, self._first_foreign = 0, ""  # lines that the traced program printed
        with self._locating_damage():
            self.format = formats.require_format(format or formats.detect(self.path, files.read_start(self.path)))

    def __iter__(self) -> Iterator[Block]:
        blocks = self._binary_blocks if self.format in LAYOUTS else self._text_blocks
        blocks = self._recorded_blocks if self.format == formats.RECORDED else blocks
        with self._locating_damage():
            for block in blocks():
                self.references += len(block)
                if len(block):
                    yield block
        if not self.references:
            hint = "Run lackey with --trace-mem=yes." if self.format == "lackey" else "Give a trace that has some."
            raise InputError(f"{self.path} holds no references. {hint}")
        if self._foreign:
            self.warnings.append(
                f"Skipped {counted(self._foreign, 'line')} of {self.path.name} as the program's own output, first "
                f"{self._first_foreign}. valgrind's --log-file keeps the two apart."
            )
        if len(self._processes) > 1:
            self.warnings.append(
                f"{self.path.name} mixes several processes, whose addresses are taken as one space. "
                "Give valgrind --log-file=trace.%p, or use `jitterlab record memory`."
            )

    def watched(self) -> Iterator[Block]:
        """Yield the blocks, and show on a terminal how far they have got."""
        with progress(f"Reading {self.path.name}", 1.0) as show:
            for block in self:
                yield block
                show(self.share_read)

    @property
    def share_read(self) -> float:
        """How far into the stored file it is, or 0 where the decompressor does not tell."""
        with suppress(OSError, ValueError, ZeroDivisionError, AttributeError):
            descriptor = self._stream.fileno()  # type: ignore[union-attr]
            return os.lseek(descriptor, 0, os.SEEK_CUR) / os.fstat(descriptor).st_size
        return self._share

    @contextmanager
    def _locating_damage(self) -> Iterator[None]:
        """Add to a decompressor's error how far the file can be read, which large reads do not show."""
        try:
            yield
        except _BadRecord as error:
            raise InputError(str(error)) from None
        except InputError as error:
            if "cut short or damaged" not in str(error) or getattr(self, "format", "") == formats.RECORDED:
                raise
            offset, lines = 0, 0
            with suppress(InputError), files.open_bytes(self.path) as stream:
                while piece := stream.read(4096):
                    offset, lines = offset + len(piece), lines + piece.count(b"\n")
            where = f"offset {offset:,}" + ("" if getattr(self, "format", "") in LAYOUTS else f" (line {lines + 1:,})")
            raise InputError(f"{error} Its content can be read to about {where}.") from None

    def _recorded_blocks(self) -> Iterator[Block]:
        from jitterlab.recordings.formats.reading import read_once
        from jitterlab.workloads.traces.recorded import recorded_blocks

        recording = read_once([self.path])[0]
        if (trace := recording.instructions) is None:
            raise InputError(f"{self.path} holds no addresses. Record them with: jitterlab record program")
        self.warnings += recording.warnings
        if (threads := len(trace.by_thread)) > 1:
            self.warnings.append(
                f"{self.path.name} has {threads:,} threads, whose references are taken as one stream, in turns of "
                f"up to a few million instructions. For a core each: jitterlab run --program {self.path.name}"
            )
        for block, self._share in recorded_blocks(trace):
            yield block

    def _binary_blocks(self) -> Iterator[Block]:
        layout, offset = LAYOUTS[self.format], 0
        size = layout.record.itemsize
        with files.open_bytes(self.path) as self._stream:
            while content := self._stream.read(CHUNK // size * size):
                records = np.frombuffer(content, layout.record, len(content) // size)
                for index in np.flatnonzero(~layout.valid(records))[:1]:
                    problem = f"this is not a {self.format} record. Check --format, or copy the file again."
                    raise _BadRecord(f"{self.path}, offset {offset + index * size}: {problem}")
                if len(content) % size:
                    raise _BadRecord(
                        f"{self.path}, offset {offset + len(records) * size}: the file is cut short, with "
                        f"{len(content) % size} of a {self.format} record's {size} bytes. Copy it again."
                    )
                block = layout.references(records)
                for index in np.flatnonzero(block["kind"] >= COPY_BACK)[:1]:
                    raise _BadRecord(
                        f"{self.path}, offset {offset + index * size}: this {_refusal(block['kind'][index])}"
                    )
                offset += len(content)
                yield block

    def _text_blocks(self) -> Iterator[Block]:
        rest = b""
        room = np.empty(2 * CHUNK // scanning.SHORTEST_LINE + 2, REFERENCE)
        with files.open_text(self.path) as self._stream:
            while piece := self._stream.read(CHUNK):
                text = rest + piece.encode("ascii", "replace")
                end = text.rfind(b"\n") + 1
                yield self._parse(text[:end], room, whole=True)
                rest = text[end:]
                if len(rest) >= CHUNK:
                    raise self._error(rest.decode(), f"is longer than {CHUNK:,} bytes. Check --format.")
        if rest.strip():
            last = self._parse(rest + b"\n", room, whole=False)
            if len(last):
                self.warnings.append(
                    f"{self.path.name}, line {self._lines}: {shown(rest.decode())} has no line end, so the trace may "
                    "be cut short. It was read as it stands."
                )
            yield last

    def _parse(self, text: bytes, room: Block, *, whole: bool) -> Block:
        array, syntax = np.frombuffer(text, np.uint8), formats.SYNTAXES[self.format].number
        place = filled = 0
        while True:
            verdict, place, filled, lines, skipped = scanning.scan(array, place, syntax, room, filled)
            self._lines += lines
            self.skipped_lines += skipped
            if verdict == scanning.DONE:
                return room[:filled].view(np.uint8).copy().view(REFERENCE)  # copying by fields is far slower
            line = text[place : text.index(b"\n", place)].decode()
            if verdict != scanning.UNREAD or not (passed := self._pass_over(line)):
                raise self._error(line, self._problem(verdict, line, whole))
            place += passed
            if passed > len(line):
                self._lines += 1
                self.skipped_lines += 1

    def _pass_over(self, line: str) -> int:
        """Return how many bytes of a line that is no record can be left out, with its end, or 0 if it is an error."""
        chatter = formats.SYNTAXES[self.format].chatter
        if chatter and (message := chatter.match(line)):
            if self.format == "lackey" and len(self._processes) < 2:
                self._processes.add(message[2])
            return len(line) + 1
        # Only valgrind's own log, which begins with its messages, can have a program's standard error in it.
        if not self._processes or formats.syntax_of(line) or _BEGINS_LIKE_LACKEY.match(line) or "\0" in line:
            return 0
        self._foreign += 1
        self._first_foreign = self._first_foreign or f"line {self._lines + 1}: {shown(line, 40)}"
        glued = formats.LACKEY_RECORD.search(line)  # the program did not end its line
        return glued.start() if glued else len(line) + 1

    def _problem(self, verdict: int, line: str, whole: bool) -> str:
        if verdict in _UPKEEP:
            return _refusal(verdict)
        if verdict == scanning.WIDE_ADDRESS:
            return "reaches past 64 bits of address. Mend or remove the line."
        if verdict == scanning.BAD_SIZE:
            return f"has a size outside 1 to {scanning.MAX_SIZE:,} bytes. Mend or remove the line."
        if not whole:
            return f"ends the file in the middle of a record of {self.format}: it is cut short. Remove this last line."
        if (other := formats.syntax_of(line)) not in (None, self.format):
            if self.references or self._lines > self.skipped_lines:
                return f"is {other}, but the lines before it are {self.format}. Keep one format in a file."
            return f"is {other}, not {self.format}. Leave out --format."
        example = formats.SYNTAXES[self.format].example
        return f"is not a record of {self.format}, such as {example!r}. Mend or remove the line."

    def _error(self, line: str, problem: str) -> InputError:
        return _BadRecord(f"{self.path}, line {self._lines + 1}: {shown(line, 60)} {problem}")
