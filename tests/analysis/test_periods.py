import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.analysis.periods import find_periods


def periods_s(recording):
    return sorted(find_periods(recording)[0]["period_ns"] / 1e9)


@pytest.mark.parametrize("hertz", [0.1, 1, 30, 300])
def test_poisson_noise_has_no_period(noise, hertz):
    for named in (True, False):
        assert periods_s(noise.recording(100, {"a": noise.poisson(100, hertz)}, named=named)) == []


def test_clusters_have_no_period(noise):
    for hertz in (0.1, 0.5, 2):
        assert periods_s(noise.recording(60, {"a": noise.clustered(60, hertz)}, named=False)) == []


@pytest.mark.slow
def test_random_noise_is_seldom_given_a_period(noise):
    sources = [make(30, hertz) for make in (noise.poisson, noise.clustered) for hertz in (0.5, 2, 10) * 35]
    assert sum(bool(periods_s(noise.recording(30, {"a": source}, named=False))) for source in sources) <= 2


@pytest.mark.parametrize("seconds", [120, 770])
def test_periods_of_10_and_10_5_seconds_are_told_apart_without_names(noise, seconds):
    sources = {
        "tick": (noise.periodic(seconds, 0.01, 0, 1e-6)[0], noise.lengths(100 * seconds, 12)),
        "random": noise.poisson(seconds, 20, 80),
        "a": noise.periodic(seconds, 10, 2300, jitter=1e-3),
        "b": noise.periodic(seconds, 10.5, 2300, jitter=1e-3),
    }
    assert periods_s(noise.recording(seconds, sources, named=False)) == pytest.approx([0.01, 10, 10.5], rel=1e-3)


def test_each_named_source_gets_its_own_period(noise):
    sources = {"a": noise.periodic(100, 10, 2300), "b": noise.periodic(100, 10.5, 2300), "c": noise.poisson(100, 5)}
    table = jl.inspect(noise.recording(100, sources)).tables["sources"].set_index("source")
    assert table["period_ns"].dropna().to_dict() == {"a": 10 * 10**9, "b": 10_500 * 10**6}


def test_a_period_survives_late_and_missing_beats(noise):
    starts, lengths = noise.periodic(10, 0.05, 1000, jitter=3e-3)
    kept = noise.random.random(len(starts)) < 0.85
    assert periods_s(noise.recording(10, {"a": (starts[kept], lengths[kept])})) == pytest.approx([0.05], rel=5e-3)


def test_a_daemon_that_waits_half_its_period_for_a_busy_cpu_keeps_that_period(noise):
    starts = 1e6 * (20 * np.arange(100) + noise.random.uniform(0, 11, 100))
    assert periods_s(noise.recording(2, {"a": (starts, 10**5)})) == pytest.approx([0.02], rel=5e-3)


def test_a_daemon_that_is_punctual_only_now_and_then_gets_no_multiple_as_its_period(noise):
    starts = 1e6 * (20 * np.arange(250) + noise.random.uniform(0, 12, 250) * (np.arange(250) % 3 > 0))
    assert periods_s(noise.recording(5, {"a": (starts, 10**5)})) == pytest.approx([0.02], rel=5e-3)


def test_two_periods_under_one_name_are_both_found(noise):
    starts = np.concatenate([noise.periodic(300, period, 1)[0] for period in (10, 10.5)])
    assert periods_s(noise.recording(300, {"a": (starts, 10**5)})) == pytest.approx([10, 10.5])


def test_a_daemon_whose_phase_drifts_has_its_mean_period(noise):
    starts = np.cumsum(noise.random.normal(1e9, 2e7, 99))
    assert periods_s(noise.recording(100, {"a": (starts, 10**5)})) == pytest.approx([1], rel=0.01)


def test_a_daemon_that_moves_between_cpus_keeps_its_period(noise):
    events = noise.recording(60, {"a": noise.periodic(60, 1, 500)}).events
    moving = jl.Recording(events=events.assign(cpu=noise.random.integers(16, size=60)), span_ns=60 * 10**9)
    assert periods_s(moving) == pytest.approx([1])


def test_the_tick_of_many_cpus_is_one_period_that_holds_all_its_events(noise):
    ticks = {cpu: noise.periodic(2, 0.004, 5) for cpu in range(6)}
    events = noise.recording(2, ticks).events
    recording = jl.Recording(events=events.assign(cpu=events["source"].astype(int), source="tick"), span_ns=2 * 10**9)
    assert find_periods(recording)[0][["period_ns", "events"]].to_numpy().tolist() == [[4_000_000, 3000]]


def test_work_on_random_ticks_gets_no_multiple_of_the_tick_as_its_period(noise):
    for chance in (0.03, 0.1, 0.3, 0.5):
        starts = 4e6 * np.flatnonzero(noise.random.random(5000) < chance)
        assert periods_s(noise.recording(20, {"a": (starts, 5000)})) in ([], [0.004])


def test_one_burst_of_even_events_is_no_period(noise):
    assert periods_s(noise.recording(100, {"a": (5e10 + 1e6 * np.arange(50), 5000)})) == []


def test_the_beat_of_a_wake_up_tool_is_not_a_period_of_the_noise(noise):
    lengths = noise.lengths(5000, 5) + 200_000 * (np.arange(5000) % 100 == 0)
    recording = noise.recording(5, {"a": (1e6 * np.arange(5000), lengths)}, named=False, quantity="wakeup")
    assert periods_s(recording) == pytest.approx([0.1])


def test_short_nameless_detours_on_a_daemons_beat_get_a_row_of_their_own():
    beats = np.arange(50) * 100_000_000
    events = pd.DataFrame({"start_ns": [*beats, *(beats + 7_000_000)], "duration_ns": [1_000_000] * 50 + [2_000] * 50})
    found = jl.inspect(jl.Recording(events=events.sort_values("start_ns"), span_ns=5 * 10**9)).tables["periods"]
    assert list(found["events"]) == [50, 50]
    assert list(found["mean_ns"]) == [1_000_000, 2_000]
    assert list(found["period_ns"]) == pytest.approx([10**8] * 2, rel=1e-3)
