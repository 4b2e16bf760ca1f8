"""Maximise the likelihood of counts in cells, for many samples at once."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from jitterlab.analysis.fitting.binning import Floats
from jitterlab.analysis.fitting.families import Model

_NEGLIGIBLE_GAIN = 0.005  # in log-likelihood, where one standard error costs 0.5


class Peaks(NamedTuple):
    """For each sample: the parameters found, their log-likelihood, and the log chances of the cells."""

    rows: Floats
    heights: Floats
    logs: Floats


def _survey(model: Model, rows: Floats, counts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the log chances, the log-likelihood, its gradient and Fisher's information."""
    logs, scores = model.chances(rows)
    expected = counts.sum(axis=1, keepdims=True) * np.exp(logs)
    information = (scores * expected[:, None]) @ scores.transpose(0, 2, 1)
    return logs, (counts * logs).sum(axis=1), (scores @ counts[..., None])[..., 0], information


def _units(information: Floats) -> Floats:
    """Return, for each parameter, about one standard error."""
    return np.asarray(1 / np.sqrt(np.diagonal(information, axis1=-2, axis2=-1) + 1e-40))


def climb(model: Model, rows: Floats, counts: Floats, most_steps: int = 40) -> Peaks:
    """Climb from each row to the nearest peak for that row's counts; a single row of either serves all.

    This is Fisher scoring with Marquardt's damping. SciPy's optimisers take one problem at a time, and
    their overhead on 2,000 small ones would be most of a fit's time.
    """
    size = max(len(rows), len(counts))
    rows = np.broadcast_to(rows, (size, rows.shape[1])).clip(model.lower, model.upper)
    counts = np.broadcast_to(counts, (size, counts.shape[1]))
    logs, heights, gradients, informations = _survey(model, rows, counts)
    damping, active = np.full(size, 1e-4), np.arange(size)
    for _ in range(most_steps):
        here, gradient = rows[active], gradients[active]
        pinned = np.where(gradient > 0, here >= model.upper, here <= model.lower)
        units = _units(informations[active]) * ~pinned
        curvature = informations[active] * units[:, None] * units[..., None]
        curvature += damping[active, None, None] * np.eye(rows.shape[1])
        step = np.linalg.solve(curvature, (gradient * units)[..., None])[..., 0] * units
        promised = (step * gradient).sum(axis=1) / 2
        going = promised > _NEGLIGIBLE_GAIN
        active, trial = active[going], (here + step)[going].clip(model.lower, model.upper)
        if not len(active):
            break
        found = _survey(model, trial, counts[active])
        gained = found[1] - heights[active]
        better = gained > 0
        for kept, new in zip((rows, logs, heights, gradients, informations), (trial, *found), strict=True):
            kept[active[better]] = new[better]
        factor = np.where(better, np.where(gained > promised[going] / 2, 0.2, 1.5), 10)
        damping[active] = np.maximum(damping[active] * factor, 1e-10)
    return Peaks(rows, heights, logs)


def maximise(model: Model) -> tuple[Floats, float]:
    """Return the parameters of the highest peak found for the model's own cells, and its log-likelihood."""
    counts = model.cells.counts[None]
    peaks = climb(model, model.starts(), counts, most_steps=60)
    start = peaks.rows[peaks.heights.argmax()]
    # Scoring is slow where a family fits badly, since its information then misjudges the curvature.
    units = np.minimum(_units(_survey(model, start[None], counts)[3][0]), np.maximum(np.abs(start), 1))

    def depth(offset: Floats) -> tuple[float, Floats]:
        _, height, gradient, _ = _survey(model, (start + offset * units)[None], counts)
        return peaks.heights.max() - height[0], -gradient[0] * units

    bounds = optimize.Bounds((model.lower - start) / units, (model.upper - start) / units)
    options = {"maxfun": 300, "ftol": 1e-9, "gtol": 1e-3}
    polished = optimize.minimize(depth, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    row = (start + polished.x * units).clip(model.lower, model.upper)
    return row, float(_survey(model, row[None], counts)[1][0])
