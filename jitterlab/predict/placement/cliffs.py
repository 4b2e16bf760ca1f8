"""Find the runs that analytic memory cannot be trusted with, and repeat them in detailed memory.

A loop keeps all of its lines or none. Once it has lost them it is slower, so more foreign lines come in each lap, and
it stays so. Near that cliff, a small error of the model decides between two answers that are far apart.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitterlab.parts.memory.analytic.programs import program_of, shapes_of
from jitterlab.parts.memory.analytic.scope import is_nearly_a_loop
from jitterlab.parts.memory.config import MAX_SAMPLE
from jitterlab.predict.placement.mappings import Mapping, cores_of
from jitterlab.predict.placement.steady import Bench, Pace
from jitterlab.simulation.machine import Machine
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

USUAL_INSTRUCTIONS = 10**9  # of detailed memory, for all checks together
_USUAL_CHECKS = 8  # one that would take more than its share of them is sampled
_SAMPLED_LINES = 2**13  # with fewer in the last level, chance often frees a loop that should go on missing
_MARGIN = 1 / 8  # of a cache, which covers the model's error in what fits
_JUMP = 1.15  # in CPI; the model's own target at worst
_SHEER = 1.5  # a smaller jump slows a loop too little to hold it down, so the model is near enough without a check


class Estimate(NamedTuple):
    """A program's pace, and the CPIs between which it lies. They differ only at a cliff that was not checked."""

    pace: Pace
    fastest: float
    slowest: float

    @property
    def known(self) -> Pace:
        """The pace, or NaN if it could be far off."""
        return self.pace if self.slowest <= _SHEER * self.fastest else Pace(math.nan, math.nan)


Estimates = dict[int, Estimate]
_Key = tuple[str, Mapping, bool]  # a run's machine, its mapping, and whether it takes turns


class Cliffs:
    """Runs the programs of a bench, and checks runs at a cliff until it has simulated so many `instructions`."""

    def __init__(self, bench: Bench, machine: Machine, instructions: float) -> None:
        assert machine.memory is not None
        self.bench, self._left, self._share = bench, instructions, instructions / _USUAL_CHECKS
        self.checked = 0
        caches = machine.memory.caches
        self._levels = {name for name in caches if caches[name].shared_by != 1} | {machine.memory.last_level}
        self._loops = [_has_loop(each, machine, self._levels) for each in bench.programs]
        self._runs: dict[_Key, Estimates] = {}
        self._efforts: dict[_Key, float] = {}
        self._at_a_cliff: set[_Key] = set()

    @property
    def unchecked(self) -> int:
        """The number of runs at a cliff that have only their estimates."""
        return len(self._at_a_cliff)

    def run(self, machine: Machine, mapping: Mapping, takes_turns: bool, *, check: bool = False) -> Estimates:
        """Return what is known of each program. With `check`, a run at a cliff is repeated if that is affordable."""
        key = (repr(machine), mapping, takes_turns)
        if key in self._runs:
            self.bench.effort += self._efforts[key]  # a search's length does not hang on what ran before it
        else:
            before = self.bench.effort
            found = self._runs[key] = self._estimate(machine, mapping, takes_turns)
            self._efforts[key] = self.bench.effort - before
            if any(each.slowest > each.fastest for each in found.values()):
                self._at_a_cliff.add(key)
        is_due = check and key in self._at_a_cliff
        if is_due and (paces := self._settled(machine, mapping, takes_turns, self._runs[key])):
            self._runs[key] = _certain(paces)
            self._at_a_cliff.remove(key)
        return self._runs[key]

    def _settled(self, machine: Machine, mapping: Mapping, takes_turns: bool, found: Estimates) -> dict[int, Pace]:
        """Return the paces in detailed memory, or the model's if that is too costly and they will do, or none."""
        fastest = {program: each.fastest for program, each in found.items()}
        slowest = {program: each.slowest for program, each in found.items()}
        cost, sample = self.bench.detailed_cost(machine, mapping, takes_turns, fastest, slowest), 1
        while cost > min(self._share, self._left) and sample < self._largest_sample(machine, mapping):
            cost, sample = cost / 2, sample * 2
        if cost <= self._left:
            self._left, self.checked = self._left - cost, self.checked + 1
            return self.bench.run(machine, mapping, takes_turns, sample)
        paces = {program: each.known for program, each in found.items()}
        return {} if any(math.isnan(pace.cpi) for pace in paces.values()) else paces

    def _largest_sample(self, machine: Machine, mapping: Mapping) -> int:
        assert machine.memory is not None
        if any(isinstance(self.bench.programs[program], Trace) for program in cores_of(mapping)):
            return 1
        last = machine.memory.caches[machine.memory.last_level]
        most = 1 << max(last.size // last.line // _SAMPLED_LINES, 1).bit_length() - 1
        return math.gcd(most, MAX_SAMPLE, *(cache.sets for cache in machine.memory.caches.values()))

    def _estimate(self, machine: Machine, mapping: Mapping, takes_turns: bool) -> Estimates:
        paces = self.bench.run(machine, mapping, takes_turns)
        loops = [program for program in cores_of(mapping) if self._loops[program]]
        if not loops or len(paces) == 1:  # what fits alone does not depend on the pace
            return _certain(paces)
        effort = self.bench.effort
        others = [self.bench.run(self._resized(machine, 1 + sign * _MARGIN), mapping, takes_turns) for sign in (-1, 1)]
        self.bench.effort = effort  # the search is no shorter for this
        cpis = {program: [each[program].cpi for each in (paces, *others)] for program in paces}
        if all(max(cpis[program]) <= _JUMP * min(cpis[program]) for program in loops):
            return _certain(paces)
        return {program: Estimate(paces[program], min(cpi), max(cpi)) for program, cpi in cpis.items()}

    def _resized(self, machine: Machine, factor: float) -> Machine:
        assert machine.memory is not None
        caches = dict(machine.memory.caches)
        for name in self._levels:
            cache = caches[name]
            caches[name] = cache.model_copy(update={"size": round(cache.sets * factor) * cache.ways * cache.line})
        return machine.model_copy(update={"memory": machine.memory.model_copy(update={"caches": caches})})


def _certain(paces: dict[int, Pace]) -> Estimates:
    return {program: Estimate(pace, pace.cpi, pace.cpi) for program, pace in paces.items()}


def _has_loop(references: Profile | Trace, machine: Machine, levels: set[str]) -> bool:
    """Tell whether so many of a program's hits come after one window that to lose them would slow it notably."""
    assert machine.memory is not None
    shapes, miss_cycles = shapes_of(machine.memory), machine.memory.latency * machine.frequency / 1e9
    stages: Sequence[Profile | Trace] = [references]
    if isinstance(references, Profile) and references.phases:
        stages = [stage for _, stage in references.stages()]
    for stage in stages:
        if isinstance(stage, Profile) and any(is_nearly_a_loop(use.region) for use in stage.uses()):
            return True
        curves = program_of(stage, tuple(shapes.values())).curves
        for curve in curves[[name in levels for name in shapes]].ravel():
            hits = np.pad(curve["hits"][: curve["bins"]].sum(axis=1), 2)
            # Random reuse rises and falls over many bins, so none has twice the hits of both of these.
            peak = hits[2:-2] - 2 * np.maximum(hits[:-4], hits[4:])
            if peak.max(initial=0) * miss_cycles > (_JUMP - 1) * stage.cpi:
                return True
    return False
