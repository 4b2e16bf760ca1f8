"""Plain histograms, DataFrames, HdrHistogram's files and trace.dat."""

import gzip
import shutil
import struct
from pathlib import Path

import pandas as pd
import pytest

import jitterlab as jl

HGRM = Path(__file__).parent / "awkward/hdrhistogram.hgrm"


def buckets(recording):
    return [(low, None if pd.isna(high) else high, count) for _, low, high, count in recording.histogram.to_numpy()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("latency_ns count\n0 5\n10 0\n20 1\n", [(0, 10, 5), (20, 30, 1)]),
        ("Bucket (us);Frequency\n10;5\n50;2\n", [(10_000, 11_000, 5), (50_000, 51_000, 2)]),
        ("duration_us,count\n0.5,3\n1.0,2\n0.5,1\n", [(500, 1000, 4), (1000, 1500, 2)]),
        ("from_ns,to_ns,count\n0,8,5\n8,16,2\n16,,1\n", [(0, 8, 5), (8, 16, 2), (16, None, 1)]),
        ("upper_ns,count\n8,5\n16,2\n", [(0, 8, 5), (8, 16, 2)]),
        ("le_ns,count\n8,5\n16,7\n+Inf,8\n", [(0, 8, 5), (8, 16, 2), (16, None, 1)]),
    ],
)
def test_a_table_of_buckets_and_counts_is_a_histogram(read_text, text, expected):
    assert buckets(read_text(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "count,latency_us\n0,7\n1,5\n2,7\n",
        "duration_us,frequency\n7,2400\n5,2400\n7,3100\n",
        "start_us,duration_us,count\n0,7,2\n10,5,9\n20,7,4\n",
    ],
)
def test_events_with_a_running_number_or_a_clock_rate_are_no_buckets(read_text, text):
    assert read_text(text).events["duration_ns"].tolist() == [7000, 5000, 7000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value_us,count\n2,1.5\n", "line 2.*not a whole number"),
        ("duration_us,count\n2,9\n3,many\n", "line 3.*not a number"),
        ("value,count\n2,1\n", "has no unit"),
        ("le_us,count\n2,5\n4,3\n", "line 3.*less than"),
        ("low_us,high_us,count\n5,2,1\n", "ends before it begins"),
        ("# node_cpus: many\nduration_us\n5\n", "gives its node 'many' CPUs"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(read_text, text, message):
    with pytest.raises(jl.InputError, match=message):
        read_text(text)


@pytest.mark.parametrize("name", ["out.csv", "out.txt", "out.parquet"])
def test_the_size_of_the_node_is_read_and_survives_conversion(read_text, tmp_path, name):
    jl.convert(read_text("# span: 1s\n# node_cpus: 128\nstart_us,duration_us\n0,5\n90,7\n"), tmp_path / name)
    assert jl.read(tmp_path / name).details["node_cpus"] == 128


def test_a_dataframe_reads_like_its_csv(samples):
    frame = pd.read_csv(samples / "detours.csv", comment="#").assign(span_s=2)
    expected = jl.inspect(samples / "detours.csv").summary
    with_types = frame.drop(columns=["start_us", "duration_us"]).assign(
        duration=pd.to_timedelta(frame["duration_us"], "us"), start=pd.to_timedelta(frame["start_us"], "us")
    )
    for given in (frame, with_types, with_types.set_index("start")):
        assert jl.inspect(given).summary == expected
    assert jl.inspect([frame, frame]).summary["recordings"] == 2
    assert jl.inspect(pd.DataFrame({"duration": [3, 4]}), unit="us").summary["total_ns"] == 7000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"duration_us": [3, None]}), "DataFrame, line 1.*not a number"),
        (pd.DataFrame({"time": [3]}), "no duration column"),
        (5, "not a recording"),
    ],
)
def test_what_is_no_table_of_events_is_refused(given, message):
    with pytest.raises(jl.InputError, match=message):
        jl.inspect(given)


# HdrHistogram 2.1.11 for Java wrote both files, of 9000 times 2 us, 950 times 3 us, 49 times 8 us and once 140 us.
def test_the_intervals_of_a_log_add_up(read_sample):
    recording = read_sample("hdrhistogram.hlog")
    assert buckets(recording) == [(2000, 2001, 9000), (3000, 3002, 950), (8000, 8004, 49), (139_904, 140_032, 1)]
    assert (recording.span_ns, recording.totals["max_ns"].tolist()) == (10**10, [140_031])


def test_a_log_needs_a_unit_and_keeps_its_tags_apart(read_sample):
    changes = {"#[Logged with jHiccup]\n": "", "\n5.000": "\nTag=read,5.000"}
    with pytest.raises(jl.InputError, match="--unit"):
        read_sample("hdrhistogram.hlog", changes)
    assert read_sample("hdrhistogram.hlog", changes, unit="us").totals["max_ns"].tolist() == [3_001_000, 140_031_000]


def test_a_damaged_interval_is_refused(read_sample):
    with pytest.raises(jl.InputError, match="line 5: .* is not a histogram that can be read"):
        read_sample("hdrhistogram.hlog", {"vyFH": "AAAA"})


def test_a_table_of_percentiles_bounds_those_between_its_rows(read_text):
    summary = jl.inspect(HGRM, unit="us").summary
    assert [summary[key] for key in ("events", "p50_ns", "max_ns")] == [10_000, 2000, 140_031]
    assert summary["p99_ns"] <= 3000 <= summary["p99_at_most_ns"] == 3001
    cut = jl.inspect(read_text(HGRM.read_text().partition("     140.031")[0], unit="us")).summary
    assert (cut["max_ns"], cut["p9999_ns"]) == (None, None)


def trace_dat():
    """Return a file as trace-cmd.dat(5) lays out version 6, in which one softirq takes 45,001 ns."""

    def sized(text, code="<Q"):
        return struct.pack(code, len(text)) + text.encode()

    def fields(*rows):
        return "".join(f"\tfield:{name};\toffset:{at};\tsize:{size};\tsigned:0;\n" for name, at, size in rows)

    page = fields(
        (" u64 timestamp", 0, 8), (" local_t commit", 8, 8), (" int overwrite", 8, 1), (" char data", 16, 4080)
    )
    common = fields(
        ("unsigned short common_type", 0, 2), ("unsigned char common_flags", 2, 1), ("int common_pid", 4, 4)
    )
    layout = f'format:\n{common}\n{fields(("unsigned int vec", 8, 4))}\nprint fmt: "vec=%u", REC->vec\n'
    head = b"\x17\x08Dtracing6\0\0\x08" + struct.pack("<I", 4096) + b"header_page\0" + sized(page)
    head += b"header_event\0" + sized("") + struct.pack("<II", 0, 1) + b"irq\0" + struct.pack("<I", 2)
    head += sized(f"name: softirq_entry\nID: 1\n{layout}") + sized(f"name: softirq_exit\nID: 2\n{layout}")
    head += sized("", "<I") * 2 + sized("7 solver\n") + struct.pack("<I", 1) + b"flyrecord\0"
    events = b"".join(struct.pack("<IHxxII", wait << 5 | 3, kind, 7, 1) for wait, kind in ((0, 1), (45_001, 2)))
    data = struct.pack("<QQ", 10**12, len(events)) + events
    return (head + struct.pack("<QQ", 4096, 4096)).ljust(4096, b"\0") + data.ljust(4096, b"\0")


@pytest.mark.skipif(not shutil.which("trace-cmd"), reason="trace-cmd is not installed")
def test_trace_dat_is_read_through_trace_cmd(read_text):
    for content in (trace_dat(), gzip.compress(trace_dat())):
        recording = read_text(content, "-trace.dat")
        assert recording.events[["duration_ns", "source"]].to_numpy().tolist() == [[45_001, "softirq/TIMER"]]
        assert recording.notes[0].startswith(recording.path)
    with pytest.raises(jl.InputError, match="trace-cmd cannot read"):
        read_text(trace_dat()[:200])


def test_without_trace_cmd_the_message_gives_the_command(read_text, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(jl.InputError, match="not installed.*trace-cmd report -t"):
        read_text(trace_dat())


@pytest.mark.parametrize(("events", "share"), [(1, None), (9, None), (100, pytest.approx(0.05, rel=0.02))])
def test_a_few_events_do_not_tell_how_long_was_watched(tmp_path, events, share):
    frame = pd.DataFrame({"start_ms": range(events), "duration_us": 50})
    summary = jl.inspect(frame).summary
    assert (summary["noise_fraction"], summary["max_ns"]) == (share, 50_000)
    if share is None:
        with pytest.raises(jl.InputError, match="Give its span"):
            jl.convert(frame, tmp_path / "netgauge.txt")
