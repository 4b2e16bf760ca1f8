"""Finding a program's steps, and leaving out its set-up."""

import pytest

from jitterlab.recordings.mpi.program import MpiProgram
from tests.mpi_recordings import halo, recorded

MS = 1_000_000


def loop(mpi, steps, site="loop", work=MS):
    for _ in range(steps):
        mpi.work(work)
        mpi.collective("allreduce", site=site)


def steps_of(body, ranks=4):
    program = MpiProgram(recorded(ranks, body))
    return program.steps, program.step_work.sum().tolist()[0] / MS


def test_set_up_and_the_end_are_left_out_however_long_they_take():
    def body(mpi):
        mpi.work(500 * MS)
        mpi.collective("bcast", root=0)
        mpi.work(100 * MS)
        loop(mpi, 20)
        mpi.work(50 * MS)
        mpi.collective("reduce", root=0)

    assert steps_of(body) == (20, 20)


def test_a_loop_that_ends_in_work_keeps_its_last():
    assert steps_of(lambda mpi: [(mpi.collective("barrier"), mpi.work(MS)) for _ in range(20)])[1] == 20


def test_a_step_that_set_up_makes_itself_is_left_out():
    def body(mpi):
        loop(mpi, 1)
        mpi.work(300 * MS)
        mpi.collective("barrier", site="start the clock")
        loop(mpi, 30)

    assert steps_of(body) == (30, 30)


@pytest.mark.parametrize(("first_loop", "work"), [(12, 40), (30, 70)])
def test_an_earlier_loop_is_set_up_unless_it_does_much_of_the_work(first_loop, work):
    assert steps_of(lambda mpi: (loop(mpi, first_loop, "read"), loop(mpi, 40)))[1] == work


def test_a_later_loop_is_no_set_up():
    assert steps_of(lambda mpi: (loop(mpi, 40), loop(mpi, 10, "relax")))[1] == 50


def hand_out(mpi):
    for rank in range(1, mpi.size) if mpi.rank == 0 else ():
        mpi.work(100 * MS)
        mpi.send(rank)
    if mpi.rank:
        mpi.recv(0)


def read_fields(mpi):
    for _ in range(4):
        mpi.work(200 * MS * (mpi.rank == 0))
        mpi.collective("bcast", root=0)


@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize("other", [hand_out, read_fields])
def test_a_loop_in_which_rank_0_works_for_all_is_set_up(other, comes_first):
    parts = [other, lambda mpi: loop(mpi, 100)][:: 1 if comes_first else -1]
    assert steps_of(lambda mpi: [part(mpi) for part in parts], 8) == (100, 100)


def test_a_few_long_turns_before_many_steps_are_set_up():
    assert steps_of(lambda mpi: (loop(mpi, 4, "mesh", 200 * MS), loop(mpi, 300))) == (300, 300)


def test_set_up_and_tear_down_that_use_the_loops_own_call_count_as_ordinary_steps():
    assert steps_of(lambda mpi: (loop(mpi, 2, work=50 * MS), loop(mpi, 100), loop(mpi, 1, work=300 * MS))) == (103, 103)


def test_calls_from_one_place_are_one_step_if_only_one_follows_work():
    assert MpiProgram(halo((2, 2, 2), 12, style="sendrecv")).steps == 12
    assert steps_of(lambda mpi: [(loop(mpi, 1), loop(mpi, 3, work=2000)) for _ in range(12)])[0] == 12


@pytest.mark.parametrize("switches_off_first", [False, True])
def test_pcontrol_marks_the_part_that_counts(switches_off_first):
    def body(mpi):
        loop(mpi, 3)
        if switches_off_first:
            mpi.pcontrol(0)
        loop(mpi, 10)
        mpi.pcontrol(1)
        loop(mpi, 4)
        mpi.work(3 * MS)
        mpi.pcontrol(0)
        loop(mpi, 10)

    assert steps_of(body) == (4, 7)


def test_marks_around_the_work_alone_are_not_used():
    def body(mpi):
        for _ in range(10):
            mpi.pcontrol(1), mpi.work(MS), mpi.pcontrol(-1), mpi.collective("allreduce")

    program = MpiProgram(recorded(2, body))
    assert (len(program.collectives), program.steps_found_by) == (20, "repetition")
    assert "are not used" in program.warnings[0]


def test_without_steps_all_counts_and_a_warning_says_so():
    program = MpiProgram(recorded(2, lambda mpi: (loop(mpi, 1, "a"), loop(mpi, 1, "b"), mpi.work(MS))))
    assert program.step_work.sum().tolist() == [3 * MS] * 2
    assert "MPI_Pcontrol" in program.warnings[0]


def test_work_between_polls_goes_to_the_next_call_and_an_unknown_call_is_named():
    def body(mpi):
        for _ in range(10):
            for _ in range(4):
                mpi.work(MS / 4)
                mpi.call("Test")
            mpi.call("Win_fence", {"op": "unmodelled"})

    assert steps_of(body) == (10, 10)
    assert "MPI_Win_fence" in MpiProgram(recorded(2, body)).warnings[0]


def test_a_killed_program_is_replayed_as_far_as_all_ranks_got():
    def body(mpi):
        for _ in range(10 + mpi.rank):
            mpi.work(MS)
            mpi.sendrecv(1 - mpi.rank, 1 - mpi.rank)
            mpi.collective("allreduce")

    program = MpiProgram(recorded(2, body))
    assert (len(program.messages), len(program.collectives), program.unmatched) == (20, 20, 2)
