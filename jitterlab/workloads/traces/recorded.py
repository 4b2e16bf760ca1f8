"""A recording of `record program`, or its clone, as one trace."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.parquet import naming_damage
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions.decoding import Decoded, Decoder
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.references import FETCH, REFERENCE
from jitterlab.workloads.replay.packing import unpack
from jitterlab.workloads.replay.timeline import Timeline

_BLOCK_BYTES, _TURN = 2**19, 2**20  # the second is instructions


def recorded_blocks(trace: Instructions) -> Iterator[tuple[NDArray[np.void], float]]:
    """Yield the references of all threads, which take turns, each block with the share that has been read."""
    gathered = bytearray()
    for decoded, share in _cloned(trace) if isinstance(trace, Clone) else _as_recorded(trace):
        gathered += decoded.references.view(np.uint8).data
        if len(gathered) >= _BLOCK_BYTES:
            yield _as_block(gathered), share
            gathered = bytearray()
    yield _as_block(gathered), 1.0


def _as_recorded(trace: InstructionTrace) -> Iterator[tuple[Decoded, float]]:
    threads = trace.chunks["thread"].tolist()
    last_rows = {thread: row for row, thread in enumerate(threads)}
    decoders: dict[int, Decoder] = {}
    with trace.opened() as chunks:
        for row, thread in enumerate(threads):
            decoder = decoders.pop(thread, None) or Decoder(trace, chunks, thread)
            for decoded in decoder.chunk(row):
                yield decoded, row / len(threads)
            if row < last_rows[thread]:
                decoders[thread] = decoder


def _cloned(clone: Clone) -> Iterator[tuple[Decoded, float]]:
    """A clone's threads go in the order of an ideal run, or a consumer would not find its producer's lines."""
    with naming_damage(clone.path):
        turns = Timeline(unpack(clone.arrays)).turns(clone.by_thread, _TURN).tolist()
    with opened(clone) as blocks_of:
        threads, done = [blocks_of(thread, 1) for thread in clone.by_thread], Counter[int]()
        for number, (position, until) in enumerate(turns):
            while done[position] < until:
                decoded = next(threads[position])
                done[position] += int(decoded.references["instructions"].sum())
                yield decoded, number / len(turns)


def _as_block(gathered: bytearray) -> NDArray[np.void]:
    block = np.frombuffer(gathered, REFERENCE)
    block["instructions"] = block["kind"] == FETCH  # as in other traces
    return block
