"""Files that earlier versions wrote open, and give the answers that they gave. Those of later ones are refused."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest

import jitterlab as jl
from tests.compatibility.reports import STORED, answers, inside_a_copy, report

DESCRIPTIONS = sorted(path for path in STORED.glob("*/*.toml") if path.name != "experiment.toml")
SLOW = ("run", "cache")
ANSWERS = [
    pytest.param(folder, command, answer, id=command, marks=[pytest.mark.slow] * command.startswith(SLOW))
    for folder, command, answer in answers()
]


@pytest.mark.parametrize(("folder", "command", "answer"), ANSWERS)
def test_a_stored_file_gives_the_same_answer(folder, command, answer):
    summary = report(folder, command)["summary"]
    near = {key: pytest.approx(value) if isinstance(value, int | float) else value for key, value in answer.items()}
    assert {key: summary[key] for key in answer} == near


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run machine.toml", "run cluster.toml"])
def test_a_stored_replay_runs_whole_and_its_interval_holds_the_earlier_answer(command):
    earlier = json.loads((STORED / "first-release/answers.json").read_text())[command]
    summary = report("first-release", command)["summary"]
    assert summary["ideal_ns"] == earlier["ideal_ns"]
    assert summary["slowdown"] == pytest.approx(earlier["slowdown"], rel=0.1)
    assert summary["slowdown_low"] <= earlier["slowdown"] <= (summary["slowdown_high"] or 1)


@pytest.mark.parametrize("path", DESCRIPTIONS, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_stored_scenario_or_profile_loads_and_can_be_written_again(path, tmp_path):
    scenario = jl.Scenario(workload=jl.Phases(profile=path)) if ".profile" in path.name else jl.Scenario.load(path)
    (tmp_path / "again.toml").write_text(scenario.to_toml())
    assert jl.Scenario.load(tmp_path / "again.toml").to_dict(defaults=True) == scenario.to_dict(defaults=True)


def stored_trials():
    with closing(sqlite3.connect("sweep/trials.sqlite")) as database:
        return set(database.execute("SELECT * FROM treatments JOIN trials ON treatment = id"))


def test_a_stored_sweep_keeps_its_trials_and_gains_those_of_this_code():
    with inside_a_copy("first-release"):
        before = stored_trials()
        assert jl.sweep("experiment.toml", out="sweep").summary["ran"] == len(before) == 12
        assert before < stored_trials()
        assert jl.sweep("experiment.toml", out="sweep").summary["reused"] == 12


def raise_format_version(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
        return
    table = pyarrow.parquet.read_table(path)
    [key] = [key for key in table.schema.metadata if key.startswith(b"jitterlab.")]
    later = json.dumps({"format_version": 99})  # nothing else of the header can be counted on
    pyarrow.parquet.write_table(table.replace_schema_metadata(table.schema.metadata | {key: later}), path)


@pytest.mark.parametrize(
    ("folder", "file", "command"),
    [
        ("first-release", "attributed.parquet", "inspect attributed.parquet"),
        ("first-release", "attributed.parquet", "run cluster.toml"),
        ("first-release", "sweep/trials.sqlite", "sweep experiment.toml --out sweep"),
        ("first-release", "sweep/results.parquet", "analyze sweep --response slowdown"),
        ("first-release", "sweep/results.parquet", "analyze sweep/results.parquet --response slowdown"),
        ("programs", "phases.sync.parquet", "run replay.toml"),
    ],
)
def test_a_file_of_a_later_format_is_refused_by_name_and_left_alone(cli, folder, file, command):
    with inside_a_copy(folder):
        raise_format_version(Path(file))
        before = Path(file).read_bytes()
        ran = cli(*command.split())
        assert Path(file).read_bytes() == before
    assert ran.status == 2
    for words in (file, "99, and this jitterlab reads up to", "Upgrade jitterlab"):
        assert words in ran.err
