"""The ideal run that orders a clone's threads, and says where `instructions` end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.workloads import ops
from jitterlab.workloads.replay.prepared import prepare
from jitterlab.workloads.replay.steps import Create, Join, Meet, Round, ThreadScript
from jitterlab.workloads.replay.timeline import Timeline
from tests.analysis.sync.timelines import any_calls
from tests.instruction_recordings import clone_of, executing

MEET = Meet(Round([0, 1]), True, None)
# The child runs from 10 to 110 and from 140 to 145. The main thread runs from 0 to 30, 110 to 120 and 145 to 152.
SCRIPTS = [
    ThreadScript("main", 0, None, [10, Create(1), 20, MEET, 10, Join(1), 7]),
    ThreadScript("child", 1, 0, [100, MEET, ops.Sleep(10), 5]),
]


def test_a_thread_lags_by_what_it_has_waited():
    timeline = Timeline(SCRIPTS)
    assert timeline.times(0, np.array([0, 29, 30, 39, 40])).tolist() == [0, 29, 110, 119, 145]
    assert timeline.times(1, np.array([0, 99, 100])).tolist() == [10, 109, 140]


def test_turns_are_in_order_of_time_and_end_at_waits_and_multiples():
    assert Timeline(SCRIPTS).turns({0: 47, 1: 105}, 64).tolist() == [
        *([0, 30], [1, 64], [1, 100], [0, 40], [1, 105], [0, 47])
    ]


@pytest.mark.parametrize(
    ("instructions", "work"), [(5, [5, 0]), (30, [20, 10]), (100, [30, 70]), (142, [40, 102]), (999, [47, 105])]
)
def test_all_threads_end_at_one_time(instructions, work):
    assert [script.work for script in Timeline(SCRIPTS).first(instructions)] == work


@settings(max_examples=50)
@given(any_calls(), st.floats(0, 1), st.integers(1, 4))
def test_the_start_of_any_program_runs_to_its_end(tmp_path_factory, calls, share, cores):
    check_start(executing(tmp_path_factory.mktemp("calls") / "p", calls), share, cores)


@settings(max_examples=8)
@given(any_calls(), st.floats(0, 1), st.integers(1, 4))
def test_so_does_that_of_its_clone(tmp_path_factory, calls, share, cores):
    check_start(clone_of(executing(tmp_path_factory.mktemp("calls") / "p", calls)), share, cores)


def check_start(recording, share, cores):
    wanted = max(int(share * sum(recording.instructions.by_thread.values())), 1)
    scripts = prepare(recording, None, wanted).scripts
    assert wanted <= sum(script.work for script in scripts) < wanted + len(scripts)
    workload = jl.ProgramReplay(recording=recording, instructions=wanted)
    result = jl.simulate(jl.Scenario(machine={"cores": cores}, workload=workload, replications=1))
    assert result.summary["runtime_ns"] >= wanted // (4 * 3 * cores) - len(scripts)  # 4 wide, at 3 GHz
