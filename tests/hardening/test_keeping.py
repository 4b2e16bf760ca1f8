"""Ctrl-C and a full disk lose nothing already written. A limit on the size of files stands in for the disk.

tests/probes/test_measure.py and tests/experiments/test_resuming.py send Ctrl-C to `measure` and `sweep`.
"""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.base import files
from jitterlab.display.result import Layout
from jitterlab.workloads.traces.reader import Reader
from tests.hardening.fuzzing import STORED, saved
from tests.hardening.test_fuzz_experiments import SWEEP

RECORDING = STORED / "first-release/attributed.parquet"
NEEDS = {"sync": "cc", "memory": "valgrind"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def _spare_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("jitterlab.base.rescue.spare_folders", lambda: [tmp_path_factory.mktemp("spare")])


@contextmanager
def full_disk(monkeypatch, room=1000):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@contextmanager
def at_the_last_step(monkeypatch, action, after=0):
    """Act just before a finished file takes its name, once `after` others have."""
    usual, done = os.fsync, []

    def fsync(descriptor):
        if len(done) >= after:
            action()
        done.append(usual(descriptor))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        yield


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def ctrl_c():
    signal.default_int_handler(signal.SIGINT, None)


MISHAPS = {
    "full": (full_disk, 1),
    "full at the end": (lambda monkeypatch: at_the_last_step(monkeypatch, no_space), 1),
    "ctrl-c": (lambda monkeypatch: at_the_last_step(monkeypatch, ctrl_c), 130),
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.netgauge", "a.perfetto"])
def test_convert_leaves_the_earlier_file_and_nothing_else(cli, tmp_path, monkeypatch, name, mishap):
    during, status = MISHAPS[mishap]
    saved(tmp_path / name, "earlier")
    with during(monkeypatch):
        ran = cli("convert", RECORDING, name)
    assert ran.status == status
    assert status == 130 or f"{name} could not be written" in ran.err
    assert contents(tmp_path) == {name: b"earlier"}


@pytest.mark.parametrize(("action", "status"), [(no_space, 1), (ctrl_c, 130)])
def test_out_keeps_the_earlier_result_whole_and_the_answer_is_printed(cli, tmp_path, monkeypatch, action, status):
    jl.Result({"events": 1}, {"old": pd.DataFrame({"a": [1]})}, _layout=Layout("recording")).save(tmp_path / "out")
    earlier = contents(tmp_path / "out")
    with at_the_last_step(monkeypatch, action, after=2):
        ran = cli("inspect", RECORDING, "--out", "out", "--json")
    assert (ran.status, contents(tmp_path / "out")) == (status, earlier)
    assert ran.json["summary"]["events"] > 1


def test_a_measurement_that_cannot_be_saved_is_still_shown(cli, tmp_path, monkeypatch):
    saved(tmp_path / "node.parquet", "earlier")
    with at_the_last_step(monkeypatch, no_space):
        ran = cli(
            "measure", "--duration", "200ms", "--cpus", min(os.sched_getaffinity(0)), "-o", "node.parquet", "--json"
        )
    assert (ran.status, contents(tmp_path)) == (1, {"node.parquet": b"earlier"})
    assert "No space left" in ran.err
    assert ran.json["summary"]["span_ns"] > 0


@pytest.mark.parametrize(("action", "ending"), [(no_space, jl.JitterlabError), (ctrl_c, KeyboardInterrupt)])
def test_a_sweep_that_cannot_write_its_table_keeps_its_trials(tmp_path, monkeypatch, action, ending):
    jl.sweep(SWEEP, out=tmp_path)
    table = (tmp_path / "results.csv").read_bytes()
    finish = files._finish
    with monkeypatch.context() as patch:
        patch.setattr(files, "_finish", lambda *paths: action() if paths[1].name == "results.csv" else finish(*paths))
        with pytest.raises(ending):
            jl.sweep(SWEEP, out=tmp_path, replications=3)
    assert (tmp_path / "results.csv").read_bytes() == table
    assert jl.sweep(SWEEP, out=tmp_path, replications=3).summary["reused"] == 6


def require(what):
    if sys.platform != "linux" or not shutil.which(NEEDS[what]):
        pytest.skip(f"needs Linux and {NEEDS[what]}")


@pytest.mark.slow
@pytest.mark.parametrize("what", NEEDS)
def test_record_on_a_full_disk_leaves_the_earlier_file(cli, tmp_path, monkeypatch, what):
    require(what)
    saved(tmp_path / "kept.zst", "earlier")
    # The recorder's buffer counts as a file, so a limit would stop `record sync` before it starts.
    with full_disk(monkeypatch, 20_000) if what == "memory" else at_the_last_step(monkeypatch, no_space):
        ran = cli("record", what, "-o", "kept.zst", "--", "true")
    assert (ran.status, contents(tmp_path)) == (1, {"kept.zst": b"earlier"})
    assert "could not be written" in ran.err


@pytest.mark.slow
@pytest.mark.parametrize("what", NEEDS)
def test_ctrl_c_ends_the_recorded_program_and_keeps_the_recording(tmp_path, what):
    require(what)
    with subprocess.Popen(
        [sys.executable, "-m", "jitterlab", "record", what, "-o", tmp_path / "kept", "--", "cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as recorder:
        os.write(recorder.stdin.fileno(), b"running\n")
        assert recorder.stdout.readline() == b"running\n"
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(120) == 130
    if what == "sync":
        assert jl.read(tmp_path / "kept").details["signal"] == signal.SIGINT
    else:
        assert sum(map(len, Reader(tmp_path / "kept"))) > 10_000


@pytest.mark.slow
@pytest.mark.usefixtures("one_worker")  # several would finish their runs in any order
@pytest.mark.parametrize("study", ["jitter-unit", "cache-scheduling", "schedtask"])
def test_a_study_goes_on_from_its_store_after_ctrl_c_and_after_a_full_disk(cli, tmp_path, monkeypatch, study):
    """Each attempt ends as it stores its second run, so none may repeat one that the attempt before stored."""
    from jitterlab.experiments.store import Store

    offered = []

    def attempt(action):
        before = len(offered)

        def storing(usual, name_of):
            def store(*arguments):
                offered.append(name_of(*arguments))
                return action() if len(offered) > before + 1 else usual(*arguments)

            return store

        with monkeypatch.context() as patch:
            patch.setattr(files, "write_text", storing(files.write_text, lambda path, text: path.name))
            patch.setattr(Store, "add", storing(Store.add, lambda store, trials: [trial[:2] for trial in trials]))
            return cli("reproduce", study, "--quick", "--store", "store").status

    assert [attempt(ctrl_c), attempt(no_space)] == [130, 1]
    stored_first, lost, stored_next, _ = offered
    assert stored_next == lost != stored_first
