"""The tables of rtla: osnoise, hwnoise and timerlat, each as top or as hist."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import format_time
from jitterlab.recordings.completeness import STOPPING_SPIKE, UNCOUNTED_OVERFLOWS, UNKNOWN_LOSS
from jitterlab.recordings.deadlines import DEFAULT_INTERVAL_NS
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.rt_tests import option
from jitterlab.recordings.formats.text import Bucket, Text, histogram_table, plain, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_DURATION = re.compile(r"(?:#? ?[Dd]uration: +)?(\d+) (\d\d):(\d\d):(\d\d)(?= |$)")
_UNIT = re.compile(r"(?:Time unit is \w+ \(|time is in |Latency \()(us|ns)")
_TOP_ROW = re.compile(r"(\d+) +#(\d+) (.*)")
_NOISE_HEADER = r"CPU +Period +Runtime +Noise +% CPU Aval +Max Noise +Max Single"
_LATENCY_HEADER = r"CPU +COUNT +\|"
_COLUMN = re.compile(r"(CPU|IRQ|Thr|Usr)-(\d+)")
_HIST_FOOTER = re.compile(r"(over|count|min|avg|max):(.*)")
_MISSED = re.compile(r"(?:(\d+)|unknown number of)(?: \([\d.]+%\))? (?:events missed|invalid events), results")
_ANALYSED = re.compile(r"(IRQ|Thread) latency: +([\d.]+) us")
_DEFAULT_PERIOD_US = 10**6
_CONTEXTS = {"IRQ": "irq", "Thr": "thread", "Usr": "user"}


@dataclass
class _Table:
    """What top and hist have in common."""

    text: Text
    unit: int | None = None
    span_ns: int | None = None
    command: str = ""  # if it was saved with the output
    stopped: bool = False
    analysed: dict[str, int] = field(default_factory=dict)  # the latencies of the spike that stopped the run

    def lines(self) -> Iterator[str]:
        """Yield the lines of the table, taking in the unit, the duration, any losses and the analysis of a spike."""
        text = self.text
        for line in text:
            self.stopped |= "hit stop tracing" in line
            if re.search(r"\brtla (?:osnoise|hwnoise|timerlat)\b.* -", line):
                self.command = line
            if self.stopped and (spike := _ANALYSED.match(line)):
                self.analysed[spike[1]] = text.scaled(spike[2], 1000)
            if unit := _UNIT.search(line):
                self.unit = 1000 if unit[1] == "us" else 1
            if duration := _DURATION.match(line):
                days, hours, minutes, seconds = map(int, duration.groups())
                self.span_ns = text.scaled(str(((days * 24 + hours) * 60 + minutes) * 60 + seconds), 10**9) or None
            elif missed := _MISSED.match(line):  # top repeats this with each frame, as a running total
                kind = "invalid events" if "invalid" in line else "lost events" if missed[1] else UNKNOWN_LOSS
                text.lost[kind] = text.scaled(missed[1] or "1")
            elif not (self.stopped and re.search(r"\d [un]s\b", line)):
                yield line

    def time(self, word: str) -> int | None:
        """rtla prints a dash for what it has not seen."""
        self.unit = self.unit or self.text.unit("rtla")
        return None if word == "-" else self.text.scaled(word, self.unit)

    def note_stop(self, *, spike_is_in_table: bool) -> None:
        if self.stopped and not spike_is_in_table:
            self.text.lost[STOPPING_SPIKE] = 1
            self.text.notes.append(
                f"{self.text.file.path}: rtla stopped at a spike, which its table may lack. Inspect its saved trace."
            )

    def latencies(self, totals: pd.DataFrame, **fields: Any) -> Recording:
        """Return timerlat's recording. A stop in the IRQ comes before the thread's sample, which is later."""
        longest = totals.reindex(columns=["max_ns", "irq_max_ns"]).astype(float).max().fillna(0)
        self.stopped |= bool(longest["irq_max_ns"] > longest["max_ns"]) and not self.text.lost
        self.note_stop(spike_is_in_table=self.analysed.get("Thread", math.inf) <= longest["max_ns"] + 1000)
        if interval_ns := self._interval(int(totals["events"].max()) if "events" in totals else 0):
            totals["interval_ns"] = interval_ns
        return self.text.recording("rtla-timerlat", quantity="wakeup", span_ns=self.span_ns, totals=totals, **fields)

    def _interval(self, wakeups: int) -> int | None:
        """Return the time between wake-ups. The duration is good to a second, and skipped periods lengthen it."""
        if self.command:
            return 1000 * (option(self.command, "p", "period") or 0) or DEFAULT_INTERVAL_NS
        if not (self.span_ns and wakeups) or self.text.lost.keys() - {STOPPING_SPIKE}:
            return None
        if self.span_ns * 0.95 - 10**9 <= wakeups * DEFAULT_INTERVAL_NS <= self.span_ns + 10**9:
            return DEFAULT_INTERVAL_NS
        return round(float(f"{self.span_ns / wakeups:.2g}"))

    def nothing(self) -> InputError:
        return InputError(f"{self.text.file.path} holds no rows of results. Let rtla run for longer.")


@dataclass
class _Top(_Table):
    """Without -q the table is printed again every second, with running totals, so a CPU's last row counts."""

    reached: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def require_same_run(self, cpu: int, *running: int | None) -> None:
        now = tuple(value or 0 for value in running)
        if any(value < before for value, before in zip(now, self.reached.get(cpu, now), strict=True)):
            raise self.text.error("begins a second run. Put each in a file of its own.")
        self.reached[cpu] = now

    def rows(self, header: str, tool: str) -> Iterator[tuple[int, int, str, str]]:
        """Yield each row's CPU, count and remaining text, and the text of the header past the part given."""
        rest = None
        for line in self.lines():
            if found := re.search(header, line):
                rest = line[found.end() :]
            elif row := _TOP_ROW.fullmatch(line):
                if rest is None:
                    raise self.text.error(f"comes before the header of {tool}. Include that.")
                yield self.text.scaled(row[1]), self.text.scaled(row[2]), row[3], rest
            elif rest is not None and re.match(r"\d+( +#|$)", line):
                self.text.reject(f"a row of {tool}")


def _noise_top(text: Text) -> Recording:
    top = _Top(text)
    rows: dict[int, dict[str, int | None]] = {}
    for cpu, periods, values, header in top.rows(_NOISE_HEADER, "rtla osnoise top"):
        words, classes = values.split(), header.lower().split()
        if len(words) != 5 + len(classes):
            text.reject(f"a row with {5 + len(classes)} figures after its period")
            continue
        if rows and text.cut():
            continue
        times = dict(zip(("span_ns", "total_ns", "max_ns"), map(top.time, (*words[:2], words[4])), strict=True))
        top.require_same_run(cpu, periods, *times.values())
        rows[cpu] = times | {f"{name}_count": text.scaled(word) for name, word in zip(classes, words[5:], strict=True)}
    if not rows:
        raise top.nothing()
    top.note_stop(spike_is_in_table=False)  # a period is added only at its end
    text.notes.append(_threshold_note(text) + " Its counts of interruptions include those below the threshold.")
    columns = {name: [row.get(name) for row in rows.values()] for name in next(iter(rows.values()))}
    longest_runtime = max(runtime or 0 for runtime in columns["span_ns"])
    return text.recording("rtla-osnoise", span_ns=longest_runtime or None, totals=totals_table(list(rows), columns))


def _threshold_note(text: Text) -> str:
    return (
        f"{text.file.path} does not give osnoise's threshold, whose default differs between kernels (5 µs in 6.1, "
        "1 µs in 6.12). Compare it only with runs that had the same."
    )


def _latency_top(text: Text) -> Recording:
    top = _Top(text)
    rows: dict[int, tuple[int, dict[str, list[int | None]]]] = {}  # a count, and each context's min, avg and max
    for cpu, count, values, header in top.rows(_LATENCY_HEADER, "rtla timerlat top"):
        groups = [group.split() for group in values.split("|")[1:]]
        if [len(group) for group in groups] != [4] * header.count("max"):
            text.reject("a row with cur, min, avg and max for each context")
        elif not (text.cut() and rows):
            figures = [[top.time(word) for word in group[1:]] for group in groups]
            top.require_same_run(cpu, count, *(longest for *_, longest in figures[:2]))
            rows[cpu] = count, dict(zip(_CONTEXTS.values(), figures, strict=False))
    if not rows:
        raise top.nothing()
    contexts = [own for _, own in rows.values()]
    main = main_context(text, {name for own in contexts for name, figures in own.items() if figures[2] is not None})
    columns: dict[str, list[int | None]] = {"events": [count for count, _ in rows.values()]}
    unseen: list[int | None] = [None] * 3
    for position, name in enumerate(("min_ns", "mean_ns", "max_ns")):
        columns[name] = [own.get(main, unseen)[position] for own in contexts]
    for name in _CONTEXTS.values():
        if name != main:
            columns[f"{name}_max_ns"] = [own.get(name, unseen)[2] for own in contexts]
    return top.latencies(totals_table(list(rows), columns))


def main_context(text: Text, seen: set[str]) -> str:
    """Choose which of timerlat's latencies to report. Each contains the one before, so they are never added."""
    main = next((name for name in ("thread", "user", "irq") if name in seen), "thread")
    if seen != {"thread"}:
        contains = ", which contains the IRQ latency" if main != "irq" else ""
        text.notes.append(
            f"{text.file.path}: the figures are timerlat's {main.replace('irq', 'IRQ')} latency{contains}."
        )
    return main


@dataclass
class _Hist(_Table):
    """A column for each CPU, or for each context of each CPU. An index is a bucket's lower edge."""

    columns: list[tuple[str, int]] = field(default_factory=list)  # kind and CPU
    rows: dict[int, list[int]] = field(default_factory=dict)
    footer: dict[str, list[int | None]] = field(default_factory=dict)
    quiet: bool = False
    zeros: bool = False  # osnoise's footer where no bucket has a sample

    def parse(self, tool: str) -> None:
        text, in_summary_of_all = self.text, False
        for line in self.lines():
            words = line.split()
            if _COLUMN.fullmatch(words[-1]) and (words[0] == "Index" or _COLUMN.fullmatch(words[0])):
                if self.columns:
                    raise text.error("begins a second histogram. Put each run in a file of its own.")
                self.columns = [(kind, int(cpu)) for kind, cpu in _COLUMN.findall(line)]
                cpus, kinds = {cpu for _, cpu in self.columns}, {kind for kind, _ in self.columns}
                if not len(set(self.columns)) == len(self.columns) == len(cpus) * len(kinds):
                    raise text.error("does not give every CPU the same columns, once each. Mend it.")
                if words[0] != "Index":
                    raise text.error("has no Index, so buckets cannot be told from the footer. Leave --no-index out.")
            elif words == ["Index"]:  # only a CPU with samples has a column
                self.quiet = True
            elif words[0] == "ALL:" or set(words) <= set(_CONTEXTS):
                in_summary_of_all = True
            elif not in_summary_of_all and ((footer := _HIST_FOOTER.fullmatch(line)) or line[0].isdigit()):
                self._add(tool, footer[1] if footer else None, footer[2].split() if footer else words)
        if not (self.rows or any(self.footer.get("over", ())) or (tool == "osnoise" and self.zeros)):
            raise self.nothing()

    def _add(self, tool: str, label: str | None, words: list[str]) -> None:
        text = self.text
        if label is not None and not words:
            return
        if self.quiet or (label is not None and words == ["0"] and not self.rows):
            self.zeros |= label == "over" and not any(self.footer.get("over", ()))
            return
        if not self.columns:
            if tool != "osnoise":
                raise text.error(
                    "comes before the row that names the columns, so CPUs cannot be told from kinds of latency. "
                    "Record without --no-header; or, if this is osnoise hist, pass --format rtla-osnoise."
                )
            self.columns = [("CPU", cpu) for cpu in range(len(words) - (label is None))]
            text.notes.append(f"{text.file.path} has no header, so its CPUs are numbered by column.")
        if len(words) != len(self.columns) + (label is None):
            text.reject(f"a row for {len(self.columns)} columns")
        elif text.cut():
            return
        elif label is None:
            low = self.time(words[0]) or 0
            if self.footer or low <= next(reversed(self.rows), -1):
                raise text.error("does not follow the bucket above. Put each run in a file of its own.")
            self.rows[low] = [text.scaled(word) for word in words[1:]]
        else:
            counts = label in ("over", "count")
            self.footer[label] = [text.scaled(word) if counts else self.time(word) for word in words]

    def _without_rows(self) -> Recording:
        """The footer is all zeros after a run without noise, and also if every sample overflowed."""
        text, cpus = self.text, [cpu for _, cpu in self.columns]
        self.note_stop(spike_is_in_table=False)
        if not cpus:
            text.notes += [f"{text.file.path} does not name its CPUs, so they are called 0.", _threshold_note(text)]
            return text.recording("rtla-osnoise", span_ns=self.span_ns, histogram=histogram_table([]))
        text.lost[UNCOUNTED_OVERFLOWS] = 1
        text.notes.append(f"{text.file.path}: every sample overflowed the histogram. Record with a larger -E or -b.")
        return text.recording("rtla-osnoise", span_ns=self.span_ns, totals=totals_table(cpus, {}))

    def recording(self, tool: str) -> Recording:
        if self.zeros:
            return self._without_rows()
        text, path, unit = self.text, self.text.file.path, self.unit or 1000
        kinds = {kind for kind, _ in self.columns}
        if ("CPU" in kinds) != (tool == "osnoise"):
            raise InputError(f"{path} is not a histogram of rtla {tool}. Leave --format out.")
        main = "CPU"
        if tool == "timerlat":
            main = {name: kind for kind, name in _CONTEXTS.items()}[main_context(text, {_CONTEXTS[k] for k in kinds})]
        own = {cpu: at for at, (kind, cpu) in enumerate(self.columns) if kind == main}
        stated_width = unit * (option(self.command, "b", "bucket-size") or 0)
        width = stated_width or math.gcd(*self.rows) or unit
        if width > unit and not stated_width:
            text.notes.append(f"{path} does not give its buckets' width, which was taken to be {format_time(width)}.")
        overflows = [count or 0 for count in self.footer.get("over", [0] * len(self.columns))]
        past_rows = max(self.rows, default=-width) + width
        if "over" not in self.footer:
            text.lost[UNCOUNTED_OVERFLOWS] = 1
            text.notes.append(f"{path} lacks its footer. Any samples of {format_time(past_rows)} or more are missing.")
        counts = [sum(row[at] for row in self.rows.values()) + over for at, over in enumerate(overflows)]
        if (stated := self.footer.get("count", counts)) != counts:
            raise InputError(f"{path}: its rows add up to {counts}, and its count line says {stated}. Copy it again.")
        buckets: list[Bucket] = [(cpu, past_rows, None, overflows[at]) for cpu, at in own.items()]
        buckets += [(cpu, low, low + width, row[at]) for low, row in self.rows.items() for cpu, at in own.items()]
        columns: dict[str, list[int | None]] = {"events": [counts[at] for at in own.values()]}
        columns["max_ns"] = self._figures("max", main, counts)
        if tool == "timerlat":
            columns |= {"min_ns": self._figures("min", main, counts), "mean_ns": self._figures("avg", main, counts)}
            columns |= {f"{_CONTEXTS[k]}_max_ns": self._figures("max", k, counts) for k in sorted(kinds - {main})}
            return self.latencies(totals_table(list(own), columns), histogram=histogram_table(buckets))
        if width > unit:  # the kernel hands over only the buckets' floors
            columns["max_at_most_ns"] = [None if floor is None else floor + width - 1 for floor in columns["max_ns"]]
        self.note_stop(spike_is_in_table=False)
        text.notes.append(_threshold_note(text))
        if runtime := option(self.command, "r", "runtime"):
            share = min(runtime / (option(self.command, "p", "period") or _DEFAULT_PERIOD_US), 1)
            columns["span_ns"] = [self.span_ns and round(self.span_ns * share)] * len(own)
        elif not self.command:
            text.notes.append(
                f"{path}: its rates assume that osnoise never rested. After -r, put the command above the table."
            )
        totals = totals_table(list(own), columns)
        return text.recording("rtla-osnoise", span_ns=self.span_ns, histogram=histogram_table(buckets), totals=totals)

    def _figures(self, label: str, kind: str, counts: list[int]) -> list[int | None]:
        values = self.footer.get(label, [None] * len(self.columns))
        seen = {column: value for column, value, count in zip(self.columns, values, counts, strict=True) if count}
        return [seen.get((kind, cpu)) for cpu in dict.fromkeys(cpu for _, cpu in self.columns)]


def _histogram(text: Text, tool: str) -> Recording:
    table = _Hist(text)
    table.parse(tool)
    return table.recording(tool)


def _is_headless(file: InputFile) -> bool:
    """Tell whether this is a histogram from --no-header, of either tool."""
    return starts_a_line(r"over:[ \d]+\n\s*count:", file) and not re.search("RTLA|Index|CPU-", plain(file.start))


@register("rtla-osnoise")
class RtlaOsnoise(Format):
    """Stolen time: totals from osnoise top and hwnoise, sizes and a rate from osnoise hist."""

    def recognises(self, file: InputFile) -> bool:
        return starts_a_line(rf"{_NOISE_HEADER}|# RTLA osnoise histogram|(?:Index +)?CPU-\d\d\d\b", file)

    def read(self, file: InputFile) -> Recording:
        return _noise_top(Text(file)) if starts_a_line(_NOISE_HEADER, file) else _histogram(Text(file), "osnoise")


@register("rtla-timerlat")
class RtlaTimerlat(Format):
    """Wake-up lateness, from timerlat top or hist."""

    def recognises(self, file: InputFile) -> bool:
        own = rf"{_LATENCY_HEADER}|# RTLA timerlat histogram|(?:Index +)?(?:IRQ|Thr)-\d\d\d\b"
        return starts_a_line(own, file) or _is_headless(file)

    def read(self, file: InputFile) -> Recording:
        is_top = starts_a_line(_LATENCY_HEADER, file)
        return _latency_top(Text(file)) if is_top else _histogram(Text(file), "timerlat")
