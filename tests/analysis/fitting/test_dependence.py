import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jitterlab as jl
from jitterlab.analysis.fitting import bootstrap, ranking
from jitterlab.analysis.fitting.binning import BinnedLengths, lengths_of
from jitterlab.analysis.fitting.intervals import components_with_intervals


def alike(keep, count=4000, seed=1):
    normals = lfilter([np.sqrt(1 - keep**2)], [1, -keep], np.random.default_rng(seed).normal(size=count))
    return (20_000 * np.exp(0.6 * normals)).astype(np.int64)


def lognormal_fit(lengths):
    return next(fit for fit in ranking.rank(lengths) if fit.model.name == "lognormal")


def test_independent_lengths_have_the_textbook_intervals_and_plain_aic():
    fit = lognormal_fit(BinnedLengths.of_events(alike(0), None))
    (found,) = components_with_intervals(fit)
    assert np.log(found["median_high_ns"] / found["median_ns"]) == pytest.approx(1.96 * 0.6 / 4000**0.5, rel=0.05)
    assert np.log(found["sigma"] / found["sigma_low"]) == pytest.approx(1.96 / 8000**0.5, rel=0.05)
    assert fit.effective_parameters == 2


def test_lengths_that_are_alike_are_worth_fewer_and_keep_their_family():
    result = jl.fit(jl.Recording(events=pd.DataFrame({"duration_ns": alike(0.9)})))
    assert result.summary["effective_events"] == pytest.approx(4000 / 19, rel=0.5)
    assert result.summary["best"] == "lognormal"
    best = result.tables["fits"].iloc[0]
    assert best["median_low_ns"] < 20_000 < best["median_high_ns"]


def test_one_event_that_a_family_rules_out_rejects_it_among_correlated_lengths():
    fit = lognormal_fit(BinnedLengths.of_events(np.insert(alike(0.97, 20_000), 7000, 2 * 10**6), None))
    assert bootstrap.p_value(fit.model, fit.row, seed=1) <= 0.02


def test_two_regimes_are_still_a_mixture():
    lengths = np.append(alike(0), 30 * alike(0, seed=2))
    assert ranking.rank(BinnedLengths.of_events(lengths, None))[0].model.name == "lognormal-mixture-2"


@pytest.mark.parametrize("arrange", [np.sort, np.asarray], ids=["sorted", "by CPU"])
def test_the_order_of_a_file_without_times_is_not_taken_for_drift(arrange):
    parts = [pd.DataFrame({"cpu": cpu, "duration_ns": arrange(alike(0, seed=cpu) * (1 + cpu))}) for cpu in range(2)]
    assert not lognormal_fit(lengths_of(jl.Recording(events=pd.concat(parts)))).model.cells.correlated
