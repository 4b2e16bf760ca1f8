"""Tests and intervals allow for unequal variances, the run order, curvature and rounding."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.oneway import anova_oneway

import jitterlab as jl


def effects(table, **options):
    return jl.analyze(table, "y", **options).tables["effects"].set_index("term")


def groups(sizes, spreads):
    levels = np.repeat(np.arange(len(sizes)), sizes)
    return pd.DataFrame({"A": levels, "y": np.random.default_rng(0).normal(0, np.array(spreads)[levels])})


def test_two_levels_with_unequal_variances_get_welch_s_test():
    table = groups([6, 30], [6, 1])
    expected = stats.ttest_ind(table.y[table.A == 1], table.y[table.A == 0], equal_var=False)
    found = effects(table).loc["A", ["p_value", "effect_low", "effect_high"]]
    assert list(found) == pytest.approx([expected.pvalue, *expected.confidence_interval()])


@pytest.mark.parametrize("sizes", [[8, 8, 8, 8], [20, 9, 5, 4]])
def test_more_levels_get_the_test_of_brown_forsythe_and_mehrotra(sizes):
    table = groups(sizes, [1, 1, 2, 6])
    expected = anova_oneway(table.y, table.A, use_var="bf")
    assert list(effects(table).loc["A", ["f", "p_value"]]) == pytest.approx([expected.statistic, expected.pvalue])


def test_an_erratic_level_does_not_hide_from_the_headline_that_steady_ones_differ():
    table = groups([6, 6, 6], [0.1, 0.1, 50])
    table["y"] += 5 * (table.A == 1) - table.groupby("A").y.transform("mean")
    assert jl.analyze(table, "y").headline.startswith("0 and 1 differ in y by")


def test_the_sign_table_and_least_squares_give_the_same_tests_of_unequal_variances(factorial):
    table = factorial({"A": range(3), "B": range(2), "C": range(4)}, 4).assign(y=lambda t: t.y * (1 + t.A * t.C))
    assert jl.analyze(table, "y").summary["test"] == "Welch"
    pd.testing.assert_frame_equal(effects(table), effects(table, terms="A,B,C,A:B,A:C,B:C,A:B:C"))


@pytest.fixture
def in_a_row(factorial):
    table = factorial({"A": [-1, 1], "B": range(3)}, 5).sort_values(["B", "A"]).assign(run_order=np.arange(30) - 14.5)
    spread = table.groupby(["A", "B"]).y.transform("std")
    return table.assign(y=table.y / spread + 0.1 * table.run_order).drop(columns="replication")


def test_runs_in_a_row_get_the_analysis_of_covariance(in_a_row):
    fit = smf.ols("y ~ A * C(B, Sum) + run_order + I(run_order**2)", in_a_row).fit()
    result = jl.analyze(in_a_row, "y")
    found, expected = result.tables["effects"].set_index("term"), fit.wald_test_terms(scalar=True).table["pvalue"]
    assert list(found.loc[["A", "B", "A:B"], "p_value"]) == pytest.approx(
        list(expected[["A", "C(B, Sum)", "A:C(B, Sum)"]])
    )
    assert list(found.loc["A", ["effect_low", "effect_high"]]) == pytest.approx(list(2 * fit.conf_int().loc["A"]))
    assert result.summary["drift"] == pytest.approx(29 * fit.params["run_order"])
    assert "drift" in result.plots


def test_a_time_stamp_or_a_run_number_gives_the_order_too(in_a_row):
    rest, start = in_a_row.drop(columns="run_order"), pd.Timestamp("2030-01-01")
    stamps = (start + pd.to_timedelta(in_a_row.run_order, "min")).astype(str)
    for table in (rest.assign(timestamp=stamps), rest.assign(run=np.arange(30) + 1)):
        pd.testing.assert_frame_equal(effects(table.sample(frac=1, random_state=0)), effects(in_a_row))


def test_a_drift_alone_leaves_nothing_in_any_table(in_a_row):
    result = jl.analyze(in_a_row.assign(y=50 + np.pi * in_a_row.run_order), "y")
    assert result.headline.startswith("No effect")
    assert list(result.tables["treatments"]["mean"]) == pytest.approx([50] * 6)
    assert (result.tables["effects"]["p_value"] == 1).all()
    assert not (result.tables["pairs"]["p_value"] < 0.5).any()


def test_a_random_order_without_a_drift_changes_nothing(factorial):
    table = factorial({"A": [0, 1], "B": [0, 1]}, 6)
    order = table.index // 4 * 4 + np.random.default_rng(0).permuted(np.tile(range(4), (6, 1)), axis=1).ravel()
    pd.testing.assert_frame_equal(effects(table.assign(run_order=order)), effects(table))


def test_a_drift_that_nothing_measures_is_an_alias(factorial):
    table = factorial(dict.fromkeys("ABCD", (0, 1))).assign(run_order=range(16))
    result = jl.analyze(table.assign(y=table.y + 9 * table.D), "y")
    assert result.headline.startswith("D (or a drift over the run order) explains")


@pytest.mark.parametrize("columns", ["ABC", "CBA"])
def test_centre_points_give_a_term_of_their_own(factorial, columns):
    corners = factorial({"A": [10, 30], "B": [1, 3]}).assign(C=lambda t: (t.A - 20) * (t.B - 2) / 10)
    centre = pd.DataFrame({"A": 20, "B": 2, "C": 0, "y": [6.11, 5.72, 6.43, 5.94]})
    result = jl.analyze(pd.concat([corners, centre])[[*columns, "y"]], "y")
    found, gap = result.tables["effects"].set_index("term"), centre.y.mean() - corners.y.mean()
    assert set(found.index) == {"A", "B", "C", "curvature"}
    assert list(found.loc["curvature", ["effect", "sum_sq"]]) == pytest.approx([gap, 4 * 4 * gap**2 / 8])
    assert found.loc["curvature", "f"] == pytest.approx(2 * gap**2 / centre.y.var())
    assert found.loc["A", "effect"] == pytest.approx(corners.groupby("A").y.mean().diff().iloc[1])
    assert result.tables["levels"].query("factor == 'B'")["mean"].isna().tolist() == [False, True, False]
    assert "going from the corners to the centre raises it" in result.headline


def test_a_control_that_differs_in_two_factors_is_credited_to_neither(factorial):
    table = factorial({"policy": ["fifo", "rr"], "priority": ["10", "90"]}, 4)
    control = pd.DataFrame({"policy": "none", "priority": "none", "y": [9.1, 10.3, 11.2, 9.7]})
    found = effects(pd.concat([table.drop(columns="replication"), control]))
    assert list(found.index[found["p_holm"] < 0.05]) == ["policy or priority"]


@pytest.mark.parametrize("base", [12.3, 98765.4, 1e9 / 7])
@pytest.mark.parametrize("options", [{}, {"paired": "replication"}, {"terms": "A,B,C,A:B"}])
def test_floating_point_feigns_no_effect(factorial, base, options):
    table = factorial({"A": range(3), "B": range(2), "C": range(2)}, 3)
    table["y"] = (base + 0.1 * table.C + table.A**2 / 7 + 0.2 * table.B) - 0.1 * table.C
    result = jl.analyze(table, "y", **options)
    found = result.tables["effects"].set_index("term")
    assert (found.drop(["A", "B"])[["sum_sq", "p_value"]] == [0, 1]).all(axis=None)
    assert result.tables["pairs"].query("first == 'T1' and second == 'T7'").iloc[0, 2:].tolist()[::4] == [0, 1]


def test_the_last_digit_feigns_no_interaction_and_no_certainty(factorial):
    table = factorial({"A": [0, 1], "B": [0, 1]}, 5)
    exact = 10 + 1.004 * table.A + 2.004 * table.B
    result = jl.analyze(table.assign(y=exact.round(2)), "y")
    assert result.tables["effects"].set_index("term")["p_value"].lt(0.05).to_dict() == {"A": 1, "B": 1, "A:B": 0}
    treatments = result.tables["treatments"]
    assert (treatments["mean_low"] < exact[:4]).all()
    assert (exact[:4] < treatments["mean_high"]).all()
    assert effects(table.assign(y=(exact + 0.1 * table.A * table.B).round(2))).loc["A:B", "p_value"] < 0.001


def test_paired_treatments_get_the_paired_test(factorial):
    table = factorial({"A": [0, 1]}, 7, lambda t: 100 * t.replication + 3 * t.A)
    expected = stats.ttest_rel(table.y[table.A == 1], table.y[table.A == 0]).pvalue
    result = jl.analyze(table, "y", paired="replication")
    assert [result.tables["pairs"]["p_value"][0], result.summary["kruskal_p"]] == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("factor", "reach"), [("machine.cores", (0.1, 0.2)), ("noise.node.file", np.hypot([0.2, 0.4], [0.2, 0.1]))]
)
def test_a_recording_s_own_error_is_in_the_intervals_of_a_sweep_over_it(factor, reach):
    rows = [(n, r, n, "ok", n + r / 7e6) for n in (1, 2) for r in (1, 2)]
    table = pd.DataFrame(rows, columns=["treatment", "replication", factor, "status", "slowdown"])
    table = table.assign(slowdown_low=[0.9, None, 1.8, None], slowdown_high=[1.2, None, 2.4, None])
    tables = jl.analyze(table).tables
    assert tables["treatments"][["mean_low", "mean_high"]].to_numpy().ravel() == pytest.approx(
        [0.9, 1.2, 1.8, 2.4], 1e-4
    )
    below, above = reach
    assert list(tables["effects"].loc[0, ["effect_low", "effect_high"]]) == pytest.approx([1 - below, 1 + above], 1e-4)
    opened = jl.analyze(table.assign(slowdown_high=[1.2, None, None, None])).tables
    assert opened["effects"].loc[0, ["effect", "effect_low", "effect_high"]].isna().tolist() == [False, False, True]
    assert opened["pairs"].loc[0, ["difference_low", "difference_high"]].isna().tolist() == [True, False]
