"""Check what the tests and intervals assume of the errors."""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

from jitterlab.doe.batches import serial_correlation
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.effects import Effects

_ALARM = 0.005  # of each check, so that sound data seldom draws a warning from any
_FEWEST = 8


def box_cox(effects: Effects) -> float | None:
    """Return the power of the response, from -2 to 2 in steps of 0.2, that the model fits best. 0 is the logarithm.

    Box and Cox, Journal of the Royal Statistical Society B 26, 1964.
    """
    cells = effects.model.cells
    response = cells.trials.offset + cells.trials.values
    if cells.timed_out.any() or not effects.residual_sum_sq:
        return None
    if response.min() <= 0 or not 1.01 < response.max() / response.min() < 1e30:
        return None
    logs = np.log(response) - np.log(response).mean()  # at a geometric mean of one, the powers are comparable
    powers = np.arange(-10, 11) / 5
    losses = []
    for power in powers:
        values = special.boxcox(np.exp(logs), power)
        fitted = effects.model.fitted(cells.average(values)[:, None])[:, 0]
        losses.append(np.sum((values - fitted[cells.of_row]) ** 2))
    return float(powers[np.argmin(losses)])


def check(effects: Effects, power: float | None) -> list[str]:
    """Return a warning for each assumption that the residuals break. `power` is what `box_cox` found."""
    cells = effects.model.cells
    if effects.block_scores is not None:
        return _check_paired(effects, effects.block_scores)
    if not effects.residual_sum_sq or cells.timed_out.any():
        return []
    uncertainty = effects.uncertainty
    residuals = uncertainty.residuals
    remedy = " Try --log." if power is not None and abs(power) < 0.5 else ""
    found = []
    if (p := _normality(_independent(cells, residuals, effects.residual_df))) < _ALARM:
        ranks = "; the rank tests do not assume it" if cells.replicated else ""
        found.append(
            f"The residuals are not normal (Shapiro-Wilk p = {p:.2g}), so p-values and intervals are "
            f"approximate{ranks}.{remedy}"
        )
    if not uncertainty.variances.pooled and (p := _equal_spread(cells)) < _ALARM:
        found.append(
            f"The residuals' variance differs among the treatments (Brown-Forsythe p = {p:.2g}), so each is judged by "
            f"its own.{remedy}"
        )
    if cells.trials.run_order is None and (p := serial_correlation(cells, cells.deviations)) < _ALARM:
        found.append(
            f"The residuals are not independent: runs that follow one another are alike (p = {p:.2g}). Unless "
            "the rows were sorted, add a column run_order, so that the tests can allow for it."
        )
    return found


def _check_paired(effects: Effects, scores: Floats) -> list[str]:
    """Paired tests assume only that an effect is normal from block to block. Check the largest."""
    largest = int(np.abs(scores.mean(axis=1)).argmax())
    term = np.repeat(effects.table["term"].to_numpy(), effects.table["df"])[largest]
    if np.ptp(scores[largest]) < 1e-9 * abs(scores[largest].mean()) or (p := _normality(scores[largest])) >= _ALARM:
        return []
    return [
        f"The residuals are not normal: the effect of {term} varies unevenly among the replications (Shapiro-Wilk "
        f"p = {p:.2g}), so p-values and intervals are approximate. More replications help."
    ]


def _independent(cells: Cells, residuals: Floats, df: int) -> Floats:
    """Return residuals on one scale, without the mirror images that a treatment of two runs gives."""
    if not cells.replicated:
        return residuals if df >= _FEWEST else residuals[:0]
    runs = cells.runs[cells.of_row]
    mirrored = (runs == 2) & pd.Series(cells.of_row).duplicated().to_numpy()
    keep = (runs > 1) & ~mirrored
    scaled = cells.deviations[keep] * np.sqrt(runs[keep] / (runs[keep] - 1))
    # The sign of what is left of a pair would depend on the order of the rows.
    alternating = np.abs(scaled) * np.where(cells.of_row[keep] % 2, -1, 1)
    return np.asarray(np.where(runs[keep] == 2, alternating, scaled))


def _normality(values: Floats) -> float:
    if len(values) < _FEWEST or not np.ptp(values):
        return 1.0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*N > 5000")  # the p-value is then rough, which is enough for a warning
        return float(stats.shapiro(values / np.ptp(values)).pvalue)


def _equal_spread(cells: Cells) -> float:
    """Return the p-value of an analysis of variance of the distances from each treatment's median."""
    distances = pd.DataFrame({"cell": cells.of_row, "size": np.abs(cells.trials.values - cells.medians[cells.of_row])})
    distances = distances[cells.runs[cells.of_row] >= 5]  # with fewer, the test raises false alarms
    groups = distances["cell"].nunique()
    if groups < 2:
        return 1.0
    means = distances.groupby("cell")["size"].transform("mean")
    between, within = ((means - distances["size"].mean()) ** 2).sum(), ((distances["size"] - means) ** 2).sum()
    df = (groups - 1, len(distances) - groups)
    return float(special.fdtrc(*df, between / df[0] / (within / df[1]))) if within else 1.0


def telling_counters(effects: Effects) -> list[str]:
    """Return the columns that seemed only to number the runs, but on which the residuals depend."""
    residuals, found = effects.uncertainty.residuals, []
    for name, groups in effects.model.cells.trials.counters.items():
        runs = np.bincount(groups)
        between = np.sum(np.bincount(groups, residuals) ** 2 / runs.clip(1))
        df = (len(runs) - 1, effects.residual_df - len(runs) + 1)
        if min(df) > 0 and effects.residual_sum_sq:
            share = min(1.0, between / (residuals @ residuals))
            found += [name] if special.betaincc(df[0] / 2, df[1] / 2, share) < _ALARM else []
    return found
