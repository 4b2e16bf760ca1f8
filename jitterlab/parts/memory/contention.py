"""Shorter turns for the cores that fight over lines.

Cores take turns through their references, and a line can change hands only between turns. So a stream with shared
data gets the longest turn that loses few of the transfers which its rates predict. The prediction sets only that
length: every transfer that is counted was simulated.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.shared_lines import Floats, SharedLines, shared_lines
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

_LOST_TIME, _LOST_STALLS = 0.02, 0.05  # turns may lose this share of a thread's time, or of its stalls for transfers
_LOST_IN_VISITS = 0.05  # and this share besides within visits, which only turns that are many times slower can save
_TURNS_A_TRANSFER = 8  # shorter turns hardly change the order of the transfers
USUAL_TRANSFER_NS = 10  # where they are free, but are still counted
_PACE_STEPS, _PACE_QUANTA = 2, 10  # a pace is known to so many steps in a factor of two, and averaged over so long


@dataclass
class _Pages:
    """The shared pages of one name."""

    uses: list[SharedLines] = field(default_factory=list)
    cores: int = 0  # whose latest stream has them
    last_core: int = -1
    met_at: int = 0  # when they last went from one core to another


@dataclass
class _Sharer:
    """The streams of one profile or trace that has shared data."""

    uses: list[tuple[SharedLines, _Pages]]
    transfer_ns: float
    work_ns: float  # of late. It begins as a quantum without stalls, so that the first misses lengthen no turn
    time_ns: float
    conflicts: list[Floats] | None = None  # for each use
    turns: dict[tuple[int, ...], int] = field(default_factory=dict)  # by its pace, and the other cores on its pages


class Contention:
    """Knows which cores run on which shared pages. `streams` are those that have any."""

    def __init__(self, config: MemoryConfig, cores: int, cycle_ns: float, line: int) -> None:
        self.streams: dict[object, _Sharer] = {}
        self._config, self._cycle_ns, self._line, self._quantum = config, cycle_ns, line, config.quantum_ns
        self._pages: dict[str, _Pages] = {}
        self._by_id: dict[int, tuple[object, _Sharer]] = {}  # a profile that is kept keeps its id
        self._by_text: dict[str, _Sharer] = {}  # threads may each have their own copy of it
        self._running: list[_Sharer | None] = [None] * cores

    def admit(self, stream: object, references: Profile | Trace) -> None:
        """Note a new stream."""
        if id(references) not in self._by_id:
            if (text := repr(references)) not in self._by_text:
                self._by_text[text] = self._describe(references)
            self._by_id[id(references)] = references, self._by_text[text]
        if (sharer := self._by_id[id(references)][1]).uses:
            self.streams[stream] = sharer

    def _describe(self, references: Profile | Trace) -> _Sharer:
        config, overlap = self._config, getattr(references, "overlap", None)
        uses = shared_lines(references, self._line, self._cycle_ns)
        for use in uses:
            self._pages.setdefault(use.name, _Pages()).uses.append(use)
        for known in self._by_text.values() if uses else ():
            known.conflicts, known.turns = None, {}
        transfer_ns = config.transfer * (1 - (config.overlap if overlap is None else overlap)) or USUAL_TRANSFER_NS
        return _Sharer([(use, self._pages[use.name]) for use in uses], transfer_ns, self._quantum, self._quantum)

    def turn(self, core: int, stream: object, now: int) -> int:
        """Return for how long a core may run a stream before the others catch up."""
        sharer, before = self.streams.get(stream), self._running[core]
        if sharer is not before:
            self._running[core] = sharer
            for each, change in ((before, -1), (sharer, 1)):
                for _, pages in each.uses if each else ():
                    pages.cores += change
        if sharer is None:
            return MAX_TIME_NS
        step, others = int(_PACE_STEPS * math.log2(sharer.time_ns / sharer.work_ns)), []
        for _, pages in sharer.uses:
            if pages.last_core != core:
                pages.last_core, pages.met_at = core, now
            # A core that comes after so long misses one quantum at most, which is a small share of that time.
            is_alone = (now - pages.met_at) * _LOST_TIME > self._quantum
            others.append(0 if is_alone else pages.cores - 1 or 1)
        if (turn := sharer.turns.get(key := (step, *others))) is None:
            turn = sharer.turns[key] = self._longest_turn(sharer, 2 ** (-step / _PACE_STEPS), others)
        return turn

    def ran(self, stream: object, work_ns: int, time_ns: float) -> None:
        """Note a stream's pace, since stalls spread its references out."""
        if sharer := self.streams.get(stream):
            kept = math.exp(-time_ns / (_PACE_QUANTA * self._quantum))
            sharer.work_ns, sharer.time_ns = sharer.work_ns * kept + work_ns, sharer.time_ns * kept + time_ns

    def _longest_turn(self, sharer: _Sharer, pace: float, others: list[int]) -> int:
        if sharer.conflicts is None:
            sharer.conflicts = [use.conflicts(pages.uses) for use, pages in sharer.uses]
        each = zip(sharer.uses, sharer.conflicts, others, strict=True)
        rivals = [(use, count * conflicts) for (use, _), conflicts, count in each if count and conflicts.any()]
        transfer_ns, turn = sharer.transfer_ns * pace, self._quantum  # the rates are by stall-free work
        overlapping = sum(_within_visits(use, rate, transfer_ns) for use, rate in rivals)

        def lost(turn: float) -> float:
            between = sum(_lost_between_visits(use, rate, turn * pace) for use, rate in rivals)
            within = overlapping * max(1 - sharer.transfer_ns / turn, 0)
            return between * transfer_ns + max(within * transfer_ns - _LOST_IN_VISITS, 0)

        allowed = max(_LOST_TIME, _LOST_STALLS * lost(math.inf))
        shortest = max(sharer.transfer_ns * self._config.sample / _TURNS_A_TRANSFER, 1)
        while turn >= 2 * shortest and lost(turn) > allowed:
            turn //= 2
        return turn if turn < self._quantum else MAX_TIME_NS


def _lost_between_visits(own: SharedLines, conflicts: Floats, turn_ns: float) -> float:
    """Return the transfers a nanosecond for Poisson visits that follow another to their line in the same turn."""

    def within_the_turn(rate: Floats) -> Floats:
        return own.visits / rate * (1 + np.expm1(-rate * turn_ns) / (rate * turn_ns))

    return float(own.lines * own.visits @ (within_the_turn(own.visits) - within_the_turn(own.visits + conflicts)))


def _within_visits(own: SharedLines, conflicts: Floats, transfer_ns: float) -> float:
    """Return the transfers a nanosecond of visits that overlap another core's, and so pass the line to and fro."""
    overlaps = -np.expm1(-conflicts * (2 * own.visit_ns + transfer_ns))
    return float(own.lines * own.visits @ overlaps) * (own.burst - 1)
