"""The tools that see stolen time, and perf sched timehist."""

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.recordings.formats.reading import files_in


def rows(table):
    return [tuple(row) for row in table.astype(object).where(table.notna(), None).to_numpy().tolist()]


OSLAT_BUCKETS = [(2, 1000, 2000, 40), (2, 3000, None, 3), (6, 2000, 3000, 20), (6, 3000, 4000, 5)]


@pytest.mark.parametrize("name", ["oslat.txt", "oslat.json"])
def test_oslat_leaves_the_undisturbed_loop_out_and_labels_are_upper_edges(read_sample, name):
    recording = read_sample(name)
    assert rows(recording.histogram) == OSLAT_BUCKETS
    assert rows(recording.totals) == [(2, 4999 * 10**6, 43, 70000, 900043), (6, 4999 * 10**6, 25, 4000, 800025)]
    assert (recording.quantity, recording.threshold_ns) == ("stolen", 1000)


ONE_BUCKET_UP = {"004 (": "005 (", "003 (": "004 (", "002 (": "003 (", "001 (": "001 (us):\t 0 0\n    002 ("}


@pytest.mark.parametrize("banner", ["oslat V 2.50", "oslat V 2.60", ""])
def test_the_versions_of_oslat_that_count_one_bucket_too_high_are_put_right(read_sample, banner):
    recording = read_sample("oslat.txt", ONE_BUCKET_UP | {"oslat V 2.40": banner})
    assert (rows(recording.histogram), recording.totals["max_ns"].tolist()) == (OSLAT_BUCKETS, [70000, 4000])


def test_the_pass_of_a_workload_is_not_noise(read_sample):
    recording = read_sample("oslat.txt", ONE_BUCKET_UP | {"70 4 (us)": "71 5 (us)"})
    assert (rows(recording.histogram), recording.totals["max_ns"].tolist()) == (OSLAT_BUCKETS, [70000, 4000])


def test_a_pass_that_straddles_two_buckets_is_not_noise(read_sample):
    recording = read_sample("oslat.txt", {" 40 0\n": " 400000 0\n"})
    assert (rows(recording.histogram), recording.threshold_ns) == (OSLAT_BUCKETS[1:], 2000)


def test_oslat_with_narrow_buckets_and_rows_left_out(read_sample):
    labels = {"001 (": "0.250 (", "002 (": "0.500 (", "    003 (": "        ......\n  1.750 (", "V 2.40": "V 2.70"}
    assert rows(read_sample("oslat.txt", labels).histogram)[:3] == [
        (2, 250, 500, 40),
        (2, 3750, None, 3),
        (6, 1500, 1750, 20),
    ]


def test_hwlatdetect_gives_the_larger_gap_over_the_time_that_it_watched(read_sample):
    recording = read_sample("hwlatdetect.txt")
    assert rows(recording.events) == [(3, 0, 31000), (3, 7_500_000_000, 8000)]
    assert (rows(recording.totals), recording.threshold_ns) == ([(3, 5 * 10**9)], 5000)


def test_hwlatdetect_may_have_seen_nothing(samples, read_text):
    header = (samples / "hwlatdetect.txt").read_text().partition("Max Latency")[0]
    recording = read_text(header + "Max Latency: Below threshold\nSamples recorded: 0\n")
    assert (len(recording.events), recording.span_ns, recording.lost) == (0, 20 * 10**9, {})


def test_the_hwlat_tracer_reads_like_hwlatdetect(read_text):
    line = "<...>-70 [002] d.... 9.5: #{} inner/outer(us): {}/{}  ts:{}.000000001 count:2 nmi-total:4 nmi-count:1\n"
    recording = read_text("# tracer: hwlat\n" + line.format(1, 12, 3, 100) + line.format(2, 0, 15, 104))
    assert (recording.format, rows(recording.events)) == ("hwlatdetect", [(2, 0, 12000), (2, 4 * 10**9, 15000)])


def test_osnoise_top_takes_the_last_frame_and_the_columns_of_its_header(read_sample):
    recording = read_sample("rtla-osnoise-top.txt")
    assert rows(recording.totals[["cpu", "span_ns", "total_ns", "max_ns", "irq_count", "ipi_count"]]) == [
        (0, 10**9, 350_000, 60_000, 1000, 7),
        (4, 10**9, 50_000, 9000, 990, 12),
    ]
    assert recording.span_ns == 10**9


def test_osnoise_hist_has_lower_edges_and_counts_its_overflows(read_sample):
    recording = read_sample("rtla-osnoise-hist.txt")
    assert rows(recording.histogram)[:3] == [(1, 5000, 10000, 700), (1, 10000, 15000, 90), (1, 30000, None, 1)]
    assert rows(recording.totals) == [(1, 791, 400_000, 404_999), (5, 604, 25_000, 29_999)]
    with pytest.raises(jl.InputError, match="count line says"):
        read_sample("rtla-osnoise-hist.txt", {"10           90         0\n": ""})


def test_osnoise_hist_without_a_header_needs_its_format_named(read_text):
    recording = read_text("3  10  20\n4  1  0\nover: 0 0\n", format="rtla-osnoise")
    assert rows(recording.totals) == [(0, 11), (1, 20)]


def test_each_gap_of_osnoise_is_split_among_its_causes_and_never_added_to_them(read_sample):
    recording = read_sample("osnoise-events.txt")
    assert rows(recording.detours()) == [(1, 1_000_000, 20000), (1, 2_000_000, 4000), (1, 3_994_000, 6000)]
    assert recording.events.groupby("source", observed=True)["duration_ns"].sum().to_dict() == {
        "irq/nvme0:q1": 2000,
        "kworker/1:0 (flush_pages)": 16000,
        "nmi": 500,
        "softirq/RCU": 3000,
        "unattributed": 1500 + 1000 + 6000,
    }
    assert (recording.cpus, recording.span_ns) == ((1,), 4_000_000)
    assert "1 interruption, of 400 ns in all" in recording.notes[0]


def test_without_gaps_the_causes_of_osnoise_are_the_detours(samples, read_text):
    lines = (samples / "osnoise-events.txt").read_text().splitlines(keepends=True)
    recording = read_text("".join(line for line in lines if "sample_threshold" not in line) + "CPU:1 [LOST 4 EVENTS]\n")
    assert recording.events["duration_ns"].sum() == 400 + 2000 + 500 + 16000 + 3000
    assert recording.lost == {"lost events": 4}


def test_the_periods_of_osnoise_add_up(read_sample):
    totals = read_sample("osnoise-periods.txt").totals
    assert rows(totals)[0] == (0, 2 * 10**9, 800_000, 40_000, 4, 1, 2001, 22, 16)


def test_timehist_rows_end_at_their_time_and_are_in_milliseconds(read_sample):
    recording = read_sample("perf-timehist.txt")
    assert rows(recording.events[["cpu", "start_ns", "duration_ns", "source", "pid"]]) == [
        (3, 1_000_000, 3_000_000, "sshd", 60),
        (2, 2_000_000, 1_500_000, "Web [x] 1", 62),
    ]


def test_timehist_with_a_map_of_cpus(read_sample):
    mapped = read_sample(
        "perf-timehist.txt", {"cpu  task": "cpu  0123  task", "2]  ": "2]    s   ", "3]  ": "3]     s  "}
    )
    pd.testing.assert_frame_equal(mapped.events, read_sample("perf-timehist.txt").events)


def test_a_sysjitter_summary_has_buckets_between_its_percentiles(read_sample):
    recording = read_sample("sysjitter-summary.txt")
    assert [row[1:] for row in rows(recording.histogram)] == [
        (1100, 2000, 100),
        (2000, 5000, 80),
        (5000, 300_000, 18),
        (300_000, 400_000, 1),
        (400_000, 400_001, 1),
    ]
    assert rows(recording.totals[["cpu", "events", "total_ns", "max_ns"]]) == [
        (2, 200, 2_000_000, 400_000),
        (3, 0, 0, None),
    ]


SYSJITTER_GAPS = [(5, 1_000_000, 5000), (5, 3_000_000, 20000), (5, 7_000_000, 10000)]


def test_raw_sysjitter_times_are_ends_and_the_core_is_in_the_name(read_sample):
    recording = read_sample("sysjitter-raw.5")
    assert (rows(recording.events), recording.span_ns, recording.threshold_ns) == (SYSJITTER_GAPS, 10**7, 1000)


def test_sorted_and_empty_files_of_sysjitter(read_text):
    header = "# cpu_mhz: 2000\n# threshold: 1000ns\n# n_interruptions: {}\n"
    by_length = "1005000 10000 5000\n7010000 20000 10000\n3020000 40000 20000\n"
    assert rows(read_text(header.format(3) + by_length, "raw.5").events) == SYSJITTER_GAPS
    assert read_text(header.format(0), "raw.5").events.empty
    with pytest.raises(jl.InputError, match="lacks its 6 longest gaps"):
        read_text(header.format(9) + by_length)


def test_a_stall_of_ftq_is_one_event_and_not_a_burst_of_small_counts(read_sample):
    recording = read_sample("ftq.dat")
    assert rows(recording.events.query("duration_ns > 0")) == [(3, 200_000, 300_000)]
    assert (recording.span_ns, recording.host) == (1_100_000, "node1")


def test_llnl_ftq_is_a_pair_of_files_or_two_columns_and_skipped_quanta_are_lost_time(tmp_path, read_text):
    times, counts = [10**12 + 2048 * step for step in (0, 1, 2, 5, 6, 7)], [100, 50, 100, 100, 100, 100]
    (tmp_path / "run_counts.dat").write_text("".join(f"{count}\n" for count in counts))
    recordings = [
        read_text("".join(f"{time}\n" for time in times), "run_times.dat", unit="2GHz"),
        jl.read(tmp_path / "run_counts.dat", unit="2GHz"),
        read_text("".join(f"{time} {count}\n" for time, count in zip(times, counts, strict=True)), unit="2GHz"),
    ]
    assert [each.events["duration_ns"].tolist() for each in recordings] == [[0, 512, 2048, 0, 0, 0]] * 3
    assert [path.name for path in files_in(tmp_path)] == ["input", "run_times.dat"]
    with pytest.raises(jl.InputError, match="clock's rate"):
        jl.read(tmp_path / "run_counts.dat")
    (tmp_path / "run_counts.dat").unlink()
    with pytest.raises(jl.InputError, match="one half of a run"):
        jl.read(tmp_path / "run_times.dat", unit="2GHz")


def test_each_worker_of_fwq_has_its_own_speed_and_minimum(read_sample):
    assert rows(read_sample("fwq.dat").events.query("duration_ns > 0")) == [(4, 1000, 300), (6, 3000, 200)]


def test_serial_fwq_needs_a_rate_and_a_cut_number_is_not_its_minimum(read_text):
    with pytest.raises(jl.InputError, match="--unit 2.6GHz"):
        read_text("4000\n4400\n4000\n4000\n40")
    recording = read_text("4000\n4400\n4000\n4000\n40", unit="4GHz")
    assert (recording.events["duration_ns"].tolist(), recording.lost) == ([0, 100, 0, 0], {"cut last lines": 1})


def test_a_change_of_speed_is_not_counted_as_noise_and_leaves_only_a_bound(read_text):
    result = jl.inspect(read_text("1000\n" * 3 + "2000\n" * 7 + "3000\n", unit="1GHz"))
    assert (result.summary["noise_fraction"], result.summary["noise_fraction_at_least"]) == (None, 1000 / 20_000)
    assert result.unmet("max_ns<=1500ns")


def test_netgauge_rows_are_rounded_to_nanoseconds(read_sample):
    recording = read_sample("netgauge.out")
    assert rows(recording.events) == [(0, 0, 1501), (0, 4_000_000, 200), (0, 9_000_000, 1_000_000)]
    assert (recording.span_ns, recording.threshold_ns, recording.host, recording.warnings) == (10**7, 160, "node1", [])


def test_runs_of_netgauge_are_joined_and_a_cut_one_is_counted(samples, read_text):
    run = (samples / "netgauge.out").read_text()
    recording = read_text(run + run.partition("0.49")[0])
    assert recording.events["start_ns"].tolist() == [0, 4_000_000, 9_000_000, 10_000_000]
    assert recording.lost == {"cut last lines": 1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Method: selfish": "Method: fwq"}, "method 'fwq'"),
        ({"200.49": "-200.49"}, "line 7: .* is not a start and a duration"),
        ({"9000000.00\t": "1.00\t"}, "line 8: .* starts before"),
    ],
)
def test_what_is_not_a_list_of_detours_is_refused(read_sample, changes, message):
    with pytest.raises(jl.InputError, match=message):
        read_sample("netgauge.out", changes)
