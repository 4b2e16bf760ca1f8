"""The study's machinery, against closed forms. Whether a predicted claim holds is a finding, not a test."""

import math

import pandas as pd
import pytest
from scipy import stats

import jitterlab as jl
from jitterlab.studies.linux_doe import experiments, published, scenarios, shared_cache


def _stolen(sources):
    return sum(s.duration.reduced.mean * (s.rate if s.kind == "poisson" else 1e9 / s.period) for s in sources) / 1e9


def test_the_factors_hold_all_of_the_preset_s_noise_but_for_the_timer_s_period():
    ours, preset = dict(scenarios.machine(1).noise), dict(jl.Scenario.preset().noise)
    assert ours.pop("timer").duration == preset.pop("timer").duration
    assert _stolen(ours.values()) == pytest.approx(_stolen(preset.values()))


def test_all_experiments_have_the_one_timer_that_gives_the_published_means():
    machines = scenarios.machine(1), shared_cache.machine(1), scenarios.machine(1, network=True)
    assert {machine.noise["timer"].period for machine in machines} == {scenarios.timer().period}
    assert 9.98 / (1 - _stolen([scenarios.timer()])) == pytest.approx(10.01, abs=1e-4)


def test_each_pair_of_treatments_is_ranked_alone_and_its_p_value_is_not_corrected():
    times = {1: [5] * 4, 2: [5] * 4, 17: [10, 12, 14, 16], 18: [20, 21, 22, 23], 19: [11, 13, 15, 17]}
    rows = [(number, "+" if number > 16 else "-", time) for number, each in times.items() for time in each]
    pairs = experiments.pairs(pd.DataFrame(rows, columns=["treatment", "E", "runtime_ns"]))
    pairs = pairs.set_index(["first", "second"])
    assert list(pairs.index[pairs["across_timer"]]) == [(off, on) for off in (1, 2) for on in (17, 18, 19)]
    assert len(pairs) == 10
    assert pairs.loc[(1, 2), "p_value"] == 1
    # H = 12 / (N (N + 1)) * sum(R^2 / n) - 3 (N + 1), with rank sums of 10 and 26, and of 16 and 20.
    assert [pairs.loc[(17, other), "h"] for other in (18, 19)] == pytest.approx([16 / 3, 1 / 3])
    assert pairs.loc[(17, 18), "p_value"] == pytest.approx(math.erfc(math.sqrt(8 / 3)))


def test_treatment_10_is_silent_and_treatment_23_has_every_source():
    def sources(number):
        levels = {key: pair[(number - 1) >> bit & 1] for bit, (key, pair) in enumerate(scenarios.FACTORS.values())}
        return jl.simulate(scenarios.machine(5).update(levels))

    assert sources(published.QUIET).summary["slowdown"] == 0
    everything = _stolen(scenarios.machine(5).noise.values())
    assert sources(published.NOISY).summary["slowdown"] == pytest.approx(everything, rel=0.1)


def test_the_surface_follows_the_expected_maximum_of_normal_draws(monkeypatch):
    monkeypatch.setattr(experiments, "PHASES", [1, 200])
    monkeypatch.setattr(experiments, "PROCESSES", [1, 2, 20, 500])
    delay = pd.Series([9e6, 10e6, 11e6])
    means = experiments.surface(1, delay, 10, seed=1).query("phases == 200").groupby("processes")["delay_ns"].mean()
    assert list((means / 200 - 10e6) / 1e6) == pytest.approx([0, 0.5642, 1.8675, 3.0367], abs=0.07)


def test_the_multiplication_rereads_the_published_working_set():
    data = shared_cache.multiplication(published.WORKING_SET_KIB).data
    assert data["B"].size / 1024 == pytest.approx(published.WORKING_SET_KIB, rel=0.005)


def test_a_neighbour_on_the_other_socket_costs_nothing():
    slowdown = jl.simulate(shared_cache.machine(0.01).update({"noise": None, "replications": 1})).summary["slowdown"]
    assert slowdown == 0


def test_alone_a_sweep_misses_in_the_sets_that_its_scattered_pages_overfill():
    """The other pages of a page's colour are Poisson, and under LRU a loop over more than 16 of them always misses."""
    alone = shared_cache.machine(0.3).update({"noise": None, "workload.tasks": None, "replications": 1})
    data = shared_cache.multiplication(published.WORKING_SET_KIB).data
    pages, colours = sum(region.size for region in data.values()) / 4096, 12 * 2**20 / 16 / 4096
    lines_of_b = 0.3 * 2.4e9 / 8 / 8
    misses = jl.simulate(alone).tables["caches"].set_index("level").loc["l3", "misses"]
    assert misses / lines_of_b == pytest.approx(stats.poisson.sf(15, pages / colours), abs=0.08)


@pytest.mark.slow
def test_the_quick_study_gives_every_claim(cli):
    ran = cli("reproduce", "linux-doe", "--quick", "--json", "--out", "study")
    tables = {name: pd.DataFrame(rows) for name, rows in ran.json["tables"].items()}
    claims = tables["claims"].set_index("claim")
    assert ran.status == 0
    assert claims["ours"].notna().all()
    assert claims["basis"].value_counts().to_dict() == {"predicted": 4, "recomputed": 3, "calibrated": 2}
    assert claims.loc["3: slowdown by IRQs", "holds"]
    contradicted = tables["set_apart"].query("why == 'contradicted'")["ours"]
    assert list(contradicted) == pytest.approx([5.45**2 / (14.51**2 + 14.57**2 + 5.45**2)])
    assert tables["experiment_1_pairs"]["across_timer"].value_counts().to_dict() == {True: 256, False: 240}
    assert list(tables["experiment_1_treatments"]["runs"]) == [50] * 32
    assert list(tables["experiment_2_treatments"]["runs"]) == [2] * 64
    assert claims.loc["3: slowdown by the timer alone", "holds"]
    assert list(tables["experiment_3_treatments"]["treatment"]) == [1, 2, 3, 4, 9, 10, 11, 12, *range(17, 33)]
    assert tables["surface"][["phases", "processes"]].agg(["min", "max"]).to_numpy().tolist() == [[1, 1], [200, 500]]
