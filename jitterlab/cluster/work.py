"""The computation in a phase, for many ranks at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.distributions import Distribution, as_distribution
from jitterlab.base.sampling import CONSTANT, Components, draw
from jitterlab.base.streams import Streams, fold
from jitterlab.noise.emitters import NEVER, Emitters, applies, draw_delay
from jitterlab.noise.timeline import Accounts, Times
from jitterlab.workloads.context import workload_key

TILE = 1024  # ranks are taken this many at a time, which stay in the first-level cache
STEPS_A_CALL = 2**21  # between calls of a kernel, Python can show progress and see Ctrl-C
TOO_LATE = NEVER >> 1  # times stop here, past the limit, rather than overflow


class WorkTable(NamedTuple):
    """Recorded work. Each rank does that of its donor, which is one of the recorded ranks."""

    lengths: Times  # by row and donor
    donors: NDArray[np.int32]
    # With `shifts`, a rank also has its own scale, and its donor's imbalance of so many steps later.
    shifts: NDArray[np.int32] = np.zeros(0, np.int32)
    scales: NDArray[np.float64] = np.zeros(0)
    imbalance: NDArray[np.float64] = np.zeros((0, 0))  # by step and donor
    steps: NDArray[np.int32] = np.zeros(0, np.int32)  # of each row


class Work(NamedTuple):
    """What each rank computes in a phase: a draw, or else a row of the `table`."""

    components: Components
    key: int
    fixed: int  # its length if that never varies, and otherwise -1
    factor: float  # on every draw, as when fewer ranks share the same problem
    table: WorkTable = WorkTable(np.zeros((0, 0), np.int64), np.zeros(0, np.int32))

    @classmethod
    def recorded(cls, table: WorkTable, factor: float = 1.0) -> "Work":
        if factor != 1:
            table = table._replace(lengths=(table.lengths * factor + 0.5).astype(np.int64))
        return cls(as_distribution("0ns").reduced.components, 0, -1, 1.0, table)

    @classmethod
    def of(cls, work: Distribution, streams: Streams, factor: float = 1.0) -> "Work":
        components = work.reduced.components
        fixed = len(components) == 1 and components["family"][0] == CONSTANT
        length = int(work.reduced.mean * factor + 0.5) if fixed else -1
        return cls(components, workload_key(streams, "work"), length, factor)


@inlined
def _look_up(table: WorkTable, row: int, first_rank: int, starts: Times, ends: Times) -> None:
    lengths, donors = table.lengths[row], table.donors[first_rank:]
    if not len(table.shifts):
        for place in range(len(ends)):
            ends[place] = min(starts[place] + lengths[np.uint32(donors[place])], TOO_LATE)
        return
    step = table.steps[row]
    for place in range(len(ends)):
        donor, other = donors[place], (step + table.shifts[first_rank + place]) % len(table.imbalance)
        factor = table.scales[first_rank + place] * table.imbalance[other, donor] / table.imbalance[step, donor]
        ends[place] = min(starts[place] + int(lengths[donor] * factor + 0.5), TOO_LATE)


@kernel
def add_phase(
    work: Work, noise: Emitters, first_rank: int, phase: int, starts: Times, ends: Times, stolen: Accounts
) -> None:
    """Set when each rank's work and delays would end without detours, and count the delays as stolen."""
    if len(work.table.donors):
        _look_up(work.table, phase, first_rank, starts, ends)
    elif work.fixed >= 0:
        for place in range(len(ends)):
            ends[place] = min(starts[place] + work.fixed, TOO_LATE)
    else:
        for place in range(len(ends)):
            time = draw(work.components, 0, len(work.components), fold(fold(work.key, first_rank + place), phase))
            time = time if work.factor == 1 else int(time * work.factor + 0.5)
            ends[place] = min(starts[place] + time, TOO_LATE)
    for position in range(len(noise.delays)):
        delay: np.record = noise.delays[position]
        for place in range(len(ends)):
            if applies(noise, delay, first_rank + place):
                time = draw_delay(noise, delay, first_rank + place, phase)
                stolen[delay.account] += time
                ends[place] = min(ends[place] + time, TOO_LATE)
