"""Write a recorded program with fitted delays as a scenario, checked against the replay of its own delays."""

import math
import os
import re
from pathlib import Path

import tomli_w

from jitterlab.analysis.sync.fitting import FAMILY, KindFit, delays_of
from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.units import Nanoseconds, format_percent
from jitterlab.display.result import Result
from jitterlab.noise.delays import RecordedDelays
from jitterlab.noise.sources import NoiseSource
from jitterlab.predict.fit_scenario import TOLERANCE, refer_to
from jitterlab.predict.fit_sources import empirical_sizes
from jitterlab.recordings.recording import Recording
from jitterlab.recordings.sync.program import RecordedProgram
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.simulate import simulate
from jitterlab.workloads.replay.workload import ProgramReplay

_REPLICATIONS = 5
_FIRST_WITH_EEVDF = (6, 6)
_NEGLIGIBLE_SLOWDOWN = 0.001


def add_scenario(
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
    needed = _write(output, silent.update({"noise": {"sync": fitted if model == "fitted" else empirical}}), file)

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


def _write(output: files.PathLike, scenario: Scenario, file: files.PathLike | None) -> Path:
    """Return the recording's file. Without one, the recording is saved beside the scenario."""
    tables = scenario.to_dict()
    needed, keys = refer_to(tables["workload"].pop("recording"), {} if file is None else {"file": file}, output)
    tables["workload"] |= keys
    files.write_text(output, tomli_w.dumps(tables))
    return needed
