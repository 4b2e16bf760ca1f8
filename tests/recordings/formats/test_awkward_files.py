"""Other tools' output with their less common options, and after a run that stopped or lost events."""

from pathlib import Path

import pytest

import jitterlab as jl

FOLDER = Path(__file__).parent / "awkward"
SUMMARIES = {
    "cyclictest-break.txt": {"max_ns": 173_000},
    "cyclictest-ci-stamps.txt": {"max_ns": 57_000, "events": 50_000},
    "cyclictest-nsecs.txt": {"max_ns": 26_418},
    "cyclictest-spike.txt": {"max_ns": 133_000},
    "cyclictest-two-runs.txt": {"max_ns": 640_000, "events": 200_000},
    "fwq-th-stdout.txt": {"max_ns": 10_000, "cpus": 2},
    "histogram-duration-count.csv": {"events": 10_000, "p50_ns": 2000, "max_ns": 140_000},
    "histogram-value-count.csv": {"events": 10_000, "p99_ns": 3000},
    "hwlatdetect-delta.txt": {"max_ns": 46_000, "noise_fraction": None},
    "latency-column.csv": {"max_ns": 52_000, "quantity": "wakeup"},
    "oslat-width-100ns.json": {"max_ns": 6854, "p9999_ns": 6800},
    "oslat-width-5us.txt": {"max_ns": 23_000, "threshold_ns": 5000},
    "osnoise-hist-quiet.txt": {"events": 0, "noise_fraction": 0},
    "osnoise-top-stop.txt": {"max_ns": None, "max_at_least_ns": 18_000, "noise_fraction": None},
    "osnoise-trace-short-runtime.txt": {"noise_fraction": 0.01},
    "systrace-legacy.html": {"total_ns": 57_000, "lost": 0},
    "systrace.json": {"total_ns": 57_000, "lost": 0},
    "timehist-long-pids.txt": {"total_ns": 5_500_000},
    "timehist-show-prio.txt": {"total_ns": 5_500_000},
    "timerlat-top-irq-stop.txt": {"max_ns": None, "max_at_least_ns": 312_000},
    "timerlat-top-missed.txt": {"lost": 77_000, "max_ns": None},
    "trace-cmd-ts-diff.txt": {"total_ns": 57_000, "lost": 0},
}


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_file_gives_its_figures(name):
    summary = jl.inspect(FOLDER / name, unit="us" if "value" in name else None).summary
    assert {key: summary[key] for key in SUMMARIES[name]} == SUMMARIES[name]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("cyclictest-break.txt", 3),
        ("cyclictest-two-runs.txt", 3),
        ("timerlat-top-irq-stop.txt", 3),
        ("timerlat-top-missed.txt", 3),
        ("osnoise-top-stop.txt", 3),
        ("cyclictest-nsecs.txt", 0),
    ],
)
def test_a_gate_passes_only_a_run_that_is_known_to_be_within_it(cli, name, status):
    assert cli("inspect", FOLDER / name, "--require", "max_ns<=100us").status == status


def test_thread_n_of_ftq_runs_on_cpu_n():
    assert jl.inspect(FOLDER / "ftq_3.dat").tables["cpus"]["cpu"].tolist() == [3]


def test_a_histogram_of_rtla_without_its_header_is_refused_with_the_option():
    with pytest.raises(jl.InputError, match="--no-header"):
        jl.read(FOLDER / "timerlat-hist-no-header.txt")


@pytest.mark.parametrize(("name", "runtime_ns"), [("any-tag", 5542), ("wide-tag", 5542), ("cpu-300", 1000)])
def test_goal_takes_the_tags_and_cpus_that_loggopsim_takes(cli, name, runtime_ns):
    ran = cli("scale", "--goal", FOLDER / f"goal-{name}.goal", "--rules", "loggopsim", "--json")
    assert ran.json["summary"]["runtime_ns"] == runtime_ns


@pytest.mark.parametrize("stamp", ["2031-04-09T08:15:02.1184410Z ", "[2031-04-09T08:15:02.118Z] ", "[08:15:02] "])
@pytest.mark.parametrize(
    "name",
    ["cyclictest-histogram.txt", "oslat.json", "rtla-timerlat-top.txt", "ftrace.txt", "netgauge.out", "fwq.dat"],
)
def test_the_time_stamps_of_a_log_change_nothing(samples, read_text, name, stamp):
    clean = jl.read(samples / name)
    stamped = read_text("".join(stamp + line for line in (samples / name).read_text().splitlines(keepends=True)))
    assert stamped.lost == clean.lost
    assert all(table.equals(stamped.tables[title]) for title, table in clean.tables.items())


def test_systrace_json_with_other_text_around_it_is_not_taken_for_a_quiet_trace(read_text):
    with pytest.raises(jl.InputError, match="JSON is cut short or damaged"):
        read_text("// node 7\n" + (FOLDER / "systrace.json").read_text())


def test_wide_buckets_of_oslat_are_told_even_where_no_two_rows_adjoin(read_text):
    text = (FOLDER / "oslat-width-5us.txt").read_text()
    recording = read_text(text[: text.index("    010")] + text[text.index("    ...") :])
    assert (recording.threshold_ns, recording.totals["max_ns"].tolist()) == (5000, [23_000])


@pytest.mark.parametrize(
    ("name", "added", "message"),
    [
        ("timerlat-top-missed.txt", "  0 #41000 | 1 0 1 12 | 6 2 5 11\n", "second run"),
        ("osnoise-top-stop.txt", "  5 #3 3000000 60 99.98100 24 8 0 0 31 2 6\n", "second run"),
        (
            "oslat-width-5us.txt",
            "oslat: Trace threshold (50 us) triggered on cpu 2 with 71 us!\n",
            "stopped at a spike",
        ),
    ],
)
def test_a_further_run_never_hides_behind_the_first(read_text, name, added, message):
    with pytest.raises(jl.InputError, match=message):
        read_text((FOLDER / name).read_text() + added)


@pytest.mark.parametrize(
    ("header", "name"),
    [("# entries-in-buffer/entries-written: 9/9   #P:96\n", "osnoise-events.txt"), ("cpus=96\n", "timerlat.txt")],
)
def test_a_trace_says_how_many_cpus_its_node_has(samples, read_text, header, name):
    assert read_text(header + (samples / name).read_text()).details["node_cpus"] == 96
    assert jl.read(FOLDER / "trace-cmd-ts-diff.txt").details["node_cpus"] == 4
