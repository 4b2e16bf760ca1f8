"""Get the recorder into every rank of a command, on whichever node it runs."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from jitterlab.base import files
from jitterlab.probes.building import can_preload_from
from jitterlab.probes.child import own_environment
from jitterlab.probes.mpi.compiler import OPEN_MPI, Mpi, built, printed_by
from jitterlab.probes.mpi.log import jobs_in
from jitterlab.probes.mpi.wrappers import wrappers

_SOURCES = Path(__file__).with_name("preload")
_FORWARDED = ("LD_PRELOAD", "JITTERLAB_MPI_LOGS")
_LIST, _TUNING_FILES = "mca_base_env_list", "OMPI_MCA_mca_base_envar_file_prefix"
_HOW_TO_RECOVER = """These are the logs of `jitterlab record mpi`, which removes them when it has saved its recording.
If it was killed, this makes the recording, and the folder can then be deleted:

    jitterlab record mpi -o FILE --recover THIS_FOLDER
"""


def preload_library(mpi: Mpi) -> AbstractContextManager[Path]:
    """Yield the recorder's path."""
    includes = {path.name: path.read_text() for path in sorted(_SOURCES.glob("*.c"))}
    return built(mpi, _SOURCES / "preload.c", library=True, includes=includes | {"wrappers.c": wrappers(mpi.header)})


@contextmanager
def log_folder(output: files.PathLike | None) -> Iterator[Path]:
    """Yield a new folder where other nodes are likeliest to see it. Logs outlive a failure, to be recovered."""
    beside = Path(output if output is not None else "jitterlab").absolute()
    try:
        folder = Path(tempfile.mkdtemp(prefix=f"{beside.name[:100]}.logs-", dir=beside.parent))
    except OSError:  # which will do on one node
        folder = Path(tempfile.mkdtemp(prefix="jitterlab.logs-"))
    with suppress(OSError):
        (folder / "README").write_text(_HOW_TO_RECOVER)
    try:
        yield folder
    except BaseException:
        if jobs_in(folder):
            print(f"jitterlab: the logs are kept in {folder}, for record mpi --recover", file=sys.stderr)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def with_recorder(words: list[str], mpi: Mpi, library: Path, folder: Path) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment under which its ranks write their logs into the folder."""
    if can_preload_from(folder):  # nodes that share the folder may not share the cache
        with suppress(OSError):
            library = Path(shutil.copy(library, folder))
    # Last, since sanitizers must come first, and a tool that wraps MPI_X passes it on to our PMPI_X.
    preload = ":".join(filter(None, (os.environ.get("LD_PRELOAD"), str(library))))
    environment = own_environment() | dict(zip(_FORWARDED, (preload, str(folder)), strict=True))
    if mpi.family != OPEN_MPI:  # Hydra and srun pass every variable on
        return words, environment
    # Open MPI passes on those that are named with -x, or those in a list. Before version 5 it refuses both.
    listed = environment.get(f"OMPI_MCA_{_LIST}_delimiter", ";").join(("", *_FORWARDED))
    if _LIST in words[:-1]:
        value = words.index(_LIST) + 1
        return [*words[:value], words[value] + listed, *words[value + 1 :]], environment
    own = environment.get(f"OMPI_MCA_{_LIST}") or _configured_list(mpi)
    if own or not re.search(r"#define OMPI_MAJOR_VERSION [1-4]\b", mpi.header):
        environment[f"OMPI_MCA_{_LIST}"] = own + listed if own else listed[1:]
    elif "," not in str(folder):
        with suppress(OSError):
            (options := folder / "options").write_text("".join(f"-x {name}\n" for name in _FORWARDED))
            environment[_TUNING_FILES] = ",".join(filter(None, (environment.get(_TUNING_FILES), str(options))))
    return words, environment


def _configured_list(mpi: Mpi) -> str:
    """Return the list in the user's or the site's mca-params.conf."""
    tool = Path(shutil.which(mpi.compiler[0]) or "mpicc").with_name("ompi_info")
    settings = printed_by([str(tool), "--parsable", "--level", "9", "--param", "mca", "base"])
    found = re.search(f':{_LIST}:value:"?(.*?)"?$', settings, re.MULTILINE)
    return found[1] if found else ""
