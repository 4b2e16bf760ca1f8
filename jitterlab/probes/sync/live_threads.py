"""The work of threads that are alive when their process ends, which no call of theirs records.

At `exit` the library looks at their clocks. A crash or a kill gives no such chance, so jitterlab also looks from
outside while the program runs, ever more seldom. The process's whole CPU time supplies what came after that.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.probes.child import Run
from jitterlab.probes.sync.log import ClockReading, LiveThread, Log
from jitterlab.recordings.sync.calls import NONE, recorded_cpu_ns

_SHORTEST_PAUSE_S, _PAUSE_SHARE = 0.02, 0.1  # of the run so far, since each look takes a CPU from the program


class Observation(NamedTuple):
    """The latest look at a thread, and the share of a CPU that it had since the one before."""

    look: ClockReading
    load: float


@contextmanager
def watching(log: Log) -> Iterator[dict[int, Observation]]:
    """Look at the logged threads until the block ends. The observations are by the threads' numbers in the log."""
    seen: dict[int, Observation] = {}
    done, began = threading.Event(), time.monotonic()

    def watch() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they must wake the main thread
        listings = log.live_threads()
        while not done.wait(max(_SHORTEST_PAUSE_S, _PAUSE_SHARE * (time.monotonic() - began))):
            for number, pid, tid in next(listings):
                with suppress(OSError, ValueError):  # it has ended
                    cpu, queued, _ = map(int, Path(f"/proc/{pid}/task/{tid}/schedstat").read_bytes().split())
                    now, load = time.monotonic_ns(), 1.0
                    if before := seen.get(number):
                        load = 1 - (now - cpu - before.look.off) / (now - before.look.time)
                    seen[number] = Observation(ClockReading(now, now - cpu, queued), load)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def with_live_threads(
    table: pd.DataFrame,
    origin: int,
    threads: list[LiveThread],
    seen: dict[int, Observation],
    died: Run | None,
) -> pd.DataFrame:
    """Give each live thread that was in no call an `exit` that is `unfinished`, with its time since its last call.

    `died` is the run, if it is known to have ended this process without an exit.
    """
    lasts = table.drop_duplicates("thread", keep="last").set_index("thread", drop=False)
    between_calls = (lasts["result"] != "unfinished") & (lasts["call"] != "exit")
    threads = [each for each in threads if between_calls[each.thread]]
    if not threads:
        return table
    rows = lasts.loc[[each.thread for each in threads]]
    since = rows["end_ns"].to_numpy() + origin
    gap, off, queued, load = np.array([_last_gap(*each, seen) for each in zip(threads, since, strict=True)]).T
    work = gap - off
    if died is not None and died.own_cpu_ns is not None:
        unseen = np.maximum(died.ended_at - since - gap, 0)
        missing = max(died.own_cpu_ns - recorded_cpu_ns(table) - work.sum(), 0)
        more = np.minimum(missing * (load + 1e-9) / (load + 1e-9).sum(), unseen)
        # The rest of the unseen time was off the CPU for the same reasons as before.
        queued += (unseen - more) * queued / np.maximum(off, 1)
        gap, work = gap + unseen, work + more
        gap[work.argmax()] += 1  # the busiest is taken to have ended the run
    gap, work, queued = (np.rint(each).astype(np.int64) for each in (gap, work, queued))
    times = since + gap - origin
    added = rows.assign(call="exit", result="unfinished", start_ns=times, end_ns=times, object=NONE, mutex=NONE)
    added = added.assign(parties=0, value=0, off_ns=0, queued_ns=0, off_before_ns=gap - work, queued_before_ns=queued)
    added = added.assign(sleeps=gap - work > queued)[gap > 0].astype(table.dtypes)
    return pd.concat([table, added]).sort_values("thread", kind="stable", ignore_index=True)


def _last_gap(thread: LiveThread, since: int, seen: dict[int, Observation]) -> tuple[float, float, float, float]:
    """Return the time from a thread's last call to the last look, its parts off the CPU and queued, and the load."""
    look, load = seen.get(thread.number, (thread.at_exit, 1.0))
    look = thread.at_exit if thread.at_exit.time else look
    gap = max(look.time - since, 0)
    off = min(max(look.off - thread.off, 0), gap)
    queued = min(max(look.queued - thread.queued, 0), off) if min(look.queued, thread.queued) >= 0 else 0
    return gap, off, queued, max(load, 0)
