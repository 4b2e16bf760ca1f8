"""oslat's table and JSON: the length of every pass of a spinning loop."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import format_time
from jitterlab.recordings.formats import rt_tests
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Bucket, Text, histogram_table, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_US = 1000
_DEFAULT_BUCKETS = 32
_CROWDED = 0.01  # of all passes
_ROW = re.compile(r"(?:([\d.]+) *\(us\)|(Core|Minimum|Maximum|Duration)):(.*?)(\((?:us|sec|including overflows)\))?")
_LABELS_TOO_HIGH = ((2, 5), (2, 6))  # these versions count a pass in the bucket after its own


@dataclass
class _Run:
    """What both shapes give. A list has a value for each core."""

    cores: list[int] = field(default_factory=list)
    rows: dict[int, list[int]] = field(default_factory=dict)  # counts, by the bucket's upper edge
    last_edge: int | None = None  # of the bucket that also takes the overflows
    width: int | None = None
    shortest: int | None = None
    maxima: list[int] | None = None
    spans: list[int] | None = None
    version: tuple[int, int] | None = None


@register("oslat")
class Oslat(Format):
    """Stolen time as sizes and a rate. The bucket of undisturbed passes is not noise, and is left out."""

    def recognises(self, file: InputFile) -> bool:
        table = starts_a_line(r"Core:\s+\d", file) and starts_a_line(r"(?:CPU|Counter) Freq:", file)
        return table or starts_a_line(r"oslat V \d", file) or rt_tests.is_json_of(file, "oslat", "freq")

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        if not rt_tests.is_json(file):
            return _recording(text, _from_table(text))
        with rt_tests.checked(file, "oslat"):
            report = text.json()
            return _recording(text, _from_json(report), **rt_tests.machine(report))


def _from_table(text: Text) -> _Run:
    run, planned, steps, above = _Run(), None, list[int](), None
    for line in text:
        if banner := re.fullmatch(r"oslat V (\S+)", line):
            run.version = rt_tests.version(banner[1])
        elif runtime := re.match(r"Total runtime:\s*(\d+) seconds", line):
            planned = text.scaled(runtime[1], 10**9)
        elif (row := _ROW.fullmatch(line)) and (row[4] or not text.unfinished):
            _add_row(text, run, row)
            if row[1]:
                edge = text.scaled(row[1], _US)
                steps += [] if above is None else [edge - above]
                above = edge
        elif not line.strip("."):  # -z left rows out
            above = None
        elif re.search(r"Trace threshold \(\d+ us\) triggered", line):
            raise text.error("says that oslat stopped at a spike, before it wrote its table. Record without -T.")
        elif row or (run.cores and line[0].isdigit()):
            text.reject("a row of oslat's table")
    if not run.rows:
        raise InputError(f"{text.file.path} holds no table of results, so oslat did not finish. Record again.")
    if run.maxima is None:
        raise InputError(
            f"{text.file.path} is cut short, before its longest passes and its Maximum row. Copy it again."
        )
    # Labels step by the width. If no two rows adjoin, the shortest pass tells whether the first bucket is wide.
    if steps or min(run.rows) - (run.shortest or min(run.rows)) > _US:
        run.width = math.gcd(*(steps or run.rows))
    if run.spans is None and planned:
        run.spans = [planned] * len(run.cores)
    return run


def _add_row(text: Text, run: _Run, row: re.Match[str]) -> None:
    factor = {"Minimum": _US, "Maximum": _US, "Duration": 10**9}.get(row[2], 1)
    values = [text.scaled(word, factor) for word in row[3].split()]
    if row[2] == "Core":
        if run.cores:
            raise text.error("begins a second table. Put each run in a file of its own.")
        run.cores = values
    elif len(values) != len(run.cores):
        raise text.error(f"has {len(values)} values for {len(run.cores)} cores. Mend it.")
    elif row[2] == "Minimum":
        run.shortest = min(values)
    elif row[2] == "Maximum":
        run.maxima = values
    elif row[2] == "Duration":
        run.spans = values
    else:
        run.rows[edge := text.scaled(row[1], _US)] = values
        if row[4]:
            run.last_edge = edge


def _from_json(report: Any) -> _Run:
    threads, whole, command = rt_tests.threads(report), rt_tests.whole, rt_tests.field(report, "cmdline")
    run = _Run([whole(thread["cpu"]) for thread in threads])
    run.spans = [whole(thread["duration"], 10**9) for thread in threads]
    run.version = rt_tests.version(rt_tests.field(report, "rt_test_version"))
    for position, thread in enumerate(threads):
        for label, count in thread["histogram"].items():
            run.rows.setdefault(whole(label, _US), [0] * len(threads))[position] = whole(count)
    if not run.rows:
        raise ValueError("its histograms are empty")
    run.width = rt_tests.option(command, "W", "bucket-width")
    # Where the width is no whole number of microseconds, labels have decimals and maxima are nanoseconds.
    in_ns = any("." in label for thread in threads for label in thread["histogram"])
    run.maxima = [whole(thread["max"], 1 if in_ns else _US) for thread in threads]
    # Nothing marks the bucket of overflows. It is the top one if a maximum lies past it, or if it is the last.
    size = rt_tests.option(command, "b", "bucket-size") or _DEFAULT_BUCKETS
    top = max(run.rows)
    if max(run.maxima) > top or top == size * (run.width or _US):
        run.last_edge = top
    return run


def _recording(text: Text, run: _Run, **fields: Any) -> Recording:
    assert run.maxima is not None
    path, cores = text.file.path, range(len(run.cores))
    width = run.width or math.gcd(_US, *run.rows)
    passes = [sum(counts[core] for counts in run.rows.values()) for core in cores]
    fullest = max(max(run.rows, key=lambda edge: run.rows[edge][core]) for core in cores)
    undisturbed = fullest  # a workload's pass straddles buckets, so the crowded ones next to this are the loop too
    while any(
        count > _CROWDED * every for count, every in zip(run.rows.get(undisturbed + width, ()), passes, strict=False)
    ):
        undisturbed += width
    if undisturbed == run.last_edge:
        raise InputError(
            f"{path}: undisturbed passes reach the last bucket, so noise cannot be told from the loop. "
            "Record with more buckets (-b) or a smaller workload."
        )
    one_pass = fullest - width
    mislabelled = _US if run.version in _LABELS_TOO_HIGH and width == _US else 0
    if run.version is None and fullest == 2 * _US and not any(run.rows.get(_US, ())):
        mislabelled = _US
    if (loop := max(one_pass - mislabelled, 0)) > 0:
        text.notes.append(f"{path}: an undisturbed pass takes at least {format_time(loop)}, which was taken off.")
    buckets: list[Bucket] = []
    maxima: list[int | None] = []
    for core in cores:
        own = {edge: counts[core] for edge, counts in run.rows.items() if edge > undisturbed and counts[core]}
        longest = max(run.maxima[core] - loop, 0)
        for edge, count in own.items():
            low, high = edge - width - one_pass, edge - one_pass
            overflowed = edge == run.last_edge and longest > high
            buckets.append((run.cores[core], low, None if overflowed else high, count))
        maxima.append(longest if own else None)
    events = [sum(count for cpu, _, _, count in buckets if cpu == core) for core in run.cores]
    text.notes.append(
        f"{path}: oslat counts every pass of its loop. The {sum(passes) - sum(events):,} undisturbed ones "
        "are not noise, and were left out."
    )
    return text.recording(
        "oslat",
        span_ns=max(run.spans or [0]) or None,
        threshold_ns=undisturbed - one_pass,
        histogram=histogram_table(buckets),
        totals=totals_table(run.cores, {"span_ns": run.spans, "events": events, "max_ns": maxima, "passes": passes}),
        **fields,
    )
