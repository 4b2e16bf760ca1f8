"""The text of a trace in blocks of whole lines, taken out of whatever wraps it."""

import codecs
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_LINE_LENGTH, growth_check
from jitterlab.base.progress import progress
from jitterlab.recordings.formats.format import InputFile
from jitterlab.recordings.formats.text import LOG_STAMP, Text

BLOCK_BYTES = 2**20
_BLOCKS_A_CHECK = 32  # asking the system for its memory takes as long as reading a block
_DEFLATED = re.compile(rb"(?:\A|\n)TRACE:\r?\n(?=\x78[\x01\x5e\x9c\xda])")
_SCRIPT = re.compile(rb'<script class="trace-data"[^>]*>|(?P<legacy>var linuxPerfData = "\\\r?\n)')
_LEGACY_LINE_END = re.compile(rb'(?:\\n)?(?:\\|";[ \t]*)\r?$', re.MULTILINE)  # the text is a JavaScript string


def is_html(file: InputFile) -> bool:
    return file.start.lstrip()[:14].lower().startswith(("<!doctype html", "<html"))


def is_json(file: InputFile) -> bool:
    """Tell whether this is a trace in Chrome's format, as systrace --json writes."""
    return not is_html(file) and re.search(r'[{,]\s*"(?:systemT|t)raceEvents"\s*:', file.start) is not None


def is_deflated(file: InputFile) -> bool:
    """Tell whether this is the output of atrace -z."""
    return _DEFLATED.search(file.start_bytes[:1000]) is not None


def blocks(file: InputFile) -> Iterator[bytes]:
    """Yield UTF-8 text. Each block ends with a newline, but for the last line of a file that lacks one."""
    if is_deflated(file):
        return _whole_lines(file, _inflated(file))
    if is_json(file):
        return _whole_lines(file, _from_json(file))
    lines = _whole_lines(file, _chunks(file))
    if LOG_STAMP.match(file.start):
        stamp = re.compile(LOG_STAMP.pattern.encode(), re.MULTILINE)
        return (stamp.sub(b"", block) for block in lines)
    return _trace_scripts(lines) if is_html(file) else lines


def _from_json(file: InputFile) -> Iterator[bytes]:
    if not isinstance(text := Text(file).json().get("systemTraceEvents"), str):
        raise InputError(f"{file.path} has no systemTraceEvents, so it holds no kernel trace. Record with systrace.")
    for first in range(0, len(text), BLOCK_BYTES):
        yield text[first : first + BLOCK_BYTES].encode(errors="replace")


def _stored_position(stream: IO[Any]) -> int:
    with suppress(OSError):  # not every decompressor tells
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR)
    return 0


def _chunks(file: InputFile, *, binary: bool = False) -> Iterator[bytes]:
    start = file.start_bytes
    as_it_is = binary or (files.encoding_of(start) in ("utf_8_sig", "cp1252") and b"\n" in start)
    opened: Any = files.open_bytes(file.content) if as_it_is else files.open_text(file.content)
    with opened as stream, progress(f"Reading {file.path.name}", file.content.stat().st_size) as advance:
        if as_it_is and not binary and start.startswith(codecs.BOM_UTF8):
            stream.read(len(codecs.BOM_UTF8))
        while chunk := stream.read(BLOCK_BYTES):
            yield chunk if as_it_is else chunk.encode()
            advance(_stored_position(stream))


def _inflated(file: InputFile) -> Iterator[bytes]:
    marker = _DEFLATED.search(file.start_bytes)
    inflater, skip = zlib.decompressobj(), marker.end() if marker else 0
    try:
        for chunk in _chunks(file, binary=True):
            waiting, skip = chunk[skip:], max(skip - len(chunk), 0)
            while not inflater.eof and (text := inflater.decompress(waiting, BLOCK_BYTES)):
                yield text
                waiting = inflater.unconsumed_tail
    except zlib.error as error:
        raise InputError(f"{file.path} is damaged ({error}). Copy it again, with adb pull or exec-out.") from None
    if not inflater.eof:
        raise InputError(f"{file.path} is cut short: its compressed trace does not end. Copy it again.")


def _whole_lines(file: InputFile, chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest, check = b"", growth_check(f"Reading on in {file.path}", "Split it.")
    for number, chunk in enumerate(chunks, 1):
        if not number % _BLOCKS_A_CHECK:
            check()
        if end := chunk.rfind(b"\n") + 1:
            yield rest + memoryview(chunk)[:end]
            rest = b""
        rest += chunk[end:]
        if len(rest) > MAX_LINE_LENGTH:
            raise files.line_too_long(file.path)
    if rest:
        yield rest


def _trace_scripts(html: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the script blocks of a systrace page that hold ftrace text. Others hold JSON or process lists."""
    inside, wanted, legacy = False, None, False
    for block in html:
        while block:
            if not inside:
                if not (tag := _SCRIPT.search(block)):
                    break
                inside, wanted, legacy, block = True, None, bool(tag["legacy"]), block[tag.end() :]
            text, closed, block = block.partition(b"</script>")
            if legacy:
                text = _LEGACY_LINE_END.sub(b"", text)
            if wanted is None and text.strip():
                wanted = re.match(rb"\s*(TRACE:\s*)?# tracer:", text) is not None
            if wanted and text.strip():
                yield text.rstrip(b" ") if text.rstrip(b" ").endswith(b"\n") or not closed else text + b"\n"
            inside = not closed
