"""sysjitter's summary and its raw files: the gaps that a spinning thread saw."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Bucket, Text, histogram_table, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_FACT = re.compile(r"# *(threshold|n_interruptions|total_runtime): *([\d.]+) *(ns|seconds|)")
# The summary's labels, with their columns in the totals and the share of gaps that lie below each.
_QUANTILES = {
    "int_min(ns)": ("min_ns", 0),
    "int_median(ns)": ("p50_ns", 0.5),
    "int_90(ns)": ("p90_ns", 0.9),
    "int_99(ns)": ("p99_ns", 0.99),
    "int_999(ns)": ("p999_ns", 0.999),
    "int_9999(ns)": ("p9999_ns", 0.9999),
    "int_99999(ns)": ("p99999_ns", 0.99999),
    "int_max(ns)": ("max_ns", 1),
}
_TOTALS = {"runtime(ns)": "span_ns", "int_n": "events", "int_total(ns)": "total_ns", "int_mean(ns)": "mean_ns"}
_LABELS = ("core_i", "threshold(ns)", *_TOTALS, *_QUANTILES)


@register("sysjitter")
class Sysjitter(Format):
    """Stolen time: each gap from a raw file, and sizes and a rate from the summary."""

    def recognises(self, file: InputFile) -> bool:
        return starts_a_line(r"core_i:\s+\d|# n_interruptions: *\d", file)

    def read(self, file: InputFile) -> Recording:
        return _from_summary(Text(file)) if starts_a_line("core_i:", file) else _from_raw(Text(file))


def _from_summary(text: Text) -> Recording:
    rows: dict[str, list[int]] = {}
    for line in text:
        label, _, values = line.partition(":")
        if label in _LABELS and not text.unfinished:
            if label in rows:
                raise text.error("begins a second summary. Put each run in a file of its own.")
            rows[label] = [text.scaled(word) for word in values.split()]
            if not rows[label] or len(rows[label]) != len(rows.get("core_i", ())):
                raise text.error(f"has {len(rows[label])} values for {len(rows.get('core_i', ()))} cores. Mend it.")
    if missing := [label for label in _LABELS if label not in rows]:
        raise InputError(f"{text.file.path} has no whole line {missing[0]}, so it is cut short. Copy it again.")
    cores, counts = rows["core_i"], rows["int_n"]
    columns: dict[str, list[int | None]] = {name: list(rows[label]) for label, name in _TOTALS.items()}
    for label, name in (("int_mean(ns)", "mean_ns"), *((label, name) for label, (name, _) in _QUANTILES.items())):
        columns[name] = [value if count else None for value, count in zip(rows[label], counts, strict=True)]
    buckets = [
        bucket
        for at, (core, count) in enumerate(zip(cores, counts, strict=True))
        for bucket in _between_quantiles(core, count, [rows[label][at] for label in _QUANTILES])
    ]
    text.notes.append(
        f"{text.file.path} is a summary, so its histogram has only the buckets between its percentiles. "
        "sysjitter --raw gives every gap."
    )
    return text.recording(
        "sysjitter",
        span_ns=max(rows["runtime(ns)"]) or None,
        threshold_ns=max(rows["threshold(ns)"]),
        histogram=histogram_table(buckets),
        totals=totals_table(cores, columns),
    )


def _between_quantiles(core: int, count: int, values: list[int]) -> list[Bucket]:
    """Each quantile is the gap of a known rank, so the number of gaps from one to the next is known too."""
    ranks: dict[int, int] = {}  # the first, by value
    for value, (_, share) in zip(sorted(values), _QUANTILES.values(), strict=True):
        ranks.setdefault(value, min(int(count * share), count - 1))
    edges = [*ranks.items(), (max(values) + 1, count)]
    return [(core, low, high, end - first) for (low, first), (high, end) in pairwise(edges) if count]


def _from_raw(text: Text) -> Recording:
    path, facts, rows, width = text.file.path, {}, [], 0
    for line in text:
        if fact := _FACT.fullmatch(line):
            if fact[1] in facts:
                raise text.error("begins a second run or core. Put each in a file of its own.")
            facts[fact[1]] = text.scaled(fact[2], 10**9 if fact[3] == "seconds" else 1)
        elif not line.startswith("#"):
            words = line.split()
            if len(words) not in ((width,) if width else (3, 4)):
                text.reject("a row of time, cycles and nanoseconds")
            elif not text.cut():
                rows.append((text.scaled(words[0]), text.scaled(words[-1])))
                width = len(words)
    if not rows and facts.get("n_interruptions") != 0:
        raise InputError(f"{path} holds no rows of sysjitter, so it is cut short. Copy it again.")
    ends, durations = np.array(rows, np.int64).reshape(-1, 2).T
    span = max(facts.get("total_runtime", 0), int(ends.max(initial=0)))
    if (missing := facts.get("n_interruptions", 0) - len(rows)) > 0:
        if width == 3:
            raise InputError(f"{path} is sorted by length and lacks its {missing:,} longest gaps. Copy it again.")
        text.lost["gaps without a row"], span = missing, int(ends.max())
    core = re.search(r"\.(\d{1,5})(?:\.(?:gz|xz|bz2|zst|txt))*$", path.name)
    if core is None:
        text.notes.append(f"{path}: only the file's name, as in raw.3, can give the core, so it is called 0.")
    order = np.argsort(ends, kind="stable")
    ends, durations = ends[order], durations[order]
    # One gap ends before the next begins, though their rounded times may overlap.
    earlier = np.cumsum(durations) - durations
    starts = earlier + np.maximum.accumulate(np.maximum(ends - durations - earlier, 0))
    events = pd.DataFrame({"start_ns": starts, "duration_ns": durations})
    cpu = int(core[1]) if core else 0
    return text.recording(
        "sysjitter",
        cpus=(cpu,),
        span_ns=span or None,
        threshold_ns=facts.get("threshold"),
        events=events.assign(cpu=cpu),
    )
