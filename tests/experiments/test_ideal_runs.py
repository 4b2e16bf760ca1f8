import pytest

import jitterlab as jl
from jitterlab.simulation.plan import Plan


def test_treatments_that_differ_in_their_controller_share_each_replication_s_ideal_run(monkeypatch):
    work = {"kind": "exponential", "mean": "200us"}
    scenario = jl.Scenario.preset("minimal").update({"machine.cores": 2, "workload.phases": 20, "workload.work": work})
    controllers = [{"kind": "fixed", "factor": 1.2}, {"kind": "compensate"}]
    alone = [jl.simulate(scenario.update({"machine.dvfs": each, "replications": 3})) for each in controllers]
    made, run_ideal = [], Plan.run_ideal
    monkeypatch.setattr(Plan, "run_ideal", lambda plan, number: made.append(number) or run_ideal(plan, number))
    table = jl.sweep(scenario, factors={"machine.dvfs": controllers}, replications=3).tables["results"]
    assert made == [1, 2, 3]
    assert table["ideal_ns"].tolist() == [ns for each in alone for ns in each.tables["replications"]["ideal_ns"]]
    assert table["ideal_ns"].nunique() == 3


@pytest.mark.slow
@pytest.mark.parametrize(("switch_cost", "count"), [("0ns", 1), ("5us", 3)])
def test_prefetching_and_pinning_share_an_ideal_run_in_which_no_kernel_runs(monkeypatch, switch_cost, count):
    memory = {"caches": {"l1": {"level": 1, "size": "8KiB", "ways": 2}}, "latency": "50ns"}
    profile = {"data": {"heap": {"size": "6KiB"}}}
    scenario = jl.Scenario(
        machine={"cores": 1, "memory": memory},
        scheduler={"kind": "fifo", "switch_cost": switch_cost},
        workload={"kind": "phases", "threads": 2, "phases": 9, "work": "9us", "profile": profile},
        noise={"tick": {"kind": "periodic", "period": "50us", "duration": "5us"}},
        replications=1,
    )
    levels = [memory, memory | {"prefetch": True}, memory | {"pinning": True}]
    alone = [jl.simulate(scenario.update({"machine.memory": each})).summary["ideal_ns"] for each in levels]
    made, run_ideal = [], Plan.run_ideal
    monkeypatch.setattr(Plan, "run_ideal", lambda plan, number: made.append(number) or run_ideal(plan, number))
    assert jl.sweep(scenario, factors={"machine.memory": levels}).tables["results"]["ideal_ns"].tolist() == alone
    assert len(made) == count
