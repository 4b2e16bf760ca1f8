"""The threshold that several recordings share, whether their files state it or only show it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jitterlab.base.units import Nanoseconds, format_time
from jitterlab.recordings.figures import watched_ns
from jitterlab.recordings.lengths import Lengths
from jitterlab.recordings.recording import Recording

_WINDOWS = np.array([1.02, 1.1, 1.3, 2.0])  # ratios of length, on either side of a suspected threshold
_LEVEL = 0.001
_GROWN = 2.5  # a ratio of rates that drift seldom makes


def has_lengths(recording: Recording) -> bool:
    """Tell whether it has events or a histogram, and so can be cut."""
    return recording.events is not None or recording.histogram is not None


def at_threshold(recordings: Sequence[Recording], threshold_ns: int) -> list[Recording]:
    """Cut all recordings at one threshold. One that has only totals stays as it is."""
    cut = list(recordings)
    for _ in range(2):  # a histogram may raise the threshold to the edge of a bucket
        common = Nanoseconds(max(threshold_ns, *(recording.threshold_ns or 0 for recording in cut)))
        cut = [each.above(common) if has_lengths(each) else each for each in cut]
    return cut


def common_threshold(recordings: Sequence[Recording]) -> int:
    """Return the highest threshold that any states, or that one shows by where its detours begin."""
    stated = max(recording.threshold_ns or 0 for recording in recordings)
    seen = _seen(recordings)
    starts = [own.low[0] for each, own in seen if each.threshold_ns is None and own.low[0] > stated]
    return max(stated, _highest_cut(seen, np.unique(starts)) if starts else 0)


def _seen(recordings: Sequence[Recording]) -> list[tuple[Recording, Lengths]]:
    """Return the recordings that have detours, each with their lengths, if some threshold is not stated."""
    if all(each.threshold_ns is not None or each.quantity != "stolen" for each in recordings):
        return []
    return [(each, own) for each in recordings if (own := Lengths.of(each)) is not None and own.count]


def _highest_cut(seen: Sequence[tuple[Recording, Lengths]], starts: NDArray[np.int64]) -> int:
    """Return the highest length at which some recordings begin abruptly, while the others' detours run on below it.

    That a recording has no short detours proves no threshold: its machine may simply have none.
    """
    edges = starts[:, None, None] * _WINDOWS[:, None] ** np.array([-1, 0, 0.5, 1])
    suspects, others = np.zeros((2, *edges.shape[:2], 3))
    events, longer, watched = np.zeros((3, 2, len(starts)))  # of the suspects and of the others
    times = [watched_ns(recording) or 0 for recording, _ in seen]
    for (_, own), time in zip(seen, times if all(times) else [1] * len(seen), strict=True):
        shorter = np.append(0, np.cumsum(own.counts))[np.searchsorted(own.low, edges)]
        counts = np.diff(shorter)
        sides = np.array([own.low[0] >= starts, own.low[0] < starts])
        suspects += counts * sides[0, :, None, None]
        others += counts * sides[1, :, None, None]
        events += own.count * sides
        longer += (own.count - shorter[:, 0, 1]) * sides
        watched += time * sides
    below, above, own_above = others[..., 0], others[..., 1:].sum(axis=-1), suspects[..., 1:].sum(axis=-1)
    # Fisher's exact test: the chance that none of the suspects' events is among those below.
    log_chance = special.betaln(above + own_above + 1, below + 1) - special.betaln(above + 1, below + 1)
    runs_on = (below > above / 4) & (above > below / 20)
    abrupt = suspects[..., 1] * above >= 0.7 * others[..., 1] * own_above
    # As many detours in all, and far more of them above the start, have merely grown longer.
    grown = (events[0] * watched[1] > 0.9 * events[1] * watched[0]) & (
        longer[0] * watched[1] > _GROWN * longer[1] * watched[0]
    )
    cut = ((log_chance < np.log(_LEVEL)) & runs_on & abrupt).any(axis=1) & ~grown
    return int(starts[cut].max(initial=0))


def threshold_warnings(given: Sequence[Recording], threshold_ns: int) -> list[str]:
    """Say what was left out to reach the common threshold, or that the files leave it in doubt."""
    stated = {recording.threshold_ns or 0 for recording in given}
    if threshold_ns > min(stated):
        why = "The thresholds differ" if len(stated) > 1 else "The shortest detours show that the thresholds differ"
        return [f"{why}, so events under {format_time(threshold_ns)} were left out."]
    shortest = sorted(int(own.low[0]) for _, own in _seen(given) if own.count)
    if not shortest or shortest[-1] <= 2 * shortest[0]:
        return []
    return [
        f"A threshold is not stated, and the shortest detours differ: {format_time(shortest[0])} and "
        f"{format_time(shortest[-1])}. If the thresholds did, give the highest with --threshold."
    ]
