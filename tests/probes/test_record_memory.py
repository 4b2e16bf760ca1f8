"""`record memory`, and the filter that valgrind's output passes through."""

import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.probes.child import own_environment
from jitterlab.probes.lackey import RecordFilter, open_compressed
from jitterlab.workloads.traces.reader import Reader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
with_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
INSTRUCTIONS = [b"I  00000010,1\n L 00000020,8\n", b"I  00000011,2\n", b"I  00000013,3\n M 00000030,4\n"] * 2


@given(st.integers(0, 7), st.none() | st.integers(1, 7), st.integers(1, 250))
def test_the_filter_keeps_whole_instructions_however_the_bytes_arrive(skip, limit, step):
    log = b"".join(
        [*INSTRUCTIONS[:2], b"==7== ILLEGAL I\n\n", *INSTRUCTIONS[2:], b"==7== Counted 1\n==7==   IRStmts: 5\nI  000"]
    )
    stream = io.BytesIO()
    records = RecordFilter(stream, skip, limit)
    for start in range(0, len(log), step):
        records.take(log[start : start + step])
    kept = INSTRUCTIONS[skip:][:limit]
    assert stream.getvalue() == b"".join(kept)
    assert records.references == sum({b"1": 2, b"2": 1, b"3": 3}[each[12:13]] for each in kept)
    assert (records.instructions, records.is_full) == (len(kept), skip + len(kept) < len(INSTRUCTIONS))
    assert (records.messages, records.saw_the_end) == (["ILLEGAL I"], True)


@pytest.mark.parametrize(
    ("suffix", "magic"), [(".xz", b"\xfd7z"), (".gz", b"\x1f\x8b"), (".bz2", b"BZh"), (".zst", b"(\xb5"), ("", b"I ")]
)
def test_a_trace_is_compressed_as_its_name_says(tmp_path, suffix, magic):
    with open(tmp_path / "trace", "wb") as raw, open_compressed(raw, suffix) as stream:
        stream.write(b"".join(INSTRUCTIONS))
    assert (tmp_path / "trace").read_bytes().startswith(magic)
    assert sum(map(len, Reader(tmp_path / "trace"))) == 12


def test_a_missing_valgrind_gives_the_install_hint(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    ran = cli("record", "memory", "-o", "trace.xz", "--", sys.executable)
    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert "apt install valgrind" in ran.err


@pytest.mark.parametrize(("keys", "message"), [({"skip": -1}, "skip: -1"), ({"limit": 0}, "limit: 0")])
def test_bad_counts_are_refused(tmp_path, keys, message):
    with pytest.raises(jl.InputError, match=message):
        jl.record_memory("true", tmp_path / "trace", **keys)


@with_valgrind
def test_a_missing_program_or_folder_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(jl.InputError, match="'no-such-program' is not a program"):
        jl.record_memory("no-such-program", tmp_path / "trace")
    with pytest.raises(jl.InputError, match="folder does not exist"):
        jl.record_memory(["touch", tmp_path / "ran"], tmp_path / "none" / "trace")
    assert not list(tmp_path.iterdir())


@pytest.fixture(params=["qemu", "valgrind"])
def recorder(request, monkeypatch):
    if request.param == "valgrind":
        monkeypatch.setattr("platform.machine", lambda: "another")  # for which QEMU is refused
    elif not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-user")
    return request.param


@pytest.mark.slow
@with_valgrind
@pytest.mark.usefixtures("recorder")
class TestRealPrograms:
    def test_the_trace_has_every_instruction_that_is_counted(self, tmp_path, recorder):
        result = jl.record_memory("true", tmp_path / "trace.zst")
        plain = ["valgrind", "--tool=lackey", "true"]  # the loader reads the environment, so that must be the same
        own = subprocess.run(plain, env=own_environment(), capture_output=True, text=True, check=True)
        counted = int(re.search(r"guest instrs: +([\d,]+)", own.stderr)[1].replace(",", ""))
        read = jl.cache(tmp_path / "trace.zst", l1="4KiB,4,64")
        assert read.summary["instructions"] == result.summary["instructions"]
        assert result.provenance["recorder"] == recorder
        if recorder == "valgrind":  # which loads a library of its own, and so has another count than QEMU
            assert result.summary["instructions"] == counted
        assert read.summary["references"] == result.summary["references"]
        assert (result.summary["exit_status"], result.warnings, read.warnings) == (0, [], [])

    def test_output_and_exit_status_are_the_programs_own(self, tmp_path):
        command = [sys.executable, "-m", "jitterlab", "record", "memory", "-o", tmp_path / "trace.gz", "--"]
        script = "read word; echo $word; echo ' L 00000000,1' >&2; exit 7"
        ran = subprocess.run([*command, "sh", "-c", script], input="hello\n", capture_output=True, text=True)
        assert (ran.returncode, ran.stdout, ran.stderr.splitlines()[0]) == (7, "hello\n", " L 00000000,1")
        assert np.concatenate([*Reader(tmp_path / "trace.gz")])["address"].all()

    def test_an_endless_program_is_ended_at_the_limit(self, tmp_path):
        result = jl.record_memory(["sh", "-c", "while :; do :; done"], tmp_path / "trace", skip=300_000, limit=1000)
        assert (tmp_path / "trace").read_text().count("I") == result.summary["instructions"] == 1000
        assert (result.summary["reached_limit"], result.summary["exit_status"], result.warnings) == (True, None, [])

    @pytest.mark.parametrize(("script", "warning"), [("exec env", "by exec"), ("env; :", "other processes")])
    def test_what_the_trace_lacks_is_said(self, tmp_path, script, warning):
        result = jl.record_memory(["sh", "-c", script], tmp_path / "trace", stdout=subprocess.DEVNULL)
        assert [warning in each for each in result.warnings] == [True]

    def test_a_program_that_a_signal_ends_keeps_its_trace(self, tmp_path):
        result = jl.record_memory(["sh", "-c", "kill -TERM $$"], tmp_path / "trace")
        assert result.summary["exit_status"] == 143
        assert sum(map(len, Reader(tmp_path / "trace"))) == result.summary["references"]

    def test_skipping_everything_leaves_an_old_file_alone(self, tmp_path):
        (tmp_path / "trace").write_text("old")
        with pytest.raises(jl.InputError, match="ran only [\\d,]+ instructions"):
            jl.record_memory("true", tmp_path / "trace", skip=10**9)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
