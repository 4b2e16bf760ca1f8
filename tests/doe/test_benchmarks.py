"""The JSON of hyperfine, Google Benchmark, JMH and pytest-benchmark."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import jitterlab as jl


@pytest.fixture
def analyze(tmp_path):
    def run(document, *arguments, **options):
        (tmp_path / "runs.json").write_text(json.dumps(document))
        return jl.analyze(tmp_path / "runs.json", *arguments, **options)

    return run


def factors(result):
    return {name: [low, high] for name, _, low, high in result.tables["factors"].to_numpy()}


def timed(command, mean, **parameters):
    entry = {"command": command, "mean": 99, "times": [mean - 0.1, mean + 0.1], "exit_codes": [0, 0]}
    return entry | ({"parameters": parameters} if parameters else {})


def test_hyperfine_s_parameters_and_commands_are_factors(analyze):
    tools = (("gzip", 1), ("xz -T1", 4))
    results = [timed(f"{tool} -{n}", n + extra, level=str(n)) for n in (1, 2, 10) for tool, extra in tools]
    result = analyze({"results": results})
    assert factors(result) == {"command": ["gzip -{level}", "xz -T1 -{level}"], "level": ["1", "10"]}
    assert result.tables["effects"].set_index("term").loc["command", "effect"] == pytest.approx(3)
    assert (result.summary["response"], result.summary["runs"]) == ("time", 12)


def test_one_command_is_no_factor_and_versions_stay_apart(analyze):
    result = analyze({"results": [timed(f"python{v} x.py", t, v=v) for v, t in (("3.1", 1), ("3.10", 2))]})
    assert factors(result) == {"v": ["3.1", "3.10"]}
    assert "raises it by 1 s" in result.headline


def test_runs_that_failed_under_hyperfine_are_named(analyze):
    result = analyze({"results": [timed("a", 1), timed("b", 2) | {"exit_codes": [1, None]}]})
    assert any("'b' ended with an error in 2 runs" in warning for warning in result.warnings)


@pytest.mark.skipif(not shutil.which("hyperfine"), reason="hyperfine is not installed")
def test_what_hyperfine_itself_writes(tmp_path):
    arguments = ["-N", "-r", "3", "-L", "n", "1,2", "--export-json", tmp_path / "h.json", "echo {n}", "true {n}"]
    subprocess.run(["hyperfine", *arguments], check=True, capture_output=True, timeout=60)
    means = [entry["mean"] for entry in json.loads((tmp_path / "h.json").read_text())["results"]]
    assert list(jl.analyze(tmp_path / "h.json").tables["treatments"]["mean"]) == pytest.approx(means)


def repeated(name, time, unit="ns"):
    common = {"name": name, "run_name": name, "threads": 1, "iterations": 9, "cpu_time": time / 2, "time_unit": unit}
    runs = [common | {"run_type": "iteration", "real_time": time * scale, "bytes": time} for scale in (0.9, 1.1)]
    return [*runs, common | {"name": f"{name}_mean", "run_type": "aggregate", "real_time": time}]


def test_google_benchmark_s_arguments_are_factors_and_its_aggregates_are_dropped(analyze):
    entries = [
        *repeated("Copy<std::byte>/size:8/1/repeats:2/real_time/threads:1", 1000),
        *repeated("Copy<std::byte>/size:64/1/repeats:2/real_time/threads:1", 3, "us"),
        *repeated("Copy<std::byte>/size:8/1/repeats:2/real_time/threads:2", 2000),
        *repeated("Copy<std::byte>/size:64/1/repeats:2/real_time/threads:2", 0.004, "ms"),
        {"name": "Copy_BigO", "run_name": "Copy", "run_type": "aggregate", "big_o": "N"},
        {"name": "Disk", "run_type": "iteration", "error_occurred": True, "error_message": "no device"},
        {"name": "Net", "run_type": "iteration", "skipped": True, "skip_message": "no device"},
    ]
    result = analyze({"context": {}, "benchmarks": entries})
    assert factors(result) == {"size": ["8", "64"], "threads": ["1", "2"]}
    assert list(result.tables["effects"]["effect"][:2]) == pytest.approx([2e-6, 1e-6])
    assert (result.summary["runs"], result.summary["failed"]) == (8, 2)
    assert analyze({"benchmarks": entries}, "cpu_time").tables["effects"]["effect"][0] == pytest.approx(1e-6)


def test_families_unnamed_arguments_and_settings(analyze):
    entries = [run for name in ("Sum/fast/8", "Sum/fast/8/real_time", "Fill") for run in repeated(name, len(name))]
    treatments = analyze({"benchmarks": entries}).tables["treatments"]
    expected = [["Fill", "none"], ["Sum/fast", "8"], ["Sum/fast/real_time", "8"]]
    assert treatments[["benchmark", "arg1"]].to_numpy().tolist() == expected


def jmh(size, forks, mode="avgt", unit="us/op", key="rawData", threads=1):
    entry = {"benchmark": "demo.Queue.offer", "mode": mode, "threads": threads, "params": {"size": str(size)}}
    return entry | {"primaryMetric": {"scoreUnit": unit, key: forks}}


def test_jmh_s_forks_are_the_replications_and_its_iterations_are_not(analyze):
    means = {16: [4.013, 4.917, 4.401], 256: [5.209, 4.303, 6.507]}
    result = analyze([jmh(size, [[mean - 0.001, mean + 0.001] * 5 for mean in means[size]]) for size in means])
    assert (factors(result), result.summary["runs"], result.summary["error_df"]) == ({"size": ["16", "256"]}, 60, 4)
    interval = stats.ttest_ind(*means.values(), equal_var=False).confidence_interval()
    assert list(result.tables["pairs"].loc[0, ["difference_low", "difference_high"]] * 1e6) == pytest.approx(interval)
    assert min(result.tables["effects"]["p_value"][0], result.tables["pairs"]["p_value"][0]) > 0.2


def test_one_fork_gives_the_effect_and_no_test(analyze):
    result = analyze([jmh(16, [[4.1, 4.3, 4.2]]), jmh(256, [[9.0, 9.4, 9.2]])])
    assert (result.summary["runs"], result.summary["kruskal_p"]) == (6, None)
    assert result.tables["effects"]["effect"][0] == pytest.approx(5e-6)
    assert result.tables["effects"]["p_value"].isna().all()
    assert result.tables["treatments"]["mean_low"].isna().all()


def test_jmh_s_modes_and_units(analyze):
    rates = [jmh(size, [[size]], "thrpt", "ops/ms", threads=4) for size in (1, 2)]
    assert list(analyze(rates).tables["treatments"]["mean"]) == pytest.approx([1000, 2000])
    assert list(analyze(rates, "time").tables["treatments"]["mean"]) == pytest.approx([0.004, 0.002])
    sampled = [jmh(size, [[[[size, 3], [5 * size, 1]]]], "sample", "ms/op", "rawDataHistogram") for size in (1, 2)]
    assert list(analyze(sampled).tables["treatments"]["mean"]) == pytest.approx([0.002, 0.004])


def rounds(name, data, **parameters):
    return {"name": name, "fullname": f"test_x.py::{name}", "params": parameters or None, "stats": {"data": list(data)}}


def test_pytest_benchmark_s_tests_and_parameters_are_factors(analyze):
    entries = [rounds(f"test_{f}[{n}]", [n * 0.9, n * 1.1], size=n) for f in ("pack", "unpack") for n in (16, 256)]
    result = analyze({"machine_info": {}, "benchmarks": entries})
    assert factors(result) == {"benchmark": ["test_pack", "test_unpack"], "size": ["16", "256"]}
    assert (result.summary["runs"], result.tables["effects"]["effect"][0]) == (8, pytest.approx(240))


def test_the_rounds_of_one_process_count_as_a_few_batches_and_a_function_is_its_name(analyze):
    times = 100 + np.random.default_rng(0).normal(size=(2, 300))
    functions = ["UNSERIALIZABLE[<built-in function sum>]", "UNSERIALIZABLE[<function total at 0x7f00>]"]
    entries = [rounds(f"test_add[{n}]", times[n], add=functions[n]) for n in (0, 1)]
    result = analyze({"machine_info": {}, "benchmarks": entries})
    assert (factors(result), result.summary["error_df"]) == ({"add": ["sum", "total"]}, 4)
    assert result.summary["error_std"] == pytest.approx(np.sqrt(times.var(axis=1, ddof=1).mean()))


def test_rounds_that_wander_or_drift_show_no_effect_and_keep_the_tool_s_means(analyze):
    random, false, true = np.random.default_rng(0), 0, 0
    for path in [*random.normal(0, 0.1, (10, 2, 300)).cumsum(axis=2), *[np.arange(600).reshape(2, -1) / 100] * 10]:
        times = 100 + np.array([path[0], path[1] - path[1][0] + path[0][-1]]) + random.normal(size=(2, 300))
        for effect in (0, 20):
            result = analyze(
                {"machine_info": {}, "benchmarks": [rounds("a", times[0]), rounds("b", times[1] + effect)]}
            )
            assert result.tables["treatments"]["mean"][0] == pytest.approx(times[0].mean())
            found = result.tables["effects"]["p_value"][0] < 0.05
            false, true = false + (found and not effect), true + (found and bool(effect))
    assert false <= 3
    assert true == 20


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"benchmarks": repeated("Sum/8", 1)[2:]}, "aggregates_only"),
        ({"results": [{"command": "a"}]}, "has no 'times'"),
        ({"results": [{"command": "a", "times": ["slow"]}]}, "cannot be read"),
        ({"results": [timed("a", 1)]}, "nothing to compare"),
        ({"summary": {}}, "not from hyperfine"),
        ([{"name": "a"}], "not from hyperfine"),
        ([jmh(1, [[1]], unit="B")], "cannot be read"),
        ({"machine_info": {}, "benchmarks": [rounds("a", []) | {"stats": {}}]}, "benchmark-save-data"),
    ],
)
def test_json_that_cannot_be_analysed(analyze, document, message):
    with pytest.raises(jl.InputError, match=message):
        analyze(document)
