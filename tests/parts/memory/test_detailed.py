"""Streams, time and counters of detailed memory, and its options. A cycle is a nanosecond."""

import numpy as np
import pytest

from jitterlab.base.errors import InputError
from jitterlab.parts.memory import streams
from jitterlab.parts.memory.detailed import DetailedMemory
from jitterlab.parts.memory.interface import KERNEL, PRIVILEGED
from jitterlab.parts.memory.kernels.fetching import page_hash
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace
from tests.parts.memory.machines import cache, lines_of, memory

FOREVER = 10**12
SPLIT = {"l1i": cache(1, 1, 16, holds="instructions"), "l1d": cache(1, 4, 4, holds="data")}
TWO_LEVELS = {"l1": cache(1, 1, 1), "l2": cache(2, 1, 16, latency=10)}


def machine(caches, cores=1, **options):
    return DetailedMemory(memory(caches, latency="100ns", **options), cores, 1e9, 1)


def loop(lines, **region):
    """One read of the next line for each instruction."""
    data = {"loop": {"size": 64 * lines, "pattern": "loop", "stride": 64} | region}
    return Profile.of({"references": 1, "data": data})


def code(lines, **region):
    """One fetch of the next line for each instruction."""
    text = {"size": 64 * lines, "pattern": "loop", "stride": 64, "burst": 1} | region
    return Profile.of({"code": {"text": text}})


def work(caches, stream, work_ns, core=0, now=0):
    """Do so much work, and return its stall."""
    stalls = 0
    while work_ns:
        done, stall, _ = caches.run(core, stream, now, work_ns, FOREVER, 1.0)
        work_ns, stalls = work_ns - done, stalls + stall
    return stalls


def kernels_lines(caches, level="l2"):
    return sum(line.privileged for line in lines_of(caches.chip) if line.name == level)


def test_a_loop_that_fits_misses_once_and_one_that_does_not_misses_always():
    for lines, misses in ((16, 16), (17, 1000)):
        caches = machine(TWO_LEVELS)
        done = caches.run(0, caches.open(1, 5, loop(lines), False), 0, 1000, FOREVER, 1.0)
        assert done == (1000, 100 * misses + 10 * (1000 - misses), (misses, 64 * misses, 64 * misses))
        assert caches.task_counts(1) == (1000, misses)
        assert caches.core_counts(0) == (1000, misses, 100 * misses, 0)
        assert caches.occupancy(1, 0) == 16 * 64


def test_a_private_caches_latency_shrinks_with_speed_and_memorys_does_not():
    caches = machine(TWO_LEVELS)
    assert caches.run(0, caches.open(1, 5, loop(16), False), 0, 116, FOREVER, 2.0)[1] == 16 * 100 + 100 * 5


def test_a_call_ends_with_the_reference_that_uses_up_its_time():
    caches = machine(TWO_LEVELS)
    assert caches.run(0, caches.open(1, 5, loop(99), False), 0, FOREVER, 1000, 1.0)[:2] == (10, 1000)


def test_the_way_that_work_is_cut_into_calls_changes_nothing():
    profile = Profile.of(
        {"cpi": 0.7, "code": {"text": {"size": 2048}}, "data": {"heap": {"size": 2048, "writes": 0.3}}}
    )
    results = []
    for calls in (1, 1000):
        caches = machine(SPLIT, overlap=0.37, tlbs={"tlb": {"entries": 1, "ways": 1, "penalty": 3}})
        stream = caches.open(1, 5, profile, False)
        stall = sum(work(caches, stream, 7000 // calls) for _ in range(calls))
        results.append((stall, caches.stats().misses.tolist(), lines_of(caches.chip)))
    assert results[0] == results[1]


def test_threads_have_their_own_pages_unless_a_region_is_shared():
    for shared, misses in ((None, 4), ("table", 0)):
        caches = machine(TWO_LEVELS)
        for owner in (1, 2):
            work(caches, caches.open(owner, owner, loop(4, shared=shared), False), 4)
        assert caches.task_counts(2).misses == misses


def test_a_detour_fills_its_time_and_its_evictions_are_paid_for_afterwards():
    caches = machine(TWO_LEVELS)
    kernel = loop(1000)
    stream = caches.open(1, 5, loop(16), False)
    work(caches, stream, 16)
    for _ in range(101):  # each is far shorter than one miss
        caches.intrude(0, kernel, 0, 5, 1.0)
    stats = caches.stats()
    assert stats.instructions[KERNEL, PRIVILEGED] == 5
    assert stats.evictions[1, KERNEL, 1] == caches.core_counts(0).evicted_lines == 5
    assert stats.occupancy[:, 1].tolist() == [5 * 64, 11 * 64]
    assert work(caches, stream, 16) == 16 * 100  # LRU then loses each line just before its turn


def test_occupancies_add_up_to_the_valid_lines_among_many_owners():
    caches = machine({"l1": cache(1, 2, 2), "l2": cache(2, 64, 4, shared_by=2)}, cores=4)
    for owner in range(1, 600):
        work(caches, caches.open(owner, owner, loop(3, shared=f"{owner % 50}", writes=0.5), False), 4, owner % 4)
    stats, lines = caches.stats(), lines_of(caches.chip)
    assert stats.occupancy.sum() == 64 * len(lines)
    by_cache = [caches.occupancy(owner, 0) + caches.occupancy(owner, 2) for owner in range(600)]
    assert by_cache == stats.occupancy[:, 1].tolist()
    assert stats.instructions.sum() == 4 * 599
    assert np.isnan(stats.evictions).all()


def test_a_sample_gives_the_counts_of_the_whole_even_for_regions_below_a_page():
    profile = Profile.of({"data": {"stack": {"size": 2048, "writes": 0.3}, "heap": {"size": "16KiB", "share": 0.1}}})
    results = []
    for sample in (1, 8):
        caches = machine({"l1": cache(1, 64, 2), "l2": cache(2, 2048, 16, latency=10)}, sample=sample)
        threads = [caches.open(owner, owner, profile, False) for owner in range(1, 33)]
        stall = sum(work(caches, stream, 20_000) for stream in threads * 3)
        stats = caches.stats()
        results.append([stall, stats.instructions.sum(), *stats.misses.sum(axis=(0, 1)), stats.occupancy.sum()])
    assert results[1] == pytest.approx(results[0], rel=0.05)


def test_a_sample_warns_of_tlb_misses_in_small_regions():
    caches = machine(SPLIT | {"l1i": cache(1, 2, 2, holds="instructions")}, sample=2, tlbs={"tlb": {"entries": 8}})
    caches.open(1, 1, loop(128), False)
    assert not caches.warnings
    caches.open(1, 1, loop(127), False)
    assert "below 8,192 bytes" in caches.warnings[0]


@pytest.mark.parametrize("kept", [2**20, 1])
def test_a_trace_loops_and_each_thread_has_its_own_copy_of_the_pages(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(streams, "_MOST_KEPT", kept)
    (tmp_path / "own.xdin").write_text("i 1000 4\nr ffffffffffffffc0 8\ni 1004 4\nw 7fffffffffffffc0 8\n")
    caches, trace = machine(SPLIT), Trace(file=tmp_path / "own.xdin", cpi=2)
    assert [work(caches, caches.open(owner, owner, trace, False), 200) for owner in (1, 2)] == [300, 300]
    assert caches.stats().accesses[1, 0].tolist() == [100, 99]


def test_a_trace_without_fetches_counts_references_as_instructions(tmp_path):
    (tmp_path / "data.xdin").write_text("r 0 8\nw 40 8\n")
    caches = machine(SPLIT)
    assert work(caches, caches.open(1, 1, Trace(file=tmp_path / "data.xdin"), False), 10) == 200
    assert "no instruction fetches" in caches.warnings[0]


def test_a_trace_cannot_be_sampled(tmp_path):
    with pytest.raises(InputError, match=r"sample.*cannot shrink the trace any\.din"):
        machine({"l1": cache(1, 4, 4)}, sample=2).open(1, 1, Trace(file=tmp_path / "any.din"), False)


def test_the_os_cache_spares_the_programs_lines_and_is_flushed_when_the_program_next_runs():
    caches = machine(TWO_LEVELS, os_cache={"size": 256, "ways": 4, "flush": "1ms"})
    stream = caches.open(1, 5, loop(16), False)
    work(caches, stream, 16)
    caches.intrude(0, loop(4, writes=1), 0, 2000, 1.0)
    assert work(caches, stream, 16, now=999_999) == 16 * 10
    assert kernels_lines(caches, "os_cache") == 4
    _, _, traffic = caches.run(0, stream, 10**6, 1, FOREVER, 1.0)
    assert (kernels_lines(caches, "os_cache"), traffic, caches.stats().totals["flushes"]) == (0, (0, 256, 256), 1)


def test_a_flush_clears_the_overflow_bits_that_slow_each_miss():
    for now, extra in ((0, 7), (10**6, 0)):
        caches = machine(TWO_LEVELS, os_cache={"size": 256, "ways": 4, "latency": 7, "flush": "1ms"})
        stream = caches.open(1, 5, loop(99), False)
        work(caches, stream, 20)
        assert work(caches, stream, 1, now=now) == 100 + extra


@pytest.mark.parametrize(("pinning", "survivors"), [(False, 4), (True, 0)])
def test_pinning_evicts_the_other_sides_lines_first_early_in_an_epoch(pinning, survivors):
    caches = machine(TWO_LEVELS, pinning=pinning)
    user, kernel = caches.open(1, 5, loop(1000), False), caches.open(KERNEL, 6, loop(1000), True)
    for stream, instructions in ((user, 100), (kernel, 4), (user, 4)):
        work(caches, stream, instructions)
    assert kernels_lines(caches) == survivors


def test_pinning_evicts_the_running_sides_lines_at_the_end_of_its_epoch():
    for pinning, left in ((False, 16), (True, 10)):
        caches = machine(TWO_LEVELS, pinning=pinning)
        user, kernel = caches.open(1, 5, loop(1000), False), caches.open(KERNEL, 6, loop(1000), True)
        for stream, instructions in ((kernel, 10), (user, 16), (kernel, 100)):  # far longer than predicted
            work(caches, stream, instructions)
        assert kernels_lines(caches) == left


@pytest.mark.parametrize(("prefetch", "idle_work", "brought"), [(False, 900, 0), (True, 900, 4), (True, 100, 0)])
def test_lost_lines_are_prefetched_late_in_the_epoch_but_not_over_active_ones(prefetch, idle_work, brought):
    caches = machine(TWO_LEVELS, prefetch=prefetch)
    kernel, sweep = caches.open(KERNEL, 6, loop(4), True), caches.open(1, 5, loop(16), False)
    small, calm = caches.open(1, 7, loop(2), False), caches.open(1, 8, Profile(), False)
    for _ in range(2):
        work(caches, kernel, 4)
        work(caches, sweep, 16)  # evicts the kernel's lines while they are active
        work(caches, small, idle_work)  # after 256 accesses, the sweep's lines are no longer active
        assert kernels_lines(caches) == 0
        work(caches, calm, 64 * 100)
    assert kernels_lines(caches) == caches.stats().totals.get("prefetches", 0) == brought


def test_the_page_hash_is_the_papers():
    assert page_hash(0xABCDE12345) % 512 == 209


@pytest.mark.parametrize("bits", [1, 100, 2**20])
def test_heatmaps_have_the_bits_of_the_pages_that_were_fetched(bits):
    caches, profiles = machine(SPLIT), [code(640, shared="libc"), code(640, shared="libc"), code(640), loop(9)]
    caches.watch_pages(profiles, bits, exact=True)
    for owner, (profile, instructions) in enumerate(zip(profiles, (640, 100, 640, 640), strict=True), 1):
        work(caches, caches.open(owner, owner, profile, False), instructions)
    heatmaps, lines = caches.take_heatmaps()
    assert [len(each) for each in lines] == [640, 100, 640, 0]
    assert set(lines[1]) < set(lines[0]) - set(lines[2])
    for heatmap, own in zip(heatmaps, lines, strict=True):
        assert set(np.flatnonzero(heatmap)) == {page_hash(line // 64) % bits for line in own.tolist()}
    assert not caches.take_heatmaps()[0].any()


def test_more_lines_than_the_log_holds_are_all_kept_and_change_no_stall():
    caches, profile = machine(SPLIT), code(100_000)
    caches.watch_pages([profile], 512, exact=True)
    assert work(caches, caches.open(1, 1, profile, False), 100_000) == 100 * 100_000
    assert len(caches.take_heatmaps()[1][0]) == 100_000


@pytest.mark.parametrize(("lines", "misses_a_function"), [(2, 2), (4, 0)])
def test_the_call_graph_prefetches_the_start_of_the_function_that_followed_last_time(lines, misses_a_function):
    caches = machine(SPLIT, call_graph={"lines": lines, "entries": 2**16})
    stream = caches.open(1, 1, code(4 * 20, pattern="calls", recurrence=1, burst=4), False)
    work(caches, stream, 2 * 80)
    assert work(caches, stream, 80) == 20 * misses_a_function * 100


@pytest.mark.parametrize(("traces", "stall"), [(16, 0), (8, 30 * 100)])
def test_a_trace_cache_that_holds_a_loop_spares_its_fetches(traces, stall):
    caches = machine(SPLIT, trace_cache={"traces": traces, "ways": traces, "lines": 3})
    stream = caches.open(1, 1, code(30), False)
    assert [work(caches, stream, 30) for _ in range(2)] == [30 * 100, stall]
