"""Turn the fits to a recording's lengths into a `Result`."""

import pandas as pd

from jitterlab.analysis.fitting import bootstrap, dependence, ranking
from jitterlab.analysis.fitting.binning import BinnedLengths
from jitterlab.analysis.fitting.charts import charts_of
from jitterlab.analysis.fitting.intervals import components_with_intervals
from jitterlab.analysis.fitting.mixtures import Mixture
from jitterlab.analysis.fitting.ranking import Fit
from jitterlab.base.intervals import bound_names
from jitterlab.base.progress import progress
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.recording import Recording, digests

_PARAMETERS = ["median_ns", "sigma", "mean_ns", "std_ns", "shape", "scale_ns", "minimum_ns", "alpha"]
_ENOUGH_TO_TELL_APART = 100


def describe_fits(
    recording: Recording, source: str | None, lengths: BinnedLengths, fits: list[Fit], seed: int
) -> Result:
    """Test each fit, and report them in order."""
    p_values = []
    with progress("Testing the fits", len(fits)) as advance:
        for fit in fits:
            p_values.append(bootstrap.p_value(fit.model, fit.row, seed))
            advance(len(p_values))
    summary = {
        "best": fits[0].model.name if fits else None,
        "adequate": bool(fits) and p_values[0] > bootstrap.LEVEL,
        "p_value": p_values[0] if fits else None,
        **_parameters(fits),
        "source": source,
        "quantity": recording.quantity,
        "events": lengths.total,
        "effective_events": _effective_events(lengths, fits),
        "overflows": lengths.overflows if lengths.step is None else None,
        "threshold_ns": lengths.threshold,
    }
    provenance = {"seed": seed, "bootstrap_samples": bootstrap.SAMPLES, "inputs": digests([recording])}
    layout = Layout("Fit", charts_of(lengths, fits), fractions=("weight",), details=("fits", "components"))
    warnings = recording.warnings + _warnings(
        recording, source, lengths, fits, max(p_values, default=0) > bootstrap.LEVEL
    )
    tables = _tables(lengths, fits, p_values)
    return Result(summary, tables, warnings, provenance, _headline(lengths, fits, p_values), layout)


def _parameters(fits: list[Fit]) -> dict[str, float]:
    """Return those of the best fit with their intervals, unless it is a mixture."""
    if not fits or isinstance(fits[0].model, Mixture):
        return {}
    return {key: value for key, value in components_with_intervals(fits[0])[0].items() if key != "weight"}


def _effective_events(lengths: BinnedLengths, fits: list[Fit]) -> int | None:
    if not fits or (cells := fits[0].model.cells).blocks is None:
        return None
    return max(round(dependence.effective_events(cells)), 1) if cells.correlated else lengths.total


def _with_bounds(names: list[str]) -> list[str]:
    return [key for name in names for key in (name, *bound_names(name))]


def _in_words(fit: Fit, lengths: BinnedLengths) -> str:
    """Write a fit's parameters, or for a mixture where its components lie."""
    if isinstance(fit.model, Mixture):
        bound = lengths.lows[-1] if lengths.overflows else lengths.highs[-1]
        return ", ".join(
            f"{format_percent(weight)} {'near' if median < bound else 'over'} {format_time(min(median, bound), 3)}"
            for weight, median in fit.model.places(fit.row)
        )
    return ", ".join(
        f"{key[:-3]} {format_time(value)}" if key.endswith("_ns") else f"{key} {value:.4g}"
        for key, value in fit.model.components(fit.row)[0].items()
        if key != "weight"
    )


def _tables(lengths: BinnedLengths, fits: list[Fit], p_values: list[float]) -> dict[str, pd.DataFrame]:
    brief, full, components = [], [], []
    for fit, p_value in zip(fits, p_values, strict=True):
        name, own = fit.model.name, components_with_intervals(fit)
        brief.append((name, round(fit.aic - fits[0].aic, 1), p_value, _in_words(fit, lengths)))
        figures = {"family": name, "aic": fit.aic, "p_value": p_value, "adequate": p_value > bootstrap.LEVEL}
        figures |= {"log_likelihood": fit.log_likelihood, "effective_parameters": fit.effective_parameters}
        full.append(figures | (own[0] if len(own) == 1 else {}))
        components += [{"family": name} | component for component in own if len(own) > 1]
    figure_names = ["family", "aic", "p_value", "adequate", *_with_bounds(_PARAMETERS)]
    figure_names += ["log_likelihood", "effective_parameters"]
    return {
        "ranking": pd.DataFrame(brief, columns=["family", "delta_aic", "p_value", "parameters"]),
        "fits": pd.DataFrame(full, columns=figure_names),
        "components": pd.DataFrame(components, columns=["family", *_with_bounds(["weight", *_PARAMETERS[:4]])]),
    }


def _headline(lengths: BinnedLengths, fits: list[Fit], p_values: list[float]) -> str:
    events = counted(lengths.total, "event")
    if lengths.total < ranking.FEWEST_EVENTS:
        return f"No family can be fitted to {events}: a fit needs {ranking.FEWEST_EVENTS}."
    if not fits:
        kind = "bucket" if lengths.step is None else "distinct length"
        return f"No family can be fitted: the {events} have only {counted(len(lengths.counts), kind)}."
    best = f"{fits[0].model.name} ({_in_words(fits[0], lengths)})"
    passing = [fit.model.name for fit, p_value in zip(fits, p_values, strict=True) if p_value > bootstrap.LEVEL]
    if not passing:
        return f"No family is adequate: the test rejects every one for these {events}. The closest is {best}."
    if passing[0] == fits[0].model.name:
        return f"The best fit to {events} is {best}, and it is adequate (p = {p_values[0]:.3g})."
    return (
        f"The best fit to {events} is {best}, but it is not adequate (p = {p_values[0]:.3g}). "
        f"The best that passes the test is {passing[0]}."
    )


def _warnings(
    recording: Recording, source: str | None, lengths: BinnedLengths, fits: list[Fit], any_adequate: bool
) -> list[str]:
    if not fits:
        return []
    warnings = []
    if lengths.floor_from_data:
        why = "states no threshold" if recording.threshold_ns is None else "has events below its threshold"
        warnings.append(
            f"{recording.name} {why}, so the fits describe lengths from {format_time(lengths.threshold)} up, "
            "where the data begin."
        )
    if lengths.overflows:
        warnings.append(
            f"Of {counted(lengths.overflows, 'overflow')}, the fits know only the bound, "
            f"{format_time(lengths.lows[-1])}. What they say of longer events is untested."
        )
    if fits[0].at_limit:
        warnings.append(
            f"A parameter of {fits[0].model.name} is at the limit of its range, so use the fit as a curve "
            "and read nothing into its parameters."
        )
    if (worth := _effective_events(lengths, fits) or lengths.total) < _ENOUGH_TO_TELL_APART and any_adequate:
        few = f"only {worth} events" if worth == lengths.total else f"lengths so alike that they are worth only {worth}"
        warnings.append(f"With {few}, the test passes many a wrong family. Record for longer.")
    if left_out := ranking.MODELS - len(fits):
        warnings.append(
            f"{left_out} of the {ranking.MODELS} models were left out: they have too many parameters for so few "
            f"events or {'buckets' if lengths.step is None else 'distinct lengths'}."
        )
    if source is None and len(recording.sources) > 1:
        warnings.append(f"These fits pool {len(recording.sources)} sources. --source fits one alone.")
    return warnings
