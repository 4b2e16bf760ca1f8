"""Compile C on first use, into a folder of the user's."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jitterlab.base.errors import InputError, shown

_INSTALL = "Install one (apt install gcc, or dnf install gcc), or name it in CC."
_HEADERS = "Install the C library's headers (apt install libc6-dev), or name another compiler in CC."


@contextmanager
def cached(name: str, made_from: Iterable[bytes], build: Callable[[Path], None]) -> Iterator[Path]:
    """Yield the path of a library or program. Without a cache that can hold it, it is built for this one use.

    `build` is given the path to write, in an empty folder that it may use.
    """
    digest = hashlib.sha256(b"".join([*made_from, repr((platform.machine(), platform.libc_ver())).encode()]))
    name = f"{Path(name).stem}-{digest.hexdigest()[:16]}{Path(name).suffix}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "jitterlab"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if os.path.isfile(cache / name) and can_preload_from(cache):
        yield cache / name
    elif os.path.isdir(cache) and os.access(cache, os.W_OK) and can_preload_from(cache):
        yield _whole(build, cache / name)
    else:
        with tempfile.TemporaryDirectory(prefix="jitterlab-") as folder:
            if not can_preload_from(Path(folder)):
                raise InputError(
                    f"The recorder cannot be loaded from {cache} or {folder}. Set XDG_CACHE_HOME to a writable folder "
                    "that allows programs to run, with no space, colon or comma in its path."
                )
            yield _whole(build, Path(folder) / name)


def can_preload_from(folder: Path) -> bool:
    """LD_PRELOAD is split at spaces and colons, and by QEMU at commas, with no way to escape them."""
    return not set(str(folder)) & set(" :$,") and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _whole(build: Callable[[Path], None], target: Path) -> Path:
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".building-") as folder:
        build(Path(folder) / target.name)
        os.replace(Path(folder) / target.name, target)
    return target


def c_compiler() -> list[str]:
    """Return the command that CC names, or else the usual one."""
    if named := shlex.split(os.environ.get("CC", "")):
        if shutil.which(named[0]) is None:
            raise InputError(f"CC names {shown(named[0])}, and there is no such C compiler. {_INSTALL}")
        return named
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    raise InputError(f"The recorder needs a C compiler the first time, and found no cc, gcc or clang. {_INSTALL}")


def run_compiler(command: list[str], target: Path, fix: str = _HEADERS) -> None:
    """Run a compiler, which must write `target`. `fix` is the advice if it does not."""
    try:
        ran = subprocess.run(
            [*command, "-o", str(target)], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        complaint = next((line for line in ran.stderr.splitlines() if "error" in line), ran.stderr.strip())
    except OSError as error:
        complaint = str(error)
    if not target.is_file():
        raise InputError(
            f"The C compiler {command[0]} could not build the recorder ({shown(complaint or 'no message', 300)}). {fix}"
        )
