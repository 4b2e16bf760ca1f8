import pytest

import jitterlab as jl
from jitterlab.studies.noise_sources import study


@pytest.fixture(scope="module")
def result():
    return jl.reproduce("noise-sources", quick=True)


def test_the_table_follows_from_its_totals(result):
    table = result.tables["sources"].set_index("source")
    assert len(table) == 24
    assert table.loc["timer", "recomputed_share"] == pytest.approx(0.6327, abs=1e-4)
    assert table["recomputed_share"].sum() == pytest.approx(1)


def test_the_daemons_of_each_experiment_are_found_again(result):
    checks = result.tables["checks"]
    assert set(checks["check"].str.partition(":")[0]) == {"2A", "2B", "2C"}
    assert checks.loc[~checks["passes"], "check"].tolist() == []
    assert result.tables["daemons"]["period_ns"].tolist() == pytest.approx([1e10, 1e10, 1.05e10, 1e10, 1e10], rel=0.02)


def test_each_finding_is_one_claim(result):
    claims = result.tables["claims"]
    assert list(claims["basis"]) == ["recomputed", "calibrated", "predicted"]
    assert claims["holds"].all()


def test_the_claim_fails_and_names_the_check_if_a_period_is_not_found():
    checks = [[study._near("2A: period", 10, 10.1, 0.02)], [study._near("2B: period", 10.5, None, 0.02)]]
    claim = study._daemons_claim(checks)
    assert (claim.holds, claim.ours, claim.note) == (False, 1, "Failed: 2B: period.")
