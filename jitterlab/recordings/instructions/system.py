"""What a recording of a whole system says of its instructions: whose they are, and who woke whom.

Each guest CPU has one stream of words, whose addresses are physical. The `stints` cut the streams up, between blocks
and without a gap, and are in the order in which they began. A stint is a stretch of one SuperFunction.

    cpu, instructions     the next so many of that CPU's stream
    type                  a row of `types`
    thread                a row of `threads`: the one that had the CPU, or NOBODY if it was idle or ran a left-out one
    function              a number for its SuperFunction, which has several stints if it calls, waits or is interrupted
    parent                that of the one it was called from, followed or interrupted, or NOBODY
    start_ns              on the guest's clock
    woken_by, woken_ns    for a thread's first own stint after it blocked or was made: the earlier stint that woke it,
                          or OUTSIDE if that is not recorded, and when. Any other stint has NOBODY and 0.

A thread's own stints are those whose type is not `asynchronous` and not the scheduler's. A kernel thread's own code is
a bottom half, and a fault is a system call.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

NOBODY, OUTSIDE = -1, -2
PAGE_SHIFT, ADDRESS_BITS = 12, 40
_LARGEST = 2**56
_SLOWEST_PACE = 2**10  # nanoseconds an instruction, which is QEMU's
SCHEDULER = "scheduler"
CATEGORIES = ("system call", "interrupt", "bottom half", "application", SCHEDULER)

# Who has a page in common, when copies of the recording run together. One that is not listed is a copy's own.
SPACES = OWN, PROGRAM, KERNEL, PER_CPU = range(4)

COLUMNS: dict[str, dict[str, type]] = {
    "stints": dict.fromkeys(
        ("cpu", "instructions", "type", "thread", "function", "parent", "start_ns", "woken_by", "woken_ns"), np.int64
    ),
    # `number` is a call's or an interrupt's, a bottom half's address, or a checksum of an application's code.
    "types": {"name": str, "category": str, "number": np.int64, "is_asynchronous": bool, "is_timer": bool},
    "threads": {"name": str, "process": np.int64, "is_kernel": bool},
    "pages": {"frame": np.int64, "space": np.int64},
}


class System(NamedTuple):
    """The tables, whose columns are in COLUMNS."""

    stints: pd.DataFrame
    types: pd.DataFrame
    threads: pd.DataFrame
    pages: pd.DataFrame

    def tidy(self) -> "System":
        """Return it with just those columns, in their types."""
        tables = zip(self, COLUMNS.values(), strict=True)
        return System(*(table[[*kinds]].astype(kinds).reset_index(drop=True) for table, kinds in tables))

    @property
    def is_own(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """By stint, whether it is its thread's own."""
        own = ~self.types["is_asynchronous"].to_numpy() & (self.types["category"] != SCHEDULER).to_numpy()
        return np.asarray(own[self.stints["type"].to_numpy()])

    @property
    def durations_ns(self) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
        """By stint, how long its instructions took at the guest's usual pace, but not past its CPU's next stint."""
        starts, counts = self.stints["start_ns"], self.stints["instructions"]
        gaps = (starts.groupby(self.stints["cpu"]).shift(-1) - starts).clip(lower=0)
        pace = min((gaps / counts).median(), _SLOWEST_PACE) if gaps.notna().any() else 1
        return np.asarray(np.fmin(gaps, pace * counts).round(), np.int64)

    @property
    def end_ns(self) -> int:
        """When its last stint is over."""
        return max(int((self.stints["start_ns"] + self.durations_ns).max()), 1)


def require_sound_system(system: System, chunks: pd.DataFrame, code: pd.DataFrame) -> None:
    """A replay follows each of these numbers."""
    stints, types, threads, pages = system
    if stints.empty or (stints["instructions"] < 1).any():
        raise ValueError("it has a stint without instructions")
    is_small = (stints.max() < _LARGEST).all() and (stints.min() > -_LARGEST).all()
    if not is_small or stints[["start_ns", "function"]].min().min() < 0 or stints["parent"].min() < NOBODY:
        raise ValueError("it has a stint with an impossible number")
    if types["name"].isna().any() or threads["name"].isna().any():
        raise ValueError("it has a type or a thread without a name")
    if code["address"].max() >= 2**ADDRESS_BITS:
        raise ValueError("it has code at an impossible address")
    recorded = chunks.groupby("thread")["instructions"].sum()
    if stints.groupby("cpu")["instructions"].sum().to_dict() != recorded[recorded > 0].to_dict():
        raise ValueError("its stints do not add up to its instructions")
    if not (stints["type"].between(0, len(types) - 1).all() and types["category"].isin(CATEGORIES).all()):
        raise ValueError("it has a stint of no known type")
    if not stints["thread"].between(np.where(system.is_own, 0, NOBODY), len(threads) - 1).all():
        raise ValueError("it has a stint of no known thread")
    if not stints["woken_by"].between(OUTSIDE, np.arange(len(stints)) - 1).all():
        raise ValueError("it has a thread that is woken after it runs")
    if not (
        pages["space"].isin(SPACES).all() and pages["frame"].between(0, 2 ** (ADDRESS_BITS - PAGE_SHIFT) - 1).all()
    ):
        raise ValueError("it has an impossible page")
