"""Find QEMU, build the plugin for it, and say how it is to run a command."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from jitterlab.base.errors import InputError
from jitterlab.probes.building import c_compiler, cached, run_compiler
from jitterlab.probes.sync.library import preload_library

_FOLDER = Path(__file__).parent
_UNITS = ("plugin.c", "syscalls.c", "spinning.c", "region.c", "threads.c", "encoder.c", "transport.c")
_FLAGS = ("-O2", "-shared", "-fPIC", "-pthread", "-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden")
# The plugin knows the library's own calls by their jumps through the PLT, which also hides their lazy binding.
_LIBRARY_FLAGS = ("-DUNDER_QEMU", "-fplt", "-fno-optimize-sibling-calls", "-Wl,-z,lazy")
# It has AVX2 and FMA. With ERMS the C library would copy by `rep movsb`, which QEMU runs a byte at a time.
_CPU = "Broadwell-noTSX,-erms,check=off"
_OLDEST = 702
_INSTALL = (
    "Install it with `sudo apt install qemu-user` (Debian 12, Ubuntu 24.04), or build QEMU with "
    "--target-list=x86_64-linux-user --enable-plugins."
)


class Emulator(NamedTuple):
    """A `qemu-x86_64` that loads plugins."""

    path: str
    version: str

    @property
    def release(self) -> int:
        """702 for 7.2."""
        major, minor, *_ = self.version.split(".")
        return 100 * int(major) + int(minor)

    def plugin(self) -> AbstractContextManager[Path]:
        """Yield the plugin's path."""
        flags = [*_FLAGS, f"-DQEMU_RELEASE={self.release}"]

        def build(target: Path) -> None:
            run_compiler([*c_compiler(), *flags, *(str(_FOLDER / unit) for unit in _UNITS)], target)

        return cached("qemu.so", [*_sources(), repr(flags).encode()], build)

    def invocation(
        self, program: list[str], plugin: Mapping[str, object], environment: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return QEMU's words and environment. `program` is a path, and then the guest's words from its name on."""
        words = [self.path, "-cpu", _CPU, "-0", program[1]]
        words += ["-plugin", ",".join(f"{key}={str(value).replace(',', ',,')}" for key, value in plugin.items())]
        if "begin" in plugin or "end" in plugin:
            words += ["-d", "plugin"]  # it reads a program's symbols only if it has something to log
        # The loader's variables are for the guest's loader. -E cannot pass a comma.
        guests = {name: value for name, value in environment.items() if name.startswith("LD_") and "," not in value}
        words += [word for name, value in guests.items() for word in ("-E", f"{name}={value}")]
        own = {name: value for name, value in environment.items() if name not in guests}
        return [*words, "--", program[0], *program[2:]], own


def _sources() -> list[bytes]:
    return [path.read_bytes() for path in [*sorted(_FOLDER.glob("*.[ch]")), _FOLDER.with_name("sync") / "log.h"]]


def announcing_library() -> AbstractContextManager[Path]:
    """Yield the path of the library that tells the plugin of a guest's pthread calls."""
    return preload_library(_LIBRARY_FLAGS, _sources())


def find_emulator() -> Emulator:
    """Return the QEMU on the PATH, or say why there is none that will do."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise InputError("Recording under QEMU needs Linux on x86-64. Record there, and bring the file here.")
    if (path := shutil.which("qemu-x86_64")) is None:
        raise InputError(f"QEMU's qemu-x86_64 is needed to record instructions, and is not on the PATH. {_INSTALL}")
    if not (version := re.search(r"version (\d+\.\d+[.\d]*)", _output(path, "-version"))):
        raise InputError(f"{path} does not run as QEMU: it gives no version. {_INSTALL}")
    if "-plugin" not in _output(path, "-h"):
        raise InputError(f"{path} was built without plugins, as static builds of QEMU are. {_INSTALL}")
    if (emulator := Emulator(path, version[1])).release < _OLDEST:
        raise InputError(f"{path} is QEMU {version[1]}, and the recorder needs 7.2 or later. {_INSTALL}")
    return emulator


def _output(path: str, option: str) -> str:
    try:
        ran = subprocess.run([path, option], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(ran.stdout)
