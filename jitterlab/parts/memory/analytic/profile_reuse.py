"""A profile's reuse of lines in each cache, in closed form.

A line of a loop comes back after a fixed window, and a line of a random region after an exponential one. Behind
another cache, only the longer windows are left, which makes a shifted exponential with the same mean as the misses.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jitterlab.parts.memory.analytic.curves import BINS, CODE, DATA, Floats, Reuse, Shape, binomial, probabilities
from jitterlab.workloads.profile import Profile, Use

_BIN_RATIO = 2**0.5
_SKEW_CLASSES = 12


@dataclass(frozen=True)
class _Lines:
    """Lines that are used alike. Rates are for an instruction."""

    sort: int
    count: float
    entries: float  # uses that come back to a line after the rest of the region
    uses: float  # those, and the uses that follow them at once
    writes: float
    is_loop: bool
    skip: int  # lines from one that is used to the next
    shift: float = 0.0
    share: float = 1.0  # of a loop's lines that get this far

    @property
    def period(self) -> float:
        return self.count * self.share / self.entries

    def _beyond(self, window: Any) -> Any:
        return np.exp(-np.maximum(window - self.shift, 0) / (self.period - self.shift))

    def rates(self, window: Floats) -> Floats:
        """Return the entries by bin, shared between neighbouring bins so as to keep the footprint at each."""
        slopes = np.diff(self.footprint(window), prepend=0) / np.diff(window, prepend=0)
        return np.asarray(np.maximum(-np.diff(slopes, prepend=self.entries, append=0)[1:], 0))

    def footprint(self, window: Floats) -> Floats:
        if self.is_loop:
            return np.asarray(self.entries * np.minimum(window, self.period))
        later = (self.period - self.shift) * (1 - self._beyond(window))
        return np.asarray(self.entries * (np.minimum(window, self.shift) + later))

    def in_a_set(self, window: Floats, shape: Shape, *, own: bool) -> Any:
        """Return the generating function of its lines in one set in a window. `own`: besides one that is known."""
        touched = self.footprint(window) / self.count
        trials: Any = self.count / shape.sets
        if own:
            trials *= math.gcd(self.skip, shape.sets)
            whole, part = divmod(trials, 1)
            trials = max(whole - 1 + part * (whole + 1) / trials, 0)  # a line is likelier to be in a fuller set
        elif self.is_loop:
            trials, touched = trials * touched / self.share, np.full_like(touched, self.share)
        return binomial(trials, touched, shape.ways)

    def moments(self, window: Floats, shape: Shape) -> tuple[Floats, Floats]:
        """Return the mean and the variance of its lines in one set in a window, but for rounding."""
        mean = self.footprint(window) / shape.sets
        touched = self.share if self.is_loop else mean * shape.sets / self.count
        return mean, mean * (1 - touched) + mean**2 * (math.gcd(self.skip, shape.sets) - 1)


def _skewed(blocks: float, skew: float) -> Iterator[tuple[float, float]]:
    """Yield shares of a region and of its visits, for parts within which blocks are about equally popular."""
    if skew == 1 or blocks < 2:
        yield 1.0, 1.0
        return
    edges = np.unique(np.round([0, *np.geomspace(max(1, blocks / 2**_SKEW_CLASSES), blocks, _SKEW_CLASSES)])) / blocks
    yield from zip(np.diff(edges), np.diff(edges ** (1 / skew)), strict=True)


def _lines_of(use: Use, line: int) -> Iterator[_Lines]:
    region, block = use.region, use.burst * use.stride
    blocks, visits = max(region.size // block, 1), use.rate / use.burst / region.repeats
    is_loop = region.pattern == "loop" or (region.pattern == "calls" and (1 - region.recurrence) * blocks < 1)
    a_visit = min(block / line, use.burst)
    count = max(blocks * a_visit, 1)
    entries = visits * (a_visit if is_loop else max(a_visit, 1))
    for part, share in _skewed(blocks, 1 if is_loop else region.skew):
        sort, skip = CODE if use.is_code else DATA, max(use.stride // line, 1)
        yield _Lines(sort, count * part, entries * share, use.rate * share, region.writes, is_loop, skip)


def _windows(profile: Profile, line: int) -> Floats:
    """Return the bins: a geometric series, and each loop's own period."""
    every = [lines for use in profile.uses() if use.rate for lines in _lines_of(use, line)]
    loops = sorted(every, key=lambda lines: -lines.entries * lines.is_loop)[: BINS // 4]
    periods = [lines.period for lines in loops if lines.is_loop]
    longest = 64 * max((lines.period for lines in every), default=1)
    count = min(math.ceil(math.log(16 * longest, _BIN_RATIO)), BINS - len(periods))
    windows = np.sort([*np.geomspace(1 / 16, longest, count), *periods])
    return np.asarray(windows[np.diff(np.log(windows), prepend=-np.inf) > 1e-6])


def _shortest(rates: Floats, total: float) -> Floats:
    """Return the part of the rates by bin that has the shortest windows and sums to `total`."""
    return np.asarray(np.diff(np.minimum(np.cumsum(rates), max(total, 0)), prepend=0))


def _dirty(lines: _Lines, fills: float) -> float:
    """Return the chance that a line is written between one of so many fills and its eviction."""
    uses, writes = max(lines.uses / fills, 1), lines.writes
    steady = lines.uses / lines.entries if uses > lines.uses / lines.entries else uses
    written = 1 - (1 - writes) ** steady
    return float(written * uses / steady / (1 + written * (uses / steady - 1)))


@dataclass(frozen=True)
class _Missed:
    """What a cache passes on of some lines."""

    rate: float
    share: float  # of their entries
    shift: float


def _spread(sent: Iterable[_Lines], window: Floats, shape: Shape) -> Floats:
    means, variances = np.array([np.zeros((2, len(window))), *(each.moments(window, shape) for each in sent)]).swapaxes(
        0, 1
    )
    # Each region has a whole number of lines in a set. The tables allow for that only once, for their sum.
    rounding = np.minimum(means, 1 / 6)
    variance = variances.sum(axis=0) + rounding.sum(axis=0) - rounding.max(axis=0)
    return np.asarray(variance / np.maximum(means.sum(axis=0), 1e-300))


def _one_cache(
    every: dict[Any, _Lines], above: dict[Any, _Missed], window: Floats, shape: Shape
) -> tuple[Reuse, dict[Any, _Missed]]:
    sent: dict[Any, _Lines] = {}
    for name, lines in every.items():
        if (missed := above.get(name)) is None:
            sent[name] = lines
        elif (entries := min(lines.entries * missed.share, missed.rate)) > 1e-12 * lines.entries:
            share = entries / lines.entries if lines.is_loop else 1.0
            shift = 0.0 if lines.is_loop else min(missed.shift, 0.9 * lines.count / entries)
            sent[name] = replace(lines, entries=entries, share=share, shift=shift)
    others = {name: lines.in_a_set(window, shape, own=False) for name, lines in sent.items()}

    hits, hidden, cold = np.zeros((len(window), 2, shape.ways)), np.zeros((len(window), 2)), np.zeros((len(window), 2))
    used, reaching, accesses, misses = np.zeros(len(window)), np.zeros(len(window)), np.zeros(2), np.zeros(2)
    passed: dict[Any, _Missed] = {}
    writebacks = dirty = 0.0
    for name, lines in every.items():
        all_rates, missed = lines.rates(window), _Missed(0.0, 0.0, 0.0)
        accesses[lines.sort] += above[name].rate if name in above else lines.uses
        entries = sent[name].entries if name in sent else 0.0
        if entries:
            rates, in_set = sent[name].rates(window), sent[name].in_a_set(window, shape, own=True)
            for other in (other for other in others if other != name):
                in_set = in_set * others[other]
            by_distance = probabilities(in_set, shape.ways)
            missing = 1 - by_distance.sum(axis=1)
            missing = rates * np.where(missing > 1e-6, missing, 0)
            hits[:, lines.sort] += rates[:, None] * by_distance
            reaching += rates
            dirty += (entries - missing.sum()) * _dirty(lines, entries)
            if rate := float(missing.sum()):
                shift = max(float(missing @ window) / rate - (sent[name].period - sent[name].shift), 0)
                missed = _Missed(rate, rate / lines.entries, shift)
                writebacks += rate * _dirty(lines, rate)
        passed[name] = missed
        used += all_rates
        misses[lines.sort] += missed.rate
        hidden[:, lines.sort] += _shortest(all_rates, lines.entries - entries)
        cold[:, lines.sort] += _shortest(all_rates, lines.entries - missed.rate)
    dirty = dirty / hits.sum() if hits.any() else 0.0
    spread = _spread(sent.values(), window, shape)
    reuse = Reuse(window, hits, misses, hidden, cold, used, reaching, spread, accesses, writebacks, min(dirty, 1))
    return reuse, passed


def profile_reuse(profile: Profile, shapes: Sequence[Shape]) -> list[Reuse]:
    """Return the reuse of a profile without phases in each of the caches, which come nearest to the core first."""
    window = _windows(profile, shapes[0].line)
    above: dict[Any, _Missed] = {}
    reuses = []
    for shape in shapes:
        every = {
            (number, part): lines
            for number, use in enumerate(profile.uses())
            if use.rate
            for part, lines in enumerate(_lines_of(use, shape.line))
            if lines.sort in shape.sorts
        }
        reuse, passed = _one_cache(every, {} if shape.is_tlb else above, window, shape)
        reuses.append(reuse)
        above = above | passed
    return reuses
