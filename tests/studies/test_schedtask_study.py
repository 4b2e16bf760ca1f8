"""The study's machinery. Whether a predicted claim holds is a finding, not a test."""

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.base.toml import read_toml
from jitterlab.experiments.simulated import Runner
from jitterlab.simulation import presets
from jitterlab.studies.schedtask import published, runs, scenarios
from jitterlab.studies.schedtask.figures import mean_gain
from tests.system_recordings import server


def test_table_4_gives_its_own_means():
    means = [mean_gain(published.LOAD_GAINS[2][name].values()) for name in published.TECHNIQUES]
    assert means == pytest.approx([0.098, -0.180, 0.084, 0.107, 0.228], abs=0.0005)


def test_a_gain_is_over_the_same_settings_baseline_and_a_bags_is_weighted():
    table = pd.DataFrame(
        {
            "setting": ["main"] * 4 + ["8X", "8X", "bags", "bags"],
            "technique": ["cfs", "slicc"] * 4,
            "program": ["a", "a", "b", "b", "a", "a", "bag", "bag"],
            "instructions_per_second": [20, 22, 4, 4, 40, 30, 10, 11],
            "instructions_per_second[a]": [None] * 6 + [10, 10],
            "instructions_per_second[b]": [None] * 6 + [0, 1],  # a short run can starve a program
        }
    ).assign(events_per_second=1, retired_per_second=1, interrupt_response_ns=1)
    gains = runs.with_gains(table.assign(application_share=0.25, system_call_share=0.25))["gain"]
    assert list(gains) == pytest.approx([0, 0.1, 0, 0, 0, -0.25, 0, 0.5])


def test_each_setting_changes_the_machine_or_the_load():
    usual = scenarios.machine(scenarios.LONG)
    made = [usual, *(usual.update(changes) for changes in runs.SETTINGS.values())]
    assert len({repr((each.machine, each.workload.load)) for each in made}) == len(made)


def test_a_full_recording_takes_its_clones_place_in_a_bag(tmp_path):
    server(path := tmp_path / "find.parquet", requests=1)
    base = scenarios.machine(scenarios.QUICK)
    made = base.update({"workload": scenarios.workload("mpw-e", base, {"find": path, "apache": path})}).workload
    assert made._copies() == dict.fromkeys(("find", "filesrv", "iscp", "oscp"), 32)
    assert [each.is_clone for each in made._recordings()] == [False, True, True, True]


def test_the_preset_holds_the_calibrated_costs():
    preset, linux = jl.Scenario.preset("schedtask"), scenarios.scheduler("cfs", scenarios.UNSCALED)
    assert preset.scheduler.tmigrate_instructions == read_toml(scenarios.COSTS)["tmigrate_instructions"]
    assert f'switch_cost="{linux["switch_cost"]}"' in presets.text_of("schedtask")


@pytest.mark.usefixtures("one_worker")
def test_each_row_of_a_comparison_is_named_after_what_ran(monkeypatch, tmp_path):
    kinds, programs = (scenarios.BASELINE, *published.TECHNIQUES), published.PROGRAMS[:2]

    def what_ran(runner, _):
        ran = runner._scenario
        kind, program = kinds.index(ran.scheduler.kind), programs.index(*ran.workload.recordings)
        return {"kind": kind, "benchmark": program, "cores": ran.cores}

    monkeypatch.setattr(Runner, "_summary", what_ran)
    rows = runs._Runner(scenarios.QUICK, 1, tmp_path, {}).compare("8 cores", scenarios.with_cores(8), programs)
    assert {(row.technique, row.program): (row.kind, row.benchmark, row.cores) for row in rows.itertuples()} == {
        (kind, program): (i, j, 16 if kind == "selective-offload" else 8)
        for i, kind in enumerate(kinds)
        for j, program in enumerate(programs)
    }


@pytest.mark.slow
@pytest.mark.usefixtures("one_worker")
def test_a_tiny_study_gives_every_claim_and_resumes(monkeypatch, tmp_path):
    scale = scenarios.Scale(10, 15, speed_up=600)
    tiny = runs.Design(
        scenarios.Scale(20, 60, speed_up=150), scale, ["find", "mailsrvio"], ["find"], ["find+mailsrvio"], ["find"]
    )
    monkeypatch.setattr(scenarios, "UNSCALED", scale._replace(measured_us=20))
    monkeypatch.setattr(runs, "QUICK", tiny)
    result = jl.reproduce("schedtask", quick=True, store=tmp_path)
    claims = result.tables["claims"]
    assert claims["claim"].is_unique
    assert np.isfinite(claims["ours"]).all()
    assert not result.tables["runs"].duplicated(["setting", "technique", "program"]).any()
    assert {"figure_4", "figure_7", "figure_8f", "figure_9c", "figure_10", "figure_11", "table_4"} <= {*result.plots}
    [scales] = result.tables["scale"].itertuples()
    assert len({scales.main_gain, scales.others_gain, scales.paper_periods_gain}) == 3

    monkeypatch.setattr(Runner, "run", lambda *_: pytest.fail("a stored run was repeated"))
    assert jl.reproduce("schedtask", quick=True, store=tmp_path).tables["claims"].equals(claims)
