"""Compare the slowdown under a model of some noise with that under its replay."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jitterlab.base import intervals
from jitterlab.base.units import Nanoseconds
from jitterlab.noise.node import USUAL_NODE_CPUS
from jitterlab.noise.sources import NoiseSource
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Scenario

Noise = Mapping[str, NoiseSource]


class Case(NamedTuple):
    """A program of phases that end in a barrier which costs nothing."""

    ranks: int
    work_ns: int


CASES = [Case(*pair) for pair in itertools.product((16, 1024), (10**5, 10**6, 10**7))]

_WANTED_MARGIN = 0.02  # of the slowdown, on either side, at 95%
_FEWEST_REPLICATIONS = 16
_DETOURS_A_REPLICATION = 4000
_PHASES = (10, 20_000)
_STEPS_A_CASE = 1e7  # about a second
_STEPS_TO_START = 2000
_HOPELESS = 3  # times replay's run time


class Comparison(NamedTuple):
    """A model's slowdown and replay's in one case. `margin` is half the 95% interval of `error`."""

    case: Case
    slowdown: float
    replayed: float
    error: float
    margin: float


class Check:
    """Replay's slowdowns, against which models are then measured."""

    def __init__(self, replay: Noise, seed: int) -> None:
        self._seed = seed
        self._rate_hz = Plan(Scenario(noise=dict(replay))).noise.rate_hz
        self._replayed = [self._slowdown(replay, case) for case in CASES]

    def compare(self, noise: Noise) -> list[Comparison]:
        """Return how far the model is from replay in each case, as a part of replay's slowdown.

        A model that slows the program many times more is given up at once, since its runs are as much longer.
        """
        comparisons = []
        for case, (replayed, its_margin) in zip(CASES, self._replayed, strict=True):
            slowdown, margin = self._slowdown(noise, case, replayed)
            if replayed:
                ratio = slowdown / replayed
                error, margin = ratio - 1, math.hypot(margin, ratio * its_margin) / replayed
            else:
                error = margin = math.nan
            comparisons.append(Comparison(case, slowdown, replayed, error, margin))
            if 1 + slowdown > _HOPELESS * (1 + replayed):
                break
        return comparisons

    def _slowdown(self, noise: Noise, case: Case, replayed: float | None = None) -> tuple[float, float]:
        """Return the mean slowdown and its margin. Rare noise gets more phases, and erratic noise more runs."""
        detours_a_phase = case.ranks * case.work_ns / 1e9 * self._rate_hz
        phases = _phases(detours_a_phase)
        if phases > _PHASES[0]:  # phases that the noise stretches meet more detours
            pilot = _slowdowns(self._plan(noise, case, _PHASES[0]), range(1, 9))
            phases = _phases(detours_a_phase * (1 + float(np.mean(pilot))))
        plan = self._plan(noise, case, phases)
        warm_up = case.ranks * (1 + plan.noise.warm_up_ns / 1e9 * self._rate_hz) + _STEPS_TO_START
        slowdowns = _slowdowns(plan, range(1, 5))
        while True:
            mean, _, high = map(float, intervals.mean(slowdowns))
            detours = detours_a_phase * (1 + mean)
            # A phase in which no rank meets a detour costs nothing, and a rank that meets none costs little.
            most = int(_STEPS_A_CASE / (warm_up + phases * (detours + min(detours, 1) * case.ranks / 20)))
            # A model that is far off needs no precise figure.
            clear_miss = 0 if replayed is None else max(abs(mean - replayed) - replayed / 5, 0) / 4
            precise = len(slowdowns) >= _FEWEST_REPLICATIONS and high - mean < _WANTED_MARGIN * mean
            if precise or high - mean < clear_miss or len(slowdowns) >= most:
                return mean, high - mean
            slowdowns += _slowdowns(plan, range(len(slowdowns) + 1, min(2 * len(slowdowns), most) + 1))

    def _plan(self, noise: Noise, case: Case, phases: int) -> Plan:
        workload = {"kind": "phases", "phases": phases, "work": Nanoseconds(case.work_ns)}
        # Ranks beyond one node's lie on more nodes, as in `scale`.
        size = (
            {"cluster": {"ranks": case.ranks}} if case.ranks > USUAL_NODE_CPUS else {"machine": {"cores": case.ranks}}
        )
        tables = {"seed": self._seed, "replications": 1, "workload": workload} | size
        return Plan(Scenario.of(tables | {"noise": dict(noise)}))


def _phases(detours_a_phase: float) -> int:
    return int(np.clip(_DETOURS_A_REPLICATION / max(detours_a_phase, 1e-9), *_PHASES))


def _slowdowns(plan: Plan, replications: range) -> list[float]:
    ideal = plan.run_ideal(1).runtime
    return [plan.run(number).runtime / ideal - 1 for number in replications]
