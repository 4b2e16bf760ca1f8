"""A recording of `record program` as one trace."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.workloads.instructions.decoding import Decoder
from jitterlab.workloads.references import FETCH, REFERENCE

_BLOCK_BYTES = 2**19


def recorded_blocks(trace: InstructionTrace) -> Iterator[tuple[NDArray[np.void], float]]:
    """Yield the references of all chunks in recorded order, each block with the share that has been read."""
    threads = trace.chunks["thread"].tolist()
    last_rows = {thread: row for row, thread in enumerate(threads)}
    decoders: dict[int, Decoder] = {}
    gathered = bytearray()
    with trace.opened() as chunks:
        for row, thread in enumerate(threads):
            decoder = decoders.pop(thread, None) or Decoder(trace, chunks, thread)
            for decoded in decoder.chunk(row):
                gathered += decoded.references.view(np.uint8).data
                if len(gathered) >= _BLOCK_BYTES:
                    yield _as_block(gathered), row / len(threads)
                    gathered = bytearray()
            if row < last_rows[thread]:
                decoders[thread] = decoder
    yield _as_block(gathered), 1.0


def _as_block(gathered: bytearray) -> NDArray[np.void]:
    block = np.frombuffer(gathered, REFERENCE)
    block["instructions"] = block["kind"] == FETCH  # as in other traces
    return block
