import json
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import tomli_w

import jitterlab as jl
from jitterlab.display.privacy import keep_private

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="timing a program needs Unix")
TRUE = {"command": ["true", "{n}"], "factors": {"n": [1, 2]}, "replications": 1}
TALKER = 'test $1 = good || { echo "$TOKEN $INHERITED $2 $1 in /home/made-up-user/job.log" >&2; exit 3; }'
PRIVATE = ("made-up-token", "made-up-inherited", "made-up-customer", "made-up-user")


def all_text(folder):
    texts = [path.read_bytes().decode("latin-1") for path in folder.rglob("*") if path.is_file()]
    return "".join(texts + [str(pq.read_table(path).to_pydict()) for path in folder.rglob("*.parquet")])


@pytest.fixture
def talker(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "made-up-inherited")
    (tmp_path / "job.sh").write_text(TALKER)
    keys = {"command": ["sh", "job.sh", "{how}", "--for=made-up-customer"], "env": {"TOKEN": "made-up-token"}}
    (tmp_path / "real.toml").write_text(
        tomli_w.dumps(keys | {"replications": 1, "factors": {"how": ["good", "worse"]}})
    )
    return tmp_path / "real.toml"


@needs_posix
def test_no_file_of_a_sweep_holds_an_argument_a_variable_or_a_folder(cli, talker, tmp_path):
    ran = cli("sweep", talker, "--out", "out", "--html", "report.html", "--json")
    (tmp_path / "report.html").rename(tmp_path / "out/report.html")
    assert [text for text in (*PRIVATE, str(tmp_path)) if text in all_text(tmp_path / "out") + ran.out] == []
    reason = "it ended with exit status 3: $TOKEN $INHERITED <argument 3> worse in job.log"
    assert ran.json["tables"]["failures"][0]["reason"] == reason
    config = ran.json["provenance"]["config"]
    assert (config["command"], config["env"]) == (["sh"], {"TOKEN": None})


@needs_posix
def test_they_are_kept_for_a_user_who_asks(talker, tmp_path):
    with keep_private():
        provenance = json.loads(jl.sweep(talker, out=tmp_path / "out").to_json())["provenance"]
    assert all(text in (tmp_path / "out/results.csv").read_text() for text in PRIVATE)
    assert provenance["config"]["env"] == {"TOKEN": "made-up-token"}


@pytest.mark.parametrize("level", [str, Path, lambda path: {"kind": "replay", "file": str(path)}])
def test_a_level_that_names_an_input_is_saved_without_its_folders_and_alike_by_all_shards(scenario, tmp_path, level):
    recordings = [tmp_path / "made-up-user" / node / "node.csv" for node in ("n1", "n2")]
    for length, path in enumerate(recordings, 1):
        path.parent.mkdir(parents=True)
        path.write_text(f"# span: 1ms\nstart_us,duration_us\n0,{length}\n")
    levels = list(map(level, recordings))
    factors = {"noise.node" if isinstance(levels[0], dict) else "noise.node.file": levels}
    labels = []
    for shard in (1, 2):
        result = jl.sweep(scenario, factors=factors, replications=1, out=tmp_path / "out", shard=(shard, 2))
        table = pd.read_parquet(tmp_path / f"out/shard-{shard}-of-2/results.parquet")
        assert "made-up-user" not in result.to_json() + table.to_json()
        labels += table[next(iter(factors))].tolist()
    assert sorted(label.removeprefix("replay(file=").rstrip(")") for label in labels) == ["n1/node.csv", "n2/node.csv"]


@needs_posix
@pytest.mark.parametrize("name", ["results.csv", "results.parquet", "result.json"])
def test_a_users_own_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(jl.InputError, match="replace"):
        jl.sweep(**TRUE, out=tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


@needs_posix
def test_a_sweep_does_not_replace_a_table_that_its_program_reads(tmp_path):
    jl.sweep(**TRUE, out=tmp_path)
    before = (table := tmp_path / "results.csv").read_text()
    with pytest.raises(jl.InputError, match="a file to be read"):
        jl.sweep(**TRUE | {"command": ["true", str(table), "{n}"]}, out=tmp_path)
    assert table.read_text() == before


@pytest.mark.parametrize("shard", [None, "1/2"])
def test_a_sweep_does_not_take_another_commands_folder(cli, experiment, tmp_path, shard):
    assert cli("run", experiment.with_name("base.toml"), "--out", "out").status == 0
    before = all_text(tmp_path / "out")
    with pytest.raises(jl.InputError, match="holds the results of `run`"):
        jl.sweep(experiment, out=tmp_path / "out", shard=shard)
    assert all_text(tmp_path / "out") == before


def test_the_overview_goes_with_the_table_that_it_describes(cli, experiment, tmp_path):
    def names():
        return {path.name for path in (tmp_path / "out").glob("[!.]*")}

    cli("sweep", experiment, "--out", "out")
    jl.sweep(experiment, out=tmp_path / "out")
    assert {"result.json", "treatments.csv", "treatments.png"} < names()
    jl.sweep(experiment, out=tmp_path / "out", replications=2)
    assert names() == {"results.csv", "results.parquet", "trials.sqlite"}


def test_a_shard_of_a_changed_experiment_marks_the_whole_table_as_outdated(experiment, tmp_path):
    jl.sweep(experiment, out=(out := tmp_path / "out"))
    for seed, is_outdated in ((1, False), (2, True)):
        jl.sweep(experiment, out=out, shard="1/2", seed=seed)
        assert (out / "results-outdated.txt").exists() == is_outdated


def test_a_users_file_with_a_name_of_the_overview_is_refused_before_any_trial(cli, experiment, tmp_path):
    (tmp_path / "treatments.csv").write_text("mine")
    assert cli("sweep", experiment, "--out", ".").status == 2
    assert (tmp_path / "treatments.csv").read_text() == "mine"
    assert not (tmp_path / "trials.sqlite").exists()
