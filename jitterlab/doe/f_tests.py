"""The F test of each term, against whatever measures its noise."""

import numpy as np
from scipy import linalg, special

from jitterlab.doe.batches import satterthwaite
from jitterlab.doe.cells import Floats
from jitterlab.doe.model import Model
from jitterlab.doe.uncertainty import Error, Uncertainty


def f_tests(
    model: Model, uncertainty: Uncertainty, scores: Floats, block_scores: Floats | None
) -> tuple[Error, Floats, Floats]:
    """Return for each term the error of one of its scores, F and the p-value.

    Paired trials give `block_scores`: each score (a row) in each block (a column).
    """
    df, sum_sq = model.df, model.by_term(scores**2)
    scatter, term_df = (
        _against_error(model, uncertainty) if block_scores is None else _against_blocks(model, block_scores)
    )
    loads = model.scores(uncertainty.drift.loads) if uncertainty.drift.degree else np.zeros((len(scores), 0))
    mean_loads = np.sqrt(model.by_term(np.sum(loads**2, axis=1)) / df)[:, None]
    rounding = model.spread(uncertainty.rounding) / df
    # Rounding keeps equal times equal, so it can feign an interaction but no main effect.
    feigned = rounding * [len(term.members) > 1 for term in model.terms]
    error = uncertainty.finish(scatter, mean_loads, feigned)
    f = sum_sq / df / np.where(error.variance > 0, error.variance, np.nan)
    for term in np.flatnonzero((df > 1) & (scatter.variance > 0)).tolist() if uncertainty.drift.degree else ():
        rows = model.rows(term)
        f[term] = _beside_drift(scores[rows], loads[rows], scatter.variance[term] + feigned[term])
    p_values = np.where(error.variance == 0, sum_sq == 0, special.fdtrc(term_df, error.df, f))
    return uncertainty.finish(scatter, mean_loads, rounding), f, p_values


def _against_error(model: Model, uncertainty: Uncertainty) -> tuple[Error, Floats]:
    """Return the error of each term's scores, and the degrees of freedom of its mean square.

    Unequal variances get Box's approximation (Brunner, Dette and Munk, Journal of the American Statistical
    Association 92, 1997), which is Welch's test for a term of two levels.
    """
    variances, df = uncertainty.used
    expected = model.spread(variances)
    error = Error(expected / model.df, uncertainty.variances.df_of(expected, model.spread(variances**2 / df, 2)))
    if uncertainty.variances.pooled:
        return error, model.df.astype(float)
    if uncertainty.skewness:  # a treatment of few runs then looks steadier than it is, and the others must vouch for it
        pooled = model.spread(uncertainty.variances.common / uncertainty.batches.counts)
        error = Error(np.clip(pooled, expected, 2 * expected) / model.df, error.df)
    return error, satterthwaite(expected, model.overlap(variances), model.df)


def _against_blocks(model: Model, block_scores: Floats) -> tuple[Error, Floats]:
    """Judge each term by how it varies among the blocks, since shared randomness correlates the treatments.

    Scores that vary unequally are worth fewer degrees of freedom (Huynh and Feldt, Journal of Educational
    Statistics 1, 1976).
    """
    blocks, df = block_scores.shape[1], model.df.astype(float)
    deviations = model.cells.exact(block_scores - block_scores.mean(axis=1, keepdims=True))
    variance = model.by_term(np.mean(deviations**2, axis=1)) / (df * (blocks - 1))
    for position in np.flatnonzero((df > 1) & (variance > 0)).tolist():
        own = deviations[model.rows(position)]
        spread = linalg.svdvals(own / np.abs(own).max()) ** 2
        found = spread.sum() ** 2 / np.sum(spread**2)
        unbiased = (blocks * found - 2) / max(blocks - 1 - found, 1e-9) if blocks > 2 else found
        df[position] = np.clip(unbiased, 1, df[position])
    return Error(variance, df * (blocks - 1)), df


def _beside_drift(scores: Floats, loads: Floats, variance: float) -> float:
    """Return F for a term of several scores. The drift's error blurs only some directions among them."""
    along = loads.T @ scores
    blurred = along @ np.linalg.solve(variance * np.eye(len(along)) + loads.T @ loads, along)
    return float(max(0.0, float(scores @ scores - blurred)) / len(scores) / variance)
