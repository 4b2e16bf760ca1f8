"""Detailed memory beside pycachesim, alone and on 16 coherent cores. Usage: caches.py [TRACE]

Without a trace, it records the start of `sort` with valgrind.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import cachesim
import numpy as np
from timing import report

import jitterlab as jl
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.references import WRITE
from jitterlab.workloads.traces.reader import Reader

MOST_REFERENCES, FED, CORES, ROUNDS = 10**6, 3 * 10**6, 16, 5
LEVELS = {"l1": (64, 8, 0), "l2": (512, 8, 12), "l3": (8192, 16, 36)}  # sets, ways and cycles
CACHES = {
    name: {"level": number, "size": sets * ways * 64, "ways": ways, "latency": cycles}
    for number, (name, (sets, ways, cycles)) in enumerate(LEVELS.items(), 1)
}
CACHES["l3"]["shared_by"] = "all"
SHARING = {
    "code": {"text": {"size": "24KiB", "shared": "text"}},
    "data": {
        "stack": {"size": "4KiB", "writes": 0.3},
        "heap": {"size": "200KiB", "share": 0.1, "writes": 0.2, "burst": 4},
        "table": {"size": "64KiB", "share": 0.01, "writes": 0.1, "shared": "table"},
    },
}


def first_references(path: Path) -> np.ndarray:
    blocks, reader = [], Reader(path)
    for block in reader:
        blocks.append(block)
        if reader.references >= MOST_REFERENCES:
            break
    return np.concatenate(blocks)[:MOST_REFERENCES]


def ours(block: np.ndarray) -> int:
    caches, laps = Hierarchy(jl.Memory.of({"caches": CACHES})), max(FED // len(block), 1)
    for _ in range(laps):
        caches.feed(block)
    return laps * len(block)


def peer() -> cachesim.CacheSimulator:
    memory, below = cachesim.MainMemory(), None
    for name, (sets, ways, _) in reversed(LEVELS.items()):
        cache = cachesim.Cache(name, sets, ways, 64, "LRU", store_to=below, load_from=below)
        if below is None:
            memory.load_to(cache)
            memory.store_from(cache)
        below = cache
    return cachesim.CacheSimulator(below, memory)


def peers_batches(block: np.ndarray) -> list[tuple[list[int], list[int]]]:
    """Return runs of loads, each with the stores that follow it: the quickest way to keep a trace's order."""
    pairs = zip(block["kind"].tolist(), block["address"].tolist(), strict=True)
    batches: list[tuple[list[int], list[int]]] = [([], [])]
    for stores, run in groupby(pairs, lambda pair: pair[0] == WRITE):
        if not stores:
            batches.append(([], []))
        batches[-1][stores].extend(address for _, address in run)
    return batches


def disagreement(block: np.ndarray, batches: list[tuple[list[int], list[int]]]) -> float:
    """Return the largest relative difference in a level's misses. The peer's write hits do not refresh a line."""
    caches, simulator = Hierarchy(jl.Memory.of({"caches": CACHES})), peer()
    caches.feed(block)
    simulator.loadstore(batches, length=1)
    theirs = {level["name"]: level["MISS_count"] for level in simulator.stats()}
    return max(abs(theirs[name] / counts.misses - 1) for name, counts in caches.counts().items())


def in_the_event_engine(references: dict[str, object], instructions: list[float]) -> Callable[[], float]:
    memory = {"caches": CACHES, "latency": "80ns", "transfer": "30ns"}
    workload = {"kind": "phases", "phases": 2, "work": "200us"} | references
    scenario = jl.Scenario.of({"machine": {"cores": CORES, "memory": memory}, "workload": workload, "noise": {}})

    def run() -> float:
        stats = Plan(scenario, "events").run(1).findings["machine.memory"].stats
        instructions.append(stats.instructions.sum() / stats.accesses[:, :, 0].sum())
        return float(stats.accesses[:, :, 0].sum())

    return run


def best_rates(rivals: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Return each rival's most references in a second of CPU time."""
    best = dict.fromkeys(rivals, 0.0)
    for _ in range(ROUNDS):
        for name, run in rivals.items():
            began = time.process_time()
            best[name] = max(best[name], run() / (time.process_time() - began))
    return best


def compare(path: Path, folder: Path) -> None:
    block, copy = first_references(path), folder / "start.xdin"
    rows = zip(*(block[name].tolist() for name in ("kind", "address", "size")), strict=True)
    copy.write_text("".join(f"{'rwim'[kind]} {address:x} {size:x}\n" for kind, address, size in rows))
    batches, laps = peers_batches(block), max(FED // len(block), 1)

    def theirs() -> int:
        simulator = peer()
        for _ in range(laps):
            simulator.loadstore(batches, length=1)  # it takes one size for all, so it splits no reference
        return laps * len(block)

    one_byte = block.copy()
    one_byte["size"] = 1
    sized = [(kind == WRITE, address, size) for address, size, _, kind, _ in block[:50_000].tolist()]

    def theirs_with_sizes() -> int:
        simulator = peer()
        for is_store, address, size in sized:
            (simulator.store if is_store else simulator.load)(address, length=size)
        return len(sized)

    shares: dict[str, list[float]] = {"the trace": [], "a profile with sharing": []}
    streams = dict(zip(shares, ({"trace": copy}, {"profile": SHARING}), strict=True))
    rivals = {name: in_the_event_engine(references, shares[name]) for name, references in streams.items()}
    rates = best_rates(
        {
            "ours": lambda: ours(block),
            "ours on bytes": lambda: ours(one_byte),
            "pycachesim": theirs,
            "a call each": theirs_with_sizes,
        }
        | rivals
    )
    print(", ".join(f"{name} {rate / 1e6:.1f}" for name, rate in rates.items()), "million references a second")
    report("three levels, times as fast as pycachesim's loadstore", rates["ours"] / rates["pycachesim"], at_least=4)
    report("the same if our references are single bytes too", rates["ours on bytes"] / rates["pycachesim"])
    report("difference in their misses then, %", 100 * disagreement(one_byte, batches), at_most=2)
    report("times as fast as its load and store, which take each size", rates["ours"] / rates["a call each"])
    for name, share in shares.items():
        report(f"{CORES} cores on {name}, share of that rate", rates[name] / rates["ours"], at_least=0.25)
        report(f"{CORES} cores on {name}, million instructions a second", rates[name] * share[0] / 1e6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        trace = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(name) / "sort.lackey"
        if len(sys.argv) == 1:
            jl.record_memory(["sort", "-o", str(Path(name) / "sorted"), __file__], trace)
        compare(trace, Path(name))
