"""Describe each source of a recording by a period or a rate, and fitted or empirical sizes."""

import math
from typing import NamedTuple

import numpy as np

from jitterlab.analysis.fitting.binning import BinnedLengths, Integers, Occurrences, events_of
from jitterlab.analysis.fitting.ranking import Fit
from jitterlab.analysis.trains import find_trains
from jitterlab.base.distributions import Constant, Distribution, Empirical
from jitterlab.base.errors import InputError
from jitterlab.base.units import Hertz, Nanoseconds
from jitterlab.noise.sources import NoiseSource, Periodic, Poisson
from jitterlab.noise.untimed import bucket_sizes
from jitterlab.recordings.figures import watched_ns
from jitterlab.recordings.recording import Recording

_EXACT_LENGTHS = 200  # the longest so many are kept as they are, since they decide the cost at scale
_GROUP_WIDTH = 0.02


class SourceModel(NamedTuple):
    """One source. `fitted` is `empirical` again, and `fit` None, where no family could be fitted."""

    rate_hz: float
    period_ns: int | None
    fit: Fit | None
    fitted: Distribution
    empirical: Distribution

    def with_sizes(self, sizes: Distribution) -> NoiseSource:
        """Return the source for a scenario."""
        if self.period_ns is not None:
            return Periodic(period=Nanoseconds(self.period_ns), duration=sizes)
        return Poisson(rate=Hertz(f"{self.rate_hz:.6g}"), duration=sizes)


def model_source(recording: Recording, source: str | None, lengths: BinnedLengths, fits: list[Fit]) -> SourceModel:
    """Model a named source, or with None the whole recording, as the same on every core."""
    rate_hz = 1e9 * lengths.total / (watched_ns(recording) or math.nan)
    if lengths.step is None:
        period_ns, empirical = None, bucket_sizes(recording)
        longest = int(empirical.reduced.components["maximum"].max())
    else:
        events = events_of(recording, source)
        period_ns, empirical = _period(events, recording), empirical_sizes(events.durations)
        longest = int(events.durations.max())
    cut = math.floor(lengths.floor + 0.5)  # the whole nanosecond at which the fits are cut off
    for fit in fits:
        # A fit says nothing of lengths beyond the data, and left open, a heavy tail would decide the answer.
        try:
            return SourceModel(rate_hz, period_ns, fit, fit.model.distribution(fit.row, cut, longest), empirical)
        except InputError:  # the threshold lies so far out in this fit's tail that it cannot be drawn from
            continue
    return SourceModel(rate_hz, period_ns, None, empirical, empirical)


def _period(events: Occurrences, recording: Recording) -> int | None:
    """Return the period, if it accounts for nearly all the events, and every CPU has nearly all its beats."""
    if events.starts is None or recording.span_ns is None:
        return None
    counts = np.array([np.count_nonzero(events.cpus == cpu) for cpu in recording.cpus])
    starts = np.sort(events.starts[events.cpus == recording.cpus[int(counts.argmax())]])
    for train in find_trains(starts.astype(float), recording.span_ns):
        beats = recording.span_ns / train.period_ns
        if len(train.members) >= 0.8 * len(starts) and np.abs(counts - beats).max() <= 0.05 * beats + 1:
            return round(float(f"{train.period_ns:.5g}"))
    return None


def empirical_sizes(durations: Integers) -> Distribution:
    """Return the recorded lengths. Of very many, the shorter ones are grouped, each group at its mean."""
    values, counts = np.unique(durations, return_counts=True)
    if len(values) == 1:
        return Constant(value=Nanoseconds(values[0]))
    groups = np.floor(np.log(values) / _GROUP_WIDTH)
    leads = np.diff(groups, prepend=-1) > 0
    leads[-_EXACT_LENGTHS:] = True
    firsts = np.flatnonzero(leads)
    weights = np.add.reduceat(counts, firsts)
    means = np.add.reduceat(values * counts.astype(float), firsts) / weights
    return Empirical(values=tuple(Nanoseconds(round(mean)) for mean in means), weights=tuple(weights.tolist()))
