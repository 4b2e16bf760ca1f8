"""The search for the best mapping: all of them if that is quick, and otherwise a guided climb."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.progress import progress
from jitterlab.predict.placement.cliffs import Cliffs, Estimate, Estimates
from jitterlab.predict.placement.mappings import Mapping, Mappings, cores_of, split
from jitterlab.predict.placement.ranking import MOST_MAPPINGS
from jitterlab.predict.placement.steady import Pace
from jitterlab.simulation.machine import Machine

Floats = NDArray[np.float64]
USUAL_EFFORT = 400_000
_FEWEST_BLIND, _MOST_BLIND, _STARTS, _MOST_NEIGHBOURS = 4, 100, 4, 300
_ALWAYS_AFFORDABLE = 32  # mappings
_TIE = 1e-3
_OVERRUN = 2.5  # of the effort, which a certain answer is worth
_GUESS_EFFORT = 15


class Score(NamedTuple):
    """The mean over the programs of the work that they get done, as a share of theirs alone.

    The bounds differ from it only at a cliff that was not checked.
    """

    value: float
    low: float
    high: float


class Found(NamedTuple):
    """The `best` mapping is the one with the highest score that is certain."""

    best: Mapping
    scores: dict[Mapping, Score]  # of all that were simulated
    blind: list[Mapping]  # those that a load balancer might choose: all, or a random sample
    exhaustive: bool


class Search:
    """`pairs[i, j]` is the slowdown of i beside j. Sets of `size` cores are simulated apart, each only once."""

    def __init__(self, cliffs: Cliffs, machine: Machine, size: int, alone: Sequence[Pace], pairs: Floats) -> None:
        self.space = Mappings(len(alone), machine.cores, machine.domains)
        self._cliffs, self._bench, self._size, self._pairs = cliffs, cliffs.bench, size, pairs
        self._machine, self._cores_a_cache = machine.model_copy(update={"cores": size}), machine._cores_a_cache
        self._alone = np.array([pace.cpi for pace in alone])
        self._takes_turns = len(alone) > machine.cores
        self._parts: dict[Mapping, Estimates] = {}
        self._scores: dict[Mapping, float] = {}  # their low bounds, so that the search keeps away from cliffs

    def slowdowns(self, mapping: Mapping) -> Floats:
        """Return each program's slowdown while it has its core, or NaN where that is unknown."""
        return self._slowdowns([each.known.cpi for each in self._estimates(mapping)])

    def _slowdowns(self, cpi: Sequence[float]) -> Floats:
        return np.asarray(np.maximum(cpi / self._alone - 1, 0))

    def _estimates(self, mapping: Mapping, check: bool = False) -> list[Estimate]:
        found: Estimates = {}
        for part in filter(any, split(mapping, self._size)):
            if part not in self._parts or (check and self._cliffs.unchecked):
                self._parts[part] = self._cliffs.run(self._machine, part, self._takes_turns, check=check)
            found |= self._parts[part]
        return [found[program] for program in range(len(self._alone))]

    def _bounded(self, mapping: Mapping, check: bool = False) -> Score:
        cpis = zip(
            *((each.pace.cpi, each.slowest, each.fastest) for each in self._estimates(mapping, check)), strict=True
        )
        shares = core_shares(mapping)
        return Score(*(float(np.mean(shares / (1 + self._slowdowns(cpi)))) for cpi in cpis))

    def _score(self, mapping: Mapping) -> float:
        if mapping not in self._scores:
            self._scores[mapping] = self._bounded(mapping).low
        return self._scores[mapping]

    def _guess(self, mapping: Mapping) -> float:
        """Estimate a score by adding up the pairs that run at the same time."""
        cores, shares = np.array([core for _, core in sorted(cores_of(mapping).items())]), core_shares(mapping)
        caches = cores // self._cores_a_cache
        meet = (caches[:, None] == caches) & ((cores[:, None] != cores) | (self._cores_a_cache == 1))
        np.fill_diagonal(meet, False)
        return float(np.mean(shares / (1 + (self._pairs * meet) @ shares)))

    def run(self, effort: float, seed: int, advance: Callable[[float], None]) -> Found:
        """Search until about so much `effort` is spent. `advance` hears what share of it is."""
        random, start = np.random.default_rng(seed % 2**63), self._bench.effort

        def spent() -> float:
            advance(share := (self._bench.effort - start) / effort)
            return share

        def any_blind() -> Mapping:
            return self.space.spread(random.permutation(self.space.programs).tolist())

        self._score(first := any_blind())
        if every := self._all_if_affordable(spent()):
            for mapping in every:
                self._score(mapping)
                spent()
            return self._found([each for each in every if self.space.is_spread(each)], exhaustive=True)

        blind = [first]
        while len(blind) < _FEWEST_BLIND or (len(blind) < _MOST_BLIND and spent() < 1 / 4):
            blind.append(any_blind())
            self._score(blind[-1])
        for number, mapping in enumerate(blind[:_STARTS]):
            if not number or spent() < 1 / 2:
                self._score(self._climb_by_guess(mapping, random))
        tried_around: set[Mapping] = set()
        while spent() < 1 and (left := [each for each in self._scores if each not in tried_around]):
            tried_around.add(top := max(left, key=self._scores.__getitem__))
            self._bench.effort += len(left) / 10
            for mapping in self._neighbours(top, random):
                if spent() >= 1 or (mapping not in self._scores and self._score(mapping) > self._score(top)):
                    break
        return self._found(blind, exhaustive=False)

    def _all_if_affordable(self, spent: float) -> list[Mapping]:
        if self.space.count > MOST_MAPPINGS:
            return []
        every = list(self.space)
        parts = {part for mapping in every for part in filter(any, split(mapping, self._size))}
        return every if len(every) <= _ALWAYS_AFFORDABLE or spent * len(parts) / len(self._parts) <= _OVERRUN else []

    def _neighbours(self, mapping: Mapping, random: np.random.Generator) -> list[Mapping]:
        """Return some, the most promising first."""
        every = self.space.neighbours(mapping)
        some = [every[number] for number in random.permutation(len(every))[:_MOST_NEIGHBOURS]]
        self._bench.effort += _GUESS_EFFORT * len(every)
        return sorted(some, key=self._guess, reverse=True)

    def _climb_by_guess(self, mapping: Mapping, random: np.random.Generator) -> Mapping:
        while (near := self._neighbours(mapping, random)) and self._guess(near[0]) > self._guess(mapping) * (1 + _TIE):
            mapping = near[0]
        return mapping

    def _found(self, blind: list[Mapping], *, exhaustive: bool) -> Found:
        promising = sorted(self._scores, key=lambda mapping: -self._bounded(mapping).high)
        scores = {}
        with progress("Checking cliffs", len(promising)) as advance:
            for done, mapping in enumerate(promising, 1):
                scores[mapping] = self._bounded(mapping, check=True)
                self._scores[mapping] = scores[mapping].low
                advance(done)
        best = max(self._scores, key=self._score)
        plain = max(blind, key=self._score)  # crowding some caches is not worth a trifle
        best = plain if self._score(plain) * (1 + _TIE) >= self._score(best) else best
        return Found(best, scores, blind, exhaustive or len(self._scores) == self.space.count)


def core_shares(mapping: Mapping) -> Floats:
    """Return each program's share of its core."""
    return np.array([1 / len(mapping[core]) for _, core in sorted(cores_of(mapping).items())])
