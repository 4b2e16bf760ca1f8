from dataclasses import replace

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.analysis.outliers import find_outliers


def node(noise, extra=None, seconds=10, **metadata):
    sources = {"tick": noise.periodic(seconds, 0.01, 10), "random": noise.poisson(seconds, 30)}
    return noise.recording(seconds, sources | (extra or {}), **metadata)


def test_the_node_with_an_extra_daemon_is_first_and_the_daemon_is_named(noise, cli, tmp_path):
    (tmp_path / "nodes").mkdir()
    for number in range(6):
        extra = {"rogue": noise.periodic(10, 1, 5000)} if number == 4 else None
        node(noise, extra, host=f"n{number}").save(f"nodes/{number}.parquet")
    (tmp_path / "nodes/broken.parquet").write_bytes(b"PAR1 cut short")
    ran = cli("inspect", "nodes", "missing.parquet", "--json", "--require", "outliers==0")
    rows, findings = ran.json["tables"]["recordings"], ran.json["tables"]["findings"]
    assert ran.status == 3
    assert rows[0]["host"] == "n4"
    assert [row["outlier"] for row in rows] == [True, *[False] * 5, None, None]
    assert [row["status"] for row in rows] == ["ok"] * 6 + ["unreadable"] * 2
    assert findings[0]["finding"].startswith("rogue: 0.5% of its time, against none")
    assert ran.json["summary"]["noise_fraction"] == rows[0]["noise_fraction"]


def test_without_names_an_outlier_is_told_by_the_lengths_of_its_detours(noise):
    nodes = [node(noise, {"x": noise.periodic(10, 1, 5000)} if n == 0 else None, named=False) for n in range(4)]
    assert "detours of 1 ms to 10 ms" in jl.inspect(nodes).headline


def test_one_very_long_stall_makes_an_outlier(noise):
    nodes = [node(noise) for _ in range(5)] + [node(noise, {"stall": ([10**9], [5 * 10**6])})]
    assert find_outliers(nodes) == [False] * 5 + [True]


def test_a_lower_threshold_or_a_longer_run_makes_no_outlier(noise):
    nodes = [node(noise).above("15us") for _ in range(4)] + [node(noise, {"tiny": noise.poisson(40, 2000, 3)}, 40)]
    result = jl.inspect(nodes)
    assert (result.summary["outliers"], result.summary["threshold_ns"]) == (0, 15_000)
    assert find_outliers(nodes) == [False] * 5


def test_wake_up_histograms_are_ranked_by_their_tails(noise):
    nodes = [noise.histogram({5: 9000, 10 + n % 2: 1000}) for n in range(4)] + [noise.histogram({5: 9000, 60: 1000})]
    table = jl.inspect([*nodes, node(noise)]).tables["recordings"]
    assert (table["file"].iloc[0], table["outlier"].sum()) == ("recording 5", 1)
    assert table["status"].iloc[-1] == "incomparable"


def with_cpus(noise, hertz):
    parts = [noise.recording(2, {"a": noise.poisson(2, own, 200)}).events.assign(cpu=cpu) for cpu, own in hertz.items()]
    return jl.Recording(events=pd.concat(parts), span_ns=2 * 10**9, threshold_ns=1000)


def test_one_sick_cpu_is_found_beside_a_noisier_housekeeping_cpu(noise):
    usual = dict.fromkeys(range(16), 50) | {0: 1000}
    result = jl.inspect([with_cpus(noise, usual | ({9: 400} if number == 2 else {})) for number in range(5)])
    assert result.tables["recordings"].query("outlier")["file"].tolist() == ["recording 3"]
    assert "a on CPU 9:" in result.headline
    assert result.tables["recordings"]["worst_cpu"].tolist() == [0] * 5


def test_fewer_cpus_or_another_housekeeping_cpu_make_no_outlier(noise):
    shapes = [(8, 0), (8, 0), (8, 0), (8, 7), (2, 0)]
    nodes = [with_cpus(noise, dict.fromkeys(range(cpus), 50) | {busy: 1000}) for cpus, busy in shapes]
    assert find_outliers(nodes) == [False] * 5


def test_one_late_thread_among_many_makes_an_outlier(noise):
    def threads(late):
        parts = [
            noise.histogram({5: 9800, 90 if cpu == late else 10: 200}).histogram.assign(cpu=cpu) for cpu in range(8)
        ]
        return jl.Recording(histogram=pd.concat(parts), quantity="wakeup")

    assert find_outliers([threads(late) for late in (None, None, 5, None)]) == [False, False, True, False]


def test_thresholds_that_are_not_stated_make_no_outlier_and_hide_none(noise):
    def recorded(hertz, threshold):
        return replace(noise.recording(5, {"a": noise.poisson(5, hertz)}).above(threshold), threshold_ns=None)

    nodes = [recorded(1000, "1us"), recorded(3000, "30us"), *(recorded(1000, "30us") for _ in range(4))]
    silent = noise.recording(5, {"a": ([10**9], [60_000])}, threshold_ns=None)
    result = jl.inspect([*nodes, silent])
    assert result.tables["recordings"].query("outlier")["file"].tolist() == ["recording 2"]
    assert result.summary["threshold_ns"] == pytest.approx(30_000, rel=0.01)


def test_totals_at_a_lower_threshold_are_not_judged_against_the_others(noise):
    totals = pd.DataFrame({"cpu": [0], "total_ns": [10**9], "events": [10**5], "max_ns": [50_000]})
    nodes = [node(noise).above("15us") for _ in range(4)]
    result = jl.inspect([jl.Recording(totals=totals, span_ns=10**10, threshold_ns=1000), *nodes])
    assert result.tables["recordings"]["outlier"].isna().tolist() == [True, *[False] * 4]
    assert result.unmet("outliers==0")


def test_two_recordings_are_too_few_to_have_an_outlier(noise):
    result = jl.inspect([node(noise), node(noise, {"rogue": noise.periodic(10, 1, 5000)})])
    assert result.summary["outliers"] is None
    assert result.tables["recordings"]["file"].tolist() == ["recording 2", "recording 1"]


def test_it_is_an_error_if_no_file_can_be_read(tmp_path):
    with pytest.raises(jl.InputError, match="None of the 2 files can be read"):
        jl.inspect([tmp_path / "a", tmp_path / "b"])
