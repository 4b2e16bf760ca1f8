"""The feedback of section 4.1.6: a subframe's measured less its predicted time becomes debt."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from jitterlab.parts.jitter_unit.prediction import Prediction
from tests.engine.programs import thread
from tests.parts.dvfs.runs import US, by_cause, lateness, once, phases, simulate, sync
from tests.parts.dvfs.test_control import COMPENSATE, changes, worker
from tests.parts.dvfs.test_with_memory import both_kinds, heap, machine, ticks
from tests.parts.jitter_unit.test_estimators import Entries, one
from tests.parts.jitter_unit.test_jitter_unit import signalled

OPEN_LOOP = COMPENSATE | {"feedback": False}


def told(run, **keys):
    """Return the debts, by microseconds, that a controller is told which has the feedback but stays nominal."""
    debts = {}

    class Listens(jl.Compensate):
        def decide(self, estimate):
            if not estimate.core:
                debts[estimate.now / US] = estimate.debt_ns / US
            return 1.0

    run(Listens(**keys))
    return debts


def test_a_pause_that_no_event_marks_is_made_up_once():
    closed, without = (simulate(worker(), 1, dvfs, unattributed=once(100, 33)) for dvfs in (COMPENSATE, OPEN_LOOP))
    assert changes(closed) == [(330, 1.1), (660, 1)]
    assert (lateness(closed), by_cause(closed)) == ((0, 0), {"unclassified": 33})
    assert (lateness(without), changes(without)) == ((33, 0), [])
    assert [any("No jitter unit sees" in each for each in run.warnings) for run in (closed, without)] == [False, True]


@pytest.mark.parametrize(
    ("delay", "counted"), [(45, {"signal-wait": 35, "unclassified": 10}), (7, {"unclassified": 7})]
)
def test_the_error_has_the_part_of_a_delay_that_the_threshold_left_out_and_no_more(delay, counted):
    result = simulate(signalled(), 2, COMPENSATE, calls=sync(signal_wait=delay))
    assert (by_cause(result), lateness(result)) == (counted, (delay, delay))


def test_and_that_of_a_task_that_ran_before_a_woken_thread():
    daemon = thread("daemon", ops.sleep("80us"), ops.compute("24us"), cores=[0], priority=1, background=True)
    result = simulate([*signalled(), daemon], 2, COMPENSATE, calls=sync(signal_wait=3))
    assert (by_cause(result, "charged_ns"), lateness(result)) == ({"unclassified": 7}, (7, 7))


def test_a_wait_that_overflowed_its_buffer_is_missed_even_so():
    meet = ops.barrier(ops.Barrier(3))
    threads = [thread("last", ops.compute("9us"), meet, cores=[0]), *(thread(name, meet, cores=[1]) for name in "ab")]
    result = simulate(threads, 2, COMPENSATE | {"buffer_entries": 1}, calls=sync(broadcast_wait=30))
    assert by_cause(result) == {"broadcast-wait": 20, "unclassified": 10}


def test_time_in_which_a_thread_waits_for_its_own_program_is_no_error():
    steps = ops.compute("200us"), ops.sleep("500us"), ops.syscall("40us", blocks="700us"), ops.compute("1ms")
    threads = [thread(name, *steps) for name in "ab"]
    scheduler = jl.RoundRobin(time_slice="100us", switch_cost="20us")
    result = simulate(threads, 1, COMPENSATE, scheduler, unattributed=once(600, 50))
    assert (changes(result), lateness(result)) == ([], (0, 0))


@given(st.integers(1, 5), st.integers(0, 10**6), st.sampled_from([0, "30us"]), st.booleans())
def test_the_units_know_how_late_a_barrier_program_is_whatever_delays_it(cores, seed, spin, hysteresis):
    length = {"kind": "exponential", "mean": "20us"}
    detours = {"kind": "poisson", "rate": "1kHz", "duration": length}
    calls = {"kind": "sync", "broadcast": {"duration": length}, "broadcast_wait": {"duration": length}}
    scenario = jl.Scenario(
        machine={"cores": cores, "dvfs": COMPENSATE | {"hysteresis": hysteresis}},
        workload={"kind": "phases", "phases": 12, "work": {"kind": "exponential", "mean": "200us"}, "spin": spin},
        noise={"timer": detours, "unattributed": detours, "calls": calls},
        replications=1,
        seed=seed,
    )
    truth, estimate = lateness(jl.simulate(scenario))
    assert estimate == pytest.approx(truth, abs=0.05)  # work ends on whole nanoseconds


def test_an_estimator_of_ones_own_gets_no_feedback_and_a_revised_debt_does():
    class Revised(jl.JitterUnits):
        def debt(self, estimate):
            return estimate.debt_ns

    assert lateness(one(Entries(), unattributed=once(100, 33))) == (33, 0)
    assert lateness(one(Revised(), unattributed=once(100, 33))) == (0, 0)
    assert any("feedback has no effect with an estimator" in each for each in one(Entries(), OPEN_LOOP).warnings)


def test_a_busy_sibling_is_an_error_until_it_is_predicted():
    # A subframe's 330 us of work take 440 from 990 us on, until the sibling ends at 2,310 us.
    sibling = thread("b", ops.sleep("990us"), ops.compute("990us"), cores=[1])
    threads = [thread("a", ops.compute("3ms"), cores=[0]), sibling]
    debts = told(lambda dvfs: simulate(threads, 2, machine={"dvfs": dvfs, "smt": {"speed": 0.75}}))
    assert [debts[330 * number] for number in range(1, 10)] == [0, 0, 0, 0, 110, 110, 110, 0, 0]


def test_a_move_to_another_type_of_core_is_predicted():
    moving = thread("a", ops.compute("500us"), ops.set_affinity([0]), ops.compute("1ms"), cores=[2])
    types = {"core_types": {"little": {"cores": "0-1", "frequency": "1.5GHz"}}, "smt": {"speed": 0.5}}
    assert set(told(lambda dvfs: simulate([moving], 4, machine={"dvfs": dvfs} | types)).values()) == {0}


@pytest.mark.parametrize(("rule", "after"), [("per-thread", 110), ("critical-path", 0)])
def test_an_error_outlasts_a_wait_only_where_a_wake_up_does_not_set_the_debt(rule, after):
    meet = ops.barrier(ops.Barrier(2))
    threads = [
        thread("a", ops.compute("1ms"), meet, ops.compute("200us"), cores=[0]),
        thread("sibling", ops.sleep("330us"), ops.compute("3ms"), cores=[1]),
        thread("other", ops.compute("1980us"), meet, cores=[2]),
    ]
    debts = told(lambda dvfs: simulate(threads, 4, machine={"dvfs": dvfs, "smt": {"speed": 0.75}}), rule=rule)
    assert (debts[990], debts[1980]) == (110, after)


@given(st.lists(st.tuples(st.integers(1, 5000), st.sampled_from([0.5, 1, 4])), max_size=20), st.sampled_from([1, 3]))
def test_the_errors_sum_to_the_last_subframes_time_less_the_first_ones(stretches, last):
    prediction = Prediction(1000)
    every = [(500, 2), *stretches, (1000, last)]
    assert sum(prediction.advance(count, count * pace, 0, 0) for count, pace in every) == 500 * last - 1000


@pytest.mark.parametrize(("counted", "error"), [(0, 300), (200, 100), (300, 0), (900, 0)])
def test_a_stall_that_was_counted_as_jitter_is_no_error_too(counted, error):
    prediction = Prediction(1000)
    assert prediction.advance(1000, 1000, 0, 0) + prediction.advance(0, 0, 0, counted) == 0
    assert prediction.advance(1000, 1300, 300, 0) == error


@pytest.mark.slow
@both_kinds
def test_a_phase_with_another_cpi_is_an_error_once_and_its_end_takes_that_back(kind):
    # A subframe is 990,000 instructions, which take 330 us at a CPI of 1 and 495 us at 1.5.
    profile = {"phases": [{"work": "1650us"}, {"work": "1980us", "cpi": 1.5}]}
    memory = machine(kind, quantum="10us")
    debts = told(lambda dvfs: phases(1, dvfs, None, memory, phases=1, work="7260us", profile=profile))
    expected = {1650: 0, 2310: 165, 3630: 165, 4290: 0, 5280: 0, 5940: 165}
    assert {time: debts[time] for time in expected} == pytest.approx(expected, abs=5)  # counters run a batch ahead


@pytest.mark.slow
def test_so_an_undisturbed_program_whose_cpi_swings_stays_within_one_swing_of_its_time():
    profile = {"phases": [{"work": "660us"}, {"work": "1320us", "cpi": 2}]}
    result = phases(1, COMPENSATE, None, machine("analytic", quantum="30us"), phases=1, work="99ms", profile=profile)
    assert result.summary["transitions"] > 50
    assert abs(lateness(result)[0]) <= 330


@pytest.mark.slow
@both_kinds
def test_evicted_lines_are_made_up_once_with_or_without_feedback(kind):
    def run(dvfs):
        dvfs |= {"warm_up_subframes": 6}
        return phases(1, dvfs, ticks("50us"), machine(kind), phases=40, profile=heap("48KiB"))

    closed, without = run(dict(COMPENSATE)), run(dict(OPEN_LOOP))
    evicted = by_cause(closed)["evicted lines"]
    assert evicted > 500
    assert lateness(closed)[0] == pytest.approx(lateness(without)[0], abs=evicted / 10)
