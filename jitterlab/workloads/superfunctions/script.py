"""What each stint of a recorded system waits for, and what it sets off.

Only the guest's dependencies are kept. A wake-up follows the stint that made it, and a bottom half the one that it
came from. What came from outside, such as a device's interrupt or a left-out client's request, is tied to no thread.
It is due once the threads together have got as far as they had, and then after as long as the guest had waited.
"""

from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import NOBODY, OUTSIDE, SCHEDULER, System

Integers = NDArray[np.int64]


class Arrival(NamedTuple):
    """Something from outside, which begins at the stint `row`. It was recorded as due before the stint `due`."""

    progress: int  # the threads' instructions before it
    delay_ns: int
    row: int
    due: int


def _still_to_run(system: System, start: Integers, busy_until: Integers, due: Integers) -> Integers:
    """Return the instructions that the threads on other CPUs had left of their stints, as each of these rows began."""
    lulls = np.flatnonzero(np.append(start[1:] >= busy_until[:-1], True))  # the rows after which no CPU ran
    own, left = system.stints["instructions"].to_numpy() * system.is_own, np.zeros(len(due))
    for rows in map(np.asarray, system.stints.groupby("cpu").indices.values()):
        ends = busy_until[lulls[np.searchsorted(lulls, rows)]]
        ends[:-1] = np.minimum(ends[:-1], start[rows[1:]])
        at = np.searchsorted(rows, due) - 1
        share = (ends[at] - start[due]) / (ends[at] - start[rows[at]]).clip(1)
        left += np.where(at < 0, 0, own[rows[at]] * share.clip(0))
    return left.astype(np.int64)


class Script:
    """Stints are known by their rows, which index the lists. The scheduler's are left out, for the simulated one's.

    To set off a row is to wake the thread that waits before it, or to raise the handler that begins with it.
    """

    def __init__(self, system: System) -> None:
        stints, is_own = system.stints, system.is_own
        kind, function, parent, woken_by, instructions = (
            stints[name].to_numpy() for name in ("type", "function", "parent", "woken_by", "instructions")
        )
        category = system.types["category"].to_numpy()[kind]
        is_handler = ~is_own & (category != SCHEDULER)
        self.types: list[int] = kind.tolist()
        self.functions: list[int] = function.tolist()
        self.parents: list[int] = parent.tolist()
        self.progress: Integers = np.append(0, np.cumsum(instructions * is_own))  # before each, and in all

        by_thread = stints[is_own].groupby("thread")
        busiest_first = by_thread["instructions"].sum().sort_values(ascending=False, kind="stable").index
        self.threads: dict[int, list[int]] = {each: by_thread.groups[each].tolist() for each in busiest_first}
        is_call = is_own & (category == "system call")
        self.ends: list[bool] = (is_call & ~stints["function"].duplicated(keep="last")).tolist()

        self.handlers: dict[int, list[int]] = {}  # by their first rows
        self.follows: defaultdict[int, list[int]] = defaultdict(list)  # the rows that each sets off
        self._began = np.arange(len(stints))  # the row with which each is started or skipped
        unasked = self._link_handlers(is_own, is_handler, category == "bottom half")

        is_woken = is_own & (woken_by != NOBODY)
        is_inside = is_woken & (woken_by != OUTSIDE) & (is_own | is_handler)[woken_by.clip(0)]
        for row in np.flatnonzero(is_inside).tolist():
            self.follows[int(woken_by[row])].append(row)
        # Each lap begins anew, or a thread that shows up once would run again and again.
        firsts = [rows[0] for rows in self.threads.values() if not is_woken[rows[0]]]
        is_woken[firsts] = True
        self.waits: list[bool] = is_woken.tolist()
        outside = np.setdiff1d(np.flatnonzero(is_woken & ~is_inside), firsts)
        self.arrivals = sorted([Arrival(0, 0, row, 0) for row in firsts] + self._timed(system, unasked, outside))

    def _link_handlers(self, *flags: NDArray[np.bool_]) -> Integers:
        """Group the handlers' rows, and return the first rows of those that no stint sets off."""
        is_own, is_handler, is_bottom_half = (each.tolist() for each in flags)
        latest: dict[int, int] = {}  # by function
        unasked = []
        for row, function in enumerate(self.functions):
            if is_handler[row]:
                if is_handler[before := latest.get(function, row)] and before != row:
                    self._began[row] = first = int(self._began[before])
                    self.handlers[first].append(row)
                else:
                    self.handlers[row] = [row]
                    if is_bottom_half[row] and self.parents[row] in latest:
                        self.follows[latest[self.parents[row]]].append(row)
                    else:
                        unasked.append(row)
            if is_handler[row] or is_own[row]:
                latest[function] = row
        return np.array(unasked, np.int64)

    def _timed(self, system: System, handlers: Integers, woken: Integers) -> list[Arrival]:
        start = np.maximum.accumulate(system.stints["start_ns"].to_numpy())
        lengths = system.stints["instructions"].to_numpy()
        done = np.cumsum(lengths)  # at one a nanosecond, which the CPUs share
        busy_until = done + np.maximum.accumulate(start - done + lengths)
        waited = np.append(0, np.cumsum((start[1:] - busy_until[:-1]).clip(0)))
        times = np.append(start[handlers], system.stints["woken_ns"].to_numpy()[woken])
        due = np.append(handlers, np.minimum(np.searchsorted(start, times[len(handlers) :]), woken))
        last_own = (np.searchsorted(self.progress, self.progress[due]) - 1).clip(0)
        delays = (waited[due] - waited[last_own] - (start[due] - times).clip(0)).clip(0)
        progress = self.progress[due] - _still_to_run(system, start, busy_until, due)
        columns = progress, delays, np.append(handlers, woken), due
        return list(map(Arrival, *(column.tolist() for column in columns)))

    def place_at(self, share: float) -> tuple[int, int]:
        """Return the threads' stint that is this far through their instructions, and how many of its own are before."""
        point = int(share * self.progress[-1])
        row = int(np.searchsorted(self.progress, point, "right")) - 1
        return row, point - int(self.progress[row])

    def under_way(self, start: int) -> list[int]:
        """Return the rows from `start` on that what came before has set off."""
        causes, rows = self._edges
        return rows[(causes < start) & (start <= rows)].tolist()  # type: ignore[no-any-return]

    @cached_property
    def _edges(self) -> Integers:
        pairs = [(self._began[cause], row) for cause, rows in self.follows.items() for row in rows]
        return np.array([*pairs, *((each.due, each.row) for each in self.arrivals)], np.int64).T


@lru_cache(maxsize=16)
def script_of(trace: InstructionTrace) -> Script:
    """Return a recording's script, which all of its copies and runs share."""
    assert trace.system is not None
    return Script(trace.system)
