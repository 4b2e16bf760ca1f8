"""Jitter units and DVFS on a machine with caches."""

import pytest

import jitterlab as jl
from jitterlab.simulation.plan import Plan
from tests.parts.dvfs.runs import by_cause, lateness, phases

pytestmark = pytest.mark.slow
both_kinds = pytest.mark.parametrize("kind", ["detailed", "analytic"])
CACHES = {"l1": {"level": 1, "size": "8KiB", "ways": 2}, "l2": {"level": 2, "size": "64KiB", "ways": 4}}


def machine(kind, **more):
    return {"memory": {"kind": kind, "caches": CACHES, "latency": "100ns", **more}}


def heap(size, references=0.01):
    return {"references": references, "data": {"heap": {"size": size}}}


def ticks(duration):
    return {"kind": "periodic", "period": "1ms", "duration": duration}


@both_kinds
def test_a_memory_bound_thread_gains_only_what_equation_1_allows(kind):
    # Each instruction takes one cycle, and one in a hundred misses for 300 cycles of the nominal clock.
    summary = phases(1, {"kind": "fixed", "factor": 1.2}, None, machine(kind), phases=3, profile=heap("1GiB")).summary
    assert 1 + summary["slowdown"] == pytest.approx((1 / 1.2 + 3) / (1 + 3), abs=0.002)
    assert summary["energy_overhead"] == pytest.approx(0.44)
    assert 1 + summary["power_overhead"] == pytest.approx(1.44 / (1 + summary["slowdown"]), rel=0.002)


@both_kinds
def test_beyond_that_its_noise_stays_and_within_it_the_controller_aims_higher(kind):
    def run(duration):
        memory = machine(kind, banks=10**6)
        return phases(1, {"kind": "compensate"}, ticks(duration), memory, phases=10, profile=heap("1GiB")).summary

    assert 1 + run("100us")["slowdown"] == pytest.approx((1 / 1.2 + 3) / (1 + 3) / 0.9, abs=0.005)
    within = run("20us")
    assert within["slowdown"] == pytest.approx(0, abs=0.002)
    assert within["mean_factor"] == pytest.approx(1 / (4 * 0.98 - 3), abs=0.015)


@both_kinds
def test_the_hook_is_told_the_memory_share(kind):
    shares = []

    class Curious(jl.DvfsController):
        def decide(self, estimate):
            shares.append(estimate.memory_share)
            return 1.2

    phases(1, Curious(), None, machine(kind), phases=2, profile=heap("1GiB"))
    assert shares[5:] == pytest.approx([0.75] * len(shares[5:]), abs=0.02)


@both_kinds
def test_without_noise_or_feedback_caches_leave_the_frequency_nominal(kind):
    dvfs = {"kind": "compensate", "feedback": False}
    summary = phases(2, dvfs, None, machine(kind), phases=3, profile=heap("96KiB")).summary
    assert (summary["slowdown"], summary["transitions"]) == (0, 0)


def polluted(kind, **more):
    dvfs = {"kind": "monitor", "warm_up_subframes": 6}
    return phases(1, dvfs, ticks("100us"), machine(kind, **more), phases=8, profile=heap("48KiB"))


@both_kinds
def test_evicted_lines_count_the_latency_over_the_banks(kind):
    one, four = polluted(kind), polluted(kind, banks=4)
    truth, estimate = (by_cause(one, column)["evicted lines"] for column in ("truth_ns", "estimate_ns"))
    assert 0.5 < estimate / truth < 1.5
    assert by_cause(four)["evicted lines"] == pytest.approx(estimate / 4)


def test_both_kinds_of_memory_count_the_lines_that_each_detour_evicts():
    detailed, analytic = (by_cause(polluted(kind))["evicted lines"] for kind in ("detailed", "analytic"))
    assert analytic == pytest.approx(detailed, rel=0.3)


def test_an_os_cache_lowers_the_evictions_and_their_estimate():
    plain, spared = polluted("detailed"), polluted("detailed", os_cache={"size": "64KiB", "ways": 4})
    for column in ("truth_ns", "estimate_ns"):
        assert by_cause(spared, column).get("evicted lines", 0) < by_cause(plain, column)["evicted lines"] / 2


@both_kinds
def test_the_delay_that_another_task_causes_on_the_bus_is_the_programs_lateness(kind):
    hog = {"background": True, "cores": [2], "profile": heap("1GiB", 0.3)}
    workload = {"threads": 2, "phases": 2, "profile": heap("1GiB"), "tasks": {"hog": hog}}
    result = phases(3, {"kind": "monitor"}, None, machine(kind, bandwidth="1GB/s"), **workload)
    truth, estimate = lateness(result)
    assert truth > 1000
    assert estimate == pytest.approx(truth, rel=0.1)
    assert set(by_cause(result, "charged_ns")) == {"bus"}


def test_a_workloads_own_interrupts_are_no_jitter():
    changes = {"machine.dvfs": {"kind": "compensate"}, "machine.memory": None, "replications": 1}
    brief = {"workload.duration": "2ms", "workload.warm_up": None}
    summary = jl.simulate(jl.Scenario.preset("schedtask").update(changes | brief)).summary
    assert (summary["slowdown"], summary["transitions"]) == (0, 0)


@both_kinds
def test_watching_changes_nothing_and_the_ledger_sums(kind):
    length = {"kind": "exponential", "mean": "60us"}
    shared = {"l1": CACHES["l1"], "l2": CACHES["l2"] | {"shared_by": "all"}}
    scenario = jl.Scenario(
        machine={"cores": 3, **machine(kind, caches=shared, bandwidth="2GB/s")},
        workload={"kind": "phases", "phases": 30, "work": length, "threads": 4, "profile": heap("32KiB")},
        noise={
            "detours": {"kind": "poisson", "rate": "3kHz", "duration": length},
            "calls": {"kind": "sync", "broadcast_wait": {"duration": length}},
        },
    )
    plain, watched, controlled = (
        Plan(scenario.update({"machine.dvfs": dvfs})).run(1)
        for dvfs in (None, {"kind": "monitor"}, {"kind": "compensate", "transition": "10us", "ramp": "20us"})
    )
    assert (plain.ledger == watched.ledger).all()
    assert list(controlled.ledger.sum(axis=1)) == [controlled.runtime] * 3
    assert controlled.work == plain.work


def test_the_cpi_is_of_the_time_taken_though_the_level_changes_within_a_batch():
    memory = machine("analytic", banks=10**6)
    result = phases(1, {"kind": "compensate"}, ticks("50us"), memory, phases=1, work="20ms", profile=heap("1KiB"))
    time = result.tables["ledger"].set_index("account")["time_ns"]
    cycles = 3 * (time["work"] + time["memory stall"])
    assert result.summary["cpi"] == pytest.approx(cycles / result.summary["instructions"], rel=1e-6)
