import pytest

import jitterlab as jl
from tests.parts.dvfs.runs import US, once, phases

TICK = {"kind": "periodic", "period": "1ms", "duration": "50us"}


def test_a_frame_lasts_until_its_last_thread_leaves_and_is_graded_by_its_deadline():
    result = phases(2, None, once(2500, 300, core=1), phases=6, frame=2, deadline="2200us")
    frames = result.tables["frames"]
    assert list(frames["time_ns"] / US) == [2000, 2300, 2000]
    assert list(frames["ideal_ns"] / US) == [2000] * 3
    assert list(frames["missed"]) == [False, True, False]
    assert (result.summary["deadline_misses"], result.summary["frame_max_ns"]) == (1, 2300 * US)


def test_a_frame_that_a_fixed_duration_cuts_off_counts_only_if_it_is_overdue():
    def frames(duration):
        return phases(1, None, once(2500, 900), frame=2, deadline="2200us", duration=duration).tables["frames"]

    assert list(frames("4100us")["missed"]) == [False]
    assert list(frames("4300us")["missed"]) == [False, True]


@pytest.mark.slow
def test_frequency_and_the_estimate_are_plotted():
    result = phases(4, {"kind": "compensate"}, TICK, phases=30)
    assert result.plot("frequency").get_xlabel() == "subframe"
    assert [label.get_text() for label in result.plot("jitter").get_yticklabels()] == [
        "kernel: truth",
        "kernel: estimate",
    ]


@pytest.mark.slow
def test_a_sweep_compares_a_users_controller_with_the_built_in_ones():
    @jl.register("flat-out")
    class FlatOut(jl.DvfsController):
        def decide(self, estimate):
            return 2

    scenario = jl.Scenario(machine={"cores": 1}, workload={"kind": "phases", "phases": 100}, noise={"tick": TICK})
    kinds = [{"kind": kind} for kind in ("fixed", "compensate", "flat-out")]
    runs = jl.sweep(scenario, factors={"machine.dvfs": kinds}, replications=1, jobs=1).tables["results"]
    assert list(runs["slowdown"]) == pytest.approx([1 / 0.95 - 1, 0, 1 / (1.2 * 0.95) - 1], abs=0.001)
    assert list(runs["energy_overhead"].iloc[[0, 2]]) == pytest.approx([0, 0.44])


@pytest.mark.parametrize(("deadline", "warned"), [("1999us", True), ("2ms", False)])
def test_a_deadline_that_the_ideal_run_misses_is_not_blamed_on_jitter(deadline, warned):
    result = phases(1, None, TICK, phases=6, frame=2, deadline=deadline)
    assert result.summary["deadline_misses"] == 3
    assert any("3 of the 3 frames would miss" in warning for warning in result.warnings) == warned


@pytest.mark.parametrize(("threads", "warned"), [(8, True), (2, False)])
def test_transitions_that_cost_more_than_the_jitter_are_named(threads, warned):
    dvfs = {"kind": "compensate", "transition": "10us", "rule": "per-thread"}
    result = phases(2, dvfs, TICK, threads=threads, work="20us", phases=800 // threads)
    assert any("stalled the cores for longer" in warning for warning in result.warnings) == warned


def test_a_run_that_beats_its_ideal_is_not_called_slower():
    assert "takes 16.7% less time than it would undisturbed." in phases(1, {"kind": "fixed", "factor": 1.2}).headline
    assert phases(1, {"kind": "compensate"}).headline.endswith("The frequency stayed nominal.")
