from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jitterlab as jl
from jitterlab.analysis.rate_changes import count_p_value
from jitterlab.recordings.known_sources import comparable_names


def changes(result, table="sources"):
    return dict(zip(result.tables[table].iloc[:, 0], result.tables[table]["change"], strict=True))


def unchanged(noise, seconds):
    sources = {"tick": noise.periodic(seconds, 0.01, 10), "bursts": noise.clustered(seconds, 1)}
    return noise.recording(seconds, sources | {f"{hertz}Hz": noise.poisson(seconds, hertz) for hertz in (0.1, 1, 20)})


def test_each_kind_of_change_is_found_by_rate_in_recordings_of_unequal_length(noise):
    hertz = {"same": (20, 20), "gone": (5, 0), "new": (0, 5), "worse": (10, 30), "better": (30, 10)}
    before, after = (
        {name: noise.poisson(seconds, rates[side]) for name, rates in hertz.items()}
        | {"longer": noise.poisson(seconds, 10, 20 + 40 * side)}
        for side, seconds in enumerate((10, 40))
    )
    result = jl.compare(noise.recording(10, before), noise.recording(40, after))
    assert changes(result) == {name: name for name in hertz} | {"longer": "worse"}
    assert [result.summary[key] for key in ("new", "gone", "worse", "better")] == [1, 1, 2, 1]


def test_a_few_beats_of_a_periodic_daemon_are_enough_to_call_it_new(noise):
    before, after = unchanged(noise, 60), unchanged(noise, 60)
    daemon = noise.recording(60, {"daemon": noise.periodic(60, 10, 2300)}).events
    after = jl.Recording(events=pd.concat([after.events, daemon]), span_ns=after.span_ns, threshold_ns=1000)
    assert changes(jl.compare(before, after))["daemon"] == "new"


def test_a_daemon_whose_period_is_longer_than_the_earlier_recording_is_not_called_new(noise):
    before = noise.recording(5, {"tick": noise.periodic(5, 0.01, 10)})
    after = noise.recording(100, {"tick": noise.periodic(100, 0.01, 10), "daemon": noise.periodic(100, 10, 2300)})
    result = jl.compare(before, after)
    assert changes(result) == {"tick": "same", "daemon": "same"}
    assert any("one recording only" in warning and "daemon" in warning for warning in result.warnings)


def test_a_lower_threshold_is_no_change(noise):
    before, after = (
        noise.recording(20, {"tick": noise.periodic(20, 0.01, 3), "daemon": noise.poisson(20, 50, 10)}) for _ in "12"
    )
    result = jl.compare(before.above("10us"), after)
    assert changes(result) == {"daemon": "same"}
    assert (result.summary["changed"], result.summary["threshold_ns"]) == (False, 10_000)


@pytest.mark.parametrize(("pairs", "most"), [(10, 1), pytest.param(120, 6, marks=pytest.mark.slow)])
def test_an_unchanged_machine_rarely_shows_a_change(noise, pairs, most):
    assert sum(jl.compare(unchanged(noise, 10), unchanged(noise, 25)).summary["changed"] for _ in range(pairs)) <= most


def test_parts_of_one_real_recording_show_no_change(reference):
    whole = jl.read(reference / "recordings/netgauge/piz_daint_2022.txt")
    events, span = whole.events, whole.span_ns // 4
    parts = [events[events["start_ns"] // span == number] for number in range(4)]
    first, *rest = (jl.Recording(events=part.assign(start_ns=part["start_ns"] % span), span_ns=span) for part in parts)
    assert [jl.compare(first, other).summary["changed"] for other in rest] == [False] * 3


def test_the_count_test_is_the_exact_binomial_for_independent_events():
    assert count_p_value((4, 30), (1, 3), 1) == pytest.approx(2 * stats.binom.sf(29, 34, 0.75))


def test_histograms_show_a_change_in_the_tail_alone(noise):
    before, after = noise.histogram({5: 999_000, 9: 1000}), noise.histogram({5: 499_000, 9: 700, 60: 300})
    expected = {"p50": "same", "p99": "same", "p999": "worse", "p9999": "worse", "max": "worse"}
    assert changes(jl.compare(before, after), "tails") == expected
    assert changes(jl.compare(after, before), "tails")["p9999"] == "better"


def test_a_tail_that_moves_into_the_overflow_bucket_is_worse_though_unknown(noise):
    before, after = noise.histogram({5: 10**6}), noise.histogram({5: 10**6}, overflows=500, max_us=900)
    row = jl.compare(before, after).tables["tails"].set_index("statistic").loc["p9999"]
    assert (row["change"], pd.isna(row["after_ns"]), row["after_at_least_ns"]) == ("worse", True, 100_000)
    assert pd.isna(changes(jl.compare(after, after), "tails")["p9999"])


def test_one_stall_is_no_proven_change_but_is_mentioned(noise):
    result = jl.compare(noise.histogram({5: 10**5}), noise.histogram({5: 10**5, 90: 1}))
    assert result.summary["changed"] is False
    assert any("maximum rose from 5 µs to 90 µs" in warning for warning in result.warnings)


def test_stopping_the_tick_does_not_make_the_tail_worse(noise):
    before = noise.recording(20, {"tick": noise.periodic(20, 0.001, 3), "daemon": noise.poisson(20, 5, 200)})
    result = jl.compare(before, noise.recording(20, {"daemon": noise.poisson(20, 5, 200)}))
    assert changes(result) == {"tick": "gone", "daemon": "same"}
    assert result.summary["regressions"] == 0


def test_renumbered_kernel_workers_are_one_source(noise):
    before, after = (noise.recording(10, {name: noise.poisson(10, 50)}) for name in ("kworker/0:1", "kworker/0:2"))
    assert changes(jl.compare(before, after)) == {"kworker": "same"}


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("irq/131-nic0-rx", "irq/138-nic0-rx", "irq/N-nic0-rx"),
        ("irq/99-enp3s0-Tx", "irq/131-enp3s0-", "irq/N-enp3s0-"),
        ("irq/nvme0q3", "irq/nvme1q3", "irq/nvmeNq3"),
        ("irq/virtio1-req.0", "irq/virtio2-req.0", "irq/virtioN-req.0"),
        ("napi/eth0-8193", "napi/eth0-8257", "napi/eth0-N"),
        ("vhost-2211", "vhost-980", "vhost-N"),
        ("jbd2/dm-0-8", "jbd2/dm-2-8", "jbd2/dm-N"),
        ("ksoftirqd/1", "ksoftirqd/5", "ksoftirqd/N"),
    ],
)
def test_a_number_that_the_kernel_deals_out_makes_no_new_source(noise, before, after, name):
    pair = (noise.recording(10, {each: noise.poisson(10, 50)}) for each in (before, after))
    assert changes(jl.compare(*pair)) == {name: "same"}


def test_other_devices_and_unchanged_names_stay_as_they_are():
    before, after = ["irq/31-eth0", "irq/40-i915", "job1"], ["irq/38-eth1", "irq/40-i915", "job2"]
    assert comparable_names(before, after) == {name: name for name in before + after}


def stormy(noise, hertz, storms):
    starts = np.concatenate([begin + 1e5 * np.arange(800) for begin in noise.random.uniform(0, 9.9e9, storms)])
    steady = noise.poisson(10, hertz)
    return noise.recording(
        10, {"a": (np.append(steady[0], starts), np.append(steady[1], noise.lengths(len(starts), 20)))}
    )


def test_tripled_steady_noise_shows_though_bursts_make_the_total_fall(noise):
    result = jl.compare(stormy(noise, 200, 7), stormy(noise, 600, 1))
    assert result.summary["noise_ratio"] < 1
    assert (result.summary["noise_change"], changes(result)) == ("worse", {"a": "worse"})
    assert "between bursts rose by a factor of" in result.headline


def test_a_few_more_bursts_are_no_change_but_many_more_are(noise):
    assert jl.compare(stormy(noise, 200, 1), stormy(noise, 200, 6)).summary["changed"] is False
    assert jl.compare(stormy(noise, 200, 2), stormy(noise, 200, 40)).summary["noise_change"] == "worse"


def on_cpus(noise, hertz):
    parts = [noise.recording(5, {"a": noise.poisson(5, own)}).events.assign(cpu=cpu) for cpu, own in hertz.items()]
    return jl.Recording(events=pd.concat(parts), span_ns=5 * 10**9, threshold_ns=1000)


def test_a_housekeeping_cpu_that_only_one_recording_watched_is_no_change(noise):
    result = jl.compare(on_cpus(noise, {2: 100, 3: 100}), on_cpus(noise, {0: 3000, 1: 100, 2: 100, 3: 100}))
    assert result.summary["changed"] is False
    assert result.warnings == ["Only the CPUs that both recordings watched are compared: 2, 3."]


def test_one_cpu_that_got_worse_is_a_regression_and_noise_that_moved_is_none(noise):
    usual = dict.fromkeys(range(32), 50)
    result = jl.compare(on_cpus(noise, usual), on_cpus(noise, usual | {7: 250}))
    assert (result.summary["noise_change"], result.summary["regressions"]) == ("same", 1)
    assert "CPU 7" in result.headline
    assert jl.compare(on_cpus(noise, usual | {3: 250}), on_cpus(noise, usual | {7: 250})).summary["changed"] is False


def test_a_threshold_that_is_not_stated_is_found_where_the_detours_begin(noise):
    before, after = (noise.recording(10, {"a": noise.poisson(10, 500)}) for _ in "12")
    result = jl.compare(replace(before.above("25us"), threshold_ns=None), replace(after, threshold_ns=None))
    assert result.summary["changed"] is False
    assert result.summary["threshold_ns"] == pytest.approx(25_000, rel=0.01)


def test_a_threshold_is_found_though_the_cut_recording_has_as_many_detours(noise):
    before, after = (noise.recording(10, {"a": noise.poisson(10, hertz)}, threshold_ns=None) for hertz in (500, 650))
    result = jl.compare(before, replace(after.above("15us"), threshold_ns=None))
    assert result.summary["threshold_ns"] == pytest.approx(15_000, rel=0.01)


def test_neither_a_new_short_source_nor_longer_detours_pass_for_a_threshold(noise):
    def recorded(**sources):
        return noise.recording(10, sources, threshold_ns=None)

    def pareto(least):
        return noise.random.uniform(0, 1e10, 3000), least * (1 + noise.random.pareto(2, 3000))

    ticking = jl.compare(recorded(a=pareto(20_000)), recorded(a=pareto(20_000), tick=noise.periodic(10, 0.001, 3)))
    assert changes(ticking) == {"tick": "new", "a": "same"}
    longer = jl.compare(recorded(a=pareto(20_000)), recorded(a=pareto(60_000)))
    assert (longer.summary["threshold_ns"], changes(longer, "tails")["p50"]) == (None, "worse")


def test_histograms_of_stolen_time_show_a_change_in_rate_alone(noise):
    before, after = (noise.histogram({5: 900 * n, 9: 100 * n}, quantity="stolen", span_ns=10**9) for n in (1, 3))
    assert jl.compare(before, after).summary["noise_change"] == "worse"


def test_lost_events_leave_a_gate_on_regressions_unmet(noise):
    before, after = unchanged(noise, 5), unchanged(noise, 5)
    assert jl.compare(before, after).unmet("regressions==0") == []
    assert jl.compare(before, replace(after, lost={"lost events": 5000})).unmet("regressions==0")


def test_lateness_is_not_compared_with_stolen_time(noise, cli):
    noise.histogram({5: 10}).save("late.parquet")
    unchanged(noise, 1).save("stolen.parquet")
    ran = cli("compare", "late.parquet", "stolen.parquet")
    assert ran.status == 2
    assert "wake-up lateness" in ran.err


@pytest.mark.parametrize(("change", "doubted"), [({"duration": "10us"}, True), ({"period": "2ms"}, False)])
def test_a_short_source_that_changed_only_in_length_may_be_drift(change, doubted):
    tick = {"kind": "periodic", "period": "4ms", "duration": "5us"}
    before, after = (jl.Scenario(noise={"tick": each}).record_noise("2s") for each in (tick, tick | change))
    result = jl.compare(before, after)
    assert result.tables["sources"]["change"].tolist() == ["worse"]
    assert any("only their length changed: tick" in warning for warning in result.warnings) is doubted
