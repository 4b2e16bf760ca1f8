import functools
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.recordings.sync.calls import calls_of


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile known.c with these flags."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not all(map(shutil.which, ["cc", "qemu-x86_64"])):
        pytest.skip("record program needs Linux on x86-64, a C compiler and qemu-user")

    @functools.cache
    def built(*flags):
        program = tmp_path_factory.mktemp("known") / "known"
        subprocess.run(["cc", *flags, "-pthread", Path(__file__).with_name("known.c"), "-o", program], check=True)
        return program

    return built


@pytest.fixture
def known(build, monkeypatch):
    """The optimised program. The compiled recorder stays out of the user's own cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(build("-O2").parent / "cache"))
    return build("-O2")


@pytest.fixture
def record(known, tmp_path, monkeypatch):
    """Record one of its modes, and check what holds for every recording."""
    monkeypatch.chdir(tmp_path)  # for a crash's core file

    def recorded(*words, program=known, **options):
        recording = jl.record_program([program, *map(str, words)], "known.parquet", **options)
        rows, counts = recording.sync, recording.instructions.by_thread
        assert (np.diff(calls_of(recording).thread) >= 0).all()  # it refuses calls that overlap
        assert rows[["instructions_before", "instructions"]].to_numpy().min() >= 0
        for thread, own in rows.groupby("thread"):
            assert (own["call"].iloc[0], own["call"].iloc[-1]) == ("start", "exit")
            assert own["instructions_before"].sum() + own["instructions"].sum() == counts.get(thread, 0)
        return recording

    return recorded
