"""Find trains of evenly spaced events among others.

This is sequential deinterleaving, as for radar pulses. Peaks among the lags between events propose periods; the
shortest that passes a test is taken; its events are removed; and the search goes on. Unlike a spectrum it
follows a daemon whose phase drifts, and it tells close periods apart after a few beats.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Times = NDArray[np.float64]

_TOLERANCES = (1e-4, 1e-3, 1e-2, 0.04, 0.12)  # how far a beat may stray, as a part of the period
_NEIGHBOURS = 32  # a train is found if fewer other events than this lie between its beats
_SEARCHED = 3000  # events; what is found among them is then followed through all
_FEWEST_EVENTS = 5
_SHORTEST_PERIOD_NS = 20_000
_MOST_TRAINS = 6
_LEAST_COVERAGE = 0.2  # of the beats must have both their neighbours
_LEAST_EXTENT = 0.1  # of the recording: one burst of evenly spaced events is no period
# A false-alarm rate of 1 in 1,000, shared by about 30 searches of 15 / tolerance periods each.
_LEVEL_BY_TOLERANCE = 1e-3 / (30 * 15)


class Train(NamedTuple):
    """A period, how exactly it is kept, and the positions of the events that keep it."""

    period_ns: float
    tolerance: float
    members: NDArray[np.intp]

    def beats_with(self, other: "Train", multiple: int = 1) -> bool:
        """Tell whether its period is this multiple of another's. A mean of many intervals is more exact than each."""
        slack = min(max(self.tolerance / 2, other.tolerance / 2, 1e-3), 0.03)
        return abs(self.period_ns / (multiple * other.period_ns) - 1) <= slack


class _Guess(NamedTuple):
    period_ns: float
    tolerance: float

    @property
    def slack_ns(self) -> float:
        return self.period_ns * self.tolerance


def find_trains(starts: Times, span_ns: float) -> list[Train]:
    """Return the trains among sorted start times, from a recording of this length."""
    left = np.arange(len(starts))
    trains: list[Train] = []
    while len(left) >= _FEWEST_EVENTS and len(trains) < _MOST_TRAINS:
        times = starts[left]
        guess = _shortest_period(times, span_ns, [train.period_ns for train in trains])
        if guess is None:
            break
        period_ns, taken = _follow(times, guess)
        trains.append(Train(period_ns, guess.tolerance, left[taken]))
        left = left[~taken]
    return trains


def find_loose_train(starts: Times) -> Train | None:
    """Return the period of events that are all one train, on a fixed beat but too often late for `find_trains`.

    That is a daemon on a busy CPU. This is Rayleigh's test of phases, at the frequencies near the events' own rate.
    """
    count, extent = len(starts), starts[-1] - starts[0]
    if not (4 * _FEWEST_EVENTS <= count <= _SEARCHED and extent > 0):
        return None
    cells = np.bincount(np.rint((starts - starts[0]) / extent * 16 * count).astype(np.intp))
    first = round(6.4 * count)  # with the padding, place 8 * count is one beat for each event
    spectrum = np.fft.rfft(cells, 8 * 16 * count)[first : 10 * count]
    power = np.abs(spectrum) ** 2 / count
    peak = int(power.argmax())
    background = max(float(np.median(power)) / math.log(2), 1)  # clusters raise the power everywhere
    period_ns = 8 * extent / (first + peak)
    beats = np.rint((starts - starts[0]) / period_ns + np.angle(spectrum[peak]) / (2 * math.pi))
    filled = len(np.unique(beats)) / (beats[-1] - beats[0] + 1)
    if power[peak] / background < math.log(3 * count / 1e-3) or filled < 0.8:
        return None
    return Train(period_ns, _TOLERANCES[-1], np.arange(count))


def _shortest_period(times: Times, span_ns: float, found: list[float]) -> _Guess | None:
    skipped = max(len(times) - _SEARCHED, 0) // 2
    sample = times[skipped : skipped + _SEARCHED]
    sample_span_ns = sample[-1] - sample[0] if len(sample) < len(times) else span_ns
    guesses = _guesses(sample)
    grids = [*found, *(guess.period_ns for guess in guesses[:8])]
    passed: list[tuple[float, _Guess]] = []
    for guess in guesses:
        if passed and guess.period_ns > 1.3 * passed[0][1].period_ns:
            break  # up to here, the guesses may be the same train at other tolerances
        if _lasts(sample, guess, sample_span_ns):
            log_chance = _log_chance(sample, guess, grids)
            if log_chance < math.log(_LEVEL_BY_TOLERANCE * guess.tolerance) and _lasts(times, guess, span_ns):
                passed.append((log_chance, guess))
    return _fundamental(sample, min(passed)[1]) if passed else None


def _fundamental(times: Times, guess: _Guess) -> _Guess:
    """Where a period has just failed the test, a multiple of it may pass. Its parts are then kept as well as it is."""
    heads = times[_is_head(times, guess)]
    least = 0.7 * len(_middles(heads, guess.period_ns, guess.slack_ns))
    for parts in range(min(8, int(0.2 / guess.tolerance)), 1, -1):
        if len(_middles(heads, guess.period_ns / parts, guess.slack_ns)) >= least:
            return _Guess(guess.period_ns / parts, guess.tolerance * parts)
    return guess


def _guesses(times: Times) -> list[_Guess]:
    """Return the lags that are more common than those around them, the shortest first."""
    lags = np.concatenate([times[step:] - times[:-step] for step in range(1, min(_NEIGHBOURS + 1, len(times)))])
    logs = np.log(np.sort(lags[(lags >= _SHORTEST_PERIOD_NS) & (lags <= (times[-1] - times[0]) / 3.5)]))
    guesses = []
    for tolerance in _TOLERANCES:
        cells = np.floor(logs / tolerance)
        centres = (cells[np.diff(cells, prepend=-1) > 0] + 1) * tolerance
        first, last = np.searchsorted(logs, centres - tolerance), np.searchsorted(logs, centres + tolerance)
        reach = max(4 * tolerance, 0.1)
        around = np.searchsorted(logs, centres + reach) - np.searchsorted(logs, centres - reach) - (last - first)
        expected = (around + 1) * tolerance / (reach - tolerance)
        excess = np.where(last - first >= _FEWEST_EVENTS - 1, (last - first - expected) / np.sqrt(expected + 0.25), 0)
        peaks = np.flatnonzero((excess > 3) & (excess >= np.roll(excess, 1)) & (excess >= np.roll(excess, -1)))
        strong = peaks[excess[peaks] >= 0.3 * excess.max(initial=0)]
        for peak in {*peaks[:4], *strong[:8], *peaks[np.argsort(-excess[peaks])[:4]]}:
            guesses.append(_Guess(math.exp(logs[(first[peak] + last[peak]) // 2]), tolerance))
    return sorted(guesses)


def _is_head(times: Times, guess: _Guess) -> NDArray[np.bool_]:
    """Events that the tolerance cannot tell apart are one beat, at the time of the first."""
    return np.diff(times, prepend=-np.inf) > 2 * guess.slack_ns


def partners(heads: Times, lag_ns: float, slack_ns: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the positions of the events that have another one `lag_ns` later, and of those others."""
    later = np.searchsorted(heads, heads + lag_ns - slack_ns).clip(max=len(heads) - 1)
    linked = np.flatnonzero(np.abs(heads[later] - heads - lag_ns) <= slack_ns)
    return linked, later[linked]


def _middles(heads: Times, lag_ns: float, slack_ns: float) -> Times:
    """Return the events that have others one lag before them and one lag after."""
    earlier, later = partners(heads, lag_ns, slack_ns)
    followed = np.zeros(len(heads), bool)
    followed[earlier] = True
    return heads[later[followed[later]]]


def _lasts(times: Times, guess: _Guess, span_ns: float) -> bool:
    """Tell whether a good part of the beats is there, over a good part of the recording."""
    middles = _middles(times[_is_head(times, guess)], guess.period_ns, guess.slack_ns)
    if len(middles) < _FEWEST_EVENTS - 2:
        return False
    beats = np.rint((middles - middles[0]) / guess.period_ns)
    present, due = np.count_nonzero(np.diff(beats)) + 1, beats[-1] + 1
    enough = present >= max(_FEWEST_EVENTS - 2, _LEAST_COVERAGE * due)
    return bool(enough and (present + 2) * guess.period_ns >= _LEAST_EXTENT * span_ns)


def _log_chance(times: Times, guess: _Guess, grids: list[float]) -> float:
    """Return the logarithm of the chance that events with no such period keep it so well."""
    heads, period, slack = times[_is_head(times, guess)], guess.period_ns, guess.slack_ns

    def count(lag_ns: float) -> int:
        return len(_middles(heads, lag_ns, slack))

    at_random = len(heads) * (2 * slack * len(heads) / (heads[-1] - heads[0] + period)) ** 2
    # Clusters raise the count at the lags around too. So does a grid, such as the tick's, at its own multiples.
    around = min(max(count(period + side * step * slack) for step in (2.1, 2.6, 3.1, 3.6)) for side in (-1, 1))
    steps = {period / round(period / grid) for grid in grids if 2 * slack < grid < period / 1.8}
    on_grid = max((min(count(period - step), count(period + step)) for step in steps), default=0)
    seen, expected = count(period), max(at_random, around, on_grid)
    # A few events among many may line up on a grid that was too sparse to be noticed.
    if seen < 3 * expected or seen < min(10, len(heads) / 5):
        return 0.0
    # Either many short chains arise by chance (a Poisson tail, by its first term), or a single long one does.
    scattered = seen * math.log(expected) - expected - special.gammaln(seen + 1) + math.log(2)
    chained = math.log(len(heads)) + (seen + 1) / 2 * math.log(expected / len(heads))
    return float(max(scattered, chained))


def _follow(times: Times, guess: _Guess) -> tuple[float, NDArray[np.bool_]]:
    """Return a train's period, and which events belong to it."""
    is_head = _is_head(times, guess)
    heads = times[is_head]
    earlier, later = partners(heads, guess.period_ns, guess.slack_ns)
    chained = np.isin(earlier, later) | np.isin(later, earlier)
    taken = np.zeros(len(heads), bool)
    taken[earlier[chained]] = taken[later[chained]] = True
    period_ns, beats = float((heads[later] - heads[earlier])[chained].mean()), heads[taken]
    for apart in 2 ** np.arange(1, 10):  # the further apart two beats are, the less their jitter counts
        earlier, later = partners(beats, apart * period_ns, 2 * guess.slack_ns)
        if len(earlier) < len(beats) / 3:
            break
        period_ns = float((beats[later] - beats[earlier]).mean() / apart)
    return period_ns, taken[np.cumsum(is_head) - 1]
