"""What `record system` finds in a guest whose work is known. A boot takes seconds, so one serves most of these."""

import shutil
import subprocess
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.recordings.instructions import wide
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, OPERATIONS
from jitterlab.recordings.instructions.system import KERNEL, NOBODY, OUTSIDE, OWN, PAGE_SHIFT, PER_CPU, PROGRAM

SCRIPT = """
./calls
./server ./peer
./server ./client
echo changed >kept && cat kept
ls /sys/class/net
echo "$GREETING" >&2
exit 3
"""


def stints_of(recording):
    return recording.system.stints.join(recording.system.types, on="type").assign(is_own=recording.system.is_own)


def after_exec(stints, program, nth=0):
    """Return the own stints of the nth thread that ran a program, from its first instruction on."""
    starts = stints[stints["name"] == program].drop_duplicates("thread")
    return stints.loc[starts.index[nth] :].query(f"is_own and thread == {starts['thread'].iloc[nth]}")


@pytest.fixture(scope="module")
def run(programs, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (programs / "kept").write_text("as it was\n")
    with pytest.MonkeyPatch.context() as patch, open(folder / "out", "w") as out, open(folder / "err", "w") as err:
        patch.setenv("XDG_CACHE_HOME", cache)
        patch.setenv("GREETING", "hello, guest")
        patch.setenv("MALLOC_PERTURB_", "165")  # so that QEMU fails if it uses what it has freed
        patch.setenv("G_SLICE", "always-malloc")
        patch.chdir(programs)
        options = {"with_": ".", "leave_out": ["client", "absent"], "anonymize": True, "stdout": out, "stderr": err}
        recording = jl.record_system(["sh", "-c", SCRIPT], folder / "run.parquet", **options)
    return SimpleNamespace(recording=recording, stints=stints_of(recording), folder=folder)


@pytest.fixture(scope="module")
def touched(run):
    """The stint, the frame and the space of each block and each access, and whether that is a write."""
    trace, system = run.recording.instructions, run.recording.system
    spaces = np.full(2**18, OWN)
    spaces[system.pages["frame"]] = system.pages["space"]
    starts, found = trace.code["address"].to_numpy(np.int64)[wide.firsts_of(trace.code)[:-1]], []
    for stretch in wide.stretches(trace, wide.parts_of(system.stints)):  # it refuses a stint that ends within a block
        words = stretch.words[: stretch.ends[-1]]
        is_access = words & 1 == 1
        addresses = np.where(is_access, words >> DELTA_SHIFT, starts[np.where(is_access, 0, words >> 1)])
        stints = np.repeat(stretch.parts, np.diff(stretch.ends, prepend=0))
        found.append((stints, addresses >> PAGE_SHIFT, is_access, words & 3 == 3))
    stint, frame, is_access, is_write = map(np.concatenate, zip(*found, strict=True))
    return SimpleNamespace(stint=stint, frame=frame, space=spaces[frame], is_access=is_access, is_write=is_write)


def test_the_system_calls_are_exactly_those_that_were_made(run):
    calls = after_exec(run.stints, "calls").query("category == 'system call' and name != 'page fault'")
    assert calls.groupby(["name", "number"])["function"].nunique().to_dict() == {
        ("getppid", 110): 1000, ("getuid", 102): 333, ("uname", 63): 7, ("call 999", 999): 3, ("mmap", 9): 1,
        ("open", 2): 1, ("write", 1): 5, ("fsync", 74): 5, ("nanosleep", 35): 1, ("exit_group", 231): 1,
    }  # fmt: skip


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_user_instructions_are_record_programs_and_one_more_for_each_fault(run, guest):
    own = after_exec(run.stints, "calls")
    alone = sum(jl.record_program([guest / "calls"], "calls.parquet").instructions.by_thread.values())
    inside = own.query("name == 'calls'")
    faults = own.query(f"name == 'page fault' and parent == {own.index[0]}")["function"].nunique()
    assert 200 <= faults <= 210
    assert 200 <= inside["instructions"].sum() - alone <= faults
    assert inside["instructions"].sum() == pytest.approx(alone, rel=0.02)


def test_each_instruction_is_in_one_superfunction_of_its_own_mode(run, touched):
    stints = run.stints
    assert stints["instructions"].sum() == sum(run.recording.instructions.by_thread.values())
    assert (stints.groupby("function")["type"].nunique() == 1).all()
    is_application = (stints["category"] == "application").to_numpy()[touched.stint]
    assert set(touched.space[~touched.is_access & is_application]) == {PROGRAM}
    assert set(touched.space[~touched.is_access & ~is_application]) == {KERNEL}
    assert not {"unknown call", "softirq", "unknown"} & set(stints["name"])


def test_a_call_has_the_same_length_each_time_and_its_application_as_parent(run):
    own = after_exec(run.stints, "calls")
    calls = own.query("name == 'getppid'")
    assert calls.groupby("function")["instructions"].sum().value_counts().iloc[0] >= 995
    assert set(calls["parent"]) == set(own.query("name == 'calls'")["function"]) == {own.index[0]}


def test_pages_are_shared_only_where_copies_would_share_them(run, touched):
    is_application = (run.stints["category"] == "application").to_numpy()[touched.stint]
    written, run_from = (set(touched.frame[each & is_application]) for each in (touched.is_write, ~touched.is_access))
    assert written - run_from  # the rest have been freed, and used for code
    assert not (written - run_from) & set(run.recording.system.pages["frame"])


def test_the_run_queue_and_the_interrupt_stack_are_a_cpus_own(run, touched):
    for name, least in (("schedule", 0.05), ("timer", 0.5)):  # the scheduler's stack is its thread's
        writes = touched.space[touched.is_write & (run.stints["name"] == name).to_numpy()[touched.stint]]
        assert (writes == PER_CPU).mean() > least


def test_the_disk_has_an_interrupt_a_bottom_half_and_a_journal_thread(run):
    stints, kinds = run.stints, run.recording.system.types.set_index("name")
    assert kinds.loc["BLOCK", ["category", "is_asynchronous"]].tolist() == ["bottom half", True]
    assert kinds.loc["jbd2", ["category", "is_asynchronous"]].tolist() == ["bottom half", False]
    assert kinds.index[kinds["is_timer"]].tolist() == ["timer"]
    assert "virtio0-request" in set(stints["name"][stints.query("name == 'BLOCK' and parent >= 0")["parent"]])
    assert "jbd2" in set(stints["name"][stints.query("name == 'fsync' and woken_by >= 0")["woken_by"]])


def test_a_sleep_is_ended_by_the_timer_and_lasts_its_time(run):
    sleep = after_exec(run.stints, "calls").query("name == 'nanosleep'")
    woken = sleep.query("woken_by >= 0").iloc[0]
    assert run.stints["name"][woken["woken_by"]] == "timer"
    assert woken["woken_ns"] - sleep["start_ns"].iloc[0] >= 50_000_000  # how much more is up to the host
    assert run.stints["start_ns"].is_monotonic_increasing
    assert run.recording.span_ns > woken["start_ns"] > woken["woken_ns"]


def test_a_reader_is_woken_by_the_write_that_it_waits_for(run):
    stints, peer = run.stints, after_exec(run.stints, "peer")
    reads = after_exec(stints, "server").query("name == 'read' and woken_by >= 0")
    wakers = stints.loc[reads["woken_by"]].query("name == 'write'")
    assert (len(wakers), set(wakers["thread"])) == (100, set(peer["thread"]))
    first = stints[stints["is_own"] & (stints["thread"] == peer["thread"].iloc[0])].iloc[0]
    assert stints["name"][first["woken_by"]] == "clone"
    assert (stints["woken_by"][~stints["is_own"]] == NOBODY).all()


def test_a_client_is_left_out_and_wakes_from_outside(run):
    assert "client" not in set(run.stints["name"])
    server = after_exec(run.stints, "server", 2)  # after the first one and its child
    assert (server.query("name == 'read'")["woken_by"] == OUTSIDE).sum() == 100
    assert run.recording.details["left_out_instructions"] > 100 * 1000
    assert run.recording.warnings == ["No program named 'absent' was started, so none is left out under that name."]


def test_an_application_is_numbered_by_its_code(run, programs):
    numbers = run.recording.system.types.set_index("name")["number"]
    assert numbers["server"] == numbers["peer"] == zlib.crc32((programs / "peer").read_bytes()) != numbers["calls"]


def test_the_kernel_keeps_its_locks_on_one_cpu(run):
    assert (run.recording.instructions.code["operation"] == OPERATIONS.index("atomic")).sum() > 500


def test_the_command_has_its_streams_and_status_no_network_and_only_copies(run, programs):
    assert (run.folder / "out").read_text() == "changed\nlo\n"
    assert (run.folder / "err").read_text() == "hello, guest\n"
    assert run.recording.details["exit_status"] == 3
    assert (programs / "kept").read_text() == "as it was\n"
    assert not (programs / "written").exists()


def test_an_anonymous_recording_names_no_host_or_path(run, programs):
    recording = run.recording
    texts = [str(recording.metadata()), *recording.system.types["name"], *recording.system.threads["name"]]
    assert recording.host is None
    assert not any(programs.name in text for text in texts)


@pytest.mark.slow
def test_a_region_on_two_cpus_begins_at_the_marker_and_ends_at_the_limit(guest):
    spin = "taskset {} sh -c 'while :; do :; done'"
    script = f"{guest}/calls; {spin.format(1)} & {spin.format(2)} & sleep 0.02; jitterlab-mark begin; wait"
    options = {"cpus": 2, "markers": True, "skip": 3_000_000, "limit": 20_000_001, "stdout": subprocess.DEVNULL}
    recording = jl.record_system(["sh", "-c", script], "two.parquet", with_=guest, **options)
    stints, counts = stints_of(recording), recording.instructions.by_thread
    assert sum(counts.values()) == 20_000_001
    assert counts == pytest.approx({0: 1e7, 1: 1e7}, rel=0.1)
    assert not {"calls", "jitterlab-mark"} & set(stints["name"])
    assert set(stints.query("name == 'timer'")["cpu"]) == {0, 1}
    assert (recording.details["reached_limit"], recording.details["exit_status"]) == (True, None)
    assert recording.span_ns == pytest.approx(20_000_001, rel=0.001)  # nothing was idle or left out
