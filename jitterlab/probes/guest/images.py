"""The two images that a guest starts from: the archive with its first process, and its disk."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.probes.building import c_compiler, cached, run_compiler
from jitterlab.probes.executable import files_run_by
from jitterlab.probes.guest.contents import Contents, is_guests_own

TOOLS = "/.jitterlab"
_FOLDER = Path(__file__).parent
_BLOCK, _BYTES_AN_INODE = 4096, 16384
_BOOKKEEPING = 1.1  # the journal and the tables


class Command(NamedTuple):
    """What the guest is to run, and where."""

    words: list[str]
    environment: Mapping[str, str]

    def encoded(self) -> bytes:
        """Return it as init.c reads it."""
        environment = {**self.environment, "PATH": f"{self.environment.get('PATH', os.defpath)}:{TOOLS}"}
        lists = (
            [os.getcwd(), files_run_by(self.words)[0]],
            self.words,
            [f"{name}={value}" for name, value in environment.items()],
        )
        return b"".join(b"%d:" % len(each) + b"".join(os.fsencode(text) + b"\0" for text in each) for each in lists)


def init_program() -> AbstractContextManager[Path]:
    """Yield the path of the guest's first process."""
    sources = [_FOLDER / "init.c", _FOLDER / "protocol.h", _FOLDER.with_name("qemu") / "announce.h"]

    def build(target: Path) -> None:
        run_compiler([*c_compiler(), "-O2", "-D_GNU_SOURCE", str(sources[0])], target)

    return cached("init", [path.read_bytes() for path in sources], build)


def write_archive(sink: IO[bytes], init: Path, modules: Sequence[bytes], command: bytes | None) -> None:
    """Write an initramfs. Without a `command`, its init surveys the kernel."""
    with tempfile.TemporaryDirectory(prefix="jitterlab-") as root:
        contents = Contents(Path(root))
        contents.programs.append(str(init))
        contents.add_libraries({})
        entries = [*_entries_in(Path(root))]
    entries += [("init", stat.S_IFREG | 0o755, init.read_bytes()), ("modules", stat.S_IFDIR, b"")]
    entries += [(f"modules/{place:03}", stat.S_IFREG, module) for place, module in enumerate(modules)]
    entries += [("command", stat.S_IFREG, command)] if command else []
    for inode, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        path = os.fsencode(name) + b"\0"
        numbers = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)  # cpio's format "newc"
        for part in (b"070701" + b"%08X" * len(numbers) % numbers + path, content):
            sink.write(part + bytes(-len(part) % 4))
    sink.flush()


def _entries_in(root: Path) -> Iterator[tuple[str, int, bytes]]:
    for folder, folders, others in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *others)):
            content = (
                os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
            )
            yield str(path.relative_to(root)), path.lstat().st_mode, content


def gather(contents: Contents, command: Command, named: Sequence[str], init: Path) -> None:
    """Add the command, the files that are its arguments or are `named`, a shell, and busybox's tools if it is here."""
    (tools := Path(f"{contents.root}{TOOLS}")).mkdir()
    shutil.copy(init, tools / "jitterlab-mark")
    if is_guests_own(os.getcwd()):
        raise InputError(
            f"The guest cannot start in {os.getcwd()}, since it has its own. Run this from another folder."
        )
    contents.reach(".")
    arguments = [word for word in command.words[1:] if os.path.isfile(word) and not is_guests_own(word)]
    for path in (*named, *files_run_by(command.words), "/bin/sh", *(a for a in arguments if os.access(a, os.R_OK))):
        contents.add(path)
    for path in locale_files(command.environment):
        contents.add(path)
    if busybox := shutil.which("busybox"):
        contents.add(busybox)
        listed = subprocess.run([busybox, "--list"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        for name in {*listed.stdout.split()} - {"jitterlab-mark"}:
            (tools / os.path.basename(name)).symlink_to(os.path.abspath(busybox))
    contents.add_libraries(command.environment)


def locale_files(environment: Mapping[str, str], folder: str = "/usr/lib/locale") -> list[str]:
    """Without them a program would silently fall back to the C locale, in which `sort` does half the work."""
    names = {value for name, value in environment.items() if name == "LANG" or name.startswith("LC_")}
    names -= {"", "C", "POSIX"}
    # The C library also tries "C.UTF-8" as "C.utf8".
    names |= {re.sub(r"(?<=\.)[^@]*", lambda codeset: codeset[0].lower().replace("-", ""), name) for name in names}
    paths = [os.path.join(folder, name) for name in (*sorted(names), "locale-archive") if names and "/" not in name]
    return [path for path in (*paths, "/etc/localtime") if os.access(path, os.R_OK)]


def find_mke2fs() -> str:
    """Return the program that makes the disk. It needs no root, though it is often on root's PATH alone."""
    if (path := shutil.which("mke2fs") or shutil.which("mke2fs", path="/usr/sbin:/sbin")) is None:
        raise InputError("mke2fs is needed to make the guest's disk, and was not found. Install e2fsprogs.")
    return path


def write_disk(disk: IO[bytes], contents: Contents, free_bytes: int) -> None:
    """Make an ext4 file system of the contents. What is free in it takes no room here."""
    size = int(_BOOKKEEPING * (contents.size + _BLOCK * contents.count + free_bytes)) + 2**25
    disk.truncate(size - size % _BLOCK)
    words = [
        find_mke2fs(),
        "-qF",
        "-t",
        "ext4",
        "-T",
        "default",
        "-b",
        str(_BLOCK),
        "-m",
        "0",
        "-d",
        str(contents.root),
    ]
    words += ["-N", str(contents.count + size // _BYTES_AN_INODE), "-E", "lazy_journal_init=1,root_owner=0:0"]
    made = subprocess.run(
        [*words, f"/dev/fd/{disk.fileno()}"], pass_fds=[disk.fileno()], stdin=subprocess.DEVNULL, capture_output=True
    )
    if made.returncode:
        raise JitterlabError(
            f"mke2fs could not make the guest's disk ({shown(os.fsdecode(made.stderr).strip(), 300)}). If "
            "the temporary folder is full, set TMPDIR to another."
        )
