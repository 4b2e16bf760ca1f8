"""What may watch instruction fetches: a trace cache, a call-graph prefetcher and the Page-heatmap register."""

from typing import Any

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import remainder, shifted
from jitterlab.base.streams import fold
from jitterlab.parts.memory.kernels.hits import relocated
from jitterlab.parts.memory.kernels.layout import (
    Cache,
    Core,
    Stream,
    System,
)
from jitterlab.parts.memory.kernels.sets import find, stamp, victim
from jitterlab.workloads.references import FETCH

FRAME_MASK = 2**52 - 1


@inlined
def frame_of(page: int) -> int:
    """Return the frame number that the register sees. Caches see coloured pages, which would never collide in it."""
    return fold(0, page) & FRAME_MASK


@inlined
def page_hash(frame: Any) -> Any:
    """Return SchedTask's hash of a frame number, or of an array of them (Kallurkar and Sarangi, 2017, section 3.2)."""
    return frame + (frame >> 9) + (frame >> 18) + (frame >> 27) + (frame >> 36) + (frame >> 45)


@kernel
def heat(system: System, stream: Stream, begin: int, end: int) -> None:
    """Mark the pages of the fetches between two references, and log their lines if there is a log."""
    last = -1
    for at in range(begin, end):
        reference = stream.references[at]
        if reference.kind != FETCH:
            continue
        address = relocated(stream, reference.address)
        page = shifted(address, system.page_shift)
        if page != last:
            stream.heatmap[
                stream.row * stream.heatmap_bits + remainder(page_hash(frame_of(page)), stream.heatmap_bits)
            ] = 1
            last = page
        if system.log:
            line, lines = shifted(address, system.line_shift), 1 << (system.page_shift - system.line_shift)
            mark = fold(stream.row, line)
            if system.seen[mark & system.seen_mask] != mark:
                system.seen[mark & system.seen_mask] = mark
                logged = system.log[system.logged]
                logged.key, logged.value = stream.row, frame_of(page) * lines + line % lines
                system.logged += 1


@inlined
def extend_trace(system: System, core: Core, traces: Cache, stream: Stream, line: int) -> int:
    """Add a line to a stream's trace. If that completes one which is not cached, return how many lines to fetch."""
    if line == stream.last_line:
        return 0
    stream.pending[stream.pending_count] = stream.last_line = line
    stream.pending_count += 1
    if stream.pending_count < core.trace_lines:
        return 0
    stream.pending_count, tag = 0, 0
    for number in range(core.trace_lines):
        tag = shifted(fold(tag, stream.pending[number]), 1)
    slot = find(traces, tag)
    hit = slot >= 0
    if not hit:
        slot = victim(traces, tag)
        traces.tags[slot] = tag
    stamp(traces, slot)
    system.trace_hits += hit
    system.trace_misses += not hit
    return 0 if hit else core.trace_lines


@inlined
def predict_call(core: Core, line: int) -> int:
    """Learn from a fetch. If it enters a function, return the first line of the one that last followed it, or 0."""
    last, core.last_line = core.last_line, line
    if 0 <= line - last <= 1 or line == core.function:
        return 0
    caller = core.history[remainder(fold(0, core.function), core.history_entries)]
    caller.key, caller.value = core.function, line
    core.function = line
    entry = core.history[remainder(fold(0, line), core.history_entries)]
    return entry.value if entry.key == line else 0
