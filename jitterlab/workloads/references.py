"""Memory references, in the blocks that traces and synthetic streams fill and the caches read."""

import numpy as np

# The first six are Dinero's labels. A miscellaneous reference is a read that triggers no prefetch.
READ, WRITE, FETCH, MISCELLANEOUS, COPY_BACK, INVALIDATE = range(6)
PAUSE = 6  # no reference, but instructions that make none

# Flags: the page is shared with the kernel, and above that how often the reference is repeated in its line.
WITH_KERNEL, REPEATS_SHIFT, MOST_REPEATS = 1, 1, 127

SPACE_SHIFT = 62  # above it, the address of a recorded system says who has its page in common

REFERENCE = np.dtype(
    [
        ("address", np.uint64),
        ("size", np.uint32),  # bytes
        ("instructions", np.uint16),  # that begin with this reference: in a trace, 1 for a fetch and else 0
        ("kind", np.uint8),
        ("flags", np.uint8),
    ]
)
