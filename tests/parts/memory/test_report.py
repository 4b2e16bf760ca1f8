"""Scenarios with detailed memory, and their reports. A cycle is a nanosecond."""

import pytest

import jitterlab as jl
from tests.parts.memory.machines import cache

CACHES = {"l1": cache(1, 1, 1), "l2": cache(2, 1, 16, latency=10, shared_by="all")}
TICK = {"tick": {"kind": "periodic", "period": "100us", "duration": "5us"}}


def loop(lines):
    return {"references": 1, "data": {"loop": {"size": 64 * lines, "pattern": "loop", "stride": 64}}}


def simulate(workload, cores=1, noise=None, replications=1, **memory):
    machine = {"cores": cores, "frequency": "1GHz", "memory": {"caches": CACHES, "latency": "100ns"} | memory}
    scenario = {"machine": machine, "workload": workload, "noise": noise or {}, "replications": replications}
    return jl.simulate(jl.Scenario.of(scenario))


def phases(profile, **more):
    return {"kind": "phases", "phases": 1, "work": "100us", "profile": profile} | more


def test_run_time_is_work_plus_the_stalls_that_the_latencies_give():
    result, stall = simulate(phases(loop(16))), 16 * 100 + (100_000 - 16) * 10
    assert (result.summary["runtime_ns"], result.summary["slowdown"]) == (100_000 + stall, 0)
    assert result.summary["cpi"] == pytest.approx(1 + stall / 100_000)
    assert result.summary["mpki"] == pytest.approx(0.16)
    assert result.summary["stall_share"] == pytest.approx(stall / (100_000 + stall))
    assert result.tables["caches"][["accesses", "misses"]].to_numpy().tolist() == [[100_000] * 2, [100_000, 16]]


def test_the_program_pays_again_after_each_detour_for_the_lines_that_it_lost():
    result = simulate(phases(loop(16)), noise=TICK, kernel=loop(1000))
    stolen = result.tables["sources"]["stolen_ns"].sum()
    assert stolen >= 50_000
    assert result.summary["runtime_ns"] - result.summary["ideal_ns"] == stolen + stolen / 5000 * 16 * (100 - 10)
    evictions = result.tables["evictions"].set_index(["level", "evictor", "victim"])["lines"]
    assert evictions["l2", "(kernel)", "thread 0"] == stolen / 5000 * 16


def test_spinning_at_a_barrier_is_not_in_the_cpi():
    workload = phases({"cpi": 2}, phases=4, work={"kind": "exponential", "mean": "100us"}, spin="10ms")
    result = simulate(workload, cores=2)
    assert result.tables["ledger"].query("account == 'spin'")["time_ns"].sum() > 10_000
    assert result.summary["cpi"] == pytest.approx(2, rel=0.001)


def neighbours(**memory):
    tasks = {"small": {"profile": loop(8), "cores": [0]}, "hog": {"profile": loop(1000), "cores": [1], "start": "50us"}}
    return simulate({"kind": "tasks", "duration": "100us", "tasks": tasks}, cores=2, replications=2, **memory)


def test_counters_by_interval_add_up_and_show_a_neighbour_arriving():
    result = neighbours(interval="30us")
    rows = result.tables["cache_intervals"].query("level == 'l2'")
    assert rows["time_ns"].unique().tolist() == [30_000, 60_000, 90_000, 100_000]
    totals = result.tables["thread_caches"].query("level == 'l2'").set_index("thread")["misses"]
    assert rows.groupby("thread")["misses"].sum().to_dict() == totals.to_dict()
    assert rows.groupby("time_ns")["occupancy_bytes"].sum().tolist() == [8 * 64, 1024, 1024, 1024]
    alone, *beside_the_hog = rows.query("thread == 'small'")["misses"]
    assert alone == 8 <= min(beside_the_hog)


def test_evictions_by_interval_add_up_and_show_when_the_neighbour_began():
    tables = neighbours(interval="30us").tables
    keys, rows = ["level", "evictor", "victim"], tables["eviction_intervals"]
    assert rows.groupby(keys)["lines"].sum().to_dict() == tables["evictions"].set_index(keys)["lines"].to_dict()
    assert rows.query("evictor == 'hog' and victim == 'small'")["time_ns"].tolist() == [60_000, 90_000, 100_000]


def test_a_run_without_evictions_has_no_rows_of_them():
    assert simulate(phases(loop(1)), interval="30us").tables["eviction_intervals"].empty


def test_every_plot_can_be_drawn():
    result = neighbours(interval="30us")
    assert {"caches", "cpi", "evictions", "occupancy", "misses_over_time"} <= set(result.plots)
    assert result.plot("evictions").axes


def test_among_very_many_threads_there_is_no_table_of_evictions():
    result = simulate(phases(loop(2), work="1us", threads=600))
    assert "evictions" not in result.tables
    assert result.summary["instructions"] == 600_000
    assert any("up to 511 threads" in each for each in result.warnings)


def test_caches_that_no_thread_uses_get_a_warning():
    assert any("No thread makes memory references" in each for each in simulate(phases(None)).warnings)


def test_a_machine_without_a_cache_for_data_gets_a_warning():
    result = simulate(phases(loop(2)), caches={"l1": cache(1, 1, 1, holds="instructions")})
    assert result.summary["runtime_ns"] == 100_000
    assert any("No cache holds data" in each for each in result.warnings)


def test_an_interval_that_gives_too_many_samples_is_refused(monkeypatch):
    monkeypatch.setattr("jitterlab.parts.memory.sampling._MOST_SAMPLES", 10)
    with pytest.raises(jl.InputError, match=r"machine\.memory\.interval.*limit of 10 samples"):
        simulate(phases(loop(2)), interval="1ns")
