"""How many of the kernel's instructions a delay of a stated length runs (Chandran et al., 2014, Appendix D).

The length was measured with the kernel's stalls in it, and those depend on how many of its lines the program leaves in
the caches between two calls. So a pilot run of the same program, on the machine without remedies, finds out: apart for
each handler, and for delays that follow a thread's last one closely and those that come long after it.
"""

import hashlib
import pickle
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.config import Config
from jitterlab.base.kinds import has_plug_in
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.events import Delaying
from jitterlab.engine.simulator import Simulator
from jitterlab.engine.task import KernelDelay
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.memory.kernel_code import KernelCode, code_by_account

_WORKS_NS = [0, *(2**power for power in range(4, 20))]  # beyond the last, the kernel keeps the pace that it has reached
_ENOUGH_DELAYS, _MOST_PILOTS = 200, 3
_FEWEST_ALIKE = 20  # delays with gaps of about one size, for a fit of their own
_MOST_KEPT = 256
_DECISIVE = ("cores", "cores_per_node", "groups", "frequency", "warm_up_ns", "workload", "sources", "parts")
_NO_REMEDY = {"os_cache": None, "prefetch": False, "pinning": False, "call_graph": None, "trace_cache": None}
_PLAIN_CACHE: dict[str, Any] = {"replacement": "lru", "prefetcher": None, "partitions": {}}


class DelayLengths:
    """The mean time of a stretch of the kernel's work, and its inverse.

    The stall is a sum of two terms, whose weights are fitted: one in proportion to the work, and the stall from empty
    caches. Until a delay is known, it is the latter. Each range of gaps has its own weights.
    """

    def __init__(self, empty: MemorySystem, code: KernelCode) -> None:
        stalls, now = [0], 0
        for work in np.diff(_WORKS_NS).tolist():
            stalls.append(stalls[-1])
            while work:
                done, stall, *_ = empty.run_kernel(0, code, now, work, MAX_TIME_NS, 1.0, 1.0)
                work, now, stalls[-1] = work - done, now + done + stall, stalls[-1] + stall
        pace = (stalls[-1] - stalls[-2]) / (_WORKS_NS[-1] - _WORKS_NS[-2])
        self._works = [*_WORKS_NS, MAX_TIME_NS]
        self._cold = np.array([*stalls, stalls[-1] + pace * (MAX_TIME_NS - _WORKS_NS[-1])])
        self._bounds: list[int] = []  # between the ranges
        self._times: list[list[float]] = [(self._cold + self._works).tolist()]

    def work_of(self, time_ns: int, gap_ns: float) -> float:
        """Return the stall-free work that takes this long on average, after so much of a thread's own."""
        works, times = self._works, self._times[bisect(self._bounds, gap_ns)]
        at = min(bisect(times, time_ns), len(times) - 1) - 1
        return works[at] + (time_ns - times[at]) * ((works[at + 1] - works[at]) / (times[at + 1] - times[at]))

    def fit(self, delays: list[KernelDelay]) -> None:
        """Learn from these delays. A range of gaps ends at a power of four, once it and the rest have enough."""
        work, stall, gaps = np.array([(delay.work_ns, delay.stall_ns, delay.gap_ns) for delay in delays], float).T
        self._bounds, taken = [], 0
        for bound in (4**power for power in range(5, 16)):
            if taken + _FEWEST_ALIKE <= (below := int((gaps < bound).sum())) <= len(gaps) - _FEWEST_ALIKE:
                self._bounds, taken = [*self._bounds, bound], below
        ranges = np.searchsorted(self._bounds, gaps, "right")
        self._times = [self._fitted(work[ranges == each], stall[ranges == each]) for each in np.unique(ranges)]

    def _fitted(self, work: NDArray[np.float64], stall: NDArray[np.float64]) -> list[float]:
        """Return the times by the weights, neither below zero, that give the total stall and least squared error."""
        terms = np.stack([work, np.interp(work, self._works, self._cold)])
        # Each term alone, scaled to the total. The answer lies between the two.
        scales = stall.sum() / np.maximum(terms.sum(axis=1), 1)
        steady, cold = scales[:, None] * terms
        apart = (cold - steady) / work  # the variance of a stall grows with the work
        spread = apart @ (cold - steady)
        share = np.clip(apart @ (stall - steady) / spread, 0, 1) if spread > 1e-9 * work.sum() else 1.0
        weights = (1 - share) * scales[0], share * scales[1]
        return list(((1 + weights[0]) * np.array(self._works) + weights[1] * self._cold).tolist())


BySource = dict[int, DelayLengths]
_of_board: WeakKeyDictionary[Board, BySource] = WeakKeyDictionary()
_of_content: dict[Hashable, BySource] = {}  # for the treatments of a sweep that differ only in their remedies


def lengths_on(board: Board, memory: MemoryConfig) -> BySource:
    """Return the lengths for a board with this memory. They depend on no remedy, clock, seed or earlier run."""
    if board not in _of_board:
        plain, key = _plain(board, memory), board.key_of(memory)
        content = [getattr(plain, name) for name in _DECISIVE]
        if has_plug_in(content):  # whose code may read anything
            _of_board[board] = _calibrate(plain, key)
            return _of_board[board]
        known = _frozen(content)
        lengths = _of_content.pop(known) if known in _of_content else _calibrate(plain, key)
        _of_board[board] = _of_content[known] = lengths
        if len(_of_content) > _MOST_KEPT:
            del _of_content[next(iter(_of_content))]
    return _of_board[board]


def _plain(board: Board, memory: MemoryConfig) -> Board:
    """Return the board without remedies, at the frequency at which its times are stated."""
    caches = {name: cache.model_copy(update=_PLAIN_CACHE) for name, cache in memory.caches.items()}
    bare = memory.model_copy(update=_NO_REMEDY | {"caches": caches, "interval": None})
    parts = {key: bare if part is memory else part for key, part in board.parts.items() if part.in_ideal_run}
    clock, noise = float(round(board.frequency * board.work_factor)), board.noise
    return replace(board, parts=parts, frequency=clock, work_factor=1.0, _compile_noise=lambda: noise)


def _calibrate(plain: Board, key: str) -> BySource:
    """The pilot runs use the lengths as they learn them, so that they soon have the delays of the real runs."""
    memory, noise = plain.parts[key], plain.noise
    codes = code_by_account(plain, memory, noise)[ledger.FIRST_SOURCE :]
    used = {source: code for source, code in enumerate(codes) if code and noise.is_kernel_delay[source]}
    distinct = {id(code): code for code in used.values()}
    of_code = {number: DelayLengths(memory.build(plain, 0), code) for number, code in distinct.items()}
    lengths = _of_board[plain] = {source: of_code[id(code)] for source, code in used.items()}
    met: dict[DelayLengths, list[KernelDelay]] = defaultdict(list)

    def learn(run: Simulator) -> None:
        def note(event: Delaying) -> None:
            if not event.entering and event.source in lengths and (task := run.system.running[event.core]):
                (delays := met[lengths[event.source]]).append(cast(KernelDelay, task.delay))
                if len(delays).bit_count() == 1:
                    lengths[event.source].fit(delays)

        run.listen(Delaying, note)

    for number in range(1, _MOST_PILOTS + 1):
        Simulator(plain, noise, Streams(0, number), observers=[learn]).outcome()
        if not any(len(delays) < _ENOUGH_DELAYS for delays in met.values()):
            break
    for each, delays in met.items():
        each.fit(delays)
    return lengths


def _frozen(value: Any) -> Hashable:
    """Return what is equal only for values of the same content, in the same order, that name unchanged files."""
    match value:
        case None | int() | float() | str():
            return value
        case Config():
            return type(value), *(_frozen(getattr(value, name)) for name in type(value).model_fields)
        case Mapping():
            return tuple((key, _frozen(item)) for key, item in value.items())
        case list() | tuple():
            return tuple(map(_frozen, value))
        case Path():
            return value, value.exists() and (value.stat().st_mtime_ns, value.stat().st_size)
    return hashlib.sha256(pickle.dumps(value)).digest()
