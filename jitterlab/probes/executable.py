"""What a command will run, so that a program which a recorder cannot see is refused beforehand."""

import os
import shutil
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jitterlab.base.errors import InputError, shown

_ELF = b"\x7fELF"
_INTERPRETER_SEGMENT = 3
_MOST_NESTED_SCRIPTS = 4


class Guest(NamedTuple):
    """A program for QEMU to load, and its words from its name on."""

    path: str
    words: list[str]
    is_static: bool

    @property
    def name(self) -> str:
        """What messages call it."""
        return os.path.basename(self.words[0])


def require_preloadable(program: str) -> None:
    """Check the program, or for a script its interpreter."""
    for path, _, start in _chain(_find(program), [program]):
        _require_no_privilege(Path(path))
        if start.startswith(_ELF):
            _require_native(path, start)
            if _is_static(path, start):
                raise InputError(
                    f"{path} is statically linked, so the recorder cannot be preloaded into it. "
                    "Link it without -static, or use record program, which also sees how a Go program synchronises."
                )


def guest_of(words: list[str]) -> Guest:
    """Return what QEMU must load to run a command. It starts no interpreter, and follows no exec."""
    *_, (path, words, start) = _chain(_find(words[0]), words)
    if Path(path).name == "env" and words[1:] and not words[1].startswith("-") and shutil.which(words[1]):
        *_, (path, words, start) = _chain(_find(words[1]), words[1:])  # as in `#!/usr/bin/env python3`
    if not start.startswith(_ELF):
        raise InputError(
            f"{path} cannot be read, or is neither an ELF program nor a script whose #! line names one. Check that it "
            "runs by itself, or name its interpreter."
        )
    _require_native(path, start)
    return Guest(path, words, _is_static(path, start))


def files_run_by(words: list[str]) -> list[str]:
    """Return the command's program, and the interpreters that it needs."""
    chain = [*_chain(_find(words[0]), words)]
    paths, (last, words, start) = [path for path, *_ in chain], chain[-1]
    if start.startswith(_ELF):
        _require_native(last, start)
    if Path(last).name == "env":
        rest = [word for each in words[1:] for word in each.split() if not word.startswith("-") and "=" not in word]
        paths += files_run_by(rest) if rest and shutil.which(rest[0]) else []
    return paths


def _find(program: str) -> str:
    found = shutil.which(program)
    if found is None:
        if os.path.isfile(program):
            fix = "Make it executable with chmod +x." if os.sep in program else f"Write ./{program} for the file here."
            raise InputError(f"{shown(program)} cannot be run. {fix}")
        raise InputError(f"{shown(program)}: no such program. Check its name and PATH.")
    return found


def _chain(path: str, words: list[str]) -> Iterator[tuple[str, list[str], bytes]]:
    """Yield a program and then each interpreter, with its words as the kernel makes them, and its first bytes."""
    for _ in range(_MOST_NESTED_SCRIPTS):
        start = b""
        with suppress(OSError), open(path, "rb") as stream:  # what cannot be read here may still run
            start = stream.read(256)
        yield path, words, start
        line = [os.fsdecode(word) for word in start[2:].split(b"\n")[0].strip().split(None, 1)]
        if not start.startswith(b"#!") or not line or "\0" in "".join(line) or not os.path.isfile(line[0]):
            return
        path, words = line[0], [*line, path, *words[1:]]


def _require_no_privilege(path: Path) -> None:
    mode = path.stat().st_mode
    what = "is setuid" if mode & stat.S_ISUID else "is setgid" if mode & stat.S_ISGID and mode & stat.S_IXGRP else None
    with suppress(OSError):
        if what is None and os.geteuid() and "security.capability" in os.listxattr(path):
            what = "has file capabilities"
    if what:
        raise InputError(
            f"{path} {what}, so the loader would not preload the recorder. Record a plain copy of it, as cp makes one."
        )


def _require_native(path: str, header: bytes) -> None:
    ours = b""
    with suppress(OSError), open(sys.executable, "rb") as own:
        ours = own.read(20)
    if ours.startswith(_ELF) and (header[4:6], header[18:20]) != (ours[4:6], ours[18:20]):
        raise InputError(
            f"{path} is built for another word size or processor than this Python, so the recorder cannot be loaded "
            "into it. Record a native build."
        )


def _is_static(path: str, header: bytes) -> bool:
    with suppress(OSError, OverflowError, struct.error), open(path, "rb") as stream:
        table, entry_size, entries = struct.unpack_from("=32xQ14xHH" if header[4] == 2 else "=28xI10xHH", header)
        for entry in range(entries):
            stream.seek(table + entry * entry_size)
            if struct.unpack("=I", stream.read(4))[0] == _INTERPRETER_SEGMENT:
                return False
        return entries > 0 and not Path(path).name.startswith(("ld-", "ld.so", "ld64.so"))  # the loader needs none
    return False
