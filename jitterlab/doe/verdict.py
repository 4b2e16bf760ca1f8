"""Put an analysis into words: the headline, and what the design lets the figures mean."""

import numpy as np
import pandas as pd

from jitterlab.base.units import counted, format_percent
from jitterlab.doe.cells import Cells
from jitterlab.doe.comparisons import Pairs
from jitterlab.doe.effects import Effects
from jitterlab.doe.response import Response

_ALPHA = 0.05
_CLEAR = 0.005
_MOST_NAMED = 5


def on_effects(effects: Effects, levels: pd.DataFrame, pairs: Pairs, response: Response, *, brief: bool) -> str:
    """Say which terms matter, or if `brief` only which matters most. Only those that survive Holm's correction do."""
    table = effects.table.sort_values("sum_sq", ascending=False, kind="stable")
    active = table[table["p_holm"] < _ALPHA]
    cut = bool(effects.model.cells.timed_out.any())
    if active.empty:
        top = table.iloc[0]
        largest = f"{top['term']}, with {format_percent(top['share'])} of the variation"
        clear = pairs.table[(pairs.p_of_means < _CLEAR) & pairs.table["difference"].notna()]
        if effects.test == "Welch" and len(clear):  # an erratic treatment can hide what steady ones show
            first, second, size = clear.iloc[int(clear["difference"].abs().argmax())][["first", "second", "difference"]]
            differ = f"{first} and {second} differ in {response.name} by {response.change(abs(size))}"
            return f"{differ}, but no term as a whole stands out from the noise."
        if cut:
            return f"These runs cannot tell which factors change {response.name}."
        if effects.test is None:
            return f"The largest effect on {response.name} is that of {largest}, but these runs cannot test it."
        chance = f" (p = {top['p_value']:.2g}, which among {len(table):,} terms may be chance)"
        largest += chance if top["p_value"] < _ALPHA else ""
        return f"No effect on {response.name} stands out from the noise; the largest is that of {largest}."
    top, twins = active.iloc[0], _twins(effects, active.index[0])
    sentence = top["term"] + (f" (or {twins})" if twins else "")
    sentence += " changes" if cut else f" explains {format_percent(top['share'])} of the variation in"
    sentence += f" {response.name}{_how_much(effects, active.index[0], levels, response)}"
    others = []
    for position in active.index[1:3]:
        twins = _twins(effects, position)
        notes = filter(None, [twins and f"or {twins}", "" if cut else format_percent(table["share"][position])])
        others.append(f"{table['term'][position]} ({'; '.join(notes)})".removesuffix(" ()"))
    if brief or len(table) == 1 or (cut and not others):
        return f"{sentence}."
    if not others:
        return f"{sentence}. No other term stands out."
    return f"{sentence}. Next {'come' if len(others) > 1 else 'comes'} {' and '.join(others)}."


def _how_much(effects: Effects, position: int, levels: pd.DataFrame, response: Response) -> str:
    row, term = effects.table.iloc[position], effects.model.terms[position]
    if len(term.members) > 1:
        return ""
    if not np.isnan(term.scale):
        low, high = effects.model.ends(term.members[0])
        size = row[["effect", "effect_low", "effect_high"]].dropna().iloc[0]
        by = "by at least" if np.isnan(row["effect"]) else "by"
        return f": going from {low} to {high} {'raises' if size > 0 else 'lowers'} it {by} {response.change(abs(size))}"
    own = levels[levels["factor"] == row["term"]].sort_values("mean")
    if own.empty or own["mean"].isna().any():
        return ""
    low, high = (f"{response.written(own['mean'].iloc[end])} at {own['level'].iloc[end]}" for end in (0, -1))
    return f": the mean runs from {low} to {high}"


def on_timeouts(cells: Cells, response: Response) -> str:
    """Say which means are unknown, and what the worst is at least."""
    cut = np.flatnonzero(cells.timed_out)
    worst = int(cut[cells.means[cut].argmax()])
    sentence = f"{counted(int(cells.timed_out.sum()), 'run')} timed out, so the mean {response.name} "
    sentence += f"with {cells.describe(worst)} is unknown"
    if cells.trials.cut_is_bound:
        sentence += f" (at least {response.written(cells.trials.offset + cells.means[worst])} in these runs)"
    return sentence + (f", as is that of {counted(len(cut) - 1, 'other treatment')}." if len(cut) > 1 else ".")


def on_left_out(effects: Effects, counters: list[str], *, reduced: bool) -> str:
    """Name the failed trials, and whatever may be a factor and has no term. The rest says nothing of them."""
    model = effects.model
    held = {member for term in model.terms for member in term.members}
    held |= {member for term in model.terms for alias in term.aliases if alias.exact for member in alias.members}
    lost = [factor.name for member, factor in enumerate(model.cells.factors) if member not in held and not reduced]
    failed = model.cells.trials.failed - int(model.cells.timed_out.sum())
    names = [counted(failed, "failed trial")] * bool(failed) + [*model.cells.trials.left_out, *lost, *counters]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"Not analysed: {', '.join(names[:_MOST_NAMED])}{more}." if names else ""


def _twins(effects: Effects, position: int) -> str:
    """Name the aliases that are as likely as the term itself: those of no more factors."""
    term = effects.model.terms[position]
    names = [effects.model.name(a.members) for a in term.aliases if a.exact and len(a.members) <= len(term.members)]
    return ", ".join(names[:3] + ["a drift over the run order"] * int(effects.uncertainty.confounded[position]))


def on_baseline(cells: Cells, baseline: int, pairs: Pairs, response: Response) -> str:
    """Say how the treatments differ from the baseline."""
    table, factor = pairs.table, f"{cells.factors[0].name}=" if len(cells.factors) == 1 else ""
    against = f"Against the baseline {factor}{cells.labels[baseline]}"
    if table["difference"].isna().all():
        return f"{against}, the differences are unknown."
    position = int(table["difference"].abs().argmax())
    row = table.iloc[position]
    low, high = row["difference_low"], row["difference_high"]
    ends = " to ".join("unknown" if np.isnan(end) else response.change(end) for end in (low, high))
    interval = "" if np.isnan(low) and np.isnan(high) else f" (95% interval: {ends})"
    change = f"{'+' if row['difference'] > 0 else ''}{response.change(row['difference'])}{interval}"
    which = f"changes {response.name} by" if len(table) == 1 else "differs most, by"
    if table["difference"].isna().any():
        which = "differs most of those that are known, by"
    if low * high > 0 and pairs.p_of_means[position] >= _ALPHA:
        change += f", which among {counted(len(table), 'comparison')} may be chance"
    return f"{against}, {factor}{row['first']} {which} {change}."


def on_run_order(effects: Effects, response: Response) -> list[str]:
    """Return what was done about the order of the runs, and about those that timed out."""
    uncertainty, trials = effects.uncertainty, effects.model.cells.trials
    found = []
    if uncertainty.drift.degree:
        change, p = response.change(drift_size(effects) or 0), uncertainty.drift.p_value
        why = "The treatments were not spread evenly over the run order, so a drift could pass for an effect"
        if p < _ALPHA:
            why = f"The residuals are not independent of the run order (p = {p:.2g})"
        found.append(f"{why}. A drift of {change} from the first run to the last is taken out of every figure.")
    if uncertainty.wandering and uncertainty.seen.p_value < _ALPHA:
        found.append(
            f"The runs of a treatment drift (p = {uncertainty.seen.p_value:.2g}), and the intervals are wider for it. "
            "Warm up first, or let `jitterlab sweep` run the treatments in a random order."
        )
    if uncertainty.confounded.any():
        terms = ", ".join(effects.table["term"][uncertainty.confounded][:_MOST_NAMED])
        found.append(f"These runs cannot tell {terms} from a drift over the run order. Replicate, in a random order.")
    if uncertainty.batches.merged and effects.residual_df:
        what = "The iterations of a fork" if trials.processes is not None else "Runs that follow one another"
        found.append(f"{what} are alike, so the tests rest on the means of {uncertainty.batches.size:,} batches.")
    if trials.cut.any():
        cut = "as if they had ended at the limit" if trials.cut_is_bound else "at the median of the others"
        found.append(
            f"What depends on the runs that timed out is unknown or a bound, but sum_sq and share count them {cut}. "
            "Run them with a longer time limit."
        )
    return found


def drift_size(effects: Effects) -> float | None:
    """Return the drift from the first run to the last, if one was taken out."""
    drift, sequence = effects.uncertainty.drift, effects.model.cells.trials.sequence
    return float(drift.trend[sequence.argmax()] - drift.trend[sequence.argmin()]) if drift.degree else None


def on_design(effects: Effects) -> list[str]:
    """Return what a reader must know about how the terms were estimated and tested."""
    cells, table = effects.model.cells, effects.table
    found = []
    once, again = "No treatment was run twice", "Replicate"
    if cells.trials.processes is not None:
        once, again = (
            "Each treatment ran in one fork, whose iterations are not independent",
            "Run JMH with -f 3 or more",
        )
    if effects.test is None:
        found.append(f"{once}, so nothing measures the noise and there are no p-values. {again}.")
    elif effects.test == "F" and not effects.residual_df:
        untested = ", ".join(table["term"][table["p_value"].isna()][:5])
        found.append(f"{once}, so {untested} stands in for the noise in the tests. {again}.")
    elif effects.test == "Lenth" and len(table) < 7:
        found.append(f"Lenth's method has little power with only {len(table)} effects. {again}.")
    if not effects.uncertainty.used.variance.any():
        cause = "All runs of a treatment are identical" if cells.replicated else "Most effects are exactly zero"
        cause = "The model fits exactly" if effects.residual_df and not cells.replicated else cause
        found.append(f"{cause}, so there is no noise: p is 0 for any main effect at all, and 1 for none.")
    if cells.trials.blocks is not None and cells.replicated and cells.complete_blocks is None:
        found.append(
            "Not every replication holds every treatment, so the effects are tested as if unpaired. "
            "Differences are paired wherever two treatments share two replications."
        )
    explained = table["share"].sum() + effects.error_share
    if abs(explained - 1) > 0.005 and table["share"].any():
        found.append(
            f"The design is unbalanced, so the shares and the error add up to {format_percent(explained)}: each "
            "term is credited with what no other term explains (type III sums of squares)."
        )
    mains = [term for term in effects.model.terms if len(term.members) == 1]
    if mixed := sum(any(len(alias.members) == 2 for alias in term.aliases) for term in mains):
        found.append(
            f"This design mixes {counted(mixed, 'main effect')} with interactions of two factors: see aliases."
        )
    return found
