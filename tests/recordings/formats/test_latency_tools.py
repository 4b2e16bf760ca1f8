"""cyclictest and timerlat: wake-up lateness."""

import pytest

import jitterlab as jl

HISTOGRAM = "cyclictest-histogram.txt"


def rows(table):
    return [tuple(row) for row in table.astype(object).where(table.notna(), None).to_numpy().tolist()]


def test_a_cyclictest_histogram_has_no_thread_for_the_sums_and_counts_its_overflows(read_sample):
    recording = read_sample(HISTOGRAM)
    assert (recording.quantity, recording.cpus) == ("wakeup", (0, 1))
    assert rows(recording.histogram)[:3] == [(0, 1000, 2000, 8), (0, 2000, 3000, 90), (0, 4000, None, 2)]
    assert rows(recording.totals[["events", "max_ns"]]) == [(100, 89_000), (100, 3000)]
    assert "microseconds, cyclictest's default" in recording.warnings[0]
    assert "2 of 200 samples overflowed" in recording.warnings[1]


def test_a_named_unit_replaces_the_default_and_its_note(read_sample):
    recording = read_sample(HISTOGRAM, unit="ns")
    assert recording.totals["max_ns"].max() == 89
    assert not any("default" in note for note in recording.notes)


def test_a_sparse_histogram_says_that_its_limit_is_unknown(read_sample):
    gone = {"000000 000000\t000000\t000000\n": "", "# Total: 000000098 000000100 000000198\n": ""}
    recording = read_sample(HISTOGRAM, gone)
    assert recording.totals["events"].tolist() == [100, 100]
    assert "does not give its histogram's limit" in recording.notes[1]


def test_a_histogram_without_its_footer_has_no_maximum_and_says_what_is_missing(samples, read_text):
    recording = read_text((samples / HISTOGRAM).read_text().partition("# Total")[0])
    assert rows(recording.totals) == [(0, 98), (1, 100)]
    assert "samples of 4 µs or more are missing" in recording.notes[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"000090\t": "000091\t"}, r"add up to \[99, 100\].*says \[98, 100\]"),
        ({"000090\t": "0x90\t"}, "line 5: .*0x90.* is not a row"),
        ({"000090\t": ""}, "line 5: .* has 3 numbers"),
        ({"# Thread 1:\n": "000000 000001\t000001\t000002\n"}, "second histogram"),
    ],
)
def test_a_damaged_histogram_is_refused(read_sample, changes, message):
    with pytest.raises(jl.InputError, match=message):
        read_sample(HISTOGRAM, changes)


def test_the_last_status_line_counts_and_a_thread_without_cycles_has_no_times(read_sample):
    totals = read_sample("cyclictest-status.txt").totals
    assert rows(totals) == [(0, 12345678, 3000, 6000, 123456789000, 10**6), (1, 0, None, None, None, 15 * 10**5)]


def test_a_stream_has_lengths_and_no_times(read_sample):
    recording = read_sample("cyclictest-stream.txt")
    assert rows(recording.events[["cpu", "duration_ns"]]) == [
        (0, 12000),
        (0, 15000),
        (1, 230000),
        (0, 11000),
        (1, 19000),
    ]
    assert not recording.timed


def test_a_stream_whose_latencies_dwarf_its_interval_is_in_nanoseconds(read_text):
    stream = "Thread 0 Interval: 1500\n  0:  0:  90000\n  0:  1:  80000\n"
    assert read_text(stream).events["duration_ns"].max() == 90_000
    assert read_text(stream, unit="us").events["duration_ns"].max() == 90_000_000
    assert read_text("WARN: High resolution timers not available\n" + stream).events["duration_ns"].max() == 90_000_000


def test_a_frame_from_before_the_threads_started_is_no_run_of_its_own(read_sample):
    early = "T: 0 (    0) P:80 I:1000 C:      0 Min:1000000 Act:    0 Avg:    0 Max:       0\n"
    assert read_sample("cyclictest-status.txt", {"500\n\n": f"500\n{early}"}).notes == ()


def test_a_second_run_is_told_by_its_maximum_where_a_container_repeats_the_ids(read_text):
    line = "T: 0 (    7) P:80 I:1000 C:    100 Min:      2 Act:    4 Avg:{:5} Max:{:8}\n"
    totals = read_text(line.format(9, 640) + line.format(5, 31)).totals
    assert rows(totals[["events", "mean_ns", "max_ns"]]) == [(200, 7000, 640_000)]


def test_a_stream_gets_the_latency_that_stopped_it_and_the_size_of_its_node(samples, read_text):
    stop = "# Thread Ids: 00070 00071\n# Break thread: 71\n# Break value: 900\n"
    recording = read_text((samples / "cyclictest-stream.txt").read_text() + stop)
    assert (rows(recording.events)[-1], recording.details) == ((1, 900_000, 2), {"node_cpus": 4})


def test_json_gives_real_cpus_and_overflows_from_the_cycles(read_sample):
    recording = read_sample("cyclictest.json")
    assert rows(recording.histogram) == [
        (2, 4000, 5000, 90),
        (2, 10000, 11000, 7),
        (2, 50000, None, 3),
        (3, 5000, 6000, 80),
    ]
    assert (recording.host, recording.span_ns, recording.details["version"]) == ("node1", 2 * 10**9, "2.10")
    assert read_sample("cyclictest.json", {'_ns": 0': '_ns": "0"'}).totals["max_ns"].tolist() == [310_000, 5000]
    assert read_sample("cyclictest.json", {'_ns": 0': '_ns": 1'}).totals["max_ns"].tolist() == [310, 5]


def test_json_without_a_histogram_has_totals_only(read_sample):
    recording = read_sample(
        "cyclictest.json", {" -h 50": "", '"4": 90, "10": 7': "", '"5": 80': "", '"cpu": 3': '"cpu": -1'}
    )
    assert (recording.histogram, recording.cpus, recording.totals["events"].sum()) == (None, (0, 1), 180)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({'"cycles": 80, ': ""}, "'cycles' is missing"), ({'"cycles": 80': '"cycles": 8'}, "more than its 8 cycles")],
)
def test_damaged_json_is_refused(read_sample, changes, message):
    with pytest.raises(jl.InputError, match=message):
        read_sample("cyclictest.json", changes)


def test_timerlat_top_gives_thread_latency_and_leaves_the_row_of_all_out(read_sample):
    recording = read_sample("rtla-timerlat-top.txt")
    assert (recording.quantity, recording.span_ns) == ("wakeup", 3 * 10**9)
    assert rows(recording.totals[["cpu", "events", "max_ns", "irq_max_ns", "user_max_ns"]]) == [
        (0, 3000, 9000, 4000, 9900),
        (2, 2999, 21000, 14000, None),
    ]


def test_timerlat_hist_counts_each_wake_up_once(read_sample):
    recording = read_sample("rtla-timerlat-hist.txt")
    assert rows(recording.histogram) == [(2, 1000, 2000, 600), (2, 2000, 3000, 399), (2, 3000, None, 1)]
    assert rows(recording.totals[["events", "max_ns", "irq_max_ns", "user_max_ns"]]) == [(1000, 300000, 1000, 303000)]


def test_the_timerlat_tracer_pairs_lines_by_cpu_and_number(read_sample):
    recording = read_sample("timerlat.txt")
    assert rows(recording.events) == [(0, 0, 15000, 1000), (1, 1000, 8000, 2000)]
    assert recording.lost == {"wake-ups without a thread latency": 1}
