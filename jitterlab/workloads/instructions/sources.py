"""A recording and a clone give their threads' references in the same way."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from jitterlab.base.errors import InputError
from jitterlab.recordings.instructions.clone import Clone
from jitterlab.recordings.recording import Instructions
from jitterlab.workloads.instructions.decoding import Decoded, Decoder

BlocksOf = Callable[[int, int], Iterator[Decoded]]


@contextmanager
def opened(trace: Instructions, sample: int = 1) -> Iterator[BlocksOf]:
    """Begin a run. The function takes a thread's number, and the bytes of a line, which no fetch passes.

    With a `sample`, references outside the sampled sets may be missing. A caller stops at the thread's count of
    instructions, so to reach the end is an error.
    """

    def checked(blocks: Iterable[Decoded]) -> Iterator[Decoded]:
        yield from blocks
        raise InputError(f"{trace.path} is damaged: a thread has too few instructions. Copy it again.")

    if isinstance(trace, Clone):
        from jitterlab.workloads.instructions.synthesis import Synthesis

        synthesis = Synthesis(trace, sample)
        yield lambda thread, line: checked(synthesis.blocks_of(thread, line))
    else:
        with trace.opened() as chunks:
            yield lambda thread, line: checked(Decoder(trace, chunks, thread, line))
