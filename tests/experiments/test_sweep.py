import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import jitterlab as jl

CORES = {"machine.cores": [2, 4]}


def test_each_trial_is_that_replication_of_simulate(experiment, scenario):
    table = jl.sweep(experiment, discard=3, seed=7).tables["results"]
    assert list(table)[:6] == ["treatment", "replication", "noise.timer.enabled", "machine.cores", "status", "reason"]
    assert table["treatment"].tolist() == np.repeat(range(1, 7), 3).tolist()
    for number, (cores, timer) in enumerate([(c, t) for c in (2, 4, 8) for t in (False, True)], 1):
        levels = {"noise.timer.enabled": timer, "machine.cores": cores}
        expected = jl.simulate(scenario.update(levels | {"seed": 7})).tables["replications"]
        rows = table[table["treatment"] == number]
        assert rows[list(levels)].to_dict("records") == [levels] * 3
        assert rows[list(expected)].to_numpy().tolist() == expected.to_numpy().tolist()


def test_an_ideal_run_that_varies_is_made_for_each_trial(scenario):
    varying = scenario.update({"workload.work": {"kind": "exponential", "mean": "1ms"}})
    table = jl.sweep(varying, factors=CORES).tables["results"]
    assert table["ideal_ns"].tolist()[3:] == jl.simulate(varying).tables["replications"]["ideal_ns"].tolist()
    assert table["ideal_ns"].nunique() == 6


def test_only_treatments_that_differ_in_noise_alone_share_an_ideal_run(scenario):
    factors = {"noise.timer.enabled": [False, True], "workload.work": ["1ms", "2ms"], "workload.phases": [3, 4]}
    table = jl.sweep(scenario, factors=factors, replications=1, order="standard").tables["results"]
    assert (table["ideal_ns"] / 1e6).tolist() == [3, 3, 6, 6, 4, 4, 8, 8]


def test_treatments_share_their_random_streams_within_a_replication(scenario):
    result = jl.sweep(scenario, factors={"description": ["one", "another"]})
    first, second = result.tables["results"]["runtime_ns"].to_numpy().reshape(2, 3)
    assert first.tolist() == second.tolist()
    assert len(set(first)) == 3
    assert result.provenance["paired"]
    assert not jl.sweep(scenario, factors={"seed": [1, 2]}).provenance["paired"]


def test_the_means_and_intervals_are_those_of_simulate(scenario):
    scenario = scenario.update({"noise.node": None})
    row = jl.sweep(scenario, factors=CORES).tables["treatments"].iloc[1]
    expected = jl.simulate(scenario).summary
    for key in ("slowdown", "slowdown_low", "slowdown_high"):
        assert row[key] == pytest.approx(expected[key])


def test_under_a_recording_an_interval_takes_in_that_of_the_whole_prediction(scenario):
    detours = pd.DataFrame({"start_ns": 10**6 * np.arange(100) ** 1.5, "duration_ns": 50_000})
    for node, is_open in ((jl.Recording(events=detours, span_ns=10**9), False), (None, True)):
        own = scenario.with_noise(node) if node else scenario
        row = jl.sweep(own, factors=CORES).tables["treatments"].iloc[1]
        expected = jl.simulate(own.update({"replications": None})).summary
        assert row["slowdown_low"] <= expected["slowdown_low"]
        assert np.isnan(row["slowdown_high"]) if is_open else row["slowdown_high"] >= expected["slowdown_high"]


def test_excluded_treatments_leave_the_others_their_numbers(experiment):
    exclude = [{"noise": {"timer": {"enabled": True}}, "machine.cores": [2, 8]}]
    assert jl.sweep(experiment, exclude=exclude).tables["treatments"]["treatment"].tolist() == [1, 3, 4, 5]


def test_a_level_may_be_a_table_and_does_not_undo_a_factor_inside_it(scenario):
    poisson = {"kind": "poisson", "rate": "1kHz", "duration": "9us"}
    periodic = jl.Periodic(period="1ms", duration="9us")
    quiet = scenario.update({"noise": {"only": poisson}})
    table = jl.sweep(quiet, factors={"noise.only.enabled": [False, True], "noise.only": [poisson, periodic]})
    means = table.tables["treatments"]
    assert list(means["noise.only"].unique()) == [
        "poisson(rate=1kHz, duration=9us)",
        "periodic(period=1ms, duration=9us)",
    ]
    assert (means["slowdown"] > 0).tolist() == [False, True, False, True]


def test_levels_with_the_same_text_get_different_labels(scenario):
    recordings = [
        jl.Recording(span_ns=10**6, events=pd.DataFrame({"start_ns": [0], "duration_ns": [length]}))
        for length in (1000, 90000)
    ]
    held = scenario.with_noise(recordings[0])
    means = jl.sweep(held, factors={"noise.recording.recording": recordings}).tables["treatments"]
    assert means["noise.recording.recording"].tolist() == ["recording #1", "recording #2"]
    assert means["slowdown"][1] > 50 * means["slowdown"][0]


def test_dotted_names_need_no_quotes_and_levels_name_files_beside_the_experiment(experiment):
    experiment.with_name("loud.csv").write_text("# span: 1ms\nstart_ns,duration_ns\n0,500000\n")
    experiment.write_text('scenario = "base.toml"\n[factors]\nnoise.node.file = ["node.csv", "loud.csv"]')
    means = jl.sweep(experiment).tables["treatments"]
    assert means["noise.node.file"].tolist() == ["node.csv", "loud.csv"]
    assert means["slowdown"][0] < 0.5 < means["slowdown"][1]


def test_a_fraction_reports_its_resolution_and_aliases(scenario):
    factors = {f"noise.{name}.enabled": np.array([False, True]) for name in ("timer", "daemons", "node")}
    result = jl.sweep(scenario, factors=factors, resolution="III")
    assert (result.summary["treatments"], result.summary["resolution"]) == (4, 3)
    assert result.tables["aliases"]["aliases"][0] == "noise.daemons.enabled:noise.node.enabled"


class Fragile(jl.Workload):
    breaks: bool = False

    def start(self, cores):
        def program(me):
            yield jl.ops.compute(1000 // (not self.breaks))

        return [jl.ops.Thread("only", program)]


def test_a_failed_trial_is_a_row_with_its_reason_and_is_retried_only_when_asked(scenario, tmp_path):
    def run(**options):
        fragile = scenario.update({"workload": Fragile()})
        return jl.sweep(fragile, factors={"workload.breaks": [True, False]}, out=tmp_path / "out", **options)

    result = run()
    table = result.tables["results"]
    assert table["status"].tolist() == ["failed"] * 3 + ["ok"] * 3
    assert table["reason"][:3].str.contains("by zero").all()
    assert table["runtime_ns"].isna().tolist() == [True] * 3 + [False] * 3
    assert table["ideal_ns"].dtype == "Int64"
    assert result.tables["failures"]["trials"].tolist() == [3]
    assert (result.summary["failed"], run().summary["ran"], run(retry_failed=True).summary["ran"]) == (3, 0, 3)


def test_the_command_writes_the_table_as_csv_and_parquet(cli, experiment, tmp_path):
    ran = cli("sweep", experiment, "--out", "out", "--json", "--require", "failed<=0")
    assert ran.status == 0
    assert [ran.json["summary"][key] for key in ("trials", "ran", "reused", "failed")] == [18, 18, 0, 0]
    csv = pd.read_csv(tmp_path / "out/results.csv", converters={"slowdown": float})
    parquet = pq.read_table(tmp_path / "out/results.parquet")
    assert csv["slowdown"].tolist() == parquet["slowdown"].to_pylist()
    assert csv["slowdown"].tolist() == [row["slowdown"] for row in ran.json["tables"]["results"]]
    about = json.loads(parquet.schema.metadata[b"jitterlab.sweep"])
    assert (about["factors"], about["paired"]) == (["noise.timer.enabled", "machine.cores"], True)
    assert (tmp_path / "out/treatments.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": {"machine.coers": [1, 2]}}, "Did you mean 'cores'"),
        ({"factors": {"noise.timr.enabled": [False, True]}}, "Did you mean 'timer'"),
        ({"factors": {"machine.cores": [2, 4, 0]}}, r"machine.cores: 0 .*treatment 3: machine.cores = 0"),
        ({"factors": {"noise.timer.duration": ["1us", "5ms"]}}, "never end.*treatment 2"),
        ({"factors": {"noise.node.file": ["node.csv", "nod.csv"]}}, "no such file.*treatment 2"),
        ({"factors": {"machine.cores": [4]}}, "one level"),
        ({"factors": {"machine.cores": [4, 4.0]}}, "given twice"),
        ({"factors": {"workload.work": "1ms"}}, "not a list of levels"),
        ({"factors": {"machine.cores": {2, 4}}}, "no order"),
        ({"factors": {}}, "names no factor"),
        ({"factors": {"replications": [1, 2]}}, "no factor"),
        ({"exclude": [{"machine.core": 2}]}, "Did you mean 'machine.cores'"),
        ({"exclude": [{"machine.cores": 3}]}, "3 is not a level"),
        ({"exclude": [{"noise.timer.enabled": 1}]}, "1 is not a level"),
        ({"exclude": [{"noise.timer.enabled": True}]}, "with one level"),
        ({"exclude": [{"machine.cores": [2, 4, 8]}]}, "leaves 0 of the 6"),
        (
            {
                "exclude": [
                    {"noise.timer.enabled": True, "machine.cores": [2, 8]},
                    {"noise.timer.enabled": False, "machine.cores": [4, 8]},
                ]
            },
            "cannot be told apart",
        ),
        ({"replicatons": 3}, "Did you mean 'replications'"),
        ({"scenario": "minimall"}, "Did you mean 'minimal'"),
        ({"replications": 0}, "replications: 0"),
        ({"command": ["true"]}, "one thing"),
        ({"timeout": "1s"}, "real program"),
        ({"jobs": 0}, "jobs: 0"),
        ({"jobs": 2, "dask": "scheduler.json"}, "one of them"),
        ({"shard": "0/4"}, "from 1 to N"),
        ({"shard": "5/4"}, "from 1 to N"),
    ],
)
def test_bad_input_is_refused_before_any_trial(experiment, tmp_path, options, message):
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(experiment, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "treatments"), [("sources", 12), ("screening", 16), pytest.param("daemon", 8, marks=pytest.mark.slow)]
)
def test_the_examples_run(name, treatments):
    summary = jl.sweep(Path(__file__).parents[2] / f"examples/experiments/{name}.toml", replications=1).summary
    assert (summary["ran"], summary["failed"]) == (treatments, 0)


def test_levels_that_mean_the_same_are_pointed_out(scenario):
    result = jl.sweep(scenario, factors={"workload.work": ["1ms", "1000us"]})
    assert any("1ms and 1000us of workload.work make the same scenario" in warning for warning in result.warnings)
    assert "same mean slowdown" in result.headline


def test_a_factor_that_changes_no_figure_is_pointed_out(scenario):
    never = {"noise.daemons.enabled": False, "noise.timer.enabled": False}
    factors = {"noise.daemons.rate": ["1Hz", "2Hz"], "workload.phases": [2, 3], "noise.node.enabled": [False, True]}
    warnings = jl.sweep(scenario.update(never), factors=factors).warnings
    assert [text.split()[0] for text in warnings if "every level gave the same" in text] == ["noise.daemons.rate"]


def test_whole_machines_with_different_clocks_run_the_same_program(scenario):
    machines = [{"cores": 4, "frequency": clock} for clock in ("2GHz", "4GHz")]
    slow, fast = jl.sweep(scenario, factors={"machine": machines}, replications=1).tables["results"]["ideal_ns"]
    assert slow == 2 * fast
