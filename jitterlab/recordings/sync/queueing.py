"""Tell the time that a program's threads queued behind one another from the time that the machine cost them.

With R threads able to run on N cores, R - N must queue, and a simulated scheduler will make them do so again. Only
the queueing beyond that is the machine's doing. Counting both as noise would count the first twice.
"""

from typing import NamedTuple

import numpy as np

from jitterlab.recordings.sync.calls import NONE, WAITS, Calls, Integers
from jitterlab.recordings.sync.dependencies import Dependencies


class Stretches(NamedTuple):
    """Stretches of threads' time, one a row. What is neither `asleep` nor `queued` was spent on a CPU."""

    start: Integers
    length: Integers
    asleep: Integers
    queued: Integers

    @property
    def running(self) -> Integers:
        """The time on a CPU."""
        return self.length - self.asleep - self.queued


def stretches_of(calls: Calls, found: Dependencies) -> tuple[Stretches, Stretches]:
    """Return each row's gap since the last call, and the part of its call in which it waited for no other thread."""
    gaps = Stretches(calls.start - calls.gap, calls.gap, calls.off_before - calls.queued_before, calls.queued_before)
    length = calls.end - found.ready
    on_cpu = calls.end - calls.start - calls.off
    asleep = np.where(found.waited, 0, calls.off - calls.queued)
    # The CPU time of a call that waited may have gone to spinning before the wait was over.
    queued = np.where(found.waited, np.maximum(length - on_cpu, calls.queued).clip(0, length), calls.queued)
    return gaps, Stretches(found.ready, length, asleep, queued)


def overtaken(calls: Calls, found: Dependencies) -> Stretches:
    """Return each wait's time from its signal to the last release of its mutex. While that was free, it queued."""
    since = np.maximum(calls.start[found.signaller], calls.start)
    length = np.where(calls.are(*WAITS) & (found.signaller != NONE), found.ready - since, 0)
    held = np.minimum(found.held, length)
    return Stretches(found.ready - length, length, held, length - held)


def own_queueing(calls: Calls, gaps: Stretches, tails: Stretches, woken: Stretches, cores: int) -> list[Integers]:
    """Return the part of the `queued` of each gap, tail and overtaken wait that was for want of more cores."""
    # Within a call, as in a wait that times out, a thread sleeps first and queues afterwards.
    tails = Stretches(tails.start + tails.asleep, tails.length - tails.asleep, 0 * tails.asleep, tails.queued)
    away = np.flatnonzero(np.concatenate([each.queued + each.asleep for each in (gaps, tails, woken)]))
    own = np.zeros(3 * len(calls.start), np.int64)
    if len(calls.firsts) > cores and any(each.queued.any() for each in (gaps, tails, woken)):
        absences = Stretches(*(np.concatenate(each)[away] for each in zip(gaps, tails, woken, strict=True)))
        own[away] = _shared_out(calls, absences, tails.start - woken.length, tails.running, cores)
    return np.split(own, 3)


def _shared_out(calls: Calls, absences: Stretches, ready: Integers, running: Integers, cores: int) -> Integers:
    """Where in a stretch its absence lay is unknown, so it is spread evenly."""
    waits, count = np.flatnonzero(ready > calls.start), len(absences.start)
    spun = (calls.end - calls.start - calls.off - running)[waits].clip(0)  # and so kept a CPU from the others
    begins = np.concatenate([absences.start, calls.start[waits], calls.start[calls.firsts]])
    ends = np.concatenate([absences.start + absences.length, ready[waits], calls.end[calls.lasts]])
    times, places = np.unique(np.concatenate([begins, ends]), return_inverse=True)
    begun, ended = np.split(places, 2)

    def level(weights: np.ndarray) -> np.ndarray:
        changes = np.bincount(begun, weights, len(times)) - np.bincount(ended, weights, len(times))
        return np.asarray(np.cumsum(changes)[:-1])

    lives = np.concatenate([(spun / (ready - calls.start)[waits]).clip(max=1) - 1, np.ones(len(calls.firsts))])
    density = absences.queued / absences.length
    runnable = level(np.concatenate([-absences.asleep / absences.length, lives]))
    queueing = level(np.concatenate([density, 0 * lives]))
    surplus = np.where(runnable > cores + 1e-6, runnable - cores, 0)
    so_far = np.append(0, np.cumsum(np.minimum(surplus / np.maximum(queueing, 1e-9), 1) * np.diff(times)))
    own = np.minimum(density * (so_far[ended[:count]] - so_far[begun[:count]]), absences.queued)

    # Even spreading misplaces some queueing, but the total that the surplus forces is known exactly.
    unexplained = np.where(own > 0, absences.queued - own, 0)
    shortfall = float(surplus @ np.diff(times)) - own.sum()
    if shortfall > 0 and unexplained.any():
        own += unexplained * min(shortfall / unexplained.sum(), 1)
    return np.asarray(np.rint(own), np.int64)
