"""The text of perf script and of perf sched timehist."""

import re

import pandas as pd

from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Text, starts_a_line
from jitterlab.recordings.recording import Recording

_SAMPLE = re.compile(r"(?:^ *|[ /](?:\d+|-1) +)\[\d{3,5}\] +\d+\.\d+: +(?:\d+ +)?[\w./=,-]+:", re.MULTILINE)
_SAMPLE_WITHOUT_CPU = re.compile(r"[ /]\d+ +\d+\.\d{6,9}: +(?:\d+ +)?[a-z][\w./=,-]+:")
_HEADER = r"time +cpu +(?:[0-9a-f]+ +)?task name"
_ROW_START = re.compile(r"(\d+\.\d+) +\[(\d{4,5})\] (.*)")
_RUN = re.compile(
    r" *+(?:<idle>|(.*?)\[(-?\d{1,9})(?:/-?\d*)?\]?)"  # cut to 31 characters, so a long one lacks its end
    r"(?: +-?\d+(?:->-?\d+)?)?"  # the priority, or its change
    r" +\d+\.\d{3} +\d+\.\d{3} +(\d+\.\d{3})(?: .*)?",
)


@register("perf-script")
class PerfScript(Format):
    """What ran on each CPU, from the same tracepoints as in ftrace."""

    def recognises(self, file: InputFile) -> bool:
        return bool(_SAMPLE.search(file.start) or _SAMPLE_WITHOUT_CPU.search(file.start))

    def read(self, file: InputFile) -> Recording:
        from jitterlab.recordings.formats.kernel_trace.activity import read_activity

        if _SAMPLE_WITHOUT_CPU.search(file.start) and not _SAMPLE.search(file.start):
            raise InputError(
                f"{file.path} has samples of perf that name no CPU, and samples hold no durations. "
                "Record with: perf record -a -e sched:sched_switch -e 'irq:*'"
            )
        return read_activity(file, "perf-script", perf=True)


@register("perf-timehist")
class PerfTimehist(Format):
    """Each task's runs. A row is written when the task leaves the CPU, with its times in milliseconds."""

    def recognises(self, file: InputFile) -> bool:
        return starts_a_line(rf"{_HEADER}|\d+\.\d+ +\[\d{{4}}\] .* \d+\.\d{{3}} +\d+\.\d{{3}} +\d+\.\d{{3}}\b", file)

    def read(self, file: InputFile) -> Recording:
        text, runs, map_width = Text(file), [], 0
        switches: dict[int, int] = {}  # the last, by CPU
        firsts: dict[int, int] = {}
        after_loss: set[int] = set()  # CPUs whose next run time may hold the runs that were lost
        rows = 0
        for line in text:
            if header := re.match(r"time +cpu +([0-9a-f]+) +task name", line):
                map_width = len(header[1]) + 1
            elif lost := re.search(r"^\d+\.\d+ +lost (\d+) events on cpu *(\d*)", line):
                text.lost["lost events"] += int(lost[1])
                after_loss.add(int(lost[2] or -1))
            elif (row := _ROW_START.fullmatch(line)) and (run := _RUN.fullmatch(row[3][map_width:])):
                cpu, end = int(row[2]), text.scaled(row[1], 10**9)
                # Both figures are cut to microseconds, so a start can seem to precede the switch before it.
                start = min(max(end - text.scaled(run[3], 10**6), switches.get(cpu, -(2**62))), end)
                if run[1] is not None and int(run[2]) and (cpu in switches or start < end) and cpu not in after_loss:
                    runs.append((cpu, start, end - start, run[1].strip(), int(run[2])))
                switches[cpu], rows = end, rows + 1
                after_loss.discard(cpu)
                firsts.setdefault(cpu, start)
            elif re.match(r"\d+\.\d*( +\[|$)|\d+$", line) and not re.search(r" (awakened|migrated): ", line):
                text.reject("a row of perf sched timehist")
        if not rows:
            raise InputError(f"{file.path} holds no rows of perf sched timehist. Run that without --summary.")
        events = pd.DataFrame(runs, columns=["cpu", "start_ns", "duration_ns", "source", "pid"])
        events["start_ns"] -= (origin := min(firsts.values()))
        events.insert(4, "kind", pd.Series("task", events.index, "category"))
        events["pid"] = events["pid"].astype("Int32").mask(events["pid"] < 0)
        text.notes.append(f"{file.path} has no interrupts: their time is hidden in the tasks that they interrupted.")
        return text.recording(
            "perf-timehist",
            quantity="activity",
            cpus=tuple(switches),
            span_ns=max(switches.values()) - origin or None,
            events=events,
            details={"origin_ns": origin, "event_counts": {"sched_switch": rows}},
        )
