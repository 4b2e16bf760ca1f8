"""SLICC on the code that it was made for: a long path that every thread follows."""

import pytest

import jitterlab as jl
from tests.parts.superfunctions.mixes import caches, code, figures, scenario, scheduler, two_footprints

SLICC = scheduler("slicc", fill_up=32, dilution=4)  # half of a cache of 64 lines


def transactions(threads, programs="p"):
    """Each program's path is four times a cache of 4 KiB."""
    each = {name: {"threads": threads, "instructions": 10**6, "profile": code(name, 16)} for name in programs}
    return {"programs": each, "warm_up": "200us", "duration": "400us"}


def test_a_lone_thread_spreads_its_code_over_idle_cores():
    linux, slicc = (figures(each, 4, two_footprints(1, kib=3), caches("4KiB")) for each in ("cfs", SLICC))
    # Of a stint's 128 fetches, Linux misses all 48 lines. SLICC misses only the 4 by which it finds them.
    assert linux["icache_hit"] == pytest.approx(1 - 48 / 128, abs=0.01)
    assert slicc["icache_hit"] == pytest.approx(1 - 4 / 128, abs=0.01)


def test_a_thread_whose_code_fits_stays_where_it_is():
    assert figures(SLICC, 4, two_footprints(1), caches("64KiB"))["migrations_per_billion"] == 0


@pytest.mark.parametrize(("threads", "programs"), [(4, "p"), (16, "p"), (64, "p"), (8, "pq")])
def test_a_collective_saves_at_least_the_published_share_of_the_misses(threads, programs):
    linux, slicc = (figures(each, 16, transactions(threads, programs), caches("4KiB")) for each in ("cfs", SLICC))
    assert linux["icache_hit"] == 0
    assert slicc["icache_hit"] > 0.58  # Atta and others, on TPC-C and TPC-E
    assert slicc["instructions_per_second"] > linux["instructions_per_second"]


def test_each_move_within_a_stint_is_counted():
    found = figures(SLICC, 16, transactions(1), caches("4KiB"))
    # A thread moves at its fourth miss, and 16 instructions make a fetch.
    assert found["migrations_per_billion"] == pytest.approx(1e9 * (1 - found["icache_hit"]) / 16 / 4, rel=0.02)


def test_threads_that_never_move_take_turns():
    found = figures(scheduler("slicc", time_slice="10us"), 2, two_footprints(8), caches("64KiB"))
    assert (found["migrations_per_billion"], found["idle_share"]) == (0, 0)
    assert found["fairness"] > 0.99


def test_a_window_too_short_for_its_misses_is_refused_and_sampling_gets_a_warning():
    with pytest.raises(jl.InputError, match=r"scheduler\.dilution: 10 misses cannot be among the window's 8 fetches"):
        scenario(scheduler("slicc", window=8), 4, two_footprints())
    sampled = scenario("slicc", 4, two_footprints(), caches("4KiB") | {"sample": 2})
    assert any("sampling thins out" in warning for warning in jl.simulate(sampled).warnings)


TICK = {"noise.tick": {"kind": "periodic", "period": "20us", "duration": "1us"}}


@pytest.mark.parametrize(
    "changes",
    [
        TICK,
        TICK | {"machine.dvfs": {"kind": "compensate", "subframe": "50us"}},
        {"machine.memory.call_graph": {}},
        {"machine.memory.caches.l1i.shared_by": 2},
    ],
    ids=["noise", "dvfs", "prefetcher", "shared first level"],
)
def test_a_collective_forms_with_the_machines_other_options(changes):
    linux, slicc = (
        jl.simulate(scenario(each, 8, transactions(8), caches("4KiB")).update(changes)).summary
        for each in ("cfs", SLICC)
    )
    assert slicc["icache_hit"] > linux["icache_hit"] + 0.25
    assert slicc["fairness"] > 0.99
