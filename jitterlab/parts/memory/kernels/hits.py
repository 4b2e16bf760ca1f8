"""Hits in the first level, which are most of all references.

In a real trace, nine in ten are for the line that its set saw last, and change nothing. So within one call each set has
notes: that line's address for reads, and for writes if it is dirty and not shared. The complement of an address belongs
to another set, and so stands for none. A profile's references are too random to gain by notes.
"""

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import shifted, stay_apart
from jitterlab.parts.memory.kernels.layout import (
    COUNT_BITS,
    DIRTY,
    FIFO,
    NOTES,
    SHARED,
    Cache,
    Core,
    Reference,
    Stream,
)
from jitterlab.parts.memory.kernels.sets import find, stamp
from jitterlab.workloads.references import MISCELLANEOUS, REPEATS_SHIFT, SPACE_SHIFT, WRITE

_MOST_COUNTED = 2**COUNT_BITS - 1


@inlined
def relocated(stream: Stream, address: int) -> int:
    """Return where a stream's address is among those of all streams."""
    return int(address + stream.offsets[shifted(address, SPACE_SHIFT)])


@inlined
def hit_state(core: Core, cache: Cache, line: int, kind: int) -> int:
    """Serve a hit that concerns no other cache, but for counting it, and return its line's state. Else return 0."""
    slot = find(cache, line)
    if slot < 0 or cache.states[slot] & core.blocking[kind]:
        return 0
    state: int = cache.states[slot] | core.marks[kind]
    if state != cache.states[slot]:
        cache.states[slot] = state
    if cache.replacement != FIFO:
        stamp(cache, slot)
    return state


@inlined
def _note(core: Core, address: int, kind: int, for_reads: int, for_writes: int) -> None:
    notes, row = core.notes, (shifted(address, core.note_shift) & core.note_mask) * NOTES
    notes[row + (core.columns[kind] & ~WRITE)], notes[row + (core.columns[kind] | WRITE)] = for_reads, for_writes


@inlined
def forget(core: Core, address: int, kind: int) -> None:
    """Drop the notes of a set that is about to change."""
    _note(core, address, kind, ~address, ~address)


@inlined
def forget_all(core: Core) -> None:
    """Drop all notes, since other cores may have changed the lines."""
    notes, shift = core.notes, core.note_shift
    for row in range(core.note_mask + 1):
        for column in range(NOTES):
            notes[row * NOTES + column] = ~(row << shift)


@inlined
def translates(tlb: Cache, address: int) -> bool:
    """Tell whether a TLB has an address's page, and make that the newest."""
    page = shifted(address, tlb.shift)
    slot: int = tlb.hints[page & tlb.hint_mask] if tlb.hint_mask else 0
    if tlb.tags[slot] != page:
        slot = find(tlb, page)
        if slot < 0:
            return False
        if tlb.hint_mask:
            tlb.hints[page & tlb.hint_mask] = slot
    stamp(tlb, slot)
    return True


@kernel
def take_hits(core: Core, stream: Stream) -> bool:
    """Take references until the buffer or the call's budget ends. Tell whether one that is no plain hit came first."""
    stay_apart()
    references, at, end, to_retire, to_spend = stream.references, stream.at, stream.end, core.to_retire, core.to_spend
    while at != end and to_retire > 0 and to_spend > 0:
        reference = references[at]
        kind, address = reference.kind, relocated(stream, reference.address)
        cache = core.entries[kind]
        line = shifted(address, cache.shift)
        if shifted(address + reference.size - 1, cache.shift) != line:
            break
        if core.translates and not translates(core.tlbs[kind], address):
            break
        if not hit_state(core, cache, line, kind):
            break
        count = (reference.flags >> REPEATS_SHIFT) + 1
        core.hits[kind] += count
        to_retire -= reference.instructions
        to_spend -= reference.instructions * core.instruction_ticks + count * core.hit_ticks[kind]
        at += 1
    stream.at, core.to_retire, core.to_spend = at, to_retire, to_spend
    return at != end and to_retire > 0 and to_spend > 0


@inlined
def _hits_and_notes(core: Core, reference: Reference, address: int) -> bool:
    """Serve a reference if its one or two lines are plain hits. If only the first is, serving it again does no harm."""
    kind, end = reference.kind, address + reference.size - 1
    cache = core.entries[kind]
    line, last = shifted(address, cache.shift), shifted(end, cache.shift)
    if line != last:
        if line + 1 != last or not hit_state(core, cache, line, kind):
            return False
        forget(core, address, kind)
    state = hit_state(core, cache, last, kind)
    if not state:
        return False
    _note(core, end, kind, end, end ^ -(state & (DIRTY | SHARED) != DIRTY))
    cache.splits += last - line
    core.hits[kind] += (reference.flags >> REPEATS_SHIFT) + last - line
    return True


@kernel
def take_noted_hits(core: Core, stream: Stream) -> bool:
    """Do as `take_hits`, on a core without TLBs whose hits take no time."""
    stay_apart()
    allowed = core.to_retire
    if core.instruction_ticks:
        allowed = min(allowed, (core.to_spend - 1) // core.instruction_ticks + 1)
    references, at, end, left = stream.references, stream.at, min(stream.end, stream.at + _MOST_COUNTED), allowed
    notes, shift, mask, counts = core.notes, core.note_shift, core.note_mask, 0
    while at != end and left > 0:
        reference = references[at]
        address = relocated(stream, reference.address)
        note = notes[(shifted(address, shift) & mask) * NOTES + core.columns[reference.kind]]
        differs = shifted((address ^ note) | (address + reference.size - 1 ^ note), shift)
        if (differs or reference.flags >> REPEATS_SHIFT) and not _hits_and_notes(core, reference, address):
            break
        counts += core.units[reference.kind]
        left -= reference.instructions
        at += 1
    for kind in range(MISCELLANEOUS + 1):
        core.hits[kind] += counts >> kind * COUNT_BITS & _MOST_COUNTED
    stream.at = at
    core.to_retire -= allowed - left
    core.to_spend -= (allowed - left) * core.instruction_ticks
    return at != end and left > 0
