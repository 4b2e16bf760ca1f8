"""Effects and their tests, against closed forms and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.anova import AnovaRM, anova_lm

import jitterlab as jl
from jitterlab.doe import least_squares

SIGNS = [-1, 1]


def effects(table, **options):
    return jl.analyze(table, "y", **options).tables["effects"].set_index("term")


def signs(letters):
    return dict.fromkeys(letters, SIGNS)


def assert_like_statsmodels(table, formula, **options):
    coded = "".join(f"C({c.lower()}, Sum)" if c.isupper() else c for c in formula)
    expected = anova_lm(smf.ols(f"y ~ {coded}", table.rename(columns=str.lower)).fit(), typ=3)
    expected.index = expected.index.str.replace(r"C\((\w), Sum\)", lambda match: match[1].upper(), regex=True)
    result = jl.analyze(table, "y", **options)
    ours = result.tables["effects"].set_index("term")
    assert set(ours.index) == set(expected.index) - {"Intercept", "Residual"}
    theirs = expected.loc[ours.index, ["sum_sq", "df", "F", "PR(>F)"]]
    shared = 4 if result.summary["test"] == "F" else 2  # statsmodels pools the variances whatever they are
    found = ours[["sum_sq", "df", "f", "p_value"]]
    np.testing.assert_allclose(found.iloc[:, :shared], theirs.iloc[:, :shared], rtol=1e-7, atol=1e-10)
    assert result.summary["error_df"] == expected.loc["Residual", "df"]
    return result.summary["test"]


def equally_spread(table, factors):
    groups = table.groupby(list(factors))["y"]
    return table.assign(y=groups.transform("mean") + (table.y - groups.transform("mean")) / groups.transform("std"))


def test_an_effect_is_high_minus_low(factorial):
    table = factorial(signs("ABC"))
    table["y"] = 10 + 3 * table.A - 2 * table.B * table.C
    found = effects(table)
    assert found["effect"][found["effect"] != 0].to_dict() == pytest.approx({"A": 6, "B:C": -4})
    assert list(found["share"][:2]) == pytest.approx([9 / 13, 4 / 13])


@settings(max_examples=20)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 5), st.integers(0, 99))
def test_anova_is_that_of_statsmodels_balanced_or_not(factorial, sizes, lost, seed):
    levels = {letter: range(size) for letter, size in zip("ABD", sizes, strict=False)}
    table = factorial(levels, 3, lambda table: table.A, seed)
    table = table.drop(table[table.replication == 1].sample(frac=1, random_state=seed).index[:lost])
    assert_like_statsmodels(table.sample(frac=1, random_state=seed), "*".join(levels))


def test_terms_that_are_left_out_count_as_error(factorial):
    table = factorial({"A": range(3), "B": SIGNS, "D": SIGNS}, 5).iloc[1:]
    table = equally_spread(table, "ABD")
    assert assert_like_statsmodels(table, "A * B * D") == "F"
    assert assert_like_statsmodels(table, "A + B + D", order=1) == "F"
    assert assert_like_statsmodels(table, "A * B + D", terms="A,B,D,b:a") == "F"


def test_unbalanced_effects_and_intervals_are_twice_the_regression_s(factorial):
    table = equally_spread(factorial(signs("ABD"), 5, lambda table: table.A).drop([0, 3, 10]), "ABD")
    for formula, options in (("A*B*D", {}), ("(A+B+D)**2", {"order": 2})):
        fit, ours = smf.ols(f"y ~ {formula}", table).fit(), effects(table, **options)
        theirs = 2 * pd.concat([fit.params, fit.conf_int()], axis=1).loc[ours.index]
        np.testing.assert_allclose(ours[["effect", "effect_low", "effect_high"]], theirs)


def test_adding_a_trillion_changes_no_effect(factorial):
    table = factorial({"A": SIGNS, "B": SIGNS}, 3).round(2)
    pd.testing.assert_frame_equal(effects(table.assign(y=(table.y + 1e12).round(2))), effects(table), rtol=1e-11)


def test_missing_responses_are_left_out_of_n_and_counted(factorial):
    table = factorial(signs("AB"), 4, lambda table: table.A)
    result = jl.analyze(table.assign(y=table.y.mask(table.index.isin([1, 6]))), "y")
    assert [result.summary[key] for key in ("runs", "missing", "error_df")] == [14, 2, 10]
    assert "Left out: 2 rows of 16, with no y." in result.warnings
    pd.testing.assert_frame_equal(result.tables["effects"].set_index("term"), effects(table.drop([1, 6])))


def test_lenth_s_method_sets_the_large_effects_aside(factorial):
    table = factorial(signs("ABC"))
    a, b, c = table.A, table.B, table.C
    table["y"] = (100 * a + 1 * b + 2 * c + 3 * a * b + 4 * a * c + 5 * b * c + 6 * a * b * c) / 2
    result = jl.analyze(table, "y")
    assert (result.summary["test"], result.summary["lenth_pse"]) == ("Lenth", pytest.approx(1.5 * 3.5))
    assert result.tables["effects"]["p_value"][0] == pytest.approx(2 * stats.t.sf(100 / 5.25, 7 / 3))
    assert result.summary["kruskal_h"] is None


def test_without_replication_the_last_interaction_of_many_levels_is_the_noise(factorial):
    table = factorial({"A": range(3), "B": range(4)}, mean=lambda table: table.B)
    full, additive = effects(table), effects(table, order=1)
    assert full["p_value"].dropna().to_dict() == pytest.approx(additive["p_value"].to_dict())
    assert full["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"order": 2}])
def test_aliases_and_their_signs_come_from_the_table(factorial, options):
    table = factorial(signs("ABC"), 2).assign(D=lambda t: -t.A * t.B * t.C)
    table["y"] = 5 * table.D + 2 * table.C * table.D
    found = effects(table.sample(frac=1, random_state=0), **options)
    assert found.loc["D", ["effect", "aliases"]].tolist() == [pytest.approx(10), "-A:B:C"]
    assert found.loc["A:B", ["effect", "aliases"]].tolist() == [pytest.approx(-4), "-C:D"]
    assert len(found) == 7


def test_a_fraction_has_its_resolution_and_its_basic_order(factorial):
    table = factorial(signs("ABCD")).assign(E=lambda t: t.A * t.B * t.C * t.D)
    result = jl.analyze(table, "y")
    assert result.summary["resolution"] == 5
    assert list(result.tables["treatments"]["mean"]) == pytest.approx(list(table.y))


def plackett_burman(count):
    rows = [np.roll([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1], shift) for shift in range(11)] + [[-1] * 11]
    table = pd.DataFrame(rows, columns=list("ABCDEFGHJKL")).iloc[:, :count]
    return table.assign(y=4 * table.A + np.random.default_rng(0).normal(size=12))


@pytest.mark.parametrize(("count", "test"), [(11, "Lenth"), (7, "F"), (5, "F")])
def test_plackett_burman_gives_main_effects_with_partial_aliases(count, test):
    table = plackett_burman(count)
    result = jl.analyze(table, "y")
    contrasts = {name: (table[name] * table.y).sum() / 6 for name in table.columns[:-1]}
    assert result.tables["effects"].set_index("term")["effect"].to_dict() == pytest.approx(contrasts)
    assert result.summary["test"] == test
    assert np.allclose(result.tables["aliases"]["weight"].abs(), 1 / 3)
    assert result.tables["effects"]["aliases"][0].startswith("partly B:C and")


def test_an_excluded_combination_lends_no_factor_an_effect(factorial):
    table = factorial(signs("ACE"), 2).query("not (C == 1 and E == -1)")
    result = jl.analyze(table.assign(y=9.0 * (table.C == 1) + table.replication), "y")
    found = result.tables["effects"].set_index("term")
    assert found["effect"].to_dict() == pytest.approx({"C": 9, "A": 0, "E": 0, "A:C": 0, "A:E": 0})
    assert found.loc["C", "aliases"] == "partly C:E"
    low, high = result.tables["levels"].query("factor == 'E'")["mean"]
    assert low == pytest.approx(high)


def test_an_empty_cell_gives_sums_of_squares_that_ignore_the_levels_names(factorial):
    table = factorial({"A": range(3), "B": range(3)}, 2, lambda t: t.A * t.B).query("A + B > 0")
    found = effects(table)
    additive = smf.ols("y ~ C(A) + C(B)", table).fit()
    assert found.loc[["A", "B"], "sum_sq"].tolist() == pytest.approx(anova_lm(additive, typ=2)["sum_sq"][:2].tolist())
    assert found.loc["A:B", "df"] == 3
    pd.testing.assert_frame_equal(effects(table.assign(A=(table.A + 1) % 3)), found)


def test_a_nested_factor_is_credited_with_what_remains(factorial):
    table = factorial({"node": range(4)}, 3).assign(rack=lambda t: t.node // 2)
    result = jl.analyze(table, "y")
    expected = anova_lm(smf.ols("y ~ rack + I(1 * (node == 1)) + I(1 * (node == 3))", table).fit())["sum_sq"]
    found = result.tables["effects"].set_index("term")["sum_sq"]
    assert [found["rack"], found["node"]] == pytest.approx([expected.iloc[0], expected.iloc[1:3].sum()])
    assert any("node cannot be wholly told apart from rack" in warning for warning in result.warnings)


def test_paired_trials_get_the_repeated_measures_anova(factorial):
    table = factorial({"A": SIGNS, "B": range(3)}, 6, lambda t: 50 * t.replication + t.A)
    expected = AnovaRM(table, "y", "replication", ["A", "B"]).fit().anova_table
    found = effects(table, paired="replication").loc[expected.index]
    np.testing.assert_allclose(found["f"], expected["F Value"])
    assert found.loc["A", "p_value"] == pytest.approx(expected.loc["A", "Pr > F"])
    centring = np.eye(3) - 1 / 3
    covariance = centring @ table.pivot_table("y", "replication", "B").cov().to_numpy() @ centring
    box = np.trace(covariance) ** 2 / np.sum(covariance**2)
    df = min(2, (6 * box - 2) / (5 - box))  # Huynh and Feldt
    assert found.loc["B", "p_value"] == pytest.approx(stats.f.sf(found.loc["B", "f"], df, 5 * df))
    assert found.loc["A", "p_value"] < 0.01 < effects(table).loc["A", "p_value"]


def test_a_model_too_large_to_fit_stops_at_a_lower_order_or_is_refused(factorial, monkeypatch):
    table = factorial({"A": range(4), "B": range(4)}, 2).iloc[1:]
    monkeypatch.setattr(least_squares, "MAX_PARAMETERS", 10)
    result = jl.analyze(table, "y")
    assert set(result.tables["effects"]["term"]) == {"A", "B"}
    assert any("limit of 10 parameters" in warning for warning in result.warnings)
    monkeypatch.setattr(least_squares, "MAX_PARAMETERS", 5)
    with pytest.raises(jl.InputError, match="needs 6 parameters"):
        jl.analyze(table, "y")
    with pytest.raises(jl.InputError, match="A has 6 levels"):
        jl.analyze(factorial({"A": range(6)}, 2), "y")


def test_the_logarithm_turns_a_product_into_a_sum(factorial):
    table = factorial(signs("AB"), 2)
    found = effects(table.assign(y=2.0**table.A * 3.0**table.B * table.replication), log=True)["effect"]
    assert found.to_dict() == pytest.approx({"A": np.log(4), "B": np.log(9), "A:B": 0})
