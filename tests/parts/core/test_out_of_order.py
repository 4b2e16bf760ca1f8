"""Invented loops on the out-of-order core take the time of their closed forms."""

import numpy as np
import pytest

import jitterlab as jl
from tests.instruction_recordings import Instruction, Program

TURNS, MISS = 4000, 100  # at 1 GHz, a cycle is a nanosecond
LOAD = 4
ADD, NOP = Instruction(reads=(1,), writes=(1,)), Instruction("move")
CHASE, GATHER = Instruction("move", addresses_by=(2,), writes=(2,)), Instruction("move", writes=(3,))
CACHES = {"l1d": {"level": 1, "holds": "data", "size": "32KiB", "ways": 8}}
MEMORY = {"caches": CACHES, "latency": f"{MISS}ns", "transfer": f"{MISS}ns"}


@pytest.fixture
def loop(tmp_path):
    def save(body, accesses=lambda turn, thread: (), threads=1, turns=TURNS):
        program = Program()
        block = program.block(*body)
        for thread in range(threads):
            for turn in range(turns):
                program.run(block, *accesses(turn, thread), thread=thread)
        return program.save(tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")

    return save


def scenario(recording, memory=None, cores=1, **core):
    machine = {"cores": cores, "frequency": "1GHz", "pipeline": core, "memory": memory}
    return jl.Scenario(machine=machine, workload=jl.ProgramReplay(recording=recording), replications=1)


def each_turn(recording, memory=None, cores=1, **core):
    return jl.simulate(scenario(recording, memory, cores, **core)).summary["runtime_ns"] / TURNS


def fresh_line(turn, _):
    return [(0, "r", 64 * turn)]


@pytest.mark.parametrize("width", [1, 2, 6])
def test_independent_instructions_go_at_the_width(loop, width):
    assert each_turn(loop([NOP] * 12), width=width) == pytest.approx(12 / width, abs=1e-3)


def test_a_chain_goes_at_its_latency(loop):
    multiply = Instruction("multiply", reads=(1,), writes=(1,))
    assert each_turn(loop([ADD, multiply, NOP]), window=16) == pytest.approx(1 + 3, rel=0.01)
    assert each_turn(loop([ADD, multiply, NOP]), window=16, latencies={"multiply": 9}) == pytest.approx(10, rel=0.01)


def test_a_chain_through_memory_waits_for_each_store(loop):
    counter = loop([Instruction()], lambda *_: [(0, "r", 4096), (0, "w", 4096)])
    assert each_turn(counter, window=16) == pytest.approx(LOAD + 1, rel=0.01)


def test_misses_that_need_each_other_do_not_overlap(loop):
    assert each_turn(loop([CHASE], fresh_line), MEMORY, window=16) == pytest.approx(MISS + LOAD, rel=0.01)


def test_a_hit_in_a_line_that_is_on_its_way_waits_for_it(loop):
    key = Instruction("move", addresses_by=(2,), writes=(3,))
    nodes = loop([key, CHASE], lambda turn, _: [(0, "r", 64 * turn), (1, "r", 64 * turn + 32)])
    assert each_turn(nodes, MEMORY, window=16) == pytest.approx(MISS + LOAD, rel=0.01)


@pytest.mark.parametrize("buffers", [1, 4, 10])
def test_independent_misses_overlap_as_far_as_there_are_buffers(loop, buffers):
    found = each_turn(loop([GATHER], fresh_line), MEMORY, window=32, miss_buffers=buffers)
    assert found == pytest.approx(MISS / buffers, rel=0.015)


@pytest.mark.parametrize("in_flight", [1, 2, 4])
def test_and_as_far_as_the_window_reaches(loop, in_flight):
    found = each_turn(loop([GATHER, *[NOP] * 15], fresh_line), MEMORY, window=16 * in_flight)
    assert found == pytest.approx((MISS + LOAD) / in_flight, rel=0.01)


def test_a_miss_that_the_window_outlasts_costs_nothing(loop):
    program, quick = loop([GATHER, *[NOP] * 199], fresh_line), MEMORY | {"latency": "20ns"}
    assert each_turn(program, quick, window=128) == pytest.approx(200 / 4, rel=1e-3)
    assert each_turn(program, quick, window=32) == pytest.approx((200 - 32) / 4 + 20 + LOAD, rel=1e-2)


def test_stores_that_miss_stall_once_their_buffer_is_full(loop):
    stores = loop([NOP], lambda turn, _: [(0, "w", 64 * turn)])
    assert each_turn(stores, MEMORY, store_buffer=1, miss_buffers=50) == pytest.approx(MISS / 2, rel=0.01)
    assert each_turn(stores, MEMORY, store_buffer=56, miss_buffers=5) == pytest.approx(MISS / 5, rel=0.02)


@pytest.mark.parametrize(("pattern", "wrong"), [("steady", 0), ("every fifth", 0), ("random", 0.5)])
def test_branches_cost_their_penalty_where_history_does_not_tell(tmp_path, pattern, wrong):
    program = Program()
    test, either, other = (program.block(Instruction(each)) for each in ("branch", "jump", "jump"))
    coins = np.random.default_rng(1).integers(0, 2, TURNS)
    for is_taken in {"steady": coins * 0, "every fifth": np.arange(TURNS) % 5 == 0, "random": coins}[pattern]:
        program.run(test)
        program.run(other if is_taken else either)
    recording = program.save(tmp_path / "p.parquet")
    found = jl.simulate(scenario(recording)).summary["branch_mpki"] * 2 / 1000
    assert found == pytest.approx(wrong, abs=0.03)
    added = each_turn(recording, mispredict_penalty=25) - each_turn(recording, mispredict_penalty=15)
    assert added == pytest.approx(10 * found, abs=0.01)


def test_every_instruction_and_miss_is_simulated_once_whatever_cuts_the_run(loop):
    plain = scenario(loop([CHASE, *[ADD] * 69], fresh_line, threads=3), MEMORY, cores=2)
    tick = {"tick": {"kind": "periodic", "period": "7us", "duration": "1us"}}
    silent_kernel = {
        "machine.memory.kernel": {"references": 0},
        "scheduler": {"kind": "round-robin", "time_slice": "13us"},
    }
    result = jl.simulate(plain.update({"noise": tick} | silent_kernel))
    assert result.summary["instructions"] == 3 * 70 * TURNS
    assert result.tables["caches"].set_index("level").loc["l1d", "accesses"] == 3 * TURNS


def test_memory_is_as_slow_at_twice_the_frequency(loop):
    faster = scenario(loop([CHASE], fresh_line), MEMORY, window=16).update({"machine.frequency": "2GHz"})
    assert jl.simulate(faster).summary["runtime_ns"] / TURNS == pytest.approx(MISS + LOAD / 2, rel=0.01)


@pytest.mark.parametrize(("transfer", "others", "threads"), [(100, 0, 2), (50, 2, 2), (30, 7, 2), (50, 3, 4)])
def test_a_line_that_threads_fight_over_changes_hands_every_few_transfer_times(loop, transfer, others, threads):
    def run(apart):
        def counter(_, own):
            return [(0, kind, 4096 + apart * own) for kind in "rw"]

        program = loop([Instruction("atomic"), *[NOP] * others], counter, threads, 4 * TURNS)
        result = jl.simulate(scenario(program, MEMORY | {"transfer": f"{transfer}ns"}, cores=threads))
        return result.summary["runtime_ns"], result.tables["memory_events"].set_index("event")["count"]["transfers"]

    (padded, none), (packed, transfers) = run(64), run(8)
    assert none == 0
    assert packed == pytest.approx(padded + transfers / threads * transfer, rel=0.1)
    assert transfer < packed / (transfers / threads) < 3 * transfer + 18


def test_a_load_waits_for_the_store_to_its_own_bytes_alone(loop):
    def accesses(*_):
        return [(0, "r", 4096, 4), (0, "w", 4096, 4), (1, "w", 4100, 4)]

    assert each_turn(loop([Instruction("divide"), NOP], accesses), window=16) == pytest.approx(LOAD + 15, rel=0.01)
    counters = loop([Instruction()] * 8, lambda *_: [(at, kind, 4096 + at, 1) for at in range(8) for kind in "rw"])
    assert each_turn(counters, window=64) == pytest.approx(LOAD + 1, rel=0.01)


def test_a_fence_waits_for_all_that_is_older(loop):
    assert each_turn(loop([Instruction("divide"), Instruction("atomic")])) == pytest.approx(15 + 18, rel=0.01)


def test_the_first_levels_own_latencies_are_not_added(loop):
    caches = {"l1d": CACHES["l1d"] | {"latency": 4}, "l1i": CACHES["l1d"] | {"holds": "instructions", "latency": 4}}
    hits = loop([GATHER, *[NOP] * 11], lambda *_: [(0, "r", 4096)])
    assert each_turn(hits, MEMORY | {"caches": caches}) == pytest.approx(3, rel=0.02)


def test_scattered_pages_conflict_as_the_binomial_law_says(loop):
    """A loop that just fills a direct-mapped cache hits only in the pages that have their colour alone."""
    pages, laps = 256, 6
    caches = {
        "l1d": CACHES["l1d"] | {"size": "4KiB", "ways": 1},
        "l2": {"level": 2, "holds": "data", "size": "1MiB", "ways": 1},
    }
    program = loop([GATHER], lambda turn, _: [(0, "r", 4096 * (turn % pages))], turns=pages * laps)

    def missed_again(**keys):
        plan = scenario(program, MEMORY | {"caches": caches} | keys).update({"replications": 10})
        return (jl.simulate(plan).tables["caches"].set_index("level").loc["l2", "misses"] / pages - 1) / (laps - 1)

    assert missed_again(pages="contiguous") == 0
    assert missed_again() == pytest.approx(1 - (1 - 1 / pages) ** (pages - 1), abs=0.03)


@pytest.mark.parametrize("keys", [{"kind": "analytic"}, {"sample": 2}])
def test_memory_that_cannot_follow_each_miss_is_refused(loop, keys):
    with pytest.raises(jl.InputError, match=r"machine\.memory.*cannot work with workload\.file"):
        each_turn(loop([NOP]), MEMORY | keys)


def test_a_program_gets_a_core_without_asking(loop):
    result = jl.simulate(jl.Scenario(workload=jl.ProgramReplay(recording=loop([NOP] * 12)), replications=1))
    assert result.summary["base_cpi"] == pytest.approx(0.25)
    assert any("every reference is a first-level hit" in warning for warning in result.warnings)
