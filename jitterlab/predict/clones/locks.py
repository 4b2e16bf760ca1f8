"""Leave out the holds of locks that are least likely to meet another thread's.

A hold that meets none costs only its instructions, which stay.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.workloads.replay.steps import Give, Step, Take, ThreadScript
from jitterlab.workloads.replay.timeline import Timeline

_TOGETHER = 2**20  # instructions: stalls and noise may bring holds together that are so far apart in an ideal run


class Kept(NamedTuple):
    """Scripts with `kept` of their `holds`, which have a `share` of the waiting. The rest is `lost_instructions`."""

    scripts: list[ThreadScript]
    holds: int
    kept: int
    share: float
    lost_instructions: float


class Holds:
    """The holds in which a thread only works and takes other locks, the most often contended first."""

    def __init__(self, scripts: list[ThreadScript], timeline: Timeline) -> None:
        self._scripts = scripts
        holds = pd.concat([_plain_holds(place, script, timeline) for place, script in enumerate(scripts)])
        cells, owns = holds.groupby(["lock", "period"]), holds.groupby(["lock", "period", "place"])
        others = cells["length"].transform("sum") - owns["length"].transform("sum")
        rivals = cells["length"].transform("size") - owns["length"].transform("size")
        # A hold meets another with the share of the time that those take, and then waits for half of one.
        holds["meetings"] = others / _TOGETHER
        holds["waiting"] = holds["meetings"] * others / rivals.clip(lower=1) / 2
        holds["rank"] = holds.groupby(["lock", "period"])["meetings"].transform("mean")
        self._holds = holds.sort_values(["rank", "lock", "period"], ascending=False, ignore_index=True)

    def needed(self, share: float) -> int:
        """Return how many of the first have this share of the meetings."""
        meetings = self._holds["meetings"].to_numpy().cumsum()
        return int(np.searchsorted(meetings, share * meetings[-1])) + 1 if meetings.any() else 0

    def first(self, count: int) -> Kept:
        """Return the scripts with only so many."""
        dropped, scripts = self._holds[count:], []
        rows = dropped.groupby("place").indices
        for place, script in enumerate(self._scripts):
            is_kept = np.ones(len(script.steps), bool)
            is_kept[dropped[["take", "give"]].to_numpy()[rows.get(place, [])]] = False
            steps: list[Step] = []
            for at in np.flatnonzero(is_kept).tolist():
                if isinstance(step := script.steps[at], int) and steps and isinstance(last := steps[-1], int):
                    steps[-1] = last + step
                else:
                    steps.append(step)
            scripts.append(script._replace(steps=steps))
        share = 1 - dropped["meetings"].sum() / (self._holds["meetings"].sum() or 1)
        return Kept(scripts, len(self._holds), len(self._holds) - len(dropped), share, dropped["waiting"].sum())


def _plain_holds(place: int, script: ThreadScript, timeline: Timeline) -> pd.DataFrame:
    count, taken, rows = 0, dict[int, tuple[int, int]](), []
    for at, step in enumerate(script.steps):
        if isinstance(step, int):
            count += step
        elif isinstance(step, Take):
            taken[step.claim.lock] = at, count
        elif not isinstance(step, Give):
            taken.clear()
        elif step.lock in taken:
            take, begin = taken.pop(step.lock)
            rows.append((place, step.lock, take, at, begin, count - begin + 1))
    holds = pd.DataFrame(
        np.array(rows, np.int64).reshape(-1, 6), None, ["place", "lock", "take", "give", "at", "length"]
    )
    return holds.assign(period=timeline.times(script.number, holds["at"].to_numpy()) // _TOGETHER)
