import shutil
import subprocess
from pathlib import Path

import pytest

import jitterlab as jl
from jitterlab.probes.guest.images import find_mke2fs
from jitterlab.probes.guest.kernel import find_kernel
from jitterlab.probes.qemu.emulator import SYSTEM, find_emulator

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """A folder with the guest's programs. `server`, `peer` and `client` are copies of talk.c."""
    try:
        find_emulator(SYSTEM), find_kernel(), find_mke2fs()
    except jl.InputError as error:
        pytest.skip(str(error))
    if not all(map(shutil.which, ["cc", "busybox"])):
        pytest.skip("the guest's tests need a C compiler and busybox")
    folder = tmp_path_factory.mktemp("programs")
    bare = ["-static", "-nostdlib", "-fno-stack-protector"]
    subprocess.run(["cc", "-O2", *bare, HERE / "calls.c", "-o", folder / "calls"], check=True)
    subprocess.run(["cc", "-O2", "-w", HERE / "talk.c", "-o", folder / "server"], check=True)
    for name in ("peer", "client"):
        shutil.copy(folder / "server", folder / name)
    return folder


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """What is built, and the kernel's layout, stay out of the user's own cache."""
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def guest(programs, cache, tmp_path, monkeypatch):
    """Work in an empty folder, and return that of the programs."""
    monkeypatch.setenv("XDG_CACHE_HOME", cache)
    monkeypatch.chdir(tmp_path)
    return programs
