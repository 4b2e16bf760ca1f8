"""A short run of the benchmark of calibration, on the cases that a pooled analysis gets most wrong."""

import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("design", "noise"),
    [
        ("2^2 x 6 runs in a row", "drifting"),
        ("30 runs against 6", "unequal variances"),
        pytest.param("2^2 x 5 with centre points", "heavy-tailed", marks=pytest.mark.slow),
        pytest.param("2^3 x 4 runs", "bursty", marks=pytest.mark.slow),
        pytest.param("3 x 2, unbalanced", "steady", marks=pytest.mark.slow),
    ],
)
def test_tests_and_intervals_hold_as_often_as_they_say(monkeypatch, design, noise):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/benchmarks")
    benchmark = importlib.import_module("calibration_analyze")
    figures = benchmark.calibrate(benchmark.DESIGNS[design], noise, 100)
    assert max(figures["false alarms"].values()) <= 0.08
    assert figures["power"]["effects"] >= 0.5
    assert min(figures["coverage"].values()) >= 0.88
    assert max(figures["width"].values()) <= 2
