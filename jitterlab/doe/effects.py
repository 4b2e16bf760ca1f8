"""Effects, the allocation of variation, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.doe.bounds import bounded
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.f_tests import f_tests
from jitterlab.doe.least_squares import LeastSquares, most_parameters
from jitterlab.doe.model import Alias, Members, Model, Term
from jitterlab.doe.sign_table import SignTable
from jitterlab.doe.uncertainty import Error, Uncertainty


@dataclass(frozen=True)
class Effects:
    """`table` has a row for each of `model.terms`, in their order."""

    model: Model
    uncertainty: Uncertainty
    table: pd.DataFrame
    test: str | None
    score_variance: Floats  # for each term, what its scores would have without an effect
    residual_sum_sq: float
    residual_df: int
    lenth_pse: float
    block_scores: Floats | None  # for paired trials, each score (a row) in each block (a column)

    @property
    def error_share(self) -> float:
        return self.residual_sum_sq and self.residual_sum_sq / self.model.cells.total_sum_sq


def fit_model(cells: Cells, order: int | None, terms: Sequence[Members] | None) -> Model:
    """Return the fullest model that the design allows, or the one that `order` or `terms` asks for."""
    widest = max(cells.factors, key=lambda factor: factor.size)
    if widest.size > (most := most_parameters(cells)):
        raise InputError(
            f"{widest.name} has {widest.size:,} levels, and the limit for this design is {most:,}. Group them, or if "
            "it is no factor, leave it out with --factors."
        )
    twins = _twins(cells) if terms is None else {}
    used = [factor for factor in range(len(cells.factors)) if factor not in twins]
    order = min(order or len(used), len(used))
    model: Model | None = SignTable.fit(cells, used) if terms is None and order == len(used) else None
    model = model or LeastSquares(cells, used, order, terms)
    for twin, kept in twins.items():
        first, second = cells.factors[kept], cells.factors[twin]
        sign = -1.0 if first.size == 2 and first.codes[0] != second.codes[0] else 1.0
        for term in model.terms:
            if kept in term.members:
                members = tuple(sorted(twin if member == kept else member for member in term.members))
                term.aliases.insert(0, Alias(members, sign))
        model.warnings.append(
            f"{first.name} and {second.name} cannot be told apart: they always change together. The effect given "
            f"for {first.name} belongs to either or both. Add treatments that vary them separately."
        )
    return model


def _twins(cells: Cells) -> dict[int, int]:
    """Map each factor that splits the runs just as an earlier one does to that one."""
    first: dict[bytes, int] = {}
    kept = [first.setdefault(pd.factorize(f.codes)[0].tobytes(), index) for index, f in enumerate(cells.factors)]
    return {index: original for index, original in enumerate(kept) if index != original}


def pseudo_standard_error(effects: Floats) -> float:
    """Return the robust standard error of effects of which most are noise (Lenth, Technometrics 31, 1989)."""
    sizes = np.abs(effects)
    small = sizes[sizes < 2.5 * 1.5 * np.median(sizes)]
    return 1.5 * float(np.median(small)) if len(small) else 0.0


def holm(p_values: Floats) -> Floats:
    """Adjust p-values so that the chance of any false finding among them is bounded (Holm, 1979)."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def estimate(model: Model, *, reduced: bool) -> Effects:
    """Estimate and test every term. A model that the user `reduced` holds too few idle terms for Lenth's method."""
    uncertainty = Uncertainty(model)
    cells, df = model.cells, model.df
    scale = np.array([term.scale for term in model.terms])
    scores = cells.exact(model.scores(cells.means[:, None])[:, 0])
    sum_sq = model.by_term(scores**2)
    misfit = cells.exact(cells.means - uncertainty.fitted, cells.runs)
    residual = float(cells.exact(np.sqrt(cells.sum_sq)) @ np.sqrt(cells.sum_sq) + cells.runs @ misfit**2)
    residual_df = int(uncertainty.variances.common_df)

    replicated = uncertainty.batches.size > cells.size
    has_pse = not (replicated or (reduced and residual_df)) and len(df) >= 3 and not np.isnan(scale).any()
    pse = pseudo_standard_error(scores) if has_pse else np.nan
    orders = np.array([len(term.members) for term in model.terms])
    tested = np.ones(len(df), bool)
    test: str | None = "F" if uncertainty.variances.pooled else "Welch"
    if not residual_df and has_pse:
        test = "Lenth"
        uncertainty.without_replication(pse**2, len(df) / 3)
    elif not residual_df and orders.max() > 1:
        tested = orders < orders.max()
        uncertainty.without_replication(sum_sq[~tested].sum() / df[~tested].sum(), df[~tested].sum())
    elif not residual_df:
        test = None

    block_scores = None if cells.complete_blocks is None else model.scores(cells.complete_blocks)
    test, tested = (test, tested) if block_scores is None else ("paired F", np.ones(len(df), bool))
    error, ratio, p_values = f_tests(model, uncertainty, scores, block_scores)
    p_values = np.where(tested, p_values, np.nan)

    effect, margin = scores[model.starts] * scale + 0.0, np.where(tested, error.margin * scale, np.nan)
    per_score = np.nan_to_num(scale)[:, None]
    interval = (effect, effect - margin, effect + margin)
    figures = bounded("effect", interval, cells, lambda means: model.scores(means)[model.starts] * per_score)
    untouched = model.spread(cells.timed_out.astype(float)) < 1e-18
    # The time that was cut off could undo any other finding. Times that differ up to the limit do differ, though.
    stands = (figures["effect_low"] > 0) | (figures["effect_high"] < 0) | untouched
    stands |= (df > 1) & (orders == 1) & (p_values < 0.05) & cells.trials.cut_is_bound
    aliases = [_written_aliases(model, term) if term.aliases else "" for term in model.terms]
    for position in np.flatnonzero(uncertainty.confounded):
        aliases[position] = ", ".join(filter(None, [aliases[position], "partly the run order"]))
    columns = {
        "term": [model.name(term.members) for term in model.terms],
        **figures,
        "df": df,
        "sum_sq": sum_sq,
        "share": sum_sq / max(cells.total_sum_sq, cells.negligible**2),
        "f": np.where(stands & tested & (test != "Lenth"), ratio, np.nan),
        "p_value": np.where(stands, p_values, np.nan),
        "p_holm": np.where(stands, holm(p_values), np.nan),
        "aliases": aliases,
    }
    table, lenth_pse = pd.DataFrame(columns), pse * float(np.median(scale))
    return Effects(model, uncertainty, table, test, error.variance, residual, residual_df, lenth_pse, block_scores)


def _written_aliases(model: Model, term: Term) -> str:
    """Write the aliases most likely to matter: those of up to two factors, or else the shortest."""
    exact = [alias for alias in term.aliases if alias.exact]
    longest = max(2, min((len(alias.members) for alias in exact), default=0))
    names = [("-" if a.weight < 0 else "") + model.name(a.members) for a in exact if len(a.members) <= longest]
    partial = [model.name(alias.members) for alias in term.aliases if not alias.exact]
    if partial:
        names.append(f"partly {partial[0]}" + (f" and {len(partial) - 1:,} more" if len(partial) > 1 else ""))
    return ", ".join(names)


def alias_table(model: Model) -> pd.DataFrame:
    """Return every alias that was found, with the weight that its effect has in the term's estimate."""
    rows = [(model.name(t.members), model.name(a.members), float(a.weight)) for t in model.terms for a in t.aliases]
    return pd.DataFrame(rows, columns=["term", "alias", "weight"])


def resolution(model: Model) -> int | None:
    """Return the length of the shortest word of a regular fraction."""
    lengths = [len(set(term.members) ^ set(alias.members)) for term in model.terms for alias in term.aliases]
    return min(lengths) if lengths and isinstance(model, SignTable) else None


def level_table(effects: Effects) -> pd.DataFrame:
    """Return the mean at each level of each factor, with every treatment weighing the same."""
    cells, uncertainty = effects.model.cells, effects.uncertainty
    variances, df = uncertainty.used
    parts = []
    for position, factor in enumerate(cells.factors):
        weights = effects.model.level_weights(position)
        if (blocks := cells.complete_blocks) is not None:
            count = np.full(factor.size, float(blocks.shape[1]))
            scatter = Error(np.var(weights @ blocks, axis=1, ddof=1) / count, count - 1)
        else:
            variance, count = weights**2 @ variances, 1 / (weights**2 @ (1 / uncertainty.batches.counts))
            scatter = Error(variance, uncertainty.variances.df_of(variance, weights**4 @ (variances**2 / df)))
        error = uncertainty.finish(scatter, weights @ uncertainty.drift.loads, weights**2 @ uncertainty.rounding)
        means = cells.trials.offset + weights @ cells.means
        figures = (means, *uncertainty.around_means(means, error, count))
        keys = {
            "factor": factor.name,
            "level": factor.labels,
            "runs": np.bincount(factor.codes, cells.runs - cells.timed_out).astype(int),
        }
        parts.append(pd.DataFrame(keys | bounded("mean", figures, cells, weights.__matmul__)))
    return pd.concat(parts, ignore_index=True)
