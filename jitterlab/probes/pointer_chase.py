"""Time this machine's clock, caches and memory with small loops. Each figure is the best of several rounds."""

import mmap
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.probes import cpus as host_cpus
from jitterlab.probes.clocks import ticks
from jitterlab.probes.shared_words import load_shared, store_shared

Words = NDArray[np.int64]
LINE, PAGE = 64, mmap.PAGESIZE
_WORDS, _HUGE_PAGE = LINE // 8, 2**21
_ROUNDS, _STEPS = 5, 2**15
_MOST_WARMED = 2**20  # lines; no cache holds much of a longer cycle
_MULTIPLY_CYCLES = 3
_PATIENCE_NS = 10**9


@kernel
def _chase(words: Words, at: int, steps: int) -> int:
    place = np.uint64(at)
    for _ in range(steps):
        place = np.uint64(words[place])
    return np.int64(place)  # type: ignore[return-value]


@kernel
def _square(value: int, steps: int) -> int:
    for _ in range(steps):
        value *= value
    return value


@kernel
def _gather(words: Words, places: Words) -> int:
    total = 0
    for place in places:
        total = total * 3 + words[np.uint64(place)]  # the product keeps the loads from becoming one vector's
    return total


@kernel
def _answer(shared: Words, first: int, turns: int) -> int:
    """Count up by turns with another thread, and return the time that it took, or 0 if that one stayed away."""
    began = ticks(False)
    for turn in range(first, 2 * turns, 2):
        spins = 0
        while load_shared(shared, 0) != turn:
            spins += 1
            if not spins & 0xFFFF and ticks(False) - began > _PATIENCE_NS:
                return 0
        store_shared(shared, 0, turn + 1)
    return ticks(False) - began


def _best(run: Callable[[], object], steps: int) -> float:
    """Return the nanoseconds of a step. The cost of the call is a thousandth of the shortest round."""
    times = []
    for _ in range(_ROUNDS):
        began = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - began)
    return min(times) / steps


def cycle_ns() -> float:
    """Return the length of a cycle, from a chain of multiplications."""
    return _best(lambda: _square(3, 2**20), 2**20 * _MULTIPLY_CYCLES)


class Arena:
    """Memory to chase pointers in. With `huge` pages, if Linux gives them, the TLB hardly misses."""

    def __init__(self, size: int, *, huge: bool) -> None:
        self._room = mmap.mmap(-1, size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        with suppress(OSError):  # the kernel has no huge pages
            self._room.madvise(mmap.MADV_HUGEPAGE if huge else mmap.MADV_NOHUGEPAGE)
        whole = np.frombuffer(self._room, np.int64)
        self.words = whole[-whole.ctypes.data % _HUGE_PAGE // 8 :][: size // 8]
        self.words[:: PAGE // 8] = 0
        self._random = np.random.default_rng(0)

    def latency_ns(self, size: int) -> float:
        """Return the time of a load in a random cycle through so many bytes, which no prefetcher can follow."""
        return self._timed(self._random.permutation(size // LINE) * _WORDS)

    def page_latency_ns(self, pages: int) -> float:
        """Return that in a cycle through one line of each of so many pages."""
        numbers = self._random.permutation(pages)
        return self._timed(numbers * (PAGE // 8) + self._random.integers(0, PAGE // LINE, pages) * _WORDS)

    def _timed(self, places: Words) -> float:
        self.words[places] = np.roll(places, -1)
        at = [_chase(self.words, int(places[0]), 2 * len(places) * (len(places) <= _MOST_WARMED))]
        steps = _STEPS * (16 if len(places) < 2**13 else 1)
        return _best(lambda: at.append(_chase(self.words, at[-1], steps)), steps)

    def overlapped_ns(self) -> float:
        """Return the time of a load from a random line, when none needs another."""
        places = iter(self._random.integers(0, len(self.words) // _WORDS, (_ROUNDS, 4 * _STEPS)) * _WORDS)
        return _best(lambda: _gather(self.words, next(places)), 4 * _STEPS)

    def streamed_ns(self) -> float:
        """Return the time of a line when all are read in order."""
        places = iter(
            np.arange(0, len(self.words), _WORDS)[: len(self.words) // _WORDS // _ROUNDS * _ROUNDS].reshape(_ROUNDS, -1)
        )
        return _best(lambda: _gather(self.words, next(places)), len(self.words) // _WORDS // _ROUNDS)


def transfer_ns(one: int, other: int) -> float | None:
    """Return the time from a write on one CPU until the other has read it, or None if they never ran together.

    It depends on where the line's directory is, so this is the median over lines.
    """
    shared, turns = np.zeros((32, PAGE // 8 + _WORDS), np.int64), 2000
    _answer(shared[0], 0, 0)

    def answer(cpu: int, first: int) -> list[int]:
        host_cpus.pin({cpu})
        times = [1]
        for line in shared:
            times.append(times[-1] and _answer(line, first, turns))
        return times[1:]

    with ThreadPoolExecutor(2) as pool:
        times = np.min(list(pool.map(answer, (one, other), (0, 1))), axis=0)
    return float(np.median(times)) / (2 * turns) if times.all() else None
