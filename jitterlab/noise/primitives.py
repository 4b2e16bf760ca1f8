"""The closed set of things that a noise source reduces to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.distributions import Reduced
from jitterlab.recordings.sync.kinds import SYNC_KINDS

RECORDED_KINDS = (*SYNC_KINDS, "preemption")  # a recorded thread may also have been kept off its core


class Ticks(NamedTuple):
    """One detour every period. Without an offset, each core's phase is random."""

    period: int
    offset: int | None
    sizes: Reduced


class Arrivals(NamedTuple):
    """Poisson arrivals."""

    rate_hz: float
    sizes: Reduced


class Delay(NamedTuple):
    """One draw for each thread in each phase."""

    sizes: Reduced


class CallDelay(NamedTuple):
    """One draw for each synchronisation call of a kind that enters the kernel. Without sizes, the program has them."""

    kind: int
    sizes: Reduced | None


class Track(NamedTuple):
    """Recorded detours in order of start. `parts` holds positions in the primitive's names.

    With n names, the part n + i is unattributed time on the way into or out of source i, and goes when that does.
    """

    starts: NDArray[np.int64]
    durations: NDArray[np.int64]
    parts: NDArray[np.int64]


class Node(NamedTuple):
    """One recording: a track for each CPU, and the positions of those that a node has only once."""

    span: int
    tracks: list[Track]
    housekeeping: tuple[int, ...] = ()
    cpus: tuple[int, ...] = ()  # their numbers


class Traces(NamedTuple):
    """Recordings that wrap around. Each simulated node replays one."""

    nodes: list[Node]
    names: list[str | None]
    offsets: NDArray[np.int64] | None = None  # where each core is at time zero, if not at random
    node_wide: bool = False  # all cores of a node are at one place, so that they stall together
    is_sample: bool = False  # of a machine's noise, and so subject to sampling error


class Clusters(NamedTuple):
    """Poisson arrivals of clusters. `track` holds them one after another, each with starts from 0."""

    rate_hz: float
    track: Track
    firsts: NDArray[np.int64]  # where each begins in `track`
    names: list[str | None]
    places: NDArray[np.float64] | None = None  # if they are a sample: how far into its recording each began, below 1


Primitive = Ticks | Arrivals | Delay | CallDelay | Traces | Clusters
