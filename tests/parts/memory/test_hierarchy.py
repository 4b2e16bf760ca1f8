"""Hand-worked cases of caches, coherence and the OS cache. A cycle is a nanosecond."""

import numpy as np
import pytest

from jitterlab.base.errors import InputError
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.references import FETCH, INVALIDATE, READ, WITH_KERNEL, WRITE
from tests.parts.memory.machines import block, cache, lines_of, memory

LATENCIES = {"latency": "100ns", "transfer": "30ns"}
A, B, C, D, E = range(0, 5 * 64, 64)


def reads(*addresses):
    return block(*((READ, address) for address in addresses))


def held(hierarchy, name):
    return {(line.number * 64, line.alien) for line in lines_of(hierarchy.chip) if line.name == name}


@pytest.mark.parametrize(("replacement", "misses"), [("lru", 3), ("fifo", 4)])
def test_a_write_hit_refreshes_a_line_under_lru_alone(replacement, misses):
    caches = Hierarchy(memory({"l1": cache(1, 1, 2, replacement=replacement)}))
    caches.feed(block((READ, A), (READ, B), (WRITE, A), (READ, C), (READ, A)))
    assert caches.counts()["l1"].misses == misses


def test_random_replacement_fills_empty_ways_first_and_then_picks_evenly():
    config, kept = memory({"l1": cache(1, 1000, 4, replacement="random")}), []
    for seed in (1, 1, 2):
        caches = Hierarchy(config, seed=seed)
        caches.feed(reads(*range(0, 5000 * 64, 64)))
        kept.append(sorted(line.number for line in lines_of(caches.chip)))
    assert kept[0] == kept[1] != kept[2]
    assert np.bincount(np.array(kept[0]) // 1000) == pytest.approx([750] * 4 + [1000], abs=45)


def test_each_reference_stalls_for_the_level_that_serves_it():
    levels = {"l1": cache(1, 1, 1, latency=1), "l2": cache(2, 1, 2, latency=10)}
    caches = Hierarchy(memory(levels, overlap=0.5, **LATENCIES))
    caches.feed(block((FETCH, A), (READ, A), (READ, B), (READ, A)))
    assert caches.stall_ns == [100 + (1 + 100 + 10) / 2]


def test_a_tlb_miss_costs_its_penalty_and_the_oldest_page_goes():
    caches = Hierarchy(memory({"l1": cache(1, 1, 8)}, tlbs={"tlb": {"entries": 2, "ways": 2, "penalty": 7}}))
    caches.feed(reads(0, 64, 4096, 8, 8192, 0, 4096))
    assert caches.stall_ns == [4 * 7]
    assert caches.chip.counters.tallies[1, 0, 1].tolist() == (7, 4, 0)


def test_addresses_that_differ_in_any_one_of_64_bits_are_different_lines():
    addresses = [0, *(1 << bit for bit in range(6, 64)), 2**64 - 1]
    for sets in (1, 3):
        caches = Hierarchy(memory({"l1": cache(1, sets, 64)}))
        caches.feed(reads(*addresses, *addresses))
        assert caches.counts()["l1"].misses == len(addresses)
        assert sorted(line.number for line in lines_of(caches.chip)) == [address >> 6 for address in addresses]


@pytest.mark.parametrize(("apart", "stalls"), [(8, [100 + 9 * 30, 10 * 30]), (64, [100, 100])])
def test_false_sharing_costs_a_transfer_for_each_write(apart, stalls):
    caches = Hierarchy(memory({"l1": cache(1, 4, 2), "l2": cache(2, 8, 2, shared_by="all")}, **LATENCIES), 2)
    for _ in range(10):
        caches.feed(block((WRITE, 0, 8)), core=0)
        caches.feed(block((WRITE, apart, 8)), core=1)
    assert caches.stall_ns == stalls
    assert caches.chip.system.invalidations == (19 if apart == 8 else 0)


@pytest.mark.parametrize(("coherence", "memory_writes"), [("mesi", 1), ("moesi", 0)])
def test_a_dirty_line_that_is_read_is_written_back_under_mesi_and_owned_under_moesi(coherence, memory_writes):
    caches = Hierarchy(memory({"l1": cache(1, 4, 2)}, coherence=coherence, **LATENCIES), 2)
    caches.feed(block((READ, A), (WRITE, A)), core=0)  # exclusive, so the write is free
    caches.feed(reads(A), core=1)
    assert [(line.dirty, line.shared) for line in lines_of(caches.chip)] == [(not memory_writes, True), (False, True)]
    caches.feed(block((WRITE, A)), core=0)  # an upgrade
    assert caches.stall_ns == [100 + 30, 30]
    assert caches.chip.system.memory_writes == memory_writes


def with_os_cache(**options):
    beside = {"size": 128, "ways": 2, "latency": 4} | options
    return Hierarchy(memory({"l1": cache(1, 1, 1), "l2": cache(2, 1, 2, latency=10)}, os_cache=beside, **LATENCIES))


def test_the_kernels_lines_go_to_the_os_cache_unless_their_page_is_shared():
    caches = with_os_cache()
    caches.feed(block((READ, A), (READ, B, 1, WITH_KERNEL)), privileged=True)
    assert (held(caches, "os_cache"), held(caches, "l2")) == ({(A, False)}, {(B, False)})


def test_victims_overflow_into_half_of_the_other_set_and_are_evicted_first():
    caches = with_os_cache()
    caches.feed(reads(A, B, C, D), privileged=True)  # A overflows, and then there is no room for B
    assert (held(caches, "os_cache"), held(caches, "l2")) == ({(C, False), (D, False)}, {(A, True)})
    assert caches.stall_ns == [4 * 100 + 10]  # the overflow bit made D look in the L2 as well
    caches.feed(reads(E))
    caches.feed(reads(A), privileged=True)
    assert caches.stall_ns == [5 * 100 + 10 + (4 + 10)]
    caches.feed(reads(B))
    assert held(caches, "l2") == {(E, False), (B, False)}  # A went, though it was newer than E


def test_a_naive_os_cache_lends_nothing():
    caches = with_os_cache(naive=True)
    caches.feed(reads(A, B, C, A), privileged=True)
    assert (held(caches, "l2"), caches.stall_ns) == (set(), [4 * 100])


@pytest.mark.parametrize("reference", [(INVALIDATE, 0, 4), (READ, 0, 0), (READ, 0, 2**20), (200, 0, 4)])
def test_a_record_that_is_no_reference_is_refused_by_its_number(reference):
    with pytest.raises(InputError, match="Reference 1 has kind"):
        Hierarchy(memory({"l1": cache(1, 1, 1)})).feed(block((READ, 0), reference))


L1, L2 = cache(1, 4, 2), cache(2, 8, 2)


@pytest.mark.parametrize(
    ("caches", "options", "message"),
    [
        ({"l1": L1 | {"size": "32KB", "ways": 12}}, {}, "12 ways of 64-byte lines are 768 bytes.*not divide 32,000"),
        ({"l1": L1 | {"line": 48}}, {}, "48 bytes is not a power of two"),
        ({"l1": L1 | {"shared_by": 4}}, {}, "4 does not divide the 6 cores"),
        ({"l1": L1 | {"shared_by": 2}, "l2": L2 | {"shared_by": 3}}, {}, "3 is not a multiple of the 2 cores"),
        ({"l1": L1, "again": L1}, {}, "already holds instructions at level 1"),
        ({"l1": L1}, {"tlbs": {"tlb": {"entries": 10}}}, "4 does not divide the 10 entries"),
        ({"l1": L1}, {"sample": 8}, "8 does not divide the 4 sets"),
        ({"l1": L1}, {"os_cache": {"size": 128, "ways": 2}}, "below the first level"),
        ({"l1": L1, "l2": L2}, {"os_cache": {"size": 128, "ways": 2, "line": 32}}, "32 bytes is not the 64"),
        ({"l1": L1 | {"replacement": "fifo"}}, {"pinning": True}, "the last of which is LRU"),
        ({"l1": L1 | {"holds": "data"}}, {"trace_cache": {}}, "no cache holds instructions"),
        ({"l1": cache(1, 2**38, 1, 4)}, {}, "GiB of memory"),
        ({}, {}, "there is no cache"),
    ],
)
def test_an_impossible_machine_is_refused_with_its_numbers(caches, options, message):
    with pytest.raises(InputError, match=message):
        Hierarchy(memory(caches, **options), 6)
