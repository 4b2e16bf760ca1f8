"""Test whether the tail changed between two recordings, from their events or their histograms."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitterlab.analysis.observed import Observed, span_of
from jitterlab.analysis.rate_changes import change_between, count_p_value
from jitterlab.recordings.figures import Figures, watched_ns
from jitterlab.recordings.lengths import PERCENTILES, Lengths
from jitterlab.recordings.recording import Recording

_STATISTICS = PERCENTILES | {"max": Fraction(1)}
_LEVEL = 0.01 / len(_STATISTICS)
_LEAST_RATIO = 1.25  # a machine drifts between runs, so a smaller change is none


class _Side(NamedTuple):
    recording: Recording
    lengths: Lengths
    max_ns: int | None

    def most(self, quantile: Fraction) -> float:
        """Return the most that a quantile can be. A known maximum bounds an overflow bucket."""
        high = self.lengths.bounds(quantile)[1]
        return float(self.max_ns) if high == float("inf") and self.max_ns is not None else high

    def beyond(self, limit_ns: float, exposure: int) -> Observed:
        """Return the events that are longer than a limit."""
        if not self.recording.timed:
            return Observed(np.ones(1), np.array([self.lengths.longer_than(limit_ns)[0]]), None, exposure)
        detours = self.recording.detours()
        return Observed.of_events(detours[detours["duration_ns"] > limit_ns], exposure, span_of(self.recording))


def _is_higher(high: _Side, low: _Side, quantile: Fraction) -> bool:
    """Tell whether `high` passes `low`'s quantile, by a margin, significantly more often than `low` itself does."""
    edge, events = low.most(quantile), (low.lengths.count, high.lengths.count)
    counts = (low.lengths.longer_than(edge)[0], high.lengths.longer_than(_LEAST_RATIO * edge)[0])
    if counts[1] <= events[1] - high.lengths.rank(quantile) or count_p_value(counts, events, 1) >= _LEVEL:
        return False
    # Taking short detours away raises every percentile, so the long ones must also come more often in time.
    times = watched_ns(low.recording) or 0, watched_ns(high.recording) or 0
    exposures = times if high.recording.quantity != "wakeup" and all(times) else events
    pair = low.beyond(edge, exposures[0]), high.beyond(_LEAST_RATIO * edge, exposures[1])
    change = change_between(*pair, counts_only=True)
    return change.direction == "worse" and change.p_value < _LEVEL


def _change(before: _Side, after: _Side, quantile: Fraction) -> str | None:
    if _is_higher(after, before, quantile):
        return "worse"
    if _is_higher(before, after, quantile):
        return "better"
    if all(side.lengths.bounds(quantile)[1] < float("inf") for side in (before, after)):
        return "same"
    # What lies in an overflow bucket cannot be counted, so only two close maxima settle it.
    maxima = sorted(side.max_ns for side in (before, after) if side.max_ns is not None)
    return "same" if quantile == 1 and len(maxima) == 2 and maxima[1] <= _LEAST_RATIO * maxima[0] else None


def tail_table(recordings: list[Recording], figures: list[Figures]) -> pd.DataFrame:
    """Return each percentile and the maximum, before and after. A change that cannot be tested is None."""
    sides = [
        _Side(recording, lengths, own["max_ns"])
        for recording, own in zip(recordings, figures, strict=True)
        if (lengths := Lengths.of(recording)) is not None and lengths.count
    ]
    before, after = figures
    table = pd.DataFrame(
        {
            "statistic": name,
            "before_ns": before[f"{name}_ns"],
            "after_ns": after[f"{name}_ns"],
            "change": _change(sides[0], sides[1], quantile) if len(sides) == 2 else None,
            "before_at_least_ns": before.get(f"{name}_at_least_ns"),
            "after_at_least_ns": after.get(f"{name}_at_least_ns"),
        }
        for name, quantile in _STATISTICS.items()
    )
    return table.astype({str(column): "Int64" for column in table if str(column).endswith("_ns")})
