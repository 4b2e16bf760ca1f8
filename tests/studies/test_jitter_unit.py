"""The study's machinery. Whether a predicted claim holds is a finding, not a test."""

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from jitterlab.studies.jitter_unit import claims, experiments, published, scenarios

TINY = scenarios.Size(runs=1, instructions=40 * 10**6, share=0.05, length="4ms", warm_up_subframes=1)


def test_the_paper_s_arithmetic_holds():
    assert [claim.holds for claim in claims.recomputed()] == [True] * 11


def test_claims_count_programs_and_take_geometric_means():
    table = pd.DataFrame(0.1, published.PROGRAMS.index, [scenarios.BASELINE, scenarios.OS_CACHE, scenarios.DVFS])
    table[scenarios.BOTH] = [-0.5, 1, *[0] * 6, *[0.03] * 9]
    table.loc["ocean", scenarios.OS_CACHE] = 0.04
    ours = {claim.claim: claim.ours for claim in claims.remedies(table)}
    ours |= {each.statement: each.ours for each in claims.set_apart(table)}
    assert ours["area: OS caches' share of the die"] == pytest.approx(16 * 0.975 / 400)
    assert ours["both: Splash2"] == pytest.approx(0)
    assert ours["both: Parsec"] == pytest.approx(0.03)
    assert ours["both: programs within 2%"] == 7
    assert ours["OS cache: programs that gain"] == 1
    assert ours["OS cache: part removed for ocean and ferret"] == pytest.approx(0.3)


@pytest.mark.slow
def test_trials_are_labelled_compared_with_the_plain_ideal_and_resumed(monkeypatch, tmp_path):
    monkeypatch.setattr(published, "PROGRAMS", published.PROGRAMS.loc[["radix", "water-sp"]])
    plan = experiments.Plan(TINY, 1, tmp_path, {})
    table = experiments.trials(plan, scenarios.TREATMENTS)

    plain = plan.baseline("water-sp")
    baseline, both = (jl.simulate(each).summary for each in (plain, plain.update(scenarios.TREATMENTS[scenarios.BOTH])))
    slowdown = table.set_index(["program", "treatment"])["slowdown"]["water-sp"]
    assert slowdown[scenarios.BASELINE] == pytest.approx(baseline["slowdown"])
    assert 1 + slowdown[scenarios.BOTH] == pytest.approx(
        (1 + both["slowdown"]) * both["ideal_ns"] / baseline["ideal_ns"]
    )

    monkeypatch.setattr(Plan, "run", None)
    pd.testing.assert_frame_equal(experiments.trials(plan, scenarios.TREATMENTS), table)


def test_a_folders_recording_takes_its_clones_place(tmp_path):
    (tmp_path / "lu.parquet").touch()
    found = experiments.recordings_in(tmp_path)
    assert scenarios.workload("lu", TINY, found.get("lu"))["file"] == str(tmp_path / "lu.parquet")
    assert "file" not in scenarios.workload("ocean", TINY, found.get("ocean"))


@pytest.mark.slow
@pytest.mark.timeout(1500)  # each worker unpacks every clone
def test_a_short_study_gives_every_claim_and_figure(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(scenarios, "QUICK", TINY)
    ran = cli("reproduce", "jitter-unit", "--quick", "--json", "--out", "study")
    tables = {name: pd.DataFrame(rows) for name, rows in ran.json["tables"].items()}
    assert ran.status == 0
    assert tables["claims"]["basis"].value_counts().to_dict() == {"predicted": 20, "calibrated": 12, "recomputed": 11}
    assert len(tables["set_apart"]) == 3
    assert tables["claims"].query("basis == 'predicted'")["ours"].notna().all()
    assert len(tables["runs"]) == 17 * 8
    figures = {path.stem.split("_")[1] for path in (tmp_path / "study").glob("figure_*.png")}
    assert figures == {"7", "8", "9", "10", "11", "12", "13", "18", "19"}
