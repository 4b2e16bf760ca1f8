"""The example of a thermal throttle, against the closed forms of its RC model."""

import math

import pytest

import jitterlab as jl
from tests.parts.jitter_unit.test_estimators import example
from tests.test_examples import means


def test_a_core_heats_and_cools_by_the_exponentials_of_its_time_constant():
    parts = {"heat": example("thermal_throttle", "Thermal")(period="10us")}
    scenario = jl.Scenario(machine={"cores": 1}, workload=jl.Phases(phases=35), parts=parts, replications=1)
    hot, cool, hot_again = jl.simulate(scenario).tables["throttling"]["time_ns"][:3] / 20e6
    expected = math.log(60 / 15), math.log((85 - 70) / (83 - 70)), math.log((100 - 83) / (100 - 85))
    assert (hot, cool - hot, hot_again - cool) == pytest.approx(expected, abs=0.002)


@pytest.mark.slow
def test_in_the_long_run_the_mean_speed_is_the_one_that_holds_the_temperature():
    table = means("thermal_throttle")
    free = [20 * math.log(60 / (100 - limit)) for limit in (90, 80)]  # milliseconds, before it first throttles
    times = [first + (300 - first) * 60 / (limit - 1 - 40) for first, limit in zip(free, (90, 80), strict=True)]
    assert list(table["runtime_ns"] / 1e6) == pytest.approx([300, *times], rel=0.005)
    assert list(table["peak_celsius"]) == pytest.approx([100, 90, 80], abs=0.1)
