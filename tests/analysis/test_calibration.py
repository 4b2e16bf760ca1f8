"""A few trials of examples/benchmarks/calibration_recordings.py, which must be consistent with its targets."""

import importlib
from pathlib import Path

import pytest
from scipy import stats

SLOW = pytest.mark.slow


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/benchmarks")
    return importlib.import_module("calibration_recordings")


def check(figures, trials):
    assert trials * max(figures["false alarms"].values()) <= stats.binom.ppf(0.95, trials, 0.05)
    assert min(share for label, share in figures["power"].items() if label != "twice the rate") >= 0.5
    for covered, width in figures.get("intervals", {}).values():
        assert trials * covered >= stats.binom.ppf(0.05, trials, 0.92)
        assert width <= 2


@pytest.mark.parametrize("noise", ["drifting", pytest.param("rare storms", marks=SLOW)])
def test_compare_fires_as_often_as_it_says(benchmark, noise):
    check(benchmark.calibrate_compare(noise, 28, sources=False), 28)


@pytest.mark.parametrize("noise", ["drifting", pytest.param("heavy-tailed", marks=SLOW)])
def test_equal_nodes_have_no_outlier_and_a_sick_cpu_is_found(benchmark, noise):
    check(benchmark.calibrate_fleets(noise, 6), 6)


@pytest.mark.parametrize(("lengths", "trials"), [("each like the last", 10), pytest.param("bursty", 40, marks=SLOW)])
def test_fits_to_correlated_lengths_hold_as_often_as_they_say(benchmark, lengths, trials):
    check(benchmark.calibrate_fit(lengths, trials), trials)
