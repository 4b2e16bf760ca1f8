"""Recordings of instructions, whose times give only the order of their calls."""

import pytest

import jitterlab as jl
from jitterlab.workloads import ops
from jitterlab.workloads.execute import Execute
from tests.analysis.sync.timelines import US, call, recording
from tests.instruction_recordings import Instruction, Program


@pytest.fixture
def made(tmp_path):
    program = Program()
    block = program.block(*[Instruction()] * 10)
    for thread in (0, 0, 0, 1):
        program.run(block, thread=thread)
    main = [call("create", 100, 900, 1), call("sleep", 2000, 2050), call("join", 3000, 9000, 1), call("exit", 9900)]
    table = recording(main, [call("start", 100, 5000), call("exit", 8000)]).sync
    table = table.assign(instructions_before=[0, 5, 7, 4, 9, 0, 10], instructions=[0, 2, 0, 3, 0, 0, 0])
    return program.save(tmp_path / "program", table)


def test_work_is_instructions_and_only_sleeps_take_their_recorded_time(made):
    (main,) = jl.ProgramReplay(recording=made).start(2)
    operations = list(main.program(None))
    child = operations[1].thread
    assert operations == [
        *(Execute(0, 5), ops.Spawn(child), Execute(0, 9), ops.Sleep(50 * US)),
        *(Execute(0, 4), ops.Join(child), Execute(0, 12)),
    ]
    assert list(child.program(None)) == [Execute(1, 10)]


@pytest.mark.parametrize("key", [{"delays": "none"}, {"preemption": True}, {"threshold": "1us"}])
def test_keys_about_recorded_times_are_refused(made, key):
    with pytest.raises(jl.InputError, match="this is a recording of instructions"):
        jl.simulate(jl.Scenario(workload=jl.ProgramReplay(recording=made, **key)))
