"""Turn excerpts into a clone's arrays. `workloads/instructions/excerpts.py` lists them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.predict.clones.measuring import Excerpt
from jitterlab.recordings.excerpt import rows_in
from jitterlab.recordings.instructions.clone import Arrays, code_arrays
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.decoding import LOW
from jitterlab.workloads.instructions.excerpts import IN_PAGE, PAGES, is_far, order_of
from jitterlab.workloads.instructions.predictor import TAKEN
from jitterlab.workloads.instructions.stacks import PAGE_SHIFT
from jitterlab.workloads.references import FETCH


def _pages(excerpt: Excerpt) -> NDArray[np.intp]:
    pages = excerpt.references["address"][is_far(excerpt.codes)] >> np.uint64(PAGE_SHIFT)
    return np.asarray(pd.factorize(pages)[0] % PAGES)


def arrays_of(excerpts: Sequence[Excerpt], code: pd.DataFrame) -> Arrays:
    """Return the arrays of these excerpts, and of the part of the `code` that they run."""
    references = np.concatenate([each.references.view(np.int64) for each in excerpts]).view(
        excerpts[0].references.dtype
    )
    rows, codes = np.concatenate([each.rows for each in excerpts]), np.concatenate([each.codes for each in excerpts])
    donors = np.concatenate([each.donors for each in excerpts])
    is_fetch = references["kind"] == FETCH
    firsts, lengths = rows[is_fetch] & LOW, (rows[is_fetch] >> 32) - (rows[is_fetch] & LOW)

    # QEMU's blocks overlap, so that one instruction can have many rows.
    spans, span_of = np.unique(rows[is_fetch], return_inverse=True)
    contents = pd.util.hash_pandas_object(code.drop(columns="block"), index=False).to_numpy().cumsum()
    digests = contents[(spans >> 32) - 1] - np.append(np.uint64(0), contents)[spans & LOW]
    keys = np.column_stack([code["address"].to_numpy()[spans & LOW], digests])
    _, kept, block_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    blocks, sizes = block_of.ravel()[span_of], (spans[kept] >> 32) - (spans[kept] & LOW)
    own = code.iloc[rows_in(spans[kept] & LOW, sizes)].assign(block=np.repeat(np.arange(len(kept)), sizes))

    own_rows, data = rows_in((np.cumsum(sizes) - sizes)[blocks], lengths), references[~is_fetch]
    fetch_of = np.cumsum(is_fetch)[~is_fetch] - 1
    instructions = rows[~is_fetch] + (np.cumsum(lengths) - lengths - firsts)[fetch_of]
    order = order_of(own_rows[instructions])
    arrays = {
        "lengths": np.array([np.count_nonzero(each.references["kind"] == FETCH) for each in excerpts]),
        "fetches": blocks,
        "fetch_codes": codes[is_fetch][order_of(blocks)] & ~np.uint16(TAKEN << reuse.OUTCOME_SHIFT),
        "accesses": np.bincount(instructions, minlength=len(own_rows))[order_of(own_rows)],
        "sizes": (2 * data["size"] + data["kind"])[order],
        "offsets": np.diff(data["address"].astype(np.int64)[order], prepend=0) & IN_PAGE,
        "codes": codes[~is_fetch][order],
        "pages": np.concatenate([*map(_pages, excerpts)]),
        "donors": donors[codes & reuse.SOURCE == reuse.FOREIGN],
    }
    return {**code_arrays(own), **{name: values.astype(np.int64) for name, values in arrays.items()}}
