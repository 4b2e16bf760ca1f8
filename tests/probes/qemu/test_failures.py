"""Whatever goes wrong is said, and what was recorded is kept."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

import jitterlab as jl

RECORD = [sys.executable, "-m", "jitterlab", "record", "program", "-o", "known.parquet", "--"]


@pytest.mark.parametrize(
    ("mode", "status", "warning"),
    [
        ("kill", 137, "signal 9"),
        ("crash", 139, "signal 11"),
        ("avx512", 132, "not AVX-512"),
        ("exec", 0, "by exec"),
        ("fork", 0, "forked 1 time"),
        ("close", 7, None),
    ],
)
def test_the_work_of_the_first_process_is_kept_to_its_end(record, mode, status, warning):
    recording = record(mode, 1_000_000, begin="work" if mode != "fork" else "main")
    assert recording.instructions.by_thread == {0: pytest.approx(3_005_000, abs=5000)}
    assert recording.details["exit_status"] == status
    assert [warning in each for each in recording.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not on the PATH.*apt install qemu-user"),
        ("echo qemu-x86_64 version 9.2.1", "built without plugins"),
        ("echo qemu-x86_64 version 6.2.0 -plugin", "7.2 or later"),
        ("exit 1", "gives no version"),
    ],
)
def test_a_qemu_that_will_not_do_is_refused(known, tmp_path, monkeypatch, script, message):
    if script:
        (tmp_path / "qemu-x86_64").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "qemu-x86_64").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(jl.InputError, match=message):
        jl.record_program([known, "work"], tmp_path / "known.parquet")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_record_memory_turns_to_valgrind_if_qemu_starts_nothing(record, known, tmp_path, monkeypatch):
    (tmp_path / "qemu-x86_64").write_text("#!/bin/sh\necho qemu-x86_64 version 7.2.0 -plugin; exit 1\n")
    (tmp_path / "qemu-x86_64").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(jl.JitterlabError, match="QEMU could not start known"):
        record("work")
    result = jl.record_memory([known, "work"], "trace", limit=1000)
    assert (result.provenance["recorder"], result.summary["instructions"]) == ("valgrind", 1000)


def test_a_missing_compiler_and_another_processor_are_refused(record, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(jl.InputError, match="no such C compiler"):
        record("work")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(jl.InputError, match="Linux on x86-64"):
        record("work")


def test_a_script_is_run_by_its_interpreter(record, tmp_path, capfd):
    (tmp_path / "script").write_text('#!/usr/bin/env sh\necho "$1"\n')
    (tmp_path / "script").chmod(0o755)
    recording = record("a, b", program="./script")
    assert (capfd.readouterr().out, recording.details["program"], recording.warnings) == ("a, b\n", "sh", [])


@pytest.mark.slow
def test_a_full_disk_keeps_the_start(record, known, tmp_path):
    record("work")  # so that nothing is left to compile
    most = 600_000

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))

    ran = subprocess.run([*RECORD, known, "chase", "30"], preexec_fn=limit, capture_output=True, text=True)
    assert (ran.returncode, "The disk is full" in ran.stderr) == (1, True)
    kept = jl.inspect("known.parquet")
    assert f"only the first {kept.summary['instructions']:,} instructions" in ran.stderr
    assert kept.summary["instructions"] > 10**6
    assert ["disk filled" in each for each in kept.warnings] == [True]


def test_the_command_has_the_programs_status_and_keeps_no_argument(known, cli, tmp_path):
    ran = cli("record", "program", "-o", "known.parquet", "--", known, "close", "123456")
    assert (ran.status, ran.out, "in 1 thread. The recording is in known.parquet" in ran.err) == (7, "", True)
    assert "123456" not in jl.read("known.parquet").details["command"]
    assert str(known.parent).encode() not in (tmp_path / "known.parquet").read_bytes()
    ran = cli("record", "program", "-o", "known.parquet", "--json", "--anonymize", "--", known, "uneven")
    assert (ran.json["summary"]["threads"], jl.read("known.parquet").host) == (4, None)
