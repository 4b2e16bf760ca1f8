import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import once, phases, simulate


@pytest.mark.parametrize("factor", [0.8, 1.0, 1.2])
def test_energy_follows_the_square_of_the_factor_and_power_its_cube(factor):
    summary = phases(2, {"kind": "fixed", "factor": factor}).summary
    assert (summary["energy_overhead"], summary["power_overhead"]) == pytest.approx((factor**2 - 1, factor**3 - 1))
    assert summary["energy_core_seconds"] == pytest.approx(2 * 0.1 * factor**2, rel=1e-5)


def test_an_idle_core_only_leaks():
    summary = simulate(
        [thread("a", ops.compute("1200us"))], 2, {"kind": "fixed", "factor": 1.2, "leakage": 0.25}
    ).summary
    assert summary["energy_core_seconds"] == pytest.approx(1e-3 * (0.75 * 1.2**3 + 2 * 0.25 * 1.2))


def test_one_fast_subframe_costs_its_cube():
    summary = simulate([thread("a", ops.compute("2ms"))], 1, {"kind": "compensate"}, a=once(100, 33)).summary
    used = 1670 + 330 * 1.1**3
    assert summary["energy_core_seconds"] == pytest.approx(used * 1e-6)
    assert (summary["energy_overhead"], summary["power_overhead"]) == pytest.approx((used / 2033 - 1, used / 2000 - 1))


def test_a_ramp_is_paid_at_its_mean_voltage_and_a_stalled_core_draws_nothing():
    dvfs = {"kind": "compensate", "transition": "10us", "ramp": "20us"}
    summary = simulate([thread("a", ops.compute("2ms"))], 1, dvfs, a=once(100, 46)).summary
    assert summary["energy_core_seconds"] == pytest.approx((330 + 10 * 1.1**2 + 310 * 1.2**3 + 2004 - 670) * 1e-6)


def test_three_generations_give_the_published_area_and_delay():
    last = jl.scale_technology().iloc[-1]
    assert (last["node_nm"], round(last["area_um2"]), round(last["delay_ps"])) == (32, 8550, 620)


def test_sixteen_os_caches_take_four_times_the_printed_share_of_the_die():
    table = jl.area_overhead().set_index("part")
    assert table.loc["jitter unit", "die_share"] == pytest.approx(0.00034, abs=5e-6)
    assert table.loc["OS cache", "total_mm2"] == pytest.approx(15.6)


@pytest.mark.parametrize("keys", [{"node_nm": 7}, {"cores": 0}, {"die_mm2": -1}])
def test_a_bad_chip_is_explained(keys):
    with pytest.raises(jl.InputError, match=next(iter(keys))):
        jl.area_overhead(**keys)
