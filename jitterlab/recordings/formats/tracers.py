"""The text of the kernel's osnoise and timerlat tracers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.recordings.completeness import STOPPING_SPIKE
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.ftrace import PREFIX
from jitterlab.recordings.formats.kernel_trace.losses import Losses
from jitterlab.recordings.formats.rtla import main_context
from jitterlab.recordings.formats.text import Text, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_PERIOD = re.compile(r"(\d+) +(\d+) +\d+\.\d+ +(\d+) +(\d+) +(\d+) +(\d+) +(\d+) +(\d+)")
_SPAN = re.compile(r"(\w+): +(?:(.*):(-?\d+) +)?start (\d+\.\d+) duration (\d+) ns(?: interferences? \d+)?")
_LATENCY = re.compile(r"#(\d+) +context +(irq|thread|user-ret) timer_latency +(\d+) ns")
_WORK = re.compile(r"workqueue_execute_start: .* function (\S+)")
_GAP = "sample_threshold"
_PREFIXES = {"irq_noise": "irq/", "softirq_noise": "softirq/", "thread_noise": "", "nmi_noise": "nmi"}
_CLASSES = ("hw", "nmi", "irq", "softirq", "thread")


def _events(text: Text) -> Iterator[tuple[int, int, int, str | None]]:
    """Yield each event's CPU, time, pid and payload. The payload is None where events were lost."""
    losses = Losses()
    for line in text:
        if prefix := PREFIX.search(line):
            if "." in prefix["time"] or prefix["microseconds"]:
                time = text.scaled(prefix["time"], 1000 if prefix["microseconds"] else 10**9)
            else:
                time = round(text.scaled(prefix["time"]) * text.file.tick_ns("its trace clock is a counter"))
            if "stop tracing hit" in line:
                text.details["stopped"] = True
            yield int(prefix["cpu"] or prefix["glued_cpu"]), time, int(prefix["pid"]), line[prefix.end() :]
        elif text.unfinished:
            _damaged(text)
        elif (cpu := losses.note(line)) is not None:
            yield cpu, 0, 0, None
    text.lost += losses.counts
    text.details |= losses.details


def _damaged(text: Text) -> None:
    text.lost["cut last lines" if text.unfinished else "unreadable lines"] += 1


@register("timerlat")
class Timerlat(Format):
    """The lateness of each wake-up. The IRQ's share of it is in the column `irq_ns`."""

    def recognises(self, file: InputFile) -> bool:
        return starts_a_line("# tracer: timerlat", file) or bool(_LATENCY.search(file.start))

    def read(self, file: InputFile) -> Recording:
        text, rows = Text(file), []
        pending: dict[tuple[int, str], dict[str, int]] = {}  # each CPU's latest activation
        for cpu, time, _, payload in _events(text):
            if payload is not None and (found := _LATENCY.fullmatch(payload)):
                context, latency = found[2].removesuffix("-ret"), text.scaled(found[3])
                row = pending.get((cpu, found[1]))
                if row is None or context in row:
                    row = pending[cpu, found[1]] = {"cpu": cpu, "start_ns": time - latency}
                    rows.append(row)
                    pending.pop((cpu, str(int(found[1]) - 1)), None)
                row[context] = latency
            elif payload is not None and (payload.startswith("#") or not payload):
                _damaged(text)
        if not rows:
            raise InputError(f"{file.path} holds no latencies of timerlat. Let the tracer run for longer.")
        table = pd.DataFrame(rows, dtype="Int64")
        contexts = [name for name in ("irq", "thread", "user") if name in table]
        main = main_context(text, set(contexts))
        maxima = table.groupby("cpu")[contexts].max()
        text.lost[f"wake-ups without a {main} latency"] = int(table[main].isna().sum())
        # Tracing can stop in the IRQ, and the thread, which would have been at least as late, then has no line.
        unfinished = table.loc[table[main].isna(), "irq"].dropna() if "irq" in table else pd.Series([])
        if len(unfinished) and (text.details.get("stopped") or unfinished.max() > table[main].max()):
            text.lost[STOPPING_SPIKE] = 1
            text.lost[f"wake-ups without a {main} latency"] -= 1
        table["start_ns"] -= (origin := int(table["start_ns"].min()))
        span = int((table["start_ns"] + table[contexts].max(axis=1)).max())
        names = {name: "duration_ns" if name == main else f"{name}_ns" for name in contexts}
        others = maxima.drop(columns=main).add_suffix("_max_ns").reset_index().astype({"cpu": "int64"})
        waits = table.groupby("cpu")["start_ns"].diff().dropna()
        if len(waits) and (interval := int(round(waits.quantile(0.5, "lower"), -3))) > 0:
            others["interval_ns"] = interval
        return text.recording(
            "timerlat",
            quantity="wakeup",
            span_ns=span or None,
            events=table[table[main].notna()].rename(columns=names),
            totals=others if len(others.columns) > 1 else None,
            details={"origin_ns": origin},
        )


class _Cause(NamedTuple):
    start: int
    duration: int  # net of what interrupted it
    source: str


@dataclass
class _Cpu:
    """What the osnoise tracer said about one CPU."""

    gaps: list[tuple[int, int, list[_Cause]]] = field(default_factory=list)
    waiting: list[_Cause] = field(default_factory=list)  # causes come before their gap
    periods: list[list[int]] = field(default_factory=list)  # time, runtime, noise, longest gap and five counts
    work: dict[int, list[tuple[int, str]]] = field(default_factory=dict)  # times and functions, by pid
    first: int | None = None
    last: int = 0
    lost_from: int | None = None  # while events are being lost
    unseen: list[tuple[int, int]] = field(default_factory=list)

    def seen(self, start: int, end: int) -> None:
        if self.lost_from is not None:
            self.unseen.append((self.lost_from, start))
            self.lost_from = None
        self.first, self.last = min(start, start if self.first is None else self.first), max(end, self.last)

    def add_period(self, figures: list[int]) -> None:
        """The first period counts from its start only if the trace has the gaps that make up its noise."""
        end, runtime, noise = figures[:3]
        whole = self.periods or sum(duration for _, duration, _ in self.gaps) >= 0.9 * noise
        self.seen(end - runtime if whole and self.lost_from is None else end, end)
        self.periods.append(figures)

    def watched(self, origin: int, end: int) -> int:
        """Return the time between these in which the tracer neither rested nor lost events."""
        runs = [(time - runtime, time) for time, runtime, *_ in self.periods]
        unseen = [(before[1], after[0]) for before, after in pairwise(runs)]
        if unseen:
            rest = median_low(stop - start for start, stop in unseen)
            unseen += [(runs[0][0] - rest, runs[0][0]), (runs[-1][1], runs[-1][1] + rest)]
        unseen += self.unseen + ([] if self.lost_from is None else [(self.lost_from, end)])
        watched, now = 0, origin
        for start, stop in [*sorted(pair for pair in unseen if pair[0] < pair[1]), (end, end)]:
            watched += max(min(start, end) - now, 0)
            now = max(now, stop)
        return watched

    def add_gap(self, start: int, duration: int) -> None:
        """Give a gap its causes. Those that came before it made no gap above the threshold."""
        inside = [cause for cause in self.waiting if start <= cause.start <= start + duration]
        self.waiting = [cause for cause in self.waiting if cause.start > start + duration]
        self.gaps.append((start, duration, inside))

    def thread_name(self, name: str, pid: int, start: int) -> str:
        """Add what a kernel worker ran, where that was one thing."""
        functions = {function for time, function in self.work.pop(pid, ()) if time >= start - 1000}
        return f"{name} ({functions.pop()})" if len(functions) == 1 else name


@register("osnoise")
class Osnoise(Format):
    """The gaps that a spinning thread saw, each split among its causes; or else the totals of each period."""

    def recognises(self, file: InputFile) -> bool:
        if Timerlat().recognises(file):
            return False
        own = re.search(
            rf": +(?:{_GAP}|{'|'.join(_PREFIXES)}): .*start \d|\d: +{_PERIOD.pattern}\s*$", file.start, re.M
        )
        return starts_a_line("# tracer: osnoise", file) or bool(own and PREFIX.search(file.start))

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        cpus: dict[int, _Cpu] = defaultdict(_Cpu)
        counts: Counter[str] = Counter()
        sums: Counter[str] = Counter()
        for number, time, pid, payload in _events(text):
            cpu = cpus[number]
            if payload is None:
                cpu.work.clear()
                cpu.lost_from = cpu.last
            elif (span := _SPAN.fullmatch(payload)) and (span[1] == _GAP or span[1] in _PREFIXES):
                start, duration = text.scaled(span[4], 10**9), text.scaled(span[5])
                counts[span[1]] += 1
                sums[span[1]] += duration
                cpu.seen(start, start + duration)
                if span[1] == _GAP:
                    cpu.add_gap(start, duration)
                    continue
                name = (span[2] or "").strip()
                if span[1] == "thread_noise" and span[3]:
                    name = cpu.thread_name(name, int(span[3]), start)
                cpu.waiting.append(_Cause(start, duration, _PREFIXES[span[1]] + name))
            elif period := _PERIOD.fullmatch(payload):
                figures = [text.scaled(word, 1000 if at < 3 else 1) for at, word in enumerate(period.groups())]
                cpu.add_period([time, *figures])
            elif work := _WORK.match(payload):
                cpu.work.setdefault(pid, []).append((time, work[1]))
            elif payload[:1].isdigit() or payload.startswith((_GAP, *_PREFIXES)) or text.unfinished:
                _damaged(text)
        if counts:
            details = {"event_counts": dict(counts), "event_totals_ns": dict(sums)}
            return _from_events(text, {number: cpu for number, cpu in cpus.items() if cpu.last}, details)
        return _from_periods(text, {number: cpu.periods for number, cpu in cpus.items() if cpu.periods})


def _from_periods(text: Text, periods: dict[int, list[list[int]]]) -> Recording:
    if not periods:
        raise InputError(f"{text.file.path} holds no periods and no events of osnoise. Let the tracer run for longer.")
    names = ("span_ns", "total_ns", "max_ns", *(f"{name}_count" for name in _CLASSES))
    columns = {
        name: [(max if name == "max_ns" else sum)(row[at] for row in rows) for rows in periods.values()]
        for at, name in enumerate(names, 1)
    }
    if text.details.get("stopped"):  # a period's line is written only at its end
        text.lost[STOPPING_SPIKE] = 1
    text.notes.append(f"{text.file.path} has only each period's totals. Enable the osnoise events to name the sources.")
    return text.recording(
        "osnoise",
        span_ns=max(columns["span_ns"]) or None,
        totals=totals_table(list(periods), columns),
        details={"periods": sum(map(len, periods.values()))},
    )


def _pieces(start: int, duration: int, causes: list[_Cause]) -> Iterator[_Cause]:
    """Lay a gap's causes end to end, since their lengths are net. What is left of it has no cause."""
    end = start + duration
    for cause in sorted(causes):
        if length := min(cause.duration, end - start):
            yield _Cause(start, length, cause.source)
            start += length
    if start < end or not duration:
        yield _Cause(start, end - start, "unattributed")


def _from_events(text: Text, cpus: dict[int, _Cpu], details: dict[str, Any]) -> Recording:
    path, counts = text.file.path, details["event_counts"]
    origin, end = min(cpu.first or 0 for cpu in cpus.values()), max(cpu.last for cpu in cpus.values())
    rows: list[tuple[int, int, int, int, str]] = []
    for number, cpu in cpus.items():
        gaps = cpu.gaps if _GAP in counts else [(cause.start, cause.duration, [cause]) for cause in cpu.waiting]
        free_from = 0
        for start, duration, causes in sorted(gaps):
            start, detour = max(start, free_from), len(rows)
            rows += [(number, *piece[:2], detour, piece.source) for piece in _pieces(start, duration, causes)]
            free_from = start + duration
        end = max(end, free_from)
    if _GAP in counts:
        explained = [cause for cpu in cpus.values() for _, _, causes in cpu.gaps for cause in causes]
        if short := sum(counts.values()) - counts[_GAP] - len(explained):
            totals = details["event_totals_ns"]
            length = sum(totals.values()) - totals[_GAP] - sum(cause.duration for cause in explained)
            text.notes.append(
                f"{path}: {counted(short, 'interruption')}, of {format_time(length)} in all, made no gap "
                "above osnoise's threshold. Only gaps are counted."
            )
    else:
        text.notes.append(
            f"{path} has no {_GAP} events, so it lacks hardware noise and the cost of entering the kernel."
        )
    events = pd.DataFrame(rows, columns=["cpu", "start_ns", "duration_ns", "detour", "source"])
    events["start_ns"] -= origin
    if counts.keys() == {_GAP}:
        events = events.drop(columns=["detour", "source"])
    overwritten = text.lost["overwritten events"] or text.lost["overwritten buffers"]
    watched = [cpu.watched(cpu.first or 0 if overwritten else origin, end) for cpu in cpus.values()]
    partly = min(watched) < 0.99 * (end - origin) or any(cpu.unseen for cpu in cpus.values())
    if partly and end > origin:
        share = format_percent(sum(watched) / len(watched) / (end - origin))
        text.notes.append(f"{path} covers its CPUs for {share} of its span, which rates allow for.")
    return text.recording(
        "osnoise",
        cpus=tuple(cpus),
        span_ns=end - origin or None,
        events=events,
        totals=totals_table(list(cpus), {"span_ns": watched}) if partly else None,
        details={"origin_ns": origin} | details,
    )
