"""Arbiters of a user's own, against closed forms and against the built-in one."""

import runpy

import numpy as np
import pytest

import jitterlab as jl
from tests.test_examples import PARTS, means

EXAMPLE = runpy.run_path(str(PARTS / "priority_arbiter.py"))
LOAD = 0.64  # of each stream alone, whose CPI is then 1.25


def simulate(arbiter, **changes):
    return jl.simulate(EXAMPLE["scenario"]().update({"machine.bus.arbiter": arbiter} | changes))


def shares(arbiter):
    """Return each stream's share of the channel: a line of 64 ns in 80 instructions, over 10 ms."""
    return list(simulate(arbiter).tables["programs"].sort_values("thread")["instructions"] / 80 * 64 / 1e7)


def test_the_favourite_runs_as_if_alone_and_the_others_share_the_rest():
    assert shares(EXAMPLE["Favourite"](core=1)) == pytest.approx([0.12, LOAD, 0.12, 0.12], rel=0.02)


def test_time_slots_hold_each_core_to_its_own_although_the_channel_has_room():
    class Tdma(jl.BusArbiter):
        def arbitrate(self, demand):
            return demand.waits_at([0.4, 0.2, 0.1, 0.1])

    assert shares(Tdma()) == pytest.approx([0.4, 0.2, 0.1, 0.1], rel=0.02)


def test_a_budget_on_top_of_the_built_in_arbiter_holds():
    class Budget(jl.MeanValue):
        def arbitrate(self, demand):
            spent = demand.used_ns > 0.1 * demand.now
            return np.maximum(super().arbitrate(demand), demand.waits_at(np.where(spent, 0.05, 1)))

    assert shares(Budget()) == pytest.approx([0.1] * 4, rel=0.03)


@pytest.mark.parametrize("kind", ["analytic", "detailed"])
def test_a_subclass_that_passes_on_gives_the_built_in_results_with_detours_and_jitter_units(kind):
    asked = set()

    class Same(jl.MeanValue):
        def arbitrate(self, demand):
            asked.add((demand.channel, bool(demand.detour_loads.any())))
            return super().arbitrate(demand)

    stream = {"references": 0.01, "data": {"all": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
    changes = {
        "workload.duration": "1ms",
        "workload.tasks.daemon": {"background": True, "profile": stream, "work": "50us", "sleep": "50us"},
        "noise.tick": {"kind": "periodic", "period": "100us", "duration": "5us"},
        "machine.memory.kernel": stream,
        "machine.memory.kind": kind,
        "machine.bus.bandwidth": "1.2GB/s",
        "machine.dvfs": {"kind": "compensate", "subframe": "50us"},
    }
    plain, named, derived = (simulate(each, **changes).summary for each in (None, "mean-value", Same()))
    assert plain == named == derived
    assert len(asked) == 4


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (None, "returned None. Return a wait for each of the 4 cores"),
        ([1, 2], "Return a wait for each"),
        ("fast", "Return a wait for each"),
        ([-1] * 4, "gave core 0 a wait of -1 ns"),
        ([np.nan] * 4, "a wait of nan"),
        ([np.inf] * 4, "a wait of inf"),
        ([0] * 4, r"lets the cores take 1\d\d.\d% of the memory channel"),
    ],
)
def test_an_answer_that_cannot_be_is_refused(answer, complaint):
    class Wrong(jl.BusArbiter):
        def arbitrate(self, demand):
            return answer

    with pytest.raises(jl.InputError, match=rf"Wrong.arbitrate\(\) .*{complaint}"):
        simulate(Wrong())


def test_an_arbiter_that_raises_is_named_with_its_line():
    class Broken(jl.BusArbiter):
        def arbitrate(self, demand):
            return demand.loads[9]

    with pytest.raises(jl.PlugInError, match=r"Broken.arbitrate raised IndexError.*demand.loads\[9\]"):
        simulate(Broken())


def test_an_arbiter_without_a_bandwidth_is_said_to_have_no_effect():
    warnings = simulate(EXAMPLE["Favourite"](), **{"machine.memory.bandwidth": None}).warnings
    assert any(each.startswith("machine.bus.arbiter has no effect where nothing waits") for each in warnings)


def test_placement_refuses_an_arbiter_that_can_tell_cores_apart():
    machine = EXAMPLE["scenario"]().update({"machine.bus.arbiter": EXAMPLE["Favourite"]()})
    with pytest.raises(jl.InputError, match=r"machine\.bus\.arbiter"):
        jl.place(["mcf-like", "swim-like"], machine=machine)
    with pytest.raises(jl.InputError, match=r"machine\.bus\.arbiter"):
        jl.rank_mappings(machine)


@pytest.mark.slow
def test_the_example_keeps_the_channel_full_in_a_parallel_sweep():
    assert list(means("priority_arbiter")["memory_busy_share"]) == pytest.approx([1, 1], abs=0.01)
