import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, by_cause, lateness, once, phases, simulate

LITTLE = {"cores": 1, "frequency": "1.5GHz"}
CACHES = {"l1": {"level": 1, "size": "1KiB", "ways": 2}, "l2": {"level": 2, "size": "8KiB", "ways": 4, "latency": 30}}


def types(**keys):
    return {"core_types": {"little": LITTLE | keys}}


def scenario(**machine):
    return jl.Scenario(machine={"cores": 2} | types() | machine, workload=jl.Phases(phases=3), replications=1)


@pytest.mark.parametrize(("keys", "times"), [({}, 2), ({"cpi": 1.5}, 3), ({"frequency": None, "cpi": 1.25}, 1.25)])
def test_a_barrier_waits_for_the_little_core_and_that_is_no_slowdown(keys, times):
    summary = phases(2, None, machine=types(**keys)).summary
    assert (summary["runtime_ns"], summary["ideal_ns"], summary["slowdown"]) == (1e8 * times, 1e8 * times, 0)


def test_a_detour_is_as_long_on_a_little_core():
    assert phases(2, None, once(500, 70, core=1), types()).summary["runtime_ns"] == 200_070 * US


def test_work_that_is_left_moves_with_its_task():
    run = jl.start(scenario().update({"workload": {"kind": "phases", "phases": 1, "threads": 1, "pinned": False}}))
    assert run.system.capacities == [1, 0.5]
    run.advance("400us")
    run.system.set_affinity(run.tasks[0], [1])
    assert run.finish().summary["runtime_ns"] == (400 + 2 * 600) * US


def test_a_sweep_over_either_frequency_runs_the_same_program():
    factors = {"machine.frequency": ["3GHz", "0.5GHz"], "machine.core_types.little.frequency": ["1.5GHz", "1GHz"]}
    table = jl.sweep(scenario(), factors=factors, replications=1, jobs=1).tables["results"]
    assert sorted(table["runtime_ns"] / 3e6) == pytest.approx([2, 3, 6, 6])
    assert list(table["ideal_ns"]) == list(table["runtime_ns"])


def test_work_frequency_holds_for_every_type():
    assert jl.simulate(scenario(work_frequency="1.5GHz")).summary["runtime_ns"] == 3000 * US


@pytest.mark.parametrize(("keys", "power"), [({}, 0.5), ({"power": 0.2}, 0.2), ({"power": 0.2, "cpi": 2}, 0.2)])
def test_energy_is_each_cores_power_times_its_time_with_no_controller(keys, power):
    result, time = phases(2, None, machine=types(**keys) | {"power": {"leakage": 0.25}}), 0.2 * keys.get("cpi", 1)
    table = result.tables["energy"]
    assert list(table["energy_core_seconds"]) == pytest.approx([0.75 * 0.1 + 0.25 * time, power * time])
    assert list(table["core_type"].fillna("")) == ["", "little"]
    assert result.summary["energy_overhead"] == pytest.approx(0)


def test_a_level_is_a_factor_of_the_cores_own_frequency():
    result = phases(2, {"kind": "fixed", "factor": 1.2, "leakage": 0}, machine=types(power=0.2))
    assert result.summary["runtime_ns"] == pytest.approx(2e8 / 1.2, abs=100)
    assert result.summary["energy_core_seconds"] == pytest.approx((0.1 + 0.2 * 0.2) * 1.2**2, rel=1e-5)
    assert result.summary["energy_overhead"] == pytest.approx(0.44)
    used = result.tables["levels"].query("busy_ns > 0")
    assert (list(used["frequency_hz"]), list(used["share"])) == ([3.6e9, 1.8e9], pytest.approx([1 / 3, 2 / 3], 1e-5))


def test_a_little_core_makes_up_a_debt_in_the_same_time_as_a_big_one():
    worker = [thread("a", ops.compute("2ms"), cores=[1])]
    result = simulate(worker, 2, {"kind": "compensate"}, machine=types(cpi=2), a=once(100, 33, core=1))
    changes = result.tables["frequency"].query("core == 1")
    assert list(zip(changes["time_ns"] / US, changes["factor"], strict=True)) == [(0, 1), (330, 1.1), (660, 1)]
    assert (lateness(result), by_cause(result)) == ((0, 0), {"kernel": 33})


@pytest.mark.parametrize("kind", ["detailed", "analytic"])
def test_private_caches_follow_the_clock_and_not_the_cpi_and_memory_follows_neither(kind):
    def times(latency, **keys):
        caches = CACHES | {"l2": CACHES["l2"] | {"latency": latency}}
        machine = {"memory": {"kind": kind, "caches": caches, "latency": "50ns"}} | types(cores=0, **keys)
        ledger = phases(1, None, None, machine, phases=1, work="50us", profile={"data": {"heap": {"size": "16KiB"}}})
        return ledger.tables["ledger"].set_index("account")["time_ns"][["work", "memory stall"]].to_numpy()

    (work, memory), (_, both) = times(0, frequency=None), times(30, frequency=None)
    assert both > 1.05 * memory
    assert times(30, cpi=3) == pytest.approx([6 * work, memory + 2 * (both - memory)], rel=0.002)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (types(cores="1-2"), "little.cores: there is no core 2"),
        (types(frequency="1.5kHz"), "little.frequency: this cannot work with machine.frequency"),
        (types(cpi=0), "little.cpi"),
        ({"core_types": {"a": {"cores": "0-1"}, "b": {"cores": 1}}}, "core_types.a: .* machine.core_types.b: core 1"),
        ({"smt": {"speed": 0.6}}, "little.cores: this cannot work with machine.smt.threads"),
        ({"dvfs": {"kind": "compensate", "shared_by": 2}}, "dvfs.shared_by: .* machine.core_types.little.frequency"),
        ({"dvfs": {"kind": "fixed", "leakage": 0.1}, "power": {}}, "dvfs.leakage: .* machine.power"),
    ],
)
def test_what_cannot_be_is_refused_by_its_keys(machine, words):
    with pytest.raises(jl.InputError, match=words):
        scenario(**machine)


def test_commands_that_take_cores_to_be_alike_refuse_types():
    cached = scenario(memory={"kind": "analytic", "caches": CACHES})
    tasks = {"kind": "tasks", "duration": "1ms", "tasks": {name: {"profile": "gcc-like"} for name in "ab"}}
    for command in (
        lambda: jl.scale(scenario(), ranks=[4]),
        lambda: jl.place(["gcc-like", "mcf-like"], machine=cached.machine),
        lambda: jl.rank_mappings(cached.update({"workload": tasks})),
    ):
        with pytest.raises(jl.InputError, match=r"machine\.core_types"):
            command()
