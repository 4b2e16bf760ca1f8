"""SIGTERM, SIGHUP and a full disk keep what was measured, and leave no partial file."""

import errno
import gzip
import os
import re
import signal
import subprocess
import sys
import tempfile

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.base import files, rescue
from jitterlab.probes.lackey import open_compressed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these measure a Linux machine")
ENDINGS = [signal.SIGTERM, signal.SIGHUP]
# The signal comes twice, as when a connection drops, once the loops have run for a while.
WHILE_MEASURING = """
import os, sys, time
import jitterlab as jl
from jitterlab.cli.app import main
from jitterlab.probes import measure

def wait(seconds):
    time.sleep(0.4)
    os.kill(os.getpid(), {0:d})
    os.kill(os.getpid(), {0:d})

measure._waiter = lambda *_: wait
"""


def python(script, folder, *words):
    def as_from_a_shell():
        for number in ENDINGS:
            signal.signal(number, signal.SIG_DFL)

    (folder / "spare").mkdir(exist_ok=True)
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder / "spare")}, "preexec_fn": as_from_a_shell}
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, **options)


def named_in(message):
    return re.search(r"saved as (\S+)", message)[1]


@pytest.fixture
def spare(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("spare")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("ending", [*ENDINGS, signal.SIGKILL])
def test_a_signal_leaves_no_partial_file_or_none_past_the_next_write(tmp_path, ending):
    script = f"""
import os, time
from jitterlab.base import files
with files.atomic_path("spare/out") as partial:
    partial.write_text("half")
    os.kill(os.getpid(), {ending:d})
    time.sleep(60)
"""
    assert python(script, tmp_path).returncode == -ending
    assert len(os.listdir(tmp_path / "spare")) == (ending == signal.SIGKILL)
    files.write_text(tmp_path / "spare/out", "whole")
    assert os.listdir(tmp_path / "spare") == ["out"]


def test_an_ignored_signal_stays_ignored(tmp_path):
    script = """
import signal
from jitterlab.base import signals
signal.signal(signal.SIGHUP, signal.SIG_IGN)
with signals.unwinding(), signals.deferred():
    signal.raise_signal(signal.SIGHUP)
"""
    assert python(script, tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("ending", "call", "words"),
    [
        (signal.SIGHUP, "main()", "measure --duration 60s -o node.parquet"),
        pytest.param(signal.SIGTERM, "main()", "measure --duration 60s -o node.parquet", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "main()", "run --measure 60s", marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, "main()", "scale --measure 60s --out out", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "jl.measure('60s'); sys.exit(0)", "", marks=pytest.mark.slow),
    ],
)
def test_a_measurement_is_saved_and_the_process_ends_by_the_signal(tmp_path, ending, call, words):
    ran = python(WHILE_MEASURING.format(ending) + call, tmp_path, *words.split())
    assert ran.returncode == -ending, ran.stderr
    recording = jl.read(tmp_path / ("node.parquet" if " -o " in words else named_in(ran.stderr)))
    assert recording.details["interrupted"]
    assert 0 < recording.span_ns < 30e9
    assert len(list(tmp_path.rglob("*.parquet"))) == 1


def test_a_command_that_fails_after_measuring_keeps_the_recording(cli, spare, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(jl, "inspect", fail, raising=False)
    ran = cli("measure", "--duration", "200ms")
    assert ran.status == 1
    assert jl.read(named_in(ran.err)).span_ns > 0


def test_a_command_that_ends_well_leaves_no_spare_file(cli, spare):
    assert (cli("measure", "--duration", "200ms").status, os.listdir(spare)) == (0, [])


def test_a_recording_that_finds_no_room_is_saved_elsewhere_for_its_owner_alone(spare):
    recording = jl.Recording(events=pd.DataFrame({"duration_ns": [5]}))
    with pytest.raises(jl.JitterlabError, match="No space left") as failure:
        rescue.save_or_rescue(recording.save, "/dev/full")
    assert jl.read(named_in(str(failure.value))).digest() == recording.digest()
    assert [path.stat().st_mode & 0o777 for path in spare.iterdir()] == [0o600]


def test_a_disk_that_is_full_already_is_refused_before_measuring(cli, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "wb", buffering=0))  # noqa: SIM115
    monkeypatch.setattr("jitterlab.probes.measure.DetourLoops", lambda *_: pytest.fail("it measured"))
    ran = cli("measure", "-o", "node.parquet")
    assert (ran.status, "No space left" in ran.err) == (1, True)


class SmallDisk:
    def __init__(self, file, room):
        self.file, self.room, self.close = file, room, file.close

    def write(self, content):
        if not self.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.room -= (written := self.file.write(content[: self.room]))
        return written


def test_a_trace_whose_disk_fills_goes_on_elsewhere(tmp_path, spare):
    content = os.urandom(300_000)

    def record():
        with rescue.rescued_stream(tmp_path / "trace.gz") as raw:
            raw._file = SmallDisk(raw._file, 50_001)
            with open_compressed(raw, ".gz") as stream:
                for start in range(0, len(content), 1000):
                    stream.write(content[start : start + 1000])

    with pytest.raises(jl.JitterlabError, match="No space left") as failure:
        record()
    with gzip.open(named_in(str(failure.value))) as stream:
        assert stream.read() == content
    assert os.listdir(tmp_path) == []
