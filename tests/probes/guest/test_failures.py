"""Whatever goes wrong with a guest is said, what was recorded is kept, and nothing is left behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jitterlab as jl

RECORD = [sys.executable, "-m", "jitterlab", "record", "system", "-o", "run.parquet"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpus": 0}, "cpus: 0 is not a number of CPUs"),
        ({"cpus": 1.5}, "cpus: 1.5"),
        ({"limit": 0}, "limit: 0"),
        ({"memory": "8GiB"}, "memory: '8GiB' is out of range"),
        ({"disk": "big"}, "disk: "),
        ({"timeout": "0s"}, "leaves the guest no time"),
        ({"timeout": "soon"}, "timeout: "),
        ({"leave_out": [""]}, "leave_out: "),
        ({"environment": {"N": 1}}, "environment: "),
        ({"with_": 3}, "with: 3 is not a name"),
        ({"with_": "absent"}, "with: there is no 'absent'"),
        ({"with_": "/proc/self"}, "of its own"),
        ({"with_": "/"}, "of its own"),
        ({"kernel": "absent"}, "kernel: there is no file absent"),
        ({"kernel": __file__}, "is not a bzImage"),
        ({"kernel": "."}, "needs a Linux kernel.*dpkg -x"),
    ],
)
def test_bad_input_is_refused_before_a_boot(guest, options, message):
    with pytest.raises(jl.InputError, match=message):
        jl.record_system([guest / "calls"], "run.parquet", **options)
    assert os.listdir() == []


def test_the_output_may_not_be_a_file_of_the_guests(guest):
    Path("data").write_text("mine")
    with pytest.raises(jl.InputError, match="data"):
        jl.record_system([guest / "calls"], "data", with_="data")
    assert Path("data").read_text() == "mine"


def test_a_missing_emulator_is_named_with_its_package(guest, monkeypatch):
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(jl.InputError, match="qemu-system-x86_64 is needed.*apt install qemu-system-x86"):
        jl.record_system([guest / "calls"], "run.parquet")


def emulators_of(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return [child for child in children if Path(f"/proc/{child}/comm").read_text().startswith("qemu-system")]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_emulator_or_temporary_file_outlives_a_signal(guest, tmp_path, number):
    (temporary := tmp_path / "temporary").mkdir()
    words = [*RECORD, "--", "sh", "-c", "echo running; sleep 100"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as recorder:
        assert recorder.stdout.readline() == b"running\n"
        (emulator,) = emulators_of(recorder.pid)
        recorder.send_signal(number)
    deadline = time.monotonic() + 30
    while is_running(emulator) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(emulator)
    assert not os.listdir(temporary)
    if number == signal.SIGTERM:
        assert recorder.returncode == 128 + number
        assert jl.read("run.parquet").warnings == ["The recording ends early: signal 15 ended the guest."]


@pytest.mark.slow
def test_a_guest_that_hangs_is_ended_and_its_console_is_shown(guest, monkeypatch):
    """The clock leaps once the command has spoken, so that a slow boot does not use up the limit."""
    clock = time.monotonic_ns
    monkeypatch.setattr(time, "monotonic_ns", lambda: clock() + 10**12 * bool(os.path.getsize("output")))
    script = "echo '<2>about to hang' >/dev/kmsg; echo waiting; sleep 10000"
    with open("output", "w") as output, pytest.raises(jl.JitterlabError, match="time limit") as caught:
        jl.record_system(["sh", "-c", script], "run.parquet", stdout=output)
    assert all(text in str(caught.value) for text in ("about to hang", "waiting", "run.parquet has the first"))
    assert "reached the time limit" in jl.read("run.parquet").warnings[0]
    assert emulators_of(os.getpid()) == []


@pytest.mark.slow
def test_a_kernel_that_panics_is_shown_and_an_older_file_stays(guest):
    Path("run.parquet").write_text("older")
    with pytest.raises(jl.JitterlabError, match="(?s)stopped before its command.*Kernel panic"):
        jl.record_system(["sh", "-c", "echo c >/proc/sysrq-trigger"], "run.parquet", markers=True)
    assert Path("run.parquet").read_text() == "older"


@pytest.mark.slow
def test_a_region_that_never_begins_is_explained(guest):
    with pytest.raises(jl.InputError, match="calls passed no marker.*exit status 0.*jitterlab-mark begin"):
        jl.record_system([guest / "calls"], "run.parquet", markers=True)
