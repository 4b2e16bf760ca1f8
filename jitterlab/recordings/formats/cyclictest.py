"""cyclictest's histogram, status lines, stream of samples and JSON: how late a sleeping thread woke."""

import math
import re
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import format_time
from jitterlab.recordings.completeness import UNCOUNTED_OVERFLOWS
from jitterlab.recordings.deadlines import DEFAULT_INTERVAL_NS
from jitterlab.recordings.formats import rt_tests
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Bucket, Text, histogram_table, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_FOOTER = re.compile(r"#\s*(Total|Min Latencies|Avg Latencies|Max Latencies|Histogram Overflows):(.*)")
_STATUS = re.compile(
    r"T: *(?P<thread>\d+) *\( *(?P<id>\d+)\)(?:.*?I: *(?P<interval>\d+))?.*?C: *(?P<count>\d+) +Min: *(?P<min>\d+) +"
    r"Act:(?P<act> *-?\d+) +Avg:(?P<mean> *\d+) +Max: *(?P<max>-?\d+)"
)
_SPIKE = re.compile(r"T: *(\d+) Spike: *(\d+): TS: *\d+")
_FACT = re.compile(r"(?:# )?(Online CPUs|Thread \d+ Interval|Thread Ids|Break thread|Break value)(?::| =)((?: +\d+)+)")
_COMMAND = re.compile(r"(?:.*[\s/])?(cyclictest +-.*)")
_SAMPLE = re.compile(r"(\d+): *(\d+): *(\d+)(?: +\d+)?")
_ROW = re.compile(r"\d+(?:\s+\d+)+")
_PADDED_ROW = r"\d{6,} \d{6,}(?:\s+\d{6,})*[ \t]*$"
_DEFAULT_DISTANCE_NS = 500_000  # by which each thread's interval exceeds that of the one before


@register("cyclictest")
class Cyclictest(Format):
    """Wake-up lateness. The text names no CPUs, so there `cpu` is the measuring thread's number."""

    def recognises(self, file: InputFile) -> bool:
        return (
            rt_tests.is_json_of(file, "cyclictest", "resolution_in_ns")
            or starts_a_line(rf"# ?Histogram[ \t]*$|# ?M(?:in|ax) Latencies:|{_STATUS.pattern}", file)
            or starts_a_line(r"\d+: +\d+: *\d+(?: +\d+)?[ \t]*\n[ \t]*\d+: +\d+:|Thread \d+ Interval: \d", file)
            or starts_a_line(rf"000000 \d{{6,}}.*\n(?=000001 ){_PADDED_ROW}", file)
        )

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        if rt_tests.is_json(file):
            with rt_tests.checked(file, "cyclictest"):
                return _from_json(text)
        return _Output(text).recording()


class _Status(NamedTuple):
    """A thread's status line, in the file's unit."""

    id: int
    cycles: int
    lowest: int
    mean: int
    highest: int

    def follows(self, earlier: "_Status") -> bool:
        """Within one run a thread keeps its id, once it has started, and its count and its maximum never fall."""
        same = self.id == earlier.id and self.cycles >= earlier.cycles and self.highest >= earlier.highest
        return same or not earlier.cycles


class _Output:
    """cyclictest's text. With several of -v, -h and status lines, the most detailed is used."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.rows: list[list[int]] = []
        self.footer: dict[str, list[int]] = {}
        self.status: dict[int, list[_Status]] = {}  # by thread, the last line of each run
        self.samples = array("q")  # thread, cycle and latency in turn
        self.facts: dict[str, list[int]] = {}
        self.spikes: dict[int, int] = {}  # by thread, the longest latency that another line names
        self.intervals: dict[int, set[int]] = {}  # by thread, in nanoseconds
        self.shown_units: set[int] = set()
        self.coarse_timers = False
        self.command = ""  # as a user saved it above the output
        for line in text:
            self._add(line)
        self.intervals = self.intervals or self._intervals_of_banner()
        self.unit = self._unit()
        if "Online CPUs" in self.facts:
            text.details["node_cpus"] = self.facts["Online CPUs"][0]

    def _add(self, line: str) -> None:
        text = self.text
        if sample := _SAMPLE.fullmatch(line):
            if not text.cut():
                self.samples.extend((text.scaled(sample[1]), text.scaled(sample[2]), self._latency(sample[3])))
        elif _ROW.fullmatch(line):
            if not text.cut():
                self._add_row([text.scaled(word) for word in line.split()])
        elif footer := _FOOTER.fullmatch(line):
            words = footer[2].split()
            if footer[1] in self.footer:
                raise text.error("belongs to a second histogram. Put each run in a file of its own.")
            if text.unfinished and not (words and len(words[-1]) >= 5 and len(words) >= self._fewest_threads()):
                text.reject("a whole footer line")
            else:  # a thread that never woke has a maximum of -1
                self.footer[footer[1]] = [text.scaled(word.replace("-0001", "0")) for word in words]
        elif status := _STATUS.match(line):
            padded = status["act"].startswith("  ") or len(status["act"]) >= 5
            if text.unfinished and padded and len(line.partition("Max:")[2]) < 8:  # the width of that field
                text.reject("a whole status line")
            elif not (self.status and text.cut()):
                self._add_status(status)
        elif spike := _SPIKE.fullmatch(line):
            self._add_spike(text.scaled(spike[1]), spike[2])
        elif re.match(r"\d+:|T: ?\d" if not self.rows or self.footer else r"\d", line):
            if self.samples or self.status or self.rows:
                text.reject("a row of cyclictest's output")
        elif fact := _FACT.fullmatch(line):
            self.facts[fact[1]] = [text.scaled(word) for word in fact[2].split()]
            if fact[1] == "Break value":
                self._add_break(fact[2].split()[0])
        elif "High resolution timers not available" in line:
            self.coarse_timers = True
        elif command := _COMMAND.fullmatch(line):
            self.command = command[1]

    def _latency(self, word: str) -> int:
        """The unit is known only at the end, so leave room for it."""
        unit = self.text.file.unit_ns or 1000
        return self.text.scaled(word, unit) // unit

    def _add_status(self, line: re.Match[str]) -> None:
        text = self.text
        status = _Status(
            *map(text.scaled, line.group("id", "count")),
            *(self._latency(word.strip(" -")) for word in line.group("min", "mean", "max")),
        )
        if line["max"].startswith("-") or not status.cycles:
            status = status._replace(highest=0)
        runs = self.status.setdefault(thread := int(line["thread"]), [])
        if runs and status.follows(runs[-1]):
            runs.pop()
        runs.append(status)
        if line["interval"] and (interval := text.scaled(line["interval"], 1000)):
            self.intervals.setdefault(thread, set()).add(interval)
        # These two fields are padded to 8 characters with -N, and to 5 without.
        widths = {len(field) for field in line.group("act", "mean") if field.startswith(" ")}
        if len(widths) == 1 and widths <= {5, 8} and len(line["act"]) == len(line["mean"]):
            self.shown_units.add(1 if widths == {8} else 1000)

    def _add_spike(self, thread: int, latency: str) -> None:
        self.spikes[thread] = max(self.spikes.get(thread, 0), self._latency(latency))

    def _add_break(self, latency: str) -> None:
        """The last status lines and samples can be older than the latency that stopped the run."""
        ids = self.facts.get("Thread Ids", [])
        threads = {runs[-1].id: thread for thread, runs in self.status.items()} | {id: at for at, id in enumerate(ids)}
        self._add_spike(threads.get(self.facts.get("Break thread", [0])[0], min(self.status, default=0)), latency)
        self.text.notes.append(f"{self.text.file.path}: cyclictest stopped early, at a latency above its limit (-b).")

    def _intervals_of_banner(self) -> dict[int, set[int]]:
        """Without -h, the banner of -v gives each thread the interval of the next."""
        shown = {
            int(key.split()[1]): 1000 * values[0] for key, values in self.facts.items() if key.endswith("Interval")
        }
        distance = 0
        if {0, 1} <= shown.keys():
            distance = shown[1] - shown[0]
        elif 0 in shown and not self.footer:
            distance = _DEFAULT_DISTANCE_NS * (_DEFAULT_DISTANCE_NS < shown[0] != DEFAULT_INTERVAL_NS)
            self.text.notes.append(
                f"{self.text.file.path}: with one thread, its banner gives only the sum of -i and -d. "
                f"The interval was taken to be {format_time(shown[0] - distance)}."
            )
        return {thread: {interval - distance} for thread, interval in shown.items() if interval > distance}

    def _unit(self) -> int:
        text, named = self.text, self.text.file.unit_ns
        if len(self.shown_units) > 1:
            raise InputError(f"{text.file.path} holds runs with and without -N. Put each in a file of its own.")
        if self.shown_units:
            if named not in (None, shown := self.shown_units.pop()):
                text.notes.append(
                    f"{text.file.path}: by its columns' widths its unit is {format_time(shown)}. Check --unit."
                )
            return named or shown
        if named is None and self.command:
            return 1 if re.search(r"\s(?:-[mnqSUv]*N|--nsecs)", self.command) else 1000
        usual = self.samples[2::3] or [runs[-1].mean for runs in self.status.values()]
        longest_interval = max((max(each) for each in self.intervals.values()), default=math.inf)
        if named is None and usual and not self.coarse_timers and 1000 * np.median(usual) > 10 * longest_interval:
            text.notes.append(
                f"{text.file.path} was read as nanoseconds (-N), since in microseconds the usual latency would be "
                "over ten times the interval between wake-ups."
            )
            return 1
        return text.unit("cyclictest")

    def _fewest_threads(self) -> int:
        return len(self.footer.get("Min Latencies", self.rows[0][2:] if self.rows else ()))

    def _add_row(self, row: list[int]) -> None:
        if self.rows and (self.footer or row[0] <= self.rows[-1][0]):
            raise self.text.error("begins a second histogram. Put each run in a file of its own.")
        if self.rows and len(row) != len(self.rows[0]):
            raise self.text.error(f"has {len(row)} numbers, and the rows above have {len(self.rows[0])}. Mend it.")
        self._latency(str(row[0]))
        self.rows.append(row)

    def recording(self) -> Recording:
        path, runs = self.text.file.path, max(map(len, self.status.values()), default=0)
        if runs > 1 and (self.samples or self.rows or self.footer):
            raise InputError(f"{path} holds a second run. Put each in a file of its own.")
        if self.samples:
            return self._from_samples()
        if self.rows or self.footer:
            return self._from_histogram()
        if not self.status:
            raise InputError(f"{path} holds no results of cyclictest. Let it finish, with -h or -v.")
        if runs > 1:
            self.text.notes.append(f"{path} holds {runs} runs, which were taken together.")
        counts, *times = zip(*map(_together, self.status.values()), strict=True)
        lowest, mean, highest = (self._times(column, counts) for column in times)
        totals = self._totals(
            list(self.status), {"events": counts, "min_ns": lowest, "mean_ns": mean, "max_ns": highest}
        )
        return self.text.recording("cyclictest", quantity="wakeup", totals=totals)

    def _totals(self, threads: Sequence[int], columns: dict[str, Any]) -> pd.DataFrame:
        """Add each thread's interval, and raise its maximum to any spike."""
        if highest := columns.get("max_ns"):
            spikes = [self.spikes.get(thread, 0) * self.unit for thread in threads]
            columns["max_ns"] = [max(own or 0, spike) or own for own, spike in zip(highest, spikes, strict=True)]
        intervals = [min(own) if len(own := self.intervals.get(thread, set())) == 1 else None for thread in threads]
        return totals_table(threads, columns | {"interval_ns": intervals})

    def _times(self, values: Sequence[int], counts: Sequence[int | None]) -> list[int | None] | None:
        """A thread without a cycle shows the values that it started with."""
        known = [None if count == 0 else value * self.unit for value, count in zip(values, counts, strict=False)]
        return known if len(known) == len(counts) else None

    def _from_samples(self) -> Recording:
        text, rows = self.text, np.array(self.samples).reshape(-1, 3)
        for thread, latency in self.spikes.items():
            if latency > (own := rows[rows[:, 0] == thread])[:, 2].max(initial=-1):
                rows = np.vstack([rows, (thread, own[:, 1].max(initial=-1) + 1, latency)])
        events = pd.DataFrame({"cpu": rows[:, 0], "duration_ns": rows[:, 2] * self.unit, "cycle": rows[:, 1]})
        cycles = events.groupby("cpu")["cycle"]
        steps = cycles.diff().dropna()
        if skipped := int((steps[steps > 1] - 1).sum()):
            # With -o N, the k-th line is the worst of the k-th N cycles.
            group = int((events["cycle"] // (cycles.cumcount() + 1)).max()) + 1
            reduced = (events["cycle"] // group == cycles.cumcount()).all() and steps.median() > 1
            text.lost["cycles that -o left out" if reduced else "cycles without a line"] = skipped
        totals = self._totals(sorted(events["cpu"].unique()), {}) if self.intervals else None
        return text.recording("cyclictest", quantity="wakeup", events=events, totals=totals)

    def _thread_count(self) -> int:
        """-H adds a column of sums, to the rows and to all footer lines but Min and Avg."""
        for label in ("Min Latencies", "Avg Latencies"):
            if label in self.footer:
                return len(self.footer[label])
        rows = self.rows or [[0, *next(iter(self.footer.values()))]]
        summed = len(rows[0]) > 3 and all(sum(row[1:-1]) == row[-1] for row in rows)
        return len(rows[0]) - 1 - summed

    def _from_histogram(self) -> Recording:
        text, path, threads = self.text, self.text.file.path, self._thread_count()
        widths = {len(values) for values in self.footer.values()} | {len(row) - 1 for row in self.rows[:1]}
        if not threads or not widths <= {threads, threads + 1}:
            raise InputError(f"{path}: its rows and footer lines are for different numbers of threads. Record again.")
        in_range = [sum(row[thread + 1] for row in self.rows) for thread in range(threads)]
        if (stated := self.footer.get("Total", in_range)[:threads]) != in_range:
            raise InputError(f"{path}: its rows add up to {in_range}, and its Total line says {stated}. Copy it again.")
        buckets: list[Bucket] = [
            (thread, row[0] * self.unit, (row[0] + 1) * self.unit, row[thread + 1])
            for row in self.rows
            for thread in range(threads)
        ]
        past_rows = self.rows[-1][0] + 1 if self.rows else 0
        overflows = self.footer.get("Histogram Overflows")
        if overflows is None:
            overflows, highest = [0] * threads, self.footer.get("Max Latencies", [past_rows])
            text.lost[UNCOUNTED_OVERFLOWS] = int(max(highest) >= past_rows)
            if text.lost[UNCOUNTED_OVERFLOWS]:
                text.notes.append(
                    f"{path} lacks the line that counts overflows, so any samples of "
                    f"{format_time(past_rows * self.unit)} or more are missing."
                )
        elif any(overflows) and "Total" not in self.footer and len(self.rows) < past_rows:
            text.notes.append(f"{path} does not give its histogram's limit, which may lie well past its last row.")
        buckets += [(thread, past_rows * self.unit, None, overflows[thread]) for thread in range(threads)]
        counts = [inside + over for inside, over in zip(in_range, overflows, strict=False)]
        ran = counts if "Histogram Overflows" in self.footer else [None] * threads
        times = {
            name: self._times(self.footer.get(f"{label} Latencies", ()), ran)
            for name, label in (("min_ns", "Min"), ("mean_ns", "Avg"), ("max_ns", "Max"))
        }
        if not self.intervals:
            stated = _intervals(self.command, threads, histogram=True) or []
            self.intervals = {thread: {interval} for thread, interval in enumerate(stated)}
        totals = self._totals(range(threads), {"events": counts, **times})
        return text.recording("cyclictest", quantity="wakeup", histogram=histogram_table(buckets), totals=totals)


def _together(runs: list[_Status]) -> tuple[int, int, int, int]:
    """Return a thread's count, minimum, mean and maximum over its runs."""
    cycles = sum(run.cycles for run in runs)
    mean = round(sum(run.mean * run.cycles for run in runs) / max(cycles, 1))
    return cycles, min((run.lowest for run in runs if run.cycles), default=0), mean, max(run.highest for run in runs)


def _intervals(command: str, threads: int, *, histogram: bool) -> list[int] | None:
    """Return each thread's interval, from the command line. A histogram gives all threads the same."""
    if not command:
        return None
    first, distance = (rt_tests.option(command, name[0], name) for name in ("interval", "distance"))
    step = 0 if histogram else _DEFAULT_DISTANCE_NS if distance is None else rt_tests.whole(distance, 1000)
    return [(rt_tests.whole(first or 0, 1000) or DEFAULT_INTERVAL_NS) + thread * step for thread in range(threads)]


def _from_json(text: Text) -> Recording:
    report, whole = text.json(), rt_tests.whole
    in_ns = report.get("resolution_in_ns")
    unit = text.unit("cyclictest") if in_ns is None else 1 if int(in_ns) else 1000
    threads = rt_tests.threads(report)
    cpus = [int(thread.get("cpu", -1)) for thread in threads]
    if min(cpus) < 0 or len(set(cpus)) < len(cpus):
        cpus = list(range(len(threads)))
        text.notes.append(f"{text.file.path}: its threads had no CPU each of their own, so they are listed by number.")
    counts = [whole(thread["cycles"]) for thread in threads]
    histograms = [
        {whole(int(value), unit): whole(count) for value, count in (thread.get("histogram") or {}).items()}
        for thread in threads
    ]
    command = rt_tests.field(report, "cmdline")
    limit = max((max(each) + unit for each in histograms if each), default=0)
    limit = max(limit, whole(rt_tests.option(command, "[hH]", "hist(?:ogram|ofall)") or 0, unit))
    buckets: list[Bucket] = []
    for cpu, histogram, count in zip(cpus, histograms, counts, strict=True):
        if (overflows := count - sum(histogram.values())) < 0:
            raise ValueError(f"the histogram of CPU {cpu} holds more than its {count} cycles")
        buckets += [(cpu, low, low + unit, inside) for low, inside in histogram.items()]
        buckets.append((cpu, limit, None, overflows))
    times = {
        f"{name}_ns": [
            whole(thread[key], unit) if count else None for thread, count in zip(threads, counts, strict=True)
        ]
        for name, key in (("min", "min"), ("mean", "avg"), ("max", "max"))
    }
    intervals = _intervals(command, len(threads), histogram=bool(limit))
    return text.recording(
        "cyclictest",
        quantity="wakeup",
        span_ns=rt_tests.wall_time_ns(report),
        histogram=histogram_table(buckets) if limit else None,
        totals=totals_table(cpus, {"events": counts, **times, "interval_ns": intervals}),
        **rt_tests.machine(report),
    )
