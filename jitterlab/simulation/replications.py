"""Which runs a prediction needs: its replications, their ideal runs, its variants, and the halves of its recordings."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitterlab.base.limits import MAX_REPLICATIONS, require_memory
from jitterlab.base.units import counted
from jitterlab.engine.ledger import FIRST_SOURCE
from jitterlab.engine.report import Outcome
from jitterlab.noise import halves
from jitterlab.noise.halves import BLOCKS, Half
from jitterlab.noise.model import NoiseModel
from jitterlab.simulation.batch import Job, run_jobs
from jitterlab.simulation.drift import contrasts_of, time_margin
from jitterlab.simulation.figures import slowdown
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.unseen import Limits

# Budgets, in the steps of `Plan.cost`, of which a host takes about 2e8 a second.
_TO_COVER = 1e9  # for meeting all of a recording once
_TO_REFINE = 3e7  # for meeting it up to eight times, and again for each of its halves twice
_FOR_A_HALF = 3e7
_RUNS_A_GUESS = 3
_FEWEST_WINDOWS = 8  # runs that fit in a recording without overlap, below which they say little of its error


class Variant(NamedTuple):
    """The machine with a source removed or a remedy applied."""

    plan: Plan
    noise: Callable[[], NoiseModel]  # made when it is needed, since each has its own copy of the recordings
    work_factor: float = 1.0


def usual_count(noise: NoiseModel, least: int, runtime_ns: float, cost: float) -> int:
    """Return how many runs of this length and cost to make, so that all of the recordings count."""
    cover = noise.sample.runs_to_cover(runtime_ns) if runtime_ns else 0  # without work there is no slowdown
    wanted = max(min(cover, _TO_COVER / cost), min(8 * cover, _TO_REFINE / cost))
    return min(max(math.ceil(wanted), least), MAX_REPLICATIONS)


def runs_a_trial(noise: NoiseModel, runtime_ns: float, cost: float) -> int:
    """Return how many runs make one trial of a sweep, so that ten trials meet all of the recordings."""
    return max(math.ceil(min(noise.sample.runs_to_cover(runtime_ns), _TO_COVER / cost) / 10), 1)


def runs_a_half(noise: NoiseModel, count: int, runtime_ns: float, cost: float) -> int:
    """Return how many of the `count` replications to run on each half."""
    cover, windows = noise.sample.runs_to_cover(runtime_ns), noise.sample.windows(runtime_ns)
    once, twice = min(cover / 2, _FOR_A_HALF / cost), min(2 * cover, _TO_REFINE / cost / BLOCKS)
    return min(math.ceil(max(once, twice, min(windows / 4, 2), 1)), count)


def halves_for(noise: NoiseModel, count: int, runtime_ns: float, cost: float) -> list[Half]:
    """Return the halves of the recordings, in pairs. There are none if too few runs on each can be afforded."""
    if not noise.sample or count < 2 or not noise.has_room_in_halves:
        return []
    windows, (units, weight) = noise.sample.windows(runtime_ns), noise.sample.units
    if windows >= _FEWEST_WINDOWS and runs_a_half(noise, count, runtime_ns, cost) < min(count, windows) / 4:
        return []
    return [half for pair in halves.of_time() + (halves.of_units(units) if weight else []) for half in pair]


def with_halves(runs: Runs, on_halves: list[Runs], noise: NoiseModel, slowdown: float, high: float) -> Runs:
    """Give runs their halves, or else the factor on Student's intervals, which for the slowdown ends at `high`.

    Runs that do not overlap are a sample of the machine in their own right. If its noise drifts, the slowdown is at
    least as unsure as the share that the noise takes.
    """
    if not noise.sample or len(runs.noisy) < 2:
        return runs
    shares = noise.sample.block_shares[0]
    if on_halves:
        return replace(runs, halves=on_halves, unit_weight=noise.sample.units[1], block_shares=shares)
    factor = max(len(runs.noisy) / noise.sample.windows(_mean_runtime(runs.noisy)), 1) ** 0.5
    if high > slowdown and noise.mean_share:
        drift = float(time_margin(contrasts_of(shares.reshape(BLOCKS, -1).mean(axis=1)), shares)) / noise.mean_share
        factor = max(factor, drift * abs(slowdown) / (high - slowdown))
    return replace(runs, widening=factor)


def _mean_runtime(outcomes: Sequence[Outcome]) -> float:
    return float(np.mean([run.runtime for run in outcomes]))


def _with_ideal_runs(plan: Plan, noise: NoiseModel, runs: Runs) -> tuple[list[int], list[Outcome]]:
    """Return the replications for some noise, and their ideal runs: those of `runs`, and any more that it needs."""
    count = len(runs.numbers)
    if noise.sample and not plan.is_count_named:
        count = usual_count(noise, count, _mean_runtime(runs.ideal), plan.cost_like(runs.noisy[0]))
    more = list(range(len(runs.numbers) + 1, count + 1))
    if more and plan.ideal_varies:
        return runs.numbers + more, runs.ideal + run_jobs(plan, [Job(number, plan.silence) for number in more])
    return runs.numbers + more, runs.ideal + runs.ideal[:1] * len(more)


def own_runs(plan: Plan, first: Outcome | None = None) -> Runs:
    """Run the scenario's replications and their ideal runs. `first` is replication 1, if that has been run.

    Under a recording, a scenario that names no count gets more until they cover it.
    """
    scenario = plan.scenario
    numbers = list(range(1, scenario.replications + 1))
    if plan.engine == "events":
        ledgers = 24.0 * len(numbers) * scenario.cores * (len(plan.noise.names) + FIRST_SOURCE)
        require_memory(ledgers, f"The ledger of {counted(len(numbers), 'replication')}", "Use fewer.")
    given = [] if first is None else [first]
    noisy = [Job(number) for number in numbers[len(given) :]]
    ideal = [Job(number, plan.silence) for number in numbers[: None if plan.ideal_varies else 1]]
    outcomes = run_jobs(plan, noisy + ideal)
    runs = Runs(numbers, given + outcomes[: len(noisy)], outcomes[len(noisy) :] * (len(numbers) // len(ideal)))
    all_numbers, all_ideal = _with_ideal_runs(plan.quickest, plan.noise, runs)
    more = [Job(number) for number in all_numbers[len(numbers) :]]
    return Runs(all_numbers, runs.noisy + run_jobs(plan.quickest, more), all_ideal) if more else runs


def _on_halves(plan: Plan, noise: NoiseModel, runs: Runs, parts: list[Half], work_factor: float = 1.0) -> list[Runs]:
    if not parts:
        return []
    count = runs_a_half(noise, len(runs.numbers), _mean_runtime(runs.noisy), plan.cost_like(runs.noisy[0]))
    numbers = runs.numbers[:count]
    noises = [noise.half(part) if noise.has_room_in_halves else noise for part in parts]
    jobs = [Job(number, half, work_factor, noise is plan.noise) for half in noises for number in numbers]
    outcomes = run_jobs(plan, jobs, "Resampling the recording on")
    return [Runs(numbers, outcomes[first : first + count], runs.ideal[:count]) for first in range(0, len(jobs), count)]


def _judged(plan: Plan, runs: Runs, on_halves: list[Runs]) -> Runs:
    value, _, high = map(float, slowdown(plan.board, runs.noisy, runs.ideal))
    return with_halves(runs, on_halves, plan.noise, value, high)


def replicate(plan: Plan, variants: Mapping[tuple[str, str], Variant] = {}, first: Outcome | None = None) -> Runs:
    """Return the plan's own runs and those of each variant, on the whole noise and on the halves of its recordings."""
    runs = own_runs(plan, first)
    if plan.engine != plan.quickest.engine:  # the halves will have no ledger, so these runs stand alone
        count = plan.scenario.replications
        on_events = Runs(runs.numbers[:count], runs.noisy[:count], runs.ideal[:count])
        runs = replace(runs, on_events=_judged(plan, on_events, []))
    plan = plan.quickest
    parts = halves_for(plan.noise, len(runs.numbers), _mean_runtime(runs.noisy), plan.cost_like(runs.noisy[0]))
    runs = _judged(plan, runs, _on_halves(plan, plan.noise, runs, parts))
    for guess in plan.other_guesses():
        numbers, label = runs.numbers[:_RUNS_A_GUESS], "Trying another extrapolation on"
        silent, *noisy = run_jobs(guess, [Job(1, guess.silence), *map(Job, numbers)], label)
        runs.guesses.append(Runs(numbers, noisy, [silent] * len(numbers)))
    for key, (own, make_noise, work_factor) in variants.items():
        noise = make_noise()
        numbers, ideal = _with_ideal_runs(plan, noise, runs)
        jobs = [Job(number, noise, work_factor) for number in numbers]
        runs.variants[key] = whole = Runs(numbers, run_jobs(own, jobs, f"Trying the {key[0]} {key[1]} on"), ideal)
        runs.variant_limits[key] = Limits.of(noise)
        for half, its_half in zip(runs.halves, _on_halves(own, noise, whole, parts, work_factor), strict=True):
            half.variants[key] = its_half
    return runs
