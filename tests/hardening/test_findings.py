"""What the fuzzers found in recordings, logs and stores, each as the smallest case."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow.parquet
import pytest

import jitterlab as jl
from tests.hardening.fuzzing import SAMPLES, STORED, saved
from tests.hardening.test_fuzz_experiments import SWEEP
from tests.hardening.test_fuzz_programs import logged_blocks
from tests.hardening.test_fuzz_recordings import KEY

BUCKETS = {"cpu": [0], "low_ns": [10], "high_ns": [20], "count": [3]}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("cyclictest-histogram.txt", "Min Latencies: 00001", f"Min Latencies: {2**62}", "too many digits"),
        ("cyclictest-status.txt", "T: 0", "T: " + "9" * 5000, "too many digits"),
        ("hwlatdetect.txt", "cpu:3", "cpu:" + "9" * 25, "too many digits"),
        ("hwlatdetect.txt", "threshold: 5", f"threshold: {2**62}", "threshold .* too large"),
        ("netgauge.out", "period: 0", f"period: {2**62}", "146 years"),
        ("perf-timehist.txt", "2]  Web [x] 1[62", f"2]  Web [x] 1[{2**62}", "not a row"),
        ("rtla-timerlat-hist.txt", "IRQ-002", "IRQ-003", "same columns"),
        ("oslat.json", '"num_threads"', '"x": ' + "[" * 10**5 + "]" * 10**5 + ', "num_threads"', "nested"),
    ],
    ids=lambda text: text[:24],
)
def test_a_number_too_large_for_its_place_is_refused(tmp_path, name, old, new, message):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    with pytest.raises(jl.InputError, match=message):
        jl.read(saved(tmp_path / name, text.replace(old, new, 1)), format="oslat" if "oslat" in name else None)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("name", "after"), [("netgauge.out", "# Measurement"), ("perf-timehist.txt", "10.002100 [0003] ")]
)
def test_a_long_gap_in_a_line_takes_no_time(tmp_path, name, after):
    text = (SAMPLES / name).read_text(encoding="utf-8").replace(after, f"{after}{' ' * 10**6}?\n{after}", 1)
    if name == "netgauge.out":
        assert jl.read(saved(tmp_path / name, text)).digest() == jl.read(SAMPLES / name).digest()
    else:
        with pytest.raises(jl.InputError, match="not a row"):
            jl.read(saved(tmp_path / name, text))


def test_lengths_whose_sum_would_wrap_around_are_refused(tmp_path):
    with pytest.raises(jl.InputError, match="146 years in all"):
        jl.read(saved(tmp_path / "long.csv", "duration_ns\n" + f"{2**60}\n" * 16))


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("count", [-1], "negative"),
        ("count", [0.5], "no whole number"),
        ("low_ns", ["10"], "no whole number"),
        ("count", [float("nan")], "a gap"),
        ("high_ns", [5], "ends before it begins"),
        ("low_ns", None, "missing"),
    ],
)
def test_a_stored_histogram_that_cannot_be_is_refused(tmp_path, column, cells, message):
    columns = {name: values for name, values in (BUCKETS | {column: cells}).items() if values}
    jl.Recording(histogram=pd.DataFrame(columns)).save(tmp_path / "h.parquet")
    with pytest.raises(jl.InputError, match=message):
        jl.read(tmp_path / "h.parquet")


@pytest.mark.parametrize(
    "change",
    [
        {"cpus": " "},
        {"cpus": [-1]},
        {"tables": "x"},
        {"threshold_ns": {}},
        {"lost": "x"},
        {"tables": {"totals": {"cpu": {"type": "Int64", "values": [1e300]}}}},
    ],
    ids=str,
)
def test_stored_metadata_of_the_wrong_type_is_refused(tmp_path, change):
    table = pyarrow.parquet.read_table(STORED / "first-release/histogram.parquet")
    facts = json.loads(table.schema.metadata[KEY]) | change
    pyarrow.parquet.write_table(table.replace_schema_metadata({KEY: json.dumps(facts)}), tmp_path / "h.parquet")
    with pytest.raises(jl.InputError, match="damaged"):
        jl.read(tmp_path / "h.parquet")


def test_a_sync_log_that_cannot_be_is_an_error_and_takes_no_memory():
    from jitterlab.probes.sync.log import Contents

    early = Contents(logged_blocks(), full_at=50)
    with pytest.raises(jl.JitterlabError, match="larger --buffer"):
        early.table(early.processes()[0])
    early.blocks["process"][1] = 2**32 - 1
    with pytest.raises(jl.JitterlabError, match="wrote over"):
        early.processes()


def test_a_stand_ins_one_round_counts_towards_the_limit_of_steps():
    from jitterlab.simulation.plan import Plan

    scenario = jl.Scenario(workload={"kind": "stand-in", "program": "facesim-like"})
    with pytest.raises(jl.InputError, match="the limit"):
        Plan(scenario.update({"workload.program.pattern.work": "10000h"}))


@pytest.mark.parametrize(
    "change",
    [
        "summary = summary || ',' || summary",  # it shifted the later trials' figures by a row
        "summary = substr(summary, 1, 50)",
        "summary = json_set(summary, '$.slowdown', json('[1]'))",
        "summary = CAST(x'ff' AS TEXT)",
        "replication = 0",  # it stood for the last one
        "replication = 1.5",
        "ended_ns = NULL",
    ],
)
def test_a_damaged_trial_is_run_again(tmp_path, change):
    expected = jl.sweep(SWEEP, out=tmp_path).tables["results"]
    with closing(sqlite3.connect(tmp_path / "trials.sqlite", isolation_level=None)) as database:
        database.execute(f"UPDATE trials SET {change} WHERE treatment = 1 AND replication = 1")
    again = jl.sweep(SWEEP, out=tmp_path)
    assert again.summary["ran"] == 1
    assert any("1 damaged trial" in warning for warning in again.warnings)
    pd.testing.assert_frame_equal(again.tables["results"], expected)


def test_a_store_without_its_table_is_not_blamed_on_the_disk(tmp_path):
    jl.sweep(SWEEP, out=tmp_path)
    with closing(sqlite3.connect(tmp_path / "trials.sqlite")) as database:
        database.execute("DROP TABLE trials")
    with pytest.raises(jl.InputError, match="is damaged"):
        jl.sweep(SWEEP, out=tmp_path)
