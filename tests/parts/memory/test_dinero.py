"""The counts of Dinero IV on real traces."""

import csv
from itertools import groupby

import numpy as np

from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.parts.memory.part import Memory
from jitterlab.workloads.references import FETCH
from jitterlab.workloads.traces.reader import Reader


def cache_of(row):
    sets, ways, line = (int(row[name]) for name in ("sets", "ways", "line"))
    return {
        "size": sets * ways * line,
        "ways": ways,
        "line": line,
        "level": int(row["cache"][1]),
        "holds": {"i": "instructions", "d": "data", "u": "both"}[row["cache"][2]],
        "replacement": row["policy"],
        "write": "back" if row["write_back"] == "1" else "through",
        "allocate": row["write_allocate"] == "1",
    }


def columns(counts, flushed):
    plain = counts._asdict() | {"accesses": counts.accesses, "misses": counts.misses}
    plain |= {"hits": counts.accesses - counts.misses, "ifetches": counts.fetches, "ifetch_misses": counts.fetch_misses}
    return plain | {
        f"flushed_{name}": getattr(flushed, name) for name in ("writes", "misses", "writebacks", "bytes_to_below")
    }


def test_every_count_equals_dineros_before_and_after_the_flush(reference):
    with (reference / "cache" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    traces = {name: np.concatenate([*Reader(reference / "cache" / name)]) for name in {row["trace"] for row in rows}}
    compared = 0
    for (trace, config, stream), group in groupby(rows, lambda row: (row["trace"], row["config"], row["stream"])):
        caches = {row["cache"]: row for row in group}
        hierarchy = Hierarchy(Memory(caches={name: cache_of(row) for name, row in caches.items()}))
        block = traces[trace]
        hierarchy.feed(block[block["kind"] != FETCH] if stream == "data" else block)
        before = hierarchy.counts()
        hierarchy.flush()
        for name, row in caches.items():
            ours = columns(before[name], hierarchy.counts()[name])
            expected = {column: int(row[column]) for column in ours if row.get(column)}
            assert {column: ours[column] for column in expected} == expected, (trace, config, name)
            compared += len(expected)
    assert compared >= 15 * len(rows) > 0
