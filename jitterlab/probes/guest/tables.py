"""Turn the plugin's events, names and tallies into the tables of a system. events.h has the same layouts."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.probes.qemu.transport import CALLS, NAMES, TALLIES
from jitterlab.recordings.instructions import system
from jitterlab.recordings.instructions.system import NOBODY, OUTSIDE, System

STINT, NUMBERED, SLEPT = range(3)
APPLICATION, KERNEL_THREAD, SYSTEM_CALL, FAULT, SIGNAL, VECTOR, DEVICE, SOFTIRQ, SCHEDULER, FORKED = range(10)
IN_IMAGE, IN_PER_CPU, USER_CODE, USER_DATA, KERNEL_DATA, WRITTEN = (1 << bit for bit in range(6))
EVENT = np.dtype(
    [(name, "i4") for name in ("what", "cpu", "kind", "thread", "function", "parent", "woken_by", "unused")]
    + [(name, "i8") for name in ("number", "time", "woken_time", "position")]
)
_TALLIES = ("began", "ended", "idle", "left_out", "strays", "takes_turns")
_UNKNOWN, _IMAGE_MAP = -1, 0xFFFFFFFF80000000
_FIRST_FAULT, _SIGNAL_NUMBER = 1000, 1256  # past the numbers of calls
_SOFTIRQS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
# Calls whose handlers have another name than they do.
_CALLS = {
    4: "stat", 5: "fstat", 6: "lstat", 40: "sendfile", 63: "uname", 166: "umount2", 27244: "marker",
    _UNKNOWN: "unknown call",
}  # fmt: skip
_VECTORS = {"apic_timer_interrupt": "timer", "reschedule_ipi": "reschedule"}


class Type(NamedTuple):
    """A row of `types`."""

    name: str
    category: str
    number: int
    is_asynchronous: bool = False
    is_timer: bool = False


class Observed:
    """What the plugin has left in the collector's hands."""

    def __init__(self, kept: Mapping[int, bytearray]) -> None:
        self.events = np.frombuffer(kept[CALLS], EVENT)
        counts = np.frombuffer(kept[TALLIES], np.int64, len(_TALLIES))
        self.tallies: dict[str, int] = dict(zip(_TALLIES, counts.tolist(), strict=True))
        self.uses = np.frombuffer(kept[TALLIES], np.uint8, offset=counts.nbytes)
        self.names = defaultdict[str, dict[int, str]](dict)
        for record in kept[NAMES].split(b"\0")[:-1]:
            what, number, text = record.decode(errors="replace").split(" ", 2)
            self.names[what][int(number)] = text

    def clock(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return nanoseconds since the recording began, for counts of instructions."""
        sleeps = self.events[self.events["what"] == SLEPT]
        slept = np.concatenate([[0], np.cumsum(sleeps["number"])])[np.searchsorted(sleeps["time"], times, "right")]
        return np.where(times < self.tallies["began"], 0, times - self.tallies["began"] + slept)

    @property
    def span_ns(self) -> int:
        """How long the region lasted on the guest's clock."""
        return max(int(self.clock(np.array([self.tallies["ended"]]))[0]), 1)

    def system(self, counts: Mapping[int, int], handlers: Mapping[str, str], checksum: Callable[[str], int]) -> System:
        """Return the tables, for the `counts` of instructions that were stored. `checksum` is of a guest's file."""
        stints = _stints(self.events, counts)
        stints["start_ns"] = self.clock(stints["time"].to_numpy())
        stints["woken_ns"] = np.where(stints["woken_by"] == NOBODY, 0, self.clock(stints["woken_time"].to_numpy()))
        # A kernel thread's type follows from its name.
        numbers = stints["number"].where(stints["kind"] != KERNEL_THREAD, stints["thread"])
        keys, which = np.unique(numbers.to_numpy() * 16 + stints["kind"].to_numpy(), return_inverse=True)
        found = [self._type_of(key % 16, key // 16, handlers, checksum) for key in keys.tolist()]
        types = {each: row for row, each in enumerate(dict.fromkeys(sorted(found, key=lambda each: each[1:3])))}
        stints["type"] = np.array([types[each] for each in found])[which]

        used = np.unique(stints["thread"][stints["thread"] >= 0])
        stints["thread"] = np.where(stints["thread"] < 0, NOBODY, np.searchsorted(used, stints["thread"]))
        rows = [self.names["thread"][thread].split(" ", 2) for thread in used.tolist()]
        threads = pd.DataFrame(rows, columns=["process", "is_kernel", "name"])
        threads = threads.assign(process=pd.factorize(threads["process"])[0], is_kernel=threads["is_kernel"] == "1")
        return System(stints, pd.DataFrame([*types]), threads, pages_of(self.uses)).tidy()

    def _type_of(self, kind: int, number: int, handlers: Mapping[str, str], checksum: Callable[[str], int]) -> Type:
        names = self.names
        if kind == APPLICATION:
            path = names["program"].get(number, "unknown")
            return Type(os.path.basename(path), "application", checksum(path))
        if kind == KERNEL_THREAD:
            name = without_numbers(names["thread"][number].split(" ", 2)[2])
            return Type(name, "bottom half", zlib.crc32(name.encode()))
        if kind == SYSTEM_CALL:
            name = _CALLS.get(number) or handlers.get(names["call"].get(number, ""), "ni_syscall")
            return Type(f"call {number}" if name == "ni_syscall" else name, "system call", number)
        if kind == SIGNAL:
            return Type("signal", "system call", _SIGNAL_NUMBER)
        if kind == DEVICE:
            return Type(
                names["device"][number], "interrupt", number, True, names["device"][number] in ("timer", "hpet")
            )
        if kind == SOFTIRQ and number == _UNKNOWN:  # the recording ended before its first action
            return Type("softirq", "bottom half", 0, True)
        if kind == SOFTIRQ:
            return Type(_SOFTIRQS[number], "bottom half", int(names["softirq"][number]) - _IMAGE_MAP, True)
        if kind in (SCHEDULER, FORKED):
            return Type("schedule", system.SCHEDULER, 0)
        name = handlers.get(names["vector"][number], f"vector {number}")
        name = _VECTORS.get(name, name.replace("_", " "))
        if kind == FAULT:
            return Type(name, "system call", _FIRST_FAULT + number)
        return Type(name, "interrupt", number, True, name == "timer")


def without_numbers(name: str) -> str:
    """Return "kworker" for "kworker/u4:1", "jbd2" for "jbd2/sda-8" and "kswapd" for "kswapd0"."""
    return name.split("/")[0] if "/" in name else re.sub(r"(?<=[a-z])[-_]?\d+$", "", name)


def _stints(events: NDArray[Any], counts: Mapping[int, int]) -> pd.DataFrame:
    """Leave out those whose words were not stored, as when a signal ended the guest, and number functions by row."""
    stints = pd.DataFrame(events[events["what"] == STINT])
    stored = stints["cpu"].map(lambda cpu: counts.get(cpu, 0))
    ends = np.minimum(stints.groupby("cpu")["position"].shift(-1, fill_value=2**62), stored)
    stints["instructions"] = ends - stints["position"]
    is_kept = (stints["instructions"] > 0).to_numpy()
    rows, woken_by = np.where(is_kept, np.cumsum(is_kept) - 1, OUTSIDE), stints["woken_by"].to_numpy()
    stints["woken_by"] = np.where(woken_by < 0, woken_by, rows[np.maximum(woken_by, 0)])
    stints = stints[is_kept].reset_index(drop=True)

    # One more than there are, which NOBODY finds.
    numbers, first_rows = np.full((2, max(events["function"].max(), events["parent"].max()) + 2), NOBODY)
    late, functions = events[events["what"] == NUMBERED], stints["function"].to_numpy()
    numbers[late["function"]] = late["number"]
    stints["number"] = stints["number"].where(stints["number"] != _UNKNOWN, numbers[functions])
    found, firsts = np.unique(functions, return_index=True)
    first_rows[found] = firsts
    return stints.assign(function=first_rows[functions], parent=first_rows[stints["parent"].to_numpy()])


def pages_of(uses: NDArray[np.uint8]) -> pd.DataFrame:
    """Return the pages that copies of a recording have in common, from how each frame was used."""
    is_constant = uses & (KERNEL_DATA | USER_DATA | WRITTEN) == KERNEL_DATA
    is_used = uses & (IN_IMAGE | USER_CODE | USER_DATA | KERNEL_DATA) > 0
    spaces = np.select(
        [~is_used, uses & IN_PER_CPU > 0, uses & IN_IMAGE > 0, (uses & USER_CODE > 0) | is_constant],
        [system.OWN, system.PER_CPU, system.KERNEL, system.PROGRAM],
        system.OWN,
    )
    frames = np.flatnonzero(spaces != system.OWN)
    return pd.DataFrame({"frame": frames, "space": spaces[frames]})
