"""The computation in a phase, for many ranks at once."""

from typing import NamedTuple

import numpy as np

from jitterlab.base.compiled import kernel
from jitterlab.base.distributions import Distribution
from jitterlab.base.sampling import CONSTANT, Components, draw
from jitterlab.base.streams import Streams, fold
from jitterlab.noise.emitters import NEVER, Emitters, applies, draw_delay
from jitterlab.noise.timeline import Accounts, Times
from jitterlab.workloads.context import workload_key

TILE = 1024  # ranks are taken this many at a time, which stay in the first-level cache
STEPS_A_CALL = 2**21  # between calls of a kernel, Python can show progress and see Ctrl-C
TOO_LATE = NEVER >> 1  # times stop here, past the limit, rather than overflow


class Work(NamedTuple):
    """What each rank computes in a phase."""

    components: Components
    key: int
    fixed: int  # its length if that never varies, and otherwise -1
    factor: float  # on every draw, as when fewer ranks share the same problem

    @classmethod
    def of(cls, work: Distribution, streams: Streams, factor: float = 1.0) -> "Work":
        components = work.reduced.components
        fixed = len(components) == 1 and components["family"][0] == CONSTANT
        length = int(work.reduced.mean * factor + 0.5) if fixed else -1
        return cls(components, workload_key(streams, "work"), length, factor)


@kernel
def add_phase(
    work: Work, noise: Emitters, first_rank: int, phase: int, starts: Times, ends: Times, stolen: Accounts
) -> None:
    """Set when each rank's work and delays would end without detours, and count the delays as stolen."""
    fixed = max(work.fixed, 0)
    for place in range(len(ends)):
        ends[place] = min(starts[place] + fixed, TOO_LATE)
    if work.fixed < 0:
        for place in range(len(ends)):
            time = draw(work.components, 0, len(work.components), fold(fold(work.key, first_rank + place), phase))
            ends[place] = min(ends[place] + (time if work.factor == 1 else int(time * work.factor + 0.5)), TOO_LATE)
    for position in range(len(noise.delays)):
        delay: np.record = noise.delays[position]
        for place in range(len(ends)):
            if applies(noise, delay, first_rank + place):
                time = draw_delay(noise, delay, first_rank + place, phase)
                stolen[delay.account] += time
                ends[place] = min(ends[place] + time, TOO_LATE)
