"""Estimators of a user's own, and the units' accounts when another part sets a core's speed."""

import runpy

import pytest

import jitterlab as jl
from jitterlab import ops
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, by_cause, lateness, once, phases, simulate, sync
from tests.test_examples import PARTS, means

COMPENSATE = {"kind": "compensate"}


def example(name, kind):
    return runpy.run_path(str(PARTS / f"{name}.py"))[kind]


def pause(start, length):
    """One detour that no hardware event marks."""
    source = {"unattributed": once(start, length)}
    recording = jl.Scenario(machine={"cores": 1}, noise=source).record_noise("10ms")
    return {"kind": "replay", "recording": recording, "offsets": [0]}


def one(estimator, dvfs=COMPENSATE, machine=None, **noise):
    machine = {"dvfs": dvfs, "jitter_estimator": estimator} | (machine or {})
    return simulate([thread("a", ops.compute("2ms"))], machine=machine, **noise)


class Entries(jl.JitterEstimator):
    """Counts a fixed time for each entry to the kernel."""

    each: jl.Time = "33us"

    def setup(self, cores):
        self.left_at = [None] * cores

    def observe(self, event):
        if isinstance(event, jl.events.Detoured):
            if event.start != self.left_at[event.core]:
                self.count(event.core, self.each, self.cause_of(event))
            self.left_at[event.core] = event.end


def test_the_papers_unit_by_its_kind_is_the_one_that_a_controller_implies():
    noise = {"kind": "poisson", "rate": "500Hz", "duration": "60us"}
    implied = phases(4, COMPENSATE | {"rule": "per-thread"}, noise)
    named = phases(4, COMPENSATE, noise, {"jitter_estimator": {"kind": "jitter-units", "rule": "per-thread"}})
    assert dict(named.summary) == dict(implied.summary) != dict(phases(4, COMPENSATE, noise).summary)


def test_an_estimator_with_no_controller_only_measures():
    result = one(Entries(), None, a=once(100, 66))
    assert (lateness(result), by_cause(result), by_cause(result, "truth_ns")) == (
        (66, 33),
        {"kernel": 33},
        {"kernel": 66},
    )
    assert "see 50% of the time" in result.headline


def test_a_controller_makes_up_what_the_estimator_tells_it_and_no_more():
    assert lateness(one(Entries(), a=once(100, 50))) == (17, 0)


def test_no_event_tells_of_an_unattributed_detour_but_counters_show_it():
    assert lateness(one(Entries(), a=pause(100, 33))) == (33, 0)
    result = one(example("jitter_estimator", "Retirement")(), a=pause(100, 33))
    assert lateness(result) == pytest.approx((0, 0), abs=0.002)
    assert by_cause(result) == pytest.approx({"unclassified": 33}, abs=0.002)
    assert not any("No jitter unit sees it" in warning for warning in result.warnings)


def test_counters_give_work_as_time_on_the_cores_own_type():
    machine = {"core_types": {"little": {"cores": 0, "frequency": "1.5GHz", "cpi": 2}}}
    result = one(example("jitter_estimator", "Retirement")(), None, machine, a=once(100, 33))
    assert lateness(result) == (33, 33)


def test_an_estimators_debt_passes_through_barriers_as_the_units_does():
    noise = {"kind": "poisson", "rate": "500Hz", "duration": "60us"}
    truth, estimate = lateness(
        phases(4, None, noise, {"jitter_estimator": example("jitter_estimator", "Retirement")()})
    )
    assert truth == estimate > 5000


def test_a_plug_in_has_only_the_causes_that_it_names_counted_for_it():
    class KernelOnly(jl.JitterEstimator):
        detects = ("kernel",)

    daemon = {"daemon": {"background": True, "work": "50us", "sleep": "1ms"}}
    noise = {"tick": once(100, 33), "calls": sync(broadcast_wait=50)}
    workload = {"kind": "phases", "phases": 9, "tasks": daemon}
    result = jl.simulate(
        jl.Scenario(machine={"cores": 2, "jitter_estimator": KernelOnly()}, workload=workload, noise=noise)
    )
    assert by_cause(result) == {"kernel": 33}
    assert by_cause(result, "truth_ns").keys() == {"kernel", "broadcast-wait", "other tasks"}


def test_a_subclass_of_the_papers_unit_can_revise_the_debt():
    class Deaf(jl.JitterUnits):
        def debt(self, estimate):
            return 0

    assert lateness(one(Deaf(), a=once(100, 33))) == (33, 33)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"sample": lambda self, counters: None}, r"Odd\.sample\(\) returned"),
        ({"debt": lambda self, estimate: float("nan")}, r"Odd\.debt\(\) returned"),
        ({"observe": lambda self, event: self.count(0, 5, "kernal")}, "kernel"),
        ({"observe": lambda self, event: self.count(7, 5)}, "no core 7"),
        ({"observe": lambda self, event: 1 / 0}, r"ZeroDivisionError.*test_estimators.py, line"),
        ({"detects": ("unattributed",)}, "no hardware event marks"),
    ],
)
def test_a_mistake_in_an_estimator_is_named(members, words):
    with pytest.raises(jl.JitterlabError, match=words):
        one(type("Odd", (jl.JitterEstimator,), members | {"__module__": __name__})())


def test_an_estimator_whose_only_hook_is_misspelt_is_refused():
    class Misspelt(jl.JitterEstimator):
        def smaple(self, counters):
            return 1

    with pytest.raises(jl.InputError, match=r"Misspelt has no sample\(\)"):
        one(Misspelt())


def test_the_units_keys_under_dvfs_are_not_lost_beside_an_estimator():
    with pytest.raises(jl.InputError, match=r"machine\.dvfs\.rule: .* machine\.jitter_estimator"):
        one(Entries(), COMPENSATE | {"rule": "per-thread"})


class Slows(jl.Part):
    """Halves the first core's speed from 100 us to 166 us."""

    clock: bool = True

    def attach(self, run):
        def slow():
            for time, factor in ((100, 0.5), (66, 1)):
                yield run.env.timeout(time * US)
                run.set_speed(0, factor, clock=self.clock)

        run.env.process(slow())


def slowed(dvfs, clock=True, **machine):
    workload = {"kind": "phases", "phases": 1, "work": "2ms"}
    machine = {"cores": 1, "dvfs": dvfs} | machine
    return jl.simulate(jl.Scenario(machine=machine, workload=workload, parts={"a": Slows(clock=clock)}, replications=1))


@pytest.mark.parametrize("machine", [{}, {"core_types": {"little": {"cores": 0, "frequency": "1.5GHz"}}}])
def test_another_parts_lower_clock_is_throttling_and_is_made_up(machine):
    watched, controlled = slowed({"kind": "monitor"}, **machine), slowed(COMPENSATE, **machine)
    assert (lateness(watched), lateness(controlled)) == ((33, 33), (0, 0))
    assert by_cause(controlled) == by_cause(controlled, "truth_ns") == {"throttling": 33}
    assert list(controlled.tables["frequency"]["factor"]) == [1, 1.1, 1]


def test_throttling_at_a_raised_level_is_still_accounted_exactly():
    truth, estimate = lateness(slowed({"kind": "fixed", "factor": 1.2}, jitter_estimator={"kind": "jitter-units"}))
    assert truth == pytest.approx(2000 / 1.2 + 33 - 2000, abs=0.002)
    assert estimate == pytest.approx(truth, abs=0.002)


def test_slower_work_at_the_same_clock_is_unseen():
    result = slowed(COMPENSATE | {"feedback": False}, clock=False)
    assert (lateness(result), by_cause(result, "truth_ns")) == ((33, 0), {"unattributed": 33})


def test_a_throttled_clock_draws_less_power_at_the_same_voltage():
    summary = slowed(None, power={"leakage": 0.25}).summary
    assert summary["energy_core_seconds"] == pytest.approx((0.75 * 2000 + 0.25 * 2033) * 1e-6)


@pytest.mark.slow
def test_the_example_estimator_makes_up_what_the_papers_unit_cannot_see():
    unit, counters, coarse = means("jitter_estimator")["slowdown"]
    assert abs(counters) < unit / 10 < coarse < unit
    assert unit > 200 * 80e-6
