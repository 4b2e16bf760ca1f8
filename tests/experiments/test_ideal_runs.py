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
