"""One pass of a trace through a hierarchy, its shadows and the stacks of the miss-ratio curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.display.result import Result
from jitterlab.parts.memory.hierarchy import Hierarchy
from jitterlab.parts.memory.part import Memory
from jitterlab.predict.caching.levels import USUAL, caches_of
from jitterlab.predict.caching.miss_kinds import MissKinds
from jitterlab.predict.caching.report import Findings, report
from jitterlab.workloads.trace import Trace, as_trace
from jitterlab.workloads.traces import profiling
from jitterlab.workloads.traces.curve import Curves
from jitterlab.workloads.traces.laps import Laps
from jitterlab.workloads.traces.reader import Reader

Spec = str | Mapping[str, Any]
_KINDS = pd.Index(["read", "write", "fetch"])
_TAPPED = 2**14  # references at a time, so that the accesses which they cause stay few


@guard.guarding()
def cache(
    trace: Trace | files.PathLike,
    *,
    l1: Spec | None = None,
    l1i: Spec | None = None,
    l1d: Spec | None = None,
    l2: Spec | None = None,
    l3: Spec | None = None,
    format: str | None = None,
    all_sizes: bool = False,
    profile: files.PathLike | None = None,
    misses: str | None = None,
) -> Result:
    """Return each level's counts and kinds of miss on a trace, and the miss ratios of caches of all sizes.

    A cache is "size,ways,line[,POLICY][,PREFETCHER][,write-through][,no-allocate]", or a table with the keys of a
    `Cache`. The counts are Dinero IV's before its last flush. The curve has eight sizes to each doubling, or with
    `all_sizes` every one at which it changes. `profile` is a TOML file to write, as `derive_profile` would. `misses`
    names a level, whose misses become a table.
    """
    trace = as_trace(trace)
    given = {"l1": l1, "l1i": l1i, "l1d": l1d, "l2": l2, "l3": l3}
    specs = {name: spec for name, spec in given.items() if spec is not None}
    caches = caches_of(specs or USUAL)
    if misses is not None and misses not in caches:
        raise InputError(
            f"There is no level {shown(misses)} to list the misses of. {suggest(misses, caches, 'levels')}"
        )
    if profile is not None:
        files.require_writable(profile, inputs=[trace.file])
    reader = Reader(trace.file, format or trace.format)
    hierarchy = Hierarchy(Memory(caches=caches), tap=True)
    kinds = {name: MissKinds(caches[name]) for name in hierarchy.levels}
    line = caches.get("l1d", next(iter(caches.values()))).line
    curves, laps, instructions = Curves(line), Laps(line), 0
    missed = []

    for block in reader.watched():
        instructions += int(block["instructions"].sum())
        curves.add(block)
        if profile is not None:
            laps.add(block)
        for start in range(0, len(block), _TAPPED):
            tap = hierarchy.feed(block[start : start + _TAPPED])
            for number, each in enumerate(kinds.values()):
                own = (tap["cache"] == number).nonzero()[0]
                each.add(tap["line"][own], tap["kind"][own], tap["hit"][own])
            if misses is not None:
                missed.append(tap[(tap["cache"] == hierarchy.levels.index(misses)) & ~tap["hit"]])

    if profile is not None:
        profiling.save_profile(profiling.profile_of(laps, trace, reader.warnings), profile)
    sorted_misses = {name: each.counts() for name, each in kinds.items()}
    table = None
    if misses is not None:
        rows = np.concatenate(missed)
        addresses, kind = rows["line"] * np.uint64(caches[misses].line), pd.Categorical.from_codes(rows["kind"], _KINDS)
        table = pd.DataFrame({"address": addresses, "kind": kind})
    prefetches = hierarchy.chip.prefetches()
    findings = Findings(reader, instructions, caches, hierarchy.counts(), sorted_misses, curves, prefetches, table)
    return report(findings, all_sizes=all_sizes, is_example=not specs)
