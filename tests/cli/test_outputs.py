"""No output replaces an input, another output, another command's results or a user's own file."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.base.manifest import MANIFEST
from jitterlab.display.charts import Axis, Bars
from jitterlab.display.export import csv_text, inert
from jitterlab.display.folder import remove_result, reserve_folder
from jitterlab.display.result import Layout
from jitterlab.experiments.report import EXAMPLE_SUMMARY

NODE = "# span: 1s\nstart_us,duration_us\n10,5\n900,7\n"
RUNS = "governor,runtime_ms\na,10\na,11\na,10.5\nb,20\nb,21\nb,20.4\n"


def contents(folder="."):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def result(*tables, title="answer", plots=()):
    charts = {name: Bars(name, Axis(""), ["a"], [1]) for name in plots}
    return jl.Result({}, {name: pd.DataFrame({name: [1]}) for name in tables}, _layout=Layout(title, charts))


@pytest.fixture
def inputs(cli):
    Path("node.csv").write_text(NODE)
    Path("link.csv").symlink_to("node.csv")
    Path("treatments.csv").write_text(RUNS)
    Path("replay.toml").write_text(jl.Scenario.preset("minimal").with_noise("node.csv").to_toml())
    jl.read("node.csv").save("other.parquet")
    result("table").save("saved")
    return contents()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("inspect node.csv --html node.csv", "a file to be read"),
        ("inspect node.csv --html link.csv", "a file to be read"),
        ("inspect node.csv other.parquet --html ./node.csv", "a file to be read"),
        ("compare other.parquet node.csv --html node.csv", "a file to be read"),
        ("analyze treatments.csv --response runtime_ms --out .", "a file to be read"),
        ("run replay.toml --timeline replay.toml", "a file to be read"),
        ("run replay.toml --timeline node.csv", "a file to be read"),
        ("scale --noise node.csv --export-goal node.csv", "a file to be read"),
        ("fit node.csv -o link.csv", "a file to be read"),
        ("convert node.csv link.csv", "a file to be read"),
        ("convert node.csv new.json --html new.json", "would both write"),
        ("run minimal --timeline new --html ./new", "would both write"),
        ("inspect node.csv --out new --html new/result.json", "would both write"),
        ("inspect node.csv --out new --html new/cpus.csv", "would both write"),
        ("inspect node.csv --html other.parquet", "is a recording"),
        ("fit node.csv -o other.parquet", "is a recording"),
        ("convert node.csv other.parquet --to csv", "is a recording"),
        ("convert node.csv saved/table.csv", "belongs to the results"),
        ("inspect node.csv --html saved/result.json", "belongs to the results"),
        ("inspect node.csv --out saved", "holds the results"),
    ],
)
def test_a_command_that_would_replace_something_is_refused(cli, inputs, words, cause):
    ran = cli(*words.split())
    assert (ran.status, cause in ran.err) == (2, True), ran.err
    assert contents().items() >= inputs.items()


def test_the_library_refuses_too(inputs):
    with pytest.raises(jl.InputError, match="a file to be read"):
        jl.analyze("treatments.csv", "runtime_ms").save(".")
    with pytest.raises(jl.InputError, match="a file to be read"):
        jl.convert(jl.read("node.csv"), "link.csv")
    scenario = jl.Scenario.load("replay.toml")
    with pytest.raises(jl.InputError, match="a file to be read"):
        jl.simulate(scenario, timeline="node.csv")
    with pytest.raises(jl.InputError, match="a file to be read"):
        jl.scale(scenario, export_goal="node.csv")
    with pytest.raises(jl.InputError, match="holds the results"):
        result(title="other").save("saved")
    assert contents() == inputs


def test_a_command_may_be_run_again_but_another_is_refused_before_it_works(cli, inputs, monkeypatch):
    words = ["convert", "node.csv", "out/node.parquet", "--out", "out", "--html", "out/report.html"]
    assert [cli(*words).status, cli(*words).status] == [0, 0]
    monkeypatch.setattr(jl, "measure", lambda *_, **__: pytest.fail("it measured"), raising=False)
    assert "holds the results of `convert`" in cli("measure", "--out", "out").err


@pytest.mark.parametrize(
    "words",
    [
        "-o missing/node.parquet",
        f"-o {'n' * 300}",
        "--html other.parquet",
        "--out node.csv",
        "--require max<1",
        "--require events<many",
        "--plot-format gif",
    ],
)
def test_measure_checks_its_arguments_first(cli, inputs, monkeypatch, words):
    monkeypatch.setattr("jitterlab.probes.measure.DetourLoops", lambda *_: pytest.fail("it measured"))
    assert cli("measure", *words.split()).status == 2


@pytest.mark.parametrize(
    "words", ["measure --duration 100ms", "inject --period 10ms --busy 100us --duration 30ms --cpu {cpu}"]
)
def test_every_key_of_the_summary_may_be_required(cli, words):
    command = words.format(cpu=min(os.sched_getaffinity(0))).split()
    summary = cli(*command, "--json").json["summary"]
    checks = [f"--require={key}!={'x' if isinstance(value, str) else 0}" for key, value in summary.items()]
    assert cli(*command, *checks).status in (0, 3)


def test_a_failed_command_leaves_no_folder(cli):
    assert (cli("inspect", "missing.csv", "--out", "out").status, os.listdir()) == (2, [])


def test_stale_files_go_and_the_users_stay(tmp_path):
    result("kept", "stale", "edited", plots=["old", "both"]).save(tmp_path)
    for name in ("notes.csv", "edited.csv", "mine.png"):
        (tmp_path / name).write_text("mine")
    result("kept", plots=["both"]).save(tmp_path, "svg")
    ours = {MANIFEST, "result.json", "kept.csv", "both.svg"}
    assert contents(tmp_path).keys() == ours | {"notes.csv", "edited.csv", "mine.png"}


@pytest.mark.parametrize("name", ["table.csv", "result.json"])
def test_a_users_file_of_the_same_name_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(jl.InputError, match="no part of an earlier result"):
        result("table").save(tmp_path)
    assert contents(tmp_path) == {name: b"[1]"}


def test_a_measurement_and_its_result_outlive_a_name_that_is_taken(cli):
    Path("out").mkdir()
    Path("out/cpus.csv").write_text("mine")
    ran = cli("measure", "--duration", "50ms", "--out", "out")
    (saved,), (recording,) = Path("out").glob("*/result.json"), Path("out").glob("*.parquet")
    assert (ran.status, str(saved.parent) in ran.err, Path("out/cpus.csv").read_text()) == (2, True, "mine")
    assert json.loads(saved.read_text())["summary"]["span_ns"] == jl.read(recording).span_ns


@pytest.mark.parametrize(("taken", "status"), [(None, 0), ("drift.png", 2)])
def test_a_sweep_can_put_its_report_in_its_folder(cli, taken, status):
    Path("real.toml").write_text('command = ["true", "{n}"]\nreplications = 2\nfactors.n = [1, 2]\n')
    if taken:
        Path("new").mkdir()
        Path("new", taken).write_text("mine")
    assert cli("sweep", "real.toml", "--out", "new", "--html", "new/r.html").status == status
    assert Path("new/r.html").exists()
    assert len(list(Path("new").rglob("result.json"))) == 1


def test_a_sweep_checks_its_requirements_before_any_trial(cli):
    Path("real.toml").write_text('command = ["touch", "ran{n}"]\nreplications = 1\nfactors.n = [1, 2]\n')
    assert (cli("sweep", "real.toml", "--out", "new", "--require", "faild==0").status, os.listdir()) == (
        2,
        ["real.toml"],
    )
    ran = cli("sweep", "real.toml", "--out", "new", "--require", "failed==0", "--json")
    assert (ran.status, json.loads(ran.out)["summary"].keys()) == (0, EXAMPLE_SUMMARY.keys())


@pytest.mark.parametrize("manifest", [None, "", '{"files": 3}'])
def test_a_folder_without_a_sound_manifest_is_told_by_its_result(tmp_path, manifest):
    result("stale", "kept", plots=["plot"]).save(tmp_path)
    (tmp_path / "plot.png").write_bytes(b"an earlier plot")
    (tmp_path / MANIFEST).unlink() if manifest is None else (tmp_path / MANIFEST).write_text(manifest)
    result("kept", plots=["plot"]).save(tmp_path)
    assert contents(tmp_path).keys() == {MANIFEST, "result.json", "kept.csv", "plot.png"}


def test_a_sweep_of_the_first_release_keeps_its_record(tmp_path):
    record = {"summary": {}, "tables": {}, "warnings": [], "provenance": {"version": "0.1.0", "experiment": "0f"}}
    (tmp_path / "result.json").write_text(json.dumps(record))
    with pytest.raises(jl.InputError, match="holds the results of `sweep`"):
        result(title="analysis").save(tmp_path)


def test_reserved_files_are_neither_replaced_nor_removed(tmp_path):
    reserve_folder(tmp_path, "sweep", ["results.csv"])
    (tmp_path / "results.csv").write_text("trials")
    result("results", "means", title="sweep").save(tmp_path)
    remove_result(tmp_path)
    assert contents(tmp_path).keys() == {MANIFEST, "results.csv"}
    assert (tmp_path / "results.csv").read_text() == "trials"
    with pytest.raises(jl.InputError, match="holds the results of `sweep`"):
        result().save(tmp_path)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_record_memory_does_not_replace_its_programs_input(cli, inputs):
    assert cli("record", "memory", "-o", "node.csv", "--", "cat", "node.csv").status == 2
    assert contents() == inputs


@given(st.lists(st.text('a=,"\r\n', min_size=1), min_size=1, max_size=4))
def test_any_text_is_one_cell_of_a_csv_file(texts):
    text = csv_text(pd.DataFrame({"a\rb": texts, "n": 1}))
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["a\rb", "n"], *([inert(each), "1"] for each in texts)]
    assert text.endswith(",1\n")
