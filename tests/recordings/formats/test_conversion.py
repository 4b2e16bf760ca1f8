import json
from pathlib import Path

import pandas as pd
import pytest

import jitterlab as jl


def recording(starts, durations, **fields):
    columns = {name: fields.pop(name) for name in ("cpu", "source") if name in fields}
    return jl.Recording(events=pd.DataFrame({"start_ns": starts, "duration_ns": durations} | columns), **fields)


@pytest.mark.parametrize("name", ["osnoise-events.txt", "timerlat.txt", "hwlatdetect.txt", "ftrace.txt", "fwq.dat"])
def test_a_csv_starts_with_its_header_and_keeps_what_the_figures_mean(samples, tmp_path, name):
    before = jl.read(samples / name)
    jl.convert(samples / name, tmp_path / "out.csv")
    after = jl.read(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["duration_ns"].tolist() == before.events["duration_ns"].tolist()
    assert after.detours().equals(before.detours())
    for fact in ("quantity", "span_ns", "threshold_ns", "cpus", "sources"):
        assert getattr(after, fact) == getattr(before, fact)
    assert after.details.get("not_replayable") == before.details.get("not_replayable")


@pytest.mark.parametrize("starts", [[], [5 * 10**9]])
def test_a_csv_keeps_quiet_cpus_and_quiet_time(tmp_path, starts):
    jl.convert(recording(starts, [7] * len(starts), cpus=(0, 3), span_ns=10**10), tmp_path / "out.csv")
    after = jl.read(tmp_path / "out.csv")
    assert (after.cpus, after.span_ns, after.events["start_ns"].tolist()) == ((0, 3), 10**10, starts)


def test_odd_names_are_inert_in_a_csv_and_come_back_unchanged(tmp_path):
    names = ["=1+2", "@sum", "'-x", 'a,"b"', "NA", "#1", "007"]
    jl.convert(recording(range(7), [1] * 7, source=names, span_ns=9), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["source"][0] == "'=1+2"
    assert jl.read(tmp_path / "out.csv").events["source"].tolist() == names


def test_a_histogram_is_written_as_its_buckets(samples, tmp_path):
    result = jl.convert(samples / "oslat.txt", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["count"].tolist() == [40, 3, 20, 5]
    assert "lacks the totals" in result.warnings[-1]
    pd.testing.assert_frame_equal(jl.read(tmp_path / "out.csv").histogram, jl.read(samples / "oslat.txt").histogram)


def test_netgauge_text_suits_loggopsim_and_reads_back(tmp_path):
    two_cpus = recording([100, 50, 700], [10, 20, 30], cpu=[2, 5, 2], span_ns=1000, threshold_ns=8, host="n1")
    result = jl.convert(two_cpus, tmp_path / "out.txt")
    lines = (tmp_path / "out.txt").read_text().split("\n")
    rows = [tuple(map(float, line.split())) for line in lines if not line.startswith("#")]
    assert rows == [
        (100, 10),
        (700, 30),
        (1050, 20),
        (2000, 0),
    ]  # sorted, no blank line, and the last start is the length
    assert "joined end to end" in result.warnings[0]
    after = jl.read(tmp_path / "out.txt")
    assert after.events["duration_ns"].tolist() == [10, 30, 20]
    assert (after.span_ns, after.threshold_ns, after.host, after.warnings) == (2000, 8, "n1", [])


def test_perfetto_gets_a_track_for_each_cpu_and_no_overlap(tmp_path):
    events = recording(
        [0, 1000, 1000], [3000, 500, 250], cpu=[1, 1, 4], source=['"a"', "</script>", "c"], quantity="wakeup"
    )
    result = jl.convert(events, tmp_path / "out.json")
    trace = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    spans = [(span["name"], span["ts"], span["dur"]) for span in trace if span["ph"] == "X"]
    assert spans == [('"a"', 0, 3), ("</script>", 3, 0.5), ("c", 1, 0.25)]
    assert [label["args"]["name"] for label in trace if label["name"] == "thread_name"] == ["CPU 1", "CPU 4"]
    assert "began within another" in result.warnings[0]


@pytest.mark.parametrize("victim", ["solver", "40"])
def test_a_victim_turns_activity_into_stolen_time(cli, samples, victim):
    assert cli("convert", samples / "ftrace.txt", "out.parquet", "--victim", victim).status == 0
    stolen = jl.read("out.parquet")
    assert (stolen.quantity, stolen.cpus) == ("stolen", (0,))
    assert stolen.detours().to_numpy().tolist() == [[0, 100_000, 50_000], [0, 200_000, 100_000]]


def test_cpus_and_a_threshold_choose_what_is_written(cli, samples):
    ran = cli(
        "convert", samples / "detours.csv", "out", "--to", "parquet", "--cpus", "0", "--threshold", "5us", "--json"
    )
    assert ran.json["summary"] == {"format": "csv", "to": "parquet", "quantity": "stolen", "rows": 1}
    assert jl.read("out").events["duration_ns"].tolist() == [12_250]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("detours.csv", ["out.bin"], "--to parquet|csv|netgauge|perfetto"),
        ("detours.csv", ["out", "--to", "parket"], "Did you mean 'parquet'"),
        ("detours.csv", ["missing/out.csv"], "folder does not exist"),
        ("detours.csv", ["out.csv", "--cpus", "9"], "no CPU 9"),
        ("timerlat.txt", ["out.txt"], "rows are stolen time"),
        ("hwlatdetect.txt", ["out.txt"], "only the worst gap"),
        ("oslat.txt", ["out.json"], "no start times"),
        ("ftrace.txt", ["out.txt"], "--victim"),
        ("ftrace.txt", ["out.txt", "--victim", "solvre"], "Did you mean 'solver'"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(cli, samples, name, arguments, message):
    ran = cli("convert", samples / name, *arguments)
    assert (ran.status, message in ran.err, list(Path().iterdir())) == (2, True, [])


def test_the_input_is_never_overwritten(cli):
    Path("in.csv").write_text("duration_us\n5\n")
    assert cli("convert", "in.csv", "./in.csv").status == 2
    assert Path("in.csv").read_text() == "duration_us\n5\n"


@pytest.mark.parametrize("name", ["out.csv", "out.txt"])
def test_text_keeps_the_rates_of_cpus_that_were_watched_for_part_of_the_time(tmp_path, name):
    totals = pd.DataFrame({"cpu": [0, 1], "span_ns": [1000, 500]})
    half_watched = recording([10, 20], [30, 30], cpu=[0, 1], span_ns=1000, totals=totals)
    jl.convert(half_watched, tmp_path / name)
    # Netgauge's text has one span, so there each CPU weighs the same.
    assert jl.inspect(tmp_path / name).summary["noise_fraction"] == {"out.csv": 60 / 1500, "out.txt": 0.045}[name]
