"""What policies and prefetchers cost, and SRRIP as a plug-in beside the built-in one. Usage: cache_policies.py [TRACE]

Without a trace it takes a profile's references, of which one in eight misses the first level.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np
from timing import report

import jitterlab as jl
from jitterlab.parts.memory.hierarchy import CacheCounts, Hierarchy
from jitterlab.workloads.synthetic import generate
from jitterlab.workloads.traces.reader import Reader

REFERENCES, ROUNDS = 10**6, 7
CACHES = {
    "l1i": {"level": 1, "holds": "instructions", "size": "32KiB", "ways": 8},
    "l1d": {"level": 1, "holds": "data", "size": "32KiB", "ways": 8},
    "l2": {"level": 2, "size": "256KiB", "ways": 16},
}
PROFILE = {
    "code": {"text": {"size": "16KiB"}},
    "data": {"stack": {"size": "4KiB", "writes": 0.3}, "heap": {"size": "512KiB", "share": 0.55, "writes": 0.2}},
}
CASES = [("l2", "replacement", "lru")]
CASES += [(level, "replacement", kind) for level in ("l2", "l1d") for kind in ("plru", "srrip", "my-srrip")]
CASES += [(level, "prefetcher", kind) for level in ("l2", "l1d") for kind in ("next-line", "stride")]


def run(block: np.ndarray, level: str, key: str, kind: str) -> tuple[float, dict[str, CacheCounts]]:
    """Return the references in a second of CPU time, and the counts."""
    caches = Hierarchy(jl.Memory(caches=CACHES | {level: CACHES[level] | {key: kind}}))
    began = time.process_time()
    caches.feed(block)
    return len(block) / (time.process_time() - began), caches.counts()


def main() -> None:
    runpy.run_path(str(Path(__file__).parents[1] / "parts" / "srrip.py"))
    if len(sys.argv) > 1:
        block = np.resize(np.concatenate([*Reader(Path(sys.argv[1]))]), REFERENCES)
    else:
        block = generate(jl.Profile.of(PROFILE), REFERENCES)
    rounds = [{case: run(block, *case) for case in CASES} for _ in range(ROUNDS)]
    best = {case: max(each[case][0] for each in rounds) for case in CASES}
    print(f"lru: {best[CASES[0]] / 1e6:.0f} million references a second")
    for level, key, kind in CASES[1:]:
        report(f"{kind} in {level}, share of that speed", best[level, key, kind] / best[CASES[0]])
    for level in ("l2", "l1d"):
        mine, built_in = (level, "replacement", "my-srrip"), (level, "replacement", "srrip")
        report(
            f"SRRIP as a plug-in in {level}, share of the built-in's speed", best[mine] / best[built_in], at_least=0.8
        )
        report(
            "  levels whose counts differ",
            sum(rounds[0][mine][1][n] != rounds[0][built_in][1][n] for n in CACHES),
            at_most=0,
        )


if __name__ == "__main__":
    main()
