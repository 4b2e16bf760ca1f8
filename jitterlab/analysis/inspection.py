"""`inspect`: what one recording holds, or how the recordings of many nodes differ.

Every `run` imports this for `describe_noise`, so the analyses are imported only when they are asked for.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import cast

import pandas as pd

from jitterlab.base.errors import InputError, shown
from jitterlab.base.files import PathLike
from jitterlab.base.limits import require_memory
from jitterlab.base.units import counted, format_percent, format_time, parse_option_time
from jitterlab.display.result import Result
from jitterlab.recordings.figures import Figures, figures_of
from jitterlab.recordings.formats.liballprof.folder import traces_in
from jitterlab.recordings.formats.reading import Readable, files_in, read
from jitterlab.recordings.recording import Recording


def inspect(
    recordings: Readable | Sequence[Readable],
    *,
    deadline: object = None,
    band: str | tuple[object, object] | None = None,
    format: str | None = None,
    unit: str | None = None,
    threshold: object = None,
) -> Result:
    """Return a recording's percentiles, sources and periods; or, for several or a folder, rank them.

    `deadline` counts the events that are longer. `band`, such as "100us-110us", lists the sources behind
    the detours of those lengths. `format`, `unit` and `threshold` are as for `read`.

    For a program's threads it gives the six kinds of synchronisation jitter and the critical path. For a
    message-passing program it gives the steps, the imbalance and who talks to whom. For a program's
    instructions it gives each thread's count and footprint, the mix of operations and the calls. For a whole
    system it gives the SuperFunctions by type, their footprints and overlaps, the threads and who wakes whom.
    """
    deadline_ns = None if deadline is None else int(parse_option_time("deadline", deadline))
    band_ns = None if band is None else _parse_band(band)
    if threshold is not None:
        threshold = parse_option_time("threshold", threshold)
    several = isinstance(recordings, Iterable) and not isinstance(recordings, str | pd.DataFrame)
    given: list[Recording | PathLike] = [
        item if isinstance(item, str | os.PathLike) else read(item, unit=unit)
        for item in cast(Iterable[Readable], recordings if several else [recordings])
    ]
    if not given:
        raise InputError("There is no recording to inspect. Give at least one.")

    if len(given) == 1 and (isinstance(given[0], Recording) or not os.path.isdir(given[0]) or traces_in(given[0])):
        from jitterlab.analysis.inspection_report import report

        recording = read(given[0], format=format, unit=unit, threshold=threshold)
        if recording.quantity == "program":
            from jitterlab.analysis.instructions import report as of_instructions
            from jitterlab.analysis.mpi import report as of_ranks

            for option, value in (("deadline", deadline), ("band", band)):
                if value is not None:
                    raise InputError(f"{option}: {recording.name} holds a program, and no detours. Leave it out.")
            if recording.system is not None:
                from jitterlab.analysis.systems import report as of_system

                return of_system.report(recording)
            return of_instructions.report(recording) if recording.mpi is None else of_ranks.report(recording)
        if recording.has_calls:
            from jitterlab.analysis.sync import report as of_program

            return of_program.report(recording, deadline_ns, band_ns)
        events = 0 if recording.events is None else len(recording.events)
        require_memory(100 * events, f"Inspecting {recording.name}", "Use a shorter recording, or raise --threshold.")
        whole, cpus = figures_of(recording, deadline_ns)
        return report(recording, whole, cpus, band_ns, _describe(recording, whole))
    if band is not None:
        raise InputError("band: it looks into one recording, and several were given. Inspect them one at a time.")
    from jitterlab.analysis.ranking import rank

    items: list[Recording | PathLike] = []
    for item in given:
        items += [item] if isinstance(item, Recording) else files_in(item)
    return rank(items, partial(as_recording, format=format, unit=unit, threshold=threshold), deadline_ns)


def as_recording(item: Readable, *, format: str | None, unit: str | None, threshold: object) -> Recording:
    """Do as `read` does, but a program's calls become their jitter."""
    recording = read(item, format=format, unit=unit, threshold=threshold)
    recording.refuse_program("it cannot be compared with others. Inspect it alone")
    if not recording.has_calls:
        return recording
    from jitterlab.recordings.sync.program import RecordedProgram

    return RecordedProgram(recording).jitter()


def _parse_band(band: str | tuple[object, object]) -> tuple[int, int]:
    ends = re.split(r"\.\.|(?<![eE])[-:,]", band) if isinstance(band, str) else band
    if len(ends) != 2:
        raise InputError(f"band: {shown(band)} is not two times. Write it like 100us-110us.")
    low, high = (int(parse_option_time("band", end)) for end in ends)
    if low > high:
        raise InputError(f"band: {shown(band)} ends before it begins. Give the shorter time first.")
    return low, high


def describe_noise(recording: Recording) -> str:
    """Say in a sentence how noisy the recorded machine is."""
    return _describe(recording, figures_of(recording)[0])


def _describe(recording: Recording, figures: Figures) -> str:
    where = "This machine" if recording.path is None and recording.format == "jitterlab" else "The recorded machine"
    events, longest = figures["events"], figures["max_ns"]
    watched = counted(len(recording.cpus), "thread" if recording.format == "cyclictest" else "CPU")
    watched += f" for {format_time(recording.span_ns, 3)}" if recording.span_ns else ""
    noun = {"stolen": "detour", "wakeup": "wake-up"}.get(recording.quantity, "event")
    things = f"{noun}s" if events is None else counted(events, noun)
    if events == 0 and "events_at_most" not in figures:
        return f"{where} had no {noun} ({watched})."
    late = " late" * (recording.quantity == "wakeup")
    if longest is not None:
        things += f"{' of' * (not late)} up to {format_time(longest, 3)}{late}"
    elif figures["max_at_least_ns"] is not None:
        things += f", the worst at least {format_time(figures['max_at_least_ns'], 3)}{late or ' long'}"
    if "events_at_most" in figures:
        things = f"at least {things}"
    if late:
        skipped = figures["skipped_periods"] or figures["skipped_periods_at_least"]
        bound = "at least " * (figures["skipped_periods"] is None)
        things += f", and skipped {bound}{counted(skipped, 'period')}" if skipped else ""
        return f"{where} had {things} ({watched}). This is lateness, not stolen time."
    for suffix, bound in (("", ""), ("_at_least", "at least ")):
        if (share := figures.get(f"busy_fraction{suffix}")) is not None:
            return (
                f"{where} was busy for {bound}{format_percent(share)} of its time, with {things} "
                f"({watched}). This is activity, not stolen time."
            )
        if (share := figures[f"noise_fraction{suffix}"]) is not None:
            return f"{where} lost {bound}{format_percent(share)} of its time to {things} ({watched})."
    if events is None and longest is None and figures["max_at_least_ns"] is None:
        return f"The recording holds no lengths of time ({watched})."
    return f"{where} had {things} ({watched})."
