import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jitterlab as jl
from jitterlab.analysis.fitting import bootstrap, families, ranking
from jitterlab.analysis.fitting.binning import BinnedLengths
from jitterlab.analysis.fitting.likelihood import climb, maximise
from jitterlab.analysis.fitting.mixtures import Mixture

TRUTHS = {
    "lognormal": (stats.lognorm(0.7, scale=20_000), {"median_ns": 20_000, "sigma": 0.7}),
    "exponential": (stats.expon(scale=20_000), {"mean_ns": 20_000}),
    "gamma": (stats.gamma(3, scale=10_000), {"shape": 3, "scale_ns": 10_000}),
    "weibull": (stats.weibull_min(1.7, scale=20_000), {"shape": 1.7, "scale_ns": 20_000}),
    "pareto": (stats.pareto(1.8, scale=5_000), {"minimum_ns": 5_000, "alpha": 1.8}),
    "normal": (stats.norm(50_000, 6_000), {"mean_ns": 50_000, "std_ns": 6_000}),
}
CONTAINED_IN = {"exponential": {"gamma", "weibull"}}


def draw(name, count, seed=1):
    return np.round(TRUTHS[name][0].rvs(count, random_state=seed)).astype(np.int64)


def recording_of(durations, **metadata):
    return jl.Recording(events=pd.DataFrame({"duration_ns": durations}), **metadata)


def in_buckets(durations, width, limit):
    lows, counts = np.unique(np.minimum(durations // width * width, limit), return_counts=True)
    return lows.astype(float), np.where(lows == limit, np.inf, lows + width), counts


def model_of(name, lengths):
    if name == "pareto":
        return families.Pareto(lengths.cells(), from_floor=lengths.floor_is_an_event)
    kinds = (families.LogNormal, families.Exponential, families.Gamma, families.Weibull, families.Normal)
    return next(kind for kind in kinds if kind.name == name)(lengths.cells())


def row_of(result, family):
    return result.tables["fits"].set_index("family").loc[family]


def two_modes(count, seed, logarithmic=True):
    random = np.random.default_rng(seed)
    long = random.random(count) < 0.2
    if logarithmic:
        return random.lognormal(np.log(np.where(long, 90_000, 8_000)), np.where(long, 0.5, 0.3)).astype(np.int64)
    return random.normal(np.where(long, 90_000, 20_000), np.where(long, 15_000, 4_000)).astype(np.int64)


@pytest.mark.parametrize("stated", [True, False])
def test_a_lognormal_cut_off_above_its_median_gives_back_its_parameters(stated):
    durations = draw("lognormal", 400_000)
    result = jl.fit(recording_of(durations[durations >= 25_000], threshold_ns=25_000 if stated else None))
    assert result.summary["best"] == "lognormal"
    assert row_of(result, "lognormal")["median_ns"] == pytest.approx(20_000, rel=0.04)
    assert row_of(result, "lognormal")["sigma"] == pytest.approx(0.7, rel=0.02)
    assert any("states no threshold" in warning for warning in result.warnings) != stated


@pytest.mark.parametrize("name", TRUTHS)
def test_data_from_each_family_picks_that_family_or_one_that_contains_it(name):
    result = jl.fit(recording_of(draw(name, 20_000)))
    assert result.summary["best"] in {name} | CONTAINED_IN.get(name, set())
    assert result.tables["fits"]["aic"].is_monotonic_increasing
    for parameter, value in TRUTHS[name][1].items():
        assert row_of(result, name)[parameter] == pytest.approx(value, rel=0.04)


@pytest.mark.parametrize(
    ("best", "parameter", "centres"),
    [("lognormal-mixture-2", "median_ns", [8_000, 90_000]), ("normal-mixture-2", "mean_ns", [20_000, 90_000])],
)
def test_a_mixture_gives_back_its_components(best, parameter, centres):
    result = jl.fit(recording_of(two_modes(20_000, 1, logarithmic=best.startswith("log"))))
    components = result.tables["components"].query("family == @best")
    assert (result.summary["best"], result.summary["adequate"]) == (best, True)
    assert components["weight"].tolist() == pytest.approx([0.8, 0.2], abs=0.01)
    assert components[parameter].tolist() == pytest.approx(centres, rel=0.03)


def test_a_rare_third_mode_is_found():
    rare = np.random.default_rng(2).lognormal(np.log(5e6), 0.2, 40).astype(np.int64)
    best = ranking.rank(BinnedLengths.of_events(np.append(two_modes(20_000, 1), rare), None))[0]
    assert best.model.name == "lognormal-mixture-3"
    assert best.model.places(best.row)[-1] == pytest.approx((40 / 20_040, 5e6), rel=0.1)


def test_buckets_and_overflows_give_back_the_parameters():
    lows, highs, counts = in_buckets(draw("lognormal", 100_000), width=4_000, limit=24_000)
    histogram = {"cpu": 0, "low_ns": lows.astype(int), "count": counts}
    histogram["high_ns"] = pd.array([None if np.isinf(high) else high for high in highs], "Int64")
    result = jl.fit(jl.Recording(quantity="wakeup", histogram=pd.DataFrame(histogram)))
    assert counts[-1] > 35_000
    assert (result.summary["best"], result.summary["events"]) == ("lognormal", 100_000)
    assert result.summary["overflows"] == counts[-1]
    assert row_of(result, "lognormal")[["median_ns", "sigma"]].tolist() == pytest.approx([20_000, 0.7], rel=0.015)


def test_a_coarse_clock_does_not_count_against_a_family():
    result = jl.fit(recording_of(np.round(draw("gamma", 50_000), -4), threshold_ns=0, quantity="activity"))
    assert (result.summary["best"], result.summary["adequate"]) == ("gamma", True)
    assert row_of(result, "gamma")["shape"] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("name", TRUTHS)
def test_the_chances_of_cells_are_scipys_and_their_scores_their_slopes(name):
    durations = draw(name, 3_000)
    model = model_of(name, BinnedLengths.of_events(durations[durations >= 9_000], 9_000))
    row, _ = maximise(model)
    found = model.parameters(row)
    twin = {
        "lognormal": lambda: stats.lognorm(found["sigma"], scale=found["median_ns"]),
        "exponential": lambda: stats.expon(scale=found["mean_ns"]),
        "gamma": lambda: stats.gamma(found["shape"], scale=found["scale_ns"]),
        "weibull": lambda: stats.weibull_min(found["shape"], scale=found["scale_ns"]),
        "pareto": lambda: stats.pareto(found["alpha"], scale=found["minimum_ns"]),
        "normal": lambda: stats.norm(found["mean_ns"], found["std_ns"]),
    }[name]()
    beyond = np.append(twin.sf(model.cells.edges), 0)
    logs, scores = model.chances(row[None])
    assert np.exp(logs[0]) == pytest.approx(-np.diff(beyond) / beyond[0], rel=1e-6, abs=1e-14)
    nudge = np.eye(len(row))[-1] * 1e-5
    slopes = (model.chances(row[None] + nudge).logs - model.chances(row[None] - nudge).logs)[0] / 2e-5
    assert scores[0, -1][logs[0] > -30] == pytest.approx(slopes[logs[0] > -30], rel=1e-3, abs=1e-3)


def test_grouping_moves_the_estimate_by_far_less_than_its_standard_error():
    durations = draw("lognormal", 50_000)
    kept = durations[durations >= 25_000]

    def depth(row):
        twin = stats.lognorm(np.exp(row[1]), scale=np.exp(row[0]))
        return len(kept) * twin.logsf(24_999.5) - twin.logpdf(kept).sum()

    exact = optimize.minimize(depth, [10, 0], method="Nelder-Mead")
    assert depth(maximise(families.LogNormal(BinnedLengths.of_events(kept, 25_000).cells()))[0]) - exact.fun < 0.02


def test_the_batched_climb_reaches_scipys_peak_for_every_sample():
    family = families.LogNormal(BinnedLengths.of_events(two_modes(5_000, 3), None).cells())
    model = Mixture(family, maximise(family)[0])
    row, _ = maximise(model)
    samples = np.random.default_rng(1).multinomial(5_000, np.exp(model.chances(row[None]).logs[0]), 3)
    for sample, height in zip(samples, climb(model, row[None], samples).heights, strict=True):
        peak = optimize.minimize(lambda at, own=sample: -own @ model.chances(at[None]).logs[0], row)
        assert height == pytest.approx(-peak.fun, abs=0.02)


def test_no_family_is_adequate_for_five_sharp_modes():
    random = np.random.default_rng(1)
    result = jl.fit(recording_of(random.normal(random.choice([2, 5, 11, 40, 90], 5_000) * 1000, 50).astype(int)))
    assert result.summary["adequate"] is False
    assert result.headline.startswith("No family is adequate")
    assert result.tables["fits"]["p_value"].tolist() == [1 / 200] * 10


def test_one_event_that_a_family_rules_out_rejects_it():
    model = model_of("lognormal", BinnedLengths.of_events(np.append(draw("lognormal", 100_000), 10**7), None))
    assert bootstrap.p_value(model, maximise(model)[0], seed=1) <= 0.01


def rejected(name, form, seed):
    if form == "buckets":
        limit = int(TRUTHS[name][0].ppf(0.95)) // 2000 * 2000
        lengths = BinnedLengths.of_buckets(*in_buckets(draw(name, 5_000, seed), 2000, limit), 0)
    elif form == "cut off":
        durations, cut = draw(name, 2_000, seed), int(TRUTHS[name][0].ppf(0.6))
        lengths = BinnedLengths.of_events(durations[durations >= cut], cut)
    else:
        lengths = BinnedLengths.of_events(draw(name, 100, seed), None)
    model = model_of(name, lengths)
    return bootstrap.p_value(model, maximise(model)[0], seed) <= bootstrap.LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("form", ["few events", "cut off", "buckets"])
def test_the_bootstrap_rejects_true_families_one_time_in_twenty(form):
    cases = [name for name in TRUTHS for _ in range(30 if name == "gamma" else 100)]
    rejections = sum(rejected(name, form, seed) for seed, name in enumerate(cases))
    assert stats.binomtest(rejections, len(cases), 0.05).pvalue > 0.01


@pytest.mark.slow
def test_the_bootstrap_rejects_a_true_mixture_one_time_in_twenty():
    rejections = 0
    for seed in range(200):
        family = families.LogNormal(BinnedLengths.of_events(two_modes(2_000, seed), None).cells())
        model = Mixture(family, maximise(family)[0])
        rejections += bootstrap.p_value(model, maximise(model)[0], seed) <= bootstrap.LEVEL
    assert stats.binomtest(rejections, 200, 0.05).pvalue > 0.01


@pytest.mark.parametrize("seed", range(6))
def test_awkward_data_give_finite_figures(seed):
    random = np.random.default_rng(seed)
    durations = [
        random.integers(1, 8, 300),
        np.append(random.integers(10**6, 10**6 + 9, 500), [1, 10**15]),
        (10 ** random.uniform(0, 17, 200)).astype(np.int64),
        random.integers(0, 10**4, 10),
        np.append(np.full(10_000, 15_000), random.integers(1, 10**9, 5)),
        random.integers(10**12, 10**12 + 10**4, 400),
    ][seed]
    result = jl.fit(recording_of(durations, threshold_ns=0 if seed % 2 else None))
    assert np.isfinite(result.tables["fits"][["aic", "p_value"]].to_numpy()).all()
    assert result.plots == ["tail", "qq", "density"]
