"""The built-in policies, prefetchers and partitions equal a slow twin, and have their closed forms."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.references import FETCH, READ, WRITE
from jitterlab.workloads.traces.reader import Reader
from tests.parts.memory.machines import block, cache, lines_of, memory
from tests.parts.memory.test_twin import check_invariants, compare, random_machine, random_turns
from tests.parts.memory.twin import Twin

LINE, LINES_A_PAGE, MEMORY_NS = 64, 64, 100


class Lru:
    def __init__(self, ways):
        self.order = []

    def hit(self, way):
        self.order = [each for each in self.order if each != way] + [way]

    fill = hit

    def victim(self, allowed):
        return next(way for way in self.order if way in allowed)


class Tree:
    def __init__(self, ways):
        self.ways = range(ways) if isinstance(ways, int) else ways
        half = len(self.ways) // 2
        self.halves = [Tree(self.ways[:half]), Tree(self.ways[half:])] if half else []  # the one used last is last

    def hit(self, way):
        self.halves.sort(key=lambda half: way in half.ways)
        for half in self.halves[1:]:
            half.hit(way)

    fill = hit

    def victim(self, allowed):
        open_halves = [half for half in self.halves if set(half.ways) & set(allowed)]
        return open_halves[0].victim(allowed) if self.halves else self.ways[0]


class Srrip:
    """In the steps of the paper's figure 3."""

    def __init__(self, ways):
        self.rrpv = [3] * ways

    def hit(self, way):
        self.rrpv[way] = 0

    def fill(self, way):
        self.rrpv[way] = 2

    def victim(self, allowed):
        while not (distant := [way for way in allowed if self.rrpv[way] == 3]):
            self.rrpv = [value + (way in allowed) for way, value in enumerate(self.rrpv)]
        return distant[0]


@dataclass
class Line:
    number: int
    dirty: bool = False
    arrives: int | None = None  # if it is prefetched and unused


class Level:
    """A write-back cache at 1 GHz, in a machine whose instructions take no time."""

    def __init__(self, machine, config, below):
        self.machine, self.config, self.below, self.counts, self.history = machine, config, below, Counter(), {}
        policy = {"lru": Lru, "plru": Tree, "srrip": Srrip}[getattr(config.replacement, "kind", "lru")]
        self.sets = [([None] * config.ways, policy(config.ways)) for _ in range(config.sets)]

    def find(self, number):
        ways, _ = self.sets[number % len(self.sets)]
        return next((line for line in ways if line and line.number == number), None)

    def wanted(self, number, is_new):
        prefetcher = self.config.prefetcher
        if prefetcher.kind == "next-line":
            return [number + ahead + 1 for ahead in range(prefetcher.degree * is_new)]
        if prefetcher.by_pc and self.machine.kind == FETCH:
            return []
        stream = self.machine.pc if prefetcher.by_pc else number // LINES_A_PAGE
        if self.history.get(stream % prefetcher.entries, [None])[0] != stream:
            self.history[stream % prefetcher.entries] = stream, []
        seen = self.history[stream % prefetcher.entries][1]
        if seen[-1:] == [number]:
            return []
        seen.append(number)
        if len(seen) < 3 or seen[-1] - seen[-2] != seen[-2] - seen[-3]:
            return []
        return [number + (ahead + 1) * (seen[-1] - seen[-2]) for ahead in range(prefetcher.degree)]

    def access(self, number, writes=False, why="read"):
        """Return how long the data takes."""
        (ways, policy), line, wait = self.sets[number % len(self.sets)], self.find(number), self.config.latency
        if why != "own prefetch":
            self.counts.update(accesses=1, misses=not line)
        if self.config.prefetcher and why == "read":
            is_new = not line or line.arrives is not None
            if line and is_new:
                left, line.arrives = line.arrives - self.machine.now, None
                self.counts.update(useful_prefetches=1, late_prefetches=left > wait)
                wait = max(wait, left)
            same_page = [each for each in self.wanted(number, is_new) if each // LINES_A_PAGE == number // LINES_A_PAGE]
            self.machine.queue += [(self, each) for each in same_page]
        if line:
            policy.hit(ways.index(line))
            line.dirty |= writes
            return wait
        allowed = range(self.config.ways)
        for partition in self.config.partitions.values():
            allowed = allowed[partition.first_way :][: partition.ways]
        empty = [way for way in allowed if ways[way] is None]
        way = empty[0] if empty else policy.victim(allowed)
        victim, ways[way] = ways[way], Line(number, writes)
        policy.fill(way)
        if why != "write-back":
            wait = self.below.access(number) if self.below else MEMORY_NS
        if victim and victim.dirty:
            self.counts["writebacks"] += 1
            if self.below:
                self.below.access(victim.number, True, "write-back")
        return wait


class Machine:
    def __init__(self, config):
        self.now, self.pc, self.queue, self.levels, self.first = 0, 0, [], {}, None
        for name in reversed(config.caches):
            self.first = self.levels[name] = Level(self, config.caches[name], self.first)

    def reference(self, kind, address, size):
        self.kind, self.pc = kind, address if kind == FETCH else self.pc
        for number in range(address // LINE, (address + size - 1) // LINE + 1):
            wait = self.first.access(number, kind == WRITE)
            while self.queue:
                level, wanted = self.queue.pop(0)
                if not level.find(wanted):
                    level.counts["prefetches"] += 1
                    takes = level.access(wanted, why="own prefetch")
                    level.find(wanted).arrives = self.now + takes
            self.now += wait


MACHINES = {
    "plru": ({"replacement": "plru"}, {"replacement": "plru", "ways": 6, "size": 8 * 6 * LINE}),
    "srrip": ({"replacement": "srrip"}, {"replacement": "srrip"}),
    "next-line": ({"prefetcher": "next-line"}, {"prefetcher": {"kind": "next-line", "degree": 3}}),
    "stride": ({"prefetcher": {"kind": "stride", "by_pc": True}}, {"prefetcher": {"kind": "stride", "entries": 8}}),
    "below only": ({}, {"prefetcher": "stride", "replacement": "srrip"}),
    "partitions": tuple(
        {"replacement": policy, "partitions": {"p": {"first_way": 1, "ways": ways, "cores": 0}}}
        for policy, ways in (("lru", 2), ("plru", 5))
    ),
    "srrip in a partition": ({"replacement": "srrip", "partitions": {"p": {"ways": 3, "cores": 0}}}, {}),
}


def assert_equals_the_twin(name, references):
    first, second = MACHINES[name]
    config = memory({"l1": cache(1, 4, 4) | first, "l2": cache(2, 16, 8, latency=10) | second}, latency="100ns")
    ours, twin = Hierarchy(config), Machine(config)
    for piece in np.array_split(references, 7):
        ours.feed(piece)
    for address, size, _, kind, _ in references.tolist():
        twin.reference(kind, address, size)
    for level, counts in ours.counts().items():
        found = {key: getattr(counts, key) for key in ("accesses", "misses", "writebacks")}
        found |= ours.chip.prefetches().get(level, {})
        found.pop("prefetch_bus_bytes", None)
        assert found == {key: twin.levels[level].counts[key] for key in found}
        assert all(found.values())
    assert ours.stall_ns == [twin.now]


@pytest.mark.parametrize("name", MACHINES)
def test_counts_and_stalls_equal_the_twins_on_walks_and_jumps(name):
    draw, references = random.Random(1), []
    for _ in range(300):
        start, step = draw.randrange(2**14, 2**16), draw.choice([8, 64, 64, -128, 200])
        code, kind = draw.randrange(99) * 4, draw.choice([READ, WRITE])
        for number in range(draw.choice([1, 3, 9])):
            references += [(FETCH, code, 4), (kind, start + number * step, 8)]
    assert_equals_the_twin(name, block(*references))


@pytest.mark.slow
@pytest.mark.parametrize("trace", ["gzip.din.xz", "sort.xdin.xz", "sqlite.xdin.xz"])
@pytest.mark.parametrize("name", MACHINES)
def test_they_equal_the_twins_on_real_traces(name, trace, reference):
    references = np.concatenate([*Reader(reference / "cache" / trace)])
    assert_equals_the_twin(name, references[references["size"] < LINE])


def with_each_cache(config, keys):
    caches = {name: each.to_dict() | keys(name, each) for name, each in config.caches.items()}
    return jl.Memory.of(config.to_dict() | {"caches": caches})


class MyLru(jl.LruReplacement):
    pass


class MyFifo(jl.FifoReplacement):
    pass


@pytest.mark.parametrize("seed", range(6))
def test_subclasses_of_lru_and_fifo_give_the_kernels_own_results_on_coherent_cores(seed):
    draw = random.Random(seed)
    config, cores = random_machine(draw)

    def subclass(name, each):
        return (
            {}
            if config.os_cache and name == "l2"
            else {"replacement": {"lru": MyLru, "fifo": MyFifo}[each.replacement]()}
        )

    compare(config, cores, random_turns(draw, cores, 100), with_each_cache(config, subclass))


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))])
def test_prefetching_cores_stay_coherent(seed):
    draw = random.Random(seed)
    plain, cores = random_machine(draw)
    config = with_each_cache(
        plain, lambda name, _: {} if plain.os_cache and name == "l2" else {"prefetcher": "next-line"}
    )
    caches, twin = Hierarchy(config, cores), Twin(config, cores)
    for core, owner, privileged, references in random_turns(draw, cores, 100):
        caches.feed(block(*references), core, owner, privileged)
        check_invariants(caches, twin)
    assert all(counts["prefetches"] for counts in caches.chip.prefetches().values())


def test_srrip_keeps_what_was_used_again_through_a_scan_that_flushes_lru():
    pattern = block(*((READ, LINE * line) for line in (1, 2, 2, 1, 11, 12, 13, 14, 1, 2)))  # the paper's figure 3
    misses = {}
    for policy in ("lru", "srrip"):
        caches = Hierarchy(memory({"l1": cache(1, 1, 4, replacement=policy)}))
        caches.feed(pattern)
        misses[policy] = caches.counts()["l1"].misses
    assert misses == {"lru": 8, "srrip": 6}


@pytest.mark.parametrize(
    ("prefetcher", "misses"), [("next-line", 8), ("stride", 3 * 8), ({"kind": "next-line", "cross_pages": True}, 1)]
)
def test_a_scan_of_eight_pages_misses_only_until_the_prefetcher_knows_each(prefetcher, misses):
    caches = Hierarchy(memory({"l1": cache(1, 4, 4, prefetcher=prefetcher)}))
    caches.feed(block(*((READ, LINE * line) for line in range(8 * LINES_A_PAGE))))
    counts = caches.chip.prefetches()["l1"]
    assert (caches.counts()["l1"].misses, counts["useful_prefetches"]) == (misses, 8 * LINES_A_PAGE - misses)
    assert counts["prefetch_bus_bytes"] == LINE * counts["prefetches"] == LINE * (512 - misses + (misses == 1))


def scan(work="20us", latency="100ns", **keys):
    """One line every 10 ns of work."""
    profile = {"references": 0.1, "data": {"file": {"size": "1GiB", "pattern": "loop", "stride": 64}}}
    prefetcher = {"kind": "next-line", "degree": keys.pop("degree"), "cross_pages": True}
    caches = {"l1": cache(1, 64, 8, prefetcher=prefetcher)}
    machine = {"cores": 1, "frequency": "1GHz", "memory": {"caches": caches, "latency": latency} | keys}
    workload = {"kind": "phases", "phases": 1, "work": work, "profile": profile}
    return jl.simulate(jl.Scenario(machine=machine, workload=workload, replications=1)).summary


@pytest.mark.parametrize(("degree", "sample"), [(1, 1), (4, 1), (4, 4), (12, 1)])
def test_prefetches_that_are_late_hide_only_their_lead(degree, sample):
    # A prefetch leaves as the access that asks for it begins, so degree + 1 lines take one latency and one's work.
    summary = scan("100us", degree=degree, sample=sample)
    assert summary["runtime_ns"] == pytest.approx(10_000 * max(110 / (degree + 1), 10), rel=0.01)
    assert (summary["l1_late_prefetches"] > 1000) == (degree < 10)
    assert summary["l1_prefetch_accuracy"] > 0.99


def test_prefetches_cannot_outrun_main_memorys_bandwidth():
    assert scan(degree=12, bandwidth="1GB/s")["runtime_ns"] == pytest.approx(2000 * LINE, rel=0.02)


def test_a_first_level_policy_sees_the_repeats_that_a_profile_merges():
    class Counting(jl.RandomReplacement):
        def setup(self, cache):
            self.seen = np.zeros(1, int)
            counters.append(self.seen)

        def on_hit(self, access):
            self.seen[0] += 1

    counters, profile = [], {"data": {"heap": {"size": "64KiB", "burst": 8}}}
    machine = {"cores": 1, "memory": {"caches": {"l1": cache(1, 4, 4, replacement=Counting())}, "latency": "9ns"}}
    run = jl.start(jl.Scenario(machine=machine, workload=jl.Phases(phases=1, work="9us", profile=profile)))
    row = run.finish().tables["caches"].iloc[0]
    assert counters[0][0] == row["accesses"] - row["misses"] > 6 * row["misses"]


def neighbours(partitions, **keys):
    """A table of 32 KiB beside a scan, in 64 KiB."""
    table = {"profile": {"data": {"table": {"size": "32KiB"}}}, "cores": 0}
    scan = {"profile": {"data": {"file": {"size": "1GiB", "pattern": "loop", "stride": 64}}}, "cores": 1}
    caches = {"l1": cache(1, 128, 8, shared_by="all", partitions=partitions)}
    machine = {"cores": 2, "memory": {"caches": caches, "latency": "2ns", "quantum": "1us"} | keys}
    workload = {"kind": "tasks", "duration": "400us", "tasks": {"table": table, "scan 1": scan}}
    return jl.Scenario(machine=machine, workload=workload, replications=1)


@pytest.mark.parametrize("sample", [1, 4])
@pytest.mark.parametrize(
    ("mine", "others"), [({"cores": 0}, {"cores": 1}), ({"tasks": ["table"]}, {"tasks": ["scan *"]})]
)
def test_a_partition_is_a_cache_of_its_own_ways(mine, others, sample):
    result = jl.simulate(
        neighbours({"a": {"ways": 1} | mine, "b": {"first_way": 1, "ways": 7} | others}, sample=sample)
    )
    rows = result.tables["thread_caches"].set_index("thread")
    assert rows["occupancy_bytes"].tolist() == [8 * 1024, 56 * 1024]
    assert rows["miss_ratio"]["table"] == pytest.approx(1 - 8 / 32, abs=0.01)
    assert (result.tables["evictions"]["evictor"] == result.tables["evictions"]["victim"]).all()


def test_a_tasks_partition_goes_before_its_cores_and_others_use_every_way():
    partitions = {"core": {"ways": 6, "cores": 1}, "task": {"ways": 2, "tasks": ["scan 1", "scna"]}}
    result = jl.simulate(neighbours(partitions))
    rows = result.tables["thread_caches"].set_index("thread")
    assert rows["occupancy_bytes"].tolist() == [32 * 1024, 16 * 1024]
    assert sum("No task is named 'scna'" in warning for warning in result.warnings) == 1


def test_a_core_hits_in_ways_that_it_may_not_fill():
    partitions = {name: {"first_way": core, "ways": 1, "cores": core} for core, name in enumerate("ab")}
    caches = Hierarchy(memory({"l1": cache(1, 1, 2, shared_by="all", partitions=partitions)}), 2)
    caches.feed(block((READ, 0)), 0)
    caches.feed(block((READ, 64), (READ, 128), (READ, 0)), 1)
    assert (caches.counts()["l1"].misses, [line.number for line in lines_of(caches.chip)]) == (3, [0, 2])


HALF = {"p": {"ways": 2, "cores": 0}}


@pytest.mark.parametrize(
    ("l2", "keys", "words"),
    [
        ({"partitions": {"p": {"ways": 3, "first_way": 2, "cores": 0}}}, {}, "ways 2 to 4 are not all among"),
        ({"partitions": {"p": {"ways": 2}}}, {}, "partitions.p: nobody is in"),
        ({"partitions": {"p": {"ways": 2, "cores": 2}}}, {}, "p.cores: there is no core 2"),
        ({"partitions": HALF | {"q": HALF["p"]}}, {}, "core 0 is already in 'p'"),
        ({"partitions": HALF}, {"pinning": True}, "pinning: this cannot work with caches.l2.partitions"),
        ({"partitions": HALF}, {"kind": "analytic"}, "l2.partitions: analytic memory cannot"),
        ({"prefetcher": "stride"}, {"kind": "analytic"}, "l2.prefetcher: analytic memory cannot"),
        ({"prefetcher": "stride"}, {"os_cache": {"size": 256, "ways": 4}}, "cannot work with caches.l2.prefetcher"),
        ({"replacement": "srrip"}, {"pinning": True}, "pinning: .* LRU"),
        ({"replacement": "srip"}, {}, "l2.replacement: .* Did you mean 'srrip'"),
        ({"prefetcher": {"kind": "stride", "degre": 1}}, {}, "prefetcher.degre: .* Did you mean 'degree'"),
    ],
)
def test_what_cannot_work_is_refused_by_its_keys(l2, keys, words):
    with pytest.raises(jl.InputError, match=words):
        jl.Machine(cores=2, memory={"caches": {"l1": cache(1, 1, 2), "l2": cache(2, 1, 4) | l2}} | keys)


def test_commands_that_go_by_the_caches_alone_say_so():
    scenario = neighbours(HALF).update({"machine.memory.caches.l1.prefetcher": "stride"})
    with pytest.raises(jl.InputError, match="l1.partitions: mappings are told apart"):
        jl.rank_mappings(scenario)
    advice = jl.place(["gcc-like"], scenario.update({"machine.numa.remote_latency": "9ns"}), effort=0.01)
    assert any(
        "leaves out" in each and all(map(each.count, ("numa", "prefetcher", "partitions"))) for each in advice.warnings
    )
