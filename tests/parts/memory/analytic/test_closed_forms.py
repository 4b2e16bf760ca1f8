"""Analytic memory where the answer is known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab import ops
from tests.parts.memory.analytic.runs import Counters, hierarchy, region, run

SIZE, LINES = 2**18, 2**12
MEMORY = hierarchy(4096, SIZE)


def miss_ratios(counters):
    return counters.misses["last"] / counters.accesses["l1d"]


@pytest.mark.parametrize("pattern", ["loop", "random"])
def test_a_region_that_fits_misses_each_line_once(pattern):
    counters = run(MEMORY, [region(SIZE // 2, pattern)], [0], "20ms")
    assert counters.misses["last"] == pytest.approx([LINES / 2], rel=0.01)
    assert counters.occupancy["last"] == pytest.approx([SIZE / 2], rel=0.01)


def test_a_loop_that_does_not_fit_always_misses_and_pays_the_latency():
    counters = run(MEMORY, [region(2 * SIZE, "loop", writes=1)], [0], "50ms")
    assert counters.cpi == pytest.approx([1 + 0.1 * 240], rel=1e-3)
    assert counters.writebacks["last"] == pytest.approx(counters.misses["last"], rel=0.02)


def test_overlap_hides_its_share_of_the_stall():
    assert run(MEMORY | {"overlap": 0.75}, [region(2 * SIZE, "loop")], [0], "5ms").cpi == pytest.approx([7], rel=1e-3)


@pytest.mark.parametrize("programs", [1, 2, 4])
def test_random_regions_hit_as_often_as_their_share_of_the_cache(programs):
    counters = run(hierarchy(4096, SIZE, shared_by=4), [region(2 * SIZE)] * programs, range(programs), "100ms")
    assert miss_ratios(counters) == pytest.approx([1 - 1 / (2 * programs)] * programs, abs=0.015)
    assert counters.occupancy["last"] == pytest.approx([SIZE / programs] * programs, rel=0.02)


def test_streams_hold_the_cache_in_proportion_to_their_rates():
    counters = run(MEMORY, [region("64MiB", "loop"), region("64MiB", "loop", 0.002)], [0, 1], "20ms")
    rates = counters.misses["last"] / counters.misses["last"].sum()
    assert counters.occupancy["last"] == pytest.approx(SIZE * rates, rel=0.02)


def test_a_program_on_another_cache_changes_nothing():
    programs = [region(SIZE), region("64MiB", "loop")]
    assert run(MEMORY, programs, [0, 2], "5ms").cpi[0] == run(MEMORY, programs[:1], [0], "5ms").cpi[0]


@pytest.mark.parametrize(("time_slice", "turns"), [("5ms", 10), ("700us", 71.5)])
def test_each_turn_refills_what_the_last_one_evicted(time_slice, turns):
    counters = run(MEMORY, [region(SIZE * 7 // 8, "loop")] * 2, [0, 0], "100ms", time_slice)
    assert counters.misses["last"] == pytest.approx([turns * LINES * 7 / 8] * 2, rel=0.05)


def test_programs_that_fit_together_refill_only_the_first_level():
    counters = run(MEMORY, [region(4096, "loop")] * 2, [0, 0], "20ms")
    assert counters.misses["last"] == pytest.approx([64, 64], rel=0.01)
    assert counters.misses["l1d"] == pytest.approx([640, 640], rel=0.05)


@pytest.mark.parametrize(("route", "fills"), [([0, 0], 1), ([0, 1], 1), ([0, 2], 2), ([0, 2, 0], 2)])
def test_a_task_that_moves_fills_each_cache_that_it_has_not_used(route, fills):
    profile = jl.Profile.of(region(SIZE // 2))

    def program(me):
        for core in route:
            yield ops.set_affinity([core])
            yield ops.compute("1ms", profile)

    class Traveller(jl.Workload):
        def start(self, cores):
            return [ops.Thread("traveller", program, cores=[0])]

    counters = Counters(jl.Scenario.of({"machine": {"cores": 4, "memory": MEMORY}, "workload": Traveller()}))
    assert counters.misses["last"] == pytest.approx([fills * LINES / 2], rel=0.01)


def test_a_program_pays_again_after_a_detour():
    noise = {"tick": {"kind": "periodic", "period": "2ms", "duration": "500us", "cores": "0"}}
    memory = MEMORY | {"kernel": region("64MiB", "loop", 1)}
    counters = run(memory, [region(SIZE // 4, "loop")], [0], "100ms", noise=noise)
    assert counters.misses["last"] == pytest.approx([51 * LINES / 4], rel=0.05)


def test_a_tlb_misses_as_a_cache_of_pages():
    memory = MEMORY | {"tlbs": {"tlb": {"entries": 16, "ways": 4, "penalty": 30}}}
    counters = run(memory, [region(64 * 4096)], [0], "5ms")
    assert counters.misses["tlb"] / counters.accesses["tlb"] == pytest.approx([0.75], abs=0.02)


def test_many_tasks_each_keep_their_own_lines():
    counters = run(MEMORY, [region(4096, "loop")] * 40, [0, 1] * 20, "50ms")
    assert counters.occupancy["last"] == pytest.approx([4096] * 40, rel=0.01)


def test_the_quantum_hardly_matters():
    programs = [region(SIZE * 3 // 4), region("64MiB", "loop", 0.01)]
    fine, coarse = (run(MEMORY | {"quantum": each}, programs, [0, 1], "20ms", "1s").cpi for each in ("20us", "5ms"))
    assert coarse == pytest.approx(fine, rel=0.02)


REGIONS = st.builds(
    region,
    st.sampled_from([1, 64, 5000, SIZE // 2, SIZE, 2**36]),
    st.sampled_from(["random", "loop", "calls"]),
    st.sampled_from([1e-7, 0.05, 8]),
    skew=st.sampled_from([1, 4, 100]),
    burst=st.sampled_from([1, 1000]),
    writes=st.sampled_from([0, 0.5]),
).filter(lambda profile: (each := profile["data"]["all"])["burst"] == 1 or each["size"] >= 64 * each["burst"])


@settings(max_examples=25)
@given(st.lists(REGIONS, min_size=1, max_size=3), st.sampled_from([1, 16, LINES]))
def test_counts_stay_within_their_bounds(programs, ways):
    counters = run(hierarchy(4096, SIZE, ways=ways), programs, [0, 1, 0][: len(programs)], "3ms")
    assert (counters.misses["last"] >= 0).all()
    assert (counters.misses["last"] <= counters.accesses["last"] * (1 + 1e-9)).all()
    assert counters.accesses["last"] == pytest.approx(counters.misses["l1d"])
    assert 0 <= counters.occupancy["last"].sum() <= SIZE * (1 + 1e-9)
    assert (counters.cpi >= 0.999).all()


def test_what_it_simplifies_is_warned_of():
    memory = hierarchy(4096, SIZE)
    memory["caches"]["last"]["replacement"] = "fifo"
    fifo, shared = run(memory, [region(4096, shared="table", writes=0.1)] * 2, [0, 1], "1ms").warnings
    assert "'last' as LRU" in fifo
    assert "'table', and leaves out the coherence traffic" in shared


def test_what_it_lacks_is_refused():
    with pytest.raises(jl.InputError, match=r"machine.memory.pinning.*cannot model"):
        run(MEMORY | {"pinning": True}, [region(4096)], [0], "1ms")
