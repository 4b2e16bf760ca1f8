"""Controllers at work on a machine without caches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.simulation.plan import Plan
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, lateness, once, phases, simulate

COMPENSATE = {"kind": "compensate"}
PAPERS = COMPENSATE | {"transition": "10us", "ramp": "20us"}


def ticks(share, period=1000, **more):
    return {"kind": "periodic", "period": f"{period}us", "duration": f"{round(share * period)}us", **more}


def changes(result, core=0):
    """Return a core's changes of frequency, as (microseconds, factor)."""
    table = result.tables["frequency"].query(f"core == {core}")
    return list(zip(table["time_ns"] / US, table["factor"], strict=True))[1:]


def worker(work="2ms"):
    return [thread("a", ops.compute(work))]


@pytest.mark.parametrize("dvfs", [COMPENSATE, COMPENSATE | {"transition": "10us"}, PAPERS])
@pytest.mark.parametrize(
    ("cores", "noise"),
    [
        (1, ticks(0.05)),
        (1, ticks(0.14, 4000)),
        (4, ticks(0.05)),
        (4, {"kind": "poisson", "rate": "500Hz", "duration": "60us"}),
    ],
)
def test_noise_within_the_range_is_made_up_to_within_one_and_a_half_points(dvfs, cores, noise):
    assert phases(cores, {"kind": "fixed"}, noise).summary["slowdown"] > 0.05
    assert abs(phases(cores, dvfs, noise).summary["slowdown"]) < 0.015


@pytest.mark.parametrize("count", [2, 5])
def test_tasks_that_share_cores_for_a_fixed_time_get_their_work_done(count):
    workload = {"kind": "tasks", "duration": "50ms", "tasks": {str(number): {} for number in range(count)}}
    machine = {"cores": 2, "dvfs": PAPERS}
    scenario = jl.Scenario(machine=machine, workload=workload, noise={"tick": ticks(0.08)}, replications=1)
    assert abs(jl.simulate(scenario).summary["slowdown"]) < 0.015


@pytest.mark.parametrize("dvfs", [COMPENSATE, PAPERS])
@pytest.mark.parametrize("share", [0.2, 0.3, 0.5])
def test_noise_beyond_the_range_leaves_the_closed_form(dvfs, share):
    result = phases(1, dvfs, ticks(share), phases=400)
    assert result.summary["slowdown"] == pytest.approx(1 / (1.2 * (1 - share)) - 1, abs=0.002)
    assert any("highest level" in warning for warning in result.warnings)


@pytest.mark.parametrize("dvfs", [COMPENSATE, PAPERS])
def test_without_noise_the_frequency_stays_nominal(dvfs):
    summary = phases(4, dvfs, work={"kind": "exponential", "mean": "1ms"}).summary
    assert [summary[key] for key in ("slowdown", "transitions", "energy_overhead", "mean_factor")] == [0, 0, 0, 1]


def test_a_debt_is_made_up_in_the_next_subframe():
    result = simulate(worker(), 1, COMPENSATE, a=once(100, 33))
    assert changes(result) == [(330, 1.1), (660, 1)]
    assert lateness(result) == (0, 0)


def test_reactivity_spreads_a_debt_over_subframes():
    # 128 us are owed. A quarter of what is left is wanted each time, and a step of 0.05 makes up 16.5 us.
    result = simulate(worker("5ms"), 1, COMPENSATE | {"reactivity": 4}, a=once(100, 128))
    assert changes(result)[:2] == [(330, 1.1), (660, 1.05)]
    assert changes(simulate(worker("5ms"), 1, COMPENSATE, a=once(100, 128))) == [(330, 1.2), (990, 1)]


def test_after_making_up_too_much_it_slows_down():
    # The only level above nominal makes up 66 us, where 50 were owed.
    result = simulate(worker(), 1, COMPENSATE | {"levels": [0.95, 1, 1.2]}, a=once(100, 50))
    assert changes(result) == [(330, 1.2), (660, 0.95), (990, 1)]
    assert lateness(result) == (0.5, 0.5)


def test_the_voltage_rises_first_and_each_change_stalls_the_core():
    # Two stalls and the detour make 66 us. The ramp takes half of its 20 us, and 310 us at 1.2 make up 62.
    result = simulate(worker(), 1, PAPERS, a=once(100, 46))
    assert changes(result) == [(340, 1.2), (660, 1)]
    assert lateness(result) == (46 + 20 - 62, 46 + 20 - 62)
    assert result.tables["ledger"].set_index("account")["time_ns"]["dvfs transition"] == 20 * US


def test_a_debt_too_small_to_repay_its_transitions_is_left():
    assert changes(simulate(worker(), 1, PAPERS, a=once(100, 19))) == []


def test_without_hysteresis_each_subframe_has_the_level_nearest_to_the_papers_equation():
    # 46 us ask for 1.139. Each change adds 10, and the rest of its subframe makes up 320 times the level's excess.
    result = simulate(worker("3ms"), 1, COMPENSATE | {"transition": "10us", "hysteresis": False}, a=once(100, 46))
    assert changes(result) == [(330, 1.15), (660, 1), (990, 1.05), (1650, 1)]
    assert lateness(result) == (46 + 4 * 10 - 48 - 16 - 16.5,) * 2
    assert changes(simulate(worker(), 1, PAPERS | {"hysteresis": False}, a=once(100, 19)))[0] == (332.5, 1.05)


def test_a_growing_debt_does_not_leave_a_core_one_level_short():
    result = simulate(worker("20ms"), 1, PAPERS, a=once(100, 30), b=once(400, 3000))
    assert [factor for _, factor in changes(result)][:2] == [1.15, 1.2]


def test_a_fixed_frequency_scales_work_and_not_detours():
    result = simulate(worker("1200us"), 1, {"kind": "fixed", "factor": 1.2}, a=once(100, 33))
    assert result.summary["runtime_ns"] == 1033 * US
    assert "jitter" not in result.tables


def test_a_frame_owes_only_its_own_jitter_and_nothing_is_owed_between_frames():
    steps = ops.frame(), ops.compute("200us"), ops.end_frame(), ops.compute("1ms"), ops.frame(), ops.compute("1ms")
    result = simulate([thread("a", *steps)], 1, COMPENSATE, a=once(100, 33), b=once(500, 40), c=once(1400, 33))
    assert changes(result) == [(1650, 1.1), (1980, 1)]
    assert list(result.tables["frames"]["time_ns"]) == [233 * US, 1000 * US]


@pytest.mark.parametrize(("rule", "length"), [("critical-path", 1000), ("per-thread", 1033)])
def test_a_thread_that_comes_late_to_a_shared_frame_owes_that_time(rule, length):
    steps = ops.end_frame(), ops.compute("200us"), ops.frame(name="packet"), ops.compute("1ms")
    threads = [thread(name, *steps, cores=[core]) for core, name in enumerate("ab")]
    result = simulate(threads, 2, COMPENSATE | {"rule": rule}, a=once(100, 33))
    assert result.summary["frame_max_ns"] == pytest.approx(length * US, abs=8 * US)


def test_a_near_deadline_overrides_a_slow_reactivity():
    def missed(dvfs):
        framed = thread("a", ops.frame("1010us"), ops.compute("1ms"))
        return simulate([framed], 1, dvfs, a=once(100, 66)).summary["deadline_misses"]

    assert (missed({"kind": "fixed"}), missed(COMPENSATE | {"reactivity": 100})) == (1, 0)


def test_a_warm_up_is_undisturbed_and_no_part_of_the_figures():
    noise = {"tick": ticks(0.5, aligned=True), "delay": {"kind": "per-phase", "duration": "5us"}}
    daemon = {"background": True, "work": "10us", "sleep": "1s", "priority": 1}
    workload = {"kind": "phases", "phases": 4, "work": "1ms", "tasks": {"daemon": daemon}}
    dvfs = {"kind": "fixed", "factor": 1.2, "subframe": "1ms", "warm_up_subframes": 3}
    scenario = jl.Scenario(machine={"cores": 1, "dvfs": dvfs}, workload=workload, scheduler=jl.Fifo(), replications=1)
    summary = jl.simulate(scenario.update({"workload.work": "1200us", "workload.phases": 5})).summary
    assert (summary["runtime_ns"], summary["ideal_ns"]) == (pytest.approx((3000 + 3010 / 1.2) * US, abs=3), 6000 * US)
    assert (summary["slowdown"], summary["energy_overhead"]) == pytest.approx((3010 / 3600 - 1, 0.44), abs=1e-4)
    result = jl.simulate(scenario.update({"noise": noise, "machine.dvfs.factor": 1, "workload.phases": 103}))
    assert result.tables["sources"].set_index("source")["stolen_ns"]["delay"] == 101 * 5 * US
    assert result.summary["slowdown"] == pytest.approx(1.01, abs=0.01)
    assert result.summary["noise_fraction"] == pytest.approx(0.5025, abs=0.003)


def test_a_users_controller_gets_each_subframes_estimate_and_keeps_state_for_its_core():
    asked = []

    class Twice(jl.DvfsController):
        def setup(self):
            self.calls = 0

        def decide(self, estimate):
            self.calls += 1
            asked.append(estimate)
            return 1.09 if self.calls == 2 else 1

    threads = [thread(name, ops.compute("700us"), cores=[core]) for core, name in enumerate("ab")]
    result = simulate(threads, 2, machine={"dvfs": Twice()}, a=once(100, 33))
    own = [(each.now / US, round(each.debt_ns / US, 3), each.factor, each.thread) for each in asked if not each.core]
    assert own == [(0, 0, 1, "a"), (330, 33, 1, "a"), (660, 0, 1.1, "a")]
    assert changes(result, 0) == changes(result, 1) == [(330, 1.1), (660, 1)]


@pytest.mark.parametrize("answer", [None, "fast", float("nan"), True])
def test_a_controller_that_returns_no_number_is_named(answer):
    class Odd(jl.DvfsController):
        def decide(self, estimate):
            return answer

    with pytest.raises(jl.InputError, match=r"Odd\.decide"):
        simulate(worker(), machine={"dvfs": Odd()})


class AlwaysAsked(jl.Compensate):
    """A plug-in is asked in every subframe, and the built-in one only when it might change its mind."""


def test_a_debt_that_changes_as_a_skipped_subframe_ends_is_acted_on_at_once():
    # Undisturbed, b would have come last. So a's frame, which begins 100 us late, is 50 us ahead after the barrier.
    meet = ops.barrier(ops.Barrier(2))
    first = thread("a", ops.compute("100us"), ops.frame(), meet, ops.compute("1ms"), cores=[0])
    second = thread("b", ops.compute("150us"), meet, cores=[1])
    quick, slow = (
        changes(simulate([first, second], 2, machine={"dvfs": kind()}, a=once(50, 100)))
        for kind in (jl.Compensate, AlwaysAsked)
    )
    assert quick[0] == (200, 0.85)
    assert quick == slow


@given(
    seed=st.integers(0, 10**6),
    threads=st.integers(1, 5),
    mean=st.sampled_from(["5us", "60us", "300us"]),
    keys=st.fixed_dictionaries(
        {
            "transition": st.sampled_from([0, "10us"]),
            "ramp": st.sampled_from([0, "20us"]),
            "hysteresis": st.booleans(),
            "feedback": st.booleans(),
            "reactivity": st.sampled_from([1, 4]),
            "rule": st.sampled_from(["critical-path", "per-thread"]),
        }
    ),
)
def test_skipping_decisions_changes_nothing_and_the_ledger_sums(seed, threads, mean, keys):
    length = {"kind": "exponential", "mean": mean}
    daemon = {"background": True, "work": "50us", "sleep": "2ms"}
    scenario = jl.Scenario(
        workload={"kind": "phases", "phases": 5, "work": "1500us", "threads": threads, "tasks": {"daemon": daemon}},
        noise={
            "detours": {"kind": "poisson", "rate": "700Hz", "duration": length},
            "calls": {"kind": "sync", "broadcast_wait": {"duration": length}},
        },
        seed=seed,
    )
    quick, slow = (
        Plan(scenario.update({"machine": jl.Machine(cores=3, dvfs=kind(**keys))})).run(1)
        for kind in (jl.Compensate, AlwaysAsked)
    )
    assert [each.history for each in quick.findings["machine.dvfs"]] == [
        each.history for each in slow.findings["machine.dvfs"]
    ]
    assert list(quick.ledger.sum(axis=1)) == [quick.runtime] * 3


@pytest.mark.parametrize(
    ("dvfs", "workload", "words"),
    [
        ({"kind": "compensat"}, {}, "compensate"),
        ({"kind": "fixed", "factor": 1.5}, {}, "not a level"),
        (COMPENSATE | {"levels": [1.1, 1.2]}, {}, "with 1 among them"),
        (COMPENSATE | {"transition": "1ms"}, {}, "whole subframe"),
        (COMPENSATE | {"subframe": "10ns"}, {}, "too short"),
        (COMPENSATE | {"reactivity": 0}, {}, "reactivity"),
        (COMPENSATE | {"warm_up_subframes": 1000}, {}, "within the warm-up"),
        (COMPENSATE | {"warm_up_subframes": 1}, {"duration": "5ms"}, "ends by itself"),
    ],
)
def test_bad_settings_are_explained(dvfs, workload, words):
    with pytest.raises(jl.InputError, match=words):
        phases(1, dvfs, **workload)
