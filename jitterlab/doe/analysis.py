"""Which factors matter."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.files import PathLike
from jitterlab.base.table import simplified
from jitterlab.base.units import counted, format_percent
from jitterlab.display.result import Layout, Result
from jitterlab.doe import comparisons, residuals, sources, trials, verdict
from jitterlab.doe.cells import Cells
from jitterlab.doe.charts import charts_of
from jitterlab.doe.effects import Effects, alias_table, estimate, fit_model, level_table, resolution
from jitterlab.doe.model import Members
from jitterlab.doe.response import Response

_USUAL_CHANGE = 0.02
_ROWS_SHOWN = 16  # longer tables of treatments and pairs are left to --json, --html and --out
_IN_RESPONSE_UNITS = ("effect", "mean", "std", "median", "difference", "lenth_pse", "error_std", "drift")
_FOR_FILES_ONLY = ("df", "f", "sum_sq", "mean_rank")


def analyze(
    table: Result | pd.DataFrame | PathLike,
    response: str | None = None,
    *,
    factors: Sequence[str] | str | None = None,
    baseline: int | float | str | Mapping[str, Any] | None = None,
    detect: float | str | None = None,
    paired: str | None = None,
    order: int | None = None,
    terms: Sequence[str] | str | None = None,
    log: bool = False,
) -> Result:
    """Say which factors move the column `response`, by how much, and which treatments differ.

    `table` has a row a run: a sweep's result or folder, a DataFrame, a table file, or the JSON of hyperfine, Google
    Benchmark, JMH or pytest-benchmark. `factors` default to the sweep's, or to the columns that look like factors.

    `baseline` is the treatment to compare the others with: its number, its level, or "A=off,B=4". `detect` is
    the change, as a fraction of the mean, that `replications_needed` is for (default 0.02). `paired` names a
    column whose equal values mark runs that shared their conditions; a sweep knows its own.

    `order` keeps interactions of up to that many factors, and `terms` only those named, as in ["A", "A:B"];
    the rest counts as error. With `log`, the natural logarithm of the response is analysed.
    """
    change = _USUAL_CHANGE if detect is None else _fraction(detect)
    _check_model(order, terms)
    source = sources.load(table, None if response is None else str(response))
    cells = Cells(trials.select(source, response, _names(factors, source), paired, log))
    warnings = source.warnings
    base = None if baseline is None else comparisons.find_treatment(cells, baseline, warnings)
    wanted = None if terms is None else list(dict.fromkeys(_members(cells, name) for name in _names(terms) or ()))
    effects = estimate(fit_model(cells, order, wanted), reduced=order is not None or terms is not None)
    cells = effects.model.cells  # without the drift

    ranks = comparisons.rank_test(cells)
    against = base
    if base is None and cells.size > comparisons.MOST_TREATMENTS_PAIRED:
        against = int(cells.numbers.argmin())
        warnings.append(f"With {cells.size:,} treatments, pairs are only with the first. Choose it with --baseline.")
    pairs = comparisons.compare_pairs(effects.uncertainty, ranks, against)
    level = cells.trials.offset + (cells.means.mean() if base is None else cells.means[base])
    size = math.log1p(change) if log else change * level
    needed = comparisons.replications_needed(size, pairs.variance, paired=pairs.paired)
    if detect is not None and needed is None:
        why = "nothing measures the noise" if np.isnan(pairs.variance) else "the mean is too near zero for a fraction"
        why = "runs timed out" if cells.timed_out.any() else why
        warnings.append(f"The replications needed are unknown: {why}.")

    power = None if log else residuals.box_cox(effects)
    unit = Response.called(cells.trials.response, source.kind)
    warnings += effects.model.warnings + verdict.on_design(effects) + verdict.on_run_order(effects, unit)
    warnings += residuals.check(effects, power)
    counters = residuals.telling_counters(effects)
    warnings += [f"{unit.name} depends on {name}. Name it with --factors, or with --paired." for name in counters]
    summary = _summary(effects) | {
        "kruskal_h": None if np.isnan(pairs.kruskal_p) else ranks.h,
        "kruskal_p": pairs.kruskal_p,
        "box_cox_power": power,
        "paired": pairs.paired,
        "baseline": None if base is None else cells.labels[base],
        "detect": change,
        "replications_needed": needed,
    }
    tables = {
        "effects": effects.table.sort_values("sum_sq", ascending=False, kind="stable", ignore_index=True),
        "factors": _factor_table(cells),
        "treatments": comparisons.treatment_table(effects.uncertainty, ranks),
        "pairs": pairs.table,
        "levels": level_table(effects),
        "aliases": alias_table(effects.model),
    }

    sentences = [
        verdict.on_effects(effects, tables["levels"], pairs, unit, brief=base is not None or detect is not None)
    ]
    if base is not None:
        sentences.insert(0, verdict.on_baseline(cells, base, pairs, unit))
    if cells.timed_out.any():
        sentences.insert(0, verdict.on_timeouts(cells, unit))
    sentences.append(verdict.on_left_out(effects, counters, reduced=terms is not None))
    if response is None and unit.name == "runtime" and "slowdown" in source.table.cells:
        sentences.append("The ideal run changes too; for the cost of noise alone, give --response slowdown.")
    if detect is not None and needed is not None:
        mean = "the mean" if base is None else "the baseline's mean"
        sentences.append(f"Detecting {format_percent(change)} of {mean} takes {counted(needed, 'replication')}.")
    details = ["levels", "aliases"] + [name for name in ("treatments", "pairs") if len(tables[name]) > _ROWS_SHOWN]
    details = [name for name in details if base is None or name != "pairs"]
    fractions = ("detect", *(_IN_RESPONSE_UNITS if unit.unit == "percent" else ()))
    times = dict.fromkeys(_IN_RESPONSE_UNITS if unit.unit == "time" else (), unit.scale)
    names = list(tables["factors"]["factor"])
    hidden = [column for column in _FOR_FILES_ONLY if column not in names]
    hidden += [] if cells.timed_out.any() else ["timed_out"]
    layout = Layout(
        "analysis",
        charts_of(effects, tables, unit),
        fractions,
        details,
        hidden,
        times,
        [*names, "factor", "level", "low", "high", "first", "second"],
    )
    config = {"response": response, "factors": names, "baseline": baseline}
    config |= {"detect": change, "paired": paired, "order": order, "terms": _names(terms), "log": log}
    provenance = {"format": source.kind, "config": config, "inputs": source.inputs}
    return Result(summary, tables, warnings, provenance, " ".join(filter(None, sentences)), layout)


def _fraction(detect: float | str) -> float:
    text = str(detect).strip()
    try:
        change = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        change = math.nan
    if not 0 < change < math.inf:
        raise InputError(f"detect: {shown(detect)} is not a change to detect. Give a fraction, such as 0.02 or 2%.")
    return change


def _check_model(order: int | None, terms: Sequence[str] | str | None) -> None:
    if order is not None and terms is not None:
        raise InputError("Both order and terms choose the model. Give one of the two.")
    if order is not None and (not isinstance(order, Integral) or order < 1):
        raise InputError(f"order: {shown(order)} is not a number of factors. Give 1 for main effects alone, or more.")
    if terms is not None and not _names(terms):
        raise InputError("terms names no term. Write them as in A,B,A:B.")


def _names(given: Sequence[str] | str | None, source: sources.Source | None = None) -> list[str] | None:
    """Split text at commas, unless it is one column's name."""
    if given is None or not isinstance(given, str):
        return None if given is None else [str(name) for name in given]
    if source is not None and given in source.table.cells:
        return [given]
    return [name.strip() for name in given.split(",") if name.strip()]


def _members(cells: Cells, term: str) -> Members:
    names = [factor.name for factor in cells.factors]
    positions = {simplified(name): position for position, name in enumerate(names)}
    positions |= {name: position for position, name in enumerate(names)}
    members = set()
    for part in [term] if term in names else term.split(":"):
        position = positions.get(part, positions.get(simplified(part)))
        if position is None:
            hint = suggest(part, names, "factors")
            raise InputError(f"The term {shown(term)} names {shown(part)}, which is no factor. {hint}")
        members.add(position)
    return tuple(sorted(members))


def _summary(effects: Effects) -> dict[str, Any]:
    cells = effects.model.cells
    cut = int(cells.timed_out.sum())
    df_of_runs = effects.residual_df + len(cells.of_row) - effects.uncertainty.batches.size
    return {
        "response": cells.trials.response,
        "runs": len(cells.of_row) - cut,
        "missing": cells.trials.missing,
        "failed": cells.trials.failed,
        "timed_out": cut,
        "treatments": cells.size,
        "resolution": resolution(effects.model),
        "mean": None if cut else cells.trials.offset + cells.trials.values.mean(),
        "drift": verdict.drift_size(effects),
        "test": effects.test,
        "error_share": effects.error_share,
        "error_df": effects.residual_df,
        "error_std": math.sqrt(effects.residual_sum_sq / df_of_runs) if effects.residual_df and not cut else None,
        "lenth_pse": effects.lenth_pse,
    }


def _factor_table(cells: Cells) -> pd.DataFrame:
    rows = [(factor.name, factor.size, factor.labels[0], factor.labels[-1]) for factor in cells.factors]
    return pd.DataFrame(rows, columns=["factor", "levels", "low", "high"])
