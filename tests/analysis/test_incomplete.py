"""A gate never passes on a figure that its file shows to be incomplete, and skipped periods count."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.recordings.completeness import gapless
from jitterlab.recordings.figures import figures_of

FORMATS = Path(__file__).parents[1] / "recordings/formats"
GATES = {
    "max": "max_ns<=1s",
    "p99": "p99_ns<=1s",
    "misses": "deadline_misses<=0",
    "events": "events<=1000000",
    "total": "total_ns<=1s",
    "share": "noise_fraction<=50%",
}
STOP = "  osnoise/1-90  [001] .....  60.000000: osnoise_main: stop tracing hit on cpu 1\n"
MISSED = "9 (0.50%) events missed, results might not be accurate\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def sample(name):
    return (FORMATS / "samples" / name).read_text(encoding="utf-8")


def passed(given):
    result = jl.inspect(given, deadline="1s")
    return {name for name, gate in GATES.items() if not result.unmet(gate)}


@pytest.mark.parametrize(
    ("name", "added", "still_passed"),
    [
        ("osnoise-events.txt", "CPU:1 [LOST 4 EVENTS]\n", ""),
        ("osnoise-events.txt", "# entries-in-buffer/entries-written: 9/90   #P:4\n", "p99 share"),
        ("osnoise-events.txt", "$ cat trace\n", "max p99 misses events total share"),
        ("osnoise-events.txt", STOP, "max p99 misses events total share"),
        ("osnoise-periods.txt", STOP, ""),
        ("osnoise-periods.txt", "CPU:1 [LOST EVENTS]\n", "share"),
        ("ftrace.txt", "CPU:0 [LOST 12 EVENTS]\n", ""),
        ("perf-timehist.txt", "  9999.000000 lost 3 events on cpu 2\n", ""),
        ("rtla-osnoise-top.txt", MISSED, "share"),
        ("rtla-osnoise-top.txt", "osnoise hit stop tracing\n", ""),
        ("rtla-timerlat-top.txt", "unknown number of events missed, results might not be accurate\n", ""),
        ("rtla-timerlat-top.txt", "rtla timerlat hit stop tracing\n", ""),
        ("rtla-timerlat-top.txt", "rtla timerlat hit stop tracing\nThread latency: 21.4 us\n", "max misses events"),
        ("rtla-timerlat-hist.txt", MISSED, "p99"),
        ("cyclictest-stream.txt", "  0:  9:  12\n", ""),
        ("netgauge.out", "\n9500000.00\t2", "p99 share"),
    ],
)
def test_a_loss_or_a_stop_fails_the_gates_that_it_bears_on(saved, tmp_path, name, added, still_passed):
    assert "max" in passed(saved(sample(name)))
    damaged = jl.read(saved(sample(name) + added))
    assert passed(damaged) == set(still_passed.split())
    damaged.save(tmp_path / "stored.parquet")
    assert passed(tmp_path / "stored.parquet") == passed(damaged)
    if damaged.events is not None:
        jl.convert(damaged, tmp_path / "exported.csv")
        assert passed(tmp_path / "exported.csv") <= passed(damaged)


def test_a_timerlat_trace_that_stopped_in_the_irq_is_at_least_as_late_as_that(saved):
    summary = jl.inspect(saved(sample("timerlat.txt").replace("   900 ns", "312000 ns")), deadline="100us").summary
    assert (summary["max_ns"], summary["max_at_least_ns"], summary["lost"]) == (None, 312_000, 1)
    assert (summary["deadline_misses"], summary["deadline_misses_at_least"]) == (None, 1)


@pytest.mark.parametrize(
    ("name", "footer"), [("cyclictest-histogram.txt", "# Total"), ("rtla-timerlat-hist.txt", "over:")]
)
def test_a_histogram_that_lacks_its_overflows_has_no_tail(saved, name, footer):
    assert passed(saved(sample(name).partition(footer)[0])) == set()


def test_a_histogram_of_osnoise_in_which_every_sample_overflowed_is_not_quiet(saved):
    text = (FORMATS / "awkward/osnoise-hist-quiet.txt").read_text().replace("Index", "Index   CPU-002")
    assert passed(saved(text)) == set()


def test_the_worst_of_each_window_gives_the_maximum_but_no_counts(saved):
    assert passed(saved(sample("hwlatdetect.txt"))) == {"max", "p99", "misses"}
    summary = jl.inspect(
        saved("".join(f"0: {10 * line + line % 7}: {line}\n" for line in range(50))), format="cyclictest"
    ).summary
    assert (summary["max_ns"], summary["p99_ns"]) == (49_000, None)


@pytest.mark.parametrize(
    ("name", "end"),
    [("netgauge.out", "9000000.00"), ("rtla-timerlat-top.txt", "  2 #"), ("cyclictest-status.txt", "T: 1")],
)
def test_a_file_that_was_cut_short_has_no_known_maximum(saved, name, end):
    text = sample(name).partition(end)[0]
    with suppress(jl.InputError):
        assert "max" not in passed(saved(text if name == "netgauge.out" else text.rstrip()[:-1]))


def test_causes_without_their_gaps_bound_nothing_from_above(saved):
    lines = sample("osnoise-events.txt").splitlines(keepends=True)
    assert passed(saved("".join(line for line in lines if "sample_threshold" not in line))) == {"p99"}


def test_a_trace_that_only_names_the_detours_loses_none_of_them():
    events, details = pd.DataFrame({"duration_ns": [5]}), {"traced_events_inside_detours": 1.0}
    assert passed(jl.Recording(events=events, span_ns=99, lost={"lost events": 3}, details=details)) == set(GATES)


def test_a_gate_inside_a_wide_bucket_is_not_met(saved):
    result = jl.inspect(saved("duration_us,count\n0,90\n10,9\n50,1\n"), deadline="55us")
    assert result.unmet("max_ns<=60us", "p99_ns<=20us") == []
    assert len(result.unmet("max_ns<=55us", "p99_ns<=15us", "deadline_misses==0")) == 3


def test_misses_of_a_deadline_below_the_threshold_are_unknown():
    recording = jl.Recording(events=pd.DataFrame({"duration_ns": [20_000]}), threshold_ns=10_000)
    assert [figures_of(recording, deadline)[0]["deadline_misses"] for deadline in (5000, 10_000)] == [None, 1]


@given(st.lists(st.integers(0, 50), min_size=1, max_size=150), st.lists(st.integers(0, 99), min_size=1, max_size=3))
def test_the_bounds_hold_whatever_the_lost_events_were(kept, lost):
    def figures(lengths, **fields):
        events = pd.DataFrame({"duration_ns": 1000 * np.array(lengths)})
        return figures_of(jl.Recording(events=events, **fields), 30_000)[0]

    truth, told = figures(kept + lost), figures(kept, lost={"lost events": len(lost)})
    for name in ("p50", "p99", "max"):
        assert (told[f"{name}_at_least_ns"] or 0) <= truth[f"{name}_ns"]
        if told[f"{name}_ns"] is not None:
            assert truth[f"{name}_ns"] <= told.get(f"{name}_at_most_ns", told[f"{name}_ns"])
    assert told["deadline_misses_at_least"] <= truth["deadline_misses"]


@pytest.mark.parametrize("other", [sample("rtla-timerlat-top.txt") + MISSED, "The node did not come up.\n"])
def test_a_folder_passes_no_gate_that_one_of_its_files_leaves_open(saved, tmp_path, other):
    gates = ("max_ns<=1s", "deadline_misses<=0")
    for name in "ab":
        saved(sample("rtla-timerlat-top.txt"), name)
    assert jl.inspect(tmp_path, deadline="1s").unmet(*gates) == []
    saved(other, "c")
    assert len(jl.inspect(tmp_path, deadline="1s").unmet(*gates)) == 2


def stalled(form):
    """A thread with a period of 1 ms that woke 20.5 ms late three times, and 10 us late 2,997 times."""
    latencies = np.full(3000, 10)
    latencies[[500, 1500, 2500]] = 20_500
    status = "T: 0 (   70) P:80 I:1000 C:   3000 Min:     10 Act:   10 Avg:   30 Max:   20500\n"
    histogram = "# Histogram\n000010 002997\n020500 000003\n# Max Latencies: 20500\n# Histogram Overflows: 00000\n"
    thread = {"histogram": {"10": 2997, "20500": 3}, "cycles": 3000, "min": 10, "avg": 30, "max": 20_500, "cpu": 0}
    due = np.cumsum(np.r_[0, 1000 + latencies[:-1] // 1000 * 1000])
    line = "timerlat/0-70 [000] ..... {:.6f}: #{} context thread timer_latency {} ns\n"
    return {
        "stream": "Thread 0 Interval: 1000\n" + "".join(f"0: {at}: {late}\n" for at, late in enumerate(latencies)),
        "real banner": "Thread 0 Interval: 1500\n" + "".join(f"0: {at}: {late}\n" for at, late in enumerate(latencies)),
        "status": status,
        "histogram": histogram,
        "both": status + histogram,
        "json": json.dumps({"cmdline:": "cyclictest -qi1000 -h 30000", "num_threads": 1, "thread": {"0": thread}}),
        "rtla": "# Duration: 0 00:00:03\nIndex Thr-000\n10 2997\n11 0\n20500 3\nover: 0\nmax: 20500\n",
        "tracer": "".join(
            line.format(9 + (due[at] + late) / 1e6, at, 1000 * late) for at, late in enumerate(latencies)
        ),
    }[form]


@pytest.mark.parametrize("form", ["stream", "real banner", "both", "json", "rtla", "tracer"])
def test_the_periods_that_a_late_wake_up_skips_are_misses(saved, form):
    recording = jl.read(saved(stalled(form)))
    for deadline, misses in (("200us", 63), ("10ms", 33), ("21ms", 0)):
        summary = jl.inspect(recording, deadline=deadline).summary
        assert (summary["deadline_misses"], summary["skipped_periods"]) == (misses, 60)


def test_totals_or_an_unstated_interval_only_bound_the_skipped_periods(saved):
    totals, histogram = (jl.inspect(saved(stalled(form)), deadline="200us") for form in ("status", "histogram"))
    assert (totals.summary["deadline_misses_at_least"], totals.summary["skipped_periods_at_least"]) == (21, 20)
    assert [histogram.summary[key] for key in ("deadline_misses", "deadline_misses_at_most")] == [3, None]
    assert histogram.unmet("deadline_misses<=100")  # at an interval of 200 us they are 306
    assert not jl.inspect(saved(stalled("histogram")), deadline="21ms").unmet("deadline_misses==0")


@pytest.mark.parametrize(
    ("command", "misses"),
    [("# cyclictest -q -h 30000", 63), ("$ sudo ./cyclictest -q -i200 -h 30000", 306), ("cyclictest -qN -h 30000", 0)],
)
def test_a_command_above_a_histogram_of_cyclictest_gives_its_interval_and_unit(saved, command, misses):
    result = jl.inspect(saved(f"{command}\n{stalled('histogram')}"), deadline="200us")
    assert not result.unmet(f"deadline_misses=={misses}")


def test_a_command_above_a_histogram_of_osnoise_gives_its_runtime(saved):
    texts = (f"# rtla osnoise hist {options}\n{sample('rtla-osnoise-hist.txt')}" for options in ("-b 5", "-r 100000"))
    whole, tenth = (jl.inspect(saved(text)).summary["noise_fraction_at_least"] for text in texts)
    assert tenth == pytest.approx(10 * whole)


def test_the_rests_of_osnoise_are_cut_out_of_a_replay(cli):
    path = FORMATS / "awkward/osnoise-trace-short-runtime.txt"
    joined = gapless(jl.read(path))
    assert (joined.span_ns, set(np.diff(joined.events["start_ns"]))) == (4 * 10**8, {2 * 10**7})
    assert cli("run", "--noise", path, "--json").json["summary"]["noise_fraction"] == pytest.approx(0.01, rel=0.1)


def test_a_cpu_that_was_watched_late_repeats_and_keeps_its_place_beside_the_others():
    events = pd.DataFrame({"cpu": [0, 1, 1], "start_ns": [890, 890, 950], "duration_ns": 5, "detour": [0, 0, 1]})
    totals = pd.DataFrame({"cpu": [0, 1], "span_ns": [1000, 200]})
    detours = gapless(jl.Recording(events=events, totals=totals, span_ns=1000)).detours()
    late = detours.loc[detours["cpu"] == 1, "start_ns"].tolist()
    assert (len(late), len(detours), {890, 950} <= set(late)) == (10, 11, True)
