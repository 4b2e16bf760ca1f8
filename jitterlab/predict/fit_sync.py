"""`fit` of a recorded program: a log-normal for each kind of its jitter, and a scenario that draws from them."""

import math
import os
import re
from dataclasses import replace
from typing import Any

import pandas as pd
import tomli_w

from jitterlab.analysis.fitting import bootstrap, ranking
from jitterlab.analysis.fitting.charts import charts_of
from jitterlab.analysis.fitting.intervals import components_with_intervals
from jitterlab.analysis.sync.fitting import FAMILY, KindFit, delays_of, fit_kinds
from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import Nanoseconds, counted, format_percent, format_time
from jitterlab.display.charts import Chart
from jitterlab.display.result import Layout, Result
from jitterlab.noise.delays import RecordedDelays
from jitterlab.noise.sources import NoiseSource
from jitterlab.predict.fit_scenario import TOLERANCE, refer_to
from jitterlab.predict.fit_sources import empirical_sizes
from jitterlab.recordings.recording import Recording, digests
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.simulate import simulate
from jitterlab.workloads.replay.workload import ProgramReplay

_COLUMNS = [
    *("type", "events", "family", "median_ns", "median_low_ns", "median_high_ns", "sigma", "sigma_low", "sigma_high"),
    *("aic", "p_value", "adequate", "closest", "probability"),
]
_ENOUGH_FOR_A_DENSITY = 50
_REPLICATIONS = 5
_FIRST_WITH_EEVDF = (6, 6)
_NEGLIGIBLE_SLOWDOWN = 0.001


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
        _add_scenario(result, program, fits, output, file, seed)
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
    medians = {each.kind: each.fit.model.components(each.fit.row)[0]["median_ns"] for each in fits if each.fit}
    if low := [kind for kind, median in medians.items() if median < program.threshold]:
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


def _add_scenario(
    result: Result,
    program: RecordedProgram,
    fits: list[KindFit],
    output: files.PathLike,
    file: files.PathLike | None,
    seed: int,
) -> None:
    """Write the scenario, and add it to `result`. It has the recorded lengths if only those cost about as much."""
    recording = program.recording
    fitted = delays_of(fits)
    empirical = delays_of([each._replace(sizes=empirical_sizes(each.times)) for each in fits])
    if fitted is None or empirical is None:
        raise InputError(f"No call with delays in {recording.name} entered the kernel, so a scenario would have none.")
    silent = _without_delays(program)

    def slowdown(delays: NoiseSource, replications: int = _REPLICATIONS) -> float:
        changes = {"noise": {"sync": delays}, "seed": seed, "replications": replications}
        return float(simulate(silent.update(changes)).summary["slowdown"] or 0)

    recorded = slowdown(RecordedDelays(kinds=tuple(each.kind for each in fits)), 1)
    allowed = max(TOLERANCE * abs(recorded), _NEGLIGIBLE_SLOWDOWN)
    costs = {"fitted": slowdown(fitted)} if any(each.sizes.kind == FAMILY for each in fits) else {}
    if abs(costs.get("fitted", math.inf) - recorded) > allowed:
        costs["empirical"] = slowdown(empirical)
    model = min(costs, key=lambda name: abs(costs[name] - recorded))
    tables = silent.update({"noise": {"sync": fitted if model == "fitted" else empirical}}).to_dict()
    needed, keys = refer_to(tables["workload"].pop("recording"), {} if file is None else {"file": file}, output)
    tables["workload"] |= keys
    files.write_text(output, tomli_w.dumps(tables))

    result.summary |= {"scenario": str(output), "model": model, "slowdown": costs[model], "recorded_slowdown": recorded}
    result.headline += (
        f" The scenario {output} draws from the {'fits' if model == 'fitted' else 'recorded lengths'}, and needs "
        f"{needed}. Its delays slow the program by {format_percent(costs[model])}, and the recorded ones by "
        f"{format_percent(recorded)}."
    )
    if abs(costs[model] - recorded) > allowed:
        result.warnings.append(
            f"The scenario's slowdown is not within {format_percent(TOLERANCE)} of the recorded delays'. Draws are "
            "independent and fall on any call, and the recorded delays did not. To keep those, replay with "
            'workload.delays = "recorded" and without noise.sync.'
        )


def _without_delays(program: RecordedProgram) -> Scenario:
    recording = program.recording
    name = os.path.basename(recording.path) if recording.path else "a recording"
    return Scenario.of(
        {
            "description": f"The program of {name}, with synchronisation delays fitted to it",
            "machine": {"cores": program.cores},
            "scheduler": {"kind": _scheduler_of(recording)},
            "workload": ProgramReplay(recording=recording, delays="none", threshold=Nanoseconds(program.threshold)),
        }
    )


def _scheduler_of(recording: Recording) -> str:
    """Return the scheduler of the kernel that the program ran on. An unknown kernel is taken to be a recent one."""
    version = re.match(r"(\d+)\.(\d+)", str(recording.details.get("kernel")))
    return "cfs" if version and tuple(map(int, version.groups())) < _FIRST_WITH_EEVDF else "eevdf"
