"""The one interface of detailed and analytic memory.

Both are built as `Kind(config, cores, frequency_hz, key, smt)`, where `key` seeds what is random in them, and `smt`
cores are one core's hardware threads. An owner is a number: `KERNEL` for the code of detours and delays, and a task's
number plus one for a task. Every count is cumulative, and already scaled up by the config's `sample`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jitterlab.engine.memory import Caches
from jitterlab.parts.memory.kernel_code import KernelCode
from jitterlab.workloads.trace import Trace

KERNEL = 0
USER, PRIVILEGED = range(2)


class TaskCounts(NamedTuple):
    """What a monitor can read of one task."""

    instructions: float
    misses: float  # demand misses in the last level


class CoreCounts(NamedTuple):
    """What a core's performance counters hold. Detours and delays are not in the first three."""

    instructions: float
    misses: float  # demand misses in the last level
    fixed_stall_ns: float  # the part of its stalls that does not shrink as the core speeds up
    evicted_lines: float  # users' lines that the kernel's references pushed out of the last private level


class CacheMisses(NamedTuple):
    """The demand misses of one cache in one batch of a core's references, which is up to a quantum ahead of the clock.

    Each has its time, the physical address of its line, and its kind: 0 for a read, 1 a write and 2 a fetch.
    """

    cache: str
    core: int
    task: str | None  # None in a detour or a delay
    time_ns: NDArray[np.int64]
    address: NDArray[np.uint64]
    kind: NDArray[np.uint8]


@dataclass(frozen=True)
class CacheStats:
    """A copy of all counters. A level is a name in the config, summed over its instances. NaN is unknown."""

    levels: list[str]  # caches, then the OS cache, then TLBs
    instructions: NDArray[np.float64]  # by owner and privilege
    accesses: NDArray[np.float64]  # by owner, privilege and level: on demand, so without write-backs from above
    misses: NDArray[np.float64]  # likewise
    writebacks: NDArray[np.float64]  # by owner of the line, and level
    occupancy: NDArray[np.float64]  # bytes now, by owner and level
    evictions: NDArray[np.float64]  # by level, evicting owner and the victim's owner
    totals: dict[str, float] = field(default_factory=dict)  # such as transfers, invalidations and prefetches


class MemorySystem(Caches, Protocol):
    """All the caches of one run."""

    warnings: list[str]

    def open(self, owner: int, key: int, references: KernelCode | Trace, privileged: bool) -> object:
        """Start a stream, whose draws and private pages follow from `key`, the same for all of a thread's streams.

        A profile comes without phases: each phase is a stream of its own.
        """

    def task_counts(self, owner: int) -> TaskCounts:
        """Return a task's counters, over both privilege levels."""

    def core_counts(self, core: int) -> CoreCounts:
        """Return a core's counters."""

    def occupancy(self, owner: int, core: int) -> float:
        """Return the bytes that an owner has in the last-level cache of a core."""

    def stats(self) -> CacheStats:
        """Return all counters, for owners up to the highest that has opened a stream."""
