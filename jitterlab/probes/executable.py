"""Refuse, before it runs, a program that the loader would start without the recorder."""

import os
import shutil
import stat
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from jitterlab.base.errors import InputError, shown

_ELF = b"\x7fELF"
_INTERPRETER_SEGMENT = 3
_MOST_NESTED_SCRIPTS = 4


def require_preloadable(program: str) -> None:
    """Check the program, or for a script its interpreter."""
    found = shutil.which(program)
    if found is None:
        if os.path.isfile(program):
            fix = "Make it executable with chmod +x." if os.sep in program else f"Write ./{program} for the file here."
            raise InputError(f"{shown(program)} cannot be run. {fix}")
        raise InputError(f"{shown(program)}: no such program. Check its name and PATH.")
    path = Path(found)
    for _ in range(_MOST_NESTED_SCRIPTS):
        _require_no_privilege(path)
        try:
            with open(path, "rb") as stream:
                start = stream.read(256)
                if start.startswith(_ELF):
                    _require_dynamic(path, start, stream)
        except (OSError, OverflowError, struct.error):  # what cannot be read here may still run
            return
        words = start[2:].split(b"\n")[0].split()
        if not start.startswith(b"#!") or not words or b"\0" in words[0] or not os.path.isfile(words[0]):
            return
        path = Path(os.fsdecode(words[0]))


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


def _require_dynamic(path: Path, header: bytes, stream: BinaryIO) -> None:
    with open(sys.executable, "rb") as own:
        ours = own.read(20)
    if ours.startswith(_ELF) and (header[4:6], header[18:20]) != (ours[4:6], ours[18:20]):
        raise InputError(
            f"{path} is built for another word size or processor than this Python, so the recorder cannot be loaded "
            "into it. Record a native build."
        )
    table, entry_size, entries = struct.unpack_from("=32xQ14xHH" if header[4] == 2 else "=28xI10xHH", header)
    for entry in range(entries):
        stream.seek(table + entry * entry_size)
        if struct.unpack("=I", stream.read(4))[0] == _INTERPRETER_SEGMENT:
            return
    if entries and not path.name.startswith(("ld-", "ld.so", "ld64.so")):  # the loader itself needs none
        raise InputError(
            f"{path} is statically linked, so the recorder cannot be preloaded into it. Link it without -static."
        )
