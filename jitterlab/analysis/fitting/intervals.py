"""The 95% intervals of a fit's parameters, by the sandwich estimate, so that they hold for correlated lengths."""

import numpy as np
from scipy import special

from jitterlab.analysis.fitting.binning import Floats
from jitterlab.analysis.fitting.dependence import variance_of
from jitterlab.analysis.fitting.families import Family, Pareto
from jitterlab.analysis.fitting.ranking import Fit
from jitterlab.base.intervals import bound_names

_NUDGE = 0.02  # of a standard error
_WIDEST = 30.0  # in the logarithm; beyond that the data set no bound


def components_with_intervals(fit: Fit) -> list[dict[str, float]]:
    """Return each component's parameters, with `_low` and `_high` for those that the data bound.

    A fit at a limit has no intervals, and Pareto's minimum, which is the shortest length, has none.
    """
    components = fit.model.components(fit.row)
    if fit.at_limit or (influence := _influence(fit)) is None:
        return components
    nudges, per_cell = influence
    nudged = [[fit.model.components(fit.row + side * nudge) for nudge in nudges] for side in (1, -1)]
    for place, component in enumerate(components):
        for key, value in list(component.items()):
            ups, downs = (np.array([each[place][key] for each in side]) for side in nudged)
            if (slopes := (ups - downs) / (2 * _NUDGE * value)).any():
                ends = _ends(fit, slopes @ per_cell)
                component |= _bounds(key, value, ends) if np.ptp(ends) < _WIDEST else {}
    return components


def _ends(fit: Fit, pulls: Floats) -> Floats:
    """Return how far an interval reaches to either side, for a figure that an event in each cell pulls so far."""
    cells = fit.model.cells
    margin = variance_of(cells, pulls[None]).margin()
    if not cells.correlated or not isinstance(fit.model, Family):
        return np.array([-margin, margin])
    # The lengths spread around their own mean, and so lack the spread of that mean. With a slow drift it is large.
    logs, seen = np.log(cells.centres), cells.counts > 0
    of_mean = variance_of(cells, logs[None])
    likely, most = (
        np.average([np.interp(logs + side, logs[seen], pulls[seen]) - pulls for side in (shift, -shift)], axis=0)
        @ (cells.counts / cells.counts.sum())
        for shift in (np.sqrt(of_mean.values @ of_mean.chances), of_mean.margin())
    )
    return np.sort(np.copysign(1, most) * np.array([min(abs(likely), 0.75 * margin) - margin, np.hypot(margin, most)]))


def _bounds(key: str, value: float, ends: Floats) -> dict[str, float]:
    """`ends` are parts of the value. They are laid off on the logarithm, or for a weight on the log odds."""
    if key == "weight":
        low, high = special.expit(special.logit(value) + ends / (1 - value))
    else:
        low, high = value * np.exp(ends)
    return dict(zip(bound_names(key), (low, high), strict=True))


def _influence(fit: Fit) -> tuple[Floats, Floats] | None:
    """Return a small step in each parameter, and how far an event in each cell pulls it, by [parameter, cell]."""
    model, counts = fit.model, fit.model.cells.counts
    free = slice(int(isinstance(model, Pareto)), None)
    scores = np.where(counts > 0, model.chances(fit.row[None]).scores[0][free], 0)
    if (information := scores**2 @ counts).min() < 1e-200:
        return None
    units = 1 / np.sqrt(information)
    nudges = np.eye(len(fit.row))[free] * _NUDGE * units[:, None]
    if (np.abs(nudges).sum(axis=0) > np.minimum(fit.row - model.lower, model.upper - fit.row)).any():
        return None
    # The curvature of the likelihood itself, which for a family that does not fit is not Fisher's information.
    up, down = (model.chances(fit.row + side * nudges).scores[:, free] @ counts * units for side in (1, -1))
    curvature = (down - up + (down - up).T) / (4 * _NUDGE)
    if not np.isfinite(curvature).all() or np.linalg.eigvalsh(curvature).min() < 1e-9:
        return None
    return nudges, np.linalg.solve(curvature, scores * units[:, None]) * counts.sum()
