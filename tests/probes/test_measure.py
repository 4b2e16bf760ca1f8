import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.base import cgroups
from jitterlab.probes import clocks, cpus
from jitterlab.probes.detour_loop import DetourLoops
from jitterlab.probes.measure import _choose

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these watch a Linux machine")


@pytest.fixture(scope="module")
def one_cpu():
    jl.measure("1ms")  # compiled now, so that child processes start quickly
    return [cpus.allowed_cpus()[-1]]


def test_a_recording_holds_ordered_detours_within_its_span_and_leaves_affinity_alone():
    before = os.sched_getaffinity(0)
    recording = jl.measure("300ms", threshold="500ns")
    assert os.sched_getaffinity(0) == before
    assert 100e6 < recording.span_ns <= 300e6
    assert 0 < recording.details["resolution_ns"] < 500
    assert recording.events["duration_ns"].min() >= 500
    for _, own in recording.events.groupby("cpu"):
        ends = (own["start_ns"] + own["duration_ns"]).to_numpy()
        assert (own["start_ns"].to_numpy()[1:] >= ends[:-1]).all()
        assert ends[-1] <= recording.span_ns


def measuring(*arguments):
    """Start the command, and return once its loop has spun for a while."""
    command = [sys.executable, "-m", "jitterlab", "measure", "--json", *map(str, arguments)]
    child = subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    for _ in range(3000):
        time.sleep(0.02)
        for thread in set(os.listdir(f"/proc/{child.pid}/task")) - {str(child.pid)}:
            with suppress(OSError), open(f"/proc/{child.pid}/task/{thread}/stat") as stat:  # a thread may end
                if int(stat.read().rpartition(")")[2].split()[11]) > 0.4 * os.sysconf("SC_CLK_TCK"):
                    return child
    child.kill()
    pytest.fail("the measurement did not start")


def test_a_known_stall_is_found_and_ctrl_c_keeps_the_recording(one_cpu, tmp_path):
    child = measuring("--duration", "60s", "--cpus", one_cpu[0], "-o", tmp_path / "node.parquet")
    began = time.monotonic()
    child.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    child.send_signal(signal.SIGCONT)
    at_most = time.monotonic() - began
    time.sleep(0.3)
    child.send_signal(signal.SIGINT)
    printed = json.loads(child.communicate(timeout=30)[0])
    assert child.returncode == 130
    assert "interrupted" in printed["warnings"][0]
    assert 0.4e9 < printed["summary"]["max_ns"] < (at_most + 0.2) * 1e9
    assert len(jl.read(tmp_path / "node.parquet").events) == printed["summary"]["events"]


def test_a_full_buffer_ends_the_recording_and_says_so(monkeypatch, one_cpu):
    monkeypatch.setattr("jitterlab.probes.measure._MOST_DETOURS", 5)
    recording = jl.measure("30s", cpus=one_cpu, threshold="100ns")
    assert recording.span_ns < 29e9
    assert len(recording.events) <= 5
    assert any("buffer" in warning and "filled" in warning for warning in recording.warnings)


def test_the_threshold_is_never_below_two_passes_of_the_loop(monkeypatch, one_cpu):
    convert = DetourLoops._convert

    def with_slow_passes(loops, *readings):
        convert(loops, *readings)
        loops.watches[0].pass_ns = 900.0

    monkeypatch.setattr(DetourLoops, "_convert", with_slow_passes)
    recording = jl.measure("200ms", cpus=one_cpu)
    assert recording.threshold_ns == 1800
    assert (recording.events["duration_ns"] >= 1800).all()


def test_it_runs_with_warnings_without_pinning_or_a_cycle_counter(monkeypatch):
    monkeypatch.delattr(os, "sched_setaffinity")
    monkeypatch.setattr(clocks, "has_cycle_counter", lambda: False)
    recording = jl.measure("200ms", cpus=[0])
    assert recording.details["clock"] == "monotonic clock"
    assert 100e6 < recording.span_ns <= 200e6
    assert np.all(
        [
            any(words in warning for warning in recording.warnings)
            for words in ("cannot be pinned", "no usable cycle counter")
        ]
    )


def test_a_quota_limits_the_cpus_and_throttling_is_reported(monkeypatch):
    readings = iter([5_000_000, 12_000_000])
    monkeypatch.setattr(cgroups.Quota, "throttled_ns", lambda self: next(readings))
    monkeypatch.setattr(cpus, "find_quota", lambda: cgroups.Quota(1.5, None))
    recording = jl.measure("200ms")
    assert (len(recording.cpus), jl.inspect(recording).summary["throttled_ns"]) == (1, 7_000_000)
    assert any("throttled the measurement for 7 ms" in warning for warning in recording.warnings)


@pytest.mark.parametrize(
    ("inherited", "cpuset", "chosen", "noted"),
    [
        ({0, 1}, {0, 1, 2, 3}, (0, 1, 2, 3), False),
        ({1}, {0, 1, 2, 3}, (1,), True),
        ({0, 1}, {0, 1, 2}, (0, 1, 2), True),
    ],
)
def test_isolated_cpus_are_measured_or_named(tmp_path, monkeypatch, inherited, cpuset, chosen, noted):
    (tmp_path / "online").write_text("0-3\n")
    (tmp_path / "isolated").write_text("2-3\n")
    monkeypatch.setattr(cpus, "_CPU_FOLDER", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: inherited)
    monkeypatch.setattr(cpus, "pin", lambda wanted: wanted <= cpuset)
    found, notes = _choose(None, None)
    assert (found, any("isolated" in note for note in notes)) == (chosen, noted)
    assert cpus.online_count() == 4


@pytest.mark.parametrize("name", ["node.parquet", "node.csv", "node.netgauge"])
def test_the_size_of_the_node_is_stored_and_survives_conversion(one_cpu, tmp_path, name):
    jl.convert(jl.measure("200ms", cpus=one_cpu), tmp_path / name, cpus=one_cpu)
    assert jl.read(tmp_path / name).details["node_cpus"] == os.sysconf("SC_NPROCESSORS_ONLN")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"duration": 5}, "duration: 5 has no unit"), ({"cpus": [99_999]}, "CPU 99999 does not exist")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(jl.InputError, match=message):
        jl.measure(**options)
