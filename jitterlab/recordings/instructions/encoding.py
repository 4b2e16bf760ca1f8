"""How a thread's instructions are written down: its `code` once, and 32-bit words for what it did with that.

The code has a row for each instruction of each block, which is a run of instructions that is entered only at its
start. Blocks are numbered from 0 without gaps, and their rows are in order. No machine code is kept.

    block << 1                                          the thread runs through a block
    delta << 14 | place << 5 | log2(size) << 2 | is_write << 1 | 1
                                                        the instruction at that `place` in it reads or writes memory

`delta` is signed, from the last address in the thread's slot for the instruction, which is its row modulo SLOTS.
Slots begin at 0. A `delta` of FAR is followed by the low and the high word of the address. A chunk of words ends with
a whole block.
"""

import numpy as np
import pandas as pd

SLOTS = 2**14
DELTA_SHIFT, PLACE_SHIFT, SIZE_SHIFT = 14, 5, 2
FAR = -(2**17)
LONGEST_BLOCK = 512

# What an instruction does, besides reading and writing memory.
OPERATIONS = (
    "integer", "move", "multiply", "divide", "float-add", "float-multiply", "float-divide", "vector", "atomic",
    "branch", "jump", "indirect", "return",
)  # fmt: skip

# The last three are sets of registers, with a bit for each of the first REGISTERS. Those that only form an address
# are not in `reads`.
REGISTERS = 62
CODE = {
    "block": np.uint32,
    "address": np.uint64,
    "size": np.uint8,
    "operation": np.uint8,  # a position in OPERATIONS
    "reads": np.uint64,
    "addresses_by": np.uint64,
    "writes": np.uint64,
}


def require_sound_code(code: pd.DataFrame) -> None:
    """Kernels check no index."""
    blocks = code["block"].to_numpy(np.int64)
    is_numbered = len(blocks) > 0 and blocks[0] == 0 and np.isin(np.diff(blocks), (0, 1)).all()
    if not is_numbered or np.bincount(blocks).max() > LONGEST_BLOCK:
        raise ValueError("its blocks are out of order")
    if code["operation"].max() >= len(OPERATIONS) or not code["size"].all():
        raise ValueError("it has an impossible instruction")
