"""Test a fit by parametric bootstrap (Stute, González Manteiga and Presedo Quindimil, 1993)."""

import numpy as np
from scipy import special

from jitterlab.analysis.fitting.binning import Floats
from jitterlab.analysis.fitting.dependence import misfit_effect
from jitterlab.analysis.fitting.families import Model
from jitterlab.analysis.fitting.likelihood import climb
from jitterlab.base.streams import Streams

SAMPLES = 199
LEVEL = 0.05
_SMALLEST_SAMPLE = 10


def p_value(model: Model, row: Floats, seed: int) -> float:
    """Return how often a sample from the fitted model, fitted in its turn, is as far from its fit as the data.

    Correlated lengths stray from their distribution as fewer independent ones would, so the samples are that small.
    """
    counts, effect = model.cells.counts, misfit_effect(model, row)
    logs = model.chances(row[None]).logs
    chances = np.exp(logs[0])
    generator = np.random.default_rng(Streams(seed, 0).key(f"bootstrap\0{model.name}") % 2**64)
    effects = generator.choice(effect.values, SAMPLES, p=effect.chances) if model.cells.correlated else 1
    sizes = np.maximum(np.rint(counts.sum() / effects), min(_SMALLEST_SAMPLE, counts.sum())).astype(np.int64)
    samples = generator.multinomial(sizes, chances / chances.sum(), SAMPLES).astype(float)
    refitted = climb(model, row[None], samples)
    rows, fitted = np.vstack([counts, samples]), np.exp(np.vstack([logs, refitted.logs]))
    distances = np.log(_distances(rows, fitted) + 1e-12)
    if model.cells.correlated:  # in such small samples Berk and Jones's distance would no longer see one event
        distances = np.vstack([distances, _surprise_of_longest(rows, fitted)])
    # Each distance is put on one scale, by a rule that treats the data like any sample, and the largest counts.
    low, middle, high = np.quantile(distances, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    worst = ((distances - middle) / (high - low + 1e-12)).max(axis=0)
    return float((worst >= worst[0]).mean())


def _distances(counts: Floats, chances: Floats) -> Floats:
    """Return two distances for each row.

    Anderson and Darling's (1952), summed over cells, sees a wrong shape. Berk and Jones's (1979) sees even
    one event that the model all but rules out, and such events decide what noise costs at scale.
    """
    seen_below, seen_above = _either_side(counts / counts.sum(axis=1, keepdims=True))
    below, above = (np.maximum(side, 1e-300) for side in _either_side(chances))
    gaps = np.where(below < above, seen_below - below, seen_above - above)
    weights = (chances[:, :-1] + chances[:, 1:]) / 2
    anderson_darling = (gaps**2 * (weights / (below * above))).sum(axis=1)
    berk_jones = (special.rel_entr(seen_below, below) + special.rel_entr(seen_above, above)).max(axis=1)
    return np.asarray(counts[0].sum() * np.array([anderson_darling, berk_jones]).clip(0))


def _surprise_of_longest(counts: Floats, chances: Floats) -> Floats:
    """Return minus the logarithm of the number of events expected to be as long as each row's longest."""
    beyond = (chances * (np.cumsum(counts[:, ::-1], axis=1)[:, ::-1] <= counts)).sum(axis=1)
    return np.asarray(-np.log(counts.sum(axis=1) * np.maximum(beyond, 1e-300)))


def _either_side(shares: Floats) -> tuple[Floats, Floats]:
    """Return the shares below and above each inner edge, each summed from its own end to keep small ones exact."""
    return np.cumsum(shares, axis=1)[:, :-1], np.cumsum(shares[:, ::-1], axis=1)[:, -2::-1]
