"""Compile and launch MPI programs in tests. What needs a missing MPI is skipped, with the reason."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

MPIS = ("openmpi", "mpich")
# Tests may run as root, and stay on shared memory and loopback.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm,pt2pt",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "UCX_TLS": "self,sm",
    "HYDRA_IFACE": "lo",
    "MPIEXEC_TIMEOUT": "60",  # a stuck rank spins
}
_COMPILERS = {".c": "mpicc", ".cpp": "mpicxx", ".f90": "mpifort", ".F90": "mpifort"}


def tool(name, mpi=None):
    """Return the path of a program, or of one MPI's by its name in Debian, or skip the test."""
    name = f"{name}.{mpi}" if mpi else name
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def launcher(mpi, ranks):
    """Return the words that go before a program."""
    tool("mpicc", mpi)
    return [tool("mpirun", mpi), "-np", str(ranks)]


def compiled(mpi, source, folder, *flags):
    """Compile a file of C, C++ or Fortran into a folder, and return the program's path."""
    source = Path(source)
    if _COMPILERS[source.suffix] == "mpifort":
        tool("gfortran")
    program = Path(folder) / f"{source.stem}-{mpi}"
    subprocess.run([tool(_COMPILERS[source.suffix], mpi), source, "-o", program, *flags], check=True, cwd=folder)
    return str(program)


@pytest.fixture(scope="module", autouse=True)
def mpi_environment(tmp_path_factory):
    """Import this into a test file. What jitterlab builds is shared by the run, and not in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        patch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path_factory.getbasetemp() / "mpi-cache"))
        patch.delenv("MPICC", raising=False)
        yield
