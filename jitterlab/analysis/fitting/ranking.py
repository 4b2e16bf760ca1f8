"""Fit every family that the data can tell apart, and rank them."""

from typing import NamedTuple

import numpy as np

from jitterlab.analysis.fitting import dependence, families
from jitterlab.analysis.fitting.binning import BinnedLengths, Floats
from jitterlab.analysis.fitting.likelihood import maximise
from jitterlab.analysis.fitting.mixtures import Mixture

FEWEST_EVENTS = 10
MODELS = 10  # six families, and mixtures of two and of three of two of them
_EVENTS_A_MIXTURE_PARAMETER = 20
# An added component can settle on whichever chance bump suits it best, which gains far more than three
# ordinary parameters would. Counted as three, a mixture would beat the true single family in most samples.
_PARAMETERS_FOR_THE_SEARCH = 5


class Fit(NamedTuple):
    """A model and the parameters that make the data most likely."""

    model: families.Model
    row: Floats
    log_likelihood: float
    effective_parameters: float  # what AIC charges for; with correlated lengths, each parameter counts as several

    @property
    def at_limit(self) -> bool:
        """Whether the likelihood would go on rising beyond a bound. Pareto's minimum belongs at its bound."""
        near = (self.row - self.model.lower < 1e-9) | (self.model.upper - self.row < 1e-9)
        return bool(near[isinstance(self.model, families.Pareto) :].any())

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.effective_parameters - 2 * self.log_likelihood


def rank(lengths: BinnedLengths) -> list[Fit]:
    """Return the fits, the lowest AIC first. A model that could match any such data is left out."""
    if lengths.total < FEWEST_EVENTS:
        return []
    cells = lengths.cells()
    cells = cells._replace(correlated=dependence.is_correlated(cells))
    occupied = int(np.count_nonzero(cells.counts))
    mixable = [families.LogNormal(cells), families.Normal(cells)]
    others = [families.Exponential(cells), families.Gamma(cells), families.Weibull(cells)]
    fits = []
    for family in (*mixable, *others, families.Pareto(cells, from_floor=lengths.floor_is_an_event)):
        if family.free_parameters + 2 > occupied:
            continue
        row, height = maximise(family)
        worth, search = dependence.parameters_worth(family, row), 0.0
        fits.append(Fit(family, row, height, worth))
        for _ in range(2 if family in mixable else 0):
            mixture = Mixture(family, fits[-1].row)
            if mixture.free_parameters > min(occupied - 2, lengths.total / _EVENTS_A_MIXTURE_PARAMETER):
                break
            row, height = maximise(mixture)
            # A component can settle on one swing of the lengths, so it costs at least as much as the swings left over.
            least = 3 * dependence.misfit_effect(mixture, row).typical
            added = max(dependence.parameters_worth(mixture, row) - worth, least)
            worth, search = worth + added, search + _PARAMETERS_FOR_THE_SEARCH * added / 3
            fits.append(Fit(mixture, row, height, worth + search))
    return sorted(fits, key=lambda fit: fit.aic)
