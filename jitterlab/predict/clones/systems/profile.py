"""What each stretch of a system's recording is like: its types, its code, and its misses in first-level caches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base.compiled import inlined, kernel
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import PAGE_SHIFT
from jitterlab.recordings.instructions.wide import Integers, firsts_of, parts_of, stretches

CACHE_BYTES, WAYS, _LINE_SHIFT = 2**15, 4, 6
_SETS = CACHE_BYTES // WAYS >> _LINE_SHIFT
_MOST_BINS, _LEAST_BIN, _MOST_TYPES, _PLACES = 2**13, 2**10, 255, 2**8
INSTRUCTIONS, WORDS, FETCHES, FETCH_MISSES, ACCESSES, ACCESS_MISSES, CODE = range(7)


class Profile(NamedTuple):
    """Both tables have a row for each `step` of so many instructions, in the order of the stints.

    `counts` has the columns above, and from CODE on the instructions by a hash of their page. `types` has them by type,
    with the rarest together.
    """

    step: int
    counts: Integers
    types: Integers


class _Blocks(NamedTuple):
    first_lines: Integers
    line_counts: Integers
    lengths: Integers
    places: Integers


@inlined
def _misses(tags: Integers, line: int) -> int:
    """Use a line in an LRU cache, whose sets have their newest first."""
    at, moved = (line & _SETS - 1) * WAYS, line
    for way in range(WAYS):
        tags[at + way], moved = moved, tags[at + way]
        if moved == line:
            return 0
    return 1


@kernel
def _count(
    words: Integers, ends: Integers, bins: Integers, blocks: _Blocks, caches: Integers, last: int, counts: Integers
) -> int:
    """Fetches count once while they stay in the `last` line, which this returns."""
    begin, code, data = 0, caches[0], caches[1]
    for part in range(len(ends)):
        row = counts[bins[part]]
        for word in words[begin : ends[part]]:
            if word & 1:
                row[ACCESSES] += 1
                row[ACCESS_MISSES] += _misses(data, word >> DELTA_SHIFT + _LINE_SHIFT)
                continue
            block = word >> 1
            row[INSTRUCTIONS] += blocks.lengths[block]
            row[CODE + blocks.places[block]] += blocks.lengths[block]
            for line in range(blocks.first_lines[block], blocks.first_lines[block] + blocks.line_counts[block]):
                if line != last:
                    row[FETCHES] += 1
                    row[FETCH_MISSES] += _misses(code, line)
                    last = line
        row[WORDS] += ends[part] - begin
        begin = ends[part]
    return last


def _blocks_of(code: pd.DataFrame) -> _Blocks:
    firsts, address = firsts_of(code), code["address"].to_numpy().view(np.int64)
    starts, sizes = address[firsts[:-1]], np.add.reduceat(code["size"].to_numpy(np.int64), firsts[:-1])
    counts = (starts + sizes - 1 >> _LINE_SHIFT) - (starts >> _LINE_SHIFT) + 1
    return _Blocks(
        starts >> _LINE_SHIFT, counts, np.diff(firsts), (starts >> PAGE_SHIFT) * 0x2545F491 >> 20 & _PLACES - 1
    )


def profile_of(trace: InstructionTrace, show: Callable[[int], None]) -> Profile:
    """Run each CPU's words through caches of its own, which begin empty."""
    assert trace.system is not None
    stints, total = trace.system.stints, sum(trace.by_thread.values())
    step = max(-(-total // _MOST_BINS), _LEAST_BIN)
    parts, blocks = parts_of(stints, np.arange(0, total, step)), _blocks_of(trace.code)
    bins = parts["position"].to_numpy() // step
    counts, cpu, done = np.zeros((bins[-1] + 1, CODE + _PLACES), np.int64), None, 0
    for stretch in stretches(trace, parts):
        if stretch.cpu != cpu:
            cpu, caches, last = stretch.cpu, np.full((2, _SETS * WAYS), -1), -1
        last = _count(stretch.words, stretch.ends, bins[stretch.parts], blocks, caches, last, counts)
        show(done := done + int(stretch.instructions.sum()))
    ranks = np.argsort(np.argsort(-np.bincount(stints["type"], stints["instructions"]), kind="stable"))
    types = np.zeros((len(counts), min(len(ranks), _MOST_TYPES + 1)), np.int64)
    np.add.at(types, (bins, ranks.clip(max=_MOST_TYPES)[stints["type"]][parts["stint"]]), parts["instructions"])
    return Profile(step, counts, types)


def hit_rates(counts: Integers) -> np.ndarray[tuple[int, ...], np.dtype[np.float64]]:
    """Return the i-cache's and the d-cache's, along the last axis. Without an access, all hit."""
    misses, uses = counts[..., [FETCH_MISSES, ACCESS_MISSES]], counts[..., [FETCHES, ACCESSES]]
    return np.asarray(1 - misses / uses.clip(1))
