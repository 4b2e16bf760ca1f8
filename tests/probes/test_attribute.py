import errno
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.probes import interrupts, kernel_trace, tracefs
from jitterlab.probes.cpus import allowed_cpus
from jitterlab.probes.inject import injecting

CPU = allowed_cpus()[-1]


@pytest.fixture(scope="module")
def instances():
    """The folder of tracefs instances, kept in reach by one of our own."""
    try:
        with tracefs.private_instance() as instance:
            yield instance.folder.parent
    except jl.InputError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def recordings(instances):
    """The machine as it is, and then with a daemon that outlasts the measurement."""
    before = jl.measure("1s", cpus=CPU, attribute=True)
    with injecting("100ms", "2ms", CPU, "60s", name="my [daemon]"):
        return before, jl.measure("3s", cpus=CPU, attribute=True)


def test_an_injected_daemon_is_found_by_name_with_its_period_and_its_time(recordings):
    row = jl.inspect(recordings[1]).tables["sources"].set_index("source").loc["my [daemon]"]
    assert row["period_ns"] == pytest.approx(10**8, rel=0.02)
    assert row["total_ns"] == pytest.approx(0.02 * recordings[1].span_ns, rel=0.25)


def test_compare_calls_an_injected_daemon_new(recordings):
    assert jl.compare(*recordings).tables["sources"].set_index("source").loc["my [daemon]", "change"] == "new"


def test_the_trace_is_on_the_clock_of_the_loop(recordings):
    assert recordings[1].details["traced_events_inside_detours"] > 0.95


def test_the_pieces_fill_their_detours(recordings):
    events = recordings[1].events.assign(end_ns=lambda table: table["start_ns"] + table["duration_ns"])
    same_detour = events["detour"] == events["detour"].shift()
    assert (events["start_ns"] == events["end_ns"].shift())[same_detour].all()
    assert events["duration_ns"].sum() < recordings[1].span_ns
    assert "unattributed" in recordings[1].sources


def test_anonymize_hides_the_names_of_tasks(instances):
    with injecting("10ms", "100us", CPU, "60s", name="secret"):
        recording = jl.measure("300ms", cpus=CPU, attribute=True, anonymize=True)
    assert "task-1" in recording.sources
    assert "secret" not in recording.sources
    assert recording.host is None


@pytest.mark.slow  # beside other tests, the buffer can fill before the measurement begins
def test_a_full_buffer_ends_the_recording_and_is_counted(recordings, monkeypatch):
    monkeypatch.setattr(kernel_trace, "_LARGEST_BUFFER", 64 * 1024)
    with injecting("500us", "20us", CPU, "60s"):
        recording = jl.measure("2s", cpus=CPU, attribute=True)
    assert recording.span_ns < 2 * 10**9
    assert recording.lost["lost events"] > 0
    assert any("trace buffer filled" in warning for warning in recording.warnings)


@pytest.mark.parametrize(
    "inherited", [{"context-info": 0, "irq-info": 0, "fields": 1}, {"latency-format": 1, "hex": 1, "stacktrace": 1}]
)
def test_inherited_options_change_nothing(instances, monkeypatch, inherited):
    watch = tracefs.Instance.watch

    def as_inherited(instance, *arguments):
        for option in inherited.keys() & os.listdir(instance.folder / "options"):
            instance.set(f"options/{option}", inherited[option])
        watch(instance, *arguments)

    monkeypatch.setattr(tracefs.Instance, "watch", as_inherited)
    with injecting("10ms", "200us", CPU, "60s", name="known"):
        assert "known" in jl.measure("300ms", cpus=CPU, attribute=True).sources


def test_a_trace_on_another_clock_names_nothing(instances, monkeypatch):
    monkeypatch.setattr(kernel_trace, "held_by_detours", lambda detours, events: np.zeros(len(events), bool))
    with injecting("10ms", "200us", CPU, "60s"):
        recording = jl.measure("300ms", cpus=CPU, attribute=True)
    assert len(recording.events)
    assert jl.inspect(recording).summary["attributed_share"] is None


def test_detours_are_kept_when_the_trace_cannot_be_read(instances, tmp_path, monkeypatch, capsys):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tracefs.Instance, "copy_text", no_space)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(jl.JitterlabError, match="No space left"):
        jl.measure("200ms", cpus=CPU, attribute=True)
    assert jl.read(capsys.readouterr().err.split()[-1]).span_ns > 0


def test_the_instance_is_removed_after_an_error(instances):
    with pytest.raises(ZeroDivisionError), tracefs.private_instance() as instance:  # noqa: PT012
        assert (instances / instance.folder.name).is_dir()
        raise ZeroDivisionError
    assert not (instances / instance.folder.name).exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_instance_is_removed_after_a_signal(instances, ending):
    script = (
        "from jitterlab.probes.tracefs import private_instance\n"
        "with private_instance() as instance: print(instance.folder.name, flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, process_group=0, **pipes) as child:
        folder = instances / child.stdout.readline().strip()
        assert folder.name.startswith("jitterlab-")
        assert folder.is_dir()
        os.killpg(child.pid, ending)
    for _ in range(400):
        if not folder.exists():
            return
        time.sleep(0.05)
    pytest.fail("the instance is still there")


def test_without_the_privilege_it_says_what_is_needed(cli, monkeypatch):
    def refuse():
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(tracefs, "_mounted_root", lambda: None)
    monkeypatch.setattr(tracefs, "_detached_mount", refuse)
    ran = cli("measure", "--attribute", "--duration", "10ms")
    assert ran.status == 2
    assert "needs root" in ran.err
    assert "/proc/interrupts" in ran.err


def test_plain_measure_shows_the_change_in_the_interrupt_counters(cli, monkeypatch):
    counts = iter((100, 107))
    monkeypatch.setattr(interrupts, "snapshot", lambda: f"  CPU{CPU}\n LOC: {next(counts)}  Local timer interrupts\n")
    rows = cli("measure", "--cpus", CPU, "--duration", "200ms", "--json").json["tables"]["interrupts"]
    assert [(row["interrupt"], row["events"]) for row in rows] == [("LOC", 7)]


def test_interrupt_counters_allow_for_offline_cpus_and_wrapping():
    text = "    CPU0  CPU2  CPU3\n 24:  {}  {}  {}  PCI-MSI  1-edge      eth0 rx\n NMI: 0 0 0  Non-maskable\n ERR: {}\n"
    before, after = text.format(1, 2**32 - 1, 0, 0), text.format(3, 4, 900, 5)
    assert interrupts.changes(before, after, (0, 2)) == [
        {"interrupt": "24", "description": "eth0 rx", "events": 7, "busiest_cpu": 2}
    ]


def test_rounded_times_are_replaced_by_exact_ones_in_order():
    line = b"  a [1] b-7  [001] d.h1.  %s: local_timer_entry: vector=236\n"
    rounded = [b"# tracer: nop\n", line % b"9.000002", line % b"9.000002", line % b"10.000000"]
    exact = [9_000_001_600, 9_000_002_400, 9_500_000_000, 9_999_999_700]
    expected = [line % stamp for stamp in (b"9.000001600", b"9.000002400", b"9.999999700")]
    assert list(tracefs.with_exact_times(rounded, exact)) == expected
