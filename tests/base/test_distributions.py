import numpy as np
import pytest
from scipy import stats

import jitterlab as jl
from jitterlab.base.sampling import normal_exceeded
from jitterlab.base.streams import Streams

MS = 1e6
FAMILIES = {
    "uniform": (jl.Uniform(minimum="1ms", maximum="3ms"), stats.uniform(MS, 2 * MS)),
    "normal": (jl.Normal(mean="5ms", std="0.5ms"), stats.norm(5 * MS, 0.5 * MS)),
    "exponential": (jl.Exponential(mean="2ms"), stats.expon(scale=2 * MS)),
    "lognormal": (jl.LogNormal(median="1ms", sigma=0.7), stats.lognorm(0.7, scale=MS)),
    "gamma": (jl.Gamma(shape=2.5, scale="1ms"), stats.gamma(2.5, scale=MS)),
    "gamma below one": (jl.Gamma(shape=0.6, scale="10ms"), stats.gamma(0.6, scale=10 * MS)),
    "weibull": (jl.Weibull(shape=0.7, scale="2ms"), stats.weibull_min(0.7, scale=2 * MS)),
    "pareto": (jl.Pareto(minimum="1ms", alpha=2.5), stats.pareto(2.5, scale=MS)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_draws_and_mean_follow_the_family(name):
    ours, theirs = FAMILIES[name]
    assert stats.kstest(ours.sample(100_000), theirs.cdf).pvalue > 1e-3
    assert ours.reduced.mean == pytest.approx(theirs.mean())


@pytest.mark.parametrize("name", FAMILIES)
def test_bounds_condition_the_draws(name):
    ours, theirs = FAMILIES[name]
    low, high = np.round(theirs.ppf([0.6, 0.99]))
    bounded = type(ours)(**{**ours.to_dict(), "minimum": f"{low}ns", "maximum": f"{high}ns"})
    within = (theirs.cdf(bounded.sample(50_000)) - 0.6) / 0.39
    assert stats.kstest(within, "uniform").pvalue > 1e-3
    assert bounded.reduced.mean == pytest.approx(theirs.expect(lb=low, ub=high, conditional=True))


def test_the_far_tail_is_sampled_exactly():
    """Beyond ten standard deviations, where a table of quantiles would have nothing."""
    far = jl.LogNormal(median="1us", sigma=1, minimum=f"{1000 * np.exp(10):.0f}ns")
    survival = stats.norm.sf(np.log(far.sample(20_000) / 1000)) / stats.norm.sf(10)
    assert stats.kstest(survival, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("probability", [1e-200, 1e-16, 1e-9, 0.01, 0.074, 0.076, 0.3, 0.9, 1 - 1e-9])
def test_the_inverse_normal_is_exact(probability):
    assert normal_exceeded(probability) == pytest.approx(stats.norm.isf(probability), rel=1e-14)


def test_nested_mixtures_keep_their_weights():
    inner = jl.Empirical(values=["2ns", "3ns", "4ns"], weights=[1, 0, 3])
    draws = jl.Mixture(components=["1ns", inner], weights=[1, 4]).sample(200_000)
    assert np.bincount(draws) / len(draws) == pytest.approx([0, 0.2, 0.2, 0, 0.6], abs=0.004)


def test_draws_are_a_pure_function_of_stream_owner_and_index():
    distribution, key = jl.Exponential(mean="1s"), Streams(1, 1).key("a")
    in_order = [draw for draw, _ in zip(distribution.draws(key, 7), range(600), strict=False)]
    assert [distribution.draw(key, 7, index) for index in (599, 0, 8)] == [in_order[599], in_order[0], in_order[8]]
    other_keys = [Streams(2, 1).key("a"), Streams(1, 2).key("a"), Streams(1, 1).key("b")]
    assert len({distribution.draw(each, owner, 0) for each in [key, *other_keys] for owner in (7, 8)}) == 8


def test_neighbouring_owners_are_independent():
    distribution, key = jl.Uniform(maximum="1s"), Streams(1, 1).key("a")
    grid = np.array([[distribution.draw(key, owner, index) for index in range(100)] for owner in range(200)])
    for a, b in [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (grid[1:, :-1], grid[:-1, 1:])]:
        assert stats.pearsonr(a.ravel(), b.ravel()).pvalue > 1e-3


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jl.Pareto(minimum="1us", alpha=0.9), "no finite mean"),
        (lambda: jl.Uniform(minimum="2us", maximum="1us"), "not above the minimum"),
        (lambda: jl.Normal(mean="1us", std="1ns", minimum="1s"), "almost no draw"),
        (lambda: jl.Mixture(components=["1us", "2us"], weights=[1]), "weights"),
        (lambda: jl.LogNormal(median="1us", sigma=float("nan")), "sigma"),
    ],
)
def test_an_impossible_distribution_is_refused(make, cause):
    with pytest.raises(jl.InputError, match=cause):
        make()


def test_empirical_takes_whole_nanoseconds_in_python_and_a_scenario_still_needs_units():
    written = jl.Empirical(values=["2us", "5ns"])
    assert jl.Empirical(values=[2000, "5ns"]) == jl.Empirical(values=np.array([2000, 5])) == written
    assert jl.Distribution.choose(jl.Empirical(values=[2000, 5]).to_dict()) == written
    for wrong in (
        lambda: jl.Empirical(values=[2.5]),
        lambda: jl.Distribution.choose({"kind": "empirical", "values": [2]}),
    ):
        with pytest.raises(jl.InputError, match="has no unit"):
            wrong()
