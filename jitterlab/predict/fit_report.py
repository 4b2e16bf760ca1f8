"""Add a written scenario, and its check against replay, to a fit's `Result`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jitterlab.analysis.fitting import bootstrap
from jitterlab.base import files
from jitterlab.base.units import format_percent, format_time
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Result
from jitterlab.noise.replay import Replay
from jitterlab.predict.fit_check import CASES, Case
from jitterlab.predict.fit_scenario import RECORDED, TOLERANCE, Candidate
from jitterlab.predict.fit_sources import SourceModel

_HOLDS = {
    "fitted": "fitted sizes",
    "empirical": "empirical sizes",
    "bursts": "bursts",
    "replay": "a replay of the recording",
}
_CHECK_COLUMNS = "model gap_ns ranks work_ns slowdown replay_slowdown error error_low error_high".split()  # noqa: SIM905


def with_scenario(
    result: Result,
    path: files.PathLike,
    needed: Path | None,
    models: Mapping[str, SourceModel],
    outcome: tuple[Candidate, list[Candidate]],
) -> Result:
    """Return the result with what was written, what was tried first, and how close each came."""
    chosen, tried = outcome
    summary = {"scenario": str(path), "scenario_model": chosen.kind, "scenario_error": chosen.distance}
    tables = {"models": _models(chosen, tried), "check": _check(tried)}
    if chosen.kind in ("fitted", "empirical"):
        tables = {"sources": _sources(chosen, models, result.provenance["seed"])} | tables
    layout = replace(
        result._layout,
        charts=result._layout.charts | {"check": _chart(tried)},
        fractions=(*result._layout.fractions, "scenario_error", "worst_error", "error"),
        details=(*result._layout.details, "check"),
    )
    return Result(
        result.summary | summary,
        result.tables | tables,
        result.warnings + _warnings(path, needed, chosen, tried),
        result.provenance,
        f"{result.headline} {_headline(path, chosen, tried)}",
        layout,
    )


def _headline(path: files.PathLike, chosen: Candidate, tried: list[Candidate]) -> str:
    verb = "has" if chosen is tried[0] else "falls back to"
    if chosen.worst is None:
        return f"{path} {verb} {_HOLDS[chosen.kind]}."
    return f"{path} {verb} {_HOLDS[chosen.kind]}, within {math.ceil(100 * chosen.distance)}% of replay's slowdown."


def _place(case: Case) -> str:
    return f"{case.ranks:,} ranks, {format_time(case.work_ns)}"


def _miss(candidate: Candidate) -> str:
    if (worst := candidate.worst) is None:
        return f"{_HOLDS[candidate.kind]} could not be compared with replay"
    miss = f"{format_percent(candidate.distance)} too {'much' if worst.error > 0 else 'little'} slowdown"
    return f"{_HOLDS[candidate.kind]} give {miss} ({_place(worst.case)} phases)"


def _warnings(path: files.PathLike, needed: Path | None, chosen: Candidate, tried: list[Candidate]) -> list[str]:
    warnings = []
    if chosen is not tried[0]:
        before = tried[: next((place for place, other in enumerate(tried) if other is chosen), None)]
        warnings.append(f"The scenario falls back to {_HOLDS[chosen.kind]}: {'; '.join(map(_miss, before))}.")
    if chosen.kind != "replay" and chosen.distance > TOLERANCE:
        warnings.append(f"The scenario fails its check: {_miss(chosen)}. Use the recording itself, with --noise.")
    elif (margin := max((comparison.margin for comparison in chosen.comparisons), default=0)) > TOLERANCE / 2:
        warnings.append(f"This noise is so erratic that the check is good only to ±{format_percent(margin)}.")
    if isinstance(replay := chosen.noise.get(RECORDED), Replay) and len(replay._recordings()[0].cpus) > 1:
        warnings.append("Those models make all cores alike and independent, but CPUs may differ or stall together.")
    if needed is not None:
        warnings.append(f"{path} reads the detours from {needed}, so keep that file.")
    return warnings


def _sources(chosen: Candidate, models: Mapping[str, SourceModel], seed: int) -> pd.DataFrame:
    rows = []
    for name, model in models.items():
        fit = model.fit if chosen.kind == "fitted" else None
        rows.append(
            {
                "source": name,
                "kind": chosen.noise[name].kind,
                "rate_hz": model.rate_hz,
                "period_ns": model.period_ns or np.nan,
                "sizes": fit.model.name if fit else "constant" if model.empirical.kind == "constant" else "empirical",
                "p_value": bootstrap.p_value(fit.model, fit.row, seed) if fit else np.nan,
            }
        )
    return pd.DataFrame(rows)


def _models(chosen: Candidate, tried: list[Candidate]) -> pd.DataFrame:
    rows = []
    for candidate in tried:
        worst = candidate.worst
        figures = (worst.error, *worst.case) if worst else (np.nan,) * 3
        rows.append((candidate.kind, candidate.gap_ns or np.nan, *figures, candidate is chosen))
    return pd.DataFrame(rows, columns=["model", "gap_ns", "worst_error", "ranks", "work_ns", "written"])


def _check(tried: list[Candidate]) -> pd.DataFrame:
    rows = [
        (candidate.kind, candidate.gap_ns or np.nan, *case, slowdown, replayed, error, error - margin, error + margin)
        for candidate in tried
        for case, slowdown, replayed, error, margin in candidate.comparisons
    ]
    return pd.DataFrame(rows, columns=_CHECK_COLUMNS)


def _chart(tried: list[Candidate]) -> Curves:
    ends = [-0.4, len(CASES) - 0.6]
    series = [Series(f"±{TOLERANCE:.0%}" * (side > 0), ends, [side * TOLERANCE] * 2, "reference") for side in (1, -1)]
    for position, candidate in enumerate(tried):
        errors, margins = np.array([(each.error, each.margin) for each in candidate.comparisons]).reshape(-1, 2).T
        places = np.arange(len(errors)) + 0.12 * (position - (len(tried) - 1) / 2)
        series.append(Series(candidate.label, places, errors, "points", errors - margins, errors + margins))
    cases = Axis("ranks, and the work in a phase", categories=[_place(case) for case in CASES])
    return Curves("Each model's slowdown against replay's", cases, Axis("error, with 95% interval", "percent"), series)
