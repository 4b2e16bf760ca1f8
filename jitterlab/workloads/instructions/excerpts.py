"""A clone's excerpts, and the order in which each thread plays them.

Each fetch of an excerpt is one block of the clone's code. These are the arrays, of which the marked ones are sorted by
block or instruction, because each of those does much the same every time:

    lengths         each excerpt's count of fetches
    fetches         their blocks
    fetch_codes *   their reuse
    accesses *      each instruction's count of reads and writes
    sizes *         of those, doubled, and 1 more for a write
    offsets *       their places in their pages, each less the one before
    codes *         their reuse
    pages           for each reference from FAR or beyond, the number of its page within the excerpt
    donors          for each foreign one, 0 for the first thread or else how many threads further on its donor is
    labels          thread by thread, the excerpt that each `segment` of so many instructions plays
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.excerpt import rows_in
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.parquet import naming_damage
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.decoding import COUNT, COUNT_SHIFT, KIND_SHIFT, MOST_REFERENCES
from jitterlab.workloads.instructions.predictor import TAKEN
from jitterlab.workloads.instructions.stacks import LINE_SHIFT, PAGE_SHIFT, sampled_set
from jitterlab.workloads.references import FETCH

Integers = NDArray[np.int64]
PAGES = 256  # that an excerpt tells apart
_PROBE_STEP = 8  # references to the page
IN_PAGE, _LINE = 2**PAGE_SHIFT - 1, 2**LINE_SHIFT


class Templates(NamedTuple):
    """All the excerpts' references but for their pages. Excerpt i is from `starts[i]` to the next."""

    starts: Integers
    instructions: list[int]  # of each excerpt
    seconds: Integers  # the second word of each reference
    rows: Integers
    outcomes: NDArray[np.uint8]
    offsets: NDArray[np.uint16]
    codes: NDArray[np.uint16]
    pages: NDArray[np.uint8]
    probes: NDArray[np.int32]  # how far it is to a later reference to the same page, or 0
    donors: NDArray[np.uint16]


def order_of(keys: Integers) -> NDArray[np.intp]:
    """Return the order in which the marked arrays are kept. NumPy sorts narrow numbers much faster."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def is_far(codes: NDArray[np.uint16]) -> NDArray[np.bool_]:
    """Tell which references have a page."""
    return codes & (reuse.SOURCE | reuse.DEPTH) >= reuse.FAR


def _unsorted(values: Integers, order: NDArray[np.intp]) -> Integers:
    if len(values) != len(order):
        raise ValueError("its arrays do not fit together")
    found = np.empty(len(order), np.int64)
    found[order] = values
    return found


def templates_of(clone: Clone, line: int, sample: int) -> Templates:
    """Unpack the excerpts. No fetch passes a `line`, and one set in `sample` is kept."""
    return _kept(clone, min(line, reuse.HALF), sample)


@lru_cache(maxsize=2)
def _kept(clone: Clone, line: int, sample: int) -> Templates:
    if sample > 1:
        return _sampled(_kept(clone, line, 1), sample)
    with naming_damage(clone.path):
        return _templates(clone, line)


def _templates(clone: Clone, line: int) -> Templates:
    arrays, blocks = clone.arrays, clone.arrays["fetches"]
    address, size = clone.code["address"].to_numpy().view(np.int64), clone.code["size"].to_numpy(np.int64)
    lengths = np.bincount(clone.code["block"])
    rows = rows_in((np.cumsum(lengths) - lengths)[blocks], lengths[blocks])
    whole = np.cumsum(lengths[blocks]) - lengths[blocks]  # the first instruction of each recorded fetch
    begins = whole
    if line < reuse.HALF:
        begins = np.union1d(whole, np.flatnonzero(np.diff(address[rows] // line)) + 1)
    counts, firsts = np.diff(begins, append=len(rows)), rows[begins]
    targets, ends = address[firsts], (address + size)[firsts + counts - 1]

    accesses = _unsorted(arrays["accesses"], order_of(rows))
    if not 0 <= accesses.min() <= accesses.max() < MOST_REFERENCES or accesses.sum() != len(arrays["sizes"]):
        raise ValueError("its arrays do not fit together")
    data_rows = np.repeat(rows, accesses)
    order = order_of(data_rows)
    fetches = np.arange(len(begins)) + (np.cumsum(accesses) - accesses)[begins]
    data = np.ones(len(begins) + len(data_rows), bool)
    data[fetches] = False
    recorded = fetches[np.searchsorted(begins, whole)]

    def merged(of_fetches: Integers | int, of_data: Integers) -> Integers:
        column = np.empty(len(data), np.int64)
        column[fetches], column[data] = of_fetches, of_data
        return column

    offsets = merged(targets, _unsorted(arrays["offsets"].cumsum(), order)) & IN_PAGE
    sizes = _unsorted(arrays["sizes"], order)
    # The next line is another's, so a reference ends with its first.
    seconds = merged(ends - targets, sizes >> 1).clip(1, _LINE - offsets % _LINE)
    seconds |= merged(FETCH, sizes & 1) << KIND_SHIFT
    seconds[np.append(fetches[1:], len(data)) - 1] |= counts << COUNT_SHIFT
    codes = merged(0, _unsorted(arrays["codes"], order)).astype(np.uint16)
    codes[recorded] = _unsorted(arrays["fetch_codes"], order_of(blocks))
    outcomes = (codes >> reuse.OUTCOME_SHIFT).astype(np.uint8)
    outcomes[fetches[1:][targets[1:] != ends[:-1]]] |= TAKEN
    pages, donors = np.zeros(len(data), np.uint8), np.zeros(len(data), np.uint16)
    pages[is_far(codes)], donors[codes & reuse.SOURCE == reuse.FOREIGN] = arrays["pages"], arrays["donors"]

    first_fetches = np.cumsum(arrays["lengths"]) - arrays["lengths"]
    starts = np.append(recorded[first_fetches], len(data))
    if not 0 < np.diff(starts).min() <= np.diff(starts).max() <= MOST_REFERENCES:
        raise ValueError("an excerpt has an impossible length")
    segments = sum(-(-total // int(arrays["segment"][0])) for total in clone.by_thread.values())
    if len(arrays["labels"]) != segments or not 0 <= arrays["labels"].min() <= arrays["labels"].max() < len(starts) - 1:
        raise ValueError("its threads play excerpts that it has not")
    instructions = np.diff(whole[first_fetches], append=len(rows)).tolist()
    if max(instructions) > COUNT >> COUNT_SHIFT:  # which one sampled reference may have to count
        raise ValueError("an excerpt has an impossible length")
    all_rows = merged(firsts | (firsts + counts) << 32, data_rows)
    places = offsets.astype(np.uint16), codes, pages, _probes(starts, codes, pages), donors
    return Templates(starts, instructions, seconds, all_rows, outcomes, *places)


def _probes(starts: Integers, codes: NDArray[np.uint16], pages: NDArray[np.uint8]) -> NDArray[np.int32]:
    far = np.flatnonzero(is_far(codes))
    groups = PAGES * np.searchsorted(starts, far, side="right") + pages[far]
    order = order_of(groups)
    far, groups, probes = far[order], groups[order], np.zeros(len(codes), np.int32)
    last = np.searchsorted(groups, groups, side="right") - 1
    probes[far] = far[np.minimum(np.arange(len(far)) + _PROBE_STEP, last)] - far
    return probes


def _sampled(whole: Templates, sample: int) -> Templates:
    """Keep the references to sampled sets, and each excerpt's last. Each counts the instructions since the last."""
    is_sampled = (whole.offsets >> LINE_SHIFT) % sample == sampled_set(sample)
    is_kept = is_sampled.copy()
    is_kept[whole.starts[1:] - 1] = True
    kept = np.flatnonzero(is_kept)
    counts = np.diff(np.cumsum((whole.seconds & COUNT) >> COUNT_SHIFT)[kept], prepend=0)
    columns = {name: getattr(whole, name)[kept] for name in Templates._fields[2:]}
    columns["codes"][~is_sampled[kept]] = 0
    columns["seconds"] = columns["seconds"] & ~COUNT | counts << COUNT_SHIFT
    starts = np.searchsorted(kept, whole.starts)
    columns["probes"] = _probes(starts, columns["codes"], columns["pages"])
    return Templates(starts, whole.instructions, **columns)


def plays_of(clone: Clone, lengths: list[int], position: int) -> Iterator[tuple[int, int]]:
    """Yield each excerpt that a thread plays, and for how many of its instructions. `lengths` has all of each one's."""
    segment, totals = int(clone.arrays["segment"][0]), [*clone.by_thread.values()]
    first, total, count = sum(-(-each // segment) for each in totals[:position]), totals[position], 0
    for number, label in enumerate(clone.arrays["labels"][first : first - (-total // segment)].tolist(), 1):
        while count < total and (count + lengths[label] // 2 < number * segment or number * segment >= total):
            yield label, min(lengths[label], total - count)
            count += lengths[label]
