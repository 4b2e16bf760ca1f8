import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jitterlab as jl
from jitterlab.base.streams import Streams
from jitterlab.noise import halves, packing
from jitterlab.noise.emitters import NEVER
from jitterlab.noise.timeline import Cursors, queue_until, rewind, stretch
from tests import strategies


def opened(scenario, replication=1):
    model = scenario._noise_model()
    emitters = model.emitters(Streams(scenario.seed, replication))
    cursors = Cursors.allocate(emitters, scenario.cores)
    rewind(emitters, cursors, 0, scenario.cores)
    return model, emitters, cursors


def arrivals(scenario, until, core=0):
    """The detours that arrive from time zero on, as (arrival, length, source)."""
    model, emitters, cursors = opened(scenario)
    rows = queue_until(emitters, cursors, core, until).tolist()
    return [
        (arrival, end - begin, model.names[account])
        for arrival, begin, end, account in rows
        if arrival >= 0 and end > begin
    ]


def on_cores(cores, **noise):
    return jl.Scenario(machine={"cores": cores}, noise=noise)


@given(strategies.detour_noise(), st.lists(st.tuples(st.integers(0, 100), st.integers(1, 100)), min_size=1, max_size=8))
def test_work_ends_where_a_nanosecond_by_nanosecond_twin_says(noise, idle_and_work):
    scenario = on_cores(1, **noise)
    model, emitters, cursors = opened(scenario)
    arriving = {}
    for arrival, begin, end, _ in queue_until(*opened(scenario)[1:], 0, 10**5).tolist():
        arriving[arrival] = arriving.get(arrival, 0) + end - begin
    time, backlog, now = -model.warm_up_ns, 0, 0
    for idle, work in idle_and_work:
        starts = np.array([now + idle])
        ends = starts + work
        stretch(emitters, cursors, 0, starts, ends, np.zeros(len(model.names)), NEVER)
        while work:
            backlog += arriving.get(time, 0)
            work -= not backlog and time >= starts[0]
            backlog, time = max(backlog - 1, 0), time + 1
        assert ends[0] == time
        now = time


@given(strategies.detour_noise(), strategies.detour_sources())
def test_adding_or_removing_a_source_changes_no_other_sources_draws(noise, extra):
    noise = {name: source for name, source in noise.items() if "recording" not in source}
    alone = arrivals(on_cores(2, **noise), 3000, core=1)
    joined = arrivals(on_cores(2, extra=extra, **noise), 3000, core=1)
    assert sorted(detour for detour in joined if detour[2] in noise) == sorted(alone)


def test_how_sources_share_lanes_changes_nothing(monkeypatch):
    noise = {
        f"s{n}": jl.Periodic(period=f"{100 + 50 * (n % 3)}ns", duration=f"{n % 4 + 1}ns", offset=0) for n in range(20)
    }
    usual = arrivals(on_cores(1, **noise), 2000)
    monkeypatch.setattr(packing, "MAX_LANES", 1)
    assert arrivals(on_cores(1, **noise), 2000) == usual
    assert len([detour for detour in usual if detour[0] == 0]) == 20


def test_a_rank_keeps_a_few_words_however_many_sources_there_are():
    noise = {f"s{n}": jl.Poisson(rate=f"{n + 1}Hz", duration="1ns") for n in range(200)}
    assert sum(array.nbytes for array in opened(on_cores(1, **noise))[2]) <= 11 * 8


def test_poisson_gaps_are_exponential_across_blocks():
    starts = [arrival for arrival, *_ in arrivals(on_cores(1, a=jl.Poisson(rate="730Hz", duration="1ns")), 60 * 10**9)]
    assert stats.kstest(np.diff(starts), stats.expon(scale=1e9 / 730).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("source", "share"),
    [
        (jl.Periodic(period="10ms", duration="3ms"), 0.3),
        (jl.Poisson(rate="800Hz", duration=jl.Exponential(mean="1ms")), 0.8),
        (jl.Poisson(rate="10Hz", duration=jl.LogNormal(median="10ms", sigma=1)), 0.1 * np.exp(0.5)),
    ],
)
def test_the_timeline_is_stationary_from_time_zero(source, share):
    """The first nanosecond is as likely to be stolen as any other."""
    cores = 8000
    _, emitters, cursors = opened(on_cores(cores, a=source))
    ends = np.ones(cores, np.int64)
    stretch(emitters, cursors, 0, ends - 1, ends, np.zeros(1), NEVER)
    assert stats.binomtest(int((ends > 1).sum()), cores, share).pvalue > 1e-3


def recording_of(*rows, span_ns=1000):
    return jl.Recording(
        events=pd.DataFrame(rows, columns=["cpu", "start_ns", "duration_ns", "source"]), span_ns=span_ns
    )


def test_replay_wraps_and_each_copy_of_the_cpus_shares_an_offset():
    scenario = on_cores(4, node=jl.Replay(recording=recording_of((3, 100, 5, "a"), (7, 130, 9, "b"))))
    cores = [arrivals(scenario, 3000, core) for core in range(4)]
    cores[2:] = sorted(cores[2:], key=lambda core: core[0][2])
    assert [{detour[1:] for detour in core} for core in cores] == [{(5, "a")}, {(9, "b")}] * 2
    assert all(np.diff([detour[0] for detour in core]).tolist() == [1000, 1000] for core in cores)
    firsts = [core[0][0] for core in cores]
    assert (firsts[1] - firsts[0]) % 1000 == (firsts[3] - firsts[2]) % 1000 == 30
    assert firsts[0] != firsts[2]


def test_each_node_draws_one_of_several_recordings():
    nodes = [recording_of((0, 0, length, "a"), (1, 500, length, "a")) for length in (1, 2, 3)]
    scenario = jl.Scenario(cluster={"ranks": 300, "cores_per_node": 5}, noise={"node": jl.Replay(recording=nodes)})
    by_core = scenario.record_noise("10us").events.groupby("cpu")["duration_ns"].max().to_numpy().reshape(-1, 5)
    assert (by_core == by_core[:, :1]).all()
    assert np.bincount(by_core[:, 0]).tolist() == [0, 20, 20, 20]


@given(strategies.recordings(), st.sampled_from([half for pair in halves.of_time() for half in pair]))
def test_a_half_replays_its_blocks_end_to_end(recording, half):
    events = recording.events.query("cpu == cpu.min() and duration_ns > 0 and start_ns < 290")
    model = on_cores(1, node=jl.Replay(recording=jl.Recording(events=events, span_ns=296)))._noise_model().half(half)
    emitters = model.emitters(Streams(1, 1))
    cursors = Cursors.allocate(emitters, 1)
    rewind(emitters, cursors, 0, 1)
    found = [(at, end - begin) for at, begin, end, _ in queue_until(emitters, cursors, 0, 148).tolist() if at >= 0]
    kept, starts = half.cut(events["start_ns"].to_numpy(), 296)
    offset = emitters.cpu_map[0, 0, 1] if len(events) else 0
    assert found == sorted(zip((starts - offset) % 148, events["duration_ns"][kept], strict=True))


def test_without_leaves_out_one_named_source_and_moves_nothing():
    recording = recording_of((0, 100, 5, "a"), (0, 400, 9, "b"))
    whole, less = (
        arrivals(on_cores(1, node=jl.Replay(recording=recording, without=gone)), 5000) for gone in ([], ["b"])
    )
    assert less == [detour for detour in whole if detour[2] == "a"]
    with pytest.raises(jl.InputError, match="noise.node.without: 'bb' .* Did you mean 'b'"):
        arrivals(on_cores(1, node=jl.Replay(recording=recording, without=["bb"])), 1)


def test_bursts_keep_each_cluster_whole_and_the_recorded_rate():
    recording = recording_of((0, 0, 3, "a"), (0, 50, 4, "b"), (0, 500_000, 5, "c"), span_ns=10**6)
    found = arrivals(on_cores(1, node=jl.Bursts(recording=recording, gap="100ns")), 5 * 10**9)
    starts = {name: np.array([detour[0] for detour in found if detour[2] == name]) for name in "abc"}
    assert (starts["b"] - starts["a"] == 50).all()
    assert [len(starts["a"]), len(starts["c"])] == pytest.approx([5000, 5000], rel=0.05)


def test_a_histogram_gives_its_sizes_at_its_rate():
    buckets = pd.DataFrame({"cpu": 0, "low_ns": [1000, 8000], "high_ns": [2000, 9000], "count": [3000, 1000]})
    found = np.array(
        [
            detour[1]
            for detour in arrivals(
                on_cores(1, a=jl.Replay(recording=jl.Recording(histogram=buckets, span_ns=10**9))), 5 * 10**9
            )
        ]
    )
    assert np.histogram(found, [1000, 2001, 8000, 9001])[0] == pytest.approx([15_000, 0, 5000], rel=0.05)


def test_overflows_keep_within_the_recorded_maximum_and_are_called_a_guess():
    buckets = pd.DataFrame({"cpu": 0, "low_ns": [1000], "high_ns": pd.array([None], "Int64"), "count": [500]})
    recording = jl.Recording(histogram=buckets, totals=pd.DataFrame({"cpu": [0], "max_ns": [9000]}), span_ns=10**9)
    scenario = on_cores(1, a=jl.Replay(recording=recording))
    lengths = [detour[1] for detour in arrivals(scenario, 10**10)]
    assert 1000 <= min(lengths) < 6000 < max(lengths) <= 9000
    assert any("500 detours in an overflow bucket" in warning for warning in jl.simulate(scenario).warnings)


def test_wake_up_lateness_is_refused_as_noise():
    late = jl.Recording(quantity="wakeup", events=pd.DataFrame({"duration_ns": [5]}), span_ns=100)
    with pytest.raises(jl.InputError, match="wake-up lateness, not stolen time"):
        jl.simulate(jl.Scenario().with_noise(late))
