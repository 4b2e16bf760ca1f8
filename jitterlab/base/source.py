"""Digests of jitterlab's own code and data, by which compiled kernels and stored trials are known to be current."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_IMPORT = re.compile(rb"^from (jitterlab[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ANY_IMPORT = re.compile(rb"^ *(?:from|import) jitterlab(?:\.(\w+)|\b)", re.MULTILINE)


def _imported_files(source: bytes, package: Path) -> list[Path]:
    names = [
        [*module.decode().split(".")[1:], *member]
        for module, members in _IMPORT.findall(source)
        for member in ([], *([word] for word in re.findall(r"\w+", members.decode())))
    ]
    return [package.joinpath(*name).with_suffix(".py") for name in names if name]


@cache
def source_digest(file: Path, package: Path = PACKAGE) -> str:
    """Return a digest that changes when `file` does, or a module of jitterlab that loading it loads."""
    sources: dict[Path, bytes] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path not in sources and path.is_file():
            sources[path] = path.read_bytes()
            waiting += _imported_files(sources[path], package)
    return hashlib.sha256(b"".join(sources[path] for path in sorted(sources))).hexdigest()[:16]


class Snapshot:
    """The package's files as they were when it was made."""

    def __init__(self, package: Path = PACKAGE) -> None:
        self.files: dict[str, bytes] = {}
        self._digests: dict[str, str] = {}
        for folder, inner, names in os.walk(package):
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            place = Path(folder).relative_to(package)
            for name in names:
                if not name.startswith("."):
                    with suppress(OSError):  # what cannot be read is no part of any run
                        self.files[(place / name).as_posix()] = Path(folder, name).read_bytes()

    def digest(self, part: str) -> str:
        """Return a digest of a subpackage or a file, and of all the other subpackages that it can lead to.

        Those count whole, since a subpackage also loads its modules by name, and reads its data. "" is everything.
        """
        if part not in self._digests:
            reached, waiting = {part.partition("/")[0]}, [part]
            chosen: set[str] = set()
            while waiting:
                start = waiting.pop()
                names = [name for name in self.files if not start or f"{name}/".startswith(f"{start}/")]
                chosen.update(names)
                code = b"\n".join(self.files[name] for name in names if name.endswith(".py"))
                imported = {name.decode() for name in _ANY_IMPORT.findall(code)} - reached
                reached |= imported
                waiting += imported
            content = hashlib.sha256()
            for name in sorted(chosen):
                content.update(b"%b %d %b" % (os.fsencode(name), len(self.files[name]), self.files[name]))
            self._digests[part] = content.hexdigest()[:16]
        return self._digests[part]


# Taken as the first kernel is defined, since a notebook or a worker keeps its code while the files are updated.
LOADED = Snapshot()
