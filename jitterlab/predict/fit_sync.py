"""`fit` of a recorded program: a log-normal for each kind of its jitter, and a scenario that draws from them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from jitterlab.analysis.fitting import bootstrap, ranking
from jitterlab.analysis.fitting.charts import charts_of
from jitterlab.analysis.fitting.intervals import components_with_intervals
from jitterlab.analysis.sync.fitting import FAMILY, KindFit, fit_kinds
from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import counted, format_time
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result
from jitterlab.predict.fit_sync_scenario import add_scenario
from jitterlab.recordings.recording import Recording, digests
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram

_COLUMNS = [
    *("type", "events", "family", "median_ns", "median_low_ns", "median_high_ns", "sigma", "sigma_low", "sigma_high"),
    *("aic", "p_value", "adequate", "closest", "probability"),
]
_ENOUGH_FOR_A_DENSITY = 50


def fit_program(
    recording: Recording, source: str | None, output: files.PathLike | None, seed: int, file: files.PathLike | None
) -> Result:
    """Fit every kind, or the one that `source` names. `file` is where the recording was read from, if anywhere."""
    if source is not None and source not in SYNC_KINDS:
        raise InputError(f"{shown(source)} is no kind of synchronisation. {suggest(source, SYNC_KINDS, 'kinds')}")
    program = RecordedProgram(recording)
    fits = [each for each in fit_kinds(program) if source in (None, each.kind)]
    most = max((each.lengths.total for each in fits), default=0)
    if most < (ranking.FEWEST_EVENTS if output is None else 1):
        raise InputError(
            f"{recording.name} has at most {counted(most, 'delay')} of {source or 'any one kind'} above "
            f"{format_time(program.threshold)}, and a fit needs {ranking.FEWEST_EVENTS}. Record for longer, or lower "
            "the threshold."
        )
    table = pd.DataFrame([_row(each, seed) for each in fits], columns=_COLUMNS)
    tested = table[table["p_value"].notna()]
    summary = {
        "best": FAMILY if len(tested) else None,
        "adequate": bool(len(tested) and tested["adequate"].all()),
        "source": source,
        "quantity": "sync",
        "events": table["events"].sum(),
        "threshold_ns": program.threshold,
    }
    charts: dict[str, Chart] = {}
    for each in sorted(fits, key=lambda each: -each.lengths.total):
        charts |= _charts(each) if each.fit else {}
    provenance = {"seed": seed, "bootstrap_samples": bootstrap.SAMPLES, "inputs": digests([recording])}
    warnings = [*recording.warnings, *_warnings(program, fits)]
    layout = Layout("Fit", charts, fractions=("probability",))
    result = Result(summary, {"fits": table}, warnings, provenance, _headline(table, tested), layout)
    if output is not None:
        add_scenario(result, program, fits, output, file, seed)
    return result


def _row(each: KindFit, seed: int) -> dict[str, Any]:
    row = {"type": each.kind, "events": each.lengths.total, "probability": each.probability, "closest": each.closest}
    if each.fit is None:
        return row | {"family": "empirical", "adequate": None}
    p_value = bootstrap.p_value(each.fit.model, each.fit.row, seed)
    figures = {"family": FAMILY, "aic": each.fit.aic, "p_value": p_value, "adequate": p_value > bootstrap.LEVEL}
    return row | figures | components_with_intervals(each.fit)[0]


def _charts(each: KindFit) -> dict[str, Chart]:
    assert each.fit is not None
    charts, name = charts_of(each.lengths, [each.fit]), each.kind.replace("-", "_")
    return {
        f"{name}_{view}": replace(charts[view], title=f"The {view} of {each.kind} jitter, and its log-normal fit")
        for view in ("tail", "density")[: 1 + (each.lengths.total >= _ENOUGH_FOR_A_DENSITY)]
    }


def _headline(table: pd.DataFrame, tested: pd.DataFrame) -> str:
    if tested.empty:
        return f"No kind has enough distinct delays for a fit: there are {table['events'].sum():,} in all."
    top = tested.iloc[int(tested["events"].argmax())]
    rejected = list(tested["type"][~tested["adequate"].astype(bool)])
    return (
        f"The log-normal fit to {counted(top['events'], 'delay')} of {top['type']} has median "
        f"{format_time(top['median_ns'], 3)} and sigma {top['sigma']:.3g}, and is {'' if top['adequate'] else 'not '}"
        f"adequate. Of {counted(len(tested), 'kind')} fitted, the test rejects {', '.join(rejected) or 'none'}."
    )


def _warnings(program: RecordedProgram, fits: list[KindFit]) -> list[str]:
    warnings = []
    if few := [each.kind for each in fits if each.sizes.kind != FAMILY]:
        warnings.append(f"A scenario draws the recorded lengths of {', '.join(few)}, for want of a fit to draw from.")
    if low := [each.kind for each in fits if each.fit and _median(each.fit) < program.threshold]:
        warnings.append(
            f"The median of {', '.join(low)} lies below the threshold, where there are no data. Use the fit as a curve "
            "above the threshold, and read nothing into its parameters."
        )
    if unborne := [each.kind for each in fits if each.lengths.total > each.kernel_calls]:
        warnings.append(
            f"There are more delays of {', '.join(unborne)} than such calls that were seen to enter the kernel, so a "
            "scenario bears fewer than were recorded."
        )
    if program.own_queueing[1][program.latency > program.threshold].any():
        warnings.append(
            "The fits leave out time spent waiting for a CPU behind the program's own threads, which a simulated "
            "scheduler makes again. So they have fewer and shorter delays than inspect shows."
        )
    return warnings


def _median(fit: ranking.Fit) -> float:
    return fit.model.components(fit.row)[0]["median_ns"]
