"""Test whether some noise changed between two recordings.

Real noise drifts and comes in bursts, so counting its events as independent would find changes everywhere. Each
recording is cut into blocks of time instead, and their series says how much a figure varies by itself. Sums show a
change in rare or clustered events. The steady level, between the bursts, shows one that they would hide.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jitterlab.analysis.long_run_variance import Floats, Variance, variance_of_mean
from jitterlab.analysis.observed import Observed

# A machine also drifts between runs, which no one run shows. Smaller ratios than these are not a change.
_LEAST_COUNT_RATIO = 1.3
_LEAST_TIME_RATIO = 1.4
_LEAST_COST_RATIO = 1.25
_LEAST_LENGTH_SCATTER = 0.1  # of the logarithm, between blocks
_UNTIMED_DISPERSION = 3.0  # without start times, events are taken to come three at a time
_BLOCKS = (32, 256)  # in the shorter recording
_MOST_BLOCKS = 2**16
_EVENTS_A_BLOCK = 8
_FEWEST_BLOCKS = 8
_BURST_DEVIATIONS = 3.0  # how far above the median block a burst lies


class Change(NamedTuple):
    """The chance of so large a change in unchanged noise, and the figure that shows it best, after over before."""

    p_value: float
    ratio: float = 1.0
    figure: str | None = None

    @property
    def direction(self) -> str:
        """`worse` or `better`."""
        return "worse" if self.ratio > 1 else "better"


def count_p_value(counts: tuple[float, float], exposures: tuple[float, float], dispersion: ArrayLike) -> Floats:
    """Return the two-sided chance of so uneven a split, if both exposures have one rate.

    The events come `dispersion` at a time, which may be an array of such numbers.
    """
    more = int(counts[1] * exposures[0] > counts[0] * exposures[1])
    many, few = (np.divide(counts[side], dispersion) for side in (more, 1 - more))
    chances = special.betainc(many, few + 1, exposures[more] / sum(exposures)) if counts[more] else np.ones_like(many)
    return np.asarray(np.minimum(2 * chances, 1))


def _ratio(before: float, after: float) -> float:
    return after / before if before else math.inf if after else 1.0


def _is_sizeable(ratio: float, least: float, *costs: float) -> bool:
    """Tell whether a figure changed by enough, and the time taken with it."""
    if ratio > 1:
        return ratio >= least and max(costs) >= _LEAST_COST_RATIO
    return ratio <= 1 / least and min(costs) <= 1 / _LEAST_COST_RATIO


def _block_counts(pair: Sequence[Observed]) -> list[int]:
    """Return how many blocks each side is cut into. Both have blocks of one exposure, or they would not be alike."""
    exposures = np.array([side.exposure for side in pair], float)
    events = max(side.count / side.exposure for side in pair) * exposures.min()
    blocks = np.clip(events / _EVENTS_A_BLOCK, *_BLOCKS) * exposures / exposures.min()
    return [max(round(each), 2) for each in blocks / max(blocks.max() / _MOST_BLOCKS, 1)]


def _variance_between(pair: Sequence[Observed], series: Sequence[Floats]) -> Variance:
    """Return the variance of the difference between the means of both sides' series."""
    spans = [side.span_ns or 1 for side in pair]
    short, long = np.argsort(spans)
    if spans[long] < 1.5 * spans[short]:
        return variance_of_mean(*series)
    # The longer recording may show a drift that the shorter is too short for.
    foreseen = variance_of_mean(series[long], part=spans[short] / spans[long])
    of_short = max(variance_of_mean(series[short]), foreseen, key=lambda variance: variance.typical)
    return of_short.plus(variance_of_mean(series[long]))


def _dispersion(side: Observed, other: Observed, blocks: int) -> Variance:
    """Return about how much of a side's total comes at a time: the total's variance over the total."""
    alone = float(side.lengths**2 @ side.counts) / side.total_ns
    if not side.span_ns or not other.span_ns:
        return Variance(np.array([_UNTIMED_DISPERSION * alone]), np.ones(1), math.inf)
    part = min(other.span_ns / side.span_ns, 1)
    variance = variance_of_mean(side.by_block(side.lengths, blocks), part=part)
    dispersion = variance.scaled(part * blocks**2 / side.total_ns, alone)
    if side.period_ns is None or other.span_ns < 2 * side.period_ns or alone != 1:
        return dispersion
    # A source that keeps a period varies less than one that comes at random, so a count of a few beats is enough.
    astray = abs(side.cpus * side.span_ns / side.period_ns - side.count) + side.cpus
    return dispersion._replace(values=np.minimum(dispersion.values, astray / side.count))


def _sum_p_value(pair: Sequence[Observed], blocks: Sequence[int]) -> float:
    """Test the sums of the lengths, as counts of clusters that are as large as on the more clustered side."""
    before, after = pair
    sides = [(before, after, blocks[0]), (after, before, blocks[1])]
    dispersion = max((_dispersion(*side) for side in sides if side[0].total_ns), key=lambda each: each.typical)
    totals, exposures = (before.total_ns, after.total_ns), (before.exposure, after.exposure)
    return float(dispersion.chances @ count_p_value(totals, exposures, dispersion.values))


def _between_bursts(pair: Sequence[Observed], blocks: Sequence[int]) -> tuple[float, list[Floats]]:
    """Return the ratio of the lengths' sums outside the bursts, and each side's logarithms of those blocks' sums."""
    unit = max(float(np.median(np.concatenate([side.lengths for side in pair]))), 1)
    sums = [side.by_block(side.lengths / unit, count) for side, count in zip(pair, blocks, strict=True)]
    logs = [np.log(own + 0.5) for own in sums]
    low, middle = np.array([np.quantile(own, [0.05, 0.5]) for own in logs]).T
    # The spread is that below the median, where no burst is, and at least Poisson's. The wider serves both sides:
    # a level that one side holds for long is no burst on the other.
    spread = max((middle - low).max() / 1.645, math.exp(-middle.min() / 2))
    calm = [own <= median + _BURST_DEVIATIONS * spread for own, median in zip(logs, middle, strict=True)]
    rates = (own[kept].mean() * len(own) / side.exposure for own, kept, side in zip(sums, calm, pair, strict=True))
    return _ratio(*rates), [own[kept] for own, kept in zip(logs, calm, strict=True)]


def _level_p_value(pair: Sequence[Observed], ratio: float, logs: Sequence[Floats]) -> float:
    rise = logs[1].mean() - logs[0].mean()
    if (rise > 0) != (ratio > 1) or min(map(len, logs)) < _FEWEST_BLOCKS:
        return 1.0
    return _variance_between(pair, logs).p_value(rise)


def _length_change(pair: Sequence[Observed], blocks: Sequence[int], costs: Sequence[float]) -> Change:
    """Test the mean logarithm of the lengths, as the blocks that have events give it."""
    series = []
    for side, count in zip(pair, blocks, strict=True):
        events = side.by_block(np.ones(side.count), count)
        series.append(side.by_block(np.log(side.lengths.clip(1)), count)[events > 0] / events[events > 0])
    if min(map(len, series)) < 2:
        return Change(1.0)
    rise = series[1].mean() - series[0].mean()
    if not _is_sizeable(math.exp(rise), _LEAST_TIME_RATIO, *costs):
        return Change(1.0)
    least = sum(_LEAST_LENGTH_SCATTER**2 / (len(own) - 1) for own in series)
    return Change(_variance_between(pair, series).scaled(1, least).p_value(rise), math.exp(rise), "length")


def _tests(pair: Sequence[Observed], counts_only: bool) -> Iterator[Change]:
    """Yield each test that these recordings allow. One whose change is too small to count has a p-value of 1."""
    blocks, counted = _block_counts(pair), [side.counted() for side in pair]
    views = [("rate", counted, _LEAST_COUNT_RATIO)] + [("time", list(pair), _LEAST_TIME_RATIO)] * (not counts_only)
    costs = [_ratio(*(side.fraction for side in views[-1][1]))]
    for name, sides, least in views:
        ratio = _ratio(*(side.fraction for side in sides))
        yield Change(_sum_p_value(sides, blocks), ratio, name) if _is_sizeable(ratio, least, *costs) else Change(1.0)
    if all(side.span_ns for side in pair):
        levels = [_between_bursts(sides, blocks) for _, sides, _ in views]
        costs.append(levels[-1][0])
        for (name, _, least), (ratio, logs) in zip(views, levels, strict=True):
            sizeable = _is_sizeable(ratio, least, costs[-1])
            yield Change(_level_p_value(pair, ratio, logs), ratio, f"steady {name}") if sizeable else Change(1.0)
    if not counts_only and all(side.places is not None and side.count for side in pair):
        yield _length_change(pair, blocks, costs)


def change_between(before: Observed, after: Observed, *, counts_only: bool = False) -> Change:
    """Test for a change in the events' rate, their length or the time that they take.

    The tests are joined by Simes's rule (1986), which costs little where they all tell the same.
    """
    if not before.count + after.count:
        return Change(1.0)
    tests = list(_tests((before, after), counts_only))
    ordered = np.sort([test.p_value for test in tests])
    p_value = float((ordered * len(tests) / np.arange(1, len(tests) + 1)).min())
    # Where the whole time is known to have changed, that decides the direction.
    shown = next((test for test in tests if test.figure == "time" and test.p_value < 0.01), None)
    return (shown or min(tests, key=lambda test: test.p_value))._replace(p_value=p_value)


def time_ratio(before: Observed, after: Observed) -> tuple[float, float, float]:
    """Return the time taken after over that before, and its 95% interval. What cannot be known is NaN."""
    pair = (before, after)
    ratio = after.fraction / before.fraction if before.total_ns else math.nan
    if not all(side.span_ns and side.total_ns and side.count > 1 for side in pair):
        return ratio, math.nan, math.nan
    series = [side.by_block(side.lengths, count) for side, count in zip(pair, _block_counts(pair), strict=True)]
    factor = math.exp(_variance_between(pair, [own / own.mean() for own in series]).margin())
    return ratio, ratio / factor, ratio * factor


def discoveries(p_values: list[float], counts: list[int], level: float) -> list[bool]:
    """Tell which p-values are significant together, by Holm's method.

    A source with under five events in all can hardly be significant, so it does not weigh on the others.
    """
    left = max(sum(count >= 5 for count in counts), 1)
    found = [False] * len(p_values)
    for place in np.argsort(p_values):
        if p_values[place] * left > level:
            break
        found[place], left = True, max(left - 1, 1)
    return found
