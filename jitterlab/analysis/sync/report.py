"""The result of inspecting a recorded program."""

from typing import Any

import numpy as np
import pandas as pd

from jitterlab.analysis import inspection_charts, source_tables
from jitterlab.analysis.inspection_report import cpu_table
from jitterlab.analysis.periods import find_periods
from jitterlab.analysis.sync.critical_path import CriticalPath, critical_path
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.charts import Axis, Bars, Chart, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.recordings.figures import figures_of
from jitterlab.recordings.recording import Recording, digests
from jitterlab.recordings.sync.calls import CALLS, count_calls, describe_program, thread_name
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.recordings.sync.program import RecordedProgram

_NOTABLE_SHARE = 0.1
_MOST_LEGS_DRAWN = 5000
_DETAILS = ("critical_path", "calls", "cpus", "sources", "periods")


def report(recording: Recording, deadline_ns: int | None, band_ns: tuple[int, int] | None) -> Result:
    """Return the six kinds of jitter, the critical path, and where each thread's time went."""
    program = RecordedProgram(recording)
    events, path = program.jitter(), critical_path(program)
    whole, cpus = figures_of(events, deadline_ns)
    kinds, (periods, limits) = _kinds(program), find_periods(events)
    by_kind = source_tables.lengths_by_source(events)
    sources = source_tables.source_table(by_kind, periods)
    path_jitter = path.jitter + path.parts["preemption"]

    summary: dict[str, Any] = {"format": recording.format, "quantity": "sync", "cpus": program.cores}
    summary |= {"threads": len(program.calls.firsts), "calls": count_calls(recording)} | whole
    summary |= {
        "total_ns": kinds["total_ns"].sum(),
        "excess_ns": kinds["excess_ns"].sum(),
        "threshold_ns": program.threshold,
        "lost": sum(recording.lost.values()),
        "top_source": _largest(kinds) if whole["events"] else None,
        "critical_path_ns": path.length,
        "sync_share": (path.jitter + path.parts["calls"]) / path.length if path.length else None,
        "sync_jitter_share": path.jitter / path_jitter if path_jitter else None,
        "exit_status": recording.details.get("exit_status"),
    }
    parts = pd.DataFrame({"part": list(path.parts), "time_ns": list(path.parts.values())})
    tables = {
        "sync": kinds,
        "critical_parts": parts.assign(share=parts["time_ns"] / (path.length or np.nan)),
        "threads": _threads(program, path),
        "critical_path": _legs(program, path),
        "calls": _calls(program),
        "cpus": cpu_table(cpus, events),
        "sources": sources,
        "periods": periods,
    }
    if band_ns is not None:
        summary |= {"band_from_ns": band_ns[0], "band_to_ns": band_ns[1]}
        tables |= {"band": source_tables.band_table(events, *band_ns).rename(columns={"detours": "events"})}

    charts: dict[str, Chart | None] = {}
    if whole["events"]:
        axis = Axis(f"share of all time beyond {format_time(program.threshold)}", "percent")
        charts["break_up"] = Bars("Synchronisation jitter", axis, SYNC_KINDS, kinds["share"], named_colours=True)
        charts["tail"] = inspection_charts.tails(by_kind)
        charts["timeline"] = inspection_charts.timeline(events, sources)
    used = parts[parts["time_ns"] > 0]
    charts["critical_parts"] = Bars(
        "The critical path", Axis("time", "time"), list(used["part"]), used["time_ns"], named_colours=True
    )
    charts["critical_path"] = _path_chart(program, path)
    layout = Layout("program", {name: chart for name, chart in charts.items() if chart}, details=_DETAILS)
    warnings = [*recording.warnings, *_warnings(program, kinds, path), *limits]
    provenance = {"inputs": digests([recording]), "host": recording.host}
    return Result(summary, tables, warnings, provenance, _headline(program, kinds, summary["sync_share"]), layout)


def _kinds(program: RecordedProgram) -> pd.DataFrame:
    rows = []
    for number, name in enumerate(SYNC_KINDS):
        own = program.dependencies.kind == number
        late = own & (program.latency > program.threshold)
        times = program.latency[late]
        total, longest = int(times.sum()), int(times.max()) if len(times) else None
        excess, behind = total - len(times) * program.threshold, int(program.own_queueing[1][late].sum())
        rows.append((name, int(own.sum()), len(times), total, excess, total / (len(times) or np.nan), longest, behind))
    columns = ["type", "calls", "events", "total_ns", "excess_ns", "mean_ns", "max_ns", "own_threads_ns"]
    table = pd.DataFrame(rows, columns=columns).astype({"max_ns": "Int64"})
    table.insert(5, "share", table["excess_ns"] / (table["excess_ns"].sum() or np.nan))
    return table


def _largest(kinds: pd.DataFrame) -> str:
    return SYNC_KINDS[int(kinds["excess_ns"].argmax())]


def _threads(program: RecordedProgram, path: CriticalPath) -> pd.DataFrame:
    calls, gaps, tails = program.calls, program.gaps, program.tails
    columns = {
        "calls": (~calls.are("start", "exit")).astype(np.int64),
        "cpu_ns": gaps.running + calls.end - calls.start - calls.off,
        "waiting_ns": calls.off - tails.queued,
        "queued_ns": gaps.queued + tails.queued,
        "blocked_ns": gaps.asleep,
    }
    table = pd.DataFrame({name: np.add.reduceat(values, calls.firsts) for name, values in columns.items()})
    table.insert(0, "thread", [thread_name(number) for number in calls.thread[calls.firsts]])
    critical = np.zeros(len(table), np.int64)
    np.add.at(critical, calls.position_of(calls.thread[path.firsts]), path.ends - path.starts)
    return table.assign(critical_ns=critical)


def _legs(program: RecordedProgram, path: CriticalPath) -> pd.DataFrame:
    calls = program.calls
    return pd.DataFrame(
        {
            "thread": [thread_name(number) for number in calls.thread[path.firsts].tolist()],
            "start_ns": path.starts,
            "end_ns": path.ends,
            "returns_from": np.array(CALLS, object)[calls.call[path.firsts]],
        }
    )


def _calls(program: RecordedProgram) -> pd.DataFrame:
    calls = program.calls
    figures = {"calls": 1, "waited": program.dependencies.waited.astype(np.int64), "total_ns": calls.end - calls.start}
    table = pd.DataFrame(figures).groupby(calls.call).sum()
    table.insert(0, "call", [CALLS[code] for code in table.index])
    return table[~table["call"].isin(["start", "exit"])].reset_index(drop=True)


def _path_chart(program: RecordedProgram, path: CriticalPath) -> Curves:
    numbers, places = np.unique(program.calls.thread[path.firsts], return_inverse=True)
    drawn = np.sort(np.argsort(path.starts - path.ends, kind="stable")[:_MOST_LEGS_DRAWN])
    series = Series("", np.append(path.starts[drawn], path.ends[-1]), places[np.append(drawn, drawn[-1])], "steps")
    title = "The critical path through the threads" + (" (its longest legs)" if len(drawn) < len(places) else "")
    return Curves(title, Axis("time", "time"), Axis("thread", categories=[*map(thread_name, numbers)]), [series])


def _headline(program: RecordedProgram, kinds: pd.DataFrame, sync_share: float | None) -> str:
    threshold, sentences = format_time(program.threshold), []
    if events := int(kinds["events"].sum()):
        sentences.append(
            f"{counted(events, 'call')} passed {threshold}, by {format_time(kinds['excess_ns'].sum(), 3)} in all, "
            f"and the largest kind is {_largest(kinds)} ({format_percent(float(kinds['share'].max()))})."
        )
    else:
        sentences.append(f"The program has no synchronisation jitter above {threshold}.")
    if sync_share is not None:
        sentences.append(f"Synchronisation is {format_percent(sync_share)} of the critical path.")
    return " ".join([*sentences, describe_program(program.recording)])


def _warnings(program: RecordedProgram, kinds: pd.DataFrame, path: CriticalPath) -> list[str]:
    warnings = []
    if (own := kinds["own_threads_ns"].sum() / (kinds["total_ns"].sum() or 1)) > _NOTABLE_SHARE:
        warnings.append(
            f"{format_percent(own)} of the late calls' time went to waiting for a CPU behind the program's own "
            f"threads: it has {len(program.calls.firsts)} on {counted(program.cores, 'CPU')}. Fewer threads or more "
            "CPUs would remove that, and a quieter machine would not."
        )
    if (lost := path.parts["preemption"] / (path.length or 1)) > _NOTABLE_SHARE:
        warnings.append(
            f"The machine was busy: for {format_percent(lost)} of the critical path the program could have run and "
            "had no CPU. Its wake-ups met the same load, so record again on a quiet machine to see the kernel's part."
        )
    return warnings
