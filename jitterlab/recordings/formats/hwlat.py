"""hwlatdetect's report and the hwlat tracer's text: the worst gap of each window, with interrupts off."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.base.units import format_percent
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.ftrace import PREFIX
from jitterlab.recordings.formats.kernel_trace.losses import Losses
from jitterlab.recordings.formats.text import Text, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_SAMPLE = re.compile(
    r"ts: *(\d+\.\d+),(?: *delta: *[-\w.]+,)? *inner: *(\d+), *outer: *(\d+)(?:, *cpu: *(\d+))?(?:, *count: *\d+)?"
)
_TRACED = re.compile(r"#\d+ +inner/outer\(us\): *(\d+)/(\d+) +ts:(\d+\.\d+)")
_FACT = re.compile(
    r"(test duration|Latency threshold|Sample window|Sample width|Max Latency|Samples recorded):? *(\d+)(?=\D|$)"
)


@register("hwlatdetect")
class Hwlatdetect(Format):
    """Stalls that hardware or firmware caused. These are maxima, so they cannot be replayed."""

    def recognises(self, file: InputFile) -> bool:
        own = rf"hwlatdetect: +test duration|# tracer: hwlat|{_SAMPLE.pattern}"
        return starts_a_line(own, file) or bool(_TRACED.search(file.start))

    def read(self, file: InputFile) -> Recording:
        text, losses = Text(file), Losses()
        facts: dict[str, int] = {}
        samples: list[tuple[int, int, int]] = []  # cpu, time and length
        for line in text:
            if sample := _SAMPLE.fullmatch(line):
                samples.append((int(sample[4] or 0), text.scaled(sample[1], 10**9), _larger(text, sample.group(2, 3))))
            elif (traced := _TRACED.search(line)) and (prefix := PREFIX.search(line)):
                cpu = int(prefix["cpu"] or prefix["glued_cpu"])
                samples.append((cpu, text.scaled(traced[3], 10**9), _larger(text, traced.group(1, 2))))
            elif line.startswith("ts:") or "inner/outer" in line:
                text.reject("a sample of hwlatdetect")
            elif fact := _FACT.search(line):
                if fact[1] in facts:
                    raise text.error("begins a second report. Put each run in a file of its own.")
                facts[fact[1]] = text.scaled(fact[2], 10**9 if fact[1] == "test duration" else 1)
            else:
                losses.note(line, excused=True)
        text.lost += losses.counts
        text.details |= losses.details
        if not samples and "Samples recorded" not in facts:
            raise InputError(f"{file.path} holds no samples and no summary, so the test did not finish. Record again.")
        return _recording(text, facts, samples)


def _larger(text: Text, gaps: Iterable[str]) -> int:
    return max(text.scaled(gap, 1000) for gap in gaps)


def _recording(text: Text, facts: dict[str, int], samples: list[tuple[int, int, int]]) -> Recording:
    path = text.file.path
    events = pd.DataFrame(samples, columns=["cpu", "start_ns", "duration_ns"], dtype="int64")
    events["start_ns"] -= min((time for _, time, _ in samples), default=0)
    recorded = facts.get("Samples recorded", len(samples))
    only_summary = bool(recorded and not samples)
    text.lost["samples without a line"] = 0 if only_summary else max(recorded - len(samples), 0)
    cpus = sorted({cpu for cpu, _, _ in samples}) or [0]
    span = facts.get("test duration")
    if span:
        span = max(span, int(events["start_ns"].to_numpy().max(initial=0)))
    text.notes.append(
        f"{path} has only the worst gap of each window, so counts and totals are lower bounds. Interrupts were off: "
        "the gaps come from hardware, firmware or a hypervisor. A CPU without a gap may not have been watched."
    )
    columns: dict[str, Sequence[int | None] | None] = {}
    if span and facts.get("Sample window") and facts.get("Sample width"):
        share = min(facts["Sample width"] / facts["Sample window"], 1)
        columns["span_ns"] = [round(span * share / len(cpus))] * len(cpus)  # one CPU is watched at a time
        text.notes.append(f"{path}: the detector watched {format_percent(share)} of the time, which rates allow for.")
    longest = facts.get("Max Latency", 0) * 1000
    if only_summary:
        columns |= {"events": [recorded], "max_ns": [longest] if longest else None}
    elif samples and longest > events["duration_ns"].max():  # its line is missing, and with it the CPU
        columns["max_ns"] = [longest, *[None] * len(cpus[1:])]
    return text.recording(
        "hwlatdetect",
        cpus=tuple(cpus),
        span_ns=span or None,
        threshold_ns=facts.get("Latency threshold", 0) * 1000 or None,
        events=None if only_summary else events,
        totals=totals_table(cpus, columns) if columns else None,
        details={"not_replayable": "it has only the worst gap of each window, taken with interrupts off"},
    )
