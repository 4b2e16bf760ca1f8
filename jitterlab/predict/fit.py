"""Fit distributions to a recording, and write a scenario that is checked against its replay, or a clone."""

import os
from numbers import Integral
from typing import Any

from jitterlab.analysis.fitting import ranking
from jitterlab.analysis.fitting.binning import BinnedLengths, events_of, lengths_of
from jitterlab.analysis.fitting.report import describe_fits
from jitterlab.analysis.observed import require_room
from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import counted, exact_time, parse_option_time
from jitterlab.display.result import Result
from jitterlab.noise.replay import Replay, require_stolen_time
from jitterlab.predict import fit_report, fit_scenario
from jitterlab.predict.fit_sources import SourceModel, model_source
from jitterlab.recordings import parquet
from jitterlab.recordings.formats.reading import Readable, read
from jitterlab.recordings.instructions import clone
from jitterlab.recordings.recording import Recording

_UNNAMED = "unattributed"
_BYTES_AN_EVENT = 30


@guard.guarding()
def fit(
    recording: Readable,
    *,
    source: str | None = None,
    output: files.PathLike | None = None,
    seed: int = 1,
    format: str | None = None,
    unit: str | None = None,
    threshold: object = None,
) -> Result:
    """Fit families of distributions to the lengths of a recording's events, or of one `source`'s.

    The fits are ranked by AIC and tested by parametric bootstrap. `output` is a scenario file to write: it
    gets the simplest of fitted sizes, empirical sizes and bursts whose slowdown is close to replay's.

    For a recorded program it fits a log-normal to each kind of synchronisation jitter, or to the kind that `source`
    names, and the scenario replays the program with delays drawn from those.

    For a recording of `record_program` or `record_system`, `output` is its clone: a file under 1 MB that runs
    wherever the recording does.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise InputError(f"seed: {shown(seed)} is not a whole number. Give one, such as 1.")
    if output is not None:
        files.require_writable(output, inputs=[recording.path] if isinstance(recording, Recording) else ())
    loaded, origin = _load(recording, format, unit, threshold)
    if output is not None and not (loaded.instructions is not None and parquet.columns_of(output) == clone.COLUMNS):
        files.require_no_record(output)  # only a clone takes a clone's place
    if loaded.instructions is not None:
        from jitterlab.predict.clones.report import clone_program

        if source is not None:
            raise InputError(f"source: {loaded.name} holds a program's instructions, and no noise. Leave it out.")
        return clone_program(loaded, output, int(seed))
    loaded.refuse_program("there is nothing to fit")
    require_room([loaded], _BYTES_AN_EVENT, "Fitting")
    if loaded.has_calls:
        from jitterlab.predict.fit_sync import fit_program

        return fit_program(loaded, source, output, int(seed), origin.get("file"))
    if output is not None:
        require_stolen_time(loaded)
    lengths = lengths_of(loaded, source)
    if output is None and lengths.total < ranking.FEWEST_EVENTS:
        whose = "" if source is None else f" of {shown(source)}"
        raise InputError(
            f"{loaded.name} has only {counted(lengths.total, 'event')}{whose}, and a fit needs "
            f"{ranking.FEWEST_EVENTS}. Record for longer, or lower the threshold."
        )
    fits = ranking.rank(lengths)
    result = describe_fits(loaded, source, lengths, fits, int(seed))
    if output is None:
        return result

    models = _model_sources(loaded, source, lengths, fits)
    replay = Replay(recording=(loaded,), without=tuple(name for name in loaded.sources if source not in (None, name)))
    outcome = fit_scenario.choose(replay, models, int(seed))
    description = f"Fitted to {os.path.basename(loaded.path) if loaded.path else 'a recording'}"
    needed = fit_scenario.write(output, outcome[0], description, origin)
    result.warnings += replay._warnings()
    return fit_report.with_scenario(result, output, needed, models, outcome)


def _load(
    recording: Readable, format: str | None, unit: str | None, threshold: object
) -> tuple[Recording, dict[str, Any]]:
    """Return the recording, and the keys with which a scenario reads the same from its file."""
    loaded = read(recording, format=format, unit=unit, threshold=threshold)
    if not isinstance(recording, str | os.PathLike):
        return loaded, {}
    limit = None if threshold is None else exact_time(parse_option_time("threshold", threshold))
    origin = {"file": recording, "format": format, "unit": unit, "threshold": limit}
    return loaded, {key: value for key, value in origin.items() if value is not None}


def _model_sources(
    recording: Recording, source: str | None, lengths: BinnedLengths, fits: list[ranking.Fit]
) -> dict[str, SourceModel]:
    """Model each source that the scenario gets. `lengths` and `fits` are those of `source`, or of all together."""
    if source is not None or not recording.sources:
        return {source or _UNNAMED: model_source(recording, source, lengths, fits)}
    models = {}
    for name in recording.sources:
        if len(events_of(recording, name).durations):
            own = lengths_of(recording, name)
            models[name] = model_source(recording, name, own, ranking.rank(own))
    return models
