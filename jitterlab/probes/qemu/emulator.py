"""Find QEMU, build the plugin for it, and say how it is to run a command."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from jitterlab.base.errors import InputError
from jitterlab.probes.building import c_compiler, cached, run_compiler
from jitterlab.probes.sync.library import preload_library

_FOLDER = Path(__file__).parent
_UNITS = tuple(_FOLDER / unit for unit in ("plugin.c", "syscalls.c", "spinning.c", "region.c", "threads.c"))
_COMMON_UNITS = (_FOLDER / "encoder.c", _FOLDER / "transport.c")
_FLAGS = ("-O2", "-shared", "-fPIC", "-pthread", "-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden")
# The plugin knows the library's own calls by their jumps through the PLT, which also hides their lazy binding.
_LIBRARY_FLAGS = ("-DUNDER_QEMU", "-fplt", "-fno-optimize-sibling-calls", "-Wl,-z,lazy")
# It has AVX2 and FMA. With ERMS the C library would copy by `rep movsb`, which QEMU runs a byte at a time.
CPU = "Broadwell-noTSX,-erms,check=off"
_OLDEST = 702
_INSTALL = (
    "Install it with `sudo apt install {}` (Debian 12, Ubuntu 24.04), or build QEMU with --target-list={} "
    "--enable-plugins."
)
USER, SYSTEM = "qemu-x86_64", "qemu-system-x86_64"
_PACKAGE_AND_TARGET = {USER: ("qemu-user", "x86_64-linux-user"), SYSTEM: ("qemu-system-x86", "x86_64-softmmu")}


class Emulator(NamedTuple):
    """A QEMU that loads plugins."""

    path: str
    version: str

    @property
    def release(self) -> int:
        """702 for 7.2."""
        major, minor, *_ = self.version.split(".")
        return 100 * int(major) + int(minor)

    def plugin(self, units: Sequence[Path] = _UNITS) -> AbstractContextManager[Path]:
        """Yield the path of the plugin that has these units, beside the encoder and the transport."""
        flags = [*_FLAGS, f"-DQEMU_RELEASE={self.release}"]

        def build(target: Path) -> None:
            run_compiler([*c_compiler(), *flags, *map(str, (*units, *_COMMON_UNITS))], target)

        own = [path.read_bytes() for path in sorted(units[0].parent.glob("*.[ch]"))]
        return cached("qemu.so", [*_sources(), *own, repr(flags).encode()], build)

    def invocation(
        self, program: list[str], plugin: Mapping[str, object], environment: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """Return QEMU's words and environment. `program` is a path, and then the guest's words from its name on."""
        words = [self.path, "-cpu", CPU, "-0", program[1], "-plugin", option_list(plugin)]
        if "begin" in plugin or "end" in plugin:
            words += ["-d", "plugin"]  # it reads a program's symbols only if it has something to log
        # The loader's variables are for the guest's loader. -E cannot pass a comma.
        guests = {name: value for name, value in environment.items() if name.startswith("LD_") and "," not in value}
        words += [word for name, value in guests.items() for word in ("-E", f"{name}={value}")]
        own = {name: value for name, value in environment.items() if name not in guests}
        return [*words, "--", program[0], *program[2:]], own


def option_list(options: Mapping[str, object]) -> str:
    """Return keys and values as one word of QEMU's."""
    return ",".join(f"{key}={str(value).replace(',', ',,')}" for key, value in options.items())


def _sources() -> list[bytes]:
    return [path.read_bytes() for path in [*sorted(_FOLDER.glob("*.[ch]")), _FOLDER.with_name("sync") / "log.h"]]


def announcing_library() -> AbstractContextManager[Path]:
    """Yield the path of the library that tells the plugin of a guest's pthread calls."""
    return preload_library(_LIBRARY_FLAGS, _sources())


def find_emulator(name: str = USER) -> Emulator:
    """Return the QEMU on the PATH, or say why there is none that will do."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise InputError("Recording under QEMU needs Linux on x86-64. Record there, and bring the file here.")
    install = _INSTALL.format(*_PACKAGE_AND_TARGET[name])
    if (path := shutil.which(name)) is None:
        raise InputError(f"QEMU's {name} is needed to record instructions, and is not on the PATH. {install}")
    if not (version := re.search(r"version (\d+\.\d+[.\d]*)", _output(path, "-version"))):
        raise InputError(f"{path} does not run as QEMU: it gives no version. {install}")
    if "-plugin" not in _output(path, "-h"):
        raise InputError(f"{path} was built without plugins, as static builds of QEMU are. {install}")
    if (emulator := Emulator(path, version[1])).release < _OLDEST:
        raise InputError(f"{path} is QEMU {version[1]}, and the recorder needs 7.2 or later. {install}")
    return emulator


def _output(path: str, option: str) -> str:
    try:
        ran = subprocess.run([path, option], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(ran.stdout)
