"""SLICC's monitors. An instruction is one fetch and takes a nanosecond, so the work done is the alarm's place."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitterlab.parts.memory.interface import KERNEL
from jitterlab.parts.memory.kernels.dilution import ANY_TEAM, NO_TEAM
from jitterlab.parts.memory.monitors import Thresholds
from tests.parts.memory.test_detailed import FOREVER, SPLIT, code, machine, work

TEAM = 7


def watched(caches, welcome, fill_up=0, dilution=4, window=100, matched=4):
    alarms = []
    monitors = caches.watch_misses(Thresholds(fill_up, dilution, window, matched), lambda *alarm: alarms.append(alarm))
    monitors.welcomes[:] = welcome
    monitors.begin(0, TEAM)
    return monitors, alarms


def run(caches, stream, most=1000):
    return caches.run(0, stream, 0, most, FOREVER, 1.0)[0]


@pytest.mark.parametrize(("welcome", "holders"), [(TEAM, [1, 69]), (ANY_TEAM, [1, 69]), (NO_TEAM, None), (3, None)])
def test_an_alarm_names_the_welcoming_cores_with_all_of_the_latest_missed_lines(welcome, holders):
    caches, profile = machine(SPLIT, cores=70), code(4, shared="text")
    for core, lines in ((1, 4), (2, 3), (63, 4), (69, 4)):
        work(caches, caches.open(1, core, profile, False), lines, core)
    monitors, alarms = watched(caches, welcome)
    monitors.welcomes[63] = NO_TEAM
    assert run(caches, caches.open(1, 0, profile, False)) == (4 if holders else 1000)
    assert alarms == ([(0, holders)] if holders else [])


def test_a_cache_fills_up_before_its_first_alarm_and_after_a_refill():
    caches = machine(SPLIT, cores=2)
    monitors, alarms = watched(caches, ANY_TEAM, fill_up=50)
    stream = caches.open(1, 0, code(100), False)
    assert [run(caches, stream), run(caches, stream)] == [50, 1]
    monitors.begin(0, TEAM)
    assert run(caches, stream) == 4
    monitors.refill(0)
    assert run(caches, stream) == 50
    assert alarms == [(0, [])] * 4


def test_the_kernels_own_code_raises_no_alarm():
    caches = machine(SPLIT, cores=2)
    _, alarms = watched(caches, ANY_TEAM)
    assert (run(caches, caches.open(KERNEL, 0, code(100), True)), alarms) == (1000, [])


@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(1, 12), st.integers(12, 40))
def test_alarms_come_at_the_misses_where_a_sliding_window_has_enough(key, dilution, window):
    profile, plain = code(20, pattern="random"), machine(SPLIT)
    stream = plain.open(1, key, profile, False)
    missed = np.array([work(plain, stream, 1) > 0 for _ in range(300)])
    in_window = np.convolve(missed, np.ones(window, int))[: len(missed)]

    caches = machine(SPLIT, cores=2)
    _, alarms = watched(caches, ANY_TEAM, dilution=dilution, window=window, matched=1)
    stream, ends = caches.open(1, key, profile, False), [0]
    while ends[-1] < len(missed):
        ends.append(ends[-1] + run(caches, stream, len(missed) - ends[-1]))
    assert ends[1:][: len(alarms)] == list(1 + np.flatnonzero(missed & (in_window >= dilution)))
