"""The fit finds the costs of a network that follows the rules for messages."""

import numpy as np
import pytest

from jitterlab.analysis.loggops import Parameters, fit
from tests.round_trips import NETWORKS, timings


@pytest.mark.parametrize("name", NETWORKS)
def test_exact_times_give_the_exact_costs(name):
    true = NETWORKS[name]
    shown = true._replace(g=max(true.g, true.o), G=max(true.G, true.O))  # the CPU hides a faster NIC
    assert fit(timings(true)) == (shown, shown, shown)


@pytest.mark.parametrize("name", NETWORKS)
def test_detours_in_a_fifth_of_the_samples_hardly_move_the_fit(name):
    exact = fit(timings(NETWORKS[name]))[0]
    found = fit(timings(NETWORKS[name], spread=0.03, disturbed=0.2))[0]
    small = 2 * exact.o + exact.L
    assert found[:3] == pytest.approx(exact[:3], abs=0.03 * max(small, exact.g))
    assert found[3:] == pytest.approx(exact[3:], abs=0.03 * exact.G)


def test_intervals_hold_the_true_costs_and_are_narrow():
    true = Parameters(L=20_000, o=5000, g=9000, G=0.4, O=0.1)
    fits = np.array([fit(timings(true, spread=0.1, seed=seed)) for seed in range(100)])
    low, high = fits[:, 1], fits[:, 2]
    assert ((low <= true) & (true <= high)).mean(axis=0).min() >= 0.9
    assert ((high - low) / true).max() < 0.2


def test_overheads_that_overlap_the_flight_leave_the_whole_time_and_no_negative_cost():
    measured = timings(NETWORKS["copy"])
    found = fit(measured._replace(overhead=3 * measured.one_way, gap=-measured.gap))[0]
    assert found == Parameters(L=0, o=250, g=0, G=0.2, O=0.2)


def test_times_that_fall_with_the_size_give_no_negative_cost():
    measured = timings(NETWORKS["rdma"])
    found = fit(measured._replace(one_way=measured.one_way[:, ::-1], overhead=-measured.overhead))
    assert np.min(found) == 0
    assert found[0].G == found[0].O == found[0].o == 0


def test_a_handshake_changes_neither_small_messages_nor_the_total():
    measured = timings(NETWORKS["copy"])
    measured = measured._replace(one_way=measured.one_way + 3000 * (measured.sizes > 4096))
    modelled = fit(measured)[0].one_way(measured.sizes)
    assert modelled[0] == 500
    assert modelled.sum() == pytest.approx(measured.one_way[0].sum(), rel=0.003)
