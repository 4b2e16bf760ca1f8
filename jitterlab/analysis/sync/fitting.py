"""Log-normal fits to each kind of a recorded program's jitter, and the noise source that draws from them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jitterlab.analysis.fitting import ranking
from jitterlab.analysis.fitting.binning import BinnedLengths, Integers
from jitterlab.base.distributions import Distribution, Empirical
from jitterlab.base.errors import InputError
from jitterlab.base.units import Nanoseconds
from jitterlab.noise.delays import SyncDelay, SyncDelays
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram

FAMILY = "lognormal"


class KindFit(NamedTuple):
    """One kind's delays. Where there is no `fit`, or none that can be drawn from, `sizes` are the recorded ones."""

    kind: str
    times: Integers
    lengths: BinnedLengths
    kernel_calls: int
    fit: ranking.Fit | None
    closest: str | None  # the family with the lowest AIC
    sizes: Distribution

    @property
    def probability(self) -> float:
        """The chance for a call that enters the kernel, such that a replay bears as many delays as were recorded."""
        return min(self.lengths.total / self.kernel_calls, 1.0) if self.kernel_calls else 0.0


def fit_kinds(program: RecordedProgram) -> list[KindFit]:
    """Fit each kind that has delays. Time behind the program's own threads is left out: a simulation makes it again."""
    delays, fitted = program.latency - program.own_queueing[1], []
    for number, kind in enumerate(SYNC_KINDS):
        own = program.dependencies.kind == number
        rows = np.flatnonzero(own & (delays > program.threshold))
        if not len(times := delays[rows[np.argsort(program.calls.start[rows], kind="stable")]]):
            continue
        lengths = BinnedLengths.of_events(times, program.threshold)
        fits = ranking.rank(lengths)
        fit = next((each for each in fits if each.model.name == FAMILY), None)
        kernel_calls = int(np.count_nonzero(own & program.enters_kernel))
        closest = fits[0].model.name if fits else None
        fitted.append(KindFit(kind, times, lengths, kernel_calls, fit, closest, _sizes(fit, times, program.threshold)))
    return fitted


def _sizes(fit: ranking.Fit | None, times: Integers, threshold: int) -> Distribution:
    if fit is not None:
        with suppress(InputError):  # the threshold can lie too far out in the fit's tail to draw beyond it
            # A fit says nothing of lengths beyond the data, and left open, its tail would decide the answer.
            return fit.model.distribution(fit.row, threshold, int(times.max()))
    return Empirical(values=tuple(map(Nanoseconds, np.sort(times).tolist())))


def delays_of(fits: list[KindFit]) -> SyncDelays | None:
    """Return the noise source, unless no call that entered the kernel has a kind with delays."""
    delays = {
        each.kind.replace("-", "_"): SyncDelay(duration=each.sizes, probability=float(f"{each.probability:.4g}"))
        for each in fits
        if each.probability
    }
    return SyncDelays.of(delays) if delays else None
