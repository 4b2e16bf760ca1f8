"""`record memory` by way of QEMU: record the program, and write its references as valgrind's lackey would."""

import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import signals
from jitterlab.base.compiled import kernel
from jitterlab.base.progress import progress
from jitterlab.probes.qemu.recorder import write_recording
from jitterlab.probes.qemu.session import Session
from jitterlab.recordings.formats.reading import read
from jitterlab.workloads.references import FETCH, READ, WRITE
from jitterlab.workloads.traces.recorded import recorded_blocks

_LONGEST_LINE = 24
_SPACE, _COMMA, _NEW_LINE, _ZERO, _A, _I, _L, _S, _M = b" ,\n0aILSM"


@kernel
def _write_lines(block: NDArray[Any], text: NDArray[np.uint8]) -> int:
    """Return the length of the text. A read that a write to the same bytes follows is one line, as a modification."""
    end = line = 0
    for at in range(len(block)):
        address, size, kind = np.int64(block[at].address), np.int64(block[at].size), block[at].kind
        before = block[max(at - 1, 0)]
        if kind == WRITE and before.kind == READ and before.address == block[at].address and before.size == size:
            text[line + 1] = _M
            continue
        line, digits = end, 8
        text[line] = _I if kind == FETCH else _SPACE
        text[line + 1], text[line + 2] = _SPACE if kind == FETCH else _L if kind == READ else _S, _SPACE
        while digits < 16 and address >> 4 * digits:
            digits += 1
        for place in range(digits):
            digit = address >> 4 * (digits - 1 - place) & 15
            text[line + 3 + place] = digit + (_ZERO if digit < 10 else _A - 10)
        end = line + 4 + digits
        text[end - 1] = _COMMA
        for power in (100, 10, 1):
            if size >= power:
                text[end], end = _ZERO + size // power % 10, end + 1
        text[end], end = _NEW_LINE, end + 1
    return end


def write_trace(ready: Session, stream: IO[Any], streams: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Run the program, and return the summary and the warnings of `record memory`."""
    with tempfile.TemporaryDirectory(prefix="jitterlab-") as folder:
        with open(path := Path(folder) / "recording.parquet", "wb", buffering=0) as sink:
            outcome = write_recording(ready, sink, streams, {})
        recording, references = read(path), 0
        assert recording.instructions is not None
        interrupted = threading.Event()
        with progress("Writing the trace", 1.0) as show, signals.deferred(interrupted.set):
            for block, share in recorded_blocks(recording.instructions):
                text = np.empty(_LONGEST_LINE * len(block), np.uint8)
                stream.write(text[: _write_lines(block, text)].data)
                references += len(block)
                show(share)
                if interrupted.is_set():  # which takes effect once the file is closed
                    print(f"jitterlab: the trace has only the first {references:,} references.", file=sys.stderr)
                    break
    summary = {"instructions": outcome.collector.counts.total(), "references": references}
    return summary | {"reached_limit": outcome.reached_limit, "exit_status": outcome.status}, list(recording.notes)
