"""A program's reuse of lines as one cache sees it, by the number of instructions between two uses: the window.

The footprint of a window is the distinct lines in it, and is the sum over uses of min(window, their own window)
(Xiang, Ding, Luo and Bao, HOTL, 2013). A use that hits when the program is alone is lost once other programs have
put enough lines into its set in the meantime (Chandra, Guo, Kim and Solihin, 2005).
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CODE, DATA = range(2)
BINS = 96
STEPS_A_CACHE = 24  # step x of a table stands for (x / 24)² cachefuls of foreign lines
STEPS = 3 * STEPS_A_CACHE + 1
SPREADS = (0.0, 0.25, 1.0, 4.0)  # the variance of the lines in a set over their mean: 0 if even, and 1 if at random
AT_RANDOM = SPREADS.index(1.0)
SEGMENTS, MOST_PHASES = 64, 8  # of a trace
MOST_WAYS = 256  # more are split into sets of this many, which behave nearly alike
_NEGLIGIBLE = 1e-4

CURVE = np.dtype(
    [
        ("bins", np.int64),
        ("first_hit", np.int64),  # the bins in which foreign lines can change anything
        ("end_hit", np.int64),
        ("end_hidden", np.int64),
        ("longest", np.float64),  # the window after which nothing is cold
        ("lasts", np.float64),  # the instructions in one stretch of its phase
        ("accesses", np.float64, 2),  # an instruction, alone and warm, by sort
        ("misses", np.float64, 2),
        ("writebacks", np.float64),
        ("dirty", np.float64),  # write-backs for each further miss
        ("window", np.float64, BINS),
        ("hits", np.float64, (BINS, 2)),
        ("hidden", np.float64, (BINS, 2)),  # uses that a cache above serves
        ("cold", np.float64, (BINS, 2)),  # uses that miss only if they are the first
        ("used", np.float64, BINS),  # the footprint of each window
        ("sent", np.float64, BINS),  # the part of it that gets past the caches above
        ("spread", np.float64, BINS),  # of that part over the sets
        ("lost", np.float32, (BINS, len(SPREADS), STEPS)),  # the share of the hits, by the foreign lines
    ],
    align=True,
)


class Shape(NamedTuple):
    """All of a cache or a TLB that a program's curves depend on."""

    sets: int
    ways: int
    line: int
    sorts: tuple[int, ...]
    is_tlb: bool

    @property
    def lines(self) -> int:
        return self.sets * self.ways


class Reuse(NamedTuple):
    """Uses an instruction in one cache. Each array's first axis is the bin."""

    window: Floats
    hits: Floats  # by sort, and by the program's other lines in the set since the last use
    misses: Floats  # by sort alone
    hidden: Floats  # by sort
    cold: Floats  # by sort
    used: Floats  # all uses, by the window since the last one
    sent: Floats  # those that reach this cache, by the window since the last that did
    spread: Floats  # of the lines that are sent in each window
    accesses: Floats  # by sort alone
    writebacks: float
    dirty: float


def circle(ways: int) -> NDArray[np.complex128]:
    """Return points at which to evaluate the generating function of a count, for `probabilities`."""
    points = 2 * max(ways, 4)
    # Inside the unit circle, so that large counts fade before they wrap around onto small ones.
    return np.asarray(1e-9 ** (1 / points) * np.exp(-2j * np.pi * np.arange(points // 2 + 1) / points))


def probabilities(values: NDArray[np.complex128], ways: int) -> Floats:
    """Return the chances of counts from 0 to `ways` - 1, from their generating function on the `circle`."""
    chances = np.fft.irfft(values)[..., :ways] / abs(circle(ways)[0]) ** np.arange(ways)
    return np.asarray(np.where(chances > 3e-9, chances, 0.0))


def binomial(trials: Any, chance: Any, ways: int) -> NDArray[np.complex128]:
    """Return the generating function of the successes in some trials, of which the last may be a part of one."""
    whole, part = np.divmod(np.asarray(trials, float)[..., None], 1)
    step = np.asarray(chance, float)[..., None] * (circle(ways) - 1)
    logarithm = np.log(1 + step + 1e-300j)
    return np.asarray(np.exp(whole * logarithm) * (1 + part * step))


def _count(mean: Floats, spread: float, ways: int) -> NDArray[np.complex128]:
    """Return the generating function of a binomial count, or of a negative binomial one for a spread above 1."""
    if spread < 1:
        return binomial(mean / (1 - spread), 1 - spread, ways)
    return np.asarray((1 + (1 - spread) * (circle(ways) - 1)) ** (mean[:, None] / (1 - spread)))


@lru_cache(maxsize=64)
def overflow(sets: int, ways: int) -> Floats:
    """Return the chance that a line is pushed out, by its program's lines in its set, the spread, and the step."""
    foreign = (np.arange(STEPS) / STEPS_A_CACHE) ** 2 * ways
    counts = np.array([_count(foreign, spread * (1 - 1 / sets), ways) for spread in SPREADS])
    stays = probabilities(counts, ways).cumsum(axis=2)
    return np.asarray(np.clip(1 - np.moveaxis(stays, 2, 0)[::-1], 0, 1) * (foreign > 0))


def _significant(weights: Floats, window: Floats) -> tuple[int, int]:
    """Return the bins that hold all but a trifle of the uses, and of the lines."""
    if not weights.any():
        return 0, 0
    lines = weights * window
    first = np.searchsorted(np.cumsum(weights), _NEGLIGIBLE * weights.sum())
    first = min(first, np.searchsorted(np.cumsum(lines), _NEGLIGIBLE * lines.sum()))
    trifle = (np.cumsum(weights[::-1]) < 1e-9) & (np.cumsum(lines[::-1]) < 0.1)
    return int(first), len(weights) - int(trifle.sum())


def _footprint(reuse: Reuse, uses: str, window: Floats) -> Floats:
    return np.asarray(np.minimum.outer(window, reuse.window) @ getattr(reuse, uses))


def fill(curve: Any, reuse: Reuse, shape: Shape, whole: Reuse, lasts: float) -> None:
    """Write a record of the type `CURVE`, for a phase that `lasts` so many instructions of a `whole` program."""
    kept = (whole.used + whole.sent) * whole.window > 1e-3

    def footprint(uses: str) -> Floats:
        inside, all_of_it = np.minimum(window, lasts), _footprint(whole, uses, window)
        beyond = all_of_it - _footprint(whole, uses, inside)
        return np.asarray(np.minimum(_footprint(reuse, uses, inside) + beyond, getattr(whole, uses) @ whole.window))

    window, by_distance, hidden = reuse.window[kept], reuse.hits[kept], reuse.hidden[kept]
    count, hits = len(window), by_distance.sum(axis=2)
    lost = np.tensordot(by_distance.sum(axis=1), overflow(shape.sets, shape.ways), 1)
    curve["bins"], curve["lasts"] = count, lasts
    curve["first_hit"], curve["end_hit"] = _significant(hits.sum(axis=1), window)
    curve["end_hidden"] = _significant(hidden.sum(axis=1), window)[1]
    curve["longest"] = window[reuse.cold[kept].sum(axis=1) * window > 1e-3].max(initial=0)
    curve["accesses"], curve["misses"] = reuse.accesses, reuse.misses
    curve["writebacks"], curve["dirty"] = reuse.writebacks, reuse.dirty
    for name, values in (
        ("window", window),
        ("hits", hits),
        ("hidden", hidden),
        ("cold", reuse.cold[kept]),
        ("used", footprint("used")),
        ("sent", footprint("sent")),
        ("spread", reuse.spread[kept]),
        ("lost", lost / np.maximum(hits.sum(axis=1), 1e-300)[:, None, None]),
    ):
        curve[name][:count] = values
