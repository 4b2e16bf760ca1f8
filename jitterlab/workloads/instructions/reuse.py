"""The 16 bits that a clone keeps in place of a reference's line: where in the stacks that line was.

    depth        6 bits   in the thread's stack, or in that of the `donor` that took it last
    source       2        OWN, FOREIGN or COLD
    WAS_SHARED   1        several threads held it
    narrow       2        in how many of three two-way caches it missed
    NEW_HALF     1        the first use of its 32 bytes since the line last missed
    outcome      2        of a fetch: whether the branch before it was taken, and mispredicted
    copies       4        of a write, in its place: how many copies in other threads it invalidated, up to MANY

A depth is exact below EXACT, and then has four codes an octave.
"""

from jitterlab.base.compiled import inlined
from jitterlab.base.intrinsics import highest_bit
from jitterlab.workloads.instructions.stacks import HALVES_SHIFT

DEPTH, EXACT = 63, 16
OWN, FOREIGN, COLD, SOURCE = 0, 1 << 6, 2 << 6, 3 << 6
WAS_SHARED, NARROW_SHIFT, NEW_HALF, OUTCOME_SHIFT = 1 << 8, 9, 1 << 11, 12
COPIES_SHIFT, MANY = 12, 15
FAR = 8  # the depth from which a line misses in a usual first level, and its page is kept
HALF = 32  # bytes: the shortest line that a clone is made for


@inlined
def octave_of(depth: int) -> int:
    """Return the number of a depth's highest bit, or 0."""
    return int(highest_bit(depth | 1))


@inlined
def code_of(depth: int) -> int:
    """Return a depth's code."""
    return depth if depth < EXACT else 4 * octave_of(depth) + (depth >> octave_of(depth) - 2 & 3)


@inlined
def depths_of(code: int) -> tuple[int, int]:
    """Return the least depth that has a code, and the least that has the next."""
    if code < EXACT:
        return code, code + 1
    octaves = (code >> 2) - 2
    return (4 | code & 3) << octaves, ((4 | code & 3) + 1) << octaves


@inlined
def halves_of(offset: int, size: int) -> int:
    """Return the flags of the halves of its first line that a reference uses."""
    offset &= 2 * HALF - 1
    return ((offset < HALF) | (offset + size > HALF) << 1) << HALVES_SHIFT
