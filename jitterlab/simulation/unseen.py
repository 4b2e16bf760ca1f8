"""The cost of noise that the runs cannot have met, which raises the upper end of an interval or leaves it open."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.sample import TAIL
from jitterlab.noise.untimed import overflows
from jitterlab.recordings.completeness import missing_from
from jitterlab.recordings.recording import Recording

_HEAVIEST_TAIL = 1.5  # the least Pareto index that is assumed; ten detours cannot tell a heavier one
_DECIDING = 0.5  # of the slowdown
_LEAST_NOISE_MET = 2 / 3


class Program(NamedTuple):
    """What decides how a rare detour tells on a program."""

    in_step: bool  # whether one late core holds up all the others
    phase_ns: float = 0  # the CPU time of one phase, over all threads, if it has phases


class Limits(NamedTuple):
    """All that is needed of some noise to say what its recordings cannot show."""

    cores: int
    share: float  # of all cores' time, in the long run
    random_share: float  # of that, what a run meets by chance
    recordings: list[Recording]
    cpu_time_ns: int
    cpus: int
    longest: NDArray[np.float64]  # as in `Sample`
    is_aligned: bool

    @classmethod
    def of(cls, noise: NoiseModel) -> "Limits":
        sample = noise.sample
        return cls(
            noise.cores,
            noise.mean_share,
            sample.random_share,
            sample.recordings,
            sample.cpu_time_ns,
            sample.cpus,
            sample.longest,
            sample.is_aligned,
        )


class Unseen(NamedTuple):
    """What to add to the upper end of a slowdown. If that is infinite, why, and what would bound it."""

    slowdown: float = 0.0
    reason: str = ""
    fix: str = ""
    record_ns: int | None = None

    @property
    def warnings(self) -> list[str]:
        """A sentence, if the upper end is open."""
        return [f"{self.reason} {self.fix[0].upper()}{self.fix[1:]}."] if self.reason else []


def lowest(noise: Limits, slowdown: float, low: float) -> float:
    """Return the lower end of a slowdown's interval. Without start times, all CPUs may have been stopped together."""
    if all(each.timed for each in noise.recordings) or not slowdown > 0:
        return low
    return low * min(noise.share / slowdown, 1)


def _too_short(noise: Limits, reason: str, cpu_time_ns: float) -> Unseen:
    cpus = noise.cpus
    digits = 1 - math.floor(math.log10(max(cpu_time_ns / cpus, 10)))
    needed = math.ceil(round(cpu_time_ns / cpus * 10.0**digits, 6)) * 10**-digits
    return Unseen(math.inf, reason, f"record {counted(cpus, 'CPU')} for at least {format_time(needed, 3)}", needed)


def _beyond_the_longest(noise: Limits, program: Program, slowdown: float, coupling: float) -> Unseen:
    """A recording as long again would hold one longer detour, on average. Hill's estimate says how much longer."""
    costs, recorded = noise.longest * coupling, noise.cpu_time_ns
    needed = 0.0 if noise.is_aligned else TAIL * program.phase_ns
    if not costs[0]:
        return _too_short(
            noise, "The recording has no detour, so it cannot say how long one lasts.", max(needed, TAIL * recorded)
        )
    inverse_index = np.log(costs[:-1] / costs[-1]).mean() if costs[-1] else math.inf
    excess = 1 / (max(1 / inverse_index, _HEAVIEST_TAIL) - 1) if inverse_index else 0.0
    # Long detours that would each cost x compound to a slowdown of exp(x) - 1, since a stretched run meets more.
    weight = costs[0] * max(excess, 1) / max(math.log1p(max(slowdown, 0)), noise.share) / _DECIDING
    if needed > recorded:
        reason = (
            f"The recording is too short for this size. Each phase waits for the longest detour in "
            f"{format_time(program.phase_ns, 3)} of CPU time, and only {format_time(recorded, 3)} were recorded."
        )
        return _too_short(noise, reason, needed)
    if weight > 1:
        reason = "A few long detours decide the slowdown, and the recording has too few to say how long they get."
        return _too_short(noise, reason, 2 * weight * recorded)
    return Unseen(float(costs[0] * excess))


def unseen(noise: Limits, program: Program, slowdown: float, high: float, met: float = math.nan) -> Unseen:
    """Judge a slowdown whose interval ends at `high`, from runs that lost the share `met` of their time."""
    share = noise.share
    if math.isnan(slowdown):
        return Unseen()
    # The part of the cores that a detour on one holds up.
    coupling = 1.0 if program.in_step or not share else float(np.clip(slowdown / share, 1, noise.cores)) / noise.cores
    found = _beyond_the_longest(noise, program, slowdown, coupling) if noise.recordings else Unseen()
    if found.reason:
        return found
    if met < _LEAST_NOISE_MET * noise.random_share:
        reason = (
            f"The runs lost {format_percent(met)} of their time, and in the long run this noise takes "
            f"{format_percent(share)}, so they missed rare, long detours."
        )
        return Unseen(math.inf, reason, "raise replications or lengthen the run")
    for recording in noise.recordings:
        if (missing := missing_from(recording)).share or missing.events:
            reason = f"{recording.name} lacks some of its detours, which may have been of any length."
            return Unseen(math.inf, reason, "record again with jitterlab measure")
    if untimed := [each for each in noise.recordings if not each.timed]:
        fix = "record start times with jitterlab measure"
        if count := sum(map(overflows, untimed)):
            return Unseen(
                math.inf, f"The lengths of {counted(count, 'detour')} in an overflow bucket are a guess.", fix
            )
        # At worst no two detours overlap, and each holds up all that it can.
        held_up = share * (1 if noise.is_aligned else noise.cores * coupling)
        if held_up > _DECIDING:
            return Unseen(math.inf, "Without start times, detours may have come in clusters that cost far more.", fix)
        if slowdown > 0:
            return Unseen(found.slowdown + max(held_up / (1 - held_up) / slowdown - 1, 0) * high)
    return found
