"""Compile the preloaded library on first use, into a folder of the user's."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jitterlab.base.errors import InputError, shown

_SOURCES = [Path(__file__).with_name(name) for name in ("preload.c", "semaphores.c", "log.c", "log.h")]
_FLAGS = ("-O2", "-shared", "-fPIC", "-pthread", "-std=gnu11")
_CONDITION_VERSION = "GLIBC_2.3.2"
_CONDITION_CALLS = ("signal", "broadcast", "wait", "timedwait")
_INSTALL = "Install one (apt install gcc, or dnf install gcc), or name it in CC."


@contextmanager
def preload_library() -> Iterator[Path]:
    """Yield the library's path. Without a cache that can hold it, it is built for this one use."""
    built_for = repr((_FLAGS, platform.machine(), platform.libc_ver()))
    parts = [*(source.read_bytes() for source in _SOURCES), built_for.encode()]
    name = f"sync-{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}.so"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "jitterlab"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if os.path.isfile(cache / name) and _can_preload_from(cache):
        yield cache / name
    elif os.path.isdir(cache) and os.access(cache, os.W_OK) and _can_preload_from(cache):
        yield _build(cache / name)
    else:
        with tempfile.TemporaryDirectory(prefix="jitterlab-") as folder:
            if not _can_preload_from(Path(folder)):
                raise InputError(
                    f"The recorder cannot be loaded from {cache} or {folder}. Set XDG_CACHE_HOME to a writable folder "
                    "that allows programs to run, with no space or colon in its path."
                )
            yield _build(Path(folder) / name)


def _can_preload_from(folder: Path) -> bool:
    """LD_PRELOAD is split at spaces and colons, and has no way to escape them."""
    return not set(str(folder)) & set(" :$") and not os.statvfs(folder).f_flag & os.ST_NOEXEC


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


def _build(target: Path) -> Path:
    compiler = _compiler()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".building-") as folder:
        built, script = Path(folder) / target.name, Path(folder) / "versions"
        command = [*compiler, *_FLAGS, str(_SOURCES[0]), "-o", str(built), "-ldl"]
        if _has_two_condition_layouts():
            # A program that was linked to the old layout then passes us by, rather than get the wrong functions.
            names = " ".join(f"pthread_cond_{call};" for call in _CONDITION_CALLS)
            script.write_text(f"{_CONDITION_VERSION} {{ global: {names} }};\n")
            command += [f'-DCONDITION_VERSION="{_CONDITION_VERSION}"', "-Xlinker", f"--version-script={script}"]
        try:
            ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
            complaint = next((line for line in ran.stderr.splitlines() if "error" in line), ran.stderr.strip())
        except OSError as error:
            complaint = str(error)
        if not built.is_file():
            raise InputError(
                f"The C compiler {compiler[0]} could not build the recorder ({shown(complaint or 'no message', 300)}). "
                "Install the C library's headers (apt install libc6-dev), or name another compiler in CC."
            )
        os.replace(built, target)
    return target
