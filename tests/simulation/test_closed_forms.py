import numpy as np
import pandas as pd
import pytest

import jitterlab as jl

ENGINES = pytest.mark.parametrize("engine", ["arrays", "events"])


def phases(cores, count, work="1ms", replications=1, **noise):
    workload = jl.Phases(phases=count, work=work)
    return jl.Scenario(machine=jl.Machine(cores=cores), workload=workload, noise=noise, replications=replications)


@ENGINES
def test_without_noise_the_run_is_the_ideal_run(engine):
    summary = jl.simulate(phases(4, 10, replications=2), engine=engine).summary
    assert (summary["runtime_ns"], summary["ideal_ns"], summary["slowdown"], summary["slowdown_high"]) == (
        10**7,
        10**7,
        0,
        0,
    )


@ENGINES
def test_sources_that_take_a_share_u_slow_a_core_by_one_over_one_minus_u(engine):
    tick, daemon = (
        jl.Periodic(period="1ms", duration="300us"),
        jl.Poisson(rate="2kHz", duration=jl.Exponential(mean="100us")),
    )
    result = jl.simulate(phases(1, 100, "100ms", tick=tick, daemon=daemon), engine=engine)
    assert 1 + result.summary["slowdown"] == pytest.approx(1 / (1 - 0.5), rel=0.01)
    assert result.tables["sources"].set_index("source")["share"].to_dict() == pytest.approx(
        {"tick": 0.6, "daemon": 0.4}, abs=0.01
    )


@ENGINES
def test_aligned_periodic_noise_costs_the_same_on_one_core_and_on_64(engine):
    def runtime(cores, aligned):
        tick = jl.Periodic(period="4ms", duration="100us", aligned=aligned)
        return jl.simulate(phases(cores, 100, tick=tick), engine=engine).summary["runtime_ns"]

    assert runtime(1, True) == runtime(64, True) < runtime(64, False) / 1.05


@pytest.mark.parametrize(
    ("engine", "threads", "count"), [("arrays", 1, 40_000), ("arrays", 64, 5000), ("events", 4, 10_000)]
)
def test_an_exponential_delay_grows_a_phase_by_the_harmonic_number(engine, threads, count):
    summary = jl.simulate(
        phases(threads, count, delay=jl.PerPhase(duration=jl.Exponential(mean="1ms"))), engine=engine
    ).summary
    assert summary["slowdown"] == pytest.approx((1 / np.arange(1, threads + 1)).sum(), rel=0.02)


@ENGINES
def test_a_stall_that_hit_all_cpus_together_costs_its_length_once(engine):
    stall = pd.DataFrame({"cpu": range(4), "start_ns": 40 * 10**6, "duration_ns": 5 * 10**6})
    node = jl.Replay(recording=jl.Recording(events=stall, span_ns=105 * 10**6))
    runs = jl.simulate(phases(4, 100, replications=5, node=node), engine=engine).tables["replications"]
    assert runs["runtime_ns"].max() == runs["runtime_ns"].median() == 105 * 10**6  # less, if it begins in the stall
    runs = jl.simulate(phases(9, 100, replications=5, node=node), engine=engine).tables["replications"]
    assert runs["runtime_ns"].max() == runs["runtime_ns"].median() == 105 * 10**6  # a larger node stalls no more often


@ENGINES
def test_noise_on_a_waiting_core_costs_only_what_is_left_of_it(engine):
    """Core 1 waits from 10 to 14 us, and its detour from 12 to 17 us holds up the second phase by 3 us."""
    slow = jl.Periodic(period="1s", offset="1us", duration="4us", cores=[0])
    idle = jl.Periodic(period="1s", offset="12us", duration="5us", cores=[1])
    result = jl.simulate(phases(2, 2, "10us", slow=slow, idle=idle), engine=engine)
    assert result.summary["runtime_ns"] == 27_000
    assert result.tables["sources"].set_index("source")["stolen_ns"].to_dict() == {"idle": 5000, "slow": 4000}


@ENGINES
def test_work_that_ends_as_a_detour_arrives_is_not_delayed(engine):
    tick = jl.Periodic(period="1s", offset="10us", duration="5us")
    assert [
        jl.simulate(phases(1, 1, work, tick=tick), engine=engine).summary["runtime_ns"] for work in ("10us", "10001ns")
    ] == [10_000, 15_001]


def test_the_ideal_run_has_the_same_draws_of_work():
    summary = jl.simulate(phases(8, 50, jl.Exponential(mean="1ms"), replications=3)).summary
    assert summary["slowdown"] == 0
    assert summary["ideal_low_ns"] < summary["ideal_ns"] == summary["runtime_ns"]


def test_what_if_equals_a_run_without_the_source():
    scenario = jl.Scenario.preset("minimal").update({"workload.phases": 100})
    table = jl.simulate(scenario, what_if=True).tables["what_if"].set_index("source")
    for name in scenario.noise:
        without = jl.simulate(scenario.update({f"noise.{name}.enabled": False})).summary
        assert table.loc[name, "slowdown_without"] == pytest.approx(without["slowdown"], rel=1e-12)
        assert table.loc[name, "slowdown_without_high"] == pytest.approx(without["slowdown_high"], rel=1e-12)


def test_the_interval_covers_the_true_slowdown_95_times_in_100():
    scenario = phases(2, 30, replications=6, delay=jl.PerPhase(duration=jl.Exponential(mean="1ms")))
    summaries = [jl.simulate(scenario.update({"seed": seed})).summary for seed in range(300)]
    assert np.mean([each["slowdown_low"] <= 1.5 <= each["slowdown_high"] for each in summaries]) == pytest.approx(
        0.95, abs=0.035
    )


def test_one_replication_has_no_interval():
    assert jl.simulate(phases(1, 1)).summary["slowdown_low"] is None


def test_a_fixed_duration_compares_work_done():
    workload = jl.Tasks(duration="1s", tasks={"a": {}})
    scenario = jl.Scenario(
        machine={"cores": 1}, workload=workload, noise={"tick": jl.Periodic(period="1ms", duration="200us")}
    )
    summary = jl.simulate(scenario.update({"replications": 1})).summary
    assert (summary["runtime_ns"], summary["throughput"], summary["slowdown"]) == (10**9, 0.8, 0.25)


def test_the_ideal_run_lacks_background_tasks():
    tasks = {"a": {}, "daemon": {"background": True, "priority": 1, "work": "1ms", "sleep": "3ms"}}
    scenario = jl.Scenario(
        machine={"cores": 1}, scheduler=jl.Fifo(), workload=jl.Tasks(duration="1s", tasks=tasks), replications=1
    )
    assert jl.simulate(scenario).summary["slowdown"] == pytest.approx(1 / 3)
