"""Find the mpicc that goes with a command, and build with it. What is built for one MPI crashes under another."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from jitterlab.base.errors import InputError, shown
from jitterlab.probes.building import cached, run_compiler

OPEN_MPI, MPICH = "Open MPI", "MPICH"  # each with those that share its binary interface, as Intel MPI does MPICH's
_DEBIAN_NAMES = {OPEN_MPI: "mpicc.openmpi", MPICH: "mpicc.mpich"}
_LAUNCHER = re.compile(r"(?:mpirun|mpiexec|orterun|prterun)([.-].*)?")
_INSTALL = "Install it (apt install libopenmpi-dev or libmpich-dev, or load your MPI's module), or name it in MPICC."
_HEADERS = "#include <mpi.h>\n#if defined OPEN_MPI && __has_include(<mpi-ext.h>)\n#include <mpi-ext.h>\n#endif\n"
# A library is loaded into launchers and shells too, so it does not bring MPI with it.
_LIBRARY_FLAGS = ("-shared", "-fPIC", "-pthread", "-Wl,--as-needed", "-ldl")


class Mpi(NamedTuple):
    """An installed MPI."""

    compiler: tuple[str, ...]
    family: str | None  # None if it is neither of the two
    header: str  # mpi.h, preprocessed, with its macros


def find_mpi(words: Sequence[str]) -> Mpi:
    """Return the MPI of a command: that of MPICC, or else the one that its launcher and its program belong to."""
    programs = [Path(found) for word in words if (found := shutil.which(word))]
    launcher = next((path for path in programs if _LAUNCHER.fullmatch(path.name)), None)
    linked = [(path, library) for path in programs if path != launcher and (library := _linked_mpi(path))][:1]
    families = {path: _family_of_library(library) for path, library in linked}
    if launcher is not None and (family := _family_of_launcher(launcher)):
        for path, other in families.items():
            if other not in (family, None):
                raise InputError(
                    f"{path.name} is linked to {other}, and {launcher.name} is {family}'s launcher, under which each "
                    f"rank would run alone. Use {other}'s launcher."
                )
        families[launcher] = family
    witness, wanted = next(((path.name, family) for path, family in families.items() if family), (None, None))
    if named := shlex.split(os.environ.get("MPICC", "")):
        if shutil.which(named[0]) is None:
            raise InputError(f"MPICC names {shown(named[0])}, and there is no such compiler. {_INSTALL}")
        mpi = _mpi_of(named)
        if wanted not in (mpi.family, None):
            raise InputError(
                f"MPICC names the compiler of {mpi.family or 'another MPI'}, and {witness} belongs to {wanted}. "
                f"Name {wanted}'s mpicc, or unset MPICC."
            )
        return mpi
    failure = None
    for compiler in dict.fromkeys(map(shutil.which, _compilers(launcher, [each for _, each in linked], wanted))):
        try:
            if compiler and wanted in ((mpi := _mpi_of([compiler])).family, None):
                return mpi
        except InputError as error:
            failure = failure or error
    whose = f" of {wanted}, to which {witness} belongs" if wanted else ""
    raise failure or InputError(f"There is no mpicc{whose}. {_INSTALL}")


def built(
    mpi: Mpi, source: Path, *, library: bool = False, includes: Mapping[str, str] | None = None
) -> AbstractContextManager[Path]:
    """Yield the path of a program, or of a library to preload. `includes` has the text of its other files."""
    flags = ["-O2", "-std=gnu11", *(_LIBRARY_FLAGS if library else ("-lm",))]
    texts = {**(includes or {}), source.name: source.read_text()}

    def build(target: Path) -> None:
        for name, text in texts.items():
            target.with_name(name).write_text(text)
        run_compiler([*mpi.compiler, str(target.with_name(source.name)), *flags], target, _INSTALL)

    # Two installations of one version differ in the paths that their compilers add.
    identity = (mpi, os.path.realpath(shutil.which(mpi.compiler[0]) or ""), printed_by([*mpi.compiler, "-show"]))
    return cached(source.stem + ".so" * library, [repr((identity, flags, texts)).encode()], build)


def _compilers(launcher: Path | None, libraries: list[Path], family: str | None) -> Iterator[str]:
    """Yield names to try, the likeliest first."""
    while launcher is not None:  # each link may lead into another folder, or to a name with a suffix
        if named := _LAUNCHER.fullmatch(launcher.name):
            yield str(launcher.with_name(f"mpicc{named[1] or ''}"))
            yield str(launcher.with_name("mpicc"))
        launcher = launcher.parent / launcher.readlink() if launcher.is_symlink() else None
    for library in libraries:
        yield from (str(folder / "bin/mpicc") for folder in library.resolve().parents[1:3])
    yield "mpicc"
    yield from (name for each, name in _DEBIAN_NAMES.items() if family in (each, None))


def _mpi_of(compiler: Sequence[str]) -> Mpi:
    with tempfile.TemporaryDirectory(prefix="jitterlab-") as folder:
        source, expanded = Path(folder) / "header.c", Path(folder) / "header.i"
        source.write_text(_HEADERS)
        run_compiler([*compiler, "-E", "-P", "-dD", str(source)], expanded, _INSTALL)
        header = expanded.read_text(errors="replace")
    macros = {OPEN_MPI: "#define OPEN_MPI ", MPICH: "#define MPICH_"}
    return Mpi(tuple(compiler), next((family for family, macro in macros.items() if macro in header), None), header)


def _family_of_launcher(launcher: Path) -> str | None:
    if launcher.resolve().name in ("orterun", "prterun"):
        return OPEN_MPI
    if launcher.resolve().name == "mpiexec.hydra":
        return MPICH
    if not _is_binary(launcher):  # a script of the user's might take no notice of the option, and start the job
        return None
    version = printed_by([str(launcher), "--version"])
    return OPEN_MPI if re.search("Open ?(MPI|RTE)", version) else MPICH if "HYDRA" in version else None


def _linked_mpi(program: Path) -> Path | None:
    listed = printed_by(["ldd", str(program)]) if _is_binary(program) else ""
    found = re.search(r"^\s*libmpi(?:ch|_cray|_gnu\w*|_intel)?\.so\S* => (/.*) \(0x", listed, re.MULTILINE)
    return Path(found[1]) if found else None


def _family_of_library(library: Path) -> str | None:
    content = library.read_bytes()
    return OPEN_MPI if b"ompi_mpi_comm_world" in content else MPICH if b"MPICH" in content else None


def _is_binary(path: Path) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(4) == b"\x7fELF"
    except OSError:
        return False


def printed_by(command: list[str]) -> str:
    """Return what a tool prints, or nothing if it cannot be run."""
    try:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return ran.stdout.decode(errors="replace")
