"""Find a Linux to boot, and the modules that its disk needs."""

import os
import platform
import re
import struct
from pathlib import Path
from typing import NamedTuple

from jitterlab.base import files
from jitterlab.base.errors import InputError

_PLACES = ("boot/vmlinuz-*", "lib/modules/*/vmlinuz")
# No module says that it needs the checksums: it asks for them when it starts. Without the processor's own, which an
# installed system would load, ext4 spends several times as long on its journal.
_MODULES = (
    "crc32c_intel",
    "crc32c_generic",
    "crct10dif_generic",
    "crc64_rocksoft_generic",
    "virtio_pci",
    "virtio_scsi",
    "sd_mod",
    "ext4",
)
_MAGIC_AT, _VERSION_AT, _SETUP_AT, _FLAGS_AT, _IS_64_BIT = 0x202, 0x20E, 0x200, 0x236, 1
OBTAIN = (
    "Install one with `sudo apt install linux-image-cloud-amd64`. Without root, unpack a kernel's package with "
    "`apt download linux-image-VERSION` and `dpkg -x *.deb DIR`, and give --kernel DIR."
)


class Kernel(NamedTuple):
    """A bzImage. `folder` has its modules, if any were found."""

    path: Path
    release: str
    folder: Path | None

    def modules(self) -> list[bytes]:
        """Return the modules to load, unpacked and in order. One that is not there may be built in."""
        found = (
            {path.name.split(".")[0].replace("-", "_"): path for path in self.folder.rglob("*.ko*")}
            if self.folder
            else {}
        )
        loaded: list[bytes] = []

        def load(name: str) -> None:
            if (path := found.pop(name.replace("-", "_"), None)) is None:
                return
            if not os.access(path, os.R_OK):
                raise InputError(f"The guest needs the module {path}, which you may not read. {OBTAIN}")
            # An unpacked package has no modules.dep.
            needs = re.search(rb"\0depends=([-\w,]*)\0", content := files.read_bytes(path))
            for other in needs[1].decode().split(",") if needs else ():
                load(other)
            loaded.append(content)

        for name in _MODULES:
            load(name)
        return loaded


def find_kernel(given: files.PathLike | None = None) -> Kernel:
    """Return the kernel that is given, or the newest that can be read in that folder, or on this machine."""
    root = Path("/" if given is None else given)
    if not os.path.isdir(root):
        return _kernel_at(root)
    paths = [path for place in _PLACES for top in (root, root / "usr") for path in top.glob(place)]
    readable = [path for path in paths if os.access(path, os.R_OK) and _release_of(path)]
    if not readable:
        barred = [path for path in paths if not os.access(path, os.R_OK)]
        why = f"you may not read {barred[0]}" if barred else f"there is none in {root / 'boot'}"
        raise InputError(f"The guest needs a Linux kernel, and {why}. {OBTAIN}")
    return max(map(_kernel_at, readable), key=_preference)


def _preference(kernel: Kernel) -> tuple[bool, bool, bool, list[int]]:
    """A real-time kernel runs its interrupts in threads, and a cloud's boots soonest."""
    numbers = [int(number) for number in re.findall(r"\d+", kernel.release)]
    return kernel.folder is not None, "-rt" not in kernel.release, "cloud" in kernel.release, numbers


def _kernel_at(path: Path) -> Kernel:
    if not os.path.isfile(path):
        raise InputError(
            f"kernel: there is no file {path}. Name a vmlinuz, such as /boot/vmlinuz-{platform.release()}."
        )
    if not os.access(path, os.R_OK):
        raise InputError(f"kernel: you may not read {path}. {OBTAIN}")
    if (release := _release_of(path)) is None:
        raise InputError(
            f"kernel: {path} is not a bzImage for x86-64. Name a vmlinuz, or a build's arch/x86/boot/bzImage."
        )
    path = path.resolve()
    tops = (path.parent, path.parent.parent, Path("/"))
    folders = [top / lib / release for top in tops for lib in ("lib/modules", "usr/lib/modules")]
    folders[:0] = [path.parent] * (path.parent.name == release)
    return Kernel(path, release, next((each for each in folders if os.access(each, os.R_OK | os.X_OK)), None))


def _release_of(path: Path) -> str | None:
    """Read the header of Documentation/arch/x86/boot.rst."""
    try:
        with open(path, "rb") as stream:
            header = stream.read(2**16 + 2**10)
    except OSError:
        return None
    if len(header) <= _FLAGS_AT or header[_MAGIC_AT : _MAGIC_AT + 4] != b"HdrS" or not header[_FLAGS_AT] & _IS_64_BIT:
        return None
    release = re.match(rb"\d[\w.+~-]*", header[_SETUP_AT + struct.unpack_from("<H", header, _VERSION_AT)[0] :])
    return release[0].decode() if release else None
