"""The in-order core against closed forms, and its sampled sets against whole caches."""

from random import Random

import pytest

import jitterlab as jl
from tests.instruction_recordings import Instruction, Program, clone_of, handovers, loops
from tests.parts.core.test_out_of_order import ADD, CHASE, GATHER, LOAD, MEMORY, MISS, NOP, TURNS, fresh_line, scenario

FIRST = {"level": 1, "size": "32KiB", "ways": 2, "line": 32}
CACHES = {
    "l1i": FIRST | {"holds": "instructions"},
    "l1d": FIRST | {"holds": "data"},
    "l2": {"level": 2, "size": "256KiB", "ways": 4, "latency": 12},
}
LEVELS = {"caches": CACHES, "latency": "100ns", "transfer": "10ns", "pages": "contiguous"}
USE, MULTIPLY = Instruction(reads=(3,)), Instruction("multiply", writes=(3,))


@pytest.fixture
def each_turn(tmp_path):
    def run(body, accesses=lambda *_: (), memory=None, **core):
        program = Program()
        block = program.block(*body)
        for turn in range(TURNS):
            program.run(block, *accesses(turn, 0))
        recording = program.save(tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")
        return jl.simulate(scenario(recording, memory, **{"in_order": True} | core)).summary["runtime_ns"] / TURNS

    return run


@pytest.mark.parametrize("width", [1, 2, 4])
def test_independent_instructions_go_at_the_width(each_turn, width):
    assert each_turn([NOP] * 12, width=width) == pytest.approx(12 / width, abs=1e-3)


def test_a_chain_goes_at_its_latency(each_turn):
    assert each_turn([ADD] * 5, width=2) == pytest.approx(5, abs=1e-3)


def test_an_instruction_that_waits_holds_up_all_that_follow(each_turn):
    assert each_turn([MULTIPLY, USE, NOP, NOP], width=1) == pytest.approx(3 + 3, abs=1e-3)
    assert each_turn([MULTIPLY, NOP, NOP, USE], width=1) == pytest.approx(4, abs=1e-3)
    assert each_turn([MULTIPLY, USE, NOP, NOP], width=1, in_order=False) == pytest.approx(4, abs=1e-3)


def test_the_use_of_a_hit_waits_for_its_latency(each_turn):
    assert each_turn([GATHER, USE], lambda *_: [(0, "r", 64)], width=1) == pytest.approx(LOAD + 1, abs=1e-3)


@pytest.mark.parametrize("kind", "rw")
def test_no_miss_overlaps_another_or_any_work(each_turn, kind):
    found = each_turn([GATHER, *[NOP] * 39], lambda turn, _: [(0, kind, 64 * turn)], MEMORY, width=2)
    assert found == pytest.approx(MISS + 20, rel=0.005)


def test_a_chase_takes_a_miss_and_a_load(each_turn):
    assert each_turn([CHASE], fresh_line, MEMORY) == pytest.approx(MISS + LOAD, rel=0.005)


def mixed(lines):
    return Random(1).sample(lines, len(lines))


PROGRAMS = {
    "within the first level": lambda path: loops(path, 256, turns=16384),
    "within the second": lambda path: loops(path, 2048, turns=16384, order=mixed),
    "beyond both": lambda path: loops(path, 8192, threads=2, turns=16384),
    "handovers": handovers,
}


@pytest.mark.parametrize("is_cloned", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_sample_of_the_sets_stands_for_all(tmp_path, name, is_cloned):
    program = PROGRAMS[name](tmp_path / "p")
    program = clone_of(program) if is_cloned else program
    whole, *sampled = (
        jl.simulate(scenario(program, LEVELS | {"sample": sample}, 2, in_order=True, width=2)) for sample in (1, 4, 16)
    )
    for result in sampled:
        for key in ("runtime_ns", "instructions"):
            assert result.summary[key] == pytest.approx(whole.summary[key], rel=0.02)
        found, expected = (each.tables["caches"].set_index("level") for each in (result, whole))
        for cell in (("l1d", "accesses"), ("l1d", "misses"), ("l2", "misses")):
            assert found.loc[cell] == pytest.approx(expected.loc[cell], rel=0.05 if is_cloned else 0.02)


@pytest.mark.parametrize("turns", [1, 7, 1001])
def test_a_sampled_thread_counts_its_instructions_whatever_the_sample_leaves_over(tmp_path, turns):
    sampled = scenario(loops(tmp_path / "p", 100, turns=turns), LEVELS | {"sample": 64}, in_order=True)
    assert jl.simulate(sampled).summary["instructions"] == pytest.approx(16 * turns, abs=64)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"machine.pipeline.in_order": False}, "an out-of-order core needs each"),
        ({"machine.memory.caches.l2.prefetcher": "stride"}, "prefetchers need all"),
        ({"machine.memory.tlbs": {"tlb": {"entries": 64, "ways": 4, "penalty": 9}}}, "TLBs"),
        ({"machine.memory.sample": 128}, "at most one in 64"),
        ({"machine.memory.caches.l2.line": 128}, "lines of 32 or 64 bytes"),
        ({"machine.memory.caches.l1d.latency": 1}, "first level"),
        ({"machine.memory.caches.l1d.ways": 16}, "first level"),
    ],
)
def test_what_needs_the_other_sets_is_refused(tmp_path, changes, reason):
    sampled = scenario(loops(tmp_path / "p", 1, turns=1), LEVELS | {"sample": 4}, in_order=True)
    with pytest.raises(jl.InputError, match=rf"machine\.memory\.sample.*{reason}.*Set it to 1"):
        sampled.update(changes)
