"""Netgauge's selfish-detour output, which is also the trace format of LogGOPSim."""

import math
import re
from array import array
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.recordings.completeness import missing_from
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Text
from jitterlab.recordings.recording import Recording

_ROW = re.compile(r"\s*\d+(\.\d*)?\s+\d+(\.\d*)?\s*")
_TWO_DECIMALS = re.compile(r"\.\d\d$")
_COMMENT = re.compile(r"#([^:]*+):\s*+(?:\[.*\]:)?(.*)\n?")


@dataclass
class _Run:
    """One benchmark run. A file may hold several, each with its own header and time zero."""

    facts: dict[str, str] = field(default_factory=dict)
    starts: "array[int]" = field(default_factory=lambda: array("q"))
    durations: "array[int]" = field(default_factory=lambda: array("q"))

    def number(self, fact: str) -> float | None:
        match = re.match(r"\d+\.?\d*", self.facts.get(fact, ""))
        return float(match[0]) if match else None

    @property
    def has_header(self) -> bool:
        """Whether Netgauge or jitterlab wrote it, with two decimals and a footer. A bare trace may have neither."""
        return bool(self.facts.keys() & {"Minimal cycle length [ns]", "Written by"})

    @property
    def span_ns(self) -> int:
        """The footer's period has two decimals, so it counts only where it is clearly past the last detour."""
        last_end = self.starts[-1] + self.durations[-1] if self.starts else 0
        period = round((self.number("Measurement period") or 0) * 1e9)
        exact = re.match(r"\d+\.\d{9}", self.facts.get("Measurement period", ""))
        return period if period > last_end + (0 if exact else 5 * 10**6) or not self.starts else last_end

    @property
    def threshold_ns(self) -> int | None:
        """The threshold applies to a whole pass, and one pass is taken off each recorded duration."""
        one_pass, percent = self.number("Minimal cycle length [ns]"), self.number("Threshold")
        if one_pass is None or percent is None:
            return round(self.number("Threshold [ns]") or 0) or None
        return min(math.floor(one_pass * max(percent / 100 - 1, 0)), min(self.durations, default=MAX_TIME_NS))


def _parse(text: Text) -> list[_Run]:
    runs = [_Run()]
    for line in text:
        run = runs[-1]
        if line.startswith("#"):
            if comment := _COMMENT.fullmatch(line):
                fact = comment[1].strip()
                if fact == "Benchmark Method" and (run.starts or fact in run.facts):
                    runs.append(run := _Run())
                run.facts[fact] = comment[2].strip()
        elif not _ROW.fullmatch(line) or (text.unfinished and run.has_header and not _TWO_DECIMALS.search(line)):
            text.reject("a start and a duration in nanoseconds")
        else:
            unit = 1 if "Benchmark Method" in run.facts else text.file.unit_ns or 1
            start, duration = (math.floor(min(float(word) * unit, 2.0**62) + 0.5) for word in line.split())
            if max(start, duration) > MAX_TIME_NS:
                raise text.error("is too large. Mend or remove it.")
            if run.starts and start < run.starts[-1]:
                raise text.error("starts before the line above. Mend or remove it.")
            run.starts.append(start)
            run.durations.append(duration)
    return runs


@register("netgauge")
class Netgauge(Format):
    """Rows of start and duration in nanoseconds, for one CPU."""

    def recognises(self, file: InputFile) -> bool:
        if "# Benchmark Method:" in file.start:
            return True
        lines = [line for line in file.start.splitlines()[:200] if line.strip()]
        rows = [line for line in lines if not line.startswith("#")]
        # Without the header, only a comment that names nanoseconds tells these from any two columns.
        named = any(re.search(r"start.*ns.*duration.*ns", line, re.IGNORECASE) for line in lines if line[0] == "#")
        return named and len(rows) > 1 and all(map(_ROW.fullmatch, rows[:-1])) and "# span" not in file.start

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        runs = _parse(text)
        for run in runs:
            if (method := run.facts.get("Benchmark Method", "selfish")) != "selfish":
                raise InputError(
                    f"{file.path} comes from Netgauge's method {shown(method)}, whose rows are not detours. "
                    "Record with its selfish method."
                )
        runs = [run for run in runs if run.span_ns]
        if not runs:
            raise InputError(f"{file.path} holds no detours, so the run did not finish. Record again.")
        if sum(run.span_ns for run in runs) > 4 * MAX_TIME_NS:
            raise InputError(f"{file.path} covers over 146 years. Check its measurement period and its unit.")
        hosts = list(dict.fromkeys(run.facts.get("Nodename") for run in runs))
        thresholds = [run.threshold_ns for run in runs if run.threshold_ns is not None]
        ends = np.cumsum([run.span_ns for run in runs])
        starts = [np.array(run.starts) + end - run.span_ns for run, end in zip(runs, ends, strict=True)]
        notes, lost = [], dict(text.lost)
        if len(runs) > 1:
            notes.append(f"{file.path} holds {len(runs)} runs on {len(hosts)} hosts, which were joined end to end.")
        if runs[-1].has_header and "Measurement period" not in runs[-1].facts:
            notes.append(f"{file.path} lacks Netgauge's footer, so it was cut short. The part that is there was read.")
            lost = lost or {"missing footers": 1}
        events = pd.DataFrame(
            {"start_ns": np.concatenate(starts), "duration_ns": np.concatenate([run.durations for run in runs])}
        )
        if all("Written by" in run.facts for run in runs):
            events = events[events["duration_ns"] > 0]  # the row that marks the trace's end
        details = {
            "kernel": runs[0].facts.get("Release"),
            "node_cpus": int(runs[0].number("Node CPUs") or 0),
            "incomplete": runs[0].facts.get("Incomplete"),
        }
        return Recording(
            format="netgauge",
            events=events,
            span_ns=int(ends[-1]),
            threshold_ns=min(thresholds, default=None),
            host=hosts[0] if len(hosts) == 1 else None,
            lost=lost,
            notes=tuple(notes),
            details={key: value for key, value in details.items() if value},
            path=str(file.path),
        )


def write(recording: Recording, out: files.PathLike) -> tuple[int, list[str]]:
    """Write timed detours as LogGOPSim wants them, and return their number and warnings."""
    detours = recording.detours()
    detours = detours[detours["duration_ns"] > 0]
    if (each := recording.span_ns) is None:
        raise InputError(f"{recording.name} does not say how long it was recorded, as netgauge must. Give its span.")
    span = each * len(recording.cpus)
    if span > MAX_TIME_NS:
        raise InputError(f"The CPUs of {recording.name} are too long to be joined end to end. Choose one with --cpus.")
    starts = detours["start_ns"].to_numpy() + each * np.searchsorted(recording.cpus, detours["cpu"])
    order = np.argsort(starts, kind="stable")
    facts = {
        "Benchmark Method": "selfish",
        "Written by": "jitterlab",
        "Nodename": "".join(filter(str.isprintable, recording.host or ""))[:200],
        "Threshold [ns]": recording.threshold_ns,
        "Node CPUs": recording.details.get("node_cpus") if len(recording.cpus) == 1 else None,
        "Incomplete": "yes" * missing_from(recording).longest,
    }
    with files.atomic_path(out) as partial, open(partial, "w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"# {key}: {value}\n" for key, value in facts.items() if value)
        stream.write("# Time [ns]\tselfish duration [ns]\n")
        rows = zip(starts[order], detours["duration_ns"].to_numpy()[order], strict=True)
        stream.writelines(f"{start}.00\t{duration}.00\n" for start, duration in rows)
        # LogGOPSim takes the last start for the trace's length, and a final newline for one more row.
        if starts.max(initial=0) < 0.99 * span:
            stream.write(f"{span}.00\t0.00\n")
        stream.write(f"# Measurement period: {span // 10**9}.{span % 10**9:09d} s")
    warnings = []
    if len(recording.cpus) > 1:
        warnings.append(
            f"Netgauge's format has one CPU, so the {len(recording.cpus)} CPUs were joined end to end. "
            "--cpus chooses one."
        )
    if recording.sources:
        warnings.append(f"{out} lacks the names of the sources. Parquet and CSV keep them.")
    return len(detours), warnings
