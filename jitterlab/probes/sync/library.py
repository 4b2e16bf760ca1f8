"""Build the preloaded library."""

import ctypes
import os
import shlex
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from jitterlab.base.errors import InputError, shown
from jitterlab.probes.building import cached, run_compiler

_SOURCES = [Path(__file__).with_name(name) for name in ("preload.c", "semaphores.c", "log.c", "log.h")]
_FLAGS = ("-O2", "-shared", "-fPIC", "-pthread", "-std=gnu11")
_CONDITION_VERSION = "GLIBC_2.3.2"
_CONDITION_CALLS = ("signal", "broadcast", "wait", "timedwait")
_INSTALL = "Install one (apt install gcc, or dnf install gcc), or name it in CC."


def preload_library() -> AbstractContextManager[Path]:
    """Yield the library's path."""
    return cached("sync.so", [*(source.read_bytes() for source in _SOURCES), repr(_FLAGS).encode()], _build)


def _compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CC", "")):
        if shutil.which(named[0]) is None:
            raise InputError(f"CC names {shown(named[0])}, and there is no such C compiler. {_INSTALL}")
        return named
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    raise InputError(f"record sync needs a C compiler the first time, and found no cc, gcc or clang. {_INSTALL}")


def _has_two_condition_layouts() -> bool:
    look_up = getattr(ctypes.CDLL(None), "dlvsym", None)
    if look_up is None:
        return False
    look_up.restype, look_up.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    return bool(look_up(None, b"pthread_cond_wait", _CONDITION_VERSION.encode()))


def _build(target: Path) -> None:
    command = [*_compiler(), *_FLAGS, str(_SOURCES[0]), "-ldl"]
    if _has_two_condition_layouts():
        # A program that was linked to the old layout then passes us by, rather than get the wrong functions.
        names, script = " ".join(f"pthread_cond_{call};" for call in _CONDITION_CALLS), target.with_name("versions")
        script.write_text(f"{_CONDITION_VERSION} {{ global: {names} }};\n")
        command += [f'-DCONDITION_VERSION="{_CONDITION_VERSION}"', "-Xlinker", f"--version-script={script}"]
    fix = "Install the C library's headers (apt install libc6-dev), or name another compiler in CC."
    run_compiler(command, target, fix)
