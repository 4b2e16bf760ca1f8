"""The kernel that turns a profile's regions into references. `synthetic.py` prepares them."""

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.streams import fold, uniform
from jitterlab.workloads.references import REPEATS_SHIFT, WRITE

ONE = 2**32  # probabilities, and instructions a reference, are multiples of its inverse
# One draw of 64 bits serves all of a reference's choices, each through the top bits of its product with an odd number.
_FOR_BLOCK, _FOR_REPEAT, _FOR_WRITE = 0x5851F42D4C957F2D, 0x27BB2EE687B0B0FD, 0x2545F4914F6CDD1D

# What all streams of a profile share. `keep` and `picks` are a row of Walker's alias table, which picks the region.
_WHOLE = (
    "keep name is_shared kind flags size blocks block_bytes burst stride "
    "follows again writes instructions is_skewed "
    "step "  # in blocks, to the following one
    "grain_mask per_stride"  # reads within a grain are one record; ONE / stride, rounded up, or 0 for a record each
)
REGION = np.dtype(
    [*((name, np.int64) for name in _WHOLE.split()), ("skew", np.float64), ("picks", np.int64, 2)], align=True
)
PLACE = np.dtype([("base", np.int64), ("block", np.int64)], align=True)  # a stream's own, in each region
CURSOR = np.dtype([(name, np.int64) for name in ("key", "draws", "region", "address", "left", "part")], align=True)


@inlined
def base_address(key: int, alignment: int) -> int:
    """Return where the pages of a key begin. Among 2^63 bytes, those of two keys do not meet in practice."""
    return fold(key, 0) & (2**63 - 1) & -alignment


@kernel
def begin(
    cursor: np.record, regions: NDArray[np.void], places: NDArray[np.void], keys: tuple[int, int, int], alignment: int
) -> None:
    """Place a stream's regions, by the keys of shared pages, of its thread's pages, and of its own draws."""
    shared, private, cursor.key = keys
    for number in range(len(regions)):
        region = regions[number]
        places[number].base = base_address(fold(shared if region.is_shared else private, region.name), alignment)
        places[number].block = int(uniform(fold(cursor.key, -2 - number)) * region.blocks)


@inlined
def _power(base: float, exponent: float) -> float:
    """Spare the usual exponents the library's function, which takes longer than all the rest of a reference."""
    if exponent == 2 or exponent == 3:
        return base * base * (base if exponent == 3 else 1.0)
    return base**exponent  # type: ignore[no-any-return]


@inlined
def _chance(bits: int, multiplier: int, threshold: int) -> int:
    """Return all ones with the probability `threshold` / ONE, and else 0. A branch on it would be mispredicted."""
    return (((bits * multiplier >> 32) & (ONE - 1)) - threshold) >> 63


@inlined
def _visit(region: np.record, place: np.record, bits: int) -> int:
    """Move to the next block of a region, and return its address."""
    anywhere = ((bits * _FOR_BLOCK >> 12) & (2**52 - 1)) * 2.0**-52
    block = np.int64(anywhere * region.blocks)
    if region.is_skewed:
        rank = np.int64(_power(anywhere, region.skew) * region.blocks)
        block = np.int64(np.uint64(rank * region.step) % np.uint64(region.blocks))
    following = place.block + region.step - region.blocks
    following += region.blocks & (following >> 63)
    place.block = block = block ^ ((block ^ following) & _chance(bits, ONE, region.follows))
    return place.base + block * region.block_bytes  # type: ignore[no-any-return]


@kernel
def fill(cursor: np.record, regions: NDArray[np.void], places: NDArray[np.void], block: NDArray[np.void]) -> None:
    """Fill a block with the stream's next references. Reads of one line in a row are one record, if it has a grain."""
    key, draws, address, left, part = cursor.key, cursor.draws, cursor.address, cursor.left, cursor.part
    number = np.uint64(cursor.region)
    region = regions[number]
    for reference in block:
        draws += 1
        bits = fold(key, draws)
        if not left:
            if region.again and address and _chance(bits, _FOR_REPEAT, region.again):
                address -= region.block_bytes
            else:
                choice = ((bits >> 32) & (ONE - 1)) * len(regions)
                row = regions[np.uint64(choice >> 32)]
                number = np.uint64(row.picks[np.uint64(choice & (ONE - 1) >= row.keep)])
                region = regions[number]
                address = _visit(region, places[number], bits)
            left = region.burst
        count = min(left, ((~address & region.grain_mask) * region.per_stride >> 32) + 1)
        part += count * region.instructions
        reference.address, reference.size, reference.instructions = address, region.size, part >> 32
        reference.kind = region.kind + (WRITE & _chance(bits, _FOR_WRITE, region.writes))
        reference.flags = region.flags | (count - 1) << REPEATS_SHIFT
        address, left, part = address + count * region.stride, left - count, part & (ONE - 1)
    cursor.draws, cursor.region, cursor.address, cursor.left, cursor.part = draws, number, address, left, part
