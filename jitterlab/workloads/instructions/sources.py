"""A recording and a clone give their threads' references in the same way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions.decoding import Decoded, Decoder

BlocksOf = Callable[[int, int], Iterator[Decoded]]


@contextmanager
def opened(trace: Instructions, sample: int = 1) -> Iterator[BlocksOf]:
    """Begin a run. The function takes a thread's number, and the bytes of a line, which no fetch passes.

    With a `sample`, references outside the sampled sets may be missing.
    """
    if isinstance(trace, Clone):
        from jitterlab.workloads.instructions.synthesis import Synthesis

        yield Synthesis(trace, sample).blocks_of
    else:
        with trace.opened() as chunks:
            yield lambda thread, line: iter(Decoder(trace, chunks, thread, line))
