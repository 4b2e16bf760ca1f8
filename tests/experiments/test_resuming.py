import os
import resource
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.base import version
from jitterlab.experiments import folder, results, running
from jitterlab.experiments.simulated import Runner
from jitterlab.experiments.store import lock


def counts(result):
    return result.summary["ran"], result.summary["reused"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rows_of(store):
    with closing(sqlite3.connect(store)) as database:
        return set(database.execute("SELECT * FROM treatments JOIN trials ON treatment = id"))


def test_a_store_of_the_first_release_keeps_its_trials_beside_those_of_this_code(tmp_path):
    stored = Path(__file__).parent / "stored"
    before = rows_of(shutil.copy(stored / "trials.sqlite", tmp_path))
    resumed = jl.sweep(stored / "experiment.toml", out=tmp_path)
    assert counts(resumed) == (6, 0)
    assert any("6 stored trials that other code" in warning for warning in resumed.warnings)
    assert counts(jl.sweep(stored / "experiment.toml", out=tmp_path)) == (0, 6)
    jl.sweep(stored / "experiment.toml", out=tmp_path, fresh=True)
    assert len(before) == 6
    assert before < rows_of(tmp_path / "trials.sqlite")


def test_a_rerun_does_only_what_is_missing(experiment, tmp_path, same_table):
    out = tmp_path / "out"
    assert counts(jl.sweep(experiment, out=out)) == (18, 0)
    assert counts(jl.sweep(experiment, out=out)) == (0, 18)
    assert counts(jl.sweep(experiment, out=out, replications=5)) == (12, 18)
    edit(experiment, "[2, 4, 8]", "[1, 2, 4, 8]")
    grown = jl.sweep(experiment, out=out, replications=4)
    assert counts(grown) == (8, 24)
    same_table(grown, jl.sweep(experiment, replications=4))
    assert counts(jl.sweep(experiment, out=out, fresh=True)) == (24, 0)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("base.toml", "15us", "16us"), ("node.csv", "120000", "130000"), ("experiment.toml", "[fac", "seed = 2\n[fac")],
)
def test_an_edit_reuses_nothing_and_the_old_trials_stay(experiment, tmp_path, file, old, new):
    before = jl.sweep(experiment, out=tmp_path / "out")
    edit(experiment.with_name(file), old, new)
    after = jl.sweep(experiment, out=tmp_path / "out")
    assert counts(after) == (18, 0)
    assert not after.tables["results"].equals(before.tables["results"])
    edit(experiment.with_name(file), new, old)
    assert counts(jl.sweep(experiment, out=tmp_path / "out")) == (0, 18)


def test_another_version_reuses_nothing(experiment, tmp_path, monkeypatch):
    jl.sweep(experiment, out=tmp_path / "out")
    monkeypatch.setattr(version, "__version__", "99")
    assert counts(jl.sweep(experiment, out=tmp_path / "out")) == (18, 0)


def test_a_moved_experiment_with_other_spellings_reuses_everything(experiment, tmp_path):
    jl.sweep(experiment, out=experiment.with_name("out"))
    moved = shutil.move(experiment.parent, tmp_path / "moved")
    edit(moved / "base.toml", '"4ms"', '"4000us" # 250 Hz')
    assert counts(jl.sweep(moved / experiment.name, out=moved / "out")) == (0, 18)


@pytest.mark.parametrize(
    ("ending", "jobs"),
    [
        (signal.SIGKILL, 1),
        pytest.param(signal.SIGKILL, 2, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, 2, marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, 2, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, 2, marks=pytest.mark.slow),
    ],
)
def test_the_table_is_the_same_after_a_kill(experiment, tmp_path, start, stored, wait_for, same_table, ending, jobs):
    out = tmp_path / "out"
    edit(experiment, "[factors]", "replications = 100000\n[factors]")
    edit(experiment, "[2, 4, 8]", "[2, 4]")
    (temporary := tmp_path / "temporary").mkdir()
    process = start(
        *("sweep", experiment, "--out", out, "--jobs", jobs),
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    wait_for(lambda: stored(out) >= 100)
    with pytest.raises(jl.InputError, match="Another sweep is running"):
        jl.sweep(experiment, out=out)
    seen = stored(out)
    process.send_signal(ending)
    process.communicate(timeout=60)  # the workers hold these pipes, so they have ended too
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    assert not list(temporary.iterdir())
    assert stored(out) >= seen
    resumed = jl.sweep(experiment, out=out, replications=50)
    assert 0 < resumed.summary["reused"] < 200
    same_table(resumed, jl.sweep(experiment, replications=50))


def test_a_full_disk_is_a_message_and_costs_no_finished_trial(experiment, tmp_path, stored, same_table):
    out = tmp_path / "out"
    expected = jl.sweep(experiment, replications=30)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(jl.JitterlabError, match="Is the disk full"):
            jl.sweep(experiment, out=out, replications=30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    kept = stored(out)
    resumed = jl.sweep(experiment, out=out, replications=30)
    assert 0 < kept == resumed.summary["reused"] < 180
    same_table(resumed, expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [("PRAGMA user_version = 2", "has format 2"), ("PRAGMA application_id = 1", "not a store"), (None, "damaged")],
)
def test_a_store_that_cannot_be_read_is_refused_and_left_alone(experiment, tmp_path, damage, message):
    jl.sweep(experiment, out=tmp_path)
    store = tmp_path / "trials.sqlite"
    if damage:
        with closing(sqlite3.connect(store)) as database:
            database.execute(damage)
    else:
        store.write_text("something else entirely" * 100)
    before = store.read_bytes()
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(experiment, out=tmp_path)
    assert store.read_bytes() == before


def test_the_table_is_the_same_when_it_is_read_and_written_in_slices(experiment, tmp_path, monkeypatch, same_table):
    whole = jl.sweep(experiment, out=tmp_path)
    text = (tmp_path / "results.csv").read_text()
    monkeypatch.setattr(results, "_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(folder, "_ROWS_AT_ONCE", 4)
    same_table(jl.sweep(experiment, out=tmp_path), whole)
    assert (tmp_path / "results.csv").read_text() == text


@pytest.mark.parametrize("total", [1, 4, pytest.param(20, marks=pytest.mark.slow)])
def test_shards_are_even_and_together_make_the_table(experiment, tmp_path, same_table, total):
    out, expected = tmp_path / "out", jl.sweep(experiment)
    shards = [jl.sweep(experiment, out=out, shard=(number, total)) for number in range(1, total + 1)]
    assert {shard.summary["ran"] for shard in shards} <= {18 // total, 18 // total + 1}
    assert {shard.provenance["experiment"] for shard in shards} == {expected.provenance["experiment"]}
    parts = [part for path in out.glob("shard-*/results.parquet") if len(part := pd.read_parquet(path))]
    together = pd.concat(parts).sort_values(["treatment", "replication"], ignore_index=True)
    pd.testing.assert_frame_equal(together, expected.tables["results"], check_exact=True)
    effects = [jl.analyze(each, response="slowdown").tables["effects"] for each in (out, expected)]
    pd.testing.assert_frame_equal(*effects)
    gathered = jl.sweep(experiment, out=out)
    assert counts(gathered) == (0, 18)
    same_table(gathered, expected)


def test_shards_reuse_each_others_trials_when_levels_or_their_number_change(experiment, tmp_path):
    def ran(total):
        return sum(jl.sweep(experiment, out=tmp_path, shard=(i + 1, total)).summary["ran"] for i in range(total))

    assert ran(3) == 18
    edit(experiment, "[2, 4, 8]", "[1, 2, 4, 8]")
    assert (ran(3), ran(2)) == (6, 0)


def test_shards_run_beside_each_other_but_not_beside_the_whole_or_themselves(cli, experiment, tmp_path):
    (tmp_path / "shard-2-of-2").mkdir()
    with lock(tmp_path, shared=True), lock(tmp_path / "shard-2-of-2"):
        assert cli("sweep", experiment, "--out", tmp_path, "--shard", "1/2").status == 0
        assert "Another sweep" in cli("sweep", experiment, "--out", tmp_path, "--shard", "2/2").err
        assert cli("sweep", experiment, "--out", tmp_path).status == 2
    assert [path.parent.name for path in tmp_path.rglob("results.csv")] == ["shard-1-of-2"]


@pytest.mark.parametrize("shard", [None, "1/1"])
def test_the_table_from_before_an_interrupted_sweep_is_not_taken_for_its_own(experiment, tmp_path, monkeypatch, shard):
    def interrupt(*_):
        raise KeyboardInterrupt

    def is_outdated():
        return any("from before the latest sweep" in warning for warning in jl.analyze(tmp_path / "runs").warnings)

    jl.sweep(experiment, out=tmp_path / "runs", shard=shard)
    with monkeypatch.context() as patch:
        patch.setattr(running, "run_simulated", interrupt)
        with pytest.raises(KeyboardInterrupt):
            jl.sweep(experiment, out=tmp_path / "runs", shard=shard, seed=2)
    assert is_outdated()
    jl.sweep(experiment, out=tmp_path / "runs", shard=shard, seed=2)
    assert not is_outdated()


def test_a_trace_that_is_edited_during_a_sweep_stops_it(tmp_path, monkeypatch):
    trace, run = tmp_path / "program.din", Runner.run
    trace.write_text("2 0\n0 40\n")
    memory = {"caches": {"l1": {"level": 1, "size": "4KiB", "ways": 4}}, "latency": "100ns"}
    workload = {"kind": "tasks", "duration": "10us", "tasks": {"program": {"trace": {"file": trace}}}}
    scenario = jl.Scenario(machine={"cores": 1, "memory": memory}, workload=workload)
    keys = {"factors": {"machine.memory.latency": ["80ns", "90ns"]}, "replications": 1, "out": tmp_path / "out"}

    def edit_and_run(runner, replication):
        if runner.position == 1:
            trace.write_text("2 0\n0 40\n0 80\n")
        return run(runner, replication)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "run", edit_and_run)
        with pytest.raises(jl.JitterlabError, match="program.din changed during the sweep"):
            jl.sweep(scenario, order="standard", **keys)
    trace.write_text("2 0\n0 40\n")
    assert jl.sweep(scenario, order="standard", **keys).summary["ran"] == 1
