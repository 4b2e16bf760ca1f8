from functools import cache
from pathlib import Path

import pytest

from tests.mpi_programs import MPIS, compiled, mpi_environment  # noqa: F401


@pytest.fixture(scope="module", params=MPIS)
def mpi(request):
    return request.param


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    """Give the path of known.c, as one MPI compiles it."""
    return cache(lambda mpi: compiled(mpi, Path(__file__).with_name("known.c"), tmp_path_factory.mktemp(mpi), "-w"))
