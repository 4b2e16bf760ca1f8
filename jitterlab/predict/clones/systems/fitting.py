"""Find the longest excerpt that fits a clone's size, where it is most like the whole."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitterlab.analysis.systems.facts import Facts, facts_of
from jitterlab.base.errors import InputError
from jitterlab.base.progress import progress
from jitterlab.predict.clones.systems.profile import CODE, WORDS, Profile, hit_rates, profile_of
from jitterlab.recordings.excerpt import between
from jitterlab.recordings.instructions.clone import Arrays, facts_array, size_of
from jitterlab.recordings.instructions.packing.trace import PackedTrace, arrays_of, trace_of
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.wide import Integers

MOST_BYTES = 985_000  # of the arrays, which leaves room for the metadata under 1 MB
MOST_WORDS = 2**24  # bounds the time and memory that unpacking takes
HITS_TOLERANCE, MIX_TOLERANCE = 0.02, 0.05
_CODE_TOLERANCE = 0.1
_FULL, _AIM, _TRIES = 0.95, 0.975, 6


class Fitted(NamedTuple):
    """A `clone` of the positions from `begin` to `end`, and the facts and profiles of its recording and itself."""

    clone: PackedTrace
    begin: int
    end: int
    facts: Facts
    own_facts: Facts
    recorded: Profile
    cloned: Profile


def _windows(counts: Integers, length: int) -> Integers:
    sums = np.vstack([np.zeros_like(counts[0]), counts.cumsum(axis=0)])
    return np.asarray(sums[length:] - sums[:-length])


def _differing(windows: Integers, whole: Integers) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    """Return the share of each window's instructions that would have to change for it to have the whole's mix."""
    return np.asarray(
        np.abs(windows / windows.sum(axis=1, keepdims=True).clip(1) - whole / whole.sum()).sum(axis=1) / 2
    )


def nearest(profile: Profile, length: int) -> int:
    """Return the first row of the window of so many rows that is most like the whole."""
    counts, whole = _windows(profile.counts, length), profile.counts.sum(axis=0)
    distances = (((hit_rates(counts) - hit_rates(whole)) / HITS_TOLERANCE) ** 2).sum(axis=1)
    distances += (_differing(_windows(profile.types, length), profile.types.sum(axis=0)) / MIX_TOLERANCE) ** 2
    distances += (_differing(counts[:, CODE:], whole[CODE:]) / _CODE_TOLERANCE) ** 2
    return int(distances.argmin())


def _at_a_stint(bounds: Integers, position: int, reach: int) -> int:
    near = int(bounds[np.abs(bounds - position).argmin()])
    return near if abs(near - position) < reach else min(position, int(bounds[-1]))


def fit_clone(trace: InstructionTrace, name: str, path: Path) -> Fitted:
    """Go through a recording twice, and as far as the excerpt for each length that is tried."""
    assert trace.system is not None
    facts, bounds = facts_of(trace), np.append(0, trace.system.stints["instructions"].to_numpy().cumsum())
    with progress(f"Profiling {trace.path.name}", int(bounds[-1])) as show:
        profile = profile_of(trace, show)
    step, rows, fixed = profile.step, len(profile.counts), facts_array(facts.plain())
    best: tuple[Arrays, int, int] | None = None
    fits, fails, sizes = 0, rows + 1, list[tuple[int, float]]()
    words = profile.counts[:, WORDS].sum()
    length = rows if words <= MOST_WORDS else max(round(_AIM * rows * MOST_WORDS / words), 1)
    with progress(f"Packing {trace.path.name}", _TRIES) as show:
        while fits + 1 < fails and (best is None or len(sizes) < _TRIES):
            first = nearest(profile, length)
            begin, end = (_at_a_stint(bounds, row * step, step // 4) for row in (first, first + length))
            arrays = {**arrays_of(*between(trace, begin, end)), **fixed}
            full = max(size_of(arrays) / MOST_BYTES, arrays["chunks.words"].sum() / MOST_WORDS)
            if full <= 1:
                best, fits = (arrays, begin, end), length
            else:
                fails = length
            if _FULL <= full <= 1:
                break
            sizes.append((length, full))
            length = int(np.clip(_next_length(sizes), fits + 1, fails - 1))
            show(min(len(sizes), _TRIES))
    if best is None:
        raise InputError(f"Not even {step:,} instructions of {name} fit a clone under 1 MB. Use the recording.")
    clone = trace_of(path, best[0])
    excerpt = replace(clone, facts=None)  # which is checked as it unpacks
    return Fitted(clone, best[1], best[2], facts, facts_of(excerpt), profile, profile_of(excerpt, lambda _: None))


def _next_length(sizes: list[tuple[int, float]]) -> float:
    """Size grows as a power of the length, below 1 because code is kept once and paths are learnt."""
    (length, full), power = sizes[-1], 0.7
    if len(sizes) > 1:
        power = np.clip(np.log(full / sizes[-2][1]) / np.log(length / sizes[-2][0]), 0.3, 1)
    return float(length * (_AIM / full) ** (1 / power))
