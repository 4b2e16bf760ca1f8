"""On random machines and random references from several cores, the kernels equal the twin and stay coherent."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.workloads.references import FETCH, READ, WRITE
from tests.parts.memory.machines import block, cache, lines_of, memory
from tests.parts.memory.twin import Twin


def random_machine(draw):
    cores, has_os_cache = draw.choice([2, 4, 4, 6]), draw.random() < 0.4

    first_latency = draw.choice([0, 0, 3])

    def level(number, plain=False, **more):
        policies = {
            "replacement": draw.choice(["lru", "lru", "fifo"]),
            "write": draw.choice(["back", "back", "back", "through"]),
            "allocate": draw.random() < 0.85,
        }
        shape = draw.choice([1, 2, 2, 3, 4]), draw.choice([1, 2, 4] if number == 1 else [2, 4, 4, 9, 20])
        return cache(
            number,
            *shape,
            draw.choice([16, 32, 32, 64]),
            latency=first_latency if number == 1 else 3 * number,
            **({} if plain else policies),
            **more,
        )

    first = 1 if has_os_cache else draw.choice([1, 1, 1, 2])
    caches = {"l1": level(1, shared_by=first)}
    if draw.random() < 0.5:
        caches = {name: level(1, shared_by=first, holds=name) for name in ("instructions", "data")}
    options = {"coherence": draw.choice(["mesi", "moesi"]), "overlap": draw.choice([0, 0.5])}
    if has_os_cache:
        caches["l2"] = level(2, plain=True)
        shape = cache(2, draw.choice([1, 2]), draw.choice([2, 4]), caches["l2"]["line"], latency=5)
        options["os_cache"] = {key: shape[key] for key in shape.keys() - {"level"}} | {"naive": draw.random() < 0.3}
    elif draw.random() < 0.8:
        caches["l2"] = level(2, shared_by=draw.choice([first, 2]))
    if len(caches) == 3 and caches["l2"].get("shared_by") == first and draw.random() < 0.3:
        del caches[draw.choice(["instructions", "data"])]
    if draw.random() < 0.6:
        caches["l3"] = level(3, shared_by=draw.choice([2, "all", "all"]))
    return memory(caches, latency="100ns", transfer="30ns", **options), cores


def random_turns(draw, cores, count):
    """Yield a core, an owner, a privilege and a few references, some of which are for the same few lines."""
    base = draw.choice([0, 2**63 - 512, 2**64 - 2**14])
    for _ in range(count):
        references, address = [], 0
        for _ in range(draw.choice([1, 1, 12])):
            address = draw.choice([address, draw.randrange(192), draw.randrange(1024), draw.randrange(8192)])
            kind, size = draw.choice([READ, READ, WRITE, FETCH]), draw.choice([1, 4, 8, 8, 40])
            references.append((kind, base + address, size, int(address // 256 == 3)))
        yield draw.randrange(cores), draw.randrange(4), draw.random() < 0.3, references


def check_invariants(hierarchy, twin):
    config, lines = hierarchy.chip.config, lines_of(hierarchy.chip)
    sharers = {each.name: len(each.cores) for each in twin.coherent}
    by_block = defaultdict(list)
    for line in lines:
        if line.name in sharers:
            by_block[line.number * config.geometries[line.name].line // twin.block].append(line)
    for copies in by_block.values():
        for writer in (line for line in copies if sharers[line.name] == twin.node and not line.shared):
            assert all(line.core <= writer.core < line.core + sharers[line.name] for line in copies)
        dirty_nodes = {line.core for line in copies if line.dirty and sharers[line.name] == twin.node}
        assert len(dirty_nodes) <= 1
    if config.os_cache:
        pair = [line for line in lines if line.name in ("l2", "os_cache")]
        assert len({(line.core, line.number) for line in pair}) == len(pair)
        aliens = Counter(
            (each.name, each.core, each.number % config.geometries[each.name].sets) for each in pair if each.alien
        )
        assert all(count <= config.geometries[name].ways // 2 for (name, _, _), count in aliens.items())
    held = np.zeros_like(hierarchy.chip.counters.held)
    width = config.caches[config.last_level].sharers(hierarchy.chip.core_count)
    for line in (line for line in lines if line.name == config.last_level):
        held[line.owner, line.core // width] += 1
    assert (held == hierarchy.chip.counters.held).all()
    return lines


def compare(config, cores, turns, ours=None):
    hierarchy, twin = Hierarchy(ours or config, cores), Twin(config, cores)
    for core, owner, privileged, references in turns:
        hierarchy.feed(block(*references), core, owner, privileged)
        for kind, address, size, flags in references:
            twin.reference(core, owner, privileged, kind, address, size, bool(flags))
        assert {line[:-1] for line in check_invariants(hierarchy, twin)} == twin.contents()
        assert hierarchy.stall_ns == twin.stall
    counters = hierarchy.chip.counters
    for level, (name, counts) in enumerate(hierarchy.counts().items()):
        for key in ("accesses", "misses", "writebacks"):
            assert getattr(counts, key) == twin.counts[name, key], (name, key)
        for owner in range(4):
            tallies = counters.tallies[owner, :, level]
            assert tallies["accesses"].sum() == twin.counts[name, "demands", owner]
            assert tallies["misses"].sum() == twin.counts[name, "demand misses", owner]
            assert counters.evictions[owner, level, :4].tolist() == [twin.evictions[name, owner, v] for v in range(4)]
    for event in ("transfers", "upgrades", "memory_reads", "memory_writes", "overflows"):
        assert getattr(hierarchy.chip.system, event) == twin.events[event], event


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 150))])
def test_lines_stalls_and_counters_equal_the_twins_at_every_step(seed):
    draw = random.Random(seed)
    config, cores = random_machine(draw)
    compare(config, cores, random_turns(draw, cores, 200))


@pytest.mark.parametrize("coherence", ["mesi", "moesi"])
def test_cores_beyond_the_bits_of_a_directory_entry_stay_coherent(coherence):
    config = memory({"l1": cache(1, 1, 2)}, latency="100ns", transfer="30ns", coherence=coherence)
    turns = random_turns(random.Random(1), 6, 150)
    compare(config, 130, (([0, 1, 62, 63, 124, 129][core], *rest) for core, *rest in turns))
