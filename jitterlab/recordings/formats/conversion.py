"""Write a recording in another format."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_TIMELINE_SPANS
from jitterlab.base.units import counted, parse_cpu_list
from jitterlab.display import perfetto
from jitterlab.display.export import csv_text
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.completeness import gapless
from jitterlab.recordings.formats import csv, netgauge
from jitterlab.recordings.formats.reading import read
from jitterlab.recordings.formats.victim import stolen_from
from jitterlab.recordings.instructions.system import System
from jitterlab.recordings.pieces import on_cpus
from jitterlab.recordings.recording import Recording, digests

Written = tuple[int, list[str]]  # the number of rows, and what a user must know of them


@guard.guarding()
def convert(
    recording: Recording | pd.DataFrame | files.PathLike,
    out: files.PathLike,
    *,
    to: str | None = None,
    cpus: object = None,
    victim: str | int | None = None,
    format: str | None = None,
    unit: str | None = None,
    threshold: object = None,
) -> Result:
    """Write a recording as "parquet", "csv", "netgauge" or "perfetto", which `out`'s suffix tells unless `to` does.

    `cpus` keeps only those CPUs. `victim` turns a kernel trace into stolen time: all that ran on that task's CPUs
    but the task itself, given by name or pid, or "idle" for everything. The other arguments are those of `read`.
    """
    target = _target(Path(out), to)
    files.require_writable(out, inputs=[recording.path] if isinstance(recording, Recording) else [])
    if not isinstance(recording, Recording):
        recording = read(recording, format=format, unit=unit)
    provenance = {"inputs": digests([recording])}
    for option, value in (("cpus", cpus), ("victim", victim)):
        if recording.mpi is not None and value is not None:
            raise InputError(f"{option}: {recording.name} holds a program, whose ranks go together. Leave it out.")
    if cpus is not None:
        recording = _only(recording, parse_cpu_list(cpus))
    if victim is not None:
        recording = stolen_from(recording, victim)
    if threshold is not None:
        recording = recording.above(threshold)
    if recording.instructions is not None and recording.system is None and target == "perfetto":
        recording.refuse_program("it has no times to show")
    if recording.is_clone and recording.system is None and target != "parquet":
        raise InputError(
            f"{recording.name} is a clone, which has no table to write as {target}. Convert its recording."
        )
    if recording.has_calls and target == "perfetto":
        from jitterlab.recordings.sync.program import RecordedProgram

        recording = RecordedProgram(recording).jitter()
    write, _ = _TARGETS[target]
    rows, warnings = write(recording, out)
    return Result(
        summary={"format": recording.format, "to": target, "quantity": recording.quantity, "rows": rows},
        warnings=[*recording.warnings, *warnings],
        provenance=provenance,
        headline=f"Wrote {counted(rows, 'row')} to {out}, as {target}.",
        _layout=Layout("Conversion"),
    )


def _target(out: Path, to: str | None) -> str:
    if to is None:
        for target, (_, suffixes) in _TARGETS.items():
            if out.suffix.lower() in suffixes:
                return target
        raise InputError(f"The name {out} does not tell which format to write. Pass --to {'|'.join(_TARGETS)}.")
    if to.lower() not in _TARGETS:
        raise InputError(f"{shown(to)} cannot be written. {suggest(to, _TARGETS, 'formats')}")
    return to.lower()


def _only(recording: Recording, cpus: tuple[int, ...]) -> Recording:
    if recording.has_threads:
        raise InputError(f"{recording.name} holds a program's calls, which depend on one another. Keep all its CPUs.")
    if absent := sorted(set(cpus) - set(recording.cpus)):
        raise InputError(f"{recording.name} has no CPU {absent[0]}. Choose from {shown(list(recording.cpus))}.")
    return on_cpus(recording, cpus)


def _timed_events(recording: Recording, target: str) -> pd.DataFrame:
    if recording.events is None or not recording.timed:
        raise InputError(f"{recording.name} has no start times, which {target} needs. Convert it to parquet or csv.")
    return recording.events


def _parquet(recording: Recording, out: files.PathLike) -> Written:
    recording.save(out)
    return len(next(iter(recording.tables.values()), ()) if recording.system is None else recording.system.stints), []


def _stints(system: System) -> pd.DataFrame:
    """Return them with names for their numbers."""
    stints, types = system.stints, system.types.iloc[system.stints["type"]].reset_index(drop=True)
    threads = system.threads["name"].reindex(stints["thread"]).to_numpy()
    named = stints.assign(type=types["name"], category=types["category"], thread_name=threads)
    return named.rename_axis("stint").reset_index()


def _csv(recording: Recording, out: files.PathLike) -> Written:
    if recording.system is None:
        return csv.write(recording, out)
    files.write_text(out, csv_text(stints := _stints(recording.system)))
    return len(stints), [
        "The rows are stints of SuperFunctions, without their instructions' addresses. They cannot be replayed."
    ]


def _netgauge(recording: Recording, out: files.PathLike) -> Written:
    recording.refuse_program("it cannot be written as Netgauge's detours")
    if recording.quantity != "stolen":
        fix = "Name a task with --victim" if recording.quantity == "activity" else "Convert it to parquet or csv"
        raise InputError(f"{recording.name} holds {recording.quantity}, and Netgauge's rows are stolen time. {fix}.")
    if reason := recording.details.get("not_replayable"):
        raise InputError(f"{recording.name} cannot be a trace of noise: {reason}. Convert it to parquet or csv.")
    _timed_events(recording, "netgauge")
    return netgauge.write(gapless(recording), out)


def _require_few_spans(recording: Recording, count: int, fix: str) -> None:
    if count > MAX_TIMELINE_SPANS:
        raise InputError(
            f"{recording.name} has {count:,} events, and the limit for a timeline is {MAX_TIMELINE_SPANS:,}. {fix}"
        )


def _title(recording: Recording) -> str:
    return recording.host or Path(recording.path or "jitterlab").name


def _perfetto_of_calls(recording: Recording, rows: pd.DataFrame, out: files.PathLike) -> Written:
    calls = rows[rows["count"] > 0].assign(duration_ns=(rows["end_ns"] - rows["start_ns"]).clip(lower=0))
    if not calls["duration_ns"].any():
        raise InputError(f"{recording.name} has no times of calls, which perfetto needs. Convert it to parquet or csv.")
    _require_few_spans(recording, len(calls), "Record a shorter run.")
    columns = (calls[name].tolist() for name in ("rank", "call", "op", "start_ns", "duration_ns"))
    tracks = {rank: f"rank {rank}" for rank in range(recording.ranks)}
    perfetto.write_trace(out, _title(recording), tracks, map(perfetto.Span, *columns))
    return len(calls), ["Each rank's times count from its own start, so the ranks may be shifted against one another."]


def _perfetto_of_stints(recording: Recording, system: System, out: files.PathLike) -> Written:
    _require_few_spans(recording, len(system.stints), "Convert its clone, or record less with --limit.")
    stints = _stints(system).assign(duration_ns=system.durations_ns)
    columns = (stints[name].tolist() for name in ("cpu", "type", "category", "start_ns", "duration_ns"))
    tracks = {cpu: f"CPU {cpu}" for cpu in recording.cpus}
    perfetto.write_trace(out, _title(recording), tracks, map(perfetto.Span, *columns))
    return len(stints), ["The times are the guest's, which count instructions. They are no real machine's."]


def _perfetto(recording: Recording, out: files.PathLike) -> Written:
    if recording.system is not None:
        return _perfetto_of_stints(recording, recording.system, out)
    if recording.mpi is not None:
        return _perfetto_of_calls(recording, recording.mpi, out)
    events = _timed_events(recording, "perfetto")
    _require_few_spans(recording, len(events), "Keep fewer, with --threshold or --cpus.")
    starts, durations, cpus = map(recording.event_column, ("start_ns", "duration_ns", "cpu"))
    earlier = pd.Series(durations).groupby(cpus).cumsum().to_numpy() - durations
    queued = pd.Series(starts - earlier).groupby(cpus).cummax().to_numpy() + earlier
    unnamed = "detour" if recording.quantity == "stolen" else recording.quantity
    names = events.get("source", [unnamed] * len(events))
    kinds = events.get("kind", [recording.quantity] * len(events))

    def spans() -> Iterator[perfetto.Span]:
        for cpu, name, kind, start, duration in zip(cpus, names, kinds, queued, durations, strict=True):
            yield perfetto.Span(int(cpu), name, str(kind), int(start), int(duration))

    perfetto.write_trace(out, _title(recording), {cpu: f"CPU {cpu}" for cpu in recording.cpus}, spans())
    moved = int(np.count_nonzero(queued != starts))
    return len(events), [f"{counted(moved, 'event')} began within another, and now follow it."] * bool(moved)


_TARGETS: dict[str, tuple[Callable[[Recording, files.PathLike], Written], tuple[str, ...]]] = {
    "parquet": (_parquet, (".parquet", ".pq")),
    "csv": (_csv, (".csv",)),
    "netgauge": (_netgauge, (".txt", ".out", ".netgauge")),
    "perfetto": (_perfetto, (".json", ".perfetto")),
}
