"""Tables, levels, sweeps and shards, as users bring them."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl


@pytest.mark.parametrize(
    "words",
    [
        "off on",
        "False True",
        "no YES",
        "low high",
        "- +",
        "9 10",
        "-1 +1",
        "500us 1ms",
        "64KiB 1MiB",
        "900MHz 3GHz",
        "none fifo",
        "none 4",
        "run2 run10",
        "cfs fifo",
    ],
)
def test_the_high_level_is_said_and_ignores_the_order_of_the_rows(tmp_path, words):
    low, high = words.split()
    (tmp_path / "t.csv").write_text(f"A,y\n{high},n/a\n{high},5\n{low},1\n{high},7\n{low},3\n")
    result = jl.analyze(tmp_path / "t.csv", "y")
    assert result.tables["effects"]["effect"][0] == pytest.approx(4)
    assert result.tables["factors"]["high"][0].lower() == high.lower().replace("+1", "1")


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("A", ["5.4", "5.10"]),
        ("A", ["6.1", "6.9", "6.10"]),
        ("kernel", ["5.4", "5.15", "6.0"]),
        ("A", ["5.15", "5.4"]),
        ("A", ["0.10", "0.25", "0.5"]),
        ("cpus", ["0", "0,1", "0,10", "2,3"]),
        ("mask", ["0011", "11"]),
    ],
)
@pytest.mark.parametrize("form", ["csv", "sweep.csv", "xlsx", "parquet", "frame", "categories", "json"])
def test_levels_stay_as_typed(tmp_path, name, levels, form):
    rows = [(n + 1, r, level, "ok", 1.125 + n + r / 4) for n, level in enumerate(levels) for r in (1, 2)][::-1]
    whole = pd.DataFrame(rows, columns=["treatment", "replication", name, "status", "time"])
    table, path = whole[[name, "time"]], tmp_path / f"t.{form}"
    results = [{"command": "x", "parameters": {name: key}, "times": list(own)} for key, own in table.groupby(name).time]
    given = {
        "csv": lambda: table.to_csv(path, index=False) or path,
        "sweep.csv": lambda: whole.to_csv(path, index=False) or path,
        "xlsx": lambda: table.to_excel(path, index=False) or path,
        "parquet": lambda: table.to_parquet(path) or path,
        "frame": lambda: table,
        "categories": lambda: table.astype({name: "category"}),
        "json": lambda: path.write_text(json.dumps({"results": results})) and path,
    }[form]()
    result = jl.analyze(given, "time")
    assert list(result.tables["levels"]["level"]) == list(result.tables["treatments"][name].astype(str)) == levels
    assert list(result.tables["levels"]["mean"]) == pytest.approx(1.5 + np.arange(len(levels)))


@pytest.mark.parametrize(("name", "levels"), [("index", ["off", "on"]), ("id", [0, 1]), ("repeat", [10, 100])])
def test_a_factor_named_like_a_counter_is_analysed(factorial, name, levels):
    table = factorial({name: levels, "B": [0, 1]}, 3, lambda t: 20 * (t[name] == levels[1]))
    assert jl.analyze(table, "y").headline.startswith(f"{name} explains")


def test_a_factor_of_many_levels_that_lost_runs_is_analysed(factorial):
    table = factorial({"threads": [1, 2, 4, 8, 16, 32]}, 2, lambda t: 99 / t.threads).drop([4, 7])
    assert jl.analyze(table.assign(turbo=table.pop("replication")), "y").headline.startswith("threads explains")


def test_the_headline_names_what_may_be_a_factor_and_was_not_analysed(factorial):
    table = factorial({"A": [0, 1]}, 8).assign(size=lambda t: 2**t.index)
    assert jl.analyze(table, "y").headline.endswith("Not analysed: size.")
    seeded = factorial({"A": [0, 1], "seed": [7, 9]}, 4, lambda t: 20 * t.seed)
    assert jl.analyze(seeded, "y").headline.endswith("Not analysed: seed.")
    assert "Not analysed" not in jl.analyze(seeded.assign(y=seeded.y - 20 * seeded.seed), "y").headline


def test_an_ordered_categorical_keeps_its_order():
    levels = pd.Categorical(["on", "off"] * 2, ["on", "unused", "off"], ordered=True)
    result = jl.analyze(pd.DataFrame({"A": levels, "y": [1, 5, 3, 7]}), "y")
    assert result.tables["effects"]["effect"][0] == pytest.approx(4)


def test_spellings_of_one_level_are_merged(tmp_path):
    (tmp_path / "t.csv").write_text("A,B,y\nOn,1,5\noff,1.0,1\non,2,7\nOFF,2,4\non,1,6\noff,2,3\n")
    result = jl.analyze(tmp_path / "t.csv", "y")
    assert list(result.tables["factors"]["levels"]) == [2, 2]
    assert "'1' and '1.0' of B are taken as one level." in result.warnings


def test_slips_of_typing_are_mended_or_pointed_out():
    table = pd.DataFrame({"A": ["cfs", "CFS", "cfs.", "fifo", "fifo", "fifo", "fiof"], "B": ["-O", "-o"] * 3 + ["-O"]})
    result = jl.analyze(table.assign(y=range(7)), "y", factors="A,B")
    assert list(result.tables["factors"]["levels"]) == [3, 2]
    assert any("Only one run has 'fiof'" in warning for warning in result.warnings)


def test_measurements_labels_and_counters_are_not_factors(factorial):
    table = factorial({"A": [0, 1], "order": ["row", "column"]}, 3)
    table = table.assign(power=table.y * 2, label=table.A.astype(str) + table.order, note=["redo"] + [None] * 11)
    result = jl.analyze(table.assign(run_order=range(12)), "y")
    assert list(result.tables["factors"]["factor"]) == ["A", "order"]
    assert "Not taken as factors: power, label, note. To choose, use --factors." in result.warnings


def test_a_spreadsheet_s_export(tmp_path):
    text = "Cache test\n\nSize;Time (ms)\nsmall;1,5\nlarge;4,5\n;9\nsmall;2,5\nlarge;5,5\nTotal;23\n"
    (tmp_path / "t.csv").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    result = jl.analyze(tmp_path / "t.csv", "time")
    assert result.tables["effects"]["effect"][0] == pytest.approx(3)
    assert (result.summary["runs"], result.summary["missing"]) == (4, 1)


def test_a_frame_with_nullable_types_and_a_named_index_is_read_and_not_changed(factorial):
    plain = factorial({"A": [False, True], "B": [1, 2]}, 3)
    typed = plain.convert_dtypes().set_index(["A", "B"])
    before = typed.copy()
    pd.testing.assert_frame_equal(jl.analyze(typed, "y").tables["effects"], jl.analyze(plain, "y").tables["effects"])
    pd.testing.assert_frame_equal(typed, before)


SCENARIO = {
    "machine": {"cores": 2},
    "workload": {"kind": "phases", "phases": 20},
    "noise": {"daemon": {"kind": "poisson", "rate": "500Hz", "duration": "100us"}},
}
FACTORS = {"noise.daemon.enabled": [False, True], "workload.work": ["500us", "1ms"]}


def sweep(**options):
    return jl.sweep(jl.Scenario.of(SCENARIO), factors=FACTORS, replications=4, **options)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    for shard in ("1/3", "2/3", "3/3"):
        sweep(out=folder / "shards", shard=shard)
    return sweep(out=folder / "whole"), folder


def test_a_sweep_is_the_same_from_memory_its_folder_its_csv_and_its_shards(swept, tmp_path):
    runs, folder = swept
    expected = jl.analyze(runs, "runtime_ns")
    assert (expected.summary["test"], expected.tables["effects"]["term"][0]) == ("paired F", "workload.work")
    alone = shutil.copy(folder / "whole/results.csv", tmp_path)
    for given in (folder / "whole", folder / "whole/results.csv", alone, folder / "shards", runs.tables["results"]):
        result = jl.analyze(given)
        assert result.warnings == expected.warnings
        for name, table in expected.tables.items():
            pd.testing.assert_frame_equal(result.tables[name], table)


def test_the_default_response_is_the_slowdown_only_where_that_hides_nothing(swept):
    table = swept[0].tables["results"]
    assert "--response slowdown" in jl.analyze(table).headline
    assert jl.analyze(table[table["workload.work"] == "1ms"]).summary["response"] == "slowdown"


def test_a_flipped_bit_in_a_table_with_checksums_is_refused(tmp_path):
    table = pd.DataFrame({"A": [0, 0, 1, 1], "y": [1.5, 2.25, 3.125, 7.0]})
    table.to_parquet(tmp_path / "t.parquet", compression=None, write_page_checksum=True)
    assert jl.analyze(tmp_path / "t.parquet", "y").summary["runs"] == 4
    content, middle = (tmp_path / "t.parquet").read_bytes(), np.float64(2.25).tobytes()
    (tmp_path / "t.parquet").write_bytes(content.replace(middle, np.float64(9).tobytes()))
    with pytest.raises(jl.InputError, match="damaged"):
        jl.analyze(tmp_path / "t.parquet", "y")


def test_a_missing_shard_is_named(swept, tmp_path):
    shutil.copytree(swept[1] / "shards", tmp_path / "out", ignore=shutil.ignore_patterns("shard-2-*"))
    result = jl.analyze(tmp_path / "out")
    assert "Missing: 1 shard of 3 (2)." in result.warnings
    assert result.summary["runs"] < 16


def test_shards_of_different_experiments_are_refused(swept, tmp_path):
    shutil.copytree(swept[1] / "shards", tmp_path / "out")
    sweep(out=tmp_path / "out", shard="2/3", seed=2)
    with pytest.raises(jl.InputError, match="different experiments"):
        jl.analyze(tmp_path / "out")
    sweep(out=tmp_path / "out", shard="1/2")
    with pytest.raises(jl.InputError, match="shards of 2 and of 3"):
        jl.analyze(tmp_path / "out")


def test_of_a_whole_sweep_and_another_s_shards_the_newer_is_read(swept, tmp_path):
    shutil.copytree(swept[1] / "shards", tmp_path / "out")
    newer = sweep(out=tmp_path / "out", seed=2)
    assert jl.analyze(tmp_path / "out").summary == jl.analyze(newer).summary
    os.utime(tmp_path / "out/results.parquet", (0, 0))
    result = jl.analyze(tmp_path / "out")
    assert result.summary == jl.analyze(swept[0]).summary
    assert any("Only the newer is read: the shards" in warning for warning in result.warnings)


def test_failed_trials_are_counted_with_their_reason(swept):
    table = swept[0].tables["results"].copy()
    table.loc[5, ["status", "reason", "slowdown"]] = "failed", "out of time", np.nan
    result = jl.analyze(table)
    assert [result.summary[key] for key in ("runs", "failed", "missing")] == [15, 1, 0]
    assert "Not analysed: 1 failed trial." in result.headline
    assert any("1 failed trial of 16" in warning and "out of time" in warning for warning in result.warnings)


def test_a_sweep_s_levels_are_never_gaps_and_never_merged(tmp_path):
    rows = [(flag, version) for version in ("3.1", "3.10") for flag in ("", "-O2")]
    lines = [f"{n},1,{flag},{version},ok,{n * n}" for n, (flag, version) in enumerate(rows, 1)]
    (tmp_path / "results.csv").write_text(
        "\n".join(["treatment,replication,flag,python,status,runtime_ns", *lines, ""])
    )
    factors = jl.analyze(tmp_path).tables["factors"]
    assert factors[["low", "high"]].to_numpy().tolist() == [['""', "-O2"], ["3.1", "3.10"]]
