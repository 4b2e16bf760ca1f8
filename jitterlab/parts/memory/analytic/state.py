"""The records of a run's streams and cores."""

import numpy as np

from jitterlab.parts.memory.analytic.curves import MOST_PHASES, SEGMENTS

STREAM = np.dtype(
    [
        ("owner", np.int64),
        ("holder", np.int64),
        ("program", np.int64),
        ("privilege", np.int64),
        ("core", np.int64),  # of its last slice
        ("work_ns", np.float64),  # an instruction
        ("exposed", np.float64),  # the share of a data stall that is not overlapped
        ("memory_ns", np.float64),
        ("stall_ns", np.float64),  # an instruction, in its last slice
        ("phase_stall_ns", np.float64, MOST_PHASES),
        ("stretches", np.int64),  # of the lap of a trace with phases, whose curves follow the program's
        ("labels", np.int64, SEGMENTS),
        ("ends", np.float64, SEGMENTS),
        ("shares", np.float64, MOST_PHASES),
        ("turn_ns", np.float64),  # its last time on a core, if that was cut short
        ("instructions", np.float64),
    ],
    align=True,
)

CORE = np.dtype(
    [
        ("going_on", np.int64),  # the holder whose last slice here ended with work to do
        ("stream", np.int64),  # of its last slice for a task
        ("was_cut", np.bool_),  # that slice left work to do
        ("switched", np.float64),
        ("began", np.float64),
        ("lasted", np.float64),
        ("stretch", np.float64),  # by the bus, of which memory hears only by when it is next asked
        ("instructions", np.float64),
        ("misses", np.float64),
        ("fixed_stall_ns", np.float64),
        ("last_fixed_ns", np.float64),  # of its last slice, which may be the kernel's
        ("evicted_lines", np.float64),
        ("owed_ns", np.float64),  # parts of a nanosecond and of a transfer, carried to the next slice
        ("owed_transfers", np.float64),
        ("owed_bytes", np.float64),
    ],
    align=True,
)
