"""Cut the package's kernel, `machine.memory.kernel = "linux"`, from a recording.

python examples/systems/record.py DIR kernel
python examples/systems/linux_handlers.py DIR/kernel.parquet

Of the CPU on which the threads woke one another, it keeps every timer tick with its softirqs, and stretches of futex
calls and the scheduler that are spread evenly over the run.
"""

import sys

import numpy as np

import jitterlab as jl
from jitterlab.recordings.excerpt import save_excerpt
from jitterlab.workloads.kernel.handlers import stints_named

STRETCHES, INSTRUCTIONS = 16, 2**15  # of each

if __name__ == "__main__":
    recording, linux = jl.read(sys.argv[1]), jl.RecordedKernel(file="linux")
    stints = recording.system.stints
    is_delay = stints_named(recording.system, linux.delays)
    is_here = (stints["cpu"] == stints["cpu"][is_delay].mode()[0]).to_numpy()
    done = np.cumsum(stints["instructions"].to_numpy() * (is_delay & is_here))
    in_stretch = (done + INSTRUCTIONS // 2 - done[-1] // (2 * STRETCHES)) % (done[-1] // STRETCHES) < INSTRUCTIONS
    is_kept = is_here & (stints_named(recording.system, linux.detours) | is_delay & in_stretch)
    save_excerpt(recording, is_kept, linux.path)
