"""Build the preloaded library."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from jitterlab.probes.building import c_compiler, cached, run_compiler

_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))
_FLAGS = ("-O2", "-shared", "-fPIC", "-pthread", "-std=gnu11")
_CONDITION_VERSION = "GLIBC_2.3.2"
_CONDITION_CALLS = ("signal", "broadcast", "wait", "timedwait")


def preload_library(flags: Sequence[str] = (), included: Sequence[bytes] = ()) -> AbstractContextManager[Path]:
    """Yield the library's path. Another recorder gives its own `flags`, and the sources that they bring in."""
    made_from = [*(source.read_bytes() for source in _SOURCES), *included, repr((*_FLAGS, *flags)).encode()]
    return cached("sync.so", made_from, lambda target: _build(target, flags))


def _has_two_condition_layouts() -> bool:
    look_up = getattr(ctypes.CDLL(None), "dlvsym", None)
    if look_up is None:
        return False
    look_up.restype, look_up.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    return bool(look_up(None, b"pthread_cond_wait", _CONDITION_VERSION.encode()))


def _build(target: Path, flags: Sequence[str]) -> None:
    command = [*c_compiler(), *_FLAGS, *flags, str(Path(__file__).with_name("preload.c")), "-ldl"]
    if _has_two_condition_layouts():
        # A program that was linked to the old layout then passes us by, rather than get the wrong functions.
        names, script = " ".join(f"pthread_cond_{call};" for call in _CONDITION_CALLS), target.with_name("versions")
        script.write_text(f"{_CONDITION_VERSION} {{ global: {names} }};\n")
        command += [f'-DCONDITION_VERSION="{_CONDITION_VERSION}"', "-Xlinker", f"--version-script={script}"]
    run_compiler(command, target)
