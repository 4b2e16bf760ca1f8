"""Treatments side by side: their means, rank tests, differences, and the replications that a change needs."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.doe.batches import satterthwaite
from jitterlab.doe.bounds import bounded
from jitterlab.doe.cells import Cells, Floats
from jitterlab.doe.effects import holm
from jitterlab.doe.uncertainty import Error, Uncertainty

MOST_TREATMENTS_PAIRED = 128  # beyond this many, the table of all pairs would bury the answer
POWER = 0.8
_SAME_SPREAD = 0.1  # ranks bear unequal variances better than means do, so they ask for more evidence of them


class Ranks(NamedTuple):
    """The Kruskal-Wallis test. Without replication it says nothing, and its figures are NaN."""

    means: Floats
    error: Error  # of each mean, from the treatment's own ranks
    variance: float  # of all ranks, which ties reduce
    h: float
    p: float


class Pairs(NamedTuple):
    table: pd.DataFrame
    variance: float  # of the difference between two single runs, on average over the pairs
    paired: bool
    p_of_means: Floats  # by the test that goes with each interval, with Holm's correction
    kruskal_p: float


def rank_test(cells: Cells) -> Ranks:
    """Test whether any treatment tends to give larger values than another, with the correction for ties."""
    grain = 10 ** np.ceil(np.log10(4 * cells.trials.precision))  # values that differ by less are ties
    ranks = np.asarray(pd.Series(np.rint(cells.trials.values / grain)).rank(), np.float64)
    means = cells.average(ranks)
    variance = float(ranks.var(ddof=1)) if cells.replicated and cells.trials.cut_is_bound and np.ptp(ranks) else np.nan
    h = float(np.sum(cells.runs * (means - ranks.mean()) ** 2) / variance)
    df = np.where(cells.runs > 1, cells.runs - 1, np.nan)
    error = Error(cells.average((ranks - means[cells.of_row]) ** 2) / df, df)
    return Ranks(means, error, variance, h, float(special.chdtrc(cells.size - 1, h)))


def treatment_table(uncertainty: Uncertainty, ranks: Ranks) -> pd.DataFrame:
    """Return a row a treatment, in Yates order or in the sweep's."""
    cells = uncertainty.cells
    means = cells.trials.offset + cells.means
    error = uncertainty.finish(uncertainty.own, uncertainty.drift.loads, uncertainty.rounding)
    interval = uncertainty.around_means(means, error, uncertainty.batches.counts.astype(float))
    figures = {
        "runs": cells.runs - cells.timed_out,
        "timed_out": cells.timed_out,
        **bounded("mean", (means, *interval), cells, lambda columns: columns),
        "std": cells.known(np.sqrt(cells.variances)),
        "median": cells.trials.offset + cells.medians,
        "mean_rank": np.where(cells.trials.cut_is_bound, ranks.means, np.nan),
    }
    levels = {}
    for factor in cells.factors:
        name = f"{factor.name} (factor)" if factor.name in (*figures, "treatment") else factor.name
        levels[name] = pd.Series(factor.levels).to_numpy()[factor.codes]
    return pd.DataFrame({"treatment": cells.numbers} | levels | figures).sort_values("treatment", ignore_index=True)


def find_treatment(cells: Cells, wanted: object, warnings: list[str]) -> int:
    """Return the cell that a level, a treatment's number, "A=off,B=4" or a mapping of levels names."""
    if isinstance(wanted, Mapping):
        return _with_levels(cells, {str(name): level for name, level in wanted.items()}, wanted)
    text = str(wanted).strip()
    number = re.fullmatch(r"[Tt]?([0-9]{1,18})", text)
    numbered = np.flatnonzero(cells.numbers == (int(number[1]) if number else 0))
    if len(cells.factors) == 1 and (cell := cells.factors[0].find(wanted)) is not None:
        if len(numbered) and numbered[0] != cell:
            warnings.append(f"The baseline is the level {text}. For treatment number {text}, write T{text}.")
        return cell
    if len(numbered):
        return int(numbered[0])
    if "=" in text:
        # A level may hold commas and equals signs itself, so the text is cut only before a factor's name.
        names = "|".join(re.escape(factor.name) for factor in cells.factors)
        parts = [part.partition("=") for part in re.split(rf",\s*(?=(?:{names})\s*=)", text, flags=re.IGNORECASE)]
        return _with_levels(cells, {name.strip(): level for name, _, level in parts}, wanted)
    if len(cells.factors) == 1:
        raise InputError(f"The baseline {shown(wanted)} is no treatment. {suggest(text, cells.labels, 'levels')}")
    raise InputError(
        f"The baseline {shown(wanted)} is no treatment that has runs. Give a number from {cells.numbers.min()} to "
        f"{cells.numbers.max()}, or levels, as in {shown(cells.describe(0), 200)}."
    )


def _with_levels(cells: Cells, levels: dict[str, object], wanted: object) -> int:
    factors = {factor.name.casefold(): factor for factor in cells.factors} | {f.name: f for f in cells.factors}
    matching = np.ones(cells.size, bool)
    for name, level in levels.items():
        factor = factors.get(name) or factors.get(name.casefold())
        if factor is None:
            hint = suggest(name, [factor.name for factor in cells.factors], "factors")
            raise InputError(f"The baseline names {shown(name)}, which is no factor. {hint}")
        if (code := factor.find(level)) is None:
            hint = suggest(level, factor.labels, "levels")
            raise InputError(f"The baseline names {shown(level)}, which is no level of {factor.name}. {hint}")
        matching &= factor.codes == code
    if matching.sum() != 1:
        example = shown(cells.describe(int(matching.argmax())), 200)
        raise InputError(f"The baseline {shown(wanted)} fits {matching.sum():,} treatments. Name one, as in {example}.")
    return int(matching.argmax())


def compare_pairs(uncertainty: Uncertainty, ranks: Ranks, baseline: int | None) -> Pairs:
    """Compare every treatment with the baseline, or else with every other. All figures are first minus second.

    Intervals are Student's on paired differences, else Welch's. Unpaired runs get Dunn's test (Technometrics 6,
    1964), and z is the normal deviate of the p-value.
    """
    cells = uncertainty.cells
    listed = np.argsort(cells.numbers)
    if baseline is None:
        first, second = (listed[positions] for positions in np.triu_indices(cells.size, 1))
    else:
        first, second = listed[listed != baseline], np.full(cells.size - 1, baseline)
    difference = cells.means[first] - cells.means[second]
    scatter, single = _unpaired(uncertainty, first, second)
    paired = np.zeros(len(first), bool)
    if cells.by_block is not None:
        means, variances, counts = _paired(cells.by_block, first, second)
        paired = counts > 1
        difference, single = np.where(paired, means, difference), np.where(paired, variances, single)
        variance = np.where(paired, cells.exact(np.sqrt(variances)) ** 2 / counts.clip(1), scatter.variance)
        scatter = Error(variance, np.where(paired, counts - 1, scatter.df))
    difference = cells.exact(difference, np.minimum(cells.runs[first], cells.runs[second]))
    loads, rounding = uncertainty.drift.loads[first] - uncertainty.drift.loads[second], uncertainty.rounding
    margin = uncertainty.finish(scatter, loads, rounding[first] + rounding[second]).margin
    p_of_means = uncertainty.finish(scatter, loads, 0).p_value(difference)

    # The rank tests take the runs to be exchangeable. Where they are not, a test that allows for it must agree.
    apart = ranks.means[first] - ranks.means[second]
    z = apart / np.sqrt(ranks.variance * (1 / cells.runs[first] + 1 / cells.runs[second]))
    second_opinion = np.zeros(len(first))
    if uncertainty.drift.degree or uncertainty.batches.merged or uncertainty.wandering:
        second_opinion = p_of_means
    elif uncertainty.variances.p_equal < _SAME_SPREAD:
        second_opinion = np.nan_to_num(_welch(ranks.error, first, second).p_value(apart))
    dunn = 2 * special.ndtr(-np.abs(z))
    # Ranks over all runs would bury a paired difference under what the replications share.
    by_means = paired & (cells.timed_out[first] + cells.timed_out[second] == 0)
    p_values = np.where(by_means, p_of_means, np.maximum(dunn, second_opinion))
    z = np.where(
        p_values == dunn, z, np.sign(np.where(by_means, difference, z)) * -special.ndtri(p_values.clip(1e-300) / 2)
    )
    overall = holm(p_values).min() if by_means.all() else np.maximum(ranks.p, np.fmin.reduce(holm(second_opinion)))

    labels = np.array(cells.labels, object)
    figures = (difference, difference - margin, difference + margin)
    columns = {
        "first": labels[first],
        "second": labels[second],
        **bounded("difference", figures, cells, lambda columns: columns[first] - columns[second]),
        "z": z,
        "p_value": p_values,
        "p_holm": holm(p_values),
    }
    known = single[~np.isnan(single)]
    typical = float(known.mean()) if len(known) and not cells.timed_out.any() else np.nan
    return Pairs(pd.DataFrame(columns), typical, bool(paired.any()), holm(p_of_means), float(overall))


def _welch(means: Error, first: NDArray[np.intp], second: NDArray[np.intp]) -> Error:
    """Return the error of the differences between independent means."""
    total, squares = means.variance[first] + means.variance[second], means.variance**2 / means.df
    return Error(total, satterthwaite(total, squares[first] + squares[second], means.df[first] + means.df[second]))


def _unpaired(uncertainty: Uncertainty, first: NDArray[np.intp], second: NDArray[np.intp]) -> tuple[Error, Floats]:
    """Return each difference's error, and the variance that one replication of each treatment would give.

    A treatment with one run has no variance of its own, so its pairs take the model's.
    """
    own, model = _welch(uncertainty.own, first, second), _welch(uncertainty.used, first, second)
    model = Error(model.variance, uncertainty.variances.df_of(model.variance, model.variance**2 / model.df))
    known, counts = ~np.isnan(own.variance), uncertainty.replications
    singles = [error.variance * counts for error in (uncertainty.own, uncertainty.used)]
    single = np.where(known, *(each[first] + each[second] for each in singles))
    return Error(np.where(known, own.variance, model.variance), np.where(known, own.df, model.df)), single


def _paired(by_block: Floats, first: NDArray[np.intp], second: NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    """Return the mean, variance and count of each pair's differences in the blocks that hold both."""
    found = np.empty((3, len(first)))
    step = max(1, 2**22 // by_block.shape[1])
    for start in range(0, len(first), step):
        part = slice(start, start + step)
        differences = by_block[first[part]] - by_block[second[part]]
        counts = np.count_nonzero(~np.isnan(differences), axis=1)
        means = np.nansum(differences, axis=1) / counts.clip(1)
        found[:, part] = means, np.nansum((differences - means[:, None]) ** 2, axis=1) / (counts - 1).clip(1), counts
    return found[0], found[1], found[2]


def replications_needed(change: float, variance: float, *, paired: bool) -> int | None:
    """Return the runs of each of two treatments with which a two-sided t test at 5% finds `change` 4 times in 5.

    `variance` is that of the difference between one run of each.
    """
    from scipy import stats

    if math.isnan(variance) or change == 0:
        return None
    if variance < (change / 100) ** 2:
        return 2
    size = abs(change) / math.sqrt(variance)
    if size < 1e-7:
        return None
    # The normal approximation is a few runs short of the answer, and never over it by more than a trace.
    count = max(2, int(((special.ndtri(0.975) + special.ndtri(POWER)) / size) ** 2))
    for _ in range(20 if count < 10**5 else 0):
        df = (count - 1) * (1 if paired else 2)
        if stats.nct.sf(special.stdtrit(df, 0.975), df, size * math.sqrt(count)) >= POWER:
            break
        count += 1
    return count
