import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from jitterlab.analysis.long_run_variance import Variance, variance_of_mean


def autoregressive(random, count, keep):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=2 * count))[count:]


@pytest.mark.parametrize("keep", [0, 0.8, 0.97])
def test_the_variance_is_that_of_the_closed_form(keep):
    random = np.random.default_rng(1)
    found = [variance_of_mean(autoregressive(random, 1000, keep)).typical for _ in range(100)]
    assert np.median(found) == pytest.approx((1 + keep) / (1 - keep) / 1000, rel=0.4)


def test_a_long_series_foresees_the_variance_of_a_short_stretch():
    random, lags = np.random.default_rng(1), np.arange(100)
    exact = (0.99 ** np.abs(lags[:, None] - lags)).mean()
    found = [variance_of_mean(autoregressive(random, 2000, 0.99), part=0.05).typical for _ in range(50)]
    assert np.median(found) == pytest.approx(exact, rel=0.3)


def test_a_known_variance_gives_students_interval():
    assert Variance(np.array([4.0]), np.ones(1), 7).margin() == pytest.approx(2 * stats.t.ppf(0.975, 7))


def test_a_constant_series_has_no_variance():
    assert variance_of_mean(np.full(50, 3.0)).margin() == 0
