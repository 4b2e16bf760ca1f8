"""The margin of a figure from its contrasts in time, allowing for noise whose level wanders.

Such noise varies more between recordings than within one. So the variance is averaged over AR(1) models, each by how
well it explains what was seen, after Müller and Watson (Review of Economic Studies 83, 2016).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from jitterlab.noise.halves import signs

Floats = NDArray[np.float64]
_STEPS = 64
# How long a level lasts, as a part of the recording; the variance of each step's own noise beside it; a prior weight.
_MODELS = (
    (0.001, 0, 0.60),
    (0.03, 0, 0.04),
    (0.1, 0, 0.04),
    (0.1, 3, 0.02),
    (0.3, 0, 0.03),
    (0.3, 1, 0.02),
    (0.3, 6, 0.02),
    (1, 0, 0.03),
    (1, 0.3, 0.07),
    (1, 2, 0.07),
    (1, 8, 0.06),
)


@cache
def _precisions(blocks: int) -> Floats:
    """Return the precision matrix of the contrasts under each model, when the mean has variance 1."""
    times, contrasts = np.arange(_STEPS) / _STEPS, np.repeat(signs(blocks), _STEPS // blocks, axis=1)
    covariances = (
        np.exp(-np.abs(times[:, None] - times) / memory) + own * np.eye(_STEPS) for memory, own, _ in _MODELS
    )
    return np.array([np.linalg.inv(contrasts @ each @ contrasts.T / each.sum()) for each in covariances])


def _fit(contrasts: Floats) -> tuple[Floats, Floats]:
    """Return the mean's standard error under each model, and the model's log-likelihood, along the last axis."""
    count, size = contrasts.shape[-1], np.abs(contrasts).max(axis=-1, keepdims=True)
    precisions, scaled = _precisions(count + 1), contrasts / np.where(size > 0, size, np.nan)
    variances = np.einsum("...i,mij,...j->...m", scaled, precisions, scaled) / count
    likelihoods = np.linalg.slogdet(precisions)[1] / 2 - count / 2 * np.log(variances)
    return np.where(size == 0, 0, size * np.sqrt(variances)), np.nan_to_num(likelihoods)


def contrasts_of(series: Floats) -> Floats:
    """Return the contrasts of a mean over blocks of time."""
    return np.asarray(signs(len(series)) @ series / len(series))


def time_margin(contrasts: Floats, shares: Floats) -> Floats:
    """Return half the width of a 95% interval, from a figure's contrasts along the last axis.

    Seven contrasts say little about drift, so the `shares` that noise took in finer blocks have their say too.
    """
    from scipy.special import stdtrit

    errors, likelihoods = _fit(contrasts)
    likelihoods = likelihoods + _fit(contrasts_of(shares))[1]
    weights = np.exp(likelihoods - likelihoods.max(axis=-1, keepdims=True)) * [prior for *_, prior in _MODELS]
    return np.asarray(stdtrit(contrasts.shape[-1], 0.975) * (weights * errors).sum(axis=-1) / weights.sum(axis=-1))
