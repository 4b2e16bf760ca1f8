"""The detour loop: read a clock as fast as possible, and keep the gaps between readings."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.probes import cpus
from jitterlab.probes.clocks import paired_reading, ticks
from jitterlab.probes.shared_words import load_shared

_STOP, _END = range(2)  # the words that the threads share
_LEAD_NS = 30_000_000  # the loops spin this long before the window opens, so that all are running in it


@kernel
def _spin(
    use_counter: bool, start: int, threshold: int, shared: NDArray[np.int64], gaps: NDArray[np.int64]
) -> tuple[int, int, int, int]:
    """Keep gaps as (tick before, tick after). Return the first and last tick, the passes and the gaps."""
    end, count, passes = shared[_END], 0, 0
    first = previous = ticks(use_counter)
    while previous < end and not load_shared(shared, _STOP):
        now = ticks(use_counter)
        passes += 1
        if now - previous > threshold:
            if now <= start:
                first, passes = now, 0  # before the window, a gap only restarts the count
            elif count < len(gaps):
                gaps[count, 0], gaps[count, 1] = previous, now
                count += 1
            else:
                shared[_STOP] = 1
                break
        previous = now
    return first, previous, passes, count


@dataclass
class LoopResult:
    """What one CPU's loop saw, in nanoseconds of the raw monotonic clock."""

    cpu: int
    pinned: bool = False
    first: int = 0
    last: int = 0
    pass_ns: float = 0.0
    full: bool = False
    gaps: NDArray[np.int64] | None = None  # rows of (before, after)


class DetourLoops:
    """One pinned thread for each CPU, all watching the same window of time."""

    def __init__(
        self,
        cpu_list: tuple[int, ...],
        threshold_ns: int,
        capacity: int,
        use_counter: bool,
        thread_name: str | None = None,
    ) -> None:
        """`thread_name` is what a Linux kernel trace will call the threads."""
        self._thread_name = thread_name
        self.watches = [LoopResult(cpu) for cpu in cpu_list]
        self.interrupted = False
        self.start_ns = 0
        self.threshold_ns, self.capacity, self.use_counter = threshold_ns, capacity, use_counter
        self._shared = np.zeros(2, np.int64)
        self._ready = threading.Barrier(len(cpu_list) + 1)
        self._go = threading.Event()
        self._arguments = (0, 0)
        self._raw: dict[int, tuple[tuple[int, int, int, int], NDArray[np.int64]]] = {}

    def stopped(self) -> bool:
        """Tell whether the loops have ended early, as when a buffer has filled."""
        return bool(self._shared[_STOP])

    def interrupt(self) -> None:
        """End the loops now, and keep what they have."""
        self.interrupted = True
        self._shared[_STOP] = 1

    def _watch(self, watch: LoopResult) -> None:
        try:
            if self._thread_name:
                Path("/proc/thread-self/comm").write_text(self._thread_name)
            watch.pinned = cpus.pin({watch.cpu})
            gaps = np.full((self.capacity, 2), -1, np.int64)  # written now, so that no page fault comes later
            self._ready.wait()
        except (MemoryError, OSError, threading.BrokenBarrierError):
            self._ready.abort()
            return
        self._go.wait()
        self._raw[watch.cpu] = _spin(self.use_counter, *self._arguments, self._shared, gaps), gaps

    def run(self, duration_ns: int, wait: Callable[[float], None]) -> None:
        """Watch for `duration_ns`, or until `interrupt`. `wait(seconds)` may pass part of the time."""
        _spin(self.use_counter, 0, 0, self._shared, np.empty((0, 2), np.int64))  # compile it before the window
        opening = paired_reading(self.use_counter)
        threads = [threading.Thread(target=self._watch, args=(watch,), daemon=True) for watch in self.watches]
        try:
            for thread in threads:
                thread.start()
            time.sleep(0.02)  # a first estimate of the counter's rate needs some time
            self._ready.wait()
            tick, now = paired_reading(self.use_counter)
            rate = (tick - opening[0]) / (now - opening[1])
            lead = _LEAD_NS + 500_000 * len(threads)
            self.start_ns = now + lead
            self._shared[_END] = tick + int((lead + duration_ns * 1.0001) * rate) + 1
            self._arguments = tick + int(lead * rate), int(self.threshold_ns * rate)
            self._go.set()
            wait((lead + duration_ns) / 1e9)
            for thread in threads:
                thread.join()
        except threading.BrokenBarrierError:
            raise MemoryError from None
        finally:
            self._shared[_STOP] = 1
            if not self.start_ns:
                self._ready.abort()
            self._go.set()
        self._convert(opening, paired_reading(self.use_counter))

    def _convert(self, opening: tuple[int, int], closing: tuple[int, int]) -> None:
        tick_ns = (closing[1] - opening[1]) / (closing[0] - opening[0])

        def on_clock(readings: object) -> NDArray[np.int64]:
            return np.asarray(np.rint((np.asarray(readings) - opening[0]) * tick_ns), np.int64) + opening[1]

        for watch in self.watches:
            if watch.cpu in self._raw:
                (first, last, passes, count), gaps = self._raw[watch.cpu]
                watch.first, watch.last = on_clock([first, last]).tolist()
                watch.gaps, watch.full = on_clock(gaps[:count]), count == len(gaps)
                undisturbed = watch.last - watch.first - int(np.diff(watch.gaps).sum())
                watch.pass_ns = undisturbed / max(passes - count, 1)
