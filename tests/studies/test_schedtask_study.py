"""The study's machinery. Whether a predicted claim holds is a finding, not a test."""

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.experiments.simulated import Runner
from jitterlab.studies.schedtask import published, reasons, runs, scenarios
from jitterlab.studies.schedtask.figures import Figures, mean_gain


def test_table_4_gives_its_own_means():
    means = [mean_gain(published.LOAD_GAINS[2][name].values()) for name in published.TECHNIQUES]
    assert means == pytest.approx([0.098, -0.180, 0.084, 0.107, 0.228], abs=0.0005)


def test_a_gain_is_over_the_same_settings_baseline_and_a_bags_is_weighted():
    table = pd.DataFrame(
        {
            "setting": ["usual"] * 4 + ["8X", "8X", "bags", "bags"],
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
    usual = scenarios.machine(scenarios.FULL)
    made = [usual, *(usual.update(changes) for changes in runs.SETTINGS.values())]
    assert len({repr((each.machine, each.workload.load)) for each in made}) == len(made)


@pytest.mark.parametrize(
    ("stand_in", "load", "stretch"), [("apache-like", 2, 1), ("filesrv-like", 8, 8), ("mpw-a", 1, 496 / 400)]
)
def test_a_run_lasts_longer_in_proportion_to_its_threads(stand_in, load, stretch):
    base = scenarios.machine(scenarios.FULL).update({"workload.load": load})
    made = base.update({"workload": scenarios.workload(stand_in, base, scenarios.FULL)}).workload
    assert (made.stand_in, made.load, made.epoch) == (stand_in, load, base.workload.epoch)
    assert (made.warm_up, made.duration) == pytest.approx((stretch * 1_500_000, stretch * 2_700_000))


@pytest.mark.usefixtures("one_worker")
def test_each_row_of_a_comparison_is_named_after_what_ran(monkeypatch, tmp_path):
    kinds, programs = (scenarios.BASELINE, *published.TECHNIQUES), published.PROGRAMS[:2]

    def what_ran(runner, _):
        ran = runner._scenario
        kind, program = kinds.index(ran.scheduler.kind), programs.index(ran.workload.stand_in)
        return {"kind": kind, "stand_in": program, "cores": ran.cores}

    monkeypatch.setattr(Runner, "_summary", what_ran)
    rows = runs._Runner(scenarios.QUICK, 1, tmp_path).compare("8 cores", scenarios.with_cores(8), programs)
    assert {(row.technique, row.program): (row.kind, row.stand_in, row.cores) for row in rows.itertuples()} == {
        (kind, program): (i, j, 16 if kind == "selective-offload" else 8)
        for i, kind in enumerate(kinds)
        for j, program in enumerate(programs)
    }


def test_a_reason_for_multi_threaded_programs_quotes_only_those():
    programs = ["find-like", "apache-like"]
    table = pd.DataFrame({"program": programs * 2, "gain": [-0.5, 0.01, -0.4, 0.2], "technique": "flexsc"})
    figures = Figures(table.assign(setting=[runs.USUAL] * 2 + [runs.NO_DATA_STALLS] * 2), programs)
    reason = reasons._data(figures, "flexsc", without=published.SINGLE_THREADED)
    assert "of apache-like, flexsc gains 1%, and with data stalls hidden 20%." in reason


@pytest.mark.slow
@pytest.mark.usefixtures("one_worker")
def test_a_tiny_study_gives_every_claim_and_resumes(monkeypatch, tmp_path):
    scale = scenarios.Scale(30, 40, speed_up=200, sample=4)
    tiny = runs.QUICK._replace(scale=scale, unscaled=scale._replace(measured_us=50))
    monkeypatch.setattr(runs, "QUICK", tiny)
    result = jl.reproduce("schedtask", quick=True, store=tmp_path)
    claims = result.tables["claims"]
    assert claims["claim"].is_unique
    assert np.isfinite(claims["ours"]).all()
    assert not result.tables["runs"].duplicated(["setting", "technique", "program"]).any()
    assert {"figure_4", "figure_7", "figure_8f", "figure_9c", "figure_10", "figure_11", "table_4"} <= {*result.plots}
    means, scales = (result.tables[name].set_index("technique") for name in ("figures_7_8_10", "scale"))
    assert list(means["gain"][scales.index]) == list(scales["unscaled_gain"]) != list(scales["scaled_gain"])

    monkeypatch.setattr(Runner, "run", lambda *_: pytest.fail("a stored run was repeated"))
    assert jl.reproduce("schedtask", quick=True, store=tmp_path).tables["claims"].equals(claims)
