"""Real programs under the recorder. No test depends on how fast or how loaded the machine is."""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

import jitterlab as jl
from jitterlab.display import privacy
from jitterlab.probes.sync.log import Contents
from jitterlab.recordings.sync.calls import CALLS
from jitterlab.recordings.sync.program import RecordedProgram

HOLD_NS = 20 * 10**6
PYTHON = """
import threading
totals = [0] * 3
def add(place):
    totals[place] = sum(i * i for i in range(1_000_000 + place))
threads = [threading.Thread(target=add, args=(place,)) for place in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(totals)
"""


def record(*command, **options):
    """Return the recording, and the program's status, output and errors."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        made = jl.record_sync(command, stdout=out, stderr=err, **options)
        out.seek(0), err.seek(0)
        return made, (made.details["exit_status"], out.read(), err.read())


def plainly(*command):
    ran = subprocess.run(command, capture_output=True, close_fds=False)
    return ran.returncode, ran.stdout, ran.stderr


def replayed_ns(made):
    cores, workload = len(made.cpus), jl.ProgramReplay(recording=made)
    scenario = jl.Scenario(replications=1, machine={"cores": cores}, scheduler={"kind": "eevdf"}, workload=workload)
    return jl.simulate(scenario).summary["runtime_ns"]


def test_each_known_wait_is_traced_to_the_call_that_ended_it(known):
    made, ran = record(known, "waits")
    assert ran == (7, b"done\n", b"")
    program = RecordedProgram(made)
    calls, cause = program.calls, program.dependencies.cause
    held = [row for row in range(len(cause)) if calls.thread[row] == 1 and calls.start[cause[row]] > calls.start[row]]
    held = [row for row in held if cause[row] >= 0]
    assert [(CALLS[calls.call[row]], CALLS[calls.call[cause[row]]]) for row in held] == [
        ("lock", "unlock"),
        ("wait", "signal"),
        ("wait", "broadcast"),
        ("barrier", "barrier"),
        ("sem-wait", "sem-post"),
    ]
    assert (calls.end[held] - calls.start[held] - program.latency[held] >= HOLD_NS).all()
    kinds = jl.inspect(made).tables["sync"].set_index("type")["calls"].to_dict()
    assert kinds == {"signal": 2, "signal-wait": 2, "broadcast": 2, "broadcast-wait": 2, "unlock": 2, "lock-unlock": 1}
    assert jl.inspect(made).tables["calls"].set_index("call")["total_ns"]["sleep"] >= 5 * HOLD_NS


def test_timed_try_and_cancelled_calls_keep_their_results_and_errno(known):
    made, ran = record(known, "results")
    assert ran == plainly(known, "results")
    unusual = made.sync[made.sync["result"] != "ok"]
    assert list(zip(unusual["call"], unusual["result"], strict=True)) == [
        ("trylock", "busy"),
        ("timedlock", "late"),
        ("timedwait", "late"),
        ("sem-trywait", "busy"),
        ("sem-timedwait", "late"),
        ("tryjoin", "busy"),
        ("timedjoin", "late"),
        ("lock", "owner-died"),
        ("wait", "cancelled"),
    ]
    assert list(made.sync.loc[made.sync["call"] == "join", "object"]) == [1, 2]


def test_a_program_that_jumps_out_of_a_wait_runs_on_and_is_recorded(known):
    made, ran = record(known, "jumps")
    assert (ran, made.lost) == ((0, b"timed out\n", b""), {})
    assert list(made.sync.loc[made.sync["call"] == "sem-wait", "result"]) == ["cancelled"]
    assert (made.sync["call"] == "lock").sum() == 3


def test_no_call_of_contending_threads_is_lost_and_no_two_hold_the_mutex_at_once(known):
    made, ran = record(known, "counts")
    assert (ran, made.lost) == ((0, b"8000\n", b""), {})
    table = made.sync
    taken, given = (
        sorted(table.loc[table["call"] == name, at]) for name, at in (("lock", "end_ns"), ("unlock", "start_ns"))
    )
    assert len(taken) == len(given) == 8000
    assert all(release <= later for release, later in zip(given, taken[1:], strict=False))


def test_a_python_without_memfd_create_records(known, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert jl.record_sync([known, "phases"], stdout=subprocess.DEVNULL).details["threads"] == 5


def test_recorded_work_is_the_programs_cpu_time(known):
    made, _ = record(known, "phases")
    threads = jl.inspect(made).tables["threads"].set_index("thread").drop("main")
    assert (threads["cpu_ns"] >= 0.95 * 40 * 475_000).all()
    assert threads["cpu_ns"].sum() <= 2 * 160 * 475_000


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    draws = random.Random(1)
    words = [draws.randbytes(draws.randint(2, 6)).hex() for _ in range(5000)]
    path = tmp_path_factory.mktemp("text") / "words"
    path.write_text(" ".join(draws.choices(words, k=2_400_000)))  # a short run is mostly the placing of its threads
    return path


@pytest.mark.parametrize(
    "name", ["phases", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pigz", "xz", "python"))]
)
def test_a_real_program_is_unchanged_and_its_replay_takes_its_measured_time(name, known, request):
    if name in ("pigz", "xz"):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
        options = ["-p4"] if name == "pigz" else ["-T4", "-1", "--block-size=512KiB"]
        command = [name, *options, "-c", request.getfixturevalue("text")]
    else:
        command = [sys.executable, "-c", PYTHON] if name == "python" else [known, "phases"]
    made, ran = record(*command)
    assert ran == plainly(*command)
    assert made.details["threads"] >= 4
    assert made.span_ns <= made.details["elapsed_ns"]
    # Whatever load the run met is in its recording, so the replay is set against that same run.
    assert replayed_ns(made) == pytest.approx(made.span_ns, rel=0.1)


@pytest.mark.parametrize(
    ("name", "number", "words"), [("crashes", signal.SIGSEGV, "crashed"), ("killed", signal.SIGKILL, "was killed")]
)
def test_a_program_that_dies_leaves_its_calls_and_says_what_is_missing(known, tmp_path, name, number, words):
    _, ran = record(known, name, output=tmp_path / "calls.parquet")
    made = jl.read(tmp_path / "calls.parquet")
    assert ran[0] == 128 + number
    assert made.lost == {"threads without an end": 2, "calls that never returned": 1}
    result = jl.inspect(made)
    assert result.summary["calls"] - (made.sync["call"] == "sleep").sum() == 200 + 3
    assert f"known {words} with signal {number} ({number.name})" in result.warnings[0]
    assert replayed_ns(made) == pytest.approx(made.span_ns, rel=0.1)


@pytest.mark.parametrize(
    ("launcher", "number"), [(False, 0), (True, 0), (False, signal.SIGSEGV), (False, signal.SIGKILL)]
)
def test_threads_that_are_alive_at_the_end_keep_their_work(known, launcher, number):
    made, _ = record(*["sh", "-c", '"$@"; true', "sh"] * launcher, known, "leaves", str(int(number)))
    workload = jl.ProgramReplay(recording=made, delays="none")
    replay = jl.simulate(jl.Scenario(replications=1, machine={"cores": 1}, workload=workload))
    for result in (jl.inspect(made), replay):
        assert list(result.tables["threads"]["cpu_ns"] / 1e6) == pytest.approx([80, 0, 100, 50], abs=15)
    assert not any("lacks the work of a launcher" in each for each in made.warnings)


def test_a_launched_program_that_is_killed_has_the_work_that_was_seen(known):
    made, _ = record("sh", "-c", '"$0" leaves 9; true', known)
    assert list(jl.inspect(made).tables["threads"]["cpu_ns"][1:] / 1e6) == pytest.approx([0, 100, 50], abs=15)
    assert "lacks the work in the last" in made.warnings[1]


def test_a_thread_that_idles_until_the_exit_does_not_hold_a_replay_up(known):
    made, _ = record(known, "leaves", "0")
    table = made.sync.copy()
    for name in ("before_ns", "ns"):  # so the ideal main never waits
        table.loc[table["thread"] == 0, f"queued_{name}"] = table[f"off_{name}"]
    workload = jl.ProgramReplay(recording=replace(made, sync=table), delays="none")
    replay = jl.simulate(jl.Scenario(replications=1, machine={"cores": 4}, workload=workload))
    assert replay.summary["runtime_ns"] < 0.7 * made.span_ns


def test_arguments_are_kept_only_if_asked_for(known):
    assert record(known, "--customer=acme")[0].details["command"] == "known"
    with privacy.keep_private():
        assert record(known, "--customer=acme")[0].details["command"] == f"{known} --customer=acme"


def test_a_signal_between_the_programs_end_and_the_saving_loses_nothing(known, tmp_path, monkeypatch):
    read = Contents.processes
    monkeypatch.setattr(Contents, "processes", lambda self: signal.raise_signal(signal.SIGINT) or read(self))
    with pytest.raises(KeyboardInterrupt):
        record(known, "counts", output=tmp_path / "calls.parquet")
    assert jl.read(tmp_path / "calls.parquet").details["threads"] == 5


def test_a_recording_that_cannot_be_saved_where_it_should_is_saved_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr("jitterlab.base.rescue.spare_folders", lambda: [tmp_path])
    (folder := tmp_path / "gone").mkdir()
    with pytest.raises(jl.JitterlabError, match="It was saved as"):
        record("rmdir", folder, output=folder / "calls.parquet")
    assert jl.read(*tmp_path.glob("jitterlab-*.parquet")).details["program"] == "rmdir"


def test_a_fork_leaves_the_parents_calls_and_counts_the_childs(known):
    made, ran = record(known, "forks")
    assert ran == plainly(known, "forks")
    assert ((made.sync["call"] == "lock").sum(), made.lost) == (41, {"calls of other processes": 10})
    assert "forked 1 time." in jl.inspect(made).warnings[0]


def test_a_launcher_is_passed_over_for_the_program_with_threads(known):
    made, ran = record("sh", "-c", '"$0" counts; exit 4', known)
    assert (made.details["program"], made.details["threads"], ran[0]) == ("known", 5, 4)
    assert "has only known" in made.warnings[0]


def test_a_full_buffer_ends_the_recording_and_not_the_program(known):
    made, ran = record(known, "counts", buffer="64KiB")
    assert ran == (0, b"8000\n", b"")
    assert 0 < jl.inspect(made).summary["calls"] < 1000
    assert "The buffer filled" in made.warnings[0]


def test_the_command_passes_on_the_status_and_says_when_there_were_no_calls(cli, known):
    assert cli("record", "sync", "-o", "waits.parquet", "--", known, "waits").status == 7
    ran = cli("record", "sync", "-o", "none.parquet", "--anonymize", "--", known)
    assert (ran.status, ran.out) == (0, "")
    assert "known made no pthread calls" in ran.err
    assert "made no pthread calls" in cli("inspect", "none.parquet").out
    assert (jl.read("none.parquet").host, "command" in jl.read("none.parquet").details) == (None, False)


@pytest.mark.slow
def test_a_program_gets_its_input_and_the_locale_that_the_command_had(tmp_path):
    script = 'cat; echo "[$LC_CTYPE]"'
    command = [sys.executable, "-m", "jitterlab", "record", "sync", "-o", tmp_path / "f", "--", "sh", "-c", script]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("LC_", "LANG"))}
    assert subprocess.run(command, input=b"given ", capture_output=True, env=environment).stdout == b"given []\n"


@pytest.mark.slow
def test_a_signal_to_jitterlab_goes_to_the_program_and_the_recording_is_kept(tmp_path):
    program = ["sh", "-c", "sleep 1; echo ready; exec sleep 30"]
    command = [sys.executable, "-m", "jitterlab", "record", "sync", "-o", tmp_path / "calls.parquet", "--", *program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
        assert recorder.stdout.readline() == b"ready\n"
        recorder.terminate()
    assert recorder.returncode == 128 + signal.SIGTERM
    assert jl.read(tmp_path / "calls.parquet").details["signal"] == signal.SIGTERM


def test_a_static_program_is_refused(cli, tmp_path):
    built = subprocess.run(["cc", "-static", "-xc", "-", "-o", "static"], input=b"int main(void) { return 0; }")
    if built.returncode:
        pytest.skip("there is no static C library")
    ran = cli("record", "sync", "-o", "calls.parquet", "--", "./static")
    assert (ran.status, os.path.exists("calls.parquet")) == (2, False)
    assert "is statically linked" in ran.err


def test_a_setuid_program_is_refused(known, tmp_path):
    copy = shutil.copy(known, tmp_path)
    os.chmod(copy, 0o4700)
    with pytest.raises(jl.InputError, match="is setuid"):
        record(copy)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": "", "CC": ""}, "needs a C compiler"),
        ({"CC": "no-such-cc"}, "there is no such C compiler"),
        ({"CC": "false"}, "could not build the recorder"),
    ],
)
def test_a_missing_or_broken_compiler_is_named(known, tmp_path, monkeypatch, variables, message):
    for name, value in (variables | {"XDG_CACHE_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(jl.InputError, match=message):
        record(known)


def test_the_compiler_is_needed_only_once(known, monkeypatch):
    record(known)
    monkeypatch.setenv("CC", "no-such-cc")
    assert record(known, "counts")[0].details["threads"] == 5


def test_without_a_cache_the_recorder_is_built_for_one_use_and_not_in_the_package(known, tmp_path, monkeypatch):
    from jitterlab.probes.sync import library

    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file/cache"))
    package = os.path.dirname(library.__file__)
    before = set(os.listdir(package)) | {"__pycache__"}
    assert record(known, "counts")[0].details["threads"] == 5
    assert set(os.listdir(package)) <= before


def test_what_can_be_refused_is_refused_before_the_program_runs(tmp_path):
    touch, kept = ["touch", tmp_path / "ran"], tmp_path / "input"
    kept.touch()
    for command, options, message in (
        (["no-such-program"], {}, "no such program"),
        ([], {}, "is not a command"),
        (touch, {"buffer": "1KiB"}, "out of range"),
        (["cat", kept], {"output": kept}, "would replace it"),
        (touch, {"output": tmp_path / "none/calls.parquet"}, "none"),
    ):
        with pytest.raises(jl.InputError, match=message):
            jl.record_sync(command, **options)
    assert not (tmp_path / "ran").exists()
