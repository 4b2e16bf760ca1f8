"""Gather what a guest is to hold in a folder, each at the path that it has here."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from jitterlab.base.errors import InputError, shown

_GUESTS_OWN = ("proc", "sys", "dev")
_MOST_LINKS, _PROGRAMS_AT_ONCE = 40, 500
_LIBRARY = re.compile(r"^\t(?:.* => )?(\S*/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


def is_guests_own(path: str) -> bool:
    """Whether the path is in a file system that the guest's kernel makes."""
    return any(each.split("/")[1] in _GUESTS_OWN for each in (os.path.abspath(path), os.path.realpath(path)))


class Contents:
    """Copies are only ever made at paths without links, so none leads out of `root` to a file of the host's."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.size = self.count = 0
        self.skipped: list[str] = []  # within folders, and not readable
        self.programs: list[str] = []

    def add(self, path: str) -> None:
        """Add a file, or a folder with all that is in it, and the links that lead there."""
        if not os.path.exists(path):
            raise InputError(f"with: there is no {shown(path)}. Name a file or a folder to copy into the guest.")
        if is_guests_own(path) or os.path.realpath(path) == "/":
            raise InputError(f"with: the guest has a {shown(path)} of its own. Name the files that the command needs.")
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise InputError(f"with: {shown(path)} is a pipe, a socket or a device. Name a file or a folder.")
        if not os.access(path, os.R_OK):
            raise InputError(f"with: you may not read {shown(path)}. Make it readable, or leave it out.")
        pending = [self.reach(path)]
        while pending:
            pending += self._copy(pending.pop())

    def reach(self, path: str) -> str:
        """Make the folders and links on the way to a path, and return where it leads."""
        reached, parts, links = "/", os.path.join(os.getcwd(), path).split("/")[::-1], 0
        while parts and links <= _MOST_LINKS:
            step = os.path.normpath(os.path.join(reached, parts.pop()))
            if os.path.islink(step):
                target, links = self._link(step), links + 1
                reached = "/" if target.startswith("/") else reached
                parts += target.split("/")[::-1]
            elif os.path.isdir(reached := step):
                self._make_folder(step)
        return reached

    def add_libraries(self, environment: Mapping[str, str]) -> None:
        """Add what the loader would for the programs and libraries so far."""
        for start in range(0, len(self.programs), _PROGRAMS_AT_ONCE):
            for library in _libraries_of(self.programs[start : start + _PROGRAMS_AT_ONCE], environment):
                self.add(library)
                # The C library opens this one by itself, when a thread exits.
                if os.path.isfile(unwinder := os.path.join(os.path.dirname(library), "libgcc_s.so.1")):
                    self.add(unwinder)
        if os.access("/etc/ld.so.cache", os.R_OK):
            self.add("/etc/ld.so.cache")

    def _inside(self, path: str) -> str:
        return f"{self.root}{path}"

    def _link(self, path: str) -> str:
        target = os.readlink(path)
        if not os.path.lexists(self._inside(path)):
            os.symlink(target, self._inside(path))
            self.count += 1
        return target

    def _make_folder(self, path: str) -> None:
        if not os.path.lexists(self._inside(path)):
            os.mkdir(self._inside(path))
            os.chmod(self._inside(path), stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU)
            self.count += 1

    def _copy(self, path: str) -> list[str]:
        """Copy one entry, and return those that it leads to. A link to a folder elsewhere is not followed."""
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                self._link(path)
                return [self.reach(path)] if os.path.isfile(path) and not is_guests_own(path) else []
            if stat.S_ISDIR(mode) and path != str(self.root):
                self._make_folder(path)
                return [os.path.join(path, name) for name in os.listdir(path)]
            if stat.S_ISREG(mode) and not os.path.lexists(self._inside(path)):
                self._copy_file(path, mode)
        except (PermissionError, FileNotFoundError):
            self.skipped.append(path)
        return []

    def _copy_file(self, path: str, mode: int) -> None:
        with open(path, "rb") as source, open(self._inside(path), "xb") as copy:
            if source.read(4) == b"\x7fELF" and (mode & 0o111 or ".so" in os.path.basename(path)):
                self.programs.append(path)
            source.seek(0)
            shutil.copyfileobj(source, copy)
            copy.flush()
            status = os.fstat(source.fileno())
            os.chmod(copy.fileno(), mode & 0o777 | stat.S_IRUSR)
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            self.size, self.count = self.size + status.st_size, self.count + 1


def _libraries_of(programs: Iterable[str], environment: Mapping[str, str]) -> set[str]:
    loaders = {name: value for name, value in environment.items() if name in ("LD_LIBRARY_PATH", "LD_PRELOAD")}
    if (ldd := shutil.which("ldd")) is None:
        raise InputError("ldd is needed to find a program's libraries, and is not on the PATH. Install libc-bin.")
    listed = subprocess.run([ldd, *programs], env=loaders, stdin=subprocess.DEVNULL, capture_output=True)
    return {path for path in _LIBRARY.findall(os.fsdecode(listed.stdout)) if os.path.isfile(path)}
