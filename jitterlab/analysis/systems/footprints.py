"""One pass over a system's words: the lines of code and of data that each type of SuperFunction used."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.analysis.instructions.line_sets import LINE_SHIFT, Integers, entries_of, mark, with_room
from jitterlab.base.compiled import kernel
from jitterlab.base.progress import progress
from jitterlab.recordings.excerpt import rows_in
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import PAGE_SHIFT
from jitterlab.recordings.instructions.wide import firsts_of, parts_of, stretches

_TYPE_BITS = 24  # the low ones of a key, which then says whether it is of data, and has the page or 64 blocks


class Footprints(NamedTuple):
    """`code` has a row for each `type` and `line`, and `data` one for each `type` and `page`, with bits for `lines`."""

    code: pd.DataFrame
    data: pd.DataFrame


@kernel
def _mark_words(words: Integers, ends: Integers, types: Integers, table: Integers) -> int:
    begin = added = 0
    for part in range(len(ends)):
        for word in words[begin : ends[part]]:
            unit = word >> (DELTA_SHIFT + LINE_SHIFT if word & 1 else 1)
            added += mark(table, ((unit >> 6 << 1 | word & 1) << _TYPE_BITS | types[part]) + 1, 1 << (unit & 63))
        begin = ends[part]
    return added


def footprints_of(trace: InstructionTrace) -> Footprints:
    """Read all of a recording."""
    assert trace.system is not None
    types, table, keys = trace.system.stints["type"].to_numpy(), np.zeros((1, 2), np.int64), 0
    with progress(f"Reading {trace.path.name}", len(trace.chunks)) as show:
        for done, stretch in enumerate(stretches(trace, parts_of(trace.system.stints)), 1):
            table = with_room(table, keys, len(stretch.words))
            keys += _mark_words(stretch.words, stretch.ends, types[stretch.parts], table)
            show(done)
    key, bits = (entries_of(table) - [1, 0]).T
    owners, is_data, units = key & 2**_TYPE_BITS - 1, key >> _TYPE_BITS & 1 == 1, key >> _TYPE_BITS + 1
    data = pd.DataFrame({"type": owners[is_data], "page": units[is_data], "lines": bits[is_data]})
    rows, places = np.nonzero(np.unpackbits(bits[~is_data, None].astype("<i8").view(np.uint8), 1, bitorder="little"))
    return Footprints(_code_lines(trace.code, owners[~is_data][rows], 64 * units[~is_data][rows] + places), data)


def _code_lines(code: pd.DataFrame, types: Integers, blocks: Integers) -> pd.DataFrame:
    address, lengths = code["address"].to_numpy().view(np.int64), np.diff(firsts_of(code))
    touched = np.column_stack([address, address + code["size"].to_numpy() - 1]).ravel() >> LINE_SHIFT
    owners = np.repeat(np.arange(len(lengths)), 2 * lengths)
    is_new = np.append(True, (np.diff(touched) != 0) | (np.diff(owners) != 0))
    counts = np.bincount(owners[is_new])
    lines = touched[is_new][rows_in((counts.cumsum() - counts)[blocks], counts[blocks])]
    table = pd.DataFrame({"type": np.repeat(types, counts[blocks]), "line": lines}).drop_duplicates()
    return table.assign(page=table["line"].to_numpy() >> PAGE_SHIFT - LINE_SHIFT)
